"""The numbers that a user's method reads from outside, which are given when its stage is loaded."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Parameter:
    """A number, or a tuple of them. Machine code depends on its `form`, and not on its value."""

    #: How many numbers come before it.
    start: int
    value: Any

    @property
    def form(self) -> Any:
        """The value with each number's type in its place."""
        return _form(self.value)

    @property
    def stop(self) -> int:
        return self.start + len(list(_numbers(self.value)))

    def __repr__(self) -> str:
        return f"Parameter({self.start}, {self.form})"


def packed(parameters: list[Parameter]) -> np.ndarray:
    """All the numbers, in 64 bits each."""
    numbers = _numbers(tuple(parameter.value for parameter in parameters))
    words = [np.float64(x).view(np.int64) if isinstance(x, float) else x for x in numbers]
    return np.array(words, np.int64)


def _form(value: Any) -> Any:
    return tuple(map(_form, value)) if isinstance(value, tuple) else type(value)


def _numbers(value: Any) -> Iterator[float]:
    if isinstance(value, tuple):
        for item in value:
            yield from _numbers(item)
    else:
        yield value
