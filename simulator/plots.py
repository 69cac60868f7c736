"""Plots of one run, and the look that all of the package's figures share."""

import math
import sys
import textwrap
from collections.abc import Callable, Collection
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .engine.measures import CROSS_SECTION

if TYPE_CHECKING:
    from datetime import datetime

    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .truth import Recorded

#: Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F", "#B8A900")

_POINTS = 400  # on a line, at most; more intervals are pooled
_DOTS = 3000
_NAMES = {"dispersion": "spread of beliefs (s.d.)", "wakeups": "wake-ups"}
_NOT_MEASURES = ("time", "group", "wakeups", *CROSS_SECTION)


def plain(text: object) -> str:
    """Text for a label, so that matplotlib neither reads it as a formula nor hides it."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def percent_label(share: float, position: object = None) -> str:
    """A tick's label for a change by this share, such as +5%."""
    return f"{100 * share:+g}%".replace("-", "\N{MINUS SIGN}") if abs(share) > 1e-12 else "0"


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def new_figure(
    rows: int = 1, columns: int = 1, height: float = 2.8, **options: Any
) -> tuple["Figure", np.ndarray]:
    """A figure 7 inches wide with rows `height` inches high, and a flat array of its axes.

    If pyplot is in use, the figure is one of its own, so `pyplot.show()` shows it.
    """
    from matplotlib.figure import Figure

    pyplot = sys.modules.get("matplotlib.pyplot")
    make: Callable[..., Figure] = pyplot.figure if pyplot else Figure
    if "ipykernel" in sys.modules:
        import matplotlib.pyplot  # starts the notebook's display of figures

        make = partial(matplotlib.pyplot.figure, FigureClass=_notebook_figure())
    figure = make(figsize=(7, height * rows + 0.4), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **options).ravel()
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.grid(axis="y", color="0.92")
        each.set_axisbelow(True)
    return figure, axes


@cache
def _notebook_figure() -> "type[Figure]":
    from matplotlib import pyplot
    from matplotlib.figure import Figure

    class NotebookFigure(Figure):
        def _repr_html_(self) -> str | None:
            # It is being shown as a cell's value, so pyplot must not show it again afterwards.
            pyplot.close(self)
            return super()._repr_html_()

    return NotebookFigure


def add_legend(figure: "Figure") -> None:
    """One legend above the figure, for the labels of all its axes."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)
    for rows in range(1, len(entries) + 1):  # the fewest in which it fits across the figure
        wide = math.ceil(len(entries) / rows)
        legend = figure.legend(
            entries.values(), entries, loc="outside upper center", ncols=wide, frameon=False
        )
        if wide == 1 or legend.get_window_extent().width < figure.bbox.width:
            break
        legend.remove()


def plot_timeline(
    timeline: "pd.DataFrame", unplotted: Collection[str] = (), recorded: "Recorded | None" = None
) -> "Figure":
    """The state with each group's beliefs, if they have any, and then the measures over time."""
    if timeline.empty:
        raise ValueError("There is no timeline to plot: run the simulation, with a record_every.")
    measures = [name for name in timeline if name not in (*_NOT_MEASURES, *unplotted)]
    follows_state = "state" in timeline
    if follows_state:  # several groups' bands would hide each other, so spreads get a panel
        believers = timeline.dropna(subset="state")
        disagree = believers.group.nunique() > 1 and believers.dispersion.max() > 0
        measures = [*["dispersion"] * bool(disagree), "tracking_error", *measures]
    shown = measures or ["wakeups"]
    heights = [1.6] * follows_state + [1] * len(shown)
    height = (1.35 if len(heights) > 2 else 2.0) * sum(heights) / len(heights)
    figure, axes = new_figure(len(heights), height=height, sharex=True, height_ratios=heights)
    if follows_state:
        plot_beliefs(axes[0], timeline, recorded)
    for each, name in zip(axes[int(follows_state) :], shown, strict=True):
        plot_measure(each, timeline, name)
    label_time(axes[-1], recorded)
    figure.align_ylabels()
    add_legend(figure)
    return figure


def plot_beliefs(
    axes: "Axes",
    timeline: "pd.DataFrame",
    recorded: "Recorded | None" = None,
    only: str | None = None,
) -> None:
    """The state, and the mean belief of each group or of `only` one.

    A lone group has a band of one standard deviation over its agents. With an environment's
    `recorded` rows, those are dots, and the state that was simulated between them is grey.
    """
    timeline_of = {
        name: (style, rows.dropna(subset="state").iloc[:: max(len(rows) // (4 * _POINTS), 1)])
        for name, (style, rows) in _by_group(timeline).items()
        if only in (None, name) and rows.state.notna().any()
    }
    truths: list[pd.Series] = []
    for style, rows in timeline_of.values():
        if len(timeline_of) == 1:
            low, high = rows["mean"] - rows.dispersion, rows["mean"] + rows.dispersion
            axes.fill_between(rows.time, low, high, color=style["color"], alpha=0.25, linewidth=0)
        axes.plot(rows.time, rows["mean"], zorder=3, **style)
        truth = rows.set_index("time").state
        if not any(truth.equals(t.reindex(truth.index)) for t in truths):
            truths.append(truth)
    for truth in truths:
        hue, label = ("black", "state") if recorded is None else ("0.72", "simulated between rows")
        axes.plot(truth, color=hue, linewidth=0.9 if len(truth) < _POINTS else 0.4, label=label)
    if recorded is not None and truths:
        plot_rows(axes, recorded, timeline.time.min(), timeline.time.max())
    axes.set_ylabel("state and beliefs")


def plot_rows(axes: "Axes", recorded: "Recorded", start: float, stop: float) -> None:
    """A dot for each real row in a stretch of time, or for an even sample if they are very many."""
    (rows,) = np.nonzero((recorded.times >= start) & (recorded.times <= stop))
    rows = rows[:: max(math.ceil(len(rows) / _DOTS), 1)]
    times, values, size = recorded.times[rows], recorded.values[rows], 2.5 if len(rows) < 400 else 1
    axes.plot(times, values, "ko", markersize=size, markeredgewidth=0, zorder=2.5, label="data")


def label_time(axes: "Axes", recorded: "Recorded | None" = None, label: str = "time") -> None:
    """Name the axis of time, once all is drawn. With `recorded` rows it shows their own dates."""
    from matplotlib import dates, ticker

    if recorded is None or len(recorded.times) < 2 or recorded.labels.dtype.kind == "m":
        axes.set_xlabel(plain(label))
        return
    is_dated = recorded.labels.dtype.kind == "M"
    own = dates.date2num(recorded.labels) if is_dated else recorded.labels
    first, last = np.interp(axes.get_xlim(), recorded.times, own)
    most = max(5, round(12 * axes.get_position().width))
    if is_dated:
        locator = dates.AutoDateLocator(minticks=2, maxticks=most)
        ticks = np.array(locator.tick_values(dates.num2date(first), dates.num2date(last)))
        ticks = ticks[(ticks >= first) & (ticks <= last)]
        names = _date_names(dates.num2date(ticks))
    else:
        ticks = np.array(ticker.MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(first, last))
        ticks = ticks[(ticks >= first) & (ticks <= last)]
        names = [f"{tick:.12g}" for tick in ticks]
        axes.set_xlabel(plain(label))
    axes.set_xticks(np.interp(ticks, own, recorded.times), names)


def _date_names(moments: "list[datetime]") -> list[str]:
    """Each moment as finely as they need, over a second line that is given where it changes."""
    fine, coarse = "%Y", ""
    if any(moment.second for moment in moments):
        fine, coarse = "%H:%M:%S", "%d %b %Y"
    elif any(moment.hour or moment.minute for moment in moments):
        fine, coarse = "%H:%M", "%d %b %Y"
    elif any(moment.day > 1 for moment in moments):
        fine, coarse = "%d %b", "%Y"
    elif any(moment.month > 1 for moment in moments):
        fine, coarse = "%b", "%Y"
    names, before = [], None
    for moment in moments:
        below = moment.strftime(coarse)
        names.append(f"{moment:{fine}}\n{below if below != before else ''}".strip())
        before = below
    return names


def plot_measure(axes: "Axes", timeline: "pd.DataFrame", measure: str) -> None:
    """One column of the timeline, a line for each group. A long one is averaged in stretches."""
    for style, rows in _by_group(timeline).values():
        times, values = _line(rows, measure)
        axes.plot(times, values, marker="o" if len(times) == 1 else None, **style)
    axes.set_ylabel(plain(textwrap.fill(_NAMES.get(measure, measure.replace("_", " ")), 18)))


def measure_lines(
    timeline: "pd.DataFrame", measure: str
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each group, the times and finite values of a column, pooled to at most 400 points."""
    return {str(name): _line(rows, measure) for name, rows in timeline.groupby("group", sort=False)}


def _line(rows: "pd.DataFrame", measure: str) -> tuple[np.ndarray, np.ndarray]:
    rows = rows[np.isfinite(rows[measure])]
    length = max(math.ceil(len(rows) / _POINTS), 1)
    stretch = np.arange(len(rows)) // length
    weights = rows.wakeups if measure not in (*CROSS_SECTION, "wakeups") else np.ones(len(rows))
    values = np.bincount(stretch, weights * rows[measure]) / np.bincount(stretch, weights)
    return rows.time.to_numpy()[::length], values


def _by_group(timeline: "pd.DataFrame") -> dict[str, tuple[dict[str, Any], "pd.DataFrame"]]:
    """Each group's rows, and how to draw them. More groups than colours go without labels."""
    groups = list(timeline.groupby("group", sort=False))
    named = len(groups) <= len(COLOURS)
    return {
        str(name): (
            {"color": colour(k), "linewidth": 1.2, "label": plain(name) if named else None},
            rows,
        )
        for k, (name, rows) in enumerate(groups)
    }
