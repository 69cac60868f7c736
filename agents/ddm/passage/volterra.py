"""The integral equation of first passage, solved by collocation on panels that adapt.

The unknown on each side is q(t): the density at zero drift, times t, over the density that free
evidence has at that boundary. It is smooth, and the same at every drift. The derivation is in
docs/methods/first-passage.md.
"""

import math

import numpy as np
from numpy.polynomial.legendre import leggauss

from beliefsim.simulator.kernels import expm1, fma, kernel

from .curves import DECAY, HIGH, LOW, STRETCH, TERMS, curve_at, height_and_slope, locate

# A panel's row holds its LOW and HIGH times, then the powers of q for the lower and upper side.
SIDES = 2
MOST_PANELS = 2500

_NODES, _WEIGHTS = leggauss(TERMS)
_NEAR_NODES, _NEAR_WEIGHTS = leggauss(8)
# What is known of a point of quadrature. A panel's nodes keep what comes before _LAG.
_TIME, _WEIGHT, _HEIGHT, _VALUES, _, _LAG, _RISE, _SAME, _OTHER = range(9)
# Each panel gives its nodes or starts a stretch, and a float can be tripled under 700 times.
_MOST_POINTS = (MOST_PANELS + 700) * TERMS


@kernel(inline=True)
def panel_value(panels: np.ndarray, panel: int, side: int, t: float) -> float:
    """q(t) on one side."""
    low, high = panels[panel, LOW], panels[panel, HIGH]
    x = (2 * t - low - high) / (high - low)
    total = 0.0
    for k in range(TERMS):
        total = fma(total, x, panels[panel, SIDES + (side + 1) * TERMS - 1 - k])
    return total


@kernel
def _quadrature(
    points: np.ndarray,
    t: float,
    finest: float,
    cells: np.ndarray,
    origin: float,
    panels: np.ndarray,
    nodes: np.ndarray,
    current: int,
) -> tuple[int, int]:
    """Fill `points` for an integral over the times before `t`.

    Returns how many lie in the `current` panel, which come first, and how many there are.
    """
    own_cell = cell = locate(cells, origin + t)
    b, slope = height_and_slope(cells, cell, origin + t)
    count = unsolved = 0
    for panel in range(current, -1, -1):
        nearest, furthest = max(t - panels[panel, HIGH], 0.0), t - panels[panel, LOW]
        if furthest <= 4 * nearest:
            for j in range(panel * TERMS, (panel + 1) * TERMS):
                for row in range(_LAG):
                    points[row, count] = nodes[j, row]
                lag = t - nodes[j, _TIME]
                points[_LAG, count], points[_RISE, count] = lag, b - nodes[j, _HEIGHT]
                count += 1
            continue
        # Close to t the kernel is smooth only in the root of the lag, and has several scales.
        near, end = math.sqrt(nearest), math.sqrt(furthest)
        while near < end:
            far = min(max(3 * near, finest), end)
            for j in range(len(_NEAR_NODES)):
                root = near + (far - near) * (_NEAR_NODES[j] + 1) / 2
                lag = root * root
                while cell > 0 and cells[cell, LOW] > origin + t - lag:
                    cell -= 1
                earlier, earlier_slope = height_and_slope(cells, cell, origin + (t - lag))
                # Over a short lag, the difference of two heights is mostly rounding error.
                short = cell == own_cell and lag * cells[cell, STRETCH] < 1e-4
                points[_RISE, count] = lag * (slope + earlier_slope) / 2 if short else b - earlier
                points[_TIME, count], points[_LAG, count] = t - lag, lag
                points[_WEIGHT, count] = _NEAR_WEIGHTS[j] * (far - near) * root
                points[_HEIGHT, count] = earlier
                if panel < current:
                    for side in range(2):
                        points[_VALUES + side, count] = panel_value(panels, panel, side, t - lag)
                count += 1
            near = far
        if panel == current:
            unsolved = count
    return unsolved, count


@kernel
def _couple(
    same: np.ndarray,
    other: np.ndarray,
    points: np.ndarray,
    t: float,
    b: float,
    slope: float,
    start: float,
) -> None:
    """How much passages at each point, on the same and the other side, lessen the upper q(t)."""
    speed = (b - start) / t
    for j in range(len(same)):
        s, lag = points[_TIME, j], points[_LAG, j]
        inverse = 1 / (s * lag)
        chord, precision = points[_RISE, j] * s * inverse, t * inverse
        scale = points[_WEIGHT, j] * lag * precision * math.sqrt(precision / (2 * math.pi))
        # How far the straight path from the start is from each boundary, without cancellation.
        below, above = lag * (speed - chord), (points[_HEIGHT, j] + start) + speed * s
        same[j] = scale * (1 + expm1(-below * below * precision / 2)) * (chord - slope)
        across = 2 * b * s * inverse - chord - slope
        other[j] = scale * (1 + expm1(-above * above * precision / 2)) * across


@kernel
def _solve_panel(
    cells: np.ndarray,
    origin: float,
    start: float,
    panels: np.ndarray,
    nodes: np.ndarray,
    current: int,
    points: np.ndarray,
) -> None:
    """Find the powers of the `current` panel, so that the equation holds at its nodes."""
    low, half = panels[current, LOW], (panels[current, HIGH] - panels[current, LOW]) / 2
    sides = 2 if start else 1  # from the centre, the two sides are alike
    size = sides * TERMS
    system = np.zeros((size, size + 1))
    same, other = points[_SAME], points[_OTHER]
    for i in range(TERMS):
        t = low + half * (_NODES[i] + 1)
        b, slope = curve_at(cells, origin + t)
        finest = max(min(0.4 * b, 3 * t / (abs(b - t * slope) + abs(start))), 1e-100)
        unsolved, count = _quadrature(points, t, finest, cells, origin, panels, nodes, current)
        for side in range(sides):
            row, own, opposite = side * TERMS + i, side * TERMS, (sides - 1 - side) * TERMS
            towards = start if side else -start
            _couple(same[:count], other[:count], points, t, b, slope, towards)
            known = b - towards - t * slope
            for j in range(unsolved, count):
                known -= (
                    same[j] * points[_VALUES + side, j] + other[j] * points[_VALUES + 1 - side, j]
                )
            system[row, size] = known
            power = 1.0
            for k in range(TERMS):
                direct, crossed = power, 0.0
                for j in range(unsolved):
                    direct, crossed = direct + same[j], crossed + other[j]
                    x = _NODES[i] - points[_LAG, j] * (1 / half)
                    same[j], other[j] = same[j] * x, other[j] * x
                system[row, own + k] += direct
                system[row, opposite + k] += crossed
                power *= _NODES[i]
    eliminate(system)
    for k in range(2 * TERMS):
        panels[current, SIDES + k] = system[k % size, size]


@kernel
def eliminate(system: np.ndarray) -> None:
    """Gaussian elimination with pivoting, which leaves the solution in the last column."""
    size = len(system)
    for k in range(size):
        pivot = k
        for i in range(k + 1, size):
            if abs(system[i, k]) > abs(system[pivot, k]):
                pivot = i
        scale = 1 / system[pivot, k]
        for j in range(k, size + 1):
            value = system[pivot, j] * scale
            system[pivot, j] = system[k, j]
            system[k, j] = value
        for i in range(k + 1, size):
            factor = system[i, k]
            for j in range(k, size + 1):
                system[i, j] -= factor * system[k, j]
    for k in range(size - 1, 0, -1):
        for i in range(k):
            system[i, size] -= system[i, k] * system[k, size]


@kernel
def solve(
    cells: np.ndarray, origin: float, start: float, horizon: float, roughness: float
) -> np.ndarray:
    """The panels of q, up to `horizon` or until almost every path has stopped.

    There are `MOST_PANELS` of them if it gave up.
    """
    panels = np.empty((MOST_PANELS, SIDES + 2 * TERMS))
    nodes = np.empty((MOST_PANELS * TERMS, _LAG))
    points = np.empty((_OTHER + 1, _MOST_POINTS))
    b, slope = curve_at(cells, origin)
    # From beside a boundary q is small throughout, and sinks into rounding error sooner.
    enough = max(3.0, 16 + math.log(1 - abs(start) / b))
    if len(cells) == 1:  # between fixed walls, the slowest mode is soon all that is left
        enough = min(enough, 6.0)
    count, t, width, decay = 0, 0.0, (b - abs(start)) ** 2 / 40, 0.0
    while decay < enough and t < horizon and count < MOST_PANELS:
        cell = locate(cells, origin + t)
        while cell < len(cells) and cells[cell, LOW] < origin + t + width:
            # Short cells mark a kink, which could hide between the nodes of a long panel.
            reach = max(4 * (cells[cell, HIGH] - cells[cell, LOW]), cells[cell, LOW] - origin - t)
            width = min(width, reach)
            cell += 1
        narrowest = 1e-6 * t / min(1 + t * abs(slope) / b, 100.0)
        width = max(width, narrowest)
        panels[count, LOW], panels[count, HIGH] = t, min(t + width, horizon)
        half = (panels[count, HIGH] - t) / 2
        _solve_panel(cells, origin, start, panels, nodes, count, points)
        b, slope = curve_at(cells, origin + t + half)
        excess = 0.0
        for first in range(SIDES, SIDES + 2 * TERMS, TERMS):
            powers = panels[count, first : first + TERMS]
            # The size of the last two terms of the Chebyshev series.
            error = (abs(powers[-1]) + 2 * abs(powers[-2])) / 2 ** (TERMS - 2)
            allowed = 1e-7 * abs(powers[0]) + roughness * (b + t * abs(slope))
            excess = max(excess, error / allowed)
        if excess > 1 and width > narrowest:
            width = half
            continue
        for i in range(TERMS):
            j, at = count * TERMS + i, t + half * (_NODES[i] + 1)
            nodes[j, _TIME], nodes[j, _WEIGHT] = at, half * _WEIGHTS[i]
            nodes[j, _HEIGHT] = curve_at(cells, origin + at)[0]
            for side in range(2):
                nodes[j, _VALUES + side] = panel_value(panels, count, side, at)
            decay += DECAY * nodes[j, _WEIGHT] / nodes[j, _HEIGHT] ** 2
        t = panels[count, HIGH]
        count += 1
        b, slope = curve_at(cells, origin + t)
        width *= min(4.0, 0.85 * (excess + 1e-9) ** -0.1)
        width = min(width, t, 2.5 * b * b, 0.5 * b / (abs(slope) + 1e-300))
    return panels[:count].copy()
