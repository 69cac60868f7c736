"""When a group's agents wake: never, or at the times of a timetable."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels import rehearse
from ..recording.ledger import STRIDE
from ..running.strides import prepare_strides
from ..schedules import At, Every, Timetable
from .actors import Actor


class WakeTimes:
    """The times of a group with no schedule, and the base of the others."""

    def __init__(self, actor: Actor) -> None:
        self.actor, self.runner, self.clock = actor, actor.runner, actor.runner.clock
        #: How far it has got. With the table, this is all that a checkpoint needs of it.
        self.position: float = 0

    def next_time(self) -> float:
        """When the next wake-up is."""
        return math.inf

    def last_time(self) -> float:
        """When the last one is, if there is a last and it is yet to come."""
        return -math.inf

    def advance(self, stop: float, now: float) -> None:
        """Hand the actor the wake-ups before `stop`. The clock is at `now`."""

    def ring(self, announce: Callable[[], None]) -> None:
        """The clock has reached `next_time`. `advance` follows."""

    def may_run_ahead(self, stop: float) -> bool:
        """Whether some agents may get ahead of others, on the way to `stop`."""
        return True

    def time_after(self, wakeups: float) -> float:
        """The time by which there will have been about this many wake-ups."""
        return math.inf

    def wakeups_before(self, until: float) -> float:
        """About how many wake-ups each agent has before a time."""
        return 0.0

    def distinct_times(self, until: float) -> np.ndarray | float:
        """The times of the coming wake-ups; or about how many, if they are many or not known."""
        return 0.0

    def check_horizon(self, until: float) -> None:
        """Refuse a schedule that is too fine to be followed that far."""

    def draw(self, ids: np.ndarray, rate: Any) -> np.ndarray | None:
        """What `joined` needs to know of new agents, checked before they are added."""
        return None

    def joined(self, rows: np.ndarray, drawn: np.ndarray | None) -> None:
        """These agents have been added."""

    def leaving(self, rows: np.ndarray) -> None:
        """These agents are being removed."""

    def steps_in(self, wakeups: float) -> int:
        """How often the whole group wakes in so many wake-ups.

        Fewer than a handful at once would spend their time fetching a large group from memory.
        """
        steps = math.ceil(wakeups / (len(self.runner.table) + 50))
        return max(steps, 12) if self.runner.program.native else steps


class Timetabled(WakeTimes):
    """All agents wake at the times of one timetable. `position` is the number of the next."""

    position: int

    def __init__(self, actor: Actor, timetable: Timetable, start: float) -> None:
        super().__init__(actor)
        if self.runner.setup.compiled:
            rehearse(prepare_strides)
        self.timetable = timetable
        self.position = timetable.count_before(start)
        probes = self.runner.recorder.probes
        first, last = self.next_time(), self.last_time()
        if isinstance(timetable, Every):
            probes.expect_wakeups(timetable.interval, first)
        elif isinstance(timetable, At) and last > first:
            gaps = len(timetable.times) - self.position - 1
            probes.expect_wakeups((last - first) / gaps, first, last)

    def next_time(self) -> float:
        return self.timetable.time(self.position)

    def last_time(self) -> float:
        if self.timetable.endless or self.next_time() == math.inf:
            return -math.inf
        return self.timetable.time(self.timetable.count_before(math.inf) - 1)

    def advance(self, stop: float, now: float) -> None:
        timetable = self.timetable
        last = timetable.count_before(stop)
        while self.position < last:
            first = self.position
            if self.actor.strides:
                longest = math.nextafter(timetable.time(first + STRIDE), math.inf)
                end = min(stop, longest, self.runner.recorder.stride_end())
                self.position = last if end == stop else max(timetable.count_before(end), first)
                self.actor.wake_all(timetable.between(first, self.position), end, now)
            else:
                time, self.position = timetable.time(first), first + 1
                self.runner.record(time)
                # The records before the next wake-up, which may be at this time, go with this one.
                following = self.next_time()
                end = min(stop, following, self.runner.recorder.stride_end())
                end = max(end, math.nextafter(time, math.inf))
                self.actor.wake_all(np.array([time]), end, min(now, following))

    def may_run_ahead(self, stop: float) -> bool:
        return self.timetable.time(self.position + 1) < stop

    def time_after(self, wakeups: float) -> float:
        return self.timetable.time(self.position + self.steps_in(wakeups))

    def wakeups_before(self, until: float) -> float:
        return self.timetable.count_before(until) - self.position

    def distinct_times(self, until: float) -> np.ndarray | float:
        stop = self.timetable.count_before(until)
        many = stop - self.position > 10**6
        return stop - self.position if many else self.timetable.between(self.position, stop)

    def check_horizon(self, until: float) -> None:
        self.timetable.count_before(until)
