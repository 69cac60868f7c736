"""The agents of one group: their rows of the table, their fields, and plain agents' objects."""

import io
import pickle
from collections.abc import Callable
from operator import attrgetter
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
import simpy
from simpy.resources.base import BaseResource

from ..agent import Agent, Detached
from ..checks import check_memory, choices
from ..fields import SETTING, shared_array
from ..kernels import generator, stream_key
from ..layout import (
    ARRAY_SIZE,
    BLOCK_SIZE,
    CELLS_AT,
    COLUMN,
    DRAW_KEY,
    FIRST_ARRAY,
    ID,
    LANES,
    PENDING,
    TOTALS,
    ArraySlot,
    Blocks,
    Slot,
)
from ..routine import Routine
from ..schedules import Poisson
from .arrivals import ARRIVAL_WIDTH

if TYPE_CHECKING:
    from ..group import Group

_OBJECT_BYTES = 700
_IMMUTABLE = (int, float, str, bytes, type(None))


class _Removed(Detached):
    """A process that a removed agent started may still run out, but counts for nothing."""

    def __init__(self, group: "Group") -> None:
        super().__init__("This agent has been removed from its group. It is in results.agents.")
        self.group, self.clock = group, group.sim.clock

    def wake_from_process(self, agent: Agent) -> None:
        pass


class Members:
    """Storage for a group. A compiled group's fields are cells; a plain agent's are attributes.

    A block holds, in order: the routine's cells, the fields, the routine's extra cells, the totals
    of the measures and, under Poisson wake-ups, the pending totals and the next arrival.
    """

    def __init__(self, group: "Group", routine: Routine) -> None:
        self.group, self.template = group, group.template
        self.fields = self.template._fields
        for name in self.fields.keys() - dir(self.template):
            raise TypeError(
                f"{self.fields[name]} has no value. Does __init__ call super().__init__?"
            )
        self.defaults = {n: f.accept(getattr(self.template, n)) for n, f in self.fields.items()}
        self.numeric = [n for n, f in self.fields.items() if f.is_numeric(self.defaults[n])]
        self.arrays: dict[str, np.ndarray] = {}
        self.objects: list[Any] | None = None if group.compiled else []
        self.size = self.next_id = 0
        self._rows = np.arange(0)
        self.cohorts: list[tuple[int, int, float]] = []  # each addition's first id, size and time

        self.slots: dict[str, Any] = dict(routine.slots)
        end = routine.cell_end
        for name in self.numeric if group.compiled else ():
            self.slots[name] = Slot(end, kind=self.fields[name].kind, writable=True)
            end += COLUMN
        measures = len(self.template._measures)
        self.extra, self.totals = end, end + routine.extra_cells
        end = self.totals + measures * COLUMN
        poisson = isinstance(group.schedule, Poisson)
        self.pending = end if poisson and group.compiled else 0
        self.arrivals = end + (measures + 1) * COLUMN if self.pending else end
        self.cells = Blocks(self.arrivals + ARRIVAL_WIDTH * poisson)

        self._array_fields = [n for n, f in self.fields.items() if f.kind is np.ndarray]
        self.shared = np.zeros(FIRST_ARRAY + ARRAY_SIZE * len(self._array_fields))
        self.address = self.shared.ctypes.data
        self.shared[BLOCK_SIZE] = self.cells.width
        self.shared[TOTALS], self.shared[PENDING] = self.totals, self.pending
        self.set_key(DRAW_KEY, "random")
        for name in self._array_fields if group.compiled else ():
            if self.defaults[name] is not None:
                self.share(name, self.defaults[name])

    def set_key(self, index: int, purpose: str) -> None:
        """Put the key of one of the group's random streams in the shared array."""
        key = stream_key(self.group.sim.seed, purpose, self.group.stream)
        self.shared.view(np.uint64)[index] = key

    def rows(self) -> np.ndarray:
        if len(self._rows) != self.size:
            self._rows = np.arange(self.size)
        return self._rows

    def ids(self, rows: np.ndarray | None = None) -> np.ndarray:
        return self.cells.get(ID, self.rows() if rows is None else rows).astype(np.int64)

    def rng(self, name: str, *labels: Any) -> Callable[[], np.random.Generator]:
        return lambda: generator(self.group.sim.seed, "field", self.group.stream, name, *labels)

    def draw(self, size: int, given: dict[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
        """Ids and checked fields for new agents, from the template unless given."""
        each = self.cells.width * 8 / LANES + (0 if self.objects is None else _OBJECT_BYTES)
        check_memory(f"A group of {self.size + size:,} agents", each * (self.size + size), "")
        ids = np.arange(self.next_id, self.next_id + size)
        values = {name: self.field(name).accept(value) for name, value in given.items()}
        for name in self.numeric:
            value, field = values.get(name, self.defaults[name]), self.fields[name]
            if name not in values and self.next_id and isinstance(value, np.ndarray):
                raise ValueError(
                    f"{field} was given agent by agent, so give it for new agents too."
                )
            values[name] = field.spread(value, ids, self.rng(name, self.next_id))
        return ids, values

    def add(self, ids: np.ndarray, values: dict[str, Any]) -> np.ndarray:
        """Append agents that `draw` described, and return their rows."""
        if self.objects is not None:
            self.objects += self._copies(ids)
        rows = np.arange(self.size, self.size + len(ids))
        self.size += len(ids)
        self.cells.reserve(self.size)
        self.shared[CELLS_AT] = self.cells.address
        self.cells.set(ID, rows, ids)
        self.cohorts.append((int(ids[0]), len(ids), self.group.sim.now))
        for name, value in values.items():
            self.set(name, rows, value)
        return rows

    def keep(self, rows: np.ndarray) -> None:
        """Remove all agents but these."""
        self.cells.keep(rows, self.size)
        self.size = len(rows)
        if self.objects is not None:
            everyone, self.objects = self.objects, [self.objects[row] for row in rows.tolist()]
            staying, removed = set(map(id, self.objects)), _Removed(self.group)
            for agent in everyone:
                if id(agent) not in staying:
                    agent._runner = removed

    def field(self, name: str) -> Any:
        """The field of this name, which must be one that can differ by agent or change."""
        cls = type(self.template).__name__
        if name not in self.fields:
            settable = [n for n, field in self.fields.items() if field.kind != SETTING]
            if name in self.slots or name in ("agent", *self.template._measures):
                raise ValueError(f"{cls}.{name} follows from the run, and cannot be set.")
            raise ValueError(f"{cls} has no field {name!r}. {choices(name, settable)}")
        field = self.fields[name]
        per_agent = name in self.numeric or (self.objects is not None and field.kind is object)
        if not per_agent and field.kind is not np.ndarray:
            raise ValueError(f"{field} is fixed for the whole group when it is added.")
        return field

    def get(self, name: str, rows: np.ndarray) -> np.ndarray:
        """A field's values. Those that are not numbers come as an array of objects."""
        if self.objects is None and name in self.numeric:
            return self.cells.get(self.slots[name].offset, rows).astype(
                self.fields[name].kind, copy=False
            )
        if self.objects is None:
            values = [self.defaults[name]] * len(rows)
        else:
            values = list(map(attrgetter(name), self.agents(rows)))
        if name in self.numeric:
            kind = self.fields[name].kind
            return np.array(values, float if kind is float else None if values else kind)
        return np.fromiter(values, object, len(values))

    def set(self, name: str, rows: np.ndarray, values: Any) -> None:
        """Write a field's checked values."""
        field = self.fields[name]
        if field.kind is np.ndarray:
            self.share(name, values)
        elif self.objects is None:
            self.cells.set(self.slots[name].offset, rows, values)
        elif name in self.numeric:
            each = np.broadcast_to(values, len(rows)).astype(field.kind).tolist()
            for agent, value in zip(self.agents(rows), each, strict=True):
                setattr(agent, name, value)
        else:
            copy = copier(str(field), values)
            for agent in self.agents(rows):
                setattr(agent, name, copy())

    def share(self, name: str, value: Any) -> None:
        """Give all agents one read-only array."""
        array = self.arrays[name] = shared_array(self.fields[name], value)
        at = FIRST_ARRAY + ARRAY_SIZE * self._array_fields.index(name)
        self.shared[at : at + 1 + array.ndim] = array.ctypes.data, *array.shape
        self.slots[name] = ArraySlot(at, array.ndim, array.dtype.name)
        for agent in self.objects or ():
            setattr(agent, name, array)

    def agents(self, rows: np.ndarray) -> list[Any]:
        """The objects of plain agents."""
        objects = self.objects or []
        return objects if len(rows) == len(objects) else [objects[row] for row in rows.tolist()]

    def _copies(self, ids: np.ndarray) -> list[Agent]:
        cls = type(self.template)
        same, copied = dict(self.arrays), {}
        for name, value in vars(self.template).items():
            if name in self.numeric or name in same:
                continue
            if (
                isinstance(value, _IMMUTABLE)
                or getattr(self.fields.get(name), "kind", 0) == SETTING
            ):
                same[name] = value
            else:
                copied[name] = value
        copy = copier(f"{cls.__name__}'s {', '.join(copied)}", copied) if copied else dict
        agents = [cls.__new__(cls) for _ in range(len(ids))]
        for agent, number in zip(agents, ids.tolist(), strict=True):
            agent._agent_id = number
            for name, value in (same | copy()).items():
                setattr(agent, name, value)
        return agents


def copier(label: str, value: Any) -> Callable[[], Any]:
    """Makes deep copies that still share code, resources and the parts of the simulation."""
    from ..group import Group
    from ..simulation import Simulation

    common = (simpy.Environment, simpy.Event, BaseResource, Simulation, Group, io.IOBase)
    kept: list[Any] = []

    class Writer(pickle.Pickler):
        def persistent_id(self, thing: Any) -> int | None:
            live = isinstance(thing, Agent) and not isinstance(thing._runner, Detached)
            if live or isinstance(thing, (*common, type, FunctionType, ModuleType)):
                kept.append(thing)
                return len(kept) - 1
            return None

    class Reader(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return kept[number]

    buffer = io.BytesIO()
    try:
        Writer(buffer).dump(value)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(f"{label} cannot be copied: {error}") from error
    data = buffer.getvalue()
    return lambda: Reader(io.BytesIO(data)).load()
