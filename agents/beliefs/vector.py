"""The Kalman filter for a prior of several dimensions.

Its vectors and matrices are columns, as in lanes.py. A and Q are block diagonal. Only their blocks
are kept: for each coordinate, its row within its own component.
"""

import numpy as np

from beliefsim.environments import Process, StateSpace
from beliefsim.environments.gaussian.dense import ROUNDING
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
from beliefsim.simulator.kernels import Pointer, kernel, pick, shifted

from .columns import EVIDENCE, EVIDENCE_PRECISION, SINCE, VARIANCE
from .kalman import DRIFT, INITIAL, KALMAN, LEVEL, KalmanFilter, new_if, share_kept
from .lane_transitions import (
    component_at,
    component_count,
    fill_by_lane,
    fill_shared,
    lanes_differ,
    room_width,
    separate_dynamics,
)
from .lanes import WHOLE, add_multiple, entry, item, weighted_sum

VECTOR = Layout(KALMAN)
KEPT, GAIN, SURPRISE = VECTOR.work("kept"), VECTOR.work("gain"), VECTOR.work("surprise")
LOADING, LEAST_NOISE = VECTOR.array("loading"), VECTOR.constant("least noise")
#: The coordinate that is the state itself, or −1 if none is.
STATE_COORDINATE = VECTOR.constant("state coordinate")
#: For each coordinate: its component's first and stop, and where its row of A and of Q starts.
ROWS = VECTOR.array("rows of the transition")

# The columns whose width depends on the dimension. Cells hold the belief as of SINCE.
MEANS, COVARIANCES = VECTOR.constant("means column"), VECTOR.constant("covariances column")
PREDICTED_MEANS = VECTOR.constant("predicted means column")
PREDICTED_COVARIANCES = VECTOR.constant("predicted covariances column")
WITH_STATE = VECTOR.constant("with state column")  # each coordinate's covariance with the state
SLOPES, SHOCKS = VECTOR.constant("A column"), VECTOR.constant("Q column")
PRODUCT = VECTOR.constant("product column")  # one row of A P
ROOM = VECTOR.constant("room column")  # for working out A and Q
COMPONENTS = VECTOR.array("components")
#: Called by address, since a large kernel is otherwise compiled again within each of its callers.
TRANSITIONS = VECTOR.constant("transitions stage")


class VectorFilter(KalmanFilter):
    layout = VECTOR

    def __init__(self, prior: Process, space: StateSpace) -> None:
        super().__init__(prior, space)
        self.predict, self.update, self.reset = _predict, [_update], _reset

    def allocate(self, layout: Layout) -> None:
        d, sizes = self.space.dimension, np.diff(self.space.edges)
        triangle, blocks = d * (d + 1) // 2, int((sizes**2).sum())
        self.columns = {
            MEANS: layout.cell("means", d),
            COVARIANCES: layout.cell("covariances", triangle),
            PREDICTED_MEANS: layout.work("predicted means", d),
            PREDICTED_COVARIANCES: layout.work("predicted covariances", triangle),
            WITH_STATE: layout.work("with state", d),
            SLOPES: layout.work("A", blocks),
            SHOCKS: layout.work("Q", blocks),
            PRODUCT: layout.work("product", d),
            ROOM: layout.work("room", room_width(self.space)),
        }

    def attach(self, table: Table) -> None:
        super().attach(table)
        space = self.space
        for index, column in self.columns.items():
            table.set_constant(index, column)
        table.set_constant(COMPONENTS, separate_dynamics(space))
        table.set_constant(TRANSITIONS, _fill_transitions)
        table.set_constant(LOADING, space.loading)
        loaded = np.flatnonzero(space.loading)
        is_coordinate = len(loaded) == 1 and space.loading[loaded[0]] == 1
        table.set_constant(STATE_COORDINATE, int(loaded[0]) if is_coordinate else -1)
        # Exact signals soon fix a periodic path, and later ones would divide rounding by rounding.
        table.set_constant(LEAST_NOISE, ROUNDING * space.cyclic_variance)
        sizes = np.diff(space.edges)
        firsts, widths = np.repeat(space.edges[:-1], sizes), np.repeat(sizes, sizes)
        rows = [firsts, firsts + widths, np.cumsum(widths) - widths]
        table.set_constant(ROWS, np.column_stack(rows).astype(float))

    def covariances(self, rows: np.ndarray) -> np.ndarray:
        d = self.space.dimension
        triangles, (a, b) = self.table.get(self.columns[COVARIANCES], rows), np.tril_indices(d)
        matrices = np.empty((len(rows), d, d))
        matrices[:, a, b] = matrices[:, b, a] = triangles
        return matrices


@kernel(inline=True)
def _row(constants: Pointer, a: int) -> tuple[int, int, int]:
    """A coordinate's component, and the item of A or Q at which its whole row would start."""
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


@kernel
def _fill_transitions(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """Fill the blocks of A and Q: as columns if lanes differ in them, and otherwise once."""
    A, Q = column_at(cells, work, constants[SLOPES]), column_at(cells, work, constants[SHOCKS])
    since, now, at = shifted(cells, SINCE), shifted(work, NOW), 0
    by_lane = lanes_differ(since, now, size)
    room = column_at(cells, work, constants[ROOM])
    for number in range(component_count(constants, COMPONENTS)):
        dynamics, d = component_at(constants, COMPONENTS, number)
        if by_lane:
            fill_by_lane(
                dynamics, since, now, size, item(A, at), item(Q, at), room, np.bool_(False)
            )
        else:
            fill_shared(dynamics, since[0], now[0], shifted(A, at), shifted(Q, at))
        at += d * d


@kernel
def predict_coordinates(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """The stage that fills the predicted means A m, and covariances A P Aᵀ + Q."""
    A, Q = column_at(cells, work, constants[SLOPES]), column_at(cells, work, constants[SHOCKS])
    call_stage(constants[TRANSITIONS], cells, work, size, constants)
    by_lane = lanes_differ(shifted(cells, SINCE), shifted(work, NOW), size)
    m, P = column_at(cells, work, constants[MEANS]), column_at(cells, work, constants[COVARIANCES])
    means = column_at(cells, work, constants[PREDICTED_MEANS])
    covariances = column_at(cells, work, constants[PREDICTED_COVARIANCES])
    product = column_at(cells, work, constants[PRODUCT])
    for a in range(int(constants[ROWS + 1])):
        first, stop, row = _row(constants, a)
        slopes = item(A, row) if by_lane else shifted(A, row)
        weighted_sum(item(means, a), slopes, by_lane, m, WHOLE, (first, stop), size)
        for k in range(stop):
            weighted_sum(item(product, k), slopes, by_lane, P, k, (first, stop), size)
        for b in range(a + 1):
            low, high, other = _row(constants, b)
            slopes = item(A, other) if by_lane else shifted(A, other)
            new = entry(covariances, a, b)
            weighted_sum(new, slopes, by_lane, product, WHOLE, (low, high), size)
            if b >= first and by_lane:
                add_multiple(new, 1.0, item(Q, row + b), size)
            elif b >= first:
                shock = Q[row + b]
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
def _predict(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    predict_coordinates(cells, work, size, constants)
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
