"""States of which each agent has its own path.

An agent keeps the coordinates of its path as of its last wake-up, and draws the next ones as it
wakes, so the path is exact at those times. Records draw nothing: they use the expectation given the
last value, and count the variance about it as error.
"""

import math

import numpy as np

from beliefsim.environments import Process, StateSpace, Variables
from beliefsim.environments.linear.kalman import covariance_root
from beliefsim.environments.linear.transitions import markov_step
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
    column_at,
    fill,
    matrix_at,
    vector_at,
)
from beliefsim.simulator.kernels import (
    Pointer,
    Word,
    as_matrix,
    fma,
    kernel,
    normal_pair,
    shifted,
    whole,
)

from ..beliefs.columns import (
    NOISE_WIDTH,
    OWN_COLUMNS,
    OWN_COMPONENTS,
    OWN_DYNAMICS,
    OWN_KEYS,
    OWN_VARIABLES,
    OWN_WEIGHTS,
)
from ..beliefs.lanes import WHOLE, add_multiple, all_equal, copy_items, item, weighted_sum
from ..beliefs.vector import alike_until, fill_transition
from .noise import draw_normals

# The places in OWN_COLUMNS. Cells: the coordinates, and the time of them. Work: the coordinates at
# NOW, all the variables, what the engine assesses, streams of noise, their draws, and dense room.
_LAST, _LAST_TIME, _PRESENT, _STATE, _ASSESSED, _STREAMS, _DRAWS, _DENSE = range(8)
# A row of OWN_COMPONENTS. A component that is no diffusion has a decay of NaN.
_FIRST, _SIZE, _DYNAMICS, _DECAY, _DIFFUSION = range(5)
# A row of OWN_VARIABLES: its place among all the variables, its mean, and then its loadings.
_PLACE, _LEVEL, _DRIFT, _LOADINGS = range(4)
_BEFORE_WAKEUPS = Word(2**63)  # the counter of the draws for time 0


def truth_of(setup: GroupSetup) -> Variables | None:
    """The variables of the truth that a group faces, if it is a Gaussian linear system."""
    process = setup.environment.process if setup.environment else None
    return process.variables if isinstance(process, Process) else None


def own_paths(setup: GroupSetup) -> "OwnPaths | None":
    """The part of a group's truth that is each agent's own, if any is."""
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
            layout.work("own dense", 3 * widest**2 // COLUMN + 2),
        ]
        return self._columns[_ASSESSED]

    def attach(self, table: Table, targets: np.ndarray) -> None:
        """`targets` has a row of loadings on the variables for each thing whose error counts."""
        self._table, truth = table, self.truth
        alone = [StateSpace([part]) for part in self.space.components]
        starts = np.cumsum([0] + [len(space.dynamics) for space in alone])
        components = []
        for space, first, start in zip(alone, self.space.edges, starts, strict=False):
            rates = (space.decay, space.diffusion) if space.is_diffusion else (math.nan, math.nan)
            components.append([first, space.dimension, start, *rates])
        variables = [np.arange(len(truth.names)), truth.levels, truth.drifts, self._loadings]
        loadings = targets @ self._loadings
        table.set_constant(OWN_COLUMNS, np.array([c.code for c in self._columns], float))
        table.set_constant(OWN_COMPONENTS, np.array(components, float))
        table.set_constant(OWN_DYNAMICS, np.concatenate([space.dynamics for space in alone]))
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
def _draw(cells: Pointer, work: Pointer, size: int, constants: Pointer, a: int, j: int) -> None:
    """Fill the j-th column of draws from the stream of coordinate a."""
    stream = item(_own(cells, work, constants, _STREAMS), NOISE_WIDTH * a)
    draws = item(_own(cells, work, constants, _DRAWS), j)
    draw_normals(cells, stream, size, vector_at(constants, OWN_KEYS)[a], draws)


@kernel
def _move_diffusion(
    cells: Pointer, work: Pointer, size: int, constants: Pointer, component: int, drawing: bool
) -> None:
    """A diffusion's transition is quick enough to work out lane by lane."""
    row = matrix_at(constants, OWN_COMPONENTS)[component]
    a, decay, diffusion = int(row[_FIRST]), row[_DECAY], row[_DIFFUSION]
    last = item(_own(cells, work, constants, _LAST), a)
    present = item(_own(cells, work, constants, _PRESENT), a)
    since, draws = _own(cells, work, constants, _LAST_TIME), _own(cells, work, constants, _DRAWS)
    if not drawing:
        unseen = item(_own(cells, work, constants, _ASSESSED), 1)
        weight = matrix_at(constants, OWN_WEIGHTS)[a, a]
        for i in range(size):
            slope, gained = markov_step(decay, diffusion, work[NOW + i] - since[i])
            present[i] = slope * last[i]
            unseen[i] += weight * gained
        return
    _draw(cells, work, size, constants, a, 0)
    if all_equal(since, size) and all_equal(shifted(work, NOW), size):
        slope, gained = markov_step(decay, diffusion, work[NOW] - since[0])
        for i in range(size):
            present[i] = fma(math.sqrt(gained), draws[i], slope * last[i])
    else:
        for i in range(size):
            slope, gained = markov_step(decay, diffusion, work[NOW + i] - since[i])
            present[i] = fma(math.sqrt(gained), draws[i], slope * last[i])


@kernel
def _move_system(
    cells: Pointer, work: Pointer, size: int, constants: Pointer, component: int, drawing: bool
) -> None:
    """Any other component's is worked out once for each run of lanes that share it."""
    row, weights = (
        matrix_at(constants, OWN_COMPONENTS)[component],
        matrix_at(constants, OWN_WEIGHTS),
    )
    first, d = int(row[_FIRST]), int(row[_SIZE])
    dynamics = vector_at(constants, OWN_DYNAMICS)[int(row[_DYNAMICS]) :]
    last = item(_own(cells, work, constants, _LAST), first)
    present = item(_own(cells, work, constants, _PRESENT), first)
    since, draws = _own(cells, work, constants, _LAST_TIME), _own(cells, work, constants, _DRAWS)
    unseen, A = (
        item(_own(cells, work, constants, _ASSESSED), 1),
        _own(cells, work, constants, _DENSE),
    )
    Q, root = as_matrix(shifted(A, d * d), d, d), as_matrix(shifted(A, 2 * d * d), d, d)
    start, drawn = np.int64(0), 0
    while start < size:
        end = alike_until(dynamics, since, shifted(work, NOW), start, size)
        fill_transition(dynamics, since[start], work[NOW + start], A, d)
        rank = covariance_root(Q, root) if drawing else 0
        while drawn < rank:
            _draw(cells, work, size, constants, first + drawn, drawn)
            drawn += 1
        variance, count = 0.0, end - start
        for a in range(d):
            new = shifted(item(present, a), start)
            weighted_sum(new, shifted(A, a * d), False, shifted(last, start), WHOLE, (0, d), count)
            for b in range(rank):
                add_multiple(new, root[a, b], shifted(item(draws, b), start), count)
            for b in range(d):
                variance += weights[first + a, first + b] * Q[a, b]
        if not drawing:
            for i in range(start, end):
                unseen[i] += variance
        start = end


@kernel
def _move(cells: Pointer, work: Pointer, size: int, constants: Pointer, drawing: bool) -> None:
    components = matrix_at(constants, OWN_COMPONENTS)
    for component in range(len(components)):
        if math.isnan(components[component, _DECAY]):
            _move_system(cells, work, size, constants, component, drawing)
        else:
            _move_diffusion(cells, work, size, constants, component, drawing)
    _fill_variables(cells, work, size, constants, _own(cells, work, constants, _PRESENT))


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
    _move(cells, work, size, constants, np.bool_(True))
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
        _move(cells, work, size, constants, np.bool_(False))


@kernel
def assess_own(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """The expected truth and squared error of a learner of one number."""
    expect_own(cells, work, size, constants)
    assessed = _own(cells, work, constants, _ASSESSED)
    for i in range(size):
        error = work[ESTIMATE + i] - work[STATE + i]
        assessed[i] = work[STATE + i]
        assessed[COLUMN + i] += error * error
