"""A series of values in time: from a file, and as the arrays that the models use."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.simulator.checks import WHOLE, as_floats, brief

from .header import periods
from .source import option
from .tables import Column, Table, read_table
from .wide import series_across

if TYPE_CHECKING:
    import pandas as pd


_CALENDAR_NAMES = ("date", "datetime", "timestamp", "ds", "year")
_OTHER_NAMES = ("quarter", "month", "week", "day", "days", "time", "t", "period", "step")


def read_series(
    path: str | PathLike[str],
    time: Column | None = None,
    value: Column | None = None,
    **options: Any,
) -> pd.Series:
    """The series in a file, sorted by time, without the rows that miss a time or a value.

    Dates give a `DatetimeIndex`; years stay numbers. The time is by default the column of dates,
    or the one with a name like "year", or else the first. The value is the one other column of
    numbers. A lone column counts its rows from 0. Where years or dates run across the header,
    `value` names a row. `options` are those of `read_table`.

    Raises ValueError, naming the line or listing the columns, where the file can't be read in
    exactly one way. Rows left out are counted in a `DataWarning`.

    >>> with open("nile.csv", "w") as file:
    ...     print("year,flow", "1872,1160", "1871,1120", sep="\\n", file=file)
    >>> read_series("nile.csv").to_dict()
    {1871: 1120.0, 1872: 1160.0}
    """
    import pandas as pd

    table = read_table(path, **options)
    if time is None and not isinstance(value, int) and _runs_across(table, value):
        return series_across(table, value, options.get("dayfirst"))
    given = [table.find(column) for column in (time, value) if isinstance(column, str)]
    unused = [i for i, name in enumerate(table.columns) if name not in given]
    unused = [i for i in unused if i not in (time, value) and not _counts_rows(table, i)]

    rivals: list[int] = []
    if time is None and len(table.columns) > 1:
        time, *rivals = _time_columns(table, unused)
        unused.remove(time)
    if value is None:
        value = _value_column(table, unused)
    times = _steps(table) if time is None else table.times(time)
    values = table.numbers(value)
    rows = table.complete(time=times, value=values)

    rival = next((table.columns[i] for i in rivals if i != value), None)
    if rival and rows.time.duplicated().any():
        raise ValueError(
            f"{table.name} may have its times in {times.name!r}, which repeats, or in "
            f"{rival!r}. Join them in one column, or name one with {option('time')}."
        )
    index = pd.Index(rows.time, name=times.name)
    if index.dtype.kind == "f" and WHOLE.holds(index).all():
        index = index.astype(int)
    return pd.Series(rows.value.to_numpy(), index, name=values.name).sort_index(kind="stable")


def _runs_across(table: Table, value: str | None) -> bool:
    """Whether the header holds the times, and no column does."""
    across = periods(table.columns)
    if not across or (value is not None and value in table):
        return False
    labels = [i for i in range(len(table.columns)) if i not in across]
    return not _named_times(table) and not any(map(table.is_dates, labels))


def _steps(table: Table) -> pd.Series:
    """0, 1, 2, … by line, since an empty line of a lone column is a missing value."""
    import pandas as pd

    spacing = int(np.gcd.reduce(np.diff(table.lines))) or 1
    lines = np.arange(table.lines[0], table.lines[-1] + 1, spacing)
    return pd.Series(np.arange(len(lines)), lines)


def _counts_rows(table: Table, i: int) -> bool:
    """Whether this is the unnamed column of row numbers that R and pandas write first."""
    if i or len(table.columns) < 3 or not table.has_header or table.columns[0] != "column 1":
        return False
    return table.text(0).iloc[0] in ("0", "1")


def _named_times(table: Table) -> list[int]:
    names: tuple[str, ...] = _CALENDAR_NAMES + _OTHER_NAMES
    # The second of two columns may be a temperature T, or a response time.
    if len(table.columns) == 2 and not _only_second_rises(table):
        names = _CALENDAR_NAMES
    return [table.columns.index(table.find(name)) for name in names if name in table]


def _only_second_rises(table: Table) -> bool:
    if not any(name in table for name in _OTHER_NAMES):
        return False
    if any(table.is_text(i) or table.is_dates(i) for i in (0, 1)):
        return False
    first, second = (table.numbers(i).dropna().is_monotonic_increasing for i in (0, 1))
    return second and not first


def _time_columns(table: Table, unused: list[int]) -> list[int]:
    """The columns that may be the time, the likeliest first."""
    likely = [i for i in unused if table.is_dates(i)] + _named_times(table)
    likely = [i for i in dict.fromkeys(likely) if i in unused]
    if not likely and len(table.columns) == 2 and unused:
        return unused[:1]
    # Words come last, to be refused by name if there is nothing else.
    likely = sorted(likely or unused, key=table.is_text)[: len(likely) or 1]
    if not likely:
        raise ValueError(f"{table.name} has no column of times. Name it with {option('time')}.")
    return likely


def _value_column(table: Table, unused: list[int]) -> int:
    numeric = [i for i in unused if not table.is_text(i) and not table.is_dates(i)]
    if len(table.columns) == 1 and (
        table.is_dates(0) or any(name in table for name in _CALENDAR_NAMES)
    ):
        unused = numeric = []
    if len(found := numeric or unused) == 1:
        return found[0]
    if not found:
        raise ValueError(f"{table.name} has times, but no column of values.")
    raise ValueError(
        f"{table.name} has several columns that may hold the values: "
        f"{', '.join(table.columns[i] for i in found)}. Name one with {option('value')}."
    )


def times_and_values(series: Any) -> tuple[np.ndarray, np.ndarray]:
    """A pandas Series, or a plain sequence at unit steps, as two float arrays sorted by time.

    Missing values are left out, and repeated times are kept. Time 0 is the first row left, and
    dates count in days. Raises TypeError unless the values are numbers and the times are numbers
    or dates, and ValueError if there is no value, or an infinite one.

    >>> times_and_values([5, np.nan, 7])
    (array([0., 2.]), array([5., 7.]))
    """
    import pandas as pd

    if isinstance(series, str | PathLike):
        raise TypeError(f"series must hold numbers, but is {brief(series)}. Use read_series(path).")
    if np.ndim(series) != 1:
        raise TypeError(
            f"series must be one column of values, but has shape {np.shape(series)}. "
            "Give a pandas Series indexed by time, or a list of numbers."
        )
    known = pd.Series(series).dropna()
    if known.empty:
        raise ValueError("series has no values.")
    values = as_floats("series", known.to_numpy())
    times = _elapsed(time_index(known))
    for what, numbers in (("time", times), ("value", values)):
        if not np.isfinite(numbers).all():
            at = int(np.argmin(np.isfinite(numbers)))
            raise ValueError(
                f"Every {what} of series must be finite, but it has {values[at]} at "
                f"{known.index[at]}. Drop that row."
            )
    order = np.argsort(times, kind="stable")
    return times[order], values[order]


def time_index(series: Any) -> pd.Index:
    """The times of the rows that have a value, with any kind of date as pandas' own."""
    import pandas as pd

    index = pd.Series(series).dropna().index
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    return pd.to_datetime(index, utc=True) if index.inferred_type in ("date", "datetime") else index


def _elapsed(index: pd.Index) -> np.ndarray:
    """The time since the earliest entry, in days if the entries are dates or durations."""
    import pandas as pd

    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        return ((index - index.min()) / pd.Timedelta(days=1)).to_numpy(float)
    if index.inferred_type not in ("integer", "floating", "mixed-integer-float"):
        raise TypeError(
            f"The index of series must be numbers or dates, but starts with {brief(index[0])}. "
            "Convert it with pandas.to_datetime, or read the file with read_series."
        )
    return (index - index.min()).to_numpy(float, na_value=np.nan)
