"""What a sweep runs, and the study that it makes of the runs."""

import gc
import math
import weakref

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy import stats

from beliefsim.agents import BudgetAgent, MyopicAgent
from beliefsim.environments import BrownianMotion, Environment, OrnsteinUhlenbeck
from beliefsim.simulator import Simulation, Study, sweep
from beliefsim.simulator.studies.points import points_of, replication_seeds

WALK = BrownianMotion()
NAMES = ("myopic", "budget")


def build(seed, cost=0.25, n=5, process=WALK, names=NAMES):
    sim = Simulation(Environment(process), seed, until=6)
    sim.add(MyopicAgent(cost=cost), n=n, name=names[0])
    sim.add(BudgetAgent(cost=cost, budget=0.5), n=n, name=names[1])
    return sim


def empty(seed, **_):
    return Simulation(None, seed, until=0)


def quick(grid, model=build, replications=3, **options):
    return sweep(model, grid, replications=replications, **{"seed": 1, "workers": 1} | options)


@pytest.fixture(scope="module")
def study():
    return quick({"cost": [0.25, 1.0, 4.0], "n": [2, 5]}, replications=6)


def losses(study, group, cost, n=5):
    return study.runs.query("group == @group and cost == @cost and n == @n").loss.to_numpy()


def test_each_row_is_the_summary_of_the_run_with_its_seed(study):
    assert len(study.runs) == 3 * 2 * 6 * 2
    for _, row in study.runs.iloc[::7].iterrows():
        alone = build(row.seed, row.cost, row.n_parameter).run().summary.loc[row.group]
        assert row[alone.index].tolist() == alone.tolist()


def test_a_replication_has_one_seed_at_every_point_and_the_first_is_the_studys(study):
    seeds = study.runs.groupby("replication").seed
    assert (seeds.nunique() == 1).all()
    assert seeds.first().is_unique
    assert seeds.first()[0] == study.seed == 1


@given(st.integers(0, 2**64), st.integers(1, 50))
def test_more_replications_keep_the_earlier_seeds(seed, count):
    assert replication_seeds(seed, 60)[:count] == replication_seeds(seed, count)


def test_seeds_never_repeat_even_where_chance_would_repeat_them():
    assert len(set(replication_seeds(0, 150_000))) == 150_000


def test_a_drawn_seed_makes_the_study_again():
    first = quick({}, seed=None)
    assert first.parameters == []
    assert_frame_equal(first.runs, quick({}, seed=first.seed).runs)


def test_intervals_are_students_over_replications(study):
    row = study.summary.query("group == 'budget' and cost == 1 and n_parameter == 5").iloc[0]
    sample = losses(study, "budget", 1)
    assert (row.replications, row.loss) == (6, pytest.approx(sample.mean()))
    expected = stats.ttest_1samp(sample, 0).confidence_interval(0.95)
    assert (row.loss_low, row.loss_high) == pytest.approx(expected)


def test_intervals_cover_the_true_mean_95_times_in_100():
    draws = iter(np.random.default_rng(0).normal(3, 2, size=1200))
    study = quick({"k": range(400)}, empty, measure=lambda _: next(draws))
    covered = (study.summary.value_low < 3) & (study.summary.value_high > 3)
    assert covered.mean() == pytest.approx(0.95, abs=3 * math.sqrt(0.95 * 0.05 / 400))


def test_one_replication_has_a_mean_and_no_interval():
    summary = quick({}, replications=1).summary
    assert summary.loss.notna().all()
    assert summary.loss_low.isna().all()


def test_groups_are_compared_as_in_a_paired_t_test(study):
    table = study.compare()
    assert (len(table), set(table.group), set(table.baseline)) == (6, {"budget"}, {"myopic"})
    row = table.query("cost == 4 and n_parameter == 5").iloc[0]
    test = stats.ttest_rel(losses(study, "budget", 4), losses(study, "myopic", 4))
    assert (row.loss_low, row.loss_high) == pytest.approx(test.confidence_interval())


def test_points_are_compared_with_the_chosen_baseline(study):
    table = study.compare("cost", baseline=1, measures="loss")
    assert set(table.cost) == {0.25, 4}
    assert list(table)[-4:] == ["replications", "loss", "loss_low", "loss_high"]
    row = table.query("cost == 4 and n_parameter == 5 and group == 'myopic'").iloc[0]
    test = stats.ttest_rel(losses(study, "myopic", 4), losses(study, "myopic", 1))
    assert (row.loss_low, row.loss_high) == pytest.approx(test.confidence_interval())


def test_listed_points_are_compared_though_their_other_parameters_differ():
    study = quick([{"cost": 1, "n": 2}, {"cost": 4, "n": 5}])
    expected = losses(study, "myopic", 4).mean() - losses(study, "myopic", 1, n=2).mean()
    assert study.compare("cost").loss[0] == pytest.approx(expected)


def test_a_run_that_raises_is_listed_and_drops_out_of_its_pairs():
    def fragile(seed, cost):
        if cost == 1 and seed == 1:
            raise ArithmeticError("too costly")
        return build(seed, cost)

    with pytest.warns(RuntimeWarning, match="1 of 8 runs failed.*too costly"):
        study = quick({"cost": [1, 4]}, fragile, replications=4)
    failure = study.failures.iloc[0]
    assert (failure.cost, failure.replication, failure.seed) == (1, 0, 1)
    assert "in fragile" in failure.traceback
    assert study.summary.replications.tolist() == [3, 3, 4, 4]
    row = study.compare("cost").iloc[0]
    gaps = losses(study, "myopic", 4)[1:] - losses(study, "myopic", 1)
    assert (row.replications, row.loss) == (3, pytest.approx(gaps.mean()))
    with pytest.raises(ArithmeticError):
        study.rerun(failure)


def test_a_study_in_which_every_run_failed_can_be_shown_and_saved(tmp_path):
    with pytest.warns(RuntimeWarning, match="3 of 3.*cost"):
        study = quick({"cost": [-1]}, out=tmp_path)
    assert study.summary.empty
    assert "3 failed" in repr(study)
    assert_frame_equal(Study.load(tmp_path).failures, study.failures)


def test_a_timeline_as_the_measure_gives_the_mean_impulse_response():
    def shocked(seed):
        sim = Simulation(Environment(WALK), seed, until=12)
        sim.add(MyopicAgent(cost=4), n=20)
        sim.run(until=6.5)
        sim.shock(10)
        return sim

    def gap(results):
        return results.timeline.eval("gap = state - mean")[["time", "group", "gap"]]

    study = quick({}, shocked, replications=60, measure=gap)
    assert (study.keys, study.measures) == (["time", "group"], ["gap"])
    # The variance is 3 before each signal and 2 after, so a signal closes a third of the gap.
    after = study.summary.query("time >= 7")
    errors = (after.gap - 10 * (2 / 3) ** np.arange(1, 6)) / ((after.gap_high - after.gap) / 2)
    assert errors.abs().max() < 3.5


def test_the_agents_of_a_run_count_as_one_observation():
    by_agent = quick({}, measure=lambda results: results.agents).summary
    columns = ["group", "replications", "loss", "loss_low", "loss_high"]
    assert_frame_equal(by_agent[columns], quick({}).summary[columns])


@pytest.mark.parametrize(
    ("measure", "keys", "measures"),
    [
        (lambda r: r.seed % 7, [], ["value"]),
        (lambda r: {"a": r.seed % 7, "even": r.seed % 2 == 0}, [], ["a", "even"]),
        (lambda r: {"a": None if r.seed == 1 else True, "b": None}, [], ["a", "b"]),
        (lambda r: {"time": r.seed % 7}, [], ["time"]),
        (lambda r: {"lag": [1, 2], "a": [r.seed, 0], "b": [0, 1]}, ["lag"], ["a", "b"]),
        (lambda r: [{"kind": [1, 2], "a": 1}, {"kind": "x", "a": 2}], ["kind"], ["a"]),
        (lambda r: np.arange(3.0), ["row"], ["value"]),
        (lambda r: r.summary.loss, ["group"], ["loss"]),
        (lambda r: r.summary.loc["myopic", ["loss", "n"]], [], ["loss", "n"]),
        (lambda r: r.timeline.query("time > 3")[["time", "loss"]], ["time"], ["loss"]),
        (lambda r: r.summary[["loss"]].describe(), ["row"], ["loss"]),
        (lambda r: r.agents.groupby("group").agg({"loss": ["max"]}), ["group"], ["loss_max"]),
    ],
)
def test_a_measure_may_take_any_usual_shape(measure, keys, measures, tmp_path):
    study = quick({"cost": [1, 2]}, measure=measure, out=tmp_path)
    assert (study.keys, study.measures) == (keys, measures)
    assert set(study.summary.replications) == {3}
    assert_frame_equal(Study.load(tmp_path).runs, study.runs)


def test_objects_in_a_grid_get_labels_that_tell_them_apart():
    def labels(*values):
        return [point.labels["x"] for point in points_of({"x": values}, 1)]

    def adder(amounts):
        return lambda x: x + amounts

    assert labels(MyopicAgent, stats.expon(scale=2)) == ["MyopicAgent", "expon(scale=2)"]
    assert labels(adder(np.ones(2)), adder(np.zeros(2))) == ["<lambda>", "<lambda> #2"]
    assert len(set(labels(nx.path_graph(4), nx.star_graph(3)))) == 2
    assert labels(1, "1", None) == ["1", "1 #2", "None"]
    assert labels(None, np.float64(0.5), 2) == [None, 0.5, 2]


def test_a_point_may_leave_a_parameter_to_its_default():
    study = quick([{}, {"cost": 4}])
    assert study.summary.cost.isna().tolist() == [True, True, False, False]
    expected = quick({"cost": [0.25, 4]}).compare("cost").loss
    assert study.compare("cost").loss.tolist() == expected.tolist()
    assert study.rerun(study.runs.iloc[2]).summary.loss["myopic"] == study.runs.loss[2]


def test_any_run_is_made_again_even_from_a_saved_study(tmp_path):
    grid = {"process": [WALK, OrnsteinUhlenbeck()], "n": [2, 3]}
    study = quick(grid, until=4, out=tmp_path)
    row = study.runs.iloc[-1]
    assert study.rerun(row).summary.loss["budget"] == row.loss
    loaded, point = Study.load(tmp_path), {"process": OrnsteinUhlenbeck(), "n": 3}
    assert loaded.rerun(point, 2, build=build).summary.loss["budget"] == row.loss
    with pytest.raises(ValueError, match="only the label of process"):
        loaded.rerun(row, build=build)
    with pytest.raises(ValueError, match="2 points match"):
        study.rerun({"n": 3})


def test_large_runs_do_not_pile_up():
    made, alive = [], []

    def large(seed):
        alive.append(sum(sim() is not None for sim in made))
        sim = build(seed)
        sim.ballast = np.ones(10**7)
        made.append(weakref.ref(sim))
        return sim

    gc.disable()
    try:
        quick({}, large, replications=5)
    finally:
        gc.enable()
    assert max(alive) <= 1


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"grid": {"cost": 1}}, TypeError, r"values of cost must be a list.*\[1\]"),
        ({"grid": {"cost": "12"}}, TypeError, "must be a list"),
        ({"grid": {"cost": []}}, ValueError, "must not be empty"),
        ({"grid": [1, 2]}, TypeError, "dict of lists or a list of dicts"),
        ({"grid": None}, TypeError, "dict of lists or a list of dicts"),
        ({"grid": {"cost": [1, 1.0]}}, ValueError, "twice"),
        ({"grid": {"costs": [1]}}, TypeError, "costs.*It takes: seed, cost"),
        ({"grid": {"seed": [1]}}, ValueError, "cannot vary seed"),
        ({"grid": {"cost": range(10**5), "n": range(10**5)}}, ValueError, "more than"),
        ({"grid": {"cost": range(10**12)}}, ValueError, "more than"),
        ({"replications": 0}, ValueError, "replications must be at least 1"),
        ({"workers": -1}, ValueError, "workers must be at least 1"),
        ({"until": math.nan}, ValueError, "until"),
        ({"executor": "dask", "workers": None}, TypeError, "executor"),
        ({"measure": "loss"}, TypeError, "measure must be a function"),
        ({"measure": lambda r: None}, TypeError, "measure must return"),
        ({"measure": lambda r: {"replication": 1}}, ValueError, "Rename"),
        ({"model": lambda seed: build(seed).run()}, TypeError, "must return a Simulation"),
        ({"model": lambda seed: build(1)}, ValueError, "Pass the seed on"),
        ({"model": lambda seed: build(None), "workers": 2}, ValueError, "Pass the seed on"),
    ],
)
def test_a_mistaken_call_is_refused_by_name(change, error, message):
    with pytest.raises(error, match=message):
        quick(**{"grid": {}} | change)


def test_unknown_names_are_refused_with_those_that_there_are(study):
    with pytest.raises(ValueError, match="Did you mean 'cost'"):
        study.compare("costs")
    with pytest.raises(ValueError, match=r"never 7.*0\.25"):
        study.compare("cost", baseline=7)
    with pytest.raises(ValueError, match="Did you mean 'loss'"):
        study.plot("los")


def test_the_plot_draws_the_summarys_means_and_intervals(study):
    (panel,) = study.plot("loss").axes
    assert (panel.get_xlabel(), panel.get_xscale(), len(panel.lines)) == ("cost", "log", 4)
    rows = study.summary.query("group == 'myopic' and n_parameter == 2")
    line = [line.get_label() for line in panel.lines].index("myopic, n = 2")
    assert panel.lines[line].get_ydata().tolist() == rows.loss.tolist()
    bars = np.array(panel.collections[line].get_segments())[:, :, 1]
    assert bars.tolist() == rows[["loss_low", "loss_high"]].to_numpy().tolist()


def test_users_text_stays_text_in_plots_and_notebooks():
    study = quick(
        {"cost": [1, 2]}, lambda seed, cost: build(seed, cost, names=("<script>", "$x_$"))
    )
    for x in ("cost", "group"):
        study.plot("loss", x).draw_without_rendering()  # "$x_$" is not a valid formula
    for shown in (study, study.rerun({"cost": 1})):
        page = shown._repr_html_()
        assert "&lt;script&gt;" in page
        assert "<script>" not in page


def test_a_long_summary_shows_briefly_with_its_intervals():
    study = quick({"k": range(100)}, empty, measure=lambda r: r.seed % 10)
    row = study.summary.iloc[0]
    assert f"{row.value:.1f}\xa0±\xa0{row.value_high - row.value:.1f}" in study._repr_html_()
    assert study._repr_html_().count("<tr") < 40
    assert "NaN" not in repr(study)


def test_a_table_of_points_is_a_grid():
    table = pd.DataFrame({"cost": [1.0, 2.0], "n": [2, 3]})
    assert_frame_equal(quick(table).runs, quick(table.to_dict("records")).runs)
