"""Agents on a budget, against reference values and a plain search over cycles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from beliefsim.agents import BudgetAgent, MyopicAgent, SavingAgent
from beliefsim.environments import (
    BrownianMotion,
    Constant,
    Environment,
    LinearTrend,
    Matern,
    Periodic,
    SquaredExponential,
)
from beliefsim.simulator import At, Every, Group, Poisson, Simulation

LIMIT = 0.55316873  # of long cycles, in the reference case


def start(agent, process=None, n=1, schedule=None):
    sim = Simulation(Environment(process or BrownianMotion()), seed=1)
    return sim, sim.add(agent, n, schedule=schedule, trace=True, name="agents")


def mean_loss(agent, option, until, *setting, since=0):
    trace = start(agent, *setting)[0].run(until).trace
    return np.minimum(trace.variance[trace.time >= since], option).mean()


def long_run_loss(saves_for, buys_for, budget=1, option=0.75):
    """By the recursion of a Brownian state's variance. The defaults are the reference case."""
    cycle, variance, losses = [0] * saves_for + [1 + saves_for / buys_for] * buys_for, 1, []
    for precision in 40 * cycle:
        variance = 1 / (1 / (variance + 1) + budget * precision)
        losses.append(min(variance, option))
    return np.mean(losses[-len(cycle) :])


class Habitual(SavingAgent):
    """Keeps the cycle that it is given."""

    @classmethod
    def prepare(cls, group: Group) -> None:
        pass


def test_an_even_rate_gives_the_reference_loss():
    loss = mean_loss(BudgetAgent(1, budget=1), 0.75, 100, since=40)
    assert loss == pytest.approx(0.61803399, abs=1e-7)


@pytest.mark.parametrize(("half", "loss"), [(1, 0.58210678), (2, 0.57656076)])
def test_short_cycles_give_the_reference_losses(half, loss):
    agent = Habitual(1, 1, 0.75, saves_for=half, buys_for=half)
    assert mean_loss(agent, 0.75, 100, since=40) == pytest.approx(loss, abs=1e-7)


def test_long_cycles_tend_to_the_reference_limit():
    shares = np.linspace(0.5, 0.8, 2000)  # of the time spent buying, at an even rate
    sim, group = start(BudgetAgent(1, budget=1 / shares), n=len(shares))
    sim.run(until=20)
    variances = sim.results.trace.variance.to_numpy()[-len(group) :]
    assert min(shares * variances + (1 - shares) * 0.75) == pytest.approx(LIMIT, abs=1e-7)


def test_a_myopic_agent_buys_no_more_than_its_budget_allows():
    sim, _ = start(MyopicAgent(0.25, budget=0.3))
    assert_allclose(sim.run(until=4).trace.precision, [1, 1.2, 1.2, 1.2])


def test_it_takes_the_shortest_cycle_within_one_percent_of_the_limit():
    near = (
        length
        for length in range(2, 60)
        if min(long_run_loss(length - k, k) for k in range(1, length)) <= 1.01 * LIMIT
    )
    _, group = start(SavingAgent(1, 1, 0.75))
    cycle = group["saves_for"][0], group["buys_for"][0]
    assert sum(cycle) == next(near)
    assert long_run_loss(*cycle) <= 1.01 * LIMIT
    assert mean_loss(SavingAgent(1, 1, 0.75), 0.75, 4000) <= 0.565


def test_its_loss_is_the_outside_option_whenever_its_variance_is_higher():
    trace = start(SavingAgent(1, 1, 0.75))[0].run(until=100).trace
    out = trace.variance > 0.75
    assert 0 < out.mean() < 1
    assert_allclose(
        trace.loss - trace.spending, np.where(out, 0.75, trace.squared_error), atol=1e-12
    )


@pytest.mark.parametrize("memory", [None, 2])
@pytest.mark.parametrize("schedule", [Every(1), At(np.arange(45) ** 1.05), Poisson(1)], ids=str)
@pytest.mark.parametrize("process", [BrownianMotion(), Matern(1.5, 1), SquaredExponential(1)])
def test_it_never_borrows_and_beats_an_even_rate(process, schedule, memory):
    budgets = np.array([0.2, 0.4])
    losses = []
    for agent in (
        BudgetAgent(1, budgets, memory=memory),
        SavingAgent(1, budgets, 0.5, memory=memory),
    ):
        trace = start(agent, process, 2, schedule)[0].run(until=60).trace
        savings = (budgets[trace.agent] - trace.spending).groupby(trace.agent).cumsum()
        assert savings.min() > -1e-12
        losses.append(np.minimum(trace.variance, 0.5).groupby(trace.agent).mean())
    assert all(losses[1] < losses[0])


@pytest.mark.parametrize(
    ("process", "budget", "option"),
    [
        (Constant(), 0.1, 0.75),
        (LinearTrend(), 1, 0.75),
        (Periodic(4, 1), 0.02, 0.5),
        (BrownianMotion(), 20, 0.75),
        (BrownianMotion(), 1, np.inf),
        (BrownianMotion(), 1, 0),
        (BrownianMotion(), 0, 0.75),
    ],
)
def test_it_spends_evenly_where_saving_gains_nothing(process, budget, option):
    sim, _ = start(SavingAgent(2, budget, option), process)
    assert_allclose(sim.run(until=50).trace.precision, budget / 2)


def test_a_change_gives_a_new_cycle_to_those_it_touches_and_keeps_their_savings():
    sim, group = start(SavingAgent(1, 1, 0.75), n=2)
    sim.run(until=5)
    group.set("budget", 20, where=group["agent"] == 1)
    group.add(1, budget=20)
    sim.run(until=6)
    assert_allclose(group["spent"], [0, 25, 20])
    assert group["phase"][0] == 6


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_its_cycle_does_not_depend_on_the_states_units(unit):
    usual = start(SavingAgent(1, 1, 0.75))[1]
    scaled = start(SavingAgent(unit**4, unit**2, 0.75 * unit**2), unit * BrownianMotion())[1]
    assert [scaled[n][0] for n in ("saves_for", "buys_for")] == [
        usual[n][0] for n in ("saves_for", "buys_for")
    ]


def test_a_drifting_price_does_not_keep_it_saving_for_ever():
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    group = sim.add(SavingAgent(cost=1, budget=1, outside_option=0.75))
    sim.on(Every(10), lambda: group.set("cost", group["cost"] * 1.0001))
    sim.run(400)
    assert 400 - 31 < group["spent"][0] <= 400


def test_in_a_widely_varied_group_each_does_within_one_percent_of_what_it_would_alone():
    budgets, options = np.random.default_rng(1).lognormal(0, 0.5, (2, 2000))

    def first_losses(n):
        group = start(SavingAgent(1, budgets[:n], options[:n]), n=n)[1]
        agents = zip(group["saves_for"], group["buys_for"], budgets[:16], options, strict=False)
        return np.array([long_run_loss(*agent) for agent in agents])

    assert_allclose(first_losses(2000), first_losses(16), rtol=0.01)
