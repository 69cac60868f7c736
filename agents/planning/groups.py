"""Keeps a group of forward-looking agents supplied with worths, by the best route for its case."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from beliefsim.simulator import At, Every, Group, Poisson

from .futures import past, rates
from .kinds import kinds
from .optimum import EXACT, Planner
from .outlooks import forgets, next_wakeup, outlook_of
from .roll import Roll
from .steady import steady_worths
from .targets import finite_worths, poisson_worths, regular_worths

FEWEST_KINDS, MOST_KINDS = 16, 256

_ROUGH = 1e-4  # no finer than the differences within a kind
_FIRST_WINDOW = 32
_TABLE = 2**22  # worths of a one-dimensional state, for all kinds together


class Plans(NamedTuple):
    """Each agent's next worth and, if worths vary, its row of a table, `done` wake-ups old."""

    worths: np.ndarray
    rows: Any = -1
    table: np.ndarray = np.ones((0, 0))
    done: int = 0


class GroupPlanner:
    """One group's plans: made when it is added, after a change, and when they expire."""

    def __init__(self, group: Group) -> None:
        self.roll, self.plans = Roll(group, "cost", "discount_factor"), Plans(np.empty(0))
        self.first = self.window = 0  # the first wake-up of the table, and how many were wanted
        self.planner: Planner | None = None

    def plan(self, group: Group) -> Plans:
        form, schedule = group.prior.state_space, group.schedule
        scalar = form is not None and form.dimension == 1 and not forgets(group)
        route: Callable[[Group], Plans]
        if scalar:
            route = self._whole_table if isinstance(schedule, At) else self._target
        else:
            route = (
                self._steady if isinstance(schedule, Poisson) or forgets(group) else self._window
            )
        with self.roll.planning():
            self.plans = route(group)
        return self.plans

    def _renewed(self, group: Group, solve: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The last worths, but `solve(rows)` for the agents that are new or have changed."""
        before = self.roll.call(group)
        worths = np.append(self.plans.worths, math.nan)[before]
        if len(rows := np.flatnonzero(before < 0)):
            worths[rows] = solve(rows)
        return worths

    def _target(self, group: Group) -> Plans:
        form, schedule = group.prior.state_space, group.schedule

        def solve(rows: np.ndarray) -> np.ndarray:
            costs, factors, *rate = (column[rows] for column in self.roll.columns.values())
            if isinstance(schedule, Every):
                return regular_worths(form, schedule.interval, costs, factors)
            return poisson_worths(form, costs, factors, rate[0], group.sim.threads)

        return Plans(self._renewed(group, solve))

    def _steady(self, group: Group) -> Plans:
        self.roll.review(group)
        return Plans(self._renewed(group, lambda rows: steady_worths(group, rows)))

    def _whole_table(self, group: Group) -> Plans:
        schedule: Any = group.schedule
        before, first = self.roll.call(group), next_wakeup(group)
        if before.min() >= 0:
            rows, table = self.plans.rows[before], self.plans.table
        else:
            times, (costs, factors) = schedule.times[first:], self.roll.columns.values()
            most = min(_TABLE // (len(times) + 1), max(2 * _TABLE // len(group), MOST_KINDS))
            examples, rows, _ = kinds(_tastes(group), max(most, FEWEST_KINDS))
            worths = finite_worths(
                group.prior.state_space, times, costs[examples], factors[examples]
            )
            self.first, table = first, _then_myopic(worths)
        return Plans(table[rows, first - self.first], rows, table, first - self.first)

    def _window(self, group: Group) -> Plans:
        """Windows double in length while nothing interrupts them."""
        schedule: Any = group.schedule
        first, expired = next_wakeup(group), group.sim.now >= self.roll.expiry
        if schedule.time(first) == math.inf:
            return Plans(np.ones(len(group)))
        features = _tastes(group)
        if self.planner:
            features += _doubts(group, schedule.between(first, first + _FIRST_WINDOW))
        else:  # all still hold the prior
            self.planner = Planner(schedule, outlook_of(group, 0))
        planner = self.planner
        self.window = planner.window(first, 2 * self.window if expired else _FIRST_WINDOW)
        size = past(schedule, first, self.window) - first
        costs, factors = np.asarray(group["cost"]), np.asarray(group["discount_factor"])

        def solve(row: int, exact: bool) -> np.ndarray:
            outlook, tolerance = outlook_of(group, row), EXACT if exact else _ROUGH
            return planner.worths(outlook, first, size, costs[row], factors[row], tolerance)

        alike = kinds(features, FEWEST_KINDS)
        planner.share(len(alike.examples))
        if not alike.exact:
            solve(int(factors.argmax()), False)  # to learn how far ahead plans must look
            alike = kinds(features, min(max(planner.affordable(size), FEWEST_KINDS), MOST_KINDS))
        table = _then_myopic(np.array([solve(row, alike.exact) for row in alike.examples]))
        self.roll.expire(group, schedule.time(first + size))
        return Plans(table[alike.of_agent, 0], alike.of_agent, table)


def _then_myopic(worths: np.ndarray) -> np.ndarray:
    """With a last column for any wake-up after the horizon."""
    return np.pad(worths, ((0, 0), (0, 1)), constant_values=1.0)


def _tastes(group: Group) -> list[np.ndarray]:
    """Costs and patience, on the scales on which they move a plan."""
    factors = np.asarray(group["discount_factor"])
    impatience = np.maximum(1 - factors ** (1 / rates(group)[0]), 1e-16)
    return [np.log(group["cost"]), np.log(impatience), factors]


def _doubts(group: Any, times: np.ndarray) -> list[np.ndarray]:
    """Variances at some coming times, which tell agents with different beliefs apart."""
    distinct, floor = np.unique(times), 1e-3 * np.sqrt(group["cost"])
    some = distinct[[k for k in (0, 1, 2, 5, 23) if k < len(distinct)]]
    return [np.log(group.forecast(time)[1] + floor) / 2 for time in some]
