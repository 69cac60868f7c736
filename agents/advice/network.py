"""Who hears whom, as a sparse matrix.

Row i has an entry for each agent that i hears. Its own predecessor is always one of them, the
columns are in order, and the entries sum to one.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.simulator.graphs import read_graph

if TYPE_CHECKING:
    from scipy.sparse import coo_array, csr_array


def read_network(graph: Any, weight: Hashable | None) -> tuple[Sequence[Hashable], csr_array]:
    """The nodes and the matrix of a networkx graph, or of a SciPy adjacency matrix."""
    nodes, edges = read_graph("Advice", graph, weight)
    if edges.shape[0] != edges.shape[1]:
        raise ValueError(f"Advice's matrix must be square, but has shape {edges.shape}.")
    return nodes, _equal_shares(edges) if weight is None else _shares(edges)


def _equal_shares(edges: coo_array) -> csr_array:
    """Each node hears itself and each of its advisers once, and all alike."""
    from scipy.sparse import csr_array, eye_array

    loops = eye_array(edges.shape[0], dtype=bool, format="csr")
    heard = csr_array((edges.data > 0, edges.coords), shape=edges.shape) + loops
    counts = np.diff(heard.indptr)
    return csr_array((np.repeat(1 / counts, counts), heard.indices, heard.indptr), edges.shape)


def _shares(edges: coo_array) -> csr_array:
    """Give each node a loop, merge parallel edges, and scale each row to sum to one."""
    from scipy.sparse import csr_array

    everyone = np.arange(edges.shape[0], dtype=edges.row.dtype)
    own = np.ones(len(everyone))
    # A loop takes the place of the usual 1, unless the row would have no weight.
    own[edges.row[edges.row == edges.col]] = 0
    own[np.bincount(edges.row, edges.data, len(own)) == 0] = 1
    heard = edges.data > 0
    ends = np.r_[edges.row[heard], everyone], np.r_[edges.col[heard], everyone]
    network = csr_array((np.r_[edges.data[heard], own], ends), shape=edges.shape)
    network.data /= np.repeat(network.sum(axis=1), np.diff(network.indptr))
    return network


def only_listening(network: csr_array, rows: np.ndarray) -> csr_array:
    """The network in which all agents but these hear nobody else."""
    edges = network.tocoo()
    edges.data = edges.data * np.isin(edges.row, rows)
    return _shares(edges)
