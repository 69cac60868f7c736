"""The description of a Gaussian process, which is all that sampling and conditioning need."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import FINITE, NON_NEGATIVE, Check, as_floats
from beliefsim.simulator.kernels import one_layout

from ..linear.statespace import StateSpace, summed


class GaussianLaw:
    """A mean and a covariance, and what else is known that makes them quicker to work with."""

    #: Whether the covariance depends only on |s − t|.
    stationary = False
    _times: Check = FINITE

    if TYPE_CHECKING:  # a subclass may make it a property, which a plain attribute would forbid

        @property
        def state_space(self) -> StateSpace | None: ...

    else:
        #: The process as a linear system, or `None` if it has no such form.
        state_space = None

    def covariance(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        """Cov(θ(s), θ(t)), for numbers or arrays that broadcast."""
        if (space := self.state_space) is None:
            raise no_covariance(self)
        return space.covariance(s, t)

    def mean(self, t: ArrayLike) -> np.ndarray:
        """E θ(t), for a number or an array."""
        space = self.state_space
        return np.zeros(np.shape(t))[()] if space is None else space.mean(t)

    def impulse_response(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        """What is left at `t` of a unit shock at `s` ≤ `t`.

        With a state-space form it fades as the system's own shocks do. Otherwise it is
        Cov(θ(s), θ(t)) / Var θ(s), and the shock stays where that variance is zero.
        """
        if (space := self.state_space) is None:
            return ratio(self.covariance(s, t), self.covariance(s, s))
        return space.impulse_response(s, t)

    def _terms(self) -> Sequence[tuple[float, "GaussianLaw"]]:
        return [(1.0, self)]

    def _variogram(self) -> tuple[float, float] | None:
        """(v, p), if Var(θ(t) − θ(s)) = v·|t − s|ᵖ and the changes are independent of θ(0)."""
        return None


def no_covariance(process: GaussianLaw) -> TypeError:
    return TypeError(f"{type(process).__name__} needs a covariance method, or a state_space.")


def separate(process: GaussianLaw) -> tuple[StateSpace, list[tuple[float, GaussianLaw]]]:
    """One system for all the terms that have one, and the other terms with their factors."""
    if space := process.state_space:
        return space, []
    terms = [(factor, term, term.state_space) for factor, term in process._terms()]
    linear = summed([(factor, space) for factor, _, space in terms if space])
    return linear, [(factor, term) for factor, term, space in terms if not space]


def shocks_are_linear(process: GaussianLaw) -> bool:
    """Whether the process's state-space form says how its shocks fade."""
    usual = GaussianLaw.impulse_response
    return bool(process.state_space) and all(
        type(term).impulse_response is usual for _, term in process._terms()
    )


def checked_times(process: GaussianLaw, name: str, times: ArrayLike) -> np.ndarray:
    """`times` as a float array in one layout, or an error if the process is not defined at one."""
    array = one_layout(as_floats(name, times))
    checks = set()
    for _, term in process._terms():
        space = term.state_space
        checks.add(NON_NEGATIVE if space and not space.stationary else term._times)
    for check in checks:
        check.array(name, array)
    return array


def ratio(part: ArrayLike, whole: ArrayLike) -> np.ndarray:
    """part / whole, and 1 where the whole is zero."""
    positive = np.greater(whole, 0)
    return np.where(positive, part / np.where(positive, whole, 1), 1.0)[()]


def distance(s: ArrayLike, t: ArrayLike) -> np.ndarray:
    return np.abs(np.subtract(s, t, dtype=float))


def fractional_covariance(s: ArrayLike, t: ArrayLike, power: float) -> np.ndarray:
    """(|s|ᵖ + |t|ᵖ − |s − t|ᵖ) / 2, without cancellation where one time dwarfs the other."""
    near, far = np.minimum(np.abs(s), np.abs(t)), np.maximum(np.abs(s), np.abs(t))
    near_power, far_power = np.power(near, power), np.power(far, power)
    share = np.sign(s) * np.sign(t) * near / np.where(far > 0, far, 1)
    small = -far_power * np.expm1(power * np.log1p(-np.minimum(share, 0.5)))
    return (near_power + np.where(share < 0.5, small, far_power - distance(s, t) ** power)) / 2
