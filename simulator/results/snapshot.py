"""One group's results at one moment.

A snapshot of a compiled group reads the live table, and copies what it needs only when the group
is about to change while somebody still holds the results.
"""

import math
import weakref
from functools import cached_property

import numpy as np

from ..clock import FIRST_GROUP
from ..engine.loops import COUNT, MEAN, SQUARES, TRACE_LEAD, TRUTH, WOKEN
from ..engine.runner import Runner
from ..fields import SETTING
from ..layout import COLUMN, WAKEUPS
from ..routine import Columns


def roster(runner: Runner, rows: np.ndarray, left: float) -> Columns:
    """What the table of agents needs to know of these. Measures are still totals, as "Σname"."""
    members = runner.members
    columns: Columns = {"agent": members.ids(rows), "left": np.full(len(rows), left)}
    for name, field in members.fields.items():
        if field.kind not in (SETTING, np.ndarray):
            values = members.get(name, rows)
            if name in members.numeric or all(isinstance(x, str | int | float) for x in values):
                columns[f"{name}_last" if name in runner.measures else name] = values
    columns["wakeups"] = members.cells.get(WAKEUPS, rows).astype(np.int64)
    for k, name in enumerate(runner.measures):
        columns[f"Σ{name}"] = members.cells.get(members.totals + k * COLUMN, rows)
    return columns


def stacked(parts: list[Columns]) -> Columns:
    """Tables one under another, with NaN where one lacks a column."""
    if len(parts) == 1:
        return dict(parts[0])
    sizes = [len(next(iter(part.values()), ())) for part in parts]
    names = dict.fromkeys(name for part in parts for name in part)
    pairs = list(zip(parts, sizes, strict=True))
    return {
        name: np.concatenate([p[name] if name in p else np.full(n, math.nan) for p, n in pairs])
        for name in names
    }


def mean_of(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    return np.divide(total, count, out=np.full(np.shape(total), math.nan), where=count > 0)


class Snapshot:
    def __init__(self, runner: Runner) -> None:
        self.runner, self.name, self.now = runner, runner.group.name, runner.clock.now
        self._size, self._cohorts = runner.members.size, runner.members.cohorts.copy()
        self._failed = bool(runner.failure and not runner.eager)
        self._departed = runner.departed.copy()
        self._trace = runner.trace.rows() if runner.trace else None
        self._opened = (
            runner.clock.due_before(FIRST_GROUP) > self.now
        )  # has anything woken at this instant?
        self._tables = runner.routine.tables()
        self._own_summary = runner.routine.summary()
        if runner.group.compiled:
            runner.snapshots = [s for s in runner.snapshots if s()] + [weakref.ref(self)]
        else:
            self.freeze()

    def freeze(self) -> None:
        _ = self._living, self._totals, self._sums

    @cached_property
    def _living(self) -> Columns:
        return roster(self.runner, np.arange(self._size), math.nan)

    @cached_property
    def _sums(self) -> tuple[np.ndarray, np.ndarray]:
        """The timeline's finished rows, which never change, and a copy of the open ones."""
        runner, ledger = self.runner, self.runner.ledger
        tail = ledger.window(1).copy()
        tail[0, WOKEN:] += runner.pending_sums(np.arange(self._size))
        if ledger.next_record() == self.now and (self._opened or tail[1, WOKEN]):
            if runner.path and not runner.failure:
                runner.census(self.now, tail[1])
        else:
            tail = tail[:1]
        return ledger.sums[: ledger.recorded - ledger.first], tail

    def table(self, name: str) -> Columns | None:
        """The group's part of a table other than the summary, if it has one."""
        own = {"timeline": self.timeline, "agents": self.agents, "trace": self.trace}
        make = (own | self._tables).get(name)
        return make() if make else None

    @cached_property
    def _totals(self) -> np.ndarray:
        """For the wake-ups and then each measure: the total, and for how many it is not zero."""
        members, measures = self.runner.members, self.runner.measures
        offsets = [WAKEUPS, *(members.totals + k * COLUMN for k in range(len(measures)))]
        totals = members.cells.totals(offsets, self._size)
        for part in self._departed:
            columns = [part[name] for name in ("wakeups", *(f"Σ{name}" for name in measures))]
            totals += [(column.sum(), np.count_nonzero(column)) for column in columns]
        return totals

    def summary(self) -> Columns:
        (wakeups, *sums), (_, *counts) = self._totals.T.tolist()
        totals, active = (dict(zip(self.runner.measures, v, strict=True)) for v in (sums, counts))
        row: Columns = {"n": self._size, "wakeups": int(wakeups)}
        row |= {name: total / wakeups if wakeups else math.nan for name, total in totals.items()}
        if self.runner.path:
            errors = self._tracking_error(np.concatenate(self._sums)[1:])
            errors = errors[~np.isnan(errors)]
            row["tracking_error"] = errors.mean() if len(errors) else math.nan
        # After a failure the agents have reached different times, so there is no rate.
        lifetime = 0.0 if self._failed else self._lifetime()
        born = sum(size for _, size, _ in self._cohorts)
        for name in self.runner.routine.rates:
            row[f"{name}_rate"] = totals[name] / lifetime if lifetime else math.nan
        for name, measure in self.runner.routine.shares.items():
            row[name] = (born - active[measure]) / born if born else math.nan
        return row | self._own_summary

    def _lifetime(self) -> float:
        """The time lived, summed over agents."""
        unbroken = sum(size * (self.now - time) for _, size, time in self._cohorts)
        return unbroken - sum(float((self.now - part["left"]).sum()) for part in self._departed)

    @staticmethod
    def _tracking_error(sums: np.ndarray) -> np.ndarray:
        return mean_of(sums[:, SQUARES], sums[:, COUNT]) + (sums[:, MEAN] - sums[:, TRUTH]) ** 2

    def timeline(self) -> Columns:
        ledger, sums = self.runner.ledger, np.concatenate(self._sums)[1:]
        times = (
            ledger.grid.between(ledger.first, ledger.first + len(sums))
            if ledger.grid
            else np.empty(0)
        )
        columns = {"time": times, "wakeups": sums[:, WOKEN].astype(np.int64)}
        for k, name in enumerate(self.runner.measures, WOKEN + 1):
            columns[name] = mean_of(sums[:, k], sums[:, WOKEN])
        if self.runner.path:
            joined = self._cohorts[0][2] if self._cohorts else 0.0
            columns["state"] = np.where(times >= joined, sums[:, TRUTH], math.nan)
            columns["mean"] = np.where(sums[:, COUNT] > 0, sums[:, MEAN], math.nan)
            columns["dispersion"] = np.sqrt(mean_of(sums[:, SQUARES], sums[:, COUNT]))
            columns["tracking_error"] = self._tracking_error(sums)
        return columns

    def agents(self) -> Columns:
        columns = stacked([*self._departed, self._living])
        if self._departed:
            order = np.argsort(columns["agent"])
            columns = {name: values[order] for name, values in columns.items()}
        ids = columns.pop("agent")
        firsts, _, times = np.array(self._cohorts).reshape(-1, 3).T
        lead = {"agent": ids, **self.runner.routine.labels(ids)}
        lead["joined"] = times[firsts.searchsorted(ids, side="right") - 1]
        for name in self.runner.measures:
            columns[name] = mean_of(columns.pop(f"Σ{name}"), columns["wakeups"])
        return lead | columns

    def trace(self) -> Columns | None:
        if self._trace is None or self.runner.trace is None:
            return None
        rows = self._trace
        times, ids = rows[:, 0], rows[:, 1]
        if (times[1:] < times[:-1]).any():
            rows = rows[np.lexsort((ids, times))]
        columns = {"time": rows[:, 0], "agent": rows[:, 1].astype(np.int64)}
        return columns | dict(zip(self.runner.trace.names, rows[:, TRACE_LEAD:].T, strict=True))
