"""The base class of processes that jump, and their sums."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import FINITE

from ..gaussian import sampling
from ..gaussian.law import checked_times
from ..gaussian.process import Constant, GaussianProcess, checked_process
from ..process import Arithmetic, Process, Request
from .chain import DOUBLINGS


class JumpProcess(Process, Arithmetic["JumpProcess"]):
    """A state that jumps at Poisson times: `ChangePoints`, `Jumps`, `Regimes`, or a sum with them.

    It is the sum of an independent Gaussian process, `base`, if it has one, and the terms in
    `jumps`. Arithmetic is as for Gaussian processes.

    >>> from beliefsim.environments import BrownianMotion, Jumps
    >>> process = BrownianMotion() + 2 * Jumps(rate=0.25, size=1)
    >>> process.jumps, process.gaussian.state_space.diffusion
    ((Jumps(rate=0.25, size=2.0),), 2.0)
    """

    @property
    @abstractmethod
    def base(self) -> GaussianProcess | None:
        """The sum of its Gaussian terms."""

    @property
    @abstractmethod
    def jumps(self) -> tuple["JumpTerm", ...]:
        """Its other terms."""

    @property
    @abstractmethod
    def gaussian(self) -> GaussianProcess:
        """The Gaussian process of this mean and covariance, which gives the best linear filter."""

    def mean(self, t: ArrayLike) -> np.ndarray:
        """E θ(t), for a number or an array."""
        return self.gaussian.mean(t)

    def covariance(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        """Cov(θ(s), θ(t)), for numbers or arrays that broadcast."""
        return self.gaussian.covariance(s, t)

    def sample(self, times: ArrayLike, n: int = 1, seed: int | None = None) -> np.ndarray:
        """`n` exact paths at `times`, in any order, as an array of shape (n, len(times))."""
        request = Request.of(checked_times(self.gaussian, "times", times), n, seed)
        times, n, rng = request.times, request.n, request.rng
        paths = np.zeros((n, len(times)))
        if self.base is not None:
            paths = sampling.sample(checked_process("The process", self.base), times, n, rng)
        if paths.size:
            for term in self.jumps:
                term.check_reach(max(times[-1], times[-1] - times[0]))
                paths += term.draw(times, n, rng)
        return request.as_asked(paths)

    def __add__(self, other: "JumpProcess | GaussianProcess | float") -> "JumpProcess":
        if isinstance(other, Real):
            return self.shifted(FINITE.number("A number added to a process", other))
        if isinstance(other, GaussianProcess):
            return JumpSum(other if self.base is None else self.base + other, self.jumps)
        if isinstance(other, JumpProcess):
            both = JumpSum(self.base, self.jumps + other.jumps)
            return both if other.base is None else both + other.base
        return NotImplemented

    def __mul__(self, factor: float) -> "JumpProcess":
        if not isinstance(factor, Real):
            return NotImplemented
        return self.scaled(FINITE.number("A process's factor", factor))

    __radd__ = __add__
    __rmul__ = __mul__

    def shifted(self, amount: float) -> "JumpProcess":
        """What `self + amount` returns."""
        return self + Constant(sigma0=0, level=amount) if amount else self

    @abstractmethod
    def scaled(self, factor: float) -> "JumpProcess":
        """What `factor * self` returns."""


class JumpTerm(JumpProcess):
    """A state that keeps still between the events of one Poisson process."""

    @property
    def base(self) -> None:
        return None

    @property
    def jumps(self) -> tuple["JumpTerm", ...]:
        return (self,)

    @property
    @abstractmethod
    def event_rate(self) -> float:
        """The rate of those events."""

    @abstractmethod
    def draw(self, times: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        """`n` paths at sorted, distinct times."""

    @abstractmethod
    def scaled(self, factor: float) -> "JumpTerm": ...

    def check_reach(self, time: float) -> None:
        """Refuse a stretch of time with more events than can be counted."""
        if self.event_rate * time >= 2.0 ** (DOUBLINGS - 1):
            raise ValueError(
                f"{self} would have jumped more than {2.0 ** (DOUBLINGS - 1):.2g} times by time "
                f"{time:g}. Use a lower rate, or earlier times."
            )


@dataclass(frozen=True, repr=False)
class JumpSum(JumpProcess):
    """What `a + b` returns if either jumps. Its terms are independent.

    >>> from beliefsim.environments import BrownianMotion, Jumps
    >>> isinstance(BrownianMotion() + Jumps(0.1, 3), JumpSum)
    True
    """

    _base: GaussianProcess | None
    _jumps: tuple[JumpTerm, ...]

    @property
    def base(self) -> GaussianProcess | None:
        return self._base

    @property
    def jumps(self) -> tuple[JumpTerm, ...]:
        return self._jumps

    @cached_property
    def gaussian(self) -> GaussianProcess:
        first, *others = (term.gaussian for term in self.jumps)
        return sum(others, first if self.base is None else self.base + first)

    def scaled(self, factor: float) -> "JumpSum":
        base = None if self.base is None else factor * self.base
        return JumpSum(base, tuple(term.scaled(factor) for term in self.jumps))

    def __repr__(self) -> str:
        return " + ".join(repr(term) for term in (self.base, *self.jumps) if term is not None)
