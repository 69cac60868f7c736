"""Agents that meet, and beliefs of their own, against the same models in NumPy and SimPy.

Each side is timed from building the model to reading its summary. Figures are per wake-up.
"""

from functools import cache, partial

import numpy as np
from harness import Limit, Row, timed
from peers import with_numpy, with_simpy
from populations import COSTS, ours, race
from scipy import sparse

from beliefsim.agents import Learner, MyopicAgent, follow
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Mean, Poisson, Simulation


class Forecaster(MyopicAgent):
    compiled = True
    action: float = 0.0
    crowd: float = 0.0

    def action_loss(self, state):
        self.action = 0.7 * self.mean + 0.3 * self.crowd
        return (self.action - state) ** 2


class Overconfident(MyopicAgent):
    compiled = True
    trust: float = 1.0

    def update(self, signal, precision):
        return super().update(signal, self.trust * precision)


@cache
def friends(n):
    """Each agent hears 10 others, picked at random."""
    heard = (np.arange(n)[:, None] + np.random.default_rng(1).integers(1, n, (n, 10))) % n
    return sparse.csr_array((np.ones(10 * n), heard.ravel(), np.arange(n + 1) * 10), (n, n))


def linked(n, steps, on_graph=False, schedule=None):
    sim = Simulation(Environment(BrownianMotion()), seed=1, threads=2)
    link = Mean("action", graph=friends(n) if on_graph else None)
    sim.add(Forecaster(cost=COSTS, crowd=link), n, schedule=schedule)
    return sim.run(steps).summary


def friends_in_numpy(n, steps):
    return with_numpy.simulate(n, steps, crowd=(friends(n) / 10).dot)


def friends_in_simpy(n, steps):
    return with_simpy.among_friends(friends(n).indices.reshape(n, 10).tolist(), steps)


def following(rows=1000, steps=200):
    signals = np.random.default_rng(1).standard_normal((rows, steps)).cumsum(axis=1)
    signals[::7, ::5] = np.nan
    agent = Learner(cost=1, prior=BrownianMotion())

    def in_numpy():
        means, variances = np.empty((2, steps, rows))
        mean, variance = np.zeros(rows), np.zeros(rows)
        for k, signal in enumerate(signals.T):
            seen = ~np.isnan(signal)
            gain = seen * (variance + 1) / (variance + 1.5)
            means[k] = mean = mean + gain * np.where(seen, signal - mean, 0)
            variances[k] = variance = (1 - gain) * (variance + 1)
        return means.T, variances.T

    (mine, answer), (theirs, expected) = (
        timed(lambda: follow(agent, signals, 2), 9),
        timed(in_numpy, 9),
    )
    np.testing.assert_allclose(answer, expected, atol=1e-9)
    return mine, theirs


def rows():
    for label, n, steps in [("10³", 10**3, 2000), ("10⁵", 10**5, 200), ("10⁶", 10**6, 40)]:
        measure = partial(race, linked, partial(with_numpy.simulate, crowd=np.mean), n, steps)
        yield Row(f"{label} learners who read the group's mean", "NumPy", 4, measure, "ns")
    sides = partial(linked, on_graph=True), friends_in_numpy
    job = "10⁵ learners who read 10 neighbours"
    yield Row(job, "NumPy and SciPy", 3, partial(race, *sides, 10**5, 200), "ns")
    sides = partial(linked, on_graph=True, schedule=Poisson(1)), friends_in_simpy
    yield Row(f"{job}, Poisson", "SimPy", 20, partial(race, *sides, 10**5, 6), "ns")
    measure = partial(race, partial(ours, kind=Overconfident), ours, 10**4, 1000)
    yield Limit("10⁴ learners with a compiled `update`", "the built-in one", 0.8, measure, "ns")
    yield Row("`follow` on 1,000 rows of 200", "NumPy", 5, following)
