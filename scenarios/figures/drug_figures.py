"""The figures of the drug-testing report."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import simpy

from beliefsim.environments import Environment, OrnsteinUhlenbeck
from beliefsim.simulator import Poisson, Results, Simulation
from beliefsim.simulator.plots import add_legend, colour, new_figure, plain, plot_beliefs

from ..framework.estimates import Estimate
from ..framework.findings import Outcome
from ..framework.running import FEWEST_PATHS
from ..models.drug_designs import DESIGNS, WORTH
from .group_figures import means

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MUTATIONS = (0.15, 0.5, 1.5, 5)  # as multiples of the spread
_CANDIDATES, _MOST_PATHS = 2400, 60  # of a design, at each speed of mutation
_PAIR = ("sequential", "forgetful")
_LEVELS = {
    "patients": "patients per candidate",
    "wrong_adoptions": "wrongly adopted, %",
    "wrong_rejections": "wrongly rejected, %",
}


def figures(outcome: Outcome) -> dict[str, Callable[[], "Figure"]]:
    options = outcome.options
    paths = min(int(_CANDIDATES / (options["years"] * options["candidates"])), _MOST_PATHS)
    doubt = "on one path" if outcome.paths == 1 else "with 95 % intervals"
    title = {WORTH: "Net benefit per candidate, in patients' worth"}
    found: dict[str, Callable[[], Figure]] = {
        f"What each design nets against the sequential one, {doubt}. A hollow dot may be luck.": (
            partial(outcome.plot, title, "sequential", absolute=[WORTH])
        ),
        f"What each design spends, and the mistakes that it makes, {doubt}.": partial(
            levels, outcome
        ),
    }
    if paths >= FEWEST_PATHS and outcome.paths > 1 and "mutation" not in outcome.varied:
        caption = (
            "What a lab's earlier trials are worth, by how fast the pathogen changes. Means for a "
            f"lab with a site to itself, over {paths} paths, with 95 % intervals."
        )
        found[caption] = partial(memory, outcome, paths)
    caption = (
        "The first path's advantage, and what the labs of two designs believe: their mean, with a "
        "band of one standard deviation across labs."
    )
    return found | {caption: partial(beliefs, outcome.results)}


def levels(outcome: Outcome) -> "Figure":
    figure = means(outcome, _LEVELS)
    for axes in figure.axes:
        axes.set_xlim(left=0)
    return figure


def beliefs(results: Results) -> "Figure":
    figure, panels = new_figure(2, height=1.8, sharex=True, sharey=True)
    for axes, design in zip(panels, ("sequential", "obrien-fleming"), strict=True):
        plot_beliefs(axes, results.timeline, only=design)
        axes.axhline(0, color="0.5", linewidth=0.8)
        axes.set_ylabel("advantage")
    panels[-1].set_xlabel("year")
    add_legend(figure)
    return figure


def memory(outcome: Outcome, paths: int) -> "Figure":
    spread, cost = outcome.options["spread"], outcome.options["cost"]
    speeds = [spread * multiple for multiple in _MUTATIONS]
    runs = outcome.sweep(_two_labs, {"mutation": speeds}, paths).runs
    runs = runs.pivot(index="replication", columns=["group", "mutation"])
    half_lives = [OrnsteinUhlenbeck(speed, sigma0=spread).half_life for speed in speeds]
    figure, (left, right) = new_figure(1, 2, sharex=True)

    def draw(axes: "Axes", values: "pd.DataFrame", number: int, label: str | None) -> None:
        each = [Estimate.of(values[speed]) for speed in speeds]
        middle, reach = [e.value for e in each], [e.high - e.value for e in each]
        axes.errorbar(half_lives, middle, reach, fmt="o-", ms=4, color=colour(number), label=label)

    for number, design in enumerate(_PAIR):
        draw(left, runs.patients[design], number, design)
    draw(right, (runs.net_benefit["sequential"] - runs.net_benefit["forgetful"]) / cost, 0, None)
    right.axhline(0, color="0.3", linewidth=0.8)
    left.set(ylabel="patients per candidate", ylim=(0, None), xscale="log")
    right.set_ylabel("net gain from remembering,\nin patients' worth")
    left.set_xticks(half_lives, [f"{years:.2g}" for years in half_lives])
    left.minorticks_off()
    figure.supxlabel("half-life of the advantage, in years", fontsize="medium")
    add_legend(figure)
    return figure


def _two_labs(seed: int, mutation: float, **options: float) -> Simulation:
    """One lab that remembers and one that forgets. Paths differ far more than labs on one path."""
    advantage = OrnsteinUhlenbeck(mutation, sigma0=options["spread"], level=options["level"])
    sim = Simulation(Environment(advantage), seed, until=options["years"], record_every=None)
    fields = {name: options[name] for name in ("cost", "recruitment")}
    for name in _PAIR:
        lab = DESIGNS[name](sites=simpy.Resource(sim.clock), effect=options["spread"], **fields)
        sim.add(lab, name=name, schedule=Poisson(options["candidates"]), stream="labs")
    return sim


def evidence(
    trials: "pd.DataFrame",
    pooled: "pd.DataFrame | None",
    stop: int | None,
    time_name: str,
    effect_name: str,
) -> "Figure":
    """Trials side by side in order, since several may share a year."""
    figure, (top, bottom) = new_figure(2, height=2.5, sharex=True, height_ratios=(3, 2))
    places, reach = np.arange(len(trials)), 1.96 * trials.sd
    top.errorbar(
        places, trials.value, 1.96 * trials.error, fmt=".", color="0.5", lw=0.8, label="trial"
    )
    top.plot(places, trials["mean"], color=colour(0), label="belief", zorder=3)
    low, high = trials["mean"] - reach, trials["mean"] + reach
    top.fill_between(places, low, high, color=colour(0), alpha=0.2, linewidth=0)
    top.set_ylabel(plain(effect_name.replace("_", " ")))
    sureness = trials["mean"] / trials.sd
    bottom.plot(places, sureness, "o-", color=colour(0), markerfacecolor="white", markersize=4)
    bottom.plot(places[trials.settled], sureness[trials.settled], "o", color=colour(0), ms=4)
    if pooled is not None:
        top.plot(places, pooled["mean"], "--", color=colour(1), label="if the effect were fixed")
    for axes in (top, bottom):
        axes.axhline(0, color="black", linewidth=0.8)
        if stop is not None:  # between two trials, so that it hides neither
            axes.axvline(stop + 0.5, color="0.3", linestyle=":", label="would have stopped")
    ticks = places[:: math.ceil(len(places) / (13 if trials.time.dtype.kind == "i" else 6))]
    bottom.set_xticks(ticks, [str(time)[:10] for time in trials.time.iloc[ticks]])
    bottom.set_xlabel(f"trials in order of {plain(time_name)}, evenly spaced")
    bottom.set_ylabel("belief, in its own\nstandard deviations")
    add_legend(figure)
    return figure
