import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from beliefsim.environments import OrnsteinUhlenbeck
from beliefsim.scenarios import cli
from beliefsim.scenarios.figures.news_figures import myopic_attention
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
    result = CliRunner().invoke(cli.main, words)
    assert result.exit_code == 0, result.output
    fits = pd.read_csv(tmp_path / "processes.csv")
    assert fits.aic.is_monotonic_increasing
    assert f"model it as {fits.name[0]}" in result.output
    rows = pd.read_csv(data, parse_dates=["ds"]).sort_values("ds")[:-1]
    state = pd.read_csv(tmp_path / "timeline.csv").groupby("time").state.first()
    np.testing.assert_allclose(state[(rows.ds - rows.ds.min()).dt.days], rows.y)
