"""Checks that refuse a bad number by name, where it is given."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Check:
    """A rule for numbers: `holds` tests one or an array, and `wording` follows "must be"."""

    wording: str
    holds: Callable[[Any], Any]

    def number(self, name: str, value: Any) -> float:
        """`value` as a float, or an error that names it."""
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value.item()
        if not isinstance(value, float | int | Real):
            raise TypeError(f"{name} must be a number, but is {brief(value)}.")
        if not self.holds(float(value)):
            raise ValueError(f"{name} must be {self.wording}, but is {value}.")
        return float(value)

    def array(self, name: str, values: Any) -> np.ndarray:
        """`values` as a float array of the same shape, or an error that names the first bad one."""
        array = as_floats(name, values)
        good = self.holds(array)
        if not np.all(good):
            at = int(np.argmin(good))
            which = f"item {at} is" if array.ndim else "is"
            raise ValueError(f"{name} must be {self.wording}, but {which} {array.flat[at]}.")
        return array


NUMBER = Check("a number", lambda x: x == x)
FINITE = Check("finite", lambda x: abs(x) < math.inf)
POSITIVE = Check("positive and finite", lambda x: (x > 0) & (x < math.inf))
NON_NEGATIVE = Check("finite and not negative", lambda x: (x >= 0) & (x < math.inf))
UP_TO_INFINITY = Check("zero or more", lambda x: x >= 0)
BELOW_ONE = Check("at least 0 and below 1", lambda x: (x >= 0) & (x < 1))
WHOLE = Check("a whole number", lambda x: (np.floor(x) == x) & (abs(x) <= 2**53))


def as_floats(name: str, values: Any) -> np.ndarray:
    """`values` as a float array. Text, dates and `None` are refused rather than converted."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O" and all(isinstance(x, Real) for x in array.flat):
            return array.astype(float)
        return array.astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be numbers, but is {brief(values)}.") from None


def count(name: str, value: Any, least: int = 0, most: float = math.inf) -> int:
    """`value` as an int from `least` to `most`, or an error that names it."""
    number = int(WHOLE.number(name, value))
    if number < least:
        raise ValueError(f"{name} must be at least {least}, but is {number}.")
    if number > most:
        raise ValueError(f"{name} must be at most {int(most):,}, but is {number:,}.")
    return number


def choices(wanted: object, known: Iterable[object]) -> str:
    """The end of an error about an unknown name: the likely one, and all that there are."""
    names = [str(name) for name in known]
    close = get_close_matches(str(wanted), names, n=1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}There are: {', '.join(names) or 'none'}."


def brief(value: object, width: int = 60) -> str:
    """A `repr` short enough for an error message, and the same in every process."""
    text = " ".join(re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value)).split())
    return text if len(text) <= width else f"{text[: width - 3]}..."


def check_memory(what: str, size: float, advice: str) -> None:
    """Refuse to start on something of `size` bytes that the machine cannot hold."""
    if size > 2**30:
        import psutil

        total = psutil.virtual_memory().total
        if size > 0.8 * total:
            raise ValueError(
                f"{what} would need {size / 1e9:,.0f} GB of memory, and this machine has "
                f"{total / 1e9:,.0f} GB. {advice}"
            )
