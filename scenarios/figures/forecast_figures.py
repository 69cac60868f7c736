"""The figures of the forecasts report."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from beliefsim.simulator import Fit
from beliefsim.simulator.plots import add_legend, colour, new_figure

from ..models.forecast_moments import Pairs
from ..models.forecast_panels import Panel

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Figures = dict[str, Callable[[], "Figure"]]

_CLASSES = 12
_SLOPES = (
    f"Errors against revisions, as means in up to {_CLASSES} classes, with the fitted lines. A "
    "rising line is too little reaction to news, and a falling one too much."
)


def of_kinds(pairs: Callable[[], Mapping[str, Pairs]]) -> Figures:
    """A simulation's figures, by caption."""
    return {_SLOPES: lambda: slopes(pairs())}


def of_data(panel: Panel, moments: "pd.DataFrame", fits: Mapping[str, Fit]) -> Figures:
    """A real panel's figures, by caption."""
    figures: Figures = {
        "The outcomes, and the forecasts of them at the usual horizon: their mean, with a band of "
        "one standard deviation.": partial(history, panel),
        _SLOPES: partial(slopes, {"the data": panel.pairs}),
    }
    if fits:
        caption = "The data's moments, in bands of two standard errors, and each kind's best fit."
        figures[caption] = partial(matches, moments, fits)
    return figures


def slopes(groups: Mapping[str, Pairs]) -> "Figure":
    figure, (alone, together) = new_figure(1, 2, height=3)
    for k, (name, pairs) in enumerate(groups.items()):
        _binned(alone, pairs.revision, pairs.error, k, name)
        _binned(together, pairs.consensus(pairs.revision), pairs.consensus(pairs.error), k, name)
    alone.set(xlabel="a forecaster's revision", ylabel="the error that follows")
    together.set(xlabel="the consensus's revision")
    add_legend(figure)
    return figure


def _binned(axes: "Axes", x: np.ndarray, y: np.ndarray, k: int, label: str) -> None:
    # Equal revisions, such as the zeros of those who did not look, stay in one class.
    rounded = np.round(x / (y.std() or 1), 9)
    edges = np.quantile(rounded, np.arange(1, _CLASSES) / _CLASSES)
    numbers = edges.searchsorted(rounded)
    classes = [numbers == number for number in np.unique(numbers)]
    centres = np.array([x[each].mean() for each in classes])
    means = [y[each].mean() for each in classes]
    axes.plot(centres, means, "o", color=colour(k), markersize=3.5, label=label)
    if x.std() > 1e-10 * y.std():
        axes.plot(centres, np.polyval(np.polyfit(x, y, 1), centres), color=colour(k), linewidth=1.2)


def history(panel: Panel) -> "Figure":
    rows = panel.rows
    usual = rows.horizon[rows.revision.notna()].mode().iloc[0]
    forecasts = rows[rows.horizon == usual].groupby("target").forecast.agg(["mean", "std"])
    mean, spread = forecasts["mean"], forecasts["std"]
    figure, (axes,) = new_figure()
    axes.fill_between(mean.index, mean - spread, mean + spread, color=colour(0), alpha=0.2, lw=0)
    axes.plot(mean, color=colour(0), linewidth=1.2, label=f"forecasts at horizon {usual}")
    axes.plot(rows.groupby("target").outcome.mean(), color="black", linewidth=1, label="outcome")
    axes.set_xlabel("target")
    add_legend(figure)
    return figure


def matches(moments: "pd.DataFrame", fits: Mapping[str, Fit]) -> "Figure":
    figure, panels = new_figure(1, len(moments), height=2, sharey=True)
    for axes, (name, value, error) in zip(panels, moments.to_numpy(), strict=True):
        axes.axvspan(value - 2 * error, value + 2 * error, color="0.88", linewidth=0)
        axes.axvline(value, color="black", linewidth=1)
        for k, fit in enumerate(fits.values()):
            assert fit.moments is not None
            axes.plot(fit.moments.fitted[name], k, "o", color=colour(k))
        axes.set_xlabel(name.replace("_", " "))
    panels[0].set_yticks(range(len(fits)), list(fits))
    panels[0].set_ylim(len(fits) - 0.5, -0.5)
    return figure
