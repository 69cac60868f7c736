"""Whether a fitted model fits at all: the file's trials against trials drawn from the model."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..choice_trials import Trials
from .choice_models import MODELS, Subject

if TYPE_CHECKING:
    import pandas as pd

QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)

_DRAWN = 200_000  # trials from each model, or five for each real one if that is more
_CONDITIONS = 6
_FEWEST = 20  # trials of a condition and outcome, for its quantiles


class Misfit(NamedTuple):
    """A test of the counts between quantiles, and the root mean square miss of a quantile."""

    p_value: float
    miss: float


def replicas(trials: Trials, fits: "pd.DataFrame", model: str) -> Trials:
    """The same trials many times over, with times and choices drawn from each group's fit."""
    import pandas as pd

    copies = max(math.ceil(_DRAWN / 2 / len(trials.rows)), 3)
    own, parts = fits[fits.model == model].set_index("group"), []
    for number, (name, group) in enumerate(trials.groups().items()):
        row = own.loc[name]
        windows = {"window": (row.fastest, row.lapse_window), "guess_end": row.guess_end}
        laws = MODELS[model].laws(row, replace(Subject.of(group), **windows))
        repeated = group.rows.iloc[np.tile(np.arange(len(group.rows)), copies)]
        for half, law in enumerate((laws[0], laws[-1])):
            drawn = law.sample(len(repeated), seed=2 * number + half)
            parts.append(repeated.assign(rt=drawn.rt.to_numpy(), choice=drawn.choice.to_numpy()))
    return replace(trials, rows=pd.concat(parts, ignore_index=True))


def quantile_table(trials: Trials, drawn: dict[str, Trials]) -> "pd.DataFrame":
    """For each condition, outcome and quantile: the `observed` time, and each model's.

    The observed one has a 95 % interval, between two order statistics.
    """
    import pandas as pd
    from scipy.stats import binom

    seen = _times_by_cell(trials, trials)
    predicted = {name: _times_by_cell(each, trials) for name, each in drawn.items()}
    parts = []
    for cell, times in seen.items():
        if len(times) >= _FEWEST:
            part = {"condition": cell[0], "outcome": cell[1], "trials": len(times)}
            part |= {"quantile": QUANTILES, "observed": np.quantile(times, QUANTILES)}
            below, within = binom.interval(0.95, len(times), QUANTILES)
            ranks = np.clip([below - 1, within], 0, len(times) - 1).astype(int)
            part["observed_low"], part["observed_high"] = np.sort(times)[ranks]
            for name, cells in predicted.items():
                part[name] = np.quantile(cells.get(cell, [math.nan]), QUANTILES)
            parts.append(pd.DataFrame(part))
    columns = ["condition", "outcome", "trials", "quantile", "observed"]
    columns += ["observed_low", "observed_high", *drawn]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)


def misfit(trials: Trials, drawn: Trials) -> Misfit | None:
    """Pearson's test of the counts in each condition, by outcome and between the model's quantiles.

    It takes no degrees of freedom off for the fitted parameters, and so rejects too seldom.
    """
    from scipy.stats import chi2

    seen, predicted = _times_by_cell(trials, trials), _times_by_cell(drawn, trials)
    ratio = len(trials.rows) / len(drawn.rows)
    statistic, bins, misses = 0.0, 0, []
    for cell in sorted(seen.keys() | predicted.keys()):
        real, model = seen.get(cell, np.empty(0)), predicted.get(cell, np.empty(0))
        cuts = np.quantile(model, QUANTILES) if len(model) * ratio >= 50 else np.empty(0)
        counts, in_model = (
            np.bincount(np.searchsorted(cuts, times), minlength=len(cuts) + 1)
            for times in (real, model)
        )
        expected = in_model * ratio
        # The floor keeps a count or two, where hardly any were expected, from deciding the test.
        statistic += ((counts - expected) ** 2 / np.maximum(expected, 5)).sum() / (1 + ratio)
        bins += len(counts)
        if len(cuts) and len(real):
            misses.append((len(real), np.mean((np.quantile(real, QUANTILES) - cuts) ** 2)))
    if not misses:
        return None
    weights, squares = np.transpose(misses)
    freedom = bins - len({condition for condition, _ in predicted})
    return Misfit(
        float(chi2.sf(statistic, freedom)), math.sqrt(np.average(squares, weights=weights))
    )


def _times_by_cell(trials: Trials, real: Trials) -> dict[tuple[str, str], np.ndarray]:
    """Times by condition and outcome. Conditions are classes of the size of `real` differences."""
    rows, better = trials.rows, trials.better
    outcomes = ["correct", "wrong", "either"] if better.any() else ["left", "right"]
    outcome = np.where(better == 0, 2, rows.choice != (better > 0))
    if not better.any():
        outcome = 1 - rows.choice.to_numpy()
    names, condition = ["all"], np.zeros(len(rows), dtype=int)
    if trials.differences is not None and real.differences is not None:
        names, tops = _classes(_sizes(real.differences))
        condition = np.searchsorted(tops, _sizes(trials.differences))
    cells = rows.rt.groupby([condition, outcome])
    return {(names[c], outcomes[o]): times.to_numpy() for (c, o), times in cells}


def _sizes(differences: np.ndarray) -> np.ndarray:
    # Decimal values such as 0.3 − 0.1 and 0.2 differ only by rounding.
    return abs(differences).astype(np.float32)


def _classes(sizes: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The name and the largest size of each class."""
    tops = distinct = np.unique(sizes)
    if len(distinct) > _CONDITIONS:
        count = int(np.clip(len(sizes) // 150, 1, _CONDITIONS))
        tops = np.unique(np.quantile(sizes, np.arange(1, count + 1) / count, method="lower"))
        tops = np.union1d(tops, distinct[distinct == 0])  # ties have no correct choice
    bottoms = distinct[np.append(0, np.searchsorted(distinct, tops[:-1], "right"))]
    pairs = zip(bottoms, tops, strict=True)
    return [f"{a:.6g}" if a == b else f"{a:.3g} to {b:.3g}" for a, b in pairs], tops
