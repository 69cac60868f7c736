"""The state given noisy signals, before and after them. See docs/methods/processes.md."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import FINITE_OR_MISSING, UP_TO_INFINITY

from ..linear.smoother import CONTRADICTION, Smoother
from .dense import (
    DENSE_LIMIT,
    INDEFINITE,
    bands,
    check_resolution,
    check_size,
    covariances,
    evaluate,
    indefinite,
    square_root,
    variances,
)
from .law import GaussianLaw, checked_times


class Evidence(NamedTuple):
    """Signals less the prior mean, at sorted, distinct times, and the variances of their noise."""

    times: np.ndarray
    surprises: np.ndarray
    noise: np.ndarray


def posterior(
    process: GaussianLaw,
    at: ArrayLike,
    times: ArrayLike,
    signals: ArrayLike,
    precisions: ArrayLike,
) -> tuple[np.ndarray, np.ndarray]:
    """See `GaussianProcess.posterior`."""
    asked = checked_times(process, "at", at)
    flat, evidence = asked.ravel(), _pooled(process, times, signals, precisions)
    if len(evidence.times) and len(flat):
        mean, variance = conditioned(process, evidence).moments(flat)
    else:
        mean, variance = np.zeros(len(flat)), variances(process, flat).copy()
    mean += evaluate(process, "mean", flat)
    return mean.reshape(asked.shape)[()], variance.reshape(asked.shape)[()]


def conditioned(process: GaussianLaw, evidence: Evidence) -> "Smoother | Regression":
    """The zero-mean process given the evidence, by the route that suits it."""
    space = process.state_space
    # Exact signals can pin down a cycle, which only pivoting does stably.
    pinned = space and space.cyclic_variance and not evidence.noise.all()
    if space is None or (pinned and len(evidence.times) <= DENSE_LIMIT):
        return Regression(process, evidence)
    smoother = Smoother(space, *evidence)
    _refuse_contradiction(process, evidence.times[smoother.contradicted])
    return smoother


class Regression:
    """Conditioning by one pivoted Cholesky factor. Signals that the others imply are set aside."""

    def __init__(self, process: GaussianLaw, evidence: Evidence) -> None:
        from scipy.linalg import solve_triangular

        times, surprises, noise = evidence
        check_size(process, len(times), "Use fewer signals")
        if len(times) > 1:
            check_resolution(process, times.min(), times.max(), len(times))
        matrix = covariances(process, times, times)
        if noise.any():
            square_root(process, matrix)  # or the noise could hide a bad covariance
            matrix[np.diag_indices(len(times))] += noise
        root, order = square_root(process, matrix)
        used, implied = np.split(order, [root.shape[1]])
        self.process, self.times, self.root = process, times[used], root[: len(used)]
        self.shocks = solve_triangular(self.root, surprises[used], lower=True)
        self.weights = solve_triangular(self.root, self.shocks, lower=True, trans="T")
        misses = np.abs(surprises[implied] - root[len(used) :] @ self.shocks)
        allowed = CONTRADICTION * np.sqrt(matrix.diagonal()[implied])
        _refuse_contradiction(process, times[implied[misses > allowed]])

    def means(self, at: np.ndarray, threads: int = 1) -> np.ndarray:
        """The mean at each time, by arithmetic that does not depend on the other times."""
        mean = np.empty(len(at))
        for band in bands(len(at), len(self.times)):
            mean[band] = (covariances(self.process, at[band], self.times) * self.weights).sum(1)
        return mean

    def moments(self, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance at each time."""
        from scipy.linalg import solve_triangular

        prior = variances(self.process, at)
        mean, variance = np.empty((2, len(at)))
        for band in bands(len(at), len(self.times)):
            cross = covariances(self.process, at[band], self.times)
            loads = solve_triangular(self.root, cross.T, lower=True, check_finite=False)
            mean[band] = self.shocks @ loads
            variance[band] = prior[band] - np.square(loads).sum(0)
        # The margin is wide: away from exact signals of a smooth process, rounding errors grow.
        if (negative := variance < -np.sqrt(INDEFINITE) * prior).any():
            evidence = f"given the signals, the variance at {at[negative][0]:g} is negative"
            raise indefinite(self.process, evidence)
        return mean, np.maximum(variance, 0)


def _pooled(
    process: GaussianLaw, times: ArrayLike, signals: ArrayLike, precisions: ArrayLike
) -> Evidence:
    """The informative signals, with those that share a time made into one."""
    # What lies under a mask is no value, so it is neither checked nor used.
    t = checked_times(process, "times", _filled(times, 0)).ravel()
    y = FINITE_OR_MISSING.array("signals", signals).ravel()
    p = UP_TO_INFINITY.array("precisions", _filled(precisions, 0)).ravel()
    if len(y) != len(t) or len(p) not in (1, len(t)):
        raise ValueError(
            f"There are {len(t)} times, {len(y)} signals and {len(p)} precisions. "
            "Give a signal for each time, and a precision for each or one for all."
        )
    useful = (p > 1e-300) & ~np.isnan(y)
    if isinstance(times, np.ma.MaskedArray):
        useful &= ~np.ma.getmaskarray(times).ravel()
    t, y, p = t[useful], y[useful], np.broadcast_to(p, t.shape)[useful]
    distinct, places = np.unique(t, return_inverse=True)
    exact = np.isinf(p)
    known = np.bincount(places, exact) > 0
    weights = np.where(known[places], exact, p)
    total = np.bincount(places, weights)
    pooled = np.bincount(places, weights / total[places] * y)
    allowed = CONTRADICTION * np.sqrt(variances(process, t[exact])) + 1e-12 * np.abs(y[exact])
    _refuse_contradiction(process, t[exact][np.abs(y - pooled[places])[exact] > allowed])
    mean = evaluate(process, "mean", distinct)
    surprises = np.where(np.abs(pooled - mean) > 1e-15 * np.abs(mean), pooled - mean, 0.0)
    return Evidence(distinct, surprises, np.where(known, 0.0, 1 / total))


def _filled(values: ArrayLike, filler: float) -> ArrayLike:
    return values.filled(filler) if isinstance(values, np.ma.MaskedArray) else values


def _refuse_contradiction(process: GaussianLaw, times: np.ndarray) -> None:
    if len(times):
        raise Contradiction(
            f"No path of {process} passes through all the exact signals: the one at time "
            f"{times.min():g} contradicts the others or the prior. Give them a finite precision."
        )


class Contradiction(ValueError):
    """Exact signals that no path of the process could have given."""
