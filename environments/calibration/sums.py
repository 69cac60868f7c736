"""The sums of squares behind a Gaussian likelihood, each by the quickest exact route."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from beliefsim.simulator.kernels import kernel

from ..gaussian.built_in import FractionalBrownianMotion, Periodic, SquaredExponential
from ..gaussian.dense import evaluate
from ..gaussian.process import GaussianProcess
from ..linear.kalman import predict, update
from ..linear.transitions import same_transition, transition

# A squared exponential's correlation, and its spectrum, fall below 1e-16 this many widths out.
_REACH = 8.6
# An exact signal whose variance is a smaller share of the state's is lost in rounding.
_SINGULAR = 1e-10


class Sums(NamedTuple):
    """S′C⁻¹S and log det C, where C is the rows' covariance, noise included.

    The columns of S, the *sides*, are the values less the first, ones, and perhaps the times.
    """

    products: np.ndarray
    log_determinant: float


_FAILED = Sums(np.full((3, 3), math.nan), math.nan)


def route(
    process: GaussianProcess, times: np.ndarray, sides: np.ndarray
) -> Callable[[float], Sums]:
    """The `Sums` as a function of the noise variance. What no noise affects is done once.

    They are NaN where the covariance is singular to rounding.
    """
    space = process.state_space
    if space and type(process) is Periodic:
        return _waves(1 / process.period, np.diag(space.initial)[space.edges[:-1]], times, sides)
    if space:
        system = space.dynamics, space.initial, space.loading
        return lambda noise: Sums(*_filter(*system, noise, times, sides))
    if type(process) is SquaredExponential:
        return _smooth(process, times, sides)
    if type(process) is FractionalBrownianMotion:
        return _fractional(process, times, sides)
    return partial(_dense, evaluate(process, "covariance", times[:, None], times), sides)


def _fractional(
    process: FractionalBrownianMotion, times: np.ndarray, sides: np.ndarray
) -> Callable[[float], Sums]:
    """On a grid with few holes, the changes have a Toeplitz covariance. The level is diffuse."""
    power, step = 2 * process.hurst, np.diff(times).min()
    cells = times / step if 1.5 * len(times) * step > times[-1] else None
    if cells is None or sides.shape[1] > 2 or abs(cells - cells.round()).max() > 1e-9:
        variogram = process.sigma**2 * abs(times[:, None] - times) ** power
        from_start = process.sigma0**2 + variogram[0]
        return partial(_dense, (from_start[:, None] + from_start - variogram) / 2, sides)

    grid, cells = np.arange(round(cells[-1]) + 1), cells.round()
    holes = np.flatnonzero(~np.isin(grid, cells))
    changes = np.diff(np.interp(grid, cells, sides[:, 0]))
    variogram = process.sigma**2 * abs(step * np.arange(-1, len(grid))) ** power
    autocovariance = np.diff(variogram, 2) / 2

    def sums(noise: float) -> Sums:
        from scipy.linalg.blas import dsyrk
        from scipy.linalg.lapack import dpotrf

        noisy = autocovariance.copy()
        noisy[:2] += 2 * noise, -noise
        whitened, log_determinant = _levinson(noisy, changes, holes)
        # Each hole's value is an unknown with a flat prior, integrated out by regression.
        root, failed = dpotrf(dsyrk(1, whitened.T, lower=1), lower=1)
        *of_holes, residual = root.diagonal().tolist()
        if failed:
            return _FAILED
        return Sums(np.diag([residual**2, 1.0]), log_determinant + 2 * np.log(of_holes).sum())

    return sums


def _smooth(
    process: SquaredExponential, times: np.ndarray, sides: np.ndarray
) -> Callable[[float], Sums]:
    """A short length gives a narrow band of covariances, and a long one needs few waves."""
    reach, rows = _REACH * process.length, np.arange(len(times))
    width = int(np.max(np.searchsorted(times, times + reach) - rows))
    # Waves this far apart in frequency repeat only after the covariance has died out.
    spacing = 1 / (times[-1] + reach)
    waves = math.ceil(_REACH / (2 * math.pi * process.length * spacing))
    if 2 * waves < width:
        frequencies = spacing * np.arange(waves + 1)
        spectrum = np.exp(-2 * (math.pi * process.length * frequencies) ** 2)
        spectrum[1:] *= 2
        variances = process.sigma0**2 * spectrum / spectrum.sum()
        return _waves(spacing, variances, times, sides)
    later = np.minimum(rows[:, None] + np.arange(width), rows[-1])
    return partial(_banded, process.covariance(times[:, None], times[later]).T, sides)


def _waves(
    frequency: float, variances: np.ndarray, times: np.ndarray, sides: np.ndarray
) -> Callable[[float], Sums]:
    """For a sum of random waves that turn 0, 1, 2, … times as often as `frequency`."""
    from scipy.linalg.blas import dgemm, dsyrk
    from scipy.linalg.lapack import dpotrf, dpotrs

    turn = np.exp(2j * math.pi * frequency * times)
    waves = np.vander(turn, len(variances), increasing=True).view(float).T
    waves *= np.repeat(np.sqrt(variances), 2)[:, None]
    # NumPy and SciPy each bring a pool of BLAS threads, which stall each other if both are used.
    gram, projections = dsyrk(1, waves, lower=1), dgemm(1, waves, sides)

    def sums(noise: float) -> Sums:
        if noise < _SINGULAR:
            return _FAILED
        root, failed = dpotrf(gram + noise * np.eye(len(gram)), lower=1)
        if failed:
            return _FAILED
        sizes = dpotrs(root, projections, lower=1)[0]
        residuals = (sides - dgemm(1, waves, sizes, trans_a=1)) / math.sqrt(noise)
        rest = (len(times) - len(gram)) * math.log(noise)
        return _sums(np.vstack([residuals, sizes]), 2 * np.log(root.diagonal()).sum() + rest)

    return sums


def _banded(band: np.ndarray, sides: np.ndarray, noise: float) -> Sums:
    from scipy.linalg.lapack import dpbtrf, dtbtrs

    noisy = band.copy(order="F")
    noisy[0] += noise
    root, failed = dpbtrf(noisy, lower=1, overwrite_ab=1)
    if failed or root[0].min() ** 2 < _SINGULAR:
        return _FAILED
    return _sums(dtbtrs(root, sides, uplo="L")[0], 2 * np.log(root[0]).sum())


def _dense(covariance: np.ndarray, sides: np.ndarray, noise: float) -> Sums:
    from scipy.linalg.lapack import dpotrf, dtrtrs

    noisy = covariance.copy().T
    np.fill_diagonal(noisy, noisy.diagonal() + noise)
    root, failed = dpotrf(noisy, lower=1, clean=0, overwrite_a=1)
    if failed:
        return _FAILED
    return _sums(dtrtrs(root, sides, lower=1)[0], 2 * np.log(root.diagonal()).sum())


def _sums(whitened: np.ndarray, log_determinant: float) -> Sums:
    return Sums(np.einsum("ij,ik->jk", whitened, whitened), float(log_determinant))


@kernel
def _filter(
    dynamics: np.ndarray,
    initial: np.ndarray,
    loading: np.ndarray,
    noise: float,
    times: np.ndarray,
    sides: np.ndarray,
) -> tuple[np.ndarray, float]:
    """The `Sums`, by a Kalman filter with a mean for each side."""
    d, count = len(initial), sides.shape[1]
    A, Q, P, scratch = np.empty((d, d)), np.empty((d, d)), initial.copy(), np.empty((d, d))
    means, gain, surprises = np.zeros((count, d)), np.empty(d), np.empty(count)
    products, forecasts, before = np.zeros((count, count)), np.empty(d), np.zeros((d, d))
    last_start = last_stop = weight = variance = math.nan
    log_determinant, determinant, steady = 0.0, 1.0, False
    for row in range(len(times)):
        start, stop = times[max(row - 1, 0)], times[row]
        repeats = same_transition(dynamics, start, stop, last_start, last_stop)
        if not repeats:
            transition(dynamics, start, stop, A, Q)
            last_start, last_stop = start, stop
            before[0, 0] = math.nan
        # On an even grid the covariance soon stops changing, and then only the means need work.
        if not (repeats and steady):
            predict(A, Q, P, scratch)
            steady = repeats and _has_settled(P, before)
            variance = update(P, loading, noise, gain, scratch) + noise
            weight = 1 / variance
        determinant *= variance
        if not 1e-100 < determinant < 1e100:  # a logarithm at every row would be slow
            log_determinant, determinant = log_determinant + math.log(determinant), 1.0
        for side in range(count):
            surprise = sides[row, side]
            for i in range(d):
                forecast = 0.0
                for j in range(d):
                    forecast += A[i, j] * means[side, j]
                forecasts[i] = forecast
                surprise -= loading[i] * forecast
            for i in range(d):
                means[side, i] = forecasts[i] + gain[i] * surprise
            surprises[side] = surprise
            for other in range(side + 1):
                products[side, other] += weight * surprise * surprises[other]
    for side in range(count):
        for other in range(side):
            products[other, side] = products[side, other]
    return products, log_determinant + math.log(determinant)


@kernel(inline=True)
def _has_settled(P: np.ndarray, before: np.ndarray) -> bool:
    """Whether P is as `before`, to rounding. It is kept there for the next time."""
    settled = True
    for i in range(len(P)):
        for j in range(len(P)):
            settled &= abs(P[i, j] - before[i, j]) <= 1e-15 * abs(P[i, j])
            before[i, j] = P[i, j]
    return settled


@kernel(fastmath={"reassoc", "contract"})
def _levinson(
    autocovariance: np.ndarray, changes: np.ndarray, holes: np.ndarray
) -> tuple[np.ndarray, float]:
    """Whitened columns, by Durbin and Levinson: a unit value in each hole, and then the changes."""
    n = len(changes)
    whitened = np.zeros((n, len(holes) + 1))
    # Row k's innovation is forwards[:k + 1] @ changes[:k + 1]. `backwards` is the same, reversed.
    weights, backwards = np.zeros(n + 1), np.zeros(n + 1)
    weights[n] = backwards[0] = 1.0
    variance, log_determinant = autocovariance[0], 0.0
    for k in range(n):
        forwards, weight = weights[n - k :], 1 / math.sqrt(variance)
        log_determinant += math.log(variance)
        innovation = 0.0
        for j in range(k + 1):
            innovation += forwards[j] * changes[j]
        whitened[k, -1] = weight * innovation
        for h, hole in enumerate(holes):
            if hole <= k + 1:
                whitened[k, h] = weight * (
                    forwards[hole - 1] - (forwards[hole] if hole <= k else 0)
                )
        if k + 1 < n:
            reflection, lagged, longer = 0.0, autocovariance[1:], weights[n - k - 1 :]
            for j in range(k + 1):
                reflection += forwards[j] * lagged[j]
            reflection /= variance
            for j in range(k + 2):
                ahead, behind = longer[j], backwards[j]
                longer[j], backwards[j] = ahead - reflection * behind, behind - reflection * ahead
            variance *= 1 - reflection * reflection
    return whitened, log_determinant
