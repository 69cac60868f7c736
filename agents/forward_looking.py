"""`ForwardLookingAgent`: a learner that also buys for its later selves."""

import math
from weakref import WeakKeyDictionary

import numpy as np

from beliefsim.simulator import DiscountFactor, Group

from .learners.learner import Learner
from .planning.groups import GroupPlanner

_planners: WeakKeyDictionary[Group, GroupPlanner] = WeakKeyDictionary()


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
        worths: Where worths vary, a row for each plan and a column for each wake-up.
        plan: Its row of `worths`, or −1 if its worth is constant.
        plan_start: How many wake-ups it had had at the first column.
    """

    compiled = True
    discount_factor: DiscountFactor
    target: float = math.nan
    planned_cost: float = math.nan
    worths: np.ndarray = np.ones((0, 0))
    plan: int = -1
    plan_start: int = 0

    def choose_precision(self) -> float:
        if self.plan >= 0:
            step = min(self.wakeups - self.plan_start, self.worths.shape[1] - 1)
            self.target = math.sqrt(self.cost / self.worths[self.plan, step])
        elif self.cost != self.planned_cost:  # changed on the agent, with no new plan
            self.target *= math.sqrt(self.cost / self.planned_cost)
            self.planned_cost = self.cost
        target, variance = self.target, self.variance
        return (variance - target) / (variance * target) if variance > target else 0.0

    @classmethod
    def prepare(cls, group: Group) -> None:
        planner = _planners[group] = _planners.get(group) or GroupPlanner(group)
        plans = planner.plan(group)
        group.set("target", np.sqrt(group["cost"] / plans.worths))
        group.set("planned_cost", group["cost"])
        group.set("plan", plans.rows)
        if plans.table.size:
            group.set("worths", plans.table)
            group.set("plan_start", group["wakeups"] - plans.done)
