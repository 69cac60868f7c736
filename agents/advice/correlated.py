"""The `bayes` rule, which follows the covariance of all agents' errors.

docs/methods/advice.md derives it.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from beliefsim.environments import StateSpace
from beliefsim.environments.linear.transitions import scalar_step
from beliefsim.simulator.checks import check_memory
from beliefsim.simulator.kernels import in_parts, kernel

from .pooling import Pools, unsigned

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NODE_LIMIT = 10_000
WORK_LIMIT = 1e12  # the sum over neighbourhoods of their sizes cubed
#: An estimate is left out if the others predict it to within this share of its error variance.
REDUNDANT = 1e-10

_WAY_OUT = "Use a smaller graph, or the rule 'naive' or 'average'."
_TILE = 32
_THREAD_WORTHY = 2_000_000  # multiplications


class Neighbourhoods:
    """The distinct sets of agents that are heard. Those who hear the same set share one solve."""

    def __init__(self, network: csr_array) -> None:
        if network.shape[0] > NODE_LIMIT:
            raise ValueError(
                f"The rule 'bayes' keeps a covariance for every pair of agents, so it serves at "
                f"most {NODE_LIMIT:,} nodes, but the graph has {network.shape[0]:,}. {_WAY_OUT}"
            )
        first: dict[bytes, int] = {}
        rows = np.split(network.indices, network.indptr[1:-1])
        alike = [first.setdefault(row.tobytes(), i) for i, row in enumerate(rows)]
        examples, self.of_agent = np.unique(alike, return_inverse=True)
        self.network, self.members = network, network[examples]
        #: The members as kernels take them: where each set starts, and who is in it.
        self.starts, self.heard = unsigned(self.members.indptr), unsigned(self.members.indices)
        self.sizes = np.diff(self.members.indptr)
        sizes = self.sizes.astype(float)
        self.work = (sizes**3).sum()
        if self.work > WORK_LIMIT:
            raise ValueError(
                f"The rule 'bayes' solves a linear system for each set of advisers, and this graph "
                f"has {len(sizes):,} sets of up to {sizes.max():,.0f}: their sizes cubed add up to "
                f"{self.work:.1e}, past the limit of {WORK_LIMIT:.0e}. {_WAY_OUT}"
            )


class Bayes:
    """The covariance of one group's errors about the state at `time`, and the rule that uses it."""

    def __init__(self, neighbourhoods: Neighbourhoods, threads: int) -> None:
        self.neighbourhoods, self.threads, self.time = neighbourhoods, threads, 0.0
        self._pooled = np.empty((0, 0))

    def start(self, space: StateSpace) -> None:
        """All hold the prior, whose state-space form this is, and so make the same error."""
        size, distinct = len(self.neighbourhoods.of_agent), self.neighbourhoods.members.shape[0]
        check_memory("The rule 'bayes'", 8 * (size**2 + distinct**2), _WAY_OUT)
        self.space, self.covariance = space, np.full((size, size), space.initial.item())

    def forecast(self, time: float) -> None:
        """Move on to a later time. Everyone misses the same shocks."""
        slope, shocks = scalar_step(self.space.dynamics, self.time, float(time))
        if slope != 1:
            self.covariance *= slope * slope
        self.covariance += shocks
        self.time = float(time)

    def observe(self, precisions: np.ndarray, public: bool = False) -> None:
        """Each agent takes in a signal: with noise of its own, or all with the same noise."""
        _observe(self.covariance, precisions, public)

    def pool(self, network: csr_array, means: np.ndarray, variances: np.ndarray) -> Pools:
        """Each agent's best combination of the estimates that it hears, and its variance."""
        neighbourhoods = self.neighbourhoods
        if network is not neighbourhoods.network:
            neighbourhoods = Neighbourhoods(network)
        members, of_agent = neighbourhoods.members, neighbourhoods.of_agent
        covariance = self.covariance
        starts, heard = neighbourhoods.starts, neighbourhoods.heard
        count, weights = len(starts) - 1, np.empty(len(heard))
        if len(self._pooled) != count:
            self._pooled = np.empty((count, count))
        pooled = self._pooled
        work = neighbourhoods.work + len(heard) * len(means)
        threads = self.threads if work > _THREAD_WORTHY else 1

        # The threads take turns, since graphs often list their largest neighbourhoods together.
        def solve(turn: int, _: int) -> None:
            _best_weights(covariance, starts, heard, weights, turn, threads)

        def spread(turn: int, _: int) -> None:
            _covariance_of_pools(covariance, starts, heard, weights, pooled, turn, threads)

        def hand_out(first: int, stop: int) -> None:
            _hand_out(pooled, unsigned(of_agent), covariance, first, stop)

        in_parts(solve, threads, threads)
        in_parts(spread, threads, threads)
        in_parts(hand_out, len(means), threads)
        # Weights may be large, so they are put on differences, which are then small.
        reported, firsts = means.take(heard), members.indptr[:-1]
        anchors = reported.take(firsts)
        gaps = reported - anchors.repeat(neighbourhoods.sizes)
        pools = anchors + np.add.reduceat(weights * gaps, firsts)
        return pools[of_agent], np.maximum(covariance.diagonal(), 0)


@kernel
def _observe(covariance: np.ndarray, precisions: np.ndarray, public: bool) -> None:
    size = len(precisions)
    kept, noise = np.ones(size), np.zeros(size)  # the new error's loadings
    for i in range(size):
        variance = covariance[i, i]
        if variance > 0:
            kept[i] = 1 / (1 + variance * precisions[i])
            noise[i] = math.sqrt(kept[i] * (1 - kept[i]) * variance)
    for i in range(size):
        row, shared = covariance[i], noise[i] if public else 0.0
        variance = kept[i] * row[i]
        for j in range(size):
            row[j] = kept[i] * kept[j] * row[j] + shared * noise[j]
        row[i] = variance


@kernel(inline=True, fastmath={"reassoc", "contract"})
def _overlap(factor: np.ndarray, a: int, b: int, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += factor[a, k] * factor[b, k]
    return total


@kernel
def _best_weights(
    covariance: np.ndarray,
    starts: np.ndarray,
    heard: np.ndarray,
    weights: np.ndarray,
    first: int,
    stride: int,
) -> None:
    for neighbourhood in range(first, len(starts) - 1, stride):
        start, stop = starts[neighbourhood], starts[neighbourhood + 1]
        _regress(covariance, heard[start:stop], weights[start:stop])


@kernel
def _regress(C: np.ndarray, heard: np.ndarray, weights: np.ndarray) -> None:
    """Regress the best estimate's error on its gaps to the others, by pivoted Cholesky.

    The best one has no gap, so its row of the factor holds the right-hand side. This is not
    `covariance_root`, since the gaps' covariance is never formed, and an estimate is redundant
    relative to its own variance rather than to its gap's.
    """
    size, best = len(heard), 0
    for j in range(size):
        weights[j] = 0.0
        if C[heard[j], heard[j]] < C[heard[best], heard[best]]:
            best = j
    factor, order, base = np.empty((size, size)), np.empty(size, np.int64), heard[best]
    own, lead, unexplained = np.empty(size), np.empty(size), np.empty(size)
    for j in range(size):
        own[j], lead[j] = C[heard[j], heard[j]], C[base, base] - C[base, heard[j]]
        unexplained[j] = own[j] - C[base, heard[j]] + lead[j]

    rank = 0
    while True:
        pivot, most = -1, REDUNDANT
        for j in range(size):
            if own[j] > 0 and unexplained[j] > most * own[j]:
                pivot, most = j, unexplained[j] / own[j]
        if pivot < 0:
            break
        scale, unexplained[pivot] = math.sqrt(unexplained[pivot]), 0.0
        for j in range(size):
            if j == best:
                factor[j, rank] = (lead[pivot] - _overlap(factor, j, pivot, rank)) / scale
            elif unexplained[j] > 0:
                gaps = C[heard[pivot], heard[j]] - C[base, heard[j]] + lead[pivot]
                factor[j, rank] = (gaps - _overlap(factor, j, pivot, rank)) / scale
                unexplained[j] -= factor[j, rank] * factor[j, rank]
        factor[pivot, rank], order[rank] = scale, pivot
        rank += 1

    weights[best] = 1.0
    for step in range(rank - 1, -1, -1):
        j = order[step]
        weights[j] = factor[best, step] / factor[j, step]
        weights[best] -= weights[j]
        for k in range(step):
            factor[best, k] -= weights[j] * factor[j, k]


@kernel
def _covariance_of_pools(
    covariance: np.ndarray,
    starts: np.ndarray,
    heard: np.ndarray,
    weights: np.ndarray,
    pooled: np.ndarray,
    first: int,
    stride: int,
) -> None:
    """W·C·Wᵀ for a sparse W: one triangle, a tile of columns at a time, so that loops vectorise."""
    size, count = len(covariance), len(pooled)
    row, tile, sums = np.empty(size), np.zeros((size, _TILE)), np.empty(_TILE)
    for left in range(first * _TILE, count, stride * _TILE):
        width = min(_TILE, count - left)
        for k in range(width):
            for j in range(size):
                row[j] = 0.0
            for edge in range(starts[left + k], starts[left + k + 1]):
                weight, source = weights[edge], covariance[heard[edge]]
                for j in range(size):
                    row[j] += weight * source[j]
            for j in range(size):
                tile[j, k] = row[j]
        for neighbourhood in range(left, count):
            for k in range(_TILE):
                sums[k] = 0.0
            for edge in range(starts[neighbourhood], starts[neighbourhood + 1]):
                weight, source = weights[edge], tile[heard[edge]]
                for k in range(len(source)):
                    sums[k] += weight * source[k]
            for k in range(min(width, neighbourhood - left + 1)):
                pooled[neighbourhood, left + k] = pooled[left + k, neighbourhood] = sums[k]


@kernel
def _hand_out(
    pooled: np.ndarray, of_agent: np.ndarray, covariance: np.ndarray, first: int, stop: int
) -> None:
    for i in range(first, stop):
        row, source = covariance[i], pooled[of_agent[i]]
        for j in range(len(row)):
            row[j] = source[of_agent[j]]
