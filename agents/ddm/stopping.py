"""Rules made ready to run: how samplers in a simulation take their decisions.

A decision is named by a key, an agent and a number, and is a pure function of those and its
difference. Its evidence Z starts at 0, and has the difference as its drift.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import FINITE, NON_NEGATIVE
from beliefsim.simulator.kernels import Word, in_parts, kernel

from .passage.curves import SCALE, Boundary, Curve
from .passage.walk import NEVER, walk, walk_looks


class Outcome(NamedTuple):
    """How long decisions took, their choices (1 or 0), and the evidence Z when they stopped."""

    rt: Any
    choice: Any
    evidence: Any


class Stopping(ABC):
    """A rule, with the `noise` of its evidence: a standard deviation per root of time."""

    noise: float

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

    def _walk(
        self, difference: float, key: Word, agent: int, number: int, path: np.ndarray
    ) -> tuple[float, int, float]:
        walk_one, rule = self._kernel()
        drift = FINITE.number("difference", difference)
        return walk_one(rule, drift, Word(key), Word(agent), Word(number), path)

    @abstractmethod
    def _kernel(self) -> tuple[Any, tuple[Any, ...]]:
        """The kernel for one decision, and its first argument."""


@dataclass(frozen=True, eq=False)
class CurveStopping(Stopping):
    """Stops when `start` + Z meets a curve, in a `Boundary`'s units of `length` and `duration`."""

    curve: Curve
    origin: float
    length: float
    duration: float
    noise: float
    start: float

    @classmethod
    def on(cls, boundary: Boundary, noise: float, start: float) -> Self:
        return cls(
            boundary.curve, boundary.origin, boundary.length, boundary.duration, noise, start
        )

    def _kernel(self) -> tuple[Any, tuple[Any, ...]]:
        units = self.origin, self.length, self.duration
        return on_curve, (self.curve.cells, *units, self.noise, self.start)

    def many(self, differences: np.ndarray, key: Word) -> Outcome:
        """For each difference, decision 0 of the agent numbered as it is: the same as `one`."""
        n, rule, drifts = len(differences), self._kernel()[1], np.array(differences, float)
        outcome = Outcome(np.empty(n), np.empty(n, dtype=np.int64), np.empty(n))
        walk_all = partial(_all_on_curve, rule, drifts, Word(key), tuple(outcome))
        in_parts(walk_all, n, 1 if n < 2000 else None)
        return outcome


@dataclass(frozen=True, eq=False)
class LookStopping(Stopping):
    """Stops at the first of the `times` at which |Z| reaches its threshold, or at the last."""

    times: np.ndarray
    thresholds: np.ndarray
    noise: float

    def _kernel(self) -> tuple[Any, tuple[Any, ...]]:
        return walk_looks, (self.times, self.thresholds, self.noise)


def evidence_noise(alpha: float) -> float:
    """The noise of the difference between two signals that each have the noise `alpha`."""
    return math.sqrt(2) * SCALE.number("alpha", alpha)


@kernel
def on_curve(
    rule: Any,
    drift: float,
    key: Word,
    agent: Word,
    number: Word,
    path: np.ndarray,
) -> tuple[float, int, float]:
    """`walk`, in the user's units. `rule` holds a `CurveStopping`'s cells and numbers."""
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
def _all_on_curve(
    rule: Any, drifts: np.ndarray, key: Word, outcome: Any, first: int, stop: int
) -> None:
    (rt, choice, evidence), never = outcome, np.empty(0)
    for i in range(first, stop):
        rt[i], choice[i], evidence[i] = on_curve(rule, drifts[i], key, Word(i), Word(0), never)
