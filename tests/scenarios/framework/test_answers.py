"""What an answer may claim: intervals against SciPy's, and null cases against their level."""

import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from beliefsim.agents import MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.scenarios import Comparison, Estimate, Outcome, Paths
from beliefsim.scenarios.framework.answers import explain
from beliefsim.simulator import Simulation, sweep


def outcome_of(losses):
    """From a row for each path and a column for each group."""
    table = pd.DataFrame(losses).rename(columns="g{}".format)
    runs = table.rename_axis(index="replication", columns="group").stack().reset_index(name="loss")
    return Outcome(None, None, {}, SimpleNamespace(runs=runs, parameters=[], measures=["loss"]))


def at_most(level, trials):
    return stats.binom(trials, level).ppf(0.999)


def test_a_gap_has_the_paired_t_interval_widened_for_all_pairs():
    losses = np.random.default_rng(1).lognormal(size=(12, 4))
    gap = outcome_of(losses).compare("loss", "g2", "g0").gap
    expected = stats.ttest_rel(losses[:, 2], losses[:, 0]).confidence_interval(1 - 0.05 / 6)
    assert (gap.low, gap.high) == pytest.approx(tuple(expected))


def test_the_ends_of_a_share_are_those_that_a_t_test_just_rejects():
    rng = np.random.default_rng(1)
    base = rng.lognormal(0, 0.3, 10)
    own = base * rng.lognormal(0.2, 0.1, 10)
    share = Comparison.of(own, base).share
    assert share.value == pytest.approx(own.sum() / base.sum() - 1)
    for end in share.low, share.high:
        assert stats.ttest_rel(own, (1 + end) * base).pvalue == pytest.approx(0.05)


@pytest.mark.parametrize(("groups", "paths"), [(2, 20), (4, 5), (8, 20)])
def test_like_groups_are_seldom_told_apart(groups, paths):
    rng, trials = np.random.default_rng(groups), 100
    draws = rng.lognormal(0, 0.5, (trials, paths, 1)) * rng.lognormal(
        0, 0.2, (trials, paths, groups)
    )
    ranked = sum(len(outcome_of(each).best("loss", lowest=True)) < groups for each in draws)
    assert ranked <= at_most(0.05, trials)


def learners(seed, costs):
    sim = Simulation(Environment(BrownianMotion()), seed, until=8)
    for name, cost in zip("abcd", costs, strict=False):
        sim.add(MyopicAgent(cost=cost), n=5, name=name)
    return sim


def answer(seed, costs, paths=8):
    study = sweep(learners, [{"costs": costs}], replications=paths, seed=seed, workers=1)
    sim = learners(seed, costs)
    return explain(Outcome(sim, sim.run(), {}, study)).answer


def test_simulated_like_groups_are_seldom_ranked_and_unlike_ones_are():
    firsts = [answer(seed, (1, 1, 1, 1))[0] for seed in range(30)]
    assert sum(not first.startswith("No group stands out") for first in firsts) <= at_most(0.05, 30)
    assert answer(1, (1, 0.01, 1))[0].startswith("The mean loss is lowest for b,")
    tie = answer(1, (0.01, 1, 0.01))[0]
    assert tie.startswith(
        ("The mean loss is lowest for a or c", "The mean loss is lowest for c or a")
    )


def test_one_path_ranks_nothing():
    sentences = answer(1, (1, 0.01), paths=1)
    assert sentences[0].startswith("One path cannot rank")
    assert not any("lowest" in sentence or "highest" in sentence for sentence in sentences)


@pytest.mark.parametrize(
    ("own", "base", "unit", "words"),
    [
        ([2, 2, 2], [1, 1, 1], None, "100 % more than b"),
        ([0.1 + 0.2] * 3, [0.3] * 3, None, "no more and no less than b"),
        ([1], [2], None, "50 % less than b on this one path"),
        ([-1.1, -1.2, -1.3], [-2, -2, -2], None, "0.80 more than b (0.55 to 1.05)"),
        ([0.51, 0.52, 0.53], [0.6] * 3, "points", "8.0 points less than b (5.5 to 10.5)"),
        ([math.nan] * 3, [1, 2, 3], None, "an unknown amount more or less than b"),
    ],
)
def test_the_words_of_a_comparison(own, base, unit, words):
    assert Comparison.of(own, base).than("b", unit=unit) == words


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.floats(1e-6, 1e6), st.floats(1e-4, 0.999))
def test_an_interval_that_leaves_out_zero_is_never_rounded_to_it(value, share):
    words = Estimate(value, value * (1 - share), value * (1 + share)).words()
    numbers = [float(n) for n in words.translate({40: "", 41: "", 44: ""}).split() if n != "to"]
    assert min(numbers) > 0
    assert numbers[0] == pytest.approx(value, rel=0.06)


def test_a_costly_model_gets_fewer_paths_and_never_two_to_four():
    counts = [Paths.affordable(seconds).count for seconds in np.geomspace(1e-3, 100, 200)]
    assert counts == sorted(counts, reverse=True)
    assert set(counts) == {1, *range(5, 21)}
