"""The kernels for agents that wake at their own Poisson times.

The times are drawn first, so that the truth can be looked up for all of them at once. They come in
the order in which they are run: by block, then by span of time, then in *rounds*, each of which
holds the next wake-up of every agent that still has one in the span.
"""

import numpy as np

from ..kernels import Pointer, Word, call, kernel, log, pointer, shifted, uniform_pair, whole
from ..layout import (
    COLUMN,
    ID,
    LANES,
    LOOK,
    MEASURE_COUNT,
    NOW,
    PENDING,
    STAGE_COUNT,
    STAGES_AT,
    STATE,
)
from .loops import WOKEN, block_of, census, chunk_start, fill, run_stages, tally, trace_row

# Three neighbouring cells: the next wake-up, how many gaps have been drawn, and the rate.
NEXT, GAPS, RATE, ARRIVAL_WIDTH = (k * COLUMN for k in range(4))


@kernel(inline=True)
def _gap(key: Word, agent: float, number: float) -> float:
    return -log(uniform_pair(key, whole(agent), whole(number))[0])


@kernel
def unit_gaps(key: Word, agents: np.ndarray, number: float) -> np.ndarray:
    """The gap with this number for each agent, at rate 1."""
    gaps = np.empty(len(agents))
    for i in range(len(agents)):
        gaps[i] = _gap(key, agents[i], number)
    return gaps


@kernel
def _doubled(array: np.ndarray) -> np.ndarray:
    larger = np.empty(2 * len(array), array.dtype)
    for i in range(len(array)):
        larger[i] = array[i]
    return larger


@kernel
def draw_arrivals(
    address: int, offset: int, key: Word, first: int, stop: int, ends: np.ndarray, room: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw the wake-ups of rows `first` to `stop` in the spans that end at `ends`.

    Returns their times, their rows, and the size of each round, with a 0 after each span's last.
    """
    times, rows = np.empty(room + LANES), np.empty(room + LANES, np.int32)
    rounds = np.empty(LANES, np.int32)
    due, spare = np.empty(LANES + 1, np.int32), np.zeros((3, LANES))
    agents, numbers, gaps = spare[0], spare[1], spare[2]
    count = round_count = 0
    for base in range(first - first % LANES, stop, LANES):
        cells = block_of(pointer(address), base)
        own = shifted(cells, offset)
        for end in ends:
            size = 0
            for lane in range(max(first - base, 0), min(LANES, stop - base)):
                due[size] = lane
                size += own[NEXT + lane] < end
            while True:
                if round_count == len(rounds):
                    rounds = _doubled(rounds)
                rounds[round_count] = size
                round_count += 1
                if not size:
                    break
                if count + size > len(times):
                    times, rows = _doubled(times), _doubled(rows)
                for i in range(size):
                    agents[i], numbers[i] = cells[ID + due[i]], own[GAPS + due[i]]
                for i in range((size + 3) // 4 * 4):
                    gaps[i] = _gap(key, agents[i], numbers[i])
                left = 0
                for i in range(size):
                    lane = due[i]
                    times[count + i], rows[count + i] = own[NEXT + lane], base + lane
                    own[NEXT + lane] += gaps[i] / own[RATE + lane]
                    own[GAPS + lane] += 1
                    due[left] = lane
                    left += own[NEXT + lane] < end
                count, size = count + size, left
    return times[:count], rows[:count], rounds[:round_count]


@kernel(inline=True, fastmath={"reassoc"})
def _drain(column: Pointer, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += column[i]
        column[i] = 0.0
    return total


@kernel(inline=True)
def _move(source: Pointer, target: Pointer, width: int) -> None:
    """Copy one agent's columns."""
    for column in range(width // COLUMN):
        target[column * COLUMN] = source[column * COLUMN]


@kernel
def run_arrivals(
    address: int,
    scratch: int,
    gathered: int,
    width: int,
    size: int,
    first_chunk: int,
    stop_chunk: int,
    times: np.ndarray,
    rows: np.ndarray,
    rounds: np.ndarray,
    states: np.ndarray,
    records: np.ndarray,
    partial: np.ndarray,
    trace: int,
) -> None:
    """Run the wake-ups that `draw_arrivals` drew for some chunks.

    Every span but the last ends in a record. The first `width` floats of a block are gathered.
    """
    shared, work, copy = pointer(address), pointer(scratch), pointer(gathered)
    done = next_round = 0
    for chunk in range(first_chunk, stop_chunk):
        for base in range(chunk_start(chunk, size), chunk_start(chunk + 1, size), LANES):
            cells, lanes = block_of(shared, base), min(LANES, size - base)
            for span in range(len(records) + 1):
                while rounds[next_round]:
                    count = int(np.int64(rounds[next_round]))
                    due, at, truth = rows[done : done + count], times[done:], states[done:]
                    # Spare copies of the last agent fill the vector, which beats a scalar tail.
                    padded = (count + 3) // 4 * 4
                    for i in range(padded):
                        k = min(i, count - 1)
                        work[NOW + i], work[STATE + i] = at[k], truth[k]
                        _move(shifted(cells, due[k] - base), shifted(copy, i), width)
                    run_stages(shared, copy, work, padded, shared[STAGES_AT], shared[STAGE_COUNT])
                    tally(shared, copy, work, count, np.int64(0), trace_row(shared, trace, done))
                    for i in range(count):
                        _move(shifted(copy, i), shifted(cells, due[i] - base), width)
                    done, next_round = done + count, next_round + 1
                next_round += 1
                if span < len(records):
                    sums = partial[chunk, span]
                    for k in range(int(shared[MEASURE_COUNT]) + 1):
                        pending = shifted(cells, int(shared[PENDING]) + k * COLUMN)
                        sums[WOKEN + k] += _drain(pending, lanes)
                    if shared[LOOK]:
                        fill(shifted(work, NOW), lanes, records[span])
                        call(int(shared[LOOK]), cells, work, lanes, shared)
                        census(work, lanes, sums)
