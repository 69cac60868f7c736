"""Cycles of saving and buying, for an agent with an allowance and an outside option."""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np

from beliefsim.simulator import Group

from .futures import futures, rates
from .horizons import Horizon
from .kinds import kinds
from .outlooks import StateOutlook, outlook_of

_NEAR = 1.01  # longer cycles go on improving, so one this near the limit will do
_SHARES = np.geomspace(0.01, 1, 24)  # buying for less of the time than this gains under 1 %
_REPEATS = 4  # a trial holds at least this many cycles, unless the timetable ends


def best_cycles(group: Group, rows: np.ndarray) -> np.ndarray:
    """For the agents at these positions: a row of wake-ups to save for, and then to buy for."""
    costs, budgets, options = (
        np.asarray(group[name])[rows] for name in ("cost", "budget", "outside_option")
    )
    allowances, rate = budgets / costs, rates(group)[rows]
    most, size = (64, 4096) if outlook_of(group, rows[0]).recursive else (16, 256)
    alike = kinds([np.log(np.clip(x, 1e-300, 1e300)) for x in (allowances, options, rate)], most)
    cycles = np.tile([0, 1], (len(alike.examples), 1))
    for kind, example in enumerate(alike.examples):
        times = futures(group, rate[example], size, 2)
        if times.size:
            outlook, ends = outlook_of(group, rows[example]), times.shape[1] < size
            if isinstance(outlook, StateOutlook) and not ends:
                # In the long run, whatever has no shocks is known, and the start is forgotten.
                outlook = StateOutlook(outlook.form, 0 * outlook.covariance, group.sim.now)
            horizons = [outlook.horizon(own) for own in times]
            cycles[kind] = _best_cycle(horizons, allowances[example], options[example], ends)
    return cycles[alike.of_agent]


def _best_cycle(
    horizons: list[Horizon], allowance: float, option: float, ends: bool
) -> tuple[int, int]:
    """The shortest cycle near the limit of long ones or, failing that, near the best tried."""
    size = horizons[0].size
    start = 0 if ends else size // 8  # the long run begins here

    def losses(precisions: np.ndarray | float) -> np.ndarray:
        variances = [horizon.follow(0.0, precisions)[1][start:] for horizon in horizons]
        return np.minimum(variances, option).sum(axis=0)

    even, idle = losses(allowance), losses(0.0).mean()
    if not even.any():
        return 0, 1

    @cache
    def long_cycle(share: float) -> float:
        return share * losses(allowance / share).mean() + (1 - share) * idle

    share = min(_SHARES, key=long_cycle)
    for width in 0.2 / 2 ** np.arange(1, 7):
        share = min(share, share * (1 - width), min(share * (1 + width), 1), key=long_cycle)
    limit = long_cycle(share) / even.mean()

    tried, steps = {}, np.arange(size)
    for length, burst in _candidates(size if ends else size // _REPEATS, share):
        buying = steps % length >= length - burst
        # Whole cycles are measured against an even rate at the same wake-ups, so trends cancel.
        whole = slice(size if ends else len(even) // length * length)
        loss = losses(buying * (allowance * length / burst))[whole].sum() / even[whole].sum()
        tried[length - burst, burst] = loss
        if loss <= _NEAR * limit:
            return length - burst, burst
    least = min(tried.values())
    return next(cycle for cycle, loss in tried.items() if loss <= _NEAR * least)


def _candidates(longest: int, share: float) -> Iterator[tuple[int, int]]:
    """Lengths, shortest first, each with bursts of about a long cycle's best share, or less."""
    yield 1, 1
    length = 2
    while length <= longest:
        ideal = share * length
        bursts = (round(ideal), int(ideal), math.ceil(ideal), int(0.7 * ideal), int(ideal / 3), 1)
        yield from ((length, burst) for burst in dict.fromkeys(bursts) if 0 < burst < length)
        length += 1 if length < 40 else length // 4
