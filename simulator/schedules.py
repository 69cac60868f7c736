"""When agents wake."""

import math
from abc import ABC, abstractmethod
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from .checks import NON_NEGATIVE, POSITIVE, brief
from .fields import Field, described


class Schedule:
    """The base of `Every`, `At` and `Poisson`.

    >>> Every(1).endless, At([1]).endless
    (True, False)
    """

    endless = True


class Timetable(Schedule, ABC):
    """Times that all agents of a group share, numbered from 0.

    >>> Every(2, start=1).count_before(6)
    3
    """

    @abstractmethod
    def time(self, number: int) -> float:
        """The time with that number: infinity past the last."""

    @abstractmethod
    def between(self, first: int, stop: int) -> np.ndarray:
        """The times numbered `first` up to, but not including, `stop`."""

    @abstractmethod
    def count_before(self, time: float) -> int:
        """How many times come before `time`."""


class Every(Timetable):
    """Wake at start, start + interval, and so on for ever.

    The arithmetic is done in fractions, so `Every(0.3)` wakes at exactly 0.9, and `Every(1/24)` at
    exactly 1.

    >>> Every(0.3).time(3)
    0.9
    """

    def __init__(self, interval: float, start: float = 0) -> None:
        self.interval = POSITIVE.number("Every's interval", interval)
        self.start = NON_NEGATIVE.number("Every's start", start)
        self._start, self._step, self._scale = _in_whole_numbers(self.start, self.interval)

    def __repr__(self) -> str:
        return f"Every({self.interval:g}{f', start={self.start:g}' if self.start else ''})"

    def time(self, number: int) -> float:
        return (self._start + number * self._step) / self._scale

    def between(self, first: int, stop: int) -> np.ndarray:
        if stop == first + 1:  # as in every step of a run with a hook
            return np.array([self.time(first)])
        return (self._start + np.arange(first, stop, dtype=float) * self._step) / self._scale

    def count_before(self, time: float) -> int:
        estimate = (time - self.start) / self.interval
        if not max(estimate, time / self.interval) < 2**51:
            raise ValueError(f"{self} is too fine for its times to be told apart near {time:g}.")
        number = max(math.floor(estimate) - 1, 0)
        while self.time(number) < time:
            number += 1
        return number


class At(Timetable):
    """Wake at each of these times, given in any order. A time given twice wakes twice.

    >>> At([2, 0.5]).between(0, 2)
    array([0.5, 2. ])
    """

    endless = False

    def __init__(self, times: Any) -> None:
        given = NON_NEGATIVE.array("At's times", times)
        if given.ndim > 1:
            raise ValueError(f"At's times must be a flat list, but have shape {given.shape}.")
        self.times = np.sort(given.ravel())
        self.times.flags.writeable = False

    def __repr__(self) -> str:
        return f"At({brief(self.times[:30].tolist())})"

    def time(self, number: int) -> float:
        return float(self.times[number]) if number < len(self.times) else math.inf

    def between(self, first: int, stop: int) -> np.ndarray:
        return self.times[first:stop].copy()

    def count_before(self, time: float) -> int:
        return int(self.times.searchsorted(time))


class Poisson(Schedule):
    """Each agent wakes at its own random times, on average `rate` times in a unit of time.

    The rate is a number, an array with one for each agent, or a SciPy distribution.

    >>> Poisson([0.5, 2])
    Poisson([0.5, 2.0])
    """

    RATE = Field("Poisson", "rate", float, checks=(POSITIVE,))

    def __init__(self, rate: Any) -> None:
        self.rate = self.RATE.accept(rate)

    def __repr__(self) -> str:
        return f"Poisson({described(self.rate)})"


@lru_cache(maxsize=256)
def _in_whole_numbers(start: float, step: float) -> tuple[float, float, float]:
    """Start and step as multiples of 1/scale, where floats can hold them exactly, and the scale."""
    first, second = _simplest(start), _simplest(step)
    scale = math.lcm(first.denominator, second.denominator)
    if max(first, second, Fraction(1)) * scale < 2**45:
        return float(first * scale), float(second * scale), float(scale)
    return start, step, 1.0


def _simplest(value: float) -> Fraction:
    simple = Fraction(value).limit_denominator(10**5)
    return simple if float(simple) == value else Fraction(repr(value))
