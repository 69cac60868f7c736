"""What the charts draw: a few hundred points for each group, however many agents it has."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from beliefsim.simulator import Group, Results
from beliefsim.simulator.plots import measure_lines

from .runs import Run

_BINS = 40  # at most
_SAMPLE = 2000  # agents of each group, from whom the range of a histogram is chosen
_RECORDS = 2000  # points of a line of records, at most
_RECORDED = " (records)"
_NOT_MEASURES = ("time", "group", "state", "mean")


class Curve(NamedTuple):
    """A line of one group, or of none, such as the truth."""

    group: str | None
    x: np.ndarray
    y: np.ndarray
    is_pinned: bool = False


@dataclass(frozen=True)
class Band:
    """The area between two lines."""

    group: str
    x: np.ndarray
    low: np.ndarray
    high: np.ndarray


def measures_of(results: Results, leading: Sequence[str]) -> list[str]:
    """What can be drawn over time, with the `leading` names first."""
    names = [name for name in results.timeline if name not in _NOT_MEASURES]
    first = [name for name in leading if name in names]
    last = [name for name in ("wakeups",) if name in names]
    records = results.records.select_dtypes("number").columns.drop("time", errors="ignore")
    recorded = [f"{name}{_RECORDED}" for name in records]
    return list(dict.fromkeys([*first, *recorded, *(n for n in names if n not in last), *last]))


def measure_curves(results: Results, measure: str) -> list[Curve]:
    """A line for each group that has the measure, or the one line of a hook's records."""
    if measure in results.timeline:
        lines = measure_lines(results.timeline, measure)
        return [Curve(group, x, y) for group, (x, y) in lines.items()]
    records = results.records.rename(columns=lambda name: f"{name}{_RECORDED}")
    if measure not in records:
        return []
    rows = records.dropna(subset=measure)
    rows = rows.iloc[:: len(rows) // _RECORDS + 1]
    return [Curve(None, rows[f"time{_RECORDED}"].to_numpy(float), rows[measure].to_numpy(float))]


def belief_curves(results: Results) -> list[Curve]:
    """Each group's mean belief, and each different truth."""
    if "state" not in results.timeline:
        return []
    truths: list[Curve] = []
    for curve in measure_curves(results, "state"):
        if not any(np.array_equal(curve.y, known.y) for known in truths):
            truths.append(curve._replace(group=None))
    return [*measure_curves(results, "mean"), *truths]


def belief_band(results: Results, group: str) -> Band | None:
    """One standard deviation of a group's beliefs, on either side of their mean."""
    if "state" not in results.timeline:
        return None
    rows = results.timeline.loc[results.timeline.group == group].dropna(subset="mean")
    if rows.empty:
        return None
    (times, means), (_, spreads) = (
        measure_lines(rows, name)[group] for name in ("mean", "dispersion")
    )
    return Band(group, times, means - spreads, means + spreads)


def columns_of(run: Run, leading: Sequence[str]) -> list[str]:
    """The numbers in which agents may differ: beliefs first, and no planner's bookkeeping."""
    names: list[str] = []
    for group in run.sim.groups.values():
        setup = group.routine.setup
        others = [name for name in group.columns if name not in (*setup.fields, "agent")]
        names += [*setup.measures, *group.parameters, *others]
    first = [name for name in ("mean", *leading) if name in names]
    return list(dict.fromkeys([*first, *names]))


def histograms(run: Run, pinned: Run | None, column: str) -> list[Curve]:
    """The share of each group's agents in each of the same bins, which span nearly all of them."""
    found = [(name, values, False) for name, values in _values(run, column)]
    if pinned:
        found += [(name, values, True) for name, values in _values(pinned, column)]
    if not found:
        return []
    samples = [values[:: len(values) // _SAMPLE + 1] for _, values, _ in found]
    ends = np.array([np.quantile(each, [0.005, 0.995], method="nearest") for each in samples])
    low, high = ends.min(), ends.max()
    if high - low <= 1e-9 * abs(high):
        low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
    bins = min(_BINS, 2 * math.isqrt(max(len(values) for _, values, _ in found)) + 1)
    curves = []
    for name, values, is_pinned in found:
        counts, edges = np.histogram(values, bins, (low, high))
        heights = np.concatenate([[0], np.repeat(counts / len(values), 2), [0]])
        curves.append(Curve(name, np.repeat(edges, 2), heights, is_pinned))
    return curves


def _values(run: Run, column: str) -> Iterator[tuple[str, np.ndarray]]:
    for name, group in run.sim.groups.items():
        if column in group.columns and len(group):
            values = _one_each(group, column)
            if len(values):
                yield name, values


def _one_each(group: Group, column: str) -> np.ndarray:
    """The finite values of a column. Of a vector or a matrix, they are its first entry's."""
    values = np.asarray(group[column])
    if values.dtype.kind not in "biuf":
        return np.empty(0)
    values = values.reshape(len(group), -1)[:, 0].astype(float, copy=False)
    return values[np.isfinite(values)]
