"""How a group keeps time.

A group that others could notice at any moment is *eager*: each wake-up is an event on the clock.
A compiled group reads nothing but its own cells and the path, so it is left behind, and catches up
in long strides when it is read or changed, or when the clock pauses.
"""

import math
from typing import Any

import numpy as np
import simpy

from ..layout import LANES
from ..schedules import Timetable
from .ledger import STRIDE
from .run_processes import Processes
from .runner import Runner


class Pace:
    """The time-keeping of a group with no schedule, and the base of the others."""

    def __init__(self, runner: Runner, priority: int) -> None:
        self.runner, self.clock, self.priority = runner, runner.clock, priority
        self.processes = Processes(runner) if runner.group.has_process else None
        #: Whatever does a wake-up: the runner at once, or a new process.
        self.actor: Any = self.processes or runner
        self.eager = runner.eager
        self._started = False
        self._done = (self.clock.due_before(priority), self.clock.now)
        self._armed: float | None = None
        self._woken: simpy.Event | None = None

    def start(self) -> None:
        """The group has been accepted, and may put events on the clock."""
        self._started = True
        self.rearm()
        self._begin(self.runner.members.rows())

    def next_time(self) -> float:
        """When the next scheduled wake-up is."""
        return math.inf

    def advance(self, stop: float, now: float) -> None:
        """Do the wake-ups before `stop`, and the records before `now`."""
        self.runner.record(now)

    def time_after(self, wakeups: float) -> float:
        """The time by which there will have been about this many wake-ups."""
        return math.inf

    def times_before(self, until: float) -> np.ndarray | float:
        """The times of the coming wake-ups; or about how many, if they are many or not known."""
        return 0.0

    def check_horizon(self, until: float) -> None:
        """Refuse a schedule that is too fine to be followed that far."""

    def draw(self, ids: np.ndarray, rate: Any) -> Any:
        """What `joined` needs to know of new agents, checked before they are added."""

    def joined(self, rows: np.ndarray, drawn: Any) -> None:
        if self._started:
            self._begin(rows)

    def _begin(self, rows: np.ndarray) -> None:
        if self.processes and self.runner.group.schedule is None:
            self.processes.wake(rows, self.clock.now)

    def kept(self, rows: np.ndarray) -> None:
        """All agents but these are about to be removed."""
        if self.processes:
            self.processes.keep(rows)

    def truth_changed(self) -> None:
        """Forget any states that were looked up ahead of time."""
        self.runner.last_state, self.clock.looked_up = (math.nan, math.nan), None

    def wake(self, rows: np.ndarray) -> None:
        """An extra wake-up, now."""
        if len(rows):
            self.actor.wake(rows, self.clock.now)
            self.announce()

    def sync(self) -> None:
        runner, due = self.runner, (self.clock.due_before(self.priority), self.clock.now)
        if due > self._done and not (runner.busy or runner.failure):
            self._done = due
            if runner.snapshots:
                runner.touch()
            try:
                runner.check_constants()
                self.advance(*due)
            except BaseException:
                runner.failure = runner.failure or runner.place(None, due[1])
                raise

    def _steps(self, wakeups: float) -> int:
        """How often the whole group wakes in so many wake-ups.

        Fewer than a handful at once would spend their time fetching a large group from memory.
        """
        steps = math.ceil(wakeups / (self.runner.members.size + 50))
        return max(steps, 12) if self.runner.program.fused else steps

    def is_small_job(self) -> bool:
        return False

    def pause_after(self, wakeups: float) -> float:
        runner = self.runner
        records = self._steps(wakeups)
        pause = runner.ledger.next_record(records) if runner.path else math.inf
        pause = pause if self.eager else min(pause, self.time_after(wakeups))
        if runner.path and self.clock.horizon == math.inf:  # its end could not be checked ahead
            if self.clock.now > runner.path.end:
                runner.path.check_horizon(self.clock.peek(), 0)
            pause = min(pause, math.nextafter(runner.path.end, math.inf))
        return max(pause, math.nextafter(self.clock.now, math.inf))

    def arm(self) -> None:
        self.sync()
        at = self.next_time()
        if at != self._armed and not self.runner.failure:
            self._armed = at
            if at < math.inf:
                self.clock.alarm(at, self.priority, self._ring)

    def rearm(self) -> None:
        """Keep the next wake-up on the clock, if anything depends on that."""
        if self._started and (self.eager or self._woken):
            self.arm()

    def woken(self) -> simpy.Event:
        self.sync()
        if not self._woken and self.processes and self.runner.group.schedule is None:
            self.runner.deferred.append(self.announce)  # its wake-ups are those that it counts
        self._woken = self._woken or self.clock.event()
        if not self.runner.busy:
            self.arm()
        return self._woken

    def announce(self) -> None:
        """Tell whoever waits for `woken` that there has been a wake-up."""
        if self._woken:
            event, self._woken = self._woken, None
            event.succeed()

    def _ring(self) -> None:
        if self._armed == self.clock.now:
            self._armed = None
            self.sync()
            self.announce()
            self.rearm()


class Together(Pace):
    """All agents wake at the times of one timetable."""

    def __init__(self, runner: Runner, priority: int, timetable: Timetable) -> None:
        super().__init__(runner, priority)
        self.timetable = timetable
        self.number = timetable.count_before(self._done[0])  # of the next wake-up

    def start(self) -> None:
        super().start()
        if not self.timetable.endless and self.next_time() < math.inf:
            # The clock must reach the last wake-up even if nothing else is left.
            last = self.timetable.time(self.timetable.count_before(math.inf) - 1)
            self.clock.alarm(last, self.priority, self.sync)

    def next_time(self) -> float:
        return self.timetable.time(self.number)

    def time_after(self, wakeups: float) -> float:
        return self.timetable.time(self.number + self._steps(wakeups))

    def check_horizon(self, until: float) -> None:
        self.timetable.count_before(until)

    def is_small_job(self) -> bool:
        size = self.runner.members.size
        if self.eager or not self.runner.program.fused or not 0 < size <= 4 * LANES:
            return False
        return self.timetable.time(self.number + 20_000 // size) < self.clock.now

    def times_before(self, until: float) -> np.ndarray | float:
        stop = self.timetable.count_before(until)
        many = stop - self.number > 10**6
        return stop - self.number if many else self.timetable.between(self.number, stop)

    def advance(self, stop: float, now: float) -> None:
        runner, timetable = self.runner, self.timetable
        last = timetable.count_before(stop)
        while self.number < last:
            if runner.program.fused and not self.eager:
                stride = timetable.time(self.number + STRIDE)
                end = min(stop, math.nextafter(stride, math.inf), runner.ledger.next_record(STRIDE))
                first, self.number = self.number, max(timetable.count_before(end), self.number)
                runner.sweep(timetable.between(first, self.number), end, now)
            else:
                self.number += 1
                self.actor.wake(runner.members.rows(), timetable.time(self.number - 1))
        runner.record(now)
