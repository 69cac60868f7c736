"""`match_moments` against models whose estimator and errors have closed forms."""

import io
import math
import os
import re
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from beliefsim.agents import MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Every, Simulation, sweep
from beliefsim.simulator.estimation import FitWarning, match_moments
from beliefsim.simulator.estimation.moment_errors import Inference, Noise
from beliefsim.simulator.pool import bars
from beliefsim.simulator.studies.points import replication_seeds

pytestmark = pytest.mark.filterwarnings("error::beliefsim.simulator.estimation.FitWarning")

NAMES = ["x", "y", "z"]
LOADINGS = np.array([[1.0, 0.0], [1.0, 1.0], [0.5, -2.0]])
MIXING = 0.1 * np.array([[1.0, 0.0, 0.0], [0.8, 0.6, 0.0], [0.0, -1.0, 2.0]])
TARGET = {"x": 1.05, "y": 2.9, "z": -3.2}
BOUNDS = {"a": (-5, 5), "b": (-5, 5)}


def shocks(seed):
    return MIXING @ np.random.default_rng(seed).standard_normal(3)


def fit(formula, target, bounds, **options):
    """Match moments that are `formula(shocks, **parameters)`, through an empty simulation."""
    values = {}

    def build(seed, **parameters):
        values[seed] = formula(shocks(seed), **parameters)
        return Simulation(Environment(BrownianMotion()), seed, until=0)

    options = {"replications": 8, "seed": 1, "workers": 1} | options
    return match_moments(build, lambda results: values[results.seed], target, bounds, **options)


def linear(noise, a, b):
    return dict(zip(NAMES, LOADINGS @ [a, b] + noise, strict=True))


def test_one_moment_gives_students_prediction_interval():
    found = fit(lambda noise, a: {"x": a + noise[0]}, {"x": 1}, {"a": (-5, 5)})
    draws = np.array([shocks(seed)[0] for seed in replication_seeds(1, 8)])
    centre, error = 1 - draws.mean(), draws.std(ddof=1) * math.sqrt(1 + 1 / 8)
    assert found.parameters["a"] == pytest.approx(centre)
    assert found.standard_errors["a"] == pytest.approx(error)
    assert list(found.intervals(0.9).loc["a"]) == pytest.approx(
        stats.t.interval(0.9, 7, centre, error)
    )
    assert list(found.moments.loc["x"]) == pytest.approx([1, 1, error])
    assert math.isnan(found.p_value)


@pytest.mark.parametrize("given", [False, True])
def test_linear_moments_give_generalised_least_squares(given):
    sm = pytest.importorskip("statsmodels.api")
    known = pd.DataFrame(16 * MIXING @ MIXING.T, NAMES, NAMES)
    found = fit(linear, TARGET, BOUNDS, covariance=known.iloc[::-1, ::-1] if given else None)
    draws = np.array([shocks(seed) for seed in replication_seeds(1, 8)])
    total = np.cov(draws.T) / 8 + (known.to_numpy() if given else np.cov(draws.T))
    gls = sm.GLS(list(TARGET.values()) - draws.mean(axis=0), LOADINGS, total).fit()
    assert list(found.parameters.values()) == pytest.approx(gls.params, abs=1e-4)
    if given:  # and so large that the runs' own covariance hardly matters
        assert found.covariance.to_numpy() == pytest.approx(gls.normalized_cov_params, rel=1e-3)
        assert found.p_value == pytest.approx(stats.chi2.sf(gls.ssr, 1), rel=1e-3)


def test_the_runs_noise_counts_though_the_target_has_none():
    found = fit(lambda noise, a: {"x": a + noise[0]}, {"x": 1}, {"a": (-5, 5)}, covariance=[0])
    draws = [shocks(seed)[0] for seed in replication_seeds(1, 8)]
    assert found.standard_errors["a"] == pytest.approx(stats.sem(draws))


def test_intervals_and_the_test_keep_their_levels_with_few_runs_and_many_moments():
    rng, trials = np.random.default_rng(1), 2000
    slopes, covered, p_values = 100 * rng.normal(size=(6, 2)), 0, []
    for _ in range(trials):
        target, runs = rng.normal(size=6), rng.normal(size=(10, 6))
        noise, gaps = Noise.of(runs, target, None), target - runs.mean(axis=0)
        estimate = np.linalg.lstsq(noise.whitening @ slopes, noise.whitening @ gaps)[0]
        found = Inference.of(gaps - slopes @ estimate, slopes, noise)
        reach = stats.t.ppf(0.975, found.freedom) * math.sqrt(found.covariance[0, 0])
        covered += abs(estimate[0]) < reach
        p_values.append(found.p_value)
    assert covered / trials == pytest.approx(0.95, abs=3 * math.sqrt(0.95 * 0.05 / trials))
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_moments_that_the_model_cannot_match_together_are_rejected():
    with pytest.warns(FitWarning, match="^The model is rejected"):
        assert fit(linear, TARGET | {"z": 3}, BOUNDS).p_value < 1e-3


def test_a_terminal_sees_the_runs_counted_and_a_bound_in_words(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    monkeypatch.setattr(terminal, "isatty", lambda: True)
    monkeypatch.setattr(bars, "_PATIENCE", 0)

    def slow(noise, a):
        time.sleep(0.005)
        return {"x": a + noise[0]}

    with pytest.warns(FitWarning):
        found = fit(slow, {"x": 2.05}, {"a": (0, 2)})
    assert re.search(r"[1-9]\d* trials", terminal.getvalue())
    assert "a = 2 (on its bound)" in repr(found)


def test_a_moment_given_twice_counts_once():
    def twice(noise, a, b):
        return linear(noise, a, b) | {"again": 2 * linear(noise, a, b)["x"]}

    once, again = fit(linear, TARGET, BOUNDS), fit(twice, TARGET | {"again": 2.1}, BOUNDS)
    assert again.standard_errors == pytest.approx(once.standard_errors, rel=1e-3)
    assert again.p_value == pytest.approx(once.p_value, rel=1e-3)


def test_moments_that_jump_get_the_error_of_their_trend():
    def stepped(noise, a):
        return {"x": math.floor((a + 5 * noise[0]) * 10) / 10}

    smooth = fit(lambda noise, a: {"x": a + 5 * noise[0]}, {"x": 1}, {"a": (-5, 5)})
    found = fit(stepped, {"x": 0.95}, {"a": (-5, 5)})
    assert found.parameters["a"] == pytest.approx(smooth.parameters["a"], abs=0.05)
    assert found.standard_errors == pytest.approx(smooth.standard_errors, rel=0.1)


@pytest.mark.parametrize(
    ("effect", "unidentified"),
    [(lambda b, c: b, ("c",)), (lambda b, c: b * c, ("b", "c"))],
    ids=["unused", "only a product"],
)
def test_parameters_that_the_moments_do_not_identify_are_named(effect, unidentified):
    bounds = {"a": (-5, 5), "b": (0.5, 4), "c": (0.5, 4)}
    with pytest.warns(FitWarning, match=f"do not identify {', '.join(unidentified)}:"):
        found = fit(lambda noise, a, b, c: linear(noise, a, effect(b, c)), TARGET, bounds)
    assert found.standard_errors["c"] == math.inf
    assert list(found.intervals().loc["c"]) == [0.5, 4]
    plain = fit(linear, TARGET, BOUNDS)
    assert found.standard_errors["a"] == pytest.approx(plain.standard_errors["a"], rel=0.05)
    assert found.p_value == pytest.approx(plain.p_value, rel=0.05)


def test_bounds_that_are_far_too_wide_change_nothing():
    def curved(noise, a, b):
        return dict(zip(NAMES, [a * a, a * b, b**3] + noise / 100, strict=True))

    target = {"x": 0.04, "y": 0.1, "z": 0.125}
    narrow = fit(curved, target, {"a": (0, 1), "b": (0, 1)})
    wide = fit(curved, target, {"a": (0, 1000), "b": (0, 100)})
    assert wide.parameters == pytest.approx(narrow.parameters, abs=3e-4)
    assert wide.standard_errors == pytest.approx(narrow.standard_errors, rel=0.05)


def test_the_range_is_surveyed_when_the_nearest_fit_is_poor():
    def wavy(noise, a):
        return {"x": math.sin(a) + noise[0] / 10, "y": a / 20 + noise[1] / 10}

    found = fit(wavy, {"x": math.sin(7), "y": 7 / 20}, {"a": (-10, 10)})
    assert found.parameters["a"] == pytest.approx(7, abs=3 * found.standard_errors["a"])


def test_a_target_out_of_reach_is_reported():
    with pytest.warns(FitWarning, match="No values were found.*upper bound"):
        found = fit(lambda noise, a: {"x": a + noise[0]}, {"x": 9}, {"a": (0, 5)})
    assert found.parameters == {"a": 5}


@pytest.mark.parametrize("edge", [0.1, 0.65])
def test_values_at_which_a_moment_is_nan_are_passed_over_and_named(edge):
    def partly(noise, a):
        return {"x": a + noise[0] if a > edge else math.nan}

    with pytest.warns(FitWarning, match="The moment x is NaN"):
        found = fit(partly, {"x": 1}, {"a": (-5, 5)})
    assert found.moments.fitted["x"] == pytest.approx(1)


def test_a_moment_that_is_nan_beside_the_best_values_is_refused_by_name():
    def partly(noise, a):
        return {"x": a + noise[0] if a < 0.5 else math.nan}

    with pytest.raises(ValueError, match="The moment x is NaN"):
        fit(partly, {"x": 1}, {"a": (-5, 5)})


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"target": {"x": 1}}, ValueError, r"fewer moments \(x\) than parameters \(a, b\)"),
        ({"target": TARGET | {"y": math.nan}}, ValueError, "target of y must be finite"),
        ({"target": [1, 2, 3]}, TypeError, "target must be a dict"),
        ({"target": TARGET | {"w": 1}}, ValueError, "moments gave no 'w'"),
        ({"target": {"x": 1, "y": 2}}, ValueError, "'z', which target lacks"),
        ({"formula": lambda *_, **__: TARGET | {"z": math.nan}}, ValueError, "moment z is NaN"),
        ({"formula": lambda *_, **__: TARGET | {"z": [1, 2]}}, TypeError, "z must be a number"),
        ({"formula": lambda *_, **__: 1.0}, TypeError, "moments must return a dict"),
        ({"formula": lambda *_, **__: 1 / 0}, ZeroDivisionError, "seed=1 and a=0, b=0"),
        ({"bounds": {"a": (1, 1)}}, ValueError, "bounds of a"),
        ({"replications": 4}, ValueError, "at least 5 replications"),
        ({"covariance": np.eye(2)}, ValueError, "each of the 3 moments"),
        ({"covariance": {"x": 1, "y": 1}}, ValueError, "lacks the moment 'z'"),
        ({"covariance": [1, -1, 1]}, ValueError, "negative"),
        ({"start": {"c": 1}}, ValueError, "start names 'c'"),
    ],
)
def test_a_mistaken_call_is_refused_by_name(change, error, message):
    with pytest.raises(error, match=message):
        fit(**{"formula": linear, "target": TARGET, "bounds": BOUNDS} | change)


def learners(seed, cost):
    sim = Simulation(Environment(BrownianMotion()), seed, until=40)
    sim.add(MyopicAgent(cost=cost), n=20, schedule=Every(1, start=10))
    return sim


def measured(name):
    return lambda results: {name: results.summary[name].iloc[0]}


def test_a_moment_that_never_varies_is_matched_exactly():
    # A myopic agent buys until its variance is the square root of its cost.
    options = {"replications": 3, "workers": 1}
    found = match_moments(
        learners, measured("variance"), {"variance": 0.7}, {"cost": (0.01, 9)}, **options
    )
    assert found.parameters["cost"] == pytest.approx(0.49, rel=1e-4)
    assert found.standard_errors["cost"] < 1e-3


def errors_matched(build=learners, **options):
    arguments = measured("squared_error"), {"squared_error": 0.7}, {"cost": (0.01, 9)}
    return match_moments(build, *arguments, replications=4, seed=3, **options)


def test_every_trial_value_has_the_seeds_of_a_sweep():
    seeds = defaultdict(list)
    found = errors_matched(
        lambda seed, cost: seeds[cost].append(seed) or learners(seed, cost), workers=1
    )
    study = sweep(learners, [found.parameters], replications=4, seed=3, workers=1)
    assert {tuple(each) for each in seeds.values()} == {tuple(study.runs.seed)}
    assert found.moments.fitted.iloc[0] == pytest.approx(study.summary.squared_error[0])
    assert abs(found.parameters["cost"] - 0.49) < 4 * found.standard_errors["cost"]


def test_workers_last_for_the_search_and_change_nothing(tmp_path):
    def marking(seed, cost):
        (tmp_path / str(os.getpid())).touch()
        return learners(seed, cost)

    alone = errors_matched(workers=1)
    with ThreadPoolExecutor(2) as executor:
        others = errors_matched(marking, workers=2), errors_matched(executor=executor)
    assert len(list(tmp_path.iterdir())) == 2
    for other in others:
        assert (other.parameters, other.standard_errors) == (
            alone.parameters,
            alone.standard_errors,
        )
