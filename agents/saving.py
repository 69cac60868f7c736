"""`SavingAgent`: a learner on an allowance, who may bank it."""

import numpy as np

from beliefsim.simulator import Group, Limit, NonNegative

from .learners.learner import Learner
from .planning.changes import Changes
from .planning.cycles import best_cycles


class SavingAgent(Learner):
    """Is given `budget` at each wake-up, and may bank it, but never borrow.

    It takes an outside option whenever its variance is above that option's loss. Being a little
    informed is then worthless, so it saves for some wake-ups and spends evenly over the next few.
    It takes the shortest such cycle whose mean loss is within 1 % of the limit of long ones. See
    Immorlica, Kash and Lucier (2021).

    Attributes:
        outside_option: The loss from not acting on its belief.
        saves_for, buys_for: The wake-ups in the two parts of its cycle. Planning fills them.
        phase: The wake-ups that it has had in the present cycle.
        income: All that it has been given. What it has not `spent` of this is its savings.

    >>> from beliefsim.environments import BrownianMotion, Environment
    >>> from beliefsim.simulator import Simulation
    >>> sim = Simulation(Environment(BrownianMotion()), seed=1)
    >>> saver = sim.add(SavingAgent(cost=1, budget=1, outside_option=0.75))[0]
    >>> saver.saves_for, saver.buys_for
    (13, 18)
    """

    compiled = True
    budget: NonNegative
    outside_option: Limit
    saves_for: int = 0
    buys_for: int = 1
    phase: int = 0
    income: NonNegative = 0.0

    def choose_precision(self) -> float:
        self.income += self.budget
        left = self.saves_for + self.buys_for - self.phase
        self.phase = self.phase + 1 if left > 1 else 0
        if left > self.buys_for:
            return 0.0
        savings = self.income - self.spent
        even = (savings + (left - 1) * self.budget) / left
        return max(min(even, savings), 0.0) / self.cost

    def action_loss(self, state: float) -> float:
        if self.variance > self.outside_option:
            return self.outside_option
        return super().action_loss(state)

    @classmethod
    def prepare(cls, group: Group) -> None:
        if "changes" not in group.workspace:
            group.workspace["changes"] = Changes(group, "cost", "budget", "outside_option")
        changes = group.workspace["changes"]
        with changes.planning():
            changed = changes.previous_rows(group) < 0
            if changed.any():
                saves_for, buys_for = best_cycles(group, np.flatnonzero(changed)).T
                group.set("saves_for", saves_for, where=changed)
                group.set("buys_for", buys_for, where=changed)
                # It keeps its place: starting afresh at each change, it might never come to buy.
                phase = np.minimum(group["phase"][changed], saves_for + buys_for - 1)
                group.set("phase", phase, where=changed)
