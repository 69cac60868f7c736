"""The likelihood of a series under a process plus noise, conditional on its first row.

The process's level and overall scale have closed forms, so a search need only find its shape and
the share of noise. docs/calibration.md derives this.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from beliefsim.simulator.kernels import kernel

from ..gaussian.built_in import FractionalBrownianMotion, Periodic, SquaredExponential
from ..gaussian.process import GaussianProcess
from ..linear.statespace import OFFSET, transition

# A squared exponential's correlation, and its spectrum, fall below 1e-16 this many widths out.
_REACH = 8.6
# An exact signal whose variance is a smaller share of the state's is lost in rounding.
_SINGULAR = 1e-10


class Sums(NamedTuple):
    """With C the rows' covariance, and y their values less the first: y'C⁻¹y, y'C⁻¹1, 1'C⁻¹1."""

    squares: float
    cross: float
    ones: float
    log_determinant: float


class Profile(NamedTuple):
    """The likelihood at the best level, and the best factor for all variances."""

    log_likelihood: float
    level: float = math.nan
    scale: float = math.nan


def likelihood(
    process: GaussianProcess, times: np.ndarray, values: np.ndarray, *, diffuse: bool
) -> Callable[[float], Profile]:
    """The `Profile` of a built-in process with mean zero, as a function of the noise variance.

    `times` are sorted and start at 0, and so do `values`. If `diffuse`, nothing is known of the
    level before the first row. A covariance that is singular to rounding has likelihood −∞.
    """
    sums_for, n = _route(process, times, values), len(times) - 1
    variance = float(process.covariance(0.0, 0.0))
    low, high = values.min(), values.max()

    def profile(noise: float) -> Profile:
        squares, cross, ones, log_determinant = sums_for(noise)
        if not diffuse:
            ones -= 1 / (variance + noise)
        if not ones > 0:
            return Profile(-math.inf)
        level = cross / ones
        if not diffuse:
            # A trend would otherwise pass for a slow approach to an absurdly distant level.
            level = min(max(level, 2 * low - high), 2 * high - low)
        log_determinant += math.log(ones if diffuse else 1 / (variance + noise))
        scale = max(squares - level * (2 * cross - level * ones), 1e-14 * squares) / n
        if not scale > 0:
            return Profile(-math.inf)
        deviance = n * (math.log(2 * math.pi * scale) + 1) + log_determinant
        return Profile(-deviance / 2, level, scale)

    return profile


_FAILED = Sums(math.nan, math.nan, math.nan, math.nan)


def _route(
    process: GaussianProcess, times: np.ndarray, values: np.ndarray
) -> Callable[[float], Sums]:
    """The quickest exact way to the `Sums`. What no noise affects is done once."""
    space = process.state_space
    if space and not isinstance(process, Periodic):
        return lambda noise: Sums(*_filter(space.blocks, space.initial, noise, times, values))
    sides = np.column_stack([values, np.ones(len(values))])
    if space and isinstance(process, Periodic):
        variances = np.diag(space.initial)[space.blocks[:, OFFSET].astype(int)]
        return _waves(1 / process.period, variances, times, sides)
    if isinstance(process, SquaredExponential):
        return _smooth(process, times, sides)
    if isinstance(process, FractionalBrownianMotion):
        return _fractional(process, times, sides)
    raise TypeError(f"There is no likelihood for {process}.")


def _fractional(
    process: FractionalBrownianMotion, times: np.ndarray, sides: np.ndarray
) -> Callable[[float], Sums]:
    """On a grid with few holes, the changes have a Toeplitz covariance. The level is diffuse."""
    power, step = 2 * process.hurst, np.diff(times).min()
    cells = times / step if 1.5 * len(times) * step > times[-1] else None
    if cells is None or abs(cells - cells.round()).max() > 1e-9:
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
        return Sums(residual**2, 0.0, 1.0, log_determinant + 2 * np.log(of_holes).sum())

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
    (squares, cross), (_, ones) = np.einsum("ij,ik->jk", whitened, whitened).tolist()
    return Sums(squares, cross, ones, float(log_determinant))


@kernel
def _filter(
    blocks: np.ndarray, initial: np.ndarray, noise: float, times: np.ndarray, values: np.ndarray
) -> tuple[float, float, float, float]:
    """The `Sums`, by a Kalman filter of the values and of ones. The state's first entry is seen."""
    d = len(initial)
    A, Q, P, AP = np.empty((d, d)), np.empty((d, d)), initial.copy(), np.empty((d, d))
    means, forecasts = np.zeros((d, 2)), np.empty((d, 2))
    squares = cross = ones = log_determinant = 0.0
    last_gap = -1.0
    for row in range(len(times)):
        gap = times[row] - times[max(row - 1, 0)]
        if gap != last_gap:
            transition(blocks, gap, A, Q)
            last_gap = gap
        for i in range(d):
            value = one = 0.0
            for j in range(d):
                value += A[i, j] * means[j, 0]
                one += A[i, j] * means[j, 1]
                total = 0.0
                for k in range(d):
                    total += A[i, k] * P[k, j]
                AP[i, j] = total
            forecasts[i, 0], forecasts[i, 1] = value, one
        for i in range(d):
            for j in range(i + 1):
                total = Q[i, j]
                for k in range(d):
                    total += AP[i, k] * A[j, k]
                P[i, j] = P[j, i] = total

        weight = 1 / (P[0, 0] + noise)
        value, one = values[row] - forecasts[0, 0], 1 - forecasts[0, 1]
        squares += weight * value * value
        cross += weight * value * one
        ones += weight * one * one
        log_determinant -= math.log(weight)
        # Backwards, so that the first column is the last to change. It is scaled rather than
        # reduced, which would lose a small noise in rounding.
        for i in range(d - 1, -1, -1):
            gain = weight * P[i, 0]
            means[i, 0], means[i, 1] = forecasts[i, 0] + gain * value, forecasts[i, 1] + gain * one
            for j in range(1, i + 1):
                P[i, j] = P[j, i] = P[i, j] - gain * P[j, 0]
            P[i, 0] = P[0, i] = gain * noise
    return squares, cross, ones, log_determinant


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
