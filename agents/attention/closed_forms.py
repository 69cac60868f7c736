"""The two commonest cases of `signals.py` in closed form, as loops over lanes that vectorise."""

import math

from beliefsim.environments.linear.lanes import add_multiple, copy_items
from beliefsim.simulator.engine import COLUMN, Layout, column_at, fill, matrix_at
from beliefsim.simulator.kernels import Pointer, as_matrix, kernel, pick, shifted

from ..vector import COVARIANCES, DESIGNED_LOADINGS, DESIGNED_PRECISIONS, entry, item
from .signals import NOISE
from .stages import (
    ATTENTION,
    COST,
    FEW_TARGETS,
    LIMIT,
    LOSS_MATRIX,
    PLAN,
    SCRATCH,
    SIGNAL_COUNT,
    STEADY,
    STEADY_ROW,
    fill_from_way,
    on_the_way,
)

INATTENTION = Layout(ATTENTION)
# In a plane: the triangles of Ω and of L, the two eigenvalues, Ω L u for each of them, and ω.
BENEFITS, ROOT = INATTENTION.work("benefits", 3), INATTENTION.work("root", 3)
EIGENVALUES, WEIGHTED = INATTENTION.work("eigenvalues", 2), INATTENTION.work("weighted", 4)
THRESHOLD = INATTENTION.work("threshold")

_MOST_NATS = 100.0  # more might overflow, and so many leave no variance to speak of


@kernel
def choose_for_one_target(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """A myopic agent's only signal is of its target itself."""
    target = matrix_at(constants, FEW_TARGETS)[0]
    P = column_at(cells, work, constants[COVARIANCES])
    loadings = column_at(cells, work, constants[DESIGNED_LOADINGS])
    precisions = column_at(cells, work, constants[DESIGNED_PRECISIONS])
    for signal in range(int(constants[SIGNAL_COUNT])):
        fill(item(precisions, signal), size, 0.0)
    for a in range(len(target)):  # the first row of precisions gathers the target's variance
        fill(item(loadings, a), size, target[a])
        for b in range(a + 1):
            weight = target[a] * target[b] * (1 if a == b else 2)
            add_multiple(precisions, weight, entry(P, a, b), size)
    if work[COST]:  # a group has costs, or else capacities
        for i in range(size):
            variance, price = precisions[i], work[COST + i] / 2
            precisions[i] = pick(variance > price, (variance - price) / (variance * price), 0.0)
    else:
        for i in range(size):
            variance, growth = precisions[i], math.expm1(2 * min(work[LIMIT + i], _MOST_NATS))
            precisions[i] = pick(variance > 0, growth / variance, 0.0)


@kernel
def choose_in_a_plane(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """With two coordinates, one rotation finds the eigenvalues. The larger has the first signal."""
    _fill_benefits(cells, work, size, constants)
    _rotate(column_at(cells, work, constants[COVARIANCES]), work, size)
    if work[COST]:
        for i in range(size):
            work[THRESHOLD + i] = work[COST + i] / 2
    else:
        for i in range(size):
            larger, smaller = work[EIGENVALUES + i], work[EIGENVALUES + COLUMN + i]
            shrink = math.exp(-min(work[LIMIT + i], _MOST_NATS))
            if_shared = math.sqrt(larger * smaller) if smaller > NOISE * larger else 0.0
            work[THRESHOLD + i] = max(larger * shrink, if_shared) * shrink
    for signal in range(2):
        loadings = item(column_at(cells, work, constants[DESIGNED_LOADINGS]), 2 * signal)
        precisions = item(column_at(cells, work, constants[DESIGNED_PRECISIONS]), signal)
        eigenvalues = item(shifted(work, EIGENVALUES), signal)
        weighted = item(shifted(work, WEIGHTED), 2 * signal)
        for i in range(size):
            eigenvalue, price = eigenvalues[i], work[THRESHOLD + i]
            taken = eigenvalue > max(price, NOISE * work[EIGENVALUES + i])
            # The loadings are left `eigenvalue` times too large, which the precision makes up for.
            precision = (eigenvalue - price) / eigenvalue / (price * eigenvalue)
            precisions[i] = pick(taken, precision, 0.0)
        copy_items(loadings, weighted, 2, size)


@kernel
def _fill_benefits(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    W, steady = matrix_at(constants, LOSS_MATRIX), matrix_at(constants, STEADY)
    benefits = shifted(work, BENEFITS)
    for i in range(size):
        if cells[PLAN + i]:
            row = int(cells[STEADY_ROW + i])
            triangle = steady[row, 0], steady[row, 1], steady[row, 2]
        else:
            triangle = W[0, 0], W[1, 0], W[1, 1]
        benefits[i], benefits[COLUMN + i], benefits[2 * COLUMN + i] = triangle
    if on_the_way(work, constants):  # all lanes wake together, since planning needs a timetable
        matrix = as_matrix(column_at(cells, work, constants[SCRATCH]), 2, 2)
        for i in range(size):
            if cells[PLAN + i]:
                fill_from_way(cells, work, i, constants, matrix)
                for a in range(2):
                    for b in range(a + 1):
                        entry(benefits, a, b)[i] = matrix[a, b]


@kernel
def _rotate(P: Pointer, work: Pointer, size: int) -> None:
    """Fill the eigenvalues of Lᵀ Ω L, and Ω L u for each eigenvector u, where S = L Lᵀ."""
    for i in range(size):  # L has the columns (a, b) and (0, c)
        a = math.sqrt(max(P[i], 0.0))
        b = pick(a > 0, P[COLUMN + i] / a, 0.0)
        work[ROOT + i], work[ROOT + COLUMN + i] = a, b
        work[ROOT + 2 * COLUMN + i] = math.sqrt(max(P[2 * COLUMN + i] - b * b, 0.0))
    for i in range(size):
        a, b, c = work[ROOT + i], work[ROOT + COLUMN + i], work[ROOT + 2 * COLUMN + i]
        x, y, z = work[BENEFITS + i], work[BENEFITS + COLUMN + i], work[BENEFITS + 2 * COLUMN + i]
        top, bottom = x * a + y * b, y * a + z * b  # Ω times L's first column
        first, between, second = a * top + b * bottom, c * bottom, c * c * z
        half = (second - first) / 2
        radius = math.sqrt(half * half + between * between)
        tangent = pick(radius > 0, between / (half + math.copysign(radius, half)), 0.0)
        cosine = 1 / math.sqrt(1 + tangent * tangent)
        first, second = first - tangent * between, second + tangent * between
        # The larger eigenvalue has the eigenvector (u, v), and the smaller (−v, u).
        u = pick(first >= second, cosine, tangent * cosine)
        v = pick(first >= second, -tangent * cosine, cosine)
        work[EIGENVALUES + i] = max(first, second)
        work[EIGENVALUES + COLUMN + i] = min(first, second)
        work[WEIGHTED + i] = u * top + v * c * y
        work[WEIGHTED + COLUMN + i] = u * bottom + v * c * z
        work[WEIGHTED + 2 * COLUMN + i] = u * c * y - v * top
        work[WEIGHTED + 3 * COLUMN + i] = u * c * z - v * bottom
