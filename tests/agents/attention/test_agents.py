"""Allocating and inattentive agents, against reference values and plain dense solvers."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.optimize import minimize

from beliefsim.agents import (
    AllocatingAgent,
    ForwardLookingAgent,
    InattentiveAgent,
    MyopicAgent,
    Source,
    attention_equilibrium,
    optimal_attention,
)
from beliefsim.environments import (
    ARMA,
    Autoregression,
    BrownianMotion,
    Constant,
    Environment,
    Joint,
    LinearTrend,
    OrnsteinUhlenbeck,
    Own,
)
from beliefsim.simulator import At, Every, Poisson, Simulation

A, Q = np.diag([0.95, 0.4]), np.diag([0.0975, 0.86])
SIMS = Autoregression(A, Q**0.5)
SOURCES = [Source([1, 0], 0.1), Source([0, 1], 0.2), Source([1, -0.5], 0.05)]
PRECISIONS = ["precision_0", "precision_1", "precision_2"]


def start(agent, process=SIMS, n=1, schedule=None):
    sim = Simulation(Environment(process), seed=1)
    return sim, sim.add(agent, n, schedule=schedule, trace=True, name="agents")


def trace(agent, until, *setting, **options):
    return start(agent, *setting, **options)[0].run(until).trace


def by_agent(table, column="variance"):
    return table.pivot(index="agent", columns="time", values=column).to_numpy()


@pytest.mark.parametrize(
    ("setting", "first", "later"),
    [
        ({}, [2.1622777, 1.2593238, 0], None),
        ({"budget": 0.2}, [1.0518021, 0.4740990, 0], None),
        ({"discount_factor": 0.9}, [3.3181099, 1.2962170, 0], [1.0555042, 1.1981463, 0]),
    ],
)
def test_allocated_precisions_are_the_reference_values(setting, first, later):
    bought = trace(AllocatingAgent(1, SOURCES, [1, 1], **setting), 80)[PRECISIONS].to_numpy()
    assert_allclose(bought[0], first, rtol=0, atol=1e-6)
    if later:
        assert_allclose(bought[-1], later, rtol=0, atol=1e-6)


def test_the_inattentive_way_from_the_prior_has_the_reference_variances():
    variances = trace(InattentiveAgent(2, target=[1, 1], discount_factor=0.9), 200).variance
    assert_allclose(variances[:4], [0.7496149, 0.7779818, 0.7872567, 0.7919581], rtol=0, atol=1e-6)
    assert variances[199] == pytest.approx(0.7997735, abs=1e-6)


@pytest.mark.parametrize("factor", [0, 0.9])
@pytest.mark.parametrize("limit", [{"cost": 0.2}, {"capacity": 0.5}], ids=str)
@pytest.mark.parametrize("target", [[1, 1], None, [[1, 1], [1, 0], [0, 2]]], ids=str)
def test_an_inattentive_agent_reaches_the_steady_state(target, limit, factor):
    sim, group = start(InattentiveAgent(target=target, discount_factor=factor, **limit))
    last = sim.run(until=300).trace.iloc[-1]
    steady = optimal_attention(SIMS, target, discount_factor=factor, **limit)
    assert_allclose(group["covariance"][0], steady.prior, atol=1e-8)
    assert (last.variance, last.information) == pytest.approx((steady.variance, steady.information))
    assert last.spending == pytest.approx(limit.get("cost", 0) * steady.information)


@pytest.mark.parametrize(
    ("process", "schedule", "factor"),
    [
        (OrnsteinUhlenbeck(), Poisson(2), 0),
        (ARMA(ar=[0.5, 0.3]), At([0, 0.5, 1, 1, 4]), 0),
        (BrownianMotion(0.2, sigma0=0), Every(0.5), 0.9),
        (ARMA(ar=[0.9]), Every(0.4), 0.9),  # its transitions differ
        (LinearTrend(), Every(1), 0.9),  # it has no steady state
        (LinearTrend(), Every(1), 0.99),
        (Constant(), Every(1), 0.9),
    ],
    ids=str,
)
def test_with_one_variable_and_one_source_it_is_daviess_agent(process, schedule, factor):
    davies = ForwardLookingAgent(0.25, factor) if factor else MyopicAgent(0.25)
    allocating = AllocatingAgent(0.25, [Source([1])], discount_factor=factor)
    ours, his = (trace(agent, 70, process, 1, schedule) for agent in (allocating, davies))
    columns = ["precision", "variance", "spending", "mean"]
    assert_allclose(ours[columns], his[columns], atol=1e-6)


def test_a_general_solver_finds_the_same_way_among_sources():
    process = Autoregression(
        [[0.7, 0.3], [-0.2, 0.5]], [[1, 0], [0.5, 0.3]], covariance0=9 * np.eye(2)
    )
    A, L = process.transition, process.shocks
    rows, costs, steps = np.array([s.loadings for s in SOURCES]), np.array([0.1, 0.2, 0.05]), 9

    def present_value(flat):
        S, value = 9 * np.eye(2), 0
        for t, p in enumerate(flat.reshape(steps, 3)):
            P = np.linalg.inv(np.linalg.inv(S) + rows.T * p @ rows)
            S, value = A @ P @ A.T + L @ L.T, value + 0.4**t * (P.sum() + costs @ p)
        return value

    ours = trace(AllocatingAgent(1, SOURCES, [1, 1], 0.4), steps, process)[PRECISIONS].to_numpy()
    bounds, options = [(0, None)] * ours.size, {"ftol": 1e-13, "maxcor": 30}
    found = minimize(present_value, np.ones(ours.size), bounds=bounds, options=options)
    assert_allclose(ours[:3].ravel(), found.x[:9], atol=1e-3)


RNG = np.random.default_rng(0)
LIMITS, FACTORS = RNG.lognormal(0, 1.2, 1500), RNG.uniform(0, 0.98, 1500) * (RNG.random(1500) > 0.1)


@pytest.mark.parametrize(
    ("kind", "limit", "settings"),
    [
        (InattentiveAgent, "cost", {}),
        (InattentiveAgent, "capacity", {}),
        (AllocatingAgent, "cost", {"sources": SOURCES}),
    ],
)
def test_in_a_varied_group_the_way_is_within_a_percent_and_the_steady_state_exact(
    kind, limit, settings
):
    def variances(n):
        agent = kind(target=[1, 1], discount_factor=FACTORS[:n], **{limit: LIMITS[:n]}, **settings)
        return by_agent(trace(agent, 400, n=n))[:16]

    together, apart = variances(1500), variances(16)
    assert_allclose(together, apart, rtol=0.01)
    assert_allclose(together[:, -1], apart[:, -1], rtol=1e-8)


@pytest.mark.parametrize(
    "agent",
    [
        InattentiveAgent(cost=0.5, target=[1, 1], discount_factor=0.9),
        InattentiveAgent(capacity=0.7),
        AllocatingAgent(1, SOURCES, budget=0.3),
    ],
    ids=["cost", "capacity", "budget"],
)
def test_squared_errors_are_the_believed_variances(agent):
    world = Joint(a=Own(ARMA(ar=[1.2, -0.5], ma=[0.4], level=3)), b=Own(BrownianMotion(drift=1)))
    sim = Simulation(Environment(world), seed=1)
    sim.add(agent, n=4000)
    agents = sim.run(until=12).agents
    gaps = agents.squared_error - agents.variance
    assert abs(gaps.mean()) < 4 * gaps.sem()


def test_a_population_in_an_equilibrium_reproduces_its_target():
    found = attention_equilibrium(ARMA(ar=[0.8]), 0.5, cost=0.5, discount_factor=0.9)
    sim, n = Simulation(Environment(found.process), seed=1), 5000
    sim.add(InattentiveAgent(cost=0.5, target=found.target, discount_factor=0.9), n)
    timeline = sim.run(until=60).timeline[30:]
    states = sim.state(timeline.time)
    mixed = 0.5 * states @ found.fundamental + 0.5 * timeline["mean"]
    standard_error = 0.5 * timeline.dispersion.max() / math.sqrt(n)
    assert_allclose(mixed, states @ found.target, atol=4 * standard_error)


def test_the_simulated_response_to_a_shock_is_the_computed_one():
    process, means = ARMA(ar=[1.2, -0.5], sigma=2), []
    for shock in 2, 0:
        sim, _ = start(InattentiveAgent(cost=20, discount_factor=0.9), process)
        sim.run(until=100)
        sim.shock(shock)
        means.append(sim.run(until=110).trace["mean"].to_numpy()[100:])
    computed = optimal_attention(process, cost=20, discount_factor=0.9).impulse_response(10)
    assert_allclose(means[0] - means[1], computed.action, atol=1e-7)


def test_after_changes_each_agent_plans_from_what_it_knows():
    sim, group = start(InattentiveAgent(2, target=[1, 1]), n=3)
    sim.run(until=5)
    group["discount_factor"] = 0.9
    group.set("cost", 0.5, where=group["agent"] == 1)
    group.receive(0.0, 4.0, [1, 0], where=group["agent"] == 2)
    group.remove(group["agent"] == 0)
    group.add(1, discount_factor=0.5)
    cases = [*zip(group["agent"], group["cost"], group["discount_factor"], strict=True)]
    priors = group["covariance"]
    table = sim.run(until=15).trace.query("time >= 5")
    for (number, cost, factor), prior in zip(cases, priors, strict=True):
        alone = InattentiveAgent(cost, target=[1, 1], discount_factor=factor)
        expected = trace(alone, 10, Autoregression(A, Q**0.5, covariance0=prior))
        assert_allclose(table.variance[table.agent == number], expected.variance, rtol=1e-7)


class PlainInattentive(InattentiveAgent):
    compiled = False


class PlainAllocating(AllocatingAgent):
    compiled = False


@pytest.mark.parametrize(("schedule", "factor"), [(Every(1), 0.9), (Poisson(1), 0)], ids=str)
@pytest.mark.parametrize(
    ("kinds", "settings"),
    [
        ((InattentiveAgent, PlainInattentive), {}),
        ((AllocatingAgent, PlainAllocating), {"sources": SOURCES}),
    ],
    ids=["inattentive", "allocating"],
)
def test_a_run_is_the_same_plain_or_compiled_and_in_pieces(kinds, settings, schedule, factor):
    tables = []
    for kind, pauses in (kinds[0], []), (kinds[0], [0.5, 32, 33]), (kinds[1], []):
        agent = kind(cost=[0.5, 0.5, 2], target=[1, 1], discount_factor=factor, **settings)
        sim, _ = start(agent, SIMS, 3, schedule)
        for until in [*pauses, 40]:
            sim.run(until)
        tables.append(sim.results.trace.sort_values(["agent", "time"])[["variance", "mean"]].values)
    assert (tables[1] == tables[0]).all()
    assert_allclose(tables[2], tables[0], atol=1e-10)


@pytest.mark.parametrize("kind", [InattentiveAgent, AllocatingAgent])
def test_units_a_million_apart_and_a_needless_random_walk_change_nothing(kind):
    def variances(unit, **more):
        world = Joint(a=unit * ARMA(ar=[0.9], ma=[0.5]), b=ARMA(ar=[0.4]), **more)
        sources = {"sources": [Source({"a": 1 / unit}), Source({"b": 1})]}
        settings = sources if kind is AllocatingAgent else {}
        agent = kind(cost=0.3, target={"a": 1 / unit, "b": 1}, discount_factor=0.9, **settings)
        return trace(agent, 80, world).variance

    assert_allclose(variances(1e6, spare=BrownianMotion()), variances(1), rtol=1e-7)


@pytest.mark.parametrize("limit", [{"cost": [0.01, 1, 9]}, {"capacity": [0, 0.3, 4]}], ids=str)
@pytest.mark.parametrize(("targets", "factor"), [(1, 0), (2, 0), (1, [0.9, 0, 0.5]), (2, 0.9)])
def test_the_closed_forms_agree_with_the_general_design(targets, factor, limit):
    motion, shocks = [[0.7, 0.3], [-0.2, 0.5]], [[1, 0], [0.5, 0.3]]
    rows = np.array([[1, -2], [0.5, 1]])[:targets]
    plane = InattentiveAgent(target=rows, discount_factor=factor, **limit)
    # A third variable, and a target of nothing, change only the route.
    padded = InattentiveAgent(target=np.pad(rows, (0, 1)), discount_factor=factor, **limit)
    larger = Autoregression(np.pad(motion, (0, 1)), block_diag(shocks, 1))
    columns = ["variance", "information", "precision"]
    ours = trace(plane, 40, Autoregression(motion, shocks), 3)[columns]
    assert_allclose(ours, trace(padded, 40, larger, 3)[columns], rtol=1e-7, atol=1e-12)


def test_a_fork_goes_on_as_the_original_does():
    sim, _ = start(InattentiveAgent([0.5, 2], discount_factor=0.9), LinearTrend(), 2)
    sim.run(until=10)
    twin = sim.fork()
    assert twin.run(until=50).trace.equals(sim.run(until=50).trace)


def test_two_sources_that_are_the_same_act_as_one():
    agents = (AllocatingAgent(1, SOURCES * copies, [1, 1], 0.9) for copies in (1, 2))
    once, twice = (trace(agent, 50)[["variance", "spending"]] for agent in agents)
    assert_allclose(twice, once, rtol=1e-7)


@pytest.mark.parametrize("factor", [0, 0.9])
def test_at_a_high_cost_nobody_attends(factor):
    for kind, settings in (InattentiveAgent, {}), (AllocatingAgent, {"sources": SOURCES}):
        table = trace(kind(cost=1e9, discount_factor=factor, **settings), 5)
        assert not table[["information", "spending", "mean"]].to_numpy().any()


def test_an_agent_with_another_prior_attends_as_that_prior_says():
    prior = ARMA(ar=[0.5, 0.2], level=10)
    agent = InattentiveAgent(cost=1e-6, discount_factor=0.9, prior=prior)
    last = trace(agent, 20, ARMA(ar=[0.9, -0.3])).iloc[-1]
    steady = optimal_attention(prior, cost=1e-6, discount_factor=0.9)
    assert last.variance == pytest.approx(steady.variance)
    assert last["mean"] == pytest.approx(last.state, abs=0.01)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: InattentiveAgent(), "either a cost .* or a capacity .* neither"),
        (lambda: InattentiveAgent(1, 1), "both"),
        (lambda: start(InattentiveAgent(1, target={"x2": 1})), "no variable 'x2'.*x0, x1"),
        (
            lambda: start(AllocatingAgent(1, SOURCES, None, 0.9, 1)),
            "budget needs a discount_factor",
        ),
        (
            lambda: start(InattentiveAgent(1, discount_factor=0.9), schedule=Poisson(1)),
            "needs the schedule Every",
        ),
        (
            lambda: start(InattentiveAgent(1, discount_factor=0.9, prior=ARMA([0.5, 0.2])), ARMA()),
            "prior of the same form",
        ),
        (lambda: start(InattentiveAgent(1), n=10**11), "GB of memory"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(make, message):
    with pytest.raises(ValueError, match=message):
        make()
