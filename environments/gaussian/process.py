"""The base class of Gaussian processes, and what their arithmetic makes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import FINITE, brief

from ..linear.components import Component
from ..linear.statespace import StateSpace, summed
from ..linear.variables import Variables
from ..parameters import check_parameters
from ..process import Arithmetic, Process, Request, check_is_process
from . import conditioning, sampling
from .dense import evaluate
from .law import GaussianLaw, checked_times, no_covariance, ratio, separate

# What a class knows beyond its mean and covariance, and so must forget if a subclass changes them.
_SHORTCUTS = ("stationary", "state_space", "impulse_response", "_terms", "_variogram")
_TRIAL_TIMES = np.array([0.0, 0.37, 2.6, 41.3])


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("beliefsim.environments.")


class GaussianProcess(GaussianLaw, Process, Arithmetic["GaussianProcess"]):
    """A Gaussian random function of time. A subclass gives its `covariance` or its `state_space`.

    With a `state_space`, every step of a path, a filter or a plan costs the same. Without one,
    `mean` is optional, and a covariance that depends only on |s − t| may set `stationary = True`,
    to be sampled on long grids by FFT. `a + b` adds independent paths; `2 * a` doubles the path.

    >>> class Cauchy(GaussianProcess):
    ...     def covariance(self, s, t):
    ...         return 1 / (1 + (s - t) ** 2)
    >>> class Spring(GaussianProcess):
    ...     state_space = StateSpace([Component.continuous([[0, 1], [-4, -1]], [[0], [2]])])
    >>> print((Cauchy() + 2 * Spring()).covariance(3, 3).round(6))
    3.0
    """

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        for name in _SHORTCUTS:
            owner = next(base for base in cls.__mro__ if name in vars(base))
            if not (_is_built_in(owner) and issubclass(owner, GaussianProcess)):
                continue
            if (cls.covariance, cls.mean) != (owner.covariance, owner.mean):
                setattr(cls, name, vars(GaussianLaw)[name])

    @property
    def variables(self) -> Variables | None:
        space = self.state_space
        return None if space is None else Variables.of(space)

    def sample(self, times: ArrayLike, n: int = 1, seed: int | None = None) -> np.ndarray:
        """`n` exact paths at `times`, in any order, as an array of shape (n, len(times)).

        Raises ValueError if the covariance is not positive semi-definite, or if the process has no
        state-space form and there are more than `DENSE_LIMIT` distinct, unevenly spaced times.

        >>> Constant(sigma0=0, level=3).sample([0, 5], n=2)
        array([[3., 3.],
               [3., 3.]])
        """
        checked_process("The process", self)
        request = Request.of(checked_times(self, "times", times), n, seed)
        return request.as_asked(sampling.sample(self, request.times, request.n, request.rng))

    def posterior(
        self, at: ArrayLike, times: ArrayLike, signals: ArrayLike, precisions: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of the state at the times `at`, given all the signals.

        Signal i is θ(times[i]) plus noise of variance 1 / precisions[i]; one precision may serve
        for all. A precision may be 0 or infinite. A signal that is NaN or masked, or whose time or
        precision is masked, is missing. Raises ValueError if exact signals contradict each other or
        the process, if the covariance is not positive semi-definite, or past `DENSE_LIMIT` distinct
        times with no state-space form.

        >>> Constant().posterior([9], times=[0], signals=[3], precisions=1)
        (array([1.5]), array([0.5]))
        """
        checked_process("The process", self)
        return conditioning.posterior(self, at, times, signals, precisions)

    def __add__(self, other: "GaussianProcess | float") -> "GaussianProcess":
        if isinstance(other, Real):
            return self + Constant(sigma0=0, level=float(other)) if other else self
        if not isinstance(other, GaussianProcess):
            return NotImplemented
        terms: list[GaussianProcess] = []
        for side in self, other:
            terms += side.terms if type(side) is Sum else [side]
        return Sum(terms)

    def __mul__(self, factor: float) -> "GaussianProcess":
        return Scaled(factor, self) if isinstance(factor, Real) else NotImplemented

    __radd__ = __add__
    __rmul__ = __mul__

    def __repr__(self) -> str:
        public = [(name, value) for name, value in self.__getstate__().items() if name[0] != "_"]
        return f"{type(self).__name__}({', '.join(f'{k}={brief(v)}' for k, v in public)})"


class AtLevel(GaussianProcess):
    """Has the mean `level`."""

    level: float

    def mean(self, t: ArrayLike) -> np.ndarray:
        return np.full(np.shape(t), self.level)[()]


@dataclass(frozen=True)
class Constant(AtLevel):
    """An unknown number that never changes: covariance σ₀².

    >>> print(Constant(sigma0=3).covariance(0, 100))
    9.0
    """

    sigma0: float = 1.0
    level: float = 0.0

    stationary = True

    def __post_init__(self) -> None:
        check_parameters(self, "sigma0", "level")

    def covariance(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        return np.full(np.broadcast_shapes(np.shape(s), np.shape(t)), self.sigma0**2)[()]

    @cached_property
    def state_space(self) -> StateSpace | None:
        return StateSpace([Component.markov(self.sigma0**2)], self.level)


class _Combination(GaussianProcess):
    """A weighted sum of independent terms, which has a state-space form if they all have one."""

    @cached_property
    def state_space(self) -> StateSpace | None:
        terms = self._terms()
        spaces = [(factor, space) for factor, term in terms if (space := term.state_space)]
        return summed(spaces) if len(spaces) == len(terms) else None

    def covariance(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        terms = (factor**2 * term.covariance(s, t) for factor, term in self._parts())
        return sum(terms, np.zeros(()))

    def mean(self, t: ArrayLike) -> np.ndarray:
        return sum((factor * term.mean(t) for factor, term in self._parts()), np.zeros(()))

    def impulse_response(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        """A shock is shared among the terms as their own shocks are.

        Rough terms share it by the variance of their shocks. Failing those, the terms that have
        shocks at all, and then the rest, share it by their variances.
        """
        terms = self._terms()
        roughest = max((_roughness(term) for factor, term in terms if factor), default=None)
        response = total = np.zeros(np.broadcast_shapes(np.shape(s), np.shape(t)))
        for factor, term in terms:
            if _roughness(term) == roughest:
                share = factor**2 * (shock_rate(term) or term.covariance(s, s))
                response, total = response + share * term.impulse_response(s, t), total + share
        return ratio(response, total)

    def _parts(self) -> Sequence[tuple[float, GaussianProcess]]:
        raise NotImplementedError

    def _terms(self) -> Sequence[tuple[float, GaussianLaw]]:
        return [(a * b, term) for a, part in self._parts() for b, term in part._terms()]


@dataclass(frozen=True, repr=False)
class Sum(_Combination):
    """The sum of independent processes: what `a + b` returns.

    >>> Sum([Constant(1), Constant(2)]) == Constant(1) + Constant(2)
    True
    """

    terms: Sequence[GaussianProcess]

    def __post_init__(self) -> None:
        if not isinstance(self.terms, list | tuple) or not self.terms:
            raise TypeError(f"Sum takes a list of processes, but was given {brief(self.terms)}.")
        for term in self.terms:
            _check_is_gaussian("A term of a Sum", term)
        object.__setattr__(self, "terms", tuple(self.terms))

    def _parts(self) -> Sequence[tuple[float, GaussianProcess]]:
        return [(1.0, term) for term in self.terms]

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))


@dataclass(frozen=True, repr=False)
class Scaled(_Combination):
    """A process's path times a number: what `2 * a` returns."""

    factor: float
    process: GaussianProcess

    def __post_init__(self) -> None:
        object.__setattr__(self, "factor", FINITE.number("A process's factor", self.factor))

    def _parts(self) -> Sequence[tuple[float, GaussianProcess]]:
        return [(self.factor, self.process)]

    def __repr__(self) -> str:
        inner = f"({self.process})" if isinstance(self.process, Sum) else repr(self.process)
        return f"{self.factor} * {inner}"


def checked_process(name: str, process: object) -> GaussianProcess:
    """`process`, or an error that names what is not a Gaussian process, or contradicts itself."""
    gaussian = _check_is_gaussian(name, process)
    for _, term in gaussian._terms():
        if not _is_built_in(type(term)):
            _check_description(term)
    return gaussian


def shock_rate(process: GaussianLaw) -> float:
    """The variance of the shocks, per unit of time, to the rough terms with a state-space form."""
    space, _ = separate(process)
    return sum(float(part.shock_rates @ part.loading) for part in space.components)


def _check_is_gaussian(name: str, process: object) -> GaussianProcess:
    check_is_process(name, process)
    if not isinstance(process, GaussianProcess):
        raise TypeError(
            f"{name} must be a Gaussian process of one variable, such as BrownianMotion(), "
            f"but is {brief(process)}."
        )
    return process


def _check_description(process: GaussianLaw) -> None:
    """Some routes read a process's formulas and others its state space, so the two must agree."""
    kind, space = type(process), process.state_space
    if space is None:
        if kind.covariance is GaussianLaw.covariance:
            raise no_covariance(process)
        return
    if not isinstance(space, StateSpace):
        raise TypeError(
            f"{kind.__name__}.state_space must be a StateSpace or None, but is {brief(space)}. "
            "A method needs @property or @cached_property."
        )
    trials = {"mean": [_TRIAL_TIMES], "covariance": [_TRIAL_TIMES[:, None], _TRIAL_TIMES]}
    for method, times in trials.items():
        if getattr(kind, method) is not getattr(GaussianLaw, method):
            given, implied = evaluate(process, method, *times), getattr(space, method)(*times)
            if np.abs(given - implied).max() > 1e-6 * np.abs(implied).max():
                raise ValueError(
                    f"{kind.__name__}.{method} differs from the {method} that its state_space "
                    "implies. Give only one of the two, or make them agree."
                )


def _roughness(term: GaussianLaw) -> tuple[bool, bool]:
    """Whether the term is rough, and whether it has shocks of any kind."""
    space = term.state_space
    return shock_rate(term) > 0, space is None or any(c.has_shocks for c in space.components)
