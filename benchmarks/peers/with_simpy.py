"""One SimPy process for each learner."""

import random

import simpy

from .readers import Reader, World


class Living(Reader):
    def __init__(self, env, world, poisson):
        self.join(world)
        env.process(self.live(env, world.rng, poisson))

    def live(self, env, rng, poisson):
        if poisson:
            yield env.timeout(rng.expovariate(1))
        while True:
            self.wake(env.now)
            yield env.timeout(rng.expovariate(1) if poisson else 1)


def simulate(n, steps, poisson=False):
    env, world = simpy.Environment(), World(random.Random(1))
    readers = [Living(env, world, poisson) for _ in range(n)]

    def census():
        while True:
            world.census(env.now, [reader.mean for reader in readers])
            yield env.timeout(1)

    env.process(census())
    env.run(until=steps)
    return world.summary()
