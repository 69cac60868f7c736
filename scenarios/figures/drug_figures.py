"""The figures of the drug-testing report."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.simulator import Results, Simulation, sweep
from beliefsim.simulator.plots import add_legend, colour, new_figure, plain, plot_beliefs

from ..framework.findings import Outcome
from ..models.drug_designs import DESIGNS, MEASURES

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MUTATIONS = (0, 0.15, 0.5, 2.5)  # as multiples of the spread
_SITES = (1 / 8, 1 / 4, 1 / 2, 1)  # as shares of the labs
_CANDIDATES = 1600  # of a design, at each point of a sweep, if one run has fewer


def figures(
    outcome: Outcome, build: Callable[..., Simulation]
) -> dict[str, Callable[[], "Figure"]]:
    options = outcome.options
    size = options["labs"] * options["years"] * options["candidates"]
    paths = int(np.clip(round(_CANDIDATES / size), 1, 10))
    means = f"Means per candidate over {paths} paths, with 95 % intervals"
    means = means if paths > 1 else "Means per candidate, on one path"
    speeds = [options["spread"] * multiple for multiple in _MUTATIONS]
    sites = sorted({max(round(options["labs"] * share), 1) for share in _SITES})
    draw = partial(by_option, partial(build, **options), outcome.sim.seed, paths)
    return {
        "The advantage of the current candidate, and the labs' mean belief with a band of one "
        "standard deviation across labs.": partial(beliefs, outcome.results),
        f"{means}, against the speed of mutation.": partial(draw, "mutation", speeds),
        f"{means}, against the number of sites. Where sites are too few, the queue grows for as "
        "long as the run lasts, and only the candidates judged by its end are counted.": partial(
            draw, "sites", sites
        ),
    }


def beliefs(results: Results) -> "Figure":
    figure, (axes,) = new_figure(height=3.0)
    plot_beliefs(axes, results.timeline)
    axes.axhline(0, color="0.5", linewidth=0.8)
    axes.set(xlabel="year", ylabel="advantage")
    add_legend(figure)
    return figure


def by_option(
    build: Callable[..., Simulation], seed: int, paths: int, option: str, levels: Sequence[float]
) -> "Figure":
    study = sweep(build, {option: levels}, replications=paths, seed=seed, progress=False)
    gaps = study.compare("group", "sequential", "net_benefit")
    panels = [(study.summary, name, name.replace("_", " ")) for name in MEASURES]
    panels.insert(1, (gaps, "net_benefit", "net benefit less sequential's"))
    figure, all_axes = new_figure(3, 2, height=2.2, sharex=True)
    for axes, (table, measure, label) in zip(all_axes, panels, strict=True):
        for k, design in enumerate(DESIGNS):
            rows = table[table.group == design]
            places = np.searchsorted(levels, rows[option]) + (k - 2) * 0.06
            style: dict[str, Any] = {"color": colour(k), "linewidth": 1.2}
            axes.plot(places, rows[measure], ".-", label=design, **style)
            axes.vlines(places, rows[f"{measure}_low"], rows[f"{measure}_high"], alpha=0.4, **style)
        axes.set_ylabel(label)
        axes.set_xticks(range(len(levels)), [f"{level:.3g}" for level in levels])
    all_axes[1].axhline(0, color=colour(0), linewidth=1.2)
    all_axes[-1].set_yscale("symlog", linthresh=0.01)
    all_axes[-1].set_ylabel("waiting time, in years")
    for axes in all_axes[2:]:
        axes.set_ylim(bottom=0)
    for axes in all_axes[-2:]:
        axes.set_xlabel(option)
    add_legend(figure)
    return figure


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
    top.set_ylabel(plain(effect_name))
    sureness = trials["mean"] / trials.sd
    bottom.plot(places, sureness, "o-", color=colour(0), markerfacecolor="white", markersize=4)
    bottom.plot(places[trials.settled], sureness[trials.settled], "o", color=colour(0), ms=4)
    if pooled is not None:
        top.plot(places, pooled["mean"], "--", color=colour(1), label="belief in a fixed effect")
        bottom.plot(places, pooled["mean"] / pooled.sd, "--", color=colour(1))
    for axes in (top, bottom):
        axes.axhline(0, color="black", linewidth=0.8)
        if stop is not None:
            axes.axvline(stop, color="0.3", linestyle=":", label="would have stopped")
    ticks = places[:: math.ceil(len(places) / (13 if trials.time.dtype.kind == "i" else 6))]
    bottom.set_xticks(ticks, [str(time)[:10] for time in trials.time.iloc[ticks]])
    bottom.set(xlabel=f"trials in order of {plain(time_name)}", ylabel="mean / sd")
    add_legend(figure)
    return figure
