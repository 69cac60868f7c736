"""The base class of processes, and their sums and multiples."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import FINITE, Check, as_floats, brief

from ..linear.statespace import Component, Form, StateSpace, assemble

# What a class knows beyond its mean and covariance, and so must forget if a subclass changes them.
_SHORTCUTS = ("stationary", "impulse_response", "_form", "_terms", "_variogram")


class GaussianProcess(ABC):
    """A random function of time. A subclass needs only `covariance`; `mean` is optional.

    `a + b` adds independent paths, and `2 * a` doubles the path. A subclass whose covariance
    depends only on |s − t| may set `stationary = True`, to be sampled on long grids by FFT.
    """

    stationary = False
    _times: Check = FINITE
    __array_ufunc__ = None  # so that a NumPy number times a process is a process

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in _SHORTCUTS:
            owner: Any = next(base for base in cls.__mro__ if name in vars(base))
            built_in = owner.__module__.startswith(f"{__package__}.")
            if built_in and (cls.covariance, cls.mean) != (owner.covariance, owner.mean):
                setattr(cls, name, vars(GaussianProcess)[name])

    @abstractmethod
    def covariance(self, s: Any, t: Any) -> Any:
        """Cov(θ(s), θ(t)), for numbers or arrays that broadcast."""

    def mean(self, t: Any) -> Any:
        """E θ(t), for a number or an array."""
        return np.zeros(np.shape(t))[()]

    def impulse_response(self, s: Any, t: Any) -> Any:
        """What is left at `t` of a unit shock at `s` ≤ `t`: Cov(θ(s), θ(t)) / Var θ(s).

        Where that variance is zero, the shock stays.
        """
        return _ratio(self.covariance(s, t), self.covariance(s, s))

    @cached_property
    def state_space(self) -> StateSpace | None:
        """The process as a linear system, or `None` if it has no such form."""
        form = self._form()
        return None if form is None else assemble(form)

    def sample(self, times: ArrayLike, n: int = 1, seed: int | None = None) -> np.ndarray:
        """`n` exact paths at `times`, in any order, as an array of shape (n, len(times)).

        Raises ValueError if the covariance is not positive semi-definite, or if the process has no
        state-space form and there are more than `DENSE_LIMIT` distinct, unevenly spaced times.
        """
        from .sampling import sample

        return sample(self, times, n, seed)

    def posterior(
        self, at: ArrayLike, times: ArrayLike, signals: ArrayLike, precisions: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of the state at the times `at`, given all the signals.

        Signal i is θ(times[i]) plus noise of variance 1 / precisions[i]; one precision may serve
        for all. A precision may be 0 or infinite, and a NaN signal is missing. Raises ValueError if
        exact signals contradict each other or the process, if the covariance is not positive
        semi-definite, or past `DENSE_LIMIT` distinct times with no state-space form.
        """
        from .conditioning import posterior

        return posterior(self, at, times, signals, precisions)

    def _form(self) -> Form | None:
        return None

    def _terms(self) -> list[tuple[float, "GaussianProcess"]]:
        """The independent terms of the process, each with its factor."""
        return [(1.0, self)]

    def _variogram(self) -> tuple[float, float] | None:
        """(v, p), if Var(θ(t) − θ(s)) = v·|t − s|ᵖ and the changes are independent of θ(0)."""
        return None

    def __add__(self, other: "GaussianProcess | float") -> "GaussianProcess":
        from .built_in import Constant

        if isinstance(other, Real):
            return self + Constant(sigma0=0, level=float(other)) if other else self
        if not isinstance(other, GaussianProcess):
            return NotImplemented
        return Sum(tuple(t for p in (self, other) for t in (p.terms if type(p) is Sum else [p])))

    def __mul__(self, factor: float) -> "GaussianProcess":
        return Scaled(factor, self) if isinstance(factor, Real) else NotImplemented

    def __neg__(self) -> "GaussianProcess":
        return self * -1

    def __sub__(self, other: "GaussianProcess | float") -> "GaussianProcess":
        return self + -other

    def __truediv__(self, divisor: float) -> "GaussianProcess":
        return self * (1 / divisor)

    __radd__ = __add__
    __rmul__ = __mul__

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "state_space"}

    def __repr__(self) -> str:
        public = [(k, v) for k, v in GaussianProcess.__getstate__(self).items() if k[0] != "_"]
        return f"{type(self).__name__}({', '.join(f'{k}={brief(v)}' for k, v in public)})"


@dataclass(frozen=True, repr=False)
class Sum(GaussianProcess):
    """The sum of independent processes: what `a + b` returns."""

    terms: tuple[GaussianProcess, ...]

    def covariance(self, s: Any, t: Any) -> Any:
        return sum(term.covariance(s, t) for term in self.terms)

    def mean(self, t: Any) -> Any:
        return sum(term.mean(t) for term in self.terms)

    def impulse_response(self, s: Any, t: Any) -> Any:
        """A shock is shared among the terms as their own shocks are.

        Terms with a diffusion share it by that. Failing those, the terms that have shocks at all,
        and then the rest, share it by their variances.
        """
        terms = self._terms()
        roughest = max((_roughness(term) for factor, term in terms if factor), default=None)
        response = total = 0.0
        for factor, term in terms:
            if _roughness(term) == roughest:
                share = factor**2 * (_diffusion(term) or term.covariance(s, s))
                response, total = response + share * term.impulse_response(s, t), total + share
        return _ratio(response, total)

    def _form(self) -> Form | None:
        forms = [form for term in self.terms if (form := term._form())]
        if len(forms) < len(self.terms):
            return None
        components = tuple(c for form in forms for c in form.components)
        return Form(sum(f.level for f in forms), sum(f.drift for f in forms), components)

    def _terms(self) -> list[tuple[float, GaussianProcess]]:
        return [pair for term in self.terms for pair in term._terms()]

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))


@dataclass(frozen=True, repr=False)
class Scaled(GaussianProcess):
    """A process's path times a number: what `2 * a` returns."""

    factor: float
    process: GaussianProcess

    def __post_init__(self) -> None:
        object.__setattr__(self, "factor", FINITE.number("A process's factor", self.factor))

    def covariance(self, s: Any, t: Any) -> Any:
        return self.factor**2 * self.process.covariance(s, t)

    def mean(self, t: Any) -> Any:
        return self.factor * self.process.mean(t)

    def impulse_response(self, s: Any, t: Any) -> Any:
        return self.process.impulse_response(s, t)

    def _form(self) -> Form | None:
        if (form := self.process._form()) is None:
            return None
        components = tuple(map(self._scaled, form.components))
        return Form(self.factor * form.level, self.factor * form.drift, components)

    def _scaled(self, c: Component) -> Component:
        square = self.factor**2
        return c._replace(variance=square * c.variance, diffusion=square * c.diffusion)

    def _terms(self) -> list[tuple[float, GaussianProcess]]:
        return [(self.factor * factor, term) for factor, term in self.process._terms()]

    def __repr__(self) -> str:
        inner = f"({self.process})" if isinstance(self.process, Sum) else repr(self.process)
        return f"{self.factor} * {inner}"


def checked_process(name: str, process: object) -> GaussianProcess:
    """`process`, or a TypeError that names it."""
    if isinstance(process, GaussianProcess):
        return process
    if isinstance(process, type) and issubclass(process, GaussianProcess):
        raise TypeError(f"{name} must be a process, not its class: write {process.__name__}(...).")
    raise TypeError(f"{name} must be a process, such as BrownianMotion(), but is {brief(process)}.")


def checked_times(process: GaussianProcess, name: str, times: ArrayLike) -> np.ndarray:
    """`times` as a float array in one layout, or an error if the process is not defined at one."""
    array = np.require(as_floats(name, times), requirements=["C", "W"])
    for check in {term._times for _, term in process._terms()}:
        check.array(name, array)
    return array


def _ratio(part: Any, whole: Any) -> Any:
    """part / whole, and 1 where the whole is zero."""
    return np.where(whole > 0, part / np.where(whole > 0, whole, 1), 1.0)[()]


def _diffusion(term: GaussianProcess) -> float:
    form = term._form()
    return sum(c.diffusion for c in form.components) if form else 0.0


def _roughness(term: GaussianProcess) -> tuple[bool, bool]:
    """Whether the term has a diffusion, and whether it has shocks of any kind."""
    form = term._form()
    return _diffusion(term) > 0, form is None or not all(c.settled for c in form.components)
