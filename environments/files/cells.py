"""A file's cells, as text. They are held by Arrow, with no Python object for each."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa

# How many rows are looked at to learn how a file is laid out.
SAMPLE = 500
# A comment's line starts with one of these marks, set apart.
COMMENT = re.compile(r"[#%]+( |$)")

_SAMPLE_CELLS = 30_000
_CALENDAR = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun"
_DATUM = re.compile(
    rf"(?=.*\d)(?![a-z]\d+$)(?:[-+−<.,:/'’()%$€£\s\d]|(?:{_CALENDAR})(?:[a-z]*(?:day|ary|ber)"
    r"|ch|il|e|y|ust|t)?|[ap]m|st|nd|rd|th|utc|gmt|[tzqmwe])++",
    re.IGNORECASE,
)
_ZONE = re.compile(r"(?<=:\d\d)( ?[AP]M)? [A-Z]{3,4}\b")


@lru_cache(maxsize=4096)  # a wide table repeats a few cells, such as 0 and 1
def is_datum(cell: str) -> bool:
    """Whether a cell looks like a number or a date, in any notation."""
    cell = cell if cell.isascii() else unicodedata.normalize("NFKC", cell)
    cell = _ZONE.sub("", cell) if ":" in cell else cell
    return _DATUM.fullmatch(cell.strip()) is not None


@dataclass(frozen=True)
class Cells:
    """Rows of cells, which may differ in width. Indexing picks rows, as of an array.

    Attributes:
        texts: Every cell, and last an empty one that stands for those that a short row lacks.
        starts, strides, widths: Cell j of row i is `texts[starts[i] + j * strides[i]]`, for j
            below `widths[i]`.
        lines: The line on which each row starts.
        separator: Empty for a spreadsheet.
        stored: Beside `texts`, what a spreadsheet stores as a number, and otherwise NaN.
        sheets: A spreadsheet's sheets, the one read first.
    """

    texts: pa.Array
    starts: np.ndarray
    strides: np.ndarray
    widths: np.ndarray
    lines: np.ndarray
    separator: str = ""
    stored: np.ndarray | None = None
    sheets: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | np.ndarray) -> Cells:
        return replace(
            self,
            starts=self.starts[rows],
            strides=self.strides[rows],
            widths=self.widths[rows],
            lines=self.lines[rows],
        )

    def text(self, columns: Sequence[int]) -> pa.Array:
        """The cells of these columns without their padding, row after row."""
        from pyarrow import compute

        return compute.utf8_trim_whitespace(self.texts.take(self._places(columns)))

    def stored_numbers(self, columns: Sequence[int]) -> np.ndarray | None:
        """Likewise what a spreadsheet stores as numbers, with NaN for its other cells."""
        return None if self.stored is None else self.stored[self._places(columns)]

    def rows(self) -> list[list[str]]:
        """The rows as lists, which suits only a few."""
        width = int(self.widths.max(initial=0))
        cells = self.text(range(width)).to_pylist()
        return [cells[i * width : i * width + own] for i, own in enumerate(self.widths)]

    def sample_size(self) -> int:
        """How many rows to look at: fewer where they are very wide."""
        return int(np.clip(_SAMPLE_CELLS // self.widths.max(initial=1), 30, SAMPLE))

    def filled_from(self, column: int) -> np.ndarray:
        """For each row, whether it has anything in this column or a later one."""
        from pyarrow import compute

        filled = np.zeros(len(self), bool)
        # Most rows settle it with one cell, and are not looked at again.
        undecided = self.widths > column
        while undecided.any():
            rows = slice(None) if undecided.all() else np.flatnonzero(undecided)
            texts = self.texts.take(self[rows]._places([column]))
            is_padding = np.asarray(compute.utf8_is_space(texts))
            filled[rows] = (compute.binary_length(texts).to_numpy() > 0) & ~is_padding
            column += 1
            undecided = ~filled & (self.widths > column)
        return filled

    def without_empty_rows(self) -> Cells:
        filled = self.filled_from(0)
        return self if filled.all() else self[filled]

    def _places(self, columns: Sequence[int]) -> np.ndarray:
        wanted = np.array(columns, self.starts.dtype)
        places = self.starts[:, None] + self.strides[:, None] * wanted
        places[wanted >= self.widths[:, None]] = len(self.texts) - 1
        return places.ravel()
