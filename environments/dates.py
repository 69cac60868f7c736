"""Dates as people write them. Nothing is guessed where day and month could be swapped."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from .numerals import BadCell, is_missing

if TYPE_CHECKING:
    import pandas as pd

_NUMBER = re.compile(r"[-+−]?[\d\s',]*(\.\d*)?(e[-+]?\d+)?|\d{1,3}(\.\d{3})+(,\d+)?", re.I)
_COMPACT = re.compile(
    r"((?:1[6-9]|2[01])\d\d)(0[1-9]|1[0-2])(?:(0[1-9]|[12]\d|3[01])(?:([01]\d|2[0-3])"
    r"([0-5]\d)?([0-5]\d)?)?)?(?:\.0+)?"
)
_DAY_AND_MONTH = re.compile(r"(?:[a-z]+\.?,? )?(\d\d?)([-./ ]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b", re.I)
_MONTH_AND_YEAR = re.compile(r"([a-z]{3})-(\d\d)", re.I)
_OPTIONS = "dayfirst=True or dayfirst=False (--day-first or --month-first on the command line)"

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


def parse_dates(cells: Sequence[str], dayfirst: bool | None) -> pd.DatetimeIndex:
    """Cells as dates, NaT where missing, and in UTC where they give an offset.

    Raises `BadCell` for one that is not a date, or that could be either of two.
    """
    import pandas as pd

    # pandas reads the usual column at once, and dateutil each different cell of what is left.
    dates = np.full(len(cells), "NaT", "datetime64[us]")
    if not any(map(_COMPACT.fullmatch, spread(cells))):
        dates = _all_at_once(cells, "ISO8601")
    rows = [row for row in np.flatnonzero(np.isnat(dates)).tolist() if not is_missing(cells[row])]
    if rows:
        codes, distinct = pd.factorize(np.array([cells[row] for row in rows], object))
        try:
            dates[rows] = _written_dates(list(distinct), dayfirst)[codes]
        except BadCell as bad:
            raise BadCell(rows[int(np.argmax(codes == bad.row))], str(bad)) from None
    return pd.DatetimeIndex(dates)


def _all_at_once(cells: Sequence[str], form: str) -> np.ndarray:
    import pandas as pd

    dates = pd.to_datetime(np.array(cells, object), format=form, errors="coerce", utc=True)
    parsed = dates.tz_localize(None).to_numpy("datetime64[us]", copy=True)
    # pandas takes these two words for the present moment, whatever the format.
    if "now" in cells or "today" in cells:
        parsed[np.isin(cells, ["now", "today"])] = "NaT"
    return parsed


def _written_dates(cells: list[str], dayfirst: bool | None) -> np.ndarray:
    matches = list(map(_DAY_AND_MONTH.match, cells))
    dayfirst = _day_comes_first(matches, dayfirst)
    months = list(map(_MONTH_AND_YEAR.fullmatch, cells))
    # Excel shows a month as Aug-17. Were that a day, the next row would be in August too.
    if all(months) and all(a[:3] != b[:3] for a, b in pairwise(cells)):
        cells = [f"1 {cell[:3]} {_full_year(int(cell[4:]))}" for cell in cells]

    dates = np.full(len(cells), "NaT", "datetime64[us]")
    if form := _form(cells[0], matches[0], dayfirst):
        dates = _all_at_once(cells, form)
    for row in np.flatnonzero(np.isnat(dates)).tolist():
        try:
            dates[row] = _one_date(cells[row], matches[row], dayfirst)
        except (ValueError, OverflowError):
            order = f" with the {'day' if dayfirst else 'month'} first" if matches[row] else ""
            raise BadCell(
                row, f"is not a date{order}. Write it like 2017-08-20, or leave the cell empty."
            ) from None
    return _in_their_century(cells, dates)


def _day_comes_first(matches: list[re.Match[str] | None], dayfirst: bool | None) -> bool:
    if dayfirst is not None:
        return dayfirst
    # Each different date, without its time of day, and a row that has it.
    rows = {match[0]: row for row, match in reversed(list(enumerate(matches))) if match}
    parts = {
        row: (int(match[1]), int(match[3]), match[4])
        for row in sorted(rows.values())
        if (match := matches[row])
    }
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


def _form(cell: str, match: re.Match[str] | None, dayfirst: bool) -> str | None:
    """A `strptime` format for a date like 8/20/17 10:30, the usual one in a long file."""
    if not match or match.start(1):
        return None
    order = ["%d", "%m"] if dayfirst else ["%m", "%d"]
    clock = ["", " %H:%M", " %H:%M:%S"][min(cell.count(":"), 2)]
    if cell.upper().endswith("M"):
        clock = clock.replace("%H", "%I") + " %p"
    return match[2].join([*order, "%Y" if len(match[4]) == 4 else "%y"]) + clock


def _one_date(cell: str, match: re.Match[str] | None, dayfirst: bool) -> datetime:
    from dateutil.parser import parse

    if match:
        day, month = (match[1], match[3]) if dayfirst else (match[3], match[1])
        year = int(match[4]) if len(match[4]) == 4 else _full_year(int(match[4]))
        cell = f"{date(year, int(month), int(day))} {cell[match.end() :]}"
    elif period := next((m for p in _PERIODS if (m := re.fullmatch(p, cell, re.I))), None):
        cell = _PERIODS[period.re.pattern](period)
    elif _NUMBER.fullmatch(cell) or re.match(r"\d{4}-(1[3-9]|[23]\d)", cell):
        # dateutil would make something of these, by swapping parts until they fit.
        raise ValueError(cell)
    # Without `tzinfos`, a zone's name would mean something else on another machine.
    moment = parse(cell, default=datetime.min, tzinfos=lambda _, offset: offset or 0)
    if moment.year == datetime.min.year:
        raise ValueError(cell)
    return moment.astimezone(UTC).replace(tzinfo=None)


def _full_year(year: int) -> int:
    """The year that ends in these two digits, at most ten years from now."""
    latest = date.today().year + 10
    return latest - (latest - year) % 100


def _in_their_century(cells: list[str], dates: np.ndarray) -> np.ndarray:
    """The dates with one rule for two-digit years, in place of each library's own."""
    import pandas as pd

    short = np.flatnonzero([not re.search(r"\d{4}", cell) for cell in cells])
    years = pd.DatetimeIndex(dates[short]).year.to_numpy()
    full = {year: _full_year(year % 100) for year in np.unique(years).tolist()}
    if full and max(full.values()) - min(full.values()) > 90:
        raise BadCell(
            int(short[0]), "is among dates that need their century. Write years with four digits."
        )
    for year, meant in full.items():
        if meant != year:
            rows = short[years == year]
            dates[rows] = pd.DatetimeIndex(dates[rows]) + pd.DateOffset(years=meant - year)
    return dates
