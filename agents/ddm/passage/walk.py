"""One decision at a time, exactly, with no table: any drift, start and point on the curve.

Each step replaces the boundary by a straight line just inside it, for which crossings have closed
forms. A path that meets the line goes on from there, much closer to the boundary than before.
Draws are a pure function of a key, an agent and the number of its decision.
"""

import math

import numpy as np

from beliefsim.simulator.kernels import Word, kernel, normal_pair, uniform_pair

from .curves import CONCAVITY, HIGH, height_and_slope, locate

# A decision owns 2²⁸ counters. The upper half fills in its path, so looking changes nothing.
DRAW_BITS = Word(28)
FILLING = Word(2**27)
ONE, TWO, THREE = Word(1), Word(2), Word(3)
NEVER = np.empty(0)

ARRIVED = 1e-8
WIDTH = 5.6  # standard deviations of a step that it takes to touch both boundaries


@kernel(inline=True)
def touches(before: float, after: float, duration: float) -> float:
    """The chance that a Brownian bridge between these distances from a line touches it."""
    exponent = 2 * before * after
    return math.exp(-exponent / duration) if exponent < 37 * duration else 0.0


@kernel(inline=True)
def touching_time(
    before: float, after: float, duration: float, normal: float, uniform: float
) -> float:
    """When it first does, by an inverse Gaussian draw (Michael, Schucany and Haas 1976)."""
    speed, square = abs(after) / duration, normal * normal
    pull = 2 * before * speed
    time = 2 * before * before / (pull + square + math.sqrt(square * (square + 2 * pull)))
    if uniform * (before + speed * time) > before:
        time = (before / speed) ** 2 / time
    return duration * time / (duration + time)


@kernel
def _between(
    x: float,
    b: float,
    end: float,
    end_b: float,
    share: float,
    duration: float,
    key: Word,
    agent: Word,
    draw: Word,
) -> tuple[float, Word]:
    """The path `share` of the way from `x` to `end`, inside lines from ±`b` to ±`end_b`.

    Its distance from the line nearer to `end` is the length of a three-dimensional bridge. The
    other line is kept off by rejection. Also returns the next unused counter.
    """
    if not 0 < share < 1:
        return (x if share <= 0 else end), draw
    sign = math.copysign(1.0, end)
    before, after = b - sign * x, max(end_b - sign * end, 0.0)
    line, deviation = b + share * (end_b - b), math.sqrt(duration * share * (1 - share))
    pull = max(before * after / duration, 1e-300)
    while True:
        turn, keep = uniform_pair(key, agent, draw)
        n1, n2 = normal_pair(key, agent, draw + ONE)
        n3 = normal_pair(key, agent, draw + TWO)[0]
        draw += THREE
        cosine = 1 + math.log1p(turn * math.expm1(-2 * pull)) / pull
        along = (1 - share) * before + share * after * cosine + deviation * n1
        across = share * after * math.sqrt(max(1 - cosine * cosine, 0.0)) + deviation * n2
        distance = math.sqrt(along * along + across * across + (deviation * n3) ** 2)
        other = 2 * line - distance
        early = touches(2 * b - before, other, share * duration)
        late = touches(other, 2 * end_b - after, (1 - share) * duration)
        if other > 0 and keep < (1 - early) * (1 - late):
            return sign * (line - distance), draw


@kernel
def walk(
    cells: np.ndarray,
    origin: float,
    gain: float,
    x: float,
    drift: float,
    key: Word,
    agent: Word,
    decision: Word,
    path: np.ndarray,
) -> tuple[float, float]:
    """The time and place at which evidence from `x`, of unit noise, meets `gain` times the curve.

    `path` holds rising times, and each is replaced by the evidence then, or at the stop if later.
    """
    draw = decision << DRAW_BITS
    filling, seen = draw + FILLING, 0
    t, cell = 0.0, locate(cells, origin)
    while True:
        b, slope = height_and_slope(cells, cell, origin + t)
        b, slope = gain * b, gain * slope
        gap = b - abs(x)
        if not gap > 0 or gap * gap < ARRIVED**2 * min(b * b, t):
            break
        room, hurry = 2 * b + gap, abs(drift) + 6 * max(-slope, 0.0)
        step = (2 * room / (WIDTH + math.sqrt(WIDTH**2 + 4 * hurry * room))) ** 2
        rest = max(cells[cell, HIGH] - origin - t, 1e-300)
        step, bend = min(step, rest), gain * cells[cell, CONCAVITY]
        while 2 * bend * step * step > gap and bend * bend * step**3 > 1:
            step /= 2
        slope -= bend * step / 2
        move, normal = normal_pair(key, agent, draw)
        touch, uniform = uniform_pair(key, agent, draw + ONE)
        draw += TWO
        end, end_b = x + drift * step + math.sqrt(step) * move, b + slope * step
        sign = 0.0
        if touch < touches(b - x, end_b - end, step):
            sign = 1.0
        elif 1 - touch < touches(b + x, end_b + end, step):
            sign = -1.0
        if sign:
            step = touching_time(b - sign * x, end_b - sign * end, step, normal, uniform)
            end_b = b + slope * step
            end = sign * end_b
        later = t + step
        while seen < len(path) and path[seen] < later:
            share = (path[seen] - t) / (later - t)
            x, filling = _between(x, b, end, end_b, share, later - t, key, agent, filling)
            t, b, path[seen] = path[seen], b + share * (end_b - b), x
            seen += 1
        t, x, cell = later, end, cell + (step >= rest)
    if gap > 0:
        x = math.copysign(b, x)
    for k in range(seen, len(path)):
        path[k] = x
    return t, x


@kernel
def walk_looks(
    rule: tuple[np.ndarray, np.ndarray, float],
    drift: float,
    key: Word,
    agent: Word,
    decision: Word,
    path: np.ndarray,
) -> tuple[float, int, float]:
    """As `walk`, from zero, stopping only at fixed looks: the time, the choice and the place."""
    looks, thresholds, noise = rule
    draw = decision << DRAW_BITS
    filling, seen = draw + FILLING, 0
    t, x = 0.0, 0.0
    for look in range(len(looks)):
        later = looks[look]
        end = (
            x
            + drift * (later - t)
            + noise * math.sqrt(later - t) * normal_pair(key, agent, draw)[0]
        )
        draw += ONE
        while seen < len(path) and path[seen] < later:
            share = (path[seen] - t) / (later - t)
            deviation = noise * math.sqrt((later - t) * share * (1 - share))
            x += share * (end - x) + deviation * normal_pair(key, agent, filling)[0]
            t, path[seen] = path[seen], x
            filling += ONE
            seen += 1
        t, x = later, end
        if abs(x) >= thresholds[look]:
            break
    for k in range(seen, len(path)):
        path[k] = x
    return t, int(x > 0), x
