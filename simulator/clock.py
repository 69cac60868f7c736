"""The SimPy clock, taught to leave compiled groups behind until somebody looks at them."""

import math
import threading
import time
from collections.abc import Callable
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

    def sync(self) -> None:
        """Do all that is due."""

    def is_small_job(self) -> bool:
        """Whether its catching up is machine code enough for one thread, but not for several."""

    def arm(self) -> None:
        """Put the next wake-up on the clock."""

    def pause_after(self, wakeups: float) -> float:
        """The time by which it will have about this much to catch up on."""


class Clock(simpy.Environment):
    """A `simpy.Environment` that also carries a simulation's groups along."""

    def __init__(self, on_start: Callable[[float], None], threads: int) -> None:
        """`on_start(horizon)` is called before the clock is moved, and may refuse."""
        super().__init__(0.0)
        for name in ("process", "timeout", "event"):  # SimPy binds these early only for its class
            setattr(self, name, getattr(self, name))
        self.followers: list[Follower] = []
        self.horizon: float | None = None  # None unless running
        self.path_lock = threading.Lock()  # small groups catch up on threads, and share paths
        self.looked_up: Any = None  # states that one group found, and the next may need
        self.catching_up = False  # between events, at the end of a slice
        self._on_start, self._threads = on_start, threads
        self._phase = (-math.inf, AT_ONCE)  # the latest time and priority of an alarm that has rung
        self._pause = -math.inf  # events from this time on wait for the followers
        self._stopping = False
        self._budget = 1e7  # wake-ups in a slice of time

    def alarm(self, at: float, priority: int, ring: Callable[[], object], order: int = 0) -> None:
        """Call `ring` at exactly that time, which `now + delay` might miss by a rounding.

        Alarms of one time and priority ring by `order`, and then as they were set.
        """

        def callback(_: simpy.Event) -> None:
            self._phase = max(self._phase, (at, priority))
            ring()

        event = simpy.Event(self)
        event._ok, event._value, event.callbacks = True, None, [callback]
        heappush(self._queue, (at, priority, (order << 62) + next(self._eid), event))  # type: ignore[misc]

    def cancel(self, priority: int, order: int) -> None:
        """Take the alarms of this priority and order off the clock."""
        self._queue[:] = [e for e in self._queue if (e[1], e[2] >> 62) != (priority, order)]
        heapify(self._queue)

    def due_before(self, priority: int) -> float:
        """Wake-ups of this priority before the time returned have had their turn."""
        now = self._now
        return math.nextafter(now, math.inf) if self._phase >= (now, priority) else now

    def skip_to(self, at: float, priority: int) -> bool:
        """Move straight to an alarm's time, if nothing else comes first."""
        if at < self._pause and not (self._queue and self._queue[0][0] <= at):
            self._now, self._phase = at, (at, priority)
            return True
        return False

    def sync(self) -> None:
        """Bring every group up to the present."""
        small = [f for f in self.followers if f.is_small_job()] if len(self.followers) > 1 else []
        in_parts(lambda lo, hi: _sync(small[lo:hi]), len(small), self._threads)
        _sync(self.followers)
        self.looked_up = None

    def replan(self) -> None:
        """End the present slice of time early, because there is more to do in it."""
        self._pause = min(self._pause, math.nextafter(self._now, math.inf))

    def stop(self, _: object = None) -> None:
        """Make `run` return after the present event."""
        self._stopping, self._pause = True, -math.inf

    def peek(self) -> float:
        if self.horizon is None:
            for follower in self.followers:
                follower.arm()
        return super().peek()

    def step(self) -> None:
        upcoming = self.peek()
        self._on_start(upcoming if upcoming < math.inf else self._now)
        super().step()

    def run(self, until: Any = None) -> Any:
        """Run until a time, or an event, or until nothing is left, as SimPy does."""
        if self.horizon is not None:
            raise RuntimeError("The simulation is already running.")
        if not isinstance(until, simpy.Event):
            horizon = math.inf if until is None else self.checked_time("until", until)
            self._on_start(horizon)
            return self._run(horizon)
        if until.callbacks is not None:
            self._on_start(self._now)
            until.callbacks.append(self.stop)
            self._run(math.inf)
            if not until.processed and not self._stopping:
                raise RuntimeError(f"Nothing is left to run, but {until} has not happened.")
        return until.value if until.processed else None

    def checked_time(self, name: str, value: object) -> float:
        """`value` as a time that is not in the past."""
        at = FINITE.number(name, value)
        if at < self._now:
            raise ValueError(
                f"{name} must not be in the past, but is {at:g} at time {self._now:g}."
            )
        return at

    def _has_more(self, horizon: float) -> bool:
        return horizon < math.inf or super().peek() < math.inf

    def _run(self, horizon: float) -> None:
        queue, step = self._queue, super().step
        self.horizon, self._stopping = horizon, False
        try:
            while not self._stopping and self._now < horizon and self._has_more(horizon):
                started = time.perf_counter()
                share = max(self._budget / max(len(self.followers), 1), min(self._budget, 2e5))
                pauses = [follower.pause_after(share) for follower in self.followers]
                self._pause = min([horizon, *pauses])
                while queue and queue[0][0] < self._pause and not self._stopping:
                    step()
                if not self._stopping and self._has_more(horizon):
                    self._now = max(self._now, self._pause)
                self.catching_up = True
                self.sync()
                self.catching_up = False
                # Slices only keep the run responsive: no result depends on where they end.
                speedup = _SLICE_SECONDS / (time.perf_counter() - started)
                self._budget = min(max(self._budget * min(speedup, 8), 1e4), 1e8)
        finally:
            self.horizon, self._pause, self.catching_up = None, -math.inf, False


def _sync(followers: list[Follower]) -> None:
    for follower in followers:
        follower.sync()
