"""The wake-ups that a group's agents have ahead of them, for trying out simple policies."""

import math
from functools import cache

import numpy as np

from beliefsim.environments import StateSpace
from beliefsim.environments.linear.transitions import DISCRETE
from beliefsim.simulator import Every, Group
from beliefsim.simulator.kernels import generator
from beliefsim.simulator.schedules import Schedule, Timetable


def sample_schedules(group: Group, rate: float, size: int, draws: int) -> np.ndarray:
    """A row of the next `size` times, or those that are left; under Poisson, `draws` rows."""
    if isinstance(group.schedule, Timetable):
        first = group.next_wakeup
        return group.schedule.between(first, first + size)[None]
    return group.sim.now + _arrivals(size, draws) / rate


def rates(group: Group) -> np.ndarray:
    """Each agent's wake-ups in a unit of time: under a timetable, the mean of the next few."""
    if not isinstance(group.schedule, Timetable):
        return np.asarray(group["rate"])
    (times,) = sample_schedules(group, 0.0, 32, 1)
    span = times[-1] - times[0] if len(times) else 0.0
    return np.full(len(group), (len(times) - 1) / span if span else 1.0)


def repeats(space: StateSpace, schedule: Schedule) -> bool:
    """Whether the state's way to the next wake-up has the same law after each of them."""
    if not isinstance(schedule, Every):
        return schedule.endless and space.is_diffusion
    steps = [schedule.interval / part.span for part in space.components if part.kind == DISCRETE]
    return all(math.isclose(count, round(count), rel_tol=1e-13) for count in steps)


def window_end(timetable: Timetable, first: int, size: int) -> int:
    """The number of the wake-up `size` after `first`, or of the next that is at a new time."""
    last = timetable.time(first + size - 1)
    return timetable.count_before(math.nextafter(last, math.inf))


@cache
def _arrivals(size: int, draws: int) -> np.ndarray:
    """Poisson times of rate 1, the same in every run. Each gap is stratified across the rows."""
    rng = generator(0, "planning")
    strata = rng.permuted(np.tile(np.arange(draws)[:, None], size), axis=0)
    within = rng.permuted(np.tile(np.arange(size) + 0.5, (draws, 1)), axis=1) / size
    return np.cumsum(-np.log((strata + within) / draws), axis=1)
