"""The best constant worth, where there is no exact policy: Poisson wake-ups or a short memory."""

import math
from functools import cache

import numpy as np

from beliefsim.simulator import Group

from .clusters import Clusters
from .horizons import Horizon
from .interpolation import WORTH_TOLERANCE, interpolate
from .outlooks import outlook_of
from .wakeups import rates, sample_schedules

_REACH = 5  # a trial lasts until the discount has fallen to about exp(−5)
_SHORTEST = 32
_GRID, _HALVINGS = 8, 5
_CLEARLY_WORSE = 1.05  # past such a present value, the rest of the grid is not tried
_SLIVER = 1e-6  # of the precision that an agent has
_MOST_PLANS = 4096  # the best worth can jump, and no number of plans would settle a jump
_BELIEFS = 0.25  # a constant worth depends this much less on the belief than on the parameters


def steady_worths(group: Group, rows: np.ndarray, beliefs: list[np.ndarray]) -> np.ndarray:
    """The worths of the agents at these positions, whose beliefs have these features."""
    costs, factors = (np.asarray(group[name])[rows] for name in ("cost", "discount_factor"))
    rate = rates(group)[rows]
    with np.errstate(divide="ignore"):
        foresight = 1 - rate / np.log(factors)  # under Poisson, the sum of all discounts
    longest, draws = (256, 16) if outlook_of(group, rows[0]).recursive else (96, 8)

    def solve(i: int) -> np.ndarray:
        size = int(np.clip(_REACH * foresight[i], _SHORTEST, longest))
        times = sample_schedules(group, rate[i], size, draws)
        if not (factors[i] and times.size):
            return np.zeros(1)
        weights = factors[i] ** (times - times[:, :1])
        if times.shape[1] == size:
            _add_tail(weights, foresight[i])
        trials = outlook_of(group, rows[i]).trials(times, math.sqrt(costs[i]))
        return np.log([_best_worth(trials, weights)])

    features = [np.log(costs), np.log(foresight), np.log(rate), *(_BELIEFS * x for x in beliefs)]
    table = interpolate(Clusters(features), solve, WORTH_TOLERANCE, _MOST_PLANS)
    return np.exp(np.maximum(table.column(0), 0))


def _add_tail(weights: np.ndarray, foresight: float) -> None:
    """Let the last half of each trial stand in for all that comes after it."""
    half = weights.shape[1] // 2
    weights[:, -half:] += weights[:, -1:] * (foresight - 1) / half


def _best_worth(trials: Horizon, weights: np.ndarray) -> float:
    """Search in the logarithm, upwards from the least worth at which anything is bought.

    `weights` has a row for each trial. The search starts at the myopic worth of 1, or else at one
    that buys as little, and the start wins ties.
    """

    @cache
    def present_value(logarithm: float) -> float:
        precisions, variances = trials.follow(math.exp(logarithm))
        return float(np.sum(weights.ravel() * (precisions + variances)))

    idle = trials.follow(0.0)[1].reshape(weights.shape)
    if not idle.any():
        return 1.0
    least = max(-2 * math.log(idle.max()), 0.0)
    step = math.log(4 * weights.sum(axis=1).mean()) / _GRID
    best = least
    for k in range(1, _GRID + 1):
        best = min(best, least + step * k, key=present_value)
        if present_value(least + step * k) > _CLEARLY_WORSE * present_value(best):
            break
    for _ in range(_HALVINGS):
        step /= 2
        if present_value(best + step) < present_value(best):
            best += step
        else:
            best = min(best, max(best - step, least), key=present_value)
    if best == least:
        return min(math.exp(least), _first_worth(trials, weights, idle))
    below, at, above = (present_value(best + k * step) for k in (-1, 0, 1))
    if (curvature := below - 2 * at + above) > 0:  # try the foot of the parabola through them
        foot = best + step * np.clip((below - above) / (2 * curvature), -1, 1)
        best = min(best, foot, key=present_value)
    return math.exp(best)


def _first_worth(trials: Horizon, weights: np.ndarray, idle: np.ndarray) -> float:
    """The worth of a sliver of a signal, to an agent with the variances `idle`, who buys none.

    Any low worth would do for such an agent. This one joins up with those of agents who just buy.
    """
    sliver = np.zeros(weights.shape)
    sliver[:, 0] = _SLIVER / idle.max()
    gains = idle - trials.follow(0.0, sliver.ravel())[1].reshape(weights.shape)
    immediate = gains[:, 0].sum()
    return max(np.sum(weights * gains) / immediate, 1.0) if immediate > 0 else 1.0
