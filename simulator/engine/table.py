"""`Table`: the cells, work columns and constants of one group."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..kernels import Kernel, in_parts
from .blocks import Blocks
from .layout import BLOCKS, COLUMN, ID, LANES, Column, Layout
from .loops import UNCOUNTED, pass_through, run_rows

_BATCH = 2**18  # floats of work columns, which should stay in the cache
#: Fewer wake-ups than this are not worth handing to another thread.
THREAD_WORTHY = 100_000
_THREAD_WORTHY_CELLS = 4_000_000  # the same for a stage or two, whose time goes by the cells


@dataclass
class Batch:
    """Some agents in the middle of a wake-up: what a stage written in Python gets.

    `batch[COLUMN]` reads a column, with a row for each of `rows`, and assigning to it writes one.

    >>> from beliefsim.simulator import Agent, Simulation
    >>> group = Simulation(None).add(Agent(), n=3, name="idlers")
    >>> table = group.routine.table
    >>> Batch(table.cells, table.work, table.rows()[1:])[ID]
    array([1., 2.])
    """

    cells: Blocks
    work: Blocks
    rows: np.ndarray

    def __getitem__(self, column: Column) -> np.ndarray:
        blocks = self.cells if column.is_cell else self.work
        if column.width == 1:
            return blocks.get(column, self.rows)
        parts = [blocks.get(column + k * COLUMN, self.rows) for k in range(column.width)]
        return np.column_stack(parts)

    def __setitem__(self, column: Column, values: ArrayLike) -> None:
        blocks = self.cells if column.is_cell else self.work
        if column.width == 1:
            blocks.set(column, self.rows, values)
            return
        each = np.broadcast_to(values, (len(self.rows), column.width))
        for k in range(column.width):
            blocks.set(column + k * COLUMN, self.rows, each[:, k])


#: A kernel `(cells, work, size, constants)`, or Python on a whole batch.
Stage = Kernel | Callable[[Batch], None]
#: What a constant can hold.
Value = float | np.uint64 | np.ndarray | Column | Kernel


class Table:
    """A group's numbers. Rows are in the order of ids. A removal leaves one vacant a while.

    >>> from beliefsim.simulator import Agent, Simulation
    >>> group = Simulation(None).add(Agent(), n=3, name="idlers")
    >>> group.routine.table.get(ID)
    array([0., 1., 2.])
    """

    def __init__(self, layout: Layout, keeps_work: bool, threads: int) -> None:
        """Machine code reuses one block of work columns, unless the table `keeps_work` for all."""
        layout.close()
        self.keeps_work, self.threads = keeps_work, threads
        self.cells, self.work = Blocks(layout.cell_size), Blocks(layout.work_size)
        self.size = 0  # rows in use, vacant ones included
        self.vacant: list[int] = []  # in order
        self._rows: np.ndarray | None = None
        self._constants = np.zeros(layout.constant_size)
        self._arrays: dict[int, np.ndarray] = {}
        self._locate()

    def __getstate__(self) -> dict[str, Any]:
        state = {n: v for n, v in vars(self).items() if n not in ("_spare_work", "_spare_block")}
        return state | {"_arrays": {i: a for i, a in self._arrays.items() if i != BLOCKS}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._locate()

    def __len__(self) -> int:
        return self.size - len(self.vacant)

    def _locate(self) -> None:
        """Work out the addresses that kernels follow."""
        self.address = self._constants.ctypes.data
        self._arrays[BLOCKS] = self.cells.flat.reshape(-1, self.cells.width)
        for index, array in self._arrays.items():
            self.set_constant(index, array)

    def set_constant(self, index: int, value: Value) -> None:
        """Fill a constant. An array is not copied, so kernels see later writes to it."""
        if isinstance(value, np.ndarray):
            array = self._arrays[index] = np.ascontiguousarray(value)
            for place, number in enumerate((array.ctypes.data, *array.shape), index):
                self._constants[place] = number
        elif isinstance(value, np.uint64):
            self._constants.view(np.uint64)[index] = value
        elif isinstance(value, Kernel):
            self._constants[index] = value.stage_address
        else:
            self._constants[index] = value.code if isinstance(value, Column) else value

    def rows(self) -> np.ndarray:
        """The rows of the living agents."""
        if self._rows is None:
            everyone = np.arange(self.size)
            self._rows = np.delete(everyone, self.vacant) if self.vacant else everyone
        return self._rows

    def ids(self, rows: np.ndarray | None = None) -> np.ndarray:
        """The ids in these rows; by default those of the living."""
        return self.get(ID, rows).astype(np.int64)

    def row_at(self, position: int) -> int:
        """The row of the living agent that has so many before it."""
        vacant = self.vacant
        return position + bisect_right(range(len(vacant)), position, key=lambda k: vacant[k] - k)

    def row_of(self, agent: int) -> int | None:
        """The row of the agent with an id, if it is living."""

        def id_in(row: int) -> int:
            return int(self.cells.view[self.cells.index(row) + ID])

        row = agent
        if row >= self.size or id_in(row) != agent:
            row = bisect_left(range(self.size), agent, key=id_in)
        is_vacant = bisect_left(self.vacant, row) < bisect_right(self.vacant, row)
        return row if row < self.size and id_in(row) == agent and not is_vacant else None

    def get(self, cell: Column, rows: np.ndarray | None = None) -> np.ndarray:
        """A cell's values in these rows; by default in those of the living."""
        return Batch(self.cells, self.work, self.rows() if rows is None else rows)[cell]

    def set(self, cell: Column, rows: np.ndarray, values: ArrayLike) -> None:
        """Write a number, or one for each row."""
        Batch(self.cells, self.work, rows)[cell] = values

    def run(
        self,
        stages: Sequence[Stage],
        rows: np.ndarray,
        given: Sequence[tuple[Column, ArrayLike]] = (),
        read: Sequence[Column] = (),
    ) -> list[np.ndarray]:
        """Run some stages outside a wake-up, and return the columns to `read` afterwards.

        The columns that are `given` are first set, each to a number or to one for each row.
        """
        kernels = [stage for stage in stages if isinstance(stage, Kernel)]
        if len(kernels) == len(stages):
            return self._run_kernels(kernels, rows, given, read)
        results = [np.empty((len(rows), c.width) if c.width > 1 else len(rows)) for c in read]
        for batch, part in self.batches(rows, spare=True):
            for column, values in given:
                batch[column] = np.asarray(values)[part] if np.ndim(values) else values
            for stage in stages:
                self.apply(stage, batch)
            for result, column in zip(results, read, strict=True):
                result[part] = batch[column]
        return results

    def _run_kernels(
        self,
        stages: list[Kernel],
        rows: np.ndarray,
        given: Sequence[tuple[Column, ArrayLike]],
        read: Sequence[Column],
    ) -> list[np.ndarray]:
        """With no Python between them, each block goes through all while it is in the cache."""
        addresses = np.array([stage.stage_address for stage in stages], float)
        inputs, outputs = _inputs(given, len(rows)), _stacked(read, len(rows))

        def run_part(first: int, stop: int) -> None:
            work = self.block_of_work(first)
            pass_through(self.address, work.address, rows, first, stop, addresses, inputs, outputs)

        is_large = len(rows) * self.cells.width >= _THREAD_WORTHY_CELLS * LANES
        in_parts(run_part, len(rows), self.threads if is_large else 1)
        return _split(read, outputs[1])

    def apply(self, stage: Stage, batch: Batch) -> None:
        """Run one stage on a batch."""
        if isinstance(stage, Kernel):
            self.call(np.array([stage.stage_address], float), batch)
        else:
            stage(batch)

    def call(self, stages: np.ndarray, batch: Batch, sums: int = UNCOUNTED, trace: int = 0) -> None:
        """Run the machine code at some addresses on a batch, and perhaps tally it."""
        cells, work = (batch.cells.flat, batch.cells.width), (batch.work.flat, batch.work.width)
        run_rows(self.address, cells, work, batch.rows, stages, sums, trace)

    def batches(self, rows: np.ndarray, spare: bool = False) -> Iterator[tuple[Batch, slice]]:
        """The rows with work columns, in parts. `spare` ones leave a wake-up's as they are."""
        if self.keeps_work and not spare:
            yield Batch(self.cells, self.work, rows), slice(None)
            return
        work, start = self._spare_work, 0
        work.reserve(min(len(rows), _BATCH // work.width * LANES))
        while start < len(rows):
            stop = int(rows.searchsorted((rows[start] // LANES + work.capacity) * LANES))
            yield Batch(self.cells, work, rows[start:stop]), slice(start, stop)
            start = stop

    @cached_property
    def _spare_work(self) -> Blocks:
        return Blocks(self.work.width)

    def block_of_work(self, first: int) -> Blocks:
        """Work columns for machine code that takes the part of a job that starts at `first`."""
        if first:
            return Blocks(self.work.width)
        return self._spare_block if self.keeps_work else self.work

    @cached_property
    def _spare_block(self) -> Blocks:
        return Blocks(self.work.width)

    def append(self, ids: np.ndarray) -> tuple[np.ndarray, bool]:
        """Add rows of zeros for these ids. Returns them, and whether the older rows moved."""
        rows = np.arange(self.size, self.size + len(ids))
        self._rows = None if self.size else rows
        self.size += len(ids)
        moved = self.cells.reserve(self.size)
        if moved:
            self._locate()
        if self.keeps_work:
            moved |= self.work.reserve(self.cells.capacity * LANES)
        self.set(ID, rows, ids)
        return rows, moved

    def vacate(self, rows: np.ndarray) -> None:
        """These agents have left. Their cells stay until `compact`."""
        if len(rows) == 1:
            insort(self.vacant, rows.item())
        else:
            self.vacant = sorted(self.vacant + rows.tolist())
        self._rows = None

    def compact(self) -> None:
        """Move the living to the front."""
        rows = self.rows()
        self.cells.keep(rows, self.size)
        self.size, self.vacant, self._rows = len(rows), [], None


def _inputs(given: Sequence[tuple[Column, ArrayLike]], size: int) -> tuple[np.ndarray, np.ndarray]:
    """Some columns, stacked and filled. If each is given one float, that is not repeated."""
    if all(isinstance(value, float) and column.width == 1 for column, value in given):
        codes = np.array([column.code for column, _ in given], float)
        return codes, np.array([value for _, value in given], float).reshape(-1, 1)
    columns = [column for column, _ in given]
    codes, numbers = _stacked(columns, size)
    for part, (_, values) in zip(_split(columns, numbers), given, strict=True):
        part[...] = values
    return codes, numbers


def _stacked(columns: Sequence[Column], length: int) -> tuple[np.ndarray, np.ndarray]:
    """The code of each number of some columns, and room for a row of values of each."""
    codes: list[int] = []
    for column in columns:
        codes += column.codes
    return np.array(codes, float), np.empty((len(codes), length))


def _split(columns: Sequence[Column], values: np.ndarray) -> list[np.ndarray]:
    """Views of those rows for each column, with the agents on the first axis."""
    parts, start = [], 0
    for column in columns:
        parts.append(values[start] if column.width == 1 else values[start : start + column.width].T)
        start += column.width
    return parts
