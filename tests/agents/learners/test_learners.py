import math

import numpy as np
import pytest
from scipy import stats

from beliefsim.agents import BudgetAgent, Learner, MyopicAgent
from beliefsim.environments import (
    BrownianMotion,
    Constant,
    Environment,
    FractionalBrownianMotion,
    GaussianProcess,
    LinearTrend,
    Matern,
    OrnsteinUhlenbeck,
    Periodic,
    SquaredExponential,
)
from beliefsim.simulator import At, Every, Poisson, Simulation


class Wavy(GaussianProcess):
    def covariance(self, s, t):
        return 1 / (1 + (s - t) ** 2)

    def mean(self, t):
        return np.sin(t)


PROCESSES = [
    BrownianMotion(0.7, 2, drift=0.3, level=-1),
    OrnsteinUhlenbeck(1.5, 0.8, level=2),
    Constant(2, level=1),
    LinearTrend(0.5, drift=1),
    Matern(1.5, 2),
    Matern(2.5, 1),
    Periodic(3, 1),
    BrownianMotion() + 2 * Matern(1.5, 1) + OrnsteinUhlenbeck(),
    SquaredExponential(2),
    FractionalBrownianMotion(0.3),
    Wavy(),
]
SCHEDULES = [Every(0.7), At([0, 0.2, 0.2, 1, 3.5, 3.6, 5.9]), Poisson(1.5)]
processes = pytest.mark.parametrize("process", PROCESSES, ids=repr)
schedules = pytest.mark.parametrize("schedule", SCHEDULES, ids=repr)


class Erratic(Learner):
    compiled = True
    seen: float = 0
    measures = ("seen",)

    def choose_precision(self):
        self.seen = self.variance
        return max(4 * self.random() - 1, 0.0)


class PlainErratic(Erratic):
    compiled = False


both = pytest.mark.parametrize("kind", [Erratic, PlainErratic])


def conditioned(process, at, rows):
    """The textbook formula, for rows of a trace."""
    times = rows.time.to_numpy()
    matrix = process.covariance(times[:, None], times) + np.diag(1 / rows.precision)
    between = process.covariance(times, np.full(len(times), at))
    weights = np.linalg.solve(matrix, between)
    mean = process.mean(at) + weights @ (rows.signal - process.mean(times))
    return mean, process.covariance(at, at) - weights @ between


@processes
@schedules
@pytest.mark.parametrize("memory", [None, 1, 3])
def test_beliefs_are_those_of_plain_dense_conditioning(process, schedule, memory):
    sim = Simulation(Environment(BrownianMotion()), seed=3)  # so the prior is also a wrong one
    for kind in (Erratic, PlainErratic):
        sim.add(kind(cost=1, prior=process, memory=memory), n=2, schedule=schedule, trace=True)
    slots = memory or 100
    for (name, agent), rows in sim.run(6).trace.groupby(["group", "agent"]):
        if agent == (name == "Erratic"):
            continue
        for k, row in enumerate(rows.itertuples()):
            before, after = (
                part[part.precision > 0] for part in (rows.iloc[:k], rows.iloc[: k + 1])
            )
            belief = conditioned(process, row.time, after.tail(slots))
            assert (row.mean, row.variance) == pytest.approx(belief, abs=1e-8)
            assert row.seen == pytest.approx(
                conditioned(process, row.time, before.tail(slots - 1))[1]
            )
        ahead = sim.groups[name][agent].forecast(7.5)
        assert ahead == pytest.approx(conditioned(process, 7.5, after.tail(slots)), abs=1e-8)


@processes
@schedules
def test_squared_error_equals_believed_variance_over_many_paths(process, schedule):
    sim = Simulation(None, seed=1, record_every=None)
    for path in range(60):
        world, memory = Environment(process, name=f"{path}"), 2 if path % 6 == 0 else None
        sim.add(MyopicAgent(cost=0.01, memory=memory), n=2, schedule=schedule, environment=world)
    summary = sim.run(4).summary
    assert stats.ttest_1samp(summary.squared_error - summary.variance, 0).pvalue > 1e-4
    assert stats.sem(summary.squared_error) < 0.2 * summary.variance.mean()


def test_a_wrong_prior_is_miscalibrated_by_the_closed_form():
    # It takes a random walk for a constant, so it averages the prior mean and the signals.
    sim = Simulation(None, seed=1)
    for path in range(400):
        world = Environment(BrownianMotion(), name=f"{path}")
        sim.add(BudgetAgent(cost=1, budget=1, prior=Constant()), environment=world)
    last = sim.run(4).timeline.query("time == 3")
    weights = np.array([1, 1, 1, -4]) / 5
    error = weights @ (1 + np.minimum.outer(range(4), range(4))) @ weights + 4 / 25
    assert last.variance.to_numpy() == pytest.approx(1 / 5)
    assert last.squared_error.mean() == pytest.approx(error, abs=4 * stats.sem(last.squared_error))


class Omniscient(Learner):
    compiled = True

    def choose_precision(self):
        return math.inf


@processes
@pytest.mark.parametrize("schedule", [Every(0.05), At([1, 1, 1 + 1e-9, 2]), Poisson(5)], ids=repr)
def test_an_infinite_precision_reveals_the_state(process, schedule):
    sim = Simulation(Environment(process), seed=1)
    sim.add(Omniscient(cost=1), schedule=schedule, trace=True)
    trace = sim.run(8).trace
    assert (trace.signal == trace.state).all()
    assert (trace.variance == 0).all()
    np.testing.assert_allclose(trace["mean"], trace.state, atol=1e-4)


@pytest.mark.parametrize("kind", [MyopicAgent, Omniscient, PlainErratic])
@pytest.mark.parametrize("process", [BrownianMotion, LinearTrend, Constant])
def test_a_state_known_at_the_start_works(kind, process):
    sim = Simulation(Environment(process(sigma0=0, level=2)), seed=1)
    sim.add(kind(cost=0.25), n=3, trace=True)
    trace = sim.run(3).trace
    assert (trace[trace.time == 0][["mean", "variance"]] == [2, 0]).all(axis=None)
    assert trace.squared_error.notna().all()


@processes
@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_the_units_of_the_state_do_not_matter(process, unit):
    def precisions(unit):
        sim = Simulation(Environment(unit * process), seed=1)
        sim.add(MyopicAgent(cost=0.05 * unit**4), schedule=SCHEDULES[1], trace=True)
        return sim.run().trace.precision * unit**2

    np.testing.assert_allclose(precisions(unit), precisions(1), atol=1e-9)


@pytest.mark.parametrize("process", [OrnsteinUhlenbeck(), Matern(2.5, 2), SquaredExponential(2)])
def test_times_near_a_billion_work(process):
    def precisions(start):
        sim = Simulation(Environment(process), seed=1, record_every=None)
        sim.add(MyopicAgent(cost=0.25), schedule=Every(1, start), trace=True)
        return sim.run(start + 5).trace.precision

    np.testing.assert_allclose(precisions(1e9), precisions(0), rtol=1e-9)


@both
@pytest.mark.parametrize("memory", [None, 3])
@pytest.mark.parametrize("process", [PROCESSES[0], PROCESSES[5], PROCESSES[8]], ids=repr)
def test_received_evidence_is_free_and_may_be_about_the_past(kind, memory, process):
    sim = Simulation(Environment(process), seed=1)
    group = sim.add(kind(cost=1, memory=memory), n=3, schedule=At([]))
    sim.run(2)
    group.receive(1.5, 2, at=0.5, where=group["agent"] < 2)
    group[1].receive(-1, 3)
    group[0].receive(math.nan, 3)
    group.receive([0, 0, 0], 0)
    sim.run(3)
    expected = [
        process.posterior([3], *evidence)
        for evidence in (([0.5], [1.5], [2]), ([0.5, 2], [1.5, -1], [2, 3]), ([], [], []))
    ]
    np.testing.assert_allclose(np.c_[group["mean"], group["variance"]], np.squeeze(expected))
    assert not group["spent"].any()
    assert sim.results.timeline.dispersion[1] == 0
    for bad in ({"at": 1}, {"at": 4}, {"at": math.nan}):
        with pytest.raises(ValueError, match="time"):
            group[1].receive(0, 1, **bad)
    with pytest.raises(ValueError, match="precision"):
        group.receive(0, -1)
    with pytest.raises(ValueError, match="past"):
        group.forecast(1)


def test_a_process_that_observes_on_a_grid_is_the_scheduled_learner():
    class Looper(Learner):
        def run(self):
            while True:
                self.last = self.observe(2 / self.cost)
                yield self.sim.clock.timeout(1)

    sim = Simulation(Environment(Matern(1.5, 2)), seed=1)
    loopers = sim.add(Looper(cost=[1, 2]), n=2, stream="s", trace=True)
    sim.add(BudgetAgent(cost=[1, 2], budget=2), n=2, stream="s")
    results = sim.run(5)
    # The probes of the tracking error follow the schedule, which a process does not have.
    np.testing.assert_allclose(*results.summary.drop(columns="tracking_error").to_numpy())
    assert loopers[1].last == results.trace.signal.iloc[-1]


@pytest.mark.parametrize("is_compiled", [True, False])
def test_price_comes_before_the_signal_and_the_loss_after(is_compiled):
    class Inattentive(Learner):
        compiled = is_compiled
        signals: int = 0

        def choose_precision(self):
            return 3.0 * (self.wakeups % 2)

        def price(self, precision):
            return self.cost * math.log(1 + precision * self.variance)

        def on_signal(self, signal):
            self.signals += 1

        def action_loss(self, state):
            return self.variance

    sim = Simulation(Environment(Constant()), seed=1)
    group = sim.add(Inattentive(cost=2), trace=True)
    assert list(sim.run(3).trace.loss) == pytest.approx([1, 0.25 + 2 * math.log(4), 0.25])
    assert group[0].signals == 1


@both
def test_a_shock_is_unforeseen_and_fades_with_the_process(kind):
    def run(size):
        sim = Simulation(Environment(OrnsteinUhlenbeck.from_half_life(2)), seed=1)
        for schedule in (Every(1), Poisson(2)):
            sim.add(kind(cost=1), n=2, schedule=schedule, trace=True)
        sim.on(At([3]), lambda: sim.shock(size))
        return sim.run(8).trace

    calm, shocked = run(0), run(4)
    response = np.where(calm.time >= 3, 4 * 0.5 ** ((calm.time - 3) / 2), 0)
    np.testing.assert_allclose(shocked.state - calm.state, response, atol=1e-12)
    assert shocked.variance.equals(calm.variance)


def test_a_dense_prior_refuses_a_long_run_before_it_starts():
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    sim.add(MyopicAgent(cost=1, prior=SquaredExponential(2)))
    with pytest.raises(ValueError, match="memory=k"):
        sim.run(10_000)
    sim = Simulation(Environment(SquaredExponential(2)), seed=1)
    sim.add(MyopicAgent(cost=1, memory=2), n=1000, schedule=Poisson(1))
    with pytest.raises(ValueError, match="distinct times"):
        sim.run(100)
    assert sim.now == 0


def test_a_prior_that_is_not_positive_semi_definite_is_an_error():
    class Box(GaussianProcess):
        def covariance(self, s, t):
            return 1.0 * (abs(s - t) < 1.5)

    sim = Simulation(Environment(BrownianMotion()), seed=1)
    sim.add(BudgetAgent(cost=1, budget=100, prior=Box()))
    with pytest.raises(ValueError, match="not positive semi-definite"):
        sim.run(10)


def test_a_learner_needs_a_policy():
    with pytest.raises(TypeError, match="choose_precision"):
        Simulation(Environment(Constant())).add(Learner(cost=1))


@pytest.mark.parametrize("as_truth", [True, False])
def test_fractional_steps_that_rounding_would_hide_are_refused(as_truth):
    truth, prior = (FractionalBrownianMotion(0.9), BrownianMotion())[:: 1 if as_truth else -1]
    sim = Simulation(Environment(truth), seed=1, record_every=None)
    sim.add(MyopicAgent(cost=0.25, prior=prior), schedule=Every(1, start=1e9))
    with pytest.raises(ValueError, match="rounding"):
        sim.run(1e9 + 5)
