import math

import numpy as np
import pytest
import simpy
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from beliefsim.agents import Learner
from beliefsim.agents.ddm import (
    CertainDifference,
    Looks,
    UncertainDifference,
    best_fixed_time,
    decide,
)
from beliefsim.environments import Constant, Environment
from beliefsim.simulator import Agent, Simulation


def play(script, n=1):
    """What `script(agent)` returns, for each of n agents."""
    found = {}

    class Player(Agent):
        def run(self):
            found[self.id] = yield from script(self)

    sim = Simulation(None, seed=1, record_every=None)
    sim.add(Player(), n)
    sim.run()
    return [found[k] for k in range(n)]


@pytest.mark.parametrize(
    "rule",
    [1.5, lambda t: 2 / (1 + t), UncertainDifference(0.05), CertainDifference(0.05, 1), Looks([2])],
)
def test_a_decision_takes_its_time_and_ends_on_its_rule(rule):
    def script(agent):
        decision = yield decide(agent, 0.5, rule, alpha=2)
        assert agent.now == decision.rt
        return decision

    for choice, rt, signal, precision in play(script, 20):
        assert (choice, precision) == (signal > 0, pytest.approx(rt / 8))
        boundary = getattr(rule, "boundary", rule)
        if isinstance(rule, Looks):
            assert rt == 2
        else:
            assert abs(signal * rt) == pytest.approx(boundary(rt) if callable(boundary) else 1.5)


def test_successive_decisions_are_independent_and_have_the_papers_means():
    def script(agent):
        problem, decisions = UncertainDifference(0.05), []
        for _ in range(4000):
            decisions.append((yield decide(agent, 1, problem)))
        return decisions

    choice, rt, *_ = np.array(play(script)[0]).T
    assert choice.mean() == pytest.approx(0.882626, abs=4 * stats.sem(choice))
    assert rt.mean() == pytest.approx(1.562043, abs=4 * stats.sem(rt))
    assert stats.pearsonr(rt[1:], rt[:-1]).pvalue > 0.001


def test_interrupted_evidence_is_one_brownian_path_and_looking_changes_nothing():
    def interrupt(agent):
        for _ in range(2):
            yield agent.sim.clock.timeout(1)
            agent.process.interrupt()

    def script(agent):
        agent.sim.clock.process(interrupt(agent))
        deciding, seen = decide(agent, 0.5, Looks([3])), []
        while not deciding.triggered:
            try:
                yield deciding
            except simpy.Interrupt:
                assert deciding.so_far() == deciding.so_far()
            seen.append(deciding.so_far())
        return seen

    def undisturbed(agent):
        return (yield decide(agent, 0.5, Looks([3])))

    _, rt, signal, _ = np.array(seen := play(script, 1500)).T
    assert [looks[-1] for looks in seen[:50]] == play(undisturbed, 50)
    shocks = (np.diff(signal * rt, axis=0, prepend=0) - 0.5) / 2**0.5
    assert stats.kstest(shocks.ravel(), "norm").pvalue > 0.001
    assert abs(np.corrcoef(shocks) - np.eye(3)).max() < 4 / 1500**0.5


def test_a_decision_can_be_stopped_early_and_then_leans_on_its_prior():
    def script(agent):
        deciding = decide(agent, 0, UncertainDifference(0.001, prior_gap=3))
        yield agent.sim.clock.timeout(0.01)
        decision = deciding.stop()
        assert (yield deciding) == decision
        return decision.choice, decision.rt

    assert play(script, 20) == [(1, 0.01)] * 20


def test_a_learner_that_receives_its_evidence_stops_at_the_belief_threshold():
    class Buyer(Learner):
        def run(self):
            for cost in (0.05, 0.5):
                problem = UncertainDifference(cost, (self.variance / 2) ** 0.5, 3, self.mean)
                decision = yield decide(self, self.group.state(), problem)
                self.receive(decision.signal, decision.precision)
                if cost == 0.05:
                    assert abs(self.mean) == pytest.approx(problem.belief_threshold(decision.rt))
            self.last = decision

    sim = Simulation(Environment(Constant(sigma0=2)), seed=1)
    buyers = sim.add(Buyer(cost=1), 10)
    sim.run()
    assert [(buyer.last.rt, buyer.last.precision) for buyer in buyers] == [(0, 0)] * 10


def test_a_boundary_that_reads_a_changed_value_is_followed_afresh():
    def script(agent):
        def boundary(t):
            return height + 0 * t

        ends = []
        for height in (1, 1, 3):  # noqa: B007
            decision = yield decide(agent, 0, boundary)
            ends.append(abs(decision.signal * decision.rt))
        return ends

    assert play(script)[0] == pytest.approx([1, 1, 3])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((math.nan, 1), "difference must be finite"),
        ((1, -1), "rule must be positive"),
        ((1, None), "rule must be a boundary"),
        ((1, 1, 0), "alpha must be positive"),
        ((0, lambda t: 1 + t), "may never reach"),
    ],
)
def test_bad_decisions_are_refused(arguments, message):
    def script(agent):
        yield decide(agent, *arguments)

    with pytest.raises((ValueError, TypeError), match=message):
        play(script)


@given(st.floats(-8, 2), st.floats(-2, 2), st.floats(-2, 2), st.floats(-4, 4))
def test_no_fixed_time_on_a_fine_grid_beats_the_best(log_cost, log_sigma0, log_alpha, lean):
    cost, sigma0, alpha = np.exp([log_cost, log_sigma0, log_alpha])
    gap, variance = lean * sigma0, 2 * sigma0**2

    def gain(time):
        move = np.sqrt(variance - 1 / (1 / variance + time / (2 * alpha**2)))
        z = abs(gap) / move
        return move * (stats.norm.pdf(z) - z * stats.norm.sf(z)) - cost * time

    best = best_fixed_time(cost, sigma0, alpha, gap)
    grid = np.geomspace(1e-9, 1e6, 3000) * (alpha / sigma0) ** 2
    assert (gain(best) if best else 0) >= max(gain(grid).max(), 0) - 1e-9 * sigma0
