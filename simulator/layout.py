"""Where a group's numbers live.

Agents are stored in blocks of `LANES`. Within a block each column is contiguous, at a fixed offset
from the block's start, so a stage's loop over lanes vectorises and stays in the processor's cache.
*Cells* last as long as the agent. *Work* columns hold what matters only during one wake-up.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .kernels import kernel

LANES = 256
COLUMN = LANES + 8  # the padding keeps columns from competing for the same cache lines

ID, WAKEUPS, DRAWS, FREE_CELL = (k * COLUMN for k in range(4))
# BUSY holds an agent's id + 1 while its method runs, so an error can say whose it was.
NOW, STATE, ESTIMATE, BUSY, REFUSED, FREE_WORK = (k * COLUMN for k in range(6))

# `shared` is one short array for the whole group. Addresses are exact as floats.
(
    CELLS_AT,  # the address of the first block
    BLOCK_SIZE,
    STAGES_AT,  # the address of an array of the stages' addresses
    STAGE_COUNT,
    LOOK,  # the address of the stage that fills ESTIMATE, or 0
    SOURCES_AT,  # the address of the `Slot.code`s of the measures, and then of other traced columns
    MEASURE_COUNT,
    SOURCE_COUNT,
    TOTALS,  # the first of each agent's own totals of the measures
    PENDING,  # the first of its wake-ups and totals not yet on the timeline, or 0
    DRAW_KEY,
    FREE_SHARED,
) = range(12)
FIRST_ARRAY, ARRAY_SIZE = 32, 4  # an array field's address and up to three lengths
#: The attributes that lead from an agent to its cells, its work columns and `shared`.
POINTERS = ("_cells_address", "_work_address", "_shared")


class Slot(NamedTuple):
    """A column that methods see as an attribute."""

    offset: int
    work: bool = False
    kind: type = float
    writable: bool = False

    @property
    def code(self) -> int:
        """Offset and place in one number, for kernels."""
        return -1 - self.offset if self.work else self.offset


class ArraySlot(NamedTuple):
    """A read-only array that methods see as an attribute."""

    index_in_shared: int
    axes: int
    dtype: str


class Blocks:
    """A growing array of blocks with a fixed number of columns."""

    def __init__(self, width: int, rows: int = 0) -> None:
        """`width` is the number of floats in a block."""
        self.width = width
        self._allocate(rows)

    def _allocate(self, rows: int) -> None:
        self.capacity = max(-(-rows // LANES), 1)
        # Vector loads are fastest from a multiple of 64 bytes.
        raw = np.zeros(self.capacity * self.width + 8)
        start = raw.ctypes.data
        skip = -start % 64 // 8
        self.flat = raw[skip : skip + self.capacity * self.width]
        self.address = start + 8 * skip
        self.view: Any = self.flat.data  # indexed from Python faster than an array is

    def reserve(self, rows: int) -> None:
        """Make room for this many rows, keeping what is there."""
        if rows > self.capacity * LANES:
            old = self.flat
            self._allocate(max(rows, self.capacity * LANES * 5 // 4))
            self.flat[: len(old)] = old

    def index(self, row: int) -> int:
        """Where in `flat` the row's first column is."""
        return row // LANES % self.capacity * self.width + row % LANES

    def get(self, offset: int, rows: np.ndarray) -> np.ndarray:
        values = np.empty(len(rows))
        _copy(self.flat, self.width, offset, rows, values, False)
        return values

    def set(self, offset: int, rows: np.ndarray, values: Any) -> None:
        """Write a number, or one for each row."""
        _copy(self.flat, self.width, offset, rows, _writable(values), True)

    def totals(self, offsets: list[int], size: int) -> np.ndarray:
        """For each column, the sum of the first `size` rows, and how many are not zero."""
        return _totals(self.flat, self.width, np.array(offsets), size)

    def keep(self, rows: np.ndarray, size: int) -> None:
        """Move these rows, which are in order, to the front, and zero the rest of `size`."""
        _compact(self.flat, self.width, rows, size)


def _writable(values: Any) -> np.ndarray:
    """One type of array, so that `_copy` is compiled once."""
    array = np.ascontiguousarray(values, float)
    return array if array.flags.writeable else array.copy()


@dataclass
class Batch:
    """Some agents, with the work columns of one wake-up: what a stage written in Python gets."""

    cells: Blocks
    work: Blocks
    rows: np.ndarray

    def __getitem__(self, slot: Slot) -> np.ndarray:
        return (self.work if slot.work else self.cells).get(slot.offset, self.rows)

    def __setitem__(self, slot: Slot, values: Any) -> None:
        (self.work if slot.work else self.cells).set(slot.offset, self.rows, values)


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
