"""The figures of the forecasts report."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from beliefsim.simulator import Fit
from beliefsim.simulator.plots import add_legend, colour, new_figure

from .. import Estimate
from ..models.forecast_moments import Pairs
from ..models.forecast_panels import Panel

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Figures = dict[str, Callable[[], "Figure"]]

_CLASSES = 12
_TITLES = "One by one", "As a consensus"
_SLOPES = (
    f"Errors against revisions, as means in up to {_CLASSES} classes, with the fitted lines. A "
    "rising line is too little reaction to news, and a falling one too much."
)


def of_kinds(found: Mapping[str, Mapping[str, Estimate]], pairs: Mapping[str, Pairs]) -> Figures:
    """A simulation's figures, by caption. `found` has each kind's slopes, by their name."""
    caption = (
        "Each kind's slope of errors on revisions, with 95 % intervals. To the left of 0 it reacts "
        "too much, and to the right too little. A hollow dot may be luck."
    )
    first = f"The first path alone, whose lines have some luck in them. {_SLOPES}"
    return {caption: partial(reactions, found), first: partial(slopes, pairs)}


def reactions(found: Mapping[str, Mapping[str, Estimate]]) -> "Figure":
    figure, panels = new_figure(1, 2, height=1.8, sharey=True)
    for axes, title, kinds in zip(panels, _TITLES, found.values(), strict=True):
        for k, slope in enumerate(kinds.values()):
            axes.plot([slope.low, slope.high], [k, k], color=colour(k), linewidth=2)
            axes.plot(slope.value, k, "o", color=colour(k), mfc=colour(k) if slope.sign else "w")
        axes.axvline(0, color="0.3", linewidth=0.8)
        axes.set_title(title, fontsize="medium")
        axes.set(xlabel="slope", yticks=range(len(kinds)), yticklabels=list(kinds))
        axes.set_ylim(len(kinds) - 0.5, -0.5)
    return figure


def of_data(panel: Panel, moments: "pd.DataFrame", fits: Mapping[str, Fit]) -> Figures:
    """A real panel's figures, by caption."""
    figures: Figures = {
        "The outcomes, and the forecasts of them at the usual horizon: their mean, with a band of "
        "one standard deviation.": partial(history, panel),
        f"{_SLOPES} A line is fitted to every forecast, so the largest revisions weigh most. Its "
        "band is two standard errors of the slope.": partial(slopes_of_data, panel.pairs, moments),
    }
    if fits:
        caption = (
            "The data's moments, in bands of two standard errors, and as dots "
            "those of each kind's best fit."
        )
        figures[caption] = partial(matches, moments, fits)
    return figures


def slopes(groups: Mapping[str, Pairs]) -> "Figure":
    figure, (alone, together) = new_figure(1, 2, height=3)
    for k, (name, pairs) in enumerate(groups.items()):
        _binned(alone, pairs.revision, pairs.error, k, name)
        _binned(together, pairs.consensus(pairs.revision), pairs.consensus(pairs.error), k, name)
    alone.set(xlabel="a forecaster's revision", ylabel="the error that follows")
    together.set(xlabel="the consensus's revision")
    for axes, title in zip((alone, together), _TITLES, strict=True):
        axes.set_title(title, fontsize="medium")
    if len(groups) > 1:
        add_legend(figure)
    return figure


def slopes_of_data(pairs: Pairs, moments: "pd.DataFrame") -> "Figure":
    figure = slopes({"the data": pairs})
    revisions = pairs.revision, pairs.consensus(pairs.revision)
    for axes, revision, error in zip(figure.axes, revisions, moments.se, strict=False):
        x, y = axes.lines[-1].get_xydata().T  # type: ignore[union-attr]
        half = 2 * error * (x - revision.mean())
        axes.fill_between(x, y - half, y + half, color=colour(0), alpha=0.15, linewidth=0)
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
    axes.set(xlabel="the time that is forecast", ylabel="forecast and outcome")
    add_legend(figure)
    return figure


def matches(moments: "pd.DataFrame", fits: Mapping[str, Fit]) -> "Figure":
    figure, panels = new_figure(1, len(moments), height=2, sharey=True)
    for axes, (name, value, error) in zip(panels, moments.to_numpy(), strict=True):
        axes.axvspan(value - 2 * error, value + 2 * error, color="0.88", linewidth=0)
        axes.axvline(value, color="black", linewidth=1, label="the data")
        axes.margins(x=0.25)
        for k, fit in enumerate(fits.values()):
            assert fit.moments is not None
            axes.plot(fit.moments.fitted[name], k, "o", color=colour(k))
        axes.set_xlabel(name.replace("_", " "))
    panels[0].set_yticks(range(len(fits)), list(fits))
    panels[0].set_ylim(len(fits) - 0.5, -0.5)
    add_legend(figure)
    return figure
