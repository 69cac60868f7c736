"""Parameters by trial, spreads of start and delay, guesses, windows, deadlines and quantiles."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from beliefsim.agents.ddm import DDM, UncertainDifference, exponential_boundary, fit

SIDES = np.array([[1], [0]])
OPTIMAL = UncertainDifference(cost=0.3, sigma0=2, alpha=2**-0.5)
BOUNDARIES = {"constant": 1.0, "falling": lambda t: 1 / (1 + 2 * t), "optimal": OPTIMAL.boundary}
each_boundary = pytest.mark.parametrize("boundary", BOUNDARIES.values(), ids=BOUNDARIES)
FLIPS = {"guess": 0.08, "guess_window": (0.1, 0.3), "lapse": 0.05, "lapse_window": 3}


def mean_over(low, high, panels):
    """Points and weights for a mean from `low` to `high`."""
    x, weights = np.polynomial.legendre.leggauss(6)
    shares = (np.arange(panels)[:, None] + (x + 1) / 2).ravel() / panels
    return low + (high - low) * shares, np.tile(weights, panels) / 2 / panels


def brightness(data_file, person):
    """One person's trials under accuracy instructions, and the class of each one's strength."""
    rows = pd.read_csv(data_file("rr98.csv"))
    rows = rows[(rows.id == person) & (rows.instruction == "accuracy") & ~rows.outlier]
    return rows, np.searchsorted([10.5, 13.5, 16.5, 19.5], rows.strength)


def test_all_three_spreads_give_the_reference_densities():
    expected = [
        [0.32040798, 1.58571751, 0.38957487, 0.03300872],
        [0.01494316, 0.22952642, 0.12104924, 0.01432236],
    ]
    spreads = {"drift_sd": 0.7, "start_range": 0.3, "delay_range": 0.2}
    ours = DDM(0.8, drift=1, start=0.1, delay=0.3, **spreads)
    theirs = DDM.from_ratcliff(a=0.16, v=0.1, t0=0.3, z=0.5625, sv=0.07, sz=0.03, st0=0.2, s=0.1)
    for model in (ours, theirs):
        np.testing.assert_allclose(model.pdf([0.3, 0.5, 1, 2], SIDES), expected, atol=3e-7)


@pytest.mark.parametrize(
    ("person", "terms", "drifts", "expected"),
    [
        (
            "jf",
            (0.989686, -0.022920, 0.208362, 0.496082, 0.220659),
            (-2.386526, -1.522465, -0.018173, 1.220188, 2.070635),
            1300.8387,
        ),
        (
            "nh",
            (0.921258, 0.034752, 0.546616, 1.000965, 0.226674),
            (-3.798787, -2.353345, -0.620292, 1.664517, 3.377582),
            -245.1661,
        ),
    ],
)
def test_published_fits_have_their_likelihoods(data_file, person, terms, drifts, expected):
    rows, classes = brightness(data_file, person)
    drift = np.take(drifts, classes)
    named = zip(("boundary", "start", "start_range", "drift_sd", "delay"), terms, strict=True)
    logs = DDM(drift=drift, **dict(named)).logpdf(rows.rt, rows.response == "light")
    assert -logs.sum() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("person", "published"), [("jf", 1300.8387), ("nh", -245.1661)])
def test_a_fit_from_bounds_alone_does_as_well_as_the_published_one(data_file, person, published):
    rows, classes = brightness(data_file, person)

    def build(a, z, sz, sv, t0, **drifts):
        return DDM.from_ratcliff(a, np.take([*drifts.values()], classes), t0, z, sv, sz)

    bounds = {"a": (0.5, 3), "z": (0.3, 0.7), "sz": (0, 0.8), "sv": (0, 2), "t0": (0.1, 0.3)}
    bounds |= {f"v{k}": (-5, 5) for k in range(5)}
    assert -fit(build, rows.rt, rows.response == "light", bounds).log_likelihood < published + 1e-3


@each_boundary
@pytest.mark.parametrize(
    ("drift", "start", "width"),
    [(1, 0, 0.1), (0, 0.1, 0.7), (-3, 0.3, 1.2), (15, 0, 1), (3, 0, 0.4)],
)
def test_a_range_of_starts_is_the_mean_over_them(boundary, drift, start, width):
    height = boundary(0) if callable(boundary) else 1
    start, width, t = start * height, width * height, np.geomspace(3e-4, 3, 60)
    starts, weights = mean_over(start - width / 2, start + width / 2, 12)
    exact = DDM(boundary, drift=drift, start=starts).pdf(t[:, None], SIDES[..., None]) @ weights
    density = DDM(boundary, drift=drift, start=start, start_range=width).pdf(t, SIDES)
    assert abs(density - exact).max() < 1e-6 * exact.max()


def test_a_range_of_starts_may_touch_the_boundary():
    model = DDM(1, start=0.5, start_range=1)
    assert (model.probability(1), model.mean_rt()) == pytest.approx((0.75, 2 / 3))


@each_boundary
@pytest.mark.parametrize(("drift", "start", "width"), [(1, 0, 0.3), (-9, 0.3, 0.1), (0, 0.4, 1.2)])
def test_a_range_of_delays_is_the_mean_over_them(boundary, drift, start, width):
    t, options = np.linspace(0, 3, 61), {"drift": drift, "start": start}
    delays, weights = mean_over(0.6 - width / 2, 0.6 + width / 2, 600)
    exact = DDM(boundary, delay=delays, **options).pdf(t[:, None], SIDES[..., None]) @ weights
    density = DDM(boundary, delay=0.6, delay_range=width, **options).pdf(t, SIDES)
    assert abs(density - exact).max() < 1e-6 * exact.max()


def test_a_range_of_delays_spreads_decisions_that_end_all_at_once():
    assert DDM(1, start=2, delay=0.3, delay_range=0.2).pdf([0.1, 0.35], 1) == pytest.approx([0, 5])
    forced = DDM(lambda t: 50 if t < 2 else 0, delay=0.3, delay_range=0.2, deadline=2.3)
    assert (forced.pdf(2.25, 0), forced.omission_probability()) == pytest.approx((2.5, 0.5))


@each_boundary
def test_every_trial_has_the_law_of_its_own_parameters(boundary):
    own = {
        "drift": [1, -0.5, 2, 1],
        "drift_sd": [0, 0.5, 1, 0],
        "noise": [1, 1.4, 0.8, 1],
        "start": [0, -0.2, 0.1, 0.3],
        "start_range": [0.2, 0, 0.3, 0],
        "delay": [0.2, 0.3, 0.4, 0.2],
        "delay_range": [0.1, 0, 0.3, 0.1],
    } | ({} if callable(boundary) else {"boundary": [1, 0.7, 1.5, 1]})
    shared = {"boundary": boundary, "window": (0.25, 4), "deadline": 2, **FLIPS}

    def answers(model, rt, choice):
        times = model.mean_rt(choice), model.quantile(0.3, choice)
        return model.pdf(rt, choice), model.cdf(rt, choice), model.omission_probability(), *times

    rt, choice = [0.5, 0.9, 1.4, 0.3], [1, 0, 1, 1]
    together = np.transpose(answers(DDM(**shared | own), rt, choice))
    for k in range(4):
        alone = DDM(**shared | {name: values[k] for name, values in own.items()})
        assert together[k] == pytest.approx(answers(alone, rt[k], choice[k]), rel=2e-6)


@each_boundary
@pytest.mark.parametrize("width", [0, 0.3])
def test_windows_deadlines_and_guesses_follow_their_definitions(boundary, width):
    options = {"drift": 0.7, "start": 0.1, "delay": 0.3, "delay_range": width}
    plain = DDM(boundary, **options)

    def density(t, side):
        return 0.87 * plain.pdf(t, side) + (0.1 <= t <= 0.3) * 0.2 + 0.05 / 6

    def integral(low, high, side, power=0):
        t, weights = mean_over(low, high, round((high - low) / 0.0125))
        return (high - low) * weights @ [x**power * density(x, side) for x in t]

    masses = np.array([integral(0.2, 0.9, side) for side in (0, 1)])
    trimmed = DDM(boundary, window=(0.2, 0.9), **options, **FLIPS)
    assert trimmed.probability([0, 1]) == pytest.approx(masses / masses.sum())
    assert trimmed.window_probability() == pytest.approx(masses.sum())
    expected = [0, density(0.25, 1) / masses.sum(), 0]
    assert trimmed.pdf([0.15, 0.25, 1], 1) == pytest.approx(expected)
    assert trimmed.mean_rt(0) == pytest.approx(integral(0.2, 0.9, 0, 1) / masses[0])

    hurried = DDM(boundary, window=(0.2, math.inf), deadline=0.9, **options, **FLIPS)
    kept = 1 - integral(0, 0.2, 0) - integral(0, 0.2, 1)
    expected = [density(0.5, 1) / kept, 1 - masses.sum() / kept, 0]
    assert hurried.pdf([0.5, math.nan, 1], [1, math.nan, 1]) == pytest.approx(expected)
    assert hurried.cdf(math.inf, 1) == pytest.approx(masses[1] / kept)


@given(st.floats(-6, 6), st.floats(0, 0.6), st.floats(0, 0.5), st.floats(0.55, 5), st.booleans())
def test_masses_with_omissions_sum_to_one(drift, width, low, deadline, falling):
    model = DDM(
        exponential_boundary(1.2, 1) if falling else 1,
        drift=drift,
        start_range=width,
        delay=0.3,
        delay_range=width,
        window=(low, 3),
        deadline=deadline,
        **FLIPS,
    )
    total = model.probability([0, 1]).sum() + model.omission_probability()
    assert total == pytest.approx(1, abs=1e-7)


def test_many_drifts_are_conditioned_on_a_window_as_each_is_alone():
    drifts, options = np.linspace(-4, 3, 300), {"delay": 0.2, "window": (0.4, 1.5)}
    alone = [DDM(1, drift=drift, **options).pdf(0.8, 1) for drift in drifts[::23]]
    assert DDM(1, drift=drifts, **options).pdf(0.8, 1)[::23] == pytest.approx(alone, rel=1e-7)


def test_rare_omissions_and_windows_keep_their_logarithms():
    # Late on, only the slowest mode is left: 4/π·exp(−π²t/8) of the trials are still running.
    late = DDM(1, deadline=1000).logpdf(math.nan, math.nan)
    assert late == pytest.approx(math.log(4 / math.pi) - 125 * math.pi**2)
    assert DDM(1, window=(1000, math.inf)).mean_rt() == pytest.approx(1000 + 8 / math.pi**2)
    rare = DDM(2, drift=800)
    assert rare.quantile(0.2, 0) == pytest.approx(rare.quantile(0.2, 1))


@each_boundary
@pytest.mark.parametrize("options", [{}, {"window": (0.2, 2), "delay_range": 0.2, **FLIPS}])
def test_quantiles_invert_the_distribution_of_each_choice(boundary, options):
    model, q = DDM(boundary, drift=1, delay=0.3, **options), np.array([1e-4, 0.1, 0.5, 0.999])
    shares = model.cdf(model.quantile(q, SIDES), SIDES) / model.probability(SIDES)
    np.testing.assert_allclose(shares, [q, q], atol=1e-7)


def test_quantiles_of_sudden_choices_are_their_time_and_of_impossible_ones_nan():
    times = DDM(1, start=1, delay=0.3).quantile(0.5, [1, 0])
    assert times[0] == pytest.approx(0.3) and math.isnan(times[1])


def test_a_drift_of_known_sign_is_the_mean_over_that_half_of_its_spread():
    def weighted(drift):
        return math.exp(-((drift - 0.5) ** 2) / 8) * np.array([DDM(1, drift=drift).pdf(0.6, 1), 1])

    density, mass = (quad(lambda d, k=k: weighted(d)[k], -15, 0)[0] for k in (0, 1))
    assert DDM(1, drift=0.5, drift_sd=2, drift_sign=-1).pdf(0.6, 1) == pytest.approx(density / mass)
    scored = UncertainDifference(0.05).ddm(drift_sign=1)
    assert (scored.probability(1), scored.mean_rt(1)) == pytest.approx(
        (0.828901, 1.41996), abs=1e-5
    )


def test_a_problems_deadline_forces_a_choice_and_omits_nothing():
    model = UncertainDifference(0.05, deadline=1).ddm(0.5, delay=0.3)
    assert model.deadline is None and model.probability([0, 1]).sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("half_life", [0.05, 1, 1e4])
def test_the_exponential_boundary_is_that_function(half_life):
    t, options = np.linspace(0.02, 3, 50), {"drift": 1, "noise": 1.5, "start": 0.2}
    exact = DDM(lambda t: 2 * 0.5 ** (t / half_life), **options).pdf(t, SIDES)
    density = DDM(exponential_boundary(2, half_life, 1.5), **options).pdf(t, SIDES)
    assert abs(density - exact).max() < 1e-6 * exact.max()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DDM(1, start=0.5, start_range=1.2), "start_range reaches past the boundary:"),
        (lambda: DDM([2, 1], start_range=3), "start_range reaches past the boundary in trial 1"),
        (lambda: OPTIMAL.ddm(1, start_range=9), "start_range reaches past"),
        (lambda: DDM(1, delay=0.1, delay_range=0.3), "delay_range reaches below zero"),
        (lambda: DDM.from_ratcliff(1, 1, 0.3, sz=1.1), "start_range reaches past.* is sz"),
        (lambda: DDM.from_ratcliff(1, 1, 0.3, z=1.5), "z must be from 0 to 1"),
        (lambda: DDM(1, drift=[1, 2], delay=[0, 1, 2]), "drift has 2, delay has 3"),
        (lambda: DDM(1, noise=[1, 2]).pdf([1, 2, 3], 1), r"rt \(3,\), choice \(\), noise \(2,\)"),
        (lambda: DDM(1).logpdf([1, 1], [1, 2]), "choice must be 1 .* item 1 is 2"),
        (lambda: DDM(1, guess=0.1), "needs a guess_window"),
        (lambda: DDM(1, **FLIPS | {"guess": 0.99}), "guess and lapse must sum"),
        (lambda: DDM(1, window=(2, 1)), r"window must be \(low, high\)"),
        (lambda: DDM(1, window=(2, 3), deadline=1), "deadline=1.0 must be after"),
        (lambda: DDM(1, delay=1, window=(0, 0.5)).pdf(0.2, 1), "No response can fall within"),
        (lambda: DDM(1, window=(50, 60)).sample(10, seed=1), "too few to draw"),
        (lambda: DDM(1).logpdf(math.nan, math.nan), "needs a model with a deadline"),
        (lambda: DDM(1, deadline=1).logpdf(0.5, math.nan), "choice must be 1"),
        (lambda: DDM(1, drift_sign=1), "needs a drift_sd"),
        (lambda: DDM(1).quantile(50, 1), "q must be above 0 and below 1"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
