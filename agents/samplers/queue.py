"""How compiled samplers keep time: a schedule queues their starts, and they decide lazily."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.simulator.engine.poisson import LazyApart
from beliefsim.simulator.engine.runner import Runner
from beliefsim.simulator.engine.scheduler import Pace, Together
from beliefsim.simulator.kernels import in_parts
from beliefsim.simulator.layout import Blocks

from .deciding import foresee, outlook, queue_starts, take_turns

if TYPE_CHECKING:
    from .routine import Sampling

_DEALT = np.empty((0, 3))
_COST = 20  # of a decision, in wake-ups of a learner
_WATCH = 1  # the order of the alarm below, among those of the group's priority


class Turns(Pace):
    """Samplers with no schedule, and the base of the others."""

    def __init__(self, runner: Runner, priority: int, *schedule: Any) -> None:
        super().__init__(runner, priority, *schedule)
        self.routine: Sampling = runner.routine  # type: ignore[assignment]
        self.eager = bool(self.routine.path and self.routine.path.capacity)
        self._watched = math.inf

    def start_due(self, stop: float) -> None:
        """Queue the schedule's starts before `stop`."""

    def advance(self, stop: float, now: float) -> None:
        self.start_due(stop)
        self._settle(self.runner.members.rows(), stop)
        self.runner.record(now)
        self.routine.announce()
        self.watch()

    def wake(self, rows: np.ndarray) -> None:
        self._queue(rows, self.clock.now)
        self.announce()

    def _begin(self, rows: np.ndarray) -> None:
        if self.runner.group.schedule is None:
            self._queue(rows, self.clock.now)

    def start(self) -> None:
        super().start()
        self.changed()

    def changed(self) -> None:
        """Agents or fields have changed, so more may be due now, and less later."""
        self._done = -math.inf, -math.inf
        self._unwatch()
        self.watch()

    def is_small_job(self) -> bool:
        return False

    def time_after(self, wakeups: float) -> float:
        members, wakeups = self.runner.members, wakeups / _COST
        first, _, _, length = outlook(members.address, members.size)
        return min(super().time_after(wakeups), first + length * wakeups / (members.size + 50))

    def arm(self) -> None:
        super().arm()
        self.watch()

    def watch(self) -> None:
        """Keep an alarm on the clock: at the next turn if anyone could notice it, and otherwise far
        ahead, so that a run with no horizon lasts until the last decision ends.
        """
        routine, members, horizon = self.routine, self.runner.members, self.clock.horizon
        noticed = self.eager or routine.awaited
        needless = self._watched < math.inf or (horizon is not None and horizon < math.inf)
        if not self._started or self.runner.failure or (needless and not noticed):
            return
        at, last, busiest, _ = outlook(members.address, members.size)
        if noticed:
            at = min(at, self.next_time())
        elif at < math.inf:
            ahead = foresee(members.address, routine.setting(), busiest) if routine.settled else 0
            at = max(last, ahead)
        if at < self._watched:
            self._unwatch()
            self._watched = at
            self.clock.alarm(at, self.priority, self._look_in, _WATCH)

    def _look_in(self) -> None:
        self._watched = math.inf
        self.sync()
        self.watch()

    def _unwatch(self) -> None:
        if self._watched < math.inf:
            self.clock.cancel(self.priority, _WATCH)
            self._watched = math.inf

    def _start_at(self, rows: np.ndarray, times: Any) -> None:
        self._settle(rows, times)
        self._queue(rows, times)

    def _queue(self, rows: np.ndarray, times: Any) -> None:
        queue_starts(self.runner.members.address, rows, np.full(len(rows), times))

    def _settle(self, rows: np.ndarray, limits: Any) -> None:
        """Take these agents through all that is due before a time, or each before its own."""
        limits, from_state = np.full(len(rows), limits), self.routine.path is not None
        problems = np.full((len(rows), 3), math.nan) if from_state else _DEALT
        while len(rows):
            waiting = np.full(len(rows) * from_state, math.nan)
            self._take_turns(rows, limits, problems, waiting)
            again = np.flatnonzero(waiting == waiting)
            rows, limits = rows[again], limits[again]
            if len(rows):
                problems = np.column_stack(self.routine.problems(waiting[again]))

    def _take_turns(self, *columns: np.ndarray) -> None:
        runner, setting, size = self.runner, self.routine.setting(), len(columns[0])
        logs: dict[int, list[np.ndarray]] = {}

        def run(first: int, stop: int) -> None:
            work = Blocks(runner.work_width) if first else runner.work
            parts = logs[first] = []
            try:
                while first < stop:
                    log = np.empty((max(stop - first, 256 << len(parts)), self.routine.log_width))
                    places, rest = (runner.members.address, work.address), slice(first, stop)
                    done, written = take_turns(places, setting, *(c[rest] for c in columns), log)
                    parts.append(log[:written])
                    first += done
            except Exception as error:
                runner.fail(error, work, self.clock.now)

        try:
            with runner.waking():
                in_parts(run, size, runner.threads_for(size * _COST * 4))
        finally:
            self.routine.keep([part for first in sorted(logs) for part in logs[first]])


class TurnsTogether(Turns, Together):
    def start_due(self, stop: float) -> None:
        while (time := self.next_time()) < stop:
            self.number += 1
            self._start_at(self.runner.members.rows(), time)


class TurnsApart(Turns, LazyApart):
    def start_due(self, stop: float) -> None:
        while self.drawn_to < stop and self.members.size:
            end = min(stop, self._after(self._batch))
            self._rounds(end)
            self.drawn_to = end
        self.drawn_to = stop

    def _wake_round(self, rows: np.ndarray, times: np.ndarray) -> None:
        self._start_at(rows, times)
