"""Whether slower choices are more accurate, less accurate, or neither."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import count

from .trials import checked_trials

if TYPE_CHECKING:
    import pandas as pd

_LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class SpeedAccuracy:
    """What `speed_accuracy` found.

    Attributes:
        table: A row for each time bin: its `start`, `end`, mean `rt` and `trials`; `accuracy` in
            it, p(t); `cumulative_accuracy` up to its end, Q(t); and the distribution functions
            there of the times of correct and wrong choices, `correct_cdf` and `wrong_cdf`.
        verdict: "tradeoff", "complementarity", or "independence" unless it is rejected at 5 %.
        p_value: Of the two-sided Mann–Whitney test that correct and wrong choices are as fast.
        dominance: Which choices are the slower at every bin's end: "correct", "wrong" or "neither".

    >>> speed_accuracy([1, 2, 3, 4], [1, 1, 1, 0], bins=2).table.accuracy.tolist()
    [1.0, 0.5]
    """

    table: "pd.DataFrame"
    verdict: str
    p_value: float
    dominance: str


def speed_accuracy(rt: ArrayLike, correct: ArrayLike, bins: int = 10) -> SpeedAccuracy:
    """Accuracy against response time, in up to `bins` bins of equal counts, and a test of it.

    The test uses every time as it is, so the bins do not affect the verdict.

    Raises ValueError for a negative or missing time, or unless `correct` is 1 or 0 throughout.

    >>> speed_accuracy(rt=range(1, 21), correct=[1] * 12 + [0] * 8).verdict
    'complementarity'
    """
    import pandas as pd
    from scipy.stats import mannwhitneyu

    times, hits = checked_trials(rt, "correct", correct)
    shares = np.linspace(0, 1, min(count("bins", bins, least=1), len(times)) + 1)[1:]
    ends = np.unique(np.quantile(times, shares, method="inverted_cdf"))
    which = np.searchsorted(ends, times)
    trials, right = np.bincount(which), np.bincount(which, hits)
    with np.errstate(invalid="ignore"):
        correct_cdf, wrong_cdf = (np.cumsum(part) / part.sum() for part in (right, trials - right))
    table = pd.DataFrame(
        {
            "start": np.append(times.min(), ends[:-1]),
            "end": ends,
            "rt": np.bincount(which, times) / trials,
            "trials": trials,
            "accuracy": right / trials,
            "cumulative_accuracy": np.cumsum(right) / np.cumsum(trials),
            "correct_cdf": correct_cdf,
            "wrong_cdf": wrong_cdf,
        }
    )
    lead = wrong_cdf - correct_cdf
    slower = {(True, False): "correct", (False, True): "wrong"}
    dominance = slower.get((bool(np.any(lead > 0)), bool(np.any(lead < 0))), "neither")
    verdict, p_value = "independence", 1.0
    groups = times[hits == 1], times[hits == 0]
    if 0 < hits.sum() < len(hits) and np.ptp(times) > 0:
        # SciPy would count exactly whenever either group is small, which takes hours if one is not.
        method = "auto" if len(times) < 200 else "asymptotic"
        statistic, p_value = mannwhitneyu(*groups, method=method)
        if p_value < _LEVEL:
            later = statistic > math.prod(map(len, groups)) / 2
            verdict = "tradeoff" if later else "complementarity"
    return SpeedAccuracy(table, verdict, float(p_value), dominance)
