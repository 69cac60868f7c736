"""The cells of a text file or a spreadsheet, as rows of text."""

import csv
import io
import re
import unicodedata
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from beliefsim.simulator.checks import choices

Row = Sequence[str]

LARGEST_FILE = 500_000_000
SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# How many rows are looked at to learn how a file is laid out.
SAMPLE = 500
# How many characters are split at each end of a long text.
_END = 100_000

_CALENDAR = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun"
_DATUM = re.compile(
    rf"(?=.*\d)(?![a-z]\d+$)(?:[-+−.,:/'’()%$€£\s\d]|(?:{_CALENDAR})(?:[a-z]*(?:day|ary|ber)"
    r"|ch|il|e|y|ust|t)?|[ap]m|st|nd|rd|th|utc|gmt|[tzqmwe])++",
    re.IGNORECASE,
)


def is_datum(cell: str) -> bool:
    """Whether a cell looks like a number or a date, in any notation."""
    return _DATUM.fullmatch(cell.strip()) is not None


@dataclass(frozen=True)
class Cells:
    """Rows that are not empty, and the line on which each starts.

    A spreadsheet has no `separator`, and `sheets` lists all that it has, the one read first.
    A long text is abridged to the rows at its two ends, and then kept whole in `text`;
    `verbatim` is the file, if its bytes are just that text.
    """

    rows: list[Row]
    lines: np.ndarray
    separator: str = ""
    sheets: Sequence[str] = ()
    text: str = ""
    verbatim: Path | None = None


def read_cells(path: Path, sheet: str | None, decimal: str | None) -> Cells:
    """The cells of a file. Raises ValueError if it is neither text nor a spreadsheet."""
    if not (size := path.stat().st_size) and path.is_file():
        raise ValueError(f"{path.name} is empty.")
    if size > LARGEST_FILE:
        raise ValueError(
            f"{path.name} has {size / 1e6:,.0f} MB, and the limit is {LARGEST_FILE / 1e6:.0f} MB. "
            "Save only the columns and rows that you need."
        )
    if path.suffix.lower() in SPREADSHEETS:
        return _spreadsheet(path, sheet)
    if sheet is not None:
        raise ValueError(f"{path.name} is not a spreadsheet, so it has no sheet {sheet!r}.")
    try:
        return _delimited(path, decimal)
    except csv.Error as error:
        raise _unsplit(path.name, error) from None


def _filled(rows: list[Row], lines: np.ndarray) -> tuple[list[Row], np.ndarray]:
    filled = np.fromiter(map(bool, map(str.strip, map("".join, rows))), bool, len(rows))
    if filled.all():
        return rows, lines
    return [row for row, keep in zip(rows, filled, strict=True) if keep], lines[filled]


def _delimited(path: Path, decimal: str | None) -> Cells:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if re.search("[\x01-\x08]", text[:1000]):
        raise ValueError(
            f"{path.name} is not a text file. Save it as CSV or, if it is a spreadsheet, "
            f"end its name with one of {', '.join(SPREADSHEETS)}."
        )
    # Fixed-width exports pad with NULs, and macOS stores accents apart from their letters.
    text = unicodedata.normalize("NFC", text.replace("\0", ""))
    head = text[: text.find("\n", _END) + 1] or text
    lines = io.StringIO(head, newline=None)
    separator = _separator(path, list(islice(filter(str.strip, lines), SAMPLE)), decimal)
    if len(text) < 10 * _END or head.count("\n") < 2 * SAMPLE or "\r" in head.replace("\r\n", ""):
        return split_text(path.name, text, separator)
    tail = text[text.find("\n", len(text) - _END) + 1 :]
    if any(line.count('"') % 2 for line in (head + tail).split("\n")):
        return split_text(path.name, text, separator)
    first, last = (split_text(path.name, end, separator) for end in (head, tail))
    numbers = np.concatenate([first.lines, last.lines + text.count("\n") - tail.count("\n")])
    verbatim = path if text.isascii() and len(text) == path.stat().st_size else None
    return Cells(first.rows + last.rows, numbers, separator, text=text, verbatim=verbatim)


def split_text(name: str, text: str, separator: str) -> Cells:
    """All the cells of a text. Raises ValueError at a quote that is not closed."""
    stream = io.StringIO(text, newline=None)
    reader = _split(stream, separator)
    try:
        # The garbage collector soon stops watching tuples of strings, but never lists.
        rows: list[Row] = list(map(tuple, reader))
        heights = np.ones(len(rows), int)
        if reader.line_num > len(rows):
            heights += ["".join(row).count("\n") for row in rows]
            # A stray quote also makes a cell of many lines, by swallowing the rows below it.
            stream.seek(0)
            deque(_split(stream, separator, strict=True), maxlen=0)
    except csv.Error as error:
        raise _unsplit(name, error) from None
    return Cells(*_filled(rows, np.cumsum(heights) - heights + 1), separator)


def _unsplit(name: str, error: csv.Error) -> ValueError:
    return ValueError(
        f"{name} can't be split into cells ({error}). Look for a quote that is not closed."
    )


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(path: Path, lines: list[str], decimal: str | None) -> str:
    """The character that frees the most numbers and dates, and then splits the most rows alike."""

    def merit(separator: str) -> tuple[int, int]:
        rows = [row for row in _split(lines, separator) if len(row) > 1]
        alike = max(Counter(map(len, rows)).values(), default=0)
        if 4 * alike <= len(lines):
            return 0, 0
        return sum(len(cell) for row in rows for cell in row if is_datum(cell)), alike

    merits = {separator: merit(separator) for separator in "\t;,|"}
    best = max(merits, key=lambda separator: merits[separator])
    if not any(merits[best]):
        return " " if any(merit(" ")) else best

    # Under a single name, "12,5" may be one number.
    numbers = [re.fullmatch(r"\s*-?\d+(,\d+)?\s*", line) for line in lines[1:]]
    if best == "," and numbers and all(numbers) and not re.search("[,#]", lines[0]):
        if decimal == "," or not all("," in line for line in lines[1:]):
            return ";"
        raise ValueError(
            f"{path.name} has one column name, but rows like {lines[1].strip()!r}. Name both "
            "columns or, if each row is one number, give decimal=',' (--decimal , on the "
            "command line)."
        )
    return best


def _spreadsheet(path: Path, sheet: str | None) -> Cells:
    from python_calamine import CalamineError, CalamineWorkbook

    can_merge = path.suffix.lower() != ".ods"
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            if sheet is not None:
                names = [name for name in names if name.strip().lower() == sheet.strip().lower()]
            if not names:
                raise ValueError(
                    f"{path.name} has no sheet {sheet!r}. {choices(sheet, book.sheet_names)}"
                )
            sheets = [book.get_sheet_by_name(name, load_merged_cells=can_merge) for name in names]
            # A cover sheet often comes before the data.
            sheets.sort(key=lambda sheet: -sheet.height * sheet.width)
            values = sheets[0].to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(
            f"{path.name} can't be opened as a spreadsheet ({error}). Save it again as xlsx or CSV."
        ) from None
    # A name merged down several rows, such as a subject's, belongs to each of them.
    for (top, left), (bottom, _) in sheets[0].merged_cell_ranges if can_merge else ():
        for row in values[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = values[top][left]
    rows: list[Row] = [tuple(map(_as_text, row)) for row in values]
    used = [sheet.name for sheet in sheets if sheet.height]
    return Cells(*_filled(rows, np.arange(1, len(rows) + 1)), sheets=used)


def _as_text(value: object) -> str:
    if isinstance(value, float):
        # A spreadsheet holds the name 7 as 7.0.
        return repr(value).removesuffix(".0")
    return unicodedata.normalize("NFC", str(value))
