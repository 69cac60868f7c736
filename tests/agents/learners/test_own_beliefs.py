import math
import weakref

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from beliefsim.agents import Advice, BudgetAgent, Learner, MyopicAgent, follow
from beliefsim.environments import (
    ARMA,
    BrownianMotion,
    ChangePoints,
    Environment,
    Matern,
    OrnsteinUhlenbeck,
    SquaredExponential,
)
from beliefsim.simulator import At, Poisson, Simulation, StatePath


class Overconfident(BudgetAgent):
    compiled = True
    trust: float = 2.0
    updates: int = 0
    shift: float = 0.0

    def update(self, signal, precision):
        self.updates += 1
        mean, variance = super().update(signal, self.trust * precision)
        return mean + self.shift, variance * abs(self.trust) / self.trust


class PlainOverconfident(Overconfident):
    compiled = False


both = pytest.mark.parametrize("kind", [Overconfident, PlainOverconfident])


def simulation(process=None):
    return Simulation(Environment(process or BrownianMotion(drift=0.5)), seed=1)


@both
def test_an_update_of_ones_own_follows_its_recursion_and_is_what_the_errors_measure(kind):
    sim = simulation()
    sim.add(kind(cost=1, budget=1.5), schedule=Poisson(1), trace=True)
    trace, mean, variance, last = sim.run(20).trace, 0.0, 1.0, 0.0
    assert len(trace) > 10
    for row in trace.itertuples():
        mean, variance, last = mean + (row.time - last) / 2, variance + row.time - last, row.time
        gain = variance / (variance + 1 / 3)
        mean, variance = mean + gain * (row.signal - mean), (1 - gain) * variance
        assert (row.mean, row.variance) == pytest.approx((mean, variance))
        assert row.squared_error == pytest.approx((mean - row.state) ** 2)


@both
def test_it_is_called_for_received_signals_and_not_when_there_is_none(kind):
    sim = simulation(BrownianMotion())
    group = sim.add(kind(cost=1, budget=0), 3)
    sim.run(3)
    group.receive([2, math.nan, 2], [1, 1, 0], at=1)  # when the variance was 2
    group[1].receive(2, 1)
    assert list(group["updates"]) == [1, 1, 0]
    np.testing.assert_allclose(group["mean"], [2 * 4 / 5, 2 * 8 / 9, 0])
    np.testing.assert_allclose(group["variance"], [2 / 5 + 2, 4 / 9, 4])


def test_a_compiled_method_receives_through_it_as_a_plain_one_does():
    class Gossip(Overconfident):
        compiled = True

        def choose_precision(self):
            self.receive(self.normal(), 0.5, self.now * 0.999999)
            return 0.0

    tables = []
    for kind in (Gossip, type("Plain", (Gossip,), {"compiled": False})):
        sim = simulation(OrnsteinUhlenbeck())
        sim.add(kind(cost=1, budget=1), 3, name="g")
        tables.append(sim.run(5).agents)
    assert list(tables[0].updates) == [5] * 3
    assert_frame_equal(*tables, rtol=1e-12)


@both
@pytest.mark.parametrize(
    ("fields", "message"),
    [({"shift": math.inf}, "finite mean, but returned inf"), ({"trust": -0.1}, "variance of zero")],
)
def test_a_bad_update_is_refused_by_name(kind, fields, message):
    sim = simulation()
    group = sim.add(kind(cost=1, budget=1, **fields), 2)
    with pytest.raises(ValueError, match=f"Overconfident.update must return a.*{message}.*agent 0"):
        group.receive(1, 1)
    with pytest.raises(ValueError, match=f"update must return a.*{message}.*agent 0.*time 0"):
        sim.run(1)


class Amnesiac(MyopicAgent):
    compiled = True

    def choose_precision(self):
        if self.wakeups == 2:
            self.mean, self.variance = 5.0, 3.0
        return 0.0


@pytest.mark.parametrize("kind", [Amnesiac, type("Plain", (Amnesiac,), {"compiled": False})])
def test_a_belief_can_be_set_from_inside_and_outside(kind):
    sim = simulation()
    group = sim.add(kind(cost=1), 2, trace=True)
    sim.on(At([3.5]), lambda: group.set("mean", -1, where=[False, True]))
    sim.on(At([3.5]), lambda: setattr(group[0], "variance", 0))
    trace = sim.run(5).trace
    assert trace.query("agent == 0").variance.tolist() == [1, 2, 3, 4, 0.5]
    assert trace.query("agent == 1")["mean"].tolist() == [0, 0.5, 5, 5.5, -0.75]
    assert sim.results.timeline["mean"].tolist() == [0, 0.5, 5, 5.5, (6 - 0.75) / 2]
    for bad in ({"mean": math.nan}, {"variance": -1}):
        with pytest.raises(ValueError, match="must be finite"):
            group.set(*bad.popitem())


class Mesa(MyopicAgent):
    def update(self):
        pass


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda sim: sim.add(Mesa(1)), r"update must take \(signal, precision\).*rename"),
        (lambda sim: sim.add(Overconfident(1, 1, memory=2)), "no memory"),
        (lambda sim: sim.add(Overconfident(1, 1, prior=Matern(1.5, 2))), "one-dimensional"),
        (
            lambda sim: sim.add(MyopicAgent(1, prior=Matern(1.5, 2))).set("mean", 0),
            "one-dimensional",
        ),
        (lambda sim: sim.add(Overconfident(1, 1, advice=Advice(nx.Graph([(0, 1)]))), 2), "bayes"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make(simulation())


def test_a_field_may_hide_update_or_normal():
    class Older(MyopicAgent):
        compiled = True
        update: float = 3.0
        normal: float = 4.0

        def choose_precision(self):
            return self.update + self.normal

    sim = simulation()
    sim.add(Older(cost=1))
    assert sim.run(2).summary.precision.item() == 7


def test_masked_signals_are_missing():
    group = simulation().add(MyopicAgent(cost=1), 2)
    group.receive(np.ma.masked_equal([2, -999], -999), 1)
    group[1].receive(np.ma.masked, 1)
    assert list(group["mean"]) == [1, 0]


def test_a_learner_with_a_prior_faces_a_truth_of_ones_own():
    class Sawtooth(StatePath):
        def at(self, times, threads=1):
            return times % 3

    sim = Simulation(Sawtooth(), seed=1)
    with pytest.raises(TypeError, match="prior="):
        sim.add(MyopicAgent(cost=1))
    sim.add(BudgetAgent(cost=1, budget=1e12, prior=BrownianMotion()), trace=True)
    np.testing.assert_allclose(sim.run(5).trace["mean"], [0, 1, 2, 0, 1], atol=1e-5)


@pytest.mark.parametrize(
    "prior",
    [
        BrownianMotion(drift=1),
        Matern(2.5, 2),
        ARMA([0.5]),
        ARMA([0.5, 0.2], [0.3]),
        SquaredExponential(2),
    ],
    ids=repr,
)
@given(
    st.lists(
        st.tuples(st.floats(0, 2), st.floats(-3, 3) | st.just(math.nan), st.integers(0, 9)),
        max_size=5,
    )
)
def test_following_is_conditioning_on_the_signals_so_far(prior, rows):
    gaps, signals, precisions = np.reshape(rows, (-1, 3)).T
    times = gaps.round(2).cumsum()
    followed = np.transpose(follow(Learner(cost=1, prior=prior), signals, precisions, times))
    assert len(followed) == len(rows)
    for k, belief in enumerate(followed, 1):
        known = times[:k], signals[:k], precisions[:k]
        np.testing.assert_allclose(
            belief, np.ravel(prior.posterior(times[k - 1], *known)), atol=1e-7
        )


@both
def test_many_rows_follow_their_own_fields_as_a_simulation_does(kind):
    agent = kind(cost=1, budget=1.5, trust=np.linspace(1, 3, 300), prior=OrnsteinUhlenbeck())
    sim = simulation()
    sim.add(agent, 300, trace=True)
    trace = sim.run(4).trace.pivot(index="agent", columns="time")
    np.testing.assert_allclose(follow(agent, trace.signal, 1.5), [trace["mean"], trace.variance])


def test_following_serves_short_memories_and_jumps():
    signals = [0.3, -0.4, 0.1, 4.2, 3.6, 4.4]
    means, _ = follow(Learner(cost=1, prior=ChangePoints(0.1, 3)), signals, 1)
    expected = [0.27, -0.062590, -0.002079, 3.548476, 3.655536, 3.915440]
    np.testing.assert_allclose(means, expected, atol=0.005)
    means, variances = follow(Learner(cost=1, prior=OrnsteinUhlenbeck(), memory=1), signals, 1)
    np.testing.assert_allclose([means, variances], [np.divide(signals, 2), [0.5] * 6])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, math.inf], 1), "signals must be finite"),
        (([1, 2], -1), "precisions must be zero or more"),
        (([1, 2], [1, 2, 3]), "do not fit"),
        (([1, 2], 1, [1, 0]), "must not fall"),
        (([1, 2], 1, [1]), "must be 2 times"),
        ((1, 1), "sequence"),
    ],
)
def test_bad_signals_are_refused_by_name(arguments, message):
    with pytest.raises(ValueError, match=message):
        follow(Learner(cost=1, prior=BrownianMotion()), *arguments)
    with pytest.raises(ValueError, match="prior="):
        follow(Learner(cost=1), [1], 1)


def test_following_keeps_no_hold_on_what_it_returns():
    means, variances = follow(Learner(cost=1, prior=BrownianMotion()), np.ones((3, 4)), 1)
    memory = weakref.ref(means.base)
    del means, variances
    assert memory() is None
