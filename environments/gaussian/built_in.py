"""The built-in processes. `sigma` and `sigma0` are standard deviations."""

import math
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from beliefsim.simulator.checks import FINITE, NON_NEGATIVE, POSITIVE, Check

from ..linear.statespace import MARKOV, MATERN_32, MATERN_52, ROTATION, TREND, Component, Form
from .process import GaussianProcess

MOST_HARMONICS = 100
_HARMONIC_TAIL = 1e-12  # the share of a periodic process's variance that its harmonics may miss

_SCALE = Check("from 0 to 1e100", lambda x: 0 <= x <= 1e100)
_CHECKS = {
    "sigma": _SCALE,
    "sigma0": _SCALE,
    "drift": FINITE,
    "level": FINITE,
    "length": POSITIVE,
    "period": POSITIVE,
    "hurst": Check("above 0 and below 1", lambda x: 0 < x < 1),
    "nu": Check("above 0 and at most 30, or infinite", lambda x: 0 < x <= 30 or x == math.inf),
}


class _BuiltIn(GaussianProcess):
    """Checks each parameter by its name, and has the mean `level`."""

    level: float

    def __post_init__(self: Any) -> None:
        for name in (field.name for field in fields(self) if field.name in _CHECKS):
            value = _CHECKS[name].number(f"{type(self).__name__}.{name}", getattr(self, name))
            object.__setattr__(self, name, value)

    def mean(self, t: Any) -> Any:
        return np.full(np.shape(t), self.level)[()]


@dataclass(frozen=True)
class _Drifting(_BuiltIn):
    """Starts at time 0, and has the mean level + drift·t."""

    sigma: float = 1.0
    sigma0: float = 1.0
    drift: float = 0.0
    level: float = 0.0

    _times = NON_NEGATIVE

    def mean(self, t: Any) -> Any:
        return self.level + self.drift * np.asarray(t)


@dataclass(frozen=True)
class BrownianMotion(_Drifting):
    """A random walk: covariance σ₀² + σ²·min(s, t), and mean level + drift·t."""

    def covariance(self, s: Any, t: Any) -> Any:
        return self.sigma0**2 + self.sigma**2 * np.minimum(s, t)

    def _form(self) -> Form:
        walk = Component(MARKOV, self.sigma0**2, diffusion=self.sigma**2)
        return Form(self.level, self.drift, (walk,))


@dataclass(frozen=True)
class LinearTrend(_Drifting):
    """A line of unknown height and slope: covariance σ₀² + σ²·s·t, and mean level + drift·t."""

    def covariance(self, s: Any, t: Any) -> Any:
        return self.sigma0**2 + self.sigma**2 * np.multiply(s, t, dtype=float)

    def impulse_response(self, s: Any, t: Any) -> Any:
        """A shock moves the line, and leaves its slope."""
        return np.ones_like(_distance(s, t))[()]

    def _form(self) -> Form:
        height, slope = Component(MARKOV, self.sigma0**2), Component(TREND, self.sigma**2)
        return Form(self.level, self.drift, (height, slope))


@dataclass(frozen=True)
class OrnsteinUhlenbeck(_BuiltIn):
    """A random walk pulled back to `level`: covariance σ₀²·exp(−σ²·|s − t| / 2σ₀²).

    `sigma` is the size of its shocks, and `sigma0` its standard deviation at every time.
    """

    sigma: float = 1.0
    sigma0: float = 1.0
    level: float = 0.0

    stationary = True

    @classmethod
    def from_half_life(cls, half_life: float, sigma0: float = 1.0, level: float = 0.0) -> Self:
        """The process whose shocks fade by half in `half_life`."""
        decay = math.log(2) / POSITIVE.number(f"{cls.__name__}'s half_life", half_life)
        sigma0 = _SCALE.number(f"{cls.__name__}.sigma0", sigma0)
        return cls(sigma0 * math.sqrt(2 * decay), sigma0, level)

    @property
    def half_life(self) -> float:
        """The time in which a shock fades by half. It is infinite if the state never moves."""
        return math.log(2) / self._decay if self._decay else math.inf

    @property
    def _decay(self) -> float:
        return min(self.sigma / self.sigma0, 1e140) ** 2 / 2 if self.sigma0 else 0.0

    def covariance(self, s: Any, t: Any) -> Any:
        return self.sigma0**2 * OrnsteinUhlenbeck.impulse_response(self, s, t)

    def impulse_response(self, s: Any, t: Any) -> Any:
        return np.exp(-self._decay * _distance(s, t))

    def _form(self) -> Form:
        return Form(self.level, 0.0, (_reverting(self.sigma0**2, self._decay),))


@dataclass(frozen=True)
class Constant(_BuiltIn):
    """An unknown number that never changes: covariance σ₀²."""

    sigma0: float = 1.0
    level: float = 0.0

    stationary = True

    def covariance(self, s: Any, t: Any) -> Any:
        return np.full_like(_distance(s, t), self.sigma0**2)[()]

    def _form(self) -> Form:
        return Form(self.level, 0.0, (Component(MARKOV, self.sigma0**2),))


@dataclass(frozen=True)
class Matern(_BuiltIn):
    """A stationary process of smoothness `nu`, which forgets over about `length`.

    With u = √(2ν)·|s − t| / length, the covariance is σ₀²·2¹⁻ᵛ·uᵛ·Kᵥ(u) / Γ(ν). It has a
    state-space form for ν = 0.5, 1.5 and 2.5; an infinite ν is the squared exponential.
    """

    nu: float
    length: float
    sigma0: float = 1.0
    level: float = 0.0

    stationary = True

    def covariance(self, s: Any, t: Any) -> Any:
        if self.nu == math.inf:
            return SquaredExponential(self.length, self.sigma0).covariance(s, t)
        u = np.minimum(self._rate * _distance(s, t), 1e4)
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

    def _form(self) -> Form | None:
        if self.nu == 0.5:
            return Form(self.level, 0.0, (_reverting(self.sigma0**2, self._rate),))
        if kind := {1.5: MATERN_32, 2.5: MATERN_52}.get(self.nu):
            return Form(self.level, 0.0, (Component(kind, self.sigma0**2, self._rate),))
        return None


@dataclass(frozen=True)
class SquaredExponential(_BuiltIn):
    """An infinitely smooth process: covariance σ₀²·exp(−(s − t)² / 2·length²)."""

    length: float
    sigma0: float = 1.0
    level: float = 0.0

    stationary = True

    def covariance(self, s: Any, t: Any) -> Any:
        return self.sigma0**2 * np.exp(-np.square(_distance(s, t) / self.length) / 2)


@dataclass(frozen=True)
class Periodic(_BuiltIn):
    """A random shape that repeats: covariance σ₀²·exp(−2·sin²(π·|s − t| / period) / length²).

    Its state-space form is a sum of harmonics. A `length` below about 0.072 would need more than
    `MOST_HARMONICS` of them, and has no such form.
    """

    period: float
    length: float
    sigma0: float = 1.0
    level: float = 0.0

    stationary = True

    def covariance(self, s: Any, t: Any) -> Any:
        turns = np.fmod(_distance(s, t), self.period) / self.period
        return self.sigma0**2 * np.exp(-2 * np.square(np.sin(np.pi * turns) / self.length))

    def _form(self) -> Form | None:
        from scipy.special import ive

        shares = ive(np.arange(MOST_HARMONICS + 1), 1 / self.length / self.length)
        shares[1:] *= 2
        enough = 1 - np.cumsum(shares) < _HARMONIC_TAIL
        if not enough.any():
            return None
        steady, *waves = (self.sigma0**2 * shares[: np.argmax(enough) + 1]).tolist()
        harmonics = [Component(ROTATION, v, k, period=self.period) for k, v in enumerate(waves, 1)]
        return Form(self.level, 0.0, (Component(MARKOV, steady), *harmonics))


@dataclass(frozen=True)
class FractionalBrownianMotion(_BuiltIn):
    """A walk whose steps persist (`hurst` H above ½) or reverse (below ½).

    The covariance is σ₀² + σ²·(s²ᴴ + t²ᴴ − |s − t|²ᴴ) / 2.
    """

    hurst: float
    sigma: float = 1.0
    sigma0: float = 1.0
    level: float = 0.0

    _times = NON_NEGATIVE

    def covariance(self, s: Any, t: Any) -> Any:
        return self.sigma0**2 + self.sigma**2 * fractional_covariance(s, t, 2 * self.hurst)

    def _variogram(self) -> tuple[float, float]:
        return self.sigma**2, 2 * self.hurst


def fractional_covariance(s: Any, t: Any, power: float) -> Any:
    """(|s|ᵖ + |t|ᵖ − |s − t|ᵖ) / 2, without cancellation where one time dwarfs the other."""
    near, far = np.minimum(np.abs(s), np.abs(t)), np.maximum(np.abs(s), np.abs(t))
    near_power, far_power = np.power(near, power), np.power(far, power)
    ratio = np.sign(s) * np.sign(t) * near / np.where(far > 0, far, 1)
    small = -far_power * np.expm1(power * np.log1p(-np.minimum(ratio, 0.5)))
    return (near_power + np.where(ratio < 0.5, small, far_power - _distance(s, t) ** power)) / 2


def _distance(s: Any, t: Any) -> Any:
    return np.abs(np.subtract(s, t, dtype=float))


def _reverting(variance: float, decay: float) -> Component:
    return Component(MARKOV, variance, decay, 2 * decay * variance)
