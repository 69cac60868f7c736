"""The stages of a vector learner's wake-up that draw its signals, and add up its loss."""

import math

import numpy as np

from beliefsim.environments.linear.lanes import WHOLE, add_multiple, copy_items, item, weighted_sum
from beliefsim.simulator.engine import (
    COLUMN,
    NOW,
    STATE,
    call_stage,
    column_at,
    fill,
    matrix_at,
    vector_at,
)
from beliefsim.simulator.kernels import Pointer, fma, kernel, pick, pointer, shifted

from ..beliefs.columns import (
    EVIDENCE_PRECISION,
    LOSS,
    NOISE_WIDTH,
    PRECISION,
    SIGNAL,
    SPENDING,
    SPENT,
    SQUARED_ERROR,
)
from ..beliefs.vector import MEANS, SURPRISE
from ..learners.noise import draw_normals
from .columns import (
    ASSESSED,
    CHOSEN,
    COORDINATE_WEIGHTS,
    COORDINATES,
    DESIGNED_LOADINGS,
    DESIGNED_PRECISIONS,
    DRAW,
    ERROR,
    ERRORS,
    EXPECTING,
    GAINED,
    INFORMATION,
    PRECISIONS,
    PRICE,
    SIGNAL_KEYS,
    SIGNALS,
    SOURCE,
    SOURCE_BIASES,
    SOURCE_COSTS,
    SOURCE_LOADINGS,
    SOURCE_MEANS,
    SOURCE_WEIGHTS,
    STREAMS,
    TARGET_WEIGHTS,
    TRUTH,
    VARIABLE_MEANS,
)
from .filtering import catch_up, count_positive, row_at, show_means, sizes, update


@kernel
def begin(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    catch_up(cells, work, size, constants)
    for i in range(size):
        work[INFORMATION + i] = work[SPENDING + i] = 0.0
        work[SOURCE + i] = -1.0


@kernel
def next_source(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """Turn to the next source, whose precision is that in `PRECISIONS` unless one is chosen."""
    source = int(work[SOURCE]) + 1
    latest = item(column_at(cells, work, constants[PRECISIONS]), source)
    for i in range(size):
        work[SOURCE + i], work[CHOSEN + i] = source, latest[i]


@kernel(inline=True)
def _draw(cells: Pointer, work: Pointer, size: int, constants: Pointer, signal: int) -> None:
    """Fill `DRAW`. It is fixed by the agent, and the numbers of the wake-up and of the signal."""
    stream = item(column_at(cells, work, constants[STREAMS]), NOISE_WIDTH * signal)
    key = vector_at(constants, SIGNAL_KEYS)[signal]
    draw_normals(cells, stream, size, key, shifted(work, DRAW))


@kernel
def buy(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """Pay for the precision `CHOSEN` of the source whose turn it is, and take in its signal."""
    source, (k, d), chosen = int(work[SOURCE]), sizes(constants), shifted(work, CHOSEN)
    latest = item(column_at(cells, work, constants[PRECISIONS]), source)
    signals = item(column_at(cells, work, constants[SIGNALS]), source)
    for i in range(size):
        latest[i] = work[EVIDENCE_PRECISION + i] = chosen[i]
        work[SPENDING + i] += work[PRICE + i]
    if not count_positive(chosen, size):
        fill(signals, size, math.nan)
        return
    weights = row_at(constants, SOURCE_WEIGHTS, source)
    loadings = row_at(constants, SOURCE_LOADINGS, source)
    truth, m = column_at(cells, work, constants[TRUTH]), column_at(cells, work, constants[MEANS])
    weighted_sum(shifted(work, SIGNAL), weights, False, truth, WHOLE, (0, k), size)
    weighted_sum(shifted(work, SURPRISE), loadings, False, m, WHOLE, (0, d), size)
    _draw(cells, work, size, constants, source)
    bias, means = vector_at(constants, SOURCE_BIASES)[source], matrix_at(constants, SOURCE_MEANS)
    level, drift = means[source, 0], means[source, 1]
    for i in range(size):
        signal = work[SIGNAL + i] + bias + work[DRAW + i] / math.sqrt(work[CHOSEN + i])
        work[SIGNAL + i] = pick(work[CHOSEN + i] > 0, signal, math.nan)
        work[SURPRISE + i] = signal - (level + drift * work[NOW + i] + work[SURPRISE + i])
    copy_items(signals, shifted(work, SIGNAL), np.int64(1), size)
    update(cells, work, size, constants, loadings, np.bool_(False))
    add_multiple(shifted(work, INFORMATION), 1.0, shifted(work, GAINED), size)


@kernel
def add_up_precisions(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    precisions, total = column_at(cells, work, constants[PRECISIONS]), shifted(cells, PRECISION)
    fill(total, size, 0.0)
    for source in range(len(vector_at(constants, SOURCE_COSTS))):
        add_multiple(total, 1.0, item(precisions, source), size)


@kernel
def take_designed(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """Draw and take in the signals that each agent has designed."""
    m, truth = column_at(cells, work, constants[MEANS]), column_at(cells, work, constants[TRUTH])
    x = column_at(cells, work, constants[COORDINATES])
    weights = matrix_at(constants, COORDINATE_WEIGHTS)
    d, width = len(weights), weights.shape[1] - 2
    for a in range(d):
        value, level, drift = item(x, a), weights[a, width], weights[a, width + 1]
        row = row_at(constants, COORDINATE_WEIGHTS, a)
        weighted_sum(value, row, False, truth, WHOLE, (0, width), size)
        if level or drift:
            for i in range(size):
                value[i] -= level + drift * work[NOW + i]
    fill(shifted(cells, PRECISION), size, 0.0)
    for signal in range(len(vector_at(constants, SIGNAL_KEYS))):
        precisions = item(column_at(cells, work, constants[DESIGNED_PRECISIONS]), signal)
        if not count_positive(precisions, size):
            continue
        loadings = item(column_at(cells, work, constants[DESIGNED_LOADINGS]), signal * d)
        _draw(cells, work, size, constants, signal)
        copy_items(shifted(work, EVIDENCE_PRECISION), precisions, np.int64(1), size)
        surprise = shifted(work, SURPRISE)
        for i in range(size):
            surprise[i] = work[DRAW + i] / math.sqrt(precisions[i])
        for a in range(d):
            loading, value, mean = item(loadings, a), item(x, a), item(m, a)
            for i in range(size):
                surprise[i] = fma(loading[i], value[i] - mean[i], surprise[i])
                square = loading[i] * loading[i]
                cells[PRECISION + i] += pick(square > 0, square * precisions[i], 0.0)
        update(cells, work, size, constants, loadings, np.bool_(True))
        add_multiple(shifted(work, INFORMATION), 1.0, shifted(work, GAINED), size)


@kernel
def _add_errors(
    work: Pointer, size: int, constants: Pointer, first: Pointer, total: Pointer
) -> None:
    """Put the truth of the first target in `first`, and add the targets' errors to `total`."""
    truth = column_at(work, work, constants[TRUTH])
    errors = column_at(work, work, constants[ERRORS])
    means, k = column_at(work, work, constants[VARIABLE_MEANS]), sizes(constants)[0]
    for v in range(k):
        error, mean, value = item(errors, v), item(means, v), item(truth, v)
        for i in range(size):
            error[i] = mean[i] - value[i]
    weighted_sum(first, row_at(constants, TARGET_WEIGHTS, 0), False, truth, WHOLE, (0, k), size)
    for target in range(len(matrix_at(constants, TARGET_WEIGHTS))):
        weights = row_at(constants, TARGET_WEIGHTS, target)
        weighted_sum(shifted(work, ERROR), weights, False, errors, WHOLE, (0, k), size)
        for i in range(size):
            total[i] += work[ERROR + i] * work[ERROR + i]


@kernel
def score(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """Fill `SQUARED_ERROR`, and `LOSS` with the same, and count the spending."""
    show_means(cells, work, size, constants)
    fill(shifted(work, SQUARED_ERROR), size, 0.0)
    _add_errors(work, size, constants, shifted(work, STATE), shifted(work, SQUARED_ERROR))
    for i in range(size):
        work[LOSS + i] = work[SQUARED_ERROR + i]
        cells[SPENT + i] += work[SPENDING + i]


@kernel
def add_spending(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    add_multiple(shifted(work, LOSS), 1.0, shifted(work, SPENDING), size)


@kernel
def assess(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """For a record: the truth of the first target, and the squared error of them all."""
    assessed = column_at(cells, work, constants[ASSESSED])
    if constants[EXPECTING]:
        call_stage(constants[EXPECTING], cells, work, size, constants)
    else:
        fill(shifted(assessed, COLUMN), size, 0.0)
    _add_errors(work, size, constants, assessed, shifted(assessed, COLUMN))


# For the agents' own methods


@kernel(inline=True)
def source_cost(shared: Pointer, source: int) -> float:
    costs = vector_at(pointer(shared), SOURCE_COSTS)
    if not 0 <= source < len(costs):
        raise IndexError("There is no source with that number.")
    return costs[source]


@kernel(inline=True)
def squared_error(shared: Pointer, mean: np.ndarray, state: np.ndarray) -> float:
    targets, total = matrix_at(pointer(shared), TARGET_WEIGHTS), 0.0
    if len(state) != len(mean):
        raise ValueError("A state needs a number for each variable.")
    for target in range(len(targets)):
        error = 0.0
        for v in range(len(mean)):
            error += targets[target, v] * (mean[v] - state[v])
        total += error * error
    return total
