"""Cycles of saving and buying, for an agent with an allowance and an outside option."""

import math
from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np

from beliefsim.simulator import Group

from .clusters import Clusters
from .horizons import Horizon
from .outlooks import outlook_of
from .uncertainty import StateOutlook
from .wakeups import rates, sample_schedules

#: The wake-ups to save for, and then to buy for.
Cycle = tuple[int, int]

_EVEN = (0, 1)
_NEAR = 1.01  # longer cycles go on improving, so one this near the limit will do
_SHARES = np.geomspace(0.01, 1, 24)  # buying for less of the time than this gains under 1 %
_REPEATS = 4  # a trial holds at least this many cycles, unless the timetable ends
_REGRET = 0.015  # of the check on an agent's relative loss from using its cluster's cycle
_NEIGHBOURS = 6


def best_cycles(group: Group, rows: np.ndarray) -> np.ndarray:
    """For the agents at these positions: a row of wake-ups to save for, and then to buy for.

    A cluster shares its centre's cycle. It is split while that cycle serves the centres next to it
    so much worse than their own that it may fail its own farthest agent.
    """
    costs, budgets, options = (
        np.asarray(group[name])[rows] for name in ("cost", "budget", "outside_option")
    )
    allowances, rate = budgets / costs, rates(group)[rows]
    size = 4096 if outlook_of(group, rows[0]).recursive else 256
    if not sample_schedules(group, 1.0, 1, 1).size:
        return np.tile(_EVEN, (len(rows), 1))

    @lru_cache(maxsize=1)
    def saver(i: int) -> _Saver:
        times = sample_schedules(group, rate[i], size, 2)
        outlook, ends = outlook_of(group, rows[i]), times.shape[1] < size
        if isinstance(outlook, StateOutlook) and not ends:
            # In the long run, whatever has no shocks is known, and the start is forgotten.
            outlook = StateOutlook(outlook.space, 0 * outlook.covariance, group.sim.now)
        return _Saver(outlook.trials(times), len(times), allowances[i], options[i], ends)

    @cache
    def cycle(i: int) -> Cycle:
        return saver(i).best_cycle()

    @cache
    def loss(i: int, tried: Cycle) -> float:
        return saver(i).relative_loss(tried)

    clusters = Clusters([np.log(np.clip(x, 1e-30, 1e30)) for x in (allowances, options, rate)])
    while not clusters.exact:
        centres, points = clusters.centres, clusters.points
        steepest = np.zeros(len(centres))  # regret for each unit of distance
        neighbours = centres[clusters.neighbours(_NEIGHBOURS)]
        cycles = [cycle(centre) for centre in centres]
        for other in np.unique(neighbours):
            for k in np.flatnonzero((neighbours == other).any(axis=1)):
                regret = loss(other, cycles[k]) / loss(other, cycle(other)) - 1
                distance = math.dist(points[other], points[centres[k]])
                steepest[k] = max(steepest[k], regret / distance)
        doubtful = clusters.worst(steepest[clusters.of_agent] * clusters.distances, _REGRET)
        if not len(doubtful):
            break
        clusters.split(doubtful)
    return np.array([cycle(centre) for centre in clusters.centres])[clusters.of_agent]


class _Saver:
    """One agent's losses on its trials, if it is given `allowance` of precision at each wake-up."""

    def __init__(
        self, trials: Horizon, count: int, allowance: float, option: float, ends: bool
    ) -> None:
        """There are `count` trials. If the timetable `ends` within them, they are judged whole."""
        self.trials, self.count, self.size = trials, count, trials.size // count
        self.allowance, self.option, self.ends = allowance, option, ends
        self.even = self._losses(allowance)

    def best_cycle(self) -> Cycle:
        """The shortest cycle near the limit of long ones or, failing that, near the best tried."""
        if not self.even.any():
            return _EVEN
        idle = self._losses(0.0).mean()

        @cache
        def long_cycle(share: float) -> float:
            return share * self._losses(self.allowance / share).mean() + (1 - share) * idle

        share = min(_SHARES, key=long_cycle)
        for width in 0.2 / 2 ** np.arange(1, 7):
            share = min(share, share * (1 - width), min(share * (1 + width), 1), key=long_cycle)
        limit = long_cycle(share) / self.even.mean()

        tried = {}
        for length, burst in _candidates(self.size if self.ends else self.size // _REPEATS, share):
            cycle = length - burst, burst
            tried[cycle] = self.relative_loss(cycle)
            if tried[cycle] <= _NEAR * limit:
                return cycle
        least = min(tried.values())
        return next(cycle for cycle, loss in tried.items() if loss <= _NEAR * least)

    def relative_loss(self, cycle: Cycle) -> float:
        """The loss in whole cycles over an even rate's at the same wake-ups, so trends cancel."""
        if cycle == _EVEN or not self.even.any():
            return 1.0
        saves_for, length = cycle[0], sum(cycle)
        one_cycle = np.repeat([0, self.allowance * length / cycle[1]], [saves_for, cycle[1]])
        precisions = np.tile(one_cycle, self.size // length + 1)[: self.size]
        whole = slice(self.size if self.ends else len(self.even) // length * length)
        losses = self._losses(np.tile(precisions, self.count))
        return losses[whole].sum() / self.even[whole].sum()

    def _losses(self, precisions: np.ndarray | float) -> np.ndarray:
        """The sum over trials of the loss at each wake-up of the long run."""
        variances = self.trials.follow(0.0, precisions)[1].reshape(self.count, self.size)
        start = 0 if self.ends else self.size // 8
        return np.minimum(variances[:, start:], self.option).sum(axis=0)


def _candidates(longest: int, share: float) -> Iterator[tuple[int, int]]:
    """Lengths, shortest first, each with bursts of about a long cycle's best share, or less."""
    yield 1, 1
    length = 2
    while length <= longest:
        ideal = share * length
        bursts = (round(ideal), int(ideal), math.ceil(ideal), int(0.7 * ideal), int(ideal / 3), 1)
        yield from ((length, burst) for burst in dict.fromkeys(bursts) if 0 < burst < length)
        length += 1 if length < 40 else length // 4
