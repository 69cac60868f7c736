"""The kernels that take blocks through many wake-ups of a timetable while they are in the cache."""

import numpy as np

from ..engine.layout import LANES, NOW, PREDICT, fill
from ..engine.loops import (
    CHUNKS,
    address_of,
    cells_of,
    chunk_start,
    predict_lanes,
    set_state,
    survey,
    trace_row,
    wake_lanes,
)
from ..kernels import call, kernel, pointer, shifted
from ..linking.boards import add_up_boards, publish, read_graphs, read_totals
from ..recording.stops import (
    KIND,
    PROBES_BEFORE,
    RECORD,
    WAKE,
    WAKEUPS_BEFORE,
    Stops,
    borrow,
    example_stops,
    prepare_post,
    probe_block,
    state_at,
    sums_at,
)


@kernel
def run_together(
    address: int,
    scratch: int,
    size: int,
    chunks: tuple[int, int],
    span: tuple[int, int],
    stops: Stops,
    trace: int,
) -> None:
    """Take a range of chunks through a range of the plan's rows: the probes, and then the stop."""
    stops = borrow(stops)
    constants, work, plan = pointer(address), pointer(scratch), stops.plan
    for chunk in range(chunks[0], chunks[1]):
        for row in range(chunk_start(chunk, size), chunk_start(chunk + 1, size), LANES):
            cells, lanes = cells_of(constants, row), min(LANES, size - row)
            probe = plan[span[0] - 1, PROBES_BEFORE] if span[0] else 0
            for stop in range(span[0], span[1]):
                while probe < plan[stop, PROBES_BEFORE]:
                    probe_block(constants, cells, work, (chunk, row, lanes), stops, probe)
                    probe += 1
                kind, state = plan[stop, KIND], state_at(stops.states, stop)
                if kind & WAKE:
                    fill(shifted(work, NOW), lanes, stops.times[stop])
                    set_state(constants, work, lanes, state)
                    read_totals(constants, cells, lanes)
                    sums = address_of(stops.sums[chunk, stop])
                    out = trace_row(constants, trace, plan[stop, WAKEUPS_BEFORE] * size + row)
                    wake_lanes(constants, cells, work, lanes, sums, out)
                    publish(constants, cells, work, row, lanes)
                if kind & RECORD and constants[PREDICT]:
                    if not kind & WAKE:
                        predict_lanes(constants, cells, work, lanes, stops.times[stop])
                    survey(constants, cells, work, lanes, state, sums_at(stops.sums, chunk, stop))


@kernel
def read_chunks(address: int, size: int, chunks: tuple[int, int]) -> None:
    """Fill the fields that follow a graph, in a range of chunks."""
    constants = pointer(address)
    for row in range(chunk_start(chunks[0], size), chunk_start(chunks[1], size), LANES):
        read_graphs(constants, cells_of(constants, row), row, min(LANES, size - row))


@kernel
def run_in_step(address: int, scratch: int, size: int, stops: Stops, trace: int) -> None:
    """For agents who read each other: all finish one stop before any begins the next."""
    chunks = np.int64(0), min(-(-size // LANES), CHUNKS)
    for stop in range(len(stops.plan)):
        if stops.plan[stop, KIND] & WAKE:
            add_up_boards(address)
            read_chunks(address, size, chunks)
        run_together(address, scratch, size, chunks, (stop, stop + 1), stops, trace)


@kernel
def run_on_chunks(
    address: int, scratch: int, size: int, chunks: tuple[int, int], stage: int
) -> None:
    constants = pointer(address)
    for row in range(chunk_start(chunks[0], size), chunk_start(chunks[1], size), LANES):
        call(stage, cells_of(constants, row), pointer(scratch), min(LANES, size - row), constants)


def prepare_strides() -> None:
    """Compile the kernels of a stride, which a run needs only once its groups are ready."""
    run_together.prepare(0, 0, 0, (0, 0), (0, 0), example_stops(), 0)
    prepare_post()
