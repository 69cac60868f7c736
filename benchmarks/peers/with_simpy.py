"""Myopic learners and a Brownian state, as one SimPy process each."""

import math
import random
from collections import defaultdict

import simpy


class World:
    """The path is drawn forwards, as the clock asks for it."""

    def __init__(self, env, rng):
        self.env, self.rng, self.time, self.value = env, rng, 0.0, rng.gauss(0, 1)
        self.timeline = defaultdict(lambda: [0.0] * 5)

    def state(self):
        now = self.env.now
        if now > self.time:
            self.value += self.rng.gauss(0, math.sqrt(now - self.time))
            self.time = now
        return self.value


class Reader:
    def __init__(self, world):
        self.world, self.cost = world, world.rng.lognormvariate(math.log(0.25), 0.5)
        self.mean, self.variance, self.since = 0.0, 1.0, 0.0
        self.error = self.spending = self.loss = 0.0

    def live(self, poisson):
        env, rng = self.world.env, self.world.rng
        if poisson:
            yield env.timeout(rng.expovariate(1))
        while True:
            self.wake(env.now, rng)
            yield env.timeout(rng.expovariate(1) if poisson else 1)

    def wake(self, now, rng):
        state = self.world.state()
        variance, self.since = self.variance + now - self.since, now
        precision = max(1 / math.sqrt(self.cost) - 1 / variance, 0)
        self.variance = variance / (1 + precision * variance)
        if precision > 0:
            signal = rng.gauss(state, 1 / math.sqrt(precision))
            self.mean += self.variance * precision * (signal - self.mean)
        error, spending = (self.mean - state) ** 2, self.cost * precision
        self.error += error
        self.spending += spending
        self.loss += error + spending
        row = self.world.timeline[int(now)]
        row[0] += 1
        row[1] += self.variance
        row[2] += precision
        row[3] += error
        row[4] += spending


def census(world, readers, rows):
    while True:
        state, means = world.state(), [reader.mean for reader in readers]
        centre = sum(means) / len(means)
        rows.append((state, centre, math.sqrt(sum((m - centre) ** 2 for m in means) / len(means))))
        yield world.env.timeout(1)


def simulate(n, steps, poisson=False):
    """The mean variance and precision over wake-ups."""
    env = simpy.Environment()
    world = World(env, random.Random(1))
    readers = [Reader(world) for _ in range(n)]
    for reader in readers:
        env.process(reader.live(poisson))
    env.process(census(world, readers, []))
    env.run(until=steps)
    count, variance, precision, *_ = map(sum, zip(*world.timeline.values(), strict=True))
    return [variance / count, precision / count]
