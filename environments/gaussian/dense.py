"""Covariance matrices, for processes with no state-space form. See docs/methods/processes.md."""

import math

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import FINITE
from beliefsim.simulator.kernels import Pointer, kernel

from .law import GaussianLaw, fractional_covariance

#: The most distinct times for a process with no state-space form.
DENSE_LIMIT = 5_000

#: The share of a variance that is put down to rounding when times are drawn one after another.
ROUNDING = 1e-12
#: A correlation matrix that is further than this from positive semi-definite is really not.
INDEFINITE = 1e-8

_BATCH = 32
_BAND = 2**18  # entries of a matrix to evaluate at once, so that temporaries stay in the cache


def check_size(process: GaussianLaw, distinct_times: float, way_out: str) -> None:
    """Refuse more than `DENSE_LIMIT` distinct times."""
    if distinct_times > DENSE_LIMIT:
        raise ValueError(
            f"{process} has no state-space form, so it is limited to {DENSE_LIMIT:,} distinct "
            f"times, but this needs {distinct_times:,.0f}. {way_out}, or a process with no limit, "
            "such as Matern(2.5, length) for a smooth state or a sum of OrnsteinUhlenbeck "
            "processes for a long memory."
        )


def check_resolution(
    process: GaussianLaw, earliest: ArrayLike, latest: ArrayLike, count: ArrayLike
) -> None:
    """Refuse times so late that a fractional process's steps are lost to rounding."""
    for _, term in process._terms():
        if variogram := term._variogram():
            step = np.maximum(np.subtract(latest, earliest) / count, 1.0)
            if np.any(ROUNDING * (latest / step) ** variogram[1] > 1e-3):
                raise ValueError(
                    f"By time {np.max(latest):g}, the variance of {term} is so large that rounding "
                    "hides its steps. Count time from nearer the start, with a larger sigma0."
                )


def indefinite(process: GaussianLaw, evidence: str) -> ValueError:
    return ValueError(
        f"The covariance of {process} is not positive semi-definite: {evidence}. "
        "No process has such a covariance, so check its formula."
    )


def evaluate(process: GaussianLaw, method: str, *times: np.ndarray) -> np.ndarray:
    """A process's `mean` or `covariance`, checked, since it may be a user's."""
    name = f"{type(process).__name__}.{method}"
    try:
        values = getattr(process, method)(*times)
        values = np.broadcast_to(values, np.broadcast_shapes(*(t.shape for t in times)))
    except (TypeError, ValueError) as error:
        error.add_note(
            f"{name} is given arrays of times, and must broadcast over them: "
            "use np.exp, np.minimum and np.where in place of math.exp, min and if."
        )
        raise
    return FINITE.array(name, values)


def variances(process: GaussianLaw, times: np.ndarray) -> np.ndarray:
    """The variance at each time."""
    variance = evaluate(process, "covariance", times, times)
    if np.any(variance < 0):
        at = np.argmin(variance)
        raise indefinite(process, f"the variance at time {times[at]:g} is {variance[at]:.3g}")
    return variance


def covariances(process: GaussianLaw, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The matrix of covariances between two sets of times."""
    matrix = np.empty((len(rows), len(columns)))
    for band in bands(len(rows), len(columns)):
        matrix[band] = evaluate(process, "covariance", rows[band, None], columns[None, :])
    return matrix


def bands(rows: int, columns: int) -> list[slice]:
    """Slices that cut the rows of a matrix into pieces of modest size."""
    height = max(_BAND // max(columns, 1), 64)
    return [slice(start, start + height) for start in range(0, rows, height)]


def square_root(process: GaussianLaw, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(L, order), such that L @ L.T is `matrix` with its rows and columns in that order.

    L is lower triangular, with as many columns as the matrix has rank to rounding.
    """
    from scipy.linalg.lapack import dpstrf

    sd = np.sqrt(np.abs(matrix.diagonal()))
    sd[sd == 0] = sd.max() or 1.0
    correlation = matrix / sd / sd[:, None]
    if np.abs(correlation - correlation.T).max() > INDEFINITE:
        raise indefinite(process, "covariance(s, t) differs from covariance(t, s)")
    # Dividing by a pivot that is only a formula's rounding error magnifies it. Then stop sooner.
    for least_pivot in (1e-14, INDEFINITE / 10):
        packed, order, rank, _ = dpstrf(correlation.T, tol=least_pivot, lower=True)
        root, order = np.tril(packed[:, :rank]), order - 1
        rest = order[rank:]
        missed = correlation[np.ix_(rest, rest)] - root[rank:] @ root[rank:].T
        if np.abs(missed).max(initial=0) <= INDEFINITE:
            break
    else:
        raise indefinite(process, "some combination of these times has a negative variance")
    root *= sd[order, None]
    return root, order


class Changes(GaussianLaw):
    """θ(t) − θ(anchor) for fractional Brownian motion.

    Far from time 0, its covariances keep the small steps that θ's own lose to rounding.
    """

    def __init__(self, variogram: tuple[float, float], anchor: float) -> None:
        self.variogram, self.anchor = variogram, anchor

    def covariance(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        variance, power = self.variogram
        s, t = np.subtract(s, self.anchor), np.subtract(t, self.anchor)
        return variance * fractional_covariance(s, t, power)


class History:
    """One zero-mean path, drawn at each new time given all the times before.

    Its Cholesky factor grows a row at a time, by the same arithmetic however the times are batched.
    """

    def __init__(self, process: GaussianLaw, rng: np.random.Generator) -> None:
        self.process, self.rng = process, rng
        self.known: dict[float, float] = {}
        self._times, self._draws = np.empty((2, DENSE_LIMIT))
        self._drawn = 0
        self._factor = np.empty(0)  # the rows of a lower triangle, end to end

    def at(self, times: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(times, return_inverse=True)
        self._extend(np.array([time for time in distinct.tolist() if time not in self.known]))
        return np.array([self.known[time] for time in distinct.tolist()])[places]

    def expected(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance at each time, with no draw.

        They are given the states up to the last drawn at or before that time, so that it does not
        matter how far the path has been drawn since.
        """
        distinct, places = np.unique(times, return_inverse=True)
        means = np.array([self.known.get(time, math.nan) for time in distinct.tolist()])
        left, unknown = np.zeros(len(distinct)), np.flatnonzero(np.isnan(means))
        earliest_from = np.minimum.accumulate(self._times[: len(self.known)][::-1])[::-1]
        for start in range(0, len(unknown), _BATCH):
            which = unknown[start : start + _BATCH]
            counts = earliest_from.searchsorted(distinct[which], "right")
            rows = covariances(self.process, distinct[which], self._times[: counts.max()])
            means[which], explained = _forecast(self._factor, rows, counts, self._draws)
            left[which] = variances(self.process, distinct[which]) - explained
        return means[places], np.maximum(left, 0)[places]

    def _extend(self, times: np.ndarray) -> None:
        check_size(self.process, len(self.known) + len(times), "Ask for the state at fewer times")
        for start in range(0, len(times), _BATCH):
            self._add(times[start : start + _BATCH])

    def _add(self, times: np.ndarray) -> None:
        old, new = len(self.known), len(self.known) + len(times)
        self._times[old:new] = times
        check_resolution(self.process, self._times[:new].min(), self._times[:new].max(), new)
        if new > self._drawn:
            self._draws[self._drawn : new] = self.rng.standard_normal(new - self._drawn)
            self._drawn = new
        if len(self._factor) < new * (new + 1) // 2:
            room = min(2 * new, DENSE_LIMIT)
            self._factor, rows = np.empty(room * (room + 1) // 2), self._factor
            self._factor[: len(rows)] = rows
        rows = covariances(self.process, times, self._times[:new])
        mirrored = evaluate(self.process, "covariance", self._times[:1], times)
        if not np.allclose(rows[:, 0], mirrored, rtol=0, atol=INDEFINITE * np.abs(rows).max()):
            raise indefinite(self.process, "covariance(s, t) differs from covariance(t, s)")
        values = np.empty(len(times))
        done = _grow(self._factor, old, rows, self._draws, values)
        if done < len(times):
            evidence = f"given the earlier times, the variance at {times[done]:g} is negative"
            raise indefinite(self.process, evidence)
        self.known.update(zip(times.tolist(), values.tolist(), strict=True))


@kernel(fastmath={"reassoc", "contract"})
def dot(a: Pointer, b: Pointer, count: int) -> float:
    """The dot product of the first `count` items of two arrays or pointers."""
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@kernel
def _grow(
    factor: np.ndarray, old: int, rows: np.ndarray, draws: np.ndarray, values: np.ndarray
) -> int:
    """Add `rows` of covariances to `factor`, and fill `values`. Returns how many were possible."""
    for j in range(old + len(rows)):
        pivot = factor[j * (j + 1) // 2 :]
        if j >= old:
            row = rows[j - old]
            left = row[j] * (1 + ROUNDING) - dot(row, row, j)
            if not left >= 0:
                return j - old
            row[j] = math.sqrt(left)
            for k in range(j + 1):
                pivot[k] = row[k]
            values[j - old] = dot(row, draws, j + 1)
        _eliminate(pivot, j, rows[max(j + 1 - old, 0) :])
    return len(rows)


@kernel
def _forecast(
    factor: np.ndarray, rows: np.ndarray, counts: np.ndarray, draws: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of covariances: the mean given `counts` draws, and the variance they explain."""
    for j in range(rows.shape[1]):
        _eliminate(factor[j * (j + 1) // 2 :], j, rows)
    means, explained = np.empty(len(rows)), np.empty(len(rows))
    for i in range(len(rows)):
        means[i], explained[i] = dot(rows[i], draws, counts[i]), dot(rows[i], rows[i], counts[i])
    return means, explained


@kernel(inline=True)
def _eliminate(pivot: np.ndarray, j: int, rows: np.ndarray) -> None:
    """Step j of forward substitution, where `pivot` is the factor's row j."""
    for i in range(len(rows)):
        covariance = rows[i, j] - dot(rows[i], pivot, j)
        rows[i, j] = covariance / pivot[j] if covariance else 0.0
