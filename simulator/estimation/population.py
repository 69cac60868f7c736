"""How a parameter varies across subjects: normal on the logit scale of its bounds."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Population:
    """The distribution of x, where log((x − low) / (high − x)) is normal with deviation `spread`.

    It has `rvs`, `ppf` and `cdf` as SciPy's distributions do, so a field of an agent can take it.

    >>> Population(median=1, spread=0.5, low=0, high=2).ppf([0.025, 0.5, 0.975]).round(2)
    array([0.55, 1.  , 1.45])
    """

    median: float
    spread: float
    low: float
    high: float

    def ppf(self, q: ArrayLike) -> np.ndarray:
        """The values below which these shares of the population lie."""
        from scipy.special import ndtri

        return self._at(ndtri(q))

    def cdf(self, x: ArrayLike) -> np.ndarray:
        """The share of the population at or below each value."""
        from scipy.special import ndtr

        if not self.spread:
            return np.greater_equal(x, self.median).astype(float)
        return ndtr((self._logit(x) - self._logit(self.median)) / self.spread)

    def rvs(
        self,
        size: int | tuple[int, ...] | None = None,
        random_state: int | np.random.Generator | None = None,
    ) -> np.ndarray:
        """Random values."""
        return self._at(np.random.default_rng(random_state).standard_normal(size))

    def _logit(self, x: ArrayLike) -> np.ndarray:
        from scipy.special import logit

        return logit(np.clip(np.subtract(x, self.low) / (self.high - self.low), 0, 1))

    def _at(self, scores: ArrayLike) -> np.ndarray:
        from scipy.special import expit

        if not self.spread:
            return np.where(np.isnan(scores), math.nan, self.median)[()]
        logits = self._logit(self.median) + np.multiply(self.spread, scores)
        return self.low + (self.high - self.low) * expit(logits)
