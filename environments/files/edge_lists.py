"""The ties of a table that has a row for each."""

import re
from typing import TYPE_CHECKING

import numpy as np

from beliefsim.simulator.checks import NON_NEGATIVE

from .cells import Cells, is_datum
from .header import Layout, find_layout
from .numerals import is_missing
from .source import Source
from .tables import Table
from .ties import ADVISERS, SEEKERS, Ties, is_role, stem

if TYPE_CHECKING:
    import pandas as pd

# The columns in which Gephi and others say of each tie whether it is mutual.
_KINDS = {
    "type": {"undirected": 1, "mutual": 1, "directed": 0},
    "directed": {"false": 1, "no": 1, "0": 1, "true": 0, "yes": 0, "1": 0},
}
_MEASURES = ("weight", "value", "strength", "count", *_KINDS)
# KONECT and SNAP say it in a comment.
_ALL_MUTUAL = re.compile(r"% sym\b|[#%] undirected\b", re.I)


def listed_ties(
    source: Source,
    cells: Cells,
    named: dict[str, str | None],
    weight: str | None,
    mutual: bool,
) -> Ties:
    """The ties between the columns `named` as "seeker" and "adviser", or found to be those."""
    layout = _layout(source, cells, any(named.values()))
    table = Table(source, cells, layout)
    if not any(named.values()):
        _refuse_matrix(table, cells)
    if weight == "weight" and not table.has_header and len(table.columns) > 2:
        weight = table.columns[2]
    above = [" ".join(row) for row in cells[: layout.start].rows()]
    both_ways = _mutual_rows(table) | mutual | any(map(_ALL_MUTUAL.match, above))
    seeker, adviser = _ends(table, named, weight, undirected=bool(both_ways.all()))

    columns = {"seeker": _nodes(table, seeker), "adviser": _nodes(table, adviser)}
    if weight is not None:
        columns["weight"] = table.numbers(weight, NON_NEGATIVE)
    ties = table.complete(**columns)
    return Ties(
        seekers=ties.seeker.tolist(),
        advisers=ties.adviser.tolist(),
        weights=np.ones(len(ties)) if weight is None else ties.weight.to_numpy(),
        mutual=both_ways[np.searchsorted(table.lines, ties.index)],
        direction=f"in each row, {seeker} hears {adviser}",
    )


def _layout(source: Source, cells: Cells, has_named_columns: bool) -> Layout:
    """Where all is text, the first row may be a header or a tie between two who have no other."""
    layout = find_layout(cells, source.header)
    if layout.header is None or source.header is not None or has_named_columns:
        return layout
    header, *rows = cells[layout.header :][: cells.sample_size()].rows()
    if any(map(is_role, header)):
        return layout
    if header[0].startswith(("# ", "%")) or header[0] == "#":  # a title, and no names
        return Layout(None, layout.start, layout.stop)
    if not all(
        _shape(name) in {_shape(row[i]) for row in rows if i < len(row)}
        for i, name in enumerate(header)
    ):
        return layout
    source.warn(
        f"read line {cells.lines[layout.header]}, {', '.join(header)}, as a tie. If it names the "
        "columns, say who hears whom with --seeker and --adviser."
    )
    return Layout(None, layout.header, layout.stop)


def _shape(name: str) -> tuple[bool, bool, bool]:
    """Little enough of a name's look that the nodes of one file will share it."""
    return name[:1].isupper(), name[:1].isalpha(), any(map(str.isdigit, name))


def _refuse_matrix(table: Table, cells: Cells) -> None:
    """A matrix with a flaw would otherwise pass for ties between the nodes 0 and 1."""
    if len(table.columns) < 4 or (table.has_header and any(map(is_role, table.columns[1:]))):
        return
    rows = cells[: cells.sample_size()].rows()
    columns = [{row[i] for row in rows[1:] if i < len(row)} for i in range(len(table.columns))]
    is_binary = sum(column - set(table.columns) <= {"0", "1", ""} for column in columns) >= 3
    headings = [{cell for cell in row if cell and not is_datum(cell)} for row in rows[:5]]
    names_run_both_ways = any(len(row & column) >= 3 for row in headings for column in columns)
    if is_binary or names_run_both_ways:
        raise ValueError(
            f"{table.name} looks like a matrix, but is not a square of numbers. Give it one row "
            "and one column for each node, with the same names at the left and on top."
        )


def _nodes(table: Table, column: str) -> "pd.Series":
    """NA may be somebody's initials, but not among numbers. An error such as #N/A never is."""
    names = table.text(column)
    distinct = set(names.dropna().unique())
    marks = {name for name in distinct if is_missing(name)}
    if not marks:
        return names
    others = distinct - marks
    if others and all(name.isdigit() for name in others):
        return table.text(column, missing=True)
    errors = [mark for mark in marks if mark.startswith("#")]
    return names.mask(names.isin(errors))


def _mutual_rows(table: Table) -> np.ndarray:
    for name, meanings in _KINDS.items():
        if name in table:
            # A column "type" may as well hold kinds of tie, such as "friend".
            words = table.text(name).dropna().str.casefold()
            if words.isin(meanings).any():
                return table.codes(name, meanings).to_numpy() == 1
    return np.zeros(len(table), bool)


def _ends(
    table: Table, named: dict[str, str | None], weight: str | None, undirected: bool
) -> tuple[str, str]:
    """The columns of seekers and advisers: as given, by their names, or as the only ones left."""
    found = {role: table.find(name) for role, name in named.items() if name is not None}
    taken = [*found.values(), *([] if weight is None else [table.find(weight)])]
    free = [name for name in table.columns if name not in taken and stem(name) not in _MEASURES]
    is_settled = bool(found) or undirected or not table.has_header
    if not table.has_header and not _has_third_name(table):
        free = free[: 2 - len(found)]
    for role, words in ("seeker", SEEKERS.split()), ("adviser", ADVISERS.split()):
        usual = [name for word in words for name in free if stem(name) == word]
        if role not in found and usual:
            found[role] = usual[0]
            free.remove(usual[0])
            # Two names of one role, such as parent and teacher, settle nothing.
            is_settled = is_settled or len(usual) == 1
    missing = [role for role in named if role not in found]
    if len(set(taken)) < len(taken) or (missing and len(free) != len(missing)):
        raise ValueError(
            f"{table.name} needs one column of seekers and another of advisers. Name them with "
            f"--seeker and --adviser. It has: {', '.join(table.columns)}."
        )
    found |= dict(zip(missing, free, strict=False))
    seeker, adviser = found["seeker"], found["adviser"]
    if missing and not is_settled:
        raise ValueError(
            f"{table.name} does not say whether {seeker!r} hears {adviser!r}, or the other way "
            "round. Name them with --seeker and --adviser, or give --mutual. If its first row is "
            "a tie, give --header 0."
        )
    return seeker, adviser


def _has_third_name(table: Table) -> bool:
    """Whether a third column holds words too, other than networkx's {attributes}."""
    if len(table.columns) < 3 or not table.is_text(2):
        return False
    return not table.text(2).dropna().str.startswith("{").all()
