"""A sampler group's tables, made from its log of finished decisions.

The log's order depends on when the group happened to catch up, so each table first sorts it.
"""

from functools import cached_property

import numpy as np

from beliefsim.simulator.engine.runner import Runner
from beliefsim.simulator.results.snapshot import mean_of
from beliefsim.simulator.routine import Columns


class DecisionTables:
    """The tables as they stand now, each built when it is called for."""

    def __init__(self, runner: Runner, log: np.ndarray, names: list[str]) -> None:
        self._log, self._names, self._measures = log, names, list(runner.measures)
        self._grid, self._first = runner.ledger.grid, runner.ledger.first
        self._recorded = runner.ledger.recorded

    def decisions(self) -> Columns:
        rows = self._sorted_by("started")
        columns = {"agent": rows["agent"].astype(np.int64), "time": rows["started"]}
        columns |= {"rt": rows["rt"], "choice": rows["choice"].astype(np.int64)}
        columns |= {"difference": rows["difference"], "correct": rows["accuracy"]}
        shown = ("accuracy", *columns)
        return columns | {name: rows[name] for name in self._measures if name not in shown}

    def trace(self) -> Columns:
        return self._ended | {"agent": self._ended["agent"].astype(np.int64)}

    def timeline(self) -> Columns:
        ends, times = self._ended["time"], np.empty(0)
        if self._grid:
            last = self._grid.count_before(np.nextafter(ends.max(initial=-1), np.inf))
            times = self._grid.between(self._first, max(self._recorded, last))
        edges = ends.searchsorted(np.append(times, np.inf))
        columns = {"time": times, "wakeups": np.diff(edges)}
        intervals = np.repeat(np.arange(len(times)), columns["wakeups"])
        for name in self._measures:
            values = self._ended[name][edges[0] :]
            counted = ~np.isnan(values) if name == "accuracy" else slice(None)  # ties are left out
            totals = np.bincount(intervals[counted], values[counted], len(times))
            columns[name] = mean_of(totals, np.bincount(intervals[counted], None, len(times)))
        return columns

    @cached_property
    def _ended(self) -> Columns:
        return self._sorted_by("time")

    def _sorted_by(self, time: str) -> Columns:
        log, names = self._log, self._names
        order = np.argsort(log[:, names.index("agent")], kind="stable")
        order = order[np.argsort(log[order, names.index(time)], kind="stable")]
        return dict(zip(names, log.take(order, axis=0).T, strict=True))
