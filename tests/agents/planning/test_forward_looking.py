"""Forward-looking agents in a simulation, against closed forms and plans made on their own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad

from beliefsim.agents import ForwardLookingAgent, MyopicAgent, optimal_plan
from beliefsim.environments import (
    BrownianMotion,
    Constant,
    Environment,
    FractionalBrownianMotion,
    GaussianProcess,
    LinearTrend,
    Matern,
    OrnsteinUhlenbeck,
    Periodic,
    SquaredExponential,
)
from beliefsim.simulator import At, Every, Poisson, Simulation

TIMES = np.round(np.random.default_rng(0).exponential(0.5, 40).cumsum(), 1)  # some repeat
ROUTES = [OrnsteinUhlenbeck(), LinearTrend(), Periodic(4, 1), FractionalBrownianMotion(0.75)]


def start(process, agent, n=1, schedule=None):
    sim = Simulation(Environment(process), seed=1)
    return sim, sim.add(agent, n, schedule=schedule, trace=True, name="agents")


def bought(results, agent=0, since=0):
    return results.trace.query(f"agent == {agent} and time >= {since}").precision.to_numpy()


class Informed(GaussianProcess):
    """A prior given some signals, by the textbook formula."""

    def __init__(self, prior, times, precisions):
        known = np.greater(precisions, 0)
        self.prior, self.times = prior, np.asarray(times)[known]
        signals = prior.covariance(self.times[:, None], self.times)
        self.inverse = np.linalg.inv(signals + np.diag(1 / np.asarray(precisions)[known]))

    def covariance(self, s, t):
        left, right = (self.prior.covariance(np.asarray(x)[..., None], self.times) for x in (s, t))
        return self.prior.covariance(s, t) - (left @ self.inverse * right).sum(axis=-1)


@pytest.mark.parametrize(
    ("process", "schedule", "target"),
    [
        (BrownianMotion(), Every(1), 0.47602315),
        (BrownianMotion(), Poisson(1), 0.43645091),
        (OrnsteinUhlenbeck(), Poisson(1), 0.42887436),
    ],
)
def test_target_variances_are_the_reference_values(process, schedule, target):
    sim, _ = start(process, ForwardLookingAgent(0.25, 0.9), 3, schedule)
    assert_allclose(sim.run(until=20).trace.variance, target, rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("process", "cost", "first", "later"),
    [
        (BrownianMotion(), 0.25, 1.1007382, 1.4232420),
        (OrnsteinUhlenbeck(), 0.25, 1.1237924, 0.8820789),
        (OrnsteinUhlenbeck(), 1.1, 0.1266617, 0.0835196),
    ],
)
def test_precisions_on_endless_unit_steps_are_the_reference_values(process, cost, first, later):
    sim, _ = start(process, ForwardLookingAgent(cost, 0.9))
    assert_allclose(bought(sim.run(until=5)), [first] + 4 * [later], rtol=0, atol=1e-7)


def test_patience_lowers_the_target_and_the_steady_loss_and_raises_the_precision():
    factors = np.array([0, 0.1, 0.5, 0.9, 0.99, 0.9999])
    sim, group = start(BrownianMotion(), ForwardLookingAgent(0.25, factors), len(factors))
    sim.run(until=5)
    target, precision = group["target"], group["precision"]
    assert (target[0], precision[0]) == pytest.approx((0.5, 4 / 3))
    assert all(np.diff(target) < 0)
    assert all(np.diff(precision) > 0)
    assert all(np.diff(target + 0.25 * precision) < 0)


def test_each_agents_poisson_target_solves_its_own_equation():
    costs, factors, rates = [1e-6, 0.25, 0.5, 50], [0.5, 0.9999, 0.1, 0.99], [1, 30, 0.01, 200]
    _, group = start(OrnsteinUhlenbeck(), ForwardLookingAgent(costs, factors), 4, Poisson(rates))
    for cost, factor, rate, target in zip(costs, factors, rates, group["target"], strict=True):

        def later(log_gap, factor=factor, rate=rate, target=target):
            gap = np.exp(log_gap)
            grown = target - np.expm1(-gap) * (1 - target)
            return gap * rate * np.exp(-(rate + 1) * gap) * factor**gap / grown**2

        mean = quad(later, -40, 5, epsabs=0, epsrel=1e-13, limit=200)[0]
        assert 1 / target**2 - mean == pytest.approx(1 / cost, rel=1e-8)


@pytest.mark.parametrize(
    ("schedule", "discounts"), [(Every(2), 1 / (1 - 0.81)), (Poisson(2), 1 - 2 / np.log(0.9))]
)
def test_a_constant_is_learnt_in_one_purchase(schedule, discounts):
    sim, _ = start(Constant(), ForwardLookingAgent(0.25, 0.9), 1, schedule)
    first, *rest = bought(sim.run(until=30))
    assert first == pytest.approx((discounts / 0.25) ** 0.5 - 1, rel=1e-12)
    assert_allclose(rest, 0, atol=1e-12)


def test_it_never_buys_if_the_first_sliver_of_a_signal_does_not_pay():
    benefit = 1 / (1 - 0.9 * np.exp(-1))
    costs = benefit * np.array([0.999, 1.001])
    sim, group = start(OrnsteinUhlenbeck(), ForwardLookingAgent(costs, 0.9), 2)
    sim.run(until=10)
    assert list(group["spent"] > 0) == [True, False]


@pytest.mark.parametrize("schedule", [Every(0.5), At(TIMES), Poisson(2)], ids=str)
@pytest.mark.parametrize("process", ROUTES, ids=str)
def test_a_factor_of_zero_is_myopic(process, schedule):
    agents = ForwardLookingAgent(0.25, 0), MyopicAgent(0.25)
    ours, myopic = (bought(start(process, a, 1, schedule)[0].run(until=25)) for a in agents)
    assert_allclose(ours, myopic, atol=1e-12)


@pytest.mark.parametrize(
    ("process", "factor", "horizon"),
    [
        (BrownianMotion(0.2, sigma0=0), 0.9999, 1000),
        (LinearTrend(), 0.99, 6000),
        (Matern(2.5, 2), 0.9999, 1000),
        (Periodic(4, 1), 0.3, 200),
        (SquaredExponential(1), 0.6, 200),
    ],
    ids=str,
)
def test_an_endless_schedule_is_planned_as_the_start_of_a_long_one(process, factor, horizon):
    sim, _ = start(process, ForwardLookingAgent(0.25, factor), 1, Every(0.5, start=1))
    plan = optimal_plan(process, 1 + np.arange(horizon) / 2, 0.25, factor)
    assert_allclose(bought(sim.run(until=51)), plan.precision[:100], atol=1e-8)


def test_a_dense_plan_allows_for_the_future_beyond_its_reach():
    process = Constant() + OrnsteinUhlenbeck()
    sim, _ = start(process + 1e-9 * SquaredExponential(1), ForwardLookingAgent(0.25, 0.999))
    sim_of_states, _ = start(process, ForwardLookingAgent(0.25, 0.999))
    assert_allclose(bought(sim.run(until=20)), bought(sim_of_states.run(until=20)), rtol=1e-3)


@pytest.mark.parametrize("process", ROUTES, ids=str)
def test_each_agent_plans_for_its_own_cost_and_factor_and_prior(process):
    costs, factors = [0.25, 2, 0.25, 0.01], [0.9, 0.9, 0.5, 0.9999]
    agent = ForwardLookingAgent(costs, factors, prior=process)
    results = start(BrownianMotion(), agent, 4, At(TIMES))[0].run()
    for number, own in enumerate(zip(costs, factors, strict=True)):
        plan = optimal_plan(process, TIMES, *own)
        assert_allclose(bought(results, number), plan.precision, atol=1e-8)


@pytest.mark.parametrize("process", ROUTES, ids=str)
def test_after_an_outside_change_each_agent_plans_from_what_it_knows(process):
    sim, group = start(process, ForwardLookingAgent(0.25, 0.9), 4, At(TIMES))
    now = TIMES[15] + 0.01
    sim.run(until=now)
    group.set("cost", 1.0, where=group["agent"] == 1)
    group.receive(0.3, 8.0, where=group["agent"] == 2)
    group.wake(where=group["agent"] == 3)
    group.add(1, cost=0.1)
    group.remove(group["agent"] == 0)
    results = sim.run()
    for number, cost in enumerate([1.0, 0.25, 0.25, 0.1], 1):
        past = results.trace.query(f"agent == {number} and time <= {now}")
        received = 8.0 if number == 2 else 0.0
        belief = Informed(process, [*past.time, now], [*past.precision, received])
        plan = optimal_plan(belief, TIMES[now < TIMES], cost, 0.9)
        assert_allclose(bought(results, number, now + 0.01), plan.precision, atol=1e-7)


@pytest.mark.parametrize("process", ROUTES, ids=str)
def test_a_group_added_late_plans_for_the_times_that_are_left(process):
    sim = Simulation(Environment(process), seed=1)
    sim.run(until=TIMES[10])
    group = sim.add(ForwardLookingAgent(0.25, 0.9), schedule=At(TIMES), trace=True)
    plan = optimal_plan(process, TIMES[sim.now <= TIMES], 0.25, 0.9)
    assert_allclose(bought(sim.run()), plan.precision, atol=1e-8)
    sim.run(until=100)
    group.wake()
    assert group["target"][0] == 0.5  # past its horizon, no later self is left


def test_under_poisson_wakeups_a_change_of_cost_or_a_birth_gets_its_own_target():
    sim, group = start(BrownianMotion(), ForwardLookingAgent(1, 0.9), 3, Poisson(1))
    sim.run(until=2)
    before = group["target"][0]
    group.set("cost", 0.25, where=group["agent"] == 2)
    group.remove(group["agent"] == 0)
    group.add(1, cost=0.25)
    assert_allclose(group["target"], [before, 0.43645091, 0.43645091], atol=1e-8)


def present_values(process, cost, factor, schedule, memory=None, n=60):
    """A row for forward-looking agents, and one for myopic ones who wake at the same times."""
    values = []
    for agent in ForwardLookingAgent(cost, factor, memory=memory), MyopicAgent(cost, memory=memory):
        trace = start(process, agent, n, schedule)[0].run(until=-6 / np.log(factor)).trace
        losses = (trace.variance + trace.spending) * factor**trace.time
        values.append(np.bincount(trace.agent, losses, n))
    return np.array(values)


@pytest.mark.parametrize(
    ("process", "cost", "factor", "rate"),
    [
        (LinearTrend(), 0.25, 0.9, 1),
        (Matern(1.5, 2), 0.25, 0.9, 1),
        (Matern(2.5, 20), 3, 0.8, 5),
        (BrownianMotion() + OrnsteinUhlenbeck(), 0.25, 0.9, 1),
        (Periodic(4, 1), 0.25, 0.7, 1),
        (SquaredExponential(2), 0.25, 0.3, 2),
    ],
    ids=str,
)
def test_under_poisson_wakeups_the_approximation_beats_myopia(process, cost, factor, rate):
    ours, myopic = present_values(process, cost, factor, Poisson(rate))
    gains = myopic - ours
    assert gains.mean() > 3 * gains.std() / len(gains) ** 0.5


def test_the_poisson_approximation_is_close_where_the_optimum_is_known():
    nearly_brownian = BrownianMotion() + 1e-6 * OrnsteinUhlenbeck()
    sim, group = start(nearly_brownian, ForwardLookingAgent(0.25, 0.9), 5, Poisson(1))
    sim.run(until=30)
    assert_allclose(group["target"], 0.43645091, rtol=0.02)


@pytest.mark.parametrize("process", [BrownianMotion(), LinearTrend(), SquaredExponential(2)])
def test_an_agent_with_a_short_memory_beats_myopia(process):
    ours, myopic = present_values(process, 0.25, 0.8, Every(1), memory=3, n=1)
    assert ours < myopic


def test_an_agent_that_forgets_each_signal_at_the_next_does_not_buy_for_the_future():
    sim, _ = start(Constant(), ForwardLookingAgent(0.25, 0.99, memory=1))
    assert_allclose(bought(sim.run(until=30)), 1)


def test_a_memory_that_never_fills_changes_nothing():
    agents = (ForwardLookingAgent(0.25, 0.9, memory=memory) for memory in (None, 100))
    whole, limited = (bought(start(Matern(1.5, 2), a)[0].run(until=50)) for a in agents)
    assert_allclose(limited, whole, atol=1e-9)


class Plain(ForwardLookingAgent):
    compiled = False


@pytest.mark.parametrize("schedule", [Every(1), Poisson(1)], ids=str)
def test_plans_are_the_same_plain_or_compiled_and_in_one_run_or_several(schedule):
    results = []
    for kind, pauses in (ForwardLookingAgent, []), (ForwardLookingAgent, [4, 32, 40]), (Plain, []):
        sim, _ = start(LinearTrend(), kind([0.25, 1], 0.9), 2, schedule)
        for until in pauses:
            sim.run(until)
        results.append(bought(sim.run(until=100), 1))
    assert_array_equal(results[1], results[0])
    assert_allclose(results[2], results[0], atol=1e-12)


@pytest.mark.parametrize("factor", [1, -0.1, np.nan])
def test_a_discount_factor_outside_the_unit_interval_is_refused(factor):
    with pytest.raises(ValueError, match="discount_factor must be at least 0 and below 1"):
        ForwardLookingAgent(0.25, factor)


def test_the_target_follows_a_cost_that_is_set_on_the_agent():
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    group = sim.add(Plain(cost=0.25, discount_factor=0.9), trace=True)
    sim.run(2)
    group[0].cost = 1.0
    assert_allclose(sim.run(3).trace.variance, [0.47602315, 0.47602315, 2 * 0.47602315], atol=1e-7)
