"""The memory of a table: blocks of lanes, with a fixed number of columns in each."""

import gc
from weakref import WeakSet

import numpy as np
from numpy.typing import ArrayLike

from ..kernels import kernel, one_layout
from .layout import COLUMN, LANES

_LARGE, _TOO_MUCH = 2**22, 2**30  # bytes
#: The large blocks that have been allocated since the last full collection of garbage.
_recent: WeakSet["Blocks"] = WeakSet()


def free_dropped_blocks() -> None:
    """Give back the memory of large groups that are no longer in use.

    A simulation and its groups refer to each other, and Python's collector counts objects and not
    bytes, so a loop would pile up many dead tables, and take fresh pages for each new one.
    Collecting the young objects is quick, and frees a simulation that has just been dropped.
    Collecting all takes about 0.1 s.
    """
    if not _recent or not gc.isenabled():
        return
    gc.collect(1)
    if sum(blocks.flat.nbytes for blocks in _recent) > _TOO_MUCH:
        gc.collect()
        _recent.clear()


class Blocks:
    """A growing array of blocks, each of `width` floats. Rows past the last block wrap round."""

    def __init__(self, width: int, rows: int = 0) -> None:
        self.width = width
        self._allocate(rows)

    def __getstate__(self) -> tuple[int, np.ndarray]:
        return self.width, self.flat

    def __setstate__(self, state: tuple[int, np.ndarray]) -> None:
        self.width, flat = state
        self._allocate(len(flat) // self.width * LANES)
        self.flat[:] = flat

    def _allocate(self, rows: int) -> None:
        self.capacity = max(-(-rows // LANES), 1)
        # Vector loads are fastest from a multiple of 64 bytes.
        raw = np.zeros(self.capacity * self.width + 8)
        start = raw.ctypes.data
        skip = -start % 64 // 8
        self.flat = raw[skip : skip + self.capacity * self.width]
        self.address = start + 8 * skip
        #: The same floats. Python indexes a memoryview faster than an array.
        self.view: memoryview[float] = self.flat.data.cast("B").cast("d")
        if raw.nbytes > _LARGE:
            _recent.add(self)

    def reserve(self, rows: int) -> bool:
        """Make room for this many rows, keeping what is there. Returns whether it moved."""
        if rows <= self.capacity * LANES:
            return False
        old = self.flat
        self._allocate(max(rows, self.capacity * LANES * 5 // 4))
        self.flat[: len(old)] = old
        return True

    def index(self, row: int) -> int:
        """Where in `flat` the row's first column is."""
        return row // LANES % self.capacity * self.width + row % LANES

    def get(self, offset: int, rows: np.ndarray) -> np.ndarray:
        values = np.empty(len(rows))
        _copy(self.flat, self.width, int(offset), rows, values, False)
        return values

    def set(self, offset: int, rows: np.ndarray, values: ArrayLike) -> None:
        """Write a number, or one for each row."""
        _copy(self.flat, self.width, int(offset), rows, one_layout(values).ravel(), True)

    def totals(self, offsets: list[int], size: int) -> np.ndarray:
        """For each column, the sum of the first `size` rows, and how many are not zero."""
        return _totals(self.flat, self.width, np.array(offsets), size)

    def keep(self, rows: np.ndarray, size: int) -> None:
        """Move these rows, which are in order, to the front, and zero the rest of `size`."""
        _compact(self.flat, self.width, rows, size)


@kernel(inline=True)
def run_end(rows: np.ndarray, start: int) -> int:
    """Where the run of neighbouring lanes that begins at `rows[start]` ends."""
    limit = min(len(rows), start + LANES - rows[start] % LANES)
    if rows[limit - 1] - rows[start] == limit - 1 - start:
        return limit
    end = start + 1
    while rows[end] == rows[end - 1] + 1:
        end += 1
    return end


@kernel
def _copy(
    flat: np.ndarray, width: int, offset: int, rows: np.ndarray, values: np.ndarray, write: bool
) -> None:
    start = 0
    while start < len(rows):
        end = run_end(rows, start)
        at = rows[start] // LANES % (len(flat) // width) * width + offset + rows[start] % LANES
        lanes, part = flat[at : at + end - start], values[start:end]
        if not write:
            for i in range(len(lanes)):
                part[i] = lanes[i]
        elif len(values) == 1:
            for i in range(len(lanes)):
                lanes[i] = values[0]
        else:
            for i in range(len(lanes)):
                lanes[i] = part[i]
        start = end


@kernel(fastmath={"reassoc"})
def _totals(flat: np.ndarray, width: int, offsets: np.ndarray, size: int) -> np.ndarray:
    totals = np.zeros((len(offsets), 2))
    for first in range(0, size, LANES):
        for k, offset in enumerate(offsets):
            lanes, total, count = flat[first // LANES * width + offset :], 0.0, 0
            for i in range(min(LANES, size - first)):
                total += lanes[i]
                count += lanes[i] != 0
            totals[k, 0] += total
            totals[k, 1] += count
    return totals


@kernel
def _compact(flat: np.ndarray, width: int, rows: np.ndarray, size: int) -> None:
    for first in range(0, size, LANES):
        part = rows[first : first + LANES]
        for offset in range(0, width, COLUMN):
            to = first // LANES * width + offset
            for i, row in enumerate(part):
                flat[to + i] = flat[row // LANES * width + offset + row % LANES]
            for i in range(len(part), LANES):
                flat[to + i] = 0.0
