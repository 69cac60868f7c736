"""Planning once for agents that are alike."""

from typing import NamedTuple

import numpy as np

from beliefsim.simulator.kernels import kernel

_ROUNDING = 1e-10


class Kinds(NamedTuple):
    """An example of each kind, by position; each agent's kind; whether kinds are exactly alike."""

    examples: np.ndarray
    of_agent: np.ndarray
    exact: bool


def kinds(features: list[np.ndarray], most: int) -> Kinds:
    """At most so many kinds of agent, in the order of the first feature."""
    varying = [feature for feature in features if np.ptp(feature) > _ROUNDING]
    size = len(features[0])
    examples, nearest = np.zeros(min(most, size), np.int64), np.zeros(size, np.int64)
    count, exact = _spread_out(np.array(varying), examples, nearest) if varying else (1, True)
    order = np.argsort(features[0][examples[:count]], kind="stable")
    return Kinds(examples[order], np.argsort(order)[nearest], exact)


@kernel
def _spread_out(points: np.ndarray, examples: np.ndarray, nearest: np.ndarray) -> tuple[int, bool]:
    """Each next example is the point farthest from those so far (Gonzalez's method)."""
    size = len(nearest)
    distances, new, farthest = np.full(size, np.inf), np.empty(size), 0
    # Floats that are not negative sort as their bits do, and a maximum of integers vectorises.
    ranks = distances.view(np.int64)
    for kind in range(len(examples)):
        examples[kind] = farthest
        for axis in range(len(points)):
            values, centre = points[axis], points[axis, farthest]
            for i in range(size):
                new[i] = (new[i] if axis else 0.0) + (values[i] - centre) ** 2
        highest = 0
        for i in range(size):
            nearest[i] = kind if new[i] < distances[i] else nearest[i]
            distances[i] = min(new[i], distances[i])
        for i in range(size):
            highest = max(highest, ranks[i])
        farthest = 0
        while ranks[farthest] != highest:
            farthest += 1
        if distances[farthest] <= _ROUNDING**2:
            return kind + 1, True
    return len(examples), False
