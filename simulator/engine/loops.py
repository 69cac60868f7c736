"""The kernels that take blocks of agents through their wake-ups.

A wake-up is a list of *stages*, each a function `(cells, work, size, shared)` over `size`
lanes of one block, followed by the tally of its measures. The engine calls stages by address, so it
is compiled once whatever the agents' class.

Sums over agents are kept for each of a fixed number of *chunks* of blocks, and added in order.
Threads share out whole chunks, so their number changes no result.
"""

import numpy as np

from ..kernels import Pointer, call, kernel, pointer, shifted
from ..layout import (
    BLOCK_SIZE,
    CELLS_AT,
    COLUMN,
    ESTIMATE,
    ID,
    LANES,
    LOOK,
    MEASURE_COUNT,
    NOW,
    PENDING,
    SOURCE_COUNT,
    SOURCES_AT,
    STAGE_COUNT,
    STAGES_AT,
    STATE,
    TOTALS,
    WAKEUPS,
    run_end,
)

CHUNKS = 64
WAKE, RECORD = 1, 2  # what happens at a stop; the bits may be combined

# A row of sums begins with a census: how many agents, their mean estimate, the sum of squared
# distances from it, and the truth. Then come the wake-ups, and each measure's sum.
COUNT, MEAN, SQUARES, TRUTH, WOKEN = range(5)
# A row of the trace begins with the time and the agent.
TRACE_LEAD = 2


@kernel(inline=True)
def chunk_start(chunk: int, size: int) -> int:
    """The first row of a chunk, in a group of `size` agents."""
    blocks = -(-size // LANES)
    return min(blocks * chunk // min(blocks, CHUNKS) * LANES, size)


def chunk_count(size: int) -> int:
    return min(-(-size // LANES), CHUNKS)


@kernel(inline=True)
def block_of(shared: Pointer, row: int) -> Pointer:
    return shifted(pointer(int(shared[CELLS_AT])), row // LANES * int(shared[BLOCK_SIZE]))


@kernel(inline=True)
def fill(column: Pointer, size: int, value: float) -> None:
    for i in range(size):
        column[i] = value


@kernel(inline=True)
def _source(shared: Pointer, cells: Pointer, work: Pointer, number: int) -> Pointer:
    code = int(pointer(int(shared[SOURCES_AT]))[number])
    return shifted(cells, code) if code >= 0 else shifted(work, -1 - code)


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
def tally(shared: Pointer, cells: Pointer, work: Pointer, size: int, sums: int, trace: int) -> None:
    """Count a wake-up of `size` lanes. With no `sums` address, the timeline's part is pending."""
    measures, pending = int(shared[MEASURE_COUNT]), shifted(cells, int(shared[PENDING]))
    for i in range(size):
        cells[WAKEUPS + i] += 1
    if sums:
        pointer(sums)[WOKEN] += size
    else:
        for i in range(size):
            pending[i] += 1
    for k in range(measures):
        values = _source(shared, cells, work, k)
        total = _add(values, shifted(cells, int(shared[TOTALS]) + k * COLUMN), size)
        if sums:
            pointer(sums)[WOKEN + 1 + k] += total
        else:
            _add(values, shifted(pending, (k + 1) * COLUMN), size)
    if trace:
        out, width = pointer(trace), TRACE_LEAD + int(shared[SOURCE_COUNT])
        for i in range(size):
            out[i * width], out[i * width + 1] = work[NOW + i], cells[ID + i]
        for k in range(TRACE_LEAD, width):
            values = _source(shared, cells, work, k - TRACE_LEAD)
            for i in range(size):
                out[i * width + k] = values[i]


@kernel(inline=True)
def trace_row(shared: Pointer, trace: int, row: int) -> int:
    """The address of a row of the trace that starts at `trace`; 0 if there is none."""
    return trace + 8 * row * (TRACE_LEAD + int(shared[SOURCE_COUNT])) if trace else 0


@kernel(inline=True)
def run_stages(
    shared: Pointer, cells: Pointer, work: Pointer, size: int, stages: float, count: float
) -> None:
    """Call `count` stages, whose addresses are listed at the address `stages`."""
    for k in range(int(count)):
        call(int(pointer(int(stages))[k]), cells, work, size, shared)


@kernel
def run_lanes(
    shared: int, cells: int, work: int, size: int, stages: int, count: int, sums: int, trace: int
) -> None:
    """Run some stages on neighbouring lanes, and tally them unless `sums` is negative."""
    run_stages(pointer(shared), pointer(cells), pointer(work), size, stages, count)
    if sums >= 0:
        tally(pointer(shared), pointer(cells), pointer(work), size, sums, trace)


@kernel
def run_rows(
    shared: int,
    work: np.ndarray,
    width: int,
    rows: np.ndarray,
    stages: int,
    count: int,
    sums: int,
    trace: int,
) -> None:
    """`run_lanes` on any rows, which are in order."""
    header, start = pointer(shared), 0
    while start < len(rows):
        end = run_end(rows, start)
        block, lane = rows[start] // LANES, rows[start] % LANES
        cells = int(header[CELLS_AT]) + 8 * (block * int(header[BLOCK_SIZE]) + lane)
        scratch = np.int64(work.ctypes.data) + 8 * (block % (len(work) // width) * width + lane)
        out = trace_row(header, trace, start)
        run_lanes(shared, cells, scratch, end - start, stages, count, sums, out)
        start = end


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
def _merge(row: np.ndarray, count: float, mean: float, squares: float) -> None:
    """Add a set of agents to a census, without the cancellation of raw second moments."""
    total, gap = row[COUNT] + count, mean - row[MEAN]
    row[SQUARES] += squares + gap * gap * row[COUNT] * (count / total)
    row[MEAN] += gap * (count / total)
    row[COUNT] = total


@kernel
def census(work: Pointer, size: int, row: np.ndarray) -> None:
    """Add the estimates of `size` lanes to a row of sums."""
    origin = work[ESTIMATE]
    first, second = _moments(shifted(work, ESTIMATE), size, origin)
    _merge(row, size, origin + first / size, max(second - first * first / size, 0.0))


@kernel
def run_together(
    address: int,
    scratch: int,
    size: int,
    first_chunk: int,
    stop_chunk: int,
    times: np.ndarray,
    kinds: np.ndarray,
    states: np.ndarray,
    partial: np.ndarray,
    trace: int,
) -> None:
    """Take some chunks through stops at which all agents wake, or are recorded, or both."""
    shared, work = pointer(address), pointer(scratch)
    for chunk in range(first_chunk, stop_chunk):
        for row in range(chunk_start(chunk, size), chunk_start(chunk + 1, size), LANES):
            cells, lanes, traced = block_of(shared, row), min(LANES, size - row), row
            for stop in range(len(times)):
                sums = partial[chunk, stop]
                fill(shifted(work, NOW), lanes, times[stop])
                if kinds[stop] & WAKE:
                    fill(shifted(work, STATE), lanes, states[stop])
                    run_stages(shared, cells, work, lanes, shared[STAGES_AT], shared[STAGE_COUNT])
                    out = trace_row(shared, trace, traced)
                    tally(shared, cells, work, lanes, np.int64(sums.ctypes.data), out)
                    traced += size
                if kinds[stop] & RECORD and shared[LOOK]:
                    if not kinds[stop] & WAKE:
                        call(int(shared[LOOK]), cells, work, lanes, shared)
                    census(work, lanes, sums)


@kernel
def merge_stops(wakes: np.ndarray, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The times and kinds of the stops, in order. A record follows the wake-ups at its time."""
    times = np.empty(len(wakes) + len(records))
    kinds = np.zeros(len(times), np.int64)
    w = r = stop = 0
    while w < len(wakes) or r < len(records):
        if w < len(wakes) and (r == len(records) or wakes[w] <= records[r]):
            times[stop], kinds[stop] = wakes[w], WAKE
            w += 1
        is_next = r < len(records) and (w == len(wakes) or records[r] < wakes[w])
        if is_next and (not kinds[stop] or times[stop] == records[r]):
            times[stop], kinds[stop] = records[r], kinds[stop] | RECORD
            r += 1
        stop += 1
    return times[:stop], kinds[:stop]


@kernel
def post(
    partial: np.ndarray,
    times: np.ndarray,
    kinds: np.ndarray,
    states: np.ndarray,
    records: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Add the chunks' sums to the timeline. `rows[k + 1]` is the interval from `records[k]`.

    Sums at a stop where nobody wakes were pending, and belong to the interval that it ends.
    """
    opened = 0
    for stop in range(len(times)):
        while opened < len(records) and records[opened] <= times[stop]:
            opened += 1
        into = opened if kinds[stop] & WAKE else opened - 1
        for k in range(WOKEN, partial.shape[2]):
            total = 0.0
            for chunk in range(len(partial)):
                total += partial[chunk, stop, k]
            rows[into, k] += total
        if kinds[stop] & RECORD:
            rows[opened, TRUTH] = states[stop]
            for chunk in range(len(partial)):
                part = partial[chunk, stop]
                if part[COUNT]:
                    _merge(rows[opened], part[COUNT], part[MEAN], part[SQUARES])
