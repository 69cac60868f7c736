"""`beliefsim forecasts --data`: which kinds of forecaster can explain a survey?"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

from beliefsim.simulator import Fit

from . import Estimate, Findings, Reading, listed, reader_options
from .figures import forecast_figures
from .models.forecast_estimates import fit_kinds, survey_like
from .models.forecast_moments import MOMENTS, correction, freedom, reaction
from .models.forecast_panels import Panel, read_panel
from .models.forecasters import Survey

if TYPE_CHECKING:
    import pandas as pd

SLOPES = (
    "A slope is that of forecasts' errors on their latest revisions: at -0.25 forecasters should "
    "revise 25 % less, and at 1 twice as much."
)
HEADINGS: dict[str, str | None] = {"attention": "Chance of looking", "theta": "Overshoot θ"}

_NAMES = {
    "cost": "the cost of attention",
    "trust": "the factor by which signals are overrated",
    "attention": "the chance of looking at the news",
    "theta": "the share by which revisions are overdone",
}
_LEVEL = 0.05  # a kind with a smaller p-value cannot match the data
_LEAST_CARRY = 0.01  # of a shock, to the nearest target


def analyse(
    data: Annotated[Path | None, "A panel of forecasts, in place of a simulation."] = None,
    forecaster: Annotated[str | None, "The data's column of who made each forecast."] = None,
    survey: Annotated[str | None, "The data's column of when it was made."] = None,
    target: Annotated[str | None, "The data's column of the time that it is about."] = None,
    forecast: Annotated[str | None, "The data's column of forecasts."] = None,
    outcome: Annotated[str | None, "The data's column of what happened, where known."] = None,
    **reading: Unpack[Reading],
) -> Findings:
    """Measure how a panel reacts to news, estimate each kind of forecaster, and test it."""
    if data is None:
        raise ValueError("There is nothing to fit without data.")
    columns = {"forecaster": forecaster, "survey": survey, "target": target}
    columns |= {"forecast": forecast, "outcome": outcome}
    panel = read_panel(data, columns, **reader_options(data, reading))
    moments, design = panel.pairs.table(), survey_like(panel)
    answer = [_reactions(panel, moments)]
    method = [_about_data(Path(data).name, panel), SLOPES, _about_state(design)]
    tables = {"moments": moments}
    if design.persistence ** (min(design.horizons) + 1) < _LEAST_CARRY:
        answer += [
            f"Within a survey, forecasts have a standard deviation of {moments.value[2]:.2g}.",
            "The outcomes keep so little of a shock that no kind of forecaster could foresee them, "
            "and none is fitted.",
        ]
        fits = {}
    else:
        fits = fit_kinds(panel, design)
        tables["summary"] = _summary(fits)
        answer += _verdicts(fits)
        method += _about_fits(fits)
    figures = forecast_figures.of_data(panel, moments, fits)
    titles = {"moments": "The data's moments", "summary": "Each kind's best fit"}
    headings = HEADINGS | {"group": "Kind", "cost": "Cost of attention"}
    return Findings(answer, figures, tables, tuple(tables), method, titles, headings)


def _summary(fits: Mapping[str, Fit]) -> "pd.DataFrame":
    """A row for each kind: its test, its estimates and the moments that they give."""
    import pandas as pd

    rows = []
    for kind, fit in fits.items():
        row = {"group": kind, "matches": fit.p_value >= _LEVEL, "p_value": fit.p_value}
        for name, (low, high) in fit.intervals().iterrows():
            row |= {name: fit.parameters[str(name)], f"{name}_low": low, f"{name}_high": high}
        assert fit.moments is not None
        rows.append(row | fit.moments.fitted.to_dict())
    table = pd.DataFrame(rows)
    return table[[*(name for name in table if name not in MOMENTS), *MOMENTS]]


def _reactions(panel: Panel, moments: "pd.DataFrame") -> str:
    degrees = freedom(panel.surveys, max(panel.pairs.horizons))
    verdicts = []
    for _, value, error in moments.to_numpy()[:2]:
        slope = Estimate.around(value, error, degrees)
        size = f", and should revise {correction(slope)}"
        if not slope.sign:
            size = f", with a slope of {slope.words()}"
        verdicts.append(reaction(slope) + size)
    return f"One by one, forecasters {verdicts[0]}; as a consensus they {verdicts[1]}."


def _about_data(file: str, panel: Panel) -> str:
    return (
        f"{file} has {len(panel.rows):,} forecasts by {panel.rows.forecaster.nunique():,} "
        f"forecasters. Of these, {len(panel.pairs.error):,}, in {panel.surveys:,} surveys, have "
        "both a revision since the survey before and an outcome. Brackets hold 95 % intervals."
    )


def _about_state(design: Survey) -> str:
    return (
        f"As an AR(1) state, the outcomes keep {design.persistence:.3g} of a shock from one survey "
        f"to the next, and have a standard deviation of {design.spread:.3g}."
    )


def _verdicts(fits: Mapping[str, Fit]) -> Iterator[str]:
    """Which kinds match, and the estimates and the worst miss of the simplest or else the best."""
    matching = [kind for kind, fit in fits.items() if fit.p_value >= _LEVEL]
    others = [kind for kind in fits if kind not in matching]
    kind = "Bayesian" if "Bayesian" in matching else max(fits, key=lambda k: fits[k].p_value)
    fit = fits[kind]
    margin = f"{', if only just' * bool(fit.p_value < 2 * _LEVEL)} (p = {fit.p_value:.2g})"
    if not matching:
        yield "No kind of forecaster matches the data, so the estimates in the table say little."
    elif kind == "Bayesian":
        yield f"The data show no bias: Bayesians who pay for attention can match them{margin}."
    else:
        yield (
            f"{listed(others).capitalize()} forecasters cannot match the data, but "
            f"{listed(matching)} ones can{margin if len(matching) == 1 else ''}."
        )
    if matching:
        yield f"For the {kind} forecasters, {_estimates(fit)}."
    assert fit.moments is not None
    misses = ((fit.moments.fitted - fit.moments.target) / fit.moments.se).abs()
    if not matching or misses.max() > 2:
        target, fitted, _ = fit.moments.loc[misses.idxmax()]
        yield (
            f"The {kind} forecasters{'' if matching else ' come closest, but'} give a "
            f"{str(misses.idxmax()).replace('_', ' ')} of {fitted:.2g}, against the data's "
            f"{target:.2g}."
        )


def _estimates(fit: Fit) -> str:
    parts = []
    for name, (low, high) in fit.intervals().iterrows():
        found = f"{fit.parameters[str(name)]:.2g} ({low:.2g} to {high:.2g})"
        found = "not identified" if name in fit.unidentified else found
        parts.append(f"{_NAMES[str(name)]} is {found}")
    return ", and ".join(parts)


def _about_fits(fits: Mapping[str, Fit]) -> Iterator[str]:
    yield (
        f"A kind matches if its simulated slopes and dispersion pass a test at {100 * _LEVEL:g} %. "
        "A cost is the price of a unit of precision, where a unit of squared error costs 1."
    )
    for kind, fit in fits.items():
        if fit.unidentified:
            names = listed([_NAMES[name] for name in fit.unidentified])
            yield f"For the {kind}, the data do not identify {names}."
        if not fit.converged:
            yield f"For the {kind}, the search has not converged."
