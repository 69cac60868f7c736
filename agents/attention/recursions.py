"""A forward-looking agent's two recursions: its covariance forwards, and its benefits backwards.

With S the covariance before a wake-up's signals and Ω the benefits, the agent chooses as a myopic
one would whose loss were tr(Ω P). Then S′ = A P Aᵀ + Q, and Ω = W + δ Aᵀ Θ′ A, where Θ is the
gradient of that wake-up's least loss with respect to S. See docs/methods/attention.md.
"""

import math
from typing import NamedTuple

import numpy as np

from beliefsim.environments.linear.kalman import covariance_root, predict, project, sandwich, update
from beliefsim.simulator.kernels import borrowed, kernel

from .acceleration import GOING, MEMORY_ROWS, PROGRESS_SHAPE, SETTLED, improve, restart
from .allocation import allocate, scratch_shape
from .signals import design_signals

_FLOOR = 1e-9  # of a starting variance: changes in one that has died away are measured against it


class Problem(NamedTuple):
    """What a group's agents share: the loss tr(W P), and their sources, if they are given any."""

    W: np.ndarray
    sources: np.ndarray
    source_costs: np.ndarray | None

    @classmethod
    def of(cls, targets: np.ndarray) -> "Problem":
        """For agents who design their own signals, with the targets' loadings in rows."""
        return cls(targets.T @ targets, np.empty((0, targets.shape[1])), None)


class Workspace(NamedTuple):
    """The arrays that one thread works in. After `choose`, the first three describe the signals."""

    loadings: np.ndarray
    precisions: np.ndarray
    gains: np.ndarray
    matrices: np.ndarray
    scratch: np.ndarray
    vectors: np.ndarray
    memory: np.ndarray
    progress: np.ndarray


def new_workspace(problem: Problem, unknowns: int = 0) -> Workspace:
    """For an iteration on so many numbers."""
    d, count = len(problem.W), len(problem.sources)
    loadings = problem.sources.copy() if count else np.zeros((d, d))
    return Workspace(
        loadings=loadings,
        precisions=np.zeros(len(loadings)),
        gains=np.zeros(loadings.shape),
        matrices=np.zeros((4, d, d)),
        scratch=np.empty(scratch_shape(count, d)),
        vectors=np.zeros((2, unknowns)),
        memory=np.zeros((MEMORY_ROWS, unknowns)),
        progress=np.zeros(PROGRESS_SHAPE),
    )


@kernel
def choose(
    problem: Problem,
    cost: float,
    capacity: float,
    P: np.ndarray,
    slope: np.ndarray,
    work: Workspace,
) -> tuple[int, float]:
    """One wake-up: P goes from S to the posterior, and `slope` from Ω to Θ.

    It returns the number of signals, and ω if the agent designs them.
    """
    loadings, precisions = borrowed(work.loadings), borrowed(work.precisions)
    gains, matrices = borrowed(work.gains), borrowed(work.matrices)
    given, costs = len(problem.sources) > 0, problem.source_costs
    scratch = borrowed(work.scratch) if given else matrices
    count, price = _signals(P, slope, costs, cost, capacity, loadings, precisions, scratch)
    for j in range(count):
        update(P, loadings[j], 1 / precisions[j], gains[j], matrices[0])
    for j in range(count - 1, -1, -1):
        if given:
            project(slope, loadings[j], gains[j], 0.0, matrices[0])
        else:
            for a in range(len(P)):
                for b in range(len(P)):
                    slope[a, b] -= precisions[j] * price * (loadings[j, a] * loadings[j, b])
    return count, price


@kernel(inline=True)
def _signals(
    S: np.ndarray,
    benefits: np.ndarray,
    source_costs: np.ndarray | None,
    cost: float,
    capacity: float,
    loadings: np.ndarray,
    precisions: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, float]:
    """Numba settles a test of an argument against None as it compiles, which saves seconds."""
    if source_costs is None:
        return design_signals(S, benefits, cost, capacity, loadings, precisions, scratch)
    allocate(S, benefits, loadings, borrowed(source_costs), cost, math.inf, precisions, scratch)
    return len(loadings), 0.0


@kernel
def _discount(
    W: np.ndarray, A: np.ndarray, discount: float, slope: np.ndarray, matrices: np.ndarray
) -> None:
    """`slope` goes from the next wake-up's Θ to this one's Ω."""
    transposed = matrices[1]
    for a in range(len(A)):
        for b in range(len(A)):
            transposed[a, b] = A[b, a]
    sandwich(transposed, slope, matrices[0], slope)
    for a in range(len(A)):
        for b in range(len(A)):
            slope[a, b] = W[a, b] + discount * slope[a, b]


@kernel(inline=True)
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for a in range(len(source)):
        for b in range(len(source)):
            target[a, b] = source[a, b]


@kernel
def _copy_as_covariance(source: np.ndarray, target: np.ndarray, root: np.ndarray) -> None:
    """Leave out any negative variance. Acceleration could else find a steady state that has one."""
    rank = covariance_root(source, root)
    for a in range(len(source)):
        for b in range(a + 1):
            total = 0.0
            for k in range(rank):
                total += root[a, k] * root[b, k]
            target[a, b] = target[b, a] = total


@kernel(inline=True)
def _weigh(M: np.ndarray, floors: np.ndarray, weights: np.ndarray) -> None:
    """Weights that make changes in M's entries relative to its diagonal, plus `floors`."""
    for a in range(len(M)):
        size = abs(M[a, a]) + floors[a]
        floors[a] = 1 / math.sqrt(size) if size else 0.0
        for b in range(a + 1):
            weights[a, b] = weights[b, a] = floors[a] * floors[b]


@kernel(inline=True)
def _weigh_benefits(
    benefits: np.ndarray, S: np.ndarray, price: float, floors: np.ndarray, weights: np.ndarray
) -> None:
    """A benefit far below the price of information changes no choice."""
    for a in range(len(S)):
        floors[a] = price / S[a, a] if S[a, a] > 0 else 0.0
    _weigh(benefits, floors, weights)


@kernel
def settle(
    problem: Problem,
    A: np.ndarray,
    Q: np.ndarray,
    agents: np.ndarray,
    states: np.ndarray,
    accelerated: bool,
    tolerance: float,
    most: int,
    work: Workspace,
) -> bool:
    """Find steady states, in at most so many steps each. It returns whether all were found.

    `agents` has rows of cost, capacity and discount. `states` gets each agent's S and Ω. The first
    of them holds the start, and each later agent starts from the one before.
    """
    A, Q, W, states, d = borrowed(A), borrowed(Q), borrowed(problem.W), borrowed(states), len(A)
    vectors, matrices = borrowed(work.vectors), borrowed(work.matrices)
    memory, progress = borrowed(work.memory), borrowed(work.progress)
    image, weights = vectors[0].reshape(2, d, d), vectors[1].reshape(2, d, d)
    first, floors = np.empty(d), matrices[2, 0]
    for a in range(d):
        first[a] = states[0, 0, a, a]
    for i in range(len(agents)):
        cost, capacity, discount, state = agents[i, 0], agents[i, 1], agents[i, 2], states[i]
        if i:
            _copy(states[i - 1, 0], state[0])
            _copy(states[i - 1, 1], state[1])
        restart(progress, accelerated)
        status, steps = GOING, 0
        while status == GOING and steps < most:
            _copy_as_covariance(state[0], image[0], matrices[0])
            _copy_as_covariance(state[1], image[1], matrices[0])
            price = choose(problem, cost, capacity, image[0], image[1], work)[1]
            predict(A, Q, image[0], matrices[0])
            _discount(W, A, discount, image[1], matrices)
            for a in range(d):
                floors[a] = _FLOOR * first[a]
            _weigh(image[0], floors, weights[0])
            _weigh_benefits(image[1], image[0], price, floors, weights[1])
            x = state.reshape(2 * d * d)
            status = improve(x, vectors[0], vectors[1], tolerance, memory, progress)
            steps = steps + 1
        if status != SETTLED:
            return False
    return True


@kernel
def trace_path(
    problem: Problem,
    A: np.ndarray,
    Q: np.ndarray,
    agent: np.ndarray,
    priors: np.ndarray,
    benefits: np.ndarray,
    tolerance: float,
    most: int,
    work: Workspace,
) -> bool:
    """Find the best way from priors[0], given the last of `benefits`. Returns whether it settled.

    It fills S and Ω for each wake-up, starting from the guess in `benefits`. A[t] and Q[t] lead
    from wake-up t to the next, and `agent` is a cost, a capacity and a discount.
    """
    A, Q, W = borrowed(A), borrowed(Q), borrowed(problem.W)
    priors, benefits = borrowed(priors), borrowed(benefits)
    vectors, matrices = borrowed(work.vectors), borrowed(work.matrices)
    memory, progress = borrowed(work.memory), borrowed(work.progress)
    image, weights = vectors[0].reshape(benefits.shape), vectors[1].reshape(benefits.shape)
    cost, capacity, discount, last = agent[0], agent[1], agent[2], len(benefits) - 1
    restart(progress, True)
    for _ in range(most):
        for t in range(last):
            _copy(priors[t], priors[t + 1])
            _copy(benefits[t], image[t])
            choose(problem, cost, capacity, priors[t + 1], image[t], work)
            predict(A[t], Q[t], priors[t + 1], matrices[0])
        _copy(benefits[last], image[last])
        for t in range(last - 1, -1, -1):
            posterior = weights[t]  # which is free until it is filled below
            _copy(priors[t + 1], posterior)
            _copy(image[t + 1], image[t])
            price = choose(problem, cost, capacity, posterior, image[t], work)[1]
            _discount(W, A[t], discount, image[t], matrices)
            _weigh_benefits(image[t], priors[t], price, matrices[2, 0], weights[t])
        x = benefits.reshape(benefits.size)
        status = improve(x, vectors[0], vectors[1], tolerance, memory, progress)
        if status != GOING:
            return status == SETTLED
    return False
