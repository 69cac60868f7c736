"""What every law of decisions offers, and what the laws of a single diffusion share.

A diffusion supplies the `flux` q(t)/t of docs/methods/first-passage.md, and `edges` that say where
it is smooth. Densities at any spread of drifts, and all integrals, follow from those here.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from beliefsim.simulator.kernels import kernel, log, pick

from .quadrature import Nodes, gauss_nodes, log_sums

# The rows of a table with a column for each trial, in natural units. DURATION is the unit of time.
DURATION, START, DRIFT, DRIFT_SD, DRIFT_SIGN = range(5)
# A table of points has a column for each time asked about, and this in place of DRIFT_SIGN.
TIME = 4

#: A factor under an integral, given rows of times and the interval that each row belongs to.
Weight = Callable[[np.ndarray, np.ndarray], np.ndarray]

_CHUNK = 2**13  # the most pieces of intervals that are held at once


class Law(ABC):
    """When and on which side each trial's decision ends. Times are in the user's units.

    The arrays given to a method have a row for each question, with its `side` and `trial`.
    """

    @abstractmethod
    def log_density(self, t: np.ndarray, side: np.ndarray, trial: np.ndarray) -> np.ndarray:
        """The log-density at a row of times for each question."""

    @abstractmethod
    def log_mass(
        self,
        low: np.ndarray,
        high: np.ndarray,
        side: np.ndarray,
        trial: np.ndarray,
        weight: Weight | None = None,
    ) -> np.ndarray:
        """The log of the chance of ending after `low` and by `high`, each time with its weight."""

    @abstractmethod
    def latest(self, trial: np.ndarray) -> np.ndarray:
        """A time by which all but a negligible share of decisions have ended."""


class Diffusion(Law):
    """Evidence from one start in each trial, at a drift that is fixed or normal."""

    def __init__(self, table: np.ndarray, height: float | np.ndarray = 1.0) -> None:
        self.table = table
        #: Whether each trial starts on or outside the boundary, and so decides at once.
        self.outside = abs(table[START]) >= height

    @abstractmethod
    def flux(
        self, points: np.ndarray, side: np.ndarray, trial: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """At each point, log q(t)/t and the distance moved. A question's points lie together."""

    @property
    @abstractmethod
    def edges(self) -> np.ndarray:
        """Natural times from 0, between which the density of every trial is smooth."""

    @cached_property
    def fastest(self) -> float:
        """The largest size of drift that matters."""
        return float((abs(self.table[DRIFT]) + 6 * self.table[DRIFT_SD]).max())

    def log_density(self, t: np.ndarray, side: np.ndarray, trial: np.ndarray) -> np.ndarray:
        points = _points(self.table, t, side, trial)
        flux, moved = self.flux(points, side, trial)
        logs = _girsanov(points, flux, moved)
        if np.count_nonzero(self.table[DRIFT_SIGN]):
            sign = (self.table[DRIFT_SIGN, trial] * (2 * side - 1)).repeat(t.shape[1])
            logs += _log_sign_factor(points, moved, sign)
        return logs.reshape(t.shape)

    def log_mass(
        self,
        low: np.ndarray,
        high: np.ndarray,
        side: np.ndarray,
        trial: np.ndarray,
        weight: Weight | None = None,
    ) -> np.ndarray:
        logs = self.log_integral(low, high, side, trial, weight)
        sudden = self.sudden_ends(low, high, side, trial)
        if sudden is None:
            return logs
        time, mass = sudden
        mass = mass * ((low < time) & (time <= high))
        if weight is not None:
            mass = mass * weight(time[:, None], np.arange(len(low)))[:, 0]
        with np.errstate(divide="ignore"):
            return np.logaddexp(logs, np.log(np.maximum(mass, 0)))

    def log_integral(
        self,
        low: np.ndarray,
        high: np.ndarray,
        side: np.ndarray,
        trial: np.ndarray,
        weight: Weight | None = None,
    ) -> np.ndarray:
        """`log_mass`, but for decisions that end all at one time, and so have no density."""
        logs, size = np.empty(len(low)), _CHUNK // len(self.edges) + 1
        for first in range(0, len(low), size):
            part = slice(first, first + size)
            interval, times, weights = self.nodes(low[part], high[part], trial[part])
            question = first + interval
            if weight is not None:
                weights *= weight(times, question)
            density = self.log_density(times, side[question], trial[question])
            logs[part] = log_sums(interval, density, weights, len(logs[part]))
        return logs

    def nodes(self, low: np.ndarray, high: np.ndarray, trial: np.ndarray) -> Nodes:
        fresh = np.ones(len(low), dtype=bool)
        return Nodes(*gauss_nodes(low, high, self.edges, self.table[DURATION][trial], fresh))

    def sudden_ends(
        self, low: np.ndarray, high: np.ndarray, side: np.ndarray, trial: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The one time at which many of a trial's decisions end, and their mass on `side`."""
        if not np.count_nonzero(self.outside):
            return None
        at_once = self.outside[trial] & ((self.table[START, trial] > 0) == side)
        return np.zeros(len(trial)), at_once.astype(float)

    def latest(self, trial: np.ndarray) -> np.ndarray:
        return self.edges[-1] * self.table[DURATION, trial]


def distinct(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The first trial with each distinct set of values, and for every trial which set it has."""
    codes = np.zeros(len(columns[0]), dtype=np.int64)
    first = codes[:1]
    for column in columns:
        if np.count_nonzero(column != column[0]):
            if len(first) > 1:
                column = codes * len(codes) + np.unique(column, return_inverse=True)[1]
            _, first, codes = np.unique(column, return_index=True, return_inverse=True)
    return first, codes


def by_kind(kind: np.ndarray, points_each: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each kind that some question has, with the places of those questions' points."""
    order = np.argsort(kind, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(kind[order])) + 1):
        if len(rows):
            yield int(kind[rows[0]]), (rows[:, None] * points_each + np.arange(points_each)).ravel()


@kernel
def _points(table: np.ndarray, t: np.ndarray, side: np.ndarray, trial: np.ndarray) -> np.ndarray:
    """A column for each time, in natural units, and mirrored so that its side is the upper one."""
    rows, columns = t.shape
    points = np.empty((5, rows * columns))
    for i in range(rows):
        sign, own = 2.0 * side[i] - 1, trial[i]
        duration, drift_sd = table[DURATION, own], table[DRIFT_SD, own]
        start, drift, rate = sign * table[START, own], sign * table[DRIFT, own], 1 / duration
        for j in range(columns):
            k = i * columns + j
            points[DURATION, k], points[START, k], points[DRIFT, k] = duration, start, drift
            points[DRIFT_SD, k], points[TIME, k] = drift_sd, min(t[i, j] * rate, 1e60)
    return points


@kernel
def _girsanov(points: np.ndarray, flux: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """The log-density: the flux, times the density of free evidence having moved so far."""
    times, drifts, spreads = points[TIME], points[DRIFT], points[DRIFT_SD]
    durations, logs = points[DURATION], np.empty(len(flux))
    for i in range(len(logs)):
        t = max(times[i], 1e-60)
        variance, miss = t + (spreads[i] * t) ** 2, moved[i] - drifts[i] * t
        free = -miss * miss / (2 * variance) - log(math.sqrt(2 * math.pi * variance) * durations[i])
        logs[i] = pick(times[i] > 1e-60, flux[i] + free, -math.inf)
    return logs


def _log_sign_factor(points: np.ndarray, moved: np.ndarray, sign: np.ndarray) -> np.ndarray:
    """By Bayes's rule: the chance of the drift's sign given the path, over its chance before."""
    from scipy.special import log_ndtr

    drift, spread, t = points[DRIFT], points[DRIFT_SD], np.maximum(points[TIME], 0)
    after = (drift / spread + spread * moved) / np.sqrt(1 + spread**2 * t)
    return log_ndtr(sign * after) - log_ndtr(sign * drift / spread)
