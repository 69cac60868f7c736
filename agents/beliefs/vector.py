"""The Kalman filter for a prior of several dimensions.

Its vectors and matrices are columns, as in lanes.py. A and Q are block diagonal. Only their blocks
are kept: for each component, its A and then its Q.
"""

import numpy as np

from beliefsim.environments import Process, StateSpace
from beliefsim.environments.gaussian.dense import ROUNDING
from beliefsim.environments.linear.lane_transitions import (
    blocks_width,
    fill_blocks,
    lanes_differ,
    room_width,
    separate_dynamics,
    share_first_lane,
)
from beliefsim.environments.linear.lanes import (
    WHOLE,
    add_multiple,
    entry,
    item,
    unpacked,
    weighted_sum,
)
from beliefsim.simulator.engine import (
    ESTIMATE,
    NOW,
    Layout,
    Table,
    call_stage,
    column_at,
    fill,
    matrix_at,
    vector_at,
)
from beliefsim.simulator.kernels import Pointer, kernel, pick, pointer, shifted

from .columns import EVIDENCE, EVIDENCE_PRECISION, SINCE, VARIANCE
from .kalman import DRIFT, INITIAL, KALMAN, LEVEL, KalmanFilter, new_if, share_kept

VECTOR = Layout(KALMAN)
KEPT, GAIN, SURPRISE = VECTOR.work("kept"), VECTOR.work("gain"), VECTOR.work("surprise")
LOADING, LEAST_NOISE = VECTOR.array("loading"), VECTOR.constant("least noise")
#: The coordinate that is the state itself, or −1 if none is.
STATE_COORDINATE = VECTOR.constant("state coordinate")
#: For each coordinate: its component's first and stop, and where its row of A starts.
ROWS = VECTOR.array("rows of the transition")

# The columns whose width depends on the dimension. Cells hold the belief as of SINCE.
MEANS, COVARIANCES = VECTOR.constant("means column"), VECTOR.constant("covariances column")
PREDICTED_MEANS = VECTOR.constant("predicted means column")
PREDICTED_COVARIANCES = VECTOR.constant("predicted covariances column")
WITH_STATE = VECTOR.constant("with state column")  # each coordinate's covariance with the state
BLOCKS = VECTOR.constant("transitions column")
PRODUCT = VECTOR.constant("product column")  # one row of A P
ROOM = VECTOR.constant("room column")  # for working out A and Q
COMPONENTS = VECTOR.array("components")
#: Called by address, since a large kernel is otherwise compiled again within each of its callers.
CARRYING = VECTOR.constant("carrying stage")
MEANS_ONLY = VECTOR.work("means only")  # its first lane tells that stage to skip the covariances


class VectorFilter(KalmanFilter):
    layout = VECTOR

    def __init__(self, prior: Process, space: StateSpace) -> None:
        super().__init__(prior, space)
        self.predict, self.update, self.reset = _predict, [_update], _reset
        self.estimate = _estimate

    def allocate(self, layout: Layout) -> None:
        d = self.space.dimension
        triangle = d * (d + 1) // 2
        self.columns = {
            MEANS: layout.cell("means", d),
            COVARIANCES: layout.cell("covariances", triangle),
            PREDICTED_MEANS: layout.work("predicted means", d),
            PREDICTED_COVARIANCES: layout.work("predicted covariances", triangle),
            WITH_STATE: layout.work("with state", d),
            BLOCKS: layout.work("transitions", blocks_width(self.space)),
            PRODUCT: layout.work("product", d),
            ROOM: layout.work("room", room_width(self.space)),
        }

    def attach(self, table: Table) -> None:
        super().attach(table)
        space = self.space
        for index, column in self.columns.items():
            table.set_constant(index, column)
        table.set_constant(COMPONENTS, separate_dynamics(space))
        table.set_constant(CARRYING, _carry)
        table.set_constant(LOADING, space.loading)
        loaded = np.flatnonzero(space.loading)
        is_coordinate = len(loaded) == 1 and space.loading[loaded[0]] == 1
        table.set_constant(STATE_COORDINATE, int(loaded[0]) if is_coordinate else -1)
        # Exact signals soon fix a periodic path, and later ones would divide rounding by rounding.
        table.set_constant(LEAST_NOISE, ROUNDING * space.cyclic_variance)
        sizes = np.diff(space.edges)
        firsts, widths = np.repeat(space.edges[:-1], sizes), np.repeat(sizes, sizes)
        blocks = np.repeat(2 * (np.cumsum(sizes**2) - sizes**2), sizes)
        rows = [firsts, firsts + widths, blocks + widths * (np.arange(space.dimension) - firsts)]
        table.set_constant(ROWS, np.column_stack(rows).astype(float))

    def covariances(self, rows: np.ndarray) -> np.ndarray:
        triangles = self.table.get(self.columns[COVARIANCES], rows)
        return unpacked(triangles if triangles.ndim == 2 else triangles[:, None])


@kernel(inline=True)
def _row(constants: Pointer, a: int) -> tuple[int, int, int]:
    """A coordinate's component, and the item at which its whole row of A would start."""
    rows = matrix_at(constants, ROWS)
    return int(rows[a, 0]), int(rows[a, 1]), int(rows[a, 2] - rows[a, 0])


@kernel
def _reset(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    initial = matrix_at(constants, INITIAL)
    means = column_at(cells, work, constants[MEANS])
    covariances = column_at(cells, work, constants[COVARIANCES])
    fill(shifted(cells, SINCE), size, 0.0)
    for a in range(len(initial)):
        fill(item(means, a), size, 0.0)
        for b in range(a + 1):
            fill(entry(covariances, a, b), size, initial[a, b])


@kernel(inline=True)
def carry(cells: Pointer, work: Pointer, size: int, constants: Pointer, means_only: bool) -> None:
    """Fill the predicted means A m and, unless `means_only`, the covariances A P Aᵀ + Q."""
    work[MEANS_ONLY] = means_only
    call_stage(constants[CARRYING], cells, work, size, constants)


@kernel
def _carry(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    with_shocks = not work[MEANS_ONLY]
    A, room = column_at(cells, work, constants[BLOCKS]), column_at(cells, work, constants[ROOM])
    since, now = shifted(cells, SINCE), shifted(work, NOW)
    by_lane, records = lanes_differ(since, now, size), pointer(int(constants[COMPONENTS]))
    width = fill_blocks(records, since, now, size if by_lane else 1, A, room, with_shocks)
    if not by_lane:
        share_first_lane(A, width)
    m = column_at(cells, work, constants[MEANS])
    means = column_at(cells, work, constants[PREDICTED_MEANS])
    for a in range(int(constants[ROWS + 1])):
        first, stop, row = _row(constants, a)
        slopes = item(A, row) if by_lane else shifted(A, row)
        weighted_sum(item(means, a), slopes, by_lane, m, WHOLE, (first, stop), size)
    if not with_shocks:
        return
    P = column_at(cells, work, constants[COVARIANCES])
    covariances = column_at(cells, work, constants[PREDICTED_COVARIANCES])
    product = column_at(cells, work, constants[PRODUCT])
    for a in range(int(constants[ROWS + 1])):
        first, stop, row = _row(constants, a)
        slopes = item(A, row) if by_lane else shifted(A, row)
        shocks = row + (stop - first) ** 2
        for k in range(stop):
            weighted_sum(item(product, k), slopes, by_lane, P, k, (first, stop), size)
        for b in range(a + 1):
            low, high, other = _row(constants, b)
            slopes = item(A, other) if by_lane else shifted(A, other)
            new = entry(covariances, a, b)
            weighted_sum(new, slopes, by_lane, product, WHOLE, (low, high), size)
            if b >= first and by_lane:
                add_multiple(new, 1.0, item(A, shocks + b), size)
            elif b >= first:
                shock = A[shocks + b]
                for i in range(size):
                    new[i] += shock


@kernel
def _fill_estimate(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    level, drift, loading = constants[LEVEL], constants[DRIFT], vector_at(constants, LOADING)
    means = column_at(cells, work, constants[PREDICTED_MEANS])
    for i in range(size):
        work[ESTIMATE + i] = level + drift * work[NOW + i]
    for a in range(len(loading)):
        add_multiple(shifted(work, ESTIMATE), loading[a], item(means, a), size)


@kernel
def _estimate(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    carry(cells, work, size, constants, means_only=True)
    _fill_estimate(cells, work, size, constants)


@kernel
def _predict(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    carry(cells, work, size, constants, means_only=False)
    _fill_estimate(cells, work, size, constants)
    loading, variance = vector_at(constants, LOADING), shifted(work, VARIANCE)
    covariances = column_at(cells, work, constants[PREDICTED_COVARIANCES])
    with_state = column_at(cells, work, constants[WITH_STATE])
    fill(variance, size, 0.0)
    for a in range(len(loading)):
        fill(item(with_state, a), size, 0.0)
        for b in range(len(loading)):
            add_multiple(item(with_state, a), loading[b], entry(covariances, a, b), size)
        add_multiple(variance, loading[a], item(with_state, a), size)
    for i in range(size):
        variance[i] = max(variance[i], 0.0)  # after exact signals, rounding may leave −1e-17


@kernel
def _update(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    least_noise, state = constants[LEAST_NOISE], int(constants[STATE_COORDINATE])
    m, P = column_at(cells, work, constants[MEANS]), column_at(cells, work, constants[COVARIANCES])
    means = column_at(cells, work, constants[PREDICTED_MEANS])
    covariances = column_at(cells, work, constants[PREDICTED_COVARIANCES])
    with_state = column_at(cells, work, constants[WITH_STATE])
    for i in range(size):
        variance, precision = work[VARIANCE + i], work[EVIDENCE_PRECISION + i]
        work[KEPT + i] = kept = share_kept(variance, precision)
        work[GAIN + i] = pick(variance > 0, 1 / (variance + max(1 / precision, least_noise)), 0.0)
        work[SURPRISE + i] = pick(precision > 0, work[EVIDENCE + i] - work[ESTIMATE + i], 0.0)
        work[VARIANCE + i] = variance * kept
        cells[SINCE + i] = new_if(precision > 0, work[NOW + i], cells[SINCE + i])
    for a in range(int(constants[ROWS + 1])):
        mean, stored, left = item(means, a), item(m, a), item(with_state, a)
        for i in range(size):
            mean[i] += left[i] * work[GAIN + i] * work[SURPRISE + i]
            stored[i] = new_if(work[EVIDENCE_PRECISION + i] > 0, mean[i], stored[i])
        for b in range(a + 1):
            before, stored, right = entry(covariances, a, b), entry(P, a, b), item(with_state, b)
            # Where a coordinate is the state itself, there is a form with no cancellation.
            is_state = a == state or b == state
            for i in range(size):
                subtracted = before[i] - left[i] * work[GAIN + i] * right[i]
                after = pick(is_state, before[i] * work[KEPT + i], subtracted)
                stored[i] = new_if(work[EVIDENCE_PRECISION + i] > 0, after, stored[i])
    _fill_estimate(cells, work, size, constants)
