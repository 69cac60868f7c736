"""Agents that meet, and beliefs of their own, against the same models in NumPy and SimPy.

Each side is timed from building the model to reading its summary. Figures are per wake-up.
"""

import random
from functools import cache, partial

import numpy as np
import simpy
from harness import Row, timed
from peers.readers import Reader, World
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
    matrix = sparse.csr_array((np.ones(10 * n), heard.ravel(), np.arange(n + 1) * 10), (n, n))
    return matrix, Mean("action", graph=matrix)


def linked(n, steps, on_graph=False, schedule=None):
    sim = Simulation(Environment(BrownianMotion()), seed=1, threads=2)
    link = friends(n)[1] if on_graph else Mean("action")
    sim.add(Forecaster(cost=COSTS, crowd=link), n, schedule=schedule)
    summary = sim.run(steps).summary
    return [summary.variance.item(), summary.precision.item()]


def with_numpy(n, steps, on_graph=False):
    rng, shares = np.random.default_rng(1), friends(n)[0] / 10 if on_graph else None
    cost = rng.lognormal(np.log(0.25), 0.5, n)
    target, timeline = 1 / np.sqrt(cost), []
    mean, variance, action, own_error, own_spending, own_loss = np.zeros((6, n))
    for state in np.cumsum(rng.standard_normal(steps)):
        crowd = shares @ action if on_graph else action.mean()
        known = 1 / (variance + 1)
        precision = np.maximum(target - known, 0)
        variance = 1 / (known + precision)
        mean += variance * (precision * (state - mean) + precision**0.5 * rng.standard_normal(n))
        action = 0.7 * mean + 0.3 * crowd
        error, spending = (mean - state) ** 2, cost * precision
        loss = (action - state) ** 2 + spending
        own_error += error
        own_spending += spending
        own_loss += loss
        row = variance.mean(), precision.mean(), error.mean(), spending.mean(), loss.mean()
        timeline.append((*row, mean.mean(), mean.std()))
    return np.mean(timeline, axis=0)[:2].tolist()


class Friend(Reader):
    action = action_loss = 0.0

    def live(self, env, world, heard):
        while True:
            yield env.timeout(world.rng.expovariate(1))
            crowd = sum(friend.action for friend in heard) / len(heard)
            self.wake(env.now)
            self.action = 0.7 * self.mean + 0.3 * crowd
            self.action_loss += (self.action - world.value) ** 2


def with_simpy(n, steps):
    env, world = simpy.Environment(), World(random.Random(1))
    people = [Friend() for _ in range(n)]
    for person, heard in zip(people, friends(n)[0].indices.reshape(n, 10).tolist(), strict=True):
        person.join(world)
        env.process(person.live(env, world, [people[k] for k in heard]))
    for now in range(1, steps + 1):
        world.census(env.now, [person.mean for person in people])
        env.run(until=now)
    return world.summary()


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
        measure = partial(race, linked, with_numpy, n, steps)
        yield Row(f"{label} learners who read the group's mean", "NumPy", 4, measure, "ns")
    sides = partial(linked, on_graph=True), partial(with_numpy, on_graph=True)
    job = "10⁵ learners who read 10 neighbours"
    yield Row(job, "NumPy and SciPy", 3, partial(race, *sides, 10**5, 200), "ns")
    sides = partial(linked, on_graph=True, schedule=Poisson(1)), with_simpy
    yield Row(f"{job}, Poisson", "SimPy", 20, partial(race, *sides, 10**5, 20, 5), "ns")
    measure = partial(race, partial(ours, kind=Overconfident), ours, 10**4, 1000)
    yield Row("10⁴ learners with a compiled `update`", "the built-in one", 0.8, measure, "ns")
    yield Row("`follow` on 1,000 rows of 200", "NumPy", 5, following)
