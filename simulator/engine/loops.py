"""The kernels that run stages on blocks of agents, and add up what they did.

A wake-up is a list of *stages*, each a function `(cells, work, size, constants)` over `size` lanes
of one block, followed by the tally of its measures. Stages are called by address, so these kernels
are compiled once, whatever the agents' class. An address passes between kernels as an integer.

Sums over agents are kept for each of a fixed number of *chunks* of blocks, and added in order.
Threads share out whole chunks, so their number changes no result.
"""

import math

import numpy as np

from ..kernels import Pointer, call, kernel, pointer, shifted
from .blocks import run_end
from .layout import (
    ASSESS,
    BLOCKS,
    COLUMN,
    ERROR_COLUMN,
    ESTIMATE,
    ID,
    LANES,
    NOW,
    OPTIONAL,
    PENDING_COLUMN,
    PREDICT,
    STAGES,
    STATE_COLUMN,
    STATE_WIDTH,
    SUMMED,
    TOTALS_COLUMN,
    TRACED,
    WAKEUPS,
    column_at,
    fill,
    matrix_at,
    vector_at,
)

CHUNKS = 64

# A row of sums begins with a cross-section: how many agents, their mean estimate, and their sums of
# squared distances from it, of the truth and of squared errors. Then come the interval's probes,
# as a weighted sum of errors and its weight; the wake-ups; and the sum of each measure.
COUNT, MEAN, SQUARES, TRUTH, ERRORS, PROBED, PROBE_WEIGHT, WOKEN = range(8)
#: A row of the trace begins with the time and the agent.
TRACE_LEAD = 2
#: In place of the address of some sums: add to each agent's pending totals, or count nothing.
PENDING, UNCOUNTED = 0, -1


@kernel(inline=True)
def chunk_start(chunk: int, size: int) -> int:
    """The first row of a chunk, in a group of `size` agents."""
    blocks = -(-size // LANES)
    return min(blocks * chunk // min(blocks, CHUNKS) * LANES, size)


def chunk_count(size: int) -> int:
    return min(-(-size // LANES), CHUNKS)


@kernel(inline=True)
def cells_of(constants: Pointer, row: int) -> Pointer:
    """The cells of a row, and of those after it in its block."""
    block_size = int(constants[BLOCKS + 2])
    return shifted(pointer(int(constants[BLOCKS])), row // LANES * block_size + row % LANES)


@kernel(inline=True)
def address_of(array: np.ndarray) -> int:
    return int(np.int64(array.ctypes.data))


@kernel(inline=True)
def run_stages(constants: Pointer, listed: int, cells: Pointer, work: Pointer, size: int) -> None:
    """Call the stages that are listed in a constant.

    >>> from beliefsim.simulator.engine import AGENT, Layout
    >>> AUDIT = Layout(AGENT).array("audit stages")
    >>> @kernel
    ... def audit(cells, work, size, constants):
    ...     run_stages(constants, AUDIT, cells, work, size)
    """
    stages = pointer(int(constants[listed]))
    for k in range(int(constants[listed + 1])):
        call(int(stages[k]), cells, work, size, constants)


@kernel(inline=True)
def set_state(constants: Pointer, work: Pointer, size: int, state: Pointer) -> None:
    """Give some lanes the same truth, which may be several numbers."""
    columns = column_at(work, work, constants[STATE_COLUMN])
    for k in range(int(constants[STATE_WIDTH])):
        fill(shifted(columns, k * COLUMN), size, state[k])


@kernel(inline=True, fastmath={"reassoc"})
def total_of(values: Pointer, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += values[i]
    return total


@kernel(inline=True, fastmath={"reassoc"})
def _add(values: Pointer, totals: Pointer, size: int) -> float:
    """Add values to totals, lane by lane, and return their sum."""
    total = 0.0
    for i in range(size):
        value = values[i]
        totals[i] += value
        total += value
    return total


@kernel
def tally(
    constants: Pointer, cells: Pointer, work: Pointer, size: int, sums: int, trace: int
) -> None:
    """Count a wake-up of some lanes: in their own totals, a row of sums, and any trace."""
    totals = shifted(cells, int(constants[TOTALS_COLUMN]))
    pending = shifted(cells, int(constants[PENDING_COLUMN]))
    for i in range(size):
        cells[WAKEUPS + i] += 1
    if sums == PENDING:
        for i in range(size):
            pending[i] += 1
    else:
        pointer(sums)[WOKEN] += size
    summed = pointer(int(constants[SUMMED]))
    for k in range(int(constants[SUMMED + 1])):
        values = column_at(cells, work, summed[k])
        total = _add(values, shifted(totals, k * COLUMN), size)
        if sums == PENDING:
            _add(values, shifted(pending, (k + 1) * COLUMN), size)
        else:
            pointer(sums)[WOKEN + 1 + k] += total
    if trace:
        traced, out = vector_at(constants, TRACED), pointer(trace)
        width = TRACE_LEAD + len(traced)
        for i in range(size):
            out[i * width], out[i * width + 1] = work[NOW + i], cells[ID + i]
        for k in range(len(traced)):
            values = column_at(cells, work, traced[k])
            for i in range(size):
                out[i * width + TRACE_LEAD + k] = values[i]


@kernel
def split_missing(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """The stage that makes two things to sum of a measure that may be NaN: a value and a count."""
    optional = matrix_at(constants, OPTIONAL)
    for k in range(len(optional)):
        values = column_at(cells, work, optional[k, 0])
        parts = column_at(cells, work, optional[k, 1])
        for i in range(size):
            missing = math.isnan(values[i])
            parts[i], parts[COLUMN + i] = 0.0 if missing else values[i], not missing


@kernel(inline=True)
def trace_row(constants: Pointer, trace: int, row: int) -> int:
    """The address of a row of the trace that starts at `trace`; 0 if there is none."""
    return trace + 8 * row * (TRACE_LEAD + int(constants[TRACED + 1])) if trace else 0


@kernel(inline=True)
def wake_lanes(
    constants: Pointer, cells: Pointer, work: Pointer, size: int, sums: int, trace: int
) -> None:
    """A whole wake-up of neighbouring lanes, whose time and truth have been set."""
    run_stages(constants, STAGES, cells, work, size)
    tally(constants, cells, work, size, sums, trace)


@kernel
def run_lanes(
    constants: int, cells: int, work: int, size: int, stages: int, count: int, sums: int, trace: int
) -> None:
    """Run `count` stages on neighbouring lanes, and tally them unless that is `UNCOUNTED`."""
    for k in range(count):
        call(int(pointer(stages)[k]), pointer(cells), pointer(work), size, pointer(constants))
    if sums != UNCOUNTED:
        tally(pointer(constants), pointer(cells), pointer(work), size, sums, trace)


@kernel(inline=True)
def _lane_of(blocks: np.ndarray, width: int, row: int) -> int:
    return address_of(blocks) + 8 * (row // LANES % (len(blocks) // width) * width + row % LANES)


@kernel
def run_rows(
    constants: int,
    cells: tuple[np.ndarray, int],
    work: tuple[np.ndarray, int],
    rows: np.ndarray,
    stages: np.ndarray,
    sums: int,
    trace: int,
) -> None:
    """`run_lanes` on any rows, which are in order. Blocks come with their width."""
    start = 0
    while start < len(rows):
        end = run_end(rows, start)
        lanes = _lane_of(cells[0], cells[1], rows[start]), _lane_of(work[0], work[1], rows[start])
        out = trace_row(pointer(constants), trace, start)
        run_lanes(constants, *lanes, end - start, address_of(stages), len(stages), sums, out)
        start = end


@kernel
def pass_through(
    address: int,
    scratch: int,
    rows: np.ndarray,
    start: int,
    stop: int,
    stages: np.ndarray,
    inputs: tuple[np.ndarray, np.ndarray],
    outputs: tuple[np.ndarray, np.ndarray],
) -> None:
    """Run stages on some of `rows`, writing columns before and reading columns afterwards.

    Each of those comes as codes, and a row of values for each. An input may be one value for all.
    """
    constants, work = pointer(address), pointer(scratch)
    while start < stop:
        end = min(run_end(rows, start), stop)
        cells, size = cells_of(constants, rows[start]), end - start
        for k in range(len(inputs[0])):
            column, values = column_at(cells, work, inputs[0][k]), inputs[1][k]
            if len(values) == 1:
                fill(column, size, values[0])
            else:
                _copy(shifted(pointer(address_of(values)), start), column, size)
        for stage in stages:
            call(int(stage), cells, work, size, constants)
        for k in range(len(outputs[0])):
            target = shifted(pointer(address_of(outputs[1][k])), start)
            _copy(column_at(cells, work, outputs[0][k]), target, size)
        start = end


@kernel(inline=True)
def _copy(source: Pointer, target: Pointer, size: int) -> None:
    for i in range(size):
        target[i] = source[i]


@kernel(inline=True, fastmath={"reassoc"})
def _moments(values: Pointer, size: int, origin: float) -> tuple[float, float]:
    first = second = 0.0
    for i in range(size):
        distance = _minus(values[i], origin)
        first += distance
        second += distance * distance
    return first, second


@kernel(inline=True)
def _minus(a: float, b: float) -> float:
    """A subtraction that a caller's fastmath cannot rearrange."""
    return a - b


@kernel(inline=True)
def merge_moments(row: Pointer, count: float, mean: float, squares: float) -> None:
    """Add a set of agents to a cross-section, without the cancellation of raw second moments."""
    total, gap = row[COUNT] + count, mean - row[MEAN]
    row[SQUARES] += squares + gap * gap * row[COUNT] * (count / total)
    row[MEAN] += gap * (count / total)
    row[COUNT] = total


@kernel
def survey(
    constants: Pointer, cells: Pointer, work: Pointer, size: int, state: Pointer, row: Pointer
) -> None:
    """Add some lanes' estimates of a state to a cross-section."""
    origin = work[ESTIMATE]
    first, second = _moments(shifted(work, ESTIMATE), size, origin)
    mean, squares = origin + first / size, max(second - first * first / size, 0.0)
    merge_moments(row, size, mean, squares)
    if constants[ASSESS]:
        set_state(constants, work, size, state)
        call(int(constants[ASSESS]), cells, work, size, constants)
        assessed = column_at(cells, work, constants[ERROR_COLUMN])
        row[TRUTH] += total_of(assessed, size)
        row[ERRORS] += total_of(shifted(assessed, COLUMN), size)
    else:
        row[ERRORS] += squares + size * (mean - state[0]) ** 2


@kernel(inline=True)
def predict_lanes(constants: Pointer, cells: Pointer, work: Pointer, size: int, at: float) -> None:
    fill(shifted(work, NOW), size, at)
    call(int(constants[PREDICT]), cells, work, size, constants)


@kernel
def survey_rows(
    constants: int,
    work: tuple[np.ndarray, int],
    rows: np.ndarray,
    state: np.ndarray,
    row: np.ndarray,
) -> None:
    """`survey` any rows, whose estimates have been filled."""
    start, header = 0, pointer(constants)
    while start < len(rows):
        end = run_end(rows, start)
        cells, lanes = cells_of(header, rows[start]), _lane_of(work[0], work[1], rows[start])
        truth, sums = pointer(address_of(state)), pointer(address_of(row))
        survey(header, cells, pointer(lanes), end - start, truth, sums)
        start = end
