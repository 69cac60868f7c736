import numpy as np
import pandas as pd
import pytest
import simpy
from click.testing import CliRunner
from scipy import special, stats

from beliefsim.agents.ddm import UncertainDifference, best_fixed_time
from beliefsim.environments import Constant, Environment
from beliefsim.scenarios import cli
from beliefsim.scenarios.drug_replay import analyse
from beliefsim.scenarios.drug_testing import build
from beliefsim.scenarios.models import drug_designs
from beliefsim.scenarios.models.drug_designs import DESIGNS, MEASURES, OBrienFleming
from beliefsim.simulator import Poisson, Simulation

TRIALS = """study,year,effect,se
=late,2003,-0.1,0.1
first,1990,0.9,0.5
second,1995,0.8,0.2
third,1995,0.5,0.25
fourth,2001,0.1,0.15
"""


def command(*words):
    return CliRunner().invoke(cli.main, ["drug-testing", *map(str, words)])


def written(tmp_path, text=TRIALS):
    (path := tmp_path / "trials.csv").write_text(text)
    return path


def mean_and_error(labs, values):
    """The mean per candidate, and its standard error from the spread between labs."""
    mean = np.average(values, weights=labs.wakeups)
    return mean, stats.sem((values - mean) * labs.wakeups) / labs.wakeups.mean()


def test_with_a_fresh_prior_and_no_queue_no_design_beats_the_optimal_value():
    agents = build(1, labs=100, sites=100, years=3000, candidates=0.01, mutation=100).run().agents
    labs = {name: rows.set_index("agent") for name, rows in agents.groupby("group")}
    best, problem = labs["sequential"], UncertainDifference(1e-4, 0.2 / 2**0.5, 2**0.5)
    for name, expected in {
        "net_benefit": problem.value,
        "patients": problem.ddm().mean_rt(),
    }.items():
        mean, error = mean_and_error(best, best[name])
        assert mean == pytest.approx(expected, abs=4 * error)
    assert labs["forgetful"].net_benefit.mean() == pytest.approx(best.net_benefit.mean(), rel=0.02)
    for name in ("fixed", "wald", "obrien-fleming"):
        gap, error = mean_and_error(best, best.net_benefit - labs[name].net_benefit)
        assert gap > 2 * error


@pytest.mark.parametrize(("advantage", "chance"), [(0, 0.025), (0.2, 0.8)])
def test_five_looks_hold_their_level_on_each_side_and_their_power(advantage, chance):
    sim = Simulation(Environment(Constant(sigma0=0, level=advantage)), seed=1, record_every=None)
    lab = OBrienFleming(1e-4, sites=simpy.Resource(sim.clock, 50), recruitment=2000, effect=0.2)
    looks = sim.add(lab, 50, schedule=Poisson(1))[0].looks
    critical = looks.thresholds / np.sqrt(4 / 2000 * looks.times)
    assert critical == pytest.approx(2.040 * np.sqrt(5 / np.arange(1, 6)))
    row = sim.run(120).summary.iloc[0]
    adopted = 1 - row.wrong_rejections if advantage else row.wrong_adoptions
    assert adopted == pytest.approx(chance, abs=4 * (chance * (1 - chance) / row.wakeups) ** 0.5)
    correlation = np.sqrt(
        np.minimum.outer(*[looks.times] * 2) / np.maximum.outer(*[looks.times] * 2)
    )
    inside = stats.multivariate_normal(cov=correlation, seed=1).cdf(critical, lower_limit=-critical)
    assert 1 - inside == pytest.approx(0.05, abs=3e-4)


def test_beliefs_stay_calibrated_after_optional_stopping():
    runs = [build(seed, labs=1, years=30, mutation=0.2).run().summary for seed in range(30)]
    for design in DESIGNS:
        excess = [(r.squared_error - r.variance)[design] * r.wakeups[design] for r in runs]
        assert np.mean(excess) == pytest.approx(0, abs=4 * stats.sem(excess))
        assert np.mean([run.variance[design] for run in runs]) < 0.8 * 0.2**2


def test_no_more_trials_run_at_once_than_there_are_sites(monkeypatch):
    spans, decide = {name: [] for name in DESIGNS}, drug_designs.decide

    def watched(lab, *arguments):
        trial, begun = decide(lab, *arguments), lab.now
        trial.callbacks.append(lambda _: spans[lab.group.name].append((begun, lab.now)))
        return trial

    monkeypatch.setattr(drug_designs, "decide", watched)
    summary = build(1, labs=20, sites=2, years=8, recruitment=500).run().summary
    for design, (starts, ends) in {n: np.array(s).T for n, s in spans.items()}.items():
        running = ((starts[:, None] >= starts) & (starts[:, None] < ends)).sum(axis=1)
        assert running.max() == 2
        assert (ends - starts).sum() * 500 == pytest.approx(
            summary.patients[design] * summary.wakeups[design]
        )
    assert summary.waiting_time["obrien-fleming"] > 1


def test_with_no_mutation_one_trial_makes_all_later_ones_needless():
    sim = build(1, mutation=0, years=20)
    agents = sim.run().agents.assign(count=lambda labs: (labs.trials * labs.wakeups).round())
    assert set(agents.query("group == 'sequential'")["count"]) == {1}
    assert set(agents.query("group == 'forgetful'").trials) == {1}
    assert len({g["wakeups"].sum() + g["pending"].sum() for g in sim.groups.values()}) == 1


def test_with_no_mutation_fixed_sizes_learn_more_and_so_earn_more_from_later_candidates():
    """A later candidate earns E max(mean, 0), to which each trial adds its expected gain."""
    problem, rng, earnings = (
        UncertainDifference(1e-4, 0.2 / 2**0.5, 2**0.5),
        np.random.default_rng(1),
        [],
    )
    for _ in range(20_000):
        mean, variance, earned = 0.0, 0.2**2, 0.0
        while patients := best_fixed_time(1e-4, (variance / 2) ** 0.5, 2**0.5, mean):
            move = (variance - (variance := 1 / (1 / variance + patients / 4))) ** 0.5
            z = abs(mean) / move
            earned += move * (np.exp(-z * z / 2) / (2 * np.pi) ** 0.5 - z * special.ndtr(-z))
            mean += move * rng.standard_normal()
        earnings.append(earned)
    sequential = problem.value + 1e-4 * problem.ddm().mean_rt()
    assert np.mean(earnings) - sequential > 4 * stats.sem(earnings)


def test_the_command_words_its_answer_from_the_paths_and_writes_its_report(tmp_path, monkeypatch):
    monkeypatch.setattr("beliefsim.scenarios.figures.drug_figures._MOST_PATHS", 5)
    result = command("--seed", 1, "--labs", 2, "--years", 8, "--workers", 1, "--out", tmp_path)
    assert result.exit_code == 0, result.output
    summary = pd.read_csv(tmp_path / "summary.csv", index_col="group")
    assert list(summary.index) == list(DESIGNS)
    assert summary[list(MEASURES)].notna().all(axis=None)
    np.testing.assert_allclose(summary.loss, -summary.net_benefit)
    means = pd.read_csv(tmp_path / "intervals.csv", index_col="group")
    more, less = (means.loc["obrien-fleming"] - means.loc["sequential"])[
        ["patients", "net_benefit"]
    ]
    answer = result.output.split("\n\n")[0].splitlines()
    assert len(answer) in (3, 4) and "one path" not in result.output
    assert f"enrol {more:.0f} more patients than sequential labs (" in answer[2]
    assert f"net {-less / 1e-4:.0f} patients' worth less (" in answer[2]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("<img") == 4 and "Never bought" not in page and "Precision" not in page


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--years 8 --answer-paths 1", "One path cannot rank the designs"),
        ("--years 8 --sites 1 --answer-paths 2", "obrien-fleming labs cannot keep up"),
        ("--years 0.01 --answer-paths 2", "Run for more years"),
        (
            "--years 4 --labs 2 --vary mutation=0,1 --replications 3",
            "With mutation 1 in place of 0",
        ),
    ],
)
def test_an_answer_claims_no_more_than_its_runs_show(words, said):
    result = command("--seed", 1, "--workers", 1, *words.split())
    answer = result.output.split("\n\n")[0]
    assert result.exit_code == 0 and said in answer and len(answer.splitlines()) <= 4


@pytest.mark.parametrize("mutation", [0, 0.1])
def test_a_replay_is_a_regression_on_the_trials_so_far(tmp_path, mutation):
    tables = analyse(data=written(tmp_path), mutation=mutation).tables
    evidence = tables["evidence"]
    assert list(evidence.trial) == ["first", "second", "third", "fourth", "=late"]
    years = evidence.time.to_numpy() - 1990
    prior = 140**2 + mutation**2 * np.minimum.outer(years, years)
    total = prior + np.diag(evidence.error**2)
    for k in range(1, 6):
        weights = np.linalg.solve(total[:k, :k], prior[k - 1, :k])
        variance = prior[k - 1, k - 1] - weights @ prior[k - 1, :k]
        expected = weights @ evidence.value[:k], variance**0.5
        assert tuple(evidence.loc[k - 1, ["mean", "sd"]]) == pytest.approx(expected)

    def likelihood(speed):
        cov = 140**2 + speed**2 * np.minimum.outer(years, years) + np.diag(evidence.error**2)
        return stats.multivariate_normal(cov=cov).logpdf(evidence.value)

    fit = tables["summary"].loc["best fit"]
    assert fit.log_likelihood == pytest.approx(likelihood(fit.mutation))
    assert fit.log_likelihood >= max(map(likelihood, np.linspace(0, 1, 100)))


def test_a_replay_tells_the_same_story_in_dates_and_other_units(tmp_path):
    usual = analyse(data=written(tmp_path), confidence=0.99)
    table = pd.read_csv(written(tmp_path))
    table = table.assign(year=table.year.map("{}-06-01".format), effect=table.effect * 1000)
    scaled = written(tmp_path, table.assign(se=table.se * 1000).to_csv(index=False))
    other = analyse(data=scaled, confidence=0.99)
    first, second = usual.tables["evidence"], other.tables["evidence"]
    np.testing.assert_allclose(second[["mean", "sd"]], first[["mean", "sd"]] * 1000, rtol=1e-3)
    assert "stopped testing in 1995, after 2 trials" in " ".join(usual.answer)
    assert "stopped testing in 1995-06-01, after 2 trials" in " ".join(other.answer)


def test_cheaper_trials_go_on_for_longer(tmp_path):
    def needed(cost):
        findings = analyse(data=written(tmp_path), mutation=0, trial_cost=cost)
        return findings.tables["summary"].trials_needed["fixed effect"]

    assert (needed(1), needed(1e-4)) == (1, 2)
    assert np.isnan(needed(1e-30))


def test_streptokinase_ends_at_the_pooled_estimate(data_file, tmp_path):
    columns = "--time", "year", "--value", "log_odds_ratio", "--error", "standard_error"
    data = data_file("streptokinase_trials.csv")
    result = command("--data", data, *columns, "--mutation", 0, "--out", tmp_path)
    assert result.exit_code == 0, result.output
    evidence, trials = pd.read_csv(tmp_path / "evidence.csv"), pd.read_csv(data)
    assert tuple(evidence[["mean", "sd"]].iloc[-1]) == pytest.approx((-0.2644, 0.0330), abs=5e-5)
    weights = trials.standard_error**-2
    z = (weights * trials.log_odds_ratio).cumsum() / weights.cumsum() ** 0.5
    stop = int((z < stats.norm.ppf(0.001)).argmax())
    assert f"in {trials.year[stop]}, after {stop + 1} trials" in result.output
    assert f"{32 - stop} trials came after" in result.output
    assert "-0.26 (-0.33 to -0.20)" in result.output and "trials_needed" in result.output


def test_the_trials_of_bcg_differ_but_do_not_drift(data_file, tmp_path):
    result = command("--data", data_file("bcg_trials.csv"), "--out", tmp_path)
    assert "no clear sign that the effect changes" in result.output
    assert pd.read_csv(tmp_path / "summary.csv").p_value.dropna().item() > 0.05


def test_random_effects_are_those_of_the_restricted_likelihood(tmp_path):
    rng = np.random.default_rng(3)
    errors = rng.uniform(0.05, 0.3, 20)
    values = rng.normal(-0.3, np.hypot(errors, 0.2))
    table = pd.DataFrame({"year": 1990 + np.arange(20), "effect": values, "se": errors})
    findings = analyse(data=written(tmp_path, table.to_csv(index=False)))
    variance = 0.0
    for _ in range(200):  # the textbook iteration
        weights = 1 / (errors**2 + variance)
        mean = np.average(values, weights=weights)
        variance = np.average((values - mean) ** 2 - errors**2, weights=weights**2)
        variance += 1 / weights.sum()
    row = findings.tables["summary"].loc["random effects"]
    expected = variance**0.5, mean, weights.sum() ** -0.5
    assert (row.heterogeneity, row["mean"], row.sd) == pytest.approx(expected, rel=1e-3)
    assert findings.tables["evidence"].sd.iloc[-1] == row.sd
    assert "assumes random effects" in " ".join(findings.method)


def test_an_effect_that_drifts_is_followed(tmp_path):
    rows = [f"{1990 + k},{0.5 - k / 20 + (-1) ** k / 20},0.1" for k in range(20)]
    findings = analyse(data=written(tmp_path, "\n".join(["year,effect,se", *rows])))
    assert "The effect does not keep still" in findings.answer[-1]
    assert findings.tables["evidence"]["mean"].iloc[-1] == pytest.approx(-0.45, abs=0.1)


@pytest.mark.parametrize("rows", ["1990,1,1", "1990,1,1\n1995,9,1", "1990,1,1\n1990,5,1\n1990,9,1"])
def test_too_few_trials_or_years_give_no_test(tmp_path, rows):
    findings = analyse(data=written(tmp_path, f"year,effect,se\n{rows}"))
    assert findings.tables["summary"].p_value.isna().all()


def test_rows_left_out_are_in_the_report(tmp_path):
    result = command(
        "--data", written(tmp_path, TRIALS + "fifth,2005,,\n"), "--out", tmp_path / "o"
    )
    note = "trials.csv: left out 1 row with no effect (line 7)."
    assert note in result.output
    assert note in (tmp_path / "o" / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        (TRIALS.replace("0.25", "0"), [], "line 5, se: '0'"),
        (TRIALS.replace("se\n", "width\n"), [], "--error"),
        (TRIALS, ["--value", "efect"], "Did you mean 'effect'"),
        (TRIALS, ["--value", "se"], "three different columns"),
        (TRIALS, ["--mutation", -1], "mutation must be"),
        (TRIALS, ["--confidence", 99], "confidence must be"),
        (TRIALS, ["--sites", 2], "does not apply to --data"),
        (None, ["--sites", 0], "sites must be at least 1"),
        (None, ["--cost", "nan"], "cost must be positive"),
        (None, ["--years", 1e8], "the limit is"),
    ],
)
def test_bad_input_gets_a_plain_message(tmp_path, text, words, message):
    result = command(*(["--data", written(tmp_path, text)] if text else []), *words)
    assert isinstance(result.exception, SystemExit)
    assert message in result.output
