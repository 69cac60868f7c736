"""Evidence that leaks, between constant boundaries, by the eigenfunctions of its generator.

With a(x) = drift − leak·x and U′ = a, the density at the upper wall from x is
exp(U(1) − U(x)) · Σ φₖ(x)·(−φₖ′(1)/2)·exp(−Eₖt), where −φ″/2 + Vφ = Eφ and V = (a² − leak)/2.
"""

import math
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from beliefsim.simulator.kernels import kernel

from .base import DRIFT, DURATION, START, TIME, by_kind, distinct
from .walls import Walls, wall_flux

_MOST_DRIFT, _MOST_LEAK = 30.0, 20.0  # in natural units
# The series serves from the time gap²/_ONSET on, and from (_RESOLUTION/degree)⁴.
_ONSET, _RESOLUTION = 30.0, 16.0
_ANCHORS = np.array([1, 1.08, 1.25, 1.5, 1.8, 2.1, 2.4])  # multiples of that earliest time
_EXTRAPOLATE = np.linalg.inv(np.vander(np.append(0, _ANCHORS), increasing=True))


class Leaky(Walls):
    """One eigenproblem serves all trials with the same drift and leak in natural units."""

    def __init__(self, table: np.ndarray, leak: float) -> None:
        super().__init__(table)
        self.leaks = leak * table[DURATION]
        if abs(table[DRIFT]).max() > _MOST_DRIFT or abs(self.leaks).max() > _MOST_LEAK:
            raise ValueError(
                "The noise is too small for densities with a leak: drift × boundary / noise² must "
                f"be within ±{_MOST_DRIFT:g}, and leak × boundary² / noise² within ±{_MOST_LEAK:g}."
            )
        first, self.kind = distinct([table[DRIFT], self.leaks, table[START]])
        starts = np.where(self.outside, 0, table[START])
        self.series = [_Series(table[DRIFT, k], self.leaks[k], float(starts[k])) for k in first]

    @cached_property
    def fastest(self) -> float:
        return float((abs(self.table[DRIFT]) + abs(self.leaks)).max())

    @property
    def slowest_decay(self) -> float:
        return min(series.rates[0] for series in self.series)

    def flux(
        self, points: np.ndarray, side: np.ndarray, trial: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        t, gaps = np.maximum(points[TIME], 1e-60), 1 - points[START]
        flux = wall_flux(t, gaps)
        for key, at in by_kind(2 * self.kind[trial] + side, len(t) // max(len(trial), 1)):
            flux[at] = self.series[key // 2].flux(key % 2, t[at], flux[at])
        points[DRIFT] = 0  # the flux has the drift in it
        return flux, gaps


class _Series:
    """The densities at both walls from one start."""

    def __init__(self, drift: float, leak: float, start: float) -> None:
        self.drift, self.leak, self.start = drift, leak, start
        # Polynomials resolve a layer beside the wall as thin as the inverse square of their degree.
        wanted = 32 / math.sqrt(1 - abs(start)) + 4 + abs(drift) / 2 + abs(leak) / 2
        self.size = min(8 * math.ceil(wanted / 8), 256)
        self.rates, shapes, slopes = _modes(self.size, drift, leak)
        self.amplitudes = slopes * (_basis_at(start, self.size) @ shapes)

    def flux(self, side: int, t: np.ndarray, plain: np.ndarray) -> np.ndarray:
        """log q(t)/t, given its `plain` value with neither drift nor leak."""
        sign = 2 * side - 1
        drift, leak, x = sign * self.drift, self.leak, sign * self.start
        gap, near, far = 1 - x, drift - leak * x, drift - leak
        # Before this, the series cancels to rounding error, or the basis is too coarse.
        earliest = max(gap * gap / _ONSET, (_RESOLUTION / self.size) ** 4)
        anchors = earliest * _ANCHORS
        times = np.concatenate((anchors, np.maximum(t, earliest)))
        late = _log_series(self.rates, self.amplitudes[side], times)
        late += gap * gap / (2 * times) + np.log(2 * math.pi * times) / 2
        # Early on, the logarithm of the ratio to the plain flux is smooth, and begins as −t times
        # the mean of V along the straight path. So it is interpolated between there and the series.
        mean_potential = ((near * near + near * far + far * far) / 3 - leak) / 2
        ratios = (late[: len(anchors)] - wall_flux(anchors, np.full(len(anchors), gap))) / anchors
        powers = _EXTRAPOLATE @ np.append(-mean_potential, ratios)
        soon = np.minimum(t, earliest)
        early = plain + soon * np.polyval(powers[::-1], soon / earliest)
        flux = np.where(t < earliest, early, late[len(anchors) :]) + gap * (near + far) / 2
        return np.where(np.isfinite(plain), flux, plain)


class _Basis(NamedTuple):
    """Orthonormal polynomials that vanish at ±1 and diagonalise −φ″/2.

    `powers` are the matrices of x and x² among them, and `moments` their integrals against
    1, x, x² and x³.
    """

    coefficients: np.ndarray
    rates: np.ndarray
    powers: np.ndarray
    moments: np.ndarray


@cache
def _basis(size: int) -> _Basis:
    degree = np.arange(size)
    coefficients = np.zeros((size + 2, size))
    # Differences of Legendre polynomials, scaled so that their slopes are orthonormal (Shen 1994).
    coefficients[degree, degree] = 1 / np.sqrt(4 * degree + 6)
    coefficients[degree + 2, degree] = -coefficients[degree, degree]
    x, weights = legendre.leggauss(size + 4)
    values = legendre.legvander(x, size + 1) @ coefficients * np.sqrt(weights)[:, None]
    values, norms, rotation = np.linalg.svd(values, full_matrices=False)
    return _Basis(
        coefficients @ rotation.T / norms,
        1 / (2 * norms**2),
        np.array([values.T * x**power @ values for power in (1, 2)]),
        np.array([np.sqrt(weights) * x**power @ values for power in range(4)]),
    )


def _basis_at(x: float, size: int) -> np.ndarray:
    from scipy.special import eval_legendre

    return eval_legendre(np.arange(size + 2), x) @ _basis(size).coefficients


@lru_cache(maxsize=64)
def _modes(size: int, drift: float, leak: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rates E, the eigenfunctions in the basis, and half their inward slopes at each wall."""
    basis = _basis(size)
    level, tilt, bend = (drift * drift - leak) / 2, -drift * leak, leak * leak / 2
    matrix = np.diag(basis.rates + level) + tilt * basis.powers[0] + bend * basis.powers[1]
    # With the largest entries first, the small rates keep their relative accuracy.
    rates, shapes = np.linalg.eigh(matrix[::-1, ::-1])
    shapes = shapes[::-1]
    # A slope is far more accurate as an integral of (E − V)·φ·(1 ± x)/2 than as a derivative.
    m = basis.moments @ shapes
    even, odd = ((rates - level) * m[k] - tilt * m[k + 1] - bend * m[k + 2] for k in (0, 1))
    return rates, shapes, np.array([even - odd, even + odd]) / 2


@kernel
def _log_series(rates: np.ndarray, amplitudes: np.ndarray, times: np.ndarray) -> np.ndarray:
    logs = np.empty(len(times))
    for i in range(len(times)):
        total = 0.0
        for k in range(len(rates)):
            fall = (rates[k] - rates[0]) * times[i]
            if fall > 70:
                break
            total += amplitudes[k] * math.exp(-fall)
        logs[i] = math.log(max(total, 1e-300)) - rates[0] * times[i]
    return logs
