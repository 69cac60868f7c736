"""The agents of one group: their fields, and plain agents' objects."""

import io
import math
import pickle
from collections.abc import Callable
from functools import partial
from numbers import Real
from operator import attrgetter
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import simpy
from simpy.resources.base import BaseResource

from ..checks import check_memory, choices
from ..fields import SETTING, Field, shared_array
from ..kernels import generator
from ..links import Link
from .layout import LANES, NOW, Column, Layout
from .routine import Routine
from .seats import Home, Homeless, Seat, Seated, give_seat, own_attributes, seat_of
from .table import Table

_OBJECT_BYTES = 700


class Shared:
    """The base of what agents that hold it share, instead of each getting a copy."""


class Cohort(NamedTuple):
    """Agents that were added together."""

    first_id: int
    size: int
    time: float


class _Removed(Homeless):
    """A process that a removed agent started may still run out, but counts for nothing."""

    def __init__(self, home: Home) -> None:
        super().__init__("This agent has been removed from its group. It is in results.agents.")
        self.group, self.clock = home.group, home.clock

    def check_can_record(self) -> None:
        pass

    def record_one(self, seat: Seat) -> None:
        pass


class Members:
    """A compiled group's numeric fields are cells. A plain agent's fields are its attributes."""

    table: Table

    def __init__(self, template: Seated, routine: Routine, layout: Layout) -> None:
        self.template, self.setup = template, routine.setup
        self.fields = fields = self.setup.fields
        self._routine = routine
        self.defaults: dict[str, Any] = {}
        for name, field in fields.items():
            if not hasattr(template, name):
                raise TypeError(f"{field} has no value. Does __init__ call super().__init__?")
            value = getattr(template, name)
            self.defaults[name] = field.accept(routine.field_defaults.get(name, value))
        self.numeric = [name for name in fields if fields[name].is_numeric(self.defaults[name])]
        #: The linked fields. Until its first reading, one holds the class's default, or 0.
        self.links = {n: value for n, value in self.defaults.items() if isinstance(value, Link)}
        self.next_id = 0
        self.cohorts: list[Cohort] = []

        #: Plain agents' seats by row, and the living ones' by id.
        self.seats: list[Seat] = []
        self.seat_with_id: dict[int, Seat] = {}
        self.cells: dict[str, Column] = {}
        for name in self.numeric if self.setup.compiled else ():
            own = routine.field_cells.get(name)
            kind = fields[name].kind
            self.cells[name] = layout.cell(f"field {name}", kind=kind) if own is None else own

        #: The fields that hold one array for the whole group, and the constants that point to them.
        self.arrays: dict[str, np.ndarray] = {}
        self.array_constants = {
            name: layout.array(f"field {name}")
            for name in fields
            if fields[name].kind is np.ndarray
        }

    def attach(self, table: Table) -> None:
        self.table = table
        for name in self.array_constants if self.setup.compiled else ():
            if self.defaults[name] is not None:
                self.share(name, self.defaults[name])

    def rng(self, name: str, *labels: str | int) -> Callable[[], np.random.Generator]:
        return lambda: generator(self.setup.seed, "field", self.setup.stream, name, *labels)

    def draw(self, size: int, given: dict[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
        """Ids and checked fields for new agents, from the template unless given."""
        total, each = len(self.table) + size, self.table.cells.width * 8 / LANES
        each += self.table.work.width * 8 / LANES if self.table.keeps_work else 0
        each += 0 if self.setup.compiled else _OBJECT_BYTES
        check_memory(f"A group of {total:,} agents", each * total, "")
        ids = np.arange(self.next_id, self.next_id + size)
        values = {name: self.field(name).accept(value) for name, value in given.items()}
        for name in self.numeric:
            value, field = values.get(name, self.defaults[name]), self.fields[name]
            if name in self.links and name not in values:
                value = field.default if isinstance(field.default, Real) else 0
            if name not in values and self.next_id and isinstance(value, np.ndarray):
                raise ValueError(
                    f"{field} was given agent by agent, so give it for new agents too."
                )
            values[name] = field.spread(value, ids, self.rng(name, self.next_id))
        return ids, values

    def add(self, ids: np.ndarray, values: dict[str, Any], home: Home) -> np.ndarray:
        """Append agents that `draw` described, and return their rows."""
        seats = [] if self.setup.compiled else self._new_seats(ids, home)
        rows, moved = self.table.append(ids)
        self.seats += seats
        self.seat_with_id.update((seat.id, seat) for seat in seats)
        self.place(0 if moved else int(rows[0]))
        self.cohorts.append(Cohort(int(ids[0]), len(ids), self.setup.clock.now))
        for name, value in values.items():
            self.set(name, rows, value)
        return rows

    def remove(self, rows: np.ndarray) -> None:
        """These agents leave. Their rows stay vacant until `compact`."""
        self.table.vacate(rows)
        if not self.setup.compiled:
            seats = [self.seats[row] for row in rows.tolist()]
            removed: Any = _Removed(seats[0].home)
            for seat in seats:
                seat.home = removed
                del self.seat_with_id[seat.id]

    def compact(self) -> None:
        first_moved = self.table.vacant[0]
        self.seats = [seat for seat in self.seats if seat.id in self.seat_with_id]
        self.table.compact()
        self.place(first_moved)

    def place(self, first_row: int) -> None:
        """Tell the plain agents from this row on where they are."""
        if self.setup.compiled:
            return
        cells, work = self.table.cells, self.table.work
        self.forget_predictions(np.arange(first_row, self.table.size))
        for row in range(first_row, len(self.seats)):
            self.seats[row].place(row, cells, work)

    def forget_predictions(self, rows: np.ndarray | None = None) -> None:
        """Plain agents keep their last prediction, which no longer holds for these, or for any."""
        if not self.setup.compiled:
            self.table.set(NOW, self.table.rows() if rows is None else rows, math.nan)

    def ids(self, rows: np.ndarray) -> np.ndarray:
        """The ids in these rows. Until some rows are dropped, that is `rows` itself."""
        return rows if self.next_id == self.table.size else self.table.ids(rows)

    def is_living(self, agent: int) -> bool:
        if self.setup.compiled:
            return self.table.row_of(agent) is not None
        return agent in self.seat_with_id

    def field(self, name: str) -> Field:
        """The field of this name, which must be one that can differ by agent or change."""
        kind = self.setup.kind.__name__
        if name not in self.fields:
            settable = [n for n, field in self.fields.items() if field.kind != SETTING]
            if name in self._routine.unsettable:
                raise ValueError(f"{kind}.{name} cannot be set: {self._routine.unsettable[name]}.")
            if name in (*self._routine.attributes, "agent", *self.setup.measures):
                raise ValueError(f"{kind}.{name} follows from the run, and cannot be set.")
            raise ValueError(f"{kind} has no field {name!r}. {choices(name, settable)}")
        field = self.fields[name]
        per_agent = name in self.numeric or (not self.setup.compiled and field.kind is object)
        if not per_agent and field.kind is not np.ndarray:
            raise ValueError(f"{field} is fixed for the whole group when it is added.")
        return field

    def get(self, name: str, rows: np.ndarray | None = None) -> np.ndarray:
        """A field's values, by default for all. Those that are not numbers come as objects."""
        rows, kind = self.table.rows() if rows is None else rows, self.fields[name].kind
        if name in self.cells:
            return self.table.get(self.cells[name], rows).astype(kind, copy=False)
        if self.setup.compiled:
            values = [self.defaults[name]] * len(rows)
        else:
            values = list(map(attrgetter(name), self.agents(rows)))
        if name not in self.numeric:
            return np.fromiter(values, object, len(values))
        # A plain agent may put a fraction in a field of whole numbers. It is shown as it is.
        return np.array(values, kind if kind is float or not values else None)

    def set(self, name: str, rows: np.ndarray, values: Any) -> None:
        """Write a field's checked values."""
        field = self.fields[name]
        if field.kind is np.ndarray:
            self.share(name, values)
        elif name in self.cells:
            self.table.set(self.cells[name], rows, values)
        elif name in self.numeric:
            self._assign(name, rows, np.broadcast_to(values, len(rows)).astype(field.kind).tolist())
        else:
            copy = copier(str(field), values)
            self._assign(name, rows, [copy() for _ in rows])

    def restorer(self, name: str, rows: np.ndarray) -> Callable[[], None]:
        """A function that puts a field back as it is now."""
        if name in self.cells:
            return partial(self.set, name, rows, self.get(name, rows))
        if name not in self.array_constants:
            return partial(self._assign, name, rows, self.get(name, rows).tolist())
        # Until it is first set, a plain agent has its own copy of the template's.
        array = self.arrays.get(name)
        own = [(seat.agent, getattr(seat.agent, name)) for seat in self.seats]

        def restore() -> None:
            self._point_to(name, array)
            for agent, value in own:
                setattr(agent, name, value)

        return restore

    def share(self, name: str, value: Any) -> None:
        """Give all agents one read-only array."""
        self._point_to(name, shared_array(self.fields[name], value))

    def agents(self, rows: np.ndarray) -> list[Any]:
        """The objects of plain agents."""
        seats = self.seats
        if len(rows) == len(seats):
            return [seat.agent for seat in seats]
        return [seats[row].agent for row in rows.tolist()]

    def _assign(self, name: str, rows: np.ndarray, values: list[Any]) -> None:
        for agent, value in zip(self.agents(rows), values, strict=True):
            setattr(agent, name, value)

    def _point_to(self, name: str, array: np.ndarray | None) -> None:
        if array is None:
            self.arrays.pop(name, None)
        else:
            self.arrays[name] = array
            self.table.set_constant(self.array_constants[name], array)
        for seat in self.seats:
            setattr(seat.agent, name, array)

    def _new_seats(self, ids: np.ndarray, home: Home) -> list[Seat]:
        kind = type(self.template)
        same, copied = dict(self.arrays), {}
        for name, value in own_attributes(self.template).items():
            if name in self.numeric or name in same:
                continue
            is_setting = name in self.fields and self.fields[name].kind == SETTING
            if is_setting or is_immutable(value):
                same[name] = value
            else:
                copied[name] = value
        copy = copier(f"{kind.__name__}'s {', '.join(copied)}", copied) if copied else dict
        seats = [give_seat(kind.__new__(kind), number, home) for number in ids.tolist()]
        for seat in seats:
            for name, value in (same | copy()).items():
                setattr(seat.agent, name, value)
        return seats


def is_immutable(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return not value.flags.writeable
    return isinstance(value, int | float | str | bytes | None)


#: What a copy of an agent shares with the original.
KEPT = (Shared, simpy.Environment, simpy.Event, BaseResource, io.IOBase)


def copier(label: str, value: Any) -> Callable[[], Any]:
    """Makes deep copies that still share code, resources and the parts of the simulation."""
    kept: list[object] = []

    class Writer(pickle.Pickler):
        def persistent_id(self, thing: object) -> int | None:
            living = isinstance(thing, Seated) and seat_of(thing).is_taken
            if living or isinstance(thing, (*KEPT, type, FunctionType, ModuleType)):
                kept.append(thing)
                return len(kept) - 1
            return None

    class Reader(pickle.Unpickler):
        def persistent_load(self, number: int) -> object:
            return kept[number]

    buffer = io.BytesIO()
    try:
        Writer(buffer).dump(value)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(f"{label} cannot be copied: {error}") from error
    data = buffer.getvalue()
    return lambda: Reader(io.BytesIO(data)).load()
