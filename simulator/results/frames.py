"""Puts the groups' snapshots together as pandas tables."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine.routine import Columns
from ..kernels.collector import collector_paused
from .agent_rows import stacked
from .snapshot import Snapshot

if TYPE_CHECKING:
    import pandas as pd

# What a table has when no group has anything to put in it.
_LEAST = {
    "timeline": ("time", "group", "wakeups"),
    "agents": ("group", "agent", "joined", "left", "wakeups"),
    "trace": ("time", "group", "agent"),
    "weights": ("time", "group", "lifetime"),
    "decisions": ("group", "agent", "time"),
}


def table_makers(
    snapshots: Sequence[Snapshot], records: list[dict[str, Any]]
) -> dict[str, Callable[[], "pd.DataFrame"]]:
    """For each table of `Results`, a function that builds it."""
    makers = {name: partial(_table, snapshots, name) for name in _LEAST}
    return {
        "summary": partial(_summary, snapshots),
        **makers,
        "records": partial(_records, records),
    }


def _summary(snapshots: Sequence[Snapshot]) -> "pd.DataFrame":
    rows = [snapshot.summary() for snapshot in snapshots]
    names = dict.fromkeys(["n", "wakeups", *(name for row in rows for name in row)])
    columns = {name: np.array([row.get(name, np.nan) for row in rows]) for name in names}
    groups = _labels(tuple(snapshot.name for snapshot in snapshots))
    return _frame(columns, groups.copy("group", deep=True), copy=False)


def _table(snapshots: Sequence[Snapshot], name: str) -> "pd.DataFrame":
    import pandas as pd

    parts: list[Columns] = []
    for number, snapshot in enumerate(snapshots):
        if (part := snapshot.table(name)) is not None:
            parts.append({"group": np.full(len(next(iter(part.values()))), number), **part})
    if not parts:
        return pd.DataFrame(columns=list(_LEAST[name]))
    columns = stacked(parts)
    if name == "trace" and len(parts) > 1:
        order = np.argsort(columns["time"], kind="stable")
        columns = {key: values[order] for key, values in columns.items()}
    columns["group"] = _labels(tuple(each.name for each in snapshots)).take(columns["group"])
    lead = _LEAST[name][:2]
    # With several parts, stacking has already copied the columns.
    table = _frame({key: columns[key] for key in lead} | columns, None, copy=len(parts) == 1)
    dtypes = {key: kind for each in snapshots for key, kind in each.dtypes.get(name, {}).items()}
    return table.astype(dtypes) if dtypes else table


def _frame(columns: Columns, index: "pd.Index | None", copy: bool) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(dict(enumerate(columns.values())), index, copy=copy)
    frame.columns = _labels(tuple(columns)).copy(deep=True)
    return frame


@lru_cache(maxsize=32)
def _labels(names: tuple[str, ...]) -> "pd.Index":
    """Making an index of text takes much longer than copying one, and a sweep needs many alike."""
    with collector_paused():  # this is where a script first needs pandas
        import pandas as pd

    return pd.Index(list(names))


def _records(rows: list[dict[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["time"])
