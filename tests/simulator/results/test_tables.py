import gc
import json
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import lognorm

from beliefsim.agents import MyopicAgent
from beliefsim.environments import BrownianMotion, Environment, OrnsteinUhlenbeck, Replay
from beliefsim.simulator import Agent, Every, Poisson, Results, Simulation
from beliefsim.simulator.results.results import TABLES

MEASURES = ["precision", "variance", "squared_error", "spending", "loss"]


class PlainMyopic(MyopicAgent):
    compiled = False


@pytest.mark.parametrize("kind", [MyopicAgent, PlainMyopic])
@pytest.mark.parametrize("schedule", [Every(0.4), Every(3), Poisson(1)])
def test_every_table_can_be_worked_out_from_the_trace(kind, schedule):
    sim = Simulation(Environment(OrnsteinUhlenbeck(level=3)), seed=1, record_every=2)
    sim.add(kind(cost=lognorm(1, scale=0.25)), n=300, schedule=schedule, trace=True)
    results = sim.run(9)
    trace, timeline, summary = results.trace, results.timeline, results.summary.iloc[0]

    np.testing.assert_allclose(summary[MEASURES], trace[MEASURES].mean())
    np.testing.assert_allclose(results.agents[MEASURES], trace.groupby("agent")[MEASURES].mean())
    means = trace.groupby(trace.time // 2)[MEASURES].mean().reindex(range(5))
    np.testing.assert_allclose(timeline[MEASURES], means)
    assert summary.spending_rate == pytest.approx(trace.spending.sum() / 300 / 9)
    assert summary.never_bought == (trace.groupby("agent").precision.max() == 0).mean() > 0

    assert list(timeline.time) == [0, 2, 4, 6, 8]
    for row in timeline.itertuples():
        last = trace[trace.time <= row.time].groupby("agent").last().reindex(range(300))
        beliefs = 3 + ((last["mean"] - 3) * np.exp((last.time - row.time) / 2)).fillna(0)
        assert row.state == sim.state(row.time)
        assert row.mean == pytest.approx(beliefs.mean())
        assert row.dispersion == pytest.approx(beliefs.std(ddof=0), abs=1e-12)
        assert row.tracking_error == pytest.approx(((beliefs - row.state) ** 2).mean())


@pytest.mark.parametrize("kind", [MyopicAgent, PlainMyopic])
@pytest.mark.parametrize("schedule", [Every(1), Poisson(1)])
def test_later_running_does_not_alter_results(kind, schedule):
    def start():
        sim = Simulation(Environment(BrownianMotion()), seed=1)
        return sim, sim.add(kind(cost=0.25), n=5, schedule=schedule, trace=True), sim.run(2.5)

    sim, group, early = start()
    assert sim.results is early
    group["cost"] = 2
    group.wake()
    group.remove(group["agent"] == 1)
    sim.shock(4)
    sim.run(50)
    untouched = start()[2]
    for name in TABLES:
        assert_frame_equal(getattr(early, name), getattr(untouched, name))


def test_dispersion_is_accurate_far_from_zero():
    def dispersion(level):
        sim = Simulation(Environment(BrownianMotion(level=level)), seed=1)
        sim.add(MyopicAgent(cost=0.25), n=1000)
        return sim.run(3).timeline.dispersion

    np.testing.assert_allclose(dispersion(1e9), dispersion(0), rtol=1e-6)


def test_an_oversized_timeline_is_refused_before_the_run():
    sim = Simulation(None)
    sim.add(Agent(), schedule=Every(1e8))
    with pytest.raises(ValueError, match="record_every"):
        sim.run(1e9)
    assert sim.now == 0
    sim = Simulation(None, record_every=None)
    sim.add(Agent(), schedule=Every(1e8))
    assert sim.run(1e9).summary.wakeups.item() == 10
    assert sim.results.timeline.empty


def test_the_plot_shows_the_state_and_keeps_names_as_text(tmp_path):
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    sim.add(MyopicAgent(cost=0.25), n=10, name="$x_$")
    sim.add(MyopicAgent(cost=1), n=10, name="_hidden")
    figure = sim.run(10).plot()
    figure.savefig(tmp_path / "plot.png")
    assert list(figure.axes[0].lines[-1].get_ydata()) == list(sim.state(range(10)))
    assert [text.get_text() for text in figure.legends[0].texts] == [r"\$x_\$", " _hidden", "state"]


def test_the_plot_has_a_band_only_for_a_lone_group():
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    sim.add(MyopicAgent(cost=0.25), n=10)
    assert len(sim.run(5).plot().axes[0].collections) == 1
    sim.add(MyopicAgent(cost=1), n=10, name="dear")
    results = sim.run(10)
    beliefs, spread, *_ = results.plot().axes
    assert not beliefs.collections
    second = results.timeline.query("group == 'dear'").dispersion
    assert spread.lines[1].get_ydata().tolist() == second.tolist()


@pytest.mark.parametrize(
    ("index", "unit", "label", "time"),
    [
        (pd.to_datetime(["2003-07-01", "2000-01-01", "2001-01-01"]), None, "2002", 731),
        (pd.PeriodIndex(["2003Q3", "2000Q1", "2001Q1"], freq="Q"), "quarter", "2002", 8),
        ([1950, 1871, 1900], None, "1900", 29),
    ],
)
def test_the_plot_of_a_real_series_marks_its_rows_and_shows_its_own_times(index, unit, label, time):
    replay = Replay(pd.Series([3.0, 1, 2], index), BrownianMotion(), unit=unit)
    sim = Simulation(replay, seed=1)
    sim.add(MyopicAgent(cost=0.25))
    top, *_, bottom = sim.run(replay.end).plot().axes
    assert top.lines[-1].get_xydata()[:2].tolist() == [[0, 1], [replay.times[1], 2]]
    ticks = {tick.get_text(): tick.get_position()[0] for tick in bottom.get_xticklabels()}
    (place,) = (place for text, place in ticks.items() if label in text)
    assert place == pytest.approx(time, abs=0.02)


def test_an_array_in_a_record_is_saved_with_all_its_digits(tmp_path):
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    group = sim.add(MyopicAgent(cost=lognorm(1)), n=2000)
    sim.on(Every(1), lambda: {"costs": group["cost"]})
    sim.run(1).save(tmp_path)
    assert json.loads(Results.load(tmp_path).records.costs[0]) == list(group["cost"])


def test_a_change_copies_the_agents_only_for_results_that_somebody_holds():
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    readers = sim.add(MyopicAgent(cost=1), n=50_000)

    def bytes_taken_by_a_change():
        tracemalloc.start()
        readers.set("cost", 2.0)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    readers.set("cost", 1.0)
    assert sim.run(until=1).summary.n.item() == 50_000
    assert bytes_taken_by_a_change() < 8 * 50_000
    held = sim.run(until=2)
    assert bytes_taken_by_a_change() > 8 * 50_000
    assert (held.agents.wakeups == 2).all()


def test_a_new_simulation_frees_the_large_tables_of_dropped_ones():
    Simulation(Environment(BrownianMotion())).add(MyopicAgent(cost=1))  # compiling ages objects
    gc.collect()
    tables = weakref.WeakSet()
    for _ in range(4):
        sim = Simulation(Environment(BrownianMotion()))
        assert not tables
        tables.add(sim.add(MyopicAgent(cost=1), n=50_000).routine.table)
        del sim
