"""A Kalman filter, and a backward pass that inverts no matrix. See docs/methods/processes.md."""

import math
from typing import NamedTuple

import numpy as np

from beliefsim.simulator.engine import COLUMN, LANES, fill
from beliefsim.simulator.kernels import Pointer, in_parts, kernel, shifted

from .kalman import predict, predict_mean, project, sandwich, update
from .lane_transitions import (
    blocks_width,
    component_at,
    component_count,
    fill_blocks,
    room_width,
    separate_dynamics,
)
from .lanes import WHOLE, add_multiple, item, start_of, weighted_sum
from .statespace import StateSpace
from .transitions import same_transition, transition

#: An exact signal that the others imply may miss by this share of a prior standard deviation.
CONTRADICTION = 1e-4
_IMPLIED = 1e-14  # a forecast variance below this share of the largest so far is rounding
_MOST_ENTRIES = 2 * 10**8
_THREAD_WORTH = 20_000

# The first columns of `_read`'s work: the times of the signal before each query, of the query and
# of the signal after; and the variance as forecast from the one before.
_BEFORE, _QUERY, _AFTER, _VARIANCE, _VECTORS = (k * COLUMN for k in range(5))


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
        self._space, self._passes = space, passes
        system = space.dynamics, space.loading, space.stationary, passes
        _smooth(*system, signals, noise, self.contradicted)

    def means(self, at: np.ndarray, threads: int = 1) -> np.ndarray:
        """The mean at each time."""
        return self._look_up(at, np.empty(0), threads)

    def moments(self, at: np.ndarray, threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance at each time."""
        variances = np.empty(len(at))
        return self._look_up(at, variances, threads), variances

    def _look_up(self, at: np.ndarray, variances: np.ndarray, threads: int) -> np.ndarray:
        """The means. It also fills `variances`, unless that is empty."""
        space, means = self._space, np.empty(len(at))
        system = separate_dynamics(space), space.loading, space.stationary, self._passes
        width = _VECTORS // COLUMN + 3 * space.dimension + blocks_width(space) + room_width(space)

        def job(lo: int, hi: int) -> None:
            work = np.empty(width * COLUMN)
            _read(*system, at[lo:hi], means[lo:hi], variances[lo:hi], work, blocks_width(space))

        in_parts(job, len(at), threads if len(at) > _THREAD_WORTH else 1)
        return means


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
    records: np.ndarray,
    loading: np.ndarray,
    stationary: bool,
    passes: Passes,
    at: np.ndarray,
    out_means: np.ndarray,
    out_variances: np.ndarray,
    columns: np.ndarray,
    blocks_width: int,
) -> None:
    """Answer the queries a block at a time, each in a lane of the `columns`."""
    knots, means, covariances, mean_adjoints, covariance_adjoints = passes
    n, d, parts = len(knots) - 1, len(loading), start_of(records)
    work, places = start_of(columns), np.empty(LANES, np.int64)
    before, query, after = shifted(work, _BEFORE), shifted(work, _QUERY), shifted(work, _AFTER)
    reach, variance = shifted(work, _VECTORS), shifted(work, _VARIANCE)
    cross, carried, blocks = item(reach, d), item(reach, 2 * d), item(reach, 3 * d)
    room = item(blocks, blocks_width)
    for start in range(0, len(at), LANES):
        size = min(LANES, len(at) - start)
        for i in range(size):
            places[i], query[i] = 0, at[start + i]
        span = n + 1  # each place becomes the number of signals up to its query
        while span > 1:
            for i in range(size):
                places[i] += span // 2 * (knots[places[i] + span // 2] <= query[i])
            span -= span // 2
        for i in range(size):
            k = places[i]
            before[i] = query[i] if stationary and k == 0 else knots[k]
            after[i] = knots[k + 1] if k < n else query[i]

        # Only the state's own row of the forecast is needed: cross = (A P Aᵀ + Q) @ loading.
        fill_blocks(parts, before, query, size, blocks, room, np.bool_(True))
        _load(parts, blocks, loading, reach, cross, size)
        for i in range(size):
            k, mean = places[i], 0.0
            for a in range(d):
                mean += item(reach, a)[i] * means[k, a]
                total = 0.0
                for b in range(d):
                    total += covariances[k, a, b] * item(reach, b)[i]
                item(carried, a)[i] = total
            out_means[start + i] = mean
        _move(parts, blocks, carried, reach, size)
        fill(variance, size, 0.0)
        for a in range(d):
            add_multiple(item(cross, a), 1.0, item(reach, a), size)
            add_multiple(variance, loading[a], item(cross, a), size)

        fill_blocks(parts, query, after, size, blocks, room, np.bool_(False))
        _move(parts, blocks, cross, carried, size)
        for i in range(size):
            k, mean = places[i], out_means[start + i]
            for a in range(d):
                mean += item(carried, a)[i] * mean_adjoints[k, a]
            out_means[start + i] = mean
        for i in range(size if len(out_variances) else 0):
            k, left = places[i], variance[i]
            for a in range(d):
                for b in range(d):
                    left -= item(carried, a)[i] * covariance_adjoints[k, a, b] * item(carried, b)[i]
            out_variances[start + i] = max(left, 0.0)


@kernel(inline=True)
def _load(
    parts: Pointer, blocks: Pointer, loading: np.ndarray, reach: Pointer, fresh: Pointer, size: int
) -> None:
    """`reach` becomes loading @ A, and `fresh` becomes loading @ Q."""
    first = 0
    for number in range(component_count(parts)):
        d = component_at(parts, number)[1]
        for b in range(d):
            of_A, of_Q = item(reach, first + b), item(fresh, first + b)
            fill(of_A, size, 0.0)
            fill(of_Q, size, 0.0)
            for a in range(d):
                add_multiple(of_A, loading[first + a], item(blocks, a * d + b), size)
                add_multiple(of_Q, loading[first + a], item(blocks, (d + a) * d + b), size)
        first, blocks = first + d, item(blocks, 2 * d * d)


@kernel
def _move(parts: Pointer, blocks: Pointer, vector: Pointer, out: Pointer, size: int) -> None:
    """`out` becomes A @ vector."""
    for number in range(component_count(parts)):
        d = component_at(parts, number)[1]
        for a in range(d):
            weighted_sum(item(out, a), item(blocks, a * d), True, vector, WHOLE, (0, d), size)
        vector, out, blocks = item(vector, d), item(out, d), item(blocks, 2 * d * d)
