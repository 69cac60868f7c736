"""A Kalman filter, and a backward pass that inverts no matrix. See docs/methods/processes.md."""

import math
from typing import NamedTuple

import numpy as np

from beliefsim.simulator.kernels import in_parts, kernel

from .kalman import predict, predict_mean, project, sandwich, update
from .statespace import StateSpace
from .transitions import same_transition, transition

#: An exact signal that the others imply may miss by this share of a prior standard deviation.
CONTRADICTION = 1e-4
_IMPLIED = 1e-14  # a forecast variance below this share of the largest so far is rounding
_MOST_ENTRIES = 2 * 10**8
_THREAD_WORTH = 20_000


class Passes(NamedTuple):
    """Row k has the belief just after k signals, and the adjoints that sum up the later ones."""

    knots: np.ndarray  # time 0, and then the signals' times
    means: np.ndarray
    covariances: np.ndarray
    mean_adjoints: np.ndarray
    covariance_adjoints: np.ndarray


class Smoother:
    """A zero-mean system given signals at sorted, distinct times.

    A query needs one belief and one adjoint, and depends on no other query.
    """

    def __init__(
        self, space: StateSpace, times: np.ndarray, signals: np.ndarray, noise: np.ndarray
    ) -> None:
        n, d = len(times), space.dimension
        if n * d * d > _MOST_ENTRIES:
            raise ValueError(
                f"A state of {d} dimensions can be conditioned on at most "
                f"{_MOST_ENTRIES // d**2:,} times, but there are {n:,}. Use fewer."
            )
        vectors, matrices = np.zeros((2, n + 1, d)), np.zeros((2, n + 1, d, d))
        knots = np.concatenate([[0.0], times])
        passes = Passes(knots, vectors[0], matrices[0], vectors[1], matrices[1])
        passes.covariances[0] = space.initial
        self.contradicted = np.zeros(n, bool)
        self._system = space.dynamics, space.loading, space.stationary, passes
        _smooth(*self._system, signals, noise, self.contradicted)

    def means(self, at: np.ndarray, threads: int = 1) -> np.ndarray:
        """The mean at each time."""
        return self.moments(at, threads)[0]

    def moments(self, at: np.ndarray, threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance at each time."""
        mean, variance = np.empty((2, len(at)))

        def job(lo: int, hi: int) -> None:
            _read(*self._system, at[lo:hi], mean[lo:hi], variance[lo:hi])

        in_parts(job, len(at), threads if len(at) > _THREAD_WORTH else 1)
        return mean, variance


@kernel
def _smooth(
    dynamics: np.ndarray,
    loading: np.ndarray,
    stationary: bool,
    passes: Passes,
    signals: np.ndarray,
    noise: np.ndarray,
    contradicted: np.ndarray,
) -> None:
    knots, means, covariances, mean_adjoints, covariance_adjoints = passes
    n, d = len(signals), len(loading)
    A, Q, scratch = np.empty((d, d)), np.empty((d, d)), np.empty((d, d))
    mean, P, gain = np.zeros(d), np.empty((d, d)), np.empty(d)
    gains, weights, errors = np.zeros((n, d)), np.zeros(n), np.zeros(n)
    largest, start, stop = 0.0, math.nan, math.nan
    for k in range(n):
        since = knots[1] if stationary and k == 0 else knots[k]
        if not same_transition(dynamics, since, knots[k + 1], start, stop):
            start, stop = since, knots[k + 1]
            transition(dynamics, start, stop, A, Q)
        for i in range(d):
            for j in range(d):
                P[i, j] = covariances[k, i, j]
        predict(A, Q, P, scratch)
        predict_mean(A, mean, scratch)
        fresh, error = noise[k], signals[k]
        for i in range(d):
            error -= loading[i] * mean[i]
            for j in range(d):
                fresh += loading[i] * Q[i, j] * loading[j]
                covariances[k + 1, i, j] = P[i, j]
        variance = update(P, loading, noise[k], gain, scratch)
        largest = max(largest, variance)
        if variance > _IMPLIED * largest or 0 < variance < 1e3 * fresh:
            weights[k], errors[k] = 1 / (variance + noise[k]), error
            for i in range(d):
                gains[k, i] = gain[i]
                mean[i] += gain[i] * error
                for j in range(d):
                    covariances[k + 1, i, j] = P[i, j]
        else:
            contradicted[k] = noise[k] == 0 and abs(error) > CONTRADICTION * math.sqrt(largest)
        for i in range(d):
            means[k + 1, i] = mean[i]

    mean_adjoint, adjoint, backwards = np.zeros(d), np.zeros((d, d)), np.zeros((d, d))
    start = stop = math.nan
    for k in range(n - 1, -1, -1):
        if k < n - 1 and not same_transition(dynamics, knots[k + 1], knots[k + 2], start, stop):
            start, stop = knots[k + 1], knots[k + 2]
            transition(dynamics, start, stop, A, Q)
            for i in range(d):
                for j in range(d):
                    backwards[i, j] = A[j, i]
        sandwich(backwards, adjoint, scratch, adjoint)
        predict_mean(backwards, mean_adjoint, scratch)
        shift = weights[k] * errors[k]
        for i in range(d):
            gain[i] = gains[k, i]
            shift -= gain[i] * mean_adjoint[i]
        project(adjoint, loading, gain, weights[k], scratch)
        for i in range(d):
            mean_adjoints[k, i] = mean_adjoint[i] = mean_adjoint[i] + shift * loading[i]
            for j in range(d):
                covariance_adjoints[k, i, j] = adjoint[i, j]


@kernel
def _read(
    dynamics: np.ndarray,
    loading: np.ndarray,
    stationary: bool,
    passes: Passes,
    at: np.ndarray,
    out_means: np.ndarray,
    out_variances: np.ndarray,
) -> None:
    knots, means, covariances, mean_adjoints, covariance_adjoints = passes
    n, d = len(knots) - 1, len(loading)
    A, Q, scratch = np.empty((d, d)), np.empty((d, d)), np.empty((1, d))
    reach, cross = np.empty(d), np.empty(d)
    for q in range(len(at)):
        k, span = 0, n + 1  # k becomes the number of signals up to this time
        while span > 1:
            k += span // 2 if knots[k + span // 2] <= at[q] else 0
            span -= span // 2
        transition(dynamics, at[q] if stationary and k == 0 else knots[k], at[q], A, Q)
        # Only the state's own row of the forecast is needed: cross = (A P Aᵀ + Q) @ loading.
        mean = variance = 0.0
        for j in range(d):
            total = 0.0
            for i in range(d):
                total += loading[i] * A[i, j]
            reach[j] = total
            mean += total * means[k, j]
        for i in range(d):
            total = 0.0
            for j in range(d):
                total += covariances[k, i, j] * reach[j]
            cross[i] = total
        predict_mean(A, cross, scratch)
        for i in range(d):
            for j in range(d):
                cross[i] += Q[i, j] * loading[j]
            variance += loading[i] * cross[i]
        if k < n:
            transition(dynamics, at[q], knots[k + 1], A, Q)
            predict_mean(A, cross, scratch)
            for i in range(d):
                mean += cross[i] * mean_adjoints[k, i]
                for j in range(d):
                    variance -= cross[i] * covariance_adjoints[k, i, j] * cross[j]
        out_means[q], out_variances[q] = mean, max(variance, 0.0)
