"""One group's results at one moment.

A snapshot of a compiled group reads the live table, and copies what it needs only when the group
is about to change while somebody still holds the results.
"""

import math
from functools import cached_property

import numpy as np

from ..clock import FIRST_GROUP
from ..engine.loops import COUNT, ERRORS, MEAN, PROBE_WEIGHT, PROBED, SQUARES, TRUTH, WOKEN
from ..engine.measures import mean_of
from ..engine.routine import Columns
from ..running.runner import Runner
from .agent_rows import AgentRows, Departures, agent_rows, stacked, time_since


class Snapshot:
    def __init__(self, runner: Runner, departures: Departures, is_ahead: bool) -> None:
        """A group `is_ahead` if it had gone on past the time of another's error."""
        self._runner, self._routine, self._measures = runner, runner.routine, runner.measures
        self.name, self._now = runner.setup.name, runner.clock.now
        self.dtypes = runner.routine.dtypes
        ledger = runner.recorder.ledger
        self._grid, self._first, self._recorded = ledger.grid, ledger.first, ledger.recorded
        self._is_ahead, self._failed = is_ahead and self._grid is not None, bool(runner.failure)
        self._rows, self._cohorts = runner.table.rows(), runner.members.cohorts.copy()
        self._dropped, self._vacant = departures.dropped.copy(), departures.vacant()
        self._instant_begun = runner.clock.due_before(FIRST_GROUP) > self._now

        self._trace = runner.trace.rows() if runner.trace else np.empty((0, 2))
        #: The time up to which its summary, timeline and trace go.
        self._end = self._now
        if self._is_ahead and self._grid:
            # Only whole intervals can be told apart from what follows.
            begun = self._grid.count_before(math.nextafter(self._now, math.inf))
            self._end = self._grid.time(max(begun - 1, self._first))
            self._trace = self._trace[self._trace[:, 0] < self._end]
        self._log = _Log(self._trace, runner.trace.names if runner.trace else []).sorted_by
        self._own_tables = runner.routine.tables(self._log)
        self._own_summary = runner.routine.summary(len(self._trace))

    def freeze(self) -> None:
        """Copy all that is still read from the live table."""
        _ = self._living, self._totals, self._sums, self._tracking_error

    def table(self, name: str) -> Columns | None:
        """The group's part of a table other than the summary, if it has one."""
        makers = {"timeline": self._timeline, "agents": self._agents, "weights": self._weights}
        makers |= self._own_tables
        if self._runner.setup.trace:
            makers["trace"] = self._traced
        return makers[name]() if name in makers else None

    def summary(self) -> Columns:
        measures, routine = self._measures, self._routine
        sums, active = self._totals.T
        if self._is_ahead or (self._failed and not routine.activity):
            # Agents' own totals may hold wake-ups that the run did not finish, or went on to.
            sums = self._intervals()[:, WOKEN:].sum(axis=0)
        size, born = len(self._rows), sum(cohort.size for cohort in self._cohorts)
        error = self._tracking_error
        if self._is_ahead:
            agents, timeline = self._agents(), self._intervals().sum(axis=0)
            present = agents["joined"] <= self._now
            size, born = int((present & ~(agents["left"] <= self._now)).sum()), int(present.sum())
            active = np.minimum(active, born)
            error = float(mean_of(timeline[PROBED], timeline[PROBE_WEIGHT]))
        row: Columns = {"n": size, "wakeups": int(sums[0]), **measures.means(sums)}
        if self._runner.path:
            row["tracking_error"] = error
        lifetime = self._lifetimes(np.array([self._end])).item()
        for name in routine.rates:
            total = sums[measures.places(name)[0]]
            row[f"{name}_rate"] = total / lifetime if lifetime > 0 else math.nan
        for name, measure in routine.shares.items():
            row[name] = (born - active[measures.places(measure)[0]]) / born if born else math.nan
        return row | self._own_summary

    @cached_property
    def _living(self) -> AgentRows:
        return agent_rows(self._runner, self._rows, math.nan)

    @cached_property
    def _tracking_error(self) -> float:
        return self._runner.recorder.tracking_error() if self._runner.path else math.nan

    @cached_property
    def _totals(self) -> np.ndarray:
        """For each sum: its total over all agents, and for how many it is not zero."""
        table = self._runner.table
        totals = table.cells.totals([int(column) for column in self._measures.totals], table.size)
        for part in self._dropped:
            totals += np.column_stack([part.totals.sum(1), np.count_nonzero(part.totals, axis=1)])
        return totals

    @cached_property
    def _sums(self) -> tuple[np.ndarray, np.ndarray]:
        """The ledger's finished rows, which never change, and a copy of the open ones."""
        recorder, ledger = self._runner.recorder, self._runner.recorder.ledger
        tail = ledger.window(1).copy()
        tail[0, WOKEN:] += recorder.pending_sums(self._rows)
        if ledger.next_record() == self._now and (self._instant_begun or tail[1, WOKEN]):
            if self._failed and not tail[1, WOKEN]:
                tail = tail[:1]
            elif recorder.path and not self._failed:
                recorder.cross_section(self._now, tail[1])
        else:
            tail = tail[:1]
        return ledger.sums[: ledger.recorded - ledger.first], tail

    def _intervals(self) -> np.ndarray:
        """A row of sums for what belongs to no interval, and then one for each interval."""
        sums = self._sums_from_log() if self._routine.activity else np.concatenate(self._sums)
        if self._is_ahead and self._grid:
            return sums[: 1 + self._grid.count_before(self._end) - self._first]
        return sums

    def _sums_from_log(self) -> np.ndarray:
        """Activities end in no fixed order, so they are summed afterwards, by their times."""
        log, measures = self._log("time"), self._measures
        starts = np.empty(0)
        if self._grid:
            last = self._grid.count_before(np.nextafter(log["time"].max(initial=-1), math.inf))
            starts = self._grid.between(self._first, max(self._recorded, last))
        rows, size = np.asarray(starts.searchsorted(log["time"], side="right")), len(starts) + 1
        sums = np.zeros((size, WOKEN + measures.width))
        sums[:, WOKEN] = np.bincount(rows, minlength=size)
        for name in measures.names:
            present = ~np.isnan(log[name]) | (name not in measures.optional)
            total, count = measures.places(name)
            sums[:, WOKEN + total] = np.bincount(rows[present], log[name][present], size)
            sums[:, WOKEN + count] = np.bincount(rows[present], minlength=size)
        return sums

    def _lifetimes(self, times: np.ndarray) -> np.ndarray:
        """The time lived before each of these times, summed over agents."""
        _, sizes, births = np.array(self._cohorts, float).reshape(-1, 3).T
        lived = time_since(births, sizes, times)
        if self._dropped or self._vacant:
            left = np.concatenate(
                [part.columns["left"] for part in (*self._dropped, *self._vacant)]
            )
            lived -= time_since(np.sort(left), np.ones(len(left)), times)
        return lived

    def _starts(self, count: int) -> np.ndarray:
        return self._grid.between(self._first, self._first + count) if self._grid else np.empty(0)

    def _weights(self) -> Columns:
        sums, measures = self._intervals()[1:], self._measures
        edges = self._starts(len(sums) + 1)
        lifetimes = np.diff(self._lifetimes(np.minimum(edges, self._now)))
        columns = {"time": edges[: len(sums)], "lifetime": lifetimes}
        for name in measures.optional:
            columns[f"{name}_weight"] = sums[:, WOKEN + measures.places(name)[1]]
        if self._runner.path:
            columns["tracking_error"] = mean_of(sums[:, PROBED], sums[:, PROBE_WEIGHT])
            columns["tracking_error_weight"] = sums[:, PROBE_WEIGHT]
        return columns

    def _timeline(self) -> Columns:
        sums = self._intervals()[1:]
        times = self._starts(len(sums))
        columns = {"time": times, "wakeups": sums[:, WOKEN].astype(np.int64)}
        columns |= self._measures.means(sums[:, WOKEN:].T)
        if self._runner.path:
            joined = self._cohorts[0].time if self._cohorts else 0.0
            columns["state"] = np.where(times >= joined, sums[:, TRUTH], math.nan)
            columns["mean"] = np.where(sums[:, COUNT] > 0, sums[:, MEAN], math.nan)
            columns["dispersion"] = np.sqrt(mean_of(sums[:, SQUARES], sums[:, COUNT]))
            columns["tracking_error"] = mean_of(sums[:, ERRORS], sums[:, COUNT])
        return columns

    def _agents(self) -> Columns:
        parts = [*self._dropped, *self._vacant, self._living]
        columns, totals = stacked([part.columns for part in parts]), self._living.totals
        if len(parts) > 1:
            order = np.argsort(columns["agent"])
            columns = {name: values[order] for name, values in columns.items()}
            totals = np.hstack([part.totals for part in parts])[:, order]
        ids = columns.pop("agent")
        firsts, _, times = np.array(self._cohorts).reshape(-1, 3).T
        lead = {"agent": ids, **self._runner.labels(ids)}
        lead["joined"] = times[firsts.searchsorted(ids, side="right") - 1]
        return (
            lead | columns | {"wakeups": totals[0].astype(np.int64)} | self._measures.means(totals)
        )

    def _traced(self) -> Columns:
        times = self._trace[:, 0]
        if self._routine.activity or (times[1:] < times[:-1]).any():
            return self._log("time")
        assert self._runner.trace
        return _by_name(self._trace, self._runner.trace.names)


class _Log:
    """A trace's order depends on when the group happened to catch up, so each reader sorts it."""

    def __init__(self, trace: np.ndarray, names: list[str]) -> None:
        self._trace, self._names = trace, names
        self._sorted: dict[str, Columns] = {}

    def sorted_by(self, column: str) -> Columns:
        """In the order of a column, and then of agents. One agent's rows keep their order."""
        if column not in self._sorted:
            trace, names = self._trace, self._names
            order = np.argsort(trace[:, 1], kind="stable")
            order = order[np.argsort(trace[order, names.index(column)], kind="stable")]
            self._sorted[column] = _by_name(trace.take(order, axis=0), names)
        return self._sorted[column]


def _by_name(trace: np.ndarray, names: list[str]) -> Columns:
    return dict(zip(names, trace.T, strict=True)) | {"agent": trace[:, 1].astype(np.int64)}
