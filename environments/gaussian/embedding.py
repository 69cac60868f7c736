"""Paths on long, even grids, by skew-circulant embedding. See docs/methods/processes.md."""

import numpy as np

from .dense import DENSE_LIMIT, evaluate
from .law import GaussianLaw, fractional_covariance

_NEGLIGIBLE = 1e-12  # the share of the variance that negative eigenvalues, or a low rank, may miss
_LONGEST_EMBEDDING = 2**23
_MOST_RANK = 64


def spacing(times: np.ndarray) -> float | None:
    """The step of sorted times that are evenly spaced, to rounding; otherwise `None`."""
    step = (times[-1] - times[0]) / (len(times) - 1)
    slack = min(4 * np.spacing(max(-times[0], times[-1])), step / 100)
    misses = np.linspace(times[0], times[-1], len(times))
    misses -= times
    return float(step) if max(misses.max(), -misses.min()) <= slack else None


def stationary_on_grid(
    process: GaussianLaw, step: float, size: int, n: int, rng: np.random.Generator
) -> np.ndarray | None:
    """`n` zero-mean paths, or `None` if no embedding of a reasonable length is valid."""
    from scipy.fft import next_fast_len

    length = next_fast_len(size, real=True)
    longest = 8 * length if size <= DENSE_LIMIT else max(2 * length, _LONGEST_EMBEDDING)
    while length <= longest:
        lags = evaluate(process, "covariance", np.zeros(1), step * np.arange(length + 1))
        if (paths := _synthesise(lags, n, rng)) is not None:
            return paths[:, :size]
        if (
            size > DENSE_LIMIT
            and length < 2 * size
            and (root := _low_rank(lags[:size])) is not None
        ):
            return rng.standard_normal((n, len(root))) @ root
        length *= 2
    return None


def fractional_on_grid(
    variogram: tuple[float, float],
    start: float,
    step: float,
    size: int,
    n: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """`n` paths of θ(t) − θ(0) for fractional Brownian motion, at start, start + step, …"""
    from scipy.fft import next_fast_len

    variance, power = variogram
    offset = start / step
    # A grid that would have reached time 0 soon enough is simply begun there.
    lead = round(offset) if offset < size and abs(offset - round(offset)) <= 1e-12 * offset else 0
    steps = lead + size - 1
    lags = _step_covariances(power, next_fast_len(steps, real=True) + 1)
    changes = _synthesise(lags, n, rng)
    assert changes is not None, "the spectrum of fractional steps is never negative"
    changes = changes[:, :steps]
    paths = np.zeros((n, steps + 1))
    np.cumsum(changes, axis=1, out=paths[:, 1:])
    if offset and not lead:
        paths += _first_values(power, offset, lags[:steps], changes, rng)[:, None]
    return paths[:, lead:] * np.sqrt(variance * step**power)


def _synthesise(lags: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray | None:
    """Paths with the covariances `lags`, bar the last; `None` if their spectrum is negative.

    A path is a random constant plus sinusoids at the frequencies (k + ½)·π / size.
    """
    from scipy.fft import dct

    size, constant = len(lags) - 1, max(lags[-1], 0)
    spectrum = dct(lags[:-1] - constant, type=3, overwrite_x=True)
    if -np.minimum(spectrum, 0).mean() > _NEGLIGIBLE * lags[0]:
        return None
    waves = rng.standard_normal((2, n, size))
    waves *= np.sqrt(np.maximum(spectrum, 0) / (4 * size))
    cosines, sines = dct(waves, type=2, overwrite_x=True)
    cosines[:, 1:] += sines[:, :0:-1]  # read backwards, a cosine series is a sine series
    cosines += np.sqrt(constant) * rng.standard_normal((n, 1))
    return cosines


def _low_rank(lags: np.ndarray) -> np.ndarray | None:
    """R such that R.T @ R is the Toeplitz matrix of `lags`, if a few rows are enough.

    They are for a smooth process on a grid that is short beside its length scale.
    """
    root, left = np.empty((_MOST_RANK, len(lags))), np.full(len(lags), lags[0])
    for rank in range(_MOST_RANK):
        pivot = np.argmax(left)
        if np.abs(left).max() <= _NEGLIGIBLE * lags[0]:
            return root[:rank]
        if left[pivot] <= 0:
            break
        column = lags[np.abs(np.arange(len(lags)) - pivot)]
        root[rank] = (column - root[:rank, pivot] @ root[:rank]) / np.sqrt(left[pivot])
        left -= root[rank] ** 2
    return None


def _step_covariances(power: float, count: int) -> np.ndarray:
    """((k + 1)ᵖ − 2kᵖ + |k − 1|ᵖ) / 2 for k below `count`: covariances of unit steps, k apart.

    That difference cancels for large k, where its binomial series in 1/k² does not.
    """
    from scipy.special import binom

    lags = np.arange(count, dtype=float)
    near = lags[:8]
    near[:] = ((near + 1) ** power - 2 * near**power + np.abs(near - 1) ** power) / 2
    for k, terms in ((lags[8:10_000], 9), (lags[10_000:], 2)):
        k[:] = k ** (power - 2) * np.polyval(binom(power, 2 * np.arange(terms, 0, -1)), 1 / (k * k))
    return lags


def _first_values(
    power: float, start: float, lags: np.ndarray, changes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """θ(start) − θ(0) for each path, given its later unit `changes`."""
    from scipy.fft import irfft, rfft
    from scipy.signal import fftconvolve
    from scipy.sparse.linalg import LinearOperator, cg

    size = len(lags)
    cross = -np.diff(fractional_covariance(-start, np.arange(size + 1.0), power))
    # The circulant matrix nearest to the Toeplitz one is the preconditioner.
    nearest = 2 * rfft(lags * (1 - np.arange(size) / size)).real - lags[0]
    row = np.concatenate([lags[:0:-1], lags])
    matrix = LinearOperator((size, size), lambda x: fftconvolve(row, x, "valid"), dtype=float)
    inverse = LinearOperator((size, size), lambda x: irfft(rfft(x) / nearest, size), dtype=float)
    weights, unfinished = cg(matrix, cross, rtol=1e-10, maxiter=500, M=inverse)
    if unfinished:
        raise ValueError("This grid could not be tied to time 0. Start it at 0.")
    left = max(start**power - cross @ weights, 0)
    return changes @ weights + np.sqrt(left) * rng.standard_normal(len(changes))
