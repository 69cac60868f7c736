"""`ForwardLookingAgent`: a learner that also buys for its later selves."""

import math
from typing import cast

import numpy as np

from beliefsim.simulator import DiscountFactor, Group
from beliefsim.simulator.engine import GroupSetup

from .learners.group import LearnerGroup
from .learners.learner import Learner
from .learners.routine import Learning
from .planning.groups import has_constant_targets, planner_for


class ForwardLookingAgent(Learner):
    """Minimises the present value of its variances and spending. See Davies (2026), section 4.

    It buys its variance down to a target, as a myopic agent does, but a lower one: √(cost / worth),
    where the worth is a signal's whole benefit over its immediate one. It plans for its own
    schedule, as if it heard no advice, and again after an outside change. Under `At`, the last time
    is its horizon. docs/methods/planning.md says where plans are exact.

    Attributes:
        discount_factor: The weight of a loss one unit of time later. A factor of 0 is myopic.
        target: The variance that it buys down to. Planning fills this and the fields below.
        planned_cost: The cost for which a constant target was set.
        plan: Its row of `clusters` and `offsets`, or −1 if its worth is constant.
        plan_start: How many wake-ups it had had at the first column of `worths`.
        worths: Where worths vary, a row for each cluster of agents, and a column for each
            wake-up. They are those of the agent at the cluster's centre.
        slopes: How the logarithm of each of those changes with each feature of an agent.
        clusters, offsets: Each agent's cluster, and its features less those of the centre.

    >>> from beliefsim.environments import BrownianMotion, Environment
    >>> from beliefsim.simulator import Simulation
    >>> sim = Simulation(Environment(BrownianMotion()), seed=1)
    >>> group = sim.add(ForwardLookingAgent(cost=0.25, discount_factor=[0, 0.9]), n=2)
    >>> group["target"].round(3).tolist()
    [0.5, 0.476]
    """

    compiled = True
    discount_factor: DiscountFactor
    target: float = math.nan
    planned_cost: float = math.nan
    plan: int = -1
    plan_start: int = 0
    worths: np.ndarray = np.ones((0, 0))
    slopes: np.ndarray = np.zeros((0, 0, 0))
    clusters: np.ndarray = np.zeros(0, np.int64)
    offsets: np.ndarray = np.zeros((0, 0))

    def choose_precision(self) -> float:
        if self.plan >= 0:
            self.target = math.sqrt(self.cost / self._planned_worth())
        elif self.cost != self.planned_cost:  # changed on the agent, with no new plan
            self.target *= math.sqrt(self.cost / self.planned_cost)
            self.planned_cost = self.cost
        target, variance = self.target, self.variance
        return (variance - target) / (variance * target) if variance > target else 0.0

    def _planned_worth(self) -> float:
        """Its cluster's worth at this wake-up, adjusted for its own features."""
        cluster = self.clusters[self.plan]
        step = min(self.wakeups - self.plan_start, self.worths.shape[1] - 1)
        worth = self.worths[cluster, step]
        if self.offsets.shape[1]:
            change = 0.0
            for k in range(self.offsets.shape[1]):
                change += self.slopes[cluster, step, k] * self.offsets[self.plan, k]
            worth *= math.exp(change)
        return worth

    def make_routine(self, setup: GroupSetup) -> Learning:
        routine = super().make_routine(setup)
        if has_constant_targets(routine.prior, setup.schedule):
            # It is never called, but its loop would keep the policy from being vectorised.
            routine.substitutes["_planned_worth"] = _no_plan
        return routine

    @classmethod
    def prepare(cls, group: Group) -> None:
        if "planner" not in group.workspace:
            group.workspace["planner"] = planner_for(cast(LearnerGroup, group))
        worths, table, done = group.workspace["planner"].plan(group)
        group.set("target", np.sqrt(group["cost"] / worths))
        group.set("planned_cost", group["cost"])
        group.set("plan", -1 if table is None else np.arange(len(group)))
        group.set("plan_start", group["wakeups"] - done)
        if table is not None:
            group.set("worths", np.exp(table.values))
            group.set("slopes", table.slopes)
            group.set("clusters", table.clusters)
            group.set("offsets", table.offsets)


def _no_plan(self: ForwardLookingAgent) -> float:
    return math.nan
