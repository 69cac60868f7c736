"""Rational inattention, against the plain iteration and a batched filter in NumPy."""

from functools import partial

import numpy as np
from harness import Limit, Row, timed

from beliefsim.agents import InattentiveAgent, optimal_attention
from beliefsim.environments import Autoregression, Environment
from beliefsim.simulator import Simulation

A, Q = np.diag([0.95, 0.4]), np.diag([0.0975, 0.86])
COSTS = np.random.default_rng(1).lognormal(0, 0.5, 100_000)


def plain_iteration(A, Q, W, cost, factor):
    """Afrouzi and Yang's iteration, until a step moves the covariance by under 10⁻¹¹."""
    S, benefits, price, last = np.diag(np.diag(Q) / (1 - np.diag(A) ** 2)), W, cost / 2, 0
    while True:
        values, vectors = np.linalg.eigh(S)
        root, inverse = vectors * values**0.5 @ vectors.T, vectors / values**0.5 @ vectors.T
        D, U = np.linalg.eigh(root @ benefits @ root)
        left, right = root @ U, inverse @ U
        P = price * left / np.maximum(D, price) @ left.T
        if np.abs(P - last).max() < 1e-11:
            return P
        slope = right * np.minimum(D, price) @ right.T
        S, benefits, last = A @ P @ A.T + Q, W + factor * A.T @ slope @ A, P


def steady_state(size):
    """Sims's problem, with persistences spread evenly from his 0.95 to his 0.4."""
    A, Q = np.diag(np.linspace(0.95, 0.4, size)), np.diag(np.linspace(0.0975, 0.86, size))
    process, target = Autoregression(A, Q**0.5), np.ones(size)
    ours, steady = timed(lambda: optimal_attention(process, target, cost=2, discount_factor=0.9))
    theirs, P = timed(lambda: plain_iteration(A, Q, np.outer(target, target), 2, 0.9))
    np.testing.assert_allclose(steady.posterior, P, rtol=0, atol=1e-9)
    return ours, theirs


def population(steps, discount_factor=0):
    """The agents' mean variances of the sum of Sims's two variables."""
    sim = Simulation(Environment(Autoregression(A, Q**0.5)), seed=1)
    sim.add(InattentiveAgent(COSTS, target=[1, 1], discount_factor=discount_factor), len(COSTS))
    return sim.run(until=steps).summary.variance.item()


def batched_population(steps):
    """The same for myopic agents in NumPy, which needs no eigenvalues for one target."""
    rng, n, target = np.random.default_rng(1), len(COSTS), np.ones(2)
    S = np.tile(np.diag(np.diag(Q) / (1 - np.diag(A) ** 2)), (n, 1, 1))
    means, state, totals = np.zeros((n, 2)), rng.normal(size=2), np.zeros((3, n))
    for _ in range(steps):
        with_target = S @ target
        before = with_target @ target
        after = np.minimum(before, COSTS / 2)
        share = 1 - after / before
        # The gain times the noise, in a form that is 0 for those who buy nothing.
        change = share * ((state - means) @ target) + np.sqrt(share * after) * rng.normal(size=n)
        means += with_target * (change / before)[:, None]
        S -= with_target[:, :, None] * (with_target * (share / before)[:, None])[:, None]
        totals += after, ((state - means) @ target) ** 2, COSTS * np.log(before / after) / 2
        S, means, state = A @ S @ A.T + Q, means @ A.T, A @ state + Q**0.5 @ rng.normal(size=2)
    return totals[0].mean() / steps


def myopic_agents():
    ours, variance = timed(lambda: population(50))
    theirs, expected = timed(lambda: batched_population(50))
    np.testing.assert_allclose(variance, expected, rtol=1e-9)
    return ours, theirs


def forward_looking_agents():
    ours, patient = timed(lambda: population(1000, 0.9))
    theirs, myopic = timed(lambda: population(1000))
    assert patient < myopic
    return ours, theirs


def rows():
    job = "10⁵ myopic inattentive agents, 2 variables"
    yield Row(job, "batched NumPy", 10, myopic_agents)
    job = "10⁵ forward-looking inattentive agents, 1,000 steps"
    yield Limit(job, "myopic agents", 1 / 3, forward_looking_agents)
    for size, target in (2, 20), (40, 3):
        job = f"optimal_attention, {size} variables"
        yield Row(job, "the plain iteration in NumPy", target, partial(steady_state, size))
