"""An environment whose state is a recorded series."""

import math
from functools import cached_property

import numpy as np

from beliefsim.simulator.checks import brief
from beliefsim.simulator.kernels import expm1, in_parts, kernel
from beliefsim.simulator.truth import BaseEnvironment, Recorded, StatePath

from .calibration.fitting import calibrate
from .calibration.likelihood import FURTHEST_START
from .files.series import time_index
from .gaussian.built_in import BrownianMotion, OrnsteinUhlenbeck
from .gaussian.conditioning import Contradiction, Evidence, Regression, conditioned
from .gaussian.dense import check_size, evaluate, variances
from .gaussian.process import GaussianProcess, checked_process
from .linear.smoother import Smoother
from .paths.intervals import THREAD_WORTH
from .paths.linear_path import count_until
from .paths.process_path import ProcessPath, ShockablePath
from .units import Series, timed_rows

_SLACK = 1e-12  # times made by subtraction may fall this share short of the decimals they stand for


class Replay(BaseEnvironment):
    """A series as the state itself. Time 0 is its first row.

    Rows that share a time are averaged. `times` and `values` hold the rows, and `end` the last
    time, which is the longest horizon of a run. `recorded.labels` are the rows' own numbers, or
    their dates, which are in UTC if they have a zone.

    Args:
        process: The agents' default prior. Between rows, the state is a path of it that passes
            through them all. Left out, it is Brownian motion or an Ornstein–Uhlenbeck process,
            whichever fits better by AIC.
        unit: The unit in which dates are counted, from "second" to "year". By default, days.
        hold: Whether the state keeps each row's value until the next, in place of that path.
        name: Replays with different names fill in their gaps independently.

    >>> import pandas as pd
    >>> growth = pd.Series([2.0, 3, 1, 2, 4], pd.period_range("2020Q1", periods=5, freq="Q"))
    >>> replay = Replay(growth, unit="quarter", hold=True)
    >>> replay.end, replay.realise(seed=1).at_one(1.9)
    (4.0, 3.0)
    >>> str(replay.recorded.labels[1])
    '2020-04-01T00:00:00.000000'
    """

    process: GaussianProcess

    def __init__(
        self,
        series: Series,
        process: GaussianProcess | None = None,
        *,
        unit: str | None = None,
        hold: bool = False,
        name: str | None = None,
    ) -> None:
        if not isinstance(hold, bool | np.bool_):
            raise TypeError(f"hold must be True or False, but is {brief(hold)}.")
        if not isinstance(name, str | None):
            raise TypeError(f"Replay's name must be text, but is {brief(name)}.")
        self.unit, self.hold, self.name = unit, bool(hold), name
        times, values = timed_rows(series, unit)
        self.times, first, places = np.unique(times, return_index=True, return_inverse=True)
        self.values = np.bincount(places, values) / np.bincount(places)
        self.end = float(self.times[-1])
        index = time_index(series).sort_values()[first]
        kind = {"M": "datetime64[us]", "m": "timedelta64[us]"}.get(index.dtype.kind, "float")
        self.recorded = Recorded(self.times, self.values, index.to_numpy(kind))
        if process is None:
            process = _default_process(series, unit, self.values[0])
        self.process = checked_process("Replay's process", process)
        if self.process.state_space is None and not hold:
            check_size(self.process, len(self.times), "Use a shorter series")

    @property
    def stream(self) -> str | None:
        """The draws that it shares with every other replay that has no name."""
        return "replay" if self.name is None and not self.hold else None

    def realise(self, seed: int) -> StatePath:
        return HeldPath(self) if self.hold else BridgedPath(self, int(seed))

    def __repr__(self) -> str:
        return f"Replay({len(self.times):,} rows over {self.end:g}, process={self.process})"


def _default_process(series: Series, unit: str | None, first: float) -> GaussianProcess:
    walk = calibrate(BrownianMotion, series, noise=False, unit=unit)
    reverting = calibrate(OrnsteinUhlenbeck, series, noise=False, unit=unit)
    # A drift can pass for an approach to a level as far away as a fit allows. That is no prior.
    process = reverting.process
    distance = abs(first - process.mean(0.0)) / math.sqrt(process.covariance(0.0, 0.0))
    is_better = reverting.aic < walk.aic and distance < 0.99 * FURTHEST_START
    return process if is_better else walk.process


class _RowsPath(ShockablePath):
    """A path that is known up to its last row."""

    def __init__(self, replay: Replay) -> None:
        super().__init__(replay.process)
        self.times, self.values, self.end = replay.times, replay.values, replay.end

    def unshocked_one(self, time: float) -> float:
        return self.unshocked(np.array([time]), 1).item()

    def check_horizon(self, until: float, distinct_times: float) -> None:
        self._check_within(until, "A run cannot go on until")
        super().check_horizon(until, distinct_times)

    def _check_within(self, time: float, complaint: str) -> None:
        if time > self.end * (1 + _SLACK):
            raise ValueError(
                f"{complaint} {time:.12g}, because the replayed series ends at time "
                f"{self.end:.13g}, counting its first row as 0. Stop at Replay.end or before."
            )

    def _within(self, times: np.ndarray) -> np.ndarray:
        if (latest := times.max(initial=0)) <= self.end:
            return times
        self._check_within(latest, "The state is not known at")
        return np.minimum(times, self.end)


class HeldPath(_RowsPath):
    """Each row, until the next."""

    def __init__(self, replay: Replay) -> None:
        super().__init__(replay)
        self.capacity = None  # nothing is drawn, whatever the process

    def unshocked(self, times: np.ndarray, threads: int) -> np.ndarray:
        return self.values[self.times.searchsorted(self._within(times) * (1 + _SLACK), "right") - 1]


class BridgedPath(_RowsPath):
    """The rows, and between them a free path plus the forecast of what it misses the rows by.

    That sum is an exact draw from the process given the rows (Matheron's rule).
    """

    def __init__(self, replay: Replay, seed: int) -> None:
        super().__init__(replay)
        labels = [] if replay.name is None else [replay.name]
        self._free = ProcessPath(replay.process, seed, "replay", *labels)
        space = replay.process.state_space
        self._is_markov = bool(space and space.is_diffusion and space.diffusion and self.end)

    def unshocked(self, times: np.ndarray, threads: int) -> np.ndarray:
        times = self._within(times)
        if self._is_markov:
            first, last = self.times.searchsorted(
                [times.min(initial=self.end), times.max(initial=0)]
            )
            near = slice(max(min(first, len(self.times) - 1) - 1, 0), max(last, first, 1) + 1)
            values, (at_rows, decay) = self._free.at(times, threads), self._markov_misses
            tables = self.times[near], self.values[near], at_rows[near], decay

            def job(lo: int, hi: int) -> None:
                _pin(*tables, times[lo:hi], values[lo:hi])

            in_parts(job, len(times), threads if len(times) > THREAD_WORTH else 1)
            return values
        rows = np.searchsorted(self.times, times)
        values, between = self.values[rows], self.times[rows] != times
        if between.any():
            offset, misses = self._misses
            times = times[between]
            values[between] = self._free.at(times, threads) + offset + misses.means(times, threads)
        return values

    def expected_unshocked(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.capacity is None:
            return super().expected_unshocked(times)
        # Reading a path that is drawn in time order would change it, so this uses the rows alone.
        times = self._within(times)
        offset, given_rows = self._given_rows
        means, errors = given_rows.moments(times)
        return evaluate(self.process, "mean", times) + offset + means, errors

    @cached_property
    def _markov_misses(self) -> tuple[np.ndarray, float]:
        space = self.process.state_space
        assert space is not None
        return self.values - self._free.at(self.times), space.decay

    @cached_property
    def _misses(self) -> tuple[float, Smoother | Regression]:
        return self._correction(self.values - self._free.at(self.times))

    @cached_property
    def _given_rows(self) -> tuple[float, Smoother | Regression]:
        return self._correction(self.values - evaluate(self.process, "mean", self.times))

    def _correction(self, misses: np.ndarray) -> tuple[float, Smoother | Regression]:
        """What a path that misses the rows must be shifted by, as a constant and a forecast."""
        # A prior that is sure of the start need not be right about it.
        offset = 0.0 if variances(self.process, self.times[:1]).any() else misses.item(0)
        try:
            evidence = Evidence(self.times, misses - offset, np.zeros(len(misses)))
            return offset, conditioned(self.process, evidence)
        except Contradiction:
            raise ValueError(
                f"No path of {self.process} passes through all the rows, so it cannot fill in the "
                "state between them. Give Replay a rougher process, such as this one plus a "
                "BrownianMotion, and give this one to the agents as prior=."
            ) from None


@kernel
def _pin(
    knots: np.ndarray,
    rows: np.ndarray,
    misses: np.ndarray,
    decay: float,
    times: np.ndarray,
    values: np.ndarray,
) -> None:
    """Move a free one-dimensional path onto the rows. Only the two neighbouring misses matter."""
    inner = knots[1:-1]
    for i, time in enumerate(times):
        k = count_until(inner, time)
        since, until = time - knots[k], knots[k + 1] - time
        left, right, whole = until, since, since + until
        if decay:
            a, b = expm1(-decay * since), expm1(-decay * until)
            both = a + b + a * b
            left, right, whole = (1 + a) * b * (2 + b), (1 + b) * a * (2 + a), both * (2 + both)
        values[i] += (left * misses[k] + right * misses[k + 1]) / whole
        if since == 0 or until == 0:
            values[i] = rows[k] if since == 0 else rows[k + 1]
