"""What the table of agents needs to know of each: the living, and those who have left."""

import math
from typing import NamedTuple

import numpy as np

from ..engine.routine import Columns
from ..fields import SETTING
from ..running.runner import Runner


class AgentRows(NamedTuple):
    """Some agents' ids, times of leaving and fields, and a row of `totals` for each sum."""

    columns: Columns
    totals: np.ndarray


def agent_rows(runner: Runner, rows: np.ndarray, left: float | list[float]) -> AgentRows:
    members, table = runner.members, runner.table
    columns: Columns = {"agent": table.ids(rows), "left": np.full(len(rows), left)}
    for name, field in members.fields.items():
        if field.kind not in (SETTING, np.ndarray):
            values = members.get(name, rows)
            if name in members.numeric or all(isinstance(x, str | int | float) for x in values):
                columns[f"{name}_last" if name in runner.measures.names else name] = values
    return AgentRows(columns, np.array([table.get(c, rows) for c in runner.measures.totals]))


class Departures:
    """The agents that have been removed. They are copied out when their rows are dropped."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.dropped: list[AgentRows] = []
        self._left: dict[int, float] = {}  # by vacant row
        runner.before_compacting.append(self._drop)

    def add(self, rows: np.ndarray) -> None:
        self._left.update(dict.fromkeys(rows.tolist(), self._runner.clock.now))

    def vacant(self) -> list[AgentRows]:
        """Those whose rows are still in the table."""
        if not self._left:
            return []
        rows = sorted(self._left)
        return [agent_rows(self._runner, np.array(rows), [self._left[row] for row in rows])]

    def _drop(self) -> None:
        self.dropped += self.vacant()
        self._left.clear()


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


def time_since(events: np.ndarray, counts: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each time: the time since each earlier one of some sorted events, summed by its count."""
    earlier = events.searchsorted(times)
    number, moment = np.zeros(len(events) + 1), np.zeros(len(events) + 1)
    number[1:], moment[1:] = counts.cumsum(), (counts * events).cumsum()
    return number[earlier] * times - moment[earlier]
