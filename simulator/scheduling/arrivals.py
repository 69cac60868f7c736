"""The kernels for agents that wake at their own Poisson times.

The times are drawn first, so that the truth can be looked up for all of them at once. They come in
the order in which they are run: by block, then by span of time, then in *rounds*, each of which
holds the next wake-up of every agent that still has one in the span.
"""

from typing import NamedTuple

import numpy as np

from ..engine.layout import (
    ARRIVAL_COLUMN,
    COLUMN,
    GAPS,
    ID,
    LANES,
    NEXT_ARRIVAL,
    NOW,
    PENDING_COLUMN,
    PREDICT,
    RATE,
    STAGES,
    STATE_COLUMN,
    STATE_WIDTH,
    SUMMED,
    column_at,
    fill,
)
from ..engine.loops import (
    PENDING,
    WOKEN,
    cells_of,
    chunk_start,
    predict_lanes,
    run_stages,
    survey,
    tally,
    total_of,
    trace_row,
)
from ..kernels import Pointer, Word, kernel, log, pointer, shifted, uniform_pair, whole
from ..recording.stops import (
    KIND,
    PROBES_BEFORE,
    Stops,
    borrow,
    example_stops,
    prepare_post,
    probe_block,
    state_at,
    sums_at,
)

_AT_ONCE = 4 * COLUMN  # every agent has at least so many cells


class Arrivals(NamedTuple):
    """Wake-ups' times and rows, and the size of each round, with a 0 after each span's last."""

    times: np.ndarray
    rows: np.ndarray
    rounds: np.ndarray


@kernel(inline=True)
def _gap(key: Word, agent: float, number: float) -> float:
    return -log(uniform_pair(key, whole(agent), whole(number))[0])


@kernel
def first_gaps(key: Word, agents: np.ndarray) -> np.ndarray:
    """The time to each agent's first wake-up, at rate 1."""
    gaps = np.empty(len(agents))
    for i in range(len(agents)):
        gaps[i] = _gap(key, agents[i], 0.0)
    return gaps


@kernel
def _doubled(array: np.ndarray) -> np.ndarray:
    larger = np.empty(2 * len(array), array.dtype)
    for i in range(len(array)):
        larger[i] = array[i]
    return larger


@kernel
def draw_arrivals(
    address: int, key: Word, first: int, stop: int, ends: np.ndarray, room: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw the wake-ups of rows `first` to `stop` in the spans that end at `ends`."""
    times, rows = np.empty(room + LANES), np.empty(room + LANES, np.int32)
    rounds = np.empty(LANES, np.int32)
    due, spare = np.empty(LANES + 1, np.int32), np.zeros((3, LANES))
    agents, numbers, gaps = spare[0], spare[1], spare[2]
    count = round_count = 0
    for base in range(first - first % LANES, stop, LANES):
        cells = cells_of(pointer(address), base)
        own = shifted(cells, int(pointer(address)[ARRIVAL_COLUMN]))
        for end in ends:
            size = 0
            for lane in range(max(first - base, 0), min(LANES, stop - base)):
                due[size] = lane
                size += own[NEXT_ARRIVAL + lane] < end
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
                    times[count + i], rows[count + i] = own[NEXT_ARRIVAL + lane], base + lane
                    own[NEXT_ARRIVAL + lane] += gaps[i] / own[RATE + lane]
                    own[GAPS + lane] += 1
                    due[left] = lane
                    left += own[NEXT_ARRIVAL + lane] < end
                count, size = count + size, left
    return times[:count], rows[:count], rounds[:round_count]


@kernel(inline=True)
def _gather(cells: Pointer, copy: Pointer, width: int, places: np.ndarray, count: int) -> None:
    """Copy some lanes to neighbouring ones. Taking columns in fours halves the time."""
    for start in range(0, width, _AT_ONCE):
        first = min(start, width - _AT_ONCE)
        for i in range(count):
            source, target = shifted(cells, first + places[i]), shifted(copy, first + i)
            for column in range(0, _AT_ONCE, COLUMN):
                target[column] = source[column]


@kernel(inline=True)
def _scatter(copy: Pointer, cells: Pointer, width: int, places: np.ndarray, count: int) -> None:
    for start in range(0, width, _AT_ONCE):
        first = min(start, width - _AT_ONCE)
        for i in range(count):
            source, target = shifted(copy, first + i), shifted(cells, first + places[i])
            for column in range(0, _AT_ONCE, COLUMN):
                target[column] = source[column]


@kernel
def run_arrivals(
    address: int,
    scratch: int,
    gathered: int,
    width: int,
    size: int,
    chunks: tuple[int, int],
    arrivals: Arrivals,
    states: np.ndarray,
    stops: Stops,
    trace: int,
) -> None:
    """Run the wake-ups that `draw_arrivals` drew for some chunks.

    Every span but the last ends in a probe or a record. The agents of a round are gathered into
    neighbouring lanes, each with the first `width` floats of a block, so that stages vectorise.
    """
    constants, work, copy = pointer(address), pointer(scratch), pointer(gathered)
    truth = column_at(work, work, constants[STATE_COLUMN])
    (times, rows, rounds), stops = arrivals, borrow(stops)
    places = np.empty(LANES, np.uint32)  # each gathered agent's lane in its block
    done = next_round = 0
    for chunk in range(chunks[0], chunks[1]):
        for base in range(chunk_start(chunk, size), chunk_start(chunk + 1, size), LANES):
            cells, lanes = cells_of(constants, base), min(LANES, size - base)
            stop = probe = 0
            for _ in range(len(stops.times) + 1):
                while rounds[next_round]:
                    count = int(np.int64(rounds[next_round]))
                    # Spare copies of the last agent fill the vector, which beats a scalar tail.
                    padded = (count + 3) // 4 * 4
                    for i in range(padded):
                        arrival = done + min(i, count - 1)
                        work[NOW + i], places[i] = times[arrival], rows[arrival] - base
                    for k in range(int(constants[STATE_WIDTH])):
                        for i in range(padded):
                            truth[k * COLUMN + i] = states[done + min(i, count - 1), k]
                    _gather(cells, copy, width, places, padded)
                    run_stages(constants, STAGES, copy, work, padded)
                    out = trace_row(constants, trace, done)
                    tally(constants, copy, work, count, np.int64(PENDING), out)
                    _scatter(copy, cells, width, places, count)
                    done, next_round = done + count, next_round + 1
                next_round += 1
                if probe < stops.plan[stop, PROBES_BEFORE]:
                    probe_block(constants, cells, work, (chunk, base, lanes), stops, probe)
                    probe += 1
                elif stops.plan[stop, KIND]:
                    _record(constants, cells, work, lanes, stops, chunk, stop)
                    stop += 1


@kernel(inline=True)
def _record(
    constants: Pointer,
    cells: Pointer,
    work: Pointer,
    size: int,
    stops: Stops,
    chunk: int,
    stop: int,
) -> None:
    """End an interval of the timeline for one block: hand over its pending sums, and survey it."""
    sums = sums_at(stops.sums, chunk, stop)
    for k in range(1 + int(constants[SUMMED + 1])):
        pending = shifted(cells, int(constants[PENDING_COLUMN]) + k * COLUMN)
        sums[WOKEN + k] += total_of(pending, size)
        fill(pending, size, 0.0)
    if constants[PREDICT]:
        predict_lanes(constants, cells, work, size, stops.times[stop])
        survey(constants, cells, work, size, state_at(stops.states, stop), sums)


def prepare_arrivals() -> None:
    """Compile the kernels of a stride, which a run needs only once its groups are ready."""
    arrivals = Arrivals(np.empty(0), np.empty(0, np.int32), np.empty(0, np.int32))
    run_arrivals.prepare(0, 0, 0, 0, 0, (0, 0), arrivals, np.empty((0, 0)), example_stops(), 0)
    draw_arrivals.prepare(0, Word(0), 0, 0, np.empty(0), 0)
    prepare_post()
