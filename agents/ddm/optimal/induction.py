"""The optimal boundary under a deadline or a cost that varies, by backward induction.

A smooth cost is left to `tracking`. For one with jumps or kinks, the option value W of a belief X
solves an obstacle problem, on a grid that is geometric in X and in time, so that the boundary keeps
its relative accuracy while it shrinks by orders of magnitude.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from beliefsim.simulator.kernels import kernel

from ..passage.curves import DECAY, Boundary, Curve, cell_nodes
from .tracking import Flow, tracked_boundary
from .universal import REACH, natural_units, universal_curve

_TIME_STEP, _BELIEF_STEP = 0.005, 0.002  # relative
_LAST_MOMENT = 1e-9  # of the time to the deadline, in which the boundary is taken to be zero
_SETTLED = 1e6  # the logarithm of the odds against a decision outlasting the horizon
_MOST_STEPS = 200_000
_STEEPEST = 300
_EARLY = 400  # of the times that `_scales` tries, those before the head start


def induced_boundary(flow: Flow, sigma0: float, noise: float, deadline: float) -> Boundary:
    """The boundary for the cost per unit of time `flow(t)`.

    Raises ValueError if the cost is so low, for so long, that it may be best never to stop.
    """
    head_start = (noise / sigma0) ** 2 / 2  # the prior is worth this much time of evidence
    steady = partial(_steady, flow, head_start, noise, deadline)
    end, pace, lowest = _scales(steady, head_start, noise, deadline)
    tracked = tracked_boundary(flow, head_start, noise, pace, end, deadline)
    edges, values = tracked or _on_grid(flow, head_start, noise, deadline, end, pace, lowest)
    length = values[0, 0]
    edges, values = edges * (noise / length) ** 2, values / length
    last = values[-1, -1]
    if end == deadline:
        edges[-1], last = deadline / (length / noise) ** 2, 0.0
    curve = Curve.through(edges, values, last, roughness=1e-8 if tracked else 1e-6)
    return Boundary(curve, 0.0, length, noise, steady if last else None)


def _on_grid(
    flow: Flow,
    head_start: float,
    noise: float,
    deadline: float,
    end: float,
    pace: float,
    lowest: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The edges of cells, and the boundary at their nodes, from the obstacle problem."""
    times = _refined(_time_grid(min(pace, head_start, end) / 16, end), flow)
    precision = (head_start + times) / noise**2
    floor = min(lowest, math.sqrt(_LAST_MOMENT * end) / noise / precision[-1])
    reach = math.asinh(14 / math.sqrt(precision[0]) / floor)
    beliefs = floor * np.sinh(np.arange(0, reach, _BELIEF_STEP))
    costs = flow(np.maximum(times[:-1], times[1] / 2))
    if np.any((costs[1:] > _STEEPEST * costs[:-1]) & (costs[:-1] > 0) & (times[:-2] > times[16])):
        raise ValueError(
            f"cost jumps over {_STEEPEST:,}-fold, which is too much to follow. "
            "To force a choice by some time, give a deadline."
        )
    learned = np.diff(times) / noise**2 / (precision[1:] * precision[:-1])
    rates = costs * (noise * precision[:-1]) ** 2
    heights = _thresholds(beliefs, learned, rates) * (head_start + times[:-1])
    if not np.all(np.isfinite(heights) & (rates > 0)):
        raise ValueError(
            "cost is zero, or so nearly that it is never best to stop then. "
            "Keep it positive after time 0."
        )
    # The first steps back from the end are coarse, and without a deadline the end is not real.
    kept = times[:-1] <= end * (0.95 if end != deadline else 1 - 100 * _LAST_MOMENT)
    return _smoothed(times[:-1][kept], heights[kept])


def _smoothed(times: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells of a spline that follows the heights, but not the ripple that the grid leaves."""
    from scipy.interpolate import make_lsq_spline

    knots = np.append(np.arange(0, len(times) - 32, 64), len(times) - 1)
    while True:
        padded = np.pad(times[knots], 3, mode="edge")
        spline = make_lsq_spline(times, heights, padded, w=1 / heights)
        errors = np.maximum.reduceat(abs(spline(times) / heights - 1), knots[:-1])
        loose = (errors > 4e-4) & (np.diff(knots) >= 4)
        if not loose.any():
            return times[knots], spline(cell_nodes(times[knots]))
        knots = np.union1d(knots, (knots[:-1] + knots[1:])[loose] // 2)


def _steady(
    flow: Flow, head_start: float, noise: float, deadline: float, t: np.ndarray
) -> np.ndarray:
    """The boundary, were the cost at `t` to last. It is exact once decisions take an instant."""
    variance = noise**2 / (head_start + t)
    scale, reach = variance**1.5 / noise**2, math.exp(1.4 * REACH)
    cost = np.clip(flow(np.minimum(t, deadline)), scale / reach, scale * reach)
    origin, length = natural_units(cost, np.sqrt(variance / 2), noise)
    return length * universal_curve()(origin) * (t <= deadline)


def _scales(
    steady: Flow, head_start: float, noise: float, deadline: float
) -> tuple[float, float, float]:
    """A horizon, a typical decision time, and the least threshold on the belief."""
    times = min(head_start, deadline) * 2.0 ** np.arange(-100, 80, 0.25)
    if deadline < math.inf:
        times = np.append(times[times < deadline], deadline)
    decay, pace, lowest, before = 0.0, math.inf, math.inf, 0.0
    settled = False
    for t, height in _ahead(steady, times):
        decay += DECAY * (t - before) * (noise / height) ** 2
        before, lowest = t, min(lowest, height / (head_start + t))
        pace = min(pace, t) if decay > 1 else pace
        if settled:  # one time further on, so that a sudden rise in cost lies well inside
            return t, pace, lowest
        settled = decay > _SETTLED
    if times[-1] != deadline:
        raise ValueError(
            "cost falls so fast that it may be best never to stop. Give a deadline, "
            "or a cost that falls no faster than 1/t."
        )
    return times[-1], pace, lowest


def _ahead(steady: Flow, times: np.ndarray) -> Iterator[tuple[float, float]]:
    """Each time with its height. A cost need be defined only as far as these are read."""
    for part in np.split(times, range(_EARLY, len(times), 32)):
        try:
            heights = steady(part).tolist()
        except (ValueError, ArithmeticError, LookupError):
            heights = (steady(np.array([t]))[0] for t in part)
        yield from zip(part.tolist(), heights, strict=True)


def _time_grid(scale: float, end: float) -> np.ndarray:
    """Times from 0 to `end`, even in the logarithm of (t + scale) / (end − t + a last moment)."""
    moment = _LAST_MOMENT * end
    low, high = math.log(scale / (end + moment)), math.log((end + scale) / moment)
    odds = np.exp(np.linspace(low, high, math.ceil((high - low) / _TIME_STEP)))
    times = (odds * (end + moment) - scale) / (1 + odds)
    times[0], times[-1] = 0, end
    return times


def _refined(times: np.ndarray, flow: Flow) -> np.ndarray:
    """More times where the cost changes quickly, with steps that grow gently away from there."""
    shortest = times[1] / 2**12
    while len(times) < _MOST_STEPS:
        costs, steps = flow(times), np.diff(times)
        changing = abs(np.diff(costs)) > 0.02 * np.maximum(costs[1:], costs[:-1])
        split = changing & (steps > np.maximum(shortest, 1e-6 * times[1:]))
        # No step is much more than a sixteenth of its distance from a shorter one.
        ahead = np.minimum.accumulate((steps + times[1:] / 16)[::-1])[::-1] - times[1:] / 16
        behind = np.minimum.accumulate(steps - times[1:] / 16) + times[1:] / 16
        split |= steps > 2.5 * np.minimum(ahead, behind)
        if not split.any():
            return times
        times = np.sort(np.append(times, (times[:-1] + steps / 2)[split]))
    raise ValueError(f"cost changes too often to follow in {_MOST_STEPS:,} steps. Smooth it.")


@kernel
def _thresholds(beliefs: np.ndarray, learned: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """The belief at which to stop before each step, or infinity if it is beyond the grid.

    A step resolves the variance `learned`, at a cost of `rates` for each unit of it. Steps are
    second-order backward differences, each solved as by Brennan and Schwartz (1977).
    """
    size = len(beliefs) - 1
    value, later = np.zeros(size + 1), np.zeros(size + 1)
    down, up = np.zeros(size), np.empty(size)
    up[0] = 1 / beliefs[1] ** 2
    for j in range(1, size):
        span = beliefs[j + 1] - beliefs[j - 1]
        down[j] = 1 / (span * (beliefs[j] - beliefs[j - 1]))
        up[j] = 1 / (span * (beliefs[j + 1] - beliefs[j]))
    ratio, offset = np.empty(size), np.empty(size)
    thresholds = np.empty(len(learned))
    for i in range(len(learned) - 1, -1, -1):
        step = learned[i]
        growth = step / learned[i + 1] if i + 1 < len(learned) else 0.0
        lead, lag = (1 + 2 * growth) / (1 + growth) / step, growth**2 / (1 + growth) / step
        # The kink of the payoff |X|/2 feeds the option value at X = 0.
        inflow, slack, last = 0.5 / beliefs[1], 0.0, -1
        for j in range(size):
            known = (lead + lag) * value[j] - lag * later[j] - rates[i] + inflow
            pivot = 1 / (lead + slack + up[j])
            ratio[j], offset[j] = up[j] * pivot, known * pivot
            if offset[j] > 0:
                last = j
            elif value[j] == 0 and later[j] == 0:
                break
            if j + 1 < size:
                inflow, slack = down[j + 1] * offset[j], down[j + 1] * (lead + slack) * pivot
        value, later = later, value
        for j in range(last + 1, size):
            value[j] = 0.0
        for j in range(last, -1, -1):
            value[j] = max(offset[j] + ratio[j] * value[j + 1], 0.0)
        if last >= size - 1:
            thresholds[i] = math.inf
            continue
        # W meets zero as a parabola does, and the boundary is at its vertex.
        j = max(last, 1)
        left, right = (beliefs[j - 1] + beliefs[j]) / 2, (beliefs[j] + beliefs[j + 1]) / 2
        steep = (value[j - 1] - value[j]) / (beliefs[j] - beliefs[j - 1])
        gentle = value[j] / (beliefs[j + 1] - beliefs[j])
        thresholds[i] = right + (right - left) * gentle / max(steep - gentle, gentle / 2, 1e-300)
    return thresholds
