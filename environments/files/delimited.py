"""Splits a text file into cells, and finds the separator by which to split it."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .cells import COMMENT, SAMPLE, Cells, is_datum
from .spreadsheets import SPREADSHEETS

if TYPE_CHECKING:
    import pyarrow as pa
    from pyarrow.csv import InvalidRow

_HEAD = 100_000  # characters in which the separator is sought


def read_text(path: Path) -> str:
    """A file's text. Raises ValueError if it is not text."""
    from bs4 import UnicodeDammit

    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if re.search("[\x01-\x08]", text[:1000]):
        raise ValueError(
            f"{path.name} is not a text file. Save it as CSV or, if it is a spreadsheet, "
            f"end its name with one of {', '.join(SPREADSHEETS)}."
        )
    # Fixed-width exports pad with NULs, and macOS stores accents apart from their letters.
    if "\0" in text:  # looking is ten times as quick as replacing nothing
        text = text.replace("\0", "")
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def split_text(name: str, text: str, decimal: str | None) -> Cells:
    """The rows of a text that are not empty. Raises ValueError at a quote that is not closed."""
    lines = _first_lines(text)
    if not lines:
        raise ValueError(f"{name} is empty.")
    try:
        separator = _separator(name, lines, decimal)
        if separator == " ":
            text = "\n".join(" ".join(line.split()) for line in io.StringIO(text, None))
        widths = Counter(map(len, _split_lines(_first_lines(text), separator)))
        usual_width = widths.most_common(1)[0][0]
        cells = _split(text, separator, usual_width)
        if '"' in text:
            if _holds(cells, '"') and ' "' in text:
                # Arrow knows a quote only at the very start of a cell.
                text = re.sub(rf'(^|[\r\n{separator}]) +"', r'\1"', text)
                cells = _split(text, separator, usual_width)
            if _holds(cells, "\r\n"):
                # A stray quote also makes a cell of several lines, by swallowing the rows below.
                reader = csv.reader(io.StringIO(text, None), delimiter=separator, strict=True)
                cells.lines[1:] = [reader.line_num + 1 for _ in reader][:-1]
        return cells.without_empty_rows()
    except csv.Error as error:
        raise ValueError(
            f"{name} can't be split into cells ({error}). Look for a quote that is not closed."
        ) from None


def _first_lines(text: str) -> list[str]:
    """Some of the first lines that are not empty, and fewer where they are very long."""
    text = text.lstrip("\r\n")
    head = text[: text.find("\n", _HEAD) + 1] or text
    lines = (line.rstrip("\n") for line in io.StringIO(head, newline=None) if line.strip())
    return list(islice(lines, SAMPLE))


def _split(text: str, separator: str, usual_width: int) -> Cells:
    """Arrow reads rows of one width at a time: first the usual one, and then each of the others."""
    import pyarrow as pa

    by_width: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: InvalidRow) -> str:
        by_width[row.actual_columns][row.number - 1] = row.text
        return "skip"

    table = _parse(text, separator, usual_width, set_aside)
    size = len(table) + sum(map(len, by_width.values()))
    starts, strides = np.zeros(size, np.int32), np.full(size, len(table), np.int32)
    widths = np.full(size, usual_width, np.int32)
    tables, offset = [table], len(table) * usual_width
    for width, rows in by_width.items():
        tables.append(_parse("\n".join(rows.values()), separator, width, None))
        places = list(rows)
        starts[places] = offset + np.arange(len(rows))
        strides[places], widths[places] = len(rows), width
        offset += len(rows) * width
    starts[widths == usual_width] = np.arange(len(table), dtype=np.int32)
    parts = [part for table in tables for column in table.columns for part in column.chunks]
    texts = pa.concat_arrays([*parts, pa.array([""])])
    return Cells(texts, starts, strides, widths, np.arange(1, size + 1), separator)


def _holds(cells: Cells, characters: str) -> bool:
    """Whether any cell has one of these ASCII characters."""
    codes = np.frombuffer(cells.texts.buffers()[-1], np.uint8)
    return any((codes == ord(character)).any() for character in characters)


def _parse(
    text: str, separator: str, width: int, on_other_width: Callable[[InvalidRow], str] | None
) -> pa.Table:
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    data = (text if text.endswith(("\n", "\r")) else f"{text}\n").encode(errors="replace")
    names = [str(i) for i in range(width)]
    return arrow_csv.read_csv(
        pa.BufferReader(data),
        # With threads, a row of another width would not know its number.
        arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        arrow_csv.ParseOptions(
            delimiter=separator,
            quote_char='"' if '"' in text else False,
            newlines_in_values='"' in text,
            ignore_empty_lines=False,
            invalid_row_handler=on_other_width,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )


def _split_lines(lines: list[str], separator: str) -> list[list[str]]:
    """A few lines, split quickly to try a separator."""
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _separator(name: str, lines: list[str], decimal: str | None) -> str:
    """The character that frees the most numbers and dates, and then splits the most rows alike."""
    body = [line for line in lines if not COMMENT.match(line)] or lines

    def merit(separator: str) -> tuple[int, int]:
        records = _split_lines(body, separator)
        rows = [row for row in records if len(row) > 1]
        alike = max(Counter(map(len, rows)).values(), default=0)
        if 4 * alike <= len(records):
            return 0, 0
        return sum(len(cell) for row in rows for cell in row if is_datum(cell)), alike

    merits = {separator: merit(separator) for separator in "\t;,|"}
    best = max(merits, key=lambda separator: merits[separator])
    if not any(merits[best]):
        return " " if any(merit(" ")) else best
    if best == "\t" and _tabs_only_pad(lines):
        return " "

    # Under a single name, "12,5" may be one number.
    numbers = [re.fullmatch(r"\s*-?\d+(,\d+)?\s*", line) for line in lines[1:]]
    if best == "," and numbers and all(numbers) and not re.search("[,#]", lines[0]):
        if decimal == "," or not all("," in line for line in lines[1:]):
            return ";"
        raise ValueError(
            f"{name} has one column name, but rows like {lines[1].strip()!r}. Name both "
            "columns or, if each row is one number, give decimal=',' (--decimal , on the "
            "command line)."
        )
    return best


def _has_data(line: str) -> bool:
    return not COMMENT.match(line) and any(map(is_datum, line.split("\t")))


def _tabs_only_pad(lines: list[str]) -> bool:
    """Whether tabs indent and align the rows, as spaces would, and do not count their columns.

    That is so if each row has as many words as the header, but not between the same tabs.
    """

    def filled(line: str) -> list[int]:
        return [i for i, cell in enumerate(line.split("\t")) if cell.strip()]

    def words(line: str) -> int:
        return len(line.lstrip("#%").split())

    first = next((i for i, line in enumerate(lines) if _has_data(line)), 0)
    if first == 0:
        return False
    header, rows = lines[first - 1], lines[first:]
    return all(words(row) == len(filled(row)) == words(header) for row in rows) and any(
        filled(row) != filled(header) for row in rows
    )
