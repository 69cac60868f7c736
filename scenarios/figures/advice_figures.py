"""The figures of the advice report."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from beliefsim.simulator.plots import add_legend, colour, new_figure, percent_label

from .. import Outcome

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COMPARED = {"spending": "Spending", "squared_error": "Squared error", "loss": "Loss"}
_AGAINST = {"loss": "Loss", "spending": "Spending on signals"}


def figures(
    outcome: Outcome, places: "pd.DataFrame", worlds: Mapping[float, Outcome], baseline: str
) -> dict[str, Callable[[], "Figure"]]:
    """The report's figures, by caption. `worlds` has the outcome at each of some half-lives."""
    drawn: dict[str, Callable[[], Figure]] = {}
    if outcome.paths > 1:
        caption = "Each rule against no advice, with 95 % intervals. A hollow dot may be luck."
        drawn[caption] = partial(outcome.plot, _COMPARED, baseline)
    luck = "with 95 % intervals" if outcome.paths > 1 else "on one path"
    caption = f"Each rule against no advice, {luck}. The world moves more slowly to the right."
    drawn[caption] = partial(by_speed, worlds, baseline)
    if places.most_advisers.nunique() > 1:
        caption = (
            "Each rule against no advice, by a dynasty's place in the network, on the first path. "
            "Losses depend much on the state's path, and spending not at all."
        )
        drawn[caption] = partial(by_place, places, baseline)
    return drawn


def by_speed(worlds: Mapping[float, Outcome], baseline: str) -> "Figure":
    figure, axes = new_figure(1, 2, sharex=True)
    groups, at = next(iter(worlds.values())).groups, np.log2(list(worlds))
    for each, measure in zip(axes, _AGAINST, strict=True):
        for k, name in enumerate(groups[1:], 1):
            shares = [world.compare(measure, name, baseline).share for world in worlds.values()]
            ends = [(s.value, s.low, s.high) if s else (np.nan,) * 3 for s in shares]
            value, low, high = 100 * np.array(ends).T
            beside = at + 0.08 * (k - len(groups) / 2)
            each.vlines(beside, low, high, color=colour(k), linewidth=1.2)
            each.plot(beside, value, "o-", color=colour(k), markersize=4, lw=1.2, label=name)
        each.set_xticks(at, [f"{half_life:g}" for half_life in worlds])
        _finish(each, measure, "half-life of the state, in generations")
    add_legend(figure)
    return figure


def by_place(places: "pd.DataFrame", baseline: str) -> "Figure":
    ends = zip(places.fewest_advisers, places.most_advisers, strict=True)
    table = places.set_axis([f"{a}–{b}" if b > a else str(b) for a, b in ends])
    alone = table[table.group == baseline]
    figure, axes = new_figure(1, 2, sharex=True)
    for each, measure in zip(axes, _AGAINST, strict=True):
        for k, (name, rows) in enumerate(table.groupby("group", sort=False)):
            if name != baseline:
                change = 100 * (rows[measure] / alone[measure] - 1)
                each.plot(change, "o-", color=colour(k), markersize=4, lw=1.2, label=name)
        each.tick_params("x", labelrotation=45 if len(alone) > 6 else 0)
        _finish(each, measure, "number of advisers")
    add_legend(figure)
    return figure


def _finish(axes: "Axes", measure: str, xlabel: str) -> None:
    from matplotlib.ticker import SymmetricalLogLocator

    axes.axhline(0, color="0.3", linewidth=0.8, zorder=1)
    axes.set(title=_AGAINST[measure], xlabel=xlabel)
    axes.title.set_fontsize("medium")
    if axes.dataLim.y1 > 60:  # a naive herd's loss would flatten the other lines
        axes.set_yscale("symlog", linthresh=10)
        axes.minorticks_off()
        axes.yaxis.set_major_locator(SymmetricalLogLocator(base=10, linthresh=10, subs=[1, 3]))
        axes.set_ylabel("log scale beyond 10 %")
    axes.yaxis.set_major_formatter(lambda percent, _: percent_label(percent / 100))
