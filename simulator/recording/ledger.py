"""What a group has done so far: sums for each interval of the timeline, and the trace."""

import math
from typing import Any

import numpy as np

from ..checks import check_memory
from ..clock import Clock
from ..engine.loops import TRACE_LEAD, WOKEN
from ..schedules import Every

TIMELINE_LIMIT = 10**7
STRIDE = 2048  # wake-ups or records, at most, in one call of the engine
_NO_TIMES = np.empty(0)


def check_timeline(rows: float) -> None:
    if rows > TIMELINE_LIMIT:
        raise ValueError(
            f"The timeline would have {rows:,.0f} rows, and the limit is {TIMELINE_LIMIT:,}. "
            "Give the Simulation a larger record_every, or record_every=None."
        )


class Ledger:
    """`sums[k + 1]` belongs to interval `first + k`; row 0 takes what belongs to none.

    An interval's record, the cross-section at its start, is taken once the clock has moved on.
    """

    def __init__(self, grid: Every | None, clock: Clock, width: int) -> None:
        """`width` is the number of sums of wake-ups and measures."""
        self.grid, self._clock, now = grid, clock, clock.now
        self.recorded = self.first = 0  # the numbers of the next record and the first interval
        if grid is not None:
            self.recorded = grid.count_before(now)
            self.first = self.recorded - (grid.time(self.recorded) > now)
        self.sums = np.zeros((4, WOKEN + width))

    def next_record(self, later: int = 0) -> float:
        return math.inf if self.grid is None else self.grid.time(self.recorded + later)

    def due(self, before: float) -> np.ndarray:
        """The times of the records not yet taken before a time."""
        if self.grid is None or before <= self.next_record():
            return _NO_TIMES
        stop = self.grid.count_before(before)
        check_timeline(stop - self.first)
        return self.grid.between(self.recorded, stop)

    def window(self, intervals: int) -> np.ndarray:
        """The row of the last interval recorded, and those of so many more."""
        start = self.recorded - self.first
        if start + intervals >= len(self.sums):
            size = max(start + intervals + 2, self._next_size())
            larger = np.zeros((size, self.sums.shape[1]))
            larger[: len(self.sums)] = self.sums
            self.sums = larger
        return self.sums[start : start + intervals + 1]

    def _next_size(self) -> int:
        """Copying is much of a small group's long run, so it grows faster towards a horizon."""
        size, horizon = len(self.sums), self._clock.horizon
        if self.grid is None or horizon is None or horizon == math.inf:
            return 2 * size
        needed = math.ceil(horizon / self.grid.interval) - self.first + 4
        return max(2 * size, min(needed, 32 * size))

    def interval_of(self, time: float) -> tuple[np.ndarray, float]:
        """The row that wake-ups at this time add to, and until when. Earlier records are taken."""
        current, following = self.window(1)
        if time == self.next_record():
            return following, math.nextafter(time, math.inf)
        return current, self.next_record()


class Trace:
    """A table that only grows, so a view of its first rows never changes."""

    def __init__(self, names: list[str], group: str, advice: str) -> None:
        self.names, self._group, self._advice = ["time", "agent", *names], group, advice
        self.size = 0
        self.row_bytes = 8 * (TRACE_LEAD + len(names))
        self._hold(np.empty((0, len(self.names))))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._hold(self._rows)

    def _hold(self, rows: np.ndarray) -> None:
        self._rows, self._address = rows, rows.ctypes.data

    def check_room(self, count: float) -> None:
        """Refuse so many more rows, if they would not fit beside the table that is made of them."""
        size = 2 * (self.size + count) * self.row_bytes
        check_memory(f"A row for each wake-up of group {self._group!r}", size, self._advice)

    def room(self, count: int) -> int:
        """The address of `count` more rows. Add them to `size` once they are written."""
        if self.size + count > len(self._rows):
            self.check_room(count)
            larger = np.empty((max(self.size + count, self.size * 3 // 2 + 64), len(self.names)))
            larger[: self.size] = self.rows()
            self._hold(larger)
        return self._address + self.size * self.row_bytes

    def extend(self, parts: list[np.ndarray]) -> None:
        self.room(sum(map(len, parts)))
        for part in parts:
            self._rows[self.size : self.size + len(part)] = part
            self.size += len(part)

    def rows(self) -> np.ndarray:
        return self._rows[: self.size]
