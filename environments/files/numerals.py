"""Numbers as people write them, with either decimal mark and with thousands set apart."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

_MISSING = {"", ".", "..", "...", "…", "-", "--", "–", "—", ":", "?", "na", "n/a", "n.a.", "<na>"}
_MISSING |= {"nan", "nat", "null", "none", "missing"}
_SPREADSHEET_ERROR = re.compile(r"#(n/a|nv|[a-z/0]+[!?])")


class BadCell(Exception):
    """A cell that can't be read. The table adds the file, the line, the column and the value."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or holds one of the usual marks for a missing value."""
    cell = cell.lower()
    return cell in _MISSING or _SPREADSHEET_ERROR.fullmatch(cell) is not None


def parse_numbers(
    cells: Sequence[str], decimal: str | None, separator: str, others: Sequence[str]
) -> np.ndarray:
    """Cells as floats, NaN where missing. Raises `BadCell` for anything else, infinity included.

    Unless `decimal` is given, the column shows its decimal mark. If it doesn't, the file's
    `separator` and the cells of `others` columns may.
    """
    column = _plain(cells)
    decimal = decimal or _decimal_mark(column, separator, others)
    thousands = ("," if decimal == "." else ".") + " '"
    if any(mark in column for mark in thousands):
        grouped = rf"(?m)^[-+]?[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+(?![^{decimal}%\n])"
        unmarked = str.maketrans("", "", thousands)
        column = re.sub(grouped, lambda match: match[0].translate(unmarked), column)
    if decimal == ",":
        # Swapped, so that a stray decimal point is refused.
        column = column.translate(str.maketrans(",.", ".,"))
    numerals = column.split("\n") if cells else []

    try:
        numbers = np.fromiter(map(float, numerals), float, len(cells))
    except ValueError:
        numbers = np.fromiter(map(_number, numerals), float, len(cells))
    for row in np.flatnonzero(~np.isfinite(numbers)).tolist():
        if np.isinf(numbers[row]):
            raise BadCell(row, "is not a finite number. Correct it, or leave the cell empty.")
        if not is_missing(cells[row]):
            hint = f" with {decimal!r} as the decimal mark" if "," in numerals[row] else ""
            raise BadCell(row, f"is not a number{hint}. Correct it, or leave the cell empty.")
    return numbers


def _number(numeral: str) -> float:
    try:
        return float(numeral[:-1]) / 100 if numeral.endswith("%") else float(numeral)
    except ValueError:
        return np.nan


def _plain(cells: Sequence[str]) -> str:
    """A cell to a line, in plain characters and without currency signs."""
    column = unicodedata.normalize("NFKC", "\n".join(cells))
    if column.count("\n") >= len(cells):
        column = "\n".join(cell.replace("\n", "?") for cell in cells)
    # Python would read 1_000 as a number, and NFKC has no view on the others.
    for fancy, plain in (("−", "-"), ("–", "-"), ("’", "'"), ("_", "?"), (" %", "%")):
        column = column.replace(fancy, plain)
    if any(sign in column for sign in "$€£¥"):
        column = re.sub(" ?[$€£¥] ?", "", column)
    return column


def shown_mark(column: str) -> str | None:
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


def _decimal_mark(column: str, separator: str, others: Sequence[str]) -> str:
    if "." not in column and "," not in column:
        return "."
    if mark := shown_mark(column):
        return mark
    doubtful = re.search(r"(?m)^[-+]?\d{1,3}([.,])\d{3}%?$", column)
    if not doubtful:
        return "."
    mark, elsewhere = doubtful[1], shown_mark(_plain(others))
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
