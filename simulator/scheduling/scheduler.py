"""`Scheduler`: keeps one group up with the clock.

A group that others could notice at any moment is *eager*: each wake-up is an event on the clock.
A compiled group reads nothing but its own cells and the path, so it is *lazy*: it is left behind,
and catches up in long strides when it is read or changed, or when the clock pauses.
"""

import math
from collections.abc import Callable
from typing import Any
from weakref import WeakMethod

import numpy as np
import simpy

from ..engine.layout import LANES
from ..kernels import break_loops
from ..running.failures import Failure
from ..running.program import is_built_in
from ..running.runner import Runner
from ..schedules import Poisson, Timetable
from .activities import Activities
from .actors import Actor, AtOnce, Meeting
from .checkpoints import Checkpoint
from .poisson import PoissonByBlock, PoissonInOrder
from .run_processes import Processes
from .times import Timetabled, WakeTimes


class Scheduler:
    """Puts together when the agents wake (`times`) and what that sets off (`actor`)."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.setup, self.clock = runner, runner.setup, runner.clock
        self.runs_users_code = self.setup.compiled and not is_built_in(self.setup.kind)
        #: Wake-ups before the first of these times are done, and records before the second.
        self.done = self._due()
        self.actor = self._choose_actor()
        self.times = self._choose_times()

        #: Brings the lazy groups that are linked with this one up to the present.
        self.partners_catch_up: Callable[[], None] | None = None

        self._started = False
        self._alarm: simpy.Event | None = None
        self._alarm_time = self._next_start = math.inf
        self._woken: simpy.Event | None = None
        self._counted: simpy.Event | None = None
        self._count = 0  # how many wake-ups there had been when `_counted` was asked for
        self._readers: list[WeakMethod[Callable[[], None]]] = []
        self._checkpoint: Checkpoint | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_readers": [], "_checkpoint": None}

    def _choose_actor(self) -> Actor:
        runner = self.runner
        actor: Actor
        if self.setup.has_process:
            actor = Processes(runner)
        elif runner.routine.activity:
            actor = Activities(runner, runner.routine.activity)
        else:
            actor = AtOnce(runner)
        return Meeting(actor) if runner.routine.meet else actor

    def _choose_times(self) -> WakeTimes:
        schedule = self.setup.schedule
        if isinstance(schedule, Timetable):
            return Timetabled(self.actor, schedule, self.done[0])
        if not isinstance(schedule, Poisson):
            return WakeTimes(self.actor)
        if self.runner.eager and not isinstance(self.actor, Activities):
            return PoissonInOrder(self.actor, schedule)
        return PoissonByBlock(self.actor, schedule)

    # What the group tells it

    def start(self) -> None:
        """The group has been accepted, and may put events on the clock."""
        self._started = True
        if self.runner.path:
            self.runner.recorder.probes.start(self.clock.now)
        self.clock.follow(self)
        self._start_unscheduled(self.runner.table.rows())
        self.changed()

    def joined(self, rows: np.ndarray, drawn: np.ndarray | None) -> None:
        self.times.joined(rows, drawn)
        if self._started:
            self._start_unscheduled(rows)

    def _start_unscheduled(self, rows: np.ndarray) -> None:
        if self.setup.schedule is None:
            self.actor.wake(rows, self.clock.now)

    def leaving(self, rows: np.ndarray) -> None:
        self.times.leaving(rows)
        self.actor.leaving(rows)

    def wake(self, rows: np.ndarray) -> None:
        """An extra wake-up, now."""
        if len(rows):
            self.actor.wake(rows, self.clock.now)
            self._announce_woken()

    def about_to_change(self) -> None:
        """Catch up, and let go of all that would outlast a change from outside."""
        self.clock.on_change()
        self.sync()
        if self.partners_catch_up:
            self.partners_catch_up()
        self.release_readers()
        self._checkpoint = None

    def make_eager(self) -> None:
        """Others now read its agents, or they read others, so each wake-up must be an event."""
        if not self.runner.eager:
            self.runner.eager = True
            if isinstance(self.times, PoissonByBlock):
                self.times = PoissonInOrder.following(self.times)
            self._rearm()

    def changed(self) -> None:
        if isinstance(self.actor, Activities):  # more may be due at this very instant
            self.done = -math.inf, -math.inf
        self._rearm()

    def add_reader(self, freeze: Callable[[], None]) -> None:
        """Have a method called before the table next changes, if its object is still in use."""
        self._readers = [*(reader for reader in self._readers if reader()), WeakMethod(freeze)]
        self._checkpoint = None

    def release_readers(self) -> None:
        while self._readers:
            if freeze := self._readers.pop()():
                freeze()

    def check_can_run(self) -> None:
        """Refuse to go on after an error."""
        runner = self.runner
        if runner.failure:
            raise RuntimeError(
                f"The run stopped halfway through {runner.failure.place}, so it cannot go on. "
                "sim.results holds what was done."
            )
        self.keep_program_current()

    def keep_program_current(self) -> None:
        """Between runs, a change in a constant compiles the methods again."""
        if self._started and self.runner.program.changed_constant():
            if self.clock.horizon is not None:
                self.check_constants()
            self.about_to_change()
            self.runner.bind(again=True)

    def check_constants(self) -> None:
        """Stop the run if a constant has changed. Until now the machine code was right."""
        label = self.runner.program.changed_constant()
        if label:
            raise RuntimeError(
                f"{label} changed during the run, but the compiled group {self.setup.name!r} "
                "holds it as a constant. Make it a field, and change it with group.set."
            )

    # Catching up

    def sync(self) -> None:
        """Do all that is due."""
        runner, due = self.runner, self._due()
        if due <= self.done or runner.busy or runner.failure:
            return
        self.done = due
        if self._readers:
            self.release_readers()
        try:
            self._advance_or_rewind(*due)
        except BaseException:
            runner.failure = runner.failure or Failure.of(self.setup, None, due[1])
            self.clock.failed(runner.failure.time, self.setup.priority)
            raise
        if self._counted:
            self._announce_counted()

    def _due(self) -> tuple[float, float]:
        return self.clock.due_before(self.setup.priority), self.clock.now

    def _advance(self, stop: float, now: float) -> None:
        self.times.advance(stop, now)
        self.actor.catch_up(stop)
        self.runner.record(now)

    def _advance_or_rewind(self, stop: float, now: float) -> None:
        runner = self.runner
        runs_ahead = self.actor.strides or (
            isinstance(self.actor, Activities) and not self.runner.eager
        )
        if runs_ahead and self.runs_users_code and self.times.may_run_ahead(stop):
            self._keep_checkpoint()
        try:
            self._advance(stop, now)
        except BaseException as error:
            raise self._earliest(error) from error.__cause__
        finally:
            if runner.failure:
                self._checkpoint = None

    def _keep_checkpoint(self) -> None:
        if self._checkpoint is None or self._checkpoint.is_old():
            self._checkpoint = None  # so that there are never two in memory
            self._checkpoint = Checkpoint(self.times)

    def _earliest(self, error: BaseException) -> BaseException:
        """Bring all agents to the time of the first error, and return that error."""
        runner = self.runner
        while self._checkpoint and runner.failure and runner.failure.agent is not None:
            failure, runner.failure = runner.failure, None
            self._checkpoint.restore()
            break_loops(False)  # if Ctrl-C has ended a loop, those before it must still run
            try:
                self._advance(failure.time, failure.time)
            except Exception as earlier:
                error = earlier
            else:
                runner.failure = failure
                break
        return error

    def is_small_job(self) -> bool:
        """Whether its catching up is machine code enough for one thread, but not for several."""
        size = self.runner.table.size
        if not (self.actor.strides and isinstance(self.times, Timetabled)):
            return False
        return 0 < size <= 4 * LANES and self.times.time_after(20_000) < self.clock.now

    def pause_after(self, wakeups: float) -> float:
        """The time by which it will have about this much to catch up on."""
        path, pause = self.runner.path, math.inf
        if not self.runner.eager:
            pause = min(self.times.time_after(wakeups), self.actor.time_after(wakeups))
        if path:
            pause = min(
                pause, self.runner.recorder.ledger.next_record(self.times.steps_in(wakeups))
            )
        if path and self.clock.horizon == math.inf:  # its end could not be checked ahead
            if self.clock.now > path.end:
                path.path.check_horizon(self.clock.now, 0)
            pause = min(pause, math.nextafter(path.end, math.inf))
        return max(pause, math.nextafter(self.clock.now, math.inf))

    def work_until(self, time: float) -> float:
        """With no events left: when its work before a time ends, or the time if it has more."""
        if self.runner.failure:
            return -math.inf
        last = self.times.last_time()
        if last > -math.inf:
            return min(last, time)
        if not isinstance(self.actor, Activities):
            return -math.inf
        # No event can come between, so the agents may go ahead of the clock to find their end.
        self.sync()
        self.release_readers()
        if self.runs_users_code:
            self._keep_checkpoint()
        try:
            return self.actor.work_until(time)
        except BaseException as error:
            raise self._earliest(error) from error.__cause__
        finally:
            if self.runner.failure:
                self.clock.failed(self.runner.failure.time, self.setup.priority)

    # Events on the clock

    def arm(self) -> None:
        """Keep an alarm on the clock for the next thing that it has to do."""
        self.sync()
        self._next_start = self.times.next_time()
        at = math.inf if self.runner.failure else min(self._next_start, self.actor.next_time())
        if at != self._alarm_time:
            if self._alarm:
                self.clock.cancel(self._alarm)
            self._alarm, self._alarm_time = None, at
            if at < math.inf:
                self._alarm = self.clock.alarm(at, self.setup.priority, self._ring)

    def _rearm(self) -> None:
        if self._started and (self.runner.eager or self._woken or self._counted or self._alarm):
            self.arm()

    def _ring(self) -> None:
        self._alarm, self._alarm_time = None, math.inf
        is_start = self._next_start == self.clock.now
        if self._readers:
            self.release_readers()
        self.times.ring(self._announce_woken)
        self.sync()
        if is_start:
            self._announce_woken()
        self._rearm()

    def woken(self) -> simpy.Event:
        """An event that happens just after the next wake-up that is handed to the actor."""
        self.sync()
        if not self._woken and self.setup.has_process and self.setup.schedule is None:
            self.runner.deferred.append(self._announce_woken)  # its wake-ups are those it counts
        self._woken = woken = self._woken or self.clock.event()
        if not self.runner.busy:
            self.arm()
        return woken

    def counted(self) -> simpy.Event:
        """An event that happens just after the next activity ends."""
        self.sync()
        if not self._counted:
            assert self.runner.trace
            self._counted, self._count = self.clock.event(), self.runner.trace.size
            if self.setup.has_process:
                self.runner.deferred.append(self._announce_counted_soon)
        counted = self._counted
        if not self.runner.busy:
            self.arm()
        return counted

    def _announce_woken(self) -> None:
        if self._woken:
            event, self._woken = self._woken, None
            event.succeed()

    def _announce_counted(self) -> None:
        trace = self.runner.trace
        if self._counted and trace and trace.size > self._count and not self.setup.has_process:
            self._succeed_counted()

    def _announce_counted_soon(self) -> None:
        """After the other processes whose activities end at this instant."""
        self.clock.alarm(self.clock.now, self.setup.priority, self._succeed_counted, order=1)

    def _succeed_counted(self) -> None:
        if self._counted:
            event, self._counted = self._counted, None
            event.succeed()
