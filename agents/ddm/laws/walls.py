"""Constant boundaries, at ±1 in natural units, by the classical series."""

import math
from functools import cached_property

import numpy as np

from beliefsim.simulator.kernels import expm1, kernel, log, pick

from ..passage.curves import DECAY
from ..passage.law import MOST_EDGES, checked_edges, gauss_step
from .base import START, TIME, Diffusion

_LATE = 3.0  # from here on, three sines do better than seven images


class Walls(Diffusion):
    """Every trial may have its own boundary, noise, start and drift, at no extra cost."""

    @property
    def slowest_decay(self) -> float:
        """The least rate at which the chance of still running falls, late in a trial."""
        return DECAY

    def flux(
        self, points: np.ndarray, side: np.ndarray, trial: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        gaps = 1 - points[START]
        return wall_flux(points[TIME], gaps), gaps

    @cached_property
    def edges(self) -> np.ndarray:
        gap = 1 - abs(self.table[START][~self.outside]).max(initial=0)
        return checked_edges(_edges(gap, self.fastest, self.slowest_decay))


@kernel
def wall_flux(times: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """log q(t)/t at a wall, from starts at these gaps from it."""
    flux = np.empty(len(times))
    for i in range(len(times)):
        gap, rate = gaps[i], 1 / max(times[i], 1e-60)
        # Each image's weight is a product of powers of the two nearest images' weights.
        a = 1 + expm1(min(-4 * (2 - gap) * rate, 0.0))
        b = 1 + expm1(min(-4 * (2 + gap) * rate, 0.0))
        # Weights too small to matter would be slow to multiply, as denormal numbers.
        a, b = max(a, 1e-25), max(b, 1e-25)
        a3, b3 = a * a * a, b * b * b
        q = gap + (gap - 4) * a + (gap + 4) * b + (gap - 8) * a3 * b + (gap + 8) * a * b3
        q += ((gap - 12) * a3 + (gap + 12) * b3) * a3 * b3
        flux[i] = pick((gap > 0) & (gap < 2), log(max(q, 1e-20) * rate), -math.inf)
    for i in range(len(times)):
        t, gap = times[i], gaps[i]
        if t > _LATE and 0 < gap < 2:
            sine, cosine = math.sin(math.pi / 2 * gap), math.cos(math.pi / 2 * gap)
            fall = math.exp(-DECAY * min(t, 30.0))
            modes = sine * (1 + 4 * cosine * fall**3 + 3 * (4 * cosine**2 - 1) * fall**8)
            scale = math.pi / 4 * math.sqrt(2 * math.pi * t)
            flux[i] = math.log(scale * modes) - DECAY * t + gap * gap / (2 * t)
    return flux


@kernel
def _edges(gap: float, fastest: float, decay: float) -> np.ndarray:
    edges = np.empty(MOST_EDGES)
    edges[0], edges[1] = 0.0, gap * gap / (60 + 2 * fastest * gap)
    count = 2
    while edges[count - 1] * decay < 24 and count < MOST_EDGES:
        t = edges[count - 1]
        speed = min(fastest, 2 / t)  # a drift that is any faster has ended its trials by now
        edges[count] = t + min(gauss_step(t, speed), 5 / decay)
        count += 1
    return edges[:count].copy()
