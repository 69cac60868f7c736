"""Autoregressive moving averages, which keep still between steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import FINITE

from ..linear.components import Component
from ..linear.matrices import MOST_DIMENSIONS, NotStationary
from ..linear.statespace import StateSpace
from ..parameters import check_parameters
from .process import GaussianProcess


@dataclass(frozen=True)
class ARMA(GaussianProcess):
    """xₜ = Σ arᵢ·xₜ₋ᵢ + εₜ + Σ maⱼ·εₜ₋ⱼ about `level`, where ε has the standard deviation `sigma`.

    It is stationary, and moves at each multiple of `step`. Its state-space coordinates are xₜ and
    its lags, one for each of `ar` and at least one, and then εₜ and its lags, one for each of `ma`.
    Raises ValueError if `ar` is explosive or has a unit root.

    >>> process = ARMA(ar=[0.5], ma=[0.3])
    >>> process.impulse_response(0, [0, 0.9, 1, 2])
    array([1. , 1. , 0.8, 0.4])
    """

    ar: Sequence[float] = ()
    ma: Sequence[float] = ()
    sigma: float = 1.0
    level: float = 0.0
    step: float = 1.0

    def __post_init__(self) -> None:
        check_parameters(self, "sigma", "level", "step")
        for name in "ar", "ma":
            label = f"{type(self).__name__}.{name}"
            weights = np.atleast_1d(FINITE.array(label, getattr(self, name)))
            if weights.ndim > 1 or len(weights) > MOST_DIMENSIONS // 2:
                raise ValueError(
                    f"{label} must be a flat list of at most {MOST_DIMENSIONS // 2} numbers, "
                    f"but has the shape {weights.shape}."
                )
            object.__setattr__(self, name, tuple(weights.tolist()))
        try:
            _ = self._system
        except NotStationary:
            raise ValueError(
                f"{type(self).__name__}.ar must be stationary, but {list(self.ar)} is explosive or "
                "has a unit root, to rounding. For such a state, use Autoregression with a "
                "covariance0."
            ) from None

    def covariance(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        return self._system.covariance(s, t)

    def mean(self, t: ArrayLike) -> np.ndarray:
        return self._system.mean(t)

    @property
    def state_space(self) -> StateSpace | None:
        return self._system

    @cached_property
    def _system(self) -> StateSpace:
        ar = self.ar or (0.0,)
        transition = np.eye(len(ar) + len(self.ma), k=-1)
        transition[0] = [*ar, *self.ma]
        shocks = np.zeros((len(transition), 1))
        shocks[0] = self.sigma
        if self.ma:
            transition[len(ar)], shocks[len(ar)] = 0, self.sigma
        return StateSpace([Component.discrete(transition, shocks, step=self.step)], self.level)
