"""Rules that pool estimates without knowing how their errors are correlated."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from beliefsim.simulator.checks import FINITE, NON_NEGATIVE, as_floats, brief
from beliefsim.simulator.kernels import Kernel, in_parts, kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Pools = tuple[np.ndarray, np.ndarray]  # means and variances
Edges = tuple[np.ndarray, np.ndarray, np.ndarray]  # a CSR matrix's row starts, columns and entries

_THREAD_WORTHY = 500_000  # edges


@runtime_checkable
class Rule(Protocol):
    """What a rule for the whole network at once looks like. There is no need to inherit from it."""

    def pool(self, network: csr_array, means: np.ndarray, variances: np.ndarray) -> Pools:
        """Each agent's pooled mean and believed variance, from everyone's last ones.

        Row i of `network` has equal entries that sum to one, for i itself and its advisers.
        """


@dataclass
class Compiled:
    """A built-in rule: one pass over the edges, shared among threads."""

    rows: Kernel
    threads: int

    def pool(self, network: csr_array, means: np.ndarray, variances: np.ndarray) -> Pools:
        pools = np.empty_like(means), np.empty_like(variances)
        starts, heard = unsigned(network.indptr), unsigned(network.indices)

        def run(first: int, stop: int) -> None:
            edges = starts[first : stop + 1], heard, network.data
            self.rows(edges, (means, variances), tuple(pool[first:stop] for pool in pools))

        in_parts(run, len(means), self.threads if network.nnz >= _THREAD_WORTHY else 1)
        return pools


def unsigned(indices: np.ndarray) -> np.ndarray:
    """A view that spares a kernel the test for negative indices."""
    return indices.view(f"u{indices.itemsize}")


@kernel
def average(edges: Edges, last: Pools, pools: Pools) -> None:
    (starts, heard, shares), (means, variances) = edges, last
    pooled_means, pooled_variances = pools
    for i in range(len(pooled_means)):
        mean = variance = 0.0
        for edge in range(starts[i], starts[i + 1]):
            mean += shares[edge] * means[heard[edge]]
            variance += shares[edge] * variances[heard[edge]]
        pooled_means[i], pooled_variances[i] = mean, variance


@kernel
def naive(edges: Edges, last: Pools, pools: Pools) -> None:
    (starts, heard, _), (means, variances) = edges, last
    pooled_means, pooled_variances = pools
    for i in range(len(pooled_means)):
        weighted = total = 0.0
        for edge in range(starts[i], starts[i + 1]):
            precision = 1 / variances[heard[edge]]
            weighted += precision * means[heard[edge]]
            total += precision
        pooled_variances[i] = 1 / total
        if not abs(weighted) + total < math.inf:  # the certain share all the weight
            least, weighted, total = math.inf, 0.0, 0.0
            for edge in range(starts[i], starts[i + 1]):
                least = min(least, variances[heard[edge]])
            for edge in range(starts[i], starts[i + 1]):
                variance = variances[heard[edge]]
                share = least / variance if variance > least else 1.0
                weighted += share * means[heard[edge]]
                total += share
        pooled_means[i] = weighted / total


@dataclass
class Custom:
    """A user's rule, with its answers checked: a `Rule`, or a function for one listener."""

    rule: Rule | Callable[[np.ndarray, np.ndarray], Any]
    nodes: Sequence[Hashable]

    def pool(self, network: csr_array, means: np.ndarray, variances: np.ndarray) -> Pools:
        name = f"The advice rule {getattr(self.rule, '__name__', type(self.rule).__name__)}"
        if isinstance(self.rule, Rule):
            answer = self.rule.pool(network, means.copy(), variances.copy())  # it may keep them
            pools = _shaped(name, answer, (2, len(means)), "an array of means and one of variances")
        else:
            pools = np.array([means, variances])
            for i in np.flatnonzero(np.diff(network.indptr) > 1).tolist():
                heard = network.indices[network.indptr[i] : network.indptr[i + 1]]
                heard = heard[np.argsort(heard != i, kind="stable")]
                answer = self.rule(means[heard], variances[heard])
                pools[:, i] = _shaped(name, answer, (2,), "a mean and a variance")
        for what, check, values in ("mean", FINITE, pools[0]), ("variance", NON_NEGATIVE, pools[1]):
            bad = np.flatnonzero(~check.holds(values) & (np.diff(network.indptr) > 1))
            if len(bad):
                raise ValueError(
                    f"{name} must return a {what} that is {check.wording}, but returned "
                    f"{values[bad[0]]:g} for node {self.nodes[bad[0]]!r}."
                )
        return pools[0], pools[1]


def _shaped(name: str, answer: Any, shape: tuple[int, ...], wanted: str) -> np.ndarray:
    try:
        first, second = answer
        return as_floats(name, (first, second)).reshape(shape)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must return {wanted}, but returned {brief(answer)}.") from None
