"""One component's A and Q, from each lane's own time to another.

They fill 2d² neighbouring columns: A row by row, and then Q. Each kind of component has a kernel of
its own, called by address, so that only the kinds in use are compiled. A transition that all lanes
share is worked out in the first lane by the same kernel, so sharing changes no bit of it.
"""

import math
from weakref import WeakKeyDictionary

import numpy as np

from beliefsim.simulator.engine import COLUMN, fill
from beliefsim.simulator.kernels import (
    Kernel,
    Pointer,
    as_matrix,
    as_vector,
    bits,
    call,
    fma,
    from_bits,
    kernel,
    pick,
    shifted,
)

from .components import Component
from .kalman import covariance_root
from .lanes import WHOLE, all_equal, copy_items, item, weighted_sum
from .statespace import StateSpace
from .transitions import (
    CONTINUOUS,
    DISCRETE,
    KIND,
    MARKOV,
    MATERN_32,
    MATERN_52,
    MATRICES,
    NOISE,
    RATE,
    ROTATION,
    ROW,
    SERIES_TERMS,
    SIZE,
    SPAN,
    TREND,
    fill_general,
    markov_blocks,
    matern_32_blocks,
    matern_52_blocks,
    rotation_blocks,
    tick,
    trend_blocks,
)

# A component's record: the address of its kernel, where its table starts and how many spans that
# covers, and its own `dynamics`. Only a component with no closed form has a table. It has a row for
# each entry of A and Q, and a column for each whole number of spans.
_FILLER, _TABLE, _TABLED, _DYNAMICS = range(4)
_ROW = _DYNAMICS + 1
_FEWEST_SPANS, _MOST_SPANS = 8, 128
_TABLE_WORK = 2**18  # spans times the cube of the dimension, which is about what each costs

# The columns of the `room`: each lane's gap, or its number of discrete steps; its place in the
# table; and what is left of its gap. Then whether Q is wanted, in one lane; and space for matrices.
_LENGTH, _PLACE, _REST, _WITH_SHOCKS, _SPARE = (k * COLUMN for k in range(5))


# They hold addresses, so they are kept here and not by anything that could be pickled.
_RECORDS: WeakKeyDictionary[StateSpace, np.ndarray] = WeakKeyDictionary()


def separate_dynamics(space: StateSpace) -> np.ndarray:
    """The number of components, where each one's record starts, and then all of those."""
    if space not in _RECORDS:
        records = [_record(part) for part in space.components]
        starts = np.cumsum([1 + len(records), *map(len, records[:-1])])
        _RECORDS[space] = np.concatenate([[len(records)], starts, *records])
    return _RECORDS[space]


def _record(part: Component) -> np.ndarray:
    alone, spans, table = StateSpace([part]), 0, np.empty(0)
    if not part.has_closed_form:
        spans = min(max(_TABLE_WORK // part.dimension**3, _FEWEST_SPANS), _MOST_SPANS)
        A, Q = alone.transition(0, part.span * np.arange(spans))
        table = np.stack([A, Q], axis=1).reshape(spans, -1).T.ravel()
    lead = _FILLERS[part.kind].stage_address, _DYNAMICS + len(alone.dynamics), spans
    return np.concatenate([lead, alone.dynamics, table])


def blocks_width(space: StateSpace) -> int:
    """How many columns `fill_blocks` fills."""
    return sum(2 * part.dimension**2 for part in space.components)


def room_width(space: StateSpace) -> int:
    """How many work columns hold the `room` of these kernels, from whichever lane it starts."""
    widths = [
        2 * part.dimension**2 // (1 if part.kind == CONTINUOUS else COLUMN)
        for part in space.components
    ]
    return _SPARE // COLUMN + max(widths) + 2


@kernel(inline=True)
def component_count(records: Pointer) -> int:
    return int(records[0])


@kernel(inline=True)
def component_at(records: Pointer, number: int) -> tuple[Pointer, int]:
    """A component's record and dimension, from the array that `separate_dynamics` made."""
    record = shifted(records, int(records[1 + number]))
    return record, int(record[_ROW + SIZE])


@kernel(inline=True)
def lanes_differ(since: Pointer, now: Pointer, size: int) -> bool:
    """Whether each lane needs a transition of its own."""
    return size > 1 and not (all_equal(since, size) and all_equal(now, size))


@kernel
def fill_transitions(
    record: Pointer,
    since: Pointer,
    now: Pointer,
    size: int,
    out: Pointer,
    room: Pointer,
    with_shocks: bool,
) -> None:
    """Fill each lane's A in `out`, and its Q if `with_shocks`. Otherwise Q is left undefined."""
    if record[_ROW + KIND] == DISCRETE:
        step = record[_ROW + SPAN]
        for i in range(size):
            room[_LENGTH + i] = tick(now[i], step) - tick(since[i], step)
    else:
        for i in range(size):
            room[_LENGTH + i] = now[i] - since[i]
    room[_WITH_SHOCKS] = with_shocks
    call(int(record[_FILLER]), room, out, size, record)


@kernel(inline=True)
def fill_blocks(
    records: Pointer,
    since: Pointer,
    now: Pointer,
    size: int,
    out: Pointer,
    room: Pointer,
    with_shocks: bool,
) -> int:
    """The same for each component in turn. It returns the number of columns."""
    at = 0
    for number in range(component_count(records)):
        record, d = component_at(records, number)
        fill_transitions(record, since, now, size, item(out, at), room, with_shocks)
        at += 2 * d * d
    return at


@kernel(inline=True)
def share_first_lane(columns: Pointer, count: int) -> None:
    """The first lanes of some columns become neighbouring numbers, as `weighted_sum` shares."""
    for k in range(count):
        columns[k] = item(columns, k)[0]


@kernel
def take_roots(record: Pointer, size: int, Q: Pointer, room: Pointer) -> int:
    """Each lane's Q, just filled, becomes a root from which to draw.

    It returns their largest rank: later columns are zero.
    """
    d = int(record[_ROW + SIZE])
    if d == 1:
        for i in range(size):
            Q[i] = math.sqrt(Q[i])
        return 1
    # Few numbers of discrete steps are distinct, so this notes the first lane that has each.
    remembered = _MOST_SPANS if record[_ROW + KIND] == DISCRETE else 0
    first_with, twins = shifted(room, _REST), shifted(room, _PLACE)
    one, root, rank = shifted(room, _SPARE), shifted(room, _SPARE + d * d), 0
    fill(first_with, remembered, -1.0)
    for i in range(size):
        twins[i], steps = i, room[_LENGTH + i]
        if 0 <= steps < remembered:
            if first_with[int(steps)] < 0:
                first_with[int(steps)] = i
            twins[i] = first_with[int(steps)]
        if twins[i] == i:
            for k in range(d * d):
                one[k] = item(Q, k)[i]
            rank = max(rank, covariance_root(as_matrix(one, d, d), as_matrix(root, d, d)))
            for k in range(d * d):
                item(Q, k)[i] = root[k]
    for k in range(d * d if remembered else 0):
        entries = item(Q, k)
        for i in range(size):
            entries[i] = entries[int(twins[i])]
    return rank


def _closed_form(formula: Kernel) -> Kernel:
    """The kernel that applies one of the formulas in transitions.py to each lane."""

    @kernel
    def fill_closed_form(room: Pointer, out: Pointer, size: int, record: Pointer) -> None:
        numbers = record[_ROW + RATE], record[_ROW + NOISE], record[_ROW + SPAN]
        for i in range(size):
            A, Q = formula(numbers, room[_LENGTH + i])
            for k, slope in enumerate(A):
                item(out, k)[i] = slope
            for k, shock in enumerate(Q):
                item(out, len(A) + k)[i] = shock

    return fill_closed_form


@kernel(inline=True)
def _find_places(room: Pointer, size: int, record: Pointer, span: float) -> int:
    """Split each length into whole spans and a rest. It returns how many are past the table."""
    tabled, beyond = record[_TABLED], 0
    for i in range(size):
        spans = room[_LENGTH + i] / span
        within = (spans >= 0) & (spans < tabled)
        place = pick(within, np.floor(spans), 0.0)
        room[_PLACE + i] = from_bits(np.uint64(np.int64(place)))
        room[_REST + i] = pick(within, spans - place, -1.0)
        beyond += not within
    return beyond


@kernel(inline=True)
def _table_row(record: Pointer, entry: int) -> Pointer:
    return shifted(record, int(record[_TABLE]) + entry * int(record[_TABLED]))


@kernel(inline=True)
def _look_up(room: Pointer, out: Pointer, size: int, record: Pointer, entries: int) -> None:
    """Fill columns with the table's first entries, at each lane's place."""
    for k in range(entries):
        row, column = _table_row(record, k), item(out, k)
        for i in range(size):
            column[i] = row[bits(room[_PLACE + i])]


@kernel(inline=True)
def _fill_beyond(room: Pointer, out: Pointer, size: int, record: Pointer, unit: float) -> None:
    """Work out, one by one, the transitions that are too long for the table."""
    d, spare = int(record[_ROW + SIZE]), shifted(room, _SPARE)
    dynamics = as_vector(shifted(record, _DYNAMICS), 1 + ROW)
    A, Q, last = as_matrix(spare, d, d), as_matrix(shifted(spare, d * d), d, d), math.nan
    for i in range(size):
        if room[_REST + i] < 0:
            if room[_LENGTH + i] != last:
                last = room[_LENGTH + i]
                fill_general(dynamics, np.int64(1), 0.0, last * unit, A, Q)
            for k in range(2 * d * d):
                item(out, k)[i] = spare[k]


@kernel
def _fill_discrete(room: Pointer, out: Pointer, size: int, record: Pointer) -> None:
    d, beyond = int(record[_ROW + SIZE]), _find_places(room, size, record, 1.0)
    _look_up(room, out, size, record, d * d * (2 if room[_WITH_SHOCKS] else 1))
    if beyond:
        _fill_beyond(room, out, size, record, record[_ROW + SPAN])


@kernel(inline=True)
def _sum_series(total: Pointer, terms: Pointer, first: float, room: Pointer, size: int) -> None:
    """A power series in the rest of each gap. Its later terms are every second one of `terms`."""
    for i in range(size):
        value = 0.0
        for term in range(SERIES_TERMS - 1, -1, -1):
            value = fma(value, room[_REST + i], terms[2 * term])
        total[i] = fma(value, room[_REST + i], first)


@kernel
def _times_transpose(out: Pointer, left: Pointer, right: Pointer, d: int, size: int) -> None:
    for a in range(d):
        for b in range(d):
            rows = item(left, a * d), item(right, b * d)
            weighted_sum(item(out, a * d + b), rows[0], True, rows[1], WHOLE, (0, d), size)


@kernel
def _fill_continuous(room: Pointer, out: Pointer, size: int, record: Pointer) -> None:
    """The rest of the gap by its power series, and then the whole spans from the table."""
    d, beyond = int(record[_ROW + SIZE]), _find_places(room, size, record, record[_ROW + SPAN])
    series = shifted(record, _DYNAMICS + int(record[_ROW + MATRICES]))
    whole, spare = shifted(room, _SPARE), item(shifted(room, _SPARE), d * d)
    _look_up(room, whole, size, record, d * d)
    for a in range(d):
        for b in range(d):
            terms = shifted(series, 2 * SERIES_TERMS * (a * d + b))
            _sum_series(item(spare, b * d + a), terms, 1.0 if a == b else 0.0, room, size)
    _times_transpose(out, whole, spare, d, size)
    if room[_WITH_SHOCKS]:
        Q = item(out, d * d)
        for a in range(d):
            for b in range(a + 1):
                terms = shifted(series, 2 * SERIES_TERMS * (a * d + b) + 1)
                _sum_series(item(Q, a * d + b), terms, 0.0, room, size)
                copy_items(item(Q, b * d + a), item(Q, a * d + b), np.int64(1), size)
        _times_transpose(spare, whole, Q, d, size)
        for a in range(d):
            for b in range(a + 1):
                below, above = item(Q, a * d + b), item(Q, b * d + a)
                weighted_sum(
                    below, item(spare, a * d), True, item(whole, b * d), WHOLE, (0, d), size
                )
                tabled = _table_row(record, d * d + a * d + b)
                for i in range(size):
                    above[i] = below[i] = below[i] + tabled[bits(room[_PLACE + i])]
    if beyond:
        _fill_beyond(room, out, size, record, 1.0)


_FILLERS = {
    MARKOV: _closed_form(markov_blocks),
    TREND: _closed_form(trend_blocks),
    ROTATION: _closed_form(rotation_blocks),
    MATERN_32: _closed_form(matern_32_blocks),
    MATERN_52: _closed_form(matern_52_blocks),
    CONTINUOUS: _fill_continuous,
    DISCRETE: _fill_discrete,
}
