"""Finding the highest point of a likelihood, with no starting values."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

# How many peaks of the grid are climbed.
_PEAKS = 4


class Axis(NamedTuple):
    """One coordinate: the values to try first, the first step of a climb, and its limits.

    Values that are `scattered` are separate guesses, so that each may have a peak of its own.
    """

    grid: Sequence[float]
    step: float
    low: float
    high: float
    scattered: bool = False

    @classmethod
    def even(cls, first: float, last: float, step: float, beyond: float = 0.0) -> "Axis":
        """At most 25 values, `step` apart if that is enough. A climb may go `beyond` them."""
        grid, step = np.linspace(
            first, last, min(math.ceil((last - first) / step) + 1, 25), retstep=True
        )
        return cls(grid.tolist(), float(step) / 2, first - beyond, last + beyond)


def maximise(function: Callable[..., float], axes: Sequence[Axis]) -> tuple[float, ...]:
    """The point where `function(*point)` is highest. The last coordinate varies fastest.

    The best few peaks of the grid are climbed roughly, and the highest of them to the top.
    """
    from scipy.ndimage import maximum_filter

    points = list(itertools.product(*(axis.grid for axis in axes)))
    if len(points) == 1:
        return points[0]
    heights = np.array([function(*point) for point in points])
    if not np.isfinite(heights).any():
        return points[0]
    grid = heights.reshape([len(axis.grid) for axis in axes])
    around = [1 if axis.scattered else 3 for axis in axes]
    is_peak = (grid >= maximum_filter(grid, size=around, mode="nearest")).ravel()
    # A plateau, where a parameter has stopped mattering, counts once.
    levels, first = np.unique(heights[is_peak].round(2), return_index=True)
    starts = np.flatnonzero(is_peak)[first[np.isfinite(levels)]][-_PEAKS:]
    _, best = max(_climb(function, axes, points[start], 1, 0.02) for start in starts)
    return _climb(function, axes, best, 0.05, 1e-5)[1]


def _climb(
    function: Callable[..., float],
    axes: Sequence[Axis],
    start: Sequence[float],
    stride: float,
    tolerance: float,
) -> tuple[float, tuple[float, ...]]:
    """A height and its place, by Nelder and Mead's method, which plateaus and cliffs don't stop."""
    from scipy.optimize import minimize

    steps, low, high = np.array([(axis.step, axis.low, axis.high) for axis in axes]).T

    def place(moves: np.ndarray) -> tuple[float, ...]:
        # Mirrored at the limits: clipping would flatten the simplex against them for good.
        over = (start + moves * steps - low) % (2 * (high - low))
        return tuple((high - abs(high - low - over)).tolist())

    simplex = stride * np.eye(len(axes) + 1, len(axes), -1)
    options = {"initial_simplex": simplex, "xatol": tolerance, "fatol": math.inf}
    with np.errstate(invalid="ignore"):
        found = minimize(
            lambda moves: -function(*place(moves)),
            simplex[0],
            method="Nelder-Mead",
            options=options,
        )
    return -found.fun, place(found.x)
