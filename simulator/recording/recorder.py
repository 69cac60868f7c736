"""`Recorder`: takes a group's records and probes, and holds its ledger and its trace."""

import math

import numpy as np

from ..engine.layout import NOW, TRACED
from ..engine.loops import COUNT, ERRORS, TRUTH, WOKEN, chunk_count, survey_rows
from ..engine.measures import Measures
from ..engine.routine import Routine
from ..engine.table import Table
from ..schedules import Every
from .ledger import STRIDE, Ledger, Trace
from .probes import Probes, count_probe, take_due
from .stops import Stops, plan_stops, post, probe_whole_block, probed_rows, record_block


class Recorder:
    """A *record* is the cross-section at the start of an interval of the timeline."""

    def __init__(
        self, routine: Routine, table: Table, measures: Measures, grid: Every | None
    ) -> None:
        setup = routine.setup
        self._routine, self._table, self._measures = routine, table, measures
        #: The truth, if the group follows it.
        self.path = routine.path if routine.predict else None
        self.ledger = Ledger(grid, setup.clock, measures.width)
        self.probes = Probes(setup.seed)
        self.trace: Trace | None = None
        if setup.trace or routine.activity:
            advice = "Use fewer agents or trials." if routine.activity else "Trace a smaller group."
            self.trace = Trace(list(measures.traced), setup.name, advice)
            table.set_constant(TRACED, np.array([c.code for c in measures.traced.values()], float))

    def next_time(self) -> float:
        """When the next record or probe is."""
        return min(self.ledger.next_record(), self.probes.next_time())

    def stride_end(self) -> float:
        """A time before which there are few enough records and probes for one stride."""
        return min(self.ledger.next_record(STRIDE), self.probes.next_time(STRIDE))

    def plan(self, wakes: np.ndarray, stop: float, now: float) -> tuple[Stops, np.ndarray]:
        """The stops of a stride, and the starts of the intervals that it opens.

        A record at the instant `now` waits, since more may happen at that instant.
        """
        edges = self.ledger.due(stop)
        records = edges[:-1] if len(edges) and edges[-1] >= now else edges
        size = self._table.size
        times, plan, probes = plan_stops(wakes, records, self.probes.state, min(stop, now), size)
        states = self.path.at(times) if self.path else times
        chunks = chunk_count(size)
        sums = np.zeros((chunks, len(plan) - 1, self.ledger.sums.shape[1]))
        probe_sums = np.zeros((chunks, probes.shape[1], ERRORS + 1))
        by_row = states if states.ndim == 2 else states.reshape(-1, 1)
        return Stops(times, by_row, plan, probes, sums, probe_sums), edges

    def post(self, stops: Stops, edges: np.ndarray, now: float) -> None:
        """Put a stride's sums on the timeline."""
        rows, assessed = self.ledger.window(len(edges)), self._routine.assess is not None
        post(stops, edges, rows, self.probes.state, assessed)
        self.ledger.recorded += len(edges) - int(len(edges) > 0 and edges[-1] >= now)

    def has_few_before(self, time: float) -> bool:
        return time <= min(self.ledger.next_record(2), self.probes.next_time(3))

    def record_block(self, before: float) -> None:
        """Take the records and probes before a time one by one, for a group of a single block."""
        assert self.path
        ledger, probes, table = self.ledger, self.probes, self._table
        block = table.address, table.block_of_work(0).address, table.size
        while True:
            record, probe = ledger.next_record(), probes.next_time()
            if before <= record and before <= probe:
                return
            if record <= probe:
                record_block(*block, record, self.path.at_one(record), ledger.window(1)[1])
                ledger.recorded += 1
            else:
                probe_whole_block(
                    *block, probes.state, self.path.at_one(probe), ledger.window(0)[0]
                )

    def record_in_python(self, before: float) -> None:
        """Take the records and probes before a time, with no wake-ups between them."""
        times, size = self.ledger.due(before), len(self._table)
        rows = self.ledger.window(len(times))
        if len(times):
            self.flush(self._table.rows())
        for time, row in zip(times.tolist() if self.path else (), rows[1:], strict=False):
            self.cross_section(time, row)
        self.ledger.recorded += len(times)
        if self.probes.next_time() < before:
            for time, weight, *slices in take_due(self.probes.state, before, size).T.tolist():
                count, errors = self._probe(time, self._table.rows()[probed_rows(size, *slices)])
                row = rows[times.searchsorted(time, side="right")]
                count_probe(self.probes.state, row, weight, count, errors)

    def cross_section(self, time: float, row: np.ndarray) -> None:
        """Fill a row of sums with everyone's estimates, as they are predicted for a time."""
        assert self.path
        state = np.atleast_1d(self.path.at_one(time))
        self._survey(time, self._table.rows(), state, row)
        if self._routine.assess is None:
            row[TRUTH] = state[0]
        else:
            row[TRUTH] = row[TRUTH] / row[COUNT] if row[COUNT] else math.nan

    def tracking_error(self) -> float:
        """The mean squared error over time. Until the first probe, it is the present one."""
        mean, now = self.probes.mean(), self._routine.setup.clock.now
        if math.isnan(mean) and len(self._table) and now > self.probes.born:
            count, errors = self._probe(now, self._table.rows())
            return errors / count
        return mean

    def pending_sums(self, rows: np.ndarray) -> np.ndarray:
        """The sums that these agents have not put on the timeline."""
        pending = self._measures.pending
        return np.array([self._table.get(column, rows).sum() for column in pending] or [0.0])

    def flush(self, rows: np.ndarray) -> None:
        """Move pending sums to the timeline."""
        if self._measures.pending:
            self.ledger.window(0)[0, WOKEN:] += self.pending_sums(rows)
            for column in self._measures.pending:
                self._table.set(column, rows, 0.0)

    def _probe(self, time: float, rows: np.ndarray) -> tuple[float, float]:
        """How many these agents are, and the sum of their expected squared errors."""
        assert self.path
        states, variances = self.path.path.expected(np.array([time]))
        row = np.zeros(WOKEN)
        self._survey(time, rows, np.atleast_1d(states[0]), row)
        return row[COUNT], row[ERRORS] + row[COUNT] * float(variances[0])

    def _survey(self, time: float, rows: np.ndarray, state: np.ndarray, row: np.ndarray) -> None:
        table, state = self._table, np.array(state, float)
        assert self._routine.predict
        for batch, _ in table.batches(rows, spare=True):
            batch[NOW] = time
            table.apply(self._routine.predict, batch)
            survey_rows(table.address, (batch.work.flat, batch.work.width), batch.rows, state, row)
