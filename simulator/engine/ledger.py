"""What a group has done so far: sums for each interval of the timeline, and the trace."""

import math

import numpy as np

from ..checks import check_memory
from ..schedules import Every
from .loops import TRACE_LEAD, WOKEN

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

    An interval's record, the census at its start, is taken once the clock has left that instant.
    """

    def __init__(self, grid: Every | None, now: float, measures: int) -> None:
        self.grid = grid
        self.recorded = self.first = 0  # the numbers of the next record and the first interval
        if grid is not None:
            self.recorded = grid.count_before(now)
            self.first = self.recorded - (grid.time(self.recorded) > now)
        self.sums = np.zeros((4, WOKEN + 1 + measures))
        #: Wake-ups before `open_until` need no record first, and are summed at `open_address`.
        self.open_until, self.open_address = -math.inf, 0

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
            larger = np.zeros((max(start + intervals + 2, 2 * len(self.sums)), self.sums.shape[1]))
            larger[: len(self.sums)] = self.sums
            self.sums, self.open_until = larger, -math.inf
        return self.sums[start : start + intervals + 1]

    def open(self, time: float) -> None:
        """Point `open_address` at the interval of `time`, all earlier records being taken."""
        starts = time == self.next_record()
        self.open_address = self.window(1)[int(starts)].ctypes.data
        self.open_until = math.nextafter(time, math.inf) if starts else self.next_record()


class Trace:
    """A table that only grows, so a view of its first rows never changes."""

    def __init__(
        self, names: list[str], what: str = "trace", advice: str = "Trace a smaller group."
    ) -> None:
        self.names, self._what, self._advice = names, what, advice
        self.size = 0
        self._rows = np.empty((0, TRACE_LEAD + len(names)))
        self._address, self.row_bytes = 0, 8 * self._rows.shape[1]

    def room(self, count: int) -> int:
        """The address of `count` more rows. Add them to `size` once they are written."""
        if self.size + count > len(self._rows):
            capacity = max(self.size + count, self.size * 3 // 2 + 64)
            check_memory(f"The {self._what}", 2 * capacity * self.row_bytes, self._advice)
            larger = np.empty((capacity, self._rows.shape[1]))
            larger[: self.size] = self.rows()
            self._rows, self._address = larger, larger.ctypes.data
        return self._address + self.size * self.row_bytes

    def rows(self) -> np.ndarray:
        return self._rows[: self.size]
