"""Puts a sweep's runs together as tables, and tells the keys of a table from its measures."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .grids import Point
from .jobs import Failure, Task
from .measures import ENDS, RESERVED, decode
from .sheets import column_type

if TYPE_CHECKING:
    import pandas as pd


class Roles(NamedTuple):
    """The columns of `Study.runs` that name a point, that name a row of a run, and that measure."""

    parameters: list[str]
    keys: list[str]
    measures: list[str]


def tabulate(
    points: Sequence[Point], seeds: Sequence[int], outcomes: Mapping[Task, str | Failure]
) -> tuple["pd.DataFrame", "pd.DataFrame", Roles]:
    """The tables of runs and of failures, in the order of the grid, and the columns' roles."""
    import pandas as pd

    ordered = sorted(outcomes.items())
    done = {task: rows for task, rows in ordered if isinstance(rows, str)}
    failed = {task: why for task, why in ordered if isinstance(why, Failure)}
    rows, sizes, index = decode(done.values())
    kinds = {name: column_type(rows[name]) for name in rows if rows[name].dtype == object}
    blank = {name: "float64" for name in kinds if rows[name].isna().all()}
    rows = rows.astype({name: kind for name, kind in kinds.items() if kind != "text"} | blank)

    labels = pd.DataFrame([point.labels for point in points])
    labels = labels.astype({n: "boolean" for n in labels if column_type(labels[n]) == "boolean"})
    taken = {*RESERVED, *Failure._fields, *rows, *(name + end for name in rows for end in ENDS)}
    labels.columns = [f"{name}_parameter" if name in taken else name for name in labels]

    def lead(tasks: np.ndarray) -> "pd.DataFrame":
        table = labels.take(tasks[:, 0]).reset_index(drop=True)
        return table.assign(replication=tasks[:, 1], seed=pd.Series(seeds).to_numpy()[tasks[:, 1]])

    def numbers(tasks: Mapping[Task, object]) -> np.ndarray:
        return np.array([task[:2] for task in tasks], dtype=np.int64).reshape(-1, 2)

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
    keys = [n for n in rows if n in (*index, "time") or rows[n].dtype.kind not in "biuf"]
    if "agent" in rows:
        return keys
    point, replication = owners.T
    for name in [name for name in rows if name not in keys][:-1]:
        places = rows.groupby([point, replication, *keys], dropna=False).cumcount()
        if not places.any():
            break
        # A key has the same values in every replication, and a measure does not.
        if rows.groupby([point, places, *keys], dropna=False)[name].nunique().max() > 1:
            break
        keys.append(name)
    return keys
