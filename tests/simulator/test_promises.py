"""The promises that docs/reference.md makes of results."""

import math
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy.stats import lognorm

from beliefsim.agents import BudgetAgent, Learner, MyopicAgent
from beliefsim.environments import (
    BrownianMotion,
    ChangePoints,
    Environment,
    Jumps,
    Matern,
    OrnsteinUhlenbeck,
    SquaredExponential,
)
from beliefsim.simulator import At, Every, Mean, Poisson, Simulation, Total

COSTS = lognorm(0.5, scale=0.25)
TABLES = ("summary", "timeline", "agents", "trace")
SCHEDULES = (Every(1), Every(0.3), At([0, 0.5, 2, 2, 7.25]), Poisson(1.5))


class Moody(Learner):
    compiled = True
    surprises: int = 0
    measures = ("surprises",)

    def choose_precision(self):
        return 0.0 if self.random() < 0.3 else self.variance / self.cost

    def on_signal(self, signal):
        self.surprises += abs(signal - self.mean) > 0.3


class PlainMoody(Moody):
    compiled = False


def crowd(kind=Moody, n=20, process=None, **options):
    sim = Simulation(Environment(process or OrnsteinUhlenbeck()), seed=7, **options)
    for k, schedule in enumerate(SCHEDULES):
        sim.add(kind(cost=COSTS), n=n, schedule=schedule, name=f"group {k}", trace=n < 1000)
    return sim


def assert_same(a, b, tables=TABLES, exact=True):
    for name in tables:
        assert_frame_equal(getattr(a, name), getattr(b, name), check_exact=exact, rtol=1e-10)


def test_threads_change_nothing():
    one, three = (crowd(n=20_000, threads=threads).run(10) for threads in (1, 3))
    assert_same(one, three)


@pytest.mark.parametrize("record_every", [0.37, 5, None])
def test_recording_changes_nothing(record_every):
    usual, other = crowd().run(10), crowd(record_every=record_every).run(10)
    assert_same(usual, other, ("agents", "trace"))
    assert usual.summary.loss.equals(other.summary.loss)


@pytest.mark.parametrize("kind", [Moody, PlainMoody])
@settings(max_examples=8)
@given(stops=st.lists(st.floats(0, 10) | st.integers(0, 10), max_size=5).map(sorted))
def test_a_run_in_pieces_is_the_run_in_one(kind, stops):
    sim = crowd(kind)
    for stop in stops:
        sim.run(stop).timeline  # noqa: B018
        for group in sim.groups.values():
            group["mean"]
    assert_same(sim.run(10), crowd(kind).run(10))


def test_a_path_drawn_in_time_order_is_the_same_in_pieces():
    whole, pieces = (crowd(n=2, process=SquaredExponential(2)) for _ in range(2))
    for stop in (0.1, 2, 3.7):
        pieces.run(stop)
    assert_same(pieces.run(8), whole.run(8))


@pytest.mark.parametrize("process", [BrownianMotion(drift=1), Matern(2.5, 3)])
def test_plain_and_compiled_agents_agree(process):
    plain, compiled = (crowd(kind, process=process).run(10) for kind in (PlainMoody, Moody))
    assert_same(plain, compiled, exact=False)


@pytest.mark.parametrize("kind", [Moody, PlainMoody])
def test_driving_the_clock_directly_gives_the_same_results(kind):
    driven, stepped, usual = crowd(kind, n=3), crowd(kind, n=3), crowd(kind, n=3).run(5)
    driven.clock.run(until=driven.clock.timeout(5))
    while stepped.clock.peek() < 5:
        stepped.clock.step()
    assert_same(driven.results, usual)
    assert_same(stepped.results, usual, ("agents", "trace"))


class Conformist(Moody):
    compiled = True
    crowd: float = 0.0

    def update(self, signal, precision):
        mean, variance = super().update(signal + 0.1 * self.normal(), precision)
        return 0.8 * mean + 0.2 * self.crowd, variance


class PlainConformist(Conformist):
    compiled = False


RING = nx.cycle_graph(12)
LINKS = st.sampled_from(
    [0.0, Mean("mean"), Total("variance", of=["a", "b"]), Mean("surprises", of="a", graph=RING)]
)
TRUTHS = st.sampled_from([OrnsteinUhlenbeck(), ChangePoints(0.5), BrownianMotion() + Jumps(1, 2)])
GROUPS = st.tuples(st.sampled_from(SCHEDULES), LINKS)
PAUSES = st.lists(st.tuples(st.floats(0, 6) | st.integers(0, 6), st.booleans()), max_size=3)


@settings(max_examples=20)
@given(TRUTHS, GROUPS, GROUPS, PAUSES.map(sorted), st.booleans())
def test_agents_that_meet_keep_the_promises(truth, first, second, pauses, is_plain):
    def society(kind, **options):
        sim = Simulation(Environment(truth), seed=5, **options)
        for name, (schedule, link) in {"a": first, "b": second}.items():
            agent = kind(cost=COSTS, crowd=link, prior=OrnsteinUhlenbeck())
            sim.add(agent, len(RING), schedule=schedule, name=name, trace=True)
        sim.add(MyopicAgent(cost=COSTS), 5, name="aware", schedule=first[0])
        sim.on(At([1.5]), lambda: sim.groups["a"].set("mean", 2))
        sim.on(At([2]), lambda: sim.groups["b"].receive(1, 2))
        sim.on(At([4]), lambda: sim.shock(3))
        return sim

    whole, sim = society(Conformist).run(7), society(PlainConformist if is_plain else Conformist)
    for time, forks in pauses:
        sim.run(time)
        sim.groups["a"].ask("choose_precision", cost=3)
        sim = sim.fork() if forks else sim
    assert_same(sim.run(7), whole, (*TABLES, "weights"), exact=not is_plain)
    other = society(Conformist, record_every=0.37, threads=3).run(7)
    assert_same(other, whole, ("summary", "agents", "trace"))


def test_a_drawn_seed_is_kept_and_seeds_differ():
    def loss(seed):
        sim = Simulation(Environment(BrownianMotion()), seed)
        sim.add(MyopicAgent(cost=1))
        return sim.seed, sim.run(5).summary.loss.item()

    seed, first = loss(None)
    assert loss(seed)[1] == first != loss(seed + 1)[1]


def test_another_group_leaves_the_path_and_the_other_groups_as_they_were():
    busy = Simulation(Environment(OrnsteinUhlenbeck()), seed=7)
    busy.add(PlainMoody(cost=3), n=5, schedule=Poisson(9))
    for k, schedule in reversed(list(enumerate(SCHEDULES))):
        busy.add(Moody(cost=COSTS), n=20, schedule=schedule, name=f"group {k}")
    usual = crowd().run(10).summary
    assert_frame_equal(busy.run(10).summary.loc[usual.index], usual, check_exact=True)


def test_groups_on_one_stream_share_draws_agent_by_agent():
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    for name, n, budget, stream in [("a", 5, 1, "s"), ("b", 9, 4, "s"), ("c", 5, 1, None)]:
        agent = BudgetAgent(cost=COSTS, budget=budget)
        sim.add(agent, n, schedule=Poisson(1), name=name, stream=stream, trace=True)
    trace = sim.run(10).trace.query("agent < 5")
    trace = trace.assign(noise=(trace.signal - trace.state) * np.sqrt(trace.precision))
    a, b, c = (trace[trace.group == name][["time", "agent", "noise"]].to_numpy() for name in "abc")
    np.testing.assert_allclose(a, b, atol=1e-12)
    assert list(sim.groups["a"]["cost"]) == list(sim.groups["b"]["cost"][:5])
    assert not set(a[:, 0]) & set(c[:, 0])


def test_beliefs_have_no_time_step_error():
    sim = Simulation(Environment(OrnsteinUhlenbeck(sigma=2)), seed=1)
    sim.add(BudgetAgent(cost=1, budget=1), schedule=Poisson(1), trace=True)
    trace = sim.run(30).trace
    variance, last = 1.0, 0.0
    for row in trace.itertuples():
        kept = math.exp(-4 * (row.time - last))
        variance, last = 1 / (1 / (kept * variance + 1 - kept) + 1), row.time
        assert row.variance == pytest.approx(variance, rel=1e-13)
    assert list(trace.state) == list(sim.state(trace.time))


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("bad", [-1.0, math.nan])
@pytest.mark.parametrize("schedule", [Every(1), Poisson(1)])
def test_a_bad_precision_fails_with_its_class_agent_and_time(compiled, bad, schedule):
    class Broken(Learner):
        answer: float = math.nan

        def choose_precision(self):
            return self.answer if self.id == 300 and self.wakeups == 3 else 1.0

    def run(answer):
        sim.add(Broken(cost=1, answer=answer), n=400, schedule=schedule, trace=True)
        return sim.run(20).trace

    Broken.compiled = compiled
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    time = run(1.0).query("agent == 300").time.iloc[3]
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    with pytest.raises(ValueError, match=rf"Broken.*{bad:g}.*agent 300 .* time {time:.12g}\."):
        run(bad)
    assert sim.results.summary.wakeups.item() > 0
    with pytest.raises(RuntimeError, match="cannot go on"):
        sim.run(30)


@pytest.mark.parametrize("schedule", [Every(1), Poisson(1)])
def test_memory_follows_the_agents_not_the_steps(schedule):
    def kept(until):
        tracemalloc.start()
        sim = Simulation(Environment(BrownianMotion()), seed=1, record_every=None)
        sim.add(MyopicAgent(cost=COSTS), n=20_000, schedule=schedule)
        sim.run(until).summary  # noqa: B018
        size, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size / 20_000, peak

    kept(1)
    (_, short_peak), (each, long_peak) = kept(40), kept(200)
    assert each < 250
    assert long_peak < 1.3 * short_peak + 2e6
