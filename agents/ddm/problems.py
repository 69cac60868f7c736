"""The two optimal stopping problems of Fudenberg, Strack and Strzalecki (2015).

Two options differ in value by d. The evidence Z has drift d and variance 2α² per unit of time.
A decision's payoff is (choice − ½)·d, less the cost of its time.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import FINITE, INSIDE, NON_NEGATIVE, POSITIVE, UP_TO_INFINITY, Check
from beliefsim.simulator.kernels import kernel

from .laws.choosing import law_of
from .model import DDM
from .optimal.induction import induced_boundary
from .optimal.universal import natural_units, universal_curve
from .passage.curves import SCALE, Boundary, Function, evaluate
from .stages import Stages
from .stopping import evidence_noise


class Problem(ABC):
    """What the two problems share. The agent stops when `start` + Z reaches ±`boundary(t)`."""

    alpha: float

    @property
    def noise(self) -> float:
        """The standard deviation of Z after one unit of time, √2·α."""
        return evidence_noise(self.alpha)

    @property
    @abstractmethod
    def boundary(self) -> Boundary:
        """The optimal boundary, a function of time."""

    @property
    @abstractmethod
    def start(self) -> float:
        """The evidence that the prior's leaning is worth."""

    @property
    @abstractmethod
    def value(self) -> float:
        """The expected payoff of stopping optimally."""

    @property
    @abstractmethod
    def regret(self) -> float:
        """How far `value` falls short of choosing the better option at once."""

    def _settle(self, **checks: Check) -> None:
        for name, check in checks.items():
            object.__setattr__(self, name, check.number(name, getattr(self, name)))


@dataclass(frozen=True)
class UncertainDifference(Problem):
    """Each option's value is normal, so the agent must also learn how much the choice matters.

    Args:
        cost: Per unit of time: a number, or a function of time.
        sigma0: The prior standard deviation of each option's value.
        alpha: The noise of each option's signal.
        prior_gap: The prior mean of the difference.
        deadline: A time by which the agent must choose.

    Raises:
        ValueError: For a bad parameter, or a cost under which the agent might never stop.

    >>> round(float(UncertainDifference(cost=0.05).boundary(0)), 6)
    2.219663
    """

    cost: float | Function
    sigma0: float = 1.0
    alpha: float = 1.0
    prior_gap: float = 0.0
    deadline: float | None = None

    def __post_init__(self) -> None:
        self._settle(sigma0=SCALE, alpha=SCALE, prior_gap=FINITE)
        if not callable(self.cost):
            self._settle(cost=POSITIVE)
        if self.deadline == math.inf:
            object.__setattr__(self, "deadline", None)
        if self.deadline is not None:
            self._settle(deadline=SCALE)
        _ = self.boundary  # a problem with no solution fails where it is posed

    @cached_property
    def boundary(self) -> Boundary:
        if callable(self.cost) or self.deadline is not None:
            return induced_boundary(self._flow, self.sigma0, self.noise, self.deadline or math.inf)
        units = natural_units(self.cost, self.sigma0, self.noise)
        return Boundary(universal_curve(), *units, self.noise)

    @property
    def start(self) -> float:
        return self.prior_gap * float(self._weight(0.0))

    def belief_threshold(self, t: ArrayLike) -> Any:
        """The size of the expected difference, k(t), at which the agent stops."""
        return self.boundary(t) / self._weight(t)

    def approximate_boundary(self, t: ArrayLike) -> Any:
        """The paper's approximation (Fact 3), with the cost at `t`. It is close only late."""
        times = NON_NEGATIVE.array("t", t)
        with np.errstate(divide="ignore"):
            return (self.alpha**2 / (2 * self._flow(times) * self._weight(times)))[()]

    @cached_property
    def value(self) -> float:
        if abs(self.start) >= self.boundary(0):
            return abs(self.prior_gap) / 2

        def gain(t: np.ndarray, _: np.ndarray) -> np.ndarray:
            return self.belief_threshold(t) / 2

        def loss(t: np.ndarray, _: np.ndarray) -> np.ndarray:
            return self._spent(t)

        law = law_of(self.ddm())
        whole = np.zeros(2), np.full(2, math.inf), np.arange(2), np.zeros(2, dtype=np.int64)
        gains, losses = (np.exp(law.log_mass(*whole, weight)).sum() for weight in (gain, loss))
        return float(gains - losses)

    @property
    def regret(self) -> float:
        z = self.prior_gap / self._spread / math.sqrt(2)
        bell = self._spread * math.sqrt(2 / math.pi) * math.exp(-z * z)
        return (bell + self.prior_gap * math.erf(z)) / 2 - self.value

    def ddm(self, drift: ArrayLike | None = None, **options: Any) -> DDM:
        """The agent's behaviour, at the true difference `drift`, or else over its prior.

        `options` go to `DDM`. A `start` or `noise` among them replaces the problem's.
        """
        if drift is None:
            drift, options = self.prior_gap, {"drift_sd": self._spread, **options}
        options = {"noise": self.noise, "start": self.start, **options}
        return DDM(self.boundary, drift=drift, **options)

    @property
    def _spread(self) -> float:
        return math.sqrt(2) * self.sigma0

    def _weight(self, t: Any) -> Any:
        """The evidence that moves the expected difference by one, α²/σₜ²."""
        return (self.alpha / self.sigma0) ** 2 + np.asarray(t)

    def _flow(self, times: np.ndarray) -> np.ndarray:
        if not callable(self.cost):
            return np.full(times.shape, self.cost)
        costs = evaluate("cost", self.cost, times)
        good = UP_TO_INFINITY.holds(costs)
        if not good.all():
            first = np.argmin(good)
            UP_TO_INFINITY.number(f"cost({times.flat[first]:g})", costs.flat[first])
        return np.minimum(costs, 1e100)

    def _spent(self, times: np.ndarray) -> np.ndarray:
        """The cost up to each of `times`."""
        ends = np.union1d(times, np.linspace(0, times.max(initial=0), 200))
        nodes, weights = leggauss(4)
        half = np.diff(ends, prepend=0)[:, None] / 2
        costs = self._flow(np.maximum(ends[:, None] + half * (nodes - 1), 0))
        return np.cumsum((half * costs) @ weights)[np.searchsorted(ends, times)]


@dataclass(frozen=True)
class CertainDifference(Problem):
    """Wald's problem: the difference is ±`difference`, and only its sign is unknown.

    Args:
        cost: Per unit of time.
        alpha: The noise of each option's signal.
        prior: The chance that the upper option is the better one.

    >>> round(float(CertainDifference(cost=0.05, difference=1).boundary(0)), 6)
    2.68739
    """

    cost: float
    difference: float
    alpha: float = 1.0
    prior: float = 0.5

    def __post_init__(self) -> None:
        self._settle(cost=SCALE, difference=SCALE, alpha=SCALE, prior=INSIDE)

    @cached_property
    def log_odds(self) -> float:
        """The log-odds L at which the agent stops: L + sinh L = D³ / 2cα²."""
        return wald_log_odds.py_func(self.cost, self.difference, self.alpha)

    @cached_property
    def boundary(self) -> Boundary:
        return Boundary.of(self.log_odds * self.alpha**2 / self.difference, self.noise)

    @property
    def start(self) -> float:
        return self._prior_odds * self.alpha**2 / self.difference

    def belief_threshold(self, t: ArrayLike) -> Any:
        """The size of the expected difference at which the agent stops."""
        return self.difference * np.tanh(self.boundary(t) * self.difference / self.noise**2)

    def approximate_boundary(self, t: ArrayLike) -> Any:
        """The boundary itself, which needs no approximation."""
        return self.boundary(t)

    @property
    def value(self) -> float:
        first = abs(self._prior_odds)
        last = max(self.log_odds, first)
        travel = last * math.tanh(last / 2) - first * math.tanh(first / 2)
        time = travel * (self.alpha / self.difference) ** 2
        return self.difference / 2 * math.tanh(last / 2) - self.cost * time

    @property
    def regret(self) -> float:
        return self.difference / 2 - self.value

    def ddm(self, drift: ArrayLike | Stages | None = None, **options: Any) -> DDM:
        """The agent's behaviour, at the true difference `drift`, or else over its prior.

        `options` go to `DDM`. A `start` or `noise` among them replaces the problem's.
        """
        if drift is None:
            drift, options = self.difference, {"flip": 1 - self.prior, **options}
        options = {"noise": self.noise, "start": self.start, **options}
        return DDM(self.boundary, drift=drift, **options)

    @property
    def _prior_odds(self) -> float:
        return math.log(self.prior / (1 - self.prior))


@kernel
def wald_log_odds(cost: float, difference: float, alpha: float) -> float:
    """`CertainDifference.log_odds`, in a form that compiled samplers can call too."""
    target = difference**3 / (2 * cost * alpha**2)
    odds = math.asinh(target)
    for _ in range(8):  # Newton's method falls onto the root from above
        odds -= (odds + math.sinh(odds) - target) / (1 + math.cosh(odds))
    return odds
