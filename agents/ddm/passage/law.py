"""The law of first passage through a curve, at any drift, in natural units."""

import math
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from beliefsim.simulator.kernels import kernel

from .curves import DECAY, HIGH, LOW, Curve, curve_at, height_and_slope, locate
from .volterra import MOST_PANELS, panel_value, solve

BOTH_SIDES = np.array([0, 1])

_NODES, _WEIGHTS = leggauss(8)
_FEW_NODES, _FEW_WEIGHTS = leggauss(3)
_MOST_EDGES = 200_000


class Spread(NamedTuple):
    """How a trial's drift varies: by a normal deviate, and then by a chance of changing sign."""

    deviation: float = 0.0
    flip: float = 0.0

    def signs(self) -> list[tuple[int, float]]:
        """The signs that a drift can take on, with their chances."""
        return [(sign, p) for sign, p in ((1, 1 - self.flip), (-1, self.flip)) if p]


class Passage:
    """When and where evidence from `start` meets ±`curve`, read from its time `origin` on.

    Side 1 is the upper one. Paths still running at the time `closing` stop there; it is 0 for a
    start on or outside the curve.
    """

    def __init__(self, curve: Curve, origin: float, start: float) -> None:
        self.curve, self.origin, self.start = curve, origin, start
        self.horizon = curve.horizon - origin
        self.closing = self.horizon if curve.closes else math.inf
        if abs(start) >= curve_at(curve.cells, origin)[0]:
            self.closing = self.horizon = 0.0
        self.panels = solve(curve.cells, origin, start, self.horizon, curve.roughness)
        if len(self.panels) == MOST_PANELS:
            raise ValueError(
                "The boundary has too many kinks or turns for its density to be computed. "
                "Give a formula, or fewer points to interpolate."
            )
        self.solved = self.panels[-1, HIGH] if len(self.panels) else 0.0

    def flux(self, t: Any, side: Any) -> tuple[np.ndarray, np.ndarray]:
        """The logarithm of q(t) / t, and how far the evidence has moved if it stops there."""
        shape = np.broadcast(t, side).shape
        where = self.curve.cells, self.origin, self.start, self.panels
        points = np.full(shape, t, dtype=float).ravel(), np.full(shape, side).ravel()
        flux, moved = _flux(*where, self.closing, *points)
        return flux.reshape(shape), moved.reshape(shape)

    def log_density(self, t: Any, side: Any, drift: Any, spread: Spread) -> np.ndarray:
        """The log-density of stopping at `t` on `side`. The first three arguments broadcast."""
        flux, moved = self.flux(t, side)
        t = np.minimum(np.maximum(t, 1e-100), 1e100)
        variance = t + (spread.deviation * t) ** 2
        with np.errstate(over="ignore"):
            free = [
                math.log(chance) - (moved - sign * drift * t) ** 2 / (2 * variance)
                for sign, chance in spread.signs()
            ]
        return flux - np.log(2 * math.pi * variance) / 2 + reduce(np.logaddexp, free)

    def edges(self, drift: Any, spread: Spread) -> np.ndarray:
        """Times that cover all the density, with it smooth between them at each drift."""
        fastest = float(np.max(np.abs(drift), initial=0)) + 9 * spread.deviation
        where = self.curve.cells, self.origin, self.start, self.panels
        edges = _edges(*where, self.horizon, fastest)
        if len(edges) == _MOST_EDGES:
            raise ValueError(
                "The noise is too small beside the drift and the boundary: "
                "drift × boundary / noise² must be below about 10⁹."
            )
        return edges

    def masses(
        self, low: np.ndarray, high: np.ndarray, drift: Any, spread: Spread
    ) -> tuple[np.ndarray, np.ndarray]:
        """Quadrature: the times (interval, node, 1), and their masses (interval, node, side)."""
        half = (high - low)[:, None, None] / 2
        times = low[:, None, None] + half * (_NODES[:, None] + 1)
        density = np.exp(self.log_density(times, BOTH_SIDES, drift, spread))
        return times, density * (half * _WEIGHTS[:, None])

    def law(
        self, edges: np.ndarray, drifts: np.ndarray, spread: Spread
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`masses` between `edges` for each drift, and those left at `closing` (drift, side)."""
        times, masses = self.masses(edges[:-1], edges[1:], drifts[:, None, None, None], spread)
        left = np.zeros((len(drifts), 2))
        if self.closing == 0:
            left[:, int(self.start > 0)] = 1
        elif self.closing == self.solved:
            for sign, chance in spread.signs():
                left[:, 1] += chance * self._closing_above(edges, sign * drifts, spread.deviation)
            left[:, 0] = 1 - masses.sum(axis=(1, 2, 3)) - left[:, 1]
            left = np.maximum(left, 0)
        total = masses.sum(axis=(1, 2, 3)) + left.sum(axis=1)
        if not np.all(abs(total - 1) < 1e-4):
            raise ValueError(
                "The boundary changes too sharply, beside the noise, for its density to be "
                "computed. Give a smoother function."
            )
        return times, masses, left

    def _closing_above(self, edges: np.ndarray, drifts: np.ndarray, deviation: float) -> np.ndarray:
        """The mass above zero at `closing`: that of free paths, less those that had stopped."""
        from scipy.special import ndtr

        def above(t: Any, moved: Any, drift: np.ndarray) -> np.ndarray:
            doubt = deviation**2 / (1 + deviation**2 * t)
            rest = np.maximum(self.closing - t, 1e-300)
            mean = self.start + moved + (drift + doubt * (moved - drift * t)) * rest
            return ndtr(mean / np.sqrt(rest + doubt * rest**2))

        drift = drifts[:, None, None, None]
        times, masses = self.masses(edges[:-1], edges[1:], drift, Spread(deviation))
        stopped = masses * above(times, self.flux(times, BOTH_SIDES)[1], drift)
        return above(0.0, 0.0, drifts) - stopped.sum(axis=(1, 2, 3))


# A fit varies the drift and the delay far more often than the shape of the boundary.
passage = lru_cache(maxsize=16)(Passage)


@kernel
def _decay(cells: np.ndarray, origin: float, t: float, end: float) -> float:
    """The integral of DECAY / b² from `t` to `end`."""
    total, cell = 0.0, locate(cells, origin + t)
    while t < end:
        b, slope = height_and_slope(cells, cell, origin + t)
        if cell == len(cells) - 1:
            return total + DECAY * (end - t) / (b * b)
        edge = cells[cell, HIGH] - origin
        until = min(end, edge, t + max(0.2 * b / (abs(slope) + 1e-300), 1e-9 * t))
        half = (until - t) / 2
        for j in range(len(_FEW_NODES)):
            b = height_and_slope(cells, cell, origin + t + half * (_FEW_NODES[j] + 1))[0]
            total += DECAY * half * _FEW_WEIGHTS[j] / (b * b)
        t, cell = until, cell + (until == edge)
    return total


@kernel(inline=True)
def _exponent(t: float, b: float, slope: float, start: float) -> float:
    """In the far tail, q is (t / b)^1.5 times the exponential of this less the decay."""
    return (b - start) ** 2 / (2 * t) - min(max(b * slope, -2.0), 2.0) / 2


@kernel
def _flux(
    cells: np.ndarray,
    origin: float,
    start: float,
    panels: np.ndarray,
    closing: float,
    times: np.ndarray,
    sides: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    flux, moved = np.empty(len(times)), np.empty(len(times))
    cell = panel = 0
    last, last_slope = curve_at(cells, origin + (panels[-1, HIGH] if len(panels) else 0.0))
    for i in range(len(times)):
        t, sign = min(times[i], 1e100), 2 * sides[i] - 1
        if not 1e-100 < t < closing:
            flux[i], moved[i] = -math.inf, 0.0
            continue
        # Times often come in order, and then no search is needed.
        if not cells[cell, LOW] <= origin + t < cells[cell, HIGH]:
            cell = locate(cells, origin + t)
        if not panels[panel, LOW] <= t < panels[panel, HIGH]:
            panel = locate(panels, t)
        b, slope = height_and_slope(cells, cell, origin + t)
        end = min(t, panels[panel, HIGH])
        q = max(panel_value(panels, panel, sides[i], end), 1e-20 * b)
        moved[i] = sign * b - start
        if t == end:
            flux[i] = math.log(q / t)
            continue
        # The far tail follows the slowest mode, from where the panels end.
        growth = t * last / (end * b)
        flux[i] = (
            math.log(q / t * growth * math.sqrt(growth))
            + _exponent(t, b, slope, sign * start)
            - _exponent(end, last, last_slope, sign * start)
            - (DECAY * (t - end) / b**2 if len(cells) == 1 else _decay(cells, origin, end, t))
        )
    return flux, moved


@kernel
def _edges(
    cells: np.ndarray,
    origin: float,
    start: float,
    panels: np.ndarray,
    horizon: float,
    fastest: float,
) -> np.ndarray:
    edges = np.empty(_MOST_EDGES)
    edges[0] = 0.0
    count, decay = 1, 0.0
    gap = curve_at(cells, origin)[0] - abs(start)
    t = min(gap * gap / 400, gap / (4 * fastest + 1e-300), horizon)
    if len(panels):
        t = min(t, panels[0, HIGH] / 16)
    while edges[count - 1] < horizon and decay < 24 and count < _MOST_EDGES:
        edges[count] = t
        count += 1
        b, slope = curve_at(cells, origin + t)
        step, root = t / 2, math.sqrt(t)
        for distance in (b - start, b + start):
            # Steps are short in standard deviations of free evidence, unless none is near yet.
            spare = (distance - fastest * t) / root - 8
            near = 1.5 * root / (abs(slope - distance / t) + 1e-300)
            step = min(step, max(near, spare * root / (2 * (abs(slope) + fastest + distance / t))))
        end = panels[locate(panels, t), HIGH]
        if t >= end:
            step = min(step, 1.5 * b * b, max(0.3 * b / (abs(slope) + 1e-300), 1e-9 * t))
            decay += DECAY * step / (b * b)
            end = horizon
        t = min(t + step, end)
    return edges[:count].copy()
