"""A series in a table whose times run across the header, as the World Bank's do."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np

from beliefsim.simulator.checks import brief, choices, counted

from .dates import are_dates, parse_dates
from .header import periods
from .numerals import BadCell
from .source import DataWarning, option
from .tables import Table, first_few, name_key

if TYPE_CHECKING:
    import pandas as pd

_MOST_NAMED = 30  # rows, in a message


def series_across(table: Table, value: str | None, dayfirst: bool | None) -> pd.Series:
    """The row that `value` names: by one of its labels, or by several set apart by semicolons."""
    import pandas as pd
    import pyarrow as pa

    across = periods(table.columns)
    names = list(across.values())
    try:
        times = parse_dates(pa.array(names), dayfirst) if are_dates(names) else np.array(names, int)
    except BadCell as bad:
        raise ValueError(f"{table.name}, in the header: {brief(names[bad.row])} {bad}") from None
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # on names that are alike
        columns = {i: table.text(i) for i in range(len(table.columns)) if i not in across}
    labels = pd.DataFrame(columns, table.lines).fillna("")
    line = _line_of(table.name, labels, value)
    values = table.matrix(list(across), line=line)[0]
    missing = [name for name, number in zip(names, values, strict=True) if np.isnan(number)]
    if len(missing) == len(names):
        raise ValueError(f"{table.name}, line {line}: the row has no values.")
    if missing:
        left_out = f"left out {counted(len(missing), 'column')} with no value on line {line}"
        table.warn(f"{left_out} ({first_few(missing)}).")
    name = value or next(filter(None, labels.loc[line]), "value")
    return pd.Series(values, pd.Index(times, name="time"), name=name).dropna().sort_index()


def _line_of(file: str, labels: pd.DataFrame, value: str | None) -> int:
    matches = labels
    if value is not None:
        keys = labels.map(name_key)
        parts = [value] if (keys == name_key(value)).any(axis=None) else value.split(";")
        matches = labels[np.all([(keys == name_key(p)).any(axis=1) for p in parts], axis=0)]
    if len(matches) == 1:
        return int(matches.index[0])
    if not len(matches):
        names = dict.fromkeys(_telling_labels(labels))
        raise ValueError(f"{file} has no row {value!r}. {choices(value, names)}")
    names = dict.fromkeys(_telling_labels(matches))
    if len(names) < 2:
        raise ValueError(
            f"In {file} the times run across, and no label tells lines "
            f"{first_few(list(matches.index))} apart. Keep only the row that you need."
        )
    shown = [repr(name if value is None else f"{value}; {name}") for name in names][:_MOST_NAMED]
    raise ValueError(
        f"In {file} the times run across, and {counted(len(matches), 'row')} may hold the values. "
        f"Name one with {option('value')}: {', '.join(shown)}"
        f"{', ...' if len(names) > _MOST_NAMED else '.'}"
    )


def _telling_labels(labels: pd.DataFrame) -> list[str]:
    """The first column that differs from row to row."""
    differing = labels.loc[:, labels.nunique() > 1] if len(labels) > 1 else labels
    return [label for label in differing.iloc[:, :1].to_numpy().ravel() if label]
