"""Moving averages of shocks, and the few filters of those shocks that can stand in for them."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

_NEGLIGIBLE = 1e-7  # of the largest Hankel singular value


class Filters(NamedTuple):
    """z′ = motion @ z + impact @ u, for standard normal shocks u. The z are standard normal too."""

    motion: np.ndarray
    impact: np.ndarray


def all_pass_filters(poles: list[complex], least: int) -> Filters:
    """At least so many filters of one shock, with these poles and their conjugates, in turn.

    They are a chain of all-pass sections. Each section is an orthogonal map from its coordinates
    and its input to its next coordinates and its output.
    """
    upper = [pole for pole in poles if pole.imag >= 0] or [0j]
    sections: list[list[float]] = []  # each by its reflection coefficients
    for pole in itertools.cycle(upper):
        size = abs(pole) ** 2
        sections.append([-2 * pole.real / (1 + size), size] if pole.imag else [-pole.real])
        total = sum(map(len, sections))
        if total >= least and len(sections) >= len(upper):
            break
    chain, first = np.eye(total + 1), 0  # the last row and column are the output and the input
    for section in sections:
        for k in reversed(range(len(section))):
            pair = [first + k, first + k + 1 if k + 1 < len(section) else total]
            other = math.sqrt(1 - section[k] ** 2)
            chain[pair] = [[-section[k], other], [other, section[k]]] @ chain[pair]
        first += len(section)
    return Filters(chain[:-1, :-1], chain[:-1, -1:])


@dataclass(frozen=True, eq=False)
class MovingAverage:
    """loading @ x, where x′ = motion @ x + impact @ u."""

    motion: np.ndarray
    impact: np.ndarray
    loading: np.ndarray

    @cached_property
    def variance(self) -> float:
        """Its variance in the long run."""
        return max(self.loading @ self._covariance @ self.loading, 0.0)

    def weights_on(self, filters: Filters) -> np.ndarray:
        """Those of its least-squares approximation by the filters."""
        return self.loading @ _summed(self.motion, self.impact @ filters.impact.T, filters.motion)

    def variance_missed_by(self, filters: Filters) -> float:
        """The variance that that approximation leaves."""
        return max(self.variance - np.square(self.weights_on(filters)).sum(), 0.0)

    def poles(self) -> list[complex]:
        """The poles of the smallest system that is nearly the same, by balanced truncation."""
        reached = _root(self._covariance)
        seen = _root(_summed(self.motion.T, np.outer(self.loading, self.loading), self.motion.T))
        left, sizes, right = np.linalg.svd(seen.T @ reached)
        kept = sizes > _NEGLIGIBLE * sizes[0]
        reduced = left.T[kept] @ seen.T @ self.motion @ reached @ right[kept].T / sizes[kept]
        return [pole for pole in np.linalg.eigvals(reduced) if abs(pole) < 1]

    @cached_property
    def _covariance(self) -> np.ndarray:
        return _summed(self.motion, self.impact @ self.impact.T, self.motion)


def _summed(F: np.ndarray, X: np.ndarray, G: np.ndarray) -> np.ndarray:
    """Σ Fᵏ X Gᵏᵀ. Each round doubles the number of terms."""
    for _ in range(32):
        more = F @ X @ G.T
        if not np.abs(more).max(initial=0) > 1e-20 * np.abs(X).max(initial=0):
            break
        X, F, G = X + more, F @ F, G @ G
    return X


def _root(covariance: np.ndarray) -> np.ndarray:
    variances, directions = np.linalg.eigh(covariance)
    return directions * np.sqrt(np.maximum(variances, 0))
