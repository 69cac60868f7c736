"""Laws that average others: over a few cases, or over a range of starts."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander

from .base import Law, Weight
from .quadrature import log_total

_FINE = 32  # Gauss points, which integrate a density that changes by a factor of up to e¹⁰⁰

gauss_rule = cache(leggauss)


class Mixture(Law):
    """One of several laws, by chance."""

    def __init__(self, parts: Sequence[Law], chances: np.ndarray) -> None:
        self.parts, self.chances = parts, chances

    def log_density(self, t: np.ndarray, side: np.ndarray, trial: np.ndarray) -> np.ndarray:
        logs = [part.log_density(t, side, trial).ravel() for part in self.parts]
        return self.log_mean(np.array(logs)).reshape(t.shape)

    def log_mass(
        self,
        low: np.ndarray,
        high: np.ndarray,
        side: np.ndarray,
        trial: np.ndarray,
        weight: Weight | None = None,
    ) -> np.ndarray:
        logs = [part.log_mass(low, high, side, trial, weight) for part in self.parts]
        return self.log_mean(np.array(logs))

    def latest(self, trial: np.ndarray) -> np.ndarray:
        return np.max([part.latest(trial) for part in self.parts], axis=0)

    def log_mean(self, logs: np.ndarray) -> np.ndarray:
        """The mixture's value, from a row for each part."""
        return log_total(logs.T.copy(), self.chances)


class UniformStart(Mixture):
    """The mean over an interval of starts, from laws at its Gauss points."""

    def __init__(self, parts: Sequence[Law]) -> None:
        super().__init__(parts, gauss_rule(len(parts))[1] / 2)

    def log_mean(self, logs: np.ndarray) -> np.ndarray:
        means = super().log_mean(logs)
        # A very fast decision came from the nearest starts, and a few points cannot integrate so
        # steep a density. Its logarithm is still smooth, so that is interpolated onto more points.
        lowest = logs.min(axis=0)
        steep = (logs.max(axis=0) > lowest + max(1.6 * len(logs) - 4.5, 1)) & (lowest > -1e100)
        if steep.any():
            fine = logs[:, steep].T @ _onto_fine(len(logs))
            means[steep] = log_total(fine, gauss_rule(_FINE)[1] / 2)
        return means


@cache
def _onto_fine(size: int) -> np.ndarray:
    coarse, fine = (legvander(gauss_rule(count)[0], size - 1) for count in (size, _FINE))
    return np.linalg.solve(coarse.T, fine.T)
