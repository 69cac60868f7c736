"""Dates as numbers, in a unit of time."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import brief, choices

from .files.series import time_index, times_and_values

if TYPE_CHECKING:
    import pandas as pd

#: A pandas Series indexed by time, or a plain sequence at unit steps.
Series = ArrayLike

_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_DAYS = {"second": 1 / 86_400, "minute": 1 / 1440, "hour": 1 / 24, "day": 1.0, "week": 7.0}
_DAYS |= {unit: months * 365.2425 / 12 for unit, months in _MONTHS.items()}
_SLIP = 3  # days by which a weekend and a holiday can move a month's first or last working day


def timed_rows(series: Series, unit: str | None) -> tuple[np.ndarray, np.ndarray]:
    """`times_and_values`, with dates counted in `unit` in place of days.

    Rows that all fall at one place in their months are whole months apart. Other dates count in
    months of the mean length, so that even spacing stays even.

    >>> import pandas as pd
    >>> series = pd.Series([5, 6, 7], pd.to_datetime(["2020-03-31", "2020-06-30", "2020-12-31"]))
    >>> timed_rows(series, "quarter")[0]
    array([0., 1., 3.])
    """
    import pandas as pd

    days, values = times_and_values(series)
    if unit is None:
        return days, values
    name = unit.lower().removesuffix("s") if isinstance(unit, str) else None
    if name not in _DAYS:
        raise ValueError(f"There is no unit {brief(unit)}. {choices(unit, _DAYS)}")
    index = time_index(series)
    if pd.api.types.is_any_real_numeric_dtype(index.infer_objects()):
        raise ValueError(
            f"unit={unit!r} says how to count dates, but this series' times are plain numbers, "
            "which are used as they are. Leave out unit."
        )
    in_months = name in _MONTHS and isinstance(index, pd.DatetimeIndex)
    if in_months and (months := _whole_months(index.sort_values())) is not None:
        return months / _MONTHS[name], values
    times = days / _DAYS[name]
    # Hours that went through days come back a rounding error off whole numbers.
    return np.where(abs(times - times.round()) <= 1e-14 * times, times.round(), times), values


def _whole_months(dates: "pd.DatetimeIndex") -> np.ndarray | None:
    """The months since the first date, if all are as far from their month's start, or its end."""
    months = np.asarray(12 * dates.year + dates.month, dtype=float)
    slip = min(np.ptp(dates.day), np.ptp(dates.days_in_month - dates.day))
    if slip > _SLIP or len(np.unique(months)) < dates.nunique():
        return None
    return months - months[0]
