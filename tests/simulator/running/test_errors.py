import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from beliefsim.agents import DDMSampler, MyopicAgent
from beliefsim.environments import BrownianMotion, ChoiceTask, Environment
from beliefsim.simulator import Agent, At, Every, Mean, Poisson, Simulation


class Fragile(MyopicAgent):
    compiled = True
    breaks_at: float = np.inf
    crowd: float = 0.0

    def choose_precision(self):
        if self.now >= self.breaks_at:
            raise ArithmeticError("snapped")
        return super().choose_precision()


class Plain(MyopicAgent):
    compiled = False


def build(breaks, schedule, link=0.0, **options):
    sim = Simulation(Environment(BrownianMotion()), seed=1, **options)
    breaks_at = np.full(700, np.inf)
    if breaks:  # the first to be run is not the first to fail
        breaks_at[[10, 600]] = 95, 90
    agent = Fragile(cost=0.25, breaks_at=breaks_at, crowd=link)
    sim.add(agent, 700, schedule=schedule, trace=True, name="fragile")
    return sim


@pytest.mark.parametrize("link", [0.0, Mean("mean")], ids=repr)
@pytest.mark.parametrize("schedule", [Every(1), Poisson(2)])
@pytest.mark.parametrize("record_every", [1, None])
def test_after_an_error_the_results_are_those_up_to_its_time(schedule, link, record_every):
    sim = build(True, schedule, link, record_every=record_every)
    with pytest.raises(ArithmeticError, match=r"agent 600 of group 'fragile' at time 9\d"):
        sim.run(100)
    results = sim.results
    assert 90 <= results.time == sim.now < 95
    expected = build(False, schedule, link, record_every=record_every).run(results.time)
    for name in ("summary", "timeline", "trace"):
        assert_frame_equal(getattr(results, name), getattr(expected, name), rtol=1e-10)
    assert results.agents.wakeups.equals(expected.agents.wakeups)


@pytest.mark.parametrize("other", [MyopicAgent, Plain])
@pytest.mark.parametrize("first", [True, False])
def test_other_groups_and_the_records_end_with_the_error_too(other, first):
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    agents = {"other": other(cost=1), "fragile": Fragile(cost=1, breaks_at=90)}
    for name in sorted(agents, reverse=first):
        sim.add(
            agents[name], 2, schedule=Every(1, 0.5 if name == "other" else 0), name=name, trace=True
        )
    sim.on(Every(10, 5), lambda: {"tick": 1})
    sim.on(At([96]), lambda: sim.groups["other"].add(3))
    with pytest.raises(ArithmeticError):
        sim.run(100)
    results = sim.results
    assert (results.time, results.trace.time.max(), results.records.time.max()) == (90, 89.5, 85)
    assert results.summary[["n", "wakeups"]].values.tolist() == [[2, 180], [2, 180]]
    spent = results.trace.groupby("group").spending.sum() / 180
    np.testing.assert_allclose(results.summary.spending_rate, spent[results.summary.index])
    assert results.timeline.groupby("group").wakeups.sum().tolist() == [180, 180]


@pytest.mark.parametrize("until", [None, 500])
def test_samplers_keep_the_decisions_that_ended_before_an_error(until):
    class Snapping(DDMSampler):
        compiled = True
        limit: int

        def on_decision(self):
            if self.id == 3 and self.wakeups == self.limit:
                raise ArithmeticError("snapped")

    def build(limit):
        sim = Simulation(ChoiceTask(), seed=1)
        sim.add(Snapping(cost=0.05, trials=60, limit=limit), 6)
        return sim

    sim = build(20)
    with pytest.raises(ArithmeticError, match="agent 3"):
        sim.run(until)
    expected = build(-1).run(sim.now)
    assert expected.agents.wakeups[3] == 20
    assert_frame_equal(sim.results.decisions, expected.decisions)


class Taxed(Agent):
    compiled = True
    wealth: float = 1.0
    TAX = 0.0

    def step(self):
        self.wealth *= 1 - self.TAX


def test_a_constant_that_is_changed_and_changed_back_stops_the_run(monkeypatch):
    sim = Simulation(None)
    group = sim.add(Taxed())
    sim.on(At([20]), lambda: monkeypatch.setattr(Taxed, "TAX", 0.5))
    sim.on(At([30]), lambda: monkeypatch.setattr(Taxed, "TAX", 0.0))
    with pytest.raises(RuntimeError, match="TAX changed during the run"):
        sim.run(40)
    assert (sim.now, group["wealth"].item()) == (20, 1)
    sim.run(23)  # between runs it is compiled again
    assert group["wealth"].item() == 0.125


def test_a_changed_constant_reaches_an_extra_wakeup_and_is_not_hidden_by_a_new_group(monkeypatch):
    sim = Simulation(None)
    group = sim.add(Taxed())
    monkeypatch.setattr(Taxed, "TAX", 0.5)
    group.wake()
    assert group["wealth"].item() == 0.5
    sim.on(At([1]), lambda: monkeypatch.setattr(Taxed, "TAX", 0.0) or sim.add(Taxed()))
    with pytest.raises(RuntimeError, match="TAX changed"):
        sim.run(3)


def test_a_constant_cannot_be_set_on_one_compiled_agent():
    group = Simulation(None).add(Taxed())
    with pytest.raises(ValueError, match="no field 'TAX'"):
        group[0].TAX = 1


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("schedule", [Every(1), Poisson(1)])
def test_a_method_that_is_replaced_between_runs_is_used(compiled, schedule):
    kind = type("Counter", (Taxed,), {"compiled": compiled})
    sim = Simulation(None, seed=1)
    group = sim.add(kind(), schedule=schedule)
    sim.run(3)
    before = group["wakeups"].item()

    def step(self):
        self.wealth += 1

    kind.step = step
    sim.run(9)
    assert group["wealth"].item() == 1 + group["wakeups"].item() - before > 1


@pytest.mark.parametrize("compiled", [True, False])
def test_a_refused_array_is_put_back_with_what_prepare_had_set(compiled):
    class Tabled(Agent):
        table: np.ndarray = np.array([1.0, 2.0])
        total: float = 0.0
        seen: float = 0.0

        @classmethod
        def prepare(cls, group):
            group.set("total", group[0].table.sum())
            if group["total"].item() > 5:
                raise ValueError("too much")

        def step(self):
            self.seen = self.table[1]

    Tabled.compiled = compiled
    sim = Simulation(None)
    group = sim.add(Tabled())
    with pytest.raises(ValueError, match="too much"):
        group.set("table", [7.0, 8.0])
    sim.run(1)
    assert (list(group[0].table), group[0].total, group[0].seen) == ([1, 2], 3, 2)
