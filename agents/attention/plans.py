"""The benefits that a group of forward-looking agents act on: on the way, and in the long run."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from beliefsim.environments import StateSpace
from beliefsim.simulator import Every
from beliefsim.simulator.kernels import kernel

from ..planning.clusters import Clusters
from ..planning.interpolation import Interpolation, interpolate
from ..planning.wakeups import repeats
from .recursions import Problem, new_workspace, trace_path
from .steady import SteadyStates

_EXACT, _ROUGH = 1e-9, 3e-4  # the error left in benefits that are an agent's own, or are shared
_TOLERANCE = 0.004  # of the check on interpolated benefits
_FIRST_WINDOW, _WIDEST, _FIRST_REACH = 32, 512, 16
_NUMBERS = 2**19  # in all the matrices of one path
_SWEEPS = 20_000
_FLOOR = 0.01  # of a coordinate's usual benefit: smaller ones are compared with this


class Way(NamedTuple):
    """The benefits for the next `length` wake-ups, as a table that `benefits_at` reads.

    If they have `settled`, each agent's steady benefits follow. If not, a new plan must.
    """

    table: Interpolation
    length: int
    settled: bool


class BenefitPlanner:
    """Plans for agents with one problem and schedule, each a row of cost, capacity and discount."""

    def __init__(self, problem: Problem, space: StateSpace, schedule: Every, threads: int) -> None:
        self.problem, self.space, self.schedule, self.threads = problem, space, schedule, threads
        self.window, self.reach = _FIRST_WINDOW, _FIRST_REACH
        self.longest = max(_NUMBERS // space.dimension**2, 4 * _FIRST_WINDOW)
        A, Q = space.step(schedule.interval)
        system = SteadyStates(problem, A, Q, space.initial) if repeats(space, schedule) else None
        self.system = system if system and system.unique else None
        later, usual = problem.W, np.diag(problem.W)
        for _ in range(len(A) - 1):  # a coordinate may matter only some steps later
            later = A.T @ later @ A
            usual = np.where(usual > 0, usual, np.diag(later))
        self.floors = _FLOOR * np.where(usual > 0, usual, 1e-100)

    def steady_benefits(self, agents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the distinct agents, and which of them each agent has.

        If any has no steady state, none is relied on from now on, and these are all W.
        """
        if self.system:
            order, distinct = _in_order(agents)
            benefits = self.system.benefits(agents[order[distinct]], self.threads)
            if benefits is not None:
                return benefits, (np.cumsum(distinct) - 1)[np.argsort(order)]
            self.system = None
        return self.problem.W[None], np.zeros(len(agents), np.int64)

    def way(
        self,
        first: int,
        agents: np.ndarray,
        priors: np.ndarray,
        steady: Callable[[int], np.ndarray],
        longer: bool,
    ) -> Way:
        """The way from the wake-up numbered `first`, for agents with these covariances at it.

        `steady` gives the steady benefits at a position. `longer` says that the last way ran out.
        """
        widest = min(_WIDEST, self.longest // 2)
        self.window = min(2 * self.window, widest) if longer else _FIRST_WINDOW
        clusters = Clusters(self._features(agents, priors))
        tolerance, gaps = _EXACT if clusters.exact else _ROUGH, []

        def solve(row: int) -> np.ndarray:
            path = self._encoded(
                self._path(first, agents[row], priors[row], steady(row), tolerance)
            )
            gaps.append(np.abs(path[self.window // 2 :] - self._encoded(steady(row))).max())
            return path.ravel()

        table = interpolate(clusters, solve, _TOLERANCE)
        return Way(table, self.window, bool(self.system) and max(gaps) <= 10 * tolerance)

    def _features(self, agents: np.ndarray, priors: np.ndarray) -> list[np.ndarray]:
        """The parameters, and log standard deviations of the targets and of a few coordinates."""
        costs, capacities, discounts = agents.T
        limits = np.where(capacities < math.inf, capacities + 1e-4, costs)
        loss = np.einsum("ij,nij->n", self.problem.W, priors)
        some = np.unique(np.linspace(0, self.space.dimension - 1, 4).astype(int))
        variances = [loss, *priors[:, some, some].T]
        beliefs = [np.log(np.maximum(variance, 1e-300)) / 2 for variance in variances]
        return [np.log(limits), np.log1p(-discounts), *beliefs]

    def _path(
        self, first: int, agent: np.ndarray, prior: np.ndarray, last: np.ndarray, tolerance: float
    ) -> np.ndarray:
        """One agent's benefits in the window, looking as far past it as makes any difference."""
        size, shorter, benefits = self.window, None, last[None]
        reach = self.reach
        while reach > _FIRST_REACH and agent[2] ** (reach // 2) < tolerance:
            reach //= 2
        while True:
            reach = min(reach, self.longest - size)
            times = self.schedule.between(first, first + size + reach)
            A, Q = self.space.transition(times[:-1], times[1:])
            benefits = np.concatenate([benefits, np.tile(last, (len(times) - len(benefits), 1, 1))])
            priors = np.tile(prior, (len(times), 1, 1))
            work = new_workspace(self.problem, benefits.size)
            if not trace_path(
                self.problem, A, Q, agent, priors, benefits, tolerance / 30, _SWEEPS, work
            ):
                raise ArithmeticError(
                    "The best plan of attention did not settle. Use a smaller discount_factor."
                )
            encoded = self._encoded(benefits[:size])
            if size + reach == self.longest or (
                shorter is not None and np.abs(encoded - shorter).max() <= tolerance
            ):
                return benefits[:size]
            if shorter is not None:
                self.reach = max(self.reach, reach)
            shorter, reach = encoded, 2 * reach

    def _encoded(self, benefits: np.ndarray) -> np.ndarray:
        """Lower triangles, in which a small change is a small relative one.

        The diagonal has the logarithms of benefits plus their floors, and the rest correlations.
        """
        sizes = np.maximum(np.diagonal(benefits, 0, -2, -1), 0) + self.floors
        a, b = np.tril_indices(len(self.floors))
        correlations = benefits[..., a, b] / np.sqrt(sizes[..., a] * sizes[..., b])
        return np.where(a == b, np.log(sizes[..., a]), correlations)


@kernel(inline=True)
def benefits_at(
    values: np.ndarray,
    slopes: np.ndarray,
    offsets: np.ndarray,
    step: int,
    floors: np.ndarray,
    benefits: np.ndarray,
) -> None:
    """Fill an agent's benefits at a step of its way, from its cluster's flat rows of the table."""
    d = len(floors)
    at = step * (d * (d + 1) // 2)
    for a in range(d):
        for b in range(a + 1):
            value = values[at]
            for k in range(len(offsets)):
                value += slopes[at * len(offsets) + k] * offsets[k]
            benefits[a, b] = value if b < a else math.exp(value / 2)
            at += 1
    for a in range(d - 1, -1, -1):
        for b in range(a):
            benefits[a, b] = benefits[b, a] = benefits[a, b] * benefits[a, a] * benefits[b, b]
        benefits[a, a] = benefits[a, a] ** 2 - floors[a]


def _in_order(agents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order in which each agent is like the last, and whether each in it differs from the last.

    Costs fall along it, since a variance falls to its steady state faster than it grows to it.
    """
    costs, capacities, discounts = agents.T
    order = np.lexsort((discounts, capacities, -costs, np.round(20 * np.log1p(-discounts))))
    return order, np.append(True, (agents[order[1:]] != agents[order[:-1]]).any(axis=1))
