import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.signal import fftconvolve
from scipy.stats import norm

from beliefsim.agents.ddm import DDM, CertainDifference, UncertainDifference, rationalizing_cost
from beliefsim.agents.ddm.optimal.universal import TABLE, universal_curve, write_table

REFERENCE = UncertainDifference(cost=0.05)
SCALES = st.floats(0.02, 50)


def y(u):
    return u * universal_curve()(1 / np.asarray(u))


def k(t, cost, sigma0, alpha):
    return UncertainDifference(cost, sigma0, alpha).belief_threshold(t)


def thresholds_at_looks(times, cumulative_cost, width=9.0, points=16001):
    """Optimal thresholds on Z for σ₀ = α = 1, by dense backward induction on the posterior mean."""
    x, variance = np.linspace(-width, width, points), 2 / (1 + times)
    premium, heights = np.zeros(points), np.zeros(len(times))
    for i in reversed(range(len(times) - 1)):
        sd = math.sqrt(variance[i] - variance[i + 1])
        bell = norm.pdf(x, 0, sd) * (x[1] - x[0])
        switch = sd * norm.pdf(x / sd) - abs(x) * norm.cdf(-abs(x) / sd)
        gain = switch + fftconvolve(premium, bell, "same") - np.diff(cumulative_cost)[i]
        heights[i] = np.interp(0, gain[: points // 2], -x[: points // 2]) * (1 + times[i])
        premium = np.maximum(gain, 0)
    return heights


def test_the_solver_regenerates_the_shipped_table(tmp_path):
    write_table(tmp_path / "table.csv")
    fresh, shipped = (
        np.loadtxt(f, delimiter=",", skiprows=1) for f in (tmp_path / "table.csv", TABLE)
    )
    assert abs(fresh - shipped).max() < 1e-9


def test_the_universal_curve_has_its_reference_values():
    u = [0.01, 0.1, 0.5, 1, 2, 5, 10, 100, 1e4]
    expected = [4.99999833e-5, 0.00499833566, 0.12050803, 0.41574592, 1.15110807, 3.257834]
    assert y(u) == pytest.approx([*expected, 6.15903514, 33.1021899, 504.97059], rel=1e-7)


@pytest.mark.parametrize("rate", [10, 1, 0.1, 1e-3, 1e-6, 1e-9])
def test_the_universal_curve_obeys_the_integral_identity(rate):
    u = np.exp(np.arange(-40, math.log(900 / rate**2), 0.02))
    decay, z = rate**2 * u / 2, rate * y(u)
    second = -np.exp(z - decay) * np.expm1(-2 * z) / (rate * u**2)
    assert u @ second == pytest.approx(u @ np.exp(-decay), rel=1e-6)


def test_the_optimal_boundary_has_its_reference_values_and_peak():
    expected = [2.219663, 2.213313, 2.146101, 1.95273, 1.398454, 0.870792, 0.472861, 0.19598]
    assert REFERENCE.boundary([0, 0.5, 1, 2, 5, 10, 20, 50]) == pytest.approx(expected, abs=6e-7)
    t = np.arange(0, 1, 0.001)
    assert t[REFERENCE.boundary(t).argmax()] == pytest.approx(0.197)
    assert REFERENCE.boundary(0.197) == pytest.approx(2.22848, abs=5e-6)


@pytest.mark.parametrize(
    ("difference", "left", "time"),
    [
        (0, 0.5, 1.945216),
        (0.5, 0.728664, 1.830528),
        (1, 0.882626, 1.562043),
        (2, 0.985644, 1.033751),
    ],
)
def test_the_optimal_agent_has_its_reference_behaviour(difference, left, time):
    model = REFERENCE.ddm(difference)
    assert (model.probability(1), model.mean_rt()) == pytest.approx((left, time), abs=1e-6)


def over_the_prior(boundary):
    """Accuracy, mean time, mean time if correct and if wrong, payoff and regret, by quadrature."""
    nodes, weights = np.polynomial.legendre.leggauss(80)
    d = 6 * (nodes + 1)
    weights = 12 * weights * norm.pdf(d, 0, math.sqrt(2))
    model = DDM(boundary, drift=d, noise=math.sqrt(2))
    right, wrong, time = model.probability(1), model.probability(0), weights @ model.mean_rt()
    given_choice = [
        (weights * p) @ model.mean_rt(c) / (weights @ p) for c, p in ((1, right), (0, wrong))
    ]
    payoff = weights @ (d * (right - 0.5)) - 0.05 * time
    return weights @ right, time, *given_choice, payoff, weights @ (d * wrong) + 0.05 * time


def test_over_its_prior_the_optimal_agent_has_its_reference_value():
    *behaviour, payoff, regret = over_the_prior(REFERENCE.boundary)
    assert behaviour == pytest.approx([0.828901, 1.498845, 1.41996, 1.88101], abs=5e-6)
    assert REFERENCE.ddm().mean_rt() == pytest.approx(1.498845, abs=1e-6)
    assert (REFERENCE.value, payoff) == pytest.approx((0.4074118, 0.4074118), abs=1e-7)
    assert REFERENCE.regret == pytest.approx(regret)


def test_the_papers_approximation_starts_too_high_and_earns_less():
    assert REFERENCE.approximate_boundary(0) / REFERENCE.boundary(0) == pytest.approx(4.5, abs=0.01)
    accuracy, time, *_, payoff, _ = over_the_prior(REFERENCE.approximate_boundary)
    assert (payoff, time, accuracy) == pytest.approx((0.38277, 2.592326, 0.86326), abs=5e-6)


@pytest.mark.parametrize(
    "boundary", [1.0, lambda t: 3 / (1 + t), lambda t: 1.02 * REFERENCE.boundary(t)]
)
def test_fact_4_regret_is_a_constant_less_the_payoff_and_least_at_the_optimum(boundary):
    *_, payoff, regret = over_the_prior(boundary)
    assert payoff + regret == pytest.approx(REFERENCE.value + REFERENCE.regret)
    assert regret > REFERENCE.regret


def test_fact_3_the_approximation_closes_in_at_the_stated_rate():
    t = np.geomspace(10, 1000, 20)
    gap = (REFERENCE.approximate_boundary(t) - REFERENCE.boundary(t)) * (1 + t) ** 2.5
    assert np.all(gap > 0) and np.all(np.diff(gap[3:]) < 0)


def test_walds_boundary_has_its_reference_values():
    wald = CertainDifference(cost=0.05, difference=1)
    found = wald.boundary(3), wald.ddm(1).probability(1), wald.ddm().mean_rt()
    assert found == pytest.approx((2.68739, 0.936278, 2.344901), abs=1e-6)
    assert wald.belief_threshold(0) == pytest.approx(2 * 0.936278 - 1, abs=2e-6)


@pytest.mark.parametrize("prior", [0.5, 0.8, 0.01])
def test_theorem_2_no_other_boundary_beats_walds_at_any_prior(prior):
    wald = CertainDifference(cost=0.1, difference=1.5, alpha=1.2, prior=prior)

    def payoff(boundary):
        d = np.array([1.5, -1.5])
        model = DDM(boundary, drift=d, noise=wald.noise, start=wald.start)
        return [prior, 1 - prior] @ ((model.probability(1) - 0.5) * d - 0.1 * model.mean_rt())

    b = wald.boundary(0)
    assert payoff(b) == pytest.approx(wald.value)
    for other in (0.97 * b, 1.03 * b, 2 * b, lambda t: 1.1 * b / (1 + t / 20)):
        assert payoff(other) <= wald.value + 1e-12


@given(SCALES, SCALES, SCALES)
def test_theorem_3_the_belief_threshold_falls_to_zero(cost, sigma0, alpha):
    t = (alpha / sigma0) ** 2 * np.geomspace(1e-3, 1e12, 200)
    thresholds = k(t, cost, sigma0, alpha)
    assert np.all(np.diff(thresholds) < 0)
    assert 0 < thresholds[-1] < 1e-6 * thresholds[0]


@given(SCALES, SCALES, SCALES, SCALES, SCALES)
def test_theorem_4_the_threshold_obeys_its_scaling_laws(cost, sigma0, alpha, t, by):
    now, first = k(t, cost, sigma0, alpha), k(0, cost, sigma0, alpha)
    assert now == pytest.approx(
        k(0, cost, (sigma0**-2 + t / alpha**2) ** -0.5, alpha), rel=1e-7, abs=0
    )
    assert k(0, cost, by * sigma0, alpha) == pytest.approx(by * k(0, cost / by**3, sigma0, alpha))
    assert k(t, cost, sigma0, by * alpha) == pytest.approx(by * k(t, cost / by, sigma0 / by, alpha))
    # Inequality (9) holds for factors of 1 or more.
    assert k(0, (1 + by) * cost, sigma0, alpha) >= first / (1 + by) * (1 - 1e-9)


@pytest.mark.parametrize("cost", [0.001, 0.05, 1])
def test_theorem_5_over_the_prior_later_choices_are_less_accurate(cost):
    problem = UncertainDifference(cost)
    t = problem.ddm().mean_rt() * np.linspace(0.1, 4, 30)
    nodes, weights = np.polynomial.legendre.leggauss(200)
    d = 6 * (nodes + 1)
    right, wrong = (
        problem.ddm(d).pdf(t[:, None], c) @ (weights * np.exp(-d * d / 4)) for c in (1, 0)
    )
    accuracy = right / (right + wrong)
    assert np.all(np.diff(accuracy) < 0)
    assert accuracy == pytest.approx(norm.cdf(problem.belief_threshold(t) * np.sqrt((1 + t) / 2)))


def test_footnote_18_unequal_prior_means_shift_both_boundaries():
    problem = UncertainDifference(0.05, sigma0=1.5, alpha=2, prior_gap=0.4)
    ends = problem.ddm().paths(40, seed=1, points=2).groupby("path").last()
    z, precision = ends.evidence - problem.start, 1.5**-2 + ends.time / 4
    expected = 4 * (np.sign(ends.evidence) * k(ends.time, 0.05, 1.5, 2) * precision - 0.4 / 1.5**2)
    assert z.to_numpy() == pytest.approx(expected.to_numpy())
    trials = problem.ddm().sample(10**6, seed=1)
    payoff = (trials.choice - 0.5) * trials.drift - 0.05 * trials.rt
    assert payoff.mean() == pytest.approx(problem.value, abs=4 * payoff.sem())


def test_a_strong_enough_prior_decides_at_once():
    problem = UncertainDifference(0.05, prior_gap=-3)
    assert (problem.value, problem.ddm().probability(0), problem.ddm().mean_rt()) == (1.5, 1, 0)


@pytest.mark.parametrize(("cost", "sigma0"), [(0.05, 1), (1e-4, 3), (20, 0.3)])
def test_backward_induction_finds_the_universal_curve_for_a_constant_cost(cost, sigma0):
    induced, exact = UncertainDifference(lambda t: cost, sigma0), UncertainDifference(cost, sigma0)
    t = np.append(0, np.geomspace(1e-6, 1e6, 200))
    assert induced.boundary(t) == pytest.approx(exact.boundary(t), rel=2e-6, abs=0)
    assert induced.value == pytest.approx(exact.value, rel=1e-6)


def test_a_cost_with_a_jump_gives_the_boundary_of_each_level_far_from_it():
    stepped = UncertainDifference(lambda t: np.where(t < 30, 0.05, 0.1))
    expected = [*REFERENCE.boundary([0, 1, 5]), UncertainDifference(0.1).boundary(31)]
    assert stepped.boundary([0, 1, 5, 31]) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("deadline", [None, 3])
@pytest.mark.parametrize("first", [0, 0.002, 0.3])
def test_the_solvers_for_smooth_and_for_rough_costs_agree(first, deadline):
    t = np.array([0.05, 0.3, 1, 2, 2.9])
    smooth = UncertainDifference(lambda t: first + 0.2 * t, deadline=deadline)
    rough = UncertainDifference(lambda t: first + 0.2 * t + 1e-5 * (t > 1), deadline=deadline)
    assert smooth.boundary.curve.roughness < rough.boundary.curve.roughness
    assert smooth.boundary(t) == pytest.approx(rough.boundary(t), rel=1e-3)


@pytest.mark.parametrize("deadline", [None, 4])
def test_the_likelihood_is_smooth_in_a_rising_cost(deadline):
    def model(slope):
        problem = UncertainDifference(lambda t: 0.05 + slope * t, deadline=deadline)
        return problem.ddm(np.resize([-1, 0.5, 2], 900), delay=0.3)

    trials = model(0.1).sample(900, seed=1)
    heights = [model(0.1 + k * 1e-6).logpdf(trials.rt, trials.choice).sum() for k in range(8)]
    assert abs(np.diff(heights, 3)).max() < 1e-8


@pytest.mark.parametrize("growth", [0, 0.1])
def test_a_deadline_gives_the_limit_of_ever_more_frequent_looks(growth):
    problem = UncertainDifference(lambda t: 0.05 + growth * t, deadline=2)

    def corrected(steps):
        # Looks Δ apart stop sooner by 0.5826 standard deviations of a step (Chernoff 1965).
        times = np.linspace(0, 2, steps + 1)
        heights = thresholds_at_looks(times, 0.05 * times + growth * times**2 / 2, 4)
        return heights[: -1 : steps // 5] + 0.5826 * math.sqrt(4 / steps)

    limit = 2 * corrected(200) - corrected(100)
    assert problem.boundary(np.arange(5) * 0.4) == pytest.approx(limit, rel=1e-3)
    assert list(problem.boundary([2, 3])) == [0, 0]
    trials = problem.ddm().sample(100_000, seed=1)
    payoff = (trials.choice - 0.5) * trials.drift - 0.05 * trials.rt - growth * trials.rt**2 / 2
    assert trials.rt.max() <= 2
    assert payoff.mean() == pytest.approx(problem.value, abs=4 * payoff.sem())


@pytest.mark.parametrize("cost", [lambda t: 0.05 * t, lambda t: 0.02 * t + 0.01 * t * t])
def test_theorem_6_gives_back_the_cost_that_made_the_thresholds(cost):
    times = np.array([0, 0.3, 0.5, 1, 1.5, 2, 2.2, 3])
    thresholds = thresholds_at_looks(times, cost(times))
    assert rationalizing_cost(times, thresholds) == pytest.approx(cost(times), rel=1e-5)


def test_theorem_6_prices_walds_boundary_at_his_constant_cost():
    step = 0.02
    times = np.arange(0, 25, step)
    height = CertainDifference(0.05, 1).boundary(0) - 0.5826 * math.sqrt(2 * step)
    costs = rationalizing_cost(times, height, difference=1)
    assert np.diff(costs)[:100] / step == pytest.approx(0.05, rel=4e-3)


def test_theorem_6_leaves_the_agent_indifferent_at_a_single_threshold():
    def gain(z):
        mean, sd = z / 0.25, math.sqrt(2 * (4 - 1 / 1.25))
        return (sd * norm.pdf(mean / sd) - mean * norm.cdf(-mean / sd)) - 0.3

    assert rationalizing_cost([0, 1], brentq(gain, 0, 5), sigma0=2) == pytest.approx([0, 0.3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: UncertainDifference(0), "cost must be positive"),
        (lambda: UncertainDifference(1e-60), "out of proportion"),
        (lambda: UncertainDifference(0.05, deadline=-1), "deadline must be positive"),
        (lambda: UncertainDifference(lambda t: 0.05 - t), r"cost\(0.0\d+\) must be zero or more"),
        (lambda: UncertainDifference(lambda t: np.exp(-t)), "never to stop"),
        (lambda: UncertainDifference(lambda t: 0.05 if t < 2 else math.inf), "give a deadline"),
        (lambda: REFERENCE.boundary(-1), "t must be"),
        (lambda: CertainDifference(0.05, 1, prior=1), "prior must be above 0"),
        (lambda: rationalizing_cost([1, 1], 1), "each later than the last"),
        (lambda: rationalizing_cost([1, 2], [1, 2, 3]), "each of the 2 times"),
    ],
)
def test_a_problem_without_a_solution_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
