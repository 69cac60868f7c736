"""Boards, and the kernels that write to them and read from them.

A *board* holds one column of one group, each agent's value as it last published it. It is a flat
array: a header, each block's total, and the values. A block's total is always summed afresh, so it
does not depend on the order of wake-ups, and no rounding builds up.
"""

import numpy as np

from ..engine.blocks import run_end
from ..engine.layout import BOARDS, LANES, LINKS, column_at, fill, matrix_at
from ..engine.loops import address_of, cells_of, total_of
from ..kernels import Pointer, as_vector, kernel, one_layout, pointer, shifted

# The header. The total is stale until it is next read, and is kept only if somebody needs it.
_TOTAL, _IS_STALE, _NEEDS_TOTAL, _COUNT, _BLOCKS, _HEADER = range(6)

#: A row of a group's BOARDS constant.
SOURCE, ADDRESS = range(2)
#: A row of its LINKS constant, for each group that each link reads. A link's rows are together.
TARGET, IS_MEAN, IS_LAST, BOARD, STARTS, HEARD, WEIGHTS, EDGE_COUNT = range(8)


class Board:
    def __init__(self) -> None:
        self.array = np.zeros(_HEADER)
        #: Whether some link follows a graph to it, so that its agents must stay as they are.
        self.is_on_graph = False

    @property
    def address(self) -> int:
        return self.array.ctypes.data

    @property
    def values(self) -> np.ndarray:
        return self.array[_HEADER + int(self.array[_BLOCKS]) :]

    def keep_total(self) -> None:
        self.array[_NEEDS_TOTAL] = 1
        _add_up_blocks(self.address)

    def resize(self, rows: int, living: int) -> bool:
        """Make room for so many rows, of which some are living. Returns whether it moved."""
        self.array[_COUNT] = living
        if rows <= len(self.values):
            return False
        blocks, old = -(-max(rows, len(self.values) * 5 // 4) // LANES), self.values
        header, self.array = self.array[:_HEADER], np.zeros(_HEADER + blocks * (1 + LANES))
        self.array[:_HEADER], self.array[_BLOCKS] = header, blocks
        self._rewrite(old)
        return True

    def keep(self, rows: np.ndarray) -> None:
        """Move these rows to the front."""
        self._rewrite(self.values[rows])

    def write(self, rows: np.ndarray, values: np.ndarray) -> None:
        _write_rows(self.address, rows, one_layout(values))

    def _rewrite(self, values: np.ndarray) -> None:
        self.values[: len(values)] = values
        self.values[len(values) :] = 0
        _add_up_blocks(self.address)


@kernel(inline=True)
def _values(board: Pointer) -> Pointer:
    return shifted(board, _HEADER + int(board[_BLOCKS]))


@kernel
def _write(board: Pointer, row: int, size: int, values: Pointer) -> None:
    """Publish neighbouring lanes of one block."""
    target, block = shifted(_values(board), row), row // LANES
    for i in range(size):
        target[i] = values[i]
    if board[_NEEDS_TOTAL]:
        board[_HEADER + block] = total_of(shifted(_values(board), block * LANES), LANES)
        if not board[_IS_STALE]:  # threads would otherwise fight over this cache line
            board[_IS_STALE] = 1


@kernel
def _add_up_blocks(address: int) -> None:
    """Publishing no lanes of a block sums it afresh."""
    board = pointer(address)
    for block in range(int(board[_BLOCKS])):
        _write(board, block * LANES, np.int64(0), board)


@kernel
def _write_rows(board: int, rows: np.ndarray, values: np.ndarray) -> None:
    start = 0
    while start < len(rows):
        end = run_end(rows, start)
        _write(
            pointer(board), rows[start], end - start, shifted(pointer(address_of(values)), start)
        )
        start = end


@kernel(inline=True)
def publish(constants: Pointer, cells: Pointer, work: Pointer, row: int, size: int) -> None:
    """Write to a group's boards what some lanes have at the end of a wake-up."""
    boards = matrix_at(constants, BOARDS)
    for k in range(len(boards)):
        _write(
            pointer(int(boards[k, ADDRESS])), row, size, column_at(cells, work, boards[k, SOURCE])
        )


@kernel(inline=True)
def _link(constants: Pointer, number: int) -> Pointer:
    return shifted(pointer(int(constants[LINKS])), number * int(constants[LINKS + 2]))


@kernel
def add_up_boards(address: int) -> None:
    """Work out the totals that a group reads. They then stay as they are while agents publish."""
    constants = pointer(address)
    for k in range(int(constants[LINKS + 1])):
        board = pointer(int(_link(constants, k)[BOARD]))
        if board[_IS_STALE]:
            board[_TOTAL] = total_of(shifted(board, _HEADER), int(board[_BLOCKS]))
            board[_IS_STALE] = 0


@kernel
def _read_neighbours(link: Pointer, row: int, size: int, target: Pointer) -> None:
    values, weights = _values(pointer(int(link[BOARD]))), pointer(int(link[WEIGHTS]))
    starts = as_vector(shifted(pointer(int(link[STARTS])), row), size + 1).view(np.uint64)
    heard = as_vector(pointer(int(link[HEARD])), int(link[EDGE_COUNT])).view(np.uint32)
    is_weighted, is_mean = link[WEIGHTS] != 0, link[IS_MEAN] != 0
    for i in range(size):
        total = weight = 0.0
        if is_weighted:
            for edge in range(starts[i], starts[i + 1]):
                total += weights[edge] * values[heard[edge]]
                weight += weights[edge]
        else:
            for edge in range(starts[i], starts[i + 1]):
                total += values[heard[edge]]
            weight = float(np.int64(starts[i + 1] - starts[i]))
        if not is_mean:
            target[i] = total
        elif weight:
            target[i] = total / weight


@kernel(inline=True)
def read_graphs(constants: Pointer, fields: Pointer, row: int, size: int) -> None:
    """Fill neighbouring lanes' fields that follow a graph. Each is at its `TARGET` in `fields`."""
    for k in range(int(constants[LINKS + 1])):
        link = _link(constants, k)
        if link[STARTS]:
            _read_neighbours(link, row, size, shifted(fields, int(link[TARGET])))


@kernel(inline=True)
def read_totals(constants: Pointer, fields: Pointer, size: int) -> None:
    """Fill their fields that read whole groups, as `add_up_boards` left those."""
    total = count = 0.0
    for k in range(int(constants[LINKS + 1])):
        link = _link(constants, k)
        if link[STARTS]:
            continue
        board = pointer(int(link[BOARD]))
        total, count = total + board[_TOTAL], count + board[_COUNT]
        if link[IS_LAST]:
            if count or not link[IS_MEAN]:
                value = total / count if link[IS_MEAN] else total
                fill(shifted(fields, int(link[TARGET])), size, value)
            total = count = 0.0


@kernel
def read_links(address: int, fields: Pointer, row: int, size: int) -> None:
    """Fill all their linked fields."""
    add_up_boards(address)
    read_graphs(pointer(address), fields, row, size)
    read_totals(pointer(address), fields, size)


@kernel
def read_rows(address: int, rows: np.ndarray, fields: np.ndarray) -> None:
    """`read_links` for plain agents, whose linked fields are a row of `fields` each."""
    for i in range(len(rows)):
        read_links(address, pointer(address_of(fields[i])), rows[i], np.int64(1))


@kernel
def read_cells(address: int, rows: np.ndarray) -> None:
    """`read_links` for any rows of a compiled group."""
    start = 0
    while start < len(rows):
        end = run_end(rows, start)
        read_links(address, cells_of(pointer(address), rows[start]), rows[start], end - start)
        start = end
