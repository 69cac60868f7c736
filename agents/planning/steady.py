"""The best constant worth, where there is no exact policy: Poisson wake-ups or a short memory."""

import math
from functools import cache

import numpy as np

from beliefsim.simulator import Group

from .futures import futures, rates
from .kinds import kinds
from .outlooks import outlook_of
from .uncertainty import Outlook

_REACH = 5  # a trial lasts until the discount has fallen to about exp(−5)
_SHORTEST = 32
_GRID, _HALVINGS = 8, 5


def steady_worths(group: Group, rows: np.ndarray) -> np.ndarray:
    """The worths of the agents at these positions."""
    costs, factors = (np.asarray(group[name])[rows] for name in ("cost", "discount_factor"))
    rate = rates(group)[rows]
    with np.errstate(divide="ignore"):
        foresight = 1 - rate / np.log(factors)  # under Poisson, the sum of all discounts
    most, longest, draws = (64, 256, 16) if outlook_of(group, rows[0]).recursive else (16, 96, 8)
    alike = kinds([np.log(costs), np.log(foresight), np.log(rate)], most)
    worths = np.ones(len(alike.examples))
    for kind, example in enumerate(alike.examples):
        size = int(np.clip(_REACH * foresight[example], _SHORTEST, longest))
        times = futures(group, rate[example], size, draws)
        if factors[example] and times.size:
            members = rows[alike.of_agent == kind]
            # Each trial starts from the belief of another agent of the kind.
            starts = members[np.arange(len(times)) * len(members) // len(times)]
            outlooks = {row: outlook_of(group, row) for row in set(starts)}
            weights = factors[example] ** (times - times[:, :1])
            if times.shape[1] == size:
                _add_tail(weights, foresight[example])
            trials = [(outlooks[row], own) for row, own in zip(starts, times, strict=True)]
            worths[kind] = _best_worth(trials, weights, costs[example])
    return worths[alike.of_agent]


def _add_tail(weights: np.ndarray, foresight: float) -> None:
    """Let the last half of each trial stand in for all that comes after it."""
    half = weights.shape[1] // 2
    weights[:, -half:] += weights[:, -1:] * (foresight - 1) / half


def _best_worth(
    trials: list[tuple[Outlook, np.ndarray]], weights: np.ndarray, cost: float
) -> float:
    """Search in the logarithm, from a grid that holds the myopic worth of 1, which wins ties."""
    horizons = [outlook.horizon(times, math.sqrt(cost)) for outlook, times in trials]

    @cache
    def present_value(logarithm: float) -> float:
        losses = [np.add(*horizon.follow(math.exp(logarithm))) for horizon in horizons]
        return float(np.vdot(weights, losses))

    step = math.log(4 * weights.sum(axis=1).mean()) / _GRID
    best = min((step * k for k in range(_GRID + 1)), key=present_value)
    for _ in range(_HALVINGS):
        step /= 2
        best = min(best, max(best - step, 0.0), best + step, key=present_value)
    return math.exp(best)
