"""The benchmark's model as plain objects, for the frameworks that step agents one by one."""

import math
from collections import defaultdict


class World:
    """A Brownian path, drawn forwards as it is asked for, and the timeline."""

    def __init__(self, rng):
        self.rng, self.time, self.value = rng, 0.0, rng.gauss(0, 1)
        self.timeline, self.censuses = defaultdict(lambda: [0.0] * 5), []

    def state(self, now):
        if now > self.time:
            self.value += self.rng.gauss(0, math.sqrt(now - self.time))
            self.time = now
        return self.value

    def census(self, now, means):
        centre = sum(means) / len(means)
        spread = math.sqrt(sum([(mean - centre) ** 2 for mean in means]) / len(means))
        self.censuses.append((self.state(now), centre, spread))

    def summary(self):
        """The mean variance, precision, squared error and loss over wake-ups."""
        totals = map(sum, zip(*self.timeline.values(), strict=True))
        count, variance, precision, error, spending = totals
        return [total / count for total in (variance, precision, error, error + spending)]


class Reader:
    def join(self, world):
        self.world, self.cost = world, world.rng.lognormvariate(math.log(0.25), 0.5)
        self.mean, self.variance, self.since = 0.0, 1.0, 0.0
        self.error = self.spending = self.loss = 0.0

    def wake(self, now):
        state = self.world.state(now)
        variance, self.since = self.variance + now - self.since, now
        precision = max(1 / math.sqrt(self.cost) - 1 / variance, 0)
        self.variance = variance / (1 + precision * variance)
        if precision > 0:
            signal = self.world.rng.gauss(state, 1 / math.sqrt(precision))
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
