"""The figures of the advice report."""

from collections.abc import Callable, Hashable
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.simulator import Results
from beliefsim.simulator.plots import add_legend, colour, new_figure, plot_beliefs

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd
    from matplotlib.figure import Figure

_GENERATIONS = 40  # in which beliefs can still be told apart
_NODES = 400
_MARKS = "ABCD"  # the names go in the caption, since a plot's font lacks many scripts


def figures(
    results: Results,
    graph: "nx.Graph",
    places: "pd.DataFrame",
    speeds: "pd.DataFrame",
    baseline: str,
) -> dict[str, Callable[[], "Figure"]]:
    listeners = _listeners(graph)
    named = ", ".join(f"{mark} is {node}" for mark, node in zip(_MARKS, listeners, strict=False))
    part = f", for the {_NODES} dynasties nearest the best connected" if len(graph) > _NODES else ""
    return {
        "The state in the first generations, and each group's mean belief with a band of one "
        "standard deviation across dynasties.": partial(beliefs, results),
        f"The network, coloured by the effect of advice on each dynasty's loss{part}. Blue gains "
        f"and red loses. The larger a dot, the more hear it. Of the most heard, {named}.": partial(
            network, results, graph, listeners, baseline
        ),
        "By place in the network: the worth of advice, free-riding and overconfidence.": partial(
            by_place, places, baseline
        ),
        "The same by the speed of change, on one path. The world moves more slowly to the right, "
        "where errors depend much on the path.": partial(by_speed, speeds, baseline),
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


def network(
    results: Results, graph: "nx.Graph", listeners: dict[Hashable, int], baseline: str
) -> "Figure":
    import networkx as nx
    from matplotlib.colors import CenteredNorm
    from matplotlib.patheffects import withStroke
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    ranked, ties = list(listeners), graph.to_undirected(as_view=True)
    nearest = dict.fromkeys(chain(*nx.bfs_layers(ties, ranked[:1]), ranked))
    nodes = list(islice(nearest, _NODES))
    shown = nx.empty_graph(nodes)
    shown.add_edges_from((u, v) for u, v in ties.edges(nodes) if v in shown and v != u)
    places = _layout(shown)
    x, y = np.array([places[node] for node in nodes]).T
    heard = np.array([1 + listeners[node] for node in nodes])
    sizes = heard / heard.mean() * min(70, 250 / len(nodes) ** 0.5)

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
        halo = [withStroke(linewidth=1.5, foreground="white")]
        for mark, node in zip(_MARKS, ranked, strict=False):
            if node in shown:
                each.text(*places[node], mark, size=7, ha="center", va="center", path_effects=halo)
        each.set_title(name, fontsize="medium")
    bar = axes[len(effects)].inset_axes((0.1, 0.5, 0.8, 0.05))
    ticks: dict[str, Any] = {"format": PercentFormatter(1), "ticks": MaxNLocator(4)}
    figure.colorbar(dots, bar, label="loss, against no advice", orientation="horizontal", **ticks)
    return figure


def _listeners(graph: "nx.Graph") -> dict[Hashable, int]:
    """How many others hear each node, from the most heard down."""
    heard_by = graph.pred if graph.is_directed() else graph.adj
    counts = {node: len(heard_by[node].keys() - {node}) for node in graph}
    return dict(sorted(counts.items(), key=lambda item: -item[1]))


def _layout(graph: "nx.Graph") -> dict[Hashable, np.ndarray]:
    """Separate parts go side by side in rows. One spring layout would shrink each to a point."""
    import networkx as nx

    places: dict[Hashable, np.ndarray] = {}
    x = y = height = 0.0
    for part in sorted(nx.connected_components(graph), key=len, reverse=True):
        side = len(part) ** 0.5
        if x + side > 1.25 * len(graph) ** 0.5:
            x, y, height = 0, y - height, 0
        ordered = graph.copy()  # a view would list its nodes in the order of their hashes
        ordered.remove_nodes_from(graph.nodes - part)
        centre = x + side / 2, y - side / 2
        places |= nx.spring_layout(
            ordered, iterations=150, scale=0.35 * side, center=centre, seed=0
        )
        x, height = x + side, max(height, side)
    return places
