"""Exact paths at given times, each term of a process by the quickest route open to it."""

import math

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import count
from beliefsim.simulator.kernels import checked_seed, generator, kernel

from ..linear.statespace import Component, markov_step, transition
from ..paths.process_path import Settled, separate
from .dense import Changes, check_size, covariances, evaluate, square_root, variances
from .embedding import fractional_on_grid, spacing, stationary_on_grid
from .process import GaussianProcess, checked_times

MOST_VALUES = 2 * 10**9
_STRETCH = 512
_FEW = 100  # times; up to this many, a matrix is as quick as a Fourier transform


def sample(process: GaussianProcess, times: ArrayLike, n: int, seed: int | None) -> np.ndarray:
    """See `GaussianProcess.sample`."""
    asked = checked_times(process, "times", times).ravel()
    n = count("n", n, most=MOST_VALUES // max(len(asked), 1))
    rng = generator(checked_seed(seed), "sample")
    if not n * len(asked):
        return np.empty((n, len(asked)))
    in_order = (asked[1:] > asked[:-1]).all()
    distinct, places = (asked, None) if in_order else np.unique(asked, return_inverse=True)

    form, others = separate(process)
    paths = Settled(form, rng, n).at(distinct)
    for component in form.components:
        if not component.settled:
            _add_component(component, distinct, rng, paths)
    for factor, term in others:
        paths += factor * (evaluate(term, "mean", distinct) + _centred(term, distinct, n, rng))
    return paths if places is None else paths[:, places]


def _add_component(
    component: Component, times: np.ndarray, rng: np.random.Generator, paths: np.ndarray
) -> None:
    system = component.system
    first = system.covariance_at(times[0])
    draws = rng.standard_normal((len(times), len(paths), system.dimension))
    if system.dimension == 1:
        _run_markov(system.decay, system.diffusion, first[0, 0], times, draws, paths)
    else:
        _run(system.blocks, tuple(range(system.dimension)), first, times, draws, paths)


def _centred(
    process: GaussianProcess, times: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """Zero-mean paths of a term with no state-space form."""
    step = spacing(times) if len(times) > _FEW else None
    variogram = process._variogram()
    if step and process.stationary:
        paths = stationary_on_grid(process, step, len(times), n, rng)
        if paths is not None:
            return paths
    if not (step and variogram):
        check_size(
            process, len(times), "Use fewer times, or an even grid if the process is built in"
        )
    if not variogram:
        return _dense(process, times, n, rng)
    if step:
        paths = fractional_on_grid(variogram, times[0], step, len(times), n, rng)
    else:
        changes = _dense(Changes(variogram, times[0]), np.append(0.0, times), n, rng)
        paths = changes[:, 1:] - changes[:, :1] * (times[0] > 0)
    paths += np.sqrt(variances(process, np.zeros(1))) * rng.standard_normal((n, 1))
    return paths


def _dense(
    process: GaussianProcess, times: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    root, order = square_root(process, covariances(process, times, times))
    paths = np.empty((n, len(times)))
    paths[:, order] = rng.standard_normal((n, root.shape[1])) @ root.T
    return paths


@kernel
def _run_markov(
    decay: float,
    diffusion: float,
    first: float,
    times: np.ndarray,
    draws: np.ndarray,
    paths: np.ndarray,
) -> None:
    """Add paths of a one-dimensional state, whose variance at the first time is `first`."""
    states, slopes, sds = np.zeros(len(paths)), np.empty(_STRETCH), np.empty(_STRETCH)
    for p in range(len(paths)):
        states[p] = math.sqrt(first) * draws[0, p, 0]
        paths[p, 0] += states[p]
    for start in range(1, len(times), _STRETCH):
        ends = times[start - 1 : start + _STRETCH]
        for k in range(len(ends) - 1):  # apart from the recursion, so that it vectorises
            slopes[k], variance = markov_step(decay, diffusion, ends[k + 1] - ends[k])
            sds[k] = math.sqrt(variance)
        for p in range(len(paths)):
            state, path, shocks = states[p], paths[p, start:], draws[start:, p, 0]
            for k in range(len(ends) - 1):
                state = slopes[k] * state + sds[k] * shocks[k]
                path[k] += state
            states[p] = state


@kernel
def _run(
    blocks: np.ndarray,
    axes: tuple[int, ...],
    first: np.ndarray,
    times: np.ndarray,
    draws: np.ndarray,
    paths: np.ndarray,
) -> None:
    """The same for a larger state. Each step's `draws` are overwritten with its states."""
    d = len(axes)
    A, Q = np.zeros((d, d)), first.copy()
    for k in range(len(times)):
        if k:
            transition(blocks, times[k] - times[k - 1], A, Q)
        for i in range(d):  # Q becomes its Cholesky factor
            for j in range(i + 1):
                rest = Q[i, j]
                for c in range(j):
                    rest -= Q[i, c] * Q[j, c]
                if i == j:
                    Q[i, i] = math.sqrt(max(rest, 0.0))
                else:
                    Q[i, j] = rest / Q[j, j] if Q[j, j] else 0.0
        for p in range(len(paths)):
            for i in range(d - 1, -1, -1):
                state = 0.0
                for j in range(i + 1):
                    state += Q[i, j] * draws[k, p, j]
                for j in range(d):
                    state += A[i, j] * draws[max(k - 1, 0), p, j]
                draws[k, p, i] = state
            paths[p, k] += draws[k, p, 0]
