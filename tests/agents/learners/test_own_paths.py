"""Learners who each have a state of their own."""

import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from beliefsim.agents import Advice, ForwardLookingAgent, Learner, MyopicAgent
from beliefsim.environments import (
    ARMA,
    BrownianMotion,
    Environment,
    Joint,
    LinearTrend,
    Matern,
    OrnsteinUhlenbeck,
    Own,
)
from beliefsim.simulator import At, Every, Poisson, Simulation

OU = OrnsteinUhlenbeck(0.5, 1)


def states(process, schedule, n, until, agent=None, **options):
    sim = Simulation(Environment(Own(process)), seed=4, **options)
    sim.add(agent or MyopicAgent(1), n=n, schedule=schedule, trace=True, name="group")
    return sim.run(until).trace


@pytest.mark.parametrize(
    "process",
    [
        OU + 3,
        BrownianMotion(1, 2, drift=0.5),
        ARMA(ar=[0.6, 0.2], ma=[0.5]),
        Matern(2.5, 2) + OU,
        LinearTrend(1, 0.5),
    ],
)
def test_paths_have_the_law_of_the_process(process):
    times, n = np.array([0, 0.4, 1, 1.1, 3.5, 9]), 20_000
    paths = states(process, At(times), n, 10).state.to_numpy().reshape(len(times), n)
    expected = process.covariance(times[:, None], times)
    variances = expected.diagonal()
    assert (abs(paths.mean(axis=1) - process.mean(times)) < 4 * np.sqrt(variances / n)).all()
    errors = np.sqrt((np.outer(variances, variances) + expected**2) / n)
    assert (abs(np.cov(paths) - expected) < 4 * errors).all()


@pytest.mark.parametrize("process", [OU, Matern(1.5, 2)])
def test_paths_are_exact_at_poisson_times(process):
    trace = states(process, Poisson(1), 20_000, 5)
    before = trace.groupby("agent")[["time", "state"]].shift().add_suffix("_before")
    pairs = trace.join(before).dropna(subset="time_before").groupby("agent").first()
    slopes = process.covariance(pairs.time_before, pairs.time) / process.covariance(0, 0)
    spreads = np.sqrt(process.covariance(0, 0) * (1 - slopes**2))
    shocks = (pairs.state - slopes * pairs.state_before) / spreads
    assert abs(shocks.var() - 1) < 4 * math.sqrt(2 / len(shocks))
    assert abs(np.corrcoef(shocks, pairs.state_before)[0, 1]) < 4 / math.sqrt(len(shocks))


@pytest.mark.parametrize("process", [OU, ARMA(ar=[0.6], ma=[0.5], step=0.25)])
@pytest.mark.parametrize("schedule", [Every(1), Poisson(1)])
def test_between_wakeups_the_tracking_error_is_the_believed_variance(process, schedule):
    n = 20_000
    sim = Simulation(Environment(Own(process)), seed=1, record_every=2.6)
    group = sim.add(MyopicAgent(0.04), n=n, schedule=schedule)
    sim.run(2.6)
    variances = group["variance"]
    recorded = sim.run(3).timeline.iloc[1]
    error = math.sqrt(2 * (variances**2).mean() / n)
    assert abs(recorded.tracking_error - variances.mean()) < 4 * error
    assert abs(recorded.state) < 4 * math.sqrt(process.covariance(0, 0) / n)


@pytest.mark.parametrize("schedule", [Every(1), Poisson(1)])
def test_recording_draws_nothing_and_plain_agents_agree(schedule):
    class Plain(MyopicAgent):
        compiled = False

    process = Matern(1.5, 2) + OU
    usual = states(process, schedule, 5, 6)
    pd.testing.assert_frame_equal(usual, states(process, schedule, 5, 6, record_every=0.3))
    pd.testing.assert_frame_equal(usual, states(process, schedule, 5, 6, Plain(1)))


def test_groups_share_paths_only_on_one_stream_and_in_one_environment():
    sim = Simulation(Environment(Own(OU)), seed=1)
    options = {"n": 3, "schedule": Poisson(1), "trace": True}
    sim.add(MyopicAgent(1), name="a", **options)
    sim.add(ForwardLookingAgent(0.1, 0.9), name="same", stream="a", **options)
    sim.add(MyopicAgent(1), name="other stream", **options)
    elsewhere = Environment(Own(OU), name="elsewhere")
    sim.add(MyopicAgent(1), name="elsewhere", stream="a", environment=elsewhere, **options)
    paths = {name: set(rows.state) for name, rows in sim.run(5).trace.groupby("group")}
    assert paths["a"] == paths["same"]
    assert paths["a"].isdisjoint(paths["other stream"] | paths["elsewhere"])


def test_a_run_process_observes_its_own_state():
    class Watcher(Learner):
        def run(self):
            for _ in range(3):
                self.observe(math.inf)
                yield self.sim.clock.timeout(1)

    watched = states(OU, None, 2, 3, Watcher(1))
    np.testing.assert_allclose(watched.signal, states(OU, Every(1), 2, 3).state)


def test_the_prior_may_differ_from_the_truth():
    held = states(OU, Every(1), 2, 3, MyopicAgent(1, prior=Own(BrownianMotion(0.1, 0.5))))
    np.testing.assert_array_equal(held.state, states(OU, Every(1), 2, 3).state)
    np.testing.assert_allclose(held.query("agent == 0").variance, [0.25, 0.26, 0.27])


def test_there_is_no_shared_state_to_read_shock_or_advise_on():
    sim = Simulation(Environment(Own(OU)))
    assert math.isnan(sim.state(1))
    with pytest.raises(ValueError, match="no shared path"):
        sim.shock(1)
    with pytest.raises(ValueError, match="cannot take advice"):
        sim.add(MyopicAgent(1, advice=Advice(nx.path_graph(3))), n=3)
    with pytest.raises(TypeError, match="Use a VectorLearner"):
        sim.add(MyopicAgent(1), environment=Environment(Joint(a=Own(OU), b=OU), name="two"))
