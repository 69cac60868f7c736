"""The law of first passage through a curve, at any drift, in natural units."""

import math
from functools import lru_cache

import numpy as np
from numpy.polynomial.legendre import leggauss

from beliefsim.simulator.kernels import kernel, log

from .curves import DECAY, HIGH, LOW, Curve, curve_at, height_and_slope, locate
from .volterra import MOST_PANELS, panel_value, solve

MOST_EDGES = 200_000

_FEW_NODES, _FEW_WEIGHTS = leggauss(3)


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

    def flux(self, t: np.ndarray, side: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logarithm of q(t) / t, and how far the evidence has moved if it stops there."""
        if t.shape != side.shape:
            shape = np.broadcast(t, side).shape
            t, side = np.full(shape, t), np.full(shape, side)
        where = self.curve.cells, self.origin, self.start, self.panels
        flux, moved = _flux(*where, self.closing, t.ravel(), side.ravel())
        return flux.reshape(t.shape), moved.reshape(t.shape)

    def edges(self, fastest: float) -> np.ndarray:
        """Times that cover all the density, with it nearly a parabola between them.

        That holds at every drift up to `fastest`.
        """
        where = self.curve.cells, self.origin, self.start, self.panels
        return checked_edges(_edges(*where, self.horizon, fastest))

    def gauss_edges(self, fastest: float) -> np.ndarray:
        """The same with fewer times, between which Gauss's rule can integrate the density."""
        where = self.curve.cells, self.origin, self.start, self.panels
        return checked_edges(_gauss_edges(*where, self.horizon, fastest))


# A fit varies the drift and the delay far more often than the shape of the boundary.
passage = lru_cache(maxsize=128)(Passage)


def checked_edges(edges: np.ndarray) -> np.ndarray:
    if len(edges) == MOST_EDGES:
        raise ValueError(
            "The noise is too small beside the drift and the boundary: "
            "drift × boundary / noise² must be below about 10⁹."
        )
    return edges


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
    flux, moved, ratio = np.zeros(len(times)), np.empty(len(times)), np.ones(len(times))
    cell = panel = period = 0
    last, last_slope = curve_at(cells, origin + (panels[-1, HIGH] if len(panels) else 0.0))
    for i in range(len(times)):
        # An integral asks about the same times again for each drift.
        if times[i] == times[0] and sides[i] == sides[0]:
            period = i
        if period and times[i] == times[i - period] and sides[i] == sides[i - period]:
            flux[i], moved[i], ratio[i] = flux[i - period], moved[i - period], ratio[i - period]
            continue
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
            ratio[i] = q / t
            continue
        # The far tail follows the slowest mode, from where the panels end.
        growth = t * last / (end * b)
        flux[i] = (
            math.log(q / t * growth * math.sqrt(growth))
            + _exponent(t, b, slope, sign * start)
            - _exponent(end, last, last_slope, sign * start)
            - (DECAY * (t - end) / b**2 if len(cells) == 1 else _decay(cells, origin, end, t))
        )
    for i in range(len(times)):  # apart, so that it vectorises
        flux[i] += log(ratio[i])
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
    edges = np.empty(MOST_EDGES)
    edges[0] = 0.0
    count, decay = 1, 0.0
    gap = curve_at(cells, origin)[0] - abs(start)
    t = min(gap * gap / 400, gap / (4 * fastest + 1e-300), horizon)
    if len(panels):
        t = min(t, panels[0, HIGH] / 16)
    while edges[count - 1] < horizon and decay < 24 and count < MOST_EDGES:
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


@kernel(inline=True)
def gauss_step(t: float, speed: float) -> float:
    """A step that at most doubles the time, and spans a few widths of a peak at this speed."""
    return t / math.sqrt(1 + speed * speed * t / 6)


@kernel
def _gauss_edges(
    cells: np.ndarray,
    origin: float,
    start: float,
    panels: np.ndarray,
    horizon: float,
    fastest: float,
) -> np.ndarray:
    edges = np.empty(MOST_EDGES)
    edges[0], count, decay = 0.0, 1, 0.0
    b, slope = curve_at(cells, origin)
    gap = b - abs(start)
    t = min(gap * gap / (70 + 2 * (fastest + abs(slope)) * gap), panels[0, HIGH] / 1.75)
    while edges[count - 1] < horizon and decay < 24 and count < MOST_EDGES:
        edges[count] = t
        count += 1
        b, slope = curve_at(cells, origin + t)
        # A drift that is any faster has ended its trials by now.
        step = gauss_step(t, min(fastest, (b + abs(start)) / t) + abs(slope))
        # While even the fastest evidence is far from the boundary, nothing needs resolving.
        spare = b - abs(start) - fastest * t - 10 * math.sqrt(t)
        step = max(step, min(t, spare / (abs(slope) + fastest + b / t)))
        panel = locate(panels, t)
        low, high = panels[panel, LOW], panels[panel, HIGH]
        if t < high:  # no further than to the same place in the next panel
            following = min(panel + 1, len(panels) - 1)
            width = panels[following, HIGH] - panels[following, LOW]
            step = min(step, high - t + (t - low) / (high - low) * width)
        else:
            step = min(step, 3 * b * b, max(0.6 * b / (abs(slope) + 1e-300), 1e-9 * t))
            decay += DECAY * step / (b * b)
        t = min(t + step, horizon)
    return edges[:count].copy()
