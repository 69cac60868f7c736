"""Where the table lies among a file's rows: below a title and a header, above totals and notes."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from beliefsim.simulator.checks import brief, count

from .cells import COMMENT, Cells, is_datum
from .numerals import is_missing

Row = list[str]

# As spreadsheets, R and the World Bank write a year at the head of a column.
_YEAR = re.compile(r"(?:[xyf]|yr|year[ _]?)?((?:1[5-9]|2[01])\d\d)(?: \[yr\d{4}\])?", re.I)
_DATE = re.compile(r"^\d+([-/.])\d\d?\1\d\d(\d\d)?\b|^\d{4}(-|[- ]?[qmw])\d|[a-z]{3}", re.I)
_UNITS = re.compile(r"[(\[].*[)\]]|-|%|m?s|secs?|seconds|units?")
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average|overall|pooled|gesamt|summe):?", re.I)
_NOTE = re.compile(r"# |```|(sources?|notes?)\s*:", re.I)
_EDGE_WORDS = re.compile(
    r"(source|target|from|to|src|dst|seeker|advis[eo]r|ego|alter|sender|receiver|node)"
    r"[ _]?(node)?[ _]?(id|\d)?",
    re.I,
)


@dataclass(frozen=True)
class Layout:
    """Positions among the rows: the header, if any, and the data from `start` to `stop`."""

    header: int | None
    start: int
    stop: int


def find_layout(cells: Cells, header_line: bool | int | None) -> Layout:
    """The layout of rows that are not empty. The header is sought unless its line is known."""
    sample = cells[: cells.sample_size()].rows()
    width = _usual_width(sample)
    comments = {i for i, row in enumerate(sample) if is_comment(row, cells.separator)}
    if cells.separator == " ":
        sample = [
            _uncommented(row, width) if i in comments else row for i, row in enumerate(sample)
        ]
    numeric = _numeric_columns(sample)
    header = None
    if header_line:
        line = count("header", header_line, 1, cells.lines[-1])
        header = int(np.searchsorted(cells.lines, line))
    elif header_line is None:
        header = _find_header(sample, numeric)
    is_wide = width > 1
    seen = Counter(cell for row in sample for cell in set(row))

    def words(row: Row) -> list[str]:
        return [row[i] for i in numeric if i < len(row) and not is_missing(row[i])]

    def has_no_data(row: Row) -> bool:
        return bool(numeric) and not any(map(is_datum, words(row)))

    def is_remark(row: Row) -> bool:
        is_lone = is_wide and not any(row[1:])
        is_note = bool(_NOTE.match(row[0])) or is_comment(row, cells.separator)
        return is_note or (is_lone and has_no_data(row))

    def is_units(row: Row) -> bool:
        """A name that comes up again is a node's, in an edge list that is mostly numbers."""
        is_new = all(seen[cell] == 1 for cell in row if cell)
        is_named = bool(row[0]) and 0 not in numeric  # then it may only lack its numbers
        has_units = bool(words(row)) or not is_named or bool(_UNITS.fullmatch(row[0]))
        return is_wide and has_no_data(row) and is_new and has_units

    def is_footnote(row: Row) -> bool:
        """Words under the numbers, in a row that has no name or time of its own."""
        is_prose = not row[0] or any(len(cell.split()) > 2 for cell in words(row))
        return is_wide and has_no_data(row) and bool(words(row)) and is_prose

    start = 0 if header is None else header + 1
    while start < len(sample) and (
        start in comments
        or is_remark(row := sample[start])
        or (is_wide and not any(row[1:]) if header is None else is_units(row))
    ):
        start += 1
    stop, tail = len(cells), cells[-cells.sample_size() :].rows()
    while start < stop and tail:
        last = tail.pop()
        is_total = bool(numeric) and _is_total(last, tail[-1] if tail else [])
        if not (is_remark(last) or is_footnote(last) or is_total):
            break
        stop -= 1
    return Layout(header, start, stop)


def is_comment(row: Row, separator: str) -> bool:
    """Whether a row is a line of text after # or %."""
    return bool(COMMENT.match(row[0])) and (separator == " " or not any(row[1:]))


def periods(names: Row) -> dict[int, str]:
    """The names that are years or dates, by position, if they make a run of three or more."""
    years = {i: found[1] for i, name in enumerate(names) if (found := _YEAR.fullmatch(name))}
    steps = np.diff([int(year) for year in years.values()])
    if len(years) >= 3 and abs(steps).max() <= 25 and abs(np.sign(steps).sum()) == len(steps):
        return years
    dates = {i: name for i, name in enumerate(names) if is_datum(name) and _DATE.search(name)}
    return dates if len(dates) >= 3 else {}


def _uncommented(words: Row, width: int) -> Row:
    """A comment's words, if they may be the names of the columns, and otherwise only its mark."""
    is_format = len(words) > 1 and words[1] in ("sym", "asym", "bip")  # of KONECT's networks
    if len(words) == width + 1 and not is_format and not any(map(is_datum, words[1:])):
        return words[1:]
    return ["#"]


def _find_header(sample: list[Row], numeric: list[int]) -> int | None:
    for find in _edge_header, _header_of_periods:
        if (header := find(sample)) is not None:
            return header
    return _header_of_data(sample, numeric) if numeric else _header_of_names(sample)


def _header_of_periods(sample: list[Row]) -> int | None:
    """The row along which years or dates run, if there are no names over them or others below."""
    for i, row in enumerate(sample[:20]):
        if found := periods(row):
            is_named = any(all(j < len(above) and above[j] for j in found) for above in sample[:i])
            below = sample[i + 1 : i + 6]
            return i if below and not is_named and not any(map(periods, below)) else None
    return None


def _is_total(row: Row, above: Row) -> bool:
    label = next(cell for cell in row if cell)
    return bool(_TOTAL.fullmatch(label)) and label not in above


def _usual_width(sample: list[Row]) -> int:
    return Counter(len(row) for row in sample[len(sample) // 2 :]).most_common(1)[0][0]


def _numeric_columns(sample: list[Row]) -> list[int]:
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


def _edge_header(sample: list[Row]) -> int | None:
    """The row that names both ends of an edge in the usual words."""
    for i, row in enumerate(sample[:20]):
        if len({cell for cell in row if _EDGE_WORDS.fullmatch(cell)}) > 1:
            return i
    return None


def _header_of_data(sample: list[Row], numeric: list[int]) -> int | None:
    """The row with the most names, above the first row of data. Of equals, it is the lowest."""

    def is_data(row: Row) -> bool:
        cells = [row[i] for i in numeric if i < len(row) and not is_missing(row[i])]
        wide = len(row) > 1 and any(row[1:])
        return 2 * len(cells) > len(numeric) and all(map(is_datum, cells)) and (wide or width == 1)

    width = _usual_width(sample)
    first = next((i for i, row in enumerate(sample) if is_data(row)), 1)

    def names(row: Row) -> set[str]:
        cells = {cell for cell in row[:width] if not is_missing(cell) and cell.lower() != "inf"}
        return {cell for cell in cells if not is_datum(cell) and not _UNITS.fullmatch(cell)}

    def new_names(row: Row) -> set[str]:
        return names(row) - {cell for other in sample[first:] if other != row for cell in other}

    def merit(i: int) -> tuple[int, int, int]:
        """A row of data with a spoilt number has names too, but they tend to come up again."""
        return len(names(sample[i])), len(new_names(sample[i])), i

    is_title = [width > 1 and not any(row[1:]) for row in sample[:first]]
    candidates = [i for i in range(first) if not is_title[i] and new_names(sample[i])]
    return max(candidates, key=merit, default=None)


def _header_of_names(sample: list[Row]) -> int | None:
    """The header of a table that is all text, as an edge list may be.

    It is the first full row, unless one of its cells comes up again, as the name of a node does.
    """
    width = Counter(sum(map(bool, row)) for row in sample[len(sample) // 2 :]).most_common(1)[0][0]
    for i, row in enumerate(sample):
        if sum(map(bool, row)) >= width and not _NOTE.match(row[0]) and not row[0].endswith(":"):
            below = {cell for row in sample[i + 1 :] for cell in row if cell}
            return i if below.isdisjoint(row) else None
    return None


def comment_rows(body: Cells) -> np.ndarray:
    """Which rows of a table are comments. In a lone column, such a row may be a value."""
    from pyarrow import compute

    comments = np.zeros(len(body), bool)
    if body.widths.max(initial=0) > 1:
        lone = np.flatnonzero((body.widths == 1) | (body.separator == " "))
        marked = compute.match_substring_regex(body[lone].text([0]), f"^{COMMENT.pattern}")
        comments[lone] = np.asarray(marked)
    return comments


def column_names(file: str, header: Row, body: Cells) -> list[str]:
    """A name for each column. Raises ValueError at a row with more cells than the table has."""
    if header and body.separator == " " and COMMENT.match(header[0]):
        header = header[1:]
    names = [" ".join(name.removeprefix("# ").split()) for name in header]
    # A stray separator shifts the cells after it, so such a row can't be trusted.
    width = len(names) or int(np.median(body.widths))
    too_wide = body[body.filled_from(width)][:1]
    if len(too_wide):
        raise ValueError(
            f"{file}, line {too_wide.lines[0]}: the row "
            f"{brief(body.separator.join(too_wide.rows()[0]))} has {too_wide.widths[0]} cells, but "
            f"the table has {width} columns. Name every column, and put quotes around a cell that "
            f"holds {body.separator!r}."
        )
    names += [""] * (width - len(names))
    while not names[-1] and not body.filled_from(len(names) - 1).any():
        names.pop()
    return [name or f"column {i + 1}" for i, name in enumerate(names)]
