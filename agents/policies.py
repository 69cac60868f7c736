"""Learners that look only at the present."""

import math

from beliefsim.simulator import Limit, NonNegative

from .learners.learner import Learner


class MyopicAgent(Learner):
    """Minimises this wake-up's variance plus spending, so it buys its variance down to √cost.

    It spends at most `budget` at a wake-up. See Davies (2026), Lemma 1.

    >>> from beliefsim.environments import BrownianMotion, Environment
    >>> from beliefsim.simulator import Simulation
    >>> sim = Simulation(Environment(BrownianMotion()), seed=1)
    >>> reader = sim.add(MyopicAgent(cost=0.25), trace=True)
    >>> sim.run(until=3).trace.precision.round(3).tolist()
    [1.0, 1.333, 1.333]
    """

    compiled = True
    budget: Limit = math.inf

    def choose_precision(self) -> float:
        target, variance = math.sqrt(self.cost), self.variance
        if variance <= target:
            return 0.0
        # This is min(1/target − 1/variance, budget/cost), with one slow division in place of three.
        return min(target * (variance - target), self.budget * variance) / (self.cost * variance)


class BudgetAgent(Learner):
    """Spends its whole allowance at every wake-up, whatever the signal is worth.

    >>> from beliefsim.environments import BrownianMotion, Environment
    >>> from beliefsim.simulator import Simulation
    >>> sim = Simulation(Environment(BrownianMotion()), seed=1)
    >>> reader = sim.add(BudgetAgent(cost=0.25, budget=1))
    >>> sim.run(until=3).summary.precision.item()
    4.0
    """

    compiled = True
    budget: NonNegative

    def choose_precision(self) -> float:
        return self.budget / self.cost
