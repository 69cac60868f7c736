"""`Runner`: the machinery of one group. Its scheduler tells it when to do what."""

import math
from collections.abc import Callable
from time import perf_counter
from typing import Any, NoReturn

import numpy as np

from ..engine import layout as names
from ..engine.blocks import Blocks
from ..engine.layout import ARRIVAL, COLUMN, LANES, NOW, QUEUE, RUNNING, Layout
from ..engine.loops import PENDING, chunk_count
from ..engine.measures import Measures
from ..engine.members import Members
from ..engine.routine import Columns, Hook, Routine
from ..engine.seats import Seat, Seated, declared_columns
from ..engine.table import THREAD_WORTHY, Batch, Table
from ..graphs import node_labels
from ..kernels import Kernel, in_parts
from ..linking.boards import add_up_boards
from ..linking.wiring import Wiring
from ..recording.recorder import Recorder
from ..recording.stops import KIND, WAKE, Stops
from ..schedules import Every, Poisson
from .failures import Failure, explain
from .program import Program
from .strides import read_chunks, run_in_step, run_on_chunks, run_together

_NO_TIMES = np.empty(0)
_NOW = int(NOW)
# Between strides Python may read the table, so another thread must first fetch its part back.
_THREAD_WORTHY_SECONDS = 1e-3


class Runner:
    """Carries out wake-ups and records, and says where it stopped if one fails."""

    program: Program
    #: The group as users see it, which plain agents reach through their seats.
    group: object

    def __init__(self, template: Seated, routine: Routine, grid: Every | None) -> None:
        self.routine, self.setup, self.clock = routine, routine.setup, routine.setup.clock
        routine.attributes |= declared_columns(self.setup.kind)
        # Fields come first, so that a method compiles to the same code whatever follows them.
        layout = Layout(routine.layout)
        self.members = Members(template, routine, layout)
        routine.allocate(layout)
        self.measures = Measures(self.members, routine, layout)
        self.queue = layout.cell("queue", QUEUE.cell_size // COLUMN if routine.activity else 0)
        is_poisson = isinstance(self.setup.schedule, Poisson)
        self.arrival = layout.cell("arrival", ARRIVAL.cell_size // COLUMN if is_poisson else 0)

        in_python = any(not isinstance(stage, Hook | Kernel) for stage in routine.stages)
        self.table = Table(layout, in_python or not self.setup.compiled, self.setup.threads)
        self.cells, self.work = self.table.cells, self.table.work
        self.recorder = Recorder(routine, self.table, self.measures, grid)
        self.path, self.trace = self.recorder.path, self.recorder.trace
        self._fill_constants()
        self.layout, self.wiring = layout, Wiring(self.members, routine)

        reads_path = routine.predict or (routine.activity and routine.activity.look_up)
        in_time_order = reads_path and self.setup.path and self.setup.path.capacity
        #: Whether each wake-up must be an event, because the order of events could be noticed.
        self.eager = not self.setup.compiled or bool(in_time_order)
        self.busy = False  # in the middle of a wake-up
        self.is_asked = False  # in the middle of `Group.ask`
        self.returns: dict[str, int] = {}  # how many numbers each method that was asked returns
        self.deferred: list[Callable[[], object]] = []  # what waits for the wake-up's end
        self.failure: Failure | None = None
        #: Called just before vacant rows are dropped.
        self.before_compacting: list[Callable[[], None]] = []
        # Wake-ups before `_open_until` need no record first, and are summed at `_open_address`.
        self._open_until, self._open_address = -math.inf, 0
        is_pure = self.path and not self.path.capacity and not self.measures.pending
        self._records_natively = bool(is_pure) and isinstance(routine.predict, Kernel)
        self._records_one_number = self._records_natively and routine.assess is None
        self._state_offset = int(routine.state)
        self._pace = _THREAD_WORTHY_SECONDS / THREAD_WORTHY  # for one agent and stop, as last timed
        self._just_predicted: Seat | None = None
        self._born, self._self_counted, self._next_review = self.clock.now, 0, 1

    def _fill_constants(self) -> None:
        table, routine = self.table, self.routine
        table.set_constant(names.DRAW_KEY, self.setup.key("random"))
        table.set_constant(names.STATE_COLUMN, routine.state)
        table.set_constant(names.STATE_WIDTH, routine.state.width if self.path else 0)
        table.set_constant(names.QUEUE_COLUMN, self.queue)
        table.set_constant(names.ARRIVAL_COLUMN, self.arrival)
        if isinstance(routine.predict, Kernel):
            # A plain agent may go on to read whatever was predicted for it.
            quicker = None if table.keeps_work else routine.estimate
            table.set_constant(names.PREDICT, quicker or routine.predict)
        if routine.assess:
            table.set_constant(names.ASSESS, routine.assess[0])
            table.set_constant(names.ERROR_COLUMN, routine.assess[1])
        self.members.attach(table)
        self.measures.attach(table)
        routine.attach(table)

    def bind(self, again: bool = False) -> None:
        """Compile the stages, unless that is done."""
        if again or not hasattr(self, "program") or self.program.is_outdated():
            self.program = Program(self.routine, self.members, self.measures)

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        # Only `fork` knows how to give a copy the addresses of its own memory.
        raise TypeError("A live agent cannot be copied deeply or pickled. Use copy.copy.")

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "program"}
        return state | {
            "busy": False,
            "deferred": [],
            "_open_until": -math.inf,
            "_just_predicted": None,
        }

    def relocate(self) -> None:
        """This is a copy, and all that holds an address must now have that of its own memory."""
        self.members.place(0)
        self.wiring.locate()
        self.bind()

    def labels(self, ids: np.ndarray) -> Columns:
        """More columns of the table of agents: the routine's own, and a link's graph's nodes."""
        labels = self.routine.labels(ids)
        graphs = [link.edges for link in self.members.links.values() if link.edges]
        if graphs and "node" not in (*labels, *self.members.fields):
            labels["node"] = node_labels(graphs[0].nodes, ids)
        return labels

    def compact(self) -> None:
        """Drop the vacant rows, as kernels that go through whole blocks need."""
        if self.table.vacant:
            for function in self.before_compacting:
                function()
            self.routine.kept(self.table.rows())
            self.wiring.kept(self.table.rows())
            self.members.compact()

    # Wake-ups from Python

    def wake(self, rows: np.ndarray, time: float | np.ndarray) -> None:
        """Wake some agents: together, or each at its own time with its sums left pending."""
        apart = isinstance(time, np.ndarray)
        sums = PENDING if isinstance(time, np.ndarray) else self._interval_of(time)
        if self.wiring.is_used:
            self.wiring.read(rows)
        self._just_predicted = None
        self.busy = True
        try:
            for batch, part in self.table.batches(rows) if len(rows) else ():
                times: Any = time[part] if isinstance(time, np.ndarray) else time
                try:
                    batch[NOW] = times
                    if self.path:
                        states = self.path.at(times) if apart else self.path.at_one(times)
                        batch[self.routine.state] = states
                    for step in self.program.steps:
                        step.many(batch)
                    trace = self.trace.room(len(batch.rows)) if self.trace else 0
                    self.program.last.many(batch, sums, trace)
                    self.wiring.publish(batch)
                except BaseException as error:
                    self.fail(error, batch.work, float(np.min(times)))
                if self.trace:
                    self.trace.size += len(batch.rows)
        finally:
            self.busy = False
        self.finish()

    def meet(self, rows: np.ndarray, time: float) -> None:
        """These agents are about to wake together, and first meet as their routine says."""
        self.record(time)  # the timeline must not see the meeting before it came
        if self.routine.meet and len(rows):
            self.busy = True
            try:
                self.routine.meet(rows, time)
            except BaseException as error:
                self.fail(error, self.work, time)
            finally:
                self.busy = False
            self.members.forget_predictions()

    def wake_one(self, seat: Seat, time: float, state: Any = None) -> None:
        """`wake` for a single plain agent, without the cost of arrays."""
        sums = self._open_address if time < self._open_until else self._interval_of(time)
        program, work, trace, wiring = self.program, self.work.view, self.trace, self.wiring
        if wiring.is_used and not self.setup.has_process:  # which reads whenever it resumes
            wiring.read(np.array([seat.row]))
        predicted = self._just_predicted is seat and work[seat.work + _NOW] == time
        self._just_predicted, self.busy = None, True
        try:
            work[seat.work + _NOW] = time
            if self.path:
                state = self.path.at_one(time) if state is None else state
                if type(state) is float:
                    work[seat.work + self._state_offset] = state
                else:
                    lanes = self.work.flat[seat.work + self._state_offset :: COLUMN]
                    lanes[: self.routine.state.width] = state
            for step in program.each_after_predicting if predicted else program.each:
                step(seat)
            program.last_for_one(seat, sums, trace.room(1) if trace else 0)
            if wiring.is_used:
                wiring.publish(Batch(self.cells, self.work, np.array([seat.row])))
        except BaseException as error:
            seat.set(RUNNING, seat.id + 1)
            self.fail(error, self.work, time)
        finally:
            self.busy = False
        if trace:
            trace.size += 1
        if self.deferred:
            self.finish()

    def predict_one(self, seat: Seat) -> None:
        self.work.view[seat.work + _NOW] = self.clock.time
        self.program.predict_one(seat)
        self._just_predicted = seat

    def field_was_set(self, seat: Seat, name: str, value: float) -> None:
        if not self.is_asked:
            self.wiring.publish_one(seat.row, name, value)

    def check_can_record(self) -> None:
        if self.busy or not self.setup.has_process:
            raise RuntimeError(
                f"A {self.setup.kind.__name__} can count a wake-up of its own only from `run`, "
                "and not in the middle of another."
            )

    def record_one(self, seat: Seat) -> None:
        self.wake_one(seat, self.clock.time)
        self._self_counted += 1
        if self._self_counted >= self._next_review and self.clock.time > self._born:
            # No schedule says how often these agents wake, so probes follow how often they have.
            age, self._next_review = self.clock.time - self._born, 2 * self._self_counted
            gap = age * max(len(self.table), 1) / self._self_counted
            self.recorder.probes.expect_wakeups(gap, last=self._born + 4 * age)

    def finish(self) -> None:
        """Do what has waited for the end of a wake-up."""
        while self.deferred:
            self.deferred.pop(0)()

    # Strides and records

    def stride(self, wakes: np.ndarray, stop: float, now: float) -> None:
        """In machine code: wake everyone at these times, and take the records before `now`."""
        size, wiring = self.table.size, self.wiring
        if len(wakes) and wiring.get_ready:
            wiring.get_ready()
        stops, edges = self.recorder.plan(wakes, stop, now)
        trace = self.trace.room(size * len(wakes)) if self.trace else 0
        if len(wakes) and wiring.readings:
            self._stride_in_step(stops, trace)
        else:
            lanes = size * (len(stops.plan) - 1)
            threads = self.setup.threads if lanes * self._pace >= _THREAD_WORTHY_SECONDS else 1
            seconds = self._run_stops((0, len(stops.plan)), stops, trace, threads)
            if len(wakes) and lanes:
                self._pace = seconds / lanes
        self.recorder.post(stops, edges, now)
        self._open_until = -math.inf
        if self.trace:
            self.trace.size += size * len(wakes)

    def _run_stops(self, span: tuple[int, int], stops: Stops, trace: int, threads: int) -> float:
        """Returns how long one thread would have taken."""
        address, size, times = self.table.address, self.table.size, []

        def run(first: int, last: int, work: Blocks) -> None:
            started = perf_counter()
            run_together(address, work.address, size, (first, last), span, stops, trace)
            times.append((perf_counter() - started) * chunk_count(size) / max(last - first, 1))

        self.in_chunks(run, threads)
        return min(times)  # a thread that has to fetch its part from another's cache is slower

    def _stride_in_step(self, stops: Stops, trace: int) -> None:
        """All agents read their links before any acts, so threads must meet at each stop."""
        address, size = self.table.address, self.table.size
        threads = self.threads_for(2 * size)

        def run_all(first: int, last: int, work: Blocks) -> None:
            run_in_step(address, work.address, size, stops, trace)

        def read(first: int, last: int) -> None:
            read_chunks(address, size, (first, last))

        if threads == 1:
            self.in_chunks(run_all, 1)
            return
        for stop, kind in enumerate(stops.plan[:, KIND].tolist()):
            if kind & WAKE:
                add_up_boards(address)
                if self.wiring.follows_graphs:
                    in_parts(read, chunk_count(size), threads)
            self._run_stops((stop, stop + 1), stops, trace, threads if kind else 1)

    def record(self, before: float) -> None:
        """Take the records and probes before a time, with no wake-ups between them."""
        recorder = self.recorder
        while recorder.next_time() < before:
            self._open_until = -math.inf
            # A board's total rounds by its rows, so taking a record must not move them.
            if self.path and not self.wiring.boards:
                self.compact()
            is_whole = not self.table.vacant
            is_one_block = self._records_one_number and is_whole and 0 < self.table.size <= LANES
            if is_one_block and recorder.has_few_before(before):
                recorder.record_block(before)
                return
            stop = min(before, recorder.stride_end())
            if self._records_natively and is_whole:
                self.stride(_NO_TIMES, stop, stop)
            else:
                recorder.record_in_python(stop)

    def _interval_of(self, time: float) -> int:
        """The address of the sums for wake-ups at a time, once all earlier records are taken."""
        self.record(time)
        row, until = self.recorder.ledger.interval_of(time)
        if self.setup.compiled:  # it also takes strides, which may move the ledger
            return row.ctypes.data
        self._open_until = min(until, math.nextafter(self.recorder.probes.next_time(), math.inf))
        self._open_address = row.ctypes.data
        return self._open_address

    def run_stage(self, stage: Kernel, effort: float) -> None:
        address, size = self.table.address, self.table.size

        def run(first: int, last: int, work: Blocks) -> None:
            run_on_chunks(address, work.address, size, (first, last), stage.stage_address)

        self.in_chunks(run, self.threads_for(size * effort))

    def threads_for(self, wakeups: float) -> int:
        return self.setup.threads if wakeups >= THREAD_WORTHY else 1

    def in_chunks(self, job: Callable[[int, int, Blocks], None], threads: int) -> None:
        """Call `job(first chunk, stop chunk, work)` over the whole group."""
        self.in_parts(job, chunk_count(self.table.size), threads)

    def in_parts(self, job: Callable[[int, int, Blocks], None], size: int, threads: int) -> None:
        """Call `job(start, stop, work)` on parts of `range(size)`, and raise the earliest error."""
        errors: list[tuple[Failure, BaseException]] = []

        def run(first: int, stop: int) -> None:
            work = self.table.block_of_work(first)
            try:
                job(first, stop, work)
            except BaseException as error:
                errors.append(explain(error, self.setup, work, self.clock.now))

        self.busy = True
        try:
            in_parts(run, size, threads)
        finally:
            self.busy = False
        if errors:
            self.failure, error = min(errors, key=lambda each: (each[0].time, each[0].agent or 0))
            raise error

    def fail(self, error: BaseException, work: Blocks, time: float) -> NoReturn:
        """Mark the group as stopped halfway, and raise the error with its agent and time."""
        self.failure, error = explain(error, self.setup, work, time)
        raise error
