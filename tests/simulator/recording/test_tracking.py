import numpy as np
import pytest
from scipy import stats

from beliefsim.agents import BudgetAgent, Learner, MyopicAgent
from beliefsim.environments import (
    ARMA,
    BrownianMotion,
    Environment,
    OrnsteinUhlenbeck,
    SquaredExponential,
)
from beliefsim.simulator import At, Every, Poisson, Simulation


def tracking_error(agent, schedule, seed, until, process=None, n=40, **options):
    sim = Simulation(Environment(process or BrownianMotion()), seed, **options)
    sim.add(agent, n, schedule=schedule)
    return sim.run(until).summary.tracking_error.item()


def assert_mean(values, expected):
    assert np.mean(values) == pytest.approx(expected, abs=4 * stats.sem(values))


class Patient(Learner):
    def run(self):
        while True:
            self.observe(2 - 1 / self.variance)
            yield self.sim.clock.timeout(0.3)


@pytest.mark.parametrize(
    ("agent", "schedule", "until", "expected"),
    [
        # The variance is ½ after each signal, and grows by 1 in a unit of time.
        (MyopicAgent(0.25), Every(1), 200, 1.0),
        (MyopicAgent(0.25), Every(1, start=0.01), 200, 1.0),
        (MyopicAgent(0.25), Every(8), 800, 4.5),
        (MyopicAgent(0.25), At([0, 1, 10]), 20, (1 + 9 * 5 + 10 * 5.5) / 20),
        (MyopicAgent(0.25), Poisson(4), 200, 0.75),
        (Patient(0.25), None, 30, 0.65),
    ],
)
def test_it_is_the_mean_over_continuous_time(agent, schedule, until, expected):
    n = 3 if schedule is None else 40
    errors = [tracking_error(agent, schedule, seed, until, n=n) for seed in range(40)]
    assert_mean(errors, expected)
    assert stats.sem(errors) < 0.12 * expected


@pytest.mark.parametrize("schedule", [Every(1), Poisson(1)])
def test_it_does_not_depend_on_what_is_recorded(schedule):
    errors = {
        tracking_error(MyopicAgent(0.25), schedule, 1, 50, n=700, record_every=record_every)
        for record_every in (1, 0.37, 20, None)
    }
    assert len(errors) == 1


def test_it_is_about_as_precise_as_a_cross_section_for_each_wakeup():
    costs, process = np.linspace(0.01, 1, 1500), OrnsteinUhlenbeck()  # in order, which is hardest
    misses = {"probes": [], "cross-sections": []}
    for seed in range(30):
        sim = Simulation(Environment(process), seed, record_every=1 / 16)
        sim.add(MyopicAgent(costs), len(costs))
        results = sim.run(60)
        fine = results.timeline.tracking_error
        misses["probes"].append(results.summary.tracking_error.item() - fine.mean())
        misses["cross-sections"].append(fine[8::16].mean() - fine.mean())
    assert np.std(misses["probes"]) < 2 * np.std(misses["cross-sections"])


def test_where_the_path_is_drawn_in_time_order_it_is_the_expected_error():
    process, times = SquaredExponential(0.4), np.arange(6.0)
    errors = [
        tracking_error(BudgetAgent(1, 4), Every(1), seed, 6, process, n=5) for seed in range(40)
    ]
    grid = np.arange(0.025, 6, 0.05)
    variances = [
        process.posterior([t], times[times <= t], 0 * times[times <= t], 4)[1] for t in grid
    ]
    assert_mean(errors, np.mean(variances))


def test_a_run_too_short_for_any_probe_has_the_present_error():
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    group = sim.add(MyopicAgent(0.25), 3)
    error = sim.run(1e-6).summary.tracking_error.item()
    assert error == pytest.approx(np.mean((group["mean"] - sim.state()) ** 2))


@pytest.mark.parametrize(("n", "tolerance"), [(40, 1e-12), (1000, 0.03)])
def test_a_short_run_is_precise_if_the_state_moves_only_at_wakeups(n, tolerance):
    for seed in range(20):
        sim = Simulation(Environment(ARMA(ar=[0.95], sigma=0.6)), seed)
        sim.add(MyopicAgent(0.5), n)
        summary = sim.run(20).summary.iloc[0]
        assert summary.tracking_error == pytest.approx(summary.squared_error, rel=tolerance)


def test_there_is_no_mean_over_no_time():
    assert np.isnan(tracking_error(MyopicAgent(0.25), Every(1), 1, until=0))
