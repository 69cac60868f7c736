"""Does an effect drift over time, or do its trials merely differ?

A trial's value is the effect, plus a deviation of its own with standard deviation `heterogeneity`,
plus its sampling error. The effect is a random walk, whose yearly change has standard deviation
`mutation`. docs/scenarios/drug-testing.md describes the test.
"""

import math
from dataclasses import dataclass

import numpy as np

from beliefsim.simulator.estimation import Axis, maximise
from beliefsim.simulator.kernels import kernel, one_layout

_FEWEST_DRAWS, _MOST_DRAWS = 399, 9999
_SIMULATED_TRIALS = 2_000_000  # in all draws together, if that leaves enough draws
_SPEEDS = 16  # at which the statistic is worked out
_NEGLIGIBLE = 0.01  # in a log-likelihood: a fit gains nothing by less
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Variation:
    """How the trials' true effects vary: over time, and from one to the next."""

    mutation: float = 0.0
    heterogeneity: float = 0.0


@dataclass(frozen=True, eq=False)
class Estimates:
    """The trials' `values` and standard `errors`, in order of the `years` since the first.

    >>> years, errors = np.arange(12.0), np.full(12, 0.1)
    >>> zigzag = Estimates(years, (-1) ** years / 2, errors)
    >>> zigzag.best_fit().mutation, zigzag.drift_p_value()
    (0.0, 1.0)
    >>> Estimates(years, years / 10, errors).drift_p_value() < 0.01
    True
    """

    years: np.ndarray
    values: np.ndarray
    errors: np.ndarray

    def log_likelihood(self, variation: Variation) -> float:
        """That of the differences between trials, which the effect's level does not enter."""
        own, rate = np.array([variation.heterogeneity**2]), np.array([variation.mutation**2])
        logs, squares = self._filtered(self.values[None], own, rate)
        return -float(logs[0] + squares[0] + (len(self.years) - 1) * math.log(2 * math.pi)) / 2

    def best_fit(self, drift: bool = True) -> Variation:
        """The likeliest variation; without `drift`, that of random effects."""
        width, gaps = float(np.ptp(self.values)), np.diff(np.unique(self.years))
        if not width:
            return Variation()
        # From what all the trials together could not show, to what explains any difference.
        least = min(float((self.errors**-2).sum() ** -0.5), width) / 3
        ranges = {"heterogeneity": (least, 2 * width)}
        if drift and len(gaps):
            ranges["mutation"] = (
                least / math.sqrt(self.years[-1]),
                2 * width / math.sqrt(gaps.min()),
            )

        # The search's scale starts at a variance of 0, and grows logarithmic.
        def variation(place: dict[str, float]) -> Variation:
            return Variation(
                **{k: ranges[k][0] * math.sqrt(math.expm1(x)) for k, x in place.items()}
            )

        def height(**place: float) -> float:
            return self.log_likelihood(variation(place))

        axes = {
            name: Axis.even(0, math.log1p((high / low) ** 2), 1)
            for name, (low, high) in ranges.items()
        }
        best = maximise(height, axes).parameters
        for name in reversed(ranges):
            if height(**best | {name: 0.0}) > height(**best) - _NEGLIGIBLE:
                best[name] = 0.0
        return variation(best)

    @property
    def draws(self) -> int:
        """How many files the test simulates."""
        return int(np.clip(_SIMULATED_TRIALS // len(self.years), _FEWEST_DRAWS, _MOST_DRAWS))

    def drift_p_value(self, seed: int = 0) -> float:
        """How often trials that merely differ would look at least as much like drift as these.

        It is NaN with fewer than three trials, or with no time between them. The `seed` is fixed by
        default, so that a file has one p-value.
        """
        if len(self.years) < 3 or not self.years[-1]:
            return math.nan
        if not np.ptp(self.values):
            return 1.0
        spread = np.hypot(self.errors, self.best_fit(drift=False).heterogeneity)
        simulated = spread * np.random.default_rng(seed).standard_normal((self.draws, len(spread)))
        (observed,) = self._signs_of_drift(self.values[None])
        as_strong = self._signs_of_drift(simulated) >= observed - _ROUNDING
        return (1 + int(as_strong.sum())) / (1 + self.draws)

    def _signs_of_drift(self, samples: np.ndarray) -> np.ndarray:
        """For each row of values, about the log of the likelihood ratio of drift to none.

        To need no search, it takes the trials' relative weights from DerSimonian and Laird's
        estimate of heterogeneity, and fits only their common scale, which has a closed form.
        That also leaves its distribution all but free of the true heterogeneity.
        """
        size, weights = len(self.years), self.errors**-2
        shares = weights / weights.sum()
        excess = (samples - (samples @ shares)[:, None]) ** 2 @ weights - (size - 1)
        # This is Σw − Σw²/Σw, without the cancellation where one trial outweighs all others.
        pairs = 2 * weights[1:] @ np.cumsum(shares)[:-1]
        own = np.maximum(excess / pairs, 0)
        typical = 1 / (1 / (self.errors**2 + own[:, None])).mean(axis=1)

        def height(speed: float) -> np.ndarray:
            logs, squares = self._filtered(samples, own, speed * typical / self.years[-1])
            return -(logs + (size - 1) * np.log(squares)) / 2

        heights = [height(speed) for speed in (0, *np.geomspace(1 / size, 100 * size, _SPEEDS))]
        return np.max(heights, axis=0) - heights[0]

    def _filtered(
        self, samples: np.ndarray, own: np.ndarray, rates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        logs, squares = np.zeros((2, len(samples)))
        gaps, samples = np.diff(self.years).astype(float), one_layout(samples)
        _surprises(samples, self.errors**2, gaps, own, rates, logs, squares)
        return logs, squares


@kernel
def _surprises(
    samples: np.ndarray,
    variances: np.ndarray,
    gaps: np.ndarray,
    own: np.ndarray,
    rates: np.ndarray,
    logs: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Forecast each trial from those before; sum the log variances and the squared z-scores.

    Each row of `samples` has its variance of heterogeneity in `own`, and of a year's change in
    `rates`.
    """
    for row in range(len(samples)):
        mean, variance = samples[row, 0], variances[0] + own[row]
        for k in range(1, len(variances)):
            variance += rates[row] * gaps[k - 1]
            noise = variances[k] + own[row]
            surprise, precision = samples[row, k] - mean, 1 / (variance + noise)
            logs[row] -= math.log(precision)
            squares[row] += surprise * surprise * precision
            mean += variance * precision * surprise
            variance *= noise * precision
