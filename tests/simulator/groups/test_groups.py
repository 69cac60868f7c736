import math
from functools import partial
from typing import Final

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

from beliefsim.agents import BudgetAgent, MyopicAgent
from beliefsim.environments import BrownianMotion, Constant, Environment
from beliefsim.simulator import Agent, At, Every, Mean, Poisson, Simulation


class PlainBudget(BudgetAgent):
    compiled = False


both = pytest.mark.parametrize("kind", [BudgetAgent, PlainBudget])
schedules = pytest.mark.parametrize("schedule", [Every(1), Poisson(2)])


@pytest.fixture
def sim():
    return Simulation(Environment(BrownianMotion()), seed=1)


@both
def test_a_change_at_a_time_applies_to_the_wakeups_at_that_time(sim, kind):
    readers = sim.add(kind(cost=1, budget=1), trace=True)

    def paywall():
        yield sim.clock.timeout(2)
        assert readers["spent"] == [2]
        readers["cost"] *= 4

    sim.clock.process(paywall())
    assert list(sim.run(4).trace.precision) == [1, 1, 0.25, 0.25]


@both
def test_columns_are_read_only_snapshots(sim, kind):
    group = sim.add(kind(cost=[1, 2, 3], budget=1), n=3)
    before = group["cost"]
    with pytest.raises(ValueError, match=r"group\.set"):
        before[0] = 5
    group.set("cost", 9, where=before > 1)
    assert list(before) == [1, 2, 3]
    assert list(group["cost"]) == [1, 9, 9]
    group.set("cost", [4, 5], where=before < 3)
    group.set("cost", [6, 7, 8], where=before == 3)
    group[0].cost = 2
    assert [agent.cost for agent in group] == [2, 5, 8]


@both
def test_a_refused_change_changes_nothing(sim, kind):
    group = sim.add(kind(cost=[1, 2, 3], budget=1), n=3)
    with pytest.raises(ValueError, match=r"cost must be positive.*agent 2 has -1"):
        group["cost"] = [5, 5, -1]
    with pytest.raises(ValueError, match="mask"):
        group.set("cost", 1, where=[0, 1, 1])
    with pytest.raises(ValueError, match="Did you mean 'cost'"):
        group.set("cots", 1)
    with pytest.raises(ValueError, match="cannot be set"):
        group["spent"] = 1
    with pytest.raises(KeyError, match="There are: agent, cost"):
        group["wealth"]
    with pytest.raises(ValueError, match="give it for new agents"):
        group.add(1)
    assert list(group["cost"]) == [1, 2, 3]


@both
def test_mean_and_variance_are_forecast_to_now(kind):
    sim = Simulation(Environment(BrownianMotion(drift=2)), seed=1)
    group = sim.add(kind(cost=1, budget=1), n=2, schedule=At([0]), trace=True)
    after = sim.run(2.5).trace
    np.testing.assert_allclose(group["mean"], after["mean"] + 5)
    assert list(group["variance"]) == [3, 3]
    assert (group[1].variance, group[1].precision, group[1].spent, group[1].wakeups) == (3, 1, 1, 1)
    assert group[1].forecast(4) == pytest.approx((after["mean"][1] + 8, 4.5))
    assert list(group.forecast(4)[1]) == [4.5, 4.5]


@both
@schedules
def test_births_and_deaths_leave_the_others_alone(kind, schedule):
    def run(eventful):
        sim = Simulation(Environment(BrownianMotion()), seed=1)
        group = sim.add(kind(cost=stats.uniform(1), budget=1), 300, schedule=schedule, trace=True)
        sim.run(2.5)
        if eventful:
            group.remove(group["agent"] % 3 == 0)
            assert list(group.add(400, cost=7)) == list(range(300, 700))
            assert group[-1].variance == 3.5
        return sim.run(6)

    calm, eventful = run(False), run(True)
    agents, trace = eventful.agents, eventful.trace
    stayed = agents[(agents.joined == 0) & agents.left.isna()]
    assert stayed.equals(calm.agents.loc[stayed.index])
    assert list(agents.left.dropna().items()) == [(k, 2.5) for k in range(0, 300, 3)]
    assert trace[trace.agent >= 300].time.min() >= 2.5 > trace[trace.agent == 3].time.max()
    summary = eventful.summary.iloc[0]
    assert summary.n == 600
    assert summary.wakeups == len(trace) == eventful.timeline.wakeups.sum()
    assert summary.spending_rate == pytest.approx(len(trace) / (200 * 6 + 100 * 2.5 + 400 * 3.5))


@both
@schedules
def test_a_group_can_be_emptied_and_refilled(sim, kind, schedule):
    group = sim.add(kind(cost=1, budget=1), n=0, schedule=schedule)
    assert sim.run(2).summary.wakeups.item() == 0
    group.add(50)
    sim.run(4)
    group.remove(np.ones(50, bool))
    sim.run(6)
    group.add(50)
    timeline = sim.run(8).timeline
    assert list(timeline.wakeups > 0) == list(timeline["mean"].notna()) == [0, 0, 1, 1] * 2


@both
@schedules
def test_an_extra_wakeup_is_done_before_it_returns(sim, kind, schedule):
    group = sim.add(kind(cost=1, budget=1), n=600, schedule=schedule)
    sim.run(1.5)
    before, picked = group["spent"], group["agent"] % 7 < 3
    group.wake(where=picked)
    assert list(group["spent"] - before) == list(picked)
    assert sim.results.timeline.wakeups.sum() == group["spent"].sum()


@both
@schedules
def test_woken_happens_after_each_wakeup(sim, kind, schedule):
    group, seen = sim.add(kind(cost=1, budget=1), n=3, schedule=schedule, trace=True), []

    def watch():
        while True:
            yield group.woken
            seen.append((sim.now, group["spent"].sum()))

    sim.clock.process(watch())
    counts = sim.run(4).trace.groupby("time").size().cumsum()
    assert seen == list(counts.items())


@both
def test_hooks_run_before_or_after_the_wakeups_and_fill_the_records(sim, kind):
    group = sim.add(kind(cost=1, budget=1))
    sim.on(Every(2), lambda: {"spent": group["spent"][0]}, after=True)
    sim.on(Every(2), lambda: {"spent": group["spent"][0]})
    sim.on(Every(1), lambda: None)
    assert sim.run(3).records.to_numpy().tolist() == [[0, 0], [0, 1], [2, 2], [2, 3]]


def test_groups_that_wake_together_go_in_the_order_added(sim):
    class Watcher(Agent):
        seen: float = 0
        measures = ("seen",)

        def step(self):
            self.seen = self.sim.groups["buyers"]["spent"][0]

    sim.add(Watcher(), name="early")
    sim.add(BudgetAgent(cost=1, budget=1), name="buyers")
    sim.add(Watcher(), name="late")
    assert list(sim.run(3).summary.seen.dropna()) == [1, 2]


def test_learners_that_wake_together_all_choose_before_any_observes(sim):
    seen = []

    class Nosy(MyopicAgent):
        def choose_precision(self):
            seen.append((self.group[0].variance, self.group["variance"][0]))
            return 1.0

    sim.add(Nosy(cost=1), n=3)
    sim.run(1)
    assert seen == [(1, 1)] * 3


@schedules
def test_agents_may_remove_and_replace_themselves_in_a_step(sim, schedule):
    class Mayfly(Agent):
        def step(self):
            self.group.remove(self.group["agent"] == self.id)
            self.group.add(1)

    group = sim.add(Mayfly(), n=5, schedule=schedule)
    agents = sim.run(6).agents
    assert len(group) == 5 < len(agents) - 20
    assert list(agents.wakeups) == list(agents.left.notna())


def test_names_default_to_the_class_and_are_unique(sim):
    names = [sim.add(MyopicAgent(cost=1)).name for _ in range(3)]
    assert names == ["MyopicAgent", "MyopicAgent 2", "MyopicAgent 3"]
    with pytest.raises(ValueError, match="already"):
        sim.add(MyopicAgent(cost=1), name="MyopicAgent")


def test_a_group_may_face_its_own_environment(sim):
    group = sim.add(
        MyopicAgent(cost=1), environment=Environment(Constant(0, level=5), "own"), trace=True
    )
    assert list(sim.run(2).trace.state) == [5, 5]
    assert group.state(1) == 5 != sim.state(1)


def test_the_template_has_no_state(sim):
    agent = MyopicAgent(cost=1)
    sim.add(agent)
    for name in ("mean", "variance", "spent", "now", "wakeups", "rng"):
        with pytest.raises(AttributeError, match=r"template.*group"):
            getattr(agent, name)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda sim: MyopicAgent(cost=0), "MyopicAgent.cost must be positive"),
        (lambda sim: MyopicAgent(cost=-1), "MyopicAgent.cost must be positive"),
        (lambda sim: MyopicAgent(cost=math.nan), "MyopicAgent.cost must be positive"),
        (lambda sim: MyopicAgent(cost="1"), "MyopicAgent.cost must be a number"),
        (lambda sim: MyopicAgent(cost=None), "MyopicAgent.cost must be a number"),
        (lambda sim: MyopicAgent(cost=[[1]]), "MyopicAgent.cost must be a flat"),
        (lambda sim: MyopicAgent(), "needs a value for its field 'cost'"),
        (lambda sim: MyopicAgent(cots=1), "no field 'cots'. Did you mean 'cost'"),
        (lambda sim: MyopicAgent(cost=1, memory=0), "memory"),
        (lambda sim: MyopicAgent(cost=1, prior=1), "prior"),
        (lambda sim: sim.add(MyopicAgent(cost=stats.norm()), 50), r"cost.*agent \d+ has -"),
        (lambda sim: sim.add(MyopicAgent(cost=stats.lognorm), 5), "cost cannot be drawn"),
        (lambda sim: sim.add(MyopicAgent(cost=[1, 2]), 3), "cost has 2 values, but there are 3"),
        (lambda sim: sim.add(MyopicAgent), "instance"),
        (lambda sim: sim.add(MyopicAgent(cost=1), -1), "n must be at least 0"),
        (lambda sim: sim.add(MyopicAgent(cost=1), 2.5), "n must be a whole"),
        (lambda sim: sim.add(MyopicAgent(cost=1), 10**13), "GB of memory"),
        (lambda sim: sim.run(math.nan), "until"),
        (lambda sim: sim.run(-1), "until must not be in the past"),
        (lambda sim: sim.state([1, math.nan]), "time"),
        (lambda sim: Simulation(BrownianMotion()), r"Environment\(process\)"),
        (lambda sim: Simulation(None).add(MyopicAgent(cost=1)), "needs an Environment"),
        (lambda sim: Simulation(None, record_every=0), "record_every"),
        (lambda sim: Simulation(None, threads=0), "threads"),
    ],
)
def test_bad_input_is_refused_by_name(sim, make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make(sim)
    assert not sim.groups


def test_a_plain_poisson_group_that_grows_wakes_as_the_compiled_one_does(sim):
    for kind in (BudgetAgent, PlainBudget):
        group = sim.add(kind(cost=1, budget=1), schedule=Poisson(1), stream="s")
        sim.on(At([0.5]), partial(group.add, 5000))
    first, second = (rows.wakeups.tolist() for _, rows in sim.run(2).agents.groupby("group"))
    assert first == second
    assert len(group.scheduler.times._listed) < 20_000


@both
@schedules
def test_births_that_prepare_refuses_are_undone(sim, kind, schedule):
    class Picky(kind):
        compiled = kind.compiled

        @classmethod
        def prepare(cls, group):
            if group["cost"].max() > 5:
                raise ValueError("too dear")

    group = sim.add(Picky(cost=1, budget=1), n=2, schedule=schedule)
    with pytest.raises(ValueError, match="too dear"):
        group.add(3, cost=9)
    summary = sim.run(4).summary.iloc[0]
    assert (summary.n, summary.spending_rate) == (2, summary.wakeups / 8)


@both
def test_woken_does_not_happen_when_nobody_wakes(sim, kind):
    group = sim.add(kind(cost=1, budget=1), schedule=Poisson(1))
    woken = group.woken
    group.wake(where=[False])
    group.remove([True])
    sim.run(50)
    assert not woken.triggered


def test_records_keep_values_as_they_were(sim):
    growing = []
    sim.on(Every(1), lambda: growing.append(0) or {"list": growing})
    assert list(sim.run(2).records["list"]) == [[0], [0, 0]]


@pytest.mark.parametrize("hint", [np.float64, Final[float], float | np.ndarray, "float | int"])
def test_any_spelling_of_a_number_makes_a_numeric_field(sim, hint):
    kind = type("Holder", (Agent,), {"__annotations__": {"x": hint}})
    assert [agent.x for agent in sim.add(kind(x=np.array([1, 2])), n=2)] == [1, 2]


def test_a_second_environment_needs_a_name_of_its_own(sim):
    with pytest.raises(ValueError, match=r"would share their shocks.*name="):
        sim.add(MyopicAgent(cost=1), environment=Environment(BrownianMotion(sigma=2)))
    same = sim.add(MyopicAgent(cost=1), environment=Environment(BrownianMotion()))
    other = Environment(BrownianMotion(sigma=2), name="other")
    sim.add(MyopicAgent(cost=1), environment=other)
    times = np.arange(2000)
    assert list(same.state(times)) == list(sim.state(times))
    steps = np.diff([sim.state(times), sim.state(times, other)])
    assert abs(np.corrcoef(steps)[0, 1]) < 4 / math.sqrt(2000)


def test_setting_each_agent_in_turn_plans_only_a_few_times(sim):
    plans = []

    class Planner(BudgetAgent):
        compiled = True
        doubled: float = 0.0

        @classmethod
        def prepare(cls, group):
            plans.append(group.sim.now)
            group.set("doubled", 2 * group["cost"])

        def choose_precision(self):
            return self.doubled

    group = sim.add(Planner(cost=1, budget=1), n=500)
    for agent in group:
        agent.cost += agent.id
    assert group[499].doubled == 1000
    for agent in group:
        agent.cost = 4
    assert sim.run(1).summary.precision.item() == 8
    assert len(plans) < 10


def test_runs_that_could_never_end_or_fit_are_refused_at_the_start(sim):
    sim.add(MyopicAgent(cost=1), n=10**5, trace=True)
    with pytest.raises(ValueError, match="Trace a smaller group"):
        sim.run(10**6)
    for schedule in (Poisson(1e30), Every(1e-12)):
        sim = Simulation(None)
        sim.on(schedule, print)
        with pytest.raises(ValueError, match="would call its function"):
            sim.run(1)
        assert sim.now == 0


def test_normal_draws_are_standard_and_the_same_plain_or_compiled():
    class Drawer(Agent):
        draw: float = 0.0

        def step(self):
            self.draw = self.normal()

    draws = []
    for compiled in (True, False):
        sim, Drawer.compiled = Simulation(None, seed=1), compiled
        sim.add(Drawer(), n=3000)
        draws.append(sim.run(2).agents.draw)
    assert draws[0].equals(draws[1])
    assert stats.kstest(draws[0], "norm").pvalue > 0.001


def test_a_group_names_its_columns_and_the_fields_that_are_for_a_user_to_set():
    class Trader(Agent):
        cash: float = 1.0
        limit: float = 0.0
        crowd: float = 0.0
        motto: str = "buy"

        @classmethod
        def prepare(cls, group):
            group.set("limit", 2 * group["cash"])

    traders = Simulation(None).add(Trader(crowd=Mean("cash")), n=2, schedule=Poisson(1))
    assert traders.parameters == ("cash",)
    assert traders.columns == ("agent", "cash", "limit", "crowd", "motto", "wakeups", "rate")
    assert all(len(traders[name]) == 2 for name in traders.columns)


@both
@schedules
def test_removing_agents_one_by_one_is_removing_them_together(kind, schedule):
    def run(one_by_one):
        sim = Simulation(Environment(BrownianMotion()), seed=1)
        group = sim.add(kind(cost=np.arange(1, 301), budget=1), n=300, schedule=schedule)
        sim.run(until=2)
        last, leaving = group[-1], np.isin(np.arange(300), [*range(0, 80, 2), 299])
        if one_by_one:
            group.remove(last)
            for position in range(40):
                group.remove(group[position])
        else:
            group.remove(leaving)
        assert [agent.id for agent in group] == [group[k].id for k in range(259)]
        assert group["cost"].tolist() == (1 + np.flatnonzero(~leaving)).tolist()
        with pytest.raises(AttributeError, match="has been removed"):
            _ = last.mean
        held, twin = sim.results, sim.fork()
        assert twin.groups[group.name].ask("price", 1.0).tolist() == group["cost"].tolist()
        return held, sim.run(until=4), twin.run(until=4)

    for results, expected in zip(run(True), run(False), strict=True):
        for table in ("agents", "timeline", "summary"):
            assert_frame_equal(getattr(results, table), getattr(expected, table), rtol=1e-12)


def test_recording_changes_nothing_for_linked_agents_who_remove_themselves():
    class Mortal(BudgetAgent):
        crowd: float = 0.0

        def on_signal(self, signal):
            if self.random() < 0.2:
                self.group.remove(self)

    def run(record_every, crowd):
        sim = Simulation(Environment(BrownianMotion()), seed=1, record_every=record_every)
        sim.add(Mortal(cost=1, budget=1, crowd=crowd), n=400, schedule=Poisson(1))
        return sim.run(until=4)

    often, never, unlinked = run(0.25, Mean("mean")), run(None, Mean("mean")), run(0.25, 0.0)
    assert_frame_equal(often.agents, never.agents, check_exact=True)
    # Nobody acts on the link, and an unlinked group drops its vacant rows before each record.
    assert_frame_equal(often.timeline, unlinked.timeline, rtol=1e-12)
    assert_frame_equal(often.summary, unlinked.summary, rtol=1e-12)


def test_slips_in_writing_a_linked_class_are_told_with_the_way_out():
    class Unannotated(MyopicAgent):
        crowd = 0.0

    with pytest.raises(TypeError, match=r"annotate it: `crowd: float = 0\.0`"):
        Unannotated(cost=1, crowd=Mean("mean"))
    with pytest.raises(TypeError, match="do the arithmetic in the method"):
        0.5 * Mean("mean")
    for name, holder in {"forecast": "Learner.forecast", "loss": "a column of the results"}.items():
        with pytest.raises(TypeError, match=f"taken by {holder}"):
            type("Clashing", (MyopicAgent,), {"__annotations__": {name: float}})
