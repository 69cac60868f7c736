"""Exact paths of a linear system at sorted times, drawn one transition after another."""

import math
from dataclasses import replace

import numpy as np

from beliefsim.simulator.kernels import borrowed, kernel

from .components import Component
from .kalman import cholesky, covariance_root
from .statespace import StateSpace, ticks, unbundled
from .transitions import DISCRETE, MARKOV, ROTATION, TREND, markov_step, phase, transition

_STRETCH = 512


def sample_system(
    space: StateSpace, times: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """`n` paths of θ, a row each."""
    parts = drawn_parts(space)
    paths = Settled(space, parts, rng, n).at(times)
    for part in parts:
        if not is_settled(part):
            add_paths(part, part.loading, times, rng, paths[:, :, None])
    return paths


def drawn_parts(space: StateSpace) -> list[Component]:
    """The parts of a system that are drawn apart."""
    return [part for whole in space.components for part in unbundled(whole) if not part.is_zero]


def is_settled(part: Component) -> bool:
    """Whether a part is a constant, a line or a sinusoid, which its start fixes for ever."""
    if part.kind == MARKOV:
        return part.rate == 0 and part.noise == 0
    return part.kind in (TREND, ROTATION)


class Settled:
    """`n` paths of a system's mean and its settled parts: a line plus sinusoids."""

    def __init__(
        self, space: StateSpace, parts: list[Component], rng: np.random.Generator, n: int
    ) -> None:
        self.heights, self.slopes = np.full(n, space.level), np.full(n, space.drift)
        settled = [part for part in parts if is_settled(part)]
        #: The coordinates of each settled part at time 0, with a row for each path.
        self.origins = [np.zeros((n, part.dimension)) for part in settled]
        for part, origin in zip(settled, self.origins, strict=True):
            if part.kind != ROTATION:
                origin[:, -1] = math.sqrt(part.initial[-1, -1]) * rng.standard_normal(n)
                line = self.slopes if part.kind == TREND else self.heights
                line += origin[:, -1]
        turning = {k: part for k, part in enumerate(settled) if part.kind == ROTATION}
        self.waves = np.array([(w.rate, w.span, w.initial[0, 0]) for w in turning.values()])
        self._line = None if turning else (self.heights.item(0), self.slopes.item(0))
        if turning:
            self.amplitudes = np.sqrt(self.waves[:, 2:]) * rng.standard_normal((n, len(turning), 2))
            for wave, k in enumerate(turning):
                self.origins[k] = self.amplitudes[:, wave]

    def at(self, times: np.ndarray) -> np.ndarray:
        """An array with a row for each path."""
        values = self.slopes[:, None] * times
        values += self.heights[:, None]
        if len(self.waves):
            _add_waves(self.waves, self.amplitudes, times, values)
        return values

    def at_one(self, time: float) -> float:
        """The first path at one time."""
        if self._line is None:
            return self.at(np.array([time])).item(0)
        return self._line[0] + self._line[1] * time


def add_paths(
    part: Component,
    loading: np.ndarray | None,
    times: np.ndarray,
    rng: np.random.Generator,
    paths: np.ndarray,
) -> None:
    """Add a component's loading @ x, or else x, to `paths`, of shape (paths, times, variables)."""
    if part.kind == MARKOV:
        draws = rng.standard_normal((len(times), len(paths)))
        start = 0.0 if part.stationary else times[0]
        _run_markov(part.rate, part.noise, part.initial.item(), start, times, draws, paths)
        return
    clock = times
    if part.kind == DISCRETE:  # counted in steps, equal gaps have equal transitions
        clock, part = ticks(times, part.span), replace(part, span=1.0)
    alone = StateSpace([part])
    first = alone.covariance_at(clock[0])
    loading = np.empty(0) if loading is None else loading
    _run(alone.dynamics, part.has_closed_form, first, loading, clock, rng, paths)
    if not part.stationary and not np.isfinite(paths[:, -1]).all():
        raise overflow(times[-1])


def overflow(time: float) -> ValueError:
    """The error for an explosive state that has left the range of floats."""
    return ValueError(f"The state is explosive, and too large to compute at time {time:g}.")


@kernel
def _add_waves(
    waves: np.ndarray, amplitudes: np.ndarray, times: np.ndarray, values: np.ndarray
) -> None:
    for i in range(len(times)):
        for k in range(len(waves)):
            angle = waves[k, 0] * phase(times[i], waves[k, 1])
            cosine, sine = math.cos(angle), math.sin(angle)
            for p in range(len(values)):
                values[p, i] += amplitudes[p, k, 0] * cosine + amplitudes[p, k, 1] * sine


@kernel
def _run_markov(
    decay: float,
    diffusion: float,
    initial: float,
    wait: float,
    times: np.ndarray,
    draws: np.ndarray,
    paths: np.ndarray,
) -> None:
    """Add paths of a diffusion, whose variance was `initial` a time `wait` before the first."""
    states, slopes, sds = np.zeros(len(paths)), np.empty(_STRETCH), np.empty(_STRETCH)
    slope, variance = markov_step(decay, diffusion, wait)
    for p in range(len(paths)):
        states[p] = math.sqrt(slope * initial * slope + variance) * draws[0, p]
        paths[p, 0, 0] += states[p]
    for start in range(1, len(times), _STRETCH):
        ends = times[start - 1 : start + _STRETCH]
        for k in range(len(ends) - 1):  # apart from the recursion, so that it vectorises
            slopes[k], variance = markov_step(decay, diffusion, ends[k + 1] - ends[k])
            sds[k] = math.sqrt(variance)
        for p in range(len(paths)):
            state, path, shocks = states[p], paths[p, start:, 0], draws[start:, p]
            for k in range(len(ends) - 1):
                state = slopes[k] * state + sds[k] * shocks[k]
                path[k] += state
            states[p] = state


@kernel
def _run(
    dynamics: np.ndarray,
    closed_form: bool,
    first: np.ndarray,
    loading: np.ndarray,
    times: np.ndarray,
    rng: np.random.Generator,
    paths: np.ndarray,
) -> None:
    """The same for any other component, whose covariance at the first time is `first`."""
    d = len(first)
    A, Q = np.zeros((d, d)), first.copy()
    root = Q if closed_form else np.empty((d, d))
    states, work = np.zeros((len(paths), d)), np.empty((2, d))
    start = 0
    while start < len(times):
        # The times from `start` to `stop` have one transition.
        stop = start + 1
        if start:
            gap = times[start] - times[start - 1]
            transition(dynamics, 0.0, gap, A, Q)
            while stop < len(times) and times[stop] - times[stop - 1] == gap:
                stop += 1
        if closed_form:
            cholesky(Q)
            rank = d
        else:
            rank = covariance_root(Q, root)
        for i in range(d):
            if not Q[i, i] < math.inf:  # an overflow, which the caller finds in the paths
                A[i, i] = math.nan
        if d == 2:
            _advance(2, A, root, rank, loading, rng, states, work, paths, start, stop)
        elif d == 3:
            _advance(3, A, root, rank, loading, rng, states, work, paths, start, stop)
        else:
            _advance(d, A, root, rank, loading, rng, states, work, paths, start, stop)
        start = stop


@kernel(inline=True)
def _advance(
    d: int,
    A: np.ndarray,
    root: np.ndarray,
    rank: int,
    loading: np.ndarray,
    rng: np.random.Generator,
    states: np.ndarray,
    work: np.ndarray,
    paths: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Take every path through the times from `start` to `stop`. A constant `d` is unrolled."""
    A, root, loading = borrowed(A), borrowed(root), borrowed(loading)
    states, work, paths = borrowed(states), borrowed(work), borrowed(paths)
    for k in range(start, stop):
        for p in range(len(paths)):
            for j in range(d):
                work[0, j], work[1, j] = states[p, j], rng.standard_normal() if j < rank else 0.0
            value = 0.0
            for i in range(d):
                shock = carried = 0.0
                for j in range(d):
                    shock += root[i, j] * work[1, j]
                    carried += A[i, j] * work[0, j]
                states[p, i] = shock + carried
                if len(loading):
                    value += loading[i] * (shock + carried)
                else:
                    paths[p, k, i] += shock + carried
            paths[p, k, 0] += value
