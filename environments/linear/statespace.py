"""Processes as linear systems, whose beliefs and paths cost the same at every step."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import FINITE, brief
from beliefsim.simulator.kernels import kernel

from .components import Component
from .transitions import DISCRETE, MARKOV, ROTATION, ROW, TREND, tick, transition

_BATCH = 2**20  # entries of transitions to hold at once


@dataclass(frozen=True, eq=False, repr=False)
class StateSpace:
    """θ(t) = level + drift·t + loading @ x(t), where x stacks independent `Component`s.

    x has mean zero, and the covariance `initial` at time 0. From one time to a later one it becomes
    A @ x plus noise of covariance Q. The arrays are shared: do not write to them.

    >>> space = StateSpace([Component.discrete(0.5, shocks=1), Component.markov(4)], level=10)
    >>> A, Q = space.transition(0.5, 2)
    >>> A.diagonal(), Q.diagonal(), space.loading
    (array([0.25, 1.  ]), array([1.25, 0.  ]), array([1., 1.]))
    """

    components: Sequence[Component]
    level: float = 0.0
    drift: float = 0.0

    def __post_init__(self) -> None:
        given = self.components
        parts = tuple(given) if isinstance(given, Iterable) else ()
        if not parts or not all(isinstance(part, Component) for part in parts):
            raise TypeError(f"StateSpace takes a list of Components, but was given {brief(given)}.")
        object.__setattr__(self, "components", parts)
        object.__setattr__(self, "level", FINITE.number("StateSpace.level", self.level))
        object.__setattr__(self, "drift", FINITE.number("StateSpace.drift", self.drift))

    @cached_property
    def edges(self) -> np.ndarray:
        """Component k has the coordinates from edges[k] up to edges[k + 1]."""
        return np.array([0, *accumulate(part.dimension for part in self.components)])

    @cached_property
    def dimension(self) -> int:
        """The size of x."""
        return sum(part.dimension for part in self.components)

    @cached_property
    def spans(self) -> list[slice]:
        """The coordinates of each component."""
        edges = self.edges.tolist()
        return list(map(slice, edges[:-1], edges[1:]))

    @cached_property
    def loading(self) -> np.ndarray:
        """The weight of each coordinate in θ. In one dimension it is always 1."""
        return np.concatenate([part.loading for part in self.components])

    @cached_property
    def initial(self) -> np.ndarray:
        """The covariance of x at time 0."""
        initial = np.zeros((self.dimension, self.dimension))
        for part, span in zip(self.components, self.spans, strict=True):
            initial[span, span] = part.initial
        return initial

    @cached_property
    def dynamics(self) -> np.ndarray:
        """The flat array from which kernels work out transitions."""
        rows: list[float] = [len(self.components)]
        first, matrices = 0, 1 + ROW * len(self.components)
        for part in self.components:
            rows += [part.kind, first, part.dimension, part.rate, part.noise, part.span, matrices]
            rows.append(part.triangular is not None)
            first, matrices = first + part.dimension, matrices + len(part.matrices)
        return np.concatenate([rows, *(part.matrices for part in self.components)])

    @cached_property
    def stationary(self) -> bool:
        """Whether its law is the same at all times, negative ones included."""
        return self.drift == 0 and all(part.stationary for part in self.components)

    @cached_property
    def continuous(self) -> bool:
        """Whether no component moves in steps, so that a transition depends only on the gap."""
        return all(part.kind != DISCRETE for part in self.components)

    @property
    def is_diffusion(self) -> bool:
        """Whether x is one number, with dx = −decay·x dt + √diffusion dW and decay ≥ 0."""
        return self.dimension == 1 and self.components[0].kind == MARKOV

    @property
    def decay(self) -> float:
        """The rate at which a diffusion returns to its mean."""
        return self._diffusing().rate

    @property
    def diffusion(self) -> float:
        """The variance of a diffusion's shocks, per unit of time."""
        return self._diffusing().noise

    @property
    def cyclic_variance(self) -> float:
        """The variance of the sinusoids in θ, which a few exact signals fix for ever."""
        return sum(part.initial.item(0) for part in self.components if part.kind == ROTATION)

    def transition(self, start: ArrayLike, stop: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """New arrays A and Q from `start` to `stop`. Arrays of times give stacks of matrices."""
        times = np.array(np.broadcast_arrays(start, stop), float)
        starts, stops = times.reshape(2, -1)
        if not (np.isfinite(starts) & (stops >= starts)).all():
            raise ValueError(f"A transition cannot run from {brief(start)} to {brief(stop)}.")
        A, Q = np.empty((2, len(starts), self.dimension, self.dimension))
        _transitions(self.dynamics, starts, stops, A, Q)
        shape = (*times.shape[1:], self.dimension, self.dimension)
        return A.reshape(shape), Q.reshape(shape)

    def step(self, gap: float) -> tuple[np.ndarray, np.ndarray]:
        """A and Q for a gap from time 0."""
        return self.transition(0.0, gap)

    def covariance_at(self, time: ArrayLike) -> np.ndarray:
        """The covariance of x at a time, or a stack of them for an array."""
        if self.stationary:
            return np.zeros((*np.shape(time), 1, 1)) + self.initial
        A, Q = self.transition(0.0, time)
        return A @ self.initial @ A.mT + Q

    def mean(self, t: ArrayLike) -> np.ndarray:
        """E θ(t)."""
        return self.level + self.drift * np.asarray(t)

    def covariance(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        """Cov(θ(s), θ(t)), for numbers or arrays that broadcast."""
        early, late = np.minimum(s, t), np.maximum(s, t)
        times, places = _distinct(early)
        total = np.zeros(np.shape(early))
        for part in self.components:
            cross = _cross_covariances(part, times)[places]
            total += (_reach(part, early, late) * cross).sum(-1)
        return total[()]

    def shock_direction(self, time: ArrayLike) -> np.ndarray:
        """The change in x that goes with a unit shock to θ at `time`, on the last axis.

        The components share it as they share θ's own shocks. If θ is smooth, those with any shocks,
        or else all of them, share it by their variances.
        """
        rates = np.concatenate([part.shock_rates for part in self.components])
        if rates @ self.loading > 0:
            return np.zeros((*np.shape(time), 1)) + rates / (rates @ self.loading)
        times, places = _distinct(time)
        direction = np.zeros((len(times), self.dimension))
        moving = any(part.has_shocks for part in self.components)
        for part, span in zip(self.components, self.spans, strict=True):
            if part.has_shocks == moving:
                direction[:, span] = _cross_covariances(part, times)
                if part.kind == TREND:  # a shock moves the line, and leaves its slope
                    direction[:, span.stop - 1] = 0
        direction[direction @ self.loading <= 0] = self.loading
        sizes = direction @ self.loading
        return (direction / np.where(sizes > 0, sizes, 1)[:, None])[places]

    def impulse_response(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        """What is left at `t` of a unit shock to θ at `s` ≤ `t`."""
        direction = self.shock_direction(s)
        total = np.zeros(np.broadcast_shapes(np.shape(s), np.shape(t)))
        for part, span in zip(self.components, self.spans, strict=True):
            if direction[..., span].any():
                reach = _reach(part, np.minimum(s, t), np.maximum(s, t))
                total += (reach * direction[..., span]).sum(-1)
        return total[()]

    def _diffusing(self) -> Component:
        if not self.is_diffusion:
            raise AttributeError(
                "Only a one-dimensional state that moves in continuous time, and is not explosive, "
                f"has a decay and a diffusion. This one is {self}."
            )
        return self.components[0]

    def __repr__(self) -> str:
        return f"StateSpace(dimension={self.dimension}, level={self.level}, drift={self.drift})"


def summed(terms: Sequence[tuple[float, StateSpace]]) -> StateSpace:
    """The smallest system for a weighted sum of independent ones: what moves alike becomes one."""
    alike: dict[object, Component] = {}
    for factor, space in terms:
        for component in space.components:
            for part in unbundled(component.scaled(factor)):
                motion = (part.kind, part.rate, part.span) if part.has_closed_form else len(alike)
                if twin := alike.get(motion):
                    part = replace(
                        part,
                        initial=part.initial + twin.initial,
                        noise=part.noise + twin.noise,
                        stationary=part.stationary and twin.stationary,
                    )
                alike[motion] = part
    slope = alike.pop((TREND, 0, 0), None)
    if slope and not slope.is_zero:  # a trend's value carries the random walk
        walk = alike[MARKOV, 0, 0]
        alike[MARKOV, 0, 0] = Component.trend(walk.initial.item(), slope.initial[1, 1], walk.noise)
    parts = [part for part in alike.values() if not part.is_zero] or [Component.markov(0)]
    level = sum(factor * space.level for factor, space in terms)
    return StateSpace(parts, level, sum(factor * space.drift for factor, space in terms))


def unbundled(part: Component) -> list[Component]:
    """A trend as a random walk and a line through zero; any other component as it is."""
    if part.kind != TREND:
        return [part]
    height, slope = part.initial.diagonal()
    return [Component.markov(height, 0, part.noise), Component.trend(0, slope)]


def _distinct(times: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and an array of the same shape that says which each one is."""
    distinct, places = np.unique(np.ravel(times), return_inverse=True)
    return distinct.astype(float), places.reshape(np.shape(times))


def _batches(part: Component, times: np.ndarray) -> list[np.ndarray]:
    return np.array_split(times, 1 + len(times) * part.dimension**2 // _BATCH)


def _cross_covariances(part: Component, times: np.ndarray) -> np.ndarray:
    """A row for each time: the covariances of a component's coordinates with its value."""
    alone = StateSpace([part])
    return np.vstack([alone.covariance_at(batch) @ part.loading for batch in _batches(part, times)])


def _reach(part: Component, early: np.ndarray, late: np.ndarray) -> np.ndarray:
    """loading @ A from each early time to its late one, on the last axis."""
    if part.kind == DISCRETE:
        gaps, places = _distinct(ticks(late, part.span) - ticks(early, part.span))
        part = replace(part, span=1.0)
    else:
        gaps, places = _distinct(late - early)
    alone = StateSpace([part])
    rows = [part.loading @ alone.transition(0.0, batch)[0] for batch in _batches(part, gaps)]
    return np.vstack(rows)[places]


def ticks(times: ArrayLike, step: float) -> np.ndarray:
    """How many steps have been made by each time.

    >>> ticks([0.29, 0.3], 0.1)
    array([2., 3.])
    """
    steps = np.array(times, float, order="C")
    _ticks(steps.reshape(-1), step)
    return steps


@kernel
def _ticks(times: np.ndarray, step: float) -> None:
    for i in range(len(times)):
        times[i] = tick(times[i], step)


@kernel
def _transitions(
    dynamics: np.ndarray, starts: np.ndarray, stops: np.ndarray, A: np.ndarray, Q: np.ndarray
) -> None:
    for k in range(len(starts)):
        transition(dynamics, starts[k], stops[k], A[k], Q[k])
