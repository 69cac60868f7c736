"""Keeps a group's forward-looking allocating or inattentive agents supplied with benefits."""

import math
from typing import cast

import numpy as np

from beliefsim.environments.linear.lanes import unpacked
from beliefsim.simulator import Every, Group

from ..planning.changes import Changes, Expiry
from . import stages
from .plans import BenefitPlanner, Way
from .routines import Attending


class GroupBenefits:
    """One group's plans: made when it is added, after a change, and when they run out."""

    def __init__(self, group: Group, *names: str) -> None:
        """`names` are the fields of a cost or a capacity, and then of the discount factor."""
        self.routine, self.schedule = cast(Attending, group.routine), cast(Every, group.schedule)
        self.routine.check_can_plan()
        problem, space = self.routine.problem(), self.routine.variables.space
        self.planner = BenefitPlanner(problem, space, self.schedule, group.sim.threads)
        self.changes, self.expiry = Changes(group, *names), Expiry()
        #: The lower triangles of the steady benefits, of which agents who are alike share one.
        self.triangles = np.empty((0, space.dimension * (space.dimension + 1) // 2))

    def plan(self, group: Group) -> None:
        """Fill the cells and constants that the stages read."""
        with self.changes.planning():
            before = self.changes.previous_rows(group)
            agents, everyone, table = self._agents(), group.rows(), self.routine.table
            plans = agents[:, 2] > 0
            rows, agents = everyone[plans], agents[plans]
            if not len(rows):
                table.set(stages.PLAN, everyone, 0)
                return
            triangles, places = self._steady_states(rows, agents, before[plans] < 0)
            first, ran_out = group.next_wakeup, group.sim.now >= self.expiry.time
            priors = self._priors(rows, self.schedule.time(first))
            way = self.planner.way(
                first, agents, priors, lambda i: unpacked(triangles[places[i]]), ran_out
            )
            table.set(stages.PLAN, everyone, np.cumsum(plans) * plans)
            self.triangles = triangles
            table.set(stages.STEADY_ROW, rows, places)
            table.set_constant(stages.STEADY, triangles)
            self._install(way, rows, first)
            self.expiry.set(
                group, math.inf if way.settled else self.schedule.time(first + way.length)
            )

    def _agents(self) -> np.ndarray:
        """A row of cost, capacity and discount for each agent."""
        columns = self.changes.columns
        discounts = columns["discount_factor"] ** self.schedule.interval
        costs, capacities = columns.get("cost", 0.0), columns.get("capacity", math.inf)
        return np.column_stack(np.broadcast_arrays(costs, capacities, discounts))

    def _steady_states(
        self, rows: np.ndarray, agents: np.ndarray, changed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The triangles that are still in use and those of the changed agents; each one's row."""
        places = self.routine.table.get(stages.STEADY_ROW, rows).astype(np.int64)
        kept, places[~changed] = np.unique(places[~changed], return_inverse=True)
        if not changed.any():
            return self.triangles[kept], places
        benefits, which = self.planner.steady_benefits(agents[changed])
        a, b = np.tril_indices(benefits.shape[1])
        places[changed] = len(kept) + which
        return np.vstack([self.triangles[kept], benefits[:, a, b]]), places

    def _priors(self, rows: np.ndarray, time: float) -> np.ndarray:
        """The agents' covariances at their next wake-up."""
        beliefs = self.routine.filter
        covariances, since = beliefs.covariances(rows), beliefs.since(rows)
        for start in np.unique(since):
            (A, Q), alike = beliefs.space.transition(start, time), since == start
            covariances[alike] = A @ covariances[alike] @ A.T + Q
        return covariances

    def _install(self, way: Way, rows: np.ndarray, first: int) -> None:
        table, (values, slopes, clusters, offsets) = self.routine.table, way.table
        self.routine.start_planning()
        table.set(stages.CLUSTER, rows, clusters)
        table.set_constant(stages.VALUES, values)
        table.set_constant(stages.SLOPES, slopes.reshape(len(values), slopes[0].size))
        table.set_constant(stages.OFFSETS, offsets)
        table.set_constant(stages.FLOORS, self.planner.floors)
        table.set_constant(stages.FIRST_TIME, self.schedule.time(first))
        table.set_constant(stages.INTERVAL, self.schedule.interval)
        table.set_constant(stages.WAY_LENGTH, way.length)


def plan_benefits(group: Group, limit: str) -> None:
    """The `prepare` of both kinds of agent. `limit` is the field of their cost or capacity."""
    if "benefits" not in group.workspace:
        if not group["discount_factor"].any():
            return
        group.workspace["benefits"] = GroupBenefits(group, limit, "discount_factor")
    group.workspace["benefits"].plan(group)
