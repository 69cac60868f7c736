"""Agents who share plans with a widely varied group, against the plans they would make alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from beliefsim.agents import ForwardLookingAgent, optimal_plan
from beliefsim.agents.planning.clusters import Clusters
from beliefsim.agents.planning.interpolation import interpolate
from beliefsim.environments import (
    Environment,
    LinearTrend,
    Matern,
    OrnsteinUhlenbeck,
    SquaredExponential,
)
from beliefsim.simulator import At, Every, Poisson, Simulation

RNG = np.random.default_rng(0)
COSTS, FACTORS = RNG.lognormal(-0.5, 1.5, 2000), RNG.uniform(0, 0.95, 2000)
UNEVEN = RNG.exponential(0.5, 25).cumsum()
CHECKED = [*range(40), COSTS.argmin(), COSTS.argmax(), FACTORS.argmin(), FACTORS.argmax()]


def start(process, schedule, rows=slice(None), kind=ForwardLookingAgent, **settings):
    sim = Simulation(Environment(process), seed=1)
    agent = kind(COSTS[rows], FACTORS[rows], **settings)
    return sim, sim.add(agent, len(COSTS[rows]), schedule=schedule, trace=True, name="agents")


def variances(results):
    return results.trace.pivot(index="agent", columns="time", values="variance").to_numpy()


@pytest.mark.parametrize(
    ("process", "schedule", "horizon", "until"),
    [
        (Matern(1.5, 2), Every(1), 200, 140),  # into a second window
        (LinearTrend(), Every(1), 250, 20),
        (OrnsteinUhlenbeck(), At(UNEVEN), 25, None),
        (Matern(2.5, 3), At(UNEVEN), 25, None),
        (SquaredExponential(2), Every(1), 40, 10),
    ],
    ids=str,
)
def test_each_is_within_one_percent_of_its_own_optimal_variance(process, schedule, horizon, until):
    got = variances(start(process, schedule)[0].run(until))
    for row in CHECKED:
        plan = optimal_plan(process, schedule.between(0, horizon), COSTS[row], FACTORS[row])
        assert_allclose(got[row], plan.variance[: got.shape[1]], rtol=0.01)


def test_hardly_any_is_wrong_about_whether_to_buy_at_all():
    process, lags = Matern(1.5, 2), np.arange(200.0)
    first_sliver = FACTORS[:, None] ** lags @ process.covariance(0.0, lags) ** 2
    sim, group = start(process, Every(1))
    sim.run(until=10)
    assert np.mean((group["spent"] > 0) != (first_sliver > COSTS)) < 0.002


def test_one_agent_with_other_evidence_than_the_rest_gets_a_plan_for_its_own_belief():
    rest = []
    for rows in slice(None), slice(1):
        sim, group = start(LinearTrend(), At(np.arange(12)), rows)
        for until in 0.5, 1.5:
            sim.run(until)
            group.receive(0.0, 5.0, where=group["agent"] == 0)
        rest.append(variances(sim.run())[0])
    assert_allclose(*rest, rtol=0.01)


@pytest.mark.parametrize(
    ("schedule", "memory"), [(Poisson(1), None), (Every(1), 3)], ids=["Poisson", "memory"]
)
def test_a_constant_worth_gives_the_target_that_the_agent_would_have_alone(schedule, memory):
    targets = []
    for rows in slice(None), slice(16):
        sim, group = start(Matern(1.5, 2), schedule, rows, memory=memory)
        first = group["target"][:16]
        sim.run(until=5)  # past the first review
        targets.append([first, group["target"][:16]])
    assert_allclose(*targets, rtol=0.01)


def test_under_poisson_wakeups_it_buys_as_soon_as_a_sliver_of_a_signal_pays():
    nearly_scalar = OrnsteinUhlenbeck() + 1e-6 * OrnsteinUhlenbeck(2)
    benefit = 1 + 1 / (1 - np.log(0.9))  # 1 + rate·∫ 0.9ᵗ e⁻ᵗ dt
    sim = Simulation(Environment(nearly_scalar), seed=1)
    agent = ForwardLookingAgent(benefit * np.array([0.9, 1.1]), 0.9)
    group = sim.add(agent, 2, schedule=Poisson(1))
    sim.run(until=10)
    assert list(group["spent"] > 0) == [True, False]


class Plain(ForwardLookingAgent):
    compiled = False


def test_interpolated_plans_are_the_same_plain_or_compiled_and_outlast_a_removal():
    traces = []
    for kind, removes in (ForwardLookingAgent, False), (Plain, True):
        sim, group = start(OrnsteinUhlenbeck(), At(UNEVEN), slice(400), kind)
        sim.run(UNEVEN[10])
        if removes:
            group.remove(group["agent"] < 100)
        traces.append(variances(sim.run())[100:])
    assert_allclose(*traces, rtol=1e-12)


@given(seed=st.integers(0, 1000), dimension=st.integers(1, 4))
def test_every_agent_belongs_to_its_nearest_centre(seed, dimension):
    rng = np.random.default_rng(seed)
    clusters = Clusters(list(rng.normal(size=(dimension, 200))))
    clusters.split(clusters.worst(rng.random(200), 0.0))
    gaps = np.linalg.norm(clusters.points[:, None] - clusters.points[clusters.centres], axis=2)
    assert_array_equal(clusters.of_agent, gaps.argmin(axis=1))


def test_refinement_follows_a_kink_and_spares_the_plane_beside_it():
    x, y = np.random.default_rng(1).uniform(-3, 3, (2, 20_000))
    exact = np.maximum(x, y) / 2
    table = interpolate(Clusters([x, y]), lambda i: exact[[i]], 0.01)
    assert np.abs(table.column(0) - exact).max() < 0.02
    assert len(table.values) < 1000
