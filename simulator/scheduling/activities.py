"""Wake-ups that are the end of something that takes time, such as a decision.

An activity is drawn whole when it begins, and stays hidden in its agent's cells until it ends. So
each compiled agent can be taken through many in turn, without an event on the clock for any.
"""

import math

import numpy as np

from ..engine.blocks import Blocks
from ..engine.layout import (
    BEGINNING,
    DUE,
    ID,
    NOW,
    QUEUE_COLUMN,
    REPEATS_LEFT,
    RUNNING,
    STARTS_WAITING,
    UNDER_WAY,
)
from ..engine.loops import WOKEN, address_of, cells_of, run_stages, trace_row, wake_lanes
from ..engine.routine import Activity
from ..kernels import kernel, pointer, shifted
from ..running.runner import Runner
from .actors import Actor

_COST = 20  # of an activity, in wake-ups of a learner


class Activities(Actor):
    """A scheduled wake-up starts an agent's activity, at once or as soon as it is free."""

    def __init__(self, runner: Runner, activity: Activity) -> None:
        super().__init__(runner)
        self._activity, self._table = activity, runner.table
        stages = np.array([stage.stage_address for stage in activity.begin], float)
        self._table.set_constant(BEGINNING, stages)

    def wake(self, rows: np.ndarray, time: float | np.ndarray) -> None:
        times = np.full(len(rows), time)
        if self.runner.setup.schedule:  # to find who is still busy then
            self._go_through(rows, times)
        _queue_starts(self._table.address, rows, times)

    def catch_up(self, stop: float) -> None:
        rows = self._table.rows()
        self._go_through(rows, np.full(len(rows), stop))

    def next_time(self) -> float:
        return self._prospects()[0]

    def time_after(self, wakeups: float) -> float:
        first, _, duration = self._prospects()
        return first + duration * wakeups / _COST / (self._table.size + 50)

    def work_until(self, time: float) -> float:
        if self.next_time() == math.inf:
            return -math.inf
        self.catch_up(time)
        first, last, _ = self._prospects()
        return time if first < math.inf else last

    def _prospects(self) -> tuple[float, float, float]:
        return _prospects(self._table.address, self._table.size, int(self._activity.duration))

    def _go_through(self, rows: np.ndarray, limits: np.ndarray) -> None:
        """Begin and end all that is due for these agents, each before its own limit."""
        look_up = self._activity.look_up
        ready = np.full(len(rows), math.inf if look_up is None else 0.0)
        while len(rows):
            self._run(rows, limits, ready)
            if look_up is None:
                return
            waiting = np.flatnonzero(ready < 0)
            rows, limits, ready = rows[waiting], limits[waiting], np.ones(len(waiting))
            begins = self._table.get(self.runner.queue.part(0), rows)
            self._table.run([look_up], rows, given=[(NOW, begins)])

    def _run(self, rows: np.ndarray, limits: np.ndarray, ready: np.ndarray) -> None:
        runner, activity, trace = self.runner, self._activity, self.runner.trace
        assert trace is not None
        columns = int(activity.duration), int(activity.repeats)
        logs: dict[int, list[np.ndarray]] = {}

        def run(first: int, stop: int, work: Blocks) -> None:
            parts = logs[first] = []
            while first < stop:
                log = np.empty((max(stop - first, 256 << len(parts)), len(trace.names)))
                rest = rows[first:stop], limits[first:stop], ready[first:stop]
                done, written = _go_through(self._table.address, work.address, columns, *rest, log)
                parts.append(log[:written])
                first += done

        try:
            runner.in_parts(run, len(rows), runner.threads_for(len(rows) * _COST * 4))
        finally:
            trace.extend([part for first in sorted(logs) for part in logs[first]])


@kernel
def _queue_starts(address: int, rows: np.ndarray, times: np.ndarray) -> None:
    constants = pointer(address)
    for i in range(len(rows)):
        queue = shifted(cells_of(constants, rows[i]), int(constants[QUEUE_COLUMN]))
        if queue[UNDER_WAY] + queue[REPEATS_LEFT] + queue[STARTS_WAITING] == 0:
            queue[DUE] = times[i]
        queue[STARTS_WAITING] += 1


@kernel
def _go_through(
    address: int,
    scratch: int,
    columns: tuple[int, int],
    rows: np.ndarray,
    limits: np.ndarray,
    ready: np.ndarray,
    log: np.ndarray,
) -> tuple[int, int]:
    """Take each of the `rows` to its limit, with the wake-ups traced in `log`.

    `ready` is how many activities each may begin, and becomes negative if it needed more. Returns
    how many rows are done and how many of the log are written, which may fill up first.
    """
    constants, work, (duration, repeats) = pointer(address), pointer(scratch), columns
    unused = np.zeros(WOKEN + 2 * log.shape[1])  # the timeline is summed from the log
    written = 0
    for i in range(len(rows)):
        cells = cells_of(constants, rows[i])
        queue = shifted(cells, int(constants[QUEUE_COLUMN]))
        while queue[DUE] < limits[i]:
            work[NOW] = queue[DUE]
            if queue[UNDER_WAY]:
                if written == len(log):
                    return i, written
                out = trace_row(constants, address_of(log), written)
                wake_lanes(constants, cells, work, np.int64(1), address_of(unused), out)
                queue[UNDER_WAY], written = 0, written + 1
                continue
            if queue[REPEATS_LEFT] + queue[STARTS_WAITING] == 0:
                break
            ready[i] -= 1
            if ready[i] < 0:
                break
            if queue[REPEATS_LEFT] == 0:
                queue[REPEATS_LEFT] = max(cells[repeats], 1)
                queue[STARTS_WAITING] -= 1
            work[RUNNING] = cells[ID] + 1
            run_stages(constants, BEGINNING, cells, work, 1)
            work[RUNNING] = 0
            queue[DUE] += cells[duration]
            queue[UNDER_WAY], queue[REPEATS_LEFT] = 1, queue[REPEATS_LEFT] - 1
    return len(rows), written


@kernel
def _prospects(address: int, size: int, duration: int) -> tuple[float, float, float]:
    """What lies ahead, as far as it has been drawn.

    Returns when an activity next begins or ends, when the last of the idle agents finished, and
    the mean duration of those under way that have successors.
    """
    constants = pointer(address)
    first, last, total, count = math.inf, -math.inf, 0.0, 0
    for row in range(size):
        cells = cells_of(constants, row)
        queue = shifted(cells, int(constants[QUEUE_COLUMN]))
        has_more = queue[REPEATS_LEFT] + queue[STARTS_WAITING] > 0
        if has_more or queue[UNDER_WAY]:
            first = min(first, queue[DUE])
        else:
            last = max(last, queue[DUE])
        if has_more:
            total, count = total + cells[duration] * queue[UNDER_WAY], count + 1
    return first, last, total / count if count else math.inf
