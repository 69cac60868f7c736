"""The SimPy clock, taught to leave compiled groups behind until somebody looks at them."""

import math
import time
from collections.abc import Callable
from functools import partial
from heapq import heapify, heappush
from typing import Any, Protocol

import simpy

from .checks import FINITE
from .kernels import in_parts

# The order within an instant. SimPy's own events have priority 0 or 1.
AT_ONCE, BEFORE, FIRST_GROUP, AFTER = -2, -1, 3, 2**62

_SLICE_SECONDS = 0.2


class Follower(Protocol):
    """Something that keeps up with the clock without an event for each of its wake-ups."""

    runs_users_code: bool

    def sync(self) -> None:
        """Do all that is due."""

    def is_small_job(self) -> bool:
        """Whether its catching up is machine code enough for one thread, but not for several."""

    def arm(self) -> None:
        """Put the next wake-up on the clock."""

    def pause_after(self, wakeups: float) -> float:
        """The time by which it will have about this much to catch up on."""

    def work_until(self, time: float) -> float:
        """When its work before a time ends: the time itself if there is more, −∞ if none."""


class Clock(simpy.Environment):
    """A `simpy.Environment` that also carries a simulation's groups along."""

    def __init__(
        self, on_start: Callable[[float], None], on_change: Callable[[], None], threads: int
    ) -> None:
        """`on_start(horizon)` is called before the clock is moved, and may refuse."""
        #: `now`, as an attribute, which is quicker to read.
        self.time = 0.0
        super().__init__(0.0)
        for name in ("process", "timeout", "event"):  # SimPy binds these early only for its class
            setattr(self, name, getattr(self, name))
        self.horizon: float | None = None  # None unless running
        self.awaits_event = False  # whether an event, and not the horizon, is to end the run
        self.catching_up = False  # between events, at the end of a slice
        #: Called before a group is changed from outside.
        self.on_change = on_change
        #: Called after each event of a run.
        self.after_event: Callable[[], None] | None = None
        #: Whether it had gone past the time of an error, and has been turned back to it.
        self.turned_back = False
        self._followers: list[Follower] = []
        self._on_start, self._threads = on_start, threads
        self._phase = (-math.inf, AT_ONCE)  # the latest time and priority of an alarm that has rung
        self._failure: tuple[float, int] | None = None
        self._pause = -math.inf  # events from this time on wait for the followers
        self._stopping = False
        self._budget = 1e7  # wake-ups in a slice of time

    def __getstate__(self) -> dict[str, object]:
        """A copy that is made in the middle of a run is not running."""
        idle = {"horizon": None, "_pause": -math.inf, "catching_up": False, "awaits_event": False}
        return vars(self) | idle

    def follow(self, follower: Follower) -> None:
        self._followers.append(follower)

    def alarm(
        self, at: float, priority: int, ring: Callable[[], object], order: int = 0
    ) -> simpy.Event:
        """Call `ring` at exactly that time, which `now + delay` might miss by a rounding.

        Alarms of one time and priority ring by `order`, and then as they were set.
        """
        event = simpy.Event(self)
        event._ok, event._value = True, None
        event.callbacks = [partial(self._ring, priority, ring)]
        heappush(self._queue, (at, priority, (order << 62) + next(self._eid), event))  # type: ignore[misc]
        return event

    def _ring(self, priority: int, ring: Callable[[], object], _: simpy.Event) -> None:
        self._phase = max(self._phase, (self.time, priority))
        ring()

    def cancel(self, alarm: simpy.Event) -> None:
        """Take an alarm off the clock."""
        self._queue[:] = [entry for entry in self._queue if entry[-1] is not alarm]
        heapify(self._queue)

    def forget_events(self) -> None:
        """Make a shallow copy of a clock one on which nothing will happen."""
        self._queue, self._followers = [], []

    def redirect(self, process: simpy.Process, generator: Any) -> None:
        """From now on, resume a process through something that stands in for its generator."""
        process._generator = generator

    def due_before(self, priority: int) -> float:
        """Wake-ups of this priority before the time returned have had their turn."""
        now = self.time
        return math.nextafter(now, math.inf) if self._phase >= (now, priority) else now

    def skip_to(self, at: float, priority: int) -> bool:
        """Move straight to an alarm's time, if nothing else comes first."""
        if self.after_event:
            self.after_event()
        if at < self._pause and not (self._queue and self._queue[0][0] <= at):
            self.time = self._now = at
            self._phase = at, priority
            return True
        return False

    def sync(self) -> None:
        """Bring every group up to the present."""
        # Those that may fail go first, so that the others do not run on past an error.
        self._sync([each for each in self._followers if each.runs_users_code])
        self._sync([each for each in self._followers if not each.runs_users_code])

    def _sync(self, followers: list[Follower]) -> None:
        small = [each for each in followers if each.is_small_job()] if len(followers) > 1 else []
        if small:
            in_parts(lambda start, stop: _sync(small[start:stop]), len(small), self._threads)
        _sync(followers)

    def failed(self, at: float, priority: int) -> None:
        """A group has failed, perhaps while catching up. The run ends at the time of the error."""
        self._failure = min(self._failure or (at, priority), (at, priority))
        if self.horizon is None:
            self._turn_back()

    def replan(self) -> None:
        """End the present slice of time early, because there is more to do in it."""
        self._pause = min(self._pause, math.nextafter(self.time, math.inf))

    def _awaited(self, _: simpy.Event) -> None:
        if self.awaits_event:
            self.stop()

    def stop(self) -> None:
        """Make `run` return after the present event."""
        self._stopping, self._pause = True, -math.inf

    def peek(self) -> float:
        if self.horizon is None:
            for follower in self._followers:
                follower.arm()
        return super().peek()

    def step(self) -> None:
        upcoming = self.peek()
        self._on_start(upcoming if upcoming < math.inf else self.time)
        self._step()

    def run(self, until: Any = None) -> Any:
        """Run until a time, or an event, or until nothing is left, as SimPy does."""
        if self.horizon is not None:
            raise RuntimeError("The simulation is already running.")
        if not isinstance(until, simpy.Event):
            horizon = math.inf if until is None else self.checked_time("until", until)
            self._on_start(horizon)
            return self._run(horizon)
        if until.callbacks is not None:
            self._on_start(self.time)
            until.callbacks.append(self._awaited)
            self._run(math.inf, awaits_event=True)
            if not until.processed and not self._stopping:
                raise RuntimeError(f"Nothing is left to run, but {until} has not happened.")
        return until.value if until.processed else None

    def checked_time(self, name: str, value: object) -> float:
        """`value` as a time that is not in the past."""
        at = FINITE.number(name, value)
        if at < self.time:
            raise ValueError(
                f"{name} must not be in the past, but is {at:g} at time {self.time:g}."
            )
        return at

    def _move_to(self, at: float) -> None:
        self.time = self._now = at

    def _step(self) -> None:
        if self._queue:
            self.time = self._queue[0][0]
        super().step()

    def _has_events(self) -> bool:
        return bool(self._queue) and self._queue[0][0] < math.inf

    def _run(self, horizon: float, awaits_event: bool = False) -> None:
        self.horizon, self.awaits_event, self._stopping = horizon, awaits_event, False
        try:
            while not self._stopping and self.time < horizon:
                started = time.perf_counter()
                if not self._run_slice(horizon):
                    break
                # Slices only keep the run responsive: no result depends on where they end.
                speedup = _SLICE_SECONDS / (time.perf_counter() - started)
                self._budget = min(max(self._budget * min(speedup, 8), 1e4), 1e8)
        finally:
            self.horizon, self._pause, self.catching_up = None, -math.inf, False
            self._turn_back()

    def _run_slice(self, horizon: float) -> bool:
        """Run a short while's events, and let the followers catch up. False if nothing is left."""
        queue, step = self._queue, super().step
        share = max(self._budget / max(len(self._followers), 1), min(self._budget, 2e5))
        self._pause = min([horizon, *(each.pause_after(share) for each in self._followers)])
        if horizon < math.inf or self._has_events():
            while queue and queue[0][0] < self._pause and not self._stopping:
                self.time = queue[0][0]
                step()
                if self.after_event:
                    self.after_event()
            self.catching_up = True
            if not self._stopping and (horizon < math.inf or self._has_events()):
                self._move_to(max(self.time, self._pause))
        else:  # with no horizon and no events, only the followers know when the run ends
            self.catching_up, pause = True, self._pause
            end = max([-math.inf, *(each.work_until(pause) for each in self._followers)])
            if end == -math.inf:
                return False
            self._move_to(max(self.time, end))
            self._phase = max(self._phase, (self.time, AFTER - 1))
        self.sync()
        self.catching_up = False
        return True

    def _turn_back(self) -> None:
        if self._failure and self._failure[0] != self.time:
            self.turned_back |= self.time > self._failure[0]
            self._move_to(self._failure[0])
            self._phase = self._failure


def _sync(followers: list[Follower]) -> None:
    for follower in followers:
        follower.sync()
