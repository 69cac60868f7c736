"""Carries out a group's wake-ups and records, at the times that its `Pace` gives."""

import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ..checks import brief
from ..kernels import Kernel, in_parts
from ..layout import BUSY, COLUMN, ESTIMATE, LANES, LOOK, NOW, REFUSED, STATE, Batch, Blocks, Slot
from ..routine import Columns, Hook, Refused, Routine
from ..truth import StatePath
from .ledger import STRIDE, Ledger, Trace
from .loops import COUNT, MEAN, SQUARES, TRUTH, WOKEN, chunk_count, merge_stops, post, run_together
from .members import Members
from .program import Native, Program, measure_slots, step_for

if TYPE_CHECKING:
    from ..group import Group
    from ..results.snapshot import Snapshot

_NOW, _STATE = Slot(NOW, work=True), Slot(STATE, work=True)
_BATCH = 64 * LANES
_THREAD_WORTHY = 100_000  # wake-ups
_NO_TIMES = np.empty(0)


class Runner:
    """The machinery of one group."""

    program: Program

    def __init__(
        self, group: "Group", routine: Routine, path: StatePath | None, trace: bool
    ) -> None:
        self.group, self.routine, self.clock = group, routine, group.sim.clock
        self.path: Any = path if routine.look else None
        #: Whether each wake-up must be an event, because the order of events could be noticed.
        self.eager = not group.compiled or bool(self.path and self.path.capacity)
        self.members = Members(group, routine)
        self.cells = self.members.cells
        self.measures, self.work_width = measure_slots(self)
        self.ledger = Ledger(group.sim._record_grid, self.clock.now, len(self.measures))
        self.trace = Trace(list(self.measures | dict(routine.traced))) if trace else None
        self.departed: list[Columns] = []
        self.snapshots: list[weakref.ref[Snapshot]] = []

        # Python between stages needs everyone's work columns at once. Machine code reuses a block.
        in_python = any(not isinstance(stage, Hook | Kernel) for stage in routine.stages)
        self._lasting_work = in_python or not group.compiled
        self.work = Blocks(self.work_width)

        self.last_state = math.nan, math.nan  # the time last looked up, and the state then
        self._looked_at: Any = None  # the plain agent last looked at, if none has woken since
        self.busy = False  # in the middle of a wake-up
        self.deferred: list[Callable[[], object]] = []  # changes that wait for its end
        self.failure: str | None = None
        self.culprit: int | None = None
        self.looking: Any = routine.look and step_for(self, routine.look)
        if isinstance(routine.look, Kernel):
            self.members.shared[LOOK] = routine.look.stage_address
        routine.attach(self)

    def __reduce__(self) -> NoReturn:
        # A copy would hold the addresses of the original's tables.
        raise TypeError("A group or its live agent cannot be copied or pickled. Copy its fields.")

    def bind(self) -> None:
        """Compile the stages, unless that is done and no array has changed its type since."""
        if not hasattr(self, "program") or self.program.slots != self.members.slots:
            self.program = Program(self)

    def check_constants(self) -> None:
        """Machine code holds the values of globals. Between runs, a change compiles it again."""
        for label, read, value in self.program.constants:
            if read() is value or read() == value:
                continue
            if self.clock.horizon is not None:
                raise RuntimeError(
                    f"{label} changed during the run, but the compiled group {self.group.name!r} "
                    "holds it as a constant. Make it a field, and change it with group.set."
                )
            self.program = Program(self)
            return

    def moved(self, first_row: int, cells_address: int) -> None:
        """Rows from this one on are new or have moved; all have, if the cells' address changed."""
        members, cells, work = self.members, self.cells, self.work
        if not self._lasting_work:
            return
        if work.capacity < cells.capacity:
            work.reserve(cells.capacity * LANES)
            cells_address = 0
        first_row = first_row if cells.address == cells_address else 0
        work.set(NOW, np.arange(first_row, members.size), math.nan)
        for row, agent in enumerate((members.objects or [])[first_row:], first_row):
            block, lane = divmod(row, LANES)
            agent._runner, agent._table_row = self, row
            agent._cells_index, agent._work_index = (
                block * cells.width + lane,
                block * work.width + lane,
            )
            agent._cells_address, agent._work_address = (
                cells.address + 8 * agent._cells_index,
                work.address + 8 * agent._work_index,
            )

    def touch(self) -> None:
        """Something is about to change: let results that still read the live table copy it."""
        self.group.sim._results = None
        while self.snapshots:
            if snapshot := self.snapshots.pop()():
                snapshot.freeze()

    @cached_property
    def _private_work(self) -> Blocks:
        return Blocks(self.work_width)

    def batches(self, rows: np.ndarray, private: bool = False) -> Iterator[tuple[Batch, slice]]:
        """The rows, in order, with work columns; `private` ones leave a wake-up's as they are."""
        if self._lasting_work and not private:
            yield Batch(self.cells, self.work, rows), slice(None)
            return
        if not len(rows):
            return
        work = self._private_work
        work.reserve(min(self.members.size, _BATCH))
        start = 0
        while start < len(rows):
            stop = int(rows.searchsorted((rows[start] // LANES + work.capacity) * LANES))
            yield Batch(self.cells, work, rows[start:stop]), slice(start, stop)
            start = stop

    def apply(self, stage: Kernel | Callable[[Batch], None], batch: Batch) -> None:
        """Run one stage outside a wake-up."""
        step_for(self, stage).many(batch)

    def look(self, rows: np.ndarray, time: float, *slots: Slot) -> list[np.ndarray]:
        """Some work columns, as the routine's `look` fills them for a time."""
        columns = [np.empty(len(rows)) for _ in slots]
        for batch, part in self.batches(rows, private=True):
            batch[_NOW] = time
            self.looking.many(batch)
            for column, slot in zip(columns, slots, strict=True):
                column[part] = batch[slot]
        return columns

    def look_one(self, agent: Any) -> None:
        """Bring a plain agent's work columns up to the present."""
        self.work.view[agent._work_index + NOW] = self.clock._now
        self.looking.one(agent)
        self._looked_at = agent

    def wake(self, rows: np.ndarray, time: Any, pending: bool = False) -> None:
        """Wake some agents at one time; or, if their sums are to be `pending`, each at its own."""
        if not pending and time >= self.ledger.open_until:
            self._open(time)
        if not len(rows):
            return
        self._looked_at = None
        with self.waking():
            for batch, _ in self.batches(rows):
                size, sums = len(batch.rows), 0 if pending else self.ledger.open_address
                try:
                    batch[_NOW] = time
                    if self.path:
                        batch[_STATE] = self.path.at(time) if pending else self.path.at_one(time)
                    for step in self.program.steps:
                        step.many(batch)
                    self.program.last.many(batch, sums, self.trace.room(size) if self.trace else 0)
                except BaseException as error:
                    self.fail(error, batch.work, self.clock.now if pending else time)
                if self.trace:
                    self.trace.size += size
        self._finish()

    def wake_one(self, agent: Any, time: float, state: float | None = None) -> None:
        """`wake` for a single plain agent, without the cost of arrays."""
        if time >= self.ledger.open_until:
            self._open(time)
        program, work, trace = self.program, self.work.view, self.trace
        self.busy = True
        try:
            looked = self._looked_at is agent and work[agent._work_index + NOW] == time
            self._looked_at, work[agent._work_index + NOW] = None, time
            if self.path:
                if state is None:
                    if time != self.last_state[0]:
                        self.last_state = time, self.path.at_one(time)
                    state = self.last_state[1]
                work[agent._work_index + STATE] = state
            for step in program.singly_after_look if looked else program.singly:
                step(agent)
            program.last.one(agent, self.ledger.open_address, trace.room(1) if trace else 0)
        except BaseException as error:
            self.culprit = agent._agent_id
            self.fail(error, self.work, time)
        finally:
            self.busy = False
        if trace:
            trace.size += 1
        if self.deferred:
            self._finish()

    def wake_from_process(self, agent: Any) -> None:
        self.check_in_process(agent)
        self.wake_one(agent, self.clock._now)

    def check_in_process(self, agent: Any) -> None:
        if self.busy or not self.group.has_process:
            raise RuntimeError(
                f"A {type(agent).__name__} can count a wake-up of its own only from `run`, "
                "and not in the middle of another."
            )

    def sweep(self, wakes: np.ndarray, stop: float, now: float) -> None:
        """In machine code: wake everyone at these times, and take the records before `now`."""
        edges, size = self.ledger.due(stop), self.members.size
        records = edges[: len(edges) - int(len(edges) > 0 and edges[-1] >= now)]
        times, kinds = merge_stops(wakes, records)
        with self.clock.path_lock:
            states = self.path.at(times) if self.path else times
        partial = np.zeros((chunk_count(size), len(times), self.ledger.sums.shape[1]))
        trace = self.trace.room(size * len(wakes)) if self.trace else 0
        address = self.members.address

        def run(first: int, last: int, work: Blocks) -> None:
            run_together(
                address, work.address, size, first, last, times, kinds, states, partial, trace
            )

        self.in_chunks(run, self.threads_for(size * len(times)))
        post(partial, times, kinds, states, edges, self.ledger.window(len(edges)))
        self.ledger.recorded += len(records)
        if self.trace:
            self.trace.size += size * len(wakes)

    def threads_for(self, wakeups: float) -> int:
        return self.group.sim.threads if wakeups >= _THREAD_WORTHY else 1

    def in_chunks(self, job: Callable[[int, int, Blocks], None], threads: int) -> None:
        """Call `job(first chunk, stop chunk, work)` over the whole group."""

        def run(first: int, stop: int) -> None:
            work = Blocks(self.work_width) if first or self._lasting_work else self.work
            try:
                job(first, stop, work)
            except Exception as error:
                self.fail(error, work, self.clock.now)

        with self.waking():
            in_parts(run, chunk_count(self.members.size), threads)

    def record(self, before: float) -> None:
        """Take the records before a time, with no wake-ups between them."""
        ledger = self.ledger
        while ledger.next_record() < before:
            stop = min(before, ledger.next_record(STRIDE))
            if isinstance(self.looking, Native) and not self.members.pending:
                self.sweep(_NO_TIMES, stop, stop)
                continue
            times = ledger.due(stop)
            rows = ledger.window(len(times))
            self.flush(self.members.rows())
            for time, row in zip(times if self.path else (), rows[1:], strict=False):
                self.census(time, row)
            ledger.recorded += len(times)

    def census(self, time: float, row: np.ndarray) -> None:
        (estimates,) = self.look(self.members.rows(), time, Slot(ESTIMATE, work=True))
        row[COUNT], row[TRUTH] = len(estimates), self.path.at_one(time)
        if len(estimates):
            distances = estimates - estimates[0]
            row[MEAN], row[SQUARES] = (
                estimates[0] + distances.mean(),
                distances.var() * len(estimates),
            )

    def pending_sums(self, rows: np.ndarray) -> np.ndarray:
        """The wake-ups, and each measure's sum, that these agents have not put on the timeline."""
        return np.array([self.cells.get(at, rows).sum() for at in self._pending_columns()] or [0.0])

    def flush(self, rows: np.ndarray) -> None:
        """Move pending sums to the timeline."""
        self.ledger.window(0)[0, WOKEN:] += self.pending_sums(rows)
        for offset in self._pending_columns():
            self.cells.set(offset, rows, 0.0)

    def _pending_columns(self) -> range:
        start = self.members.pending
        return range(start, self.members.arrivals if start else 0, COLUMN)

    def _open(self, time: float) -> None:
        self.record(time)
        self.ledger.open(time)

    def _finish(self) -> None:
        while self.deferred:
            self.deferred.pop(0)()

    @contextmanager
    def waking(self) -> Iterator[None]:
        self.busy = True
        try:
            yield
        finally:
            self.busy = False

    def fail(self, error: BaseException, work: Blocks, time: float) -> NoReturn:
        """Mark the group as stopped halfway, and raise the error with its agent and time."""
        agent, value = self.culprit, error.args[-1:]
        columns = work.flat.reshape(work.capacity, -1, COLUMN)
        for block, lane in np.argwhere(columns[:, BUSY // COLUMN])[:1]:  # it was in machine code
            column = columns[block, :, lane].tolist()
            agent, time = int(column[BUSY // COLUMN]) - 1, column[NOW // COLUMN]
            value = (column[REFUSED // COLUMN],)
        self.failure = where = self.place(agent, time)
        if not isinstance(error, Refused):
            error.add_note(f"This happened in {where}.")
            raise error
        kind = ValueError if isinstance(value[0], Real) else TypeError
        shown = f"{value[0]:g}" if isinstance(value[0], float) else brief(value[0])
        cls = type(self.members.template).__name__
        raise kind(f"{cls}.{error.args[0]}, but returned {shown} for {where}.") from None

    def place(self, agent: int | None, time: float) -> str:
        cls = type(self.members.template).__name__
        who = "" if agent is None else f"{cls} agent {agent} of "
        return f"{who}group {self.group.name!r} at time {time:.12g}"
