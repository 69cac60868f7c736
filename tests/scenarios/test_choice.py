import math
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from beliefsim.agents.ddm import DDM, UncertainDifference, fit
from beliefsim.environments import DataWarning
from beliefsim.scenarios import choice_fits, cli
from beliefsim.scenarios.choice import build
from beliefsim.scenarios.choice_fits import fit_trials
from beliefsim.scenarios.choice_trials import read_trials
from beliefsim.scenarios.figures import stopping_figures
from beliefsim.scenarios.figures.choice_fit_figures import predicted
from beliefsim.scenarios.models.choice_models import MODELS
from beliefsim.scenarios.models.choice_rules import expectations, rules_for

UNCERTAIN, CONSTANT = "uncertain-difference", "constant-boundary"
AGENT = UncertainDifference(cost=0.1, sigma0=1, alpha=0.8)
RESPONDING = {"delay": 0.3, "lapse": 0.03, "lapse_window": 8}
VALUES = {"left": "a", "right": "b"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, status=0):
    result = CliRunner().invoke(cli.main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def simulated(n, law=AGENT.ddm):
    a, b = np.random.default_rng(1).normal(size=(2, n))
    return law(a - b, **RESPONDING).sample(n, seed=2).assign(a=a, b=b)


def saved(rows, name="trials.csv"):
    rows.to_csv(name, index=False)
    return name


def fitted(rows, **options):
    return fit_trials(read_trials(saved(rows), **options)).set_index("model")


def assert_recovers(row, **truth):
    for name, value in truth.items():
        assert abs(row[name] - value) < 3.5 * row[f"{name}_se"], name
        assert row[f"{name}_se"] < value / 2, name


def test_expectations_match_the_reference_values():
    theory = expectations(UncertainDifference(0.05))
    assert list(theory.loc["optimal"]) == pytest.approx([0.4074118, 0.828901, 1.498845], abs=1e-6)
    assert list(theory.loc["approximate"]) == pytest.approx([0.38277, 0.86326, 2.592326], abs=1e-5)


@given(st.floats(-6, 3), st.floats(0.3, 3), st.floats(0.3, 3))
def test_no_rule_beats_the_optimal_one_and_no_fixed_time_the_chosen_one(log_cost, sigma0, alpha):
    problem = UncertainDifference(10**log_cost, sigma0, alpha)
    payoff = expectations(problem).payoff
    assert payoff["optimal"] == pytest.approx(problem.value, rel=1e-5)
    assert payoff.max() <= payoff["optimal"] * (1 + 1e-6)

    def loss(log_t):
        t = math.exp(log_t)
        return problem.cost * t - sigma0 * math.sqrt(t / (t + (alpha / sigma0) ** 2) / math.pi)

    start = math.log(rules_for(problem)["fixed-time"].times[0])
    best = optimize.minimize_scalar(loss, bounds=(start - 5, start + 5))
    assert payoff["fixed-time"] == pytest.approx(-best.fun, rel=1e-5)


def test_deciders_face_the_same_problems_and_earn_what_theory_says():
    options = {"cost": 0.2, "sigma0": 2, "alpha": 1.5}
    decisions = build(1, deciders=2000, trials=10, stakes=0.7, **options).run().decisions
    dealt = decisions.sort_values(["agent", "time"]).groupby("group").difference.apply(tuple)
    assert len(dealt) == 4 and dealt.nunique() == 1
    seen = decisions.assign(accuracy=decisions.correct.astype(float)).groupby("group")
    for measure, exact in expectations(UncertainDifference(**options), 0.7).items():
        errors = (seen[measure].mean() - exact).abs()
        assert (errors < 4 * seen[measure].sem() + 1e-9).all(), measure


def test_the_command_reports_complementarity_for_optimal_deciders():
    output = run("choice --deciders 300 --seed 1 --out out")
    patterns = pd.read_csv("out/speed_accuracy.csv", index_col="group")
    assert patterns.verdict["optimal"] == "complementarity"
    assert patterns.wrong_rt["optimal"] == pytest.approx(1.88101, abs=0.15)
    summary = pd.read_csv("out/summary.csv", index_col="group")
    assert f"earn {summary.payoff['optimal']:.3g} a choice" in output


def test_with_values_the_optimal_agents_three_parameters_are_recovered():
    rows = simulated(3000)
    fits = fitted(rows, **VALUES)
    own = fits.loc[UNCERTAIN]
    assert_recovers(own, cost=0.1, sigma0=1, alpha=0.8, delay=0.3)
    assert own.aic == pytest.approx(10 - 2 * own.log_likelihood)
    assert own.aic < fits.aic[CONSTANT] - 10

    def law(cost, sigma0, alpha, **options):
        problem = UncertainDifference(cost, sigma0, alpha)
        return problem.ddm(rows.drift, lapse_window=rows.rt.max(), **options)

    names = ["cost", "sigma0", "alpha", "delay", "lapse"]
    direct = fit(law, rows.rt, rows.choice, {k: (own[k] / 2, own[k] * 2) for k in names})
    assert own.log_likelihood == pytest.approx(direct.log_likelihood, abs=0.01)
    assert {k: own[f"{k}_se"] for k in names} == pytest.approx(direct.standard_errors, rel=0.05)


def test_a_constant_boundary_is_recovered_and_preferred():
    rows = simulated(2000, lambda d, **options: DDM(1.5, drift=d, noise=2**0.5, **options))
    fits = fitted(rows, **VALUES)
    assert_recovers(fits.loc[CONSTANT], boundary=1.5, alpha=1, delay=0.3)
    assert fits.aic.idxmin() == CONSTANT


@pytest.mark.parametrize("column", ["choice", "correct"])
def test_without_values_cost_and_noise_are_recovered(column):
    rows = simulated(4000).assign(correct=lambda t: t.choice == (t.drift > 0))
    own = fitted(rows[["rt", column]]).loc[UNCERTAIN]
    assert own.sigma0 == 1
    assert_recovers(own, cost=0.1, alpha=0.8, delay=0.3)


def test_the_density_of_scored_choices_gives_the_reference_accuracy_and_times():
    parameters = {"cost": 0.05, "sigma0": 1, "alpha": 1, "delay": 0, "lapse": 1e-12}
    law = MODELS[UNCERTAIN].build(parameters | {"lapse_window": 1}, None, scored=True)
    t = np.linspace(0, 30, 6001)
    right = np.exp(law.logpdf(t, 1))
    assert integrate.simpson(right, x=t) == pytest.approx(0.828901, abs=2e-6)
    assert integrate.simpson(right * t, x=t) / 0.828901 == pytest.approx(1.41996, abs=2e-5)


def test_other_units_of_time_and_value_tell_the_same_story():
    rows = simulated(300)
    usual = fitted(rows, **VALUES)
    other = fitted(rows.assign(rt=rows.rt * 20, a=rows.a * 1e4, b=rows.b * 1e4), **VALUES)
    np.testing.assert_allclose(other.aic - 600 * math.log(20), usual.aic, atol=0.02)
    assert other.cost[UNCERTAIN] == pytest.approx(usual.cost[UNCERTAIN] * 1e4 / 20, rel=0.02)


def test_the_drawn_densities_hold_the_models_share_of_correct_choices():
    trials = read_trials(saved(simulated(1000)), **VALUES)
    row = {"group": "all", "model": CONSTANT, "boundary": 1, "alpha": 1, **RESPONDING, "lapse": 0}
    t = np.linspace(0, 15, 1501)
    masses = integrate.simpson(predicted(trials, pd.DataFrame([row]), CONSTANT, t), x=t)
    right = stats.logistic.cdf(abs(trials.differences)).mean()
    assert masses == pytest.approx([1 - right, right], abs=1e-3)


def test_each_subject_gets_the_fit_of_its_own_trials_whatever_the_workers(monkeypatch):
    monkeypatch.setattr(choice_fits, "_WORTH_WORKERS", 2)
    rows = simulated(125).assign(Subject=["$x_$"] * 60 + ["<script>"] * 60 + ["few"] * 5)
    output = run(f"choice --data {saved(rows)} --left a --right b --by subject --out out")
    assert "left out 5 rows whose Subject has fewer than 20 trials" in output
    fits = pd.read_csv("out/fits.csv").set_index(["Subject", "model"])
    alone = fitted(rows[60:120], **VALUES)
    np.testing.assert_allclose(fits.aic["<script>"], alone.aic, atol=0.02)
    assert list(pd.read_csv("out/summary.csv").trials) == [60, 60] and "aic_gain" in output


@pytest.mark.parametrize(
    ("codes", "upper"),
    [
        (("RIGHT", " Left"), None),
        ((-1, 1), None),
        (("0.00", "1.00"), None),
        ((False, True), None),
        ((1, 2), "2.0"),
        (("j", "F"), "f"),
    ],
)
def test_choices_may_be_coded_in_many_ways(codes, upper):
    rows = simulated(40)
    file = saved(rows.assign(choice=[codes[k] for k in rows.choice]))
    assert list(read_trials(file, upper=upper).rows.choice) == list(rows.choice)


def test_milliseconds_are_converted_aloud():
    rows = simulated(40)
    file = saved(rows.assign(rt=rows.rt * 1000))
    with pytest.warns(DataWarning, match="look like milliseconds"):
        np.testing.assert_allclose(read_trials(file).rows.rt, rows.rt)
    np.testing.assert_allclose(read_trials(file, unit="s").rows.rt, rows.rt * 1000)


def lopsided():
    """Three choices in four go right, and exactly half are correct."""
    rt = DDM(1).sample(80, seed=1).rt
    return pd.DataFrame({"rt": rt, "response": ["left", "right", "right", "right"] * 20})


@pytest.mark.parametrize("codes", [("left", "right"), (1, 0)])
def test_a_bias_to_one_side_is_not_accuracy(codes):
    rows = lopsided().replace({"left": codes[0], "right": codes[1]})
    trials = read_trials(saved(rows))
    assert trials.judged().empty and trials.rows.choice.mean() == 0.25


@pytest.mark.parametrize(
    ("name", "cells"),
    [("resp.corr", [1, 0]), ("Target.ACC", [True, False]), ("correct", ["left", "right"])],
)
def test_sides_are_scored_by_the_files_own_column(name, cells):
    rows = lopsided().assign(**{name: np.repeat(cells, 40)})
    assert read_trials(saved(rows)).judged().correct.mean() == 0.5


def test_a_column_of_scores_is_known_by_its_name_or_its_words():
    rows = lopsided().assign(**{"resp.corr": [1, 0] * 40, "outcome": ["Correct", "Error"] * 40})
    for column in ("resp.corr", "outcome"):
        trials = read_trials(saved(rows), choice=column)
        assert trials.scored and list(trials.rows.choice) == [1, 0] * 40


def test_scores_give_their_signs_to_strengths_that_have_none():
    rows = simulated(100).assign(correct=lambda t: t.choice == (t.drift > 0))
    trials = read_trials(saved(rows.assign(strength=rows.drift.abs())), difference="strength")
    np.testing.assert_allclose(trials.differences, rows.drift)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(choice=t.choice + 1), "", "--upper VALUE"),
        (lambda t: t, "--upper up", "choice holds '0' and '1'"),
        (lambda t: t.assign(choice=[-1, *t.choice[1:]]), "", "line 2, choice: '-1' must be one of"),
        (lambda t: t.assign(rt=[-1, *t.rt[1:]]), "", "line 2, rt"),
        (lambda t: t.assign(rt=1), "", "rt hardly varies"),
        (lambda t: t.rename(columns={"rt": "secs"}), "", "Give --rt with one of: secs"),
        (lambda t: t[:5], "", "has 5 trials"),
        (lambda t: t, "--left a", "both --left and --right"),
        (lambda t: t, "--left a --right a", "equal in every trial"),
        (lambda t: t, "--left b --right a", "swap --left and --right"),
        (lambda t: t, "--by a", "fewer than 20 trials"),
    ],
)
def test_a_file_that_cannot_be_fitted_says_why(change, options, message):
    assert message in run(f"choice --data {saved(change(simulated(100)))} {options}", status=1)


def test_figure_1_has_the_modal_choice_sooner_and_no_gap_at_a_constant_boundary():
    lines = stopping_figures.time_gaps().axes[0].lines
    for line in lines[:2]:
        left, gap = line.get_data()
        assert np.all(gap * (left - 0.5) <= 1e-12) and gap.max() > 0.1
    assert np.interp(0.882626, *lines[1].get_data()) == pytest.approx(exact_gap(1.0), abs=0.04)
    drifts = np.random.default_rng(1).integers(-2, 3, 20_000) / 2
    file = saved(DDM(1, drift=drifts).sample(len(drifts), seed=1))
    seen = stopping_figures.observed_gaps(read_trials(file, difference="drift"))
    assert len(seen) == 5 and (seen.gap.abs() < 4 * seen.error).all()


def exact_gap(drift):
    rows = UncertainDifference(0.05).ddm(drift).sample(200_000, seed=1)
    return rows.groupby("choice").rt.mean().diff()[1]


def test_snack_choices_are_fitted_and_drawn(data_file):
    data = data_file("krajbich2010_trials.csv")
    output = run(f"choice --data '{data}' --left left_rating --right right_rating --out out")
    assert "complementarity" in output
    # A constant boundary is the optimal one's limit, so it cannot fit better.
    fits = pd.read_csv("out/fits.csv", index_col="model")
    assert fits.log_likelihood[UNCERTAIN] > fits.log_likelihood[CONSTANT] - 0.05
    assert np.isnan(fits.sigma0_se[UNCERTAIN])
    assert fits.alpha_se[UNCERTAIN] == pytest.approx(fits.alpha_se[CONSTANT], rel=0.05)
    seen = stopping_figures.observed_gaps(
        read_trials(data, left="left_rating", right="right_rating")
    )
    assert stats.pearsonr(seen.left, seen.gap).statistic < -0.8
    assert "fudenberg-figure-1.png" in run(f"figures --data '{data}'")
