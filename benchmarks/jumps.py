"""Bayesians whose priors jump, or have no state-space form.

Each peer faces our path of the truth, keeps the same kind of belief, and takes the same measures.
"""

from functools import partial

import numpy as np
from harness import Limit, Row, timed
from scipy.linalg import expm
from scipy.stats import lognorm

from beliefsim.agents import BudgetAgent, MyopicAgent
from beliefsim.agents.beliefs.mixture import KEPT
from beliefsim.environments import ChangePoints, Environment, Jumps, Regimes, SquaredExponential
from beliefsim.simulator import Poisson, Simulation

WORLD = ChangePoints(rate=0.1, sigma0=3)
FIRSTS, SECONDS = np.triu_indices(KEPT + 1, 1)
CYCLE = Regimes(levels=[-1, 0, 2], rates=[[0, 0.1, 0.05], [0.1, 0, 0.1], [0.05, 0.1, 0]])
SMOOTH, COSTS = SquaredExponential(3), np.random.default_rng(0).lognormal(-3, 0.5, 1730)


def simulated(process, agent, n, steps, schedule=None):
    sim = Simulation(Environment(process), seed=1)
    sim.add(agent, n=n, schedule=schedule)
    return sim.run(until=steps).summary.iloc[0]


def race(process, agent, peer, n, steps):
    ours, summary = timed(lambda: simulated(process, agent, n, steps))

    def in_numpy():
        states = Environment(process).realise(1).at(np.arange(float(steps)))
        return measured(peer(states, n), states)

    theirs, measures = timed(in_numpy, repeats=1)
    np.testing.assert_allclose(measures, [summary.variance, summary.squared_error], rtol=0.02)
    return ours, theirs


def measured(beliefs, states):
    """The mean variance and squared error, from each step's means and variances."""
    totals, timeline = 0, []
    for (mean, variance), state in zip(beliefs, states, strict=True):
        measures = np.array([variance, (mean - state) ** 2])
        totals += measures
        timeline.append((*measures.mean(axis=1), mean.mean(), mean.std()))
    return totals.mean(axis=1) / len(states)


def mixtures(states, n):
    """Each array has a row for each normal. The last row is for a change since the last signal."""
    rng, everyone = np.random.default_rng(1), np.arange(n)
    w, m, v = np.zeros((3, KEPT + 1, n))
    w[0], v[:] = 1, WORLD.sigma0**2
    for step, state in enumerate(states):
        calm = np.exp(-WORLD.rate) if step else 1.0
        w *= calm
        w[-1], m[-1], v[-1] = 1 - calm, 0, WORLD.sigma0**2
        surprise, inverse = state + rng.standard_normal(n) - m, 1 / (v + 1)
        w *= np.sqrt(inverse) * np.exp(-(surprise**2) * inverse / 2)
        w /= w.sum(0)
        v *= inverse
        m += v * surprise
        mean = (w * m).sum(0)
        yield mean, (w * (v + (m - mean) ** 2)).sum(0)

        lost = np.empty((len(FIRSTS), n))
        for pair, (a, b) in enumerate(zip(FIRSTS, SECONDS, strict=True)):
            both = v[a] + v[b]
            apart = both * ((v[a] - v[b]) ** 2 + (m[a] - m[b]) ** 2 * both)
            lost[pair] = w[a] * w[b] * apart / (v[a] * v[b] * (w[a] + w[b]) + 1e-200)
        closest = lost.argmin(0)
        a, b = (FIRSTS[closest], everyone), (SECONDS[closest], everyone)
        weight, apart = w[a] + w[b], m[b] - m[a]
        share = w[b] / np.maximum(weight, 1e-300)
        v[a] += share * (v[b] - v[a] + (1 - share) * apart**2)
        m[a] += share * apart
        w[a] = weight
        w[b], m[b], v[b] = w[-1], m[-1], v[-1]


def chances(states, n):
    """Hamilton's filter, with a row for each regime."""
    rng, levels, rates = np.random.default_rng(1), np.array(CYCLE.levels), np.array(CYCLE.rates)
    move = expm(rates - np.diag(rates.sum(axis=1))).T
    p = np.repeat(np.array(CYCLE.shares)[:, None], n, axis=1)
    for state in states:
        p *= np.exp(-((state + rng.standard_normal(n) - levels[:, None]) ** 2) / 2)
        p /= p.sum(0)
        mean = levels @ p
        yield mean, levels**2 @ p - mean**2
        p = move @ p


def factors(states, n):
    """Each myopic agent's Cholesky factor of its signals' covariance gains a row at each step."""
    rng, times = np.random.default_rng(1), np.arange(float(len(states)))
    prior = SMOOTH.covariance(times[:, None], times)
    L, surprises = np.zeros((n, len(times), len(times))), np.zeros((n, len(times)))
    for t, state in enumerate(states):
        row = L[:, t, :t]
        mean = np.einsum("ij,ij->i", row, surprises[:, :t])
        cross = prior[t, t:] - (L[:, t:, :t] @ row[:, :, None])[:, :, 0]
        precision = np.maximum(COSTS**-0.5 - 1 / cross[:, 0], 0)
        kept = 1 / (1 + precision * cross[:, 0])
        L[:, t:, t] = cross * np.sqrt(precision * kept)[:, None]
        noisy = np.sqrt(precision) * (state - mean) + rng.standard_normal(n)
        surprises[:, t] = np.sqrt(kept) * noisy
        yield mean + L[:, t, t] * surprises[:, t], kept * cross[:, 0]


def at_ten_times(process, agent, n, steps, schedule=None):
    """Nanoseconds for each wake-up, of ten times the agents and of these."""
    runs = [timed(partial(simulated, process, agent, k, steps, schedule), 1) for k in (10 * n, n)]
    np.testing.assert_allclose(*(summary.variance for _, summary in runs), rtol=0.1)
    return [seconds / summary.wakeups * 1e9 for seconds, summary in runs]


def rows():
    steady, varied = BudgetAgent(cost=1, budget=1), MyopicAgent(COSTS)
    for job, target, model in [
        ("10⁴ Bayesians facing change points, 200 steps", 5, (WORLD, steady, mixtures, 10**4, 200)),
        ("23,000 Bayesians facing 3 regimes, 170 steps", 2, (CYCLE, steady, chances, 23_000, 170)),
    ]:
        yield Row(job, "NumPy", target, partial(race, *model))
    note = "The peer knows all the times in advance, and so works out the prior's covariance once."
    measure = partial(race, SMOOTH, varied, factors, 1730, 53)
    yield Row("1,730 varied learners, no state-space form", "NumPy", 2, measure, note=note)
    forgetful = MyopicAgent(lognorm(0.5, scale=0.05), memory=7)
    for job, model in {
        "17,000 Bayesians facing jumps, under `Poisson`": (
            Jumps(0.1, 2),
            steady,
            1700,
            53,
            Poisson(1),
        ),
        "3,700 learners with `memory=7`, no state-space form": (SMOOTH, forgetful, 370, 23),
    }.items():
        yield Limit(job, "a tenth as many", 0.67, partial(at_ten_times, *model), "ns")
