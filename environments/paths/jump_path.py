"""Paths of processes that jump. Each term is a function of how many events it has had."""

import bisect
import math
from abc import ABC, abstractmethod

import numpy as np

from beliefsim.simulator.checks import FINITE, NON_NEGATIVE
from beliefsim.simulator.kernels import Word, generator, kernel, normal_pair, one_layout
from beliefsim.simulator.truth import StatePath

from ..gaussian.process import shock_rate
from ..jumps.built_in import ChangePoints, Jumps, Regimes
from ..jumps.process import JumpProcess, JumpTerm
from ..linear.components import Component
from .events import Chain, Events
from .process_path import ProcessPath
from .tree import Tree

_NEVER = np.iinfo(np.int64).max


class JumpPath(StatePath):
    """The path that the seed and the labels pick. Its Gaussian terms are as they would be alone."""

    def __init__(self, process: JumpProcess, seed: int, *labels: str) -> None:
        self.process = process
        self._base = None if process.base is None else ProcessPath(process.base, seed, *labels)
        self.capacity = self._base.capacity if self._base else None
        self._terms = [
            _term_path(term, generator(seed, *labels, "jumps", k))
            for k, term in enumerate(process.jumps)
        ]

    def at(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        times = one_layout(times)
        values = self._base.at(times, threads) if self._base else np.zeros(len(times))
        return self._with_jumps(times, values)

    def at_one(self, time: float) -> float:
        value = self._base.at_one(time) if self._base else 0.0
        for term in self._terms:
            value += term.at_one(float(time))
        return value

    def expected(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The state's mean and variance at each time, given the states drawn so far."""
        times = one_layout(times)
        means, variances = self._base.expected(times) if self._base else np.zeros((2, len(times)))
        return self._with_jumps(times, means), variances

    def shock(self, time: float, size: float) -> None:
        """The terms share it by the variance of their own shocks, and it lasts as theirs do."""
        time = NON_NEGATIVE.number("A shock's time", time)
        size = FINITE.number("A shock's size", size)
        paths: list[_TermPath | ProcessPath] = list(self._terms)
        rates = [shock_rate(term.gaussian) for term in self.process.jumps]
        if self._base:
            paths.append(self._base)
            rates.append(shock_rate(self._base.process))
        if not any(rates):
            rates[-1] = 1.0
        for path, rate in zip(paths, rates, strict=True):
            if rate:
                path.shock(time, size * (rate / sum(rates)))

    def check_horizon(self, until: float, distinct_times: float) -> None:
        if self._base:
            self._base.check_horizon(until, distinct_times)
        if until < math.inf:
            for term in self.process.jumps:
                term.check_reach(until)

    def _with_jumps(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        if len(times):
            in_order = (times[1:] >= times[:-1]).all()
            order = slice(None) if in_order else np.argsort(times)
            for term in self._terms:
                values[order] += term.at(times[order])
        return values


class _TermPath(ABC):
    """One term's path, and its share of the shocks."""

    def __init__(self, term: JumpTerm, rng: np.random.Generator) -> None:
        self.term, self.rate, self.events = term, term.event_rate, Events(rng)
        # The events around the time last asked for, on the events' clock, and what holds between.
        self._last, self._next, self._count, self._value = 0.0, 0.0, 0, 0.0
        # For each shock: its time, the sum of those in force then, and the event that ends it.
        self._shock_times: list[float] = []
        self._shock_sums: list[float] = []
        self._shock_ends: list[int] = []

    @abstractmethod
    def values(self, counts: np.ndarray) -> np.ndarray:
        """The state after each of these sorted, distinct numbers of events."""

    @abstractmethod
    def replaced_at(self, count: int) -> int:
        """The number of the next event that replaces the state, and so ends a shock."""

    def at(self, times: np.ndarray) -> np.ndarray:
        """The state at sorted times."""
        self._check(times[0], times[-1])
        counts = self.events.counts(self.rate * times)
        starts = np.append(0, 1 + np.flatnonzero(counts[1:] != counts[:-1]))
        values = np.repeat(self.values(counts[starts]), np.diff(starts, append=len(counts)))
        first, stop = (bisect.bisect_right(self._shock_times, time) for time in times[[0, -1]])
        if stop:
            near = slice(max(first - 1, 0), stop)
            latest = np.searchsorted(self._shock_times[near], times, "right") - 1
            lasts = (latest >= 0) & (counts < np.take(self._shock_ends[near], latest))
            values += np.take(self._shock_sums[near], latest) * lasts
        return values

    def at_one(self, time: float) -> float:
        self._move_to(time)
        return self._value + self._shocks_left(time)

    def shock(self, time: float, size: float) -> None:
        self._move_to(time)
        total, end = size + self._shocks_left(time), self.replaced_at(self._count)
        place = bisect.bisect_right(self._shock_times, time)
        for later in range(place, len(self._shock_times)):
            if self._shock_ends[later] == end:
                self._shock_sums[later] += size
        self._shock_times.insert(place, time)
        self._shock_sums.insert(place, total)
        self._shock_ends.insert(place, end)

    def _move_to(self, time: float) -> None:
        if not self._last <= self.rate * time < self._next:
            self._check(time, time)
            self._count, self._last, self._next = self.events.around(self.rate * time)
            self._value = self.values(np.array([self._count])).item()

    def _shocks_left(self, time: float) -> float:
        latest = bisect.bisect_right(self._shock_times, time) - 1
        lasts = latest >= 0 and self._count < self._shock_ends[latest]
        return self._shock_sums[latest] if lasts else 0.0

    def _check(self, earliest: float, latest: float) -> None:
        for time in earliest, latest:
            NON_NEGATIVE.number("A time", time)
        self.term.check_reach(latest)


class _ChangePointsPath(_TermPath):
    def __init__(self, term: ChangePoints, rng: np.random.Generator) -> None:
        super().__init__(term, rng)
        self.level, self.sd, self.key = term.level, term.sigma0, rng.integers(2**64, dtype=Word)

    def values(self, counts: np.ndarray) -> np.ndarray:
        return self.level + self.sd * _normals(self.key, counts)

    def replaced_at(self, count: int) -> int:
        return count + 1


class _JumpsPath(_TermPath):
    """The sum of n normal jumps is a Brownian motion at the time n."""

    def __init__(self, term: Jumps, rng: np.random.Generator) -> None:
        super().__init__(term, rng)
        self.size, self.walk = term.size, Tree(Component.markov(0, diffusion=1), rng)

    def values(self, counts: np.ndarray) -> np.ndarray:
        return self.size * self.walk.at(counts.astype(float))

    def replaced_at(self, count: int) -> int:
        return _NEVER


class _RegimesPath(_TermPath):
    def __init__(self, term: Regimes, rng: np.random.Generator) -> None:
        super().__init__(term, rng)
        self.levels, self.chain = np.array(term.levels), Chain(term.shares, term.powers, rng)
        self.can_leave = np.any(term.rates, axis=1)
        self._stay = range(0)  # the events, last looked for, that left the regime as it was

    def values(self, counts: np.ndarray) -> np.ndarray:
        return self.levels[self.chain.regimes(counts)]

    def replaced_at(self, count: int) -> int:
        if count not in self._stay:
            regime, start, length = self.chain.regimes(np.array([count])).item(), count, 16
            if not self.can_leave[regime]:
                return _NEVER
            while not (moved := self.chain.regimes(start + np.arange(length)) != regime).any():
                start, length = start + length, min(2 * length, 2**20)
            self._stay = range(count, start + int(moved.argmax()))
        return self._stay.stop


def _term_path(term: JumpTerm, rng: np.random.Generator) -> _TermPath:
    if isinstance(term, ChangePoints):
        return _ChangePointsPath(term, rng)
    if isinstance(term, Jumps):
        return _JumpsPath(term, rng)
    if isinstance(term, Regimes):
        return _RegimesPath(term, rng)
    raise TypeError(f"{term} has no path. For a truth of your own, subclass StatePath.")


@kernel
def _normals(key: Word, counts: np.ndarray) -> np.ndarray:
    draws = np.empty(len(counts))
    for i in range(len(counts)):
        draws[i] = normal_pair(key, Word(counts[i]), Word(0))[0]
    return draws
