import runpy
import shlex
from functools import partial

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from beliefsim.scenarios.cli import main
from beliefsim.scenarios.cli.built_in import SCENARIOS
from beliefsim.scenarios.cli.explore import starting_point
from beliefsim.scenarios.explorer.frames import Selection, frame_of
from beliefsim.scenarios.explorer.session import Session
from beliefsim.simulator import Results


def opened(name, *options):
    return settled(Session(*starting_point(str(name), options, 1)))


def settled(session, *actions):
    for action in actions:
        session.do(action)
    session.work(1)
    while session.is_behind:
        session.work(1)
    return session


def setting(name, value):
    return partial(Session.set_argument, name=name, value=value)


def at(moment):
    return partial(Session.go_to, moment=moment)


def changing(field, amount, groups=("others",), multiplies=True):
    return lambda session: session.change_field(groups, field, amount, multiplies)


def shocking(size, variable=None):
    return lambda session: session.shock(size, variable)


def picture(session, **selection):
    frame = frame_of(session, Selection(**selection))
    assert frame.problems == []
    return frame.picture


def scripted(session, folder):
    """The results of the script that the page gives."""
    (folder / "again.py").write_text(frame_of(session, Selection()).picture.script)
    return runpy.run_path(str(folder / "again.py"))["results"]


def written(folder, body):
    file = folder / "model.py"
    imports = (
        f"from beliefsim.{each} import *" for each in ("agents", "environments", "simulator")
    )
    file.write_text("\n".join([*imports, body]))
    return file


def test_a_change_and_a_shock_show_at_their_time_and_only_there(model_file):
    session = opened(model_file)
    before = session.run.sim.results.timeline.query("group == 'others'")
    settled(session, at(20), changing("cost", 4), shocking(5), at(40))
    after = session.run.sim.results.timeline.query("group == 'others'")
    # A myopic agent buys its variance down to √cost, and a shock to a random walk never fades.
    assert np.allclose(after.variance, [0.2] * 20 + [0.4] * 20)
    assert np.allclose(after.state - before.state, [0] * 20 + [5] * 20)


def test_changes_survive_a_slider_and_go_with_undo_and_reset(model_file):
    session = settled(opened(model_file), at(10), changing("cost", 4), at(20), changing("cost", 4))

    def final_variance(*actions):
        return settled(session, *actions, at(40)).run.sim.groups["others"]["variance"][0] - 1

    assert final_variance(setting("n", 7)) == pytest.approx(0.8)
    assert final_variance(Session.undo) == pytest.approx(0.4)
    assert settled(session, Session.reset).run.now == 0
    assert final_variance() == pytest.approx(0.2)


ACTIONS = st.one_of(
    st.sampled_from([Session.step, Session.undo, Session.reset, Session.pin, Session.pause]),
    st.integers(0, 40).map(at),
    st.floats(0, 40).map(at),
    st.floats(0.5, 2).map(partial(changing, "cost")),
    st.floats(-1, 1).map(partial(changing, "budget", multiplies=False)),
    st.floats(-3, 3).map(shocking),
    st.sampled_from([setting("pace", "random"), setting("cost", 0.5), setting("until", 30.0)]),
    st.integers(0, 5).map(lambda seed: partial(Session.set_seed, seed=seed)),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.lists(st.tuples(ACTIONS, st.booleans()), min_size=3, max_size=10))
def test_the_script_makes_the_run_again_whatever_was_done(model_file, actions):
    session = settled(opened(model_file), at(5))
    for action, is_seen in actions:
        session.do(action)
        if is_seen:
            session.work(0)
            frame_of(session, Selection())
    shown, again = settled(session).run.sim.results, scripted(session, model_file.parent)
    for table in ("summary", "timeline", "agents"):
        pd.testing.assert_frame_equal(getattr(shown, table), getattr(again, table), rtol=1e-12)


def test_the_command_makes_a_whole_run_again_and_is_given_for_no_other(model_file, tmp_path):
    session = settled(opened(model_file, "--label", "it's"), setting("cost", 0.5))
    words = shlex.split(picture(session).command)
    assert CliRunner().invoke(main, [*words[1:], "--out", tmp_path / "out"]).exit_code == 0
    pd.testing.assert_frame_equal(
        Results.load(tmp_path / "out").summary, session.run.sim.results.summary, rtol=1e-12
    )
    assert picture(settled(session, at(5))).command is None
    assert picture(settled(session, shocking(1), at(40))).command is None


def test_a_pinned_run_keeps_the_same_luck_and_the_same_time(model_file):
    session = settled(opened(model_file), Session.pin, setting("cost", 1.0))
    for action in (partial(Session.set_seed, seed=9), at(12), Session.step):
        settled(session, action)
        pinned, present = session.pinned.sim.results.summary, session.run.sim.results.summary
        assert session.pinned.now == session.run.now
        assert pinned.loc["others"].tolist() == pytest.approx(present.loc["others"].tolist())
        assert (pinned.variance.iloc[0], present.variance.iloc[0]) == pytest.approx((0.5, 1))
    assert (session.run.now, picture(session).pinned) == (13, "cost = 0.25")


def test_steps_that_are_asked_for_at_once_add_up(model_file):
    session = settled(opened(model_file), Session.reset)
    assert settled(session, Session.step, Session.step, Session.step).run.now == 3


def test_a_bad_value_leaves_the_last_run_until_it_is_mended(model_file):
    session = settled(opened(model_file), setting("cost", -1.0))
    (problem,) = session.problems
    assert "cost must be positive" in problem and "my model.py, line 24" in problem
    assert session.run.recipe.arguments["cost"] == 0.25
    assert settled(session, setting("cost", 1.0)).problems == []


def test_an_error_in_the_model_ends_its_run_there_and_names_the_line(model_file):
    session = opened(model_file, "--fails-at", "7")
    frame = frame_of(session, Selection())
    assert "at time 7. ZeroDivisionError" in frame.problems[0] and "line 28" in frame.problems[0]
    assert frame.picture.now == 7 and frame.picture.command is None
    assert settled(session, setting("fails_at", None)).run.now == 40


@pytest.mark.parametrize("body", ["raise SystemExit('no')", "return 3"])
def test_a_build_that_gives_no_simulation_is_a_message(tmp_path, body):
    frame = frame_of(opened(written(tmp_path, f"def build(seed=None): {body}")), Selection())
    assert len(frame.problems) == 1 and frame.picture is None


def test_a_change_that_one_group_refuses_is_made_to_none(tmp_path):
    body = """
def build(seed=None):
    sim = Simulation(Environment(BrownianMotion()), seed, until=9)
    sim.add(ForwardLookingAgent(cost=1, discount_factor=0.1), name="a")
    sim.add(ForwardLookingAgent(cost=1, discount_factor=0.6), name="b")
    return sim"""
    doubling = changing("discount_factor", 2, ("a", "b"))
    session = settled(opened(written(tmp_path, body)), at(3), doubling)
    assert "discount_factor must be" in session.problems[0]
    assert session.run.sim.groups["a"]["discount_factor"][0] == 0.1
    assert (session.run.now, session.recipe.changes) == (3, ())
    assert session.run.sim.groups["a"].parameters == ("cost", "discount_factor")


def test_a_change_at_the_end_is_refused_since_it_would_show_nothing(model_file):
    assert "This run is over" in settled(opened(model_file), shocking(1)).problems[0]


def test_an_argument_with_no_default_is_asked_for(tmp_path):
    session = opened(
        written(tmp_path, "def build(seed, n): return Simulation(None, seed, until=n)")
    )
    assert "no default for n" in session.problems[0]
    assert settled(session, setting("n", 4)).run.now == 4


def test_an_edit_of_the_file_is_followed_and_a_pinned_run_keeps_the_old_one(model_file):
    session, text = settled(opened(model_file), Session.pin), model_file.read_text()

    def edited(old, new):
        model_file.write_text(text.replace(old, new))
        load = partial(starting_point, str(model_file), (), 1)
        return settled(session, lambda session: session.follow_edit(lambda: load()[0]))

    assert "reload this page" in edited("n=50", "n=60").problems[0]
    assert "SyntaxError" in edited("return sim", "return (").problems[0]
    settled(edited("cost=0.04", "cost=0.09"), at(5))
    variances = [
        run.sim.results.summary.variance["others"] for run in (session.run, session.pinned)
    ]
    assert variances == pytest.approx([0.3, 0.2])
    assert picture(session).pinned == "the file before it was edited"


def test_a_pinned_run_of_deciders_may_finish_its_slower_decisions(tmp_path):
    body = """
def build(seed=None, cost=0.02):
    sim = Simulation(ChoiceTask(), seed)
    sim.add(DDMSampler(cost=cost, trials=4), n=50)
    return sim"""
    session = settled(opened(written(tmp_path, body)), Session.pin, setting("cost", 1.0))
    assert session.pinned.now > session.run.now and len(session.pinned.sim.results.decisions) == 200
    shown = picture(session, column="own mean of accuracy")
    assert not shown.has_state and np.count_nonzero(shown.histograms[0].y) > 4


def test_a_recorded_truth_shows_its_rows_and_its_dates(tmp_path):
    body = """
import pandas as pd
def build(seed=None):
    series = pd.Series([1.0, 3, 2, 5, 4], pd.date_range("2020-01-01", periods=5, freq="10D"))
    sim = Simulation(Replay(series, BrownianMotion()), seed, until=40)
    sim.add(MyopicAgent(cost=1))
    return sim"""
    shown = picture(settled(opened(written(tmp_path, body)), at(25)))
    assert shown.beliefs.rows.y.tolist() == [1, 3, 2]
    assert shown.time_labels[20] == "2020-01-21"


def test_a_build_that_ignores_its_seed_is_pointed_out(tmp_path):
    body = "def build(seed=None): return Simulation(None, until=1)"
    assert "do not share their luck" in opened(written(tmp_path, body)).notes[0]


def test_a_model_with_no_horizon_plays_on_and_shows_its_records(tmp_path):
    body = """
def build(seed=None):
    sim = Simulation(None, seed)
    sim.add(Agent(), n=3)
    sim.on(Every(1), lambda: {"price": 2 * sim.now, "mood": "calm"})
    return sim"""
    session = opened(written(tmp_path, body))
    assert settled(session, Session.step).run.now == 201
    menu, (line,) = picture(session).measures[0]
    assert list(menu.options) == ["price (records)", "wakeups"]
    assert line.y.tolist() == [2 * time for time in range(201)]


def test_one_of_several_variables_can_be_shocked(tmp_path):
    body = """
def build(seed=None):
    return Simulation(Environment(Joint(a=Constant(1), b=Constant(1))), seed, until=3)"""
    session = settled(opened(written(tmp_path, body)), at(1), shocking(2, "b"), at(3))
    assert picture(session).variables == ("a", "b")
    assert np.allclose(session.run.sim.state(2) - session.run.sim.state(0), [0, 2])


def test_a_histogram_gives_shares_of_the_group(tmp_path):
    body = """
def build(seed=None):
    sim = Simulation(Environment(BrownianMotion()), seed, until=1)
    sim.add(MyopicAgent(cost=[1, 1, 1, 2]), n=4)
    return sim"""
    (curve,) = picture(opened(written(tmp_path, body)), column="cost").histograms
    assert (curve.x[0], curve.x[-1], curve.y[1], curve.y[-2]) == (1, 2, 0.75, 0.25)


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_scenario_runs_in_the_explorer_as_it_does_by_itself(name, tmp_path):
    session = opened(name)
    shown = picture(session)
    assert session.run.is_over and shown.command == f"beliefsim {name} --seed 1 --answer-paths 1"
    assert all(lines for _, lines in shown.measures) and shown.histograms
    alone = session.model.scenario.build(seed=1).run().summary
    pd.testing.assert_frame_equal(session.run.sim.results.summary, alone, rtol=1e-9)
    pd.testing.assert_frame_equal(scripted(session, tmp_path).summary, alone, rtol=1e-9)
