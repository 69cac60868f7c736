"""The stages in which allocating and inattentive agents choose, one lane at a time."""

import math

import numpy as np

from beliefsim.simulator.engine import (
    NOW,
    Layout,
    call_stage,
    column_at,
    fill,
    matrix_at,
    vector_at,
)
from beliefsim.simulator.kernels import (
    Pointer,
    as_matrix,
    as_vector,
    kernel,
    shifted,
)

from ..vector import (
    COVARIANCES,
    DESIGNED_LOADINGS,
    DESIGNED_PRECISIONS,
    INFORMATION,
    PRECISIONS,
    SOURCE_COSTS,
    SOURCE_LOADINGS,
    SPENDING,
    VECTOR_LEARNER,
    entry,
    item,
)
from .allocation import SCRATCH_MATRICES, allocate, scratch_shape
from .plans import benefits_at
from .signals import design_myopic_signals, design_signals

ATTENTION = Layout(VECTOR_LEARNER)

#: The agent's cost, and its budget or its capacity.
COST, LIMIT = ATTENTION.work("cost"), ATTENTION.work("limit")
#: For a forward-looking agent, 1 + its row of `OFFSETS`; and its row of the other two tables.
PLAN, CLUSTER = ATTENTION.cell("plan"), ATTENTION.cell("cluster")
#: Lower triangles of steady benefits, and the row of them that is an agent's.
STEADY, STEADY_ROW = ATTENTION.array("steady benefits"), ATTENTION.cell("steady row")

# The way to the steady state: `plans.Way`'s table, and the times of its wake-ups.
VALUES, SLOPES = ATTENTION.array("way values"), ATTENTION.array("way slopes")
OFFSETS, FLOORS = ATTENTION.array("way offsets"), ATTENTION.array("floors")
FIRST_TIME, INTERVAL = ATTENTION.constant("first time"), ATTENTION.constant("interval")
WAY_LENGTH = ATTENTION.constant("way length")
#: The matrix W of the loss, and the loadings of at most d targets that have the same.
LOSS_MATRIX, FEW_TARGETS = ATTENTION.array("loss matrix"), ATTENTION.array("few targets")
SIGNAL_COUNT, DESIGN = ATTENTION.constant("signal count"), ATTENTION.constant("design stage")

SCRATCH = ATTENTION.constant("scratch column")  # not by lane

_SLACK = 1e-6  # of an interval, for the rounding in a wake-up's time


def scratch_size(sources: int, d: int) -> int:
    """The floats that either stage needs."""
    return 4 * d * d + 2 * max(sources, d) + math.prod(scratch_shape(sources, d))


@kernel(inline=True)
def _stack(start: Pointer, count: int, size: int) -> np.ndarray:
    return as_vector(start, count * size * size).reshape(count, size, size)


@kernel(inline=True)
def _gather(triangle: Pointer, lane: int, matrix: np.ndarray) -> bool:
    """Copy one lane's symmetric matrix, and return whether `matrix` held it already."""
    same = True
    for a in range(len(matrix)):
        for b in range(a + 1):
            value = entry(triangle, a, b)[lane]
            same &= matrix[a, b] == value
            matrix[a, b] = matrix[b, a] = value
    return same


@kernel(inline=True)
def _as_before(cells: Pointer, work: Pointer, i: int) -> bool:
    """Whether a lane has the parameters of the one before, and plans or not as it does."""
    same = work[COST + i] == work[COST + i - 1] and work[LIMIT + i] == work[LIMIT + i - 1]
    return same and (cells[PLAN + i] > 0) == (cells[PLAN + i - 1] > 0)


@kernel(inline=True)
def _step(work: Pointer, constants: Pointer) -> int:
    """The wake-up's place on the way. An extra one takes that of the next in the schedule."""
    return max(math.ceil((work[NOW] - constants[FIRST_TIME]) / constants[INTERVAL] - _SLACK), 0)


@kernel(inline=True)
def on_the_way(work: Pointer, constants: Pointer) -> bool:
    """Whether forward-looking agents have yet to reach their steady benefits."""
    return constants[WAY_LENGTH] > 0 and _step(work, constants) < constants[WAY_LENGTH]


@kernel(inline=True)
def fill_from_way(
    cells: Pointer, work: Pointer, i: int, constants: Pointer, benefits: np.ndarray
) -> None:
    """A forward-looking agent's benefits, while it is on the way."""
    values = matrix_at(constants, VALUES)[int(cells[CLUSTER + i])]
    slopes = matrix_at(constants, SLOPES)[int(cells[CLUSTER + i])]
    offsets = matrix_at(constants, OFFSETS)[int(cells[PLAN + i]) - 1]
    step = _step(shifted(work, i), constants)
    benefits_at(values, slopes, offsets, step, vector_at(constants, FLOORS), benefits)


@kernel(inline=True)
def _fill_benefits(
    cells: Pointer, work: Pointer, i: int, constants: Pointer, benefits: np.ndarray, new: np.ndarray
) -> bool:
    """A forward-looking agent's, and whether `benefits` held them already. `new` is scratch."""
    if on_the_way(shifted(work, i), constants):
        fill_from_way(cells, work, i, constants, new)
    else:
        triangle = matrix_at(constants, STEADY)[int(cells[STEADY_ROW + i])]
        for a in range(len(new)):
            for b in range(a + 1):
                new[a, b] = new[b, a] = triangle[a * (a + 1) // 2 + b]
    same = True
    for a in range(len(new)):
        for b in range(len(new)):
            same &= benefits[a, b] == new[a, b]
            benefits[a, b] = new[a, b]
    return same


@kernel
def choose_precisions(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """Fill the precisions of all sources. Neighbours with the same problem share one solution."""
    sources, costs = matrix_at(constants, SOURCE_LOADINGS), vector_at(constants, SOURCE_COSTS)
    (count, d), W = sources.shape, matrix_at(constants, LOSS_MATRIX)
    start, wide = column_at(cells, work, constants[SCRATCH]), max(count, d)
    matrices, vectors = _stack(start, 3, d), as_matrix(shifted(start, 3 * d * d), 2, count)
    scratch = _stack(shifted(start, 3 * d * d + 2 * count), SCRATCH_MATRICES, wide)
    S, benefits, guess, chosen = matrices[0], matrices[1], vectors[0], vectors[1]
    P = column_at(cells, work, constants[COVARIANCES])
    precisions = column_at(cells, work, constants[PRECISIONS])
    for i in range(size):
        same, plans = _gather(P, i, S), cells[PLAN + i] > 0
        if plans:
            same &= _fill_benefits(cells, work, i, constants, benefits, matrices[2])
        for j in range(count):
            last = item(precisions, j)[i]
            last = last if last < math.inf else 0.0
            same &= guess[j] == last
            guess[j] = last
        if not (i and same and _as_before(cells, work, i)):
            for j in range(count):
                chosen[j] = guess[j]
            cost, budget = work[COST + i], work[LIMIT + i]
            allocate(S, benefits if plans else W, sources, costs, cost, budget, chosen, scratch)
        for j in range(count):
            item(precisions, j)[i] = chosen[j]


@kernel
def no_capacity(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    fill(shifted(work, LIMIT), size, math.inf)


@kernel
def no_cost(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    fill(shifted(work, COST), size, 0.0)


@kernel
def design(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """Run the stage that suits the group, which changes if its agents begin to look ahead."""
    call_stage(constants[DESIGN], cells, work, size, constants)


@kernel
def choose_signals(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """Design each agent's signals. Neighbours with the same problem share one solution."""
    targets, room = matrix_at(constants, FEW_TARGETS), int(constants[SIGNAL_COUNT])
    d = targets.shape[1]
    start = column_at(cells, work, constants[SCRATCH])
    matrices, precisions = _stack(start, 4, d), as_vector(shifted(start, 4 * d * d), d)
    scratch = _stack(shifted(start, 4 * d * d + d), 4, d)
    S, benefits, loadings, count = matrices[0], matrices[1], matrices[2], 0
    P = column_at(cells, work, constants[COVARIANCES])
    designed_loadings = column_at(cells, work, constants[DESIGNED_LOADINGS])
    designed_precisions = column_at(cells, work, constants[DESIGNED_PRECISIONS])
    for i in range(size):
        same, plans = _gather(P, i, S), cells[PLAN + i] > 0
        if plans:
            same &= _fill_benefits(cells, work, i, constants, benefits, matrices[3])
        if not (i and same and _as_before(cells, work, i)):
            cost, limit = work[COST + i], work[LIMIT + i]
            if plans:
                count = design_signals(S, benefits, cost, limit, loadings, precisions, scratch)[0]
            else:
                count = design_myopic_signals(
                    S, targets, cost, limit, loadings, precisions, scratch
                )[0]
        for signal in range(room):
            item(designed_precisions, signal)[i] = precisions[signal] if signal < count else 0.0
        for signal in range(count):
            for a in range(d):
                item(designed_loadings, signal * d + a)[i] = loadings[signal, a]


@kernel
def pay_for_information(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    for i in range(size):
        work[SPENDING + i] = work[COST + i] * work[INFORMATION + i]
