"""Exact paths of a linear system at sorted times, drawn one transition after another."""

import math

import numpy as np

from beliefsim.simulator.kernels import kernel

from .components import Component
from .kalman import cholesky, covariance_root
from .statespace import StateSpace, unbundled
from .transitions import MARKOV, ROTATION, TREND, markov_step, phase, same_transition, transition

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
        waves = [part for part in parts if part.kind == ROTATION]
        self.waves = np.array([(w.rate, w.span, w.initial[0, 0]) for w in waves]).reshape(-1, 3)
        self.amplitudes = np.sqrt(self.waves[:, 2:]) * rng.standard_normal((n, len(waves), 2))
        turning = [k for k, part in enumerate(settled) if part.kind == ROTATION]
        for wave, k in enumerate(turning):
            self.origins[k] = self.amplitudes[:, wave]
        self._line = None if waves else (self.heights.item(0), self.slopes.item(0))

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
    alone = StateSpace([part])
    if part.kind == MARKOV:
        draws = rng.standard_normal((len(times), len(paths)))
        start = 0.0 if part.stationary else times[0]
        _run_markov(part.rate, part.noise, part.initial.item(), start, times, draws, paths)
        return
    first = alone.covariance_at(times[0])
    loading = np.empty(0) if loading is None else loading
    _run(alone.dynamics, part.has_closed_form, first, loading, times, rng, paths)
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
    A, Q, pivoted = np.zeros((d, d)), first.copy(), np.empty((d, d))
    root = Q if closed_form else pivoted
    states, draws, old = np.zeros((len(paths), d)), np.empty(d), np.empty(d)
    rank, start, stop = d, math.nan, math.nan
    for k in range(len(times)):
        if k == 0 or not same_transition(dynamics, times[k - 1], times[k], start, stop):
            if k:
                start, stop = times[k - 1], times[k]
                transition(dynamics, start, stop, A, Q)
            if closed_form:
                cholesky(Q)
            else:
                rank = covariance_root(Q, pivoted)
                if not abs(Q[0, 0]) < math.inf:
                    A[0, 0] = math.nan
        for p in range(len(paths)):
            for j in range(rank):
                draws[j] = rng.standard_normal()
            for i in range(d):
                old[i] = states[p, i]
            for i in range(d):
                state = 0.0
                for j in range(rank):
                    state += root[i, j] * draws[j]
                for j in range(d):
                    state += A[i, j] * old[j]
                states[p, i] = state
                if len(loading):
                    paths[p, k, 0] += loading[i] * state
                else:
                    paths[p, k, i] += state
