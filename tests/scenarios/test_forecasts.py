"""Forecasters against the closed forms of their slopes, and panels against the real survey's."""

import math
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from beliefsim.environments import DataWarning
from beliefsim.scenarios import cli
from beliefsim.scenarios.forecasts import build, pairs_by_kind
from beliefsim.scenarios.models import forecast_estimates
from beliefsim.scenarios.models.forecast_moments import MOMENTS, Pairs
from beliefsim.scenarios.models.forecast_panels import Panel, read_panel
from beliefsim.scenarios.models.forecasters import Survey

RHO, COST = 0.8, 0.05
OPTIONS = {"forecasters": 100, "surveys": 4000, "horizon": 1, "persistence": RHO}


def command(*words, status=0):
    result = CliRunner().invoke(cli.main, ["forecasts", *map(str, words)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def simulated(**options):
    pairs = pairs_by_kind(OPTIONS, build(1, **OPTIONS, **options).run())
    return {kind: each.table().set_index("moment") for kind, each in pairs.items()}


@pytest.fixture(scope="module")
def moments():
    return simulated(cost=COST, trust=3, theta=0.5)


def assert_near(table, moment, expected):
    assert table.value[moment] == pytest.approx(expected, abs=3 * table.se[moment])
    assert table.se[moment] < 0.06


def gain(variance):
    """The Kalman gain of one who keeps its variance here."""
    return 1 - variance / (RHO**2 * variance + 1 - RHO**2)


def test_bayesians_have_no_slope_and_their_consensus_lags_by_the_gain(moments):
    g = gain(math.sqrt(COST))
    assert_near(moments["Bayesian"], "individual_slope", 0)
    assert_near(moments["Bayesian"], "consensus_slope", (1 - g) / g)
    noise = g * math.sqrt(COST)  # the variance of the gain times a signal's noise
    spread = RHO * math.sqrt(noise / (1 - (RHO * (1 - g)) ** 2))
    assert moments["Bayesian"].value["dispersion"] == pytest.approx(spread, rel=0.01)


def test_the_overconfident_overreact_while_their_consensus_lags(moments):
    g, table = gain(math.sqrt(COST / 3)), moments["overconfident"]
    assert table.value["individual_slope"] < -3 * table.se["individual_slope"]
    assert_near(table, "consensus_slope", (1 - g) / g)


def test_diagnostic_forecasters_overreact_by_theta(moments):
    # A revision is (1 + θ)u − θρu′ for the Bayesian's last two, and the error holds −θu.
    assert_near(moments["diagnostic"], "individual_slope", -0.5 * 1.5 / (1.5**2 + (0.5 * RHO) ** 2))


def test_sticky_forecasters_who_see_the_state_lag_by_their_inattention():
    table = simulated(cost=1e-9, attention=0.6)["sticky"]
    assert_near(table, "individual_slope", 0)
    assert_near(table, "consensus_slope", 0.4 / 0.6)


def test_standard_errors_allow_for_overlapping_horizons_and_shared_surveys():
    design = Survey(persistence=0.9, spread=1, forecasters=20, surveys=200, horizons=(3,))
    runs = [design.simulation(["Bayesian"], seed, COST).run() for seed in range(150)]
    pairs = [design.pairs(run.trace) for run in runs]
    spread = np.std([list(each.moments().values()) for each in pairs], axis=0, ddof=1)
    errors = np.sqrt(np.mean([np.diag(each.covariance()) for each in pairs], axis=0))
    assert errors == pytest.approx(spread, rel=3 / math.sqrt(2 * 150))


def test_the_error_of_the_fitted_state_counts_in_the_gaps():
    true = Survey(RHO, 1, forecasters=15, surveys=200, horizons=(1,))
    slopes, gaps, variances = (
        forecast_estimates._sensitivity("Bayesian", true, {"cost": COST}),
        [],
        [],
    )
    for seed in range(100, 160):
        trace = true.simulation(["Bayesian"], seed, COST).run().trace
        outcomes = trace.groupby("time").state.first().loc[41:].rename(lambda time: time - 40)
        panel = Panel(None, outcomes, true.pairs(trace))
        fitted = forecast_estimates.survey_like(panel)
        model = fitted.pairs(fitted.simulation(["Bayesian"], 1, COST).run().trace)
        gaps.append(panel.pairs.moments()["dispersion"] - model.moments()["dispersion"])
        variances.append(forecast_estimates._with_state(panel, fitted, slopes)[2, 2])
    assert math.sqrt(np.mean(variances)) == pytest.approx(np.std(gaps), rel=3 / math.sqrt(2 * 60))


def test_standard_errors_are_driscoll_and_kraays():
    sm = pytest.importorskip("statsmodels.api")
    rng, survey = np.random.default_rng(1), np.arange(100).repeat(5)
    x, y = rng.normal(size=(2, 500)) + rng.normal(size=(2, 100)).repeat(5, axis=1)
    options = {"time": survey, "maxlags": 12, "use_correction": False}
    fit = sm.OLS(y, sm.add_constant(x)).fit(cov_type="hac-groupsum", cov_kwds=options)
    row = Pairs(survey, survey, x, x, y, [0]).table().iloc[0]
    assert row.value == pytest.approx(fit.params[1])
    assert row.se == pytest.approx(fit.bse[1] / math.sqrt(1 - 0.13 + 0.13**2 / 3))


@pytest.mark.parametrize(
    ("last", "pairs", "surveys", "expected"),
    [
        ("2024Q4", 5935, 210, [-0.065173, 1.414038, 0.757208]),
        ("2014Q2", 4865, 177, [-0.086633, 1.318645, 0.789911]),
    ],
)
def test_the_survey_of_professional_forecasters(
    data_file, tmp_path, last, pairs, surveys, expected
):
    rows = pd.read_csv(data_file("spf_inflation.csv")).query("survey <= @last")
    rows.sample(frac=1, random_state=1).to_csv(tmp_path / "spf.csv", index=False)
    panel = read_panel(tmp_path / "spf.csv", {})
    assert (len(panel.pairs.error), panel.surveys, panel.pairs.horizons) == (pairs, surveys, [3])
    assert list(panel.pairs.moments().values()) == pytest.approx(expected, abs=1e-6)


def panel_rows(kind="Bayesian", surveys=60, forecasters=6, **biases):
    """A survey's file, around a level of 3, in which one answer in five is missing."""
    trace = (
        Survey(RHO, 1, forecasters, surveys, (2,)).simulation([kind], 5, COST, **biases).run().trace
    )
    states = trace.groupby("time").state.first()
    answers = trace.query("time >= 40").sample(frac=0.8, random_state=1)
    tables = [
        pd.DataFrame(
            {
                "forecaster": answers.agent,
                "survey": answers.time,
                "target": answers.time + ahead,
                "forecast": 3 + RHO**ahead * answers["mean"],
                "outcome": 3 + (answers.time + ahead).map(states),
            }
        )
        for ahead in (1, 2)
    ]
    return pd.concat(tables, ignore_index=True)


def written(rows, folder):
    rows.to_csv(folder / "panel.csv", index=False)
    return folder / "panel.csv"


def test_a_revision_is_one_persons_since_the_survey_just_before(tmp_path):
    rows = panel_rows().query("survey != 70")
    known = {(row.forecaster, row.survey, row.target): row.forecast for row in rows.itertuples()}
    expected = [
        row.forecast - known[key]
        for row in rows.dropna().itertuples()
        if (key := (row.forecaster, row.survey - 1, row.target)) in known
    ]
    with pytest.warns(DataWarning, match="between 69 and 71"):
        pairs = read_panel(written(rows, tmp_path), {}).pairs
    assert sorted(pairs.revision) == pytest.approx(sorted(expected))


@pytest.mark.parametrize("frequency", ["W", "M", "Q", "Y"])
def test_dates_other_names_and_another_order_give_the_same_moments(tmp_path, frequency):
    rows = panel_rows()
    plain = read_panel(written(rows, tmp_path), {}).pairs
    days = pd.period_range("1900-01-01", periods=110, freq=frequency).start_time
    dated = rows.assign(**{name: days[rows[name].astype(int)] for name in ("survey", "target")})
    dated = dated.iloc[::-1].rename(columns={"forecaster": "Bank", "outcome": "Actual"})
    pairs = read_panel(written(dated, tmp_path), {"forecaster": "bank"}).pairs
    assert pairs.horizons == plain.horizons == [1]
    pd.testing.assert_frame_equal(pairs.table(), plain.table())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows.drop(columns="target"), "Name the column with --target"),
        (lambda rows: rows.assign(outcome=np.nan), "no outcomes"),
        (lambda rows: rows.query("survey < 50"), "It takes 20 surveys"),
        (lambda rows: rows.query("target == survey + 1"), "same target in two surveys"),
        (lambda rows: rows.assign(target=rows.target - rows.survey), "before its survey"),
        (lambda rows: rows.assign(forecast=rows.survey), "two forecasters disagree"),
        (lambda rows: pd.concat([rows, rows[:1].assign(forecast=9)]), "must be the only one"),
        (lambda rows: rows.assign(survey=rows.survey + (rows.index == 0) / 10), "the same date"),
    ],
)
def test_a_panel_that_cannot_be_used_is_refused_by_its_cause(tmp_path, spoil, message):
    assert message in command("--data", written(spoil(panel_rows()), tmp_path), status=1)


def test_a_panel_of_diagnostic_forecasters_is_found_out(tmp_path, monkeypatch):
    monkeypatch.setattr("beliefsim.scenarios.models.forecast_estimates._REPLICATIONS", 4)
    rows = panel_rows("diagnostic", surveys=600, forecasters=12, theta=1.0)
    text = command("--data", written(rows, tmp_path), "--out", tmp_path / "out")
    assert "One by one, forecasters react too much" in text
    assert re.search("Bayesian.* sticky forecasters cannot match the data, but .*diagnostic", text)
    moments = pd.read_csv(tmp_path / "out/moments.csv")
    assert (list(moments), tuple(moments.moment)) == (["moment", "value", "se"], MOMENTS)
    kinds = pd.read_csv(tmp_path / "out/summary.csv", index_col="group")
    assert kinds.matches[["Bayesian", "sticky", "diagnostic"]].tolist() == [0, 0, 1]
    found = kinds.loc["diagnostic"]
    assert found.theta_low < 1 < found.theta_high
    assert found.cost_low < COST < found.cost_high
    assert (tmp_path / "out/report.html").read_text("utf-8").count("<img") == 3


def test_outcomes_that_nobody_could_foresee_get_moments_and_no_fit(tmp_path):
    rows = panel_rows()
    text = command("--data", written(rows.assign(outcome=(-1) ** rows.target), tmp_path))
    assert "individual_slope" in text
    assert "none is fitted" in text


def test_each_point_of_a_study_has_its_own_slopes(tmp_path):
    small = "--forecasters", 10, "--surveys", 100, "--seed", 1, "--replications", 2
    text = command(*small, "--vary", "horizon=1,3", "--workers", 1, "--out", tmp_path)
    assert text.startswith("With horizon 3 in place of 1, the consensus slope is")
    for run in pd.read_csv(tmp_path / "runs.csv").query("group == 'sticky'").itertuples():
        options = {"forecasters": 10, "surveys": 100, "horizon": run.horizon, "persistence": 0.9}
        pairs = pairs_by_kind(options, build(run.seed, **options).run())["sticky"]
        (slope,), *_ = np.linalg.lstsq(pairs.revision[:, None], pairs.error)
        assert run.individual_slope == pytest.approx(slope)


@pytest.mark.parametrize("paths", [1, 60])
def test_bayesians_in_a_short_survey_are_not_said_to_overreact(paths):
    short = "--forecasters", 30, "--surveys", 20, "--seed", 1, "--workers", 1
    alone = command(*short, "--answer-paths", paths).splitlines()[0]
    assert re.search("(Bayesian|all four)[^;]* show no clear", alone)


def test_forecasters_who_never_buy_never_revise(tmp_path):
    text = command("--forecasters", 5, "--surveys", 30, "--cost", 9, "--out", tmp_path)
    assert "all four kinds never revise" in text
