"""A series of values in time: from a file, and as the arrays that the models use."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.simulator.checks import as_floats, brief

if TYPE_CHECKING:
    import pandas as pd


def read_series(
    path: str | PathLike[str], time: str | None = None, value: str | None = None
) -> pd.Series:
    """The series in a file, sorted by time."""
    import pandas as pd

    table = pd.read_csv(path)
    times = table[time or table.columns[0]]
    if not pd.api.types.is_numeric_dtype(times):
        times = pd.to_datetime(times, format="mixed")
    values = table[value or table.columns[1]].astype(float)
    return values.set_axis(pd.Index(times)).dropna().sort_index(kind="stable")


def times_and_values(series: Any) -> tuple[np.ndarray, np.ndarray]:
    """A pandas Series, or a plain sequence at unit steps, as two float arrays sorted by time.

    Missing values are left out, and repeated times are kept. Time 0 is the first row left, and
    dates count in days. Raises TypeError unless the values are numbers and the times are numbers
    or dates, and ValueError if there is no value, or an infinite one.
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
    times = _elapsed(known.index)
    for what, numbers in (("time", times), ("value", values)):
        if not np.isfinite(numbers).all():
            at = int(np.argmin(np.isfinite(numbers)))
            raise ValueError(
                f"Every {what} of series must be finite, but it has {values[at]} at "
                f"{known.index[at]}. Drop that row."
            )
    order = np.argsort(times, kind="stable")
    return times[order], values[order]


def _elapsed(index: pd.Index) -> np.ndarray:
    """The time since the earliest entry, in days if the entries are dates or durations."""
    import pandas as pd

    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if index.inferred_type in ("date", "datetime"):
        index = pd.to_datetime(index, utc=True)
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        return ((index - index.min()) / pd.Timedelta(days=1)).to_numpy(float)
    if index.inferred_type not in ("integer", "floating", "mixed-integer-float"):
        raise TypeError(
            f"The index of series must be numbers or dates, but starts with {brief(index[0])}. "
            "Convert it with pandas.to_datetime, or read the file with read_series."
        )
    return (index - index.min()).to_numpy(float, na_value=np.nan)
