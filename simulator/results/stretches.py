"""The summary's means over a stretch of the timeline."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..checks import NON_NEGATIVE, UP_TO_INFINITY
from ..engine.measures import mean_of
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
    times = timeline["time"].to_numpy(float)
    within = (times >= start) & (times < stop)
    codes, names = pd.factorize(timeline["group"])
    groups = summary.index.get_indexer(names)[codes[within]]

    def column(table: pd.DataFrame, name: str) -> np.ndarray:
        return table[name].to_numpy(float)[within]

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(groups, values, len(summary))

    def ratio(values: np.ndarray, weight: np.ndarray, whole: np.ndarray) -> np.ndarray:
        return mean_of(total(np.where(weight > 0, values, 0.0) * weight), total(whole))

    wakeups = column(timeline, "wakeups")
    columns = {"wakeups": total(wakeups).astype(np.int64)}
    for name in summary:
        measure = name.removesuffix("_rate")
        if name in timeline and name != "wakeups":
            weight = wakeups
            if f"{name}_weight" in weights:
                # Another group's measure of this name may not be optional.
                otherwise = 0.0 if name in weights else wakeups
                weight = column(weights, f"{name}_weight")
                weight = np.where(np.isnan(weight), otherwise, weight)
            values = column(weights if name in weights else timeline, name)
            columns[name] = ratio(values, weight, weight)
        elif name != measure and measure in timeline:
            rates = ratio(column(timeline, measure), wakeups, column(weights, "lifetime"))
            columns[name] = np.where(summary[name].notna(), rates, math.nan)
    return pd.DataFrame(columns, summary.index)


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
