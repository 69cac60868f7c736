"""Refuses, before it starts, a run that could not be finished."""

import math

import numpy as np

from ..recording.ledger import check_timeline
from ..schedules import At, Schedule
from ..truth import SharedPath
from .scheduler import Scheduler


def check_horizon(
    schedulers: list[Scheduler],
    paths: list[SharedPath],
    hooks: list[Schedule],
    now: float,
    horizon: float,
) -> float:
    """Returns the horizon or, if there is none, the last time of any schedule."""
    until = horizon
    if horizon == math.inf:
        schedules = [*hooks, *(each.setup.schedule for each in schedulers if each.setup.schedule)]
        until = max([now, *map(_last_time, schedules)])
    ledgers = [each.runner.recorder.ledger for each in schedulers]
    check_timeline(sum(until / each.grid.interval - each.first for each in ledgers if each.grid))
    for each in schedulers:
        runner = each.runner
        each.times.check_horizon(until)
        wakeups = each.times.wakeups_before(until)
        if runner.trace and not (each.setup.has_process or runner.routine.activity):
            runner.trace.check_room(wakeups * len(runner.table))
        runner.routine.check_horizon(horizon, wakeups, runner.members.get)
    for path in paths:
        readers = [each for each in schedulers if each.runner.path is path]
        path.path.check_horizon(until, _distinct_times(readers, now, until) if path.capacity else 0)
    return until


def _last_time(schedule: Schedule) -> float:
    if not isinstance(schedule, At):
        raise ValueError(f"{schedule} never ends, so the run needs a horizon: sim.run(until=...).")
    return schedule.times.max(initial=0)


def _distinct_times(schedulers: list[Scheduler], now: float, until: float) -> float:
    """About how many times these groups will ask their path for."""
    asked = [each.times.distinct_times(until) for each in schedulers]
    grid = schedulers[0].runner.recorder.ledger.grid if schedulers else None
    if grid:
        asked.append(grid.between(grid.count_before(now), grid.count_before(until)))
    listed = [times for times in asked if isinstance(times, np.ndarray)]
    counted = [count for count in asked if not isinstance(count, np.ndarray)]
    return len(np.unique(np.concatenate([[], *listed]))) + sum(counted)
