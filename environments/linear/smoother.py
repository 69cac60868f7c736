"""A Kalman filter, and a backward pass that inverts no matrix. See docs/methods/processes.md."""

import math

import numpy as np

from beliefsim.simulator.kernels import in_parts, kernel

from .statespace import StateSpace, transition

#: An exact signal that the others imply may miss by this share of a prior standard deviation.
CONTRADICTION = 1e-4
_IMPLIED = 1e-14  # a forecast variance below this share of the largest so far is rounding
_MOST_ENTRIES = 2 * 10**8
_THREAD_WORTH = 20_000


class Smoother:
    """A zero-mean system given signals at sorted, distinct times.

    It keeps the belief just after each signal, and the adjoint just before it, which sums up that
    signal and the later ones. A query needs one of each, and depends on no other query.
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
        # A last column holds the vector (a mean or an adjoint) that goes with each matrix.
        beliefs, adjoints = np.zeros((2, n + 1, d, d + 1))
        beliefs[0, :, :d] = space.initial
        knots = np.concatenate([[0.0], times])
        self.contradicted = np.zeros(n, bool)
        self._tables = space.blocks, space.loading, knots, beliefs, adjoints
        self._steady = space.stationary
        _smooth(*self._tables, self._steady, signals, noise, self.contradicted)

    def means(self, at: np.ndarray, threads: int = 1) -> np.ndarray:
        """The mean at each time."""
        return self.moments(at, threads)[0]

    def moments(self, at: np.ndarray, threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance at each time."""
        mean, variance = np.empty((2, len(at)))

        def job(lo: int, hi: int) -> None:
            _read(*self._tables, self._steady, at[lo:hi], mean[lo:hi], variance[lo:hi])

        in_parts(job, len(at), threads if len(at) > _THREAD_WORTH else 1)
        return mean, variance


@kernel(inline=True)
def _carry(A: np.ndarray, source: np.ndarray, scratch: np.ndarray, target: np.ndarray) -> None:
    """target = [A M Aᵀ, A v] for source = [M, v]. Blocks are small, so A has a narrow band."""
    d = len(A)
    for i in range(d):
        for j in range(d + 1):
            total = 0.0
            for c in range(max(i - 2, 0), min(i + 3, d)):
                total += A[i, c] * source[c, j]
            scratch[i, j] = total
    for i in range(d):
        target[i, d] = scratch[i, d]
        for j in range(i + 1):
            total = 0.0
            for c in range(max(j - 2, 0), min(j + 3, d)):
                total += scratch[i, c] * A[j, c]
            target[i, j] = target[j, i] = total


@kernel
def _project(M: np.ndarray, u: np.ndarray, v: np.ndarray, weight: float, shift: float) -> None:
    """With B = I − u vᵀ, turn [M, m] into [B M Bᵀ + weight·u uᵀ, B m + shift·u]."""
    d = len(u)
    for j in range(d + 1):
        total = 0.0
        for i in range(d):
            total += v[i] * M[i, j]
        for i in range(d):
            M[i, j] -= u[i] * total
    for i in range(d):
        total = 0.0
        for j in range(d):
            total += M[i, j] * v[j]
        for j in range(d):
            M[i, j] = M[i, j] - total * u[j] + weight * u[i] * u[j]
        M[i, d] += shift * u[i]


@kernel
def _smooth(
    blocks: np.ndarray,
    loading: np.ndarray,
    knots: np.ndarray,
    beliefs: np.ndarray,
    adjoints: np.ndarray,
    steady: bool,
    signals: np.ndarray,
    noise: np.ndarray,
    contradicted: np.ndarray,
) -> None:
    """Fill beliefs[k + 1] and adjoints[k] for each signal k, at the time knots[k + 1]."""
    n, d = len(signals), len(loading)
    A, Q, scratch = np.empty((d, d)), np.empty((d, d)), np.empty((d, d + 1))
    gains, weights, errors = np.zeros((n, d)), np.zeros(n), np.zeros(n)
    largest = 0.0
    for k in range(n):
        transition(blocks, 0.0 if steady and k == 0 else knots[k + 1] - knots[k], A, Q)
        belief = beliefs[k + 1]
        _carry(A, beliefs[k], scratch, belief)
        variance, fresh, error = 0.0, noise[k], signals[k]
        for i in range(d):
            for j in range(d):
                belief[i, j] += Q[i, j]
                gains[k, i] += belief[i, j] * loading[j]
            variance += loading[i] * gains[k, i]
            fresh += loading[i] * Q[i, i]
            error -= loading[i] * belief[i, d]
        largest = max(largest, variance)
        if variance > _IMPLIED * largest or 0 < variance < 1e3 * fresh:
            weights[k], errors[k] = 1 / (variance + noise[k]), error
            for i in range(d):
                gains[k, i] /= variance + noise[k]
            _project(belief, gains[k], loading, noise[k], signals[k])
        else:
            contradicted[k] = noise[k] == 0 and abs(error) > CONTRADICTION * math.sqrt(largest)
    for k in range(n - 1, -1, -1):
        if k < n - 1:
            transition(blocks, knots[k + 2] - knots[k + 1], A, Q)
            for i in range(d):
                for j in range(d):
                    Q[i, j] = A[j, i]
            _carry(Q, adjoints[k + 1], scratch, adjoints[k])
        if weights[k]:
            _project(adjoints[k], loading, gains[k], weights[k], weights[k] * errors[k])


@kernel
def _read(
    blocks: np.ndarray,
    loading: np.ndarray,
    knots: np.ndarray,
    beliefs: np.ndarray,
    adjoints: np.ndarray,
    steady: bool,
    at: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
) -> None:
    n, d = len(knots) - 1, len(loading)
    A, Q, cross, ahead = np.empty((d, d)), np.empty((d, d)), np.empty(d), np.empty(d)
    belief, scratch = np.empty((d, d + 1)), np.empty((d, d + 1))
    for q in range(len(at)):
        k, span = 0, n + 1  # k becomes the number of signals up to this time
        while span > 1:
            k += span // 2 if knots[k + span // 2] <= at[q] else 0
            span -= span // 2
        transition(blocks, 0.0 if steady and k == 0 else at[q] - knots[k], A, Q)
        _carry(A, beliefs[k], scratch, belief)
        mean = variance = 0.0
        for i in range(d):
            cross[i] = 0.0
            for j in range(d):
                cross[i] += (belief[i, j] + Q[i, j]) * loading[j]
            mean += loading[i] * belief[i, d]
            variance += loading[i] * cross[i]
        if k < n:
            transition(blocks, knots[k + 1] - at[q], A, Q)
            for i in range(d):
                ahead[i] = 0.0
                for j in range(d):
                    ahead[i] += A[i, j] * cross[j]
            for i in range(d):
                mean += ahead[i] * adjoints[k, i, d]
                for j in range(d):
                    variance -= ahead[i] * adjoints[k, i, j] * ahead[j]
        means[q], variances[q] = mean, max(variance, 0.0)
