"""The shape of a log-likelihood near its peak, from differences of a tenth of a standard error."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .bounds import on_bound
from .climbing import Height, Peak

_FALL = 0.01  # the second difference over each move: well above rounding, and still quadratic


class Curvature(NamedTuple):
    """In the unit cube, with the coordinates that are on a bound held there.

    `covariance` is the inverse curvature, over the directions that have any. A coordinate is
    `flat` if it takes part in a direction that has none. `step` is Newton's, to the very top.
    """

    covariance: np.ndarray
    flat: np.ndarray
    step: np.ndarray


def curvature(height: Height, peak: Peak, noise: float = 0.0) -> Curvature:
    """The `Curvature` at a peak of `height`, which has a jitter of `noise`."""
    point = peak.point
    room = np.minimum(point, 1 - point)
    free = np.flatnonzero(~on_bound(point))

    def differences(move: np.ndarray) -> tuple[float, float]:
        # An impossible neighbour counts as a steep fall, so that the move shrinks.
        ahead = max(height(point + move) - peak.height, -1e6)
        behind = max(height(point - move) - peak.height, -1e6)
        return (ahead - behind) / 2, -(ahead + behind)

    wanted = max(_FALL, 1000 * noise)
    moves = np.diag(np.minimum(room, 1e-3))[free]
    slopes, falls = np.zeros(len(free)), np.zeros((len(free), len(free)))
    for i, k in enumerate(free):
        for _ in range(4):
            slopes[i], falls[i, i] = differences(moves[i])
            length = min(moves[i, k] * math.sqrt(wanted / max(falls[i, i], 1e-8)), room[k])
            if 0.7 < length / moves[i, k] < 1.4:
                break
            moves[i, k] = length
        else:
            slopes[i], falls[i, i] = differences(moves[i])
    for i, j in combinations(range(len(free)), 2):
        along, across = (moves[i] + moves[j]) / 2, (moves[i] - moves[j]) / 2
        falls[i, j] = falls[j, i] = differences(along)[1] - differences(across)[1]

    strengths, directions = np.linalg.eigh(falls)
    axes = moves.T @ directions
    # A curved ridge keeps a trace of curvature, but less than would confine it within the bounds.
    unconfined = strengths < 4 * (axes**2).max(axis=0, initial=0)
    level = (strengths < max(1e-7, 10 * noise)) | (unconfined & (strengths < wanted / 100))
    flat = np.zeros(len(point), dtype=bool)
    flat[free] = (abs(directions[:, level]) > 0.03).any(axis=1)
    scaled = axes[:, ~level] / strengths[~level]
    return Curvature(scaled @ axes[:, ~level].T, flat, scaled @ (slopes @ directions[:, ~level]))
