"""A *stride* takes blocks through many stops in machine code. These kernels plan and post one."""

from typing import NamedTuple

import numpy as np

from ..engine.loops import (
    COUNT,
    ERRORS,
    MEAN,
    SQUARES,
    TRUTH,
    WOKEN,
    address_of,
    cells_of,
    merge_moments,
    predict_lanes,
    survey,
)
from ..kernels import Pointer, borrowed, kernel, pointer, shifted
from .probes import SLICE, SPACING, TIME, TURN, WEIGHT, count_probe, take_due, take_next

#: What happens at a stop. The bits may be combined.
WAKE, RECORD = 1, 2
#: The columns of `Stops.plan`: what happens, and how many probes and wake-ups come before it.
KIND, PROBES_BEFORE, WAKEUPS_BEFORE = range(3)


class Stops(NamedTuple):
    """The times at which all agents wake, or are recorded, or both; and the probes between them."""

    #: The stops' times, and then the probes'. `states` has a row for each.
    times: np.ndarray
    states: np.ndarray
    #: A row for each stop, and one for the end.
    plan: np.ndarray
    probes: np.ndarray
    #: For each chunk, a row of sums for each stop and for each probe.
    sums: np.ndarray
    probe_sums: np.ndarray


@kernel
def plan_stops(
    wakes: np.ndarray, records: np.ndarray, probe_state: np.ndarray, before: float, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The times, the plan and the probes. At one time, wake-ups come first and probes last."""
    probes = take_due(probe_state, before, size)
    times = np.empty(len(wakes) + len(records) + probes.shape[1])
    plan = np.zeros((len(wakes) + len(records) + 1, 3), np.int64)
    w = r = p = stop = 0
    while w < len(wakes) or r < len(records):
        plan[stop, WAKEUPS_BEFORE] = w
        if w < len(wakes) and (r == len(records) or wakes[w] <= records[r]):
            times[stop], plan[stop, KIND] = wakes[w], WAKE
            w += 1
        record_is_next = r < len(records) and (w == len(wakes) or records[r] < wakes[w])
        if record_is_next and (not plan[stop, KIND] or times[stop] == records[r]):
            times[stop], plan[stop, KIND] = records[r], plan[stop, KIND] | RECORD
            r += 1
        while p < probes.shape[1] and probes[TIME, p] < times[stop]:
            p += 1
        plan[stop, PROBES_BEFORE] = p
        stop += 1
    plan[stop, PROBES_BEFORE] = probes.shape[1]
    for p in range(probes.shape[1]):
        times[stop + p] = probes[TIME, p]
    return times[: stop + probes.shape[1]], plan[: stop + 1], probes


@kernel(inline=True)
def borrow(stops: Stops) -> Stops:
    """The same arrays, without the reference counts that would slow a loop over them."""
    times, states, plan = borrowed(stops.times), borrowed(stops.states), borrowed(stops.plan)
    probes, sums = borrowed(stops.probes), borrowed(stops.sums)
    return Stops(times, states, plan, probes, sums, borrowed(stops.probe_sums))


@kernel(inline=True)
def state_at(states: np.ndarray, number: int) -> Pointer:
    return shifted(pointer(address_of(states)), number * states.shape[1])


@kernel(inline=True)
def sums_at(sums: np.ndarray, chunk: int, number: int) -> Pointer:
    return shifted(pointer(address_of(sums)), (chunk * sums.shape[1] + number) * sums.shape[2])


@kernel(inline=True)
def probe_block(
    constants: Pointer,
    cells: Pointer,
    work: Pointer,
    block: tuple[int, int, int],
    stops: Stops,
    probe: int,
) -> None:
    """Take one probe of a block, which is given as its chunk, first row and lanes."""
    chunk, row, lanes = block
    number, every = len(stops.plan) - 1 + probe, int(stops.probes[SPACING, probe])
    first = -(row // SLICE + int(stops.probes[TURN, probe])) & (every - 1)
    state, sums = state_at(stops.states, number), sums_at(stops.probe_sums, chunk, probe)
    _probe_slices(constants, cells, work, (first, every, lanes), stops.times[number], state, sums)


@kernel(inline=True)
def _probe_slices(
    constants: Pointer,
    cells: Pointer,
    work: Pointer,
    slices: tuple[int, int, int],
    time: float,
    state: Pointer,
    sums: Pointer,
) -> None:
    """Survey a block's slices, given as the first, their spacing and the block's lanes."""
    first, every, lanes = slices
    for lane in range(first * SLICE, lanes, every * SLICE):
        own, scratch, size = shifted(cells, lane), shifted(work, lane), min(SLICE, lanes - lane)
        predict_lanes(constants, own, scratch, size, time)
        survey(constants, own, scratch, size, state, sums)


@kernel
def record_block(
    address: int, scratch: int, size: int, time: float, state: float, row: np.ndarray
) -> None:
    """One record of a group that is a single block, without the cost of planning a stride."""
    constants, work, sums = pointer(address), pointer(scratch), pointer(address_of(row))
    row[TRUTH] = state
    predict_lanes(constants, cells_of(constants, 0), work, size, time)
    survey(constants, cells_of(constants, 0), work, size, shifted(sums, TRUTH), sums)


@kernel
def probe_whole_block(
    address: int, scratch: int, size: int, probe_state: np.ndarray, state: float, row: np.ndarray
) -> None:
    """The same for the next probe."""
    constants, found = pointer(address), np.zeros(WOKEN)
    time, weight, turn, spacing = take_next(probe_state, size)
    every = int(spacing)
    found[TRUTH] = state
    sums, slices = pointer(address_of(found)), (-int(turn) & (every - 1), every, size)
    cells, work = cells_of(constants, 0), pointer(scratch)
    _probe_slices(constants, cells, work, slices, time, shifted(sums, TRUTH), sums)
    count_probe(probe_state, row, weight, found[COUNT], found[ERRORS])


def probed_rows(size: int, turn: float, spacing: float) -> np.ndarray:
    """The rows that `probe_block` takes, for a routine that predicts in Python."""
    return np.flatnonzero((np.arange(size) // SLICE + int(turn)) % int(spacing) == 0)


@kernel
def post(
    stops: Stops,
    edges: np.ndarray,
    rows: np.ndarray,
    probe_state: np.ndarray,
    assessed: bool,
) -> None:
    """Add the chunks' sums to the timeline, in which `rows[k + 1]` is the interval from `edges[k]`.

    Sums at a stop where nobody wakes were pending, and belong to the interval that it ends.
    """
    stops, rows, probe_state = borrow(stops), borrowed(rows), borrowed(probe_state)
    sums, opened = stops.sums, 0
    for stop in range(len(stops.plan) - 1):
        kind = stops.plan[stop, KIND]
        while opened < len(edges) and edges[opened] <= stops.times[stop]:
            opened += 1
        into = opened if kind & WAKE else opened - 1
        for k in range(WOKEN, sums.shape[2]):
            total = 0.0
            for chunk in range(len(sums)):
                total += sums[chunk, stop, k]
            rows[into, k] += total
        if kind & RECORD:
            row = shifted(pointer(address_of(rows)), opened * rows.shape[1])
            for chunk in range(len(sums)):
                part = sums_at(sums, chunk, stop)
                if part[COUNT]:
                    merge_moments(row, part[COUNT], part[MEAN], part[SQUARES])
                    row[TRUTH] += part[TRUTH]
                    row[ERRORS] += part[ERRORS]
            row[TRUTH] = row[TRUTH] / row[COUNT] if assessed else stops.states[stop, 0]
    opened = 0
    for probe in range(stops.probes.shape[1]):
        while opened < len(edges) and edges[opened] <= stops.probes[TIME, probe]:
            opened += 1
        count = errors = 0.0
        for chunk in range(len(sums)):
            count += stops.probe_sums[chunk, probe, COUNT]
            errors += stops.probe_sums[chunk, probe, ERRORS]
        count_probe(probe_state, rows[opened], stops.probes[WEIGHT, probe], count, errors)


def example_stops() -> Stops:
    """Empty stops, for which to compile a kernel."""
    table, sums = np.empty((0, 0)), np.empty((0, 0, 0))
    return Stops(np.empty(0), table, np.empty((0, 0), np.int64), table, sums, sums)


def prepare_post() -> None:
    post.prepare(example_stops(), np.empty(0), np.empty((0, 0)), np.empty(0), False)
