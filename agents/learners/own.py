"""States of which each agent has its own path.

An agent keeps the coordinates of its path as of its last wake-up, and draws the next ones as it
wakes, so the path is exact at those times. Records draw nothing: they use the expectation given the
last value, and count the variance about it as error.
"""

import numpy as np

from beliefsim.environments import GaussianProcess, Process, StateSpace, Variables
from beliefsim.environments.linear.kalman import covariance_root
from beliefsim.environments.linear.lane_transitions import (
    component_at,
    component_count,
    fill_transitions,
    lanes_differ,
    room_width,
    separate_dynamics,
    share_first_lane,
    take_roots,
)
from beliefsim.environments.linear.lanes import (
    WHOLE,
    add_multiple,
    all_equal,
    copy_items,
    item,
    weighted_sum,
)
from beliefsim.simulator.engine import (
    COLUMN,
    ESTIMATE,
    ID,
    NOW,
    STATE,
    Column,
    GroupSetup,
    Layout,
    Table,
    call_stage,
    column_at,
    fill,
    matrix_at,
    vector_at,
)
from beliefsim.simulator.kernels import (
    Pointer,
    Word,
    kernel,
    normal_pair,
    pointer,
    shifted,
    whole,
)

from ..beliefs.columns import (
    NOISE_WIDTH,
    OWN_COLUMNS,
    OWN_COMPONENTS,
    OWN_KEYS,
    OWN_MOVING,
    OWN_VARIABLES,
    OWN_WEIGHTS,
)
from .noise import draw_normals

# The places in OWN_COLUMNS. Two are cells: the coordinates, and their time. The rest are work:
# the coordinates at NOW, all the variables, what the engine assesses, and the streams of noise.
_LAST, _LAST_TIME, _PRESENT, _STATE, _ASSESSED, _STREAMS = range(6)
# For one component at a time: its draws, one coordinate's shock, A and Q, and room for working.
_DRAWS, _SHOCK, _TRANSITION, _ROOM = range(6, 10)
_DRAWING = 10  # its first lane tells `_move` whether to draw
# A row of OWN_VARIABLES: its place among all the variables, its mean, and then its loadings.
_PLACE, _LEVEL, _DRIFT, _LOADINGS = range(4)
_BEFORE_WAKEUPS = Word(2**63)  # the counter of the draws for time 0


def truth_of(setup: GroupSetup) -> Variables | None:
    """The variables of the truth that a group faces, if it is a Gaussian linear system."""
    process = setup.environment.process if setup.environment else None
    return process.variables if isinstance(process, Process) else None


def own_paths(setup: GroupSetup) -> "OwnPaths | None":
    """The part of a group's truth that is each agent's own, if any is."""
    if setup.environment and isinstance(setup.environment.process, GaussianProcess):
        return None
    truth = truth_of(setup)
    return OwnPaths(setup, truth) if truth and truth.own.any() else None


class OwnPaths:
    """What a routine needs to run the stages `advance_own` and `expect_own`."""

    def __init__(self, setup: GroupSetup, truth: Variables) -> None:
        self.truth, space = truth, truth.space
        parts = zip(space.components, space.spans, strict=True)
        self.space = StateSpace([part for part, span in parts if truth.own[span.start]])
        self._loadings = truth.loadings[:, truth.own]
        # A coordinate's draws follow its variable's name, whatever other variables there are.
        owners: list[str] = []
        for part, span in zip(self.space.components, self.space.spans, strict=True):
            owners += [truth.names[self._loadings[:, span].any(axis=1).argmax()]] * part.dimension
        world = getattr(setup.environment, "name", "")
        labels = [(str(world), name, owners[:a].count(name)) for a, name in enumerate(owners)]
        self._keys = np.array([setup.key(f"own {label}") for label in labels], Word)

    def allocate(self, layout: Layout, state: Column, present: Column | None = None) -> Column:
        """Own variables go in their places in `state`, and their coordinates in `present`.

        It returns the column in which to assess an agent. `expect_own` fills its second half.
        """
        d, widest = self.space.dimension, int(np.diff(self.space.edges).max())
        self._columns = [
            layout.cell("own coordinates", d),
            layout.cell("own time"),
            layout.work("own present", d) if present is None else present,
            state,
            layout.work("own assessment", 2),
            layout.work("own streams", NOISE_WIDTH * d),
            layout.work("own draws", widest),
            layout.work("own shock"),
            layout.work("own transition", 2 * widest**2),
            layout.work("own room", room_width(self.space)),
            layout.work("own drawing"),
        ]
        return self._columns[_ASSESSED]

    def attach(self, table: Table, targets: np.ndarray) -> None:
        """`targets` has a row of loadings on the variables for each thing whose error counts."""
        self._table, truth = table, self.truth
        variables = [np.arange(len(truth.names)), truth.levels, truth.drifts, self._loadings]
        loadings = targets @ self._loadings
        table.set_constant(OWN_COLUMNS, np.array([c.code for c in self._columns], float))
        table.set_constant(OWN_COMPONENTS, separate_dynamics(self.space))
        table.set_constant(OWN_MOVING, _move)
        table.set_constant(OWN_KEYS, self._keys.view(float))
        table.set_constant(OWN_VARIABLES, np.column_stack(variables)[truth.own_variables])
        table.set_constant(OWN_WEIGHTS, loadings.T @ loadings)

    def joined(self, rows: np.ndarray) -> None:
        """Draw new agents' coordinates at time 0."""
        ids = self._table.get(ID, rows)
        for part, span in zip(self.space.components, self.space.spans, strict=True):
            root = np.empty((part.dimension, part.dimension))
            covariance_root(np.array(part.initial, float), root)
            values = _first_values(self._keys[span], root, ids)
            self._table.set(self._columns[_LAST].part(span.start, part.dimension), rows, values)


@kernel
def _first_values(keys: np.ndarray, root: np.ndarray, ids: np.ndarray) -> np.ndarray:
    values = np.zeros((len(ids), len(root)))
    for i in range(len(ids)):
        for b in range(len(root)):
            draw = normal_pair(keys[b], whole(ids[i]), _BEFORE_WAKEUPS)[0]
            for a in range(len(root)):
                values[i, a] += root[a, b] * draw
    return values


@kernel(inline=True)
def _own(cells: Pointer, work: Pointer, constants: Pointer, place: int) -> Pointer:
    return column_at(cells, work, vector_at(constants, OWN_COLUMNS)[place])


@kernel(inline=True)
def _shocks(cells: Pointer, work: Pointer, constants: Pointer, d: int, by_lane: bool) -> Pointer:
    """Where the Q of a component of d coordinates starts."""
    A = _own(cells, work, constants, _TRANSITION)
    return item(A, d * d) if by_lane else shifted(A, d * d)


@kernel
def _move(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """Fill the present coordinates and variables: with draws, or else with expectations."""
    since, now = _own(cells, work, constants, _LAST_TIME), shifted(work, NOW)
    last, present = _own(cells, work, constants, _LAST), _own(cells, work, constants, _PRESENT)
    A, room = _own(cells, work, constants, _TRANSITION), _own(cells, work, constants, _ROOM)
    by_lane, drawing = lanes_differ(since, now, size), _own(cells, work, constants, _DRAWING)[0] > 0
    records, first = pointer(int(constants[OWN_COMPONENTS])), np.int64(0)
    for number in range(component_count(records)):
        (record, d), lanes = component_at(records, number), size if by_lane else 1
        fill_transitions(record, since, now, lanes, A, room, np.bool_(True))
        rank = take_roots(record, lanes, item(A, d * d), room) if drawing else 0
        if not by_lane:
            share_first_lane(A, 2 * d * d)
        for a in range(d):
            slopes, new = item(A, a * d) if by_lane else shifted(A, a * d), item(present, first + a)
            weighted_sum(new, slopes, by_lane, item(last, first), WHOLE, (0, d), size)
        if not drawing:
            _add_unseen(cells, work, size, constants, first, d, by_lane)
        elif rank:
            _add_shocks(cells, work, size, constants, first, d, by_lane, rank)
        first += d
    _fill_variables(cells, work, size, constants, present)


@kernel
def _add_shocks(
    cells: Pointer,
    work: Pointer,
    size: int,
    constants: Pointer,
    first: int,
    d: int,
    by_lane: bool,
    rank: int,
) -> None:
    """Add draws to the d coordinates from `first` on. The column for Q holds its root."""
    streams, draws = _own(cells, work, constants, _STREAMS), _own(cells, work, constants, _DRAWS)
    root, shock = _shocks(cells, work, constants, d, by_lane), _own(cells, work, constants, _SHOCK)
    present, keys = _own(cells, work, constants, _PRESENT), vector_at(constants, OWN_KEYS)
    for b in range(rank):
        stream = item(streams, NOISE_WIDTH * (first + b))
        draw_normals(cells, stream, size, keys[first + b], item(draws, b))
    for a in range(d):
        weights = item(root, a * d) if by_lane else shifted(root, a * d)
        weighted_sum(shock, weights, by_lane, draws, WHOLE, (0, rank), size)
        add_multiple(item(present, first + a), 1.0, shock, size)


@kernel
def _add_unseen(
    cells: Pointer, work: Pointer, size: int, constants: Pointer, first: int, d: int, by_lane: bool
) -> None:
    """Count as error the variance that those draws would have added to the targets."""
    unseen = item(_own(cells, work, constants, _ASSESSED), 1)
    Q, weights = _shocks(cells, work, constants, d, by_lane), matrix_at(constants, OWN_WEIGHTS)
    for a in range(d):
        for b in range(d):
            weight, k = weights[first + a, first + b], a * d + b
            if by_lane:
                add_multiple(unseen, weight, item(Q, k), size)
            elif weight:
                variance = weight * Q[k]
                for i in range(size):
                    unseen[i] += variance


@kernel
def _fill_variables(
    cells: Pointer, work: Pointer, size: int, constants: Pointer, coordinates: Pointer
) -> None:
    variables, state = matrix_at(constants, OWN_VARIABLES), _own(cells, work, constants, _STATE)
    for k in range(len(variables)):
        value = item(state, int(variables[k, _PLACE]))
        level, drift = variables[k, _LEVEL], variables[k, _DRIFT]
        for i in range(size):
            value[i] = level + drift * work[NOW + i]
        for a in range(variables.shape[1] - _LOADINGS):
            add_multiple(value, variables[k, _LOADINGS + a], item(coordinates, a), size)


@kernel
def advance_own(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """The stage that draws each agent's own variables for the time NOW."""
    _own(cells, work, constants, _DRAWING)[0] = 1.0
    call_stage(constants[OWN_MOVING], cells, work, size, constants)
    last, present = _own(cells, work, constants, _LAST), _own(cells, work, constants, _PRESENT)
    copy_items(last, present, int(constants[OWN_WEIGHTS + 1]), size)
    copy_items(_own(cells, work, constants, _LAST_TIME), shifted(work, NOW), np.int64(1), size)


@kernel
def expect_own(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """Fill in their expectations instead, and the error that their variance adds."""
    fill(item(_own(cells, work, constants, _ASSESSED), 1), size, 0.0)
    since = _own(cells, work, constants, _LAST_TIME)
    if since[0] == work[NOW] and all_equal(since, size):  # a record is at one time for all
        _fill_variables(cells, work, size, constants, _own(cells, work, constants, _LAST))
    else:
        _own(cells, work, constants, _DRAWING)[0] = 0.0
        call_stage(constants[OWN_MOVING], cells, work, size, constants)


@kernel
def assess_own(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """The expected truth and squared error of a learner of one number."""
    expect_own(cells, work, size, constants)
    assessed = _own(cells, work, constants, _ASSESSED)
    for i in range(size):
        error = work[ESTIMATE + i] - work[STATE + i]
        assessed[i] = work[STATE + i]
        assessed[COLUMN + i] += error * error
