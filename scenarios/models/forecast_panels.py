"""Reads a panel of forecasts, and pairs each with the same person's in the survey before."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.environments import Table, read_table
from beliefsim.simulator.checks import FINITE

from .forecast_moments import Pairs

if TYPE_CHECKING:
    import pandas as pd

#: The columns, and the other names by which each is found.
COLUMNS = {
    "forecaster": ("id", "respondent", "subject"),
    "survey": ("survey_date", "date", "wave"),
    "target": ("target_date", "target_period"),
    "forecast": ("prediction",),
    "outcome": ("actual", "realized", "realised"),
}
FEWEST_SURVEYS = 20

_KEYS = ["forecaster", "survey", "target"]


@dataclass(frozen=True)
class Panel:
    """A file's forecasts. A period is the usual time between surveys.

    Attributes:
        rows: The file's columns, sorted, with each row's `period`, `horizon` and `revision`.
        outcomes: One for each target that has one, indexed by periods since the first pairs.
    """

    rows: "pd.DataFrame"
    outcomes: "pd.Series"
    pairs: Pairs

    @property
    def surveys(self) -> int:
        """How many surveys have pairs."""
        return len(np.unique(self.pairs.survey))

    @property
    def usual_size(self) -> int:
        """How many forecasters make a consensus: the harmonic mean, which sets its noise."""
        return max(2, round(1 / np.mean(1 / np.bincount(self.pairs.question))))


def read_panel(path: Path, columns: Mapping[str, str | None], **options: Any) -> Panel:
    """`columns` has the file's own name for any of `COLUMNS`, and `options` go to `read_table`."""
    table = read_table(path, **options)
    rows = _rows(table, {key: _column(table, key, columns.get(key)) for key in COLUMNS})
    surveys, targets = _as_numbers(rows.survey), _as_numbers(rows.target)
    times = np.unique(surveys)
    if len(times) <= FEWEST_SURVEYS:
        raise _too_few(table, len(times) - 1)

    # Months and quarters differ in length, so a period is the mean of the usual gaps.
    gaps = np.diff(times)
    steps = np.round(gaps / np.sort(gaps)[len(gaps) // 2]).astype(int)
    period = gaps[steps == 1].mean()
    _check_steps(table, np.unique(rows.survey), steps)
    periods = np.concatenate([[0], np.round(gaps / period).cumsum().astype(int)])
    ahead = (targets - surveys) / period
    rows = rows.assign(
        period=periods[times.searchsorted(surveys)],
        horizon=np.round(ahead).clip(min=0).astype(int),
        time=(targets - times[0]) / period,
    )
    late = rows.horizon.eq(0) & (ahead < -0.99)
    rows = table.leave_out(rows, late, "whose target is before its survey").sort_values(_KEYS)

    before = rows[["forecaster", "target", "period", "forecast"]].assign(period=rows.period + 1)
    rows = rows.merge(before, "left", ["forecaster", "target", "period"], suffixes=("", "_before"))
    rows["revision"] = rows.forecast - rows.pop("forecast_before")
    outcomes = rows.groupby("time").outcome.mean().dropna()
    rows["outcome"] = rows.outcome.fillna(rows.time.map(outcomes))
    pairs = _pairs(table, rows)
    outcomes.index -= rows.dropna(subset=["revision", "outcome"]).period.min()
    return Panel(rows, outcomes, pairs)


def _column(table: Table, key: str, given: str | None) -> str:
    try:
        return table.find(given) if given else table.find(key, *COLUMNS[key])
    except ValueError as error:
        if not given:
            error.add_note(f"Name the column with --{key}.")
        raise


def _rows(table: Table, names: Mapping[str, str]) -> "pd.DataFrame":
    """The forecasts, each once. Only an outcome may be missing."""
    if len(set(names.values())) < len(names):
        raise ValueError(f"The five columns must differ, but are {', '.join(names.values())}.")
    if table.is_dates(names["survey"]) != table.is_dates(names["target"]):
        raise ValueError(
            f"{table.name}: {names['survey']} and {names['target']} must both be dates, or both "
            "numbers. A target is the time that is forecast, and not the horizon."
        )
    rows = table.complete(
        forecaster=table.text(names["forecaster"]),
        survey=table.times(names["survey"]),
        target=table.times(names["target"]),
        forecast=table.numbers(names["forecast"], FINITE),
    )
    rows = rows.assign(outcome=table.numbers(names["outcome"], FINITE))
    rows = table.leave_out(rows, rows.duplicated(), "given twice")
    wording = "the only one by its forecaster in that survey for that target"
    table.require(names["forecast"], ~rows.duplicated(_KEYS), wording)
    return rows


def _as_numbers(times: "pd.Series") -> np.ndarray:
    values = times.to_numpy()
    return values.astype("datetime64[s]").astype(float) if values.dtype.kind == "M" else values


def _check_steps(table: Table, surveys: np.ndarray, steps: np.ndarray) -> None:
    """`steps` are the gaps between the surveys, in whole periods."""

    def first(where: np.ndarray) -> str:
        pair = surveys[int(where.argmax()) :][:2]
        dated = pair.dtype.kind == "M"
        return " and ".join(np.datetime_as_string(pair, "D") if dated else map("{:g}".format, pair))

    if (steps == 0).any():
        raise ValueError(
            f"{table.name}: the surveys {first(steps == 0)} are much closer than the others. "
            "Give all the forecasts of one round the same date."
        )
    if (steps > 1).any():
        table.warn(
            f"no revision is taken across the gaps where surveys are missing, such "
            f"as between {first(steps > 1)} ({(steps > 1).sum():,} in all)."
        )


def _pairs(table: Table, rows: "pd.DataFrame") -> Pairs:
    if rows.outcome.isna().all():
        raise ValueError(f"{table.name} has no outcomes, so the forecasts have no errors.")
    paired = rows.dropna(subset=["revision", "outcome"])
    if paired.period.nunique() < FEWEST_SURVEYS:
        raise _too_few(table, paired.period.nunique())
    pairs = Pairs(
        survey=(paired.period - paired.period.min()).to_numpy(),
        question=paired.groupby(["period", "target"]).ngroup().to_numpy(),
        forecast=paired.forecast.to_numpy(),
        revision=paired.revision.to_numpy(),
        error=(paired.outcome - paired.forecast).to_numpy(),
        horizons=sorted(set(paired.horizon.tolist())),
    )
    moments = pairs.moments()
    if not moments["dispersion"] > 0:
        raise ValueError(f"{table.name} has no survey in which two forecasters disagree.")
    if np.isnan(moments["individual_slope"] + moments["consensus_slope"]):
        raise ValueError(f"In {table.name} the revisions never vary, so they have no slope.")
    return pairs


def _too_few(table: Table, surveys: int) -> ValueError:
    return ValueError(
        f"It takes {FEWEST_SURVEYS} surveys with revisions and outcomes, and {table.name} has at "
        f"most {surveys}. A revision needs one forecaster's forecasts of the same target in two "
        "surveys running."
    )
