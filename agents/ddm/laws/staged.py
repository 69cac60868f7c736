"""A drift that changes in stages, between constant boundaries.

The density of the evidence that is still running is carried from one stage's end to the next on a
few points (Liu, Fengler, Frank and Harrison). Every term is positive, so far tails keep their
relative accuracy.
"""

import math
from functools import cached_property

import numpy as np

from beliefsim.simulator.kernels import expm1, kernel

from ..passage.curves import DECAY
from ..stages import Stages
from .base import DRIFT, DRIFT_SD, DURATION, START, TIME
from .quadrature import Nodes, gauss_nodes
from .walls import Walls, wall_flux

# In natural time.
_BRIEFEST = 1e-6  # a shorter stage takes the next one's drift
_INSTANT = 1e-13  # a time this soon after a stage's end still belongs to it
_LONGEST_STEP = 0.6  # up to which six images give the chance of touching neither wall
_SETTLED = 12.0  # after which only the slowest mode is left
_FASTEST = 2000.0


class Staged(Walls):
    """The table's drifts are the factors that turn the stages' drifts into natural units."""

    def __init__(self, table: np.ndarray, stages: Stages) -> None:
        super().__init__(table)
        self.stages = stages
        trials = table.shape[1]
        self.first = np.resize(stages.offsets[:-1], trials)
        self.stop = np.resize(stages.offsets[1:], trials)
        if self.fastest > _FASTEST:
            raise ValueError(
                "The noise is too small beside the drifts of Stages: "
                f"drift × boundary / noise² must be below {_FASTEST:,.0f}."
            )

    @cached_property
    def fastest(self) -> float:
        largest = np.maximum.reduceat(abs(self.stages.drifts), self.stages.offsets[:-1])
        return float((largest * abs(self.table[DRIFT]) + 6 * self.table[DRIFT_SD]).max())

    def flux(
        self, points: np.ndarray, side: np.ndarray, trial: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        each = points.shape[1] // max(len(trial), 1)
        side, trial = side.repeat(each), trial.repeat(each)
        order = np.lexsort((points[TIME], trial))
        stages = self.stages.drifts, self.stages.begins, self.first, self.stop
        flux, moved = np.empty((2, len(order)))
        asked = points[TIME][order], side[order], trial[order]
        flux[order], moved[order] = _flux(self.table, *stages, *asked)
        points[DRIFT] = 0  # `moved` is already net of the drifts
        return flux, moved

    def nodes(self, low: np.ndarray, high: np.ndarray, trial: np.ndarray) -> Nodes:
        """Each stage is integrated apart, since the density has a cusp where one begins."""
        counts = (self.stop - self.first)[trial]
        interval = np.arange(len(trial)).repeat(counts)
        number = np.arange(len(interval)) - (np.cumsum(counts) - counts)[interval]
        stage = self.first[trial][interval] + number
        begin = self.stages.begins[stage]
        following = self.stages.begins[np.minimum(stage + 1, len(self.stages.begins) - 1)]
        end = np.minimum(high[interval], np.where(number + 1 < counts[interval], following, np.inf))
        units = self.table[DURATION][trial[interval]]
        part, times, weights = gauss_nodes(
            low[interval] - begin, end - begin, self.edges, units, begin == 0
        )
        return Nodes(interval[part], times + begin[part, None], weights)


@kernel
def _flux(
    table: np.ndarray,
    drifts: np.ndarray,
    begins: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
    times: np.ndarray,
    sides: np.ndarray,
    trials: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`Staged.flux` for points in order of trial and then time. Each trial is carried once."""
    flux, moved = np.full(len(times), -math.inf), np.zeros(len(times))
    i = 0
    while i < len(times):
        trial, after = trials[i], i
        while after < len(times) and trials[after] == trial:
            after += 1
        start = table[START, trial]
        while i < after and (times[i] <= 1e-60 or abs(start) >= 1):
            i += 1
        # The evidence is at `places` with `masses` (logarithms), and `pending` time from `begin`.
        places, masses = np.full(1, start), np.zeros(1)
        begin = pushed = pending = earlier_drift = 0.0
        stage = first[trial]
        while i < after:
            drift, end = drifts[stage] * table[DRIFT, trial], math.inf
            stage += 1
            if stage < stop[trial]:
                end = begins[stage] / table[DURATION, trial]
            if end - begin < _BRIEFEST:
                continue
            if pending:
                ahead = end - begin if times[after - 1] > end + _INSTANT else math.inf
                speed = max(abs(drift), abs(earlier_drift))
                size = _grid_size(pending, ahead, times[i] - begin, speed)
                places, masses = _carried(places, masses, earlier_drift, pending, size)
            while i < after and times[i] <= end + _INSTANT:
                t, sign = times[i], 2.0 * sides[i] - 1
                moved[i] = 1 - sign * (start + pushed + drift * (t - begin))
                density = _log_arrivals(places, masses, sign, drift, t - begin)
                flux[i] = density + moved[i] ** 2 / (2 * t) + math.log(2 * math.pi * t) / 2
                i += 1
            pending, earlier_drift = end - begin, drift
            begin, pushed = end, pushed + drift * pending
    return flux, moved


@kernel(inline=True)
def _grid_size(before: float, ahead: float, soonest: float, speed: float) -> int:
    """Enough points for the stages on either side, and for the layer beside each wall."""
    inside = 10 * (1 / min(before, _LONGEST_STEP) + 1 / min(ahead, _LONGEST_STEP))
    beside = 320 / math.sqrt(min(soonest, before, _LONGEST_STEP)) + 150 * speed
    return int(math.sqrt(inside + beside)) + 1


@kernel
def _carried(
    places: np.ndarray, masses: np.ndarray, drift: float, duration: float, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Where the evidence still running is after `duration`: `size` places, and log-masses."""
    followed = min(duration, _SETTLED)
    steps = math.ceil(followed / _LONGEST_STEP)
    step, fall = followed / steps, (DECAY + drift * drift / 2) * (duration - followed) / steps
    for remaining in range(steps, 0, -1):
        count = size if remaining == 1 else _grid_size(step, step, step, abs(drift))
        spacing = math.pi / (count + 1)
        later, later_masses, terms = np.empty(count), np.empty(count), np.empty(len(places))
        low = high = 0
        reach = 40 * math.sqrt(step) + abs(drift) * step
        for j in range(count):
            # The trapezoid rule in the angle, since the density vanishes at both walls.
            y = later[j] = -math.cos((j + 1) * spacing)
            while low < len(places) - 1 and places[low] < y - reach:
                low += 1
            while high < len(places) and (high <= low or places[high] < y + reach):
                high += 1
            density = _log_transition(places[low:high], masses[low:high], y, drift, step, terms)
            weight = spacing * math.sqrt((1 - y) * (1 + y) / (2 * math.pi * step))
            later_masses[j] = density + math.log(weight) - fall
        places, masses = later, later_masses
    return places, masses


@kernel(inline=True)
def _log_transition(
    places: np.ndarray, masses: np.ndarray, y: float, drift: float, step: float, terms: np.ndarray
) -> float:
    """log Σ mass × exp(−miss²/2 step) × the chance that the bridge to `y` touches neither wall."""
    rate, top, total = -2 / step, -1e300, 0.0
    for i in range(len(places)):
        terms[i] = masses[i] + rate / 4 * (y - places[i] - drift * step) ** 2
        top = max(top, terms[i])
    for i in range(len(places)):
        x = places[i]
        inside = expm1(rate * 2 * (2 + y - x)) + expm1(rate * 2 * (2 - y + x)) - 1
        inside -= expm1(rate * (1 - x) * (1 - y)) + expm1(rate * (1 + x) * (1 + y))
        inside -= expm1(rate * (3 - x) * (3 - y)) + expm1(rate * (3 + x) * (3 + y))
        terms[i] = (1 + expm1(terms[i] - top)) * inside
    for i in range(len(places)):
        total += terms[i]
    return top + math.log(max(total, 1e-30))


@kernel
def _log_arrivals(
    places: np.ndarray, masses: np.ndarray, sign: float, drift: float, elapsed: float
) -> float:
    """The log-density of reaching the wall at `sign`, `elapsed` after being at `places`."""
    times, gaps = np.full(len(places), elapsed), np.empty(len(places))
    for i in range(len(places)):
        gaps[i] = 1 - sign * places[i]
    terms, top, total = wall_flux(times, gaps), -1e300, 0.0
    for i in range(len(places)):
        terms[i] += masses[i] - (gaps[i] - sign * drift * elapsed) ** 2 / (2 * elapsed)
        top = max(top, terms[i])
    for i in range(len(places)):
        total += 1 + expm1(terms[i] - top)
    return top + math.log(total) - math.log(2 * math.pi * elapsed) / 2
