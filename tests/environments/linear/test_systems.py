"""General linear systems, against SciPy's matrix functions and plain dense algebra."""

import copy
import pickle
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad_vec
from scipy.linalg import block_diag, expm

from beliefsim.agents import MyopicAgent, optimal_plan
from beliefsim.environments import (
    ARMA,
    BrownianMotion,
    Component,
    Environment,
    GaussianProcess,
    Matern,
    OrnsteinUhlenbeck,
    StateSpace,
)
from beliefsim.environments.linear.kalman import cholesky, covariance_root, predict, update
from beliefsim.environments.linear.transitions import same_transition, scalar_step
from beliefsim.simulator import Poisson, Simulation

SEEDS = st.integers(0, 2**32)


@dataclass(frozen=True)
class Smooth(GaussianProcess):
    """Matérn 3/2 with a rate of 1, written as a user would."""

    @cached_property
    def state_space(self):
        part = Component.continuous([[0, 1], [-1, -2]], [[0], [1]], loading=[2, 0])
        return StateSpace([part], level=3)


@pytest.mark.parametrize("d", [1, 2, 3, 5, 30])
@pytest.mark.parametrize("noise", [0, 1e-20, 0.7, np.inf])
def test_a_filter_step_is_the_textbooks(d, noise):
    rng = np.random.default_rng(d)
    A, B, C = rng.normal(size=(3, d, d))
    A[rng.random((d, d)) < 0.4] = 0
    P, Q, h = B @ B.T, C @ C.T, rng.normal(size=d)
    S = A @ P @ A.T + Q
    gain, scratch = np.empty(d), np.empty((d, d))
    predict(A, Q, P, scratch)
    np.testing.assert_allclose(P, S, atol=1e-10)
    assert update(P, h, float(noise), gain, scratch) == pytest.approx(h @ S @ h)
    np.testing.assert_allclose(gain, S @ h / (h @ S @ h + noise), atol=1e-12)
    np.testing.assert_allclose(P, S - np.outer(gain, S @ h), atol=1e-10)
    assert (P == P.T).all()


def test_a_tiny_noise_is_not_lost_in_the_update():
    P = np.array([[3.0, 1.0], [1.0, 2.0]])
    update(P, np.array([1.0, 0.0]), 1e-20, np.empty(2), np.empty((2, 2)))
    np.testing.assert_allclose(P[0], [1e-20, 1e-20 / 3], rtol=1e-9)


@pytest.mark.parametrize("d", [1, 2, 3, 9])
def test_cholesky_is_numpys(d):
    B = np.random.default_rng(d).normal(size=(d, d + 2))
    M = B @ B.T
    assert cholesky(M) == d
    np.testing.assert_allclose(M, np.linalg.cholesky(B @ B.T), atol=1e-12)


def test_a_root_is_accurate_however_singular_and_whatever_the_units():
    units = 10.0 ** np.linspace(-6, 6, 40)
    hilbert = 1 / (1 + np.add.outer(np.arange(40), np.arange(40)))
    root = np.empty((40, 40))
    assert covariance_root(hilbert * np.outer(units, units), root) < 25
    np.testing.assert_allclose(root @ root.T / np.outer(units, units), hilbert, atol=1e-13)


@settings(max_examples=25)
@given(seed=SEEDS, d=st.integers(1, 5), gap=st.sampled_from([1e-9, 0.01, 0.4, 3.0]))
def test_continuous_transitions_are_the_exponential_and_its_integral(seed, d, gap):
    rng = np.random.default_rng(seed)
    F, L = rng.normal(size=(d, d)), rng.normal(size=(d, 1))
    A, Q = StateSpace([Component.continuous(F, L, covariance0=np.eye(d))]).transition(0, gap)
    integral, _ = quad_vec(lambda s: expm(F * s) @ L @ (expm(F * s) @ L).T, 0, gap, epsrel=1e-12)
    np.testing.assert_allclose(A, expm(F * gap), atol=1e-11 * np.abs(A).max())
    np.testing.assert_allclose(Q, integral, atol=1e-11 * np.abs(Q).max())


def test_a_slow_decay_survives_beside_a_fast_one():
    rates = np.array([1e-6, 1e6])
    A, Q = StateSpace([Component.continuous(-np.diag(rates), np.eye(2))]).transition(0, [1e6, 5e7])
    np.testing.assert_allclose(A[:, 0, 0], np.exp([-1, -50]), rtol=1e-12)
    np.testing.assert_allclose(Q[0].diagonal(), -np.expm1(-2e6 * rates) / 2 / rates, rtol=1e-12)


@settings(max_examples=40)
@given(seed=SEEDS, d=st.integers(1, 4), start=st.integers(-9, 30), steps=st.integers(0, 40))
def test_discrete_transitions_count_the_steps_between_two_times(seed, d, start, steps):
    rng = np.random.default_rng(seed)
    M, L = rng.normal(size=(d, d)) / d, rng.normal(size=(d, 2))
    part = Component.discrete(M, L, covariance0=np.eye(d), step=0.1)
    A, Q = np.eye(d), np.zeros((d, d))
    for _ in range(steps):
        A, Q = M @ A, M @ Q @ M.T + L @ L.T
    times = round(start / 10, 1), round((start + steps) / 10, 1) + 0.07
    space = StateSpace([Component.markov(1), part])
    expected = block_diag(1, A), block_diag(0, Q)
    for ours, plain in zip(space.transition(*times), expected, strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-11 * np.abs(plain).max())
    if d == 1:
        assert scalar_step(StateSpace([part]).dynamics, *times) == pytest.approx(
            (A.item(), Q.item())
        )


def test_equal_gaps_need_not_have_the_same_transition():
    stepping, moving = ARMA([0.5]).state_space.dynamics, BrownianMotion().state_space.dynamics
    assert not same_transition(stepping, 0.0, 0.5, 0.5, 1.0)
    assert same_transition(stepping, 0.0, 1.5, 2.9, 3.0)
    assert same_transition(moving, 0.0, 0.5, 0.5, 1.0)
    assert not same_transition(moving, 0.0, 0.5, np.nan, np.nan)


def test_a_users_state_space_is_all_that_its_process_needs():
    ours, built_in = Smooth(), Matern(1.5, np.sqrt(3), level=3)
    t = np.array([0.3, -1, 2, 2.1, 7])
    np.testing.assert_allclose(ours.covariance(t[:, None], t), built_in.covariance(t[:, None], t))
    np.testing.assert_allclose(ours.impulse_response(2, t[2:]), built_in.impulse_response(2, t[2:]))
    np.testing.assert_allclose(ours.posterior(t + 1, t, t, 2), built_in.posterior(t + 1, t, t, 2))
    assert (2 * ours + BrownianMotion()).state_space.dimension == 3
    long = np.random.default_rng(0).uniform(0, 1e5, 20_000)
    path = Environment(ours).realise(1)
    assert path.capacity is None
    for values in ours.sample(long, seed=1), path.at(long):
        assert (values.mean(), values.std()) == pytest.approx((3, 1), abs=0.04)


@pytest.mark.parametrize("prior", [Smooth(), ARMA([0.8]), ARMA([0.5, 0.2], [0.3])], ids=repr)
def test_a_learner_holds_any_systems_posterior(prior):
    sim = Simulation(Environment(prior), seed=1)
    sim.add(MyopicAgent(cost=0.01), schedule=Poisson(2), trace=True)
    trace = sim.run(until=10).trace
    exact = prior.posterior(trace.time.iloc[-1], trace.time, trace.signal, trace.precision)
    assert (trace["mean"].iloc[-1], trace.variance.iloc[-1]) == pytest.approx(exact)


def test_a_users_state_space_is_planned_for_as_a_built_in_one_is():
    ours, built_in = (optimal_plan(p, range(9), 0.1, 0.9) for p in (Smooth(), Matern(1.5, 3**0.5)))
    np.testing.assert_allclose(ours, built_in, rtol=1e-6)


@settings(max_examples=25)
@given(seed=SEEDS, d=st.integers(1, 4))
def test_smoothing_any_system_is_dense_conditioning(seed, d):
    rng = np.random.default_rng(seed)

    def matrices():
        return (
            rng.normal(size=(d, d)) / 3 / d,
            rng.normal(size=(d, 1)),
            rng.normal(size=d),
            np.eye(d),
        )

    class Random(GaussianProcess):
        parts = Component.continuous(*matrices()), Component.discrete(*matrices(), step=0.7)
        state_space = StateSpace(parts, level=1, drift=0.5)

    process = Random()
    times, at, signals = rng.uniform(0, 4, 8), rng.uniform(0, 5, 6), rng.normal(size=8)
    cross = process.covariance(at[:, None], times)
    weights = cross @ np.linalg.inv(process.covariance(times[:, None], times) + np.eye(8) / 3)
    mean, variance = process.posterior(at, times, signals, 3)
    np.testing.assert_allclose(mean, 1 + at / 2 + weights @ (signals - 1 - times / 2), atol=1e-8)
    np.testing.assert_allclose(
        variance, process.covariance(at, at) - (weights * cross).sum(1), atol=1e-8
    )


def test_a_diffusion_written_by_a_user_is_recognised():
    space = StateSpace([Component.continuous(-0.5, 1, loading=3, covariance0=2)])
    assert (space.is_diffusion, space.decay, space.diffusion) == (True, 0.5, 9)
    assert space.covariance_at(0) == 18
    assert not space.stationary
    assert not ARMA([0.5]).state_space.is_diffusion


def test_a_state_space_set_on_the_instance_survives_copying():
    class Given(GaussianProcess):
        def __init__(self):
            self.state_space = OrnsteinUhlenbeck().state_space

    assert copy.deepcopy(Given()).covariance(1, 1) == 1
    process = Smooth()
    before = pickle.dumps(process.__getstate__())
    process.sample([0])
    assert pickle.dumps(process.__getstate__()) == before


def test_descriptions_that_are_missing_or_disagree_are_refused():
    class Empty(GaussianProcess):
        pass

    class Seasonal(Smooth):
        def mean(self, t):
            return np.sin(t)

    class Forgetful(GaussianProcess):
        def state_space(self):
            return Smooth().state_space

    class Starts(GaussianProcess):
        state_space = BrownianMotion().state_space

    with pytest.raises(TypeError, match="Empty needs a covariance method, or a state_space"):
        Environment(Empty())
    with pytest.raises(ValueError, match=r"Seasonal\.mean differs"):
        (Seasonal() + BrownianMotion()).sample([1])
    with pytest.raises(TypeError, match="@property"):
        Environment(Forgetful())
    with pytest.raises(ValueError, match="not negative"):
        Starts().sample([-1])
