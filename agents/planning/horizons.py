"""A belief's variances at some coming wake-ups, as a function of the precisions bought at them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.environments.linear.kalman import cholesky
from beliefsim.simulator.kernels import kernel

from .riccati import bought, filter_forwards, newton_step, value_backwards

#: Given `diagonal` and `right`, it solves (Hessian + diagonal) x = right.
Solver = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Horizon(ABC):
    """Variances and precisions are in units in which a unit of precision costs 1."""

    size: int

    def follow(self, worths: ArrayLike, least: ArrayLike = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The precisions and variances of an agent with these worths, who buys at least `least`."""
        precisions = np.full(self.size, least, float)
        return precisions, self._variances(np.full(self.size, worths, float), precisions)

    def expand(
        self, precisions: np.ndarray, discounts: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Solver]:
        """The variances, each precision's marginal benefit, and a solver for the Hessian.

        `discounts` are over the gap before each wake-up, and `weights` multiply the variances.
        The benefits and the Hessian's rows are valued at their own wake-ups, so nothing underflows.
        """
        raise NotImplementedError

    @abstractmethod
    def _variances(self, worths: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        """Raise the precisions to what the worths call for, and return the variances."""


class Recursive(Horizon):
    """A covariance P that moves by A and Q at each wake-up. The work is linear in their number."""

    def __init__(self, A: np.ndarray, Q: np.ndarray, P: np.ndarray) -> None:
        self.A, self.Q, self.P, self.size = A, Q, P, len(A)

    def filtered(self, worths: np.ndarray, precisions: np.ndarray) -> tuple[np.ndarray, ...]:
        """u and `kept` of `filter_forwards`, and the last covariance."""
        u, kept, P = np.empty(self.A.shape[:2]), np.empty(self.size), self.P.copy()
        filter_forwards(
            self.A, self.Q, P, worths, precisions, u, kept, np.empty((len(P) + 2, len(P)))
        )
        return u, kept, P

    def _variances(self, worths: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        if len(self.P) == 1 and not worths.any():
            return _scalar_variances(self.A.ravel(), self.Q.ravel(), self.P.item(), precisions)
        return self.filtered(worths, precisions)[0][:, 0]

    def expand(
        self, precisions: np.ndarray, discounts: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Solver]:
        u, kept, _ = self.filtered(np.zeros(self.size), precisions)
        (F, adjoint), marginal = np.empty((2, *self.A.shape)), np.empty(self.size)
        value_backwards(self.A, precisions, u, kept, discounts, weights, F, adjoint, marginal)

        def solve(diagonal: np.ndarray, right: np.ndarray) -> np.ndarray:
            step, (rows, columns) = right.copy(), _upper_triangle(len(self.P))
            newton_step(F, adjoint, precisions, u, kept, discounts, rows, columns, diagonal, step)
            return step

        return u[:, 0], marginal, solve


@kernel
def _scalar_variances(
    slopes: np.ndarray, shocks: np.ndarray, variance: float, precisions: np.ndarray
) -> np.ndarray:
    """A saver tries thousands of long cycles, and in one dimension this is ten times as fast."""
    variances = np.empty(len(precisions))
    for j in range(len(precisions)):
        variance = slopes[j] ** 2 * variance + shocks[j]
        if precisions[j] and variance:
            variance /= 1 + precisions[j] * variance
        variances[j] = variance
    return variances


@cache
def _upper_triangle(dimension: int) -> np.ndarray:
    return np.array(np.triu_indices(dimension))


class Dense(Horizon):
    """The states' covariance matrix. The work is cubic in the number of wake-ups."""

    def __init__(self, covariance: np.ndarray) -> None:
        self.covariance, self.size = covariance, len(covariance)

    def _variances(self, worths: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        matrix = self.covariance.copy()
        _condition(matrix, worths, precisions)
        return matrix.diagonal()

    def expand(
        self, precisions: np.ndarray, discounts: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Solver]:
        (variances, marginal), hessian = np.zeros((2, self.size)), np.zeros_like(self.covariance)
        matrix = self.covariance.copy()
        _differentiate(matrix, precisions, discounts, weights, variances, marginal, hessian)

        def solve(diagonal: np.ndarray, right: np.ndarray) -> np.ndarray:
            step = right.copy()
            _eliminate(hessian + np.diag(diagonal), step)
            return step

        return variances, marginal, solve


class Forgetful(Horizon):
    """For an agent that keeps its last few signals. The matrix starts with those that it has."""

    def __init__(self, covariance: np.ndarray, remembered: np.ndarray, slots: int) -> None:
        self.covariance, self.remembered, self.slots = covariance, remembered, slots
        self.size = len(covariance) - len(remembered)

    def _variances(self, worths: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        variances = np.empty(self.size)
        _recall(self.covariance, self.remembered, self.slots, worths, precisions, variances)
        return variances


class Trials(Horizon):
    """Several horizons, one after another, each from its own start."""

    def __init__(self, horizons: list[Horizon]) -> None:
        self.horizons, self.size = horizons, sum(horizon.size for horizon in horizons)

    def _variances(self, worths: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        variances, first = np.empty(self.size), 0
        for horizon in self.horizons:
            part = slice(first, first + horizon.size)
            variances[part], first = horizon._variances(worths[part], precisions[part]), part.stop
        return variances


@kernel(inline=True)
def _observe(C: np.ndarray, i: int, precision: float, first: int) -> None:
    """Condition the rows and columns from `first` on a signal of state i."""
    variance = C[i, i] = max(C[i, i], 0.0)
    if precision > 0 and variance > 0:
        signal, gain = C[i, first:], 1 / (variance + 1 / precision)
        for a in range(first, len(C)):
            if a != i:
                row, slope = C[a, first:], gain * C[i, a]
                for b in range(len(row)):
                    row[b] -= slope * signal[b]
        for a in range(first, len(C)):
            C[a, i] = C[i, a] = C[i, a] / (1 + precision * variance)


@kernel
def _condition(C: np.ndarray, worths: np.ndarray, precisions: np.ndarray) -> None:
    for i in range(len(C)):
        precisions[i] = bought(C[i, i], worths[i], precisions[i])
        _observe(C, i, precisions[i], i)


@kernel
def _differentiate(
    C: np.ndarray,
    precisions: np.ndarray,
    discounts: np.ndarray,
    weights: np.ndarray,
    variances: np.ndarray,
    marginal: np.ndarray,
    hessian: np.ndarray,
) -> None:
    for i in range(len(C)):
        _observe(C, i, precisions[i], 0)
        variances[i], weight, state = C[i, i], weights[i], C[i]
        for j in range(i, -1, -1):
            marginal[j] += weight * state[j] * state[j]
            factor, row, other = 2 * weight * state[j], hessian[j], C[j]
            for k in range(i + 1):
                row[k] += factor * state[k] * other[k]
            weight *= discounts[j]


@kernel
def _eliminate(M: np.ndarray, x: np.ndarray) -> None:
    """Solve M x = x in place. M is a positive definite matrix with scaled rows, so needs no pivots.

    LAPACK's rounding would depend on the number of threads, and so would a run's results.
    """
    for k in range(len(M)):
        pivot = M[k, k:]
        for i in range(k + 1, len(M)):
            row, factor = M[i, k:], M[i, k] / M[k, k]
            x[i] -= factor * x[k]
            for j in range(len(row)):
                row[j] -= factor * pivot[j]
    for k in range(len(M) - 1, -1, -1):
        for j in range(k + 1, len(M)):
            x[k] -= M[k, j] * x[j]
        x[k] /= M[k, k]


@kernel
def _recall(
    C: np.ndarray,
    remembered: np.ndarray,
    slots: int,
    worths: np.ndarray,
    precisions: np.ndarray,
    variances: np.ndarray,
) -> None:
    """The matrix has a row for each remembered signal, and then for each coming wake-up."""
    held, noise = np.empty(slots + 1, np.int64), np.empty(slots + 1)  # newest first
    storage, count = np.empty((slots + 1) ** 2), 0
    for i in range(len(C)):
        if i < len(remembered):
            precision = remembered[i]
        else:
            # Factor the covariance of the signals held and, last, of the present state.
            held[count], noise[count] = i, 0.0
            L = storage[: (count + 1) ** 2].reshape(count + 1, count + 1)
            for a in range(count + 1):
                for b in range(a + 1):
                    L[a, b] = C[held[a], held[b]]
                L[a, a] += noise[a]
            cholesky(L)
            variance = L[count, count] ** 2
            # A new signal would push the oldest out of a full memory.
            choosing = variance + L[count, count - 1] ** 2 if count == slots else variance
            j = i - len(remembered)
            precision = precisions[j] = bought(choosing, worths[j], precisions[j])
            variances[j] = choosing / (1 + precision * choosing) if precision else variance
        if precision:
            count = min(count + 1, slots)
            for a in range(count - 1, 0, -1):
                held[a], noise[a] = held[a - 1], noise[a - 1]
            held[0], noise[0] = i, 1 / precision
