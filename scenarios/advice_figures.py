"""The figures of the advice report."""

from collections.abc import Callable
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.simulator import Results
from beliefsim.simulator.plots import add_legend, colour, new_figure, plain, plot_beliefs

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_GENERATIONS = 40  # in which beliefs can still be told apart
_NODES = 400
_NAMED = 4


def figures(
    results: Results, graph: Any, places: "pd.DataFrame", speeds: "pd.DataFrame", baseline: str
) -> dict[str, Callable[[], "Figure"]]:
    part = f", for the {_NODES} dynasties nearest the best connected" if len(graph) > _NODES else ""
    return {
        "The state in the first generations, and each group's mean belief with a band of one "
        "standard deviation across dynasties.": partial(beliefs, results),
        f"The network, coloured by the effect of advice on each dynasty's loss{part}. Blue gains "
        "and red loses. The larger a dot, the more dynasties hear it; the most heard are named.": (
            partial(network, results, graph, baseline)
        ),
        "By place in the network: the worth of advice, free-riding and overconfidence.": partial(
            by_place, places, baseline
        ),
        "The same by the speed of change. The world moves more slowly to the right.": partial(
            by_speed, speeds, baseline
        ),
    }


def beliefs(results: Results) -> "Figure":
    figure, (axes,) = new_figure()
    plot_beliefs(axes, results.timeline.query(f"time < {_GENERATIONS}"))
    axes.set_xlabel("generation")
    add_legend(figure)
    return figure


def by_place(places: "pd.DataFrame", baseline: str) -> "Figure":
    ends = zip(places.fewest_advisers, places.most_advisers, strict=True)
    labels = [f"{fewest}–{most}" if most > fewest else str(most) for fewest, most in ends]
    return _effects(places.assign(label=labels), baseline, "advisers")


def by_speed(speeds: "pd.DataFrame", baseline: str) -> "Figure":
    labels = speeds.half_life.map("{:g}".format)
    return _effects(speeds.assign(label=labels), baseline, "half-life, in generations")


def _effects(table: "pd.DataFrame", baseline: str, xlabel: str) -> "Figure":
    from matplotlib.ticker import LogLocator

    figure, axes = new_figure(2, 2, height=2.2, sharex=True)
    table = table.set_index("label")
    alone = table[table.group == baseline]
    for k, (name, rows) in enumerate(table.groupby("group", sort=False)):
        panels = {
            "Loss, against no advice": rows.loss / alone.loss,
            "Spending, against no advice": rows.spending / alone.spending,
            "Squared error": rows.squared_error,
            "Error ÷ believed variance": rows.squared_error / rows.variance,
        }
        for each, (title, values) in zip(axes, panels.items(), strict=True):
            each.plot(values.index, values, "o-", color=colour(k), markersize=4, label=name)
            each.set_title(title, loc="left", fontsize="medium")
    for each in axes[0], axes[2], axes[3]:  # a naive herd's errors would flatten the other lines
        low, high = each.dataLim.intervaly
        if high > 2.5 * low:
            each.set_yscale("log")
            each.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            each.yaxis.set_major_formatter("{x:g}")
            each.minorticks_off()
    for each in axes[2:]:
        each.set_xlabel(xlabel)
        each.tick_params("x", labelrotation=45 if len(alone) > 6 else 0)
    add_legend(figure)
    return figure


def network(results: Results, graph: Any, baseline: str) -> "Figure":
    import networkx as nx
    from matplotlib.colors import CenteredNorm
    from matplotlib.patheffects import withStroke
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    graph = nx.DiGraph(graph)
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    listeners, ties = dict(graph.in_degree), graph.to_undirected(as_view=True)
    ranked = sorted(graph, key=listeners.__getitem__, reverse=True)
    nearest = dict.fromkeys(chain(*nx.bfs_layers(ties, [ranked[0]]), ranked))
    nodes = list(islice(nearest, _NODES))
    shown = nx.empty_graph(nodes)
    shown.add_edges_from((u, v) for u, v in ties.edges(nodes) if v in shown)
    places = nx.spring_layout(shown, iterations=150, seed=0)
    x, y = np.array([places[node] for node in nodes]).T
    heard = np.array([listeners[node] for node in nodes])
    sizes = (0.3 + heard / max(heard.max(), 1)) * min(120, 800 / len(nodes) ** 0.5)

    groups = results.agents.groupby("group", sort=False)
    losses = {name: rows.set_index("node").loss.loc[nodes] for name, rows in groups}
    effects = {name: loss / losses[baseline] - 1 for name, loss in losses.items()}
    del effects[baseline]
    scale = CenteredNorm(halfrange=max(0.01, *(e.abs().max() for e in effects.values())))
    figure, axes = new_figure(2, 2, height=3)
    for each in axes:
        each.set_axis_off()
    for each, (name, effect) in zip(axes, effects.items(), strict=False):
        faint = min(0.6, 300 / (1 + shown.size()))
        nx.draw_networkx_edges(shown, places, ax=each, edge_color="0.6", width=0.4, alpha=faint)
        outline = {"edgecolors": "0.35", "linewidths": 0.25, "zorder": 2}
        dots = each.scatter(x, y, sizes, effect, cmap="RdBu_r", norm=scale, **outline)
        for node in filter(shown.has_node, ranked[:_NAMED]):
            halo = [withStroke(linewidth=1.5, foreground="white")]
            each.annotate(plain(str(node)[:16]), places[node], fontsize=7, path_effects=halo)
        each.set_title(name, fontsize="medium")
    bar = axes[len(effects)].inset_axes((0.1, 0.5, 0.8, 0.05))
    ticks: dict[str, Any] = {"format": PercentFormatter(1), "ticks": MaxNLocator(4)}
    figure.colorbar(dots, bar, label="loss, against no advice", orientation="horizontal", **ticks)
    return figure
