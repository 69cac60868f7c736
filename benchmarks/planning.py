"""Planning: its growth with the number of times, and its price beside not planning."""

from functools import partial

import numpy as np
from harness import Limit, timed
from scipy.stats import lognorm

from beliefsim.agents import ForwardLookingAgent, MyopicAgent, SavingAgent, optimal_plan
from beliefsim.environments import (
    BrownianMotion,
    Environment,
    LinearTrend,
    Matern,
    OrnsteinUhlenbeck,
)
from beliefsim.simulator import Every, Poisson, Simulation

COSTS = lognorm(0.5, scale=0.25)


def growth(process):
    """Seconds for 100,000 random times, and ten times those for the first 10,000."""
    times = np.random.default_rng(1).exponential(size=100_000).cumsum()
    long, plan = timed(lambda: optimal_plan(process, times, 0.25, 0.9))
    short, start = timed(lambda: optimal_plan(process, times[:10_000], 0.25, 0.9))
    np.testing.assert_allclose(plan.precision[:9_000], start.precision[:9_000], atol=1e-7)
    return long, 10 * short


def population(process, schedule):
    """Seconds for 100,000 agents with their own costs to plan and run, and for myopic ones."""

    def run(agent):
        sim = Simulation(Environment(process), seed=1)
        sim.add(agent, n=100_000, schedule=schedule, name="readers")
        return sim.run(until=100).summary.iloc[0]

    ours, patient = timed(lambda: run(ForwardLookingAgent(COSTS, 0.9)))
    theirs, myopic = timed(lambda: run(MyopicAgent(COSTS)))
    assert patient.wakeups == myopic.wakeups
    assert patient.variance + patient.spending < myopic.variance + myopic.spending
    return ours, theirs


def savers(n=3170, steps=130):
    """Seconds for savers with their own budgets and outside options, and for a tenth as many."""

    def run(count):
        sim = Simulation(Environment(BrownianMotion()), seed=1)
        group = sim.add(SavingAgent(1, budget=lognorm(1), outside_option=lognorm(0.7)), count)
        sim.run(until=steps)
        assert (group["spent"] <= group["budget"] * steps * (1 + 1e-9)).all()

    return timed(lambda: run(n), repeats=1)[0], 10 * timed(lambda: run(n // 10), repeats=1)[0]


def rows():
    processes = {"Brownian": BrownianMotion(), "Matérn 3/2": Matern(1.5, 2), "trend": LinearTrend()}
    for name, process in processes.items():
        job = f"optimal_plan, {name}, 10⁵ times"
        yield Limit(job, "10 × its time for 10⁴", 1 / 1.5, partial(growth, process))
    for name, process, schedule in [
        ("Brownian", BrownianMotion(), Every(1)),
        ("Ornstein–Uhlenbeck", OrnsteinUhlenbeck(), Poisson(1)),
    ]:
        job = f"10⁵ forward-looking agents, {name}, {schedule}"
        yield Limit(job, "myopic agents", 0.5, partial(population, process, schedule))
    yield Limit("3,170 varied `SavingAgent`s", "10 × a tenth as many", 1, savers)
