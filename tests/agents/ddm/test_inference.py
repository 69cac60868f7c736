import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, norm

from beliefsim.agents.ddm import DDM, UncertainDifference, fit, speed_accuracy
from beliefsim.simulator import FitWarning

BOUNDS = {"height": (0.2, 4), "drift": (-4, 4), "delay": (0, 0.6)}


def constant(height, drift, delay):
    return DDM(height, drift=drift, delay=delay, lapse=0.02, lapse_window=5)


@pytest.mark.parametrize(
    ("boundary", "verdict", "slower"),
    [
        (lambda t: 0.5 + t / 4, "tradeoff", "correct"),
        (lambda t: 2 / (1 + t), "complementarity", "wrong"),
    ],
)
def test_the_verdict_follows_the_slope_of_the_boundary(boundary, verdict, slower):
    trials = DDM(boundary, drift=0.8).sample(50_000, seed=1)
    found = speed_accuracy(trials.rt, trials.choice)
    assert (found.verdict, found.dominance) == (verdict, slower)


def test_a_constant_boundary_is_rejected_one_time_in_twenty():
    trials = DDM(1, drift=0.7).sample(400 * 300, seed=2)
    parts = zip(*(trials[c].to_numpy().reshape(400, -1) for c in ("rt", "choice")), strict=True)
    rejected = sum(speed_accuracy(*part).verdict != "independence" for part in parts)
    assert binom.ppf(0.001, 400, 0.05) <= rejected <= binom.isf(0.001, 400, 0.05)


def test_stopping_at_an_independent_time_gives_a_tradeoff():
    rng = np.random.default_rng(3)
    rt = rng.exponential(1, 100_000)
    found = speed_accuracy(rt, rng.normal(rt, np.sqrt(2 * rt)) > 0)
    assert found.verdict == "tradeoff"
    assert found.table.accuracy.is_monotonic_increasing


def test_the_table_counts_by_bin_and_cumulatively():
    table = speed_accuracy([1, 2, 3, 4], [True, True, True, False], bins=2).table
    assert table.values.tolist() == [
        [1, 2, 1.5, 2, 1, 1, 2 / 3, 0],
        [2, 4, 3.5, 2, 0.5, 0.75, 1, 1],
    ]


@pytest.mark.parametrize(("rt", "correct"), [([1, 2, 3], [1, 1, 1]), ([2, 2], [0, 1]), ([1], [0])])
def test_data_that_cannot_speak_leave_independence_standing(rt, correct):
    found = speed_accuracy(rt, correct)
    assert (found.verdict, found.p_value) == ("independence", 1)


def test_intervals_cover_the_truth_at_their_stated_rate():
    truth, runs = {"height": 1.1, "drift": 0.8, "delay": 0.3}, 40
    scores = []
    for seed in range(runs):
        trials = constant(**truth).sample(400, seed=seed)
        found = fit(constant, trials.rt, trials.choice, BOUNDS)
        assert found.log_likelihood >= constant(**truth).logpdf(trials.rt, trials.choice).sum()
        scores.append([(found.parameters[n] - truth[n]) / found.standard_errors[n] for n in truth])
    assert np.all((np.abs(scores) < 1.96).sum(axis=0) >= binom.ppf(0.001, runs, 0.95))
    assert np.std(scores, axis=0) == pytest.approx(1, abs=3.5 / math.sqrt(2 * runs))


def test_fitting_recovers_the_optimal_agents_parameters_reproducibly():
    differences = np.resize(np.arange(-3.0, 4), 2100)

    def build(cost, sigma0, alpha, delay):
        return UncertainDifference(cost, sigma0, alpha).ddm(differences, delay=delay)

    truth = {"cost": 0.1, "sigma0": 2, "alpha": 1.5, "delay": 0.3}
    bounds = {"cost": (1e-3, 10), "sigma0": (0.1, 30), "alpha": (0.1, 30), "delay": (0, 1)}
    trials = build(**truth).sample(2100, seed=1)
    found, again = (fit(build, trials.rt, trials.choice, bounds) for _ in range(2))
    assert found.parameters == again.parameters
    for name, value in truth.items():
        assert found.parameters[name] == pytest.approx(value, abs=3.5 * found.standard_errors[name])


def test_any_model_with_a_logpdf_gets_the_textbook_estimates():
    rt = np.random.default_rng(1).normal(5, 0.5, 500)

    def build(mean, sd, unused):
        return SimpleNamespace(logpdf=lambda rt, choice: norm.logpdf(rt, mean, sd))

    found = fit(build, rt, np.ones(500), {"mean": (0, 9), "sd": (0.01, 9), "unused": (0, 1)})
    assert list(found.parameters.values())[:2] == pytest.approx([rt.mean(), rt.std()], rel=1e-4)
    errors = [rt.std() / 500**0.5, rt.std() / 1000**0.5, math.inf]
    assert list(found.standard_errors.values()) == pytest.approx(errors, rel=2e-3)
    assert found.aic == pytest.approx(6 + 500 * (math.log(2 * math.pi * rt.var()) + 1))


def test_a_parameter_at_its_bound_has_no_standard_error():
    trials = constant(1, 2, 0.3).sample(300, seed=1)
    found = fit(constant, trials.rt, trials.choice, {**BOUNDS, "drift": (0, 1)})
    assert found.parameters["drift"] == pytest.approx(1)
    assert [math.isnan(error) for error in found.standard_errors.values()] == [False, True, False]


def test_times_in_milliseconds_are_named_when_a_fit_ends_on_its_bounds():
    trials = constant(1, 1, 0.3).sample(100, seed=1)
    with pytest.warns(FitWarning, match="looks like milliseconds"):
        fit(constant, trials.rt * 1000, trials.choice, BOUNDS)


def test_omitted_trials_count_in_a_fit():
    def build(height):
        return DDM(height, drift=1, deadline=0.6)

    trials = build(1).sample(2000, seed=1)
    found = fit(build, trials.rt, trials.choice, {"height": (0.3, 3)})
    assert trials.rt.isna().mean() > 0.4
    assert found.parameters["height"] == pytest.approx(1, abs=3.5 * found.standard_errors["height"])


def test_the_plot_sets_the_fitted_density_over_the_histogram():
    trials = constant(1, 1, 0.3).sample(300, seed=1)
    found = fit(constant, trials.rt, trials.choice, BOUNDS)
    upper, lower = found.plot().lines[:2]
    assert upper.get_ydata() == pytest.approx(found.model.pdf(upper.get_xdata(), 1))
    assert lower.get_ydata() == pytest.approx(-found.model.pdf(lower.get_xdata(), 0))


def test_snack_choices_show_complementarity(data_file):
    trials = pd.read_csv(data_file("krajbich2010_trials.csv")).query("left_rating != right_rating")
    correct = (trials.choice == "left") == (trials.left_rating > trials.right_rating)
    assert speed_accuracy(trials.rt, correct).verdict == "complementarity"


@pytest.mark.parametrize(
    ("rt", "choice", "bounds", "message"),
    [
        ([1, -1], [1, 0], BOUNDS, "rt must be finite and not negative, but item 1"),
        ([1, 1], [1, 2], BOUNDS, "choice must be 1"),
        ([], [], BOUNDS, "at least one"),
        ([1], [1], {**BOUNDS, "delay": (1, 0)}, "bounds of delay"),
        ([1], [1], {**BOUNDS, "height": (-2, -1)}, "boundary must be positive"),
        ([1, 6], [1, 1], {**BOUNDS, "delay": (7, 8)}, r"row 1 \(rt = 6"),
    ],
)
def test_a_fit_that_cannot_be_made_says_why(rt, choice, bounds, message):
    with pytest.raises(ValueError, match=message):
        fit(constant, rt, choice, bounds)
