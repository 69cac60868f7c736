import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from beliefsim.environments import OrnsteinUhlenbeck
from beliefsim.scenarios import cli
from beliefsim.scenarios.figures.news_figures import myopic_attention
from beliefsim.scenarios.models import news_topics
from beliefsim.scenarios.news import KINDS, build


def test_readers_are_shared_out_and_those_whose_cost_passes_one_never_read():
    summary = build(1, readers=20_002).run().summary
    assert summary.n.to_dict() == dict(zip(KINDS, [5001, 5001, 5000, 5000], strict=True))
    share = stats.lognorm(1, scale=0.25).sf(1)
    assert summary.never_bought["myopic"] == pytest.approx(share, abs=4 * (share / 5000) ** 0.5)
    assert summary.never_bought["forward-looking"] < summary.never_bought["myopic"] / 2


@pytest.mark.parametrize("half_life", [1, 8])
def test_myopic_attention_follows_the_closed_form(half_life):
    sim = build(1, readers=8000, half_life=half_life, alert=0)
    days = sim.run().timeline.query("group == 'myopic' and time >= 15").precision
    theory = myopic_attention(sim.groups["myopic"]["cost"], half_life, checks=1)
    assert days.mean() == pytest.approx(theory, abs=4 * stats.sem(days))


def test_the_alert_wakes_everyone_to_a_story():
    sim, calm = build(1, readers=4000, alert=10), build(1, readers=4000, alert=10, story=0)
    woken = sim.run().timeline.groupby("time").wakeups.sum()
    assert woken[10] - woken.drop(10).mean() == pytest.approx(4000, abs=4 * 4000**0.5 * 2)
    calm.run()
    assert sim.state([9, 10, 14]) - calm.state([9, 10, 14]) == pytest.approx([0, 3, 1.5])


def test_a_paywall_changes_nothing_before_its_day_and_lowers_attention_after():
    free, walled = (build(1, readers=400, paywall=day).run().timeline for day in (None, 20))
    assert free[free.time < 20].equals(walled[walled.time < 20])
    late = [t[t.time >= 20].groupby("group").precision.mean() for t in (free, walled)]
    assert (late[1] < 0.6 * late[0]).all()


def write_series(path, scale=1.0, shift=0.0):
    values = OrnsteinUhlenbeck.from_half_life(3).sample(range(80), seed=1)[0] * scale + shift
    days = pd.date_range("2020-01-01", periods=80)
    pd.DataFrame({"day": days, "views": values}).to_csv(path, index=False)
    return path


@pytest.mark.parametrize("process", [None, "brownian", "matern32"])
def test_the_same_series_in_other_units_tells_the_same_story(tmp_path, process):
    files = write_series(tmp_path / "a.csv"), write_series(tmp_path / "b.csv", 1e6, 5e6)
    usual, large = (build(1, readers=40, data=f, process=process).run().summary for f in files)
    np.testing.assert_allclose(large.never_bought, usual.never_bought)
    np.testing.assert_allclose(large.loss, usual.loss * 1e12, rtol=1e-4)


def test_real_page_views_are_calibrated_and_replayed(data_file, tmp_path):
    data = data_file("wikipedia_log_views.csv")
    words = ["news", "--data", str(data), "--readers", "40", "--seed", "1", "--out", str(tmp_path)]
    words += ["--answer-paths", "2"]
    result = CliRunner().invoke(cli.main, words)
    assert result.exit_code == 0, result.output
    fits = pd.read_csv(tmp_path / "processes.csv")
    assert fits.aic.is_monotonic_increasing
    assert f"model it as {fits.name[0]}" in result.output
    rows = pd.read_csv(data, parse_dates=["ds"]).sort_values("ds")[:-1]
    state = pd.read_csv(tmp_path / "timeline.csv").groupby("time").state.first()
    np.testing.assert_allclose(state[(rows.ds - rows.ds.min()).dt.days], rows.y)


def topic_for(path, values, **options):
    days = pd.date_range("2020-01-01", periods=len(values))
    pd.DataFrame({"day": days, "views": values}).to_csv(path, index=False)
    return news_topics.topic_of(None, path, **options)


@pytest.mark.parametrize("process", [None, "ou"])
@pytest.mark.parametrize("drift", [0.5, -3])
def test_readers_of_a_drifting_walk_start_at_the_data_and_keep_reading(tmp_path, drift, process):
    values = 100 + (drift + np.random.default_rng(1).normal(size=200)).cumsum()
    prior = topic_for(tmp_path / "a.csv", values, process=process).prior
    assert abs(prior.mean(0) - values[0]) < 2 * prior.covariance(0, 0) ** 0.5
    assert prior.mean(1) - prior.mean(0) == pytest.approx(drift, abs=4 / 200**0.5)
    results = build(1, readers=400, data=tmp_path / "a.csv", process=process).run()
    assert results.summary.never_bought["myopic"] < 0.25
    assert results.timeline.query("group == 'myopic' and time > 100").precision.min() > 0


def test_polls_are_a_slow_wave_under_noise(tmp_path):
    rng = np.random.default_rng(1)
    polls = 45 + 5 * np.sin(np.arange(120) / 25) + 3 * rng.normal(size=120)
    topic = topic_for(tmp_path / "a.csv", polls.round())
    fit = news_topics.table(topic).iloc[0]
    assert fit.half_life > 20 and fit.fast_half_life < 0.5
    assert topic.prior.terms[1].sigma0 == pytest.approx(3, abs=4 * 3 / 240**0.5)


def test_the_alert_is_at_a_lasting_rise_and_not_at_noise_or_after_a_dip(tmp_path):
    rng = np.random.default_rng(1)
    polls = 45 + 8 * (np.arange(120) >= 80) + 2 * rng.normal(size=120)
    polls[30] += 14
    assert np.diff(polls).argmax() == 29
    assert abs(topic_for(tmp_path / "a.csv", polls).alert(119) - 80) <= 3
    views = rng.normal(size=60).cumsum() + 10 * (np.arange(60) >= 40) - 30 * (np.arange(60) == 20)
    assert topic_for(tmp_path / "a.csv", views, process="brownian + trend").alert(59) == 40


def test_many_readers_get_lighter_paths_and_are_told_so(tmp_path):
    words = ["news", "--readers", "60000", "--seed", "1", "--answer-paths", "3", "--workers", "1"]
    output = CliRunner().invoke(cli.main, words).output
    assert "3 simulated paths, each made lighter with --readers 20000" in output


def test_readers_who_are_all_alike_are_not_ranked():
    words = "news --readers 400 --patience 0 --mistake 1 --budget 0 --seed 1 --workers 1"
    best, _, mistaken = CliRunner().invoke(cli.main, words.split()).output.splitlines()[:3]
    assert "it is unclear which" in best
    assert "budget" not in best
    assert mistaken.endswith("lose no more and no less.")


def test_a_plain_walk_is_seldom_given_a_cycle_a_trend_or_noise(tmp_path):
    walks = np.random.default_rng(2).normal(size=(8, 100)).cumsum(axis=1)
    names = [next(iter(topic_for(tmp_path / "a.csv", walk).fits)) for walk in walks]
    assert names.count("brownian") >= 6


@pytest.mark.parametrize("values", [np.arange(30.0), 1.1 ** np.arange(60), [1, 3], [2, 1, 5]])
def test_lines_growth_and_short_series_still_get_readers(tmp_path, values):
    topic_for(tmp_path / "a.csv", values)
    assert build(1, readers=400, data=tmp_path / "a.csv").run().summary.never_bought.min() < 0.5


def test_a_whole_model_can_be_asked_for_and_others_are_refused(tmp_path):
    rng = np.random.default_rng(3)
    weekly = 3 * np.sin(2 * np.pi * np.arange(84) / 7) + 0.3 * rng.normal(size=84).cumsum()
    topic = topic_for(tmp_path / "a.csv", weekly, process="BrownianMotion+periodic")
    assert topic.prior.terms[1].period == pytest.approx(7, rel=0.01)
    assert "a cycle of" in news_topics.description(topic)[0]
    for process in ("linear", "ar1", "fractional", "ou + tend"):
        with pytest.raises(ValueError, match="process must be one of brownian"):
            topic_for(tmp_path / "a.csv", weekly, process=process)
