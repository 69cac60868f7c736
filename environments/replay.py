"""An environment whose state is a recorded series."""

from functools import cached_property
from typing import Any

import numpy as np

from beliefsim.simulator.kernels import expm1, in_parts, kernel
from beliefsim.simulator.truth import BaseEnvironment, StatePath

from .calibration.fitting import calibrate
from .files.series import times_and_values
from .gaussian.built_in import BrownianMotion, OrnsteinUhlenbeck
from .gaussian.conditioning import Contradiction, Evidence, Regression, conditioned
from .gaussian.dense import check_size, variances
from .gaussian.process import GaussianProcess, checked_process
from .linear.smoother import Smoother
from .paths.process_path import ProcessPath, ShockablePath

_THREAD_WORTH = 20_000
_SLACK = 1e-12  # times made by subtraction may fall this share short of the decimals they stand for


class Replay(BaseEnvironment):
    """A series as the state itself. Time 0 is its first row, and dates count in days.

    Rows that share a time are averaged. `process` is the agents' default prior, and between rows
    the state is a path of it that passes through them all. Left out, it is Brownian motion or an
    Ornstein–Uhlenbeck process, whichever fits better by AIC. `times` and `values` hold the rows,
    and `end` the last time, which is the longest horizon of a run.
    """

    process: GaussianProcess

    def __init__(self, series: Any, process: GaussianProcess | None = None) -> None:
        times, values = times_and_values(series)
        self.times, places = np.unique(times, return_inverse=True)
        self.values = np.bincount(places, values) / np.bincount(places)
        self.end = float(self.times[-1])
        if process is None:
            kinds = BrownianMotion, OrnsteinUhlenbeck
            fits = [calibrate(kind, series, noise=False) for kind in kinds]
            process = min(fits, key=lambda fit: fit.aic).process
        self.process = checked_process("Replay's process", process)
        if self.process.state_space is None:
            check_size(self.process, len(self.times), "Use a shorter series")

    def realise(self, seed: int) -> StatePath:
        return ReplayPath(self, int(seed))

    def __repr__(self) -> str:
        return f"Replay({len(self.times):,} rows over {self.end:g}, process={self.process})"


class ReplayPath(ShockablePath):
    """The rows, and between them a free path plus the forecast of what it misses the rows by.

    That sum is an exact draw from the process given the rows (Matheron's rule).
    """

    def __init__(self, replay: Replay, seed: int) -> None:
        super().__init__(replay.process)
        self.times, self.values, self.end = replay.times, replay.values, replay.end
        self._free = ProcessPath(replay.process, seed, "replay")
        space = replay.process.state_space
        self._is_markov = bool(space and space.dimension == 1 and space.diffusion and self.end)

    def unshocked(self, times: np.ndarray, threads: int) -> np.ndarray:
        if (latest := times.max(initial=0)) > self.end:
            self._check_within(latest, "The state is not known at")
            times = np.minimum(times, self.end)
        if self._is_markov:
            first, last = self.times.searchsorted([times.min(initial=self.end), latest])
            near = slice(max(min(first, len(self.times) - 1) - 1, 0), max(last, first, 1) + 1)
            values, (at_rows, decay) = self._free.at(times, threads), self._markov_misses
            tables = self.times[near], self.values[near], at_rows[near], decay
            job = lambda lo, hi: _pin(*tables, times[lo:hi], values[lo:hi])  # noqa: E731
            in_parts(job, len(times), threads if len(times) > _THREAD_WORTH else 1)
            return values
        rows = np.searchsorted(self.times, times)
        values, between = self.values[rows], self.times[rows] != times
        if between.any():
            offset, misses = self._misses
            times = times[between]
            values[between] = self._free.at(times, threads) + offset + misses.means(times, threads)
        return values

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

    @cached_property
    def _markov_misses(self) -> tuple[np.ndarray, float]:
        space: Any = self.process.state_space
        return self.values - self._free.at(self.times), space.decay

    @cached_property
    def _misses(self) -> tuple[float, Smoother | Regression]:
        """What the free path must be shifted by, as a constant and a forecast."""
        misses = self.values - self._free.at(self.times)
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
    for i, time in enumerate(times):
        k, span = 0, len(knots) - 1
        while span > 1:
            k += span // 2 if knots[k + span // 2] <= time else 0
            span -= span // 2
        since, until = time - knots[k], knots[k + 1] - time
        left, right, whole = until, since, since + until
        if decay:
            a, b = expm1(-decay * since), expm1(-decay * until)
            both = a + b + a * b
            left, right, whole = (1 + a) * b * (2 + b), (1 + b) * a * (2 + a), both * (2 + both)
        values[i] += (left * misses[k] + right * misses[k + 1]) / whole
        if since == 0 or until == 0:
            values[i] = rows[k] if since == 0 else rows[k + 1]
