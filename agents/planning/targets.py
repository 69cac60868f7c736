"""Exact plans for a one-dimensional state: a target variance for each wake-up.

They are given as *worths*, cost / target². docs/methods/planning.md derives the equations.
"""

import math

import numpy as np

from beliefsim.environments import StateSpace
from beliefsim.environments.linear.transitions import markov_step, scalar_step
from beliefsim.simulator.kernels import in_parts, kernel

# The trapezoid rule in log x, for means over an exponential x of mean 1.
_GAPS = np.exp(np.arange(-24, 3.7, 0.4))
_CHANCES = _GAPS * np.exp(-_GAPS) / (_GAPS @ np.exp(-_GAPS))
_SETTLED = 1e-8  # Newton's method squares the error, so the step after this one would be rounding


def regular_worths(
    space: StateSpace, interval: float, costs: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """Each agent's worth on endless wake-ups that all have the same transition."""
    worths = np.empty(len(costs))
    A, Q = space.step(interval)
    _regular(A.item(), Q.item(), interval, costs, factors, worths)
    return worths


def poisson_worths(
    space: StateSpace, costs: np.ndarray, factors: np.ndarray, rates: np.ndarray, threads: int
) -> np.ndarray:
    """Each agent's worth on Poisson wake-ups, for a diffusion."""
    worths, decay, diffusion = np.empty(len(costs)), space.decay, space.diffusion

    def solve(start: int, stop: int) -> None:
        part = slice(start, stop)
        _poisson(decay, diffusion, costs[part], factors[part], rates[part], worths[part])

    in_parts(solve, len(costs), threads if len(costs) > 5_000 else 1)
    return worths


def finite_worths(space: StateSpace, times: np.ndarray, cost: float, factor: float) -> np.ndarray:
    """One agent's worth at each of these sorted times."""
    worths = np.ones(len(times))
    if len(times):
        _finite(space.dynamics, times, cost, factor, worths)
    return worths


@kernel(inline=True)
def _newton_step(x: float, own: float, later: float, slope: float) -> float:
    """A step towards own/x² + later(x) = 1, where x is 1 / target and `slope` is −later′(x) / 2.

    The left side to the power −½ is concave, so steps from below never overshoot.
    """
    inverse = 1 / x
    first = own * inverse * inverse
    total = first + later
    return total * (math.sqrt(total) - 1) / (first * inverse + slope)


@kernel(inline=True)
def _worth(cost: float, idle: float, discount: float, kept: float, added: float) -> float:
    """The worth at a wake-up whose variance V has become kept·V + added at the next purchase.

    Until then, each unit of V costs `idle`. `discount` includes the factor `kept`.
    """
    own = idle / cost
    x = math.sqrt(own / (1 - discount / (kept * kept)) if added == 0 and discount else own)
    while discount and added:
        share = 1 / (kept + added * x)
        later = discount * share * share
        step = _newton_step(x, own, later, later * share * added)
        x += step
        if not step > _SETTLED * x:
            break
    return cost * x * x


@kernel
def _regular(
    slope: float,
    added: float,
    interval: float,
    costs: np.ndarray,
    factors: np.ndarray,
    worths: np.ndarray,
) -> None:
    kept, discount = slope * slope, 0.0
    for i in range(len(costs)):
        if i == 0 or factors[i] != factors[i - 1]:
            discount = factors[i] ** interval * kept
        never_again = 1 / (1 - discount) if discount < 1 else math.inf
        worths[i] = min(_worth(costs[i], 1.0, discount, kept, added), never_again)


@kernel(fastmath={"reassoc", "contract"})
def _poisson(
    decay: float,
    diffusion: float,
    costs: np.ndarray,
    factors: np.ndarray,
    rates: np.ndarray,
    worths: np.ndarray,
) -> None:
    kept, added = np.empty(len(_GAPS)), np.empty(len(_GAPS))
    discount = 0.0
    for i in range(len(costs)):
        if i == 0 or factors[i] != factors[i - 1] or rates[i] != rates[i - 1]:
            haste = rates[i] - math.log(factors[i]) + 2 * decay
            discount = rates[i] / haste
            for k in range(len(_GAPS)):
                root, added[k] = markov_step(decay, diffusion, _GAPS[k] / haste)
                kept[k] = root * root
        own = 1 / costs[i]
        x, never_again = math.sqrt(own), math.sqrt(own / (1 - discount))
        while x < never_again:
            later = slope = 0.0
            for k in range(len(_GAPS)):
                share = 1 / (kept[k] + added[k] * x)
                later += _CHANCES[k] * share * share
                slope += _CHANCES[k] * share * share * share * added[k]
            step = _newton_step(x, own, discount * later, discount * slope)
            x += step
            if not step > _SETTLED * x:
                break
        worths[i] = costs[i] * min(x, never_again) ** 2


@kernel
def _finite(
    dynamics: np.ndarray,
    times: np.ndarray,
    cost: float,
    factor: float,
    worths: np.ndarray,
) -> None:
    """Go backwards, keeping for each wake-up the stretch from it to the next purchase.

    A stretch that ends in no purchase absorbs the one after, which is then never seen again.
    """
    last = len(times) - 1
    ends, stretches = np.empty(last + 1, np.int64), np.empty((last + 1, 4))
    ends[last], stretches[last] = -1, (1.0, 0.0, 1.0, 0.0)
    for j in range(last - 1, -1, -1):
        root, added = scalar_step(dynamics, times[j], times[j + 1])
        end, idle, kept = j + 1, 1.0, root * root
        discount = factor ** (times[j + 1] - times[j]) * kept if factor else 0.0
        while True:
            worths[j] = _worth(cost, idle, discount, kept, added)
            if not discount:
                break
            if kept * math.sqrt(cost / worths[j]) + added >= math.sqrt(cost / worths[end]):
                break
            more_idle, more_discount, more_kept, more_added = stretches[end]
            idle, discount = idle + discount * more_idle, discount * more_discount
            end, kept, added = ends[end], kept * more_kept, added * more_kept + more_added
        ends[j], stretches[j] = end, (idle, discount, kept, added)
