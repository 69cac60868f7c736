"""`beliefsim forecasts --data`: which kinds of forecaster can explain a survey?"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

from beliefsim.simulator import Fit

from . import Findings, Reading, reader_options
from .figures import forecast_figures
from .models.forecast_estimates import fit_kinds, survey_like
from .models.forecast_moments import MOMENTS, freedom, reaction
from .models.forecast_panels import Panel, read_panel
from .models.forecasters import Survey

if TYPE_CHECKING:
    import pandas as pd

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
    answer = [*_about_data(Path(data).name, panel, moments), _about_state(design)]
    tables = {"moments": moments}
    if design.persistence ** (min(design.horizons) + 1) < _LEAST_CARRY:
        answer.append("So no kind of forecaster could foresee these outcomes, and none is fitted.")
        fits = {}
    else:
        fits = fit_kinds(panel, design)
        tables["summary"] = _summary(fits)
        answer += _verdicts(fits)
    figures = forecast_figures.of_data(panel, moments, fits)
    return Findings(answer, figures, tables, printed=tuple(tables))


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


def _about_data(file: str, panel: Panel, moments: "pd.DataFrame") -> Iterator[str]:
    yield (
        f"{file} has {len(panel.rows):,} forecasts by {panel.rows.forecaster.nunique():,} "
        f"forecasters. Of these, {len(panel.pairs.error):,}, in {panel.surveys:,} surveys, have "
        "both a revision since the survey before and an outcome."
    )
    individual, consensus, dispersion = moments.itertuples()
    degrees = freedom(panel.surveys, max(panel.pairs.horizons))
    yield f"One by one, forecasters {reaction(individual.value, individual.se, degrees)}."
    yield f"As a consensus, they {reaction(consensus.value, consensus.se, degrees)}."
    yield f"Within a survey, their standard deviation is {dispersion.value:.3g}."


def _about_state(design: Survey) -> str:
    return (
        f"As an AR(1) state, the outcomes keep {design.persistence:.3g} of a shock from one survey "
        f"to the next, and have a standard deviation of {design.spread:.3g}."
    )


def _verdicts(fits: Mapping[str, Fit]) -> Iterator[str]:
    if not any(fit.p_value >= _LEVEL for fit in fits.values()):
        yield "No kind matches all three moments, so the estimates in the table say little."
    elif fits["Bayesian"].p_value >= _LEVEL:
        yield "These moments do not show a bias: the Bayesians match, and every kind includes them."
    for kind, fit in fits.items():
        assert fit.moments is not None
        if fit.p_value >= _LEVEL:
            margin = "only just" if fit.p_value < 2 * _LEVEL else "well enough"
            verdict = f"can match the data, {margin} (p = {fit.p_value:.2g}). {_estimates(fit)}"
        else:
            verdict = f"cannot match the data (p = {fit.p_value:.2g})."
        misses = ((fit.moments.fitted - fit.moments.target) / fit.moments.se).abs()
        if fit.p_value < _LEVEL or misses.max() > 2:
            target, fitted, _ = fit.moments.loc[misses.idxmax()]
            moment = str(misses.idxmax()).replace("_", " ")
            verdict += f" Their {moment} is {fitted:.3g}, against the data's {target:.3g}."
        unsure = "" if fit.converged else " The search has not converged."
        yield f"{kind.capitalize()} forecasters {verdict}{unsure}"
    yield "A cost is the price of a unit of precision, where a unit of squared error costs 1."


def _estimates(fit: Fit) -> str:
    parts = []
    for name, (low, high) in fit.intervals().iterrows():
        found = f"{fit.parameters[str(name)]:.3g} (95 % interval {low:.3g} to {high:.3g})"
        parts.append(f"{name} is {'not identified' if name in fit.unidentified else found}")
    return f"Their {', and '.join(parts)}."
