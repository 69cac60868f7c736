"""Paths of Gaussian processes, as the simulator reads them: independent pieces, plus shocks."""

import math
from abc import abstractmethod
from functools import cached_property

import numpy as np

from beliefsim.simulator.checks import FINITE, NON_NEGATIVE
from beliefsim.simulator.kernels import generator, one_layout, rehearse
from beliefsim.simulator.truth import StatePath

from ..gaussian.dense import DENSE_LIMIT, History, bands, check_size, evaluate
from ..gaussian.law import GaussianLaw, separate, shocks_are_linear
from ..gaussian.process import GaussianProcess
from .linear_path import LinearPath, LinearShocks, read_a_path


class ShockablePath(StatePath):
    """A path on which shocks fade as those of `process` do."""

    def __init__(self, process: GaussianProcess) -> None:
        self.process = process
        space = process.state_space
        self.capacity = None if space else DENSE_LIMIT
        self._linear_shocks = LinearShocks(space) if space and shocks_are_linear(process) else None
        self._other_shocks = np.empty((2, 0, 1))  # their times and their sizes, as columns
        self._first_shock = math.inf

    @abstractmethod
    def unshocked(self, times: np.ndarray, threads: int) -> np.ndarray:
        """A new array of the state at `times`, had there been no shocks."""

    @abstractmethod
    def unshocked_one(self, time: float) -> float:
        """The same for one time."""

    def expected_unshocked(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """New arrays for `expected`, had there been no shocks. A pure path is just read."""
        return self.unshocked(times, 1), np.zeros(len(times))

    def at(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        times = one_layout(times)
        return self._shocked(times, self.unshocked(times, threads))

    def at_one(self, time: float) -> float:
        value = self.unshocked_one(float(time))
        if time >= self._first_shock:
            return self._shocked(np.array([time], float), np.array([value])).item()
        return value

    def expected(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The state's mean and variance at each time, given the states drawn so far.

        It draws nothing, so it changes no later number.
        """
        times = one_layout(times)
        means, variances = self.expected_unshocked(times)
        return self._shocked(times, means), variances

    def shock(self, time: float, size: float) -> None:
        time = NON_NEGATIVE.number("A shock's time", time)
        size = FINITE.number("A shock's size", size)
        if shocks := self._linear_shocks:
            shocks.add(time, size * shocks.space.shock_direction(time))
        else:
            self._other_shocks = np.append(self._other_shocks, [[[time]], [[size]]], axis=1)
        self._first_shock = min(self._first_shock, time)

    def check_horizon(self, until: float, distinct_times: float) -> None:
        if self.capacity is not None:
            way_out = "Use a shorter run, or one schedule for all agents such as Every(1)"
            check_size(self.process, distinct_times, way_out)

    def _shocked(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`values`, with what is left of the shocks added in place."""
        if self._first_shock == math.inf:
            return values
        if self._linear_shocks:
            self._linear_shocks.add_to_values(times, values)
            return values
        starts, sizes = self._other_shocks
        for band in bands(len(times), len(starts)):
            left = sizes * self.process.impulse_response(starts, np.maximum(times[band], starts))
            # Unlike a sum, a running total adds in one order whatever the shape.
            values[band] += np.add.accumulate(left * (times[band] >= starts))[-1]
        return values


class ProcessPath(ShockablePath):
    """The path that the seed and the labels pick. Nothing is drawn until it is read."""

    def __init__(self, process: GaussianProcess, seed: int, *labels: str) -> None:
        super().__init__(process)
        self._seed, self._labels = seed, labels
        if not self.capacity:
            rehearse(read_a_path)  # which is first done once the groups are ready

    def unshocked(self, times: np.ndarray, threads: int) -> np.ndarray:
        linear, others = self._pieces
        values = linear.at(times, threads)
        for piece in others:
            values += piece.at(times)
        return values

    def unshocked_one(self, time: float) -> float:
        linear, others = self._pieces
        value = linear.at_one(time)
        for piece in others:
            value += piece.at_one(time)
        return value

    def expected_unshocked(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        linear, others = self._pieces
        means, variances = linear.at(times), np.zeros(len(times))
        for piece in others:
            mean, variance = piece.history.expected(times)
            means += piece.factor * (evaluate(piece.process, "mean", times) + mean)
            variances += piece.factor**2 * variance
        return means, variances

    def coordinates(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        """The vector x of the process's state-space form, with a row for each time."""
        if self._linear_shocks is None and (self.capacity or self._first_shock < math.inf):
            raise ValueError(
                f"{self.process} has no state-space form, or shocks that do not follow it, so only "
                "its value can be read."
            )
        times = one_layout(times)
        x = self._pieces[0].coordinates(times, threads)
        if self._linear_shocks:
            self._linear_shocks.add_to_coordinates(times, x)
        return x

    @cached_property
    def _pieces(self) -> tuple[LinearPath, list["_DensePiece"]]:
        space, others = separate(self.process)
        pieces = [
            _DensePiece(factor, term, generator(self._seed, *self._labels, k))
            for k, (factor, term) in enumerate(others)
        ]
        return LinearPath(space, generator(self._seed, *self._labels)), pieces


class _DensePiece:
    """A multiple of a process with no state-space form."""

    def __init__(self, factor: float, process: GaussianLaw, rng: np.random.Generator) -> None:
        self.factor, self.process = factor, process
        self.history = History(process, rng)
        self.known: dict[float, float] = {}

    def at_one(self, time: float) -> float:
        if time not in self.known:
            self.known[time] = self.at(np.array([time])).item()
        return self.known[time]

    def at(self, times: np.ndarray) -> np.ndarray:
        return self.factor * (evaluate(self.process, "mean", times) + self.history.at(times))
