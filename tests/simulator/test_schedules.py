import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from beliefsim.agents import MyopicAgent
from beliefsim.environments import BrownianMotion
from beliefsim.simulator import Agent, At, Every, Poisson, Simulation, StatePath


class Idle(Agent):
    pass


class CompiledIdle(Agent):
    compiled = True


both = pytest.mark.parametrize("kind", [Idle, CompiledIdle])


def trace(kind, schedule, until, n=1):
    sim = Simulation(None, seed=1)
    sim.add(kind(), n=n, schedule=schedule, trace=True)
    return sim.run(until).trace


@both
def test_grid_times_are_decimal(kind):
    assert list(trace(kind, Every(0.3), 0.9).time) == [0, 0.3, 0.6]
    assert list(trace(kind, Every(0.1, start=0.7), 1).time) == [0.7, 0.8, 0.9]
    assert trace(kind, Every(1 / 24), 1.01).time.iloc[-1] == 1


@given(st.integers(1, 9999), st.integers(0, 9999), st.integers(0, 10**6))
def test_every_is_exact_in_decimals(step, start, number):
    grid = Every(step / 1000, start / 100)
    exact = float(Decimal(start) / 100 + number * Decimal(step) / 1000)
    assert grid.time(number) == grid.between(number, number + 1)[0] == exact
    assert grid.count_before(exact) == number
    assert grid.count_before(math.nextafter(exact, math.inf)) == number + 1


@both
def test_at_sorts_its_times_and_runs_to_the_last_without_a_horizon(kind):
    sim = Simulation(None)
    sim.add(kind(), schedule=At([3, 0.5, 3, 1]), trace=True)
    results = sim.run()
    assert list(results.trace.time) == [0.5, 1, 3, 3]
    assert list(results.timeline.wakeups) == [1, 1, 0, 2]
    assert sim.now == 3


@both
def test_poisson_gaps_are_exponential_at_each_agents_own_rate(kind):
    rates = np.array([0.5, 2, 8])
    rows = trace(kind, Poisson(rates), 1000, n=3)
    assert rows.time.is_monotonic_increasing
    for agent, times in rows.groupby("agent").time:
        gaps = np.diff(times, prepend=0) * rates[agent]
        assert stats.kstest(gaps, "expon").pvalue > 0.001


@both
@pytest.mark.parametrize(("joins", "first"), [(2.5, 4), (4, 4)])
def test_a_late_group_joins_at_the_next_grid_time(kind, joins, first):
    sim = Simulation(None)
    sim.run(joins)
    sim.add(kind(), schedule=Every(2), trace=True)
    assert list(sim.run(7).trace.time) == [first, 6]


@pytest.mark.parametrize("schedule", [Every(1), Poisson(1)])
def test_an_endless_schedule_needs_a_horizon(schedule):
    sim = Simulation(None)
    sim.add(Idle(), schedule=schedule)
    with pytest.raises(ValueError, match="never ends"):
        sim.run()


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: Every(0), "interval"),
        (lambda: Every(math.nan), "interval"),
        (lambda: Every(1, start=-1), "start"),
        (lambda: At([1, math.nan]), "times"),
        (lambda: At([-1]), "times"),
        (lambda: At(["1"]), "times"),
        (lambda: Poisson(0), "rate"),
        (lambda: Poisson([1, -1]), "rate"),
        (lambda: Simulation(None).add(Idle(), n=3, schedule=Poisson([1, 2])), "rate has 2 values"),
        (lambda: Simulation(None).add(Idle(), schedule=2), "schedule"),
    ],
)
def test_a_bad_schedule_is_refused_by_name(make, name):
    with pytest.raises((ValueError, TypeError), match=name):
        make()


@both
@pytest.mark.parametrize("schedule", [Every(1e-300), Poisson(1e300)])
def test_a_schedule_too_fine_for_its_horizon_is_refused_at_once(kind, schedule):
    with pytest.raises(ValueError, match="told apart"):
        trace(kind, schedule, 3)


def test_groups_on_one_stream_look_up_the_truth_at_their_poisson_times_once():
    class Counting(StatePath):
        asked = 0

        def at(self, times, threads=1):
            self.asked += len(times)
            return np.sin(times)

    path = Counting()
    sim, agent = Simulation(path, seed=1), MyopicAgent(cost=1, prior=BrownianMotion())
    for name in "abc":
        sim.add(agent, 500, schedule=Poisson(1), name=name, stream="all", trace=True)
    trace = sim.run(until=10).trace
    assert (trace.state == np.sin(trace.time)).all()
    assert path.asked < 0.4 * len(trace)
