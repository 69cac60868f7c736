"""The figures of the news report."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from beliefsim.simulator import Results, Simulation
from beliefsim.simulator.plots import (
    add_legend,
    colour,
    new_figure,
    plot_beliefs,
    plot_measure,
)

from .. import Outcome

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WINDOW = 120  # intervals of the timeline in which beliefs can still be told apart


def figures(
    outcome: Outcome, build: Callable[..., Simulation], unit: str
) -> dict[str, Callable[[], "Figure"]]:
    """The report's figures, by caption. `unit` labels the axes of time."""
    drawn: dict[str, Callable[[], Figure]] = {
        "The topic, and each kind of reader's mean belief with a band of one standard deviation "
        "across readers.": partial(beliefs, outcome.results, unit),
        "The precision bought at a check, and how far beliefs are from the truth.": partial(
            attention, outcome.results, unit
        ),
        "Readers in order of their cost of attention, in 25 equal classes.": partial(
            spread, outcome.results
        ),
    }
    if outcome.options["data"] is None:
        caption = (
            "Attention against the length of the news cycle, with no alert or paywall. Dots are "
            "simulated; the line is the myopic readers' closed form (Davies, Proposition 3)."
        )
        drawn[caption] = partial(by_half_life, outcome, build)
    return drawn


def beliefs(results: Results, unit: str) -> "Figure":
    timeline, times = results.timeline, results.timeline.time.unique()
    long = len(times) > _WINDOW
    figure, axes = new_figure(1 + long, height=2.4 if long else 3.2)
    if long:
        truth = timeline.drop_duplicates("time")
        axes[0].plot(truth.time, truth.state, color="black", linewidth=0.4)
        alert = results.records.time.iloc[-1] if len(results.records) else 0
        first = np.clip(times.searchsorted(alert) - _WINDOW // 2, 0, len(times) - _WINDOW)
        shown = times[first], times[first + _WINDOW - 1]
        axes[0].axvspan(*shown, color="0.85", linewidth=0)
        axes[0].set_ylabel("state")
        timeline = timeline[timeline.time.between(*shown)]
    plot_beliefs(axes[-1], timeline)
    _mark_events(axes[-1:], results, unit)
    add_legend(figure)
    return figure


def attention(results: Results, unit: str) -> "Figure":
    figure, axes = new_figure(2, height=2.1, sharex=True)
    for each, measure in zip(axes, ("precision", "tracking_error"), strict=True):
        plot_measure(each, results.timeline, measure)
        each.set_ylim(bottom=0)
    _mark_events(axes, results, unit)
    add_legend(figure)
    return figure


def spread(results: Results) -> "Figure":
    figure, axes = new_figure(1, 2, sharex=True)
    for k, (name, readers) in enumerate(results.agents.groupby("group", sort=False)):
        classes = np.ceil(readers.cost.rank(pct=True) * 25)
        means = readers.groupby(classes)[["cost", "spending", "squared_error"]].mean()
        for each, measure in zip(axes, ("spending", "squared_error"), strict=True):
            each.semilogx(means.cost, means[measure], ".-", color=colour(k), label=name)
            each.set(xlabel="cost of attention", ylabel=f"{measure.replace('_', ' ')} per check")
    add_legend(figure)
    return figure


def by_half_life(outcome: Outcome, build: Callable[..., Simulation]) -> "Figure":
    half_lives, checks = 2.0 ** np.arange(-1, 7), outcome.options["checks"]
    calm = {"readers": 4000, "paywall": None, "days": 60 / checks, "alert": 0}
    bought = []
    for half_life in half_lives:
        sim = build(outcome.sim.seed, **{**outcome.options, **calm, "half_life": half_life})
        late = sim.run().timeline.query(f"time >= {10 / checks} and wakeups > 0")
        totals = (late.precision * late.wakeups).groupby(late.group, sort=False).sum()
        bought.append(totals / late.groupby("group", sort=False).wakeups.sum())
    figure, (axes,) = new_figure()
    for k, name in enumerate(sim.groups):
        axes.plot(half_lives, [row.get(name) for row in bought], "o", color=colour(k), label=name)
    fine = np.geomspace(half_lives[0], half_lives[-1], 40)
    theory = [myopic_attention(sim.groups["myopic"]["cost"], h, checks) for h in fine]
    axes.plot(fine, theory, color=colour(0), linewidth=1.2, label="theory")
    axes.set_xscale("log", base=2)
    axes.set_xticks(half_lives, [f"{h:g}" for h in half_lives])
    axes.set(xlabel="half-life of the topic, in days", ylabel="precision per check", ylim=(0, None))
    add_legend(figure)
    return figure


def myopic_attention(costs: np.ndarray, half_life: float, checks: float) -> float:
    """The mean precision that myopic readers buy in the long run, for a topic of variance 1."""
    gaps = -np.log1p(-(np.arange(500) + 0.5) / 500) / checks  # quantiles of the time between checks
    target = np.minimum(np.sqrt(costs), 1)[:, None]
    return float(np.mean(1 / target - 1 / (1 - (1 - target) * 0.25 ** (gaps / half_life))))


def _mark_events(axes: np.ndarray, results: Results, unit: str) -> None:
    axes[-1].set_xlabel(unit)
    for each in axes:
        low, high = each.get_xlim()
        for k, row in enumerate(results.records.itertuples()):
            if low <= row.time <= high:
                each.axvline(row.time, color="0.4", linestyle=":", linewidth=1)
                place = {"xycoords": each.get_xaxis_transform(), "color": "0.3", "va": "top"}
                each.annotate(f"{row.event} ", (row.time, 1 - k / 10), ha="right", **place)
