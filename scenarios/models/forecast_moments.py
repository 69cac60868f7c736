"""The regressions of forecasts' errors on their revisions, and how far forecasters disagree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .. import Comparison, Estimate

if TYPE_CHECKING:
    import pandas as pd

MOMENTS = ("individual_slope", "consensus_slope", "dispersion")


@dataclass(frozen=True)
class Pairs:
    """The forecasts that have both a revision and an error, as arrays of one length.

    Attributes:
        survey: The survey's period, a whole number from 0.
        question: A number from 0 for each survey and target, with none left out.
        horizons: The periods from survey to target that occur.
    """

    survey: np.ndarray
    question: np.ndarray
    forecast: np.ndarray
    revision: np.ndarray
    error: np.ndarray
    horizons: Sequence[int]

    @classmethod
    def of_trace(
        cls, trace: "pd.DataFrame", persistence: float, horizons: Sequence[int], burn_in: int
    ) -> "Pairs":
        """From one group's trace, with a wake-up in each period, about an AR(1) state around 0."""
        period, agent = trace["time"].to_numpy().astype(int), trace["agent"].to_numpy()
        agent = agent - agent.min()
        beliefs, state = np.empty((period.max() + 1, agent.max() + 1)), np.empty(period.max() + 1)
        beliefs[period, agent], state[period] = trace["mean"].to_numpy(), trace["state"].to_numpy()

        surveys, ahead = np.arange(burn_in, len(state) - max(horizons)), np.array(horizons)[:, None]
        fading = persistence ** ahead[..., None]  # the axes are horizon, survey and forecaster
        forecast = fading * beliefs[surveys]
        revision = forecast - fading * persistence * beliefs[surveys - 1]
        error = state[surveys + ahead, None] - forecast
        question = np.arange(forecast.size) // beliefs.shape[1]
        survey = question % len(surveys)
        return cls(survey, question, forecast.ravel(), revision.ravel(), error.ravel(), horizons)

    def consensus(self, values: np.ndarray) -> np.ndarray:
        """The mean of the values for each question."""
        return np.bincount(self.question, values) / np.bincount(self.question)

    def moments(self) -> dict[str, float]:
        """By name. A slope is NaN if nobody revises."""
        return {name: value for name, (value, _) in zip(MOMENTS, self._estimates(), strict=True)}

    def centred_slopes(self) -> dict[str, float]:
        """The two slopes of a simulated panel, whose errors and revisions have a known mean of 0.

        Fitting intercepts would bias a short panel's slopes down, by 0.17 in 20 surveys, and the
        mean of many panels would show an overreaction that is not there.
        """
        each = self.revision, self.error
        both = zip(MOMENTS, [each, tuple(map(self.consensus, each))], strict=False)
        return {name: _slope(x, y, intercept=False)[0] for name, (x, y) in both}

    def influences(self) -> np.ndarray:
        """Each survey's part in each moment's error, as a row for each period."""
        of_question = self.consensus(self.survey).round().astype(int)
        surveys = self.survey, of_question, of_question
        parts = [influence for _, influence in self._estimates()]
        return np.array([np.bincount(*each) for each in zip(surveys, parts, strict=True)]).T

    def covariance(self) -> np.ndarray:
        """The moments' covariance, allowing for whatever a survey and its neighbours share."""
        return long_run_covariance(self.influences(), max(self.horizons))

    def table(self) -> "pd.DataFrame":
        """A row for each `moment`, with its `value` and `se`."""
        import pandas as pd

        values, errors = list(self.moments().values()), np.sqrt(np.diag(self.covariance()))
        return pd.DataFrame({"moment": MOMENTS, "value": values, "se": errors})

    def _estimates(self) -> list[tuple[float, np.ndarray]]:
        """Each moment, and the influence on it of each forecast or else of each question."""
        sizes = np.bincount(self.question)
        apart = self.forecast - self.consensus(self.forecast)[self.question]
        spreads = np.sqrt(np.bincount(self.question, apart**2) / np.maximum(sizes - 1, 1))
        shared = sizes > 1
        dispersion = float(spreads[shared].mean()) if shared.any() else math.nan
        return [
            _slope(self.revision, self.error),
            _slope(self.consensus(self.revision), self.consensus(self.error)),
            (dispersion, np.where(shared, spreads - dispersion, 0) / max(shared.sum(), 1)),
        ]


def long_run_covariance(influences: np.ndarray, horizon: int) -> np.ndarray:
    """The covariance of the sum of a row for each period, with Newey and West's weights."""
    periods = len(influences)
    window = _window(periods, horizon)
    covariance = influences.T @ influences
    for lag in range(1, window):
        lagged = influences[lag:].T @ influences[:-lag]
        covariance += (1 - lag / window) * (lagged + lagged.T)
    share = window / periods
    return covariance / (1 - share + share**2 / 3)  # the rows add to 0, which hides that much


def freedom(periods: int, horizon: int) -> float:
    """The degrees of freedom with which `long_run_covariance` is known."""
    return 1.5 * periods / _window(periods, horizon)


def _window(periods: int, horizon: int) -> int:
    """It outlasts the overlap of horizons, and grows with the sample: disagreement persists."""
    return min(max(2 * (horizon + 1), math.ceil(1.3 * math.sqrt(periods))), periods // 2)


def reaction(slope: Estimate) -> str:
    """What a slope of errors on revisions says that forecasters do, to follow "they".

    >>> reaction(Estimate.around(0.9, 0.2, degrees=16))
    'react too little to news'
    """
    if math.isnan(slope.value):
        return "never revise"
    if not slope.sign:
        return "show no clear over- or under-reaction"
    return f"react too {'little' if slope.sign > 0 else 'much'} to news"


def correction(slope: Estimate) -> str:
    """By how much forecasters with this slope should change their revisions.

    >>> correction(Estimate(-0.25, -0.3, -0.2))
    '25 % less (20 to 30 %)'
    """
    return Comparison(slope, slope).than("")


def _slope(x: np.ndarray, y: np.ndarray, intercept: bool = True) -> tuple[float, np.ndarray]:
    """Least squares, and each observation's influence on it."""
    if intercept:
        x, y = x - x.mean(), y - y.mean()
    squares = np.sum(x * x)
    if squares <= 1e-20 * np.sum(y * y):
        return math.nan, np.full(len(x), math.nan)
    slope = float(np.sum(x * y) / squares)
    return slope, x * (y - slope * x) / squares
