"""The built-in processes. `sigma` and `sigma0` are standard deviations."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import NON_NEGATIVE, POSITIVE

from ..linear.components import Component
from ..linear.statespace import StateSpace, summed
from ..parameters import SCALE, check_parameters
from .law import distance, fractional_covariance
from .process import AtLevel

MOST_HARMONICS = 100
_HARMONIC_TAIL = 1e-12  # the share of a periodic process's variance that its harmonics may miss


@dataclass(frozen=True)
class _Drifting(AtLevel):
    """Starts at time 0, and has the mean level + drift·t."""

    sigma: float = 1.0
    sigma0: float = 1.0
    drift: float = 0.0
    level: float = 0.0

    _times = NON_NEGATIVE

    def __post_init__(self) -> None:
        check_parameters(self, "sigma", "sigma0", "drift", "level")

    def mean(self, t: ArrayLike) -> np.ndarray:
        return self.level + self.drift * np.asarray(t)


@dataclass(frozen=True)
class BrownianMotion(_Drifting):
    """A random walk: covariance σ₀² + σ²·min(s, t), and mean level + drift·t.

    >>> print(BrownianMotion(sigma=2, sigma0=1).covariance(3, 5))
    13.0
    """

    def covariance(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        return self.sigma0**2 + self.sigma**2 * np.minimum(s, t)

    @cached_property
    def state_space(self) -> StateSpace | None:
        walk = Component.markov(self.sigma0**2, diffusion=self.sigma**2)
        return StateSpace([walk], self.level, self.drift)


@dataclass(frozen=True)
class LinearTrend(_Drifting):
    """A line of unknown height and slope: covariance σ₀² + σ²·s·t, and mean level + drift·t.

    >>> print(LinearTrend(sigma=1, sigma0=2).covariance(3, 5))
    19.0
    """

    def covariance(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        return self.sigma0**2 + self.sigma**2 * np.multiply(s, t, dtype=float)

    @cached_property
    def state_space(self) -> StateSpace | None:
        line = Component.trend(self.sigma0**2, self.sigma**2)
        return summed([(1, StateSpace([line], self.level, self.drift))])


@dataclass(frozen=True)
class OrnsteinUhlenbeck(AtLevel):
    """A random walk pulled back to `level`: covariance σ₀²·exp(−σ²·|s − t| / 2σ₀²).

    `sigma` is the size of its shocks, and `sigma0` its standard deviation at every time.

    >>> print(OrnsteinUhlenbeck.from_half_life(4).covariance(1, 5).round(6))
    0.5
    """

    sigma: float = 1.0
    sigma0: float = 1.0
    level: float = 0.0

    stationary = True

    def __post_init__(self) -> None:
        check_parameters(self, "sigma", "sigma0", "level")

    @classmethod
    def from_half_life(cls, half_life: float, sigma0: float = 1.0, level: float = 0.0) -> Self:
        """The process whose shocks fade by half in `half_life`."""
        decay = math.log(2) / POSITIVE.number(f"{cls.__name__}'s half_life", half_life)
        sigma0 = SCALE.number(f"{cls.__name__}.sigma0", sigma0)
        return cls(sigma0 * math.sqrt(2 * decay), sigma0, level)

    @property
    def half_life(self) -> float:
        """The time in which a shock fades by half. It is infinite if the state never moves."""
        return math.log(2) / self._decay if self._decay else math.inf

    @property
    def _decay(self) -> float:
        return min(self.sigma / self.sigma0, 1e140) ** 2 / 2 if self.sigma0 else 0.0

    def covariance(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        return self.sigma0**2 * np.exp(-self._decay * distance(s, t))

    @cached_property
    def state_space(self) -> StateSpace | None:
        variance, decay = self.sigma0**2, self._decay
        return StateSpace([Component.markov(variance, decay, 2 * decay * variance)], self.level)


@dataclass(frozen=True)
class Matern(AtLevel):
    """A stationary process of smoothness `nu`, which forgets over about `length`.

    With u = √(2ν)·|s − t| / length, the covariance is σ₀²·2¹⁻ᵛ·uᵛ·Kᵥ(u) / Γ(ν). It has a
    state-space form for ν = 0.5, 1.5 and 2.5; an infinite ν is the squared exponential.

    >>> Matern(2.5, length=3).state_space.dimension
    3
    """

    nu: float
    length: float
    sigma0: float = 1.0
    level: float = 0.0

    stationary = True

    def __post_init__(self) -> None:
        check_parameters(self, "nu", "length", "sigma0", "level")

    def covariance(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        if self.nu == math.inf:
            return SquaredExponential(self.length, self.sigma0).covariance(s, t)
        u = np.minimum(self._rate * distance(s, t), 1e4)
        if self.nu in (0.5, 1.5, 2.5):
            polynomial = 1 + u * ((self.nu > 1) + u * ((self.nu > 2) / 3))
            return self.sigma0**2 * polynomial * np.exp(-u)
        from scipy.special import kv

        bessel = kv(self.nu, u)
        near = np.isinf(bessel)  # Kᵥ overflows only where the correlation rounds to 1
        correlation = 2 * (u / 2) ** self.nu * np.where(near, 0, bessel) / math.gamma(self.nu)
        return self.sigma0**2 * np.where(near, 1.0, correlation)[()]

    @property
    def _rate(self) -> float:
        return math.sqrt(2 * self.nu) / self.length

    @cached_property
    def state_space(self) -> StateSpace | None:
        if self.nu not in (0.5, 1.5, 2.5):
            return None
        return StateSpace([Component.matern(self.nu, self.sigma0**2, self._rate)], self.level)


@dataclass(frozen=True)
class SquaredExponential(AtLevel):
    """An infinitely smooth process: covariance σ₀²·exp(−(s − t)² / 2·length²).

    >>> print(SquaredExponential(length=2).covariance(0, 2).round(4))
    0.6065
    """

    length: float
    sigma0: float = 1.0
    level: float = 0.0

    stationary = True

    def __post_init__(self) -> None:
        check_parameters(self, "length", "sigma0", "level")

    def covariance(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        return self.sigma0**2 * np.exp(-np.square(distance(s, t) / self.length) / 2)


@dataclass(frozen=True)
class Periodic(AtLevel):
    """A random shape that repeats: covariance σ₀²·exp(−2·sin²(π·|s − t| / period) / length²).

    Its state-space form is a sum of harmonics. A `length` below about 0.072 would need more than
    `MOST_HARMONICS` of them, and has no such form.

    >>> print(Periodic(period=7, length=1).covariance(1, 15))
    1.0
    """

    period: float
    length: float
    sigma0: float = 1.0
    level: float = 0.0

    stationary = True

    def __post_init__(self) -> None:
        check_parameters(self, "period", "length", "sigma0", "level")

    def covariance(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        turns = np.fmod(distance(s, t), self.period) / self.period
        return self.sigma0**2 * np.exp(-2 * np.square(np.sin(np.pi * turns) / self.length))

    @cached_property
    def state_space(self) -> StateSpace | None:
        from scipy.special import ive

        shares = ive(np.arange(MOST_HARMONICS + 1), 1 / self.length / self.length)
        shares[1:] *= 2
        enough = 1 - np.cumsum(shares) < _HARMONIC_TAIL
        if not enough.any():
            return None
        steady, *waves = (self.sigma0**2 * shares[: np.argmax(enough) + 1]).tolist()
        harmonics = [Component.rotation(v, self.period, k) for k, v in enumerate(waves, 1) if v]
        return StateSpace([Component.markov(steady), *harmonics], self.level)


@dataclass(frozen=True)
class FractionalBrownianMotion(AtLevel):
    """A walk whose steps persist (`hurst` H above ½) or reverse (below ½).

    The covariance is σ₀² + σ²·(s²ᴴ + t²ᴴ − |s − t|²ᴴ) / 2.

    >>> print(FractionalBrownianMotion(hurst=0.75, sigma0=0).covariance(4, 4))
    8.0
    """

    hurst: float
    sigma: float = 1.0
    sigma0: float = 1.0
    level: float = 0.0

    _times = NON_NEGATIVE

    def __post_init__(self) -> None:
        check_parameters(self, "hurst", "sigma", "sigma0", "level")

    def covariance(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        return self.sigma0**2 + self.sigma**2 * fractional_covariance(s, t, 2 * self.hurst)

    def _variogram(self) -> tuple[float, float]:
        return self.sigma**2, 2 * self.hurst
