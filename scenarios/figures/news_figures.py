"""The figures of the news report."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.simulator import Results, Simulation
from beliefsim.simulator.plots import (
    add_legend,
    colour,
    label_time,
    new_figure,
    plain,
    plot_beliefs,
    plot_measure,
    plot_rows,
)

from .. import Outcome
from ..models.news_topics import Topic

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WINDOW = 120  # intervals of the timeline in which beliefs can still be followed
_COMPARED = {"precision": "Attention", "squared_error": "Squared error", "loss": "Loss"}


def figures(
    outcome: Outcome, build: Callable[..., Simulation], topic: Topic
) -> dict[str, Callable[[], "Figure"]]:
    """The report's figures, by caption."""
    results, has_data = outcome.results, outcome.options["data"] is not None
    drawn: dict[str, Callable[[], Figure]] = {}
    if outcome.paths > 1:
        caption = (
            "Each kind of reader against the myopic, per check, with 95 % intervals. A hollow dot "
            "may be luck."
        )
        drawn[caption] = partial(outcome.plot, _COMPARED, "myopic")
    if not has_data:
        caption = (
            "Attention against the length of the news cycle, with no story or paywall. Dots are "
            "simulated; the line is the myopic readers' closed form (Davies, Proposition 3)."
        )
        drawn[caption] = partial(by_half_life, outcome, build)
    alert = "At the alert everyone checks once more"
    if has_data and outcome.options["alert"] is None:
        alert += "; it is put at the series' steepest rise, leaving out noise"
    return drawn | {
        "The topic on the first path, and each kind of reader's mean belief with a band of one "
        f"standard deviation across readers. {alert}.": partial(beliefs, results, topic),
        "Attention, and the mean squared gap between beliefs and the topic, on the first "
        "path.": partial(attention, results, topic),
        "The first path's readers by their cost of attention, in up to 25 classes.": partial(
            spread, results
        ),
    }


def beliefs(results: Results, topic: Topic) -> "Figure":
    """A panel for each kind. Of a long run they show a stretch, under a panel of it all."""
    timeline, times = results.timeline, results.timeline.time.unique()
    recorded, long = topic.environment.recorded, len(times) > _WINDOW
    figure, axes = new_figure(2 + long, 2, height=1.85)
    panels = axes[-4:]
    if long:
        alert = results.records.query("event == 'alert'").time.iloc[0]
        first = np.clip(times.searchsorted(alert) - _WINDOW // 2, 0, len(times) - _WINDOW)
        shown = times[first], times[first + _WINDOW - 1]
        whole = axes[0]
        whole.set_subplotspec(whole.get_gridspec()[0, :])
        axes[1].remove()
        _overview(whole, timeline, topic, shown)
        timeline = timeline[timeline.time.between(*shown)]
    for k, (each, name) in enumerate(zip(panels, timeline.group.unique(), strict=True)):
        plot_beliefs(each, timeline, recorded, only=name)
        each.lines[0].set_label(None)  # the title names the kind
        each.set_title(name, loc="left", fontsize="medium", color=colour(k))
        each.set_ylabel("")
        if k:
            each.sharex(panels[0])
            each.sharey(panels[0])
        each.tick_params(labelbottom=k >= 2, labelleft=k % 2 == 0)
    for k, each in enumerate(panels):
        _mark_events(each, results, named=k == 0)
        if k >= 2:
            label_time(each, recorded, topic.columns[0])
    for line in (line for each in panels for line in each.lines if line.get_label() == "state"):
        line.set_label("the topic")
    figure.supylabel(plain(f"{topic.columns[1]}, and beliefs about it"), fontsize="medium")
    add_legend(figure)
    return figure


def _overview(
    axes: "Axes", timeline: "pd.DataFrame", topic: Topic, shown: tuple[float, float]
) -> None:
    recorded = topic.environment.recorded
    if recorded is None:
        truth = timeline.drop_duplicates("time")
        axes.plot(truth.time, truth.state, color="black", linewidth=0.4)
    else:
        plot_rows(axes, recorded, 0, timeline.time.max())
    axes.axvspan(*shown, color="0.85", linewidth=0, label="the stretch below")
    label_time(axes, recorded, topic.columns[0])


def attention(results: Results, topic: Topic) -> "Figure":
    figure, axes = new_figure(2, height=1.9, sharex=True)
    labels = {"precision": "attention per check", "tracking_error": "tracking error"}
    for each, (measure, label) in zip(axes, labels.items(), strict=True):
        plot_measure(each, results.timeline, measure)
        each.set(ylabel=label, ylim=(0, 1.1 * each.get_ylim()[1]))
        _mark_events(each, results, named=each is axes[0])
    label_time(axes[-1], topic.environment.recorded, topic.columns[0])
    figure.align_ylabels()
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
    for each in axes:
        each.xaxis.set_major_formatter("{x:,g}")
        each.set_ylim(bottom=0)
    add_legend(figure)
    return figure


def by_half_life(outcome: Outcome, build: Callable[..., Simulation]) -> "Figure":
    half_lives, checks = 2.0 ** np.arange(-1, 7), outcome.options["checks"]
    calm = {"readers": 4000, "paywall": None, "days": 60 / checks, "alert": 0}
    bought = []
    for half_life in half_lives:
        sim = build(outcome.sim.seed, **{**outcome.options, **calm, "half_life": half_life})
        bought.append(attention_per_check(sim.run().timeline.query(f"time >= {10 / checks}")))
    figure, (axes,) = new_figure()
    for k, name in enumerate(sim.groups):
        dots = {"color": colour(k), "marker": "osD^"[k], "markersize": 5, "label": name}
        axes.plot(half_lives, [row.get(name) for row in bought], ":" if k else " ", **dots)
    fine = np.geomspace(half_lives[0], half_lives[-1], 40)
    theory = [myopic_attention(sim.groups["myopic"]["cost"], h, checks) for h in fine]
    axes.plot(fine, theory, color=colour(0), linewidth=1.2, label="theory")
    axes.set_xscale("log", base=2)
    axes.set_xticks(half_lives, [f"{h:g}" for h in half_lives])
    axes.set(xlabel="half-life of the topic, in days", ylabel="attention per check", ylim=(0, None))
    add_legend(figure)
    return figure


def attention_per_check(timeline: "pd.DataFrame") -> "pd.Series":
    """Each group's mean precision over these rows."""
    sums = timeline.assign(bought=timeline.precision * timeline.wakeups).groupby("group")
    return sums.bought.sum() / sums.wakeups.sum()


def usual_costs(options: Mapping[str, Any]) -> np.ndarray:
    """Even quantiles of the readers' costs."""
    from scipy.special import ndtri

    return options["cost"] * np.exp(options["inequality"] * ndtri((np.arange(400) + 0.5) / 400))


def myopic_attention(costs: np.ndarray, half_life: float, checks: float) -> float:
    """The mean precision that myopic readers buy in the long run, for a topic of variance 1."""
    gaps = -np.log1p(-(np.arange(500) + 0.5) / 500) / checks  # quantiles of the time between checks
    target = np.minimum(np.sqrt(costs), 1)[:, None]
    return float(np.mean(1 / target - 1 / (1 - (1 - target) * 0.25 ** (gaps / half_life))))


def _mark_events(axes: "Axes", results: Results, named: bool) -> None:
    low, high = axes.get_xlim()
    for k, (time, event) in enumerate(results.records[["time", "event"]].to_numpy()):
        if low <= time <= high:
            axes.axvline(time, color="0.4", linestyle=":", linewidth=1)
            if named:
                side = "left" if time < (3 * low + high) / 4 else "right"
                place = {"transform": axes.get_xaxis_transform(), "ha": side, "va": "top"}
                axes.text(time, 1 - k / 9, f" {event} ", place, color="0.3", size="small")
