"""Gauss's rule over intervals of time, and sums of terms that are known by their logarithms."""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from beliefsim.simulator.kernels import expm1, kernel

_NODES, _WEIGHTS = leggauss(8)
_TAIL_STEPS = 8  # of the last step between edges, over which the density falls by about e⁻³⁰


class Nodes(NamedTuple):
    """A row of `times` and `weights` for each piece of an `interval`, in order."""

    interval: np.ndarray
    times: np.ndarray
    weights: np.ndarray


@kernel
def gauss_nodes(
    low: np.ndarray, high: np.ndarray, edges: np.ndarray, units: np.ndarray, fresh: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Nodes` for integrals of a density from each `low` to its `high`.

    `edges`, in each interval's `units`, say how long a piece may be at each time. Nodes are laid
    out in the root of time. Where `fresh`, the density rises from nothing at time 0.
    """
    pieces = np.empty((2 * len(low) + len(edges), 3))
    count, last = 0, len(edges) - 1
    tail_step = edges[last] - edges[last - 1]
    for i in range(len(low)):
        unit, t = units[i], max(low[i], 0.0)
        end = min(high[i], max(edges[last] * unit, t + _TAIL_STEPS * tail_step * unit))
        onset = edges[1] * unit
        if fresh[i] and t < onset and end > 0:
            # Leave out the times at which the density is e⁻¹⁵ of its small value at the onset.
            t = max(t, 1 / (1 / min(end, onset) + 0.5 / onset))
        if count + len(edges) + _TAIL_STEPS + 2 > len(pieces):
            pieces = np.concatenate((pieces, np.empty((len(pieces) + _TAIL_STEPS + 2, 3))))
        k = np.searchsorted(edges, t / unit, side="right") - 1 if t < end else 0
        share = (t / unit - edges[k]) / (edges[k + 1] - edges[k]) if 0 < k < last else 0.0
        while t < end:
            # A piece ends as far into the next step between edges as it began into this one.
            k += 1
            later = t + tail_step * unit
            if k < last:
                later = unit * (edges[k] + share * (edges[k + 1] - edges[k]))
            if later > end or later <= t:
                later = end
            pieces[count, 0], pieces[count, 1], pieces[count, 2] = i, t, later
            count, t = count + 1, later
    interval = np.empty(count, dtype=np.int64)
    times, weights = np.empty((count, len(_NODES))), np.empty((count, len(_NODES)))
    for piece in range(count):
        interval[piece], first, second = int(pieces[piece, 0]), pieces[piece, 1], pieces[piece, 2]
        root = math.sqrt(first)
        width = (second - first) / (root + math.sqrt(second))
        for j in range(len(_NODES)):
            at = root + width * (_NODES[j] + 1) / 2
            times[piece, j], weights[piece, j] = at * at, width * _WEIGHTS[j] * at
    return interval, times, weights


@kernel
def log_sums(group: np.ndarray, logs: np.ndarray, weights: np.ndarray, groups: int) -> np.ndarray:
    """For each group, log Σ weights·exp(logs) over the rows that belong to it."""
    rows, columns = logs.shape
    top, sums, terms = np.full(groups, -1e300), np.zeros(groups), np.empty(rows * columns)
    for i in range(rows):
        highest = top[group[i]]
        for j in range(columns):
            if weights[i, j] > 0:
                highest = max(highest, logs[i, j])
        top[group[i]] = highest
    for i in range(rows):
        for j in range(columns):
            terms[i * columns + j] = min(logs[i, j] - top[group[i]], 0.0)
    for i in range(len(terms)):  # apart, so that it vectorises
        terms[i] = 1 + expm1(terms[i])
    for i in range(rows):
        total = 0.0
        for j in range(columns):
            total += weights[i, j] * terms[i * columns + j]
        sums[group[i]] += total
    for k in range(groups):
        sums[k] = top[k] + math.log(sums[k]) if sums[k] > 0 else -math.inf
    return sums


def log_total(logs: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """`log_sums` with each row by itself."""
    rows = len(logs)
    return log_sums(np.arange(rows), logs, np.full(logs.shape, weights), rows)
