"""What a `VectorLearner` and its group show, accept and refuse."""

import math

import numpy as np
import pandas as pd
import pytest

from beliefsim.agents import MyopicAgent, Source, VectorLearner
from beliefsim.agents.vector import DESIGNED_LOADINGS, DESIGNED_PRECISIONS, Designing
from beliefsim.environments import (
    ARMA,
    Autoregression,
    Constant,
    Environment,
    Joint,
    Jumps,
    OrnsteinUhlenbeck,
    Own,
)
from beliefsim.simulator import At, Every, Mean, Poisson, Results, Simulation, StatePath
from beliefsim.simulator.engine import Hook

WORLD = Joint(demand=ARMA(ar=[0.9, -0.2]), own=Own(OrnsteinUhlenbeck(0.5, 1)))
PAPERS = {"national": Source({"demand": 1}, cost=2), "trade": Source([0.5, 1], bias=0.2)}


class Reader(VectorLearner):
    def choose_precision(self, source):
        return 1.0 + source


class Busy(VectorLearner):
    """Uses every method that a class can write."""

    compiled = True
    heard: float = 0.0

    def choose_precision(self, source):
        if source == 1 and self.wakeups % 3 == 0:
            self.receive(0.5, 0.1, (1, 0.5))
        wanted = self.covariance[source, source] + 0.1 * abs(self.mean[1 - source])
        return wanted + 0.1 * self.precisions[source] if wanted > 0.6 else 0.0

    def price(self, source, precision):
        return super().price(source, precision) + 0.01 * self.variance

    def on_signal(self, source, signal):
        self.heard += signal - self.mean[source]

    def action_loss(self, state):
        return super().action_loss(state) + abs(state[1]) * self.covariance[0, 1]


class PlainBusy(Busy):
    compiled = False


def busy_run(kind, schedule, n=5, stops=(8,), **options):
    sim = Simulation(Environment(WORLD), seed=2, **options)
    agent = kind(cost=np.linspace(1, 2, n), sources=PAPERS, target=[1, 1])
    group = sim.add(agent, n=n, schedule=schedule, name="busy", trace=n < 100)
    for stop in stops:
        results = sim.run(stop)
        group["covariance"]
    return results


@pytest.mark.parametrize("schedule", [Every(0.5), Poisson(1), At([0.3, 2, 2.1, 7])])
def test_plain_and_compiled_agents_agree(schedule):
    plain, compiled = busy_run(PlainBusy, schedule), busy_run(Busy, schedule)
    for table in "trace", "timeline", "agents", "summary":
        pd.testing.assert_frame_equal(getattr(plain, table), getattr(compiled, table), rtol=1e-10)


@pytest.mark.parametrize("schedule", [Every(1), Poisson(1)])
def test_records_pauses_and_threads_change_no_agent(schedule):
    usual = busy_run(Busy, schedule, n=13_000, threads=2).agents
    other = busy_run(Busy, schedule, 13_000, (1.3, 4, 8), record_every=0.7, threads=1).agents
    pd.testing.assert_frame_equal(usual, other, check_exact=True)


def test_each_choice_sees_the_earlier_signals():
    seen = []

    class Curious(VectorLearner):
        def choose_precision(self, source):
            seen.append((source, self.covariance[0, 0], self.variance))
            return 1.0

    sim = Simulation(Environment(Joint(a=Constant(1), b=Constant(2))))
    sim.add(Curious(1, [Source({"a": 1})] * 3))
    sim.run(1)
    np.testing.assert_allclose(seen, [(0, 1, 5), (1, 1 / 2, 4.5), (2, 1 / 3, 4 + 1 / 3)])
    assert type(seen[0][0]) is int


def test_measures_add_up_over_sources_and_targets():
    sim = Simulation(Environment(WORLD), seed=1)
    group = sim.add(Reader(0.1, PAPERS, target=[[1, 1], {"own": 2}]), n=3, trace=True)
    results = sim.run(4)
    rows = results.trace
    demand, own = rows.mean_demand - rows.state_demand, rows.mean_own - rows.state_own
    np.testing.assert_allclose(rows.squared_error, (demand + own) ** 2 + (2 * own) ** 2)
    np.testing.assert_allclose(rows.loss, rows.squared_error + 0.1 * (2 * 1 + 2))
    np.testing.assert_allclose(rows.state, rows.state_demand + rows.state_own)
    np.testing.assert_allclose(rows.state_demand, sim.state(rows.time)[:, 0])
    np.testing.assert_allclose(group["spent"], 4 * 0.4)
    summary = results.summary.iloc[0]
    assert (summary.precision, summary.precision_national, summary.precision_trade) == (3, 1, 2)
    by_time = rows.groupby("time")
    np.testing.assert_allclose(results.timeline.state, by_time.state.mean())
    np.testing.assert_allclose(results.timeline["mean"], by_time["mean"].mean())
    np.testing.assert_allclose(results.timeline.dispersion, by_time["mean"].std(ddof=0))
    np.testing.assert_allclose(results.timeline.tracking_error, by_time.squared_error.mean())


@pytest.mark.parametrize("kind", [Busy, PlainBusy])
def test_received_evidence_and_forecasts(kind):
    sim = Simulation(Environment(Joint(a=ARMA(ar=[0.5], sigma=0.75**0.5), b=Constant(1, 10))))
    group = sim.add(kind(1, [Source([1, 0])] * 2), n=3, schedule=At([9]))
    group.receive([13, math.nan, 16], 1, {"a": 1, "b": 1}, where=[True, True, False])
    group[2].receive(2, math.inf, {"a": 1})
    np.testing.assert_allclose(group["mean"], [[1, 11], [0, 10], [2, 10]])
    np.testing.assert_allclose(group[0].covariance, np.array([[2, -1], [-1, 2]]) / 3)
    means, covariances = group.forecast(1)
    np.testing.assert_allclose(means, [[0.5, 11], [0, 10], [1, 10]])
    np.testing.assert_allclose(covariances[2], np.diag([0.75, 1]))
    np.testing.assert_allclose(group[2].forecast(1)[1], covariances[2])
    with pytest.raises(ValueError, match="no variable 'c'"):
        group.receive(1, 1, {"c": 1})
    with pytest.raises(ValueError, match="use `receive`"):
        group[0].mean = [0, 0]
    with pytest.raises(ValueError, match="use `receive`"):
        group["variance"] = 1


def test_a_prior_is_matched_to_the_truth_by_name():
    sim = Simulation(Environment(WORLD), seed=1)
    prior = Joint(own=Constant(2, 5), demand=Constant(3, -1))
    group = sim.add(Reader(1, PAPERS, prior=prior))
    assert group.variables == ("demand", "own") and group.prior == prior
    np.testing.assert_allclose(group["mean"], [[-1, 5]])
    np.testing.assert_allclose(group["covariance"], [np.diag([9, 4])])


def test_a_truth_of_ones_own_needs_only_a_prior():
    class Ramps(StatePath):
        width = 2

        def at(self, times, threads=1):
            return np.outer(times, [1, -2])

    class Exact(VectorLearner):
        def choose_precision(self, source):
            return math.inf

    sim = Simulation(Ramps())
    sim.add(Exact(1, [Source([1, 1]), Source([1, 0])], prior=WORLD), trace=True)
    np.testing.assert_allclose(sim.run(3).trace.mean_own, [0, -2, -4], atol=1e-12)


def test_agents_who_join_and_leave_keep_their_own_beliefs():
    def beliefs(changes):
        sim = Simulation(Environment(WORLD), seed=1)
        group = sim.add(Busy(1, PAPERS), n=300)
        sim.run(3)
        if changes:
            group.remove(group["agent"] < 299)
            group.add(2)
        sim.run(6)
        return group["mean"][group["agent"] == 299]

    np.testing.assert_array_equal(beliefs(True), beliefs(False))


class Follower(Reader):
    compiled = True
    crowd: float = 0.0


@pytest.mark.parametrize("compiles", [True, False])
def test_a_link_reads_the_first_target(compiles):
    class Linked(Follower):
        compiled = compiles

    sim = Simulation(Environment(WORLD), seed=1)
    group = sim.add(Linked(1, PAPERS, target=[1, 2], crowd=Mean("mean")), n=4, trace=True)
    rows = sim.run(3).trace.query("time == 1")
    np.testing.assert_allclose(group["crowd"], (rows.mean_demand + 2 * rows.mean_own).mean())
    group.receive(7.0, math.inf, [1, 2])
    sim.run(4)
    np.testing.assert_allclose(group["crowd"], 7)


@pytest.mark.parametrize("kind", [Busy, PlainBusy])
@pytest.mark.parametrize("schedule", [Every(1), Poisson(1)])
def test_a_fork_goes_on_as_the_original_does(kind, schedule):
    sim = Simulation(Environment(WORLD), seed=1)
    sim.add(kind(1, PAPERS), n=3, schedule=schedule, trace=True)
    sim.add(Historian(1), n=2, schedule=schedule, trace=True)
    sim.run(2.5)
    fork, shocked = sim.fork(), sim.fork()
    shocked.shock({"demand": 3})
    assert not shocked.run(6).trace.equals(sim.run(6).trace)
    pd.testing.assert_frame_equal(fork.run(6).trace, sim.results.trace)


@pytest.mark.parametrize("kind", [Busy, PlainBusy])
def test_asking_changes_nothing(kind):
    sim = Simulation(Environment(WORLD), seed=1)
    group = sim.add(kind([1, 2], PAPERS), n=2)
    sim.run(3)
    before = group["covariance"]
    np.testing.assert_allclose(group.ask("price", 0, 3.0, cost=5), 30 + 0.01 * group["variance"])
    wanted = before[:, 0, 0] + 0.1 * abs(group["mean"][:, 1]) + 0.1 * group["precisions"][:, 0]
    np.testing.assert_allclose(group.ask("choose_precision", 0), wanted)
    group.ask("choose_precision", 1)  # which receives a signal
    np.testing.assert_array_equal(group["covariance"], before)


def test_results_plot_and_come_back_from_a_folder(tmp_path):
    results = busy_run(Busy, Every(1))
    labels = [axes.get_ylabel().replace("\n", " ") for axes in results.plot().axes]
    assert {"information", "precision national", "precision trade"} <= set(labels)
    results.save(tmp_path / "run")
    loaded = Results.load(tmp_path / "run")
    pd.testing.assert_frame_equal(loaded.trace, results.trace)
    assert "national" in loaded.parameters["groups"]["busy"]["fields"]["sources"]


class LastCoordinate(Designing):
    def choosing(self):
        return [self.look]

    def look(self, batch):
        loadings, precisions = np.zeros((self.signal_count,) * 2), np.zeros(self.signal_count)
        loadings[0, -1], precisions[0] = 1, math.inf
        batch[self.columns[DESIGNED_LOADINGS]] = loadings.ravel()
        batch[self.columns[DESIGNED_PRECISIONS]] = precisions


class Historian(VectorLearner):
    """Learns the last coordinate exactly, which for an AR(2) is the previous value."""

    compiled = True
    sources = ()

    def make_routine(self, setup):
        return LastCoordinate(setup, self)


@pytest.mark.parametrize("each", [lambda process: process, Own])
def test_designed_signals_reach_lags(each):
    world = Joint(other=Own(Constant(1)), x=each(ARMA(ar=[0.9, -0.2], level=4)))
    sim = Simulation(Environment(world), seed=1)
    sim.add(Historian(1), n=2, trace=True)
    rows = sim.run(8).trace.query("agent == 1")
    x = rows.state_x.to_numpy() - 4
    np.testing.assert_allclose(rows.mean_x[2:] - 4, 0.9 * x[1:-1] - 0.2 * x[:-2], atol=1e-12)


def test_methods_among_a_routines_stages_see_the_belief_as_it_is():
    class Noting(LastCoordinate):
        def choosing(self):
            return [Hook("note"), self.look]

        def paying(self):
            return [Hook("note")]

    class Noter(Historian):
        compiled = False

        def make_routine(self, setup):
            return Noting(setup, self)

        def note(self):
            seen.append(self.covariance[0, 0])

    seen, sim = [], Simulation(Environment(ARMA(ar=[0.5])))
    sim.add(Noter(1))
    sim.run(2)
    np.testing.assert_allclose(seen, [4 / 3, 0, 1, 0])


def test_designed_signals_see_a_shock_at_an_instant_that_was_already_read():
    sim = Simulation(Environment(ARMA(ar=[0.9, -0.2])), seed=1)
    group = sim.add(Historian(1), schedule=At([9]), trace=True)
    group.wake()
    sim.shock(5)
    group.wake()
    assert np.diff(sim.results.trace.state) == pytest.approx(5)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Reader(1, [Source({"demnad": 1})]), ValueError, "'demnad'.*are: demand, own"),
        (lambda: Reader(1, [Source([1, 2, 3])]), ValueError, r"sources\['0'\].*2 variables"),
        (lambda: Reader(1, PAPERS, target={"costs": 1}), ValueError, "target.*are: demand, own"),
        (lambda: Reader(1, PAPERS, target=np.eye(3)), ValueError, r"target\[0\].*shape"),
        (lambda: Reader(1, PAPERS, target="own"), TypeError, "such as {'own': 1}"),
        (lambda: Reader(1, []), ValueError, "at least one Source"),
        (lambda: Reader(1, [[1, 0]]), TypeError, r"sources\[0\] must be a Source"),
        (lambda: Reader(1, Source([1, 0])), TypeError, "dict or a list of Sources"),
        (lambda: Source(np.eye(2)), ValueError, "a Source of each row"),
        (lambda: Source([1, math.nan]), ValueError, "loadings must be finite"),
        (lambda: Source([1, 0], cost=0), ValueError, "cost must be positive"),
        (lambda: Reader(1, PAPERS, prior=Constant(1)), ValueError, r"truth \(demand, own\)"),
        (lambda: Reader(1, PAPERS, prior=Jumps(1, 1)), TypeError, "state-space form"),
        (lambda: Reader(1, PAPERS, prior="flat"), TypeError, "prior must be a process"),
        (lambda: VectorLearner(1, PAPERS), TypeError, "needs a method choose_precision"),
        (lambda: MyopicAgent(1), TypeError, "Use a VectorLearner"),
        (
            lambda: Historian(1, prior=Joint(demand=ARMA(ar=[0.5, 0, 0.1]), own=Constant(1))),
            ValueError,
            "the truth must have those too",
        ),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(make, error, message):
    with pytest.raises(error, match=message):
        Simulation(Environment(WORLD)).add(make())


def test_a_run_process_is_refused():
    class Runner(Reader):
        def run(self):
            yield self.sim.clock.timeout(1)

    with pytest.raises(TypeError, match="no `step` or `run`"):
        Simulation(Environment(WORLD)).add(Runner(1, PAPERS))


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"choose_precision": lambda self: 1.0}, r"choose_precision must take \(self, source\)"),
        ({"price": lambda self, precision: 1.0}, r"price must take \(self, source, precision\)"),
        ({"update": lambda self, signal, precision: (0, 1)}, "always updates by Bayes"),
    ],
)
def test_methods_that_were_written_for_a_learner_are_refused(methods, message):
    with pytest.raises(TypeError, match=message):
        type("Ported", (Reader,), methods)(1, PAPERS)


def test_a_bad_precision_names_the_method():
    class Wrong(VectorLearner):
        def choose_precision(self, source):
            return -1.0 * source

    sim = Simulation(Environment(WORLD))
    sim.add(Wrong(1, PAPERS))
    with pytest.raises(ValueError, match="choose_precision must return zero or more"):
        sim.run(1)


def test_a_group_that_cannot_fit_in_memory_is_refused():
    sim = Simulation(Environment(Autoregression(0.5 * np.eye(64), np.eye(64))))
    with pytest.raises(ValueError, match="GB of memory"):
        sim.add(Reader(1, [Source(np.ones(64))]), n=10**9)
