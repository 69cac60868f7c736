"""Plots of one run, and the look that all of the package's figures share."""

import math
import sys
from collections.abc import Callable, Collection
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .engine.measures import CROSS_SECTION

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F", "#B8A900")

_POINTS = 400  # on a line, at most; more intervals are pooled
_NOT_MEASURES = ("time", "group", "wakeups", *CROSS_SECTION)


def plain(text: object) -> str:
    """Text for a label, so that matplotlib neither reads it as a formula nor hides it."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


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
    if entries:
        room = sum(len(label) + 7 for label in entries) / 88  # in rows
        wide = math.ceil(len(entries) / math.ceil(room))
        figure.legend(
            entries.values(), entries, loc="outside upper center", ncols=wide, frameon=False
        )


def plot_timeline(timeline: "pd.DataFrame", unplotted: Collection[str] = ()) -> "Figure":
    """The state with each group's beliefs, if they have any, and then the measures over time."""
    if timeline.empty:
        raise ValueError("There is no timeline to plot: run the simulation, with a record_every.")
    measures = [name for name in timeline if name not in (*_NOT_MEASURES, *unplotted)]
    follows_state = "state" in timeline
    shown = ["tracking_error"] * follows_state + measures or ["wakeups"]
    figure, axes = new_figure(follows_state + len(shown), height=2.0, sharex=True)
    if follows_state:
        plot_beliefs(axes[0], timeline)
    for each, name in zip(axes[int(follows_state) :], shown, strict=True):
        plot_measure(each, timeline, name)
    axes[-1].set_xlabel("time")
    add_legend(figure)
    return figure


def plot_beliefs(axes: "Axes", timeline: "pd.DataFrame") -> None:
    """The state, and each group's mean belief with a band of one standard deviation over agents."""
    truths: list[pd.Series] = []
    for style, rows in _by_group(timeline):
        rows = rows.dropna(subset="state").iloc[:: max(len(rows) // (4 * _POINTS), 1)]
        low, high = rows["mean"] - rows.dispersion, rows["mean"] + rows.dispersion
        axes.fill_between(rows.time, low, high, color=style["color"], alpha=0.15, linewidth=0)
        axes.plot(rows.time, rows["mean"], **style)
        truth = rows.set_index("time").state
        if len(truth) and not any(truth.equals(t.reindex(truth.index)) for t in truths):
            truths.append(truth)
    for truth in truths:
        axes.plot(
            truth, color="black", linewidth=1.2 if len(truth) < _POINTS else 0.4, label="state"
        )
    axes.set_ylabel("state and beliefs")


def plot_measure(axes: "Axes", timeline: "pd.DataFrame", measure: str) -> None:
    """One column of the timeline, a line for each group. A long one is averaged in stretches."""
    for style, rows in _by_group(timeline):
        times, values = _line(rows, measure)
        axes.plot(times, values, marker="o" if len(times) == 1 else None, **style)
    axes.set_ylabel(plain(measure.replace("_", " ")))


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


def _by_group(timeline: "pd.DataFrame") -> list[tuple[dict[str, Any], "pd.DataFrame"]]:
    """Each group's rows, and how to draw them. More groups than colours go without labels."""
    groups = list(timeline.groupby("group", sort=False))
    named = len(groups) <= len(COLOURS)
    return [
        ({"color": colour(k), "linewidth": 1.2, "label": plain(name) if named else None}, rows)
        for k, (name, rows) in enumerate(groups)
    ]
