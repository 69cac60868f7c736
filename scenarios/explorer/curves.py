"""What is drawn over time: a few hundred points for each group, however many agents it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from beliefsim.simulator import Results
from beliefsim.simulator.plots import measure_lines

from .runs import Run

_DOTS = 2000  # rows of records or of data that are drawn, at most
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
    rows = rows.iloc[:: len(rows) // _DOTS + 1]
    return [Curve(None, rows[f"time{_RECORDED}"].to_numpy(float), rows[measure].to_numpy(float))]


def truth_curves(results: Results) -> list[Curve]:
    """Each different truth that a group faces."""
    truths: list[Curve] = []
    for curve in measure_curves(results, "state"):
        if not any(np.array_equal(curve.y, known.y) for known in truths):
            truths.append(curve._replace(group=None))
    return truths


def real_rows(run: Run) -> Curve | None:
    """The rows of data so far, if the truth is a recorded series."""
    recorded = run.sim.environment and run.sim.environment.recorded
    if not recorded:
        return None
    rows = slice(0, recorded.times.searchsorted(run.now, "right"), len(recorded.times) // _DOTS + 1)
    return Curve(None, recorded.times[rows], recorded.values[rows])


def time_labels(run: Run, last: float) -> dict[float, str]:
    """A few times of a recorded series, with their own dates or numbers."""
    recorded = run.sim.environment and run.sim.environment.recorded
    if not recorded or recorded.labels.dtype.kind == "m":
        return {}
    places = recorded.times.searchsorted(np.linspace(0, last, 4, endpoint=False))
    rows = np.unique(places[places < len(recorded.times)])
    labels = recorded.labels[rows]
    if labels.dtype.kind == "M":
        texts = np.datetime_as_string(labels, "auto").tolist()
    else:
        texts = [f"{label:g}" for label in labels]
    return dict(zip(recorded.times[rows].tolist(), texts, strict=True))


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
