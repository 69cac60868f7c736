"""One component's A and Q, from each lane's own time to its present."""

import math

import numpy as np

from beliefsim.environments import StateSpace
from beliefsim.environments.linear.kalman import covariance_root
from beliefsim.environments.linear.transitions import (
    DISCRETE,
    KIND,
    MARKOV,
    NOISE,
    RATE,
    ROW,
    SIZE,
    SPAN,
    markov_step,
    tick,
    transition,
)
from beliefsim.simulator.engine import COLUMN, LANES, fill
from beliefsim.simulator.kernels import (
    Pointer,
    as_matrix,
    as_vector,
    kernel,
    pick,
    pointer,
    shifted,
)

from .lanes import all_equal, item

_REMEMBERED = 64  # a transition over fewer discrete steps than this is worked out once for a block


def separate_dynamics(space: StateSpace) -> np.ndarray:
    """The number of components, where each one's own `dynamics` starts, and then all of those."""
    parts = [StateSpace([part]).dynamics for part in space.components]
    starts = np.cumsum([1 + len(parts), *map(len, parts[:-1])])
    return np.concatenate([[len(parts)], starts, *parts])


def room_width(space: StateSpace) -> int:
    """How many work columns hold the `room` of these kernels, from whichever lane it starts."""
    widest = int(np.diff(space.edges).max())
    return (3 * widest**2 + _REMEMBERED + 2 * LANES) // COLUMN + 1


@kernel(inline=True)
def component_count(constants: Pointer, index: int) -> int:
    return int(pointer(int(constants[index]))[0])


@kernel(inline=True)
def component_at(constants: Pointer, index: int, number: int) -> tuple[Pointer, int]:
    """A component's dynamics and dimension, from a constant that holds `separate_dynamics`."""
    table = pointer(int(constants[index]))
    dynamics = shifted(table, int(table[1 + number]))
    return dynamics, int(dynamics[1 + SIZE])


@kernel(inline=True)
def lanes_differ(since: Pointer, now: Pointer, size: int) -> bool:
    """Whether each lane needs a transition of its own."""
    return size > 1 and not (all_equal(since, size) and all_equal(now, size))


@kernel
def fill_shared(dynamics: Pointer, start: float, stop: float, A: Pointer, Q: Pointer) -> None:
    """Fill one A and one Q, as neighbouring numbers, row by row."""
    d = int(dynamics[1 + SIZE])
    transition(as_vector(dynamics, 1 + ROW), start, stop, as_matrix(A, d, d), as_matrix(Q, d, d))


@kernel
def take_root(Q: Pointer, d: int, room: Pointer) -> int:
    """Q becomes a root from which to draw. It returns the rank: later columns are zero."""
    if d == 1:  # rounded as a diffusion's is in `fill_by_lane`
        Q[0] = math.sqrt(Q[0])
        return 1
    rank = covariance_root(as_matrix(Q, d, d), as_matrix(room, d, d))
    for k in range(d * d):
        Q[k] = room[k]
    return rank


@kernel
def fill_by_lane(
    dynamics: Pointer,
    since: Pointer,
    now: Pointer,
    size: int,
    A: Pointer,
    Q: Pointer,
    room: Pointer,
    as_roots: bool,
) -> int:
    """Fill the columns of each lane's A and Q. For roots of Q, it returns their largest rank."""
    kind, d, step = dynamics[1 + KIND], int(dynamics[1 + SIZE]), dynamics[1 + SPAN]
    if kind == MARKOV:
        decay, diffusion = dynamics[1 + RATE], dynamics[1 + NOISE]
        for i in range(size):
            A[i], gained = markov_step(decay, diffusion, now[i] - since[i])
            Q[i] = pick(as_roots, math.sqrt(gained), gained)
        return 1
    one_A, one_Q, spare = room, shifted(room, d * d), shifted(room, 2 * d * d)
    first_with = shifted(spare, d * d)  # for each number of steps, the first lane that has it
    twins = shifted(first_with, _REMEMBERED)  # for each lane, the first that has its transition
    fill(first_with, _REMEMBERED, -1.0)
    rank, distinct, last = 0, 0, math.nan
    for i in range(size):
        length = (
            tick(now[i], step) - tick(since[i], step) if kind == DISCRETE else now[i] - since[i]
        )
        twins[i] = twins[i - 1] if length == last else i
        if kind == DISCRETE and 0 <= length < _REMEMBERED:
            if first_with[int(length)] < 0:
                first_with[int(length)] = i
            twins[i] = first_with[int(length)]
        last = length
        if twins[i] == i:
            distinct += 1
            fill_shared(dynamics, since[i], now[i], one_A, one_Q)
            if as_roots:
                rank = max(rank, take_root(one_Q, d, spare))
            for k in range(d * d):
                item(A, k)[i], item(Q, k)[i] = one_A[k], one_Q[k]
    if distinct < size:
        for k in range(d * d):
            slopes, shocks = item(A, k), item(Q, k)
            for i in range(size):
                twin = int(twins[i])
                slopes[i], shocks[i] = slopes[twin], shocks[twin]
    return rank
