"""The likelihood of a series under a process plus noise, conditional on its first row.

The level, the trend and the overall scale have closed forms, so a search need only find the shape
and the share of noise. docs/calibration.md derives this.
"""

import math
from typing import NamedTuple

import numpy as np

from ..gaussian.process import GaussianProcess
from .sums import route

#: A fitted level keeps the first row within this many standard deviations of it.
FURTHEST_START = 4.0


class Profile(NamedTuple):
    """The likelihood at the best level and drift, and the best factor for all variances."""

    log_likelihood: float
    level: float = math.nan
    scale: float = math.nan
    drift: float = 0.0


class Fixed(NamedTuple):
    """What a process settles for itself. The rest is fitted."""

    level: float | None = None
    scale: float | None = None


_IMPOSSIBLE = Profile(-math.inf)


class Likelihood:
    """The `Profile` of a process, less its mean, as a function of the noise variance.

    `times` are sorted and start at 0. The columns of `sides` are the values, which start at 0 too,
    ones, and the times if a trend is to be fitted. If `diffuse`, nothing is known of the level
    before the first row. A covariance that is singular to rounding has the likelihood −∞.
    """

    def __init__(
        self,
        process: GaussianProcess,
        times: np.ndarray,
        sides: np.ndarray,
        diffuse: bool,
        fixed: Fixed,
    ) -> None:
        self.sums, self.n = route(process, times, sides), len(times) - 1
        self.diffuse, self.fixed = diffuse, fixed
        if not diffuse:
            self.variance = _first_variance(process)
            low, high = sides[:, 0].min(), sides[:, 0].max()
            # A trend would otherwise pass for a slow approach to an absurdly distant level.
            self.levels = 2 * low - high, 2 * high - low

    def __call__(self, noise: float) -> Profile:
        products, log_determinant = self.sums(noise)
        if not math.isfinite(log_determinant):
            return _IMPOSSIBLE
        rounding, slopes = 1e-14 * products.item(0), [0.0, 0.0]
        weight = products.item(1, 1)  # of the evidence on the level
        if len(products) == 3:  # what a trend explains is taken out of the values and the ones
            slopes = (products[2, :2] / products[2, 2]).tolist()
            products = products[:2, :2] - np.outer(products[2, :2], slopes)
        (squares, cross), (_, ones) = products.tolist()
        if self.diffuse:
            if not ones > 0:
                return _IMPOSSIBLE
            level, log_determinant = cross / ones, log_determinant + math.log(weight)
        else:
            first = self.variance + noise
            ones, log_determinant = ones - 1 / first, log_determinant - math.log(first)
            if not ones > 0 and self.fixed.level is None:
                return _IMPOSSIBLE
            level = self.fixed.level
            if level is None:
                level = self._level(squares, cross, ones, first)
        misfit = max(squares - level * (2 * cross - level * ones), rounding)
        scale = self.fixed.scale or misfit / self.n
        if not (self.diffuse or self.fixed.scale) and self.fixed.level is None:
            scale = max(scale, (level / FURTHEST_START) ** 2 / first)
        if not scale > 0:
            return _IMPOSSIBLE
        deviance = self.n * math.log(2 * math.pi * scale) + misfit / scale + log_determinant
        return Profile(-deviance / 2, level, scale, slopes[0] - level * slopes[1])

    def _level(self, squares: float, cross: float, ones: float, first: float) -> float:
        """The best level from which the first row, whose variance is `first`, is not too far."""
        reach, n = FURTHEST_START * math.sqrt(first), self.n
        level = cross / ones
        if self.fixed.scale:
            limit = reach * math.sqrt(self.fixed.scale)
        elif level**2 * n <= reach**2 * (squares - level * cross) or not squares > 0:
            limit = math.inf
        else:
            # On the limit, the level is `reach` times the root of the scale, which has a quadratic.
            pull = abs(cross) * reach
            limit = reach * 2 * squares / (pull + math.sqrt(pull**2 + 4 * squares * n))
        return min(max(level, -limit, self.levels[0]), limit, self.levels[1])


def _first_variance(process: GaussianProcess) -> float:
    if space := process.state_space:
        return float(space.loading @ space.initial @ space.loading)
    return float(process.covariance(0.0, 0.0))
