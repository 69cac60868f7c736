"""How an agent that is a Python object finds its own numbers in its group's table."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NoReturn, Protocol, cast

import numpy as np
import simpy

from ..clock import Clock
from ..kernels import Pointer
from .blocks import Blocks
from .layout import COLUMN, NOW, Column
from .routine import Routine, Shaped
from .table import Table


class Home(Protocol):
    """What a seat needs of the engine that runs its group."""

    group: object
    clock: Clock
    routine: Routine
    table: Table
    cells: Blocks
    work: Blocks
    busy: bool

    def predict_one(self, seat: "Seat") -> None:
        """Bring an agent's work columns up to the present."""

    def field_was_set(self, seat: "Seat", name: str, value: float) -> None:
        """A plain agent has a new value in a field that others read."""

    def check_can_record(self) -> None:
        """Refuse a wake-up that an agent counts for itself, unless it is from its `run`."""

    def record_one(self, seat: "Seat") -> None:
        """Carry out and count such a wake-up."""


class Homeless:
    """Stands in for the home of an agent that has none, and says why."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(self.__dict__.get("_reason"))


class Seat:
    """One agent's place in a table, through which Python reads and writes its columns.

    >>> from beliefsim.simulator import Agent, Simulation
    >>> group = Simulation(None).add(Agent(), n=3, name="idlers")
    >>> seat_of(group[2]).row
    2
    """

    __slots__ = (
        "agent",
        "cell",
        "cells_address",
        "home",
        "id",
        "process",
        "row",
        "work",
        "work_address",
    )

    def __init__(self, agent: "Seated | None", number: int, home: Home | Homeless) -> None:
        self.agent: Any = agent
        self.id, self.home = number, cast(Home, home)
        #: The SimPy process of its present or latest `run`.
        self.process: simpy.Process | None = None
        self.row = self.cell = self.work = self.cells_address = self.work_address = 0

    def place(self, row: int, cells: Blocks, work: Blocks) -> None:
        """The agent is now in this row."""
        self.row, self.cell, self.work = row, cells.index(row), work.index(row)
        self.cells_address = cells.address + 8 * self.cell
        self.work_address = work.address + 8 * self.work

    def get(self, column: Column) -> float:
        if column.is_cell:
            return self.home.cells.view[self.cell + column]
        return self.home.work.view[self.work + column]

    def set(self, column: Column, value: float) -> None:
        if column.is_cell:
            self.home.cells.view[self.cell + column] = value
        else:
            self.home.work.view[self.work + column] = value

    @property
    def is_taken(self) -> bool:
        """Whether its agent is a living member of a group."""
        return not isinstance(self.home, Homeless)


_TEMPLATE = Homeless(
    "This agent is only a template, and has no state. Read the group that sim.add returns: "
    'group = sim.add(agent), then group[0] for one agent, or group["name"] for all.'
)


class Seated:
    """The part of an agent that the engine knows."""

    _seat = Seat(None, -1, _TEMPLATE)

    # A compiled method's `self` has these three as pointers.

    @property
    def _cells_address(self) -> Pointer:
        return self._seat.cells_address

    @property
    def _work_address(self) -> Pointer:
        return self._seat.work_address

    @property
    def _shared(self) -> Pointer:
        return self._seat.home.table.address


def seat_of(agent: Seated) -> Seat:
    """The seat of an agent, in a method that runs as plain Python.

    >>> seat_of(Seated()).is_taken
    False
    """
    return agent._seat


def read_shaped(seat: Seat, shaped: Shaped) -> np.ndarray:
    """A read-only copy of one agent's vector or matrix, in a method that runs as plain Python.

    >>> from beliefsim.simulator import Agent, Simulation
    >>> from beliefsim.simulator.engine import ID
    >>> second = Simulation(None).add(Agent(), n=2)[1]
    >>> read_shaped(seat_of(second), Shaped(ID, (1, 1)))
    array([[1.]])
    """
    column, home = shaped.column, seat.home
    flat, start = (home.cells.flat, seat.cell) if column.is_cell else (home.work.flat, seat.work)
    values = flat[start + column :: COLUMN][: column.width].reshape(shaped.shape).copy()
    values.flags.writeable = False
    return values


def give_seat(agent: Seated, number: int, home: Home | Homeless) -> Seat:
    agent._seat = Seat(agent, number, home)
    return agent._seat


def own_attributes(agent: Seated) -> dict[str, Any]:
    """An agent's attributes, without its seat."""
    return {name: value for name, value in vars(agent).items() if name != "_seat"}


def pointers(agent: Seated) -> tuple[Pointer, Pointer, Pointer]:
    """An agent's `cells`, `work` and `constants`, for a method to pass to a kernel.

    It serves plain and compiled methods alike, if the kernel first passes each through `pointer`.

    >>> from beliefsim.simulator import Agent, Simulation
    >>> group = Simulation(None).add(Agent(), n=3, name="idlers")
    >>> cells, work, constants = pointers(group[0])
    """
    return agent._cells_address, agent._work_address, agent._shared


class ColumnProperty(property):
    """A column as an attribute of the agent, for plain and compiled methods and for its group.

    A work column is one that the routine's `predict` fills.

    >>> from beliefsim.simulator.engine import AGENT, Layout
    >>> class Saver(Seated):
    ...     wealth = ColumnProperty(Layout(AGENT).cell("wealth"), "What it has saved.")
    """

    def __init__(
        self, column: Column, doc: str, setter: Callable[[Any, Any], None] | None = None
    ) -> None:
        offset, time = int(column), int(NOW)

        def read_cell(agent: Seated) -> float:
            seat = agent._seat
            return column.kind(seat.home.cells.view[seat.cell + offset])

        def read_work(agent: Seated) -> float:
            seat = agent._seat
            home = seat.home
            work = home.work.view
            if work[seat.work + time] != home.clock.time:
                home.predict_one(seat)
            return work[seat.work + offset]

        super().__init__(read_cell if column.is_cell else read_work, setter)
        self.column, self.__doc__ = column, doc


@lru_cache(maxsize=256)
def declared_columns(kind: type) -> dict[str, Column]:
    """The columns that a class shows as attributes."""
    members = {name: member for base in kind.__mro__[::-1] for name, member in vars(base).items()}
    return {name: m.column for name, m in members.items() if isinstance(m, ColumnProperty)}
