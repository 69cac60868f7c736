"""The path of a diffusion or a Matérn component, as a virtual tree of midpoint bridges.

The root is the interval from 0 to `SPAN`. An interval of width 2ᵏ is on level k, and the draw at
its midpoint is keyed by the midpoint's time. See docs/methods/processes.md.

Kernels work on `LANES` intervals at once, in one flat array with a stretch for each quantity: the
fixed offsets let their loops vectorise. `axes` is range(dimension) as a tuple, whose length is
known when they are compiled.
"""

import math
from functools import lru_cache

import numpy as np

from beliefsim.simulator.kernels import (
    Word,
    bits,
    fma,
    from_bits,
    in_parts,
    kernel,
    philox,
    squared_radius,
    turned,
)

from ..linear.components import Component
from ..linear.statespace import StateSpace
from ..linear.transitions import MARKOV, MATERN_32, markov_step
from .intervals import (
    BOTTOM,
    SCALE_DEPTH,
    SPAN,
    THREAD_WORTH,
    TOP,
    check_time,
    last_width,
    leaf_width,
    level_of,
    width_of,
)

LANES = 256
_TIME, _VALUE, _NODE = 0, LANES, 2 * LANES
_LEFT, _RIGHT, _MIDDLE, _DRAW = (LANES * k for k in (3, 6, 9, 12))
_WORK = 16 * LANES

_MOST_NODES = 2**18  # a window's table of nodes should stay in the processor's cache
_ONE = Word(1)

Axes = tuple[int, ...]


class Tree:
    """One path of a component that has shocks."""

    def __init__(self, component: Component, rng: np.random.Generator) -> None:
        d = component.dimension
        self.axes = tuple(range(d))
        self.key = Word(rng.bit_generator.random_raw())
        weights, A, noise = _bridges(component.kind, component.rate)
        size = math.sqrt(component.noise)
        start = _root(component.initial)

        scale = 1 / component.rate if component.rate else math.inf
        level = math.floor(math.log2(min(scale, 1 if d == 1 else SPAN))) - SCALE_DEPTH
        self.widest = 2.0 ** max(level, BOTTOM)
        # A smooth path is as good as straight within its widest leaf, even near time 0.
        self.narrowest = 2.0**BOTTOM if d == 1 else self.widest

        at_start, at_end = rng.standard_normal((2, d))
        origin = start.dot(at_start)
        # A row for each level: the weights of its bridge, then the state at 0 and at its width.
        self.levels = np.empty((len(weights), 3 * d * d + 2 * d))
        self.levels[:, : 3 * d * d] = weights
        self.levels[:, 2 * d * d : 3 * d * d] *= size
        self.levels[:, -2 * d : -d] = origin
        self.levels[-1, -d:] = A.dot(origin) + (size * noise).dot(at_end)
        work = np.empty(_WORK)
        _walk(self.levels, self.axes, self.key, 0.0, TOP, BOTTOM, work)
        self.levels[::-1, -d:] = work[_RIGHT:].reshape(-1, LANES)[:d, : len(weights)].T
        self._constants = self.levels, self.axes, self.key, self.widest, self.narrowest
        self._value = _value.native

    def at_one(self, time: float) -> float:
        return self._value(*self._constants, time)

    def coordinates(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        return np.column_stack([self.at(times, threads, axis) for axis in self.axes])

    def at(self, times: np.ndarray, threads: int = 1, axis: int = 0) -> np.ndarray:
        values = np.empty(len(times))
        if len(times):
            window = _window(*self._constants, times)
            in_parts(
                lambda lo, hi: _descend(
                    *self._constants, *window, axis, times[lo:hi], values[lo:hi]
                ),
                len(times),
                threads if len(times) > THREAD_WORTH else 1,
            )
        return values


def _root(covariance: np.ndarray) -> np.ndarray:
    """The Cholesky factor of a covariance that is positive definite, or zero."""
    if len(covariance) == 1 or not covariance.any():
        return np.sqrt(covariance)
    return np.linalg.cholesky(covariance)


@lru_cache(maxsize=256)
def _bridges(kind: int, rate: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For a `noise` of 1: each level's weights on its ends and draw; the root's A and √Q."""
    widths = 2.0 ** np.arange(BOTTOM - 1, TOP + 1)
    if kind == MARKOV:
        A, Q = np.transpose([markov_step(rate, 1.0, width) for width in widths])[:, :, None, None]
    else:
        unit = Component.matern(1.5 if kind == MATERN_32 else 2.5, 1, rate)
        shortest = 2.0 ** -(SCALE_DEPTH + 4) / rate  # below any leaf
        A, Q = StateSpace([unit]).transition(0, np.maximum(widths, shortest))
    half_A, half_Q = A[:-1], Q[:-1]
    cross = half_A @ half_Q
    whole = cross @ half_A.mT + half_Q
    sd = np.sqrt(whole.diagonal(axis1=1, axis2=2))[:, :, None]
    right = (np.linalg.solve(whole / sd / sd.mT, cross / sd) / sd).mT
    left = half_A - right @ half_A @ half_A
    noise = np.linalg.cholesky(half_Q - right @ cross)
    weights = np.stack([left, right, noise], axis=1).reshape(len(left), -1)
    return weights, A[-1], np.linalg.cholesky(Q[-1])


@kernel(inline=True)
def _midpoint(time: float, level: int) -> float:
    return (np.floor(time * width_of(-level)) + 0.5) * width_of(level)


@kernel
def _draw(axes: Axes, key: Word, count: int, work: np.ndarray) -> None:
    """Standard normal draws for the nodes in the first `count` lanes.

    This is `normal_pair` in three short loops, which the processor overlaps better than one.
    """
    for pair in range((len(axes) + 1) // 2):
        draws = work[_DRAW + 2 * pair * LANES :]
        for i in range(count):
            draws[LANES + i] = from_bits(philox(key, bits(work[_NODE + i]), Word(pair))[0])
        for i in range(count):
            draws[i] = squared_radius(bits(draws[LANES + i]))
        for i in range(count):
            draws[i], draws[LANES + i] = turned(draws[i], bits(draws[LANES + i]))


@kernel(inline=True)
def _bridge(levels: np.ndarray, axes: Axes, level: int, work: np.ndarray, lo: int, hi: int) -> None:
    """The states at the midpoints of lanes lo to hi, from their two ends and their draws."""
    d, row = len(axes), Word(level - BOTTOM)
    for r in range(d):
        for c in range(d):
            left, right = levels[row, r * d + c], levels[row, (d + r) * d + c]
            noise, to, of = levels[row, (2 * d + r) * d + c], _MIDDLE + r * LANES, c * LANES
            for i in range(lo, hi):
                total = fma(noise, work[Word(_DRAW + of + i)], work[Word(to + i)] if c else 0.0)
                total = fma(left, work[Word(_LEFT + of + i)], total)
                work[Word(to + i)] = fma(right, work[Word(_RIGHT + of + i)], total)


@kernel(inline=True)
def _within(
    levels: np.ndarray, axes: Axes, level: int, axis: int, work: np.ndarray, i: Word
) -> float:
    """A coordinate inside lane i's leaf. A rough path gets the variance that a line lacks."""
    place = work[Word(_TIME) + i] * width_of(-level)
    u, left = place - np.floor(place), work[Word(_LEFT + axis * LANES) + i]
    value = fma(u, work[Word(_RIGHT + axis * LANES) + i] - left, left)
    sd = 2 * math.sqrt(u * (1 - u)) * levels[Word(level - BOTTOM), 2] if len(axes) == 1 else 0.0
    return fma(sd, work[Word(_DRAW) + i], value)


@kernel
def _walk(
    levels: np.ndarray, axes: Axes, key: Word, time: float, top: int, stop: int, work: np.ndarray
) -> None:
    """Follow one time down from [0, 2^top], leaving its interval on level top − i in lane i."""
    d, depth = len(axes), top - stop
    padded = (depth + 8) // 8 * 8  # whole vectors are quicker than a scalar tail
    for i in range(padded):
        work[_NODE + i] = _midpoint(time, top - i)
    _draw(axes, key, padded, work)
    for r in range(d):
        work[_LEFT + r * LANES] = levels[top - BOTTOM, 3 * d * d + r]
        work[_RIGHT + r * LANES] = levels[top - BOTTOM, 3 * d * d + d + r]
    for i in range(depth):
        _bridge(levels, axes, top - i, work, i, i + 1)
        later = time >= work[_NODE + i]
        for r in range(d):
            at = r * LANES + i
            work[_LEFT + at + 1] = work[(_MIDDLE if later else _LEFT) + at]
            work[_RIGHT + at + 1] = work[(_RIGHT if later else _MIDDLE) + at]


@kernel
def _value(
    levels: np.ndarray, axes: Axes, key: Word, widest: float, narrowest: float, time: float
) -> float:
    check_time(time)
    time = abs(time)
    stop = level_of(last_width(time, widest, narrowest))
    top = max(level_of(time) + 1, stop)
    work = np.empty(_WORK)
    _walk(levels, axes, key, time, top, stop, work)
    work[_TIME + top - stop] = time
    return _within(levels, axes, stop, 0, work, Word(top - stop))


@kernel
def _window(
    levels: np.ndarray, axes: Axes, key: Word, widest: float, narrowest: float, times: np.ndarray
) -> tuple[np.ndarray, int, int]:
    """The states at evenly spaced nodes that span `times`, their level, and the first's number."""
    d = len(axes)
    # The bits of times from zero up are ordered as the times are, and negative ones come last.
    least, greatest, stop = bits(SPAN), Word(0), TOP
    for i in range(len(times)):
        time = times[i] + 0.0
        least, greatest = min(least, bits(time)), max(greatest, bits(time))
        stop = min(stop, level_of(last_width(time, widest, narrowest)))
    early, late = from_bits(least), from_bits(greatest)
    check_time(late)
    most = min(len(times), _MOST_NODES)
    stop = max(stop, level_of(leaf_width(late, widest, narrowest)))
    while stop < TOP and late - early > most * width_of(stop):
        stop += 1
    level = top = max(level_of(late) + 1, stop)
    while level > stop and _midpoint(early, level - 1) == _midpoint(late, level - 1):
        level -= 1

    work = np.empty(_WORK)
    _walk(levels, axes, key, early, top, level, work)
    size = int((late - early) * width_of(-stop)) + 6
    nodes, finer = np.empty((size, d)), np.empty((size, d))
    for r in range(d):
        nodes[0, r] = work[_LEFT + r * LANES + top - level]
        nodes[1, r] = work[_RIGHT + r * LANES + top - level]
    first = int(early * width_of(-level))
    while level > stop:
        skip = int(early * width_of(-level)) - first
        first += skip
        intervals = int(late * width_of(-level)) - first + 1
        for start in range(0, intervals, LANES):
            count = min(LANES, intervals - start)
            ends, halves = nodes[skip + start :], finer[2 * start :]
            for i in range(count):
                work[_NODE + i] = (first + start + i + 0.5) * width_of(level)
                for r in range(d):
                    work[_LEFT + r * LANES + i] = ends[i, r]
                    work[_RIGHT + r * LANES + i] = ends[i + 1, r]
            _draw(axes, key, count, work)
            _bridge(levels, axes, level, work, 0, count)
            for i in range(count):
                for r in range(d):
                    halves[2 * i, r] = work[_LEFT + r * LANES + i]
                    halves[2 * i + 1, r] = work[_MIDDLE + r * LANES + i]
                    halves[2 * i + 2, r] = work[_RIGHT + r * LANES + i]
        nodes, finer, first, level = finer, nodes, 2 * first, level - 1
    return nodes, level, first


@kernel
def _descend(
    levels: np.ndarray,
    axes: Axes,
    key: Word,
    widest: float,
    narrowest: float,
    nodes: np.ndarray,
    top: int,
    first: int,
    axis: int,
    times: np.ndarray,
    values: np.ndarray,
) -> None:
    """Take each time from its interval among the window's `nodes` down to its leaf."""
    work, order = np.zeros(_WORK), np.empty(LANES, np.int64)
    stops, ends = np.empty(LANES, np.int64), np.empty(TOP - BOTTOM + 2, np.int64)
    for start in range(0, len(times), LANES):
        batch = times[start : start + LANES]
        count, lowest = len(batch), top
        for i in range(count):
            stops[i] = min(level_of(last_width(abs(batch[i]), widest, narrowest)), top)
            lowest = min(lowest, stops[i])
        # A counting sort puts the deepest times first, so that each level works on a prefix.
        ends[: top - lowest + 2] = 0
        for i in range(count):
            ends[Word(stops[i] - lowest + 1)] += 1
        for k in range(top - lowest):
            ends[k + 1] += ends[k]
        for i in range(count):
            lane = Word(ends[Word(stops[i] - lowest)])
            ends[Word(stops[i] - lowest)] += 1
            order[lane], work[Word(_TIME) + lane] = i, abs(batch[i])
        for i in range(count):
            node = Word(int(work[_TIME + i] * width_of(-top)) - first)
            for r in range(len(axes)):
                work[_LEFT + r * LANES + i] = nodes[node, r]
                work[_RIGHT + r * LANES + i] = nodes[node + _ONE, r]
        for level in range(top, lowest - 1, -1):
            present, going = ends[level - lowest], ends[level - lowest - 1] if level > lowest else 0
            for i in range(present):
                work[_NODE + i] = _midpoint(work[_TIME + i], level)
            _draw(axes, key, (present + 7) // 8 * 8, work)
            for i in range(going, present):
                work[Word(_VALUE + i)] = _within(levels, axes, level, axis, work, Word(i))
            _bridge(levels, axes, level, work, 0, going)
            for r in range(len(axes)):
                for i in range(going):
                    at, later = r * LANES + i, work[_TIME + i] >= work[_NODE + i]
                    left, middle, right = work[_LEFT + at], work[_MIDDLE + at], work[_RIGHT + at]
                    work[_LEFT + at] = middle if later else left
                    work[_RIGHT + at] = right if later else middle
        for i in range(count):
            values[Word(start + order[i])] = work[_VALUE + i]
