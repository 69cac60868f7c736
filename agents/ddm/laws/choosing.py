"""The law that a model's parameters call for."""

import math
from itertools import pairwise

import numpy as np

from ..parameters import ByTrial, Parameters, any_of, smallest
from ..stages import Stages
from .base import DRIFT, DRIFT_SD, DRIFT_SIGN, DURATION, START, Diffusion, Law
from .leaky import Leaky
from .mixtures import Mixture, UniformStart, gauss_rule
from .moving import Moving
from .staged import Staged
from .walls import Walls

_NEAREST = 1e-3  # of half a range of starts: the grading towards a boundary goes no finer


def law_of(model: Parameters) -> Law:
    """One diffusion, or a mixture of them over the start and the drift's sign."""
    signs = [(sign, chance) for sign, chance in ((1, 1 - model.flip), (-1, model.flip)) if chance]
    panels = _panels(model) if any_of(model.start_range) else []
    parts: list[Law] = []
    chances = []
    for sign, chance in signs:
        if not panels:
            parts.append(_diffusion(model, model.start, sign))
            chances.append(chance)
        for low, high, points in panels:
            places = (low + high + (high - low) * gauss_rule(points)[0]) / 2
            starts = [model.start + model.start_range / 2 * place for place in places]
            parts.append(UniformStart([_diffusion(model, start, sign) for start in starts]))
            chances.append(chance * (high - low) / 2)
    return parts[0] if len(parts) == 1 else Mixture(parts, np.array(chances))


def natural_units(model: Parameters) -> tuple[ByTrial, ByTrial]:
    """The length and the time in which each trial's evidence has unit noise."""
    moving = model.moving_boundary
    if moving is None:
        return model.first_height, (model.first_height / model.noise) ** 2
    return moving.length * (model.noise / moving.noise), moving.duration


def _diffusion(model: Parameters, start: ByTrial, sign: int) -> Diffusion:
    length, duration = natural_units(model)
    slowness = duration / length
    table = np.empty((5, model.trials))
    table[DURATION], table[START] = duration, start / length
    table[DRIFT_SD], table[DRIFT_SIGN] = model.drift_sd * slowness, model.drift_sign
    if isinstance(model.drift, Stages):
        table[DRIFT] = sign * slowness
        return Staged(table, model.drift)
    table[DRIFT] = sign * model.drift * slowness
    if model.leak:
        return Leaky(table, model.leak)
    if (moving := model.moving_boundary) is not None:
        return Moving(table, moving, np.full(model.trials, moving.noise / model.noise))
    return Walls(table)


def _panels(model: Parameters) -> list[tuple[float, float, int]]:
    """Parts of the range of starts, which runs from −1 to 1, and the Gauss points that each needs.

    The density varies with the start on the scale of its gap from the boundary, or on that of
    the noise in a fast decision. So panels shrink towards a boundary that the range comes near.
    """
    height, half = model.first_height, np.maximum(model.start_range / 2, 1e-100)
    # Lengths are in half-ranges from here on, and are those of the most demanding trial.
    above, below = (
        max(smallest(np.where(half > 1e-100, (height - sign * model.start) / half, 1e9)) - 1, 0)
        for sign in (1, -1)
    )
    drift = model.drift.drifts if isinstance(model.drift, Stages) else model.drift
    speed = np.max(abs(drift)) + 3 * np.max(model.drift_sd) + abs(model.leak) * height
    if (moving := model.moving_boundary) is not None:  # a falling boundary hurries as a drift does
        early = (height / moving.noise) ** 2 * 4.0 ** -np.arange(8)
        heights = moving(early)
        speed += np.max((height - heights) / early, where=heights > 0, initial=0)
    pull = float(np.max(speed * half / model.noise**2))

    def points(low: float, high: float) -> float:
        gap = min(above + 1 - high, below + 1 + low) + _NEAREST
        return 2.2 + 4.4 * math.sqrt((high - low) * math.hypot(1 / gap, math.sqrt(pull / gap) / 2))

    ends = [-1.0, 1.0]
    while wide := [(a + b) / 2 for a, b in pairwise(ends) if points(a, b) > 10]:
        ends = sorted(ends + wide)
    return [(low, high, math.ceil(points(low, high))) for low, high in pairwise(ends)]
