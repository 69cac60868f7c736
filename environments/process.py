"""What all processes share."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import brief, count
from beliefsim.simulator.kernels import checked_seed, generator

from .linear.variables import Variables

MOST_VALUES = 2 * 10**9
Combined = TypeVar("Combined", bound="Arithmetic[Any]")


class Process(ABC):
    """A random function of time: an `Environment`'s truth, or an agent's prior.

    To write your own, subclass `GaussianProcess`; for a truth of any other kind, `StatePath`.

    >>> from beliefsim.environments import BrownianMotion
    >>> isinstance(BrownianMotion(), Process)
    True
    """

    __array_ufunc__ = None  # so that a NumPy number times a process is a process

    @property
    def variables(self) -> Variables | None:
        """The process as named variables of a Gaussian linear system, if it is one."""
        return None

    @abstractmethod
    def sample(self, times: ArrayLike, n: int = 1, seed: int | None = None) -> np.ndarray:
        """`n` exact paths at `times`, in any order, with a row for each path."""

    def __getstate__(self) -> dict[str, object]:
        """Its parameters, without what was worked out from them and kept."""
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }


class Arithmetic(ABC, Generic[Combined]):
    """The operators that follow from adding and from scaling."""

    @abstractmethod
    def __add__(self, other: Any) -> Combined: ...

    @abstractmethod
    def __mul__(self, factor: float) -> Combined: ...

    def __neg__(self) -> Combined:
        return self * -1

    def __sub__(self, other: Any) -> Combined:
        return self + -other

    def __rsub__(self, other: Any) -> Combined:
        return -self + other

    def __truediv__(self, divisor: float) -> Combined:
        return self * (1 / divisor)


def check_is_process(name: str, process: object) -> None:
    """Raise a TypeError that names anything but a process."""
    if isinstance(process, type) and issubclass(process, Process):
        raise TypeError(f"{name} must be a process, not its class: write {process.__name__}(...).")
    if not isinstance(process, Process):
        raise TypeError(
            f"{name} must be a process, such as BrownianMotion(), but is {brief(process)}."
        )


class Request(NamedTuple):
    """What `sample` was asked for: `n` paths at sorted, distinct `times`."""

    times: np.ndarray
    n: int
    rng: np.random.Generator
    places: np.ndarray | None

    @classmethod
    def of(cls, asked: np.ndarray, n: int, seed: int | None, variables: int = 1) -> "Request":
        """Check `n` and the seed, and sort the times, which are checked already."""
        asked = asked.ravel()
        n = count("n", n, most=MOST_VALUES // max(len(asked) * variables, 1))
        in_order = (asked[1:] > asked[:-1]).all()
        times, places = (asked, None) if in_order else np.unique(asked, return_inverse=True)
        return cls(times, n, generator(checked_seed(seed), "sample"), places)

    def as_asked(self, paths: np.ndarray) -> np.ndarray:
        """Paths at the distinct times, in the order in which the times were given."""
        return paths if self.places is None else paths[:, self.places]
