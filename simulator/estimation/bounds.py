"""The box of parameters that a search covers, and its map to the unit cube."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..checks import FINITE, brief, choices

#: A point this close to a face of the unit cube is on that bound.
ON_BOUND = 1e-7


@dataclass(frozen=True)
class Axis:
    """The range of a parameter, with advice on how to search it.

    `grid` holds the values to try first, and `step` is the first step of a climb from one of them.
    Values that are `scattered` are separate guesses, so that each may have a peak of its own.

    >>> Axis.even(0, 4, 2, beyond=1)
    Axis(low=-1, high=5, grid=(0.0, 2.0, 4.0), step=1.0, scattered=False)
    """

    low: float
    high: float
    grid: Sequence[float]
    step: float
    scattered: bool = False

    @classmethod
    def even(cls, first: float, last: float, step: float, beyond: float = 0.0) -> "Axis":
        """At most 25 values, `step` apart if that is enough. A climb may go `beyond` them."""
        count = min(math.ceil((last - first) / step) + 1, 25)
        grid, spacing = np.linspace(first, last, count, retstep=True)
        return cls(first - beyond, last + beyond, tuple(grid.tolist()), float(spacing) / 2)


Ranges = Mapping[str, tuple[float, float] | Axis]


class Bounds:
    """Named ranges, each laid out on [0, 1]: a *point* is a place in that cube.

    A positive (low, high) that spans a factor of ten or more is laid out logarithmically.
    Raises ValueError for a range that is empty or not finite.

    >>> Bounds({"delay": (0, 2), "cost": (0.01, 100)}).parameters(np.array([0.5, 0.5]))
    {'delay': 1.0, 'cost': 1.0}
    """

    def __init__(self, ranges: Ranges) -> None:
        if not isinstance(ranges, Mapping) or not ranges:
            raise ValueError(f"bounds must map names to (low, high), but is {brief(ranges)}.")
        self.names = list(ranges)
        self.axes = [axis for axis in ranges.values() if isinstance(axis, Axis)]
        self.ranges = {name: _ends(name, given) for name, given in ranges.items()}
        self.low, self.high = np.array(list(self.ranges.values())).T
        plain = np.array([not isinstance(axis, Axis) for axis in ranges.values()])
        self._logarithmic = plain & (self.low > 0) & (self.high >= 10 * self.low)
        self._layout = list(
            zip(self.names, self.low.tolist(), self.high.tolist(), self._logarithmic, strict=True)
        )

    def __len__(self) -> int:
        return len(self.names)

    def parameters(self, point: np.ndarray) -> dict[str, float]:
        """The parameters at a point."""
        # This runs at every trial, and on a few numbers plain Python is quicker than NumPy.
        found = {}
        for (name, low, high, logarithmic), share in zip(self._layout, point.tolist(), strict=True):
            value = low * (high / low) ** share if logarithmic else low + share * (high - low)
            found[name] = min(max(value, low), high)
        return found

    def values(self, point: np.ndarray) -> np.ndarray:
        """The same as an array. The point may have further axes in front."""
        values, log = self.low + point * (self.high - self.low), self._logarithmic
        values[..., log] = self.low[log] * (self.high[log] / self.low[log]) ** point[..., log]
        return np.clip(values, self.low, self.high)

    def point(self, values: np.ndarray) -> np.ndarray:
        """The point that stands for these values. They may have further axes in front."""
        point, log = (values - self.low) / (self.high - self.low), self._logarithmic
        low, high = self.low[log], self.high[log]
        point[..., log] = np.log(values[..., log] / low) / np.log(high / low)
        return np.clip(point, 0, 1)

    def slopes(self, point: np.ndarray) -> np.ndarray:
        """How fast each parameter changes with its coordinate of the point."""
        slopes, log = self.high - self.low, self._logarithmic
        slopes[log] = self.values(point)[log] * np.log(self.high[log] / self.low[log])
        return slopes

    def start(self, given: Mapping[str, float]) -> np.ndarray:
        """The point for a user's starting values. Those left out start in the middle."""
        if not isinstance(given, Mapping):
            raise TypeError(f"start must map names to numbers, but is {brief(given)}.")
        values = self.values(np.full(len(self), 0.5))
        for name, value in given.items():
            k = self.index("start", name)
            values[k] = FINITE.number(f"The start of {name}", value)
            if not self.low[k] <= value <= self.high[k]:
                raise ValueError(
                    f"The start of {name}, {value}, is outside its bounds, "
                    f"{self.low[k]:g} to {self.high[k]:g}."
                )
        return self.point(values)

    def index(self, argument: str, name: str) -> int:
        """The position of a parameter that the user named in `argument`."""
        if name not in self.names:
            raise ValueError(
                f"{argument} names {name!r}, which is not in bounds. {choices(name, self.names)}"
            )
        return self.names.index(name)


def on_bound(point: np.ndarray) -> np.ndarray:
    """Which coordinates are on a face of the cube."""
    return np.minimum(point, 1 - point) <= ON_BOUND


def _ends(name: str, given: tuple[float, float] | Axis) -> tuple[float, float]:
    pair = (given.low, given.high) if isinstance(given, Axis) else given
    ends = FINITE.array(f"The bounds of {name}", pair)
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise ValueError(
            f"The bounds of {name} must be (low, high) with low < high, but are {brief(pair)}. "
            "To fix a parameter, leave it out and set it inside your function."
        )
    return float(ends[0]), float(ends[1])
