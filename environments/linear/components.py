"""The independent parts of a linear system, and the checks of the matrices that describe them."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import NON_NEGATIVE, POSITIVE

from .matrices import (
    Triangular,
    continuous_long_run,
    covariance_matrix,
    discrete_long_run,
    first_coordinate,
    loading_vector,
    shock_matrix,
    speed_of,
    square_matrix,
    triangular_form,
)
from .transitions import (
    CONTINUOUS,
    DISCRETE,
    MARKOV,
    MATERN_32,
    MATERN_52,
    ROTATION,
    SERIES_REACH,
    SERIES_TERMS,
    TREND,
)


@dataclass(frozen=True, eq=False)
class Component:
    """A part of a `StateSpace`: a vector x of mean zero, which adds loading @ x to the state.

    Make one with `continuous` or `discrete`, which take any matrices, or with one of the quicker
    closed forms: `markov`, `trend`, `rotation` and `matern`. `initial` is x's covariance at time 0.

    >>> spring = Component.continuous(drift=[[0, 1], [-4, -1]], shocks=[[0], [2]], loading=[1, 0])
    >>> spring.initial.round(6) + 0
    array([[0.5, 0. ],
           [0. , 2. ]])
    """

    kind: int
    initial: np.ndarray
    loading: np.ndarray
    stationary: bool
    #: How fast it forgets or, for a rotation, how many turns it makes in a `span`.
    rate: float = 0.0
    #: A diffusion, or a Matérn process's variance.
    noise: float = 0.0
    #: A rotation's period, the time between steps, or the gap that `matrices` reach over.
    span: float = 0.0
    #: With no closed form: the drift or the transition, and the matrix that multiplies the shocks.
    motion: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    shocks: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    #: The form in which to square a discrete transition, if not as it is.
    triangular: Triangular | None = None

    @classmethod
    def markov(cls, variance: float, decay: float = 0.0, diffusion: float = 0.0) -> Self:
        """dx = −decay·x dt + √diffusion dW, from that `variance` at time 0."""
        variance = NON_NEGATIVE.number("A component's variance", variance)
        decay = NON_NEGATIVE.number("A component's decay", decay)
        diffusion = NON_NEGATIVE.number("A component's diffusion", diffusion)
        steady = math.isclose(2 * decay * variance, diffusion, rel_tol=1e-14)
        return cls(MARKOV, np.array([[variance]]), first_coordinate(1), steady, decay, diffusion)

    @classmethod
    def trend(cls, variance: float, slope_variance: float, diffusion: float = 0.0) -> Self:
        """A random walk, and the unknown, constant slope that it drifts at."""
        start = NON_NEGATIVE.array("A component's variances", [variance, slope_variance])
        diffusion = NON_NEGATIVE.number("A component's diffusion", diffusion)
        return cls(TREND, np.diag(start), first_coordinate(2), False, noise=diffusion)

    @classmethod
    def rotation(cls, variance: float, period: float, turns: int = 1) -> Self:
        """A sinusoid of unknown amplitude and phase, which repeats `turns` times in a `period`."""
        variance = NON_NEGATIVE.number("A component's variance", variance)
        period = POSITIVE.number("A component's period", period)
        if not POSITIVE.number("A component's turns", turns).is_integer():
            raise ValueError(f"A component's turns must be a whole number, but is {turns}.")
        return cls(
            ROTATION, variance * np.eye(2), first_coordinate(2), True, float(turns), span=period
        )

    @classmethod
    def matern(cls, nu: float, variance: float, rate: float) -> Self:
        """A Matérn process, with ν = 0.5, 1.5 or 2.5, and its derivatives by u = rate·t."""
        variance = NON_NEGATIVE.number("A component's variance", variance)
        rate = POSITIVE.number("A component's rate", rate)
        if nu == 0.5:
            return cls.markov(variance, rate, 2 * rate * variance)
        if nu == 1.5:
            return cls(MATERN_32, variance * np.eye(2), first_coordinate(2), True, rate, variance)
        if nu == 2.5:
            initial = np.array([[3, 0, -1], [0, 1, 0], [-1, 0, 3]]) / 3 * variance
            return cls(MATERN_52, initial, first_coordinate(3), True, rate, variance)
        raise ValueError(f"A component's nu must be 0.5, 1.5 or 2.5, but is {nu}.")

    @classmethod
    def continuous(
        cls,
        drift: ArrayLike,
        shocks: ArrayLike,
        loading: ArrayLike | None = None,
        covariance0: ArrayLike | None = None,
    ) -> Self:
        """dx = drift @ x dt + shocks @ dW. The `loading` picks the first coordinate by default.

        `shocks` has a row for each coordinate and a column for each shock. x starts from its
        stationary law unless `covariance0` is given. Raises ValueError if there is neither.
        """
        F = square_matrix("drift", drift)
        L, h = shock_matrix(shocks, len(F)), loading_vector(loading, len(F))
        if covariance0 is None:
            initial = continuous_long_run(F, L)
        else:
            initial = covariance_matrix(covariance0, len(F))
        span = SERIES_REACH / max(speed_of(F), 1e-100)
        part = cls(CONTINUOUS, initial, h, covariance0 is None, span=span, motion=F, shocks=L)
        if len(F) > 1:
            return part
        part = part._folded()
        part = replace(part, rate=0.0 - F.item(), noise=np.square(part.shocks).sum().item())
        return part if part.rate < 0 else cls.markov(part.initial.item(), part.rate, part.noise)

    @classmethod
    def discrete(
        cls,
        transition: ArrayLike,
        shocks: ArrayLike,
        loading: ArrayLike | None = None,
        covariance0: ArrayLike | None = None,
        step: float = 1.0,
    ) -> Self:
        """x becomes transition @ x + shocks @ u at each multiple of `step`, and else keeps still.

        u is standard normal. The other arguments are as for `continuous`.
        """
        A = square_matrix("transition", transition)
        L, h = shock_matrix(shocks, len(A)), loading_vector(loading, len(A))
        step, triangular = POSITIVE.number("step", step), triangular_form(A, L)
        if covariance0 is None:
            initial = discrete_long_run(A, L, triangular)
        else:
            initial = covariance_matrix(covariance0, len(A))
        part = cls(DISCRETE, initial, h, covariance0 is None, span=step, motion=A, shocks=L)
        return replace(part, triangular=triangular) if len(A) > 1 else part._folded()

    @property
    def dimension(self) -> int:
        """The size of x."""
        return len(self.loading)

    @property
    def has_closed_form(self) -> bool:
        """Whether its transitions come from a formula, rather than from `matrices`."""
        return self.kind not in (CONTINUOUS, DISCRETE)

    @property
    def has_shocks(self) -> bool:
        """Whether anything random happens to it after time 0."""
        return bool(self.noise or self.shocks.any())

    @property
    def is_zero(self) -> bool:
        """Whether x is zero at all times."""
        return not (self.has_shocks or self.initial.any())

    @property
    def shock_rates(self) -> np.ndarray:
        """For each coordinate, the covariance of its shocks with the state's, per unit of time."""
        if self.has_closed_form:
            return self.loading * (self.noise if self.kind in (MARKOV, TREND) else 0.0)
        rates = self.shocks @ (self.loading @ self.shocks)
        return rates / self.span if self.kind == DISCRETE else rates

    @cached_property
    def matrices(self) -> np.ndarray:
        """For each entry, the terms of its power series in A and Q, or their values for one step.

        A triangular form follows: its own A and Q, and then its basis and the inverse.
        """
        if self.has_closed_form:
            return np.empty(0)
        A, Q = self.motion, self.shocks @ self.shocks.T
        if self.kind == DISCRETE:
            pairs = [(A, Q)]
            if form := self.triangular:
                pairs += [
                    (form.transition, form.shocks @ form.shocks.T),
                    (form.basis, form.inverse),
                ]
            return np.moveaxis(np.array(pairs), 1, -1).ravel()
        F = self.motion * self.span
        A, Q, terms = F, Q * self.span, []
        for power in range(2, SERIES_TERMS + 2):
            terms.append((A, Q))
            A, Q = F @ A / power, (F @ Q + (F @ Q).T) / power
        return np.array(terms).transpose(2, 3, 0, 1).ravel()

    def scaled(self, factor: float) -> Self:
        """The component whose x is `factor` times as large."""
        if factor == 1:
            return self
        square, form = factor**2, self.triangular
        return replace(
            self,
            initial=square * self.initial,
            noise=square * self.noise,
            shocks=factor * self.shocks,
            triangular=form._replace(shocks=factor * form.shocks) if form else None,
        )

    def _folded(self) -> Self:
        """In one dimension, the same component with the state itself as its coordinate."""
        return replace(self.scaled(self.loading.item()), loading=first_coordinate(1))
