"""Where a group's numbers live: columns and constants, allocated by name.

Agents are stored in blocks of `LANES`, one agent to a lane. Within a block each column is
contiguous, so a stage's loop over lanes vectorises and stays in the processor's cache. A *cell*
lasts as long as its agent. A *work* column matters only during one wake-up. A *constant* is one
value for the whole group.

>>> import numpy as np
>>> from beliefsim.simulator.engine import Table, run_stages
>>> SAVER = Layout(AGENT)
>>> WEALTH, GIFTS, RATES = SAVER.cell("wealth"), SAVER.array("gifts"), SAVER.array("rates")
>>> TARGET, FIRST, LATER = SAVER.constant("target"), SAVER.constant("first"), SAVER.array("later")
>>> @kernel
... def give(cells, work, size, constants):
...     fill(column_at(cells, work, constants[TARGET]), size, vector_at(constants, GIFTS)[1])
>>> @kernel
... def give_and_grow(cells, work, size, constants):
...     call_stage(constants[FIRST], cells, work, size, constants)
...     for i in range(size):
...         cells[WEALTH + i] *= matrix_at(constants, RATES)[1, 1]
...     run_stages(constants, LATER, cells, work, size)  # there are none
>>> table = Table(SAVER, keeps_work=False, threads=1)
>>> table.set_constant(GIFTS, np.array([1.0, 5.0]))
>>> table.set_constant(RATES, 3 * np.eye(2))
>>> table.set_constant(TARGET, WEALTH)
>>> table.set_constant(FIRST, give)
>>> rows, _ = table.append(np.arange(2))
>>> table.run([give_and_grow], rows, read=[WEALTH])
[array([15., 15.])]
"""

from functools import lru_cache
from typing import Self

from ..kernels import Pointer, as_matrix, as_vector, call, kernel, pointer, shifted

LANES = 256
#: The distance from one column to the next. Its padding keeps columns off each other's cache lines.
COLUMN = LANES + 8
#: A constant that holds an array takes its address and up to three lengths.
ARRAY_WIDTH = 4


class Column(int):
    """A column's offset in its block, so that a kernel reads lane i as `cells[WEALTH + i]`.

    One that is `width` numbers wide has number k at `WEALTH + k * COLUMN`.

    >>> wide = Layout(AGENT).cell("holdings", width=3)
    >>> wide.part(2) - wide == 2 * COLUMN
    True
    """

    name: str
    is_cell: bool
    width: int
    kind: type
    #: The offset, made negative for a work column. `column_at` reads it.
    code: int

    def __new__(
        cls, offset: int, name: str = "", is_cell: bool = True, width: int = 1, kind: type = float
    ) -> Self:
        column = super().__new__(cls, offset)
        column.name, column.is_cell, column.width, column.kind = name, is_cell, width, kind
        column.code = offset if is_cell else -1 - offset
        return column

    def __eq__(self, other: object) -> bool:
        """A cell and a work column may share an offset, and are still not the same."""
        return isinstance(other, Column) and vars(self) == vars(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__

    def part(self, number: int, width: int = 1) -> "Column":
        """Some of a wide column's numbers, from this one on, as a column of their own."""
        return _column(self + number * COLUMN, self.name, self.is_cell, width, self.kind)

    @property
    def codes(self) -> range:
        """The `code` of each of its numbers."""
        first, step = self.code, COLUMN if self.is_cell else -COLUMN
        return range(first, first + self.width * step, step)


_column = lru_cache(maxsize=4096)(Column)  # every group of a class asks for the same ones


class Layout:
    """Allocates columns and constants after those of a `base`, which then takes no more.

    >>> SAVER = Layout(AGENT)
    >>> WEALTH, INTEREST = SAVER.cell("wealth"), SAVER.constant("interest")
    >>> SAVER.cell("wealth")
    Traceback (most recent call last):
    ValueError: The layout already has something named 'wealth'.
    """

    def __init__(self, base: "Layout | None") -> None:
        #: How many floats a block's cells, its work columns and the constants take so far.
        self.cell_size = self.work_size = self.constant_size = 0
        self._names: set[str] = set()
        self._closed = False
        if base is not None:
            self.cell_size, self.work_size = base.cell_size, base.work_size
            self.constant_size, self._names = base.constant_size, set(base._names)
            base.close()

    def cell(self, name: str, width: int = 1, kind: type = float) -> Column:
        """A column that each agent keeps. It starts at 0, and is read as a `kind`."""
        self._claim(name)
        column = _column(self.cell_size, name, True, width, kind)
        self.cell_size += width * COLUMN
        return column

    def work(self, name: str, width: int = 1, kind: type = float) -> Column:
        """A column that passes from one stage of a wake-up to the next."""
        self._claim(name)
        column = _column(self.work_size, name, False, width, kind)
        self.work_size += width * COLUMN
        return column

    def constant(self, name: str) -> int:
        """The index in `constants` of a number, a random key, a column or a stage."""
        return self._constants(name, 1)

    def array(self, name: str) -> int:
        """The index in `constants` of an array, for `vector_at` or `matrix_at`."""
        return self._constants(name, ARRAY_WIDTH)

    def close(self) -> None:
        """Refuse any more, since something has been placed after it."""
        self._closed = True

    def _constants(self, name: str, width: int) -> int:
        self._claim(name)
        self.constant_size += width
        return self.constant_size - width

    def _claim(self, name: str) -> None:
        if self._closed:
            raise ValueError(f"It is too late to allocate {name!r}: the layout is already in use.")
        if name in self._names:
            raise ValueError(f"The layout already has something named {name!r}.")
        self._names.add(name)


#: What every agent has. Other layouts start from it.
AGENT = Layout(None)

ID = AGENT.cell("id", kind=int)
WAKEUPS = AGENT.cell("wakeups", kind=int)
DRAWS = AGENT.cell("draws")  # how many it has made with `random` and `normal`

NOW = AGENT.work("now")
STATE = AGENT.work("state")  # the truth at that time, if it is one number
ESTIMATE = AGENT.work("estimate")  # the agent's estimate of it
# While a compiled method runs, its agent's id + 1; and a result of it that was refused.
RUNNING = AGENT.work("running")
REFUSED = AGENT.work("refused")

# Under Poisson wake-ups: an agent's next one, how many gaps it has drawn, and its rate.
ARRIVAL = Layout(None)
NEXT_ARRIVAL, GAPS, RATE = ARRIVAL.cell("next"), ARRIVAL.cell("gaps"), ARRIVAL.cell("rate")

# With an activity: when it next begins or ends, whether one is under way, how many more this start
# brings, and how many starts are waiting.
QUEUE = Layout(None)
DUE, UNDER_WAY = QUEUE.cell("due"), QUEUE.cell("under way")
REPEATS_LEFT, STARTS_WAITING = QUEUE.cell("repeats left"), QUEUE.cell("starts waiting")

DRAW_KEY = AGENT.constant("draw key")
BLOCKS = AGENT.array("blocks")
STAGES = AGENT.array("stages")
PREDICT = AGENT.constant("predict stage")
ASSESS = AGENT.constant("assess stage")
ERROR_COLUMN = AGENT.constant("error column")
STATE_COLUMN = AGENT.constant("state column")
STATE_WIDTH = AGENT.constant("state width")
SUMMED = AGENT.array("summed columns")
TRACED = AGENT.array("traced columns")
OPTIONAL = AGENT.array("optional measures")
TOTALS_COLUMN = AGENT.constant("totals column")
PENDING_COLUMN = AGENT.constant("pending column")
ARRIVAL_COLUMN = AGENT.constant("arrival column")
QUEUE_COLUMN = AGENT.constant("queue column")
BEGINNING = AGENT.array("beginning stages")
LINKS = AGENT.array("links")
BOARDS = AGENT.array("boards")


@kernel(inline=True)
def vector_at(constants: Pointer, index: int) -> Pointer:
    """In a kernel: the flat array of floats that a constant holds."""
    return as_vector(pointer(int(constants[index])), int(constants[index + 1]))


@kernel(inline=True)
def matrix_at(constants: Pointer, index: int) -> Pointer:
    """In a kernel: the two-dimensional array of floats that a constant holds."""
    rows, columns = int(constants[index + 1]), int(constants[index + 2])
    return as_matrix(pointer(int(constants[index])), rows, columns)


@kernel(inline=True)
def column_at(cells: Pointer, work: Pointer, code: float) -> Pointer:
    """In a kernel: the lanes of a column that was put in a constant."""
    offset = int(code)
    return shifted(cells, offset) if offset >= 0 else shifted(work, -1 - offset)


@kernel(inline=True)
def call_stage(stage: float, cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """In a kernel: run a stage that was put in a constant."""
    call(int(stage), cells, work, size, constants)


@kernel(inline=True)
def fill(column: Pointer, size: int, value: float) -> None:
    """In a kernel: set `size` lanes to one value."""
    for i in range(size):
        column[i] = value
