"""Plans for many agents from the solved plans of a few, refined until a check is passed.

docs/methods/planning.md describes the check.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from beliefsim.simulator.kernels import kernel

from .clusters import Clusters

#: Of the check on interpolated log worths. A variance errs by half as much.
WORTH_TOLERANCE = 0.008

_RIDGE = 1e-4
_NEXT_DOOR = 0.25
_STEEPEST = 0.5  # the slope to fear in a direction in which no neighbour lies


class Interpolation(NamedTuple):
    """Agent i's values are values[c] + slopes[c] @ offsets[i], where c is its cluster."""

    values: np.ndarray
    slopes: np.ndarray
    clusters: np.ndarray
    offsets: np.ndarray

    def column(self, number: int) -> np.ndarray:
        """Every agent's value with this number."""
        slopes = self.slopes[:, number].take(self.clusters, axis=0)
        return self.values[self.clusters, number] + np.einsum("ij,ij->i", slopes, self.offsets)


def interpolate(
    clusters: Clusters,
    solve: Callable[[int], np.ndarray],
    tolerance: float,
    most: float = math.inf,
) -> Interpolation:
    """Approximate `solve(position)`, a flat array, for every agent, by solving for few of them.

    Each cluster gets a plane through its centre's values, fitted to the centres next to it. How
    far it misses those tells how far it may miss its own agents. The agents whose error may be
    past the tolerance become centres in turn, until there are none, or `most` centres.
    """
    solved: dict[int, np.ndarray] = {}
    while True:
        new = np.array([centre for centre in clusters.centres if centre not in solved])
        solved |= {centre: solve(centre) for centre in _in_order(clusters.points, new)}
        values = np.array([solved[centre] for centre in clusters.centres.tolist()])
        if clusters.exact:
            no_slopes, no_offsets = np.empty((*values.shape, 0)), clusters.points[:, :0]
            return Interpolation(values, no_slopes, clusters.of_agent, no_offsets)
        slopes, uncertainty = _planes(clusters, values)
        offsets = clusters.offsets()
        doubtful = clusters.worst(_errors(uncertainty, clusters.of_agent, offsets), tolerance)
        if not len(doubtful) or len(values) >= most:
            return Interpolation(values, slopes, clusters.of_agent, offsets)
        clusters.split(doubtful[: int(min(most - len(values), len(doubtful)))])


def _in_order(points: np.ndarray, agents: np.ndarray) -> list[int]:
    """The agents in an order in which each is like the last, since solvers start from the last."""
    if len(agents) == 1:
        return agents.tolist()
    bands = np.round(2 * points[agents, 1:2]).sum(axis=1)
    return agents[np.lexsort((points[agents, 0], bands))].tolist()


def _planes(clusters: Clusters, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's slopes, by least squares, and the covariance of their errors."""
    centres, dimension = clusters.points[clusters.centres], clusters.points.shape[1]
    neighbours = clusters.neighbours(2 * dimension + 2)
    offsets = centres[neighbours] - centres[:, None]
    distances = np.linalg.norm(offsets, axis=2, keepdims=True)
    # Slopes towards the neighbours are fitted, and the far ones count for less.
    weights = distances[:, :1] / distances
    directions = weights * offsets / distances
    rises = weights * (values[neighbours] - values[:, None]) / distances
    inverse = np.linalg.inv(directions.mT @ directions + _RIDGE * np.eye(dimension))
    slopes = inverse @ directions.mT @ rises
    misfit = np.square(rises - directions @ slopes).sum(axis=1).max(axis=1)
    # A kink that shows next door may cut a corner of this cluster, past none of its neighbours.
    misfit = np.maximum(misfit, _NEXT_DOOR * misfit[neighbours].max(axis=1))
    variance = misfit + _RIDGE * _STEEPEST**2
    return np.ascontiguousarray(slopes.mT), inverse * variance[:, None, None]


@kernel
def _errors(uncertainty: np.ndarray, of_agent: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    errors = np.empty(len(offsets))
    for i in range(len(offsets)):
        total = 0.0
        for a in range(offsets.shape[1]):
            for b in range(offsets.shape[1]):
                total += offsets[i, a] * uncertainty[of_agent[i], a, b] * offsets[i, b]
        errors[i] = math.sqrt(max(total, 0.0))
    return errors
