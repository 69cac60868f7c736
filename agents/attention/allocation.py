"""The precisions to buy from given sources at one wake-up.

They minimise tr(Λ P) + Σ priceⱼ·pⱼ within a budget, where P⁻¹ = S⁻¹ + Σ pⱼ hⱼhⱼᵀ. All the work is
on two rows for each source: its covariances hᵀP with the state, and those weighted, hᵀP Λ. See
docs/methods/attention.md.
"""

import math

import numpy as np

from beliefsim.environments.linear.kalman import cholesky
from beliefsim.environments.linear.lanes import start_of
from beliefsim.simulator.kernels import as_matrix, kernel

from .acceleration import solve_factored

_SETTLED = 1e-10  # the share by which a last sweep may still change a source's variance
_RIDGE = 1e-11  # sources that are the same make the Hessian singular
_ROUNDS = 100

SCRATCH_MATRICES = 6
# The matrices of `scratch`. The first two are as before anything is bought.
_FIRST_COVARIANCES, _FIRST_WEIGHTED, _COVARIANCES, _WEIGHTED, _HESSIAN, _STEP = range(
    SCRATCH_MATRICES
)


def scratch_shape(sources: int, dimension: int) -> tuple[int, int, int]:
    """Of the scratch that `allocate` needs."""
    size = max(sources, dimension)
    return SCRATCH_MATRICES, size, size


@kernel
def allocate(
    S: np.ndarray,
    benefits: np.ndarray,
    sources: np.ndarray,
    source_costs: np.ndarray,
    cost: float,
    budget: float,
    precisions: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fill `precisions`, for the sources' loadings in rows. The search starts from them."""
    for j in range(len(sources)):
        _row_times(sources[j], S, scratch[_FIRST_COVARIANCES, j])
        _row_times(scratch[_FIRST_COVARIANCES, j], benefits, scratch[_FIRST_WEIGHTED, j])
    _minimise(sources, source_costs, cost, precisions, scratch)
    excess = _spending(source_costs, cost, precisions) - budget
    if excess <= 0:
        return
    # A budget acts as a higher cost, cost / x². Spending is nearly linear in x, and is 0 at `low`.
    low, high, below, above = 1.0, 1.0, -budget, excess
    for j in range(len(sources)):
        benefit = _dot(scratch[_FIRST_WEIGHTED, j], scratch[_FIRST_COVARIANCES, j], len(S))
        low = min(low, math.sqrt(cost * source_costs[j] / max(benefit, 0.0)))
    for _ in range(_ROUNDS if budget else 0):
        x, last = (low * above - high * below) / (above - below), excess
        _minimise(sources, source_costs, cost / (x * x), precisions, scratch)
        excess = _spending(source_costs, cost, precisions) - budget
        if abs(excess) <= _SETTLED * budget or not low < x < high:
            break
        # If one end of the bracket stays twice, halving its value draws x to it (Illinois).
        if excess > 0:
            high, above, below = x, excess, below / 2 if last > 0 else below
        else:
            low, below, above = x, excess, above / 2 if last < 0 else above
    spending = _spending(source_costs, cost, precisions)
    for j in range(len(sources)):
        precisions[j] *= budget / spending if spending else 0.0


@kernel(inline=True)
def _spending(source_costs: np.ndarray, cost: float, precisions: np.ndarray) -> float:
    total = 0.0
    for j in range(len(source_costs)):
        total += source_costs[j] * precisions[j]
    return cost * total


@kernel(inline=True)
def _dot(left: np.ndarray, right: np.ndarray, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += left[i] * right[i]
    return total


@kernel(inline=True)
def _row_times(row: np.ndarray, M: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(M)):
        out[i] = _dot(M[i], row, len(M))


@kernel
def _minimise(
    sources: np.ndarray,
    source_costs: np.ndarray,
    cost: float,
    precisions: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Alternate a sweep, which sets each precision to its best given the rest, and a Newton step.

    Sweeps alone find which sources to use, but crawl where those are much alike.
    """
    (count, d), covariances, weighted = sources.shape, scratch[_COVARIANCES], scratch[_WEIGHTED]
    trust = 1.0
    for _ in range(_ROUNDS):
        for j in range(count):
            for i in range(d):
                covariances[j, i] = scratch[_FIRST_COVARIANCES, j, i]
                weighted[j, i] = scratch[_FIRST_WEIGHTED, j, i]
        for j in range(count):
            _buy(sources, j, precisions[j], scratch)
        moved = 0.0
        for j in range(count):
            variance, change = _dot(covariances[j], sources[j], d), -precisions[j]
            benefit = _dot(weighted[j], covariances[j], d)
            if variance > 0 and benefit > 0:
                change = max((math.sqrt(benefit / (cost * source_costs[j])) - 1) / variance, change)
            moved = max(moved, abs(change * variance))
            precisions[j] += change
            _buy(sources, j, change, scratch)
        if not moved > _SETTLED:
            return
        # A step that ends where a source runs out is followed by one without that source.
        for _ in range(count):
            length = _newton_step(sources, source_costs, cost, precisions, trust, scratch)
            if not 0 <= length < trust:
                break
        trust = trust / 4 if length < 0 else min(2 * trust, 1.0)


@kernel
def _buy(sources: np.ndarray, source: int, precision: float, scratch: np.ndarray) -> float:
    """Update the rows for more precision from a source, or less. Returns the fall in tr(Λ P)."""
    if not precision:
        return 0.0
    (count, d), covariances, weighted = sources.shape, scratch[_COVARIANCES], scratch[_WEIGHTED]
    kept = 1 / max(1 + precision * _dot(covariances[source], sources[source], d), 1e-16)
    benefit = precision * kept * _dot(weighted[source], covariances[source], d)
    for j in range(count):
        if j != source:
            gain = precision * kept * _dot(covariances[source], sources[j], d)
            for i in range(d):
                covariances[j, i] -= gain * covariances[source, i]
                weighted[j, i] -= gain * weighted[source, i]
    for i in range(d):
        covariances[source, i] *= kept
        weighted[source, i] *= kept
    return benefit


@kernel(inline=True)
def _newton_step(
    sources: np.ndarray,
    source_costs: np.ndarray,
    cost: float,
    precisions: np.ndarray,
    trust: float,
    scratch: np.ndarray,
) -> float:
    """Take up to `trust` of a step in the sources in use, and return how much.

    If that gains nothing, it returns −1, and leaves the precisions as they were, but not the rows.
    """
    (count, d), covariances, weighted = sources.shape, scratch[_COVARIANCES], scratch[_WEIGHTED]
    step = scratch[_STEP, 0]
    hessian = as_matrix(start_of(scratch[_HESSIAN]), count, count)
    for a in range(count):
        step[a] = _dot(weighted[a], covariances[a], d) - cost * source_costs[a]
        for b in range(a + 1):
            hessian[a, b] = 0.0
            if precisions[a] and precisions[b]:
                covariance = _dot(covariances[a], sources[b], d)
                hessian[a, b] = 2 * covariance * _dot(weighted[a], covariances[b], d)
        hessian[a, a] *= 1 + _RIDGE
    cholesky(hessian)
    solve_factored(hessian, step)
    length, gain = trust, 0.0
    for j in range(count):
        if step[j] < 0:
            length = min(length, -precisions[j] / step[j])
    for sign in (1.0, -1.0):  # buying before selling keeps the variances small
        for j in range(count):
            if sign * step[j] > 0:
                change = length * step[j]
                gain += _buy(sources, j, change, scratch) - cost * source_costs[j] * change
    if not gain >= 0:
        return -1.0
    for j in range(count):
        runs_out = step[j] < 0 and length >= -precisions[j] / step[j]
        precisions[j] = 0.0 if runs_out else max(precisions[j] + length * step[j], 0.0)
    return length
