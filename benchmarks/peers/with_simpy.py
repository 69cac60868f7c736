"""One SimPy process for each learner."""

import random

import simpy

from .readers import Reader, World


class Living(Reader):
    def live(self, env, poisson, trace):
        rng = self.world.rng
        if poisson:
            yield env.timeout(rng.expovariate(1))
        while True:
            self.wake(env.now)
            if trace is not None:
                trace.append((env.now, self, self.world.value, self.mean, self.variance))
            yield env.timeout(rng.expovariate(1) if poisson else 1)


class Friend(Reader):
    action = action_loss = 0.0

    def live(self, env, heard):
        world = self.world
        while True:
            yield env.timeout(world.rng.expovariate(1))
            crowd = sum(friend.action for friend in heard) / len(heard)
            self.wake(env.now)
            self.action = 0.7 * self.mean + 0.3 * crowd
            self.action_loss += (self.action - world.value) ** 2


def simulate(n, steps, poisson=False, trace=False):
    """The mean variance, precision, squared error and loss over wake-ups."""
    env, world, rows = simpy.Environment(), World(random.Random(1)), [] if trace else None
    readers = [Living() for _ in range(n)]
    for reader in readers:
        reader.join(world)
        env.process(reader.live(env, poisson, rows))
    variance, precision, error, spending, _ = run(env, world, readers, steps)
    return [variance, precision, error, error + spending]


def among_friends(heard, steps):
    """The same under Poisson wake-ups, if agent i reads the actions of those in `heard[i]`."""
    env, world = simpy.Environment(), World(random.Random(1))
    people = [Friend() for _ in heard]
    for person, numbers in zip(people, heard, strict=True):
        person.join(world)
        env.process(person.live(env, [people[k] for k in numbers]))
    variance, precision, error, spending, wakeups = run(env, world, people, steps)
    action_loss = sum(person.action_loss for person in people) / wakeups
    return [variance, precision, error, action_loss + spending]


def run(env, world, readers, steps):
    """The mean of each measure, and the number of wake-ups."""
    for now in range(1, steps + 1):
        world.census(env.now, [reader.mean for reader in readers])
        env.run(until=now)
    wakeups, *totals = map(sum, zip(*world.timeline.values(), strict=True))
    return [*(total / wakeups for total in totals), wakeups]
