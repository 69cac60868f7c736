"""Intervals from a likelihood's profile: its best, with one parameter held at each value."""

import math
from collections.abc import Callable

import numpy as np

from .climbing import Height, Peak, by_gradient, highest, jitter

_MOST_STEPS = 30
_VAGUE = 0.07  # a standard error, as a share of the range


class Ridge:
    """The profile along coordinate `k` of the unit cube, on one side of a peak."""

    def __init__(
        self, height: Height, peak: Peak, covariance: np.ndarray, k: int, rows: int
    ) -> None:
        self.height, self.k = height, k
        self.others = np.arange(len(peak.point)) != k
        information = np.linalg.pinv(covariance, hermitian=True)
        information += np.diag(rows * (np.diag(covariance) == 0))
        self.information = information[np.ix_(self.others, self.others)]
        self.noise = jitter(height, peak.point)
        self.direction = covariance[k] / (covariance[k, k] or 1.0)
        self.known = [peak]
        # A loose climb would stop on the plateau of a parameter that the data hardly confine. One
        # that is on its bound has no variance to go by, and may be such a parameter.
        variances = np.diag(covariance)[self.others]
        self.has_plateau = bool(((variances > _VAGUE**2) | (variances == 0)).any())

    def __call__(self, value: float, tolerance: float) -> Peak:
        """The best point that has this value, to within `tolerance` in height."""
        k = self.k
        tolerance = min(tolerance, 1e-4) if self.has_plateau else tolerance
        nearest = min(self.known, key=lambda peak: abs(peak.point[k] - value)).point
        guesses = [nearest.copy(), np.clip(nearest + (value - nearest[k]) * self.direction, 0, 1)]
        for guess in guesses:
            guess[k] = value
        found = highest([Peak(self.height(guess), guess) for guess in guesses])

        def whole(rest: np.ndarray) -> np.ndarray:
            return np.insert(rest, k, value)

        def held(rest: np.ndarray) -> float:
            return self.height(whole(rest))

        if self.others.any():
            found = by_gradient(
                held, found.point[self.others], self.information, self.noise, tolerance
            )
            found = found._replace(point=whole(found.point))
        self.known.append(found)
        return found


def interval_end(
    fall: Callable[[float], float],
    centre: float,
    bound: float,
    error: float,
    reach: float,
    close: float,
) -> float:
    """The value between `centre` and `bound` at which a profile has fallen by `reach`² / 2.

    `error` is a guess at the standard error, and the result is good to `close` of one. It is the
    bound if the profile never falls so far.
    """
    room = abs(bound - centre)
    if not room:
        return bound
    # The root of twice the fall is about linear in the distance, so secants find it in a few steps.
    inside, outside = (0.0, 0.0), None
    distance = min(reach * error, room) if error > 0 else room / 20
    for step in range(_MOST_STEPS):
        root = math.sqrt(2 * max(fall(centre + math.copysign(distance, bound - centre)), 0))
        if abs(root - reach) < close:
            distance = min(distance * reach / max(root, close), room)
            break
        if root > reach:
            outside = distance, root
        elif distance == room:
            return bound
        else:
            inside = distance, root
        if outside is None:
            distance = min(distance * min(reach / max(root, 1e-9), 4), room)
            continue
        share = (reach - inside[1]) / (outside[1] - inside[1])
        # Secants crawl towards a cliff, so late steps halve the gap every other time.
        if not share or (step > 3 and step % 2):
            share = 0.5
        distance = inside[0] + share * (outside[0] - inside[0])
        if outside[0] - inside[0] < 1e-4 * outside[0]:
            break
    return centre + math.copysign(distance, bound - centre)
