"""Puts a sweep's runs together as tables, and tells the keys of a table from its measures."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..saving.csv_files import column_type
from .jobs import Failure, Run
from .points import Point
from .rows import ENDS, RESERVED, decode

if TYPE_CHECKING:
    import pandas as pd


class Roles(NamedTuple):
    """The columns of `Study.runs` that name a point, that name a row of a run, and that measure."""

    parameters: list[str]
    keys: list[str]
    measures: list[str]


def tabulate(
    points: Sequence[Point], seeds: Sequence[int], outcomes: Mapping[Run, str | Failure]
) -> tuple["pd.DataFrame", "pd.DataFrame", Roles]:
    """The tables of runs and of failures, in the order of the grid, and the columns' roles."""
    import pandas as pd

    ordered = sorted(outcomes.items())
    done = {run: rows for run, rows in ordered if isinstance(rows, str)}
    failed = {run: why for run, why in ordered if isinstance(why, Failure)}
    rows, sizes, index = decode(done.values())
    for name in rows.columns[rows.dtypes == np.dtype(object)]:
        kind = "float64" if rows[name].isna().all() else column_type(rows[name])
        text = kind == "text"
        rows[name] = rows[name].map(str, na_action="ignore") if text else rows[name].astype(kind)

    labels = pd.DataFrame([point.labels for point in points])
    labels = labels.astype({n: "boolean" for n in labels if column_type(labels[n]) == "boolean"})
    taken = {*RESERVED, *Failure._fields, *rows, *(name + end for name in rows for end in ENDS)}
    labels.columns = [f"{name}_parameter" if name in taken else name for name in labels]

    def lead(runs: np.ndarray) -> "pd.DataFrame":
        table = labels.take(runs[:, 0]).reset_index(drop=True)
        return table.assign(replication=runs[:, 1], seed=pd.Series(seeds).to_numpy()[runs[:, 1]])

    def numbers(runs: Mapping[Run, object]) -> np.ndarray:
        return np.array([run[:2] for run in runs], dtype=np.int64).reshape(-1, 2)

    owners = numbers(done).repeat(sizes, axis=0)
    keys = _keys(rows, index, owners)
    measures = [name for name in rows if name not in keys and name != "agent"]
    runs = pd.concat([lead(owners), rows], axis=1)
    reasons = pd.DataFrame(list(failed.values()), columns=list(Failure._fields))
    failures = pd.concat([lead(numbers(failed)), reasons], axis=1)
    return runs, failures, Roles(list(labels), keys, measures)


def _keys(rows: "pd.DataFrame", index: list[str], owners: np.ndarray) -> list[str]:
    """The index, the text and `time`; then leading numbers, such as a lag, while rows need them.

    `owners` has each row's point and replication.
    """
    point, replication = owners.T
    keys = [name for name in rows if name in index or rows[name].dtype.kind not in "biuf"]

    def places() -> "pd.Series":
        """Each row's number among those of its run that the keys so far do not tell apart."""
        return rows.groupby([point, replication, *keys], dropna=False).cumcount()

    def is_fixed(name: str) -> bool:
        """Whether it has the same values in every replication, as a key does."""
        return rows.groupby([point, places(), *keys], dropna=False)[name].nunique().max() <= 1

    # One time for each run, which varies, is a measure: the time of a first purchase, say.
    if "time" in rows and "time" not in keys and (places().any() or is_fixed("time")):
        keys.append("time")
    for name in [name for name in rows if name not in keys][:-1]:
        if "agent" in rows or not places().any() or not is_fixed(name):
            break
        keys.append(name)
    return [name for name in rows if name in keys]
