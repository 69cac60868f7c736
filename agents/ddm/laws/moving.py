"""Boundaries that move, through one solve of the integral equation for each start and noise."""

import math
from functools import cached_property, reduce

import numpy as np

from ..passage.curves import Boundary
from ..passage.law import Passage, passage
from .base import DRIFT, DRIFT_SD, DRIFT_SIGN, DURATION, START, TIME, Diffusion, by_kind, distinct
from .quadrature import Nodes


class Moving(Diffusion):
    """Evidence against `boundary`'s curve, times each trial's gain.

    A trial whose noise is twice the boundary's has the gain ½.
    """

    def __init__(self, table: np.ndarray, boundary: Boundary, gains: np.ndarray) -> None:
        curve = boundary.curve
        if curve.jump < math.inf:
            raise ValueError(
                f"The boundary jumps at t = {curve.jump * boundary.duration:g}, so the "
                "model has no density. Make it continuous, or use only sample and paths."
            )
        starts = abs(table[START])  # the two signs mirror each other, and share a solve
        first, self.kind = distinct([starts, gains])
        self.passages: list[Passage] = [
            passage(curve.scaled(gains[k]), _rounded(boundary.origin), _rounded(starts[k]))
            for k in first
        ]
        self.closing = np.array([each.closing for each in self.passages])[self.kind]
        super().__init__(table, np.where(self.closing == 0, 0.0, math.inf))

    def flux(
        self, points: np.ndarray, side: np.ndarray, trial: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        t, nearer = points[TIME], (points[START] > 0).astype(np.int64)
        if len(self.passages) == 1:
            flux, moved = self.passages[0].flux(t, nearer)
        else:
            flux, moved = np.empty((2, len(t)))
            for kind, at in by_kind(self.kind[trial], len(t) // max(len(trial), 1)):
                flux[at], moved[at] = self.passages[kind].flux(t[at], nearer[at])
        return flux, moved * (2 * nearer - 1)

    @cached_property
    def edges(self) -> np.ndarray:
        running = [each for each in self.passages if each.closing > 0]
        if not running:
            return np.array([0.0, 1.0])
        return reduce(_finer, (each.gauss_edges(self.fastest) for each in running))

    def nodes(self, low: np.ndarray, high: np.ndarray, trial: np.ndarray) -> Nodes:
        closing = self.closing[trial] * self.table[DURATION][trial]
        return super().nodes(low, np.minimum(high, closing), trial)

    def sudden_ends(
        self, low: np.ndarray, high: np.ndarray, side: np.ndarray, trial: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        at_once = super().sudden_ends(low, high, side, trial)
        drops = [0 < each.closing == each.solved for each in self.passages]
        if not any(drops):
            return at_once
        time = self.closing[trial] * self.table[DURATION, trial]
        mass = np.zeros(len(trial)) if at_once is None else at_once[1]
        forced = np.array(drops)[self.kind[trial]] & (low < time) & (time <= high)
        if forced.any():
            asked, which = np.unique(2 * trial[forced] + side[forced], return_inverse=True)
            mass[forced] = self._forced(asked % 2, asked // 2)[which]
        return time, mass

    def _forced(self, side: np.ndarray, trial: np.ndarray) -> np.ndarray:
        """The mass on `side` of zero at closing: that of free paths, less those that had ended."""
        from scipy.special import ndtr

        duration, start, drift, spread = self.table[[DURATION, START, DRIFT, DRIFT_SD]][:, trial]
        low, closing, sign = np.zeros(len(trial)), self.closing[trial], 2 * side - 1

        def on_side(t: np.ndarray, moved: np.ndarray, row: np.ndarray) -> np.ndarray:
            doubt = spread[row] ** 2 / (1 + spread[row] ** 2 * t)
            rest = np.maximum(closing[row] - t, 1e-300)
            mean = start[row] + moved + (drift[row] + doubt * (moved - drift[row] * t)) * rest
            return ndtr(sign[row] * mean / np.sqrt(rest + doubt * rest**2))

        mass, running = on_side(low, low, np.arange(len(trial))), np.ones(len(trial))
        row, times, weights = self.nodes(low, closing * duration, trial)
        t = times / duration[row, None]
        heights = np.empty(t.size)
        for kind, at in by_kind(self.kind[trial[row]], t.shape[1]):
            heights[at] = self.passages[kind].curve(self.passages[kind].origin + t.ravel()[at])
        for ended in (0, 1):
            masses = weights * np.exp(self.log_density(times, np.full(len(row), ended), trial[row]))
            moved = (2 * ended - 1) * heights.reshape(t.shape) - start[row, None]
            crossing = (masses * on_side(t, moved, row[:, None])).sum(axis=1)
            mass -= np.bincount(row, crossing, len(trial))
            running -= np.bincount(row, masses.sum(axis=1), len(trial))
        if self.table[DRIFT_SIGN].any():
            if running.max() > 1e-5:
                raise ValueError(
                    "drift_sign cannot be combined with a boundary that drops to zero."
                )
            return np.zeros(len(trial))
        # Less than this is the error of the integrals, and would swamp the mass of a rare choice.
        return np.where(running > 1e-8, np.maximum(mass, 0), 0)


def _rounded(value: float) -> float:
    """Without its last digits, so that a change of units alone finds the same solve again."""
    return float(f"{value:.13g}")


def _finer(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Edges whose steps are everywhere about as short as the shorter of two sets'."""
    both = np.union1d(first, second)
    steps = [np.diff(np.interp(both, edges, np.arange(len(edges)))) for edges in (first, second)]
    count = np.append(0, np.cumsum(np.maximum(*steps)))
    inner = np.linspace(1, count[-1], max(math.ceil(count[-1] - 1e-6), 2))
    return np.append(0, np.interp(inner, count, both))
