"""`beliefsim choice --data`. benchmarks/choice_verdicts.py repeats its verdicts on many files."""

import math
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import optimize

from beliefsim.agents.ddm import DDM, UncertainDifference
from beliefsim.scenarios import cli
from beliefsim.scenarios.choice_fits import fit_trials
from beliefsim.scenarios.choice_trials import read_trials
from beliefsim.scenarios.choice_verdict import answer
from beliefsim.scenarios.models.choice_checks import Misfit, misfit, quantile_table, replicas
from beliefsim.scenarios.models.choice_models import MODELS, Subject
from beliefsim.scenarios.models.choice_search import search
from beliefsim.simulator import FitWarning, maximum_likelihood

UNCERTAIN, CONSTANT, COLLAPSING = "uncertain-difference", "constant-boundary", "collapsing"
AGENT = UncertainDifference(cost=0.1, sigma0=1, alpha=0.8)
GUESSES = {"guess": 0.08, "guess_window": (0.1, 0.3)}
DISTORTIONS = {
    "deadline": {"deadline": 2},
    "trimmed": {"window": (0.5, 2.5)},
    "guesses": GUESSES,
    "delay": {"delay_range": 0.3},
    "bias": {"start": 0.4},
    "start": {"start_range": 1},
    "all": {"deadline": 2, "delay_range": 0.3, "start": 0.2, "start_range": 0.8, **GUESSES},
}
pytestmark = pytest.mark.filterwarnings("ignore::beliefsim.environments.DataWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    result = CliRunner().invoke(cli.main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


def constant(drift, **options):
    return DDM(1.3, drift=drift, noise=1.2, **options)


def simulated(n, law=AGENT.ddm, seed=2, **options):
    drifts = np.resize([-1.8, -1.2, -0.6, 0, 0.6, 1.2, 1.8], n)
    return law(drifts, **{"delay": 0.3} | options).sample(n, seed=seed)


def saved(rows):
    rows.to_csv("trials.csv", index=False)
    return "trials.csv"


def fitted(rows, errors=False, **options):
    return fit_trials(read_trials(saved(rows), **options), errors).set_index("model")


def assert_recovers(row, **truth):
    for name, value in truth.items():
        assert abs(row[name] - value) < 3.5 * row[f"{name}_se"] < 2 * value, name
        assert 0 <= row[f"{name}_low"] < row[name] < row[f"{name}_high"], name


@pytest.mark.parametrize("options", DISTORTIONS.values(), ids=DISTORTIONS)
def test_no_distortion_of_a_constant_boundary_passes_for_a_fall(options):
    aic = fitted(simulated(3200, constant, **options), difference="drift").aic
    assert aic[CONSTANT] - aic.min() < 5
    # The constant boundary is a limit of both others, which have one parameter more.
    assert aic.max() - aic[CONSTANT] < 2.1


@pytest.mark.parametrize(
    "columns", [["rt", "choice"], ["rt", "correct"], ["rt", "choice", "correct"]]
)
def test_without_values_a_constant_boundary_is_not_said_to_fall(columns):
    sides = np.resize([1, 1, 1, -1], 1200)
    rows = constant(sides, start=0.3, delay=0.3, delay_range=0.3, deadline=2).sample(1200, seed=1)
    rows = rows.dropna().assign(correct=lambda t: t.choice == (t.drift > 0))
    aic = fitted(rows[columns]).aic
    assert aic[CONSTANT] - aic.min() < 5


def test_an_optimal_agent_is_found_and_its_parameters_recovered():
    rows = simulated(3000, start=0.2, delay_range=0.2, lapse=0.03, lapse_window=5)
    fits = fitted(rows, errors=True, difference="drift")
    own = fits.loc[UNCERTAIN]
    assert_recovers(own, cost=0.1, sigma0=1, alpha=0.8, delay=0.3, start=0.2)
    assert own.aic == pytest.approx(16 - 2 * own.log_likelihood)
    assert own.aic < fits.aic[CONSTANT] - 10

    names = ["cost", "sigma0", "alpha", "start", "delay", "delay_range", "guess", "lapse"]
    windows = {"window": (rows.rt.min(), rows.rt.max()), "lapse_window": rows.rt.max()}
    windows["guess_window"] = rows.rt.min(), own.guess_end

    def loss(values):
        options = dict(zip(names[3:], values[3:], strict=True)) | windows
        model = UncertainDifference(*values[:3]).ddm(rows.drift, **options)
        return -model.logpdf(rows.rt, rows.choice).sum()

    best = own[names].to_numpy(float)
    assert -loss(best) == pytest.approx(own.log_likelihood)
    # At the end of its interval, the best that the other parameters can do is about 1.92 lower.
    rest = np.delete(best, 1)
    held = optimize.minimize(
        lambda scales: loss(np.insert(rest * scales, 1, own.sigma0_high)),
        np.ones(len(rest)),
        bounds=[(0.6, 1.2)] * len(rest),
        method="SLSQP",
        tol=0.005,
    )
    assert held.fun - loss(best) == pytest.approx(1.92, abs=0.8)


def test_the_delays_interval_follows_the_shape_away_from_its_bound():
    """The best shape is the vaguest here, and shorter delays fit only with other shapes."""
    rows = simulated(301, seed=5, delay=0.35, delay_range=0.2, start=0.1)
    subject, peaks = search(Subject.of(read_trials(saved(rows), difference="drift")))
    model = MODELS[UNCERTAIN]

    def log_density(_, **terms):
        return model.log_density_at(subject, **terms)

    with pytest.warns(FitWarning, match="fall ended on its upper bound"):
        found = maximum_likelihood(
            log_density, rows, model.bounds(subject), start=peaks[UNCERTAIN].terms
        )
    low, high = found.profile("delay", 0.95, 0.15)
    assert low < 0.35 < high


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("columns", [["rt", "choice", "drift"], ["rt", "correct"]])
def test_the_likelihood_is_that_of_the_laws_from_which_trials_are_drawn(name, columns):
    rows = simulated(60).assign(correct=lambda t: t.choice == (t.drift > 0))[columns]
    subject = Subject.of(read_trials(saved(rows), difference="drift" if "drift" in rows else None))
    model = MODELS[name]
    terms = {term: low + 0.2 * (high - low) for term, (low, high) in model.bounds(subject).items()}
    for changes in ({}, {"guess": 0.3}, {"delay": 0.1}):
        parameters = model.parameters(terms | {"pace": 2} | changes, subject.typical)
        each = [law.pdf(subject.rt, subject.choice) for law in model.laws(parameters, subject)]
        np.testing.assert_allclose(np.exp(model.log_density(parameters, subject)), np.mean(each, 0))


def test_a_plain_decline_is_told_from_the_optimal_one():
    def plain(drift, **options):
        return DDM(lambda t: 3 * np.exp(-1.5 * t), drift=drift, **options)

    fits = fitted(simulated(1500, plain), difference="drift")
    assert fits.aic[COLLAPSING] < fits.aic.drop(COLLAPSING).min() - 5
    assert fits.decay[COLLAPSING] == pytest.approx(1.5, rel=0.2)


def test_without_values_cost_and_noise_are_recovered_from_scored_choices():
    rows = AGENT.ddm(delay=0.3).sample(1500, seed=1)
    own = fitted(rows.assign(correct=rows.choice == (rows.drift > 0))[["rt", "correct"]])
    found = own.loc[UNCERTAIN, ["cost", "sigma0", "alpha", "delay"]]
    assert list(found) == pytest.approx([0.1, 1, 0.8, 0.3], rel=0.2)


def test_other_units_of_time_and_value_tell_the_same_story():
    rows = simulated(300)
    usual = fitted(rows, difference="drift")
    other = fitted(rows.assign(rt=rows.rt * 20, drift=rows.drift * 1e4), difference="drift")
    np.testing.assert_allclose(other.aic - 600 * math.log(20), usual.aic, atol=0.05)
    assert other.alpha[CONSTANT] == pytest.approx(usual.alpha[CONSTANT] * 1e4 * 20**0.5, rel=0.02)


def test_predicted_quantiles_are_the_models_and_a_wrong_model_is_caught():
    trials = read_trials(saved(simulated(2100, constant)), difference="drift")
    row = {"group": "all", "model": CONSTANT, "boundary": 1.3, "alpha": 1.2 / 2**0.5, "delay": 0.3}
    row |= {"fastest": 0, "guess_end": 1, "lapse_window": 99}
    row |= dict.fromkeys(["start", "delay_range", "guess", "lapse"], 0)
    drawn = replicas(trials, pd.DataFrame([row]), CONSTANT)
    table = quantile_table(trials, {CONSTANT: drawn})
    cell = table[(table.condition == "1.2") & (table.outcome == "correct")]
    exact = constant(1.2, delay=0.3).quantile(cell["quantile"], 1)
    np.testing.assert_allclose(cell[CONSTANT], exact, rtol=0.02)
    own = trials.judged().query("correct and 1.1 < abs(difference) < 1.3")
    np.testing.assert_allclose(cell.observed, own.rt.quantile(cell["quantile"]))
    assert ((cell.observed_low < exact) & (exact < cell.observed_high)).sum() >= 4
    assert misfit(trials, drawn).p_value > 0.01
    late = replicas(trials, pd.DataFrame([row | {"delay": 0.4}]), CONSTANT)
    assert misfit(trials, late).p_value < 1e-4
    assert misfit(trials, late).miss == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize(
    ("optimal", "plain", "values", "said"),
    [
        (4.9, -2, "drift", "There is no clear sign"),
        (30, 2, None, "may gain by its other drifts alone"),
        (30, 2, "drift", "more like the optimal one"),
        (8, 30, "drift", "but not as the optimal one does"),
        (28, 30, "drift", "cannot tell whether optimally"),
    ],
)
def test_the_verdict_comes_first_and_follows_the_gains(optimal, plain, values, said):
    trials = read_trials(saved(simulated(50)), difference=values)
    summary = pd.DataFrame({"aic_gain": [optimal], "collapsing_gain": [plain]})
    sentences = answer(trials, summary, Misfit(1e-4, 0.1), pooled=False)
    assert said in sentences[0] and "wrong models" in sentences[1] and len(sentences) in (3, 4)


def test_each_subject_gets_the_fit_of_its_own_trials_whatever_the_workers():
    rows = simulated(185, constant).assign(Subject=np.repeat(list("abcd"), [60, 60, 60, 5]))
    fits = fit_trials(read_trials(saved(rows), difference="drift", by="subject"), errors=False)
    alone = fitted(rows[60:120], difference="drift")
    assert list(fits.group.unique()) == ["a", "b", "c"]
    np.testing.assert_allclose(fits.aic[fits.group == "b"], alone.aic, atol=1e-6)


def test_the_command_claims_no_fall_without_a_gain_above_five_and_reports_quantiles():
    rows = simulated(400, constant, deadline=2).assign(Subject=np.repeat(["$x_$", "<script>"], 200))
    output = run(f"choice --data {saved(rows)} --difference drift --by subject --out out")
    assert "no clear sign that the stopping boundary falls" in output
    fits, summary = pd.read_csv("out/fits.csv"), pd.read_csv("out/summary.csv", index_col="group")
    aic = fits.pivot(index="Subject", columns="model", values="aic")
    np.testing.assert_allclose(summary.aic_gain, aic[CONSTANT] - aic[UNCERTAIN], atol=1e-6)
    np.testing.assert_allclose(summary.collapsing_gain, aic[CONSTANT] - aic[COLLAPSING], atol=1e-6)
    assert (fits.delay_low <= fits.delay).all() and (fits.sigma0_low.dropna() > 0).all()
    assert "quantiles of time" in Path("out/report.html").read_text(encoding="utf-8")


def test_pooling_estimates_the_population_and_keeps_a_subject_with_three_trials():
    delays = {"a": 0.25, "b": 0.3, "c": 0.4}
    parts = [
        simulated(140, constant, seed, delay=delay).assign(who=name)
        for seed, (name, delay) in enumerate(delays.items())
    ]
    rows = pd.concat([*parts, simulated(3, constant).assign(who="few")])
    assert "partly pooled" in run(
        f"choice --data {saved(rows)} --difference drift --by who --pool --out out"
    )
    population = pd.read_csv("out/population.csv", index_col="model").loc[CONSTANT]
    assert population.delay_low < 0.3 < population.delay_high
    modes = pd.read_csv("out/fits.csv").query(f"model == '{CONSTANT}'").set_index("who").delay
    shown = pd.read_csv("out/parameters.csv", index_col="parameter").loc["delay"]
    assert shown[f"{CONSTANT}_low"] == pytest.approx(population.delay_low)
    assert modes["a"] < modes["few"] < modes["c"]
