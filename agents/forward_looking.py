"""`ForwardLookingAgent`: a learner that also buys for its later selves."""

import math

import numpy as np

from beliefsim.simulator import DiscountFactor, Every, Group

from .learner import Learner
from .planning.targets import poisson_worths, regular_worths


class ForwardLookingAgent(Learner):
    """Minimises the present value of its variances and spending."""

    compiled = True
    discount_factor: DiscountFactor
    target: float = math.nan

    def choose_precision(self) -> float:
        target, variance = self.target, self.variance
        return (variance - target) / (variance * target) if variance > target else 0.0

    @classmethod
    def prepare(cls, group: Group) -> None:
        form, schedule = group.prior.state_space, group.schedule
        costs, factors = np.array(group["cost"]), np.array(group["discount_factor"])
        if isinstance(schedule, Every):
            worths = regular_worths(form, schedule.interval, costs, factors)
        else:
            worths = poisson_worths(form, costs, factors, np.array(group["rate"]), group.sim.threads)
        group.set("target", np.sqrt(costs / worths))
