"""The summary's means over a stretch of the timeline."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..checks import NON_NEGATIVE, UP_TO_INFINITY
from ..schedules import Every
from .agent_rows import time_since


def means_between(
    summary: pd.DataFrame,
    timeline: pd.DataFrame,
    weights: pd.DataFrame,
    start: float,
    stop: float | None,
    record_every: float | None,
    end: float,
) -> pd.DataFrame:
    """A row for each group: its wake-ups, its measures, its tracking error and its rates."""
    if record_every is None:
        raise ValueError("There is no timeline to take a stretch of. Give a record_every.")
    start = NON_NEGATIVE.number("start", start)
    stop = math.inf if stop is None else UP_TO_INFINITY.number("stop", stop)
    if not start < min(stop, end):
        raise ValueError(f"start must be before {min(stop, end):g}, but is {start:g}.")
    start = _edge("start", start, record_every)
    stop = _edge("stop", stop, record_every) if stop < end else math.inf
    within = ((timeline.time >= start) & (timeline.time < stop)).to_numpy()
    timeline, weights = timeline[within], weights[within]

    def total(values: pd.Series) -> pd.Series:
        sums, missing = values.groupby(timeline.group).sum(), values.isna().groupby(timeline.group)
        return sums.mask(missing.any()).reindex(summary.index, fill_value=0)

    def weighted_total(values: pd.Series, weight: pd.Series) -> pd.Series:
        return total((values * weight).where(weight > 0, 0.0))

    columns = {"wakeups": total(timeline.wakeups)}
    for name in summary:
        measure = name.removesuffix("_rate")
        if name in timeline and name != "wakeups":
            values = weights[name] if name in weights else timeline[name]
            weight = weights.get(f"{name}_weight", timeline.wakeups)
            if name not in weights:  # another group's measure of this name may not be optional
                weight = weight.fillna(timeline.wakeups)
            columns[name] = weighted_total(values, weight) / total(weight.fillna(0))
        elif name != measure and measure in timeline:
            spent = weighted_total(timeline[measure], timeline.wakeups)
            columns[name] = (spent / total(weights.lifetime)).where(summary[name].notna())
    return pd.DataFrame(columns)


def _edge(name: str, time: float, record_every: float) -> float:
    """The start of the interval that begins at a time, give or take a rounding."""
    grid = Every(record_every)
    number = grid.count_before(time * (1 - 1e-12))
    if not math.isclose(grid.time(number), time, rel_tol=1e-12):
        raise ValueError(
            f"{name} must be where an interval of the timeline begins, such as "
            f"{grid.time(number - 1):g} or {grid.time(number):g}, but is {time:.12g}. "
            f"record_every is {record_every:g}."
        )
    return grid.time(number)


def weights_of_format_1(
    tables: Mapping[str, pd.DataFrame], facts: Mapping[str, Any]
) -> pd.DataFrame:
    """Format 1 kept no weights. Its tracking error was the mean of the timeline's own."""
    timeline, agents = tables["timeline"], tables["agents"]
    weights = timeline[["time", "group"]].assign(lifetime=0.0)
    for name, rows in timeline.groupby("group"):
        own = agents[agents.group == name]
        edges = np.append(rows.time, facts["time"])
        births, deaths = np.sort(own.joined), np.sort(own.left.dropna())
        lived = time_since(births, np.ones(len(births)), edges)
        lived -= time_since(deaths, np.ones(len(deaths)), edges)
        weights.loc[rows.index, "lifetime"] = np.diff(lived)
    if "tracking_error" in timeline:
        weights["tracking_error"] = timeline.tracking_error
        weights["tracking_error_weight"] = timeline.tracking_error.notna().astype(float)
    return weights
