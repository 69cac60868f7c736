"""How results and studies show in a notebook and on a terminal."""

import math
import shutil
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_ROWS = 30


def as_html(heading: str, table: "pd.DataFrame", note: str) -> str:
    """A table between a heading and a note. Its text is neither markup nor mathematics."""
    body = table.to_html(index=False, max_rows=_ROWS, float_format=_number, na_rep="", border=0)
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>{escape(heading)}</strong></p>"
        f'<div style="overflow-x: auto">{body}</div>'
        f"<p><small>{escape(note)}</small></p></div>"
    )


def as_text(table: "pd.DataFrame") -> str:
    width = shutil.get_terminal_size().columns
    return table.to_string(max_rows=_ROWS, float_format=_number, line_width=width)


def with_intervals(summary: "pd.DataFrame", measures: Sequence[str]) -> "pd.DataFrame":
    """A study's summary with each measure and its interval in one cell, as far as it is shown."""
    table = summary.drop(columns=[name + end for name in measures for end in ("_low", "_high")])
    shown = summary.index[:_ROWS].union(summary.index[-_ROWS:])
    cells = summary.loc[shown]
    for name in measures:
        table[name] = cells[name].combine(cells[f"{name}_high"], _estimate)
    return table


def _estimate(mean: float, high: float) -> str:
    """The mean and the interval's half-width, to two digits of the latter."""
    half = high - mean
    if not 1e-9 * abs(mean) < half < math.inf:
        return "" if math.isnan(mean) else _number(mean)
    places = max(0, 1 - math.floor(math.log10(half)))
    return f"{mean:,.{places}f}\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}{half:,.{places}f}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
