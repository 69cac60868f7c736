import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad, solve_ivp
from scipy.special import logsumexp
from scipy.stats import invgauss, norm

from beliefsim.agents.ddm import DDM

SIDES = np.array([[1], [0]])


def classical(t, b, drift, noise, start):
    """The log-density at the upper boundary: by images early on, and by sines later (Feller)."""
    width, gap, drift = 2 * b / noise, (b - start) / noise, drift / noise
    t, k = t[:, None], np.arange(1, 30)
    images = gap + 2 * width * np.arange(-12, 13)
    early = logsumexp(-(images**2) / (2 * t), b=images / np.sqrt(2 * np.pi * t**3), axis=1)
    sines = np.pi * k * np.sin(np.pi * k * gap / width) / width**2
    late = logsumexp(-((np.pi * k / width) ** 2) * t / 2, b=sines, axis=1)
    t = t[:, 0]
    return np.where(t < width**2 / 2, early, late) + drift * gap - drift**2 * t / 2


def by_pde(boundary, slope, drift, start, times):
    """Both densities from the Fokker–Planck equation in x / b(t), by Chebyshev collocation."""
    chebyshev, n = np.polynomial.chebyshev, 110
    x = chebyshev.chebpts2(n)
    first = chebyshev.chebval(x, chebyshev.chebder(np.eye(n))).T
    first = first @ np.linalg.inv(chebyshev.chebvander(x, n - 1))
    second = first @ first

    def matrix(t, _=None):
        b = boundary(t)
        return (second / (2 * b * b) + (x * slope(t) - drift)[:, None] / b * first)[1:-1, 1:-1]

    early = 0.008
    free = norm.pdf(x[1:-1] * boundary(early), start + drift * early, math.sqrt(early))
    span, accuracy = (early, times[-1]), {"rtol": 1e-9, "atol": 1e-10}
    p = solve_ivp(lambda t, p: matrix(t) @ p, span, free, "BDF", times, jac=matrix, **accuracy).y
    return np.array([-first[-1, 1:-1] @ p, first[0, 1:-1] @ p]) / (2 * boundary(times))


@pytest.mark.parametrize(
    ("b", "drift", "noise", "start"),
    [
        (1, 0, 1, 0),
        (1, 1, 1, 0.4),
        (1, 20, 1, 0),
        (1, -20, 1, 0.9),
        (1, 20, 0.1, 0),
        (1, 1, 10, -0.5),
        (1, -1, 1, 0.9999),
        (30, 0.03, 1, 0),
    ],
)
def test_constant_boundaries_match_the_classical_series(b, drift, noise, start):
    t = (b / noise) ** 2 * np.geomspace(1e-10, 60, 4000)
    exact = np.exp([classical(t, b, sign * drift, noise, sign * start) for sign in (1, -1)])
    density = DDM(b, drift=drift, noise=noise, start=start).pdf(t, SIDES)
    assert abs(density - exact).max() < 1e-7 * exact.max()


@pytest.mark.parametrize("start", [0, 0.7, -0.999])
def test_log_density_is_right_in_both_far_tails(start):
    t = np.geomspace(1e-6, 1e6, 300)
    log = DDM(1, drift=0.5, start=start).logpdf(t, 1)
    assert log == pytest.approx(classical(t, 1, 0.5, 1, start), abs=0.01, rel=1e-6)


@pytest.mark.parametrize(
    ("boundary", "slope", "drift", "start"),
    [
        (lambda t: 1.5 * np.exp(-t), lambda t: -1.5 * np.exp(-t), 1, 0.3),
        (lambda t: 1 / (1 + 2 * t), lambda t: -2 / (1 + 2 * t) ** 2, -2, 0),
        (lambda t: 1 + t / 2, lambda t: 0.5, 2, -0.2),
        (lambda t: 1 + np.sin(4 * t) / 3, lambda t: 4 * np.cos(4 * t) / 3, 0, 0.1),
    ],
)
def test_moving_boundaries_match_the_fokker_planck_equation(boundary, slope, drift, start):
    t = np.linspace(0.02, 3, 150)
    exact = by_pde(boundary, slope, drift, start, t)
    density = DDM(boundary, drift=drift, start=start).pdf(t, SIDES)
    assert abs(density - exact).max() < 1e-6 * exact.max()


def test_a_line_met_with_little_noise_gives_the_inverse_gaussian():
    t = np.linspace(0.3, 0.7, 200)
    exact = invgauss(0.5 / 100, scale=100).pdf(t)
    density = DDM(lambda t: 1 - t, drift=1, noise=0.1).pdf(t, 1)
    assert abs(density - exact).max() < 1e-7 * exact.max()


@given(st.floats(0.1, 5), st.floats(0.01, 8), st.floats(0.3, 5), st.floats(-0.99, 0.99))
def test_probability_and_mean_time_follow_walds_identities(b, drift, noise, share):
    model, pull = DDM(b, drift=drift, noise=noise, start=share * b), 2 * drift * b / noise**2
    upper = math.expm1(-pull * (1 + share)) / math.expm1(-2 * pull)
    assert model.probability(1) == pytest.approx(upper, abs=1e-8)
    assert model.mean_rt() == pytest.approx(b * (2 * upper - 1 - share) / drift, rel=1e-6)


@given(
    st.floats(0.2, 4), st.floats(0.05, 10), st.floats(0.5, 4), st.floats(-20, 20), st.floats(0, 3)
)
def test_masses_sum_to_one_under_any_weibull_collapse(b, scale, shape, drift, spread):
    model = DDM(lambda t: b * np.exp(-((t / scale) ** shape)), drift=drift, drift_sd=spread)
    assert model.probability([0, 1]).sum() == pytest.approx(1, abs=1e-7)


@pytest.mark.parametrize(
    ("boundary", "trend"), [(lambda t: 2 - np.exp(-t), 1), (1, 0), (lambda t: 1 / (1 + t), -1)]
)
def test_theorem_1_accuracy_follows_the_boundary_and_so_do_the_weaker_tests(boundary, trend):
    model, t = DDM(boundary, drift=0.7, noise=1.3), np.linspace(0.1, 2, 40)
    log_odds = model.logpdf(t, 1) - model.logpdf(t, 0)
    heights = boundary(t) if callable(boundary) else boundary
    assert log_odds == pytest.approx(2 * 0.7 * heights / 1.3**2)
    # Fact 1: Q(t) moves as p(t) does, and the two distributions of time are ordered.
    modal, other = model.cdf(t, SIDES)
    lead = other / model.probability(0) - modal / model.probability(1)
    for change in (np.diff(log_odds), np.diff(modal / (modal + other)), lead):
        assert np.all(np.sign(change.round(9)) == trend)


def test_a_tabulated_boundary_with_many_kinks_keeps_its_mass():
    t = np.linspace(0, 3, 20)
    model = DDM(lambda s: np.interp(s, t, 1 + 0.3 * np.cos(3 * t)), drift=0.5)
    assert model.probability([0, 1]).sum() == pytest.approx(1, abs=1e-7)


def test_a_spread_of_drifts_is_the_average_over_them():
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    t, options = np.array([[0.1], [0.5], [2.0]]), {"boundary": lambda t: 1 / (1 + t), "start": 0.2}
    average = DDM(drift=0.5 + 1.2 * nodes, **options).pdf(t, 0) @ weights / weights.sum()
    assert DDM(drift=0.5, drift_sd=1.2, **options).pdf(t[:, 0], 0) == pytest.approx(average)


def test_each_trial_has_the_law_of_its_own_drift():
    drifts, rt, choice = np.linspace(3, -3, 900), np.linspace(0.1, 2, 900), np.arange(900) % 2
    model = DDM(1.2, drift=drifts, start=0.1)
    together = model.pdf(rt, choice), model.cdf(rt, choice), model.mean_rt(choice)
    for i in (0, 401, 899):
        alone = DDM(1.2, drift=drifts[i], start=0.1)
        apart = alone.pdf(rt[i], choice[i]), alone.cdf(rt[i], choice[i]), alone.mean_rt(choice[i])
        assert [column[i] for column in together] == pytest.approx(apart)


def test_cdf_and_mean_integrate_the_density_with_delay_and_lapses():
    model = DDM(lambda t: np.exp(-t), drift=1, delay=0.3, lapse=0.1, lapse_window=2)
    assert model.cdf(0.9, 1) == pytest.approx(quad(model.pdf, 0, 0.9, (1,), points=[0.3])[0])
    moment = quad(lambda t: t * model.pdf(t, 0), 0, 4, points=[0.3, 2])[0]
    assert model.mean_rt(0) == pytest.approx(moment / model.cdf(math.inf, 0))


def test_a_trial_faster_than_the_delay_has_only_its_lapse_density():
    assert DDM(1, delay=0.3, lapse=0.02, lapse_window=5).pdf(0.2, 1) == pytest.approx(0.002)
    assert DDM(1, delay=0.3).logpdf(0.2, 1) == -math.inf


def test_milliseconds_give_the_same_law_as_seconds():
    seconds, t = DDM(lambda t: 1 / (1 + t), drift=2, delay=0.2), np.linspace(0.25, 2, 20)
    millis = DDM(lambda t: 1 / (1 + t / 1000), drift=0.002, noise=1000**-0.5, delay=200)
    assert 1000 * millis.pdf(1000 * t, 1) == pytest.approx(seconds.pdf(t, 1))


@pytest.mark.parametrize("drift", [800, -800, 360, np.array([1, 5000])])
def test_a_choice_too_rare_for_a_float_has_the_mean_time_of_the_other(drift):
    for choice in (0, 1):
        mean = DDM(2, drift=drift).mean_rt(choice)
        assert mean == pytest.approx(2 / drift * np.tanh(2 * drift), rel=1e-6)


def test_a_start_outside_the_boundary_decides_at_once():
    model = DDM(1, start=-1.5, delay=0.2)
    assert (model.probability(0), model.mean_rt(), model.cdf(0.2, 0)) == (1, 0.2, 1)
    assert model.sample(5000, seed=1)[["rt", "choice"]].drop_duplicates().values.tolist() == [
        [0.2, 0]
    ]


def test_a_boundary_that_drops_to_zero_forces_a_choice_by_sign():
    model = DDM(lambda t: 50 if t < 2 else 0, drift=0.5)
    assert model.probability(1) == pytest.approx(norm.cdf(0.5 * math.sqrt(2)))
    assert model.cdf([1.99, 2], 1) == pytest.approx([0, model.probability(1)], abs=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DDM(1, drift=[0, math.nan]), "drift must be finite, but item 1 is nan"),
        (lambda: DDM(-1), "boundary must be positive"),
        (lambda: DDM(lambda t: t - 1), r"boundary\(0\) must be positive"),
        (lambda: DDM(lambda t: np.where(t < 1, 1, np.nan)), "is nan at t = 1"),
        (lambda: DDM(lambda t: 1 + t), "may never reach"),
        (lambda: DDM(lambda t: 1 + t, drift=2, drift_sd=1), "may never reach"),
        (lambda: DDM(np.exp, drift=2), "may never reach"),
        (lambda: DDM(lambda t: 1 if t < 1 else 0.5).pdf(1, 1), "jumps at t = 1"),
        (lambda: DDM(1).pdf(-0.1, 1), "rt must be zero or more"),
        (lambda: DDM(1).pdf(1, -1), r"choice must be 1 \(upper\) or 0"),
        (lambda: DDM(1).pdf(1, "left"), "Use 1 or 0"),
        (lambda: DDM(1, drift=[1, 2]).pdf([1, 2, 3], 1), "same trials"),
        (lambda: DDM(1, lapse=0.1), "needs a lapse_window"),
        (lambda: DDM(1, drift=[1, 2]).sample(3), "multiple of the 2 drifts"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
