"""The one reader of users' files: series, trials and edge lists."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from beliefsim.simulator.checks import Check, brief, choices, count, counted

from .cells import SAMPLE, Cells, is_datum
from .dates import are_dates, parse_dates, spread
from .header import Layout, column_names, comment_rows, find_layout
from .numerals import BadCell, is_missing, read_numbers
from .source import Source

if TYPE_CHECKING:
    import pandas as pd

# A column's name, or its position from 0.
Column = str | int

_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}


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

    >>> with open("trials.csv", "w") as file:
    ...     print("Session 1", "Choice;RT", "left;0,81", "right;1,4", sep="\\n", file=file)
    >>> read_table("trials.csv")
    <Table trials.csv: 2 rows of Choice, RT>
    """
    source = Source(path, dayfirst=dayfirst, decimal=decimal, sheet=sheet, header=header)
    cells = source.cells(source.text())
    return Table(source, cells, find_layout(cells, header))


class Table:
    """A file's rows, kept as text until a column is asked for as numbers, times or text.

    Each of those gives a pandas Series indexed by line number, with missing values where cells
    are empty. `complete` then joins them, and counts aloud the rows that it leaves out.

    A column is given by position, or by name in any letter case, padding and spelling of spaces.
    `columns` are the names as the file has them, or "column 1", "column 2", … where it has none.

    >>> with open("trials.csv", "w") as file:
    ...     print("Choice,RT", "left,0.81", "right,1.4", sep="\\n", file=file)
    >>> table = read_table("trials.csv")
    >>> table.complete(rt=table.numbers("rt"), choice=table.text("choice")).to_dict("list")
    {'rt': [0.81, 1.4], 'choice': ['left', 'right']}
    """

    def __init__(self, source: Source, cells: Cells, layout: Layout) -> None:
        self.name, self._source = source.name, source
        self._spellings: dict[str, str] = {}
        self._names_seen: set[str] = set()
        body = cells[layout.start : layout.stop]
        comments = comment_rows(body)
        self._cells = body[~comments] if comments.any() else body
        self.lines = self._cells.lines
        if not len(self.lines):
            raise ValueError(f"{self.name} has no rows of data.")
        self.has_header = layout.header is not None
        header = [] if layout.header is None else cells[layout.header :][:1].rows()[0]
        self.columns = column_names(self.name, header, self._cells)

        if layout.header is not None:
            skipped = cells.lines[layout.header + 1 : layout.start]
            self._left_out(skipped, "with no data, under the header")
        self._left_out(body.lines[comments], "of comments")
        self._left_out(cells.lines[layout.stop :], "of totals or notes, under the table")

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.columns)

    def __getitem__(self, column: Column) -> NoReturn:
        raise TypeError(
            f"Say how to read the column: .numbers({column!r}), .times({column!r}) or "
            f".text({column!r})."
        )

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

    def text(self, column: Column, missing: bool = False) -> pd.Series:
        """A column of names: 007 is not 7, NA is a name, and only an empty cell is missing.

        With `missing`, so is whatever marks a missing number, such as NA. Spacing, full-width
        letters and a column of 1.0, 2.0, … are made plain. Names that differ only in letter case
        or a final period stay apart, with a `DataWarning`.
        """
        cells, which = self._distinct(column)
        names = {cell: " ".join(cell.translate(_NARROW).split()) for cell in cells}
        if missing:
            names = {cell: "" if is_missing(name) else name for cell, name in names.items()}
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
            self._source.warn(
                f"read {brief(alike[0][0])} and {brief(alike[0][1])} as two names. If they are "
                "one, spell them alike."
            )
        return self._series(column, np.array([n or None for n in names.values()], object)[which])

    def codes(self, column: Column, meanings: Mapping[str, float]) -> pd.Series:
        """A column of keywords in any letter case, as the floats that `meanings` gives them.

        Raises ValueError at any other word, unless it marks a missing value.
        """
        known = {_word(word): meaning for word, meaning in meanings.items()}
        cells, which = self._distinct(column)
        codes = np.array(
            [known.get(_word(cell).removesuffix(".0"), np.nan) for cell in cells], float
        )
        good = ~np.isnan(codes) | [is_missing(cell) for cell in cells]
        self.require(column, good[which], f"one of {', '.join(meanings)}")
        return self._series(column, codes[which])

    def numbers(self, column: Column, check: Check | None = None) -> pd.Series:
        """A column as floats. Raises ValueError at a cell that is no number, or fails `check`."""
        return self._series(column, self.matrix([column], check)[:, 0])

    def matrix(
        self, columns: Sequence[Column], check: Check | None = None, line: int | None = None
    ) -> np.ndarray:
        """As `numbers`, but several columns as one array; or only their row on this `line`."""
        cells = self._cells if line is None else self._cells[self.lines == line]
        positions = [self._position(column) for column in columns]
        with self._naming_cells(cells, positions):
            numbers, below_one = read_numbers(cells, positions, self._source.decimal)
            if check and not (good := check.holds(numbers) | np.isnan(numbers)).all():
                raise BadCell(int(good.argmin()), f"must be {check.wording}.")
        if len(below_one):
            where = _listed(np.unique(cells.lines[below_one // len(positions)]))
            self._source.warn(f"read '<1' as 0.5 in {counted(len(below_one), 'cell')} ({where}).")
        return numbers.reshape(len(cells), len(positions))

    def times(self, column: Column) -> pd.Series:
        """A column as dates, or as floats if it holds years or other plain numbers.

        Raises ValueError at a cell that is neither, or if day and month can't be told apart.
        """
        if not are_dates(self._sample(column)):
            return self.numbers(column)
        positions = [self._position(column)]
        with self._naming_cells(self._cells, positions):
            dates = parse_dates(self._cells.text(positions), self._source.dayfirst)
        return self._series(column, dates)

    def require(self, column: Column, good: np.ndarray | pd.Series, wording: str) -> None:
        """Raise ValueError at the first row that is not `good`: its cell "must be" `wording`.

        `good` is an array with an entry for each row, or a Series indexed by line.
        """
        if len(bad := self._lines_where(good, False)):
            with self._naming_cells(self._cells, [self._position(column)]):
                raise BadCell(int(np.searchsorted(self.lines, bad[0])), f"must be {wording}.")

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
        self._left_out(self._lines_where(where, True), why)
        return rows[~where] if where.any() else rows

    def warn(self, message: str) -> None:
        """Say what was assumed about the file, in a `DataWarning` that begins with its name."""
        self._source.warn(message)

    def _position(self, column: Column) -> int:
        if not isinstance(column, str):
            found = [count("A column's position", column)] if column < len(self.columns) else []
            column = f"at position {column}" if not found else column
        else:
            found = [i for i, name in enumerate(self.columns) if name == column] or [
                i for i, name in enumerate(self.columns) if name_key(name) == name_key(column)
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

    def _distinct(self, column: Column) -> tuple[list[str], np.ndarray]:
        """The different cells of a column, and which of them each row has."""
        encoded = self._cells.text([self._position(column)]).dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    def _sample(self, column: Column) -> list[str]:
        rows = self._cells[:: len(self) // SAMPLE + 1]
        sample = spread(rows.text([self._position(column)]).to_pylist())
        # A column that is nearly empty is judged by what it has.
        return sample or spread([c for c in self._distinct(column)[0] if not is_missing(c)])

    def _series(self, column: Column, values: np.ndarray) -> pd.Series:
        import pandas as pd

        name, index = self.columns[self._position(column)], pd.Index(self.lines, name="line")
        return pd.Series(values, index, values.dtype, name, copy=not values.flags.writeable)

    def _lines_where(self, mask: np.ndarray | pd.Series, value: bool) -> np.ndarray:
        lines = self.lines if isinstance(mask, np.ndarray) else mask.index.to_numpy()
        return lines[np.asarray(mask) == value]

    @contextmanager
    def _naming_cells(self, cells: Cells, positions: list[int]) -> Iterator[None]:
        """Name the line, column and value of a `BadCell` among these columns, row after row."""
        try:
            yield
        except BadCell as bad:
            row, which = divmod(bad.row, len(positions))
            cell = cells[row:][:1].text([positions[which]])[0].as_py()
            where = f"{self.name}, line {cells.lines[row]}, {self.columns[positions[which]]}"
            raise ValueError(f"{where}: {brief(cell)} {bad}") from None

    def _left_out(self, lines: np.ndarray, why: str) -> None:
        if len(lines):
            self._source.warn(f"left out {counted(len(lines), 'row')} {why} ({_listed(lines)}).")


def first_few(items: Sequence[object] | np.ndarray) -> str:
    return ", ".join(map(str, items[:5])) + (", ..." if len(items) > 5 else "")


def _listed(lines: np.ndarray) -> str:
    return f"{'line' if len(lines) == 1 else 'lines'} {first_few(lines)}"


def _word(cell: str) -> str:
    return cell.translate(_NARROW).casefold().removesuffix(".")


def name_key(name: str) -> str:
    """What stays of a column's name when it is typed again: "Left Rating " is left_rating."""
    return re.sub(r"^#(?=.)|[\s_.-]+", "", unicodedata.normalize("NFKC", name).casefold())
