"""The path of a linear system, and of what shocks add to it, as pure functions of time."""

import math

import numpy as np

from beliefsim.simulator.kernels import kernel

from ..linear.components import Component
from ..linear.draws import Settled, is_settled
from ..linear.kalman import predict_mean
from ..linear.statespace import StateSpace, unbundled
from ..linear.transitions import MARKOV, same_transition, transition
from .innovations import InnovationTree
from .tree import Tree


class LinearPath:
    """One path of a system. `at` and `at_one` agree bit for bit."""

    def __init__(self, space: StateSpace, rng: np.random.Generator) -> None:
        self.space = space
        self._parts = [
            (span.start, part)
            for whole, span in zip(space.components, space.spans, strict=True)
            for part in unbundled(whole)
            if not part.is_zero
        ]
        parts = [part for _, part in self._parts]
        self._trees: dict[int, Tree | InnovationTree] = {
            first: Tree(part, rng) if part.has_closed_form else InnovationTree(part, rng)
            for first, part in self._parts
            if not is_settled(part)
        }
        self._settled = Settled(space, parts, rng, 1)
        # So few times are quicker one by one. A run that stops at every step asks for no more.
        self._few = 3 if all(part.has_closed_form for part in parts) else 0

    def at(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        if len(times) <= self._few:
            return np.array([self.at_one(time) for time in times.tolist()], float)
        values = self._settled.at(times)[0]
        for tree in self._trees.values():
            values += tree.at(times, threads)
        return values

    def at_one(self, time: float) -> float:
        value = self._settled.at_one(time)
        for tree in self._trees.values():
            value += tree.at_one(time)
        return value

    def coordinates(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        """The system's vector x, with a row for each time."""
        x = np.zeros((len(times), self.space.dimension))
        settled = [(first, part) for first, part in self._parts if is_settled(part)]
        for (first, part), origin in zip(settled, self._settled.origins, strict=True):
            start = Impulses(part)
            start.add(0.0, origin[0])
            x[:, first : first + part.dimension] += start.coordinates(times)
        for first, tree in self._trees.items():
            values = tree.coordinates(times, threads)
            x[:, first : first + values.shape[1]] += values
        return x


class Impulses:
    """What jumps at given times add to a component. Reading costs the same however many there are.

    It keeps the sum of all the effects just after each jump.
    """

    def __init__(self, component: Component) -> None:
        self.component, self.count = component, 0
        self._dynamics = StateSpace([component]).dynamics
        self._times, self._sums = np.empty(4), np.empty((4, component.dimension))

    def add(self, time: float, jump: np.ndarray) -> None:
        if self.count == len(self._times):
            self._times = np.pad(self._times, (0, self.count))
            self._sums = np.pad(self._sums, ((0, self.count), (0, 0)))
        place = int(self._times[: self.count].searchsorted(time, "right"))
        total = jump + self.coordinates(np.array([time]))[0]
        if place < self.count:  # a jump before others adds to the sums after them
            alone = Impulses(self.component)
            alone.add(time, jump)
            later, moved = slice(place, self.count), slice(place + 1, self.count + 1)
            self._sums[moved] = self._sums[later] + alone.coordinates(self._times[later])
            self._times[moved] = self._times[later]
        self._times[place], self._sums[place] = time, total
        self.count += 1

    def coordinates(self, times: np.ndarray) -> np.ndarray:
        """The effect on the component's x, with a row for each time."""
        x = np.zeros((len(times), self.component.dimension))
        if self.component.kind == MARKOV:
            self.add_values(times, x.reshape(-1))
        else:
            _carry(self._dynamics, self._times[: self.count], self._sums, times, x)
        return x

    def add_values(self, times: np.ndarray, values: np.ndarray) -> None:
        """Add the effect on θ to `values`, in one order whatever the number of times."""
        if self.component.kind == MARKOV:
            _fade(self.component.rate, self._times[: self.count], self._sums, times, values)
            return
        x, loading = self.coordinates(times), self.component.loading
        for i in np.flatnonzero(loading):
            values += loading[i] * x[:, i]


class LinearShocks:
    """What shocks add to a system's x."""

    def __init__(self, space: StateSpace) -> None:
        self.space = space
        self._impulses: dict[int, Impulses] = {}

    def add(self, time: float, jump: np.ndarray) -> None:
        """Move x by `jump` at `time`, inclusive."""
        for k, span in enumerate(self.space.spans):
            if jump[span].any():
                if k not in self._impulses:
                    self._impulses[k] = Impulses(self.space.components[k])
                self._impulses[k].add(time, jump[span])

    def add_to_coordinates(self, times: np.ndarray, x: np.ndarray) -> None:
        for k, impulses in self._impulses.items():
            x[:, self.space.spans[k]] += impulses.coordinates(times)

    def add_to_values(self, times: np.ndarray, values: np.ndarray) -> None:
        for impulses in self._impulses.values():
            impulses.add_values(times, values)


@kernel(inline=True)
def count_until(times: np.ndarray, time: float) -> int:
    """How many of some sorted `times` are not after `time`, by a search with no branches."""
    count, span = 0, len(times) + 1
    while span > 1:
        count += span // 2 if times[count + span // 2 - 1] <= time else 0
        span -= span // 2
    return count


@kernel
def _fade(
    decay: float, starts: np.ndarray, states: np.ndarray, times: np.ndarray, values: np.ndarray
) -> None:
    """Add what is left at each time of a diffusion's latest state."""
    for q in range(len(times)):
        k = count_until(starts, times[q]) - 1
        if k >= 0:
            values[q] += states[k, 0] * (math.exp(decay * (starts[k] - times[q])) if decay else 1)


@kernel
def _carry(
    dynamics: np.ndarray,
    starts: np.ndarray,
    states: np.ndarray,
    times: np.ndarray,
    x: np.ndarray,
) -> None:
    """Carry the latest state of any component, if there is one, from its start to each time."""
    d = x.shape[1]
    A, Q, scratch, state = np.empty((d, d)), np.empty((d, d)), np.empty((1, d)), np.empty(d)
    start = stop = math.nan
    for q in range(len(times)):
        k = count_until(starts, times[q]) - 1
        if k >= 0:
            if not same_transition(dynamics, starts[k], times[q], start, stop):
                start, stop = starts[k], times[q]
                transition(dynamics, start, stop, A, Q)
            for i in range(d):
                state[i] = states[k, i]
            predict_mean(A, state, scratch)
            for i in range(d):
                x[q, i] = state[i]


def read_a_path() -> None:
    """Call the kernels that most paths need."""
    space = StateSpace([Component.matern(0.5, 1, 1)])
    path = LinearPath(space, np.random.default_rng(0))
    path.at(np.arange(10.0))
    path.at_one(0.0)
