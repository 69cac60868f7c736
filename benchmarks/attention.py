"""Rational inattention, against the plain iteration and the same agents in NumPy."""

from functools import partial

import numpy as np
from harness import Limit, Row, timed

from beliefsim.agents import (
    AllocatingAgent,
    InattentiveAgent,
    Source,
    attention_equilibrium,
    optimal_attention,
)
from beliefsim.environments import ARMA, Autoregression, Environment, LinearSystem
from beliefsim.simulator import Poisson, Simulation

A, Q = np.diag([0.95, 0.4]), np.diag([0.0975, 0.86])
WORLD = Environment(Autoregression(A, Q**0.5))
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
    """The agents' mean variance and squared error, of the sum of Sims's two variables."""
    sim = Simulation(WORLD, seed=1)
    sim.add(InattentiveAgent(COSTS, target=[1, 1], discount_factor=discount_factor), len(COSTS))
    return sim.run(until=steps).summary[["variance", "squared_error"]].iloc[0].tolist()


def population_in_numpy(steps):
    """The same for myopic agents, who are on the last axis. One target needs no eigenvalues."""
    rng, n, timeline = np.random.default_rng(2), len(COSTS), []
    S = np.repeat(np.diag(np.diag(Q) / (1 - np.diag(A) ** 2))[:, :, None], n, axis=2)
    means, totals, slopes = np.zeros((2, n)), np.zeros((3, n)), np.diag(A)[:, None]
    for state in WORLD.realise(1).at(np.arange(float(steps))).sum(axis=1):
        with_target = S[0] + S[1]
        before = with_target[0] + with_target[1]
        after = np.minimum(before, COSTS / 2)
        share = 1 - after / before
        # The gain times the noise, in a form that is 0 for those who buy nothing.
        change = share * (state - means.sum(0)) + np.sqrt(share * after) * rng.standard_normal(n)
        means += with_target * (change / before)
        S -= with_target[:, None] * (with_target * (share / before))
        estimate = means.sum(0)
        measures = after, (state - estimate) ** 2, COSTS * np.log(before / after) / 2
        for total, measure in zip(totals, measures, strict=True):
            total += measure
        timeline.append((*map(np.mean, measures), estimate.mean(), estimate.std()))
        means *= slopes
        S *= (slopes * slopes.T)[:, :, None]
        S += Q[:, :, None]
    return totals[:2].mean(axis=1) / steps


def myopic_agents():
    ours, (variance, error) = timed(lambda: population(50))
    theirs, expected = timed(lambda: population_in_numpy(50))
    np.testing.assert_allclose(variance, expected[0], rtol=1e-9)
    np.testing.assert_allclose(error, expected[1], rtol=0.01)
    return ours, theirs


def forward_looking_agents():
    ours, patient = timed(lambda: population(500, 0.9), repeats=1)
    theirs, myopic = timed(lambda: population(500), repeats=1)
    assert patient[0] < myopic[0]
    return ours, theirs


def allocating(n=3700, steps=53):
    """Three sources about a continuous system, within a budget."""
    world = Environment(LinearSystem([[-0.2, 0], [0.3, -0.5]], [[0.6, 0], [0.2, 0.5]]))
    sources = [Source([1, 1]), Source([1, 0], cost=1.5), Source([0, 1], cost=1.5)]

    def run(schedule):
        sim = Simulation(world, seed=1)
        sim.add(AllocatingAgent(COSTS[:n] / 100, sources, budget=0.1), n, schedule=schedule)
        summary = sim.run(until=steps).summary.iloc[0]
        assert 0 < summary.spending <= 0.1 + 1e-9

    return timed(lambda: run(Poisson(1)))[0], timed(lambda: run(None))[0]


def equilibrium():
    seconds, found = timed(
        lambda: attention_equilibrium(ARMA([0.93]), 0.7, cost=0.5, discount_factor=0.9)
    )
    best = optimal_attention(found.process, found.target, cost=0.5, discount_factor=0.9)
    np.testing.assert_allclose(found.variance, best.variance, rtol=1e-3)
    return seconds, 0.5


def rows():
    job = "10⁵ myopic inattentive agents, 2 variables"
    yield Row(job, "NumPy, agents on the last axis", 2, myopic_agents)
    job = "10⁵ forward-looking inattentive agents, 500 steps"
    yield Limit(job, "myopic agents", 1 / 3, forward_looking_agents)
    for size, target in (2, 20), (40, 3):
        job = f"optimal_attention, {size} variables"
        yield Row(job, "the plain iteration in NumPy", target, partial(steady_state, size))
    yield Limit("3,700 `AllocatingAgent`s under `Poisson`", "under `Every`", 0.2, allocating)
    yield Limit("`attention_equilibrium`, a persistent shock", "0.5 s", 1, equilibrium)
