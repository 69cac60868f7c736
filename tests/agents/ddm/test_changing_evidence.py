"""Stages and leak, against published values and the Fokker–Planck equation."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import chebyshev
from scipy.linalg import expm
from scipy.stats import kstest, norm

from beliefsim.agents.ddm import DDM, CertainDifference, Stages

SIDES = np.array([[1], [0]])
STAGES = Stages([1.5, -1, 0.5], [0.3, 0.8])


def by_collocation(drifts, ends, leak, start, times, n=130):
    """Both densities between walls at ±1, by matrix exponentials on Chebyshev points."""
    x = chebyshev.chebpts2(n)
    first = chebyshev.chebval(x, chebyshev.chebder(np.eye(n))).T
    first = first @ np.linalg.inv(chebyshev.chebvander(x, n - 1))
    t = 0.004  # until then the evidence is free, and so normal
    kept = -math.expm1(-leak * t) / leak if leak else t
    variance = kept * (1 - leak * kept / 2)
    p = norm.pdf(x[1:-1], start + (drifts[0] - leak * start) * kept, math.sqrt(variance))
    found = {}
    for later in np.union1d(times, ends):
        drift = drifts[np.searchsorted(ends, later)]
        generator = first @ (first / 2 - np.diag(drift - leak * x))
        p, t = expm(generator[1:-1, 1:-1] * (later - t)) @ p, later
        found[later] = -first[-1, 1:-1] @ p / 2, first[0, 1:-1] @ p / 2
    return np.transpose([found[t] for t in times])


def test_stages_have_their_reference_densities():
    expected = [
        [1.31025049, 0.27858169, 0.20761823, 0.08162300],
        [0.06523353, 0.40592007, 0.16915990, 0.03060770],
    ]
    found = DDM(1, drift=STAGES).pdf([0.2, 0.5, 1, 2], SIDES)
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_a_leak_has_its_reference_densities():
    expected = [
        [0.35327931, 0.50006414, 0.36938248, 0.17935166],
        [0.05485926, 0.06233139, 0.04143319, 0.01978724],
    ]
    found = DDM(1, drift=0.8, leak=2).pdf([0.2, 0.5, 1, 2], SIDES)
    np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("drifts", "ends", "start"),
    [
        ([2, -3, 4, -1], [0.1, 0.102, 0.4], 0.3),
        ([0, 12, -12], [0.05, 0.12], -0.4),
        ([0.2, -0.5, 1], [2.5, 2.50001], 0),
        ([0, 1], [14], 0),
    ],
)
def test_stages_follow_the_fokker_planck_equation_just_after_each_change(drifts, ends, start):
    t = np.sort(np.add.outer(ends, [0, 1e-4, 0.003, 0.04, 0.3]), axis=None)
    exact = by_collocation(drifts, ends, 0, start, t)
    density = DDM(1, drift=Stages(drifts, ends), start=start).pdf(t, SIDES)
    assert abs(density - exact).max() < 1e-6 * exact.max()


@pytest.mark.parametrize(
    ("drift", "leak", "start"),
    [(0, 6, 0), (1, -3, 0.4), (-6, 4, 0.5), (15, 2, -0.3), (3, -15, 0.1), (18, 18, 0), (28, -4, 0)],
)
def test_a_leak_follows_the_fokker_planck_equation(drift, leak, start):
    t = np.geomspace(0.008, 2, 24)
    exact = by_collocation([drift], [], leak, start, t)
    density = DDM(1, drift=drift, leak=leak, start=start).pdf(t, SIDES)
    assert abs(density - exact).max() < 1e-6 * exact.max()


@pytest.mark.parametrize(("drift", "start"), [(1, 0), (-8, 0.9), (15, -0.3), (0, 0.999)])
def test_equal_stages_and_a_tiny_leak_give_the_plain_model_even_in_its_tails(drift, start):
    t, options = np.geomspace(1e-7, 100, 300), {"start": start}
    plain = DDM(1, drift=drift, **options).logpdf(t, SIDES)
    staged = DDM(1, drift=Stages([drift] * 5, [0.01, 0.02, 0.5, 20]), **options)
    for model in (staged, DDM(1, drift=drift, leak=1e-10, **options)):
        logs = model.logpdf(t, SIDES)
        assert abs(np.exp(logs) - np.exp(plain)).max() < 1e-6 * np.exp(plain).max()
        np.testing.assert_allclose(logs, plain, rtol=1e-2, atol=1e-3)


@given(
    st.lists(st.tuples(st.floats(-8, 8), st.floats(0, 1)), min_size=1, max_size=4),
    st.floats(-0.9, 0.9),
    st.floats(0, 2),
)
def test_masses_sum_to_one_under_any_stages(stages, start, spread):
    drifts, lengths = zip(*stages, strict=True)
    model = DDM(1, drift=Stages(drifts, np.cumsum(lengths[1:])), start=start, drift_sd=spread)
    assert model.probability([0, 1]).sum() == pytest.approx(1, abs=1e-6)


def chance_by_the_scale_function(drift, leak, start):
    x, weights = np.polynomial.legendre.leggauss(60)

    def scale(end):
        z = (x + 1) / 2 * (end + 1) - 1
        return (end + 1) * weights @ np.exp(leak * z * z - 2 * drift * z)

    return scale(start) / scale(1)


@given(st.floats(-12, 12), st.floats(-10, 10), st.floats(-0.98, 0.98))
def test_with_any_leak_the_chance_of_each_choice_follows_the_scale_function(drift, leak, start):
    upper = chance_by_the_scale_function(drift, leak, start)
    model = DDM(1, drift=drift, leak=leak, start=start)
    push = abs(drift) - drift * start
    allowed = 1e-6 if push < 10 else 1e-5 if push < 20 else 1e-4  # the manual's limits
    assert model.probability([1, 0]) == pytest.approx([upper, 1 - upper], abs=allowed)


def test_a_strong_drift_from_the_far_wall_keeps_its_digits():
    upper = chance_by_the_scale_function(12, 5, -0.875)
    model = DDM(1, drift=12, leak=5, start=-0.875)
    assert model.probability(1) == pytest.approx(upper, abs=1e-6)


def test_a_drift_too_strong_for_a_leaks_density_is_named():
    with pytest.raises(ValueError, match="too small, beside this drift, for a leak"):
        DDM(1, drift=-29, leak=12.5, start=0.81).probability(1)


def test_a_spread_of_drifts_is_added_to_every_stage():
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    shifted = Stages(np.add.outer(0.8 * nodes, [1.5, -1, 0.5]), [0.3, 0.8])
    t = np.array([0.2, 0.5, 1.5])
    average = DDM(1, drift=shifted).pdf(t[:, None], 0) @ weights / weights.sum()
    assert DDM(1, drift=STAGES, drift_sd=0.8).pdf(t, 0) == pytest.approx(average)


def test_each_trial_has_its_own_stages_and_units():
    drifts, ends = [[1, -2], [0.5], [3, 0, -1]], [[0.2], [], [0.1, 0.9]]
    heights, noises, rt, choice = [1, 0.6, 2], [1, 0.5, 1.5], [0.7, 1.1, 1.3], [0, 1, 1]
    stages = Stages(pd.Series(drifts, index=[7, 8, 9]), ends)
    together = DDM(heights, drift=stages, noise=noises)
    for k, (b, noise) in enumerate(zip(heights, noises, strict=True)):
        unit = (b / noise) ** 2
        natural = Stages(np.multiply(drifts[k], unit / b), np.divide(ends[k], unit))
        alone = DDM(1, drift=natural)
        assert together.pdf(rt, choice)[k] == pytest.approx(
            alone.pdf(rt[k] / unit, choice[k]) / unit
        )
        assert together.mean_rt()[k] == pytest.approx(alone.mean_rt() * unit)


def test_walds_boundary_counts_as_constant():
    wald = CertainDifference(0.05, 1)
    plain = DDM(float(wald.boundary(0)), drift=STAGES, noise=wald.noise)
    assert wald.ddm(STAGES).pdf(1, 1) == pytest.approx(plain.pdf(1, 1))


@pytest.mark.parametrize(("drift", "leak"), [(Stages([2, -3], [0.01]), 0), (2, 30), (2, -20)])
def test_paths_have_normal_steps_and_end_on_the_boundary(drift, leak):
    paths = DDM(0.3, drift=drift, leak=leak, start=0.1).paths(6, seed=1, points=400)
    t, z = (paths[name].to_numpy().reshape(6, -1) for name in ("time", "evidence"))
    assert z[:, 0] == pytest.approx(0.1) and abs(z[:, -1]) == pytest.approx(0.3)
    assert abs(z[:, :-1]).max() < 0.3 and np.diff(t).min() > 0
    pull = drift - leak * z if leak else np.where(t < 0.01, 2, -3)
    shocks = (np.diff(z) - pull[:, :-1] * np.diff(t)) / np.sqrt(np.diff(t))
    assert kstest(shocks[:, :-1].ravel(), "norm").pvalue > 0.001


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Stages([1, 2, 3], [0.8, 0.3]), r"ends of Stages must be .* in order.*0.8, 0.3"),
        (lambda: Stages([[1], [1, 2]], [[], [-1]]), "ends of Stages .* in trial 1"),
        (lambda: Stages([1, 2], [0.3, 0.8]), "one end fewer than drifts"),
        (lambda: Stages([1, math.nan], [1]), "drifts of Stages must be finite"),
        (lambda: Stages([[1], [2], [3]], [[], []]), "same trials, but are for 3 and 2"),
        (lambda: DDM([1, 2, 3], drift=Stages([[1], [2]], [])), "boundary has 3, drift has 2"),
        (lambda: DDM(lambda t: 1 / (1 + t), drift=STAGES), "Stages needs a constant boundary"),
        (lambda: DDM(lambda t: 1 / (1 + t), leak=1), "leak needs a constant boundary"),
        (lambda: DDM(1, drift=STAGES, leak=1), "leak cannot be combined with Stages"),
        (lambda: DDM(1, drift_sd=1, leak=1), "leak cannot be combined with drift_sd"),
        (lambda: DDM(1, drift=100, leak=1).pdf(1, 1), "noise is too small"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
