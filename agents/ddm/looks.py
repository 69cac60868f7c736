"""Stopping only at fixed times, and the cost under which that is optimal."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial.legendre import leggauss
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import NON_NEGATIVE, POSITIVE, UP_TO_INFINITY

from .passage.curves import SCALE
from .stopping import evidence_noise

_MOST_PANELS = 300
_NODES, _WEIGHTS = leggauss(10)

# The belief about the difference, given evidence and a time: (chance, mean, variance) of normals.
_Belief = Callable[[np.ndarray, float], list[tuple[np.ndarray | float, np.ndarray | float, float]]]


class Looks:
    """Stops at the first of `times` at which |Z| reaches its threshold, and always at the last.

    One threshold may serve for all times. `Looks([t])` is a design of fixed size.

    Raises ValueError unless the times are positive and rise, and no threshold is negative.

    >>> Looks([1, 2], thresholds=1.5)
    Looks([1.0, 2.0], [1.5, 1.5])
    """

    def __init__(self, times: ArrayLike, thresholds: ArrayLike = 0.0) -> None:
        self.times, self.thresholds = _schedule(
            POSITIVE.array("times", times), UP_TO_INFINITY.array("thresholds", thresholds)
        )

    def __repr__(self) -> str:
        return f"Looks({self.times.tolist()}, {self.thresholds.tolist()})"


def rationalizing_cost(
    times: ArrayLike,
    thresholds: ArrayLike,
    sigma0: float = 1.0,
    alpha: float = 1.0,
    difference: float | None = None,
) -> np.ndarray:
    """The cumulative cost at each time, from 0 at the first, that makes the thresholds optimal.

    This is Theorem 6 of Fudenberg, Strack and Strzalecki (2015). The thresholds are on the evidence
    Z, as for `Looks`. The prior is that of `UncertainDifference`, or, given `difference`, of
    `CertainDifference`.

    Raises ValueError unless the times rise, and the thresholds are finite and not negative.

    >>> rationalizing_cost([1, 2, 3], [3.0, 2.0, 0.0]).round(3)
    array([0.   , 0.003, 0.012])
    """
    from scipy.special import ndtr

    grid, heights = _schedule(
        NON_NEGATIVE.array("times", times), NON_NEGATIVE.array("thresholds", thresholds)
    )
    noise = evidence_noise(SCALE.number("alpha", alpha))
    belief = _belief(SCALE.number("sigma0", sigma0), noise, difference)
    steps = np.diff(grid)
    costs = np.zeros(len(grid))
    later, worth = np.empty(0), np.empty(0)  # the next look's nodes, and option value × weight
    for i in reversed(range(len(steps))):
        step = steps[i]
        nodes, weights = np.empty((2, 0))
        if i:
            nodes, weights = _quadrature(heights[i], noise * math.sqrt(min(step, steps[i - 1])))
        evidence = np.append(nodes, heights[i])
        gain = np.zeros(len(evidence))
        for chance, mean, variance in belief(evidence, grid[i]):
            deviation = math.sqrt(noise**2 * step + variance * step**2)
            z = (evidence + mean * step) / deviation
            # From choosing by the sign of the next look's evidence, not by this one's.
            switch = variance * step * _bell(z) / deviation - mean * ndtr(-z)
            ahead = _bell(later / deviation - z[:, None]) + _bell(later / deviation + z[:, None])
            gain += chance * (switch + ahead @ worth / deviation)
        costs[i + 1] = max(gain[-1], 0.0)
        later, worth = nodes, (gain[:-1] - gain[-1]) * weights
    return np.cumsum(costs)


def _schedule(times: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    times = np.array(times, ndmin=1)
    if times.ndim > 1 or not len(times) or np.any(np.diff(times) <= 0):
        raise ValueError("times must be a list of at least one time, each later than the last.")
    if thresholds.shape not in ((), times.shape):
        raise ValueError(
            f"thresholds must be one number, or one for each of the {len(times)} times, "
            f"but has shape {thresholds.shape}."
        )
    return times, np.full(times.shape, thresholds)


def _belief(sigma0: float, noise: float, difference: float | None) -> _Belief:
    if difference is None:
        head_start = (noise / sigma0) ** 2 / 2
        return lambda z, t: [(1.0, z / (head_start + t), noise**2 / (head_start + t))]
    size = SCALE.number("difference", difference)
    return lambda z, t: [((1 + np.tanh(d * z / noise**2)) / 2, d, 0.0) for d in (size, -size)]


def _quadrature(height: float, deviation: float) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [0, `height`] that resolve a normal density of this deviation."""
    panels = max(math.ceil(height / (2 * deviation)), 1)
    if panels > _MOST_PANELS:
        raise ValueError(
            f"The threshold {height:g} is over {2 * _MOST_PANELS} times the noise between two "
            "neighbouring times. Space the times further apart."
        )
    half = height / panels / 2
    nodes = half * (2 * np.arange(panels)[:, None] + 1 + _NODES)
    return nodes.ravel(), np.tile(half * _WEIGHTS, panels)


def _bell(z: np.ndarray) -> np.ndarray:
    return np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
