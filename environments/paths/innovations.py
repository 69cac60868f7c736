"""The path of any linear component as a pure function of time: a virtual tree of its shocks.

An interval's shocks add S z to the state at its end, for a standard normal z. An orthogonal matrix
turns z and fresh draws into the z of each half, so no covariance is ever inverted. The roots are
the intervals between powers of two. See docs/methods/processes.md.
"""

import math
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from beliefsim.simulator.kernels import Word, bits, in_parts, kernel, normal_pair

from ..linear.components import Component
from ..linear.draws import overflow
from ..linear.kalman import covariance_root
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


class Levels(NamedTuple):
    """A row for each level from `bottom` up. Matrices are transposed, and padded with zeros."""

    bottom: int
    widest: float  # leaf
    ranks: np.ndarray  # the length of z
    transitions: np.ndarray  # A
    roots: np.ndarray  # S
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
            _descend(*levels, starts, self.key, loadings, times[lo:hi], values[lo:hi])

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
            splits[row, : len(split), : len(split)] = split.T
    return Levels(bottom, widest, ranks, A.mT.copy(), roots, splits)


def _root_starts(levels: Levels, key: Word, origin: np.ndarray) -> np.ndarray:
    """The state at time 0, and then at each level's width."""
    starts, z = [origin], np.zeros((1, len(origin) + 1))
    with np.errstate(over="ignore", invalid="ignore"):
        for k in range(len(levels.ranks)):
            row, left = max(k - 1, 0), 2.0 ** (levels.bottom + k - 1) if k else 0.0
            _draw(key, left, z, 0, 0, levels.ranks[row])
            starts.append(starts[-1] @ levels.transitions[row] + z[0, :-1] @ levels.roots[row])
    return np.array(starts)


@kernel(inline=True)
def _draw(key: Word, time: float, z: np.ndarray, row: int, first: int, stop: int) -> None:
    """Fill part of a row of z with the draws that `time` keys. It may write one more."""
    for j in range(first, stop, 2):
        z[row, j], z[row, j + 1] = normal_pair(key, bits(time), Word(j))


@kernel(inline=True)
def _add_product(
    vectors: np.ndarray,
    row: int,
    count: int,
    matrices: np.ndarray,
    level: int,
    out: np.ndarray,
    size: int,
) -> None:
    """out[:size] += vectors[row, :count] @ matrices[level]."""
    for j in range(count):
        weight = vectors[row, j]
        for i in range(size):
            out[i] += weight * matrices[level, j, i]


@kernel
def _descend(
    bottom: int,
    widest: float,
    ranks: np.ndarray,
    transitions: np.ndarray,
    roots: np.ndarray,
    splits: np.ndarray,
    starts: np.ndarray,
    key: Word,
    loadings: np.ndarray,
    times: np.ndarray,
    values: np.ndarray,
) -> None:
    """Take each time down to its leaf, from the lowest interval that it shares with the last."""
    rows, d = len(ranks), starts.shape[1]
    # For the interval at hand on each level: its left end, the state there, its z and its halves'.
    lefts, halved = np.full(rows, -1.0), np.full(rows, -1.0)
    x, z, halves = np.empty((rows, d)), np.empty((rows, 2 * d + 1)), np.empty((rows, 2 * d))
    total = np.empty(2 * d)
    for q in range(len(times)):
        time = abs(times[q])
        top = max(level_of(time), bottom)
        stop = min(level_of(last_width(time, widest, width_of(bottom))), top)
        level = stop
        while level < top and lefts[level - bottom] != _left(time, level):
            level += 1
        row, left = level - bottom, _left(time, level)
        if lefts[row] != left:
            lefts[row] = left
            _draw(key, left, z, row, 0, ranks[row])
            for i in range(d):
                x[row, i] = starts[row + 1 if left else 0, i]
        while level > stop:
            middle, rank = left + width_of(level - 1), ranks[row - 1]
            if halved[row] != left:
                halved[row] = left
                _draw(key, middle, z, row, ranks[row], 2 * rank)
                for i in range(2 * rank):
                    total[i] = 0.0
                _add_product(z, row, 2 * rank, splits, row, total, 2 * rank)
                for i in range(2 * rank):
                    halves[row, i] = total[i]
            later = time >= middle
            for i in range(d):
                total[i] = 0.0 if later else x[row, i]
            if later:
                _add_product(x, row, d, transitions, row - 1, total, d)
                _add_product(halves, row, rank, roots, row - 1, total, d)
                left = middle
            for i in range(d):
                x[row - 1, i] = total[i]
            for j in range(rank):
                z[row - 1, j] = halves[row, rank + j if later else j]
            level, row = level - 1, row - 1
            lefts[row] = left
        share = (time - left) * width_of(-level)
        for i in range(d):
            total[i] = 0.0
        if share:  # a straight line within the leaf
            _add_product(x, row, d, transitions, row, total, d)
            _add_product(z, row, ranks[row], roots, row, total, d)
        for i in range(d):
            total[i] = x[row, i] + share * (total[i] - x[row, i])
            if not len(loadings):
                values[q, i] = total[i]
        for v in range(len(loadings)):
            value = 0.0
            for i in range(d):
                value += loadings[v, i] * total[i]
            values[q, v] = value


@kernel(inline=True)
def _left(time: float, level: int) -> float:
    return np.floor(time * width_of(-level)) * width_of(level)
