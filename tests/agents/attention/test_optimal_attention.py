"""Steady states of attention, against reference values and the plain iteration in NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import solve_discrete_are

from beliefsim.agents.attention import attention_equilibrium, optimal_attention
from beliefsim.environments import (
    ARMA,
    Autoregression,
    BrownianMotion,
    Constant,
    Joint,
    LinearTrend,
    OrnsteinUhlenbeck,
    SquaredExponential,
)

A, SHOCKS = np.diag([0.95, 0.4]), np.diag([0.0975, 0.86]) ** 0.5
SIMS = Autoregression(A, SHOCKS, names=["slow", "fast"])


def plain_iteration(A, Q, W, cost, factor, steps=600):
    """The posterior covariance, by the formulas of Afrouzi and Yang with symmetric roots."""
    S, benefits, price = Q + np.eye(len(A)), W, cost / 2
    for _ in range(steps):
        values, vectors = np.linalg.eigh(S)
        root, inverse = (vectors * values**power @ vectors.T for power in (0.5, -0.5))
        D, U = np.linalg.eigh(root @ benefits @ root)
        P = price * root @ U / np.maximum(D, price) @ U.T @ root
        slope = inverse @ U * np.minimum(D, price) @ U.T @ inverse
        S, benefits = A @ P @ A.T + Q, W + factor * A.T @ slope @ A
    return P


@pytest.mark.parametrize(
    ("setting", "posterior", "variance", "nats"),
    [
        ({"cost": 2}, [0.3591295, -0.1769395, 0.7945229], 0.7997735, 0.2413803),
        ({"cost": 0.2}, [0.3197956, -0.3040195, 0.3860411], 0.0977976, 1.2008073),
        ({"cost": 2, "discount_factor": 0}, [0.4951094, -0.1520292, 0.8089491], 1, 0.1747033),
        ({"capacity": 0.5}, [0.3280241, -0.2469565, 0.5978320], 0.4319431, 0.5),
    ],
)
def test_simss_two_shocks_give_the_reference_values(setting, posterior, variance, nats):
    steady = optimal_attention(SIMS, [1, 1], **{"discount_factor": 0.9} | setting)
    assert_allclose(steady.posterior[np.triu_indices(2)], posterior, rtol=0, atol=1e-6)
    assert (steady.variance, steady.information) == pytest.approx((variance, nats), abs=1e-6)
    assert_allclose(steady.prior, A @ steady.posterior @ A.T + SHOCKS**2, atol=1e-10)


def test_the_signal_of_an_ar3_has_the_published_weights():
    steady = optimal_attention(ARMA(ar=[1.5, -0.9, 0.1]), cost=21.6, discount_factor=0.9999)
    assert_allclose(steady.loadings, [[1, -0.47492, 0.05349]], rtol=0, atol=1e-4)


def random_system(seed, size):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(size, size))
    A *= rng.uniform(0.3, 0.95) / np.abs(np.linalg.eigvals(A)).max()
    return A, rng.normal(size=(size, size)), rng.normal(size=(rng.integers(1, size + 1), size))


@given(seed=st.integers(0, 999), size=st.integers(1, 5), cost=st.sampled_from([0.01, 1, 30]))
def test_random_systems_agree_with_the_plain_iteration(seed, size, cost):
    A, L, H = random_system(seed, size)
    steady = optimal_attention(Autoregression(A, L), H, cost=cost, discount_factor=0.9)
    expected = plain_iteration(A, L @ L.T, H.T @ H, cost, 0.9, 300)
    assert_allclose(steady.posterior, expected, atol=1e-7 * expected.max())


@given(seed=st.integers(0, 999), size=st.integers(1, 5), capacity=st.sampled_from([0.05, 1, 6]))
def test_a_kalman_filter_on_the_signals_has_that_prior_and_uses_the_capacity(seed, size, capacity):
    A, L, H = random_system(seed, size)
    steady = optimal_attention(Autoregression(A, L), H, capacity=capacity, discount_factor=0.95)
    prior = solve_discrete_are(A.T, steady.loadings.T, L @ L.T, np.diag(steady.noise))
    assert_allclose(steady.prior, prior, atol=1e-8 * prior.max())
    nats = (np.linalg.slogdet(prior)[1] - np.linalg.slogdet(steady.posterior)[1]) / 2
    assert nats == pytest.approx(capacity, rel=1e-6)


def test_no_steady_state_has_a_negative_variance_whatever_the_roots_and_the_cost():
    for seed in range(500):
        rng = np.random.default_rng(seed)
        size = rng.integers(1, 7)
        A = rng.normal(size=(size, size))
        A *= rng.choice([0.5, 0.9, 0.999, 1, 1.1]) / np.abs(np.linalg.eigvals(A)).max()
        L, H = rng.normal(size=(size, rng.integers(1, size + 1))), rng.normal(size=size)
        process = Autoregression(A, L, covariance0=np.eye(size))
        cost, factor = 10 ** rng.uniform(-4, 4), rng.choice([0, 0.9, 0.999])
        steady = optimal_attention(process, H, cost=cost, discount_factor=factor)
        rounding = 1e-7 * np.abs(steady.prior).max()
        assert np.linalg.eigvalsh(steady.posterior)[0] > -rounding
        assert_allclose(A @ steady.posterior @ A.T + L @ L.T, steady.prior, rtol=0, atol=rounding)


def test_sixty_four_variables_agree_with_the_plain_iteration():
    A, H = np.diag(np.linspace(0.1, 0.8, 64)), np.ones((1, 64))
    steady = optimal_attention(Autoregression(A, np.eye(64)), H, cost=5, discount_factor=0.9)
    assert_allclose(
        steady.posterior, plain_iteration(A, np.eye(64), H.T @ H, 5, 0.9, 45), atol=1e-8
    )


@pytest.mark.parametrize("cost", [0.1, 1e4, 1e12])
def test_a_random_walk_has_the_variance_that_solves_its_first_order_condition(cost):
    walk = Autoregression([[1]], [[1]], covariance0=[[1]])
    variance = optimal_attention(walk, cost=cost, discount_factor=0.9).variance
    assert 1 / variance - 0.9 / (variance + 1) == pytest.approx(2 / cost, rel=1e-7)


def test_the_discount_factor_is_per_unit_of_time():
    variance = optimal_attention(BrownianMotion(), cost=1, discount_factor=0.9, step=3).variance
    assert 1 / variance - 0.9**3 / (variance + 3) == pytest.approx(2)


def test_a_constant_is_learnt_once():
    steady = optimal_attention(Constant(), cost=1, discount_factor=0.9)
    assert (steady.variance, steady.information) == pytest.approx((0.05, 0), abs=1e-9)


@pytest.mark.parametrize(
    ("spare", "its_variance"), [(ARMA(ar=[0.6]), 1 / 0.64), (BrownianMotion(), math.inf)]
)
def test_a_variable_that_no_target_needs_changes_nothing(spare, its_variance):
    needed = ARMA(ar=[0.9], ma=[0.5])
    alone = optimal_attention(needed, cost=1, discount_factor=0.9)
    joint = optimal_attention(Joint(a=spare, b=needed), {"b": 1}, cost=1, discount_factor=0.9)
    assert_allclose(joint.posterior.diagonal(), [its_variance, alone.variance], rtol=1e-9)
    assert_allclose(joint.loadings[:, 1:], alone.loadings, atol=1e-9)


def test_the_sum_of_two_random_walks_is_one_random_walk():
    two = Joint(a=BrownianMotion(3), b=BrownianMotion(4))
    both = optimal_attention(two, [1, 1], cost=1, discount_factor=0.9)
    one = optimal_attention(BrownianMotion(5), cost=1, discount_factor=0.9)
    assert (both.variance, both.information) == pytest.approx((one.variance, one.information))


def test_units_a_million_apart_change_nothing():
    units = np.array([1e6, 1e-6])
    scaled = Autoregression(A, units[:, None] * SHOCKS)
    steady = optimal_attention(scaled, 1 / units, cost=2, discount_factor=0.9)
    usual = optimal_attention(SIMS, [1, 1], cost=2, discount_factor=0.9)
    assert_allclose(steady.posterior / np.outer(units, units), usual.posterior, rtol=1e-9)


def test_targets_a_million_apart_each_get_their_own_attention():
    parts = {"large": 1e6 * OrnsteinUhlenbeck(), "small": OrnsteinUhlenbeck(0.5)}
    joint = optimal_attention(Joint(**parts), cost=0.1, discount_factor=0.9)
    alone = [optimal_attention(p, cost=0.1, discount_factor=0.9).variance for p in parts.values()]
    assert_allclose(joint.posterior.diagonal(), alone, rtol=1e-8)


@pytest.mark.parametrize("limit", [{"cost": 1e9}, {"capacity": 0}])
def test_nobody_attends_at_a_high_cost_or_with_no_capacity(limit):
    process = Autoregression(np.diag([0.9999, 0.4]), SHOCKS)
    steady = optimal_attention(process, [1, 1], discount_factor=0.99, **limit)
    assert_allclose(steady.posterior, process.covariance(0, 0), rtol=1e-7)
    assert (steady.information, steady.loadings.shape, steady.noise.shape) == (0, (0, 2), (0,))
    assert not steady.impulse_response(5, "x0").action.any()


def test_the_mean_action_follows_a_shock_by_the_kalman_gain():
    steady = optimal_attention(ARMA(ar=[0.8], sigma=2), cost=1)
    kept, steps = steady.posterior.item() / steady.prior.item(), np.arange(6)
    response = steady.impulse_response(6)
    assert_allclose(response.target, 2 * 0.8**steps)
    assert_allclose(response.action, 2 * 0.8**steps * (1 - kept ** (steps + 1)))


def test_responses_are_named_for_their_targets_and_shocks_and_can_be_plotted():
    one = optimal_attention(SIMS, [1, 1], cost=1).impulse_response(9)
    assert list(one) == ["target_slow", "action_slow", "target_fast", "action_fast"]
    assert len(one.plot().lines) == 4
    every = optimal_attention(SIMS, cost=1).impulse_response(3, shock="fast")
    assert list(every) == ["target_slow", "target_fast", "action_slow", "action_fast"]
    assert_allclose(every.target_fast, 0.86**0.5 * 0.4 ** np.arange(3))
    with pytest.raises(ValueError, match=r"no shock 'slwo'.*slow, fast"):
        optimal_attention(SIMS, cost=1).impulse_response(3, "slwo")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"capacity": 1}, ValueError, "either a cost .* or a capacity .* both"),
        ({"cost": None}, ValueError, "neither"),
        ({"cost": 0}, ValueError, "cost must be positive"),
        ({"cost": None, "capacity": -1}, ValueError, "capacity must be finite and not negative"),
        ({"discount_factor": 1}, ValueError, "discount_factor must be at least 0 and below 1"),
        ({"target": {"fats": 1}}, ValueError, "no variable 'fats'.*There are: slow, fast"),
        ({"target": [1, 1, 1]}, ValueError, "each of the 2 variables"),
        ({"target": [[1, 1], [1]]}, ValueError, r"target\[1\] must be"),
        ({"target": "slow"}, TypeError, "such as {'slow': 1}"),
        ({"step": 1.5}, ValueError, "whole number of the process's own steps"),
        ({"process": SquaredExponential(1)}, TypeError, "state-space form"),
        ({"process": LinearTrend()}, ValueError, "no steady state.*neither decays nor has shocks"),
        (
            {"process": Autoregression(2, [[1]], covariance0=1), "cost": None, "capacity": 0.5},
            ValueError,
            "capacity of 0.5 is too little",
        ),
    ],
)
def test_bad_input_is_refused_by_name(change, error, message):
    with pytest.raises(error, match=message):
        optimal_attention(**{"process": SIMS, "cost": 1} | change)


def test_the_equilibrium_gives_the_reference_values():
    found = attention_equilibrium(ARMA(ar=[0.8]), 0.5, cost=0.5, discount_factor=0.9)
    assert (found.variance, found.information) == pytest.approx((0.2041913, 0.6914525), abs=1e-6)
    expected = {
        "fundamental": 0.8 ** np.arange(5),
        "target": [0.8014681, 0.7487109, 0.6300437, 0.5109857, 0.4097777],
        "action": [0.6029362, 0.6974219, 0.6200875, 0.5099715, 0.4099554],
    }
    response = found.impulse_response(5)
    assert list(response) == list(expected)
    assert_allclose(response.T, list(expected.values()), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("process", "weight", "cost"),
    [
        (ARMA(ar=[0.95]), 0.8, 0.5),
        (ARMA(ar=[1.5, -0.9]), 0.5, 10),
        (ARMA(ar=[-0.7], ma=[0.5, 0.3]), -2, 3),
        (BrownianMotion(), 0.5, 10),
        (ARMA(ar=[0.9]) + ARMA(ar=[0.2]), 0.5, 1),
        (ARMA(ar=[0.9]), 0, 1),
    ],
    ids=str,
)
def test_the_target_mixes_the_state_and_the_mean_action_at_every_lag(process, weight, cost):
    found = attention_equilibrium(process, weight, cost=cost, discount_factor=0.9)
    response = found.impulse_response(200)
    state, target, action = (response.filter(like=n).values for n in ("fund", "target", "action"))
    assert found.information > 0
    assert_allclose(target, (1 - weight) * state + weight * action, rtol=0, atol=1e-5)


def test_of_two_equilibria_it_takes_the_one_reached_from_full_information():
    # With no persistence, a target of size t has t = 1 − w + w·t·(1 − ω/t²), if t² > ω.
    white, weight, price = ARMA(), 0.8, 0.05
    assert (1 - weight) ** 2 < price  # so it is also an equilibrium that nobody attends
    size = max(np.roots([1, -1, weight * price / (1 - weight)]))
    found = attention_equilibrium(white, weight, cost=2 * price)
    assert found.impulse_response(1).target[0] == pytest.approx(size)
    dear = attention_equilibrium(white, weight, cost=0.13)  # the quadratic has no root
    assert (dear.information, dear.impulse_response(1).target[0]) == pytest.approx((0, 0.2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weight": 1}, "weight must be finite and below 1"),
        ({"process": SIMS}, "one variable .* slow, fast"),
        ({"iterations": 3}, "did not converge in 3 iterations"),
    ],
)
def test_an_equilibrium_is_refused_by_name(change, message):
    with pytest.raises(ValueError, match=message):
        attention_equilibrium(**{"process": ARMA(ar=[0.8]), "weight": 0.5, "cost": 0.5} | change)
