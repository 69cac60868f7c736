"""Reads a file of trials, each as an effect with its standard error."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from beliefsim.environments import Table
from beliefsim.simulator import Check

from . import drug_columns as usual
from .drug_columns import find_column, interval_columns, is_among

if TYPE_CHECKING:
    import pandas as pd

MOST_TRIALS = 20_000
CONFIDENCE = Check("above 0.5 and below 1", lambda x: 0.5 < x < 1)

_ERROR = Check("positive (from 1e-20 to 1e20)", lambda x: (x >= 1e-20) & (x <= 1e20))
_VARIANCE = Check("positive (from 1e-40 to 1e40)", lambda x: (x >= 1e-40) & (x <= 1e40))
_VALUE = Check("from -1e20 to 1e20", lambda x: abs(x) <= 1e20)
_COUNT = Check("a count", lambda x: (x >= 0) & (x <= 1e15) & (x % 1 == 0))


@dataclass(frozen=True)
class Columns:
    """What a user says of the file; None is left to the names. The options of `analyse`."""

    time: str | None = None
    value: str | None = None
    error: str | None = None
    variance: str | None = None
    lower: str | None = None
    upper: str | None = None
    coverage: float | None = None
    ratio: bool | None = None
    counts: str | None = None


@dataclass(frozen=True, eq=False)
class Trials:
    """Trials in order of time, and then of the file.

    Attributes:
        rows: `time`, `value`, `error` and, if the file names them, `trial`.
        years: Since the first.
        time, effect: What to call the times and the values.
        source: Says which columns gave the values and errors.
    """

    rows: pd.DataFrame
    years: np.ndarray
    time: str
    effect: str
    source: str


@dataclass(frozen=True, eq=False)
class _Effects:
    """`rows` has each trial's `value` and `error`; `name` and `source` are as in `Trials`."""

    rows: pd.DataFrame
    name: str
    source: str


def read_trials(table: Table, given: Columns) -> Trials:
    """Raises ValueError, naming the option that settles it, for a file that is unclear.

    >>> from beliefsim.environments import read_table
    >>> with open("trials.csv", "w") as file:
    ...     print("year,ai,n1i,ci,n2i", "1991,10,20,4,20", sep="\\n", file=file)
    >>> read_trials(read_table("trials.csv"), Columns()).rows.round(3).to_dict("records")
    [{'time': 1991, 'value': 1.386, 'error': 0.716}]
    """
    if len(table) > MOST_TRIALS:
        raise ValueError(f"{table.name} has {len(table):,} rows, and the limit is {MOST_TRIALS:,}.")
    if (given.lower is None) != (given.upper is None):
        raise ValueError("An interval needs both --lower and --upper.")
    ways = [name for name in ("error", "variance", "lower", "counts") if getattr(given, name)]
    if len(ways) > 1:
        raise ValueError(f"--{ways[0]} and --{ways[1]} both give the errors. Give one of them.")
    if given.counts and given.value:
        raise ValueError("--counts and --value both give the effects. Give one of them.")
    time = find_column(table, given.time, usual.TIMES)
    if time is None:
        raise _needs(table, "the column of times with --time")
    effects = _effects(table, given, time)

    rows = effects.rows[["time", "value", "error"]]
    if label := find_column(table, None, usual.LABELS):
        rows.insert(0, "trial", table.text(label))
    rows = rows.sort_values("time", kind="stable").reset_index(drop=True)
    elapsed = rows.time - rows.time.iloc[0]
    if elapsed.dtype.kind == "m":
        elapsed = elapsed.dt.total_seconds() / (365.25 * 86_400)
    elif (rows.time % 1 == 0).all() and rows.time.abs().max() < 2**53:
        rows["time"] = rows.time.astype(int)
    return Trials(rows, elapsed.to_numpy(float), time, effects.name, effects.source)


def _effects(table: Table, given: Columns, time: str) -> _Effects:
    """From the first there is of: standard errors, variances, intervals and counts."""
    if given.counts:
        names = [table.find(name.strip()) for name in given.counts.split(",")]
        if len(set(names)) != 4:
            raise ValueError(
                "--counts needs four columns: treated events, treated total, control events and "
                "control total, with commas between."
            )
        return _from_counts(table, time, names)
    value = find_column(
        table, given.value, [*usual.GENERAL, *usual.LOGS, *usual.DIFFERENCES, *usual.RATIOS]
    )
    error = find_column(table, given.error, [*usual.ERRORS, *usual.LOG_ERRORS])
    variance = find_column(table, given.variance, usual.VARIANCES)
    if given.variance or given.lower:
        error = None
    if given.error and is_among(table, error, usual.VARIANCES):
        table.warn(f"read {error} as variances, going by its name.")
        error, variance = None, error
    if given.lower and given.upper:
        ends = [table.find(given.lower), table.find(given.upper)]
    else:
        ends = interval_columns(table)

    spread = None if given.lower else error or variance
    if value and spread and len({time, value, spread}) < 3:
        raise ValueError("time, value and error must be three different columns.")
    is_ratio = is_among(table, value, usual.RATIOS) if given.ratio is None else given.ratio
    # An error beside a ratio may be on either scale, so an interval says more.
    if is_ratio and ends and not (given.error or given.variance):
        spread = None
    if value and spread:
        return _from_errors(table, time, value, spread, spread == variance, given.ratio)
    if ends and (value or given.lower):
        return _from_intervals(table, time, value, ends, given)
    if not (given.value or given.error or given.variance):
        for four in *usual.EVENTS_AND_TOTALS, *usual.EVENTS_AND_OTHERS:
            if all(name in table for name in four):
                return _from_counts(table, time, [table.find(name) for name in four])
    if value is None:
        raise _needs(table, "the column of effects with --value, or those of events with --counts")
    raise _needs(table, "the effects' precision with --error, --variance, or --lower and --upper")


def _from_errors(
    table: Table, time: str, value: str, spread: str, is_variance: bool, ratio: bool | None
) -> _Effects:
    if ratio is None and is_among(table, value, usual.RATIOS):
        if not re.search("log|ln", spread, re.I):
            raise ValueError(
                f"{table.name}: {value} is a ratio, and {spread} may belong to it or to its log. "
                "Give --ratio for the log, or --no-ratio to take both as they are."
            )
        ratio = True
    rows = table.complete(
        time=table.times(time),
        value=table.numbers(value, _ERROR if ratio else _VALUE),
        error=table.numbers(spread, _VARIANCE if is_variance else _ERROR),
    )
    if is_variance:
        rows = rows.assign(error=np.sqrt(rows.error))
    if ratio:
        rows, value = rows.assign(value=np.log(rows.value)), f"log {value}"
    kind = "variance" if is_variance else "standard error"
    return _Effects(rows, value, f"Each effect is {value}, with its {kind} in {spread}.")


def _from_intervals(
    table: Table, time: str, value: str | None, ends: list[str], given: Columns
) -> _Effects:
    from scipy.special import ndtri

    low, high = map(table.numbers, ends) if len(ends) == 2 else _both_ends(table, ends[0])
    middle = {} if value is None else {"value": table.numbers(value, _VALUE)}
    rows = table.complete(time=table.times(time), **middle, low=low, high=high)
    table.require(ends[-1], rows.low < rows.high, "above the interval's lower end")
    if value is not None:
        table.require(value, rows.value.between(rows.low, rows.high), "inside its interval")
    ratio = _are_ratios(table, value, rows) if given.ratio is None else given.ratio
    if ratio:
        table.require(ends[0], rows.low > 0, "above 0, as a ratio is")
        rows = rows.assign(**{name: np.log(rows[name]) for name in [*middle, "low", "high"]})
    if value is None:
        rows = rows.assign(value=(rows.low + rows.high) / 2)

    stated = re.search(usual.LEVEL, ends[0])
    coverage = int(stated[0]) / 100 if stated else 0.95
    if given.coverage is not None:
        coverage = CONFIDENCE.number("coverage", given.coverage)
    rows = rows.assign(error=(rows.high - rows.low) / (2 * ndtri((1 + coverage) / 2)))
    table.require(ends[-1], _ERROR.holds(rows.error), "from 1e-20 to 1e20 above the lower end")
    name = f"{'log ' if ratio else ''}{value or 'estimate'}"
    interval = f"the {100 * coverage:g} % interval in {' and '.join(ends)}"
    return _Effects(rows, name, f"Each effect is {name}, with its standard error from {interval}.")


def _both_ends(table: Table, column: str) -> list[pd.Series]:
    """The ends of intervals written like 0.36-1.18 or [0.36, 1.18]."""
    cells = table.text(column, missing=True)
    ends = cells.str.extract(usual.INTERVAL)
    table.require(column, cells.isna() | ends[0].notna(), "an interval, such as 0.36 to 1.18")
    return [ends[i].str.replace("−", "-").astype(float).rename(column) for i in (0, 1)]


def _are_ratios(table: Table, value: str | None, rows: pd.DataFrame) -> bool:
    """By the name, or else by whether the values lie midway between their ends only in logs."""
    if is_among(table, value, usual.RATIOS):
        return True
    if is_among(table, value, [*usual.LOGS, *usual.DIFFERENCES]) or (rows.low <= 0).any():
        return False
    if value is not None:
        off_plain = (rows.value - (rows.low + rows.high) / 2).abs().sum()
        off_logs = (rows.value - np.sqrt(rows.low * rows.high)).abs().sum()
        if off_plain < off_logs / 2:
            return False
        if off_logs < off_plain / 2:
            table.warn(f"took {value} for ratios, as its intervals are symmetric in logs.")
            return True
    raise ValueError(
        f"{table.name}: the intervals may be those of ratios, whose logs are pooled, or of "
        "differences. Give --ratio or --no-ratio."
    )


def _from_counts(table: Table, time: str, names: list[str]) -> _Effects:
    """Log odds ratios, with Woolf's standard errors."""
    counts = {key: table.numbers(name, _COUNT) for key, name in zip("abcd", names, strict=True)}
    rows = table.complete(time=table.times(time), **counts)
    if not is_among(table, names[1], [others[1] for others in usual.EVENTS_AND_OTHERS]):
        table.require(names[0], rows.a <= rows.b, f"at most {names[1]}")
        table.require(names[2], rows.c <= rows.d, f"at most {names[3]}")
        rows = rows.assign(b=rows.b - rows.a, d=rows.d - rows.c)
    rows = table.leave_out(rows, (rows.a + rows.b) * (rows.c + rows.d) == 0, "with an empty arm")
    alike = (rows.a + rows.c) * (rows.b + rows.d) == 0
    rows = table.leave_out(rows, alike, "in which nobody had the event, or everybody did")
    cells = rows[list("abcd")].to_numpy(copy=True)
    has_zero = (cells == 0).any(axis=1)
    if has_zero.any():
        cells[has_zero] += 0.5
        table.warn(
            f"added 0.5 to the counts of each trial with a zero ({has_zero.sum():,} in all)."
        )
    rows = rows.assign(value=np.log(cells) @ [1, -1, -1, 1], error=np.sqrt((1 / cells).sum(axis=1)))
    source = f"Each effect is a log odds ratio, from the counts in {', '.join(names)}."
    return _Effects(rows, "log odds ratio", source)


def _needs(table: Table, what: str) -> ValueError:
    return ValueError(f"Name {what}. {table.name} has: {', '.join(table.columns)}.")
