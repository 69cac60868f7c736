"""Clusters of agents that are alike, so that one plan can serve each cluster."""

import numpy as np

from beliefsim.simulator.kernels import kernel

#: Up to this many distinct agents always get a plan each.
FEWEST_CLUSTERS = 16

_ROUNDING = 1e-10
_CROWDED = 0.6  # new centres keep this share of their distance from the old ones between them


class Clusters:
    """Agents as points. Some are centres, and each belongs to the cluster of its nearest centre.

    Attributes:
        points: A row for each agent, with those of its features in which agents differ.
        centres: The positions of the agents that are centres. New ones go at the end.
        of_agent: Each agent's cluster, as an index of `centres`.
        distances: Each agent's distance from its centre.
    """

    def __init__(self, features: list[np.ndarray], affordable: int = FEWEST_CLUSTERS) -> None:
        """Every distinct agent is a centre if so many are affordable. If not, a few far apart."""
        size = len(features[0])
        varying = [feature for feature in features if np.ptp(feature) > _ROUNDING]
        self.points = np.column_stack(varying) if varying else np.empty((size, 0))
        self.centres, self.of_agent = np.zeros(1, np.int64), np.zeros(size, np.int64)
        self.distances = np.zeros(size)
        if not varying:
            return
        # Unequal weights on the features give distinct agents distinct sums.
        sums = sum(np.sqrt(k + np.pi) * feature for k, feature in enumerate(varying))
        distinct = len(np.unique(np.round(sums, 9)))
        most = affordable if distinct <= affordable else FEWEST_CLUSTERS
        self.distances = np.linalg.norm(self.offsets(), axis=1)
        while len(self.centres) < most and not self.exact:
            self.split(self.distances.argmax(keepdims=True))

    @property
    def exact(self) -> bool:
        """Whether the agents of each cluster are all the same."""
        return bool(self.distances.max() <= _ROUNDING)

    def offsets(self) -> np.ndarray:
        """Each agent's point less its centre's."""
        return self.points - self.points[self.centres].take(self.of_agent, axis=0)

    def neighbours(self, count: int) -> np.ndarray:
        """A row for each cluster, with the `count` others whose centres are nearest."""
        from scipy.spatial import KDTree

        centres = self.points[self.centres]
        ranks = range(2, min(count + 1, len(centres)) + 1)
        return KDTree(centres).query(centres, list(ranks))[1]

    def worst(self, errors: np.ndarray, tolerance: float) -> np.ndarray:
        """The agent with the largest error in each cluster where that is too large, worst first."""
        agents, largest = _largest(errors, self.of_agent, len(self.centres))
        failing = np.flatnonzero((largest > tolerance) & (self.distances[agents] > _ROUNDING))
        return agents[failing[np.argsort(-largest[failing], kind="stable")]]

    def split(self, agents: np.ndarray) -> None:
        """Make these agents centres, but for any that is close to one before it."""
        new = _uncrowded(self.points, self.distances, agents)
        self.centres = np.append(self.centres, new)
        _reassign(self.points, self.centres, len(new), self.of_agent, self.distances)


@kernel(inline=True)
def _distance(points: np.ndarray, one: int, other: int) -> float:
    total = 0.0
    for axis in range(points.shape[1]):
        total += (points[one, axis] - points[other, axis]) ** 2
    return np.sqrt(total)


@kernel
def _largest(values: np.ndarray, of_agent: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """In each cluster, the agent with the largest value, and that value."""
    agents, largest = np.zeros(count, np.int64), np.zeros(count)
    for i in range(len(values)):
        if values[i] >= largest[of_agent[i]]:
            agents[of_agent[i]], largest[of_agent[i]] = i, values[i]
    return agents, largest


@kernel
def _uncrowded(points: np.ndarray, distances: np.ndarray, agents: np.ndarray) -> np.ndarray:
    """Next-door clusters often offer nearly the same point, on the border between them."""
    kept, count = np.empty(len(agents), np.int64), 0
    for agent in agents:
        nearest = np.inf
        for k in range(count):
            nearest = min(nearest, _distance(points, agent, kept[k]))
        if nearest > _CROWDED * distances[agent]:
            kept[count] = agent
            count += 1
    return kept[:count]


@kernel
def _reassign(
    points: np.ndarray, centres: np.ndarray, added: int, of_agent: np.ndarray, distances: np.ndarray
) -> None:
    """Move agents to the last `added` centres, where those are nearer.

    A centre can take an agent only if it is within twice that agent's distance of its old centre.
    """
    old = len(centres) - added
    radii = _largest(distances, of_agent, old)[1]
    rivals, counts = np.empty((old, added), np.int32), np.zeros(old, np.int64)
    for cluster in range(old):
        for new in range(old, len(centres)):
            if _distance(points, centres[cluster], centres[new]) < 2 * radii[cluster]:
                rivals[cluster, counts[cluster]] = new
                counts[cluster] += 1
    for i in range(len(points)):
        cluster = of_agent[i]
        for k in range(counts[cluster]):
            distance = _distance(points, i, centres[rivals[cluster, k]])
            if distance < distances[i]:
                of_agent[i], distances[i] = rivals[cluster, k], distance
