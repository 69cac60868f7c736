"""The Kalman filter, as stages, for priors with a state-space form.

`forecast` changes no cell, and `update` changes them only for agents that have a signal. So looking
at a belief, however often, leaves every later result as it was.
"""

import numpy as np

from beliefsim.environments.linear.statespace import BLOCK_WIDTH, OFFSET, transition
from beliefsim.simulator.engine.loops import fill
from beliefsim.simulator.kernels import Pointer, expm1, kernel, pick, pointer, shifted
from beliefsim.simulator.layout import COLUMN, ESTIMATE, NOW

from .columns import (
    AHEAD,
    BLOCK_COUNT,
    BLOCKS_AT,
    DECAY,
    DEVIATION,
    DIFFUSION,
    DIMENSION,
    DRIFT,
    EVIDENCE,
    EXTRA,
    INITIAL_AT,
    LEAST_NOISE,
    LEVEL,
    SINCE,
    SPREAD,
    VARIANCE,
    WEIGHT,
    WORK_END,
)

_REACH = 3  # no component has more dimensions


@kernel(inline=True)
def _kept(variance: float, precision: float) -> float:
    """The share of a variance that is left after a signal, whose precision may be infinite."""
    return 1 / (1 + pick(variance > 0, variance * precision, 0.0))


@kernel(inline=True)
def _renewed(condition: bool, new: float, old: float) -> float:
    """Adding zero keeps the compiler from making a masked store, which is slow on AMD cores."""
    return pick(condition, new, old) + 0.0


@kernel(inline=True)
def _expect(work: Pointer, i: int, deviation: float, level: float, drift: float) -> None:
    work[AHEAD + i], work[ESTIMATE + i] = deviation, level + drift * work[NOW + i] + deviation


@kernel
def reset_scalar(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    initial = pointer(int(shared[INITIAL_AT]))[0]
    for i in range(size):
        cells[SINCE + i], cells[DEVIATION + i], cells[SPREAD + i] = 0.0, 0.0, initial


@kernel
def forecast_scalar(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    level, drift, decay, diffusion = shared[LEVEL], shared[DRIFT], shared[DECAY], shared[DIFFUSION]
    if decay == 0:
        for i in range(size):
            _expect(work, i, cells[DEVIATION + i], level, drift)
            work[VARIANCE + i] = cells[SPREAD + i] + diffusion * (work[NOW + i] - cells[SINCE + i])
    else:
        settled = diffusion / (2 * decay)
        for i in range(size):
            change = expm1(decay * (cells[SINCE + i] - work[NOW + i]))
            slope = 1 + change
            _expect(work, i, slope * cells[DEVIATION + i], level, drift)
            work[VARIANCE + i] = slope * slope * cells[SPREAD + i] - change * (2 + change) * settled


@kernel(inline=True)
def update_lane(cells: Pointer, work: Pointer, i: int, level: float, drift: float) -> None:
    now, precision, variance = work[NOW + i], work[WEIGHT + i], work[VARIANCE + i]
    kept, has_signal = _kept(variance, precision), precision > 0
    surprise = work[EVIDENCE + i] - work[ESTIMATE + i]
    deviation = work[AHEAD + i] + (1 - kept) * pick(has_signal, surprise, 0.0)
    _expect(work, i, deviation, level, drift)
    work[VARIANCE + i] = variance * kept
    cells[SINCE + i] = _renewed(has_signal, now, cells[SINCE + i])
    cells[DEVIATION + i] = _renewed(has_signal, deviation, cells[DEVIATION + i])
    cells[SPREAD + i] = _renewed(has_signal, variance * kept, cells[SPREAD + i])


@kernel
def update_scalar(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    level, drift = shared[LEVEL], shared[DRIFT]
    for i in range(size):
        update_lane(cells, work, i, level, drift)


# With d dimensions, a belief is d columns of means and then the lower triangle of the covariance.
# Its forecast is laid out likewise in the work columns, followed by each dimension's covariance
# with the state, and by the rows of A and of Q within their own component.


def belief_columns(dimension: int) -> int:
    return dimension + dimension * (dimension + 1) // 2


def work_columns(dimension: int) -> int:
    return belief_columns(dimension) + dimension * (1 + 2 * _REACH)


@kernel(inline=True)
def _entry(belief: Pointer, d: int, a: int, b: int) -> Pointer:
    high, low = max(a, b), min(a, b)
    return shifted(belief, (d + high * (high + 1) // 2 + low) * COLUMN)


@kernel(inline=True)
def _span(shared: Pointer, block: int) -> tuple[int, int]:
    """The dimensions of one component. The first is its value."""
    offsets, last = shifted(pointer(int(shared[BLOCKS_AT])), OFFSET), shared[BLOCK_COUNT] - 1
    stop = shared[DIMENSION] if block == last else offsets[(block + 1) * BLOCK_WIDTH]
    return int(offsets[block * BLOCK_WIDTH]), int(stop)


@kernel
def _add(column: Pointer, size: int, values: Pointer) -> None:
    for i in range(size):
        column[i] += values[i]


@kernel
def reset_vector(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    d, belief = int(shared[DIMENSION]), shifted(cells, int(shared[EXTRA]))
    fill(shifted(cells, SINCE), size, 0.0)
    for a in range(d):
        fill(shifted(belief, a * COLUMN), size, 0.0)
        for b in range(a + 1):
            fill(_entry(belief, d, a, b), size, pointer(int(shared[INITIAL_AT]))[a * d + b])


@kernel
def _transitions(cells: Pointer, work: Pointer, size: int, shared: Pointer, out: Pointer) -> None:
    """Fill each lane's A and Q, computing them once for neighbours with the same gap."""
    d, count = int(shared[DIMENSION]), int(shared[BLOCK_COUNT])
    blocks, A, Q = np.empty((count, BLOCK_WIDTH)), np.empty((d, d)), np.empty((d, d))
    for k in range(count * BLOCK_WIDTH):
        blocks[k // BLOCK_WIDTH, k % BLOCK_WIDTH] = pointer(int(shared[BLOCKS_AT]))[k]
    start = 0
    while start < size:
        gap, end = work[NOW + start] - cells[SINCE + start], start + 1
        while end < size and work[NOW + end] - cells[SINCE + end] == gap:
            end += 1
        transition(blocks, gap, A, Q)
        for block in range(count):
            first, stop = _span(shared, block)
            for a in range(first, stop):
                for b in range(first, stop):
                    column = shifted(out, (a * _REACH + b - first) * COLUMN + start)
                    fill(column, end - start, A[a, b])
                    fill(shifted(column, d * _REACH * COLUMN), end - start, Q[a, b])
        start = end


@kernel
def _read_off(work: Pointer, size: int, shared: Pointer) -> None:
    """The mean of the state, which is the prior's plus the sum of the components' values."""
    level, drift = shared[LEVEL], shared[DRIFT]
    for i in range(size):
        work[ESTIMATE + i] = level + drift * work[NOW + i]
    for block in range(int(shared[BLOCK_COUNT])):
        value = shifted(work, WORK_END + _span(shared, block)[0] * COLUMN)
        _add(shifted(work, ESTIMATE), size, value)


@kernel
def forecast_vector(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    d, count = int(shared[DIMENSION]), int(shared[BLOCK_COUNT])
    belief, ahead = shifted(cells, int(shared[EXTRA])), shifted(work, WORK_END)
    with_state = _entry(ahead, d, d, 0)
    A = shifted(with_state, d * COLUMN)
    _transitions(cells, work, size, shared, A)
    for block in range(count):
        first, stop = _span(shared, block)
        for a in range(first, stop):
            row, mean = shifted(A, (a * _REACH - first) * COLUMN), shifted(ahead, a * COLUMN)
            fill(mean, size, 0.0)
            for j in range(first, stop):
                slope, old = shifted(row, j * COLUMN), shifted(belief, j * COLUMN)
                for i in range(size):
                    mean[i] += slope[i] * old[i]
            for other in range(block + 1):
                low, high = _span(shared, other)
                for b in range(low, min(high, a + 1)):
                    new = _entry(ahead, d, a, b)
                    fill(new, size, 0.0)
                    if other == block:
                        _add(new, size, shifted(row, (d * _REACH + b) * COLUMN))
                    for j in range(first, stop):
                        for k in range(low, high):
                            left, old = shifted(row, j * COLUMN), _entry(belief, d, j, k)
                            right = shifted(A, (b * _REACH + k - low) * COLUMN)
                            for i in range(size):
                                new[i] += left[i] * old[i] * right[i]
    variance = shifted(work, VARIANCE)
    fill(variance, size, 0.0)
    for a in range(d):
        fill(shifted(with_state, a * COLUMN), size, 0.0)
        for block in range(count):
            _add(
                shifted(with_state, a * COLUMN), size, _entry(ahead, d, a, _span(shared, block)[0])
            )
    for block in range(count):
        _add(variance, size, shifted(with_state, _span(shared, block)[0] * COLUMN))
    for i in range(size):
        variance[i] = max(variance[i], 0.0)  # after exact signals, rounding may leave −1e-17
    _read_off(work, size, shared)


@kernel
def update_vector(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    d, least_noise = int(shared[DIMENSION]), shared[LEAST_NOISE]
    belief, ahead = shifted(cells, int(shared[EXTRA])), shifted(work, WORK_END)
    with_state = _entry(ahead, d, d, 0)
    kept, gain = shifted(with_state, d * COLUMN), shifted(with_state, (d + 1) * COLUMN)
    for i in range(size):
        variance, precision = work[VARIANCE + i], work[WEIGHT + i]
        kept[i] = share = _kept(variance, precision)
        gain[i] = pick(variance > 0, 1 / (variance + max(1 / precision, least_noise)), 0.0)
        work[AHEAD + i] = pick(precision > 0, work[EVIDENCE + i] - work[ESTIMATE + i], 0.0)
        work[VARIANCE + i] = variance * share
        cells[SINCE + i] = _renewed(precision > 0, work[NOW + i], cells[SINCE + i])
    for a in range(d):
        mean, old, left = (
            shifted(ahead, a * COLUMN),
            shifted(belief, a * COLUMN),
            shifted(with_state, a * COLUMN),
        )
        for i in range(size):
            mean[i] += left[i] * gain[i] * work[AHEAD + i]
            old[i] = _renewed(work[WEIGHT + i] > 0, mean[i], old[i])
        for b in range(a + 1):
            new, old = _entry(ahead, d, a, b), _entry(belief, d, a, b)
            right = shifted(with_state, b * COLUMN)
            # Where a dimension is the state itself, this form has no cancellation.
            is_state = b == 0 and shared[BLOCK_COUNT] == 1
            for i in range(size):
                value = pick(is_state, new[i] * kept[i], new[i] - left[i] * gain[i] * right[i])
                old[i] = _renewed(work[WEIGHT + i] > 0, value, old[i])
    _read_off(work, size, shared)
