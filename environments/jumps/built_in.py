"""The three kinds of state that jump."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from beliefsim.simulator.checks import FINITE

from ..gaussian.built_in import BrownianMotion, OrnsteinUhlenbeck
from ..gaussian.process import Constant, GaussianProcess
from ..linear.components import Component
from ..linear.statespace import StateSpace
from ..parameters import check_parameters
from .chain import MOST_REGIMES, checked_rates, doubled_moves, long_run_shares, run_chains
from .process import JumpTerm


@dataclass(frozen=True)
class ChangePoints(JumpTerm):
    """At Poisson times of this `rate`, the state is drawn afresh from N(level, σ₀²).

    Its covariance is σ₀²·exp(−rate·|s − t|).

    >>> ChangePoints(rate=0.5, sigma0=3).gaussian
    OrnsteinUhlenbeck(sigma=3.0, sigma0=3.0, level=0.0)
    """

    rate: float
    sigma0: float = 1.0
    level: float = 0.0

    def __post_init__(self) -> None:
        check_parameters(self, "rate", "sigma0", "level")

    @cached_property
    def gaussian(self) -> GaussianProcess:
        return OrnsteinUhlenbeck(self.sigma0 * math.sqrt(2 * self.rate), self.sigma0, self.level)

    @property
    def event_rate(self) -> float:
        return self.rate

    def draw(self, times: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        changed = np.ones((n, len(times)), bool)
        changed[:, 1:] = rng.random((n, len(times) - 1)) < -np.expm1(-self.rate * np.diff(times))
        starts = np.flatnonzero(changed)
        values = rng.normal(self.level, self.sigma0, len(starts))
        return np.repeat(values, np.diff(starts, append=changed.size)).reshape(changed.shape)

    def shifted(self, amount: float) -> Self:
        return replace(self, level=self.level + amount)

    def scaled(self, factor: float) -> Self:
        return replace(self, sigma0=abs(factor) * self.sigma0, level=factor * self.level + 0)


@dataclass(frozen=True)
class Jumps(JumpTerm):
    """From 0 at time 0, the state jumps by N(0, size²) at Poisson times of this `rate`.

    Its covariance is rate·size²·min(s, t).

    >>> (BrownianMotion(0.3) + Jumps(rate=0.1, size=3)).sample(range(50), n=4, seed=1).shape
    (4, 50)
    """

    rate: float
    size: float

    def __post_init__(self) -> None:
        check_parameters(self, "rate", "size")

    @cached_property
    def gaussian(self) -> GaussianProcess:
        return BrownianMotion(self.size * math.sqrt(self.rate), sigma0=0)

    @property
    def event_rate(self) -> float:
        return self.rate

    def draw(self, times: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        counts = rng.poisson(self.rate * np.diff(times, prepend=0), (n, len(times)))
        changes, jumped = np.zeros(counts.shape), counts > 0
        changes[jumped] = rng.normal(0, self.size * np.sqrt(counts[jumped]))
        return changes.cumsum(1)

    def scaled(self, factor: float) -> Self:
        return replace(self, size=abs(factor) * self.size)


@dataclass(frozen=True)
class Regimes(JumpTerm):
    """The state switches among `levels`, from the i-th to the j-th at the rate `rates[i][j]`.

    It starts from the long-run `shares`. The diagonal of `rates` is zero, or a generator matrix's.
    Raises ValueError if the long run depends on the start.

    >>> Regimes([0, 4], [[0, 0.1], [0.3, 0]]).shares
    array([0.75, 0.25])
    """

    levels: Sequence[float]
    rates: Sequence[Sequence[float]]

    def __post_init__(self) -> None:
        name = type(self).__name__
        levels = FINITE.array(f"{name}.levels", self.levels)
        if levels.ndim != 1 or not 0 < len(levels) <= MOST_REGIMES:
            raise ValueError(
                f"{name}.levels must be a flat list of 1 to {MOST_REGIMES} numbers, "
                f"but has the shape {levels.shape}."
            )
        rates = checked_rates(f"{name}.rates", self.rates, len(levels))
        long_run_shares(f"{name}.rates", rates)
        object.__setattr__(self, "levels", tuple(levels.tolist()))
        object.__setattr__(self, "rates", tuple(map(tuple, rates.tolist())))

    @property
    def generator(self) -> np.ndarray:
        """G, such that the chances of the regimes become p @ expm(G·gap)."""
        rates = np.array(self.rates)
        return rates - np.diag(rates.sum(1))

    @property
    def shares(self) -> np.ndarray:
        """The share of time at each level in the long run, and so its chance at the start."""
        return long_run_shares("rates", np.array(self.rates))

    @cached_property
    def gaussian(self) -> GaussianProcess:
        shares = self.shares
        visited = np.flatnonzero(shares)
        if len(visited) > 2:
            return GaussianRegimes(self)
        level = float(shares @ self.levels)
        if len(visited) == 1:
            return Constant(0, level)
        i, j = visited.tolist()
        sd = abs(self.levels[i] - self.levels[j]) * math.sqrt(shares[i] * shares[j])
        return OrnsteinUhlenbeck(
            sd * math.sqrt(2 * (self.rates[i][j] + self.rates[j][i])), sd, level
        )

    @cached_property
    def event_rate(self) -> float:
        """The highest rate of leaving a level. At other levels, some events change nothing."""
        return float(np.sum(self.rates, axis=1).max())

    @cached_property
    def powers(self) -> np.ndarray:
        """The chances of each move in 1, 2, 4, … events."""
        return doubled_moves(np.eye(len(self.levels)) + self.generator / (self.event_rate or 1))

    def draw(self, times: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        regimes = rng.poisson(self.event_rate * np.diff(times, prepend=times[0]), (n, len(times)))
        run_chains(self.powers, rng.choice(len(self.levels), n, p=self.shares), regimes, rng)
        return np.take(self.levels, regimes)

    def shifted(self, amount: float) -> Self:
        return replace(self, levels=[level + amount for level in self.levels])

    def scaled(self, factor: float) -> Self:
        return replace(self, levels=[factor * level + 0 for level in self.levels])


@dataclass(frozen=True, repr=False)
class GaussianRegimes(GaussianProcess):
    """The Gaussian process with the mean and covariance of three or more regimes.

    Its coordinates are the regimes' indicators less their shares, but for the commonest one's.
    """

    regimes: Regimes

    stationary = True

    @cached_property
    def state_space(self) -> StateSpace:
        shares, levels = self.regimes.shares, np.array(self.regimes.levels)
        G, commonest = self.regimes.generator, shares.argmax()
        kept = np.setdiff1d(np.flatnonzero(shares), commonest)
        drift = (G[np.ix_(kept, kept)] - G[commonest, kept]).T
        # Each switch is a shock that takes 1 from one indicator, and gives it to another.
        flows = shares[:, None] * G
        shocks = np.linalg.cholesky(-(flows + flows.T)[np.ix_(kept, kept)])
        part = Component.continuous(drift, shocks, loading=levels[kept] - levels[commonest])
        return StateSpace([part], float(shares @ levels))

    def __repr__(self) -> str:
        return f"{self.regimes}.gaussian"
