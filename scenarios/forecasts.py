"""Do forecasters react too little or too much, and what does attention cost them?

The models, and the reading of a real survey, are in docs/scenarios/forecasts.md.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from beliefsim.simulator import Results, Simulation
from beliefsim.simulator.checks import INSIDE, NON_NEGATIVE, POSITIVE, count

from . import Estimate, Findings, Outcome, Paths, Scenario, Slider, listed
from .figures import forecast_figures
from .forecast_fits import HEADINGS, SLOPES, analyse
from .models.forecast_moments import MOMENTS, Pairs, correction, freedom, reaction
from .models.forecast_panels import FEWEST_SURVEYS
from .models.forecasters import BIASES, CHANCE, KINDS, Survey

if TYPE_CHECKING:
    import pandas as pd

_MOST_FORECASTS = 5_000_000  # of each kind: every one is kept, for the regressions
_LAG = (
    "So a consensus can lag where nobody does: each Bayesian rightly discounts a noisy signal, and "
    "the noise cancels in the mean."
)


def build(
    seed: int | None = None,
    *,
    forecasters: Annotated[
        int, "How many forecasters there are of each kind.", Slider(2, 5000, log=True)
    ] = 100,
    surveys: Annotated[int, "How many surveys they answer.", Slider(20, 5000, log=True)] = 1000,
    horizon: Annotated[int, "How many surveys ahead they forecast.", Slider(0, 8)] = 1,
    persistence: Annotated[
        float, "The state's autocorrelation between surveys.", Slider(0.05, 0.99)
    ] = 0.9,
    cost: Annotated[
        float, "The cost of attention, for a state of variance 1.", Slider(0.001, 1, log=True)
    ] = 0.05,
    trust: Annotated[
        float,
        "How many times too precise the overconfident think signals.",
        Slider(1, 20, log=True),
    ] = 2.0,
    attention: Annotated[
        float, "The chance that a sticky forecaster looks at the news.", Slider(0.05, 1)
    ] = 0.5,
    theta: Annotated[
        float, "The share by which the diagnostic overdo each revision.", Slider(0, 2)
    ] = 0.5,
) -> Simulation:
    """Four kinds of forecaster, with the same cost and luck, following one state.

    >>> list(build(seed=1, forecasters=5, surveys=20).run().summary.index)
    ['Bayesian', 'overconfident', 'sticky', 'diagnostic']
    """
    design = _survey(forecasters, surveys, horizon, persistence)
    biases = {
        "trust": POSITIVE.number("trust", trust),
        "attention": CHANCE.number("attention", attention),
        "theta": NON_NEGATIVE.number("theta", theta),
    }
    return design.simulation(list(KINDS), seed, POSITIVE.number("cost", cost), **biases)


def _survey(forecasters: int, surveys: int, horizon: int, persistence: float) -> Survey:
    forecasters = count("forecasters", forecasters, least=2)
    surveys = count("surveys", surveys, least=FEWEST_SURVEYS)
    horizon = count("horizon", horizon, most=surveys // 4)
    if forecasters * surveys > _MOST_FORECASTS:
        raise ValueError(
            f"{forecasters:,} forecasters in {surveys:,} surveys are more than the "
            f"{_MOST_FORECASTS:,} forecasts of each kind that can be kept. Use fewer of either."
        )
    return Survey(INSIDE.number("persistence", persistence), 1, forecasters, surveys, (horizon,))


def pairs_by_kind(options: Mapping[str, Any], results: Results) -> dict[str, Pairs]:
    """Each kind's revisions and errors, in a run that `build` made with these options."""
    design = _survey(*(options[n] for n in ("forecasters", "surveys", "horizon", "persistence")))
    traces = results.trace.groupby("group", sort=False, observed=True)
    return {str(kind): design.pairs(trace) for kind, trace in traces}


def slopes(results: Results, options: Mapping[str, Any]) -> "pd.DataFrame":
    """Each kind's two slopes on one path."""
    import pandas as pd

    rows = {kind: pairs.centred_slopes() for kind, pairs in pairs_by_kind(options, results).items()}
    return pd.DataFrame.from_dict(rows, orient="index")


def paths(first: Outcome) -> Paths:
    """A smaller panel would have a noisier consensus, and so another slope."""
    options = first.options
    return Paths.affordable(options["surveys"] * (6e-5 + 1e-6 * options["forecasters"]))


def explain(outcome: Outcome) -> Findings:
    """How each kind reacts to news, alone and as a consensus, and what it pays."""
    import pandas as pd

    options = outcome.options
    pairs = pairs_by_kind(options, outcome.results)
    tables = {kind: each.table() for kind, each in pairs.items()}
    moments = pd.concat(tables, names=["group"]).reset_index("group").reset_index(drop=True)
    method = [SLOPES, "Loss is the squared error plus what was paid for attention."]
    found: dict[str, dict[str, Estimate]] = {name: {} for name in MOMENTS[:2]}
    for kind, name, value, error in moments[moments.moment.isin(found)].to_numpy():
        if outcome.paths > 1:
            found[name][kind] = Estimate.of(outcome.values(name, kind), among=len(KINDS))
        else:
            degrees = freedom(options["surveys"], options["horizon"])
            found[name][kind] = Estimate.around(value, error, degrees, among=len(KINDS))
    if outcome.paths == 1:
        method.append("The slopes' intervals come from the surveys of that path.")
    alone, together = found.values()
    answer = [
        f"One by one, {_reactions(alone)}.",
        f"As a consensus, {_reactions(together)}.",
        _costs(outcome),
    ]
    if not outcome.varied and together["Bayesian"].sign > 0 and not alone["Bayesian"].sign:
        answer.insert(2, _LAG)
    figures = forecast_figures.of_kinds(found, pairs)
    titles = {"moments": None}
    return Findings(answer, figures, {"moments": moments}, (), method, titles, HEADINGS)


def _reactions(slopes: Mapping[str, Estimate]) -> str:
    """The kinds that react alike, together. Those with a clear reaction come first."""
    alike: dict[str, list[str]] = {}
    for kind in sorted(slopes, key=lambda kind: not slopes[kind].sign):
        alike.setdefault(reaction(slopes[kind]), []).append(kind)
    parts = []
    for verdict, kinds in alike.items():
        who = "all four kinds" if len(kinds) == len(KINDS) else f"{listed(kinds)} forecasters"
        part = f"{who} {verdict}"
        if slopes[kinds[0]].sign and len(kinds) > 2:
            by_size = sorted(kinds, key=lambda kind: abs(slopes[kind].value))
            least, most = (f"{correction(slopes[k])} if {k}" for k in (by_size[0], by_size[-1]))
            part += f", and should revise from {least} to {most}"
        elif slopes[kinds[0]].sign:
            part += f", and should revise {listed([correction(slopes[kind]) for kind in kinds])}"
        parts.append(part)
    return "; ".join(parts)


def _costs(outcome: Outcome) -> str:
    spending = outcome.mean("spending", "Bayesian")
    if not spending:
        return "Attention costs so much that Bayesian forecasters buy none."
    worst = max(BIASES, key=lambda kind: outcome.mean("loss", kind))
    saved, lost = (
        outcome.compare(name, worst, "Bayesian").than("") for name in ("spending", "loss")
    )
    return (
        f"Attention makes up {100 * spending / outcome.mean('loss', 'Bayesian'):.0f} % of a "
        f"Bayesian's loss; {worst} forecasters spend {saved}, and lose {lost}."
    )


SCENARIO = Scenario(
    "beliefsim forecasts",
    "Do forecasters react too little or too much, and what does attention cost them?",
    build,
    explain,
    headline=(
        *("matches", "p_value", "cost", "trust", "attention", "theta", *MOMENTS),
        *("squared_error", "spending", "loss"),
    ),
    leading=("consensus_slope", "individual_slope"),
    measure=slopes,
    paths=paths,
    analyse=analyse,
)

if __name__ == "__main__":
    SCENARIO.main()
