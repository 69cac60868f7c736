"""Processes as linear systems, whose beliefs and paths cost the same at every step.

docs/methods/processes.md derives the transitions.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from beliefsim.simulator.kernels import expm1, fma, kernel

# The kinds of component, and how many numbers each keeps.
MARKOV, TREND, ROTATION, MATERN_32, MATERN_52 = range(5)
SIZES = (1, 2, 2, 2, 3)

# The columns of `StateSpace.blocks`. NOISE is a diffusion, or a Matérn process's variance.
KIND, OFFSET, RATE, NOISE, PERIOD = range(5)
BLOCK_WIDTH = 5

_FORGOTTEN = 800.0  # exp(−800) is zero in floating point
_GAMMA_SERIES = tuple(120 / math.factorial(5 + k) for k in reversed(range(16)))


class Component(NamedTuple):
    """An independent, zero-mean part of a process.

    `variance` is its value's at time 0 or, for a trend, its slope's. `rate` is how fast it forgets
    or, for a rotation, how many turns it makes in a `period`.
    """

    kind: int
    variance: float
    rate: float = 0.0
    diffusion: float = 0.0
    period: float = 0.0

    @property
    def settled(self) -> bool:
        """Whether its state at time 0 fixes its whole path, because it has no shocks."""
        return self.kind not in (MATERN_32, MATERN_52) and self.diffusion == 0

    @property
    def system(self) -> "StateSpace":
        """The component as a system of its own."""
        return assemble(Form(0.0, 0.0, (self,)))


class Form(NamedTuple):
    """A process as level + drift·t + the sum of its components."""

    level: float
    drift: float
    components: tuple[Component, ...]


@dataclass(frozen=True, eq=False)
class StateSpace:
    """θ(t) = level + drift·t + loading @ x(t), where x has mean zero and covariance `initial` at 0.

    Over a gap, x becomes A @ x plus noise of covariance Q; `transition` gives both from `blocks`,
    which has a row for each independent component. The arrays are shared: do not write to them.
    """

    level: float
    drift: float
    loading: np.ndarray
    initial: np.ndarray
    blocks: np.ndarray
    stationary: bool

    @property
    def dimension(self) -> int:
        """The size of x."""
        return len(self.loading)

    @property
    def decay(self) -> float:
        """In one dimension, dx = −decay·x dt + √diffusion dW."""
        return self._scalar(RATE)

    @property
    def diffusion(self) -> float:
        """In one dimension, the variance of the shocks per unit of time."""
        return self._scalar(NOISE)

    def step(self, gap: float) -> tuple[np.ndarray, np.ndarray]:
        """New arrays A and Q for a gap."""
        A, Q = np.empty((2, self.dimension, self.dimension))
        transition(self.blocks, float(gap), A, Q)
        return A, Q

    def covariance_at(self, time: float) -> np.ndarray:
        """The covariance of x at a time."""
        A, Q = self.step(0.0 if self.stationary else time)
        return A @ self.initial @ A.T + Q

    def _scalar(self, column: int) -> float:
        if self.dimension != 1:
            raise AttributeError(
                f"Only one-dimensional states have a decay and a diffusion, and this one has "
                f"{self.dimension} dimensions."
            )
        return float(self.blocks[0, column])


def assemble(form: Form) -> StateSpace:
    """The smallest system for a form: components that move alike become one."""
    components = merged(form.components) or [Component(MARKOV, 0.0)]
    walk = Component(MARKOV, 0.0)
    if any(c.kind == TREND for c in components):  # a trend's value carries the random walk
        walk = next((c for c in components if c.kind == MARKOV and c.rate == 0), walk)
        components = [c for c in components if c is not walk]

    dimension = sum(SIZES[c.kind] for c in components)
    loading, initial = np.zeros(dimension), np.zeros((dimension, dimension))
    rows, offset = [], 0
    for c in components:
        span = slice(offset, offset + SIZES[c.kind])
        noise = c.variance if c.kind in (MATERN_32, MATERN_52) else c.diffusion
        if c.kind == TREND:
            initial[span, span], noise = np.diag([walk.variance, c.variance]), walk.diffusion
        elif c.kind == MATERN_52:
            initial[span, span] = np.array([[3, 0, -1], [0, 1, 0], [-1, 0, 3]]) / 3 * c.variance
        else:
            initial[span, span] = np.eye(SIZES[c.kind]) * c.variance
        loading[offset] = 1
        rows.append((c.kind, offset, c.rate, noise, c.period))
        offset = span.stop
    blocks = np.array(rows, dtype=float)
    stationary = form.drift == 0 and all(map(_steady, blocks))
    return StateSpace(form.level, form.drift, loading, initial, blocks, stationary)


def merged(components: Iterable[Component]) -> list[Component]:
    """The components, with those that move alike added up and those that are zero left out."""
    alike: dict[tuple[float, ...], Component] = {}
    for c in components:
        if twin := alike.get(motion := (c.kind, c.rate, c.period)):
            c = c._replace(
                variance=c.variance + twin.variance, diffusion=c.diffusion + twin.diffusion
            )
        alike[motion] = c
    return [c for c in alike.values() if c.variance or c.diffusion]


def _steady(block: np.ndarray) -> bool:
    return bool(block[KIND] != TREND and (block[RATE] > 0 or block[NOISE] == 0))


@kernel(inline=True)
def transition(blocks: np.ndarray, dt: float, A: np.ndarray, Q: np.ndarray) -> None:
    """Fill the d × d arrays A and Q for a gap `dt` ≥ 0."""
    for i in range(len(A)):
        for j in range(len(A)):
            A[i, j] = Q[i, j] = 0.0
    for b in range(len(blocks)):
        kind, i, rate, noise = (
            blocks[b, KIND],
            int(blocks[b, OFFSET]),
            blocks[b, RATE],
            blocks[b, NOISE],
        )
        if kind == MARKOV:
            A[i, i], Q[i, i] = markov_step(rate, noise, dt)
        elif kind == TREND:
            A[i, i] = A[i + 1, i + 1] = 1.0
            A[i, i + 1] = dt
            Q[i, i] = noise * dt
        elif kind == ROTATION:
            angle = rate * phase(dt, blocks[b, PERIOD])
            A[i, i] = A[i + 1, i + 1] = math.cos(angle)
            A[i, i + 1] = math.sin(angle)
            A[i + 1, i] = -A[i, i + 1]
        elif kind == MATERN_32:
            _matern_32(min(rate * dt, _FORGOTTEN), noise, i, A, Q)
        else:
            _matern_52(min(rate * dt, _FORGOTTEN), noise, i, A, Q)


@kernel(inline=True)
def markov_step(decay: float, diffusion: float, dt: float) -> tuple[float, float]:
    """A and Q of a one-dimensional state."""
    change = expm1(-decay * dt)
    faded = -change * (2 + change) / (2 * decay)
    return 1 + change, diffusion * (faded if decay * dt > 1e-17 else dt)


@kernel(inline=True)
def phase(time: float, period: float) -> float:
    """The angle reached at `time`. Whole turns come off first, exactly."""
    return 2 * math.pi * (np.fmod(time, period) / period)


@kernel(inline=True)
def _poisson(x: float, none: float) -> tuple[float, float, float, float, float]:
    """The chances of 1, 2, 3, 4 and more events, if x are expected and `none` is exp(−x)."""
    one = none * x
    two = one * x * (1 / 2)
    three = two * x * (1 / 3)
    four = three * x * (1 / 4)
    if x >= 1:
        return one, two, three, four, 1 - (none + one + two + three + four)
    series = 0.0
    for coefficient in _GAMMA_SERIES:
        series = fma(series, x, coefficient)
    return one, two, three, four, four * x * (1 / 5) * series


@kernel(inline=True)
def _matern_32(u: float, variance: float, i: int, A: np.ndarray, Q: np.ndarray) -> None:
    """The state is the value and its derivative with respect to u = rate·t."""
    e, j = math.exp(-u), i + 1
    A[i, i], A[i, j] = e * (1 + u), e * u
    A[j, i], A[j, j] = -e * u, e * (1 - u)
    one, two, three, four, more = _poisson(2 * u, e * e)
    Q[i, i] = variance * (three + four + more)
    Q[i, j] = Q[j, i] = variance * two
    Q[j, j] = variance * (2 * one + three + four + more)


@kernel(inline=True)
def _matern_52(u: float, variance: float, i: int, A: np.ndarray, Q: np.ndarray) -> None:
    """The state is the value and its first two derivatives with respect to u = rate·t."""
    e, h, j, k = math.exp(-u), u * u / 2, i + 1, i + 2
    A[i, i], A[i, j], A[i, k] = e * (1 + u + h), e * (u + 2 * h), e * h
    A[j, i], A[j, j], A[j, k] = -e * h, e * (1 + u - 2 * h), e * (u - h)
    A[k, i], A[k, j], A[k, k] = e * (h - u), e * (2 * h - 3 * u), e * (1 - 2 * u + h)
    one, two, three, four, more = _poisson(2 * u, e * e)
    third = variance / 3
    Q[i, i] = variance * more
    Q[i, j] = Q[j, i] = variance * four
    Q[i, k] = Q[k, i] = third * (2 * three - 4 * four - more)
    Q[j, j] = third * (4 * three - 2 * four + more)
    Q[j, k] = Q[k, j] = third * 8 * A[j, k] * A[j, k]
    Q[k, k] = third * (8 * one - 8 * two + 12 * three + 3 * more)
