"""Several variables that move together, as one linear system."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import FINITE, NON_NEGATIVE, brief
from beliefsim.simulator.kernels import one_layout

from ..linear.components import Component
from ..linear.draws import add_paths
from ..linear.statespace import StateSpace
from ..linear.variables import Variables
from ..process import Process, Request


class VectorProcess(Process):
    """A state of several named variables: a `Joint`, an `Autoregression` or a `LinearSystem`.

    `sample` and `sim.state` have the variables on the last axis.

    >>> process = LinearSystem(drift=[[-1, 0], [1, -1]], shocks=[[1], [0]], names=["news", "price"])
    >>> process.variables.names, process.sample([0, 1, 2], n=5, seed=1).shape
    (('news', 'price'), (5, 3, 2))
    """

    @property
    @abstractmethod
    def variables(self) -> Variables:
        """Its variables, as combinations of the coordinates of one linear system."""

    def mean(self, t: ArrayLike) -> np.ndarray:
        """The variables' means, on the last axis."""
        return self.variables.means(t)

    def covariance(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        """Cov(θᵢ(s), θⱼ(t)), with i and j on the last two axes, for times that broadcast."""
        s, t = self._checked_times(s), self._checked_times(t)
        space, loadings = self.variables.space, self.variables.loadings
        early = np.minimum(s, t)
        A, _ = space.transition(early, np.maximum(s, t))
        later_first = loadings @ A @ space.covariance_at(early) @ loadings.T
        return np.where(np.expand_dims(s < t, (-1, -2)), later_first.mT, later_first)

    def sample(self, times: ArrayLike, n: int = 1, seed: int | None = None) -> np.ndarray:
        """`n` exact paths at `times`, in any order, with the shape (n, len(times), variables)."""
        variables = self.variables
        request = Request.of(self._checked_times(times), n, seed, len(variables.names))
        paths = np.empty((request.n, len(request.times), len(variables.names)))
        if paths.size:
            self._fill(paths, request.times, request.rng)
        return request.as_asked(paths)

    @abstractmethod
    def _fill(self, paths: np.ndarray, times: np.ndarray, rng: np.random.Generator) -> None:
        """Draw the paths at sorted, distinct times."""

    def _checked_times(self, times: ArrayLike) -> np.ndarray:
        check = FINITE if self.variables.space.stationary else NON_NEGATIVE
        return one_layout(check.array("times", times))


class _System(VectorProcess):
    """A frozen dataclass whose variables are the coordinates of one `Component`."""

    names: Iterable[str] | None

    @abstractmethod
    def _component(self) -> Component: ...

    def _check(self, *matrices: str) -> None:
        """Refuse bad parameters by name, and keep read-only copies of the matrices."""
        kind = type(self).__name__
        try:
            size = self._component().dimension
        except (TypeError, ValueError) as error:
            raise type(error)(f"{kind}.{error}") from None
        for name in matrices:
            if (given := getattr(self, name)) is not None:
                matrix = np.array(FINITE.array(name, given), ndmin=2)
                matrix.flags.writeable = False
                object.__setattr__(self, name, matrix)
        object.__setattr__(self, "names", _checked_names(f"{kind}.names", self.names, size))

    @cached_property
    def variables(self) -> Variables:
        space = StateSpace([self._component()])
        zeros, shared = np.zeros(space.dimension), np.zeros(space.dimension, bool)
        return Variables(tuple(self.names or ()), space, np.eye(len(zeros)), zeros, zeros, shared)

    def _fill(self, paths: np.ndarray, times: np.ndarray, rng: np.random.Generator) -> None:
        paths[:] = 0
        add_paths(self.variables.space.components[0], None, times, rng, paths)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        parameters = [
            f"{name}={value.tolist() if isinstance(value, np.ndarray) else value!r}"
            for name, value in self.__getstate__().items()
        ]
        return f"{type(self).__name__}({', '.join(parameters)})"


@dataclass(frozen=True, eq=False, repr=False)
class Autoregression(_System):
    """x becomes transition @ x + shocks @ u at each multiple of `step`, with standard normal u.

    `shocks` has a row for each variable and a column for each shock. The variables are x0, x1, …
    unless they have `names`. They have mean zero, and start from the stationary law unless
    `covariance0` is given, which a unit root or an explosive system needs.

    >>> walk = Autoregression([[1, 0], [0.5, 0]], [[1], [0]], covariance0=np.zeros((2, 2)))
    >>> walk.covariance(3, 3)
    array([[3. , 1. ],
           [1. , 0.5]])
    """

    transition: ArrayLike
    shocks: ArrayLike
    names: Iterable[str] | None = None
    covariance0: ArrayLike | None = None
    step: float = 1.0

    def __post_init__(self) -> None:
        self._check("transition", "shocks", "covariance0")
        object.__setattr__(self, "step", float(self.step))

    def _component(self) -> Component:
        return Component.discrete(self.transition, self.shocks, None, self.covariance0, self.step)


@dataclass(frozen=True, eq=False, repr=False)
class LinearSystem(_System):
    """dx = drift @ x dt + shocks @ dW, exact at any time. The rest is as for `Autoregression`.

    >>> spring = LinearSystem([[0, 1], [-4, -1]], [[0], [2]], names=["position", "speed"])
    >>> spring.covariance(0, 0).diagonal().round(6)
    array([0.5, 2. ])
    """

    drift: ArrayLike
    shocks: ArrayLike
    names: Iterable[str] | None = None
    covariance0: ArrayLike | None = None

    def __post_init__(self) -> None:
        self._check("drift", "shocks", "covariance0")

    def _component(self) -> Component:
        return Component.continuous(self.drift, self.shocks, None, self.covariance0)


def _checked_names(label: str, given: object, size: int) -> tuple[str, ...]:
    if given is None:
        return tuple(f"x{k}" for k in range(size))
    names = list(given) if isinstance(given, Iterable) else [given]
    if isinstance(given, str | set) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{label} must be a list of texts, but is {brief(given)}.")
    if len(set(names)) != len(names) or len(names) != size:
        raise ValueError(f"{label} must be {size} different names, but is {brief(names)}.")
    return tuple(map(str, names))
