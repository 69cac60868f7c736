"""The ties of an adjacency matrix, with or without the names of its rows and columns."""

import re

import numpy as np

from beliefsim.simulator.checks import NON_NEGATIVE

from .cells import Cells, is_datum
from .header import Layout, find_layout, is_comment
from .numerals import is_missing
from .source import Source
from .tables import Table, name_key
from .ties import ADVISERS, SEEKERS, Ties, is_reversed, stem

_MOST_ABOVE = 20  # rows of title
_WIDEST_LIST = 4  # columns of a list of ties that has no header: two ends, a weight and a time


def matrix_ties(
    source: Source, cells: Cells, named: dict[str, str | None], weighted: bool
) -> Ties | None:
    """Its ties if these cells are a square matrix, and otherwise None."""
    if len(cells) > cells.widths.max() + 2 * _MOST_ABOVE:
        return None
    # The last rows may be notes, or nodes that hear nobody.
    for stop in range(max(find_layout(cells, False).stop, 1), len(cells) + 1):
        width = int(cells.widths[stop - 1])
        while width and not cells[:stop].filled_from(width - 1).any():
            width -= 1
        for labels in 1, 0:  # how many columns of names there are
            start = stop - (width - labels)
            if not 0 <= start < stop - 1:
                continue
            names = _names(cells[start:stop], cells[:start], labels, source.header != 0)
            if names is not None:
                table = Table(source, cells, Layout(None, start, stop))
                return _ties(source, table, *names, labels, named, weighted)
    return None


def _names(
    body: Cells, above: Cells, labels: int, may_have_header: bool
) -> tuple[list[str], list[str]] | None:
    """The names of the rows and of the columns, or None unless `body` is a matrix."""
    size = len(body)
    entries = [row[labels : labels + size] for row in body[: body.sample_size()].rows()]
    if not all(is_datum(cell) or is_missing(cell) for row in entries for cell in row):
        return None
    rows = body.text([0]).to_pylist() if labels else []
    columns = _header(above, size)
    if columns is None or (columns and not may_have_header):
        return None
    if labels and len(set(rows)) == size:
        # R spells the column of 7 as X7, and that of Ann Lee as Ann.Lee.
        by_key = {name_key(prefix + row): row for prefix in ("X", "") for row in rows}
        by_name = {row: row for row in rows}
        matched = [by_name.get(name) or by_key.get(name_key(name), "") for name in columns]
        if set(matched) == set(rows):
            return rows, matched

    # With no such proof, it may be a short list of ties.
    names = rows or columns or [str(i + 1) for i in range(size)]
    is_list = any(stem(name) in f"{SEEKERS} {ADVISERS}".split() for name in columns[:2])
    if is_list or len(set(names)) < size or not _look_like_entries(entries):
        return None
    for given in rows, columns:
        if given and all(map(is_datum, given)) and not _counts_up(given):
            return None
    if rows and columns and not _counts_up([re.sub(r"\D", "", name) for name in columns]):
        return None
    return names, names


def _header(above: Cells, size: int) -> list[str] | None:
    """The columns' names, or none under a mere title. None if the row above is one of data."""
    last = above[-1:].rows()[0] if len(above) else [""]
    names = [name for name in last if name]
    if is_comment(last, above.separator):
        return []
    if len(names) < size:
        return None if any(map(is_datum, last[1:])) else []
    return None if len(names) > size and is_datum(names[0]) else names[-size:]


def _look_like_entries(rows: list[list[str]]) -> bool:
    """Whether there is nothing on the diagonal, or only 0 and 1, or too much for a list."""
    diagonal = [row[i] for i, row in enumerate(rows) if i < len(row)]
    return (
        all(is_missing(cell) or not cell.strip("0.,") for cell in diagonal)
        or {cell for row in rows for cell in row} <= {"0", "1", ""}
        or len(rows) > _WIDEST_LIST
    )


def _counts_up(names: list[str]) -> bool:
    """Whether they are 0, 1, 2, … or 1, 2, 3, …, as pandas and R number rows and columns."""
    return any(names == [str(i + first) for i in range(len(names))] for first in (0, 1))


def _ties(
    source: Source,
    table: Table,
    rows: list[str],
    columns: list[str],
    labels: int,
    named: dict[str, str | None],
    weighted: bool,
) -> Ties:
    # The table has dropped any last columns that are empty.
    values = table.matrix(range(labels, len(table.columns)), NON_NEGATIVE)
    seekers, advisers = np.nonzero(values > 0)
    ends = [rows[i] for i in seekers], [columns[j] for j in advisers]
    reverse = is_reversed(source.name, named["seeker"], named["adviser"], ("row", "column"))
    return Ties(
        seekers=ends[reverse],
        advisers=ends[not reverse],
        weights=values[seekers, advisers] if weighted else np.ones(len(seekers)),
        mutual=np.zeros(len(seekers), bool),
        direction="a column hears the rows" if reverse else "a row hears the columns",
        nodes=rows,
    )
