"""Numbers as people write them, with either decimal mark and with thousands set apart."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from .cells import SAMPLE, Cells

if TYPE_CHECKING:
    import pyarrow as pa

_NUMERAL = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_MISSING = {"", ".", "..", "...", "…", "-", "--", "–", "—", ":", "?", "na", "n/a", "n.a.", "<na>"}
_MISSING |= {"nan", "nat", "null", "none", "missing"}
_SPREADSHEET_ERROR = re.compile(r"#(n/a|nv|[a-z/0]+[!?])")


class BadCell(Exception):
    """A cell that can't be read. The table adds the file, the line, the column and the value."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


@lru_cache(maxsize=4096)
def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or holds one of the usual marks for a missing value."""
    cell = cell.lower()
    return cell in _MISSING or _SPREADSHEET_ERROR.fullmatch(cell) is not None


def null_if_missing(cells: pa.Array) -> pa.Array:
    """The cells, with null for the usual spellings of a missing value."""
    import pyarrow as pa
    from pyarrow import compute

    if (compute.binary_length(cells).to_numpy() > max(map(len, _MISSING))).all():
        return cells  # long numbers and dates are slow to look up, and none can be a mark
    spellings = [spell(mark) for mark in _MISSING for spell in (str, str.upper, str.title)]
    missing = compute.is_in(cells, pa.array([*spellings, "NaN", "NaT", "#N/A"]))
    return compute.if_else(missing, None, cells) if missing.true_count else cells


def read_numbers(
    cells: Cells, columns: Sequence[int], decimal: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """These columns as floats, row after row, and where they hold "<1", which is taken as 0.5.

    Missing values are NaN. Unless `decimal` is given, the cells show their decimal mark. If they
    don't, the file's separator and its other columns may. What a spreadsheet stores as a number
    has no mark to guess. Raises `BadCell` for what is no number, infinity included.
    """
    first = cells[: cells.sample_size()]
    others = _written(first, range(first.widths.max()))
    numbers, below_one = _parse(_written(cells, columns), decimal, cells.separator, others)
    stored = cells.stored_numbers(columns)
    return numbers if stored is None else np.where(np.isnan(stored), numbers, stored), below_one


def _written(cells: Cells, columns: Sequence[int]) -> pa.Array:
    """The text of these columns, but none for a spreadsheet's own numbers."""
    from pyarrow import compute

    text, stored = cells.text(columns), cells.stored_numbers(columns)
    return text if stored is None else compute.if_else(np.isnan(stored), text, "")


def _parse(
    cells: pa.Array, decimal: str | None, separator: str, others: pa.Array
) -> tuple[np.ndarray, np.ndarray]:
    import pyarrow as pa

    decimal = decimal or _shown_mark(_plain(cells[:SAMPLE]))
    decimal = decimal or _decimal_mark(_plain(cells), separator, others)
    given = null_if_missing(cells)
    numbers, below_one = None, np.zeros(0, int)
    if decimal == ".":
        with suppress(pa.ArrowInvalid):  # most columns need no tidying
            numbers = _floats(given)
    if numbers is None:
        numbers, below_one = _tidied_numbers(_plain(cells), decimal)

    doubtful = ~np.isfinite(numbers) & np.asarray(given.is_valid())
    for row in np.flatnonzero(doubtful).tolist():
        cell = cells[row].as_py()
        if np.isinf(numbers[row]):
            raise BadCell(row, "is not a finite number. Correct it, or leave the cell empty.")
        if not is_missing(cell):
            hint = f" with {decimal!r} as the decimal mark" if _other(decimal) in cell else ""
            raise BadCell(row, f"is not a number{hint}. Correct it, or leave the cell empty.")
    return numbers, below_one


def _floats(numerals: pa.Array) -> np.ndarray:
    return numerals.cast("float64").to_numpy(zero_copy_only=False, writable=True)


def _tidied_numbers(column: str, decimal: str) -> tuple[np.ndarray, np.ndarray]:
    """As `read_numbers`, of a cell to a line, but with NaN for whatever is no number."""
    import pyarrow as pa
    from pyarrow import compute

    thousands = ("," if decimal == "." else ".") + " '"
    if any(mark in column for mark in thousands):
        grouped = rf"(?m)^[-+]?[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+(?![^{decimal}%\n])"
        unmarked = str.maketrans("", "", thousands)
        column = re.sub(grouped, lambda match: match[0].translate(unmarked), column)
    if decimal == ",":
        # Swapped, so that a stray decimal point is refused.
        column = column.translate(str.maketrans(",.", ".,"))
    numerals = compute.split_pattern(pa.array([column]), "\n").flatten()
    below_one = np.asarray(compute.is_in(numerals, pa.array(["<1", "< 1", "<1%"])))
    percent = np.asarray(compute.ends_with(numerals, "%"))
    if percent.any():
        numerals = compute.replace_substring(numerals, "%", "", max_replacements=1)
    numbers = _floats(
        compute.if_else(compute.match_substring_regex(numerals, _NUMERAL), numerals, None)
    )
    numbers[below_one] = 0.5
    numbers[percent] /= 100
    return numbers, np.flatnonzero(below_one)


def _plain(cells: pa.Array) -> str:
    """A cell to a line, in plain characters and without currency signs."""
    import pyarrow as pa
    from pyarrow import compute

    def joined(cells: pa.Array) -> str:
        whole = pa.ListArray.from_arrays([0, len(cells)], cells)
        return compute.binary_join(whole, "\n")[0].as_py()

    column = joined(cells)
    if column.count("\n") >= len(cells):
        column = joined(compute.replace_substring(cells, "\n", "?"))
    if not column.isascii():
        column = unicodedata.normalize("NFKC", column)
    for fancy, plain in (("−", "-"), ("–", "-"), ("’", "'"), (" %", "%")):
        column = column.replace(fancy, plain)
    if any(sign in column for sign in "$€£¥"):
        column = re.sub(" ?[$€£¥] ?", "", column)
    return column


def _shown_mark(column: str) -> str | None:
    """The decimal mark, from the first number that can be read in only one way."""
    sure = re.search(
        r"(?m)^[-+]?(?![1-9]\d{0,2}[.,]\d{3}%?$)(?:"
        r"\d{1,3}(?P<thousands>[.,])\d{3}(?:(?P=thousands)\d{3})+"
        r"|(?:\d*|\d{1,3}(?:[., ']\d{3})+)(?P<decimal>[.,])\d+(?:[eE][-+]?\d+)?"
        r")%?$",
        column,
    )
    return sure and (sure["decimal"] or _other(sure["thousands"]))


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def _decimal_mark(column: str, separator: str, others: pa.Array) -> str:
    if "." not in column and "," not in column:
        return "."
    if mark := _shown_mark(column):
        return mark
    doubtful = re.search(r"(?m)^[-+]?\d{1,3}([.,])\d{3}%?$", column)
    if not doubtful:
        return "."
    mark, elsewhere = doubtful[1], _shown_mark(_plain(others))
    if mark == "." and elsewhere != "," and separator not in (";", "\t"):
        return "."
    # Decimals would not come in threes or not at all, as in 1.120, 963 and 813.
    if elsewhere != mark and len(set(re.findall(r"(?m)^-?[1-9]\d\d?$", column))) > 1:
        return _other(mark)
    # Between commas, "1,2" elsewhere is too often a list to be trusted as a number.
    if elsewhere and (mark, separator) != (".", ","):
        return elsewhere
    if (mark, separator) in ((".", "\t"), (",", ";")):
        return mark
    raise BadCell(
        column.count("\n", 0, doubtful.start()),
        f"may be {doubtful[0].replace(mark, '')} or a number with three decimals, and nothing in "
        "the file tells which. Give the decimal mark: decimal='.' or decimal=',' (--decimal on "
        "the command line).",
    )
