import math
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from beliefsim.agents.ddm import DDM, UncertainDifference
from beliefsim.environments import DataWarning
from beliefsim.scenarios import cli
from beliefsim.scenarios.choice import build
from beliefsim.scenarios.choice_trials import read_trials
from beliefsim.scenarios.figures import stopping_figures
from beliefsim.scenarios.models.choice_rules import expectations, rules_for

AGENT = UncertainDifference(cost=0.1, sigma0=1, alpha=0.8)
RESPONDING = {"delay": 0.3, "lapse": 0.03, "lapse_window": 8}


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
    summary = pd.read_csv("out/intervals.csv", index_col="group")
    assert output.startswith(f"The optimal rule earns most, at {summary.payoff['optimal']:.3g} a")
    assert "less accurate under the optimal" in output.splitlines()[2]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--deciders 50 --answer-paths 1", "One path cannot rank the rules"),
        ("--deciders 1 --trials 1 --answer-paths 3", "No rule stands out"),
        ("--deciders 50 --stakes 0.2 --answer-paths 3", "since values vary 0.2 times as widely"),
        ("--deciders 50 --vary cost=0.05,0.2 --replications 3", "With cost 0.2 in place of 0.05"),
    ],
)
def test_an_answer_claims_no_more_than_its_runs_show(words, said):
    answer = run(f"choice --seed 1 --workers 1 {words}").split("\n\n")[0]
    assert said in answer and len(answer.splitlines()) == 4


@pytest.mark.parametrize("options", [{}, {"cost": 0.001}, {"cost": 1, "trials": 1}, {"alpha": 5}])
def test_the_timeline_has_enough_intervals_to_watch(options):
    timeline = build(1, deciders=500, **options).run().timeline
    assert 25 < timeline.time.nunique() < 200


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


def test_a_deadline_reads_alike_with_its_rows_blank_removed_or_piled_up():
    rows = DDM(1, deadline=1.5).sample(200, seed=1)[["rt", "choice"]].assign(trial=range(200))
    removed = read_trials(saved(rows.dropna())).rows.to_numpy()
    for kept in (rows, rows.fillna({"rt": 1.5}), rows.fillna({"rt": 1.5, "choice": 0})):
        with pytest.warns(DataWarning, match=f"left out {rows.rt.isna().sum()} rows"):
            np.testing.assert_array_equal(read_trials(saved(kept)).rows, removed)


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
        (lambda t: t, "--pool", "--pool needs --by"),
        (lambda t: t.assign(s=1), "--by s --pool", "--pool needs two values of s"),
        (lambda t: t, "--correct a", "--correct must name a column of 1 and 0"),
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


def test_snack_choices_are_drawn_in_figure_1(data_file):
    data = data_file("krajbich2010_trials.csv")
    seen = stopping_figures.observed_gaps(
        read_trials(data, left="left_rating", right="right_rating")
    )
    assert stats.pearsonr(seen.left, seen.gap).statistic < -0.8
    assert "fudenberg-figure-1.png" in run(f"figures --data '{data}'")
