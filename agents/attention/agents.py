"""`AllocatingAgent` and `InattentiveAgent`: agents who choose what to attend to."""

import math
from typing import Annotated, Any, cast

import numpy as np

from beliefsim.simulator import SETTING, DiscountFactor, Group, Limit, NonNegative, Positive
from beliefsim.simulator.engine import GroupSetup

from ..vector import VectorLearner
from ..vector.sources import Sources, Target
from .arguments import check_one_limit
from .groups import plan_benefits
from .routines import Allocating, Inattention


class AllocatingAgent(VectorLearner):
    """Chooses the precisions of all its sources together, to minimise its variance plus spending.

    With one variable and one source it is `MyopicAgent` or `ForwardLookingAgent`.

    Attributes:
        discount_factor: The weight of a loss one unit of time later. A positive one needs `Every`.
        budget: The most that it spends at a wake-up. A finite one needs a discount factor of 0.

    >>> from beliefsim.agents import Source
    >>> from beliefsim.environments import Constant, Environment, Joint
    >>> from beliefsim.simulator import Simulation
    >>> sources = {"cheap": Source({"a": 1}), "dear": Source({"b": 1}, cost=4)}
    >>> sim = Simulation(Environment(Joint(a=Constant(), b=Constant())), seed=1)
    >>> group = sim.add(AllocatingAgent(cost=0.01, sources=sources))
    >>> sim.run(until=1).summary[["precision_cheap", "precision_dear"]].round(6).values.tolist()
    [[9.0, 4.0]]
    """

    compiled = True
    target: Annotated[Target, SETTING] = None
    discount_factor: DiscountFactor = 0.0
    budget: Limit = math.inf

    def cost_and_budget(self) -> tuple[float, float]:
        """Those under which it chooses at this wake-up."""
        return self.cost, self.budget

    @classmethod
    def prepare(cls, group: Group) -> None:
        both = (group["discount_factor"] > 0) & (group["budget"] < math.inf)
        if both.any():
            raise ValueError(
                f"{cls.__name__} with a budget needs a discount_factor of 0, but agent "
                f"{group['agent'][np.argmax(both)]} has both."
            )
        plan_benefits(group, "cost")

    def make_routine(self, setup: GroupSetup) -> Allocating:
        return Allocating(setup, self)


class InattentiveAgent(VectorLearner):
    """Designs its own signals, to minimise the present value of its variance plus spending.

    This is the rationally inattentive agent of Sims (2003). It starts from the prior, and takes the
    best way to the steady state of `optimal_attention`.

    Attributes:
        cost: What it pays for each nat of information.
        capacity: Or the nats that it has, for nothing, at each wake-up.
        target: The loadings of what it wants to know, or a list of them; by default each variable.
        discount_factor: The weight of a loss one unit of time later. A positive one needs `Every`.
        prior: The process that it believes the state to follow; by default the environment's.

    >>> from beliefsim.environments import ARMA, Environment
    >>> from beliefsim.simulator import Simulation
    >>> sim = Simulation(Environment(ARMA(ar=[0.8])), seed=1)
    >>> group = sim.add(InattentiveAgent(cost=[1, 2]), n=2)
    >>> sim.run(until=10).agents.variance.round(6).tolist()
    [0.5, 1.0]
    """

    compiled = True
    cost: Positive | None = None  # type: ignore[assignment]
    capacity: NonNegative | None = None
    target: Annotated[Target, SETTING] = None
    discount_factor: DiscountFactor = 0.0
    sources: Annotated[Sources, SETTING] = ()

    def __init__(self, *values: Any, **named: Any) -> None:
        super().__init__(*values, **named)
        check_one_limit(type(self).__name__, self.cost, self.capacity)

    def cost_of_a_nat(self) -> float:
        """The cost under which it chooses at this wake-up, if it has one."""
        return self.cost  # type: ignore[return-value]

    def nats_allowed(self) -> float:
        """Its capacity at this wake-up, if it has one."""
        return self.capacity  # type: ignore[return-value]

    @classmethod
    def prepare(cls, group: Group) -> None:
        plan_benefits(group, "cost" if cast(Inattention, group.routine).pays else "capacity")

    def make_routine(self, setup: GroupSetup) -> Inattention:
        if "price" in self.overridden():
            raise TypeError(
                f"{type(self).__name__} pays for nats, so its `price` would never be called."
            )
        return Inattention(setup, self, pays=self.cost is not None)
