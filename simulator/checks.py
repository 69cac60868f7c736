"""Checks that refuse a bad number by name, where it is given."""

import math
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np

from .quotas import memory_quota

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


@dataclass(frozen=True)
class Check:
    """A rule for numbers: `holds` tests one or an array, and `wording` follows "must be".

    >>> Check("a share", lambda x: (x >= 0) & (x <= 1)).array("trust", [0.5, 2])
    Traceback (most recent call last):
    ValueError: trust must be a share, but item 1 is 2.0.
    """

    wording: str
    holds: Callable[[Any], Any]

    def number(self, name: str, value: Any) -> float:
        """`value` as a float, or an error that names it. A missing value counts as NaN."""
        if not isinstance(value, float | int):
            if _is_missing(value):
                value = math.nan
            elif isinstance(value, np.ndarray | np.bool_) and value.ndim == 0:
                value = value.item()
            if not isinstance(value, Real):
                raise TypeError(f"{name} must be a number, but is {brief(value)}.")
        if not self.holds(float(value)):
            raise ValueError(f"{name} must be {self.wording}, but is {value}.")
        return float(value)

    def array(self, name: str, values: Any) -> np.ndarray:
        """`values` as a float array of the same shape, or an error that names the first bad one."""
        array = as_floats(name, values)
        at = self.first_breach(array)
        if at is not None:
            which = f"item {at} is" if array.ndim else "is"
            raise ValueError(f"{name} must be {self.wording}, but {which} {array.flat[at]}.")
        return array

    def first_breach(self, array: np.ndarray) -> int | None:
        """The flat index of the first number that breaks the rule, if any does."""
        good = np.asarray(self.holds(array))
        if not good.size:
            return None
        at = int(good.argmin())
        return None if good.item(at) else at


NUMBER = Check("a number", lambda x: x == x)
FINITE = Check("finite", lambda x: abs(x) < math.inf)
POSITIVE = Check("positive and finite", lambda x: (x > 0) & (x < math.inf))
NON_NEGATIVE = Check("finite and not negative", lambda x: (x >= 0) & (x < math.inf))
UP_TO_INFINITY = Check("zero or more", lambda x: x >= 0)
BELOW_ONE = Check("at least 0 and below 1", lambda x: (x >= 0) & (x < 1))
INSIDE = Check("above 0 and below 1", lambda x: (x > 0) & (x < 1))
FINITE_OR_MISSING = Check("finite, or NaN if missing", lambda x: abs(x) != math.inf)
WHOLE = Check("a whole number", lambda x: (np.floor(x) == x) & (abs(x) <= 2**53))


def as_floats(name: str, values: Any) -> np.ndarray:
    """`values` as a float array. Text, dates and `None` are refused rather than converted.

    What NumPy masks, or pandas holds as NA, becomes NaN.

    >>> as_floats("signals", np.ma.masked_equal([3, -999], -999))
    array([ 3., nan])
    """
    try:
        return _floats(values)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be numbers, but is {brief(values)}.") from None


def _floats(values: Any) -> np.ndarray:
    if _has_mask(values):
        if isinstance(values, list | tuple):
            return np.array([_floats(part) for part in values])
        return np.where(np.ma.getmaskarray(values), math.nan, _floats(values.filled(0)))
    array = np.asarray(values)
    if array.dtype.kind == "O":
        items = [math.nan if _is_missing(item) else item for item in array.flat]
        if all(isinstance(item, Real | np.bool_) for item in items):
            return np.array(items, float).reshape(array.shape)
    return array.astype(float, casting="same_kind", copy=False)


def _has_mask(values: object) -> bool:
    """Whether this is a masked array, or a list with one at any depth."""
    if "numpy.ma" not in sys.modules:  # NumPy loads it on first use, which takes a while
        return False
    if not isinstance(values, list | tuple):
        return isinstance(values, np.ma.MaskedArray)
    nested = any(issubclass(k, list | tuple | np.ma.MaskedArray) for k in set(map(type, values)))
    return nested and any(map(_has_mask, values))


def _is_missing(value: object) -> bool:
    """Whether this is a single masked value, or pandas' NA."""
    if isinstance(value, np.ndarray):
        return value.ndim == 0 and _has_mask(value) and np.ma.is_masked(value)
    return type(value).__name__ == "NAType"


def count(name: str, value: Any, least: int = 0, most: float = math.inf) -> int:
    """`value` as an int from `least` to `most`, or an error that names it.

    >>> count("n", 1e3, least=1)
    1000
    """
    is_plain = type(value) is int and abs(value) <= 2**53
    number = value if is_plain else int(WHOLE.number(name, value))
    if number < least:
        raise ValueError(f"{name} must be at least {least}, but is {number}.")
    if number > most:
        raise ValueError(f"{name} must be at most {int(most):,}, but is {number:,}.")
    return number


def choices(wanted: object, known: Iterable[object]) -> str:
    """The end of an error about an unknown name: the likely one, and all that there are.

    >>> choices("cots", ["cost", "budget"])
    "Did you mean 'cost'? There are: cost, budget."
    """
    names = [str(name) for name in known]
    close = get_close_matches(str(wanted), names, n=1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}There are: {', '.join(names) or 'none'}."


def counted(number: int, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def brief(value: object, width: int = 60) -> str:
    """A `repr` short enough for an error message, and the same in every process.

    >>> brief(object())
    '<object object>'
    """
    text = " ".join(_ADDRESS.sub("", repr(value)).split())
    return text if len(text) <= width else f"{text[: width - 3]}..."


def check_memory(what: str, size: float, advice: str) -> None:
    """Refuse to start on something of `size` bytes that the machine or container cannot hold.

    >>> check_memory("The trace", 1e18, "Trace fewer agents.")
    Traceback (most recent call last):
    ValueError: The trace would need 1,000,000,000.0 GB of memory, and ... Trace fewer agents.
    """
    total, limit = memory_quota(), "this container or job is limited to"
    if size > 2**30:  # any machine has this much, and psutil is slow to load
        import psutil

        installed = psutil.virtual_memory().total
        if installed < total:
            total, limit = installed, "this machine has"
    if size > 0.8 * total:
        raise ValueError(
            f"{what} would need {size / 1e9:,.1f} GB of memory, and {limit} "
            f"{total / 1e9:,.1f} GB. {advice}"
        )
