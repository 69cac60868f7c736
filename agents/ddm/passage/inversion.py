"""Many trials on one boundary, drawn by inverting tables of the distribution function.

There is a table for each drift on a grid. A trial takes the nearest one towards zero, and
Girsanov's factor says whether to keep the draw, so the grid itself adds no error.
"""

import math
from typing import Self

import numpy as np

from beliefsim.simulator.kernels import Word, expm1, kernel, uniform_pair

from .law import Passage
from .walk import ONE

_BOTH_SIDES = np.array([0, 1])
_SPLIT = 24  # bins to each interval on which the density is smooth
_TILT = 0.25  # the largest logarithm of Girsanov's factor, so most draws are kept
_BLOCK = 256
# A bin's start, length, side, and distance moved at its start and over its length.
_START, _LENGTH, _SIDE, _MOVED, _GROWTH = range(5)
# For each drift and bin: the mass before it, and the relative slope of the density in it.
_BEFORE, _SLOPE = range(2)


class Tables:
    """The distribution of a passage at the drifts ±(`least` + k·`spacing`) that `indices` names."""

    def __init__(
        self, passage: Passage, edges: np.ndarray, least: float, spacing: float, indices: np.ndarray
    ) -> None:
        self.least, self.spacing, self.lowest = least, spacing, int(indices[0])
        self.drifts = np.where(
            indices < 0, (indices + 1) * spacing - least, indices * spacing + least
        )
        edges = np.interp(
            np.arange((len(edges) - 1) * _SPLIT + 1) / _SPLIT, range(len(edges)), edges
        )
        start, length, sides = edges[:-1], np.diff(edges), _BOTH_SIDES[:, None]
        gauss = start + length * (0.5 + np.array([-1, 1])[:, None, None] / math.sqrt(12))
        flux, moved = passage.flux(gauss, sides)
        growth = (moved[1] - moved[0]) * math.sqrt(3)
        columns = np.broadcast_arrays(start, length, sides, moved.mean(axis=0) - growth / 2, growth)
        self.bins = np.stack(columns, axis=-1).reshape(-1, len(columns))
        miss = moved - self.drifts[:, None, None, None] * gauss
        density = np.exp(flux - miss**2 / (2 * gauss)) / np.sqrt(gauss)
        total = density.sum(axis=1)
        slope = math.sqrt(3) * (density[:, 1] - density[:, 0]) / (total + 1e-300)
        cumulative = np.cumsum((total * length).reshape(len(indices), -1), axis=1)
        self.rows = np.zeros((len(indices), len(self.bins) + 1, 2))
        self.rows[:, 1:, _BEFORE] = cumulative / cumulative[:, -1:]
        self.rows[:, :-1, _SLOPE] = np.clip(slope, -1, 1).reshape(len(indices), -1)
        marks = np.arange(2048) / 2048
        guide = [np.searchsorted(row[1:, _BEFORE], marks, "right") for row in self.rows]
        self.guide = np.array(guide, dtype=np.int32)

    @classmethod
    def worth_making(cls, passage: Passage, drifts: np.ndarray, n: int) -> Self | None:
        """Tables for `n` trials at `drifts`, or None if the trials are too few to pay for them."""
        low, high = drifts.min(), drifts.max()
        if passage.closing == passage.solved:
            return None
        least = max(low, -high, 0.0)
        edges = passage.edges(float(max(-low, high)))
        spacing = _TILT / abs(passage.flux(edges[:, None], _BOTH_SIDES)[1]).max()
        first, last = _grid_index(low, least, spacing), _grid_index(high, least, spacing)
        if (last - first + 1) * len(edges) * _SPLIT > min(4 * n, 2e6):
            return None
        return cls(passage, edges, least, spacing, np.arange(first, last + 1))

    def draw(
        self,
        drifts: np.ndarray,
        key: Word,
        times: np.ndarray,
        sides: np.ndarray,
        start: int,
        stop: int,
    ) -> None:
        """Fill `times` and `sides` from `start` to `stop`. One drift serves for all."""
        tables = self.bins, self.rows, self.guide
        if len(drifts) == 1:
            _draw_alike(*tables, key, start, times[start:stop], sides[start:stop])
        else:
            grid = self.drifts, self.least, self.spacing, self.lowest
            _draw_each(*tables, *grid, drifts, key, start, stop, times, sides)


@kernel(inline=True)
def _grid_index(drift: float, least: float, spacing: float) -> int:
    steps = int((abs(drift) - least) / spacing)
    return -1 - steps if drift < 0 else steps


@kernel(inline=True)
def _invert(rows: np.ndarray, guide: np.ndarray, table: int, u: float) -> tuple[int, float]:
    """The bin that holds the quantile `u`, and how far along it."""
    j = guide[table, int(u * guide.shape[1])]
    while rows[table, j + 1, _BEFORE] <= u:
        j += 1
    before, slope = rows[table, j, _BEFORE], rows[table, j, _SLOPE]
    share = (u - before) / (rows[table, j + 1, _BEFORE] - before)
    return j, 2 * share / (1 - slope + math.sqrt((1 - slope) ** 2 + 4 * slope * share) + 1e-300)


@kernel
def _draw_alike(
    bins: np.ndarray,
    rows: np.ndarray,
    guide: np.ndarray,
    key: Word,
    first: int,
    times: np.ndarray,
    sides: np.ndarray,
) -> None:
    uniforms = np.empty(_BLOCK)
    for block in range(0, len(times), _BLOCK):
        for i in range(_BLOCK):  # apart, so that it vectorises
            uniforms[i] = uniform_pair(key, Word(first + block + i), Word(0))[0]
        for i in range(block, min(block + _BLOCK, len(times))):
            j, along = _invert(rows, guide, 0, uniforms[i - block])
            times[i], sides[i] = bins[j, _START] + along * bins[j, _LENGTH], int(bins[j, _SIDE])


@kernel
def _draw_each(
    bins: np.ndarray,
    rows: np.ndarray,
    guide: np.ndarray,
    grid: np.ndarray,
    least: float,
    spacing: float,
    lowest: int,
    drifts: np.ndarray,
    key: Word,
    start: int,
    stop: int,
    times: np.ndarray,
    sides: np.ndarray,
) -> None:
    for i in range(start, stop):
        table = _grid_index(drifts[i], least, spacing) - lowest
        extra, attempt = drifts[i] - grid[table], Word(0)
        while True:
            u, keep = uniform_pair(key, Word(i), attempt)
            j, along = _invert(rows, guide, table, u)
            t = bins[j, _START] + along * bins[j, _LENGTH]
            moved = bins[j, _MOVED] + along * bins[j, _GROWTH]
            tilt = extra * (moved - (grid[table] + extra / 2) * t) - abs(extra) / spacing * _TILT
            if keep < 1 + expm1(min(tilt, 0.0)):
                break
            attempt += ONE
        times[i], sides[i] = t, int(bins[j, _SIDE])
