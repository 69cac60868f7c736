"""Reads a file of timed choices between two options."""

import re
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

import numpy as np

from beliefsim.environments import DataWarning, Table, read_table
from beliefsim.simulator.checks import NON_NEGATIVE, brief

from . import Reading, reader_options

if TYPE_CHECKING:
    import pandas as pd

# The options that describe such a file.
RtColumn = Annotated[str | None, "The data's column of response times.  [default: rt]"]
ChoiceColumn = Annotated[str | None, "The data's column of choices.  [default: choice]"]
CorrectColumn = Annotated[
    str | None, "A column that scores choices of a side, 1 if correct.  [default: correct]"
]
LeftColumn = Annotated[str | None, "The data's column of the left (upper) option's values."]
RightColumn = Annotated[str | None, "The data's column of the right (lower) option's values."]
DifferenceColumn = Annotated[str | None, "Or one column of left less right values."]
UpperCode = Annotated[str | None, "The choice that means left, if not left, 1 or true."]
TimeUnit = Annotated[str | None, "The unit of the times, s or ms.  [default: by their size]"]

FEWEST_TRIALS = 20

_TIMES = ("rt", "response time", "reaction time")
_UNITS = ("", " s", " (s)", " ms", " (ms)")
# Also as the last word of a name, as in PsychoPy's resp.corr and E-Prime's Target.ACC.
_SCORE_NAME = re.compile(r"(.*[\s._-])?((is)?correct|corr|accuracy|acc)", re.IGNORECASE)
# Codes that need no --upper, with the upper choice first.
_NUMBERS = (("1", "0"), ("1", "-1"), ("true", "false"))
_VERDICTS = (
    ("correct", "error"),
    ("correct", "incorrect"),
    ("correct", "wrong"),
    ("right", "wrong"),
)
_PAIRS = (("left", "right"), *_NUMBERS, *_VERDICTS)
_PILED = 0.005  # more trials than this share at the very slowest time mark a deadline
_LONGEST_MEDIAN = 100.0  # seconds


@dataclass(frozen=True, eq=False)
class Trials:
    """Choices with their times.

    Attributes:
        rows: `rt` in seconds, `choice` (1 is upper), and if known `difference` and `group`.
            If sides were chosen and scored, and there are no values, `better` is 1 where the upper
            option is the better one and −1 elsewhere.
        scored: Whether choice 1 is the better option in every trial, rather than a side.
        upper: What the file calls choice 1.
        by: What the file calls the groups.
    """

    rows: "pd.DataFrame"
    scored: bool
    upper: str
    by: str | None = None

    @property
    def differences(self) -> np.ndarray | None:
        """The upper option's value less the lower one's, if the file has values."""
        return self.rows.difference.to_numpy() if "difference" in self.rows else None

    @property
    def better(self) -> np.ndarray:
        """For each trial: 1 if the upper option is better, −1 if the lower, 0 if not known."""
        if self.differences is not None:
            return np.sign(self.differences)
        if "better" in self.rows:
            return self.rows.better.to_numpy()
        return np.full(len(self.rows), float(self.scored))

    def judged(self) -> "pd.DataFrame":
        """The rows in which one option is known to be better, with `correct` if it was chosen."""
        better = self.better
        return self.rows.assign(correct=self.rows.choice == (better > 0))[better != 0]

    def groups(self) -> dict[str, "Trials"]:
        """The trials of each group in order of appearance, or else "all"."""
        if self.by is None:
            return {"all": self}
        parts = self.rows.groupby("group", sort=False)
        return {str(name): replace(self, rows=rows) for name, rows in parts}


def read_trials(
    path: Path | str,
    *,
    rt: str | None = None,
    choice: str | None = None,
    correct: str | None = None,
    left: str | None = None,
    right: str | None = None,
    difference: str | None = None,
    by: str | None = None,
    upper: str | None = None,
    unit: str | None = None,
    scored: bool | None = None,
    small_groups: bool = False,
    **reading: Unpack[Reading],
) -> Trials:
    """The trials in a file. The arguments are the options of `beliefsim choice`.

    With `small_groups`, groups with too few trials to be fitted alone are kept.
    Rows left out, and times read as milliseconds, are reported in a `DataWarning`.
    Raises ValueError, naming the option that settles it, for a file that is unclear.

    >>> from beliefsim.agents.ddm import DDM
    >>> DDM(1).sample(50, seed=1).to_csv("trials.csv")
    >>> read_trials("trials.csv").rows.columns.tolist()
    ['rt', 'choice']
    """
    if (left is None) != (right is None) or (left is not None and difference is not None):
        raise ValueError("Give the values as both --left and --right, or as --difference alone.")
    table = read_table(path, **reader_options(path, reading))
    rt = _column(table, "--rt", rt, [name + ending for name in _TIMES for ending in _UNITS])
    choice = _column(table, "--choice", choice, ["choice", "response", *_score_columns(table)])
    codes = _codes(table, choice)
    if scored is None:
        verdicts = any(set(codes.dropna()) == set(pair) for pair in _VERDICTS)
        scored = verdicts or (choice in _score_columns(table) and "left" not in set(codes))
    named = {"left": left, "right": right, "difference": difference}
    columns = {key: table.numbers(name) for key, name in named.items() if name is not None}
    if not scored and (scores := _scores(table, correct, choice, codes)) is not None:
        columns["score"] = scores
    if by is not None:
        by, columns["group"] = table.find(by), table.text(by)
    rows = table.complete(rt=table.numbers(rt, NON_NEGATIVE), choice=codes, **columns)
    rows = table.leave_out(rows, rows.rt == 0, f"with no response, as {rt} is 0")
    slowest = rows.rt == rows.rt.max()
    if max(2, _PILED * len(rows)) < slowest.sum() < len(rows) / 2:
        rows = table.leave_out(
            rows, slowest, f"that timed out, as {rt} is {rows.rt.max():g} in all"
        )
    if len(rows) < FEWEST_TRIALS:
        raise ValueError(f"{table.name} has {len(rows)} trials, but needs {FEWEST_TRIALS} or more.")
    if by is not None and not small_groups:
        few = rows.groupby("group").rt.transform("size") < FEWEST_TRIALS
        rows = table.leave_out(rows, few, f"whose {by} has fewer than {FEWEST_TRIALS} trials")
    times = rows.rt.groupby(rows.get("group", np.zeros(len(rows))))
    alike = (times.transform("nunique") < 3) & (times.transform("size") >= FEWEST_TRIALS)
    rows = table.leave_out(rows, alike, f"among which {rt} hardly varies")
    if left is not None:
        rows = rows.assign(difference=rows.left - rows.right).drop(columns=["left", "right"])

    code = _upper_code(table, choice, rows.choice, upper)
    rows = rows.assign(rt=_seconds(table, rows.rt, unit), choice=(rows.choice == code).astype(int))
    if scored and "difference" in rows:
        rows = rows.assign(difference=rows.difference.abs())
    if "score" in rows:
        rows = _with_better_side(rows)
    trials = Trials(rows, scored, code, by)
    _check_values(table, trials)
    return trials


def _column(table: Table, option: str, given: str | None, usual: list[str]) -> str:
    if given is None and not any(name in table for name in usual):
        raise ValueError(
            f"{table.name} has no column {usual[0]!r}. Give {option} with one of: "
            f"{', '.join(table.columns)}."
        )
    return table.find(*usual) if given is None else table.find(given)


def _score_columns(table: Table) -> list[str]:
    return [name for name in table.columns if _SCORE_NAME.fullmatch(name)]


def _scores(table: Table, given: str | None, choice: str, sides: "pd.Series") -> "pd.Series | None":
    """Whether each choice of a side was correct, if a column says so or holds the correct side."""
    for name in _score_columns(table) if given is None else [table.find(given)]:
        if name == choice:
            continue
        codes = _codes(table, name)
        found = set(codes.dropna())
        for right, wrong in _NUMBERS + _VERDICTS:
            if found and found <= {right, wrong}:
                return codes.map({right: 1.0, wrong: 0.0})
        if found and found <= set(sides):
            return (codes == sides).astype(float).where(codes.notna()).rename(name)
    if given is not None:
        raise ValueError(
            f"{table.name}: --correct must name a column of 1 and 0, or of the correct side, "
            f"other than the choices, but {given} is neither."
        )
    return None


def _with_better_side(rows: "pd.DataFrame") -> "pd.DataFrame":
    """Turn scores into the better side. It gives their signs to differences that have none."""
    better = np.where(rows.choice == rows.score, 1.0, -1.0)
    rows = rows.drop(columns="score")
    if "difference" not in rows:
        return rows.assign(better=better)
    if (rows.difference >= 0).all():
        return rows.assign(difference=rows.difference * better)
    return rows


def _codes(table: Table, column: str) -> "pd.Series":
    """The choices, each in its one spelling."""
    if not table.is_text(column):
        return table.numbers(column).map(_spelling, na_action="ignore")
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # LEFT is left
        words = table.text(column, missing=True)
    return words.map({word: _spelling(word) for word in words.dropna().unique()})


def _spelling(code: str | float) -> str:
    try:
        return f"{float(code) + 0:.15g}"
    except ValueError:
        return str(code).strip().casefold().removesuffix(".")


def _upper_code(table: Table, column: str, codes: "pd.Series", upper: str | None) -> str:
    found = list(codes.value_counts().index)
    listed = " and ".join(map(brief, sorted(found[:2])))
    if len(found) > 2:
        table.require(column, codes.isin(found[:2]), f"one of two choices, {listed}, or empty")
    if upper is not None:
        if _spelling(upper) not in found:
            raise ValueError(f"--upper is {brief(upper)}, but {column} holds {listed}.")
        return _spelling(upper)
    for pair in _PAIRS:
        if set(found) <= set(pair):
            return pair[0]
    raise ValueError(
        f"{table.name}: {column} holds {listed}. Say which is the left (upper) option with "
        "--upper VALUE."
    )


def _seconds(table: Table, times: "pd.Series", unit: str | None) -> "pd.Series":
    if unit not in (None, "s", "ms"):
        raise ValueError(f"--unit must be s or ms, but is {brief(unit)}.")
    if unit is None and times.median() > _LONGEST_MEDIAN:
        unit = "ms"
        table.warn(
            f"the times look like milliseconds (their median is {times.median():g}), "
            "so they were converted to seconds. If they are seconds, give --unit s."
        )
    return times / 1000 if unit == "ms" else times


def _check_values(table: Table, trials: Trials) -> None:
    correct = trials.judged().correct
    if "better" in trials.rows:  # the file's own scores cannot be the wrong way round
        return
    if trials.differences is not None and correct.empty:
        raise ValueError(f"{table.name}: the two options' values are equal in every trial.")
    errors = (~correct).sum()
    if 2 * errors - len(correct) > 3 * np.sqrt(len(correct)):  # standard errors over half
        raise ValueError(
            f"{table.name}: the worse option is chosen in {1 - correct.mean():.0%} of the trials, "
            f"if {brief(trials.upper)} means {'correct' if trials.scored else 'left'}. Give the "
            "other choice as --upper, or swap --left and --right."
        )
