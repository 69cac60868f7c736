"""Who hears whom, as a sparse matrix.

Row i has an entry for each agent that i hears. Its own predecessor is always one of them, the
columns are in order, and the entries sum to one.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.simulator.checks import NON_NEGATIVE, as_floats, brief

if TYPE_CHECKING:
    from scipy.sparse import coo_array, csr_array


def read_network(graph: Any, weight: Hashable | None) -> tuple[Sequence[Hashable], csr_array]:
    """The nodes and the matrix of a networkx graph, or of a SciPy adjacency matrix."""
    from scipy import sparse

    if sparse.issparse(graph):
        if graph.ndim != 2 or graph.shape[0] != graph.shape[1]:
            raise ValueError(f"Advice's matrix must be square, but has shape {graph.shape}.")
        nodes: Sequence[Hashable] = range(graph.shape[0])
        edges = sparse.coo_array(graph, dtype=float)
    else:
        nodes, edges = _edges_of(graph, weight)
    if not nodes:
        raise ValueError("Advice's graph has no nodes.")
    if weight is None:
        edges.data = (edges.data != 0).astype(float)
    elif not np.all(good := NON_NEGATIVE.holds(edges.data)):
        bad = good.argmin()
        raise ValueError(
            f"An edge's weight must be {NON_NEGATIVE.wording}, but that from "
            f"{nodes[edges.row[bad]]!r} to {nodes[edges.col[bad]]!r} is {edges.data[bad]:g}."
        )
    return nodes, _shares(edges, weighted=weight is not None)


def _edges_of(graph: Any, weight: Hashable | None) -> tuple[list[Hashable], coo_array]:
    import networkx as nx
    from scipy.sparse import coo_array

    if not isinstance(graph, nx.Graph):
        raise TypeError(
            f"Advice's graph must be a networkx graph or a SciPy sparse matrix, but is "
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


def _shares(edges: coo_array, weighted: bool) -> csr_array:
    """Give each node a loop, merge parallel edges, and scale each row to sum to one."""
    from scipy.sparse import csr_array

    everyone = np.arange(edges.shape[0], dtype=edges.row.dtype)
    own = np.ones(len(everyone))
    if weighted:  # a loop takes the place of the usual 1, unless the row would have no weight
        own[edges.row[edges.row == edges.col]] = 0
        own[np.bincount(edges.row, edges.data, len(own)) == 0] = 1
    heard = edges.data > 0
    ends = np.r_[edges.row[heard], everyone], np.r_[edges.col[heard], everyone]
    network = csr_array((np.r_[edges.data[heard], own], ends), shape=edges.shape)
    if not weighted:
        network.data[:] = 1
    network.data /= np.repeat(network.sum(axis=1), np.diff(network.indptr))
    return network


def only_listening(network: csr_array, rows: np.ndarray) -> csr_array:
    """The network in which all agents but these hear nobody else."""
    edges = network.tocoo()
    edges.data = edges.data * np.isin(edges.row, rows)
    return _shares(edges, weighted=True)
