"""The path of any linear component as a pure function of time: a virtual tree of its shocks.

An interval's shocks add S z to the state at its end, for a standard normal z. An orthogonal matrix
turns z and fresh draws into the z of each half, so no covariance is ever inverted. The roots are
the intervals between powers of two. See docs/methods/processes.md.

Neighbouring times go down together, a level at a time, with a lane for each of their intervals.
"""

import math
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from beliefsim.simulator.engine import COLUMN, LANES
from beliefsim.simulator.kernels import (
    Pointer,
    Word,
    bits,
    in_parts,
    kernel,
    normal_pair,
    shifted,
)

from ..linear.components import Component
from ..linear.draws import overflow
from ..linear.kalman import covariance_root
from ..linear.lanes import WHOLE, copy_items, item, start_of, weighted_sum
from ..linear.statespace import StateSpace, ticks
from ..linear.transitions import DISCRETE, SERIES_REACH
from .intervals import (
    SCALE_DEPTH,
    THREAD_WORTH,
    check_time,
    last_width,
    level_of,
    width_of,
)

_FINER = 40  # levels below the widest leaf, for times near 0
_GROWTH = 12  # levels to work out beyond those needed

# The columns of `work`: each lane's left end and middle. Then three stretches of 3d columns, for
# the state and z of its interval and of the two halves. The first has one more, for a spare draw.
_MIDDLES, _STATE = 1, 2
# The rows of `spans`: each lane's first time; the same for the halves, and where each comes from.
_FIRSTS, _HALVES, _SOURCES = range(3)


class Levels(NamedTuple):
    """A row for each level from `bottom` up. Matrices are padded with zeros."""

    bottom: int
    widest: float  # leaf
    ranks: np.ndarray  # the length of z
    moves: np.ndarray  # A beside S, which take x and z to the state at the interval's end
    splits: np.ndarray  # from z and fresh draws to the z of the two halves


# All the paths of a component share its levels, which are large and take time to work out.
_LEVELS: WeakKeyDictionary[Component, Levels] = WeakKeyDictionary()


class InnovationTree:
    """One path of a component. A discrete one's tree counts steps rather than time.

    If the component has a triangular form, the tree works in that form's coordinates.
    """

    def __init__(self, component: Component, rng: np.random.Generator) -> None:
        self.component, d = component, component.dimension
        self.key = rng.integers(2**64, dtype=Word)
        root = np.empty((d, d))
        covariance_root(component.initial, root)
        self.origin = root @ rng.standard_normal(d)
        self._value_weights, self._coordinate_weights = component.loading[None], np.empty((0, d))
        if form := component.triangular:
            self.origin = form.inverse @ self.origin
            self._value_weights = self._value_weights @ form.basis
            self._coordinate_weights = np.ascontiguousarray(form.basis)
        self._starts = self.origin[None]

    def at_one(self, time: float) -> float:
        return self.at(np.array([time])).item()

    def at(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        return self._read(self._value_weights, times, threads)[:, 0]

    def coordinates(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        return self._read(self._coordinate_weights, times, threads)

    def _read(self, loadings: np.ndarray, times: np.ndarray, threads: int) -> np.ndarray:
        """A row for each time, of loadings @ x or, with no loadings, of x itself."""
        if not len(times):
            return np.empty((0, len(loadings) or len(self.origin)))
        check_time(times.min())
        if self.component.kind == DISCRETE:
            times = ticks(times, self.component.span)
        latest = times.max()
        check_time(latest)
        # Times in order share most of their way down the tree.
        places = None
        if self.component.kind == DISCRETE and latest - times.min() < len(times) - 1:
            earliest = times.min()
            places = (times - earliest).astype(np.int64)
            times = earliest + np.arange(latest - earliest + 1)
        elif (times[1:] < times[:-1]).any():
            times, places = np.unique(times, return_inverse=True)

        levels = _levels(self.component, latest)
        starts = self._starts
        if len(starts) <= len(levels.ranks):
            starts = self._starts = _root_starts(levels, self.key, self.origin)
        values = np.empty((len(times), len(loadings) or len(self.origin)))

        def job(lo: int, hi: int) -> None:
            work = np.empty((_STATE + 9 * len(self.origin) + 1, COLUMN))
            spans = np.empty((_SOURCES + 1, COLUMN), np.int64)
            _descend(levels, starts, self.key, loadings, times[lo:hi], values[lo:hi], work, spans)

        in_parts(job, len(times), threads if len(times) > THREAD_WORTH else 1)
        if not self.component.stationary and not np.isfinite(values).all():
            raise overflow(latest * (self.component.span if self.component.kind == DISCRETE else 1))
        return values if places is None else values[places]


def _levels(component: Component, latest: float) -> Levels:
    """Levels that reach the time `latest`. Adding more leaves the lower ones as they were."""
    top = max(math.frexp(latest)[1], 1)
    levels = _LEVELS.get(component)
    if levels is None or levels.bottom + len(levels.ranks) < top:
        levels = _LEVELS[component] = _new_levels(component, top + _GROWTH)
    return levels


def _new_levels(component: Component, top: int) -> Levels:
    if form := component.triangular:
        component = replace(component, motion=form.transition, shocks=form.shocks, triangular=None)
    d, alone = component.dimension, StateSpace([component])
    if component.kind == DISCRETE:
        bottom, widest, unit = 0, 1.0, component.span
    else:
        level = math.floor(math.log2(min(component.span / SERIES_REACH, 1))) - SCALE_DEPTH
        bottom, widest, unit = level - _FINER, 2.0**level, 1.0
    A, Q = alone.transition(0, unit * 2.0 ** np.arange(bottom, top))
    ranks = np.zeros(len(A), np.int64)
    roots = np.zeros(A.shape)
    splits = np.zeros((len(A), 2 * d, 2 * d))
    first = np.empty((d, d))
    ranks[0], roots[0] = covariance_root(Q[0], first), first.T
    with np.errstate(over="ignore", invalid="ignore"):  # an explosive state is refused when read
        for row in range(1, len(A)):
            half = roots[row - 1, : ranks[row - 1]]
            split, root = np.linalg.qr(np.vstack([half @ A[row - 1].T, half]), mode="complete")
            ranks[row] = min(len(split), d)
            roots[row, : ranks[row]] = root[:d]
            splits[row, : len(split), : len(split)] = split
    return Levels(bottom, widest, ranks, np.concatenate([A, roots.mT], axis=2), splits)


def _root_starts(levels: Levels, key: Word, origin: np.ndarray) -> np.ndarray:
    """The state at time 0, and then at each level's width."""
    starts, z = [origin], np.zeros((len(origin) + 1, COLUMN))
    with np.errstate(over="ignore", invalid="ignore"):
        for k in range(len(levels.ranks)):
            row, left = max(k - 1, 0), 2.0 ** (levels.bottom + k - 1) if k else 0.0
            _draw_root(key, np.array([left]), z, levels.ranks[row])
            starts.append(levels.moves[row] @ np.append(starts[-1], z[:-1, 0]))
    return np.array(starts)


@kernel
def _draw(key: Word, times: Pointer, count: int, z: Pointer, first: int, stop: int) -> None:
    """Fill some items of z with the draws that each lane's time keys. It may write one more."""
    for j in range(first, stop, 2):
        pair = item(z, j)
        for i in range(count):
            pair[i], pair[COLUMN + i] = normal_pair(key, bits(times[i]), Word(j))


@kernel
def _draw_root(key: Word, left: np.ndarray, z: np.ndarray, rank: int) -> None:
    """The same for one lane, as Python can call it."""
    _draw(key, start_of(left), 1, start_of(z), 0, rank)


@kernel
def _multiply(
    matrix: np.ndarray, shape: tuple[int, int], vector: Pointer, out: Pointer, count: int
) -> None:
    """In each lane, `out` becomes a corner of the matrix times the vector."""
    for a in range(shape[0]):
        row = shifted(start_of(matrix), a * matrix.shape[1])
        weighted_sum(item(out, a), row, False, vector, WHOLE, (0, shape[1]), count)


@kernel
def _descend(
    levels: Levels,
    starts: np.ndarray,
    key: Word,
    loadings: np.ndarray,
    times: np.ndarray,
    values: np.ndarray,
    work: np.ndarray,
    spans: np.ndarray,
) -> None:
    """Take sorted times down to their leaves, a block of those that share a root at a time."""
    bottom, d, first = levels.bottom, starts.shape[1], 0
    lefts, x = start_of(work), item(start_of(work), _STATE)
    while first < len(times):
        top = stop = max(level_of(abs(times[first])), bottom)
        left, end = _left(abs(times[first]), top), first
        while end < min(first + LANES, len(times)) and times[end] < left + width_of(top):
            leaf = last_width(abs(times[end]), levels.widest, width_of(bottom))
            stop, end = min(stop, level_of(leaf)), end + 1
        count, lefts[0], spans[_FIRSTS, 0], spans[_FIRSTS, 1] = 1, left, first, end
        for a in range(d):
            item(x, a)[0] = starts[top - bottom + 1 if left else 0, a]
        _draw(key, lefts, 1, item(x, d), 0, levels.ranks[top - bottom])
        for level in range(top, stop, -1):
            count = _halve(levels, key, level, times, work, spans, count)
        _interpolate(levels, stop, loadings, times, values, work, spans, count)
        first = end


@kernel(inline=True)
def _halve(
    levels: Levels,
    key: Word,
    level: int,
    times: np.ndarray,
    work: np.ndarray,
    spans: np.ndarray,
    count: int,
) -> int:
    """Replace the lanes' intervals by those of their halves that hold times. Returns how many."""
    row, d = level - levels.bottom, levels.moves.shape[1]
    rank, lefts = levels.ranks[row - 1], start_of(work)
    x, middles = item(lefts, _STATE), item(lefts, _MIDDLES)
    # Each half is laid out as its whole is: the state at its left end, and then its z.
    earlier, later = item(x, 3 * d + 1), item(x, 6 * d + 1)
    for i in range(count):
        middles[i] = lefts[i] + width_of(level - 1)
    _draw(key, middles, count, item(x, d), levels.ranks[row], 2 * rank)
    _multiply(levels.splits[row], (2 * rank, 2 * rank), item(x, d), item(earlier, d), count)
    copy_items(earlier, x, d, count)
    copy_items(item(later, d), item(earlier, d + rank), rank, count)
    _multiply(levels.moves[row - 1], (d, d + rank), earlier, later, count)

    kept = 0
    for i in range(count):
        first, end = spans[_FIRSTS, i], spans[_FIRSTS, i + 1]
        cut = first
        for q in range(first, end):
            cut += times[q] < middles[i]
        spans[_HALVES, kept], spans[_SOURCES, kept] = first, i
        kept += cut > first
        spans[_HALVES, kept], spans[_SOURCES, kept] = cut, 3 * d * COLUMN + i
        kept += cut < end
    spans[_FIRSTS, kept] = spans[_FIRSTS, count]
    for i in range(kept):
        spans[_FIRSTS, i] = spans[_HALVES, i]
        lefts[i] = _left(abs(times[spans[_HALVES, i]]), level - 1)
    for a in range(d + rank):
        target, source = item(x, a), item(earlier, a)
        for i in range(kept):
            target[i] = source[spans[_SOURCES, i]]
    return kept


@kernel(inline=True)
def _interpolate(
    levels: Levels,
    level: int,
    loadings: np.ndarray,
    times: np.ndarray,
    values: np.ndarray,
    work: np.ndarray,
    spans: np.ndarray,
    count: int,
) -> None:
    """Fill the values of the times in the lanes' leaves, within which the path is straight."""
    row, d, lefts = level - levels.bottom, levels.moves.shape[1], start_of(work)
    x = item(lefts, _STATE)
    ends, between = item(x, 3 * d + 1), item(x, 4 * d + 1)
    _multiply(levels.moves[row], (d, d + levels.ranks[row]), x, ends, count)
    for i in range(count):
        for q in range(spans[_FIRSTS, i], spans[_FIRSTS, i + 1]):
            share = (abs(times[q]) - lefts[i]) * width_of(-level)
            for a in range(d):
                value = item(x, a)[i]
                value += share * (item(ends, a)[i] - value) if share else 0.0
                between[a] = value
            for v in range(values.shape[1]):
                total = 0.0 if len(loadings) else between[v]
                for a in range(d if len(loadings) else 0):
                    total += loadings[v, a] * between[a]
                values[q, v] = total


@kernel(inline=True)
def _left(time: float, level: int) -> float:
    return np.floor(time * width_of(-level)) * width_of(level)
