"""`Group`: many agents of one class, read and changed as columns."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import simpy

from .agent import Agent
from .checks import brief, choices, count
from .engine.poisson import Apart, EagerApart, LazyApart
from .engine.runner import Runner
from .engine.scheduler import Pace, Together
from .fields import described, is_random
from .layout import COLUMN, WAKEUPS
from .results.snapshot import mean_of, roster
from .schedules import Poisson, Schedule, Timetable
from .truth import BaseEnvironment
from .views import ReadOnly, view_class

if TYPE_CHECKING:
    from .simulation import Simulation


class Group:
    """The agents that one `Simulation.add` made. It always shows them as they are now.

    `group[3]` is an agent, by position; `group["cost"]` is a read-only snapshot of a field.
    Changes made by the group's own agents in the middle of a wake-up (`add`, `remove` and `wake`)
    take effect when that wake-up ends.
    """

    def __init__(
        self,
        sim: "Simulation",
        template: Agent,
        name: str,
        stream: str,
        schedule: Schedule | None,
        environment: BaseEnvironment | None,
        trace: bool,
        priority: int,
    ) -> None:
        self.sim, self.template, self.name, self.stream = sim, template, name, stream
        self.schedule, self.environment = schedule, environment
        self.compiled, self.has_process = template.is_compiled(), template.has_process()
        if self.compiled and self.has_process:
            raise TypeError(
                f"{type(template).__name__} has a `run` process, which cannot be compiled. "
                "Remove `compiled = True`."
            )
        routine = template._routine(self)
        path = sim._path(environment) if environment else None
        self._runner = runner = Runner(self, routine, path, trace)
        self._members = runner.members
        self._pace = routine.pace(runner, priority) or self._pace_for(priority)
        #: What the class's `prepare` keeps from one call to the next, under names of its choosing.
        self.workspace: dict[str, Any] = {}
        self._preparing = False
        self._redraws: Counter[str] = Counter()

    def _pace_for(self, priority: int) -> Pace:
        runner, schedule = self._runner, self.schedule
        if isinstance(schedule, Timetable):
            return Together(runner, priority, schedule)
        if isinstance(schedule, Poisson):
            return (EagerApart if runner.eager else LazyApart)(runner, priority, schedule)
        return Pace(runner, priority)

    def __repr__(self) -> str:
        return f"<Group {self.name!r} of {len(self):,} {type(self.template).__name__}>"

    def __len__(self) -> int:
        return self._members.size

    def __iter__(self) -> Iterator[Any]:
        if self._members.objects is not None:
            return iter(self._members.objects.copy())
        return map(partial(self._view_class()._of, self), self._members.ids().tolist())

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return ReadOnly.of(self._read(key, self._members.rows()))
        if isinstance(key, slice):
            return [self[row] for row in range(len(self))[key]]
        if not hasattr(key, "__index__") or np.ndim(key):
            raise TypeError(
                f"A group is indexed by a position or a field's name, not {brief(key)}."
            )
        if not -len(self) <= key < len(self):
            raise IndexError(f"Group {self.name!r} has {len(self):,} agents, so none at {key}.")
        row = operator.index(key) % len(self)
        if self._members.objects is not None:
            return self._members.objects[row]
        number = int(self._members.ids(np.array([row]))[0])
        return self._view_class()._of(self, number)

    def __setitem__(self, name: str, values: Any) -> None:
        self.set(name, values)

    @property
    def prior(self) -> Any:
        """What the agents believe about the state before any evidence."""
        return self._runner.routine.prior

    @cached_property
    def description(self) -> dict[str, Any]:
        """How the group was set up, as saved results keep it."""
        fields = {name: described(value) for name, value in self._members.defaults.items()}
        own = None if self.environment is self.sim.environment else self.environment
        setting = {"schedule": self.schedule, "stream": self.stream, "environment": own}
        kind = {"class": type(self.template).__name__, "fields": fields}
        return kind | {name: described(value) for name, value in setting.items()}

    @property
    def woken(self) -> simpy.Event:
        """An event that happens just after the group's next wake-up."""
        return self._pace.woken()

    def state(self, t: Any = None) -> Any:
        """The truth that this group faces, at a time or times; by default now."""
        return self.sim._state(self.environment, t)

    def set(self, name: str, values: Any, where: Any = None) -> None:
        """Change a field, for all agents or those that a mask picks.

        The values are a number, a distribution, or an array: one for each agent of the group, or
        for each picked. If they are refused, nothing changes.
        """
        members, rows = self._members, self._rows(where)
        field = members.field(name)
        if name in members.numeric:
            if np.shape(values) == (len(self),) and len(rows) < len(self):
                values = np.asarray(values)[rows]
            self._redraws[name] += is_random(values) and not self._preparing
            rng = members.rng(name, "change", self._redraws[name])
            # Ids serve only to name an agent whose value is refused.
            ids = rows if members.next_id == len(self) else members.ids(rows)
            values = field.spread(field.accept(values, ids), ids, rng)
        self._about_to_change()
        before = members.get(name, rows) if name in members.numeric and self._plans() else None
        members.set(name, rows, values)
        try:
            self._changed()
        except Exception:
            if before is not None:
                members.set(name, rows, before)
            raise

    def add(self, n: int = 1, **fields: Any) -> np.ndarray:
        """Add new agents, with the template's fields unless given, and return their ids.

        Under `Poisson`, `rate` sets theirs.
        """
        n, members = count("n", n), self._members
        if not n:
            return np.empty(0, np.int64)
        own_rate = isinstance(self.schedule, Poisson) and "rate" not in members.fields
        rate = fields.pop("rate", None) if own_rate else None
        self._runner.routine.check_resize(members.next_id, n)
        ids, values = members.draw(n, fields)
        drawn = self._pace.draw(ids, rate)
        members.next_id += n

        def join() -> None:
            self._about_to_change()
            address, rows = members.cells.address, members.add(ids, values)
            self._runner.moved(int(rows[0]), address)
            self._runner.routine.joined(rows)
            self._pace.joined(rows, drawn)
            try:
                self._changed()
            except Exception:
                if ids[0]:  # or else the whole group is being refused
                    self._keep(np.arange(rows[0]))
                    members.cohorts.pop()
                raise
            self._pace.rearm()
            self.sim.clock.replan()

        self._between_wakeups(join)
        return ids

    def remove(self, mask: Any) -> None:
        """Remove the agents that a mask picks. They stay in `results.agents`."""
        runner, members = self._runner, self._members
        if mask is None:
            raise TypeError("Group.remove needs a mask: True for each agent to remove.")
        ids = members.ids(self._rows(mask))
        runner.routine.check_resize(members.next_id, -len(ids))

        def leave() -> None:
            self._about_to_change()
            leaving = np.isin(members.ids(), ids)
            rows, staying = np.flatnonzero(leaving), np.flatnonzero(~leaving)
            if len(rows):
                runner.flush(rows)
                runner.departed.append(roster(runner, rows, self.sim.now))
                self._keep(staying)
                self._changed()
                self._pace.rearm()

        self._between_wakeups(leave)

    def wake(self, where: Any = None) -> None:
        """Wake all agents, or those that a mask picks, now and beside their schedule."""
        rows = self._rows(where)
        ids = self._members.ids(rows) if self._runner.busy else None

        def wake() -> None:
            self._about_to_change()
            self._pace.wake(
                rows if ids is None else np.flatnonzero(np.isin(self._members.ids(), ids))
            )
            self._changed()

        self._between_wakeups(wake)

    def replan(self) -> None:
        """Call the class's `prepare` again, as an outside change does."""
        self._about_to_change()
        self._changed()

    def _read(self, name: str, rows: np.ndarray) -> np.ndarray:
        runner, members = self._runner, self._members
        self._pace.sync()
        slot = runner.routine.slots.get("id" if name == "agent" else name)
        if name in members.arrays:
            return members.arrays[name]
        if name in members.fields:
            return members.get(name, rows)
        if slot and not slot.work:
            return members.cells.get(slot.offset, rows).astype(slot.kind, copy=False)
        if slot and name in runner.routine.looked:
            return runner.look(rows, self.sim.now, slot)[0]
        if name in runner.measures:
            totals = members.totals + list(runner.measures).index(name) * COLUMN
            return mean_of(members.cells.get(totals, rows), members.cells.get(WAKEUPS, rows))
        if name == "rate" and isinstance(self._pace, Apart):
            return self._pace.rates(rows)
        if name in (labels := runner.routine.labels(members.ids(rows))):
            return labels[name]
        cells = [n for n, slot in runner.routine.slots.items() if not slot.work and n != "id"]
        known = dict.fromkeys(
            ["agent", *members.fields, *cells, *runner.routine.looked, *runner.measures]
        )
        raise KeyError(f"Group {self.name!r} has no column {name!r}. {choices(name, known)}")

    def _keep(self, rows: np.ndarray) -> None:
        self._pace.kept(rows)
        self._runner.routine.kept(rows)
        self._members.keep(rows)
        unmoved = np.count_nonzero(rows == np.arange(len(rows)))
        self._runner.moved(int(unmoved), self._members.cells.address)

    def _view_class(self) -> Any:
        cls: Any = type(self.template)
        return view_class(cls, self._runner.routine.looked)

    def _rows(self, mask: Any) -> np.ndarray:
        if mask is None:
            return self._members.rows()
        picked = np.asarray(mask)
        if picked.shape != (len(self),) or (picked.dtype != bool and len(self)):
            raise ValueError(
                f"A mask must be True or False for each of the {len(self):,} agents of group "
                f"{self.name!r}, but is {brief(mask)}."
            )
        return np.flatnonzero(picked)

    def _about_to_change(self) -> None:
        self._pace.sync()
        self._runner.touch()

    def _plans(self) -> bool:
        return not self._preparing and type(self.template).prepare.__func__ is not _NO_PLAN  # type: ignore[attr-defined]

    def _changed(self) -> None:
        if self._preparing:
            return
        if self._runner.busy:
            if self._changed not in self._runner.deferred:
                self._runner.deferred.append(self._changed)
            return
        self._preparing = True
        try:
            if len(self):
                type(self.template).prepare(self)
        finally:
            self._preparing = False
        self._runner.bind()

    def _between_wakeups(self, change: Callable[[], None]) -> None:
        if self._runner.busy:
            self._runner.deferred.append(change)
        else:
            change()


_NO_PLAN = Agent.prepare.__func__  # type: ignore[attr-defined]
