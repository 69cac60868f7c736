"""The functions that `Simulation.on` calls, and the rows that they return."""

import math
from collections.abc import Callable, Mapping
from numbers import Number
from typing import Any

from .checks import POSITIVE
from .clock import AFTER, BEFORE, Clock
from .engine.members import copier
from .kernels import generator
from .schedules import Poisson, Schedule, Timetable

CALL_LIMIT = 10**10


class Hooks:
    """All of one simulation's."""

    def __init__(self, clock: Clock, seed: int) -> None:
        self.clock, self._seed = clock, seed
        self.schedules: list[Schedule] = []
        self.records: list[dict[str, Any]] = []

    def add(self, schedule: Schedule, function: Callable[[], object], after: bool) -> None:
        priority = AFTER if after else BEFORE
        start = self.clock.due_before(priority)
        times: _Listed | _Random
        if isinstance(schedule, Timetable):
            times = _Listed(schedule, start)
        else:
            assert isinstance(schedule, Poisson)
            earlier = sum(isinstance(each, Poisson) for each in self.schedules)
            times = _Random(schedule, start, self._seed, earlier)
        if schedule.endless and self.clock.horizon == math.inf and not self.clock.awaits_event:
            raise ValueError(
                f"{schedule} never ends, so the run needs a horizon: sim.run(until=...)."
            )
        if self.clock.horizon is not None and self.clock.horizon < math.inf:
            _check_calls(schedule, self.clock.now, self.clock.horizon)
        _Hook(self, times, function, priority, len(self.schedules)).arm()
        self.schedules.append(schedule)

    def check_horizon(self, until: float) -> None:
        for schedule in self.schedules:
            if schedule.endless:
                _check_calls(schedule, self.clock.now, until)


def _check_calls(schedule: Any, now: float, until: float) -> None:
    if isinstance(schedule, Timetable):
        calls = schedule.count_before(until) - schedule.count_before(now)
    else:
        calls = schedule.rate * (until - now)
    if calls > CALL_LIMIT:
        raise ValueError(
            f"sim.on({schedule}, ...) would call its function {calls:.3g} times by time "
            f"{until:g}, and the limit is {CALL_LIMIT:.0e}."
        )


class _Listed:
    def __init__(self, timetable: Timetable, start: float) -> None:
        self._timetable, self._number = timetable, timetable.count_before(start)

    def next_time(self) -> float:
        self._number += 1
        return self._timetable.time(self._number - 1)


class _Random:
    def __init__(self, schedule: Poisson, start: float, seed: int, number: int) -> None:
        self._mean = 1 / POSITIVE.number("The rate of a Poisson schedule for sim.on", schedule.rate)
        self._rng, self._start, self._elapsed = generator(seed, "on", number), start, 0.0

    def next_time(self) -> float:
        self._elapsed += self._rng.exponential(self._mean)
        return self._start + self._elapsed


class _Hook:
    def __init__(
        self,
        hooks: Hooks,
        times: _Listed | _Random,
        function: Callable[[], object],
        priority: int,
        order: int,
    ) -> None:
        self._hooks, self._times, self._function = hooks, times, function
        self._priority, self._order = priority, order

    def arm(self) -> None:
        time = self._times.next_time()
        if time < math.inf:
            self._hooks.clock.alarm(time, self._priority, self._ring, self._order)

    def _ring(self) -> None:
        self.arm()
        row = self._function()
        if isinstance(row, Mapping):
            kept = {name: _kept(name, value) for name, value in row.items()}
            self._hooks.records.append({"time": self._hooks.clock.now, **kept})


def _kept(name: object, value: object) -> object:
    """A record's value, copied if it could be changed later."""
    if isinstance(value, str | Number | None):
        return value
    return copier(f"The record {name!r}", value)()
