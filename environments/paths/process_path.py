"""Paths of processes, as the simulator reads them: a sum of independent pieces, plus shocks."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import Protocol

import numpy as np

from beliefsim.simulator.checks import FINITE, NON_NEGATIVE
from beliefsim.simulator.kernels import generator, kernel
from beliefsim.simulator.truth import StatePath

from ..gaussian.dense import DENSE_LIMIT, History, bands, check_size, evaluate
from ..gaussian.process import GaussianProcess, Scaled, Sum
from ..linear.statespace import ROTATION, TREND, Form, merged, phase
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
        times = np.require(times, float, ["C", "W"])  # one layout, so kernels compile once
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
    """The path that the seed and the labels pick. Nothing is drawn until it is read."""

    def __init__(self, process: GaussianProcess, seed: int, *labels: str) -> None:
        super().__init__(process)
        self._seed, self._labels = seed, labels

    def unshocked(self, times: np.ndarray, threads: int) -> np.ndarray:
        settled, pieces = self._drawn
        values = settled.at(times)[0]
        for piece in pieces:
            values += piece.at(times, threads)
        return values

    def unshocked_one(self, time: float) -> float:
        settled, pieces = self._drawn
        value = settled.at_one(time)
        for piece in pieces:
            value += piece.at_one(time)
        return value

    @cached_property
    def _drawn(self) -> tuple["Settled", list[Piece]]:
        form, others = separate(self.process)
        rng = generator(self._seed, *self._labels)
        pieces: list[Piece] = [Tree(c, rng) for c in form.components if not c.settled]
        for k, (factor, term) in enumerate(others):
            pieces.append(_DensePiece(factor, term, generator(self._seed, *self._labels, k)))
        return Settled(form, rng, 1), pieces


def separate(process: GaussianProcess) -> tuple[Form, list[tuple[float, GaussianProcess]]]:
    """One form for all the terms that have one, and the other terms with their factors."""
    terms = process._terms()
    form = Sum(tuple(Scaled(f, term) for f, term in terms if term.state_space))._form()
    assert form is not None
    others = [(f, term) for f, term in terms if not term.state_space]
    return form._replace(components=tuple(merged(form.components))), others


class Settled:
    """`n` paths of a form's mean and its components without shocks: a line plus sinusoids."""

    def __init__(self, form: Form, rng: np.random.Generator, n: int) -> None:
        self.heights, self.slopes = np.full(n, float(form.level)), np.full(n, float(form.drift))
        for c in form.components:
            if c.settled and c.kind != ROTATION:
                line = self.slopes if c.kind == TREND else self.heights
                line += math.sqrt(c.variance) * rng.standard_normal(n)
        waves = [(c.rate, c.period, c.variance) for c in form.components if c.kind == ROTATION]
        self.waves = np.array(waves).reshape(-1, 3)
        self.amplitudes = np.sqrt(self.waves[:, 2:]) * rng.standard_normal((n, len(waves), 2))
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
