import math

import numpy as np
import pandas as pd
import pytest
import simpy
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy import stats

from beliefsim.agents import DDMSampler, MyopicAgent
from beliefsim.agents.ddm import DDM, CertainDifference, Looks, UncertainDifference
from beliefsim.environments import (
    BrownianMotion,
    ChoiceTask,
    Constant,
    Environment,
    OrnsteinUhlenbeck,
    SquaredExponential,
)
from beliefsim.simulator import At, Every, Poisson, Simulation

TABLES = ("summary", "timeline", "agents", "decisions", "trace")
PROBLEM = UncertainDifference(0.05)
TASK, WALK = ChoiceTask(), Environment(BrownianMotion(sigma=0.3, level=0.2))


class Plain(DDMSampler):
    compiled = False


BOTH = pytest.mark.parametrize("kind", [DDMSampler, Plain])


def run(agent, n, environment=TASK, until=None, **options):
    sim = Simulation(environment, seed=1)
    sim.add(agent, n, name="g", **options)
    return sim.run(until)


def assert_mean(values, expected):
    values = np.asarray(values, float)
    assert values.mean() == pytest.approx(expected, abs=4 * stats.sem(values))


def assert_drawn_from(model, decisions):
    """Signed times have one distribution function, which covers the choices too."""
    upper, lower = decisions.choice.to_numpy() == 1, model.probability(0)
    ranks = lower + np.where(upper, 1, -1) * model.cdf(decisions.rt, decisions.choice)
    assert stats.kstest(ranks, "uniform").pvalue > 0.001


def assert_same(first, second, **tolerance):
    assert first.time == pytest.approx(second.time)
    for name in TABLES:
        options = tolerance or {"check_exact": True}
        assert_frame_equal(getattr(first, name), getattr(second, name), **options)


def test_optimal_samplers_earn_the_value_of_their_problem():
    results = run(DDMSampler(cost=0.05), 400_000)
    decisions, row = results.decisions, results.summary.loc["g"]
    assert list(decisions) == [
        *("group", "agent", "time", "rt", "choice", "difference", "correct", "payoff")
    ]
    for name, expected in {"payoff": 0.4074118, "rt": 1.498845, "correct": 0.828901}.items():
        assert_mean(decisions[name], expected)
    assert_mean(decisions.rt[~decisions.correct], 1.88101)
    assert stats.kstest(decisions.difference / 2**0.5, "norm").pvalue > 0.001
    assert row[["accuracy", "rt", "payoff"]].tolist() == pytest.approx(
        decisions[["correct", "rt", "payoff"]].mean().tolist()
    )
    assert (row.decisions, row.undecided, results.time) == (400_000, 0, decisions.rt.max())


def test_each_sampler_follows_its_own_cost_prior_and_noise():
    problems, n = [(0.05, 1, 1, 0), (1e-4, 3, 0.5, 2), (2, 0.5, 3, 0.001)], 90_000
    cost, sigma0, alpha, gap = np.tile(problems, (n // 3, 1)).T
    agent = DDMSampler(cost, sigma0, alpha, prior_gap=gap)
    decisions = run(agent, n, ChoiceTask(differences=[0.2])).decisions
    for k, problem in enumerate(problems):
        assert_drawn_from(UncertainDifference(*problem).ddm(0.2), decisions[k::3])


@pytest.mark.parametrize(
    ("rule", "alpha", "model"),
    [
        (1.5, {}, DDM(1.5, drift_sd=2**0.5, noise=2**0.5)),
        (lambda t: 2 / (1 + t), {}, DDM(lambda t: 2 / (1 + t), drift_sd=2**0.5, noise=2**0.5)),
        (UncertainDifference(0.05, alpha=2), {}, UncertainDifference(0.05, alpha=2).ddm()),
        (PROBLEM, {"alpha": 2}, DDM(PROBLEM.boundary, drift_sd=2**0.5, noise=8**0.5)),
    ],
)
def test_a_sampler_follows_its_rule_at_its_own_noise(rule, alpha, model):
    assert_drawn_from(model, run(DDMSampler(0.05, rule=rule, **alpha), 30_000).decisions)


def test_pococks_five_looks_reject_a_true_null_one_time_in_twenty():
    times = np.arange(1, 7)  # those that never reject stop at the sixth
    agent = DDMSampler(1, rule=Looks(times, 2.413 * np.sqrt(2 * times)))
    assert_mean(run(agent, 200_000, ChoiceTask(differences=[0])).decisions.rt < 6, 0.05)


def test_a_task_with_two_opposite_differences_is_walds_problem():
    decisions = run(DDMSampler(0.05), 60_000, ChoiceTask(differences=[-1, 1])).decisions
    assert_mean(decisions.correct, 0.936278)
    assert_mean(decisions.rt, 2.344901)
    uneven = run(DDMSampler(0.05), 30_000, ChoiceTask(differences=[-1, 1, 1, 1])).decisions
    assert_drawn_from(CertainDifference(0.05, 1, prior=0.75).ddm(), uneven)


def test_a_wrong_prior_earns_less_on_the_same_problems():
    sim = Simulation(ChoiceTask(sigma0=2), seed=1)
    for name, sigma0 in {"true": None, "narrow": 0.4}.items():
        sim.add(DDMSampler(0.05, sigma0), 50_000, name=name, stream="same")
    true, narrow = (rows for _, rows in sim.run().decisions.groupby("group", sort=False))
    assert np.array_equal(true.difference, narrow.difference)
    assert_mean(true.payoff, UncertainDifference(0.05, 2).value)
    assert_drawn_from(UncertainDifference(0.05, 0.4).ddm(0, drift_sd=8**0.5), narrow)
    loss = true.payoff.to_numpy() - narrow.payoff.to_numpy()
    assert loss.mean() > 4 * stats.sem(loss)


def test_the_difference_is_the_state_at_the_start_and_the_prior_is_that_of_the_time():
    sim = Simulation(WALK, seed=1)
    sim.add(DDMSampler(0.05, trials=2), 20_000, schedule=At([10]))
    decisions = sim.run().decisions
    assert np.array_equal(decisions.difference, sim.state(decisions.time))
    problem = UncertainDifference(0.05, math.sqrt((1 + 0.09 * 10) / 2), prior_gap=0.2)
    assert_drawn_from(problem.ddm(sim.state(10)), decisions[decisions.time == 10])


def test_a_known_state_is_chosen_at_once():
    results = run(DDMSampler(0.05, trials=3), 10, Environment(Constant(sigma0=0, level=-1)))
    assert results.decisions[["rt", "choice", "payoff"]].values.tolist() == [[0, 0, 0.5]] * 30


@BOTH
def test_ties_are_left_out_of_accuracy(kind):
    results = run(kind(0.05, trials=4), 60, ChoiceTask(differences=[0, 1]))
    decisions = results.decisions
    assert decisions.correct.isna().equals(decisions.difference == 0)
    assert results.summary.accuracy["g"] == pytest.approx(decisions.correct.mean())
    correct = decisions.correct.astype(float)
    np.testing.assert_allclose(results.agents.accuracy, correct.groupby(decisions.agent).mean())
    by_end = correct.groupby((decisions.time + decisions.rt) // 1).mean()
    np.testing.assert_allclose(results.timeline.set_index("time").accuracy[by_end.index], by_end)


@BOTH
def test_starts_queue_while_a_sampler_is_busy(kind):
    results = run(kind(1, rule=Looks([2]), trials=2), 1, schedule=At([1, 2, 20]), trace=True)
    assert list(results.decisions.time) == [1, 3, 5, 7, 20, 22]
    assert list(results.trace.time) == [3, 5, 7, 9, 22, 24]
    assert results.time == 24


@BOTH
def test_decisions_under_way_at_the_horizon_are_counted_and_go_on_later(kind):
    sim = Simulation(TASK, seed=1)
    sim.add(kind(0.05), 300, name="g")
    early, late = sim.run(until=1), sim.run()
    slow = int((late.decisions.rt >= 1).sum())
    assert early.summary.loc["g", ["decisions", "undecided"]].tolist() == [300 - slow, slow]
    assert len(early.decisions) == 300 - slow
    assert late.summary.undecided["g"] == 0


@BOTH
def test_a_change_applies_to_the_decisions_that_begin_from_then_on(kind):
    sim = Simulation(ChoiceTask(differences=[0]), seed=1)
    group = sim.add(kind(1, rule=Looks([1]), trials=4), 1)
    for time, cost in {0: 2, 1: 3, 2.5: 4}.items():
        sim.on(At([time]), lambda cost=cost: group.set("cost", cost))
    assert list(sim.run().decisions.payoff) == [-2, -3, -3, -4]


@BOTH
def test_the_dead_leave_their_decisions_unfinished_and_newborns_start_at_once(kind):
    sim = Simulation(TASK, seed=1)
    group = sim.add(kind(1, rule=Looks([2]), trials=2), 3, name="g")
    sim.on(At([3]), lambda: group.remove(group["agent"] == 1))
    sim.on(At([3]), lambda: group.add(1, trials=1), after=True)
    results = sim.run()
    assert results.decisions[["agent", "time"]].values.tolist() == [
        *([0, 0], [1, 0], [2, 0], [0, 2], [2, 2], [3, 3])
    ]
    assert results.summary.undecided["g"] == 1
    assert list(results.agents.wakeups) == [2, 1, 2, 1]


def test_a_run_with_no_horizon_ends_with_the_last_decision_even_after_a_change():
    sim = Simulation(TASK, seed=1)
    group = sim.add(DDMSampler(0.001, trials=500), 2)
    sim.on(At([5]), lambda: group.set("cost", 1))
    decisions = sim.run().decisions
    assert (len(decisions), sim.now) == (1000, (decisions.time + decisions.rt).max())


@BOTH
def test_a_process_can_wait_for_starts_and_for_decisions_and_add_a_start(kind):
    sim, seen = Simulation(TASK, seed=1), []
    group = sim.add(kind(1, rule=Looks([1.5])), 2, schedule=At([2, 10]))

    def watcher():
        assert np.isnan(group["rt"]).all()
        yield group.decided
        seen.append((sim.now, group[0].started, list(group["rt"])))
        group.wake(where=[False, True])
        yield group.decided
        seen.append((sim.now, list(group["wakeups"])))
        yield group.woken
        seen.append(sim.now)

    sim.clock.process(watcher())
    sim.run()
    assert seen == [(3.5, 2, [1.5, 1.5]), (5, [1, 2]), 10]


class Tiring(DDMSampler):
    compiled = True
    errors: int = 0
    measures = ("cost",)

    def on_decision(self):
        self.cost *= 1.5
        self.errors += self.accuracy == 0


class PlainTiring(Tiring):
    compiled = False


def test_a_subclass_can_change_itself_between_decisions():
    results = run(Tiring(0.05, trials=3), 20_000)
    by_agent = results.decisions.groupby("agent")
    assert_mean(by_agent.payoff.nth(2), UncertainDifference(0.05 * 1.5**2).value)
    assert np.array_equal(results.agents.errors, 3 - by_agent.correct.sum())
    assert by_agent.cost.last().tolist() == pytest.approx([0.05 * 1.5**3] * 20_000)


@BOTH
def test_what_prepare_sets_reaches_the_first_decision_of_the_newborn(kind):
    class Ranked(kind):
        compiled = kind.compiled

        @classmethod
        def prepare(cls, group):
            group.set("cost", group["agent"] + 1.0)

    sim = Simulation(ChoiceTask(differences=[0]), seed=1)
    group = sim.add(Ranked(9, rule=Looks([1])), 2)
    for _ in range(2):
        sim.on(At([3]), group.add, after=True)
    assert list(sim.run().decisions.payoff) == [-1, -2, -3, -4]


def test_a_subclass_can_queue_for_a_booth_and_be_cut_short():
    class Voter(DDMSampler):
        booth: simpy.Resource

        def run(self):
            with self.booth.request() as turn:
                yield turn
                decision = self.decide()
                yield decision | self.sim.clock.timeout(1)
                decision.stop()

    sim = Simulation(TASK, seed=1)
    sim.add(Voter(0.05, booth=simpy.Resource(sim.clock)), 40)
    decisions, free = sim.run().decisions, run(DDMSampler(0.05), 40, stream="Voter").decisions
    np.testing.assert_allclose(decisions.rt, np.minimum(free.rt, 1))
    np.testing.assert_allclose(decisions.time + decisions.rt, decisions.rt.cumsum())


def eventful(kind, environment, schedule, n=30, **options):
    sim = Simulation(environment, seed=3, **options)
    agent = kind(stats.lognorm(0.5, scale=0.05), alpha=stats.uniform(0.5), trials=3)
    group = sim.add(agent, n, name="g", schedule=schedule, trace=True)
    sim.on(At([1.5]), lambda: group.remove(group["agent"] % 4 == 1))
    sim.on(At([2]), lambda: group.add(5))
    sim.on(At([3]), lambda: group.set("cost", group["cost"] * 2))
    sim.on(At([4]), lambda: group.wake(group["agent"] % 3 == 0))
    return sim


@pytest.mark.parametrize("schedule", [None, Every(4), Poisson(0.3)])
@pytest.mark.parametrize("environment", [TASK, WALK])
@pytest.mark.parametrize("kinds", [(DDMSampler, Plain), (Tiring, PlainTiring)])
def test_plain_and_compiled_samplers_agree(kinds, environment, schedule):
    assert_same(*(eventful(kind, environment, schedule).run(12) for kind in kinds), rtol=1e-7)


@settings(max_examples=15)
@given(
    st.lists(st.floats(0, 12) | st.integers(0, 12), max_size=4),
    st.sampled_from([None, At([0, 1, 6]), Poisson(0.3)]),
    st.sampled_from([TASK, WALK, Environment(SquaredExponential(3))]),
)
def test_pauses_change_nothing(pauses, schedule, environment):
    whole, parts = (eventful(DDMSampler, environment, schedule, n=6) for _ in range(2))
    for time in sorted(pauses):
        parts.run(time)
    assert_same(whole.run(12), parts.run(12))


def test_threads_recording_and_other_groups_change_nothing():
    alone = eventful(DDMSampler, WALK, None, 6000, threads=1).run(9)
    assert_same(alone, eventful(DDMSampler, WALK, None, 6000, threads=3).run(9))
    crowded = eventful(DDMSampler, WALK, None, 6000, record_every=None)
    crowded.add(MyopicAgent(0.25), 10)
    crowded.add(DDMSampler(0.2), 10)
    assert_frame_equal(crowded.run(9).decisions.query("group == 'g'"), alone.decisions)


def test_stepping_the_clock_gives_the_same_results():
    stepped = eventful(DDMSampler, TASK, At([0, 5]))
    while stepped.clock.peek() < math.inf:
        stepped.clock.step()
    assert_same(stepped.results, eventful(DDMSampler, TASK, At([0, 5])).run())


def test_a_shock_reaches_only_the_decisions_that_begin_after_it():
    sim = Simulation(Environment(OrnsteinUhlenbeck(sigma=0)), seed=1)
    sim.add(DDMSampler(1, rule=Looks([2]), trials=3))
    sim.on(At([1]), lambda: sim.shock(5))
    assert list(sim.run().decisions.difference - sim.state(0)) == pytest.approx([0, 5, 5])


def test_results_survive_saving(tmp_path):
    results = run(DDMSampler(0.05), 20, ChoiceTask(differences=[0, 1]))
    assert_frame_equal(results.load(results.save(tmp_path)).decisions, results.decisions)
    assert isinstance(results.decisions.correct.dtype, pd.BooleanDtype)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DDMSampler(0), "cost must be positive"),
        (lambda: DDMSampler(1, sigma0=math.nan), "sigma0 must be positive"),
        (lambda: DDMSampler(1, trials=0), "trials must be at least 1"),
        (lambda: DDMSampler(1, trials=1.5), "trials must be a whole number"),
        (lambda: DDMSampler(1, rule=-1), "rule must be positive"),
        (lambda: DDMSampler(1, rule="wald"), "rule must be a boundary"),
        (lambda: DDMSampler(1, sigma0=2, rule=1), "sigma0 would have no effect"),
        (lambda: run(DDMSampler(1, rule=lambda t: 1 + t), 1), "may never reach"),
        (lambda: run(DDMSampler(1e-40), 1), "out of proportion"),
        (lambda: run(DDMSampler(1), 1, None), "needs a ChoiceTask"),
        (lambda: run(MyopicAgent(1), 1), "needs an Environment"),
        (lambda: Simulation(TASK).state(), "has no state"),
        (lambda: ChoiceTask(0), "sigma0 must be positive"),
        (lambda: ChoiceTask(differences=[]), "at least one number"),
        (lambda: ChoiceTask(differences=[1, math.nan]), "item 1 is nan"),
        (lambda: ChoiceTask(2, [1]), "not both"),
    ],
)
def test_bad_input_is_refused_by_name(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


@pytest.mark.parametrize("in_machine_code", [True, False])
def test_a_subclass_that_spoils_its_cost_is_named(in_machine_code):
    class Spoilt(DDMSampler):
        compiled = in_machine_code

        def on_decision(self):
            if self.id == 2:
                self.cost = -1.0

    with pytest.raises(ValueError, match=r"(?s)must be positive.*Spoilt agent 2"):
        run(Spoilt(0.05, trials=2), 4)


def test_more_decisions_than_can_be_kept_or_drawn_are_refused_before_the_run():
    sim = Simulation(ChoiceTask(), seed=1)
    sim.add(DDMSampler(cost=0.05, trials=10**9), n=2000)
    with pytest.raises(ValueError, match="fewer agents or trials"):
        sim.run()
    assert sim.run(3).summary.decisions.item() > 2000
    sim = Simulation(Environment(SquaredExponential(2)), seed=1)
    sim.add(DDMSampler(cost=0.05, trials=3), n=5000)
    with pytest.raises(ValueError, match="distinct times"):
        sim.run()
    assert sim.now == 0


@pytest.mark.parametrize("schedule", [None, Poisson(1)])
def test_decisions_about_a_path_drawn_in_time_order_are_the_same_in_pieces(schedule):
    def decisions(*stops):
        sim = Simulation(Environment(SquaredExponential(2)), seed=1)
        for cost in (0.05, 0.2):
            sim.add(DDMSampler(cost=cost, trials=3), n=4, schedule=schedule)
        return [sim.run(stop) for stop in stops][-1].decisions

    assert_frame_equal(decisions(0.7, 2, 3.1, 8), decisions(8), check_exact=True)
