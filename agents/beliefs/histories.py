"""Beliefs about a process with no state-space form, conditioned on each agent's signals.

The covariance of an agent's signals depends only on their times and precisions. Its Cholesky factor
is a path in a tree, a row for each node, so agents share it for as long as they have bought alike.
Each keeps only its own signals, as standardised surprises.
"""

from typing import Any, NamedTuple

import numpy as np

from beliefsim.environments import GaussianProcess
from beliefsim.environments.gaussian.dense import (
    INDEFINITE,
    ROUNDING,
    check_resolution,
    check_size,
    dot,
    evaluate,
    indefinite,
)
from beliefsim.simulator.checks import check_memory
from beliefsim.simulator.kernels import Word, bits, in_parts, kernel, one_layout, pointer

_PARENT, _DEPTH, _ADDRESS = range(3)
_SCRAMBLE = Word(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
WAY_OUT = "Use fewer agents or wake-ups, memory=k, or a prior with a state-space form."


class _Solved(NamedTuple):
    """One triangular solve for each *case*, which is a distinct history and time."""

    agents: np.ndarray
    times: np.ndarray
    #: For each agent: its case, and its mean of the state.
    case: np.ndarray
    mean: np.ndarray
    #: For each case: the place of an agent that has it, the weights on its surprises, and its
    #: variance of the state, given its signals and without them.
    example: np.ndarray
    weights: np.ndarray
    variance: np.ndarray
    prior_variance: np.ndarray


class Histories:
    def __init__(self, process: GaussianProcess, size: int = 0) -> None:
        self.process, self.threads = process, 1
        self.leaves = np.zeros(size, np.int64)  # node 0 is the empty history
        self.surprises = np.zeros((size, 0))
        self._nodes, self._times = np.zeros((1, 3), np.int64), np.zeros(1)
        self._count = 1
        self._rows: list[np.ndarray] = []  # holds the memory that the nodes point to
        self._bytes = 0
        self._last: _Solved | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        first = 1
        for rows in self._rows:  # a copy must not point to the original's
            self._point_to(first, rows)
            first += len(rows)

    def _point_to(self, first_node: int, rows: np.ndarray) -> None:
        addresses = rows.ctypes.data + rows.strides[0] * np.arange(len(rows))
        self._nodes[first_node : first_node + len(rows), _ADDRESS] = addresses

    def add(self, count: int) -> None:
        self.leaves = np.pad(self.leaves, (0, count))
        self.surprises = np.pad(self.surprises, ((0, count), (0, 0)))

    def keep(self, agents: np.ndarray) -> None:
        self.leaves, self.surprises, self._last = self.leaves[agents], self.surprises[agents], None

    def predict(self, agents: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each agent's mean and variance of the state at its time."""
        solved = self._solved(agents, times)
        return solved.mean, solved.variance[solved.case]

    def explained(self, agent: int, times: np.ndarray) -> np.ndarray:
        """The part of the states' covariance at these times that one agent's signals explain."""
        solved = self._solved(np.full(len(times), agent), times)
        weights = solved.weights[solved.case]
        return weights @ weights.T

    def update(
        self, agents: np.ndarray, times: np.ndarray, signals: np.ndarray, precisions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add a signal for each agent whose precision is positive; return all their beliefs."""
        solved = self._solved(agents, times)
        case, mean, first, weights = solved.case, solved.mean, solved.example, solved.weights
        residual, prior = solved.variance, solved.prior_variance
        variance = residual[case]
        buyers = np.flatnonzero((precisions > 0) & (prior[case] > 0))
        if not len(buyers):
            return mean, variance
        # An exact signal keeps a noise the size of rounding, so that the factor stays invertible.
        noise = np.maximum(1 / precisions[buyers], ROUNDING * prior[case[buyers]])
        example, kind = _distinct(case[buyers], noise)
        cases = case[buyers[example]]
        parents = self.leaves[agents[first[cases]]]
        depths = self._nodes[parents, _DEPTH]
        check_size(self.process, depths.max() + 1, "Use memory=k")
        scales = np.sqrt(residual[cases] + noise[example])
        rows = np.zeros((len(cases), weights.shape[1] + 1))
        rows[:, :-1] = weights[cases]
        rows[np.arange(len(cases)), depths] = scales
        nodes = self._grow(parents, times[first[cases]], rows)

        if depths.max() >= self.surprises.shape[1]:
            self.surprises = np.pad(self.surprises, ((0, 0), (0, depths.max() // 2 + 8)))
        surprise = (signals[buyers] - mean[buyers]) / scales[kind]
        self.surprises[agents[buyers], depths[kind]] = surprise
        self.leaves[agents[buyers]], self._last = nodes[kind], None
        mean, before = mean.copy(), variance[buyers]
        mean[buyers] += before / scales[kind] * surprise
        variance[buyers] = before / (before + noise) / precisions[buyers]
        return mean, variance

    def _grow(self, parents: np.ndarray, times: np.ndarray, rows: np.ndarray) -> np.ndarray:
        self._bytes += rows.nbytes
        check_memory(f"Beliefs about {self.process}", 1.5 * self._bytes, WAY_OUT)
        self._rows.append(rows)
        nodes = np.arange(self._count, self._count + len(parents))
        self._count += len(parents)
        if self._count > len(self._times):
            self._nodes = np.pad(self._nodes, ((0, self._count), (0, 0)))
            self._times = np.pad(self._times, (0, self._count))
        self._nodes[nodes, _PARENT], self._times[nodes] = parents, times
        self._nodes[nodes, _DEPTH] = self._nodes[parents, _DEPTH] + 1
        self._point_to(int(nodes[0]), rows)
        return nodes

    def _solved(self, agents: np.ndarray, times: np.ndarray) -> _Solved:
        last = self._last
        if last and np.array_equal(last.agents, agents) and np.array_equal(last.times, times):
            return last
        first, case = _distinct(self.leaves[agents], one_layout(times))
        leaves, at = self.leaves[agents[first]], times[first]
        depths = self._nodes[leaves, _DEPTH]
        paths = _paths(self._nodes, leaves, int(depths.max(initial=0)))
        if paths.size:
            check_resolution(self.process, self._times[paths[:, 0]], at, depths + 1)
        weights = np.array(
            evaluate(self.process, "covariance", self._times[paths], at[:, None]), order="C"
        )
        prior = evaluate(self.process, "covariance", at, at)
        residual = prior.copy()
        threads = self.threads if weights.size * weights.shape[1] > 10**6 else 1

        def solve(start: int, stop: int) -> None:
            _solve(self._nodes, paths[start:stop], weights[start:stop], residual[start:stop])

        in_parts(solve, len(leaves), threads)
        if not np.all(residual >= -1e3 * INDEFINITE * np.abs(prior)):
            raise indefinite(
                self.process, "given earlier signals, the state's variance is negative"
            )
        mean = evaluate(self.process, "mean", at)[case]
        _add_news(mean, weights, case, self.surprises, agents)
        variance = np.maximum(residual, 0)
        self._last = _Solved(agents, times, case, mean, first, weights, variance, prior)
        return self._last


@kernel
def _distinct(numbers: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The place of the first example of each distinct pair, and which of those each pair is.

    It uses a hash table, since sorting the pairs took most of a wake-up's time.
    """
    size = 2 * len(numbers) + 1
    table, count = np.full(size, -1), 0
    examples, kinds = np.empty(len(numbers), np.int64), np.empty(len(numbers), np.int64)
    for i in range(len(numbers)):
        mixed = (bits(values[i]) + Word(numbers[i])) * _SCRAMBLE % Word(size)
        slot = np.int64(mixed)
        while table[slot] >= 0:
            known = examples[table[slot]]
            if numbers[known] == numbers[i] and values[known] == values[i]:
                break
            slot = (slot + 1) % size
        if table[slot] < 0:
            table[slot], examples[count] = count, i
            count += 1
        kinds[i] = table[slot]
    return examples[:count], kinds


@kernel
def _paths(nodes: np.ndarray, leaves: np.ndarray, longest: int) -> np.ndarray:
    paths = np.zeros((len(leaves), longest), np.int64)
    for case, node in enumerate(leaves):
        while node:
            paths[case, nodes[node, _DEPTH] - 1] = node
            node = nodes[node, _PARENT]
    return paths


@kernel
def _solve(nodes: np.ndarray, paths: np.ndarray, weights: np.ndarray, residual: np.ndarray) -> None:
    """Turn covariances with the signals into weights on the surprises, and explain the variance."""
    for case in range(len(paths)):
        w = pointer(np.int64(weights[case].ctypes.data))
        for j, node in enumerate(paths[case]):
            row = pointer(nodes[node, _ADDRESS])
            w[j] = (w[j] - dot(row, w, j)) / row[j] if node else 0.0
            residual[case] -= w[j] * w[j]


@kernel
def _add_news(
    mean: np.ndarray,
    weights: np.ndarray,
    case: np.ndarray,
    surprises: np.ndarray,
    agents: np.ndarray,
) -> None:
    # Summed in order, so that trailing zeros, which depend on the other agents, change nothing.
    for i in range(len(mean)):
        w, z, total = weights[case[i]], surprises[agents[i]], 0.0
        for j in range(len(w)):
            total += w[j] * z[j]
        mean[i] += total
