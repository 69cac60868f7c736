"""Bayesians facing change points. Both sides keep the same mixture, and the same measures."""

import numpy as np
from harness import Row, timed

from beliefsim.agents import BudgetAgent
from beliefsim.agents.beliefs.mixture import KEPT
from beliefsim.environments import ChangePoints, Environment
from beliefsim.simulator import Simulation

WORLD, AGENTS, STEPS = ChangePoints(rate=0.1, sigma0=3), 10_000, 200
FIRSTS, SECONDS = np.triu_indices(KEPT + 1, 1)


def simulated():
    sim = Simulation(Environment(WORLD), seed=1)
    sim.add(BudgetAgent(cost=1, budget=1), n=AGENTS)
    return sim.run(until=STEPS).summary.iloc[0]


def with_numpy(states):
    """Each array has a row for each normal. The last row is for a change since the last signal."""
    rng, everyone = np.random.default_rng(1), np.arange(AGENTS)
    w, m, v = np.zeros((3, KEPT + 1, AGENTS))
    w[0], v[:] = 1, WORLD.sigma0**2
    totals, timeline = np.zeros((2, AGENTS)), []
    for step, state in enumerate(states):
        calm = np.exp(-WORLD.rate) if step else 1.0
        w *= calm
        w[-1], m[-1], v[-1] = 1 - calm, 0, WORLD.sigma0**2
        surprise, inverse = state + rng.standard_normal(AGENTS) - m, 1 / (v + 1)
        w *= np.sqrt(inverse) * np.exp(-(surprise**2) * inverse / 2)
        w /= w.sum(0)
        v *= inverse
        m += v * surprise
        mean = (w * m).sum(0)
        measures = (w * (v + (m - mean) ** 2)).sum(0), (mean - state) ** 2
        totals += measures
        timeline.append((*np.mean(measures, axis=1), mean.mean(), mean.std()))

        lost = np.empty((len(FIRSTS), AGENTS))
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
    return totals.mean(1) / len(states)


def change_points():
    states = Environment(WORLD).realise(1).at(np.arange(float(STEPS)))
    ours, summary = timed(simulated)
    theirs, measures = timed(lambda: with_numpy(states))
    assert np.allclose(measures, [summary.variance, summary.squared_error], rtol=0.01)
    return ours, theirs


def rows():
    yield Row("10⁴ Bayesians facing change points, 200 steps", "NumPy", 5, change_points)
