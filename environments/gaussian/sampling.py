"""Exact paths at given times, each term of a process by the quickest route open to it."""

import numpy as np

from ..linear.draws import sample_system
from .dense import Changes, check_size, covariances, evaluate, square_root, variances
from .embedding import fractional_on_grid, spacing, stationary_on_grid
from .law import GaussianLaw, separate

_FEW = 100  # times; up to this many, a matrix is as quick as a Fourier transform


def sample(process: GaussianLaw, times: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """`n` paths at sorted, distinct times."""
    if not n * len(times):
        return np.empty((n, len(times)))
    space, others = separate(process)
    paths = sample_system(space, times, n, rng)
    for factor, term in others:
        paths += factor * (evaluate(term, "mean", times) + _centred(term, times, n, rng))
    return paths


def _centred(
    process: GaussianLaw, times: np.ndarray, n: int, rng: np.random.Generator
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


def _dense(process: GaussianLaw, times: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    root, order = square_root(process, covariances(process, times, times))
    paths = np.empty((n, len(times)))
    paths[:, order] = rng.standard_normal((n, root.shape[1])) @ root.T
    return paths
