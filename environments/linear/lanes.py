"""Linear algebra on many agents, or many times, at once.

Each entry of a vector or a matrix is a column, so the innermost loop is always over lanes. A
symmetric matrix is kept as its lower triangle, row by row. Every sum adds its terms in order, so an
agent's numbers do not depend on whether its neighbours share its weights.
"""

import math

import numpy as np

from beliefsim.simulator.engine import COLUMN, fill
from beliefsim.simulator.kernels import Pointer, Word, bits, fma, kernel, pick, pointer, shifted

#: In place of a row of a triangle: the values are a vector.
WHOLE = -1


def unpacked(triangles: np.ndarray) -> np.ndarray:
    """The symmetric matrices whose lower triangles are on the last axis."""
    d = math.isqrt(2 * triangles.shape[-1])
    matrices, (a, b) = np.empty((*triangles.shape[:-1], d, d)), np.tril_indices(d)
    matrices[..., a, b] = matrices[..., b, a] = triangles
    return matrices


@kernel(inline=True)
def start_of(array: np.ndarray) -> Pointer:
    """The first number of a contiguous array, which something else must keep alive."""
    return pointer(np.int64(array.ctypes.data))


@kernel(inline=True)
def item(vector: Pointer, a: int) -> Pointer:
    """The lanes of one number of a wide column."""
    return shifted(vector, a * COLUMN)


@kernel(inline=True)
def entry(triangle: Pointer, a: int, b: int) -> Pointer:
    """The lanes of one entry of a symmetric matrix."""
    high, low = max(a, b), min(a, b)
    return item(triangle, high * (high + 1) // 2 + low)


@kernel(inline=True)
def _term(values: Pointer, row: int, j: int) -> Pointer:
    return item(values, j) if row == WHOLE else entry(values, row, j)


@kernel
def all_equal(values: Pointer, size: int) -> bool:
    differences = Word(0)
    for i in range(size):
        differences |= bits(values[i]) ^ bits(values[0])
    return differences == 0


@kernel
def copy_items(target: Pointer, source: Pointer, count: int, size: int) -> None:
    for a in range(count):
        to, values = item(target, a), item(source, a)
        for i in range(size):
            to[i] = values[i]


@kernel
def add_multiple(total: Pointer, factor: float, values: Pointer, size: int) -> None:
    if factor:
        for i in range(size):
            total[i] += factor * values[i]


@kernel(inline=True)
def weighted_sum(
    total: Pointer,
    weights: Pointer,
    by_lane: bool,
    values: Pointer,
    row: int,
    span: tuple[int, int],
    size: int,
) -> None:
    """`total` becomes Σ weights[j] · values[j] over a span of j, which must not be empty.

    The weights are columns if they are `by_lane`, and otherwise neighbouring numbers that all lanes
    share. The values are a `row` of a triangle, or a `WHOLE` vector.
    """
    if by_lane:
        _sum_by_lane(total, weights, values, int(row), int(span[0]), int(span[1]), size)
    else:
        _shared_sum(total, weights, values, int(row), int(span[0]), int(span[1]), size)


@kernel
def _sum_by_lane(
    total: Pointer, weights: Pointer, values: Pointer, row: int, first: int, stop: int, size: int
) -> None:
    """Terms are taken three at a time, since memory is what limits the speed."""
    j = first
    while j + 3 <= stop:
        p, q, r = item(weights, j), item(weights, j + 1), item(weights, j + 2)
        x, y, z = _term(values, row, j), _term(values, row, j + 1), _term(values, row, j + 2)
        for i in range(size):
            one = fma(p[i], x[i], pick(j == first, 0.0, total[i]))
            total[i] = fma(r[i], z[i], fma(q[i], y[i], one))
        j += 3
    while j < stop:
        p, x = item(weights, j), _term(values, row, j)
        for i in range(size):
            total[i] = fma(p[i], x[i], pick(j == first, 0.0, total[i]))
        j += 1


@kernel(inline=True)
def _next_weight(weights: Pointer, j: int, stop: int) -> int:
    """The first place after j whose weight is not zero, or `stop`."""
    j += 1
    while j < stop and weights[j] == 0:
        j += 1
    return min(j, stop)


@kernel
def _shared_sum(
    total: Pointer, weights: Pointer, values: Pointer, row: int, first: int, stop: int, size: int
) -> None:
    """Zeros are skipped. Terms are taken four at a time, since memory is what limits the speed."""
    a, is_first = _next_weight(weights, first - 1, stop), True
    if a == stop:
        fill(total, size, 0.0)
    while a < stop:
        p, w, b = weights[a], _term(values, row, a), _next_weight(weights, a, stop)
        if b == stop:
            for i in range(size):
                total[i] = fma(p, w[i], pick(is_first, 0.0, total[i]))
            return
        c = _next_weight(weights, b, stop)
        d = _next_weight(weights, c, stop)
        q, x = weights[b], _term(values, row, b)
        r, y = (weights[c], _term(values, row, c)) if c < stop else (0.0, x)
        s, z = (weights[d], _term(values, row, d)) if d < stop else (0.0, x)
        for i in range(size):
            two = fma(q, x[i], fma(p, w[i], pick(is_first, 0.0, total[i])))
            total[i] = fma(s, z[i], fma(r, y[i], two))
        a, is_first = _next_weight(weights, d, stop), False
