"""The body of a long, tidy file, converted by pandas without a Python object for each cell."""

from __future__ import annotations

import io
import re
from typing import TYPE_CHECKING

import numpy as np

from .cells import SAMPLE, Cells
from .header import Layout
from .numerals import is_missing, shown_mark

if TYPE_CHECKING:
    import pandas as pd

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?Z?")


def read_bulk(cells: Cells, layout: Layout, decimal: str | None) -> pd.DataFrame | None:
    """The rows of abridged `cells`, indexed by line, or None if any needs a closer look.

    A column is of floats or dates where the rows at hand leave no doubt, and otherwise of text.
    """
    import pandas as pd

    rows = cells.rows[layout.start :: len(cells.rows) // SAMPLE + 1]
    if layout.stop < len(cells.rows) or not rows or cells.separator == " ":
        return None
    width = len(rows[0])
    if layout.header is not None and width > len(cells.rows[layout.header]):
        return None
    samples = [
        [row[i] for row in rows if i < len(row) and not is_missing(row[i])] for i in range(width)
    ]
    shown = [decimal or shown_mark("\n".join(sample)) for sample in samples]
    mark = next(filter(None, shown), ".")
    numeral = re.compile(rf"-?\d+([{mark}]\d+)?([eE][-+]?\d+)?")
    dates = [i for i, s in enumerate(samples) if s and all(map(_ISO_DATE.fullmatch, s))]
    numbers = [i for i, s in enumerate(samples) if s and all(map(numeral.fullmatch, s))]
    is_plain = (cells.separator, mark) == (",", ".")
    numbers = [i for i in numbers if is_plain or shown[i] or mark not in "".join(samples[i])]
    missing = ["", "NA", "NaN", *{cell for row in rows for cell in row if is_missing(cell)}]

    lines = np.arange(cells.lines[layout.start], cells.lines[-1] + 1)
    try:
        frame = pd.read_csv(
            cells.verbatim or io.BytesIO(cells.text.encode()),
            compression=None,
            sep=cells.separator,
            skiprows=int(lines[0]) - 1,
            header=None,
            skipinitialspace=f"{cells.separator} " in cells.text[:100_000],
            decimal=mark,
            dtype={i: float if i in numbers else object for i in range(width) if i not in dates},
            parse_dates=dates,
            date_format="ISO8601",
            keep_default_na=False,
            na_values={i: missing if i in dates + numbers else [""] for i in range(width)},
        )
    except ValueError:
        return None

    def is_sound(i: int) -> object:
        """Whether all is finite, and no decimal mark has turned up that may be a thousands mark."""
        values = frame[i].to_numpy()
        return not np.isinf(values).any() and (is_plain or shown[i] or not np.any(values % 1 > 0))

    # Empty rows, and cells of several lines, would put the line numbers out.
    if frame.shape != (len(lines), width) or frame[frame[0].isna()].isna().all(axis=1).any():
        return None
    if any(frame[i].dtype.kind != "M" for i in dates) or not all(map(is_sound, numbers)):
        return None
    return frame.set_axis(lines)
