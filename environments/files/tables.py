"""The one reader of users' files: series, trials and edge lists."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.simulator.checks import Check, brief, choices, count

from .bulk import read_bulk
from .cells import SAMPLE, Cells, is_datum, read_cells, split_text
from .dates import are_dates, parse_dates, spread
from .header import find_layout
from .numerals import BadCell, is_missing, parse_numbers

if TYPE_CHECKING:
    import pandas as pd

# A column's name, or its position from 0.
Column = str | int

_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}


class DataWarning(UserWarning):
    """Part of a file was left out. The message is a plain sentence, fit to print as it is."""


def read_table(
    path: str | PathLike[str],
    *,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    header: bool | int | None = None,
) -> Table:
    """The table in a CSV, TSV or spreadsheet file, without its title, totals and empty rows.

    The options settle what a file may leave open: whether 1/2/2017 has the day first, whether the
    decimal mark is "." or ",", which sheet to read (by default the largest), and the line that
    holds the column names (True for the first, False for none).

    Raises OSError if the file can't be opened, and ValueError if it holds no table.
    """
    if not isinstance(path, str | PathLike):
        raise TypeError(f"path must be the name of a file, but is {brief(path)}.")
    if dayfirst not in (None, True, False):
        raise TypeError(f"dayfirst must be True, False or None, but is {brief(dayfirst)}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', but is {brief(decimal)}.")
    if not isinstance(sheet, str | None):
        raise TypeError(f"sheet must be the name of a sheet, but is {brief(sheet)}.")
    file = Path(path).expanduser()
    return Table(file.name, read_cells(file, sheet, decimal), dayfirst, decimal, header)


class Table:
    """A file's rows, kept as text until a column is asked for as numbers, times or text.

    Each of those gives a pandas Series indexed by line number, with missing values where cells
    are empty. `complete` then joins them, and counts aloud the rows that it leaves out::

        table = read_table("trials.csv")
        trials = table.complete(rt=table.numbers("rt"), choice=table.text("choice"))

    A column is given by position, or by name in any letter case, padding and spelling of spaces.
    `columns` are the names as the file has them, or "column 1", "column 2", … where it has none.
    """

    def __init__(
        self,
        name: str,
        cells: Cells,
        dayfirst: bool | None,
        decimal: str | None,
        header: bool | int | None,
    ) -> None:
        self.name = name
        self._dayfirst, self._decimal, self._separator = dayfirst, decimal, cells.separator
        self._spellings: dict[str, str] = {}
        self._names_seen: set[str] = set()
        if not cells.rows:
            raise ValueError(f"{name} is empty.")
        given = None
        if header:
            given = int(np.searchsorted(cells.lines, count("header", header, 1, cells.lines[-1])))
        has_header = None if header is None else bool(header)
        layout = find_layout(cells.rows, given, has_header)
        self._text = cells.text
        self._bulk = read_bulk(cells, layout, decimal) if cells.text else None
        if cells.text and self._bulk is None:
            cells = split_text(name, cells.text, cells.separator)
            layout = find_layout(cells.rows, given, has_header)
        # With a `_bulk`, these are only the rows at the two ends.
        self._rows = cells.rows[layout.start : layout.stop]
        self.lines = cells.lines[layout.start : layout.stop]
        if not self._rows:
            raise ValueError(f"{name} has no rows of data.")
        self.has_header = layout.header is not None
        self.columns = self._column_names(
            [] if layout.header is None else list(cells.rows[layout.header])
        )

        if len(cells.sheets) > 1:
            self._warn(
                f"read the sheet {cells.sheets[0]!r}, the largest of {len(cells.sheets)}. "
                "For another, give sheet= (--sheet on the command line)."
            )
        below_header = layout.start if layout.header is None else layout.header + 1
        self._count(cells.lines[below_header : layout.start], "with no data, under the header")
        self._count(cells.lines[layout.stop :], "of totals or notes, under the table")
        if self._bulk is not None:
            self.lines = self._bulk.index.to_numpy()

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return _key(name) in map(_key, self.columns)

    def __repr__(self) -> str:
        return f"<Table {self.name}: {len(self):,} rows of {', '.join(self.columns)}>"

    def find(self, *names: str) -> str:
        """The file's own name for the first of `names` that it has.

        Raises ValueError, listing the columns, if it has none of them.
        """
        return self.columns[self._position(next((n for n in names if n in self), names[0]))]

    def is_text(self, column: Column) -> bool:
        """Whether a column holds mostly words, or nothing, rather than numbers or dates."""
        sample = self._sample(column)
        return 2 * sum(map(is_datum, sample)) <= len(sample)

    def is_dates(self, column: Column) -> bool:
        """Whether `times` would give dates for this column."""
        return not self.is_text(column) and are_dates(self._sample(column))

    def text(self, column: Column) -> pd.Series:
        """A column of names: 007 is not 7, NA is a name, and only an empty cell is missing.

        Spacing, full-width letters and a column of 1.0, 2.0, … are made plain. Names that differ
        only in letter case or a final period stay apart, with a `DataWarning`.
        """
        cells = self._cells(column)
        names = {cell: " ".join(cell.translate(_NARROW).split()) for cell in dict.fromkeys(cells)}
        if all(re.fullmatch(r"(\d+\.0)?", name) for name in names.values()):
            names = {cell: name.removesuffix(".0") for cell, name in names.items()}
        alike = [
            (first, name)
            for name in names.values()
            if name not in self._names_seen
            and (first := self._spellings.setdefault(_word(name), name)) != name
        ]
        self._names_seen.update(names.values())
        if alike:
            self._warn(
                f"read {brief(alike[0][0])} and {brief(alike[0][1])} as two names. If they are "
                "one, spell them alike."
            )
        return self._series(column, np.array([names[cell] or None for cell in cells], object))

    def codes(self, column: Column, meanings: Mapping[str, float]) -> pd.Series:
        """A column of keywords in any letter case, as the floats that `meanings` gives them.

        Raises ValueError at any other word, unless it marks a missing value.
        """
        known = {_word(word): meaning for word, meaning in meanings.items()}
        cells = self._cells(column)
        found = {cell: known.get(_word(cell).removesuffix(".0"), np.nan) for cell in set(cells)}
        bad = [cell for cell, code in found.items() if np.isnan(code) and not is_missing(cell)]
        self.require(column, ~np.isin(cells, bad), f"one of {', '.join(meanings)}")
        return self._series(column, np.array([found[cell] for cell in cells], float))

    def numbers(self, column: Column, check: Check | None = None) -> pd.Series:
        """A column as floats. Raises ValueError at a cell that is no number, or fails `check`."""
        others = [cell.strip() for row in self._rows[:SAMPLE] for cell in row]
        if (numbers := self._converted(column, "f")) is None:
            with self._naming_cells(column):
                numbers = parse_numbers(self._cells(column), self._decimal, self._separator, others)
        if check:
            self.require(column, check.holds(numbers) | np.isnan(numbers), check.wording)
        return self._series(column, numbers)

    def times(self, column: Column) -> pd.Series:
        """A column as dates, or as floats if it holds years or other plain numbers.

        Raises ValueError at a cell that is neither, or if day and month can't be told apart.
        """
        if not are_dates(self._sample(column)):
            return self.numbers(column)
        if (dates := self._converted(column, "M")) is None:
            with self._naming_cells(column):
                dates = parse_dates(self._cells(column), self._dayfirst)
        return self._series(column, dates.astype("datetime64[us]"))

    def require(self, column: Column, good: Any, wording: str) -> None:
        """Raise ValueError at the first row that is not `good`: its cell "must be" `wording`.

        `good` is an array with an entry for each row, or a Series indexed by line.
        """
        if len(bad := self._lines_where(good, False)):
            row = int(np.searchsorted(self.lines, bad[0]))
            raise self._error(column, row, f"must be {wording}.")

    def complete(self, **columns: pd.Series) -> pd.DataFrame:
        """The columns side by side, without the rows that miss a value, which are counted aloud.

        Raises ValueError if no row is left.
        """
        import pandas as pd

        rows = pd.DataFrame(columns)
        for key, column in columns.items():
            rows = self.leave_out(rows, rows[key].isna(), f"with no {column.name or key}")
        return rows

    def leave_out(self, rows: pd.DataFrame, where: pd.Series, why: str) -> pd.DataFrame:
        """`rows` without those `where` is true, after a `DataWarning`: "left out 3 rows" `why`.

        Raises ValueError if no row is left.
        """
        if where.all():
            raise ValueError(f"{self.name} has only rows {why}.")
        self._count(self._lines_where(where, True), why)
        return rows[~where] if where.any() else rows

    def _column_names(self, names: list[str]) -> list[str]:
        if names and self._separator == " " and names[0] == "#":
            del names[0]
        names = [" ".join(name.removeprefix("# ").split()) for name in names]
        widths = np.fromiter(map(len, self._rows), int, len(self))
        # A stray separator shifts the cells after it, so such a row can't be trusted.
        width = len(names) or int(np.median(widths))
        for row in np.flatnonzero(widths > width).tolist():
            if "".join(self._rows[row][width:]).strip():
                raise ValueError(
                    f"{self.name}, line {self.lines[row]}: the row "
                    f"{brief(self._separator.join(self._rows[row]))} has {widths[row]} cells, but "
                    f"the table has {width} columns. Name every column, and put quotes around a "
                    f"cell that holds {self._separator!r}."
                )
        names += [""] * (width - len(names))
        while not names[-1] and not any(self._cells_at(len(names) - 1)):
            names.pop()
        return [name or f"column {i + 1}" for i, name in enumerate(names)]

    def _position(self, column: Column) -> int:
        if not isinstance(column, str):
            found = [count("A column's position", column)] if column < len(self.columns) else []
            column = f"at position {column}" if not found else column
        else:
            found = [i for i, name in enumerate(self.columns) if name == column] or [
                i for i, name in enumerate(self.columns) if _key(name) == _key(column)
            ]
        if not found:
            raise ValueError(
                f"{self.name} has no column {column!r}. {choices(column, self.columns)}"
            )
        if len(found) > 1:
            raise ValueError(
                f"{self.name} has {len(found)} columns {column!r}. Rename all but one."
            )
        return found[0]

    def _cells(self, column: Column) -> list[str]:
        if (text := self._converted(column, "O")) is not None:
            return [cell.strip() if isinstance(cell, str) else "" for cell in text]
        if self._bulk is not None and len(self._rows) < len(self):
            self._rows = split_text(self.name, self._text, self._separator).rows[-len(self) :]
        return self._cells_at(self._position(column))

    def _converted(self, column: Column, kind: str) -> np.ndarray | None:
        """A long file's column, if pandas has read it as this kind of dtype."""
        found = None if self._bulk is None else self._bulk.get(self._position(column))
        return found.values if found is not None and found.dtype.kind == kind else None

    def _cells_at(self, i: int, step: int = 1) -> list[str]:
        return [row[i].strip() if i < len(row) else "" for row in self._rows[::step]]

    def _sample(self, column: Column) -> list[str]:
        return spread(self._cells_at(self._position(column), len(self._rows) // SAMPLE + 1))

    def _series(self, column: Column, values: Any) -> pd.Series:
        import pandas as pd

        name = self.columns[self._position(column)]
        return pd.Series(values, pd.Index(self.lines, name="line"), values.dtype, name)

    def _lines_where(self, mask: Any, value: bool) -> np.ndarray:
        lines = self.lines if isinstance(mask, np.ndarray) else mask.index.to_numpy()
        return lines[np.asarray(mask) == value]

    @contextmanager
    def _naming_cells(self, column: Column) -> Iterator[None]:
        try:
            yield
        except BadCell as bad:
            raise self._error(column, bad.row, str(bad)) from None

    def _error(self, column: Column, row: int, problem: str) -> ValueError:
        name, cell = self.columns[self._position(column)], self._cells(column)[row]
        return ValueError(f"{self.name}, line {self.lines[row]}, {name}: {brief(cell)} {problem}")

    def _count(self, lines: np.ndarray, why: str) -> None:
        if len(lines):
            s = "s" * (len(lines) > 1)
            listed = ", ".join(map(str, lines[:5])) + ", ..." * (len(lines) > 5)
            self._warn(f"left out {len(lines):,} row{s} {why} (line{s} {listed}).")

    def _warn(self, message: str) -> None:
        warnings.warn(f"{self.name}: {message}", DataWarning, stacklevel=2)


def _word(cell: str) -> str:
    return cell.translate(_NARROW).casefold().removesuffix(".")


def _key(name: str) -> str:
    """What stays of a column's name when it is typed again: "Left Rating " is left_rating."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", name).casefold())
