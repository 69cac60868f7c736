"""A network from a file: a list of ties, a matrix, or a format made for networks."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any

from beliefsim.simulator.checks import counted

from .edge_lists import listed_ties
from .graph_files import graph_ties
from .matrices import matrix_ties
from .source import Source
from .ties import Ties

if TYPE_CHECKING:
    import networkx as nx


def read_network(
    path: str | PathLike[str],
    seeker: str | None = None,
    adviser: str | None = None,
    weight: str | None = None,
    mutual: bool = False,
    **options: Any,
) -> nx.MultiDiGraph:
    """Who hears whom, as an edge from each seeker to its adviser. A mutual tie is two edges.

    The nodes are text, in an order that does not depend on the file's. Each edge has a "weight",
    which is 1 unless `weight` names a column or an attribute. `graph.graph["description"]` says
    what was read. `options` are those of `read_table`.

    Raises ValueError if the file does not say who hears whom, and `seeker`, `adviser` or `mutual`
    doesn't either.

    >>> with open("firm.csv", "w") as file:
    ...     print("mentor,mentee", "Ada,Ben", "Ada,Cal", sep="\\n", file=file)
    >>> firm = read_network("firm.csv")
    >>> list(firm.edges())
    [('Ben', 'Ada'), ('Cal', 'Ada')]
    >>> firm.graph["description"]
    'firm.csv has 3 nodes and 2 ties. In each row, mentee hears mentor: so Ben hears Ada.'
    """
    source = Source(path, **options)
    named = {"seeker": seeker, "adviser": adviser}
    text = source.text()
    ties = graph_ties(source, text, named, weight)
    if ties is None:
        cells = source.cells(text)
        ties = matrix_ties(source, cells, named, weight is not None)
        ties = ties or listed_ties(source, cells, named, weight, mutual)
    if not ties.seekers:
        raise ValueError(f"{source.name} has no ties.")
    ties.mutual |= mutual
    graph = _graph(ties)
    graph.graph["description"] = _description(source.name, graph, ties)
    return graph


def _graph(ties: Ties) -> nx.MultiDiGraph:
    import networkx as nx

    graph = nx.MultiDiGraph()
    # Sorted, so that the order of the rows changes nobody's luck.
    nodes = {*ties.nodes, *ties.seekers, *ties.advisers}
    graph.add_nodes_from(sorted(nodes, key=lambda name: (len(name), name)))
    edges = list(zip(ties.seekers, ties.advisers, ties.weights.tolist(), strict=True))
    graph.add_weighted_edges_from(edges)
    # A mutual tie that is listed both ways must not weigh double.
    back = [
        (adviser, seeker, weight)
        for (seeker, adviser, weight), mutual in zip(edges, ties.mutual, strict=True)
        if mutual and not graph.has_edge(adviser, seeker)
    ]
    graph.add_weighted_edges_from(back)
    return graph


def _description(file: str, graph: nx.MultiDiGraph, ties: Ties) -> str:
    pairs = {(seeker, adviser) for seeker, heard in graph.adjacency() for adviser in heard}
    pairs -= {(node, node) for node in graph}
    size = f"{file} has {counted(len(graph), 'node')} and {counted(len(pairs), 'tie')}"
    listed = zip(ties.seekers, ties.advisers, strict=True)
    one_way = next(((u, v) for u, v in listed if u != v and (v, u) not in pairs), None)
    if one_way is None:
        return f"{size}: {counted(len(pairs) // 2, 'mutual tie')}, in which each hears the other."
    direction = ties.direction[0].upper() + ties.direction[1:]
    return f"{size}. {direction}: so {one_way[0]} hears {one_way[1]}."
