"""Rules made ready to run: how samplers in a simulation take their decisions.

A decision is named by a key, an agent and a number, and is a pure function of those and its
difference. Its evidence Z starts at 0, and has the difference as its drift.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import FINITE, NON_NEGATIVE, POSITIVE
from beliefsim.simulator.kernels import kernel
from beliefsim.simulator.randomness import Word
from beliefsim.simulator.threads import in_parts

from .curves import SCALE, Boundary, Curve
from .universal import natural_units, universal_curve
from .walk import NEVER, walk, walk_looks


class Outcome(NamedTuple):
    """How long decisions took, their choices (1 or 0), and the evidence Z when they stopped."""

    rt: Any
    choice: Any
    evidence: Any


class Stopping(ABC):
    """A rule, with the `noise` of its evidence: a standard deviation per root of time."""

    noise: Any

    def one(self, difference: float, key: Word, agent: int, number: int) -> Outcome:
        """One decision."""
        return Outcome(*self._walk(difference, key, agent, number, NEVER))

    def evidence(self, t: ArrayLike, difference: float, key: Word, agent: int, number: int) -> Any:
        """Z at the time or rising times `t`, on the path of the decision that `one` takes.

        Times in one call lie on one path. Separate calls share only the path's outcome.
        """
        times = NON_NEGATIVE.array("t", t)
        if np.any(np.diff(times.ravel()) < 0):
            raise ValueError("t must not fall from one time to the next. Sort it.")
        path = times.flatten()
        self._walk(difference, key, agent, number, path)
        return path.reshape(times.shape)[()]

    def many(
        self,
        differences: ArrayLike,
        key: Word,
        agents: ArrayLike,
        numbers: ArrayLike,
        threads: int | None = None,
    ) -> Outcome:
        """A decision for each of the `agents`: the same that `one` takes, in arrays."""
        ids = np.array(agents, dtype=Word)
        n = len(ids)
        counters = Word(key), ids, _column(np.asarray(numbers, dtype=Word), n)
        drifts = _column(FINITE.array("difference", differences), n)
        outcome = Outcome(np.empty(n), np.empty(n, dtype=np.int64), np.empty(n))
        walk_all, rule = self._walk_all(n)
        in_parts(
            lambda start, stop: walk_all(rule, (drifts, *counters), tuple(outcome), start, stop),
            n,
            1 if n < 2000 else threads,
        )
        return outcome

    def _walk(
        self, difference: float, key: Word, agent: int, number: int, path: np.ndarray
    ) -> tuple[float, int, float]:
        walk_one, rule = self._walk_one()
        drift = FINITE.number("difference", difference)
        return walk_one(rule, drift, Word(key), Word(agent), Word(number), path)

    @abstractmethod
    def _walk_one(self) -> tuple[Any, tuple[Any, ...]]:
        """The kernel for one decision, and its first argument."""

    @abstractmethod
    def _walk_all(self, n: int) -> tuple[Any, tuple[Any, ...]]:
        """The kernel for `n` decisions, and its first argument."""


@dataclass(frozen=True, eq=False)
class CurveStopping(Stopping):
    """Stops when `start` + Z meets a curve, in a `Boundary`'s units of `length` and `duration`.

    Each number may be an array instead, with one for each decision of `many`.
    """

    curve: Curve
    origin: Any
    length: Any
    duration: Any
    noise: Any
    start: Any

    @classmethod
    def on(cls, boundary: Boundary, noise: Any, start: float) -> Self:
        return cls(
            boundary.curve, boundary.origin, boundary.length, boundary.duration, noise, start
        )

    def _walk_one(self) -> tuple[Any, tuple[Any, ...]]:
        units = self.origin, self.length, self.duration
        return _on_curve, (self.curve.cells, *units, self.noise, self.start)

    def _walk_all(self, n: int) -> tuple[Any, tuple[Any, ...]]:
        cells, *fields = self._walk_one()[1]
        return _all_on_curve, (cells, *(_column(field, n) for field in fields))


@dataclass(frozen=True, eq=False)
class LookStopping(Stopping):
    """Stops at the first of the `times` at which |Z| reaches its threshold, or at the last."""

    times: np.ndarray
    thresholds: np.ndarray
    noise: Any

    def _walk_one(self) -> tuple[Any, tuple[Any, ...]]:
        return walk_looks, (self.times, self.thresholds, self.noise)

    def _walk_all(self, n: int) -> tuple[Any, tuple[Any, ...]]:
        return _all_at_looks, (self.times, self.thresholds, _column(self.noise, n))


def optimal_stopping(cost: Any, sigma0: Any, alpha: Any, prior_gap: Any = 0.0) -> CurveStopping:
    """The rule of `UncertainDifference` for a constant cost, with nothing to solve.

    Each argument is a number or, for `many`, an array with one for each decision.
    """
    noise = evidence_noise(alpha)
    cost, sigma0 = _checked(POSITIVE, "cost", cost), _checked(POSITIVE, "sigma0", sigma0)
    origin, length = natural_units(cost, sigma0, noise)
    start = _checked(FINITE, "prior_gap", prior_gap) * (noise / sigma0) ** 2 / 2
    return CurveStopping(universal_curve(), origin, length, (length / noise) ** 2, noise, start)


def evidence_noise(alpha: Any) -> Any:
    """The noise of the difference between two signals that each have the noise `alpha`."""
    return math.sqrt(2) * _checked(SCALE, "alpha", alpha)


def _checked(check: Any, name: str, value: Any) -> Any:
    return (
        check.number(name, value)
        if isinstance(value, float | int)
        else check.array(name, value)[()]
    )


def _column(values: Any, n: int) -> np.ndarray:
    """A contiguous copy of `n` values, so that kernels are compiled for one type only."""
    return np.broadcast_to(values, n).copy()


@kernel
def _on_curve(
    rule: Any,
    drift: float,
    key: Word,
    agent: Word,
    number: Word,
    path: np.ndarray,
) -> tuple[float, int, float]:
    cells, origin, length, duration, noise, start = rule
    unit = noise * math.sqrt(duration)
    first, speed = start / unit, drift * duration / unit
    for k in range(len(path)):
        path[k] /= duration
    t, x = walk(cells, origin, length / unit, first, speed, key, agent, number, path)
    for k in range(len(path)):
        path[k] = (path[k] - first) * unit
    return t * duration, int(x > 0), (x - first) * unit


@kernel
def _all_on_curve(rule: Any, decisions: Any, outcome: Any, first: int, stop: int) -> None:
    cells, origins, lengths, durations, noises, starts = rule
    drifts, key, agents, numbers = decisions
    (rt, choice, evidence), never = outcome, np.empty(0)
    for i in range(first, stop):
        curve = cells, origins[i], lengths[i], durations[i], noises[i], starts[i]
        rt[i], choice[i], evidence[i] = _on_curve(
            curve, drifts[i], key, agents[i], numbers[i], never
        )


@kernel
def _all_at_looks(rule: Any, decisions: Any, outcome: Any, first: int, stop: int) -> None:
    looks, thresholds, noises = rule
    drifts, key, agents, numbers = decisions
    (rt, choice, evidence), never = outcome, np.empty(0)
    for i in range(first, stop):
        rt[i], choice[i], evidence[i] = walk_looks(
            (looks, thresholds, noises[i]), drifts[i], key, agents[i], numbers[i], never
        )
