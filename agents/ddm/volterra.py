"""The integral equation of first passage, solved by collocation on panels that adapt.

The unknown on each side is q(t): the density at zero drift, times t, over the density that free
evidence has at that boundary. It is smooth, and the same at every drift. The derivation is in
docs/methods/first-passage.md.
"""

import math

import numpy as np
from numpy.polynomial.legendre import leggauss

from beliefsim.simulator.kernels import kernel

from .curves import DECAY, HIGH, LOW, STRETCH, TERMS, curve_at, height_and_slope, locate

# A panel's row holds its LOW and HIGH times, then the powers of q for the lower and upper side.
SIDES = 2
MOST_PANELS = 1500

_NODES, _WEIGHTS = leggauss(TERMS)
_TIME, _WEIGHT, _HEIGHT, _VALUES = range(4)  # the columns kept for each node
_UNKNOWNS = 2 * TERMS
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


@kernel(inline=True)
def panel_value(panels: np.ndarray, panel: int, side: int, t: float) -> float:
    """q(t) on one side."""
    low, high = panels[panel, LOW], panels[panel, HIGH]
    x = (2 * t - low - high) / (high - low)
    total = 0.0
    for k in range(TERMS):
        total = total * x + panels[panel, SIDES + (side + 1) * TERMS - 1 - k]
    return total


@kernel(inline=True)
def _bell(exponent: float) -> float:
    return math.exp(-exponent) if exponent < 45 else 0.0


@kernel(inline=True)
def _coupling(
    t: float,
    b: float,
    slope: float,
    s: float,
    lag: float,
    earlier: float,
    chord: float,
    start: float,
) -> tuple[float, float]:
    """How passages at time `s`, through the same and the other side, lessen the upper q(t).

    `lag` is t − s, unspoilt by rounding, and `chord` the slope from `earlier` to `b`.
    """
    precision = t / (s * lag)
    scale = t / s * math.sqrt(precision) / _ROOT_TWO_PI
    # How far the straight path from the start is from each boundary at s, without cancellation.
    below, above = lag * ((b - start) / t - chord), (earlier + start) + (b - start) * s / t
    same = _bell(below**2 * precision / 2) * (chord - slope)
    other = _bell(above**2 * precision / 2) * (2 * b / lag - chord - slope)
    return scale * same, scale * other


@kernel
def _add_equation(
    row: np.ndarray,
    side: int,
    t: float,
    cells: np.ndarray,
    origin: float,
    start: float,
    panels: np.ndarray,
    nodes: np.ndarray,
    current: int,
) -> None:
    """Fill `row` with the equation at time `t` for the powers of the `current` panel."""
    start = start if side else -start
    own_cell = cell = locate(cells, origin + t)
    b, slope = height_and_slope(cells, cell, origin + t)
    low, high = panels[current, LOW], panels[current, HIGH]
    x, power = (2 * t - low - high) / (high - low), 1.0
    for k in range(TERMS):
        row[side * TERMS + k], row[(1 - side) * TERMS + k] = power, 0.0
        power *= x
    known = b - start - t * slope
    finest = min(0.4 * b, 3 * t / (abs(known) + 1e-300))
    for panel in range(current, -1, -1):
        nearest, furthest = max(t - panels[panel, HIGH], 0.0), t - panels[panel, LOW]
        if furthest <= 4 * nearest:
            for j in range(panel * TERMS, (panel + 1) * TERMS):
                s, earlier = nodes[j, _TIME], nodes[j, _HEIGHT]
                chord = (b - earlier) / (t - s)
                same, other = _coupling(t, b, slope, s, t - s, earlier, chord, start)
                passed = same * nodes[j, _VALUES + side] + other * nodes[j, _VALUES + 1 - side]
                known -= nodes[j, _WEIGHT] * passed
            continue
        # Close to t the kernel is smooth only in the root of the lag, and has several scales.
        near, end = math.sqrt(nearest), math.sqrt(furthest)
        while near < end:
            far = min(max(3 * near, finest), end)
            for j in range(TERMS):
                root = near + (far - near) * (_NODES[j] + 1) / 2
                lag, weight = root * root, _WEIGHTS[j] * (far - near) * root
                s = t - lag
                while cell > 0 and cells[cell, LOW] > origin + s:
                    cell -= 1
                earlier, earlier_slope = height_and_slope(cells, cell, origin + s)
                # Over a short lag, the difference of two heights is mostly rounding error.
                short = cell == own_cell and lag * cells[cell, STRETCH] < 1e-4
                chord = (slope + earlier_slope) / 2 if short else (b - earlier) / lag
                same, other = _coupling(t, b, slope, s, lag, earlier, chord, start)
                if panel < current:
                    known -= weight * same * panel_value(panels, panel, side, s)
                    known -= weight * other * panel_value(panels, panel, 1 - side, s)
                    continue
                x = (2 * s - low - high) / (high - low)
                for k in range(TERMS):
                    row[side * TERMS + k] += weight * same
                    row[(1 - side) * TERMS + k] += weight * other
                    weight *= x
            near = far
    row[_UNKNOWNS] = known


@kernel
def _eliminate(system: np.ndarray) -> None:
    """Gauss–Jordan elimination with pivoting, which leaves the solution in the last column."""
    for k in range(_UNKNOWNS):
        pivot = k
        for i in range(k + 1, _UNKNOWNS):
            if abs(system[i, k]) > abs(system[pivot, k]):
                pivot = i
        scale = 1 / system[pivot, k]
        for j in range(k, _UNKNOWNS + 1):
            value = system[pivot, j] * scale
            system[pivot, j] = system[k, j]
            system[k, j] = value
        for i in range(_UNKNOWNS):
            factor = system[i, k]
            if i != k:
                for j in range(k, _UNKNOWNS + 1):
                    system[i, j] -= factor * system[k, j]


@kernel
def solve(
    cells: np.ndarray, origin: float, start: float, horizon: float, roughness: float
) -> np.ndarray:
    """The panels of q, up to `horizon` or until almost every path has stopped.

    There are `MOST_PANELS` of them if it gave up.
    """
    panels = np.empty((MOST_PANELS, SIDES + _UNKNOWNS))
    nodes = np.empty((MOST_PANELS * TERMS, _VALUES + 2))
    system = np.empty((_UNKNOWNS, _UNKNOWNS + 1))
    b = curve_at(cells, origin)[0]
    # From beside a boundary q is small throughout, and sinks into rounding error sooner.
    enough = max(3.0, 16 + math.log(1 - abs(start) / b))
    count, t, width, decay = 0, 0.0, (b - abs(start)) ** 2 / 40, 0.0
    while decay < enough and t < horizon and count < MOST_PANELS:
        cell = locate(cells, origin + t)
        while cell < len(cells) and cells[cell, LOW] < origin + t + width:
            # Short cells mark a kink, which could hide between the nodes of a long panel.
            reach = max(4 * (cells[cell, HIGH] - cells[cell, LOW]), cells[cell, LOW] - origin - t)
            width = min(width, reach)
            cell += 1
        narrowest = 1e-8 * t
        width = max(width, narrowest)
        panels[count, LOW], panels[count, HIGH] = t, min(t + width, horizon)
        half = (panels[count, HIGH] - t) / 2
        for i in range(TERMS):
            at = t + half * (_NODES[i] + 1)
            for side in range(2):
                row = system[side * TERMS + i]
                if side == 0 or start != 0:
                    _add_equation(row, side, at, cells, origin, start, panels, nodes, count)
                else:  # the mirror image of the lower side's
                    for k in range(_UNKNOWNS):
                        row[k] = system[i, (k + TERMS) % _UNKNOWNS]
                    row[_UNKNOWNS] = system[i, _UNKNOWNS]
        _eliminate(system)
        for k in range(_UNKNOWNS):
            panels[count, SIDES + k] = system[k, _UNKNOWNS]
        b, slope = curve_at(cells, origin + t + half)
        excess = 0.0
        for last in range(TERMS - 1, _UNKNOWNS, TERMS):
            # The size of the last two terms of the Chebyshev series.
            error = (abs(system[last, -1]) + 2 * abs(system[last - 1, -1])) / 2 ** (TERMS - 2)
            allowed = 1e-7 * abs(system[last + 1 - TERMS, -1]) + roughness * (b + t * abs(slope))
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
        width *= min(2.0, 0.85 * (excess + 1e-9) ** -0.1)
        width = min(width, t, 2.5 * b * b, 0.5 * b / (abs(slope) + 1e-300))
    return panels[:count].copy()
