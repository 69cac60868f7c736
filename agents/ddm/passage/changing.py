"""Exact decisions between walls at ±1, for a drift that changes in stages or a leak.

With a leak, evidence is Brownian motion on another clock, against walls that bend a little. As in
`walk`, each step replaces a wall by a straight line just inside it.
"""

import math

import numpy as np

from beliefsim.simulator.kernels import Word, kernel, normal_pair, uniform_pair

from .walk import ARRIVED, TWO, WIDTH, touches, touching_time


@kernel
def walk_walls(
    x: float,
    drifts: np.ndarray,
    begins: np.ndarray,
    leak: float,
    key: Word,
    agent: Word,
    path: np.ndarray,
) -> tuple[float, float, int]:
    """The time and place at which evidence from `x` meets a wall, and how many values it noted.

    `path` has rows for times and evidence, and an even number of columns or none. It receives
    evenly spaced values that fill over half of it, unless the decision takes only an instant.
    """
    t, stage, draw = 0.0, 0, Word(0)
    noted, spacing, room = 0, (1 - abs(x)) ** 2 / 2**20 / max(path.shape[1], 1), path.shape[1]
    while True:
        gap = 1 - abs(x)
        if not gap > 0 or gap * gap < ARRIVED**2 * min(1.0, t):
            return t, math.copysign(1.0, x) if gap > 0 else x, noted
        if room and t >= noted * spacing:
            if noted == room:  # keep every second value, and go on at twice the spacing
                noted, spacing = room // 2, 2 * spacing
                for k in range(noted):
                    path[0, k], path[1, k] = path[0, 2 * k], path[1, 2 * k]
            path[0, noted], path[1, noted] = t, x
            noted += 1
        while stage + 1 < len(begins) and begins[stage + 1] <= t:
            stage += 1
        until = begins[stage + 1] if stage + 1 < len(begins) else math.inf
        if room:
            until = min(until, noted * spacing)
        drift = drifts[stage]
        hurry = abs(drift) + 2 * abs(leak)
        step = (2 * (2 + gap) / (WIDTH + math.sqrt(WIDTH**2 + 4 * hurry * (2 + gap)))) ** 2
        step, bend = min(step, 0.2 / (abs(leak) + 1e-300)), abs(leak) * hurry
        while 2 * bend * step * step > gap and bend * bend * step**3 > 1:
            step /= 2
        later = min(t + step, until)
        # On the Brownian clock the step is `span` long, and the upper wall moves by
        # (leak − drift)·(stretch − 1)/leak. Its chord or its tangent is inside it.
        span = math.expm1(2 * leak * (later - t)) / (2 * leak) if leak else later - t
        chord = 2 / (1 + math.sqrt(1 + 2 * leak * span))
        up, down = leak - drift, leak + drift
        up, down = min(up, up * chord), min(down, down * chord)
        move, normal = normal_pair(key, agent, draw)
        touch, uniform = uniform_pair(key, agent, draw + Word(1))
        draw += TWO
        move *= math.sqrt(span)
        sign, slope = 0.0, 0.0
        if touch < touches(1 - x, 1 - x + up * span - move, span):
            sign, slope = 1.0, up
        elif 1 - touch < touches(1 + x, 1 + x + down * span + move, span):
            sign, slope = -1.0, down
        if sign:
            before = 1 - sign * x
            span = touching_time(before, before + slope * span - sign * move, span, normal, uniform)
            move = sign * (before + slope * span)
            later = t + (math.log1p(2 * leak * span) / (2 * leak) if leak else span)
        stretch = math.sqrt(1 + 2 * leak * span)
        t, x = later, (x + move + drift * 2 * span / (1 + stretch)) / stretch
        x = min(max(x, -1.0), 1.0)
