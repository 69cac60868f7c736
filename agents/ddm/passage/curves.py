"""Boundaries as piecewise polynomials, the one form that the solver and the samplers read.

A curve is measured in natural units, in which the evidence has unit noise.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.polynomial import chebyshev, polynomial
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import NON_NEGATIVE, Check, as_floats
from beliefsim.simulator.kernels import fma, kernel

TERMS = 12
# The columns of a cell. CONCAVITY bounds −b″; the polynomial's variable runs from −1 to 1.
LOW, HIGH, CENTRE, STRETCH, CONCAVITY, POWERS = range(6)
# Between walls at ±b, the chance of not having stopped falls at the rate DECAY / b².
DECAY = math.pi**2 / 8

_NODES = chebyshev.chebpts2(TERMS)
_TO_POWERS = np.linalg.inv(polynomial.polyvander(_NODES, TERMS - 1)).T
_TO_LAST_TERMS = np.linalg.inv(chebyshev.chebvander(_NODES, TERMS - 1))[-2:].T
_TO_BEND = polynomial.polyval(np.linspace(-1, 1, 41), polynomial.polyder(np.eye(TERMS), 2))
_UNDERFLOW = 750.0  # exp(−750) is zero in floating point
_NEGLIGIBLE = 40.0
_OCTAVES = 2.0 ** (np.arange(1, 49) / 3)
_LONGEST = 2.0**60
_MOST_CELLS = 20_000

# A boundary or a cost, as a function of time. It need not accept arrays.
Function = Callable[[Any], Any]
SCALE = Check("positive (from 1e-50 to 1e50)", lambda x: (x >= 1e-50) & (x <= 1e50))


@dataclass(frozen=True, eq=False)
class Curve:
    """A row of `cells` per polynomial. The last is constant for ever: zero, if the curve closes.

    `jump` is the time of the first discontinuity before that, and `roughness` the relative size
    of the detail that a solver need not follow.
    """

    cells: np.ndarray
    jump: float = math.inf
    roughness: float = 1e-10

    @classmethod
    def through(cls, edges: np.ndarray, values: np.ndarray, last: float, **options: float) -> Self:
        """The curve with `values` at `cell_nodes(edges)`, and the height `last` after them."""
        cells = np.zeros((len(edges), POWERS + TERMS))
        cells[:, LOW], cells[:, HIGH] = edges, np.append(edges[1:], math.inf)
        inner = cells[:-1]
        inner[:, CENTRE], inner[:, STRETCH] = (edges[1:] + edges[:-1]) / 2, 2 / np.diff(edges)
        # Only the change within a cell goes through the matrix, so its rounding stays as small.
        inner[:, POWERS:] = (values - values[:, :1]) @ _TO_POWERS
        inner[:, POWERS] += values[:, 0]
        bend = (inner[:, POWERS:] @ _TO_BEND).min(axis=1) * inner[:, STRETCH] ** 2
        inner[:, CONCAVITY] = np.maximum(-1.05 * bend, 0)
        cells[-1, POWERS] = last
        return cls(cells, **options)

    @property
    def horizon(self) -> float:
        """The time from which the curve is no longer followed."""
        return self.cells[-1, LOW] if len(self.cells) > 1 else math.inf

    @property
    def closes(self) -> bool:
        return bool(self.cells[-1, POWERS] == 0)

    def scaled(self, gain: float) -> "Curve":
        """The curve with every height multiplied by `gain`."""
        return self if gain == 1 else _scaled(self, float(gain))

    def __call__(self, times: np.ndarray) -> np.ndarray:
        return _heights(self.cells, np.ravel(times)).reshape(np.shape(times))


@lru_cache(maxsize=64)
def _scaled(curve: Curve, gain: float) -> Curve:
    cells = curve.cells.copy()
    cells[:, CONCAVITY:] *= gain
    return replace(curve, cells=cells)


@dataclass(frozen=True)
class Boundary:
    """A curve in the user's units: its time `origin` is time 0, and its height 1 is `length`.

    `late` gives heights past the curve's horizon, which no trial reaches but a user may ask for.
    """

    curve: Curve
    origin: float
    length: float
    noise: float
    late: Function | None = None

    @classmethod
    def of(cls, boundary: float | Function, noise: float, least_drift: float = 0.0) -> "Boundary":
        """A number or a function of time, followed until no trial can still be running.

        Raises ValueError if it starts at or below zero, or may never be reached at `least_drift`.
        """
        if isinstance(boundary, Boundary) and boundary.noise == noise:
            return boundary
        if not callable(boundary):
            return cls(FLAT, 0.0, SCALE.number("boundary", boundary), noise)
        length = SCALE.number("boundary(0)", evaluate("boundary", boundary, np.zeros(1))[0])
        duration = (length / noise) ** 2
        curve = _follow(
            lambda t: evaluate("boundary", boundary, t * duration) / length,
            least_drift * duration / length,
            duration,
        )
        return cls(curve, 0.0, length, noise)

    @property
    def duration(self) -> float:
        """The natural unit of time."""
        return (self.length / self.noise) ** 2

    @property
    def speed(self) -> float:
        """The natural unit of drift."""
        return self.length / self.duration

    def __repr__(self) -> str:
        return f"<boundary from {self(0):g}>"

    def __call__(self, t: ArrayLike) -> Any:
        times = NON_NEGATIVE.array("t", t)
        natural = self.origin + times / self.duration
        heights = np.array(self.length * self.curve(natural))
        beyond = natural > self.curve.horizon
        if self.late and beyond.any():
            heights[beyond] = self.late(times[beyond])
        return heights[()]


def cell_nodes(edges: np.ndarray) -> np.ndarray:
    """The times that fix each cell's polynomial. They include its ends, so cells join up."""
    share = (_NODES + 1) / 2
    return edges[:-1, None] * (1 - share) + edges[1:, None] * share


def evaluate(name: str, function: Function, times: np.ndarray) -> np.ndarray:
    """A user's function at `times`, whether it was written for arrays or for one number."""

    def one(t: float) -> Any:
        try:
            return function(t)
        except OverflowError:
            return math.inf
        except ValueError:  # math.sqrt and its kin raise where NumPy gives NaN
            return math.nan

    flat = times.ravel()
    with np.errstate(all="ignore"):
        try:
            values = function(flat.copy())
        except (TypeError, ValueError):
            values = None
        if np.shape(values) != flat.shape:
            values = [one(t) for t in flat.tolist()]
    return as_floats(f"What {name} returns", values).reshape(times.shape)


def _follow(function: Function, drift: float, duration: float) -> Curve:
    """Halve cells until each is a polynomial, and add cells until the last trial has stopped."""
    edges = np.append(0.0, _OCTAVES / 32)
    enough = _UNDERFLOW
    while len(edges) < _MOST_CELLS:
        if len(edges) > _MOST_CELLS / 10:  # a boundary this intricate is followed less far
            enough = _NEGLIGIBLE
        values = function(cell_nodes(edges))
        shut = ~((values > 0) & (values < 1e100)).all(axis=1)
        widths, ends = edges[1:] - edges[:-1], edges[1:]
        with np.errstate(all="ignore"):
            top = values.max(axis=1)
            error = abs(values @ _TO_LAST_TERMS).max(axis=1)
            rough = shut | (error > 1e-11 * top + 1e-14 * top * ends / widths * (top < 1e-3))
            escape = np.maximum(drift * ends - values[:, -1] - 1, 0) ** 2 / (2 * ends)
            rarity = np.maximum(np.cumsum(DECAY * widths / top**2), escape)
        over = shut | (rarity > enough)
        count = int(over.argmax()) + 1 if over.any() else len(over)
        split = (rough & (widths > np.maximum(1e-13 * ends, 1e-30)))[:count]
        edges, values = edges[: count + 1], values[:count]
        if split.any():
            edges = np.sort(np.append(edges, (ends - widths / 2)[:count][split]))
        elif not over.any() and edges[-1] < _LONGEST:
            edges = np.append(edges, edges[-1] * _OCTAVES)
        elif shut[count - 1] and (values[-1, -1] <= 0 or values[-1, 0] < 1e-5):
            return _joined(edges[:-1], values[:-1], rough[: count - 1], 0.0)
        elif shut[count - 1] and np.isnan(values[-1]).any():
            raise ValueError(
                f"boundary must be a number, but is nan at t = {edges[-1] * duration:g}."
            )
        elif shut[count - 1] or rarity[count - 1] < _NEGLIGIBLE:
            raise ValueError(
                "The boundary rises so fast that the evidence may never reach it. "
                "Let it level off, or use a drift that outruns it."
            )
        else:
            return _joined(edges, values, rough[:count], values[-1, -1])
    raise ValueError(
        f"The boundary is too rough to follow with {_MOST_CELLS:,} polynomials. "
        "Give a smooth function, computed in double precision."
    )


def _joined(edges: np.ndarray, values: np.ndarray, rough: np.ndarray, last: float) -> Curve:
    """The finished curve. Cells that are still rough are an instant long, and are made flat."""
    if not rough.any():
        return Curve.through(edges, values, last)
    jumps = edges[:-1][rough & (np.ptp(values, axis=1) > 1e-6)]
    values = np.where(rough[:, None], values[:, -1:], values)
    return Curve.through(edges, values, last, jump=jumps.min(initial=math.inf))


@kernel(inline=True)
def locate(cells: np.ndarray, t: float) -> int:
    """The row whose interval holds `t`, in a table whose first column is where each begins."""
    low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        if cells[middle, LOW] <= t:
            low = middle
        else:
            high = middle
    return low


@kernel(inline=True)
def height_and_slope(cells: np.ndarray, cell: int, t: float) -> tuple[float, float]:
    x = (t - cells[cell, CENTRE]) * cells[cell, STRETCH]
    height, slope = cells[cell, POWERS + TERMS - 1], 0.0
    for k in range(1, TERMS):
        height, slope = fma(height, x, cells[cell, POWERS + TERMS - 1 - k]), fma(slope, x, height)
    return height, slope * cells[cell, STRETCH]


@kernel(inline=True)
def curve_at(cells: np.ndarray, t: float) -> tuple[float, float]:
    """The height and slope at any time."""
    return height_and_slope(cells, locate(cells, t), t)


@kernel
def _heights(cells: np.ndarray, times: np.ndarray) -> np.ndarray:
    heights = np.empty(len(times))
    for i in range(len(times)):
        heights[i] = curve_at(cells, times[i])[0]
    return heights


FLAT = Curve.through(np.zeros(1), np.empty((0, TERMS)), 1.0)
