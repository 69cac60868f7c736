"""Where the table lies among a file's rows: below a title and a header, above totals and notes."""

import re
from collections import Counter
from dataclasses import dataclass

from .cells import SAMPLE, Row, is_datum
from .numerals import is_missing

_UNITS = re.compile(r"[(\[].*[)\]]|-|%|m?s|secs?|seconds|units?")
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average|overall|pooled|gesamt|summe):?", re.I)
_NOTE = re.compile(r"# |```|(sources?|notes?)\s*:", re.I)
_EDGE_WORDS = re.compile(
    r"(source|target|from|to|src|dst|seeker|advis[eo]r|ego|alter|sender|receiver|node)"
    r"[ _]?(id|\d)?",
    re.I,
)


@dataclass(frozen=True)
class Layout:
    """Positions among the rows: the header, if any, and the data from `start` to `stop`."""

    header: int | None
    start: int
    stop: int


def find_layout(rows: list[Row], header: int | None, has_header: bool | None) -> Layout:
    """The layout of rows that are not empty. The header is sought unless the caller knows it."""
    sample = [[cell.strip() for cell in row] for row in rows[:SAMPLE]]
    numeric = _numeric_columns(sample)
    if has_header is None:
        header = _edge_header(sample)
    if has_header is None and header is None:
        header = _header_of_data(sample, numeric) if numeric else _header_of_names(sample)
    is_wide = _usual_width(sample) > 1
    seen = Counter(cell for row in sample for cell in set(row))

    def has_no_data(row: Row) -> bool:
        return bool(numeric) and not any(is_datum(row[i]) for i in numeric if i < len(row))

    def is_remark(row: Row) -> bool:
        is_lone = is_wide and not "".join(row[1:]).strip()
        return bool(_NOTE.match(row[0].strip())) or (is_lone and has_no_data(row))

    def is_units(row: list[str]) -> bool:
        """A name that comes up again is a node's, in an edge list that is mostly numbers."""
        return has_no_data(row) and is_wide and all(seen[cell] == 1 for cell in row if cell)

    start, stop = 0 if header is None else header + 1, len(rows)
    while start < len(sample) and (
        is_remark(row := sample[start])
        or (is_wide and not any(row[1:]) if header is None else is_units(row))
    ):
        start += 1
    while start < stop and (
        is_remark(last := rows[stop - 1]) or (numeric and _is_total(last, rows[stop - 2]))
    ):
        stop -= 1
    return Layout(header, start, stop)


def _is_total(row: Row, above: Row) -> bool:
    label = next(cell for cell in row if cell.strip())
    return bool(_TOTAL.fullmatch(label.strip())) and label not in above


def _usual_width(sample: list[list[str]]) -> int:
    return Counter(len(row) for row in sample[len(sample) // 2 :]).most_common(1)[0][0]


def _numeric_columns(sample: list[list[str]]) -> list[int]:
    """The columns of numbers or dates, judged from the first row that has one to the last."""
    dated = [i for i, row in enumerate(sample) if any(map(is_datum, row)) and row[0][:1] != "#"]
    if not dated or 4 * len(dated) <= len(sample):
        return []
    votes: Counter[int] = Counter()
    for row in sample[dated[len(dated) // 2] : dated[-1] + 1]:
        for i, cell in enumerate(row):
            if not is_missing(cell):
                votes[i] += 1 if is_datum(cell) else -2
    return [i for i, vote in votes.items() if vote > 0]


def _edge_header(sample: list[list[str]]) -> int | None:
    """The row that names both ends of an edge in the usual words."""
    for i, row in enumerate(sample[:20]):
        if len({cell for cell in row if _EDGE_WORDS.fullmatch(cell)}) > 1:
            return i
    return None


def _header_of_data(sample: list[list[str]], numeric: list[int]) -> int | None:
    """The row with the most names, above the first row of data. Of equals, it is the lowest."""

    def is_data(row: list[str]) -> bool:
        cells = [row[i] for i in numeric if i < len(row) and not is_missing(row[i])]
        wide = len(row) > 1 and any(row[1:])
        return 2 * len(cells) > len(numeric) and all(map(is_datum, cells)) and (wide or width == 1)

    width = _usual_width(sample)
    first = next((i for i, row in enumerate(sample) if is_data(row)), 1)

    def names(row: list[str]) -> set[str]:
        return {c for c in row[:width] if c and not is_datum(c) and not _UNITS.fullmatch(c)}

    def is_candidate(row: list[str]) -> bool:
        is_title = width > 1 and not any(row[1:])
        below = {cell for other in sample[first:] if other != row for cell in other}
        return not is_title and bool(names(row) - below)

    candidates = [i for i in range(first) if is_candidate(sample[i])]
    return max(candidates, key=lambda i: (len(names(sample[i])), i), default=None)


def _header_of_names(sample: list[list[str]]) -> int | None:
    """The header of a table that is all text, as an edge list may be.

    It is the first full row, unless one of its cells comes up again, as the name of a node does.
    """
    width = Counter(sum(map(bool, row)) for row in sample[len(sample) // 2 :]).most_common(1)[0][0]
    for i, row in enumerate(sample):
        if sum(map(bool, row)) >= width and not _NOTE.match(row[0]) and not row[0].endswith(":"):
            below = {cell for row in sample[i + 1 :] for cell in row if cell}
            return i if below.isdisjoint(row) else None
    return None
