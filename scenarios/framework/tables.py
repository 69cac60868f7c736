"""Tables as text, for a terminal and a page."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

#: The tables of means by group, of which only a scenario's `headline` is shown.
MEANS = ("summary", "intervals")

_HEADINGS: dict[str, str | None] = {
    "n": "Agents",
    "wakeups": "Wake-ups",
    "replications": None,
    "variance": "Believed variance",
    "spending_rate": "Spending per unit of time",
    "never_bought": "Never bought, %",
    "rt": "Response time",
    "se": "Standard error",
    "p_value": "p-value",
    "aic": "AIC",
    "delta_aic": "AIC above the best",
    "half_life": "Half-life",
}


def heading(column: str, headings: Mapping[str, str | None] | None = None) -> str | None:
    """What a page calls a column, or None if it leaves it out."""
    words = column.removesuffix("_parameter").replace("_", " ")
    return {**_HEADINGS, **(headings or {})}.get(column, words[:1].upper() + words[1:])


def readable(table: "pd.DataFrame") -> "pd.DataFrame":
    """The table as text, with a named index as a column and each interval beside its mean."""
    table = table.reset_index() if table.index.name else table
    text = table.astype(object).map(_cell)
    for name in table.select_dtypes(float):
        # A setting such as 0.25 or 4 is exact, and 0.250 would pass for a measurement.
        short = (math.isclose(x, float(f"{x:.4g}")) and abs(x) < 1e4 for x in table[name].dropna())
        if f"{name}_low" not in table and all(short):
            text[name] = ["" if math.isnan(x) else f"{x:z.4g}" for x in table[name]]
    for name in table.columns:
        low, high = f"{name}_low", f"{name}_high"
        if low in text and high in text and len(text):
            wide = (table[high] - table[low]) > 1e-9 * table[name].abs()
            wide &= text[low] != text[high]
            text[name] += (" [" + text[low] + ", " + text[high] + "]").where(wide, "")
            text = text.drop(columns=[low, high])
    return text


def in_blocks(
    text: "pd.DataFrame", shown: Sequence[str], widths: Mapping[str, int], room: int
) -> list["pd.DataFrame"]:
    """A wide table as several that fit the `room`, each with the columns that name a row.

    Those are the columns up to `group`, or else the first. Of the others, it keeps those that are
    `shown`, or all, unless they are empty.
    """
    columns = list(text.columns)
    keys = columns[: columns.index("group") + 1 if "group" in columns else 1]
    others = [n for n in shown or columns if n in text and n not in keys and any(text[n])]
    room -= sum(widths[name] for name in keys)
    blocks: list[list[str]] = [[]]
    for name in others:
        if blocks[-1] and sum(widths[each] for each in (*blocks[-1], name)) > room:
            blocks.append([])
        blocks[-1].append(name)
    return [text[keys + block] for block in blocks]


def _cell(value: object) -> str:
    import numpy as np
    import pandas as pd

    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, Real):
        return "" if value is None or value is pd.NA or value is pd.NaT else str(value)
    if math.isnan(value):
        return ""
    number = float(value)
    if isinstance(value, Integral) or 1000 <= abs(number) < 1e12:
        return f"{number:{',' if abs(number) >= 10_000 else ''}.0f}"
    return f"{number:.1f}" if 100 <= abs(number) < 1000 else f"{number:z#.3g}" if number else "0"
