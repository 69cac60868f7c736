"""A user's graph as a sparse matrix, whose row u has an entry for each node that u hears."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .checks import NON_NEGATIVE, as_floats, brief

if TYPE_CHECKING:
    from scipy.sparse import coo_array


def read_graph(
    owner: str, graph: Any, weight: Hashable | None
) -> tuple[Sequence[Hashable], coo_array]:
    """The nodes and the edges of a networkx graph, or of a SciPy adjacency matrix.

    `weight` names the edges' attribute, and `True` is "weight" or a matrix's entries. With none,
    each edge counts 1. Parallel edges are not yet merged.

    >>> import networkx as nx
    >>> nodes, edges = read_graph("Mean", nx.DiGraph([("a", "b")]), None)
    >>> nodes, edges.toarray().tolist()
    (['a', 'b'], [[0.0, 1.0], [0.0, 0.0]])
    """
    from scipy import sparse

    if sparse.issparse(graph):
        if graph.ndim != 2:
            raise ValueError(f"{owner}'s matrix must have two axes, but has shape {graph.shape}.")
        nodes: Sequence[Hashable] = range(graph.shape[0])
        edges = sparse.coo_array(graph, dtype=float)
    else:
        nodes, edges = _edges_of(owner, graph, "weight" if weight is True else weight)
    if not nodes:
        raise ValueError(f"{owner}'s graph has no nodes.")
    if weight is None:
        edges.data = (edges.data != 0).astype(float)
    elif not np.all(good := NON_NEGATIVE.holds(edges.data)):
        bad = good.argmin()
        heard = edges.col[bad] if sparse.issparse(graph) else repr(nodes[edges.col[bad]])
        raise ValueError(
            f"An edge's weight must be {NON_NEGATIVE.wording}, but that from "
            f"{nodes[edges.row[bad]]!r} to {heard} is {edges.data[bad]:g}."
        )
    return nodes, edges


def node_labels(nodes: Sequence[Hashable], ids: np.ndarray) -> np.ndarray:
    """The node of each agent, as an array of objects.

    >>> node_labels([(0, 0), (0, 1)], np.array([1]))
    array([(0, 1)], dtype=object)
    """
    return np.fromiter(map(nodes.__getitem__, ids.tolist()), object, len(ids))


def _edges_of(owner: str, graph: Any, weight: Hashable | None) -> tuple[list[Hashable], coo_array]:
    import networkx as nx
    from scipy.sparse import coo_array

    if not isinstance(graph, nx.Graph):
        raise TypeError(
            f"{owner}'s graph must be a networkx graph or a SciPy sparse matrix, but is "
            f"{brief(graph)}. networkx.DiGraph(...) makes one of an array or a list of edges."
        )
    place = {node: i for i, node in enumerate(graph)}
    ends = np.fromiter((place[end] for edge in graph.edges() for end in edge), np.int32)
    seekers, advisers = ends.reshape(-1, 2).T
    values = np.ones(len(seekers))
    if weight is not None and len(values):
        if not any(weight in data for *_, data in graph.edges(data=True)):
            raise ValueError(f"No edge has the attribute {weight!r}, which was given as weight.")
        given = [data.get(weight, 1) for *_, data in graph.edges(data=True)]
        values = as_floats(f"The edges' {weight!r}", given)
    if not graph.is_directed():
        back = seekers != advisers
        seekers, advisers = np.r_[seekers, advisers[back]], np.r_[advisers, seekers[back]]
        values = np.r_[values, values[back]]
    return list(place), coo_array((values, (seekers, advisers)), shape=(len(place), len(place)))
