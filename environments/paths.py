"""Paths of processes, as the simulator reads them: a sum of independent pieces, plus shocks."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import Protocol

import numpy as np

from beliefsim.simulator.checks import FINITE, NON_NEGATIVE
from beliefsim.simulator.environment import StatePath
from beliefsim.simulator.kernels import kernel
from beliefsim.simulator.randomness import generator

from .dense import DENSE_LIMIT, Changes, History, bands, check_size, evaluate, variances
from .process import GaussianProcess, Scaled, Sum
from .statespace import ROTATION, TREND, Form, merged, phase
from .tree import Tree


class Piece(Protocol):
    """A term of a path. Its two methods agree bit for bit."""

    def at(self, times: np.ndarray, threads: int = 1) -> np.ndarray: ...
    def at_one(self, time: float) -> float: ...


class ShockablePath(StatePath):
    """A path on which shocks fade as those of `process` do."""

    def __init__(self, process: GaussianProcess) -> None:
        self.process = process
        self.capacity = None if process.state_space else DENSE_LIMIT
        self._shocks = np.empty((2, 0, 1))  # their times and their sizes, as columns
        self._first_shock = math.inf

    @abstractmethod
    def unshocked(self, times: np.ndarray, threads: int) -> np.ndarray:
        """A new array of the state at `times`, had there been no shocks."""

    @abstractmethod
    def unshocked_one(self, time: float) -> float:
        """The same for one time."""

    def at(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        times = np.require(times, float, "CW")  # one layout, so that kernels compile once
        values = self.unshocked(times, threads)
        if self._first_shock < math.inf:
            for band in bands(len(times), self._shocks.shape[1]):
                values[band] += self._aftermath(times[band])
        return values

    def at_one(self, time: float) -> float:
        value = self.unshocked_one(float(time))
        if time >= self._first_shock:
            value += self._aftermath(np.array([time], float)).item()
        return value

    def shock(self, time: float, size: float) -> None:
        time = NON_NEGATIVE.number("A shock's time", time)
        size = FINITE.number("A shock's size", size)
        self._shocks = np.append(self._shocks, [[[time]], [[size]]], axis=1)
        self._first_shock = min(self._first_shock, time)

    def check_horizon(self, until: float, distinct_times: float) -> None:
        if self.capacity is not None:
            way_out = "Use a shorter run, or one schedule for all agents such as Every(1)"
            check_size(self.process, distinct_times, way_out)

    def _aftermath(self, times: np.ndarray) -> np.ndarray:
        starts, sizes = self._shocks
        left = sizes * self.process.impulse_response(starts, np.maximum(times, starts))
        # Unlike a sum, a running total adds in one order whatever the shape.
        return np.add.accumulate(left * (times >= starts))[-1]


class ProcessPath(ShockablePath):
    """The path of `process` that the seed and the labels pick. Nothing is drawn until it is read."""

    def __init__(self, process: GaussianProcess, seed: int, *labels: str) -> None:
        super().__init__(process)
        self._stream = (seed, *labels)

    def unshocked(self, times: np.ndarray, threads: int) -> np.ndarray:
        height, slope, pieces = self._drawn
        values = height + slope * times
        for piece in pieces:
            values += piece.at(times, threads)
        return values

    def unshocked_one(self, time: float) -> float:
        height, slope, pieces = self._drawn
        value = height + slope * time
        for piece in pieces:
            value += piece.at_one(time)
        return value

    @cached_property
    def _drawn(self) -> tuple[float, float, list[Piece]]:
        """The path as height + slope·t + pieces."""
        form, others = separate(self.process)
        rng = generator(*self._stream)
        height, slope, pieces = draw_settled(form, rng)
        pieces += [Tree(c, rng) for c in form.components if not c.settled]
        for k, (factor, term) in enumerate(others):
            pieces.append(_DensePiece(factor, term, generator(*self._stream, k)))
        return height, slope, pieces


def separate(process: GaussianProcess) -> tuple[Form, list[tuple[float, GaussianProcess]]]:
    """One form for all the terms that have one, and the other terms with their factors."""
    terms = process._terms()
    form = Sum(tuple(Scaled(f, term) for f, term in terms if term.state_space))._form()
    assert form is not None
    others = [(f, term) for f, term in terms if not term.state_space]
    return form._replace(components=tuple(merged(form.components))), others


def draw_settled(form: Form, rng: np.random.Generator) -> tuple[float, float, list[Piece]]:
    """One path of the mean and the components without shocks, as height + slope·t + pieces."""
    height, slope, waves = float(form.level), float(form.drift), []
    for c in (c for c in form.components if c.settled):
        first, second = (math.sqrt(c.variance) * rng.standard_normal(2)).tolist()
        if c.kind == ROTATION:
            waves.append((c.rate, c.period, first, second))
        elif c.kind == TREND:
            slope += first
        else:
            height += first
    return height, slope, [_Waves(np.array(waves))] if waves else []


class _DensePiece:
    """A multiple of a process with no state-space form."""

    def __init__(self, factor: float, process: GaussianProcess, rng: np.random.Generator) -> None:
        self.factor, self.process = factor, process
        self.history = History(process, rng)
        self.known: dict[float, float] = {}

    def at_one(self, time: float) -> float:
        if time not in self.known:
            self.known[time] = self.at(np.array([time])).item()
        return self.known[time]

    def at(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        return self.factor * (evaluate(self.process, "mean", times) + self.history.at(times))


class _Waves:
    """A sum of sinusoids. A row holds the harmonic, the period and the two amplitudes."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows

    def at_one(self, time: float) -> float:
        return _wave(self.rows, time)

    def at(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        return _waves(self.rows, times)


@kernel
def _wave(rows: np.ndarray, time: float) -> float:
    total = 0.0
    for k in range(len(rows)):
        angle = rows[k, 0] * phase(time, rows[k, 1])
        total += rows[k, 2] * math.cos(angle) + rows[k, 3] * math.sin(angle)
    return total


@kernel
def _waves(rows: np.ndarray, times: np.ndarray) -> np.ndarray:
    values = np.empty(len(times))
    for i in range(len(times)):
        values[i] = _wave(rows, times[i])
    return values
