"""`Group`: many agents of one class, read and changed as columns."""

import copy
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NoReturn, Protocol

import numpy as np
import simpy
from numpy.typing import ArrayLike

from ..checks import Check, brief, choices, count
from ..clock import Clock
from ..engine.layout import NOW
from ..engine.members import Shared
from ..engine.routine import Routine, Shaped
from ..engine.seats import Seat, Seated, seat_of
from ..fields import ANY_NUMBER, described
from ..kernels import Kernel
from ..results import Results
from ..results.snapshot import Snapshot
from ..running.asking import ask
from ..running.runner import Runner
from ..schedules import Every, Poisson, Schedule
from ..scheduling.poisson import PoissonTimes
from ..scheduling.scheduler import Scheduler
from ..scheduling.times import Timetabled
from ..truth import BaseEnvironment, read_state
from .changes import Changes
from .views import ReadOnly, view_of


class World(Protocol):
    """A `Simulation`, as its groups and their agents see it."""

    environment: BaseEnvironment | None
    seed: int
    threads: int
    clock: Clock
    groups: dict[str, "Group"]

    @property
    def now(self) -> float: ...
    @property
    def record_every(self) -> float | None: ...
    @property
    def results(self) -> Results: ...
    def add(self, agent: Any, *arguments: Any, **options: Any) -> "Group": ...
    def fork(self) -> "World": ...
    def on(self, schedule: Schedule, function: Callable[[], Any], *, after: bool = ...) -> None: ...
    def state(
        self, t: ArrayLike | None = ..., environment: BaseEnvironment | None = ...
    ) -> Any: ...
    def shock(self, size: Any, environment: BaseEnvironment | None = ...) -> None: ...


class Group(Shared):
    """The agents that one `Simulation.add` made. It always shows them as they are now.

    `group[3]` is an agent, by position; `group["cost"]` is a read-only snapshot of a field.
    Changes made by the group's own agents in the middle of a wake-up (`add`, `remove` and `wake`)
    take effect when that wake-up ends.

    Attributes:
        compiled: Whether its agents' methods run as machine code.
        workspace: What the class's `prepare` keeps from one call to the next, by name.
        routine: What its wake-up consists of.

    >>> from beliefsim.simulator import Agent, Simulation
    >>> class Saver(Agent):
    ...     wealth: float = 1.0
    >>> savers = Simulation(None).add(Saver(wealth=[1, 2, 3]), n=3)
    >>> savers["wealth"] *= 10
    >>> savers.remove(savers["wealth"] > 25)
    >>> len(savers), savers[-1].wealth
    (2, 20.0)
    """

    def __init__(
        self,
        sim: World,
        template: Seated,
        routine: Routine,
        prepare: Callable[["Group"], None] | None,
    ) -> None:
        setup = routine.setup
        self.sim, self.routine = sim, routine
        self.template: Any = template
        self.name, self.stream, self.schedule = setup.name, setup.stream, setup.schedule
        self.environment, self.compiled = setup.environment, setup.compiled
        self.workspace: dict[str, Any] = {}
        grid = None if sim.record_every is None else Every(sim.record_every)
        self._runner = Runner(template, routine, grid)
        self._runner.group = self
        self._members, self._table = self._runner.members, self._runner.table
        #: For the simulation, which starts it and asks it what lies ahead.
        self.scheduler = Scheduler(self._runner)
        self._changes = Changes(self.scheduler, partial(prepare, self) if prepare else None)
        self._views = _Views(self)

    def __repr__(self) -> str:
        return f"<Group {self.name!r} of {len(self):,} {type(self.template).__name__}>"

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError("A group cannot be copied by itself, or pickled. Use sim.fork().")

    def __deepcopy__(self, memo: dict[int, object]) -> "Group":
        return copy.deepcopy(self.sim, memo).groups[self.name]

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[Any]:
        if self.compiled:
            return map(self._views.of, self._table.ids().tolist())
        return iter(self._members.agents(self._table.rows()))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return ReadOnly.of(self._read(key, self.rows()))
        if isinstance(key, slice):
            return [self[position] for position in range(len(self))[key]]
        if not hasattr(key, "__index__") or np.ndim(key):
            raise TypeError(
                f"A group is indexed by a position or a field's name, not {brief(key)}."
            )
        if not -len(self) <= key < len(self):
            raise IndexError(f"Group {self.name!r} has {len(self):,} agents, so none at {key}.")
        row = self._table.row_at(operator.index(key) % len(self))
        if self.compiled:
            return self._views.of(self._table.ids(np.array([row])).item())
        return self._members.seats[row].agent

    def __setitem__(self, name: str, values: Any) -> None:
        self.set(name, values)

    @property
    def prior(self) -> Any:
        """What the agents believe about the state before any evidence."""
        return self.routine.prior

    @property
    def columns(self) -> tuple[str, ...]:
        """The names that `group[name]` takes."""
        runner = self._runner
        shown = [name for name in self.routine.attributes if name not in ("id", "now")]
        rate = ["rate"] if isinstance(self.schedule, Poisson) else []
        labels = runner.labels(np.empty(0, np.int64))
        names = ["agent", *self._members.fields, *shown, *runner.measures.names, *rate, *labels]
        return tuple(dict.fromkeys(names))

    @property
    def parameters(self) -> tuple[str, ...]:
        """The numeric fields that are for a user to set: not linked, nor filled by `prepare`."""
        filled = {*self._members.links, *self._changes.prepared}
        return tuple(name for name in self._members.numeric if name not in filled)

    @cached_property
    def description(self) -> dict[str, Any]:
        """How the group was set up, as saved results keep it."""
        fields = {name: described(value) for name, value in self._members.defaults.items()}
        own = None if self.environment is self.sim.environment else self.environment
        setting = {"schedule": self.schedule, "stream": self.stream, "environment": own}
        kind = {"class": type(self.template).__name__, "fields": fields}
        unplotted = {"unplotted": list(self.routine.unplotted)}
        return kind | {name: described(value) for name, value in setting.items()} | unplotted

    @property
    def woken(self) -> simpy.Event:
        """An event that happens just after the group's next wake-up."""
        return self.scheduler.woken()

    @property
    def next_wakeup(self) -> int:
        """The number, in its timetable, of the group's next wake-up."""
        self.scheduler.sync()
        if not isinstance(self.scheduler.times, Timetabled):
            raise AttributeError(f"Group {self.name!r} has no timetable.")
        return self.scheduler.times.position

    def state(self, t: ArrayLike | None = None) -> Any:
        """The truth that this group faces, at a time or times; by default now."""
        return read_state(self.routine.setup.path, self.sim.clock, t, self.sim.threads)

    def set(self, name: str, values: Any, where: ArrayLike | None = None) -> None:
        """Change a field, for all agents or those that a mask picks.

        The values are a number, a distribution, or an array: one for each agent of the group, or
        for each picked. If they are refused, nothing changes.
        """
        self._changes.set(name, self.rows(where), values)

    def add(self, n: int = 1, **fields: Any) -> np.ndarray:
        """Add new agents, with the template's fields unless given, and return their ids.

        Under `Poisson`, `rate` sets theirs.
        """
        n = count("n", n)
        if not n:
            return np.empty(0, np.int64)
        own_rate = isinstance(self.schedule, Poisson) and "rate" not in self._members.fields
        rate = fields.pop("rate", None) if own_rate else None
        return self._changes.add(n, fields, rate)

    def remove(self, mask: Any) -> None:
        """Remove the agents that a mask picks, or one agent. They stay in `results.agents`."""
        if mask is None:
            raise TypeError("Group.remove needs a mask: True for each agent to remove.")
        if not isinstance(mask, Seated):
            self._changes.remove(self._table.ids(self.rows(mask)))
        elif getattr(seat_of(mask).home, "group", None) is self:
            self._changes.remove(np.array([seat_of(mask).id]))
        else:
            raise ValueError(f"{mask!r} is not an agent of group {self.name!r}.")

    def wake(self, where: ArrayLike | None = None) -> None:
        """Wake all agents, or those that a mask picks, now and beside their schedule."""
        self._changes.wake(self.rows(where))

    def replan(self) -> None:
        """Call the class's `prepare` again, as an outside change does."""
        self._changes.begin()
        self._changes.end()

    def ask(self, method: str, /, *arguments: ArrayLike, **fields: Any) -> Any:
        """What each agent's method would return now, if these fields had these values.

        It changes nothing, and uses up no draw. Each argument or field is a number, or one for each
        agent. Returns an array of floats, or a tuple of them if the method returns several numbers.
        """
        self._changes.close_ranks()
        rows, members = self.rows(), self._members
        self._changes.settle()
        for name in fields:
            if name not in members.numeric:
                known = choices(name, members.numeric)
                raise ValueError(
                    f"ask supposes numeric fields, and there is no field {name!r}. {known}"
                )
        if fields and self._changes.prepared:  # the agents would have planned otherwise
            from .forking import trial_copy

            twin = trial_copy(self, self._runner, self.sim)
            for name, values in fields.items():
                twin.set(name, values)
            return twin.ask(method, *arguments)
        ids, supposed = members.ids(rows), {}
        for name, value in fields.items():
            field = members.fields[name]
            supposed[name] = field.spread(field.accept(value, ids), ids, members.rng(name, "ask"))
        given = []
        for argument in arguments:
            numbers = self.one_each(f"An argument of {method}", ANY_NUMBER, argument, rows)
            is_whole = np.asarray(argument).dtype.kind in "biu"
            given.append(numbers.astype(np.int64) if is_whole else numbers)
        answers = ask(self._runner, method, given, supposed)
        return answers[0] if len(answers) == 1 else tuple(answers)

    # For a subclass that adds methods for its own kind of agent

    def rows(self, where: ArrayLike | None = None) -> np.ndarray:
        """Catch up with the clock, and return the rows of all agents, or of those picked."""
        self.scheduler.sync()
        if where is None:
            return self._table.rows()
        picked = np.asarray(where)
        if picked.shape != (len(self),) or (picked.dtype != bool and len(self)):
            raise ValueError(
                f"A mask must be True or False for each of the {len(self):,} agents of group "
                f"{self.name!r}, but is {brief(where)}."
            )
        return self._table.rows()[picked.astype(bool, copy=False)]

    @contextmanager
    def changing(self, rows: np.ndarray) -> Iterator[None]:
        """Write to these rows inside this, so that results, links and plans take account of it."""
        self._changes.begin()
        yield
        self._changes.touched(rows)
        self._changes.end()

    @contextmanager
    def changing_one(self, agent: Seated) -> Iterator[None]:
        """The same, for an agent's own method. A change that it makes as it acts needs no plan."""
        if self.is_waking or self.routine.setup.has_process:
            self.scheduler.about_to_change()
            yield
        else:
            with self._changes.of_one():
                yield
        if self._runner.wiring.boards:
            self._changes.touched(np.array([seat_of(agent).row]))

    @property
    def is_asked(self) -> bool:
        """Whether it is in the middle of `ask`, after which only its table is put back."""
        return self._runner.is_asked

    @property
    def is_waking(self) -> bool:
        """Whether it is in the middle of a wake-up."""
        return self._runner.busy

    def one_each(self, name: str, check: Check, values: ArrayLike, rows: np.ndarray) -> np.ndarray:
        """A checked number for each of `rows`, given one, or one for each of them or of all."""
        array = check.array(name, values)
        if array.shape == (len(self),) and len(rows) < len(self):
            return array[self._table.rows().searchsorted(rows)]
        if array.shape not in ((), rows.shape):
            raise ValueError(f"{name} has shape {array.shape}, but there are {len(rows):,} agents.")
        return np.broadcast_to(array, rows.shape)

    def run_stage(self, stage: Kernel, effort: float = 1) -> None:
        """Run a kernel that may call hooks on all agents. It takes as long as `effort` wake-ups."""
        self.scheduler.about_to_change()
        self._runner.compact()
        with self.changing(self.rows()):
            self._runner.run_stage(stage, effort)

    def snapshot(self) -> Snapshot:
        """The group's part of the results."""
        self._changes.settle()
        scheduler, clock = self.scheduler, self.sim.clock
        went_on = self._runner.eager or scheduler.done[1] > clock.now
        is_ahead = clock.turned_back and went_on and not self._runner.failure
        snapshot = Snapshot(self._runner, self._changes.departures, is_ahead)
        if self.compiled:
            scheduler.add_reader(snapshot.freeze)
        else:
            snapshot.freeze()
        return snapshot

    def _read(self, name: str, rows: np.ndarray) -> np.ndarray:
        members, table, routine = self._members, self._table, self.routine
        measures, times = self._runner.measures, self.scheduler.times
        self._changes.note_reading(name)
        if name == "agent":
            return table.ids(rows)
        if name in members.arrays:
            return members.arrays[name]
        if name in members.fields:
            return members.get(name, rows)
        if name in routine.attributes and name != "now":
            return self._attribute(name, rows)
        if name in measures.names:
            return measures.mean(name, table, rows)
        if name == "rate" and isinstance(times, PoissonTimes):
            return times.rates(rows)
        if name in (labels := self._runner.labels(table.ids(rows))):
            return labels[name]
        raise KeyError(f"Group {self.name!r} has no column {name!r}. {choices(name, self.columns)}")

    def _attribute(self, name: str, rows: np.ndarray) -> np.ndarray:
        attribute, predict = self.routine.attributes[name], self.routine.predict
        column, shape = attribute if isinstance(attribute, Shaped) else (attribute, ())
        if column.is_cell:
            values = self._table.get(column, rows)
        else:
            stages = [predict] if predict else []
            (values,) = self._table.run(stages, rows, [(NOW, self.sim.now)], [column])
        return values.reshape(len(rows), *shape).astype(column.kind, copy=False)


class _Views:
    """Makes the objects that stand for a compiled group's agents, and answers for them."""

    def __init__(self, group: Group) -> None:
        self._group = group
        shown = (name for name in group.routine.attributes if name not in ("id", "now"))
        self._columns = tuple(dict.fromkeys([*group.routine.setup.fields, *shown]))

    def of(self, agent: int) -> Any:
        return view_of(type(self._group.template), self._columns, self, agent)

    def seat(self, agent: int) -> Seat:
        runner = self._group._runner
        seat = Seat(None, agent, runner)
        seat.place(self._row(agent), runner.cells, runner.work)
        return seat

    def read_one(self, agent: int, name: str) -> Any:
        values = self._group._read(name, np.array([self._row(agent)]))
        if name in self._group._members.arrays:
            return values
        return values.item() if values.ndim == 1 else values[0]

    def set_one(self, agent: int, name: str, value: object) -> None:
        self._group._changes.set_one(name, self._row(agent), value)

    def template_like(self, agent: int) -> Seated:
        template = copy.copy(self._group.template)
        for name in self._group._members.numeric:
            setattr(template, name, self.read_one(agent, name))
        return template

    def _row(self, agent: int) -> int:
        self._group.scheduler.sync()
        row = self._group._table.row_of(agent)
        if row is None:
            raise AttributeError("This agent has been removed from its group.")
        return row
