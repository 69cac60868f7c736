"""The optimal boundary for a smooth cost, by a grid of beliefs that moves with the boundary.

The boundary never crosses a grid point, so the result is a smooth function of the cost, as a fit
needs. The equation is that of `universal`, with any cost. See docs/methods/first-passage.md.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from beliefsim.simulator.kernels import kernel

from ..passage.curves import cell_nodes
from ..passage.volterra import eliminate
from .universal import BDF5, collocation

#: The cost per unit of time, at an array of times.
Flow = Callable[[np.ndarray], np.ndarray]

_PLACES, _FIRST, _SECOND = collocation(26)
_STEP, _CELL = 1 / 16, 0.5  # on the clock
_CHECKS = 8  # of the cost, in each step
_ROUGH = 1e-5  # the largest sixth difference of the cost's logarithm
_SHARPEST = 100.0  # (threshold / deviation of what is left to learn)², that the points resolve
# Shares of the time to the deadline: where the solve begins, and where it has forgotten how.
_BEGINNING, _LAST_MOMENT = 1e-10, 1e-7


@dataclass(frozen=True)
class _Clock:
    """Reads log(1 + t/scale) − log(1 − t/deadline), and so runs slowly near both ends."""

    scale: float
    deadline: float

    def reading(self, t: np.ndarray | float) -> np.ndarray:
        return np.log1p(t / self.scale) - np.log1p(-t / self.deadline)

    def time(self, reading: np.ndarray) -> np.ndarray:
        return self.scale * np.expm1(reading) * self.nearness(reading)

    def nearness(self, reading: np.ndarray) -> np.ndarray:
        """(1 − t/deadline) / (1 + scale/deadline), without cancellation."""
        return 1 / (1 + np.exp(reading) * self.scale / self.deadline)


def tracked_boundary(
    flow: Flow, head_start: float, noise: float, pace: float, end: float, deadline: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The edges of cells up to `end`, and the boundary at their nodes; None for a rough cost.

    `pace` is a typical decision time, and the prior is worth `head_start` of evidence.
    """
    from scipy.interpolate import make_interp_spline

    scale, shift = _time_scale(flow, min(pace, head_start, end))
    clock = _Clock(scale, deadline if end == deadline else math.inf)
    first, last = (end * (1 - share * (end == deadline)) for share in (_BEGINNING, _LAST_MOMENT))
    for step in (_STEP, _STEP / 2, _STEP / 4):
        fine = np.arange(max(clock.reading(first) // step, 16) * _CHECKS + 1) * step / _CHECKS
        with np.errstate(all="ignore"):
            logs = np.log(flow(clock.time(fine) + shift))
            if not abs(np.diff(logs, 6)).max() < _ROUGH / _CHECKS**2:
                return None
        if abs(np.diff(logs[::_CHECKS], 6)).max() < _ROUGH:
            break
    else:
        return None
    readings = fine[::_CHECKS]
    t = clock.time(readings)
    left = clock.nearness(readings) * (1 + scale / clock.deadline)  # of the time to the deadline
    variance = noise**2 / (head_start + t) * left / (1 + head_start / clock.deadline)
    urgency = 1 / (left * clock.deadline)
    growth = (1 / (head_start + t) + urgency) / (1 / (scale + t) + urgency)
    prices = logs[::_CHECKS] + np.log(4 * ((head_start + t) / noise) ** 2)
    thresholds = _log_thresholds(variance, growth, prices, step)
    if not np.all(np.exp(2 * thresholds) / variance < _SHARPEST):
        return None
    stop = min(clock.reading(last), readings[-1])
    edges = clock.time(np.append(np.arange(0, stop - 0.1, _CELL * step / _STEP), stop))
    nodes = cell_nodes(edges)
    spline = make_interp_spline(readings, thresholds, k=7)
    return edges, np.exp(spline(clock.reading(nodes))) * (head_start + nodes)


def _time_scale(flow: Flow, longest: float) -> tuple[float, float]:
    """A time within which little changes, and how far to shift a cost that starts from nothing.

    It is a power of two, so that it stays the same while a fit nudges the parameters.
    """
    times = 2.0 ** (math.floor(math.log2(longest)) - np.arange(1, 21))
    costs = flow(np.append(0, times))
    steady = (costs[1:] < 2 * costs[0]) & (costs[0] < 2 * costs[1:])
    return (times[steady.argmax()], 0.0) if steady.any() else (times[-1], times[-1])


@kernel
def _log_thresholds(
    variance: np.ndarray, growth: np.ndarray, prices: np.ndarray, step: float
) -> np.ndarray:
    """The log of the belief at which to stop at each step, or NaN from where it is not found.

    `variance` is what is left to learn, and `growth` the slope of its logarithm, backwards on the
    clock. `prices` are the logarithms of four times the cost of a unit of variance.
    """
    size, count = len(_PLACES), len(variance)
    logs = np.full(count + 5, math.nan)
    profiles, system = np.zeros((count + 5, size)), np.empty((size - 2, size - 1))
    profiles[:, 0] = 1
    known, slope = np.empty(size), -1.0
    for i in range(count - 1, -1, -1):
        known[:] = 0
        if i == count - 1:
            # The first profile keeps its shape, with a threshold that grows as √variance does.
            log_k = min(-prices[i], math.log(16 * variance[i]) / 2)
            lead = 0.0
            history = growth[i] / 2
        else:
            log_k = 4 * (logs[i + 1] + logs[i + 3]) - 6 * logs[i + 2] - logs[i + 4]
            lead, history = BDF5[0] / step, 0.0
            for back in range(1, 6):
                history += BDF5[back] * logs[i + back] / step
                for j in range(size):
                    known[j] -= BDF5[back] * profiles[i + back, j] / step
        earlier = earlier_miss = math.nan
        for attempt in range(60):  # the secant method, beginning with the slope of the step before
            ratio = math.exp(2 * log_k) / variance[i]
            stretch = lead * log_k + history - growth[i]
            diagonal, diffusion = lead + growth[i] / 2, growth[i] / (2 * ratio)
            steepness = _solve_profile(system, profiles[i], known, diagonal, diffusion, stretch)
            miss = math.log(steepness) - log_k - ratio / 2 - prices[i]
            if abs(log_k - earlier) > 1e-8:
                slope = (miss - earlier_miss) / (log_k - earlier)
            earlier, earlier_miss = log_k, miss
            log_k -= min(max(miss / slope, -0.1), 0.1)
            if abs(miss / slope) < (1e-11 if attempt < 6 else 1e-8):  # rounding may allow no less
                logs[i] = log_k
                break
        if math.isnan(logs[i]):
            break
        if i == count - 1:
            for back in range(1, 6):
                logs[i + back] = log_k - back * step * growth[i] / 2
                for j in range(size):
                    profiles[i + back, j] = profiles[i, j]
    return logs[:count]


@kernel(inline=True)
def _solve_profile(
    system: np.ndarray,
    profile: np.ndarray,
    known: np.ndarray,
    diagonal: float,
    diffusion: float,
    stretch: float,
) -> float:
    """Fill the inside of `profile`, which falls from 1 to 0. Returns how steeply it ends."""
    inner = len(system)
    for j in range(inner):
        pull = stretch * _PLACES[j + 1]
        for k in range(inner):
            system[j, k] = -diffusion * _SECOND[j + 1, k + 1] - pull * _FIRST[j + 1, k + 1]
        system[j, j] += diagonal
        system[j, inner] = known[j + 1] + diffusion * _SECOND[j + 1, 0] + pull * _FIRST[j + 1, 0]
    eliminate(system)
    steepness = -_FIRST[inner + 1, 0]
    for j in range(inner):
        profile[j + 1] = system[j, inner]
        steepness -= _FIRST[inner + 1, j + 1] * profile[j + 1]
    return steepness
