"""The figures of the report on a file of choices."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.agents.ddm import speed_accuracy
from beliefsim.simulator.plots import add_legend, colour, new_figure, plain

from ..choice_trials import Trials
from ..choice_verdict import best_model
from ..models.choice_models import MODELS, Collapsing, ConstantBoundary, Uncertain
from .choice_figures import share_errors
from .stopping_figures import DOTS, classes_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_NAMED = 60  # groups on an axis
# Models often coincide, so each line is narrower and more broken than the one beneath it.
_LINES: dict[str, dict[str, Any]] = {
    Uncertain.name: {"color": colour(5), "linewidth": 3.2},
    ConstantBoundary.name: {"color": colour(1), "linewidth": 1.9, "linestyle": (0, (4, 2))},
    Collapsing.name: {"color": "#00573F", "linewidth": 1.6, "linestyle": (0, (1, 1.5))},
}


def figures(
    trials: Trials,
    fits: "pd.DataFrame",
    drawn: dict[str, Trials],
    quantiles: "pd.DataFrame",
    summary: "pd.DataFrame",
) -> dict[str, Callable[[], "Figure"]]:
    """By caption. `drawn` holds many trials from each fitted model."""
    found: dict[str, Callable[[], Figure]] = {}
    caption = "The fitted boundaries, up to the time by which 99 % of trials end."
    if len(trials.groups()) > 1:
        caption = (
            f"The fitted boundaries: a thin line for each {trials.by}, up to the time by which "
            "99 % of its trials end."
        )
    found[caption] = partial(boundaries, trials, fits)
    if len(summary) > 1:
        caption = (
            f"Each {trials.by}'s evidence of a fall: how much lower each falling boundary's AIC is "
            "than the constant one's. No fall at all gives about \N{MINUS SIGN}2."
        )
        found[caption] = partial(gains, summary, str(trials.by))
    if len(quantiles):
        caption = (
            "The 10, 30, 50, 70 and 90 % quantiles of time, on a logarithmic scale: in the data, "
            "with 95 % intervals, and in the best model."
        )
        found[caption] = partial(quantile_check, quantiles, best_model(summary))
    caption = "The times of each kind of choice, in the data and in the fitted models."
    found[caption] = partial(densities, trials, drawn)
    if len(trials.judged()):
        caption = "Accuracy in each tenth of the times, with 95 % intervals, and in the models."
        found[caption] = partial(accuracy, trials, drawn)
    if trials.differences is not None:
        caption = "Choices and mean times by the difference in value, with 95 % intervals."
        found[caption] = partial(by_difference, trials, drawn)
    return found


def quantile_check(quantiles: "pd.DataFrame", model: str) -> "Figure":
    from matplotlib.ticker import LogLocator

    conditions = list(quantiles.condition.unique())
    # Where the options are equal there is no better choice, so those trials are in both panels.
    outcomes = [name for name in quantiles.outcome.unique() if name != "either"] or ["either"]
    figure, panels = new_figure(1, len(outcomes), height=3.4, sharey=True)
    for axes, outcome in zip(panels, outcomes, strict=True):
        rows = quantiles[quantiles.outcome.isin([outcome, "either"])]
        if len(conditions) == 1:
            _quantiles(axes, 100 * rows["quantile"], rows, model)
            axes.set_xticks(100 * rows["quantile"])
        else:
            for _, own in rows.groupby("quantile"):
                _quantiles(axes, own.condition.map(conditions.index), own, model)
            tilted = max(map(len, conditions)) > 6
            axes.set_xticks(range(len(conditions)), conditions, rotation=40 if tilted else 0)
        axes.set_title(f"{outcome} choices", fontsize="medium")
    # Early quantiles lie close together, and late ones have long intervals.
    panels[0].set(ylabel="response time, in seconds", yscale="log")
    panels[0].yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
    panels[0].yaxis.set_major_formatter("{x:g}")
    panels[0].minorticks_off()
    across = "quantile, %" if len(conditions) == 1 else "size of the difference in value"
    figure.supxlabel(across, fontsize="medium")
    add_legend(figure)
    return figure


def _quantiles(axes: "Axes", places: "pd.Series", rows: "pd.DataFrame", model: str) -> None:
    style = _style(model)
    style.update(linestyle="-", linewidth=1.2, marker="_", markersize=12)
    axes.plot(places, rows[model], **style)
    reach = rows.observed - rows.observed_low, rows.observed_high - rows.observed
    axes.errorbar(places, rows.observed, reach, label="data", **DOTS)


def densities(trials: Trials, drawn: dict[str, Trials]) -> "Figure":
    rt, _ = _outcomes(trials)
    edges = np.linspace(0, 1.1 * rt.quantile(0.99), min(int(2 * len(rt) ** 0.4), 60) + 5)
    fine = np.linspace(0, edges[-1], 81)
    figure, (axes,) = new_figure(height=3.2)
    for heights in _signed_heights(trials, edges):
        axes.stairs(heights, edges, fill=True, color="0.82", label="data")
    for name, own in drawn.items():
        for heights in _signed_heights(own, fine):
            axes.plot((fine[1:] + fine[:-1]) / 2, heights, **_style(name))
    kinds = ("better option", "worse option") if trials.better.any() else ("left", "right")
    for kind, y, align in zip(kinds, (0.97, 0.03), ("top", "bottom"), strict=True):
        axes.text(0.99, y, kind, transform=axes.transAxes, ha="right", va=align, color="0.3")
    axes.axhline(0, color="0.3", linewidth=0.6)
    axes.yaxis.set_major_formatter(lambda y, _: f"{abs(y):g}")
    axes.set(xlabel="response time, in seconds", ylabel="density", xlim=(0, edges[-1]))
    add_legend(figure)
    return figure


def accuracy(trials: Trials, drawn: dict[str, Trials]) -> "Figure":
    table = speed_accuracy(*_outcomes(trials)).table
    figure, (axes,) = new_figure()
    _shares(axes, table.rt, table.accuracy, table.trials)
    for name, own in drawn.items():
        rows = own.judged()
        means = rows[["rt", "correct"]].groupby(np.searchsorted(table.end[:-1], rows.rt)).mean()
        axes.plot(means.rt, means.correct, **_style(name))
    axes.set(xlabel="response time, in seconds", ylabel="share of choices that are correct")
    add_legend(figure)
    return figure


def by_difference(trials: Trials, drawn: dict[str, Trials]) -> "Figure":
    seen = trials.rows.groupby(classes_of(trials.rows.difference))
    place, tops = seen.difference.mean(), seen.difference.max().to_numpy()
    figure, (left, right) = new_figure(1, 2, sharex=True)
    _shares(left, place, seen.choice.mean(), seen.size())
    right.errorbar(place, seen.rt.mean(), 1.96 * seen.rt.sem(), **DOTS)
    for name, own in drawn.items():
        rows = own.rows[["difference", "choice", "rt"]]
        means = rows.groupby(np.searchsorted(tops, rows.difference)).mean()
        left.plot(means.difference, means.choice, **_style(name))
        right.plot(means.difference, means.rt, **_style(name))
    left.set_ylabel("share correct" if trials.scored else "share choosing left")
    right.set_ylabel("mean time, in seconds")
    figure.supxlabel("difference in value", fontsize="medium")
    add_legend(figure)
    return figure


def boundaries(trials: Trials, fits: "pd.DataFrame") -> "Figure":
    """On one pair of axes for a single group, and otherwise in a panel for each model."""
    groups = trials.groups()
    several = len(groups) > 1
    figure, panels = new_figure(1, len(MODELS) if several else 1, sharex=True, sharey=True)
    for axes, (name, model) in zip(np.resize(panels, len(MODELS)), MODELS.items(), strict=True):
        style = _style(name)
        if several:
            style = {"color": style["color"], "alpha": 0.6 if len(groups) > 4 else 1, "lw": 1}
            axes.set_title(name, fontsize="medium")
        for _, row in fits[fits.model == name].iterrows():
            last = max(groups[row.group].rows.rt.quantile(0.99) - row.delay, 0)
            t, boundary = np.linspace(0, 1, 200) ** 2 * last, model.boundary(row)
            heights = boundary(t) if callable(boundary) else np.full(len(t), boundary)
            axes.plot(t, heights / (math.sqrt(2) * row.alpha), **style)
    panels[0].set(ylabel="evidence needed to stop,\nat unit noise", xlim=(0, None))
    panels[0].set_ylim(0, 1.1 * max(axes.dataLim.y1 for axes in panels))
    figure.supxlabel("decision time, in seconds", fontsize="medium")
    add_legend(figure)
    return figure


def gains(summary: "pd.DataFrame", by: str) -> "Figure":
    order = summary[["aic_gain", "collapsing_gain"]].max(axis=1).sort_values(ascending=False).index
    rows, places = summary.loc[order], np.arange(len(summary))
    figure, (axes,) = new_figure(height=2.4)
    for name, column, shift in (
        (Uncertain.name, rows.aic_gain, -0.2),
        (Collapsing.name, rows.collapsing_gain, 0.2),
    ):
        axes.bar(places + shift, column, 0.4, color=_style(name)["color"], label=name)
    axes.axhline(0, color="0.3", linewidth=0.6)
    labels = [plain(name[:16]) for name in rows.group] if len(rows) <= _NAMED else []
    axes.set_xticks(range(len(labels)), labels, rotation=90 if len(rows) > 4 else 0, fontsize=8)
    axes.set(xlabel=plain(by), ylabel="gain in AIC", xlim=(-0.7, len(rows) - 0.3))
    add_legend(figure)
    return figure


def _style(model: str) -> dict[str, Any]:
    return _LINES[model] | {"label": model}


def _outcomes(trials: Trials) -> tuple["pd.Series", "pd.Series"]:
    """Times, and whether the better option was chosen or, if none is known, the left one."""
    judged = trials.judged()
    return (judged.rt, judged.correct) if len(judged) else (trials.rows.rt, trials.rows.choice == 1)


def _signed_heights(trials: Trials, edges: np.ndarray) -> list[np.ndarray]:
    """The histograms of the two outcomes, as densities, with the second below the axis."""
    rt, above = _outcomes(trials)
    upper, lower = (np.histogram(rt[chosen], edges)[0] for chosen in (above, ~above))
    return [counts / (len(rt) * edges[1]) for counts in (upper, -lower)]


def _shares(axes: "Axes", place: "pd.Series", shares: "pd.Series", trials: "pd.Series") -> None:
    axes.errorbar(place, shares, share_errors(shares, trials), label="data", **DOTS)
