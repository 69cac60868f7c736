"""Do forecasters react too little or too much, and what does attention cost them?

The models, and the reading of a real survey, are in docs/scenarios/forecasts.md.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from beliefsim.simulator import Check, Results, Simulation, sweep
from beliefsim.simulator.checks import NON_NEGATIVE, POSITIVE, count

from . import Findings, Outcome, Scenario
from .figures import forecast_figures
from .forecast_fits import analyse
from .models.forecast_moments import MOMENTS, Pairs, freedom, reaction
from .models.forecast_panels import FEWEST_SURVEYS
from .models.forecasters import CHANCE, KINDS, Survey

if TYPE_CHECKING:
    import pandas as pd

_SHARE = Check("above 0 and below 1", lambda x: (x > 0) & (x < 1))
_MOST_FORECASTS = 5_000_000  # of each kind: every one is kept, for the regressions


def build(
    seed: int | None = None,
    *,
    forecasters: Annotated[int, "How many forecasters there are of each kind."] = 100,
    surveys: Annotated[int, "How many surveys they answer."] = 1000,
    horizon: Annotated[int, "How many surveys ahead they forecast."] = 1,
    persistence: Annotated[float, "The state's autocorrelation between surveys."] = 0.9,
    cost: Annotated[float, "The cost of attention, for a state of variance 1."] = 0.05,
    trust: Annotated[float, "How many times too precise the overconfident think signals."] = 2.0,
    attention: Annotated[float, "The chance that a sticky forecaster looks at the news."] = 0.5,
    theta: Annotated[float, "The share by which the diagnostic overdo each revision."] = 0.5,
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
    return Survey(_SHARE.number("persistence", persistence), 1, forecasters, surveys, (horizon,))


def pairs_by_kind(options: Mapping[str, Any], results: Results) -> dict[str, Pairs]:
    """Each kind's revisions and errors, in a run that `build` made with these options."""
    design = _survey(*(options[n] for n in ("forecasters", "surveys", "horizon", "persistence")))
    traces = results.trace.groupby("group", sort=False, observed=True)
    return {str(kind): design.pairs(trace) for kind, trace in traces}


def _moments_of_run(options: Mapping[str, Any], results: Results) -> "pd.DataFrame":
    import pandas as pd

    tables = {kind: pairs.table() for kind, pairs in pairs_by_kind(options, results).items()}
    return pd.concat(tables, names=["group"]).reset_index("group").reset_index(drop=True)


def _moments(outcome: Outcome) -> "pd.DataFrame":
    """A row for each kind and moment: from the one run, or as means over the replications."""
    study, measure = outcome.study, partial(_moments_of_run, outcome.options)
    if study is None or study.replications == 1:
        return measure(outcome.results)
    model = partial(build, **outcome.options)
    runs = sweep(model, {}, replications=study.replications, seed=study.seed, measure=measure).runs
    by_moment = runs.groupby(["group", "moment"], sort=False)
    # The spread of a few runs is itself unsure, so it may only raise their own errors.
    own = by_moment.se.mean() / math.sqrt(study.replications)
    errors = by_moment.value.sem().clip(lower=own)
    return by_moment.value.mean().to_frame().assign(se=errors).reset_index()


def explain(outcome: Outcome) -> Findings:
    """How each kind reacts to news, alone and as a consensus, and what it pays."""
    moments = _moments(outcome)
    degrees = freedom(outcome.options["surveys"], outcome.options["horizon"])
    answer = [
        "Each forecast's error is regressed on its revision. A positive slope means too little "
        "reaction to news, and a negative one too much; ± is a standard error."
    ]
    for kind, rows in moments.groupby("group", sort=False):
        alone, together, _ = (rows.set_index("moment").loc[name] for name in MOMENTS)
        answer.append(
            f"{str(kind).capitalize()} forecasters {reaction(alone.value, alone.se, degrees)}. "
            f"As a consensus they {reaction(together.value, together.se, degrees)}. They pay "
            f"{outcome.mean('spending', str(kind)):.3g} a survey for attention."
        )
    if moments.value[moments.moment == "consensus_slope"].notna().any():
        answer.append(
            "A consensus can lag where nobody does: each rightly discounts a noisy signal, and "
            "the noise cancels in the mean."
        )
    figures = forecast_figures.of_kinds(partial(pairs_by_kind, outcome.options, outcome.results))
    return Findings(answer, figures, {"moments": moments})


SCENARIO = Scenario(
    "beliefsim forecasts",
    "Do forecasters react too little or too much, and what does attention cost them?",
    build,
    explain,
    headline=(
        *("matches", "p_value", "cost", "trust", "attention", "theta", *MOMENTS),
        *("precision", "squared_error", "spending", "loss"),
    ),
    analyse=analyse,
)

if __name__ == "__main__":
    SCENARIO.main()
