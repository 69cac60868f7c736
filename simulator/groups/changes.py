"""`Changes`: what is done to a group from outside its wake-ups, and the planning that follows."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..clock import AT_ONCE
from ..fields import is_random
from ..results.agent_rows import Departures
from ..scheduling.scheduler import Scheduler

# After so many single agents have been changed at one instant, `prepare` waits for the rest.
_PROMPT_CHANGES = 3


class Changes:
    """Each change first brings the group up to the present, and afterwards calls `prepare`.

    A change that `prepare` or the routine refuses is undone. Births, deaths and extra wake-ups that
    the agents ask for in the middle of a wake-up wait for its end.
    """

    def __init__(self, scheduler: Scheduler, prepare: Callable[[], None] | None) -> None:
        self._scheduler, self._runner, self._prepare = scheduler, scheduler.runner, prepare
        self._members, self._table = self._runner.members, self._runner.table
        self.departures = Departures(self._runner)
        #: The fields that `prepare` has been seen to fill.
        self.prepared: set[str] = set()
        self._preparing = False
        self._undo: list[Callable[[], None]] = []  # for the changes since `prepare` last ran
        self._is_put_off = False
        self._singles = self._runner.clock.now, 0
        self._leaving: list[np.ndarray] = []
        self._has_gaps = False  # whether an alarm is set to drop vacant rows
        self._redraws: Counter[str] = Counter()

    def begin(self) -> None:
        self.settle()
        if self._scheduler.runs_users_code:
            self._scheduler.keep_program_current()
        self._scheduler.about_to_change()

    def end(self) -> None:
        """Plan for the group as it now is, or undo the change if that fails."""
        runner = self._runner
        if self._preparing:
            return
        if runner.busy:
            if self.end not in runner.deferred:
                runner.deferred.append(self.end)
            return
        self._preparing, self._is_put_off = True, False
        try:
            if len(self._table) and self._prepare:
                self._prepare()
            if len(self._table):
                runner.routine.changed(self._members.get)
            runner.bind()
        except Exception:
            for undo in reversed(self._undo):
                undo()
            raise
        finally:
            self._preparing = False
            self._undo.clear()
        self._scheduler.changed()

    def settle(self) -> None:
        """Call `prepare`, if that has been put off."""
        if self._is_put_off:
            try:
                self.end()
            except Exception as error:
                error.add_note(
                    f"Agents of group {self._runner.setup.name!r} were changed one by one, and all "
                    f"but the first {_PROMPT_CHANGES} of those changes have been undone together."
                )
                raise

    def set(self, name: str, rows: np.ndarray, values: Any) -> None:
        self.begin()
        self._write(name, rows, values)
        self.end()

    def set_one(self, name: str, row: int, value: object) -> None:
        with self.of_one():
            self._write(name, np.array([row]), value)

    @contextmanager
    def of_one(self) -> Iterator[None]:
        """A change to one agent. In a loop over many, planning after each would be quadratic."""
        clock = self._runner.clock
        time, count = self._singles
        self._singles = clock.now, count + 1 if time == clock.now else 1
        self._scheduler.about_to_change()
        yield
        is_read = self.prepared & self._runner.wiring.boards.keys()
        if self._singles[1] <= _PROMPT_CHANGES or self._preparing or self._runner.busy or is_read:
            self.end()
        elif not self._is_put_off:
            self._is_put_off = True
            clock.alarm(clock.now, AT_ONCE, self.settle)

    def _write(self, name: str, rows: np.ndarray, values: Any) -> None:
        members, table, routine = self._members, self._table, self._runner.routine
        setter = None if name in members.fields else routine.setters.get(name)
        field = setter.field if setter else members.field(name)
        if setter or name in members.numeric:
            if len(rows) < len(table) and np.shape(values) == (len(table),):
                values = np.asarray(values)[table.rows().searchsorted(rows)]
            self._redraws[name] += is_random(values) and not self._preparing
            ids, rng = members.ids(rows), members.rng(name, "change", self._redraws[name])
            values = field.spread(field.accept(values, ids), ids, rng)
        if setter:
            setter.write(rows, values)
            members.forget_predictions(rows)
            self.touched(rows)
            return
        if self._preparing:
            self.prepared.add(name)
        if self._may_be_refused(name):
            self._undo.append(members.restorer(name, rows))
            self._undo.insert(-1, partial(self._runner.wiring.republish, rows, [name]))
        members.set(name, rows, values)
        if not self._runner.is_asked:
            self._runner.wiring.republish(rows, [name])

    def touched(self, rows: np.ndarray) -> None:
        """The routine's own columns have been changed from outside, and links must see that."""
        if self._runner.wiring.boards and not self._runner.is_asked:
            self._runner.wiring.republish(rows, self._runner.routine.attributes)

    def note_reading(self, name: str) -> None:
        """A column is about to be read."""
        if name in self.prepared:
            self.settle()
        if self._preparing and name in self._members.links:
            raise ValueError(
                f"{self._members.fields[name]} cannot be {self._members.links[name]}: the agents "
                "plan by it, and a link would change it with no new plan. Set it with sim.on."
            )

    def _may_be_refused(self, name: str) -> bool:
        """Whether the old values are worth copying. A new array may fail to compile."""
        is_array = name in self._members.array_constants
        return bool(self._prepare or self._runner.routine.checks_changes or is_array)

    def add(self, count: int, fields: dict[str, Any], rate: Any) -> np.ndarray:
        members = self._members
        self._check_resize(count)
        ids, values = members.draw(count, fields)
        drawn = self._scheduler.times.draw(ids, rate)
        members.next_id += count
        self._between_wakeups(partial(self._join, ids, values, drawn))
        return ids

    def _check_not_asked(self) -> None:
        if self._runner.is_asked:
            raise RuntimeError("A method that is asked cannot add, remove or wake agents.")

    def _check_resize(self, change: int) -> None:
        self._check_not_asked()
        self._runner.routine.check_resize(self._members.next_id, change)
        self._runner.wiring.check_resize(self._members.next_id, change)

    def _join(self, ids: np.ndarray, values: dict[str, Any], drawn: np.ndarray | None) -> None:
        self.begin()
        rows = self._members.add(ids, values, self._runner)
        self._runner.routine.joined(rows)
        self._runner.wiring.resized()
        self._runner.wiring.republish(rows, self._runner.wiring.boards)
        self._runner.wiring.watch_attributes(rows)
        self._scheduler.joined(rows, drawn)
        self._undo.append(partial(self._turn_away, rows))
        self.end()
        self._runner.clock.replan()

    def _turn_away(self, rows: np.ndarray) -> None:
        self._members.cohorts.pop()
        self._vacate(rows)
        self._runner.compact()

    def remove(self, ids: np.ndarray) -> None:
        self._check_resize(-len(ids))
        self._leaving.append(ids)
        if self._leave not in self._runner.deferred:  # all who leave in one wake-up go together
            self._between_wakeups(self._leave)

    def _leave(self) -> None:
        ids, self._leaving = np.unique(np.concatenate(self._leaving)), []
        self.begin()
        rows = self._rows_of(ids)
        if len(rows):
            self._runner.recorder.flush(rows)
            self.departures.add(rows)
            self._vacate(rows)
            self._compact_in_time(len(rows))
            self.end()

    def _compact_in_time(self, left: int) -> None:
        """Agents may leave one by one, and moving the others each time would be quadratic."""
        runner, vacant = self._runner, len(self._table.vacant)
        reads_all_rows = runner.routine.activity and not runner.setup.has_process
        if vacant > len(self._table) or reads_all_rows:
            runner.compact()
        elif not runner.setup.compiled:
            return  # vacant rows are in nobody's way until all agents wake together
        elif left > 1 or self._prepare:
            runner.compact()
        elif not self._has_gaps:
            self._has_gaps = True
            runner.clock.alarm(runner.clock.now, AT_ONCE, self.close_ranks)

    def close_ranks(self) -> None:
        """Drop the vacant rows of a compiled group, before machine code goes through its blocks."""
        if self._has_gaps:
            self._has_gaps = False
            self._scheduler.about_to_change()
            self._runner.compact()

    def _vacate(self, rows: np.ndarray) -> None:
        self._scheduler.leaving(rows)
        self._members.remove(rows)
        self._runner.wiring.left(rows)

    def wake(self, rows: np.ndarray) -> None:
        self._check_not_asked()
        if self._runner.busy:
            self._runner.deferred.append(partial(self._wake_later, self._table.ids(rows)))
        else:
            self.begin()
            self._scheduler.wake(rows)
            self.end()

    def _wake_later(self, ids: np.ndarray) -> None:
        self._scheduler.sync()
        self.wake(self._rows_of(ids))

    def _rows_of(self, ids: np.ndarray) -> np.ndarray:
        """The rows of those of these agents that are living."""
        if not self._runner.setup.compiled:
            seats = map(self._members.seat_with_id.get, ids.tolist())
            return np.array([seat.row for seat in seats if seat], np.int64)
        if len(ids) == 1:
            row = self._table.row_of(ids.item())
            return np.array([] if row is None else [row], np.int64)
        return self._table.rows()[np.isin(self._table.ids(), ids)]

    def _between_wakeups(self, change: Callable[[], None]) -> None:
        if self._runner.busy:
            self._runner.deferred.append(change)
        else:
            change()
