"""Keeps a group of forward-looking agents supplied with worths, by the best route for its case."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from beliefsim.environments import Process, StateSpace
from beliefsim.simulator import At, Every, Schedule
from beliefsim.simulator.schedules import Timetable

from ..learners.group import LearnerGroup
from .changes import Changes, Expiry
from .clusters import Clusters
from .interpolation import WORTH_TOLERANCE, Interpolation, interpolate
from .optimum import EXACT, Planner
from .outlooks import forgets, gaussian_twin, outlook_of
from .steady import steady_worths
from .targets import poisson_worths, regular_worths
from .wakeups import rates, repeats, window_end

_ROUGH = 1e-3  # the error allowed in a worth that others are interpolated from
_FIRST_WINDOW = 32
_SHORT_GAP = 1 / 8  # of a usual one
_GROWTH = 4  # of the wake-ups between reviews of a constant worth


class Plans(NamedTuple):
    """Each agent's next worth and, if worths vary, a table of their logarithms by wake-up.

    `done` of the table's wake-ups are past.
    """

    worths: np.ndarray
    table: Interpolation | None = None
    done: int = 0


class GroupPlanner(ABC):
    """One group's plans: made when it is added, after a change, and when they expire."""

    def __init__(self, group: LearnerGroup) -> None:
        self.changes, self.expiry = Changes(group, "cost", "discount_factor"), Expiry()

    def plan(self, group: LearnerGroup) -> Plans:
        """The plans from now on."""
        with self.changes.planning():
            return self._plan(group)

    @abstractmethod
    def _plan(self, group: LearnerGroup) -> Plans: ...


def planner_for(group: LearnerGroup) -> GroupPlanner:
    """The planner that suits a group's prior, memory and schedule."""
    space, schedule = gaussian_twin(group.prior).state_space, group.schedule
    if forgets(group) or schedule is None:
        return SteadyWorths(group)
    if space is not None and has_constant_targets(group.prior, schedule):
        return Targets(group, space)
    return Windows(group, schedule) if isinstance(schedule, Timetable) else SteadyWorths(group)


def has_constant_targets(prior: Process, schedule: Schedule | None) -> bool:
    """Whether the best plan is the same target at every wake-up."""
    space = gaussian_twin(prior).state_space
    if space is None or schedule is None:
        return False
    return space.dimension == 1 and repeats(space, schedule)


class ConstantWorths(GroupPlanner):
    """Gives each agent one worth, which it keeps until its own parameters change."""

    def __init__(self, group: LearnerGroup) -> None:
        super().__init__(group)
        self.worths = np.empty(0)

    def _plan(self, group: LearnerGroup) -> Plans:
        before = self.changes.previous_rows(group)
        worths = np.append(self.worths, math.nan)[before]
        if len(rows := np.flatnonzero(before < 0)):
            worths[rows] = self._solve(group, rows)
        self.worths = worths
        return Plans(worths)

    @abstractmethod
    def _solve(self, group: LearnerGroup, rows: np.ndarray) -> np.ndarray:
        """The worths of the agents at these positions."""


class Targets(ConstantWorths):
    """Exact targets, for a one-dimensional state under `Every` or `Poisson`."""

    def __init__(self, group: LearnerGroup, space: StateSpace) -> None:
        super().__init__(group)
        self.space = space

    def _solve(self, group: LearnerGroup, rows: np.ndarray) -> np.ndarray:
        columns = self.changes.columns
        costs, factors = columns["cost"][rows], columns["discount_factor"][rows]
        if isinstance(group.schedule, Every):
            return regular_worths(self.space, group.schedule.interval, costs, factors)
        return poisson_worths(self.space, costs, factors, columns["rate"][rows], group.sim.threads)


class SteadyWorths(ConstantWorths):
    """The best constant worths, reviewed after a few wake-ups and then ever more rarely.

    The best one changes as agents learn, and as the end of a timetable draws near.
    """

    def __init__(self, group: LearnerGroup) -> None:
        super().__init__(group)
        self.interval = 0  # in wake-ups

    def _plan(self, group: LearnerGroup) -> Plans:
        if not self.interval or group.sim.now >= self.expiry.time:
            self.changes.forget()
            self.interval = _GROWTH * max(self.interval, 1)
            self.expiry.set(group, self._next_review(group))
        return super()._plan(group)

    def _next_review(self, group: LearnerGroup) -> float:
        schedule, size = group.schedule, self.interval
        if not isinstance(schedule, Timetable):
            return group.sim.now + size / float(np.median(rates(group)))
        first = group.next_wakeup
        if not schedule.endless:
            left = schedule.count_before(math.inf) - first
            size = min(size, max(left // 2, 1))
        return schedule.time(window_end(schedule, first, size))

    def _solve(self, group: LearnerGroup, rows: np.ndarray) -> np.ndarray:
        beliefs = []
        if len(rows) > 1 and group["wakeups"][rows].any():
            times = group.sim.now + np.arange(1, _FIRST_WINDOW) / np.median(rates(group))
            beliefs = [feature[rows] for feature in _belief_features(group, times)]
        return steady_worths(group, rows, beliefs)


class Windows(GroupPlanner):
    """Optimal worths on a timetable, for windows that double while nothing interrupts them."""

    def __init__(self, group: LearnerGroup, timetable: Timetable) -> None:
        super().__init__(group)
        self.timetable, self.planner = timetable, Planner(timetable, outlook_of(group, 0))
        self.table: Interpolation | None = None
        self.first = self.window = 0  # the table's first wake-up, and how many were wanted

    def _plan(self, group: LearnerGroup) -> Plans:
        first, expired = group.next_wakeup, group.sim.now >= self.expiry.time
        if self.timetable.time(first) == math.inf:
            return Plans(np.ones(len(group)))
        before, table = self.changes.previous_rows(group), self.table
        if table and self.planner.scalar and not expired and before.min() >= 0:
            table = table._replace(clusters=table.clusters[before], offsets=table.offsets[before])
        else:
            table = self._solve(group, first, 2 * self.window if expired else _FIRST_WINDOW)
            self.first = first
        self.table, done = table, first - self.first
        return Plans(np.exp(table.column(done)), table, done)

    def _solve(self, group: LearnerGroup, first: int, wanted: int) -> Interpolation:
        timetable, planner = self.timetable, self.planner
        costs, factors = self.changes.columns["cost"], self.changes.columns["discount_factor"]
        discounts = factors ** (1 / rates(group)[0])  # over a usual gap
        features = [np.log(costs), np.log(np.maximum(1 - discounts, 1e-16))]
        if isinstance(timetable, At):  # over its short gaps, even the impatient look ahead
            features.append(discounts**_SHORT_GAP)
        # At first all hold the prior, and in one dimension worths do not depend on beliefs.
        shared = None if self.table and not planner.scalar else outlook_of(group, 0)
        if shared is None:
            features += _belief_features(group, timetable.between(first, first + _FIRST_WINDOW))
        clusters = Clusters(features, planner.affordable(first, wanted))
        tolerance = EXACT if clusters.exact else _ROUGH
        planner.share(len(clusters.centres))

        def solve(row: int, size: int) -> np.ndarray:
            outlook = shared or outlook_of(group, row)
            worths = planner.worths(outlook, first, size, costs[row], factors[row], tolerance)
            return np.append(np.log(worths), 0.0)  # past the horizon, an agent is myopic

        if clusters.exact:
            self.window = planner.window(first, wanted, len(clusters.centres))
        else:
            solve(int(factors.argmax()), _FIRST_WINDOW)  # to learn how far ahead plans must look
            self.window = planner.short_window(wanted)
        size = window_end(timetable, first, self.window) - first
        table = interpolate(clusters, lambda row: solve(row, size), WORTH_TOLERANCE)
        self.expiry.set(group, timetable.time(first + size))
        return table


def _belief_features(group: LearnerGroup, times: np.ndarray) -> list[np.ndarray]:
    """Log standard deviations at some coming times, which tell different beliefs apart."""
    distinct, floor = np.unique(times), 1e-3 * np.sqrt(group["cost"])
    some = distinct[[k for k in (0, 1, 2, 5, 23) if k < len(distinct)]]
    return [np.log(group.forecast(time)[1] + floor) / 2 for time in some]
