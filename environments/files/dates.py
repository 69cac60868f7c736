"""Dates as people write them. Nothing is guessed where day and month could be swapped."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from .numerals import BadCell, is_missing, null_if_missing

if TYPE_CHECKING:
    import pyarrow as pa

_NUMBER = re.compile(r"[-+−]?[\d\s',]*(\.\d*)?(e[-+]?\d+)?|\d{1,3}(\.\d{3})+(,\d+)?", re.I)
_COMPACT = re.compile(
    r"((?:1[6-9]|2[01])\d\d)(0[1-9]|1[0-2])(?:(0[1-9]|[12]\d|3[01])(?:([01]\d|2[0-3])"
    r"([0-5]\d)?([0-5]\d)?)?)?(?:\.0+)?"
)
_DAY_AND_MONTH = re.compile(r"(?:[a-z]+\.?,? )?(\d\d?)([-./ ]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b", re.I)
_MONTH_AND_YEAR = re.compile(r"[a-z]{3}-\d\d", re.I)
_ISO = re.compile(r"\d{4}[-./]\d\d?([-./]|$)")
_CLOCK_LAST = re.compile(r" \d\d?:[\d:.]+( ?[ap]m)?$", re.I)
_OPTIONS = "dayfirst=True or dayfirst=False (--day-first or --month-first on the command line)"

# A zone's name before an offset, as in GMT+2, which dateutil would read as two hours behind.
_NAMED_OFFSET = re.compile(r"(?<![a-z])(?:gmt|utc?|[a-z]{1,3}[sd]t|[cew]et) ?(?=[-+]\d)", re.I)
_ZONE_NAME = re.compile(r":\d\d(?:\.\d+)?(?: ?[AaPp][Mm])? ?(?![AP]M$)([A-Z]{1,5})$")
_OFFSET = re.compile(r":\d\d.*[-+−]\d")
# Hours ahead of UTC, for the names of RFC 5322 and Europe's.
_ZONES = {"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2}
_ZONES |= {"EET": 2, "EEST": 3, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6}
_ZONES |= {"PST": -8, "PDT": -7}

# What the date libraries don't read, and its ISO form.
_PERIODS: dict[str, Callable[[re.Match[str]], str]] = {
    _COMPACT.pattern: lambda m: "{}-{}-{} {}:{}:{}".format(m[1], m[2], m[3] or "01", *_clock(m)),
    r"(\d{4})[-: ]?q([1-4])": lambda m: f"{m[1]}-{3 * int(m[2]) - 2:02}",
    r"q([1-4])[-/ ](\d{4})": lambda m: f"{m[2]}-{3 * int(m[1]) - 2:02}",
    r"(\d{4})[- ]?m(\d\d?)": lambda m: f"{m[1]}-{int(m[2]):02}",
    r"(\d\d?)[-./](\d{4})": lambda m: f"{m[2]}-{int(m[1]):02}",
    r"(\d{4})-?w(\d\d?)": lambda m: date.fromisocalendar(int(m[1]), int(m[2]), 1).isoformat(),
}


def _clock(compact: re.Match[str]) -> tuple[str, ...]:
    return compact.groups("00")[3:]


def spread(cells: Sequence[str]) -> list[str]:
    """About a hundred cells from all over a column, without the missing ones."""
    return [cell for cell in cells[:: len(cells) // 100 + 1] if not is_missing(cell)]


def are_dates(cells: Sequence[str]) -> bool:
    """Whether a column of times holds dates, which may look like 20170820, or plain numbers."""
    sample = spread(cells)
    plain = sum(bool(_NUMBER.fullmatch(c)) and not _COMPACT.fullmatch(c) for c in sample)
    return 5 * plain < len(sample)


def parse_dates(column: pa.Array, dayfirst: bool | None) -> np.ndarray:
    """Cells as an array of dates, NaT where missing, and in UTC where they give an offset.

    Raises `BadCell` for one that is not a date, or that could be either of two.
    """
    import pyarrow as pa

    given = null_if_missing(column)
    for zone in None, "UTC":
        # Most columns are in ISO form throughout. A first look spares a long search for errors.
        with suppress(pa.ArrowInvalid):
            given[:100].cast(pa.timestamp("us", zone))
            return given.cast(pa.timestamp("us", zone)).to_numpy(zero_copy_only=False)

    cells = _with_offsets(column)
    sample = spread(cells[:: len(cells) // 100 + 1].to_pylist())
    if not any(map(_CLOCK_LAST.search, sample)) or all(map(_ISO.match, sample)):
        return _each_once(cells, dayfirst)
    # A million moments have few different days, and few different times of day.
    days, clocks = _days_and_clocks(cells)
    since_midnight = _each_once(clocks, dayfirst, "1970-01-01") - np.datetime64("1970-01-01")
    return _each_once(days, dayfirst) + since_midnight


def _days_and_clocks(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each cell cut at the last space before its first colon. With no such space it is a day."""
    from pyarrow import compute

    def halves(texts: pa.Array, mark: str, reverse: bool) -> list[pa.Array]:
        pieces = compute.split_pattern(texts, mark, max_splits=1, reverse=reverse)
        pairs = compute.list_slice(pieces, 0, 2, return_fixed_size_list=True).values
        return [pairs[0::2], pairs[1::2]]

    before, minutes = halves(cells, ":", reverse=False)
    days, hours = halves(before, " ", reverse=True)
    clocks = compute.binary_join_element_wise(" ", hours, ":", minutes, "")  # or null
    days = compute.if_else(clocks.is_valid(), compute.ascii_rtrim(days, ", "), cells)
    return days, clocks.fill_null("")


def _with_offsets(column: pa.Array) -> pa.Array:
    """The cells, with each time zone as a bare offset. One name throughout is just local time."""
    import pyarrow as pa
    from pyarrow import compute

    if not compute.match_substring_regex(column, r":\d\d.*[A-Za-z]{3}").true_count:
        return column
    cells = column.to_pylist()
    # JavaScript ends a date with its zone's full name, in brackets.
    cells = [re.sub(r"(?<=\d) \([\w ]+\)$", "", cell.replace("−", "-")) for cell in cells]
    cells = [_NAMED_OFFSET.sub("", cell) for cell in cells]
    names = {row: found[1] for row, cell in enumerate(cells) if (found := _ZONE_NAME.search(cell))}
    is_mixed = len(set(names.values())) > 1 or any(map(_OFFSET.search, cells))
    for row, name in names.items():
        cells[row] = cells[row].removesuffix(name).rstrip()
        if is_mixed and name not in _ZONES:
            raise BadCell(row, "is in a time zone of unknown offset. Write it like +02:00.")
        if is_mixed:
            cells[row] += f" {_ZONES[name]:+03}:00"
    return pa.array(cells)


def _each_once(cells: pa.Array, dayfirst: bool | None, prefix: str = "") -> np.ndarray:
    """pandas reads ISO dates all at once, and dateutil each different cell of what is left."""
    import pandas as pd

    encoded = cells.dictionary_encode()
    codes = encoded.indices.to_numpy()
    distinct = [prefix + cell for cell in encoded.dictionary.to_pylist()]
    # pandas would take 201708 for a day, and "today" for the present moment.
    iso = np.array([cell if _ISO.match(cell) else "" for cell in distinct], object)
    moments = pd.to_datetime(iso, format="ISO8601", errors="coerce", utc=True)
    dates = moments.tz_localize(None).to_numpy("datetime64[us]", copy=True)
    rest = [i for i in np.flatnonzero(np.isnat(dates)).tolist() if not is_missing(distinct[i])]
    try:
        dates[rest] = _written_dates([distinct[i] for i in rest], dayfirst)
    except BadCell as bad:
        raise BadCell(int(np.argmax(codes == rest[bad.row])), str(bad)) from None
    return dates[codes]


def _written_dates(cells: list[str], dayfirst: bool | None) -> np.ndarray:
    matches = list(map(_DAY_AND_MONTH.match, cells))
    dayfirst = _day_comes_first(matches, dayfirst)
    # Excel shows a month as Aug-17. Were that a day, the next row would be in August too.
    if all(map(_MONTH_AND_YEAR.fullmatch, cells)) and all(
        a[:3] != b[:3] for a, b in pairwise(cells)
    ):
        cells = [f"1-{cell}" for cell in cells]
    dates = []
    for row, (cell, match) in enumerate(zip(cells, matches, strict=True)):
        try:
            dates.append(_one_date(cell, match, dayfirst))
        except (ValueError, OverflowError):
            order = f" with the {'day' if dayfirst else 'month'} first" if match else ""
            raise BadCell(
                row, f"is not a date{order}. Write it like 2017-08-20, or leave the cell empty."
            ) from None
    short = {
        row: dates[row].year for row, cell in enumerate(cells) if not re.search(r"\d{4}", cell)
    }
    if short and max(short.values()) - min(short.values()) > 90:
        raise BadCell(
            min(short), "is among dates that need their century. Write years with four digits."
        )
    return np.array(dates, "datetime64[us]")


def _day_comes_first(matches: list[re.Match[str] | None], dayfirst: bool | None) -> bool:
    if dayfirst is not None:
        return dayfirst
    parts = {row: (int(m[1]), int(m[3]), m[4]) for row, m in enumerate(matches) if m}
    _refuse_year_first(parts)
    days = sum(first > 12 >= second for first, second, _ in parts.values())
    months = sum(second > 12 >= first for first, second, _ in parts.values())
    doubtful = [row for row, (first, second, _) in parts.items() if 12 >= first != second <= 12]
    if doubtful and not days and not months:
        raise BadCell(
            doubtful[0],
            f"may have the day or the month first, and no other date tells which. Give {_OPTIONS}.",
        )
    # Where both occur, the rarer kind is refused as it is read.
    return days > months


def _refuse_year_first(parts: dict[int, tuple[int, int, str]]) -> None:
    """Refuse dates like 17-08-20, 17-08-21, … where only the last part moves as days do."""
    firsts = {first for first, _, _ in parts.values()}
    lasts = {last for _, _, last in parts.values()}
    if len(lasts) > len(firsts) and all(
        12 < first <= date.today().year % 100 and len(last) == 2 and 1 <= int(last) <= 31
        for first, _, last in parts.values()
    ):
        raise BadCell(
            next(iter(parts)),
            "may have the year first or last. Write years with four digits or, if the day is "
            "first, give dayfirst=True (--day-first on the command line).",
        )


def _one_date(cell: str, match: re.Match[str] | None, dayfirst: bool) -> datetime:
    from dateutil.parser import parse

    if match:
        day, month = (match[1], match[3]) if dayfirst else (match[3], match[1])
        year = int(match[4]) if len(match[4]) == 4 else _full_year(int(match[4]))
        midnight = datetime(year, int(month), int(day))
        if match.end() == len(cell):
            return midnight
        cell = f"{midnight.date()} {cell[match.end() :]}"
    elif period := next((m for p in _PERIODS if (m := re.fullmatch(p, cell, re.I))), None):
        cell = _PERIODS[period.re.pattern](period)
    elif _NUMBER.fullmatch(cell) or re.match(r"\d{4}-(1[3-9]|[23]\d)", cell):
        # dateutil would make something of these, by swapping parts until they fit.
        raise ValueError(cell)
    # Without `tzinfos`, a zone's name would mean something else on another machine.
    moment = parse(cell, default=datetime.min, tzinfos=lambda _, offset: offset or 0)
    if moment.year == datetime.min.year:
        raise ValueError(cell)
    if not re.search(r"\d{4}", cell):
        moment = moment.replace(year=_full_year(moment.year % 100))
    return moment.astimezone(UTC).replace(tzinfo=None)


def _full_year(year: int) -> int:
    """The year that ends in these two digits, at most ten years from now."""
    latest = date.today().year + 10
    return latest - (latest - year) % 100
