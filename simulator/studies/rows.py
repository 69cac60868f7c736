"""The rows that a sweep keeps of each run, as JSON text.

They take this one form in memory, between processes and on the disk, so a study is the same
however its runs reached it.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ..checks import brief
from ..saving.csv_files import as_text

if TYPE_CHECKING:
    import pandas as pd

#: The columns that a study adds to those of a measure.
RESERVED = ("replication", "replications", "seed")
ENDS = ("_low", "_high")


class Misuse(Exception):
    """Carries an error in the call of `sweep` itself, which would spoil every run."""


def encode(measured: Any) -> str:
    """What a `measure` returned, as its columns and the names of those that were its index."""
    table = _as_table(measured)
    index = [name for name in table.index.names if name is not None]
    columns = [table.index.get_level_values(name).tolist() for name in index if name not in table]
    columns += table.to_numpy(object).T.tolist()
    labels = [name for name in index if name not in table] + table.columns.tolist()
    names = ["_".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in labels]
    taken = {*RESERVED, *(name + end for name in names for end in ENDS)}
    for name in names:
        if name in taken:
            problem = f"A study needs the column name {name!r}, or measure returned it twice."
            raise Misuse(ValueError(f"{problem} Rename that column."))
        taken.add(name)
    rows = {"index": list(map(str, index)), "columns": dict(zip(names, columns, strict=True))}
    return json.dumps(rows, separators=(",", ":"), default=_cell)


def decode(runs: Iterable[str]) -> tuple["pd.DataFrame", list[int], list[str]]:
    """The runs' rows one under another, how many each run has, and the index's columns."""
    import pandas as pd

    columns: dict[str, list[Any]] = {}
    index: dict[str, None] = {}
    sizes, total = [], 0
    for text in runs:
        rows = json.loads(text)
        index |= dict.fromkeys(rows["index"])
        size = len(next(iter(rows["columns"].values()), ()))
        for name in rows["columns"]:
            if name not in columns:
                columns[name] = [None] * total
        for name, column in columns.items():
            column += rows["columns"].get(name) or [None] * size
        sizes.append(size)
        total += size
    return pd.DataFrame(columns), sizes, list(index)


def difference(stored: str, fresh: str, ignored: Sequence[str] = ()) -> str | None:
    """How two runs' rows differ by more than another machine's rounding would, if they do."""
    if stored == fresh:
        return None
    old, new = (
        decode([run])[0].drop(columns=list(ignored), errors="ignore") for run in (stored, fresh)
    )
    if list(old) != list(new):
        return f"the columns were {list(old)} and are now {list(new)}"
    if len(old) != len(new):
        return f"there were {len(old)} rows and are now {len(new)}"
    for name in old:
        a, b = old[name], new[name]
        same = ((a == b) | (a.isna() & b.isna())).to_numpy()
        if a.dtype.kind == b.dtype.kind == "f":
            scale = np.abs(a[np.isfinite(a)].to_numpy()).max(initial=0)
            same = same | np.isclose(a, b, rtol=0, atol=1e-9 * scale)
        if not same.all():
            row = int(same.argmin())
            return f"{name} was {a[row]} and is now {b[row]}"
    return None


def _as_table(measured: Any) -> "pd.DataFrame":
    import pandas as pd

    match measured:
        case pd.DataFrame():
            unnamed_labels = measured.index.names == [None] and measured.index.dtype.kind != "i"
            return measured.rename_axis("row") if unnamed_labels and len(measured) else measured
        case pd.Series() if measured.index.names == [None]:
            numbered = measured.index.dtype.kind in "iuf"
            return _as_table(measured.rename_axis("row") if numbered else measured.to_dict())
        case pd.Series():
            return measured.to_frame("value" if measured.name is None else measured.name)
        case Mapping():
            return pd.DataFrame(measured if any(map(np.ndim, measured.values())) else [measured])
        case Real() | np.bool_():
            return pd.DataFrame({"value": [measured]})
        case list() | tuple() if all(isinstance(row, Mapping) for row in measured):
            return pd.DataFrame(measured)
        case list() | tuple() | np.ndarray() if np.ndim(measured) == 1:
            return _as_table(pd.Series(measured))
    problem = f"measure must return a table, a dict or a number, but returned {brief(measured)}."
    raise Misuse(TypeError(problem))


def _cell(value: Any) -> Any:
    import pandas as pd

    if isinstance(value, np.floating):
        return float(value)
    if isinstance(value, np.integer | np.bool_) and not isinstance(value, np.timedelta64):
        return value.item()
    return None if value is pd.NA or value is pd.NaT else as_text(value)
