"""A Markov chain in continuous time, as a discrete one that steps at Poisson times."""

import numpy as np

from beliefsim.simulator.checks import FINITE
from beliefsim.simulator.kernels import kernel

#: A path holds at most 2 to this power of events.
DOUBLINGS = 62
MOST_REGIMES = 256


def checked_rates(name: str, given: object, size: int) -> np.ndarray:
    """The rates of switching, with zeros on the diagonal, which a generator matrix may fill."""
    rates = FINITE.array(name, given).copy()
    if rates.shape != (size, size):
        raise ValueError(
            f"{name} must have a row and a column for each of the {size} levels, "
            f"but has the shape {rates.shape}."
        )
    diagonal = rates.diagonal().copy()
    np.fill_diagonal(rates, 0)
    if (rates < 0).any():
        i, j = np.argwhere(rates < 0)[0]
        raise ValueError(f"{name} must not be negative, but rates[{i}][{j}] is {rates[i, j]}.")
    if diagonal.any() and not np.allclose(diagonal, -rates.sum(1), rtol=1e-6, atol=0):
        raise ValueError(
            f"{name} are rates of switching per unit of time, not chances, so their diagonal must "
            f"be zero, or minus the sum of each row's rates. It is {diagonal.tolist()}."
        )
    return rates


def long_run_shares(name: str, rates: np.ndarray) -> np.ndarray:
    """The stationary law, by Grassmann, Taksar and Heyman's elimination, which never subtracts."""
    reaches = (rates > 0) | np.eye(len(rates), dtype=bool)
    for _ in range(len(rates).bit_length()):
        reaches = reaches.astype(float) @ reaches > 0
    lasting = np.flatnonzero(reaches.all(0))
    if not len(lasting):
        raise ValueError(
            f"{name} leave no level that can be reached from all the others, so there are no "
            "long-run shares to start from. Give a small rate between the levels that never meet."
        )
    flows = rates[np.ix_(lasting, lasting)]
    for k in range(len(flows) - 1, 0, -1):
        flows[:k, k] /= flows[k, :k].sum()
        flows[:k, :k] += np.outer(flows[:k, k], flows[k, :k])
    weights = np.ones(len(flows))
    for k in range(1, len(flows)):
        weights[k] = weights[:k] @ flows[:k, k]
    shares = np.zeros(len(rates))
    shares[lasting] = weights / weights.sum()
    return shares


def doubled_moves(one_step: np.ndarray) -> np.ndarray:
    """The chances of each move in 1, 2, 4, … steps, from those in one."""
    powers = [one_step]
    for _ in range(DOUBLINGS):
        square = powers[-1] @ powers[-1]
        powers.append(square / square.sum(1, keepdims=True))
    return np.array(powers)


@kernel(inline=True)
def next_regime(powers: np.ndarray, level: int, start: int, end: int, uniform: float) -> int:
    """The regime 2^level steps after `start`; given `end` as many steps later, unless it is −1."""
    size, total = powers.shape[1], 0.0
    for k in range(size):
        total += powers[level, start, k] * (powers[level, k, end] if end >= 0 else 1.0)
    left, chosen = uniform * total, start
    for k in range(size):
        weight = powers[level, start, k] * (powers[level, k, end] if end >= 0 else 1.0)
        if weight > 0 and left >= 0:
            chosen = k
        left -= weight
    return chosen


@kernel
def run_chains(
    powers: np.ndarray, first: np.ndarray, steps: np.ndarray, rng: np.random.Generator
) -> None:
    """Replace each row's numbers of steps by the regimes that they lead to, one after another."""
    for path in range(len(steps)):
        regime = first[path]
        for k in range(steps.shape[1]):
            count, level = steps[path, k], 0
            while count:
                if count & 1:
                    regime = next_regime(powers, level, regime, -1, rng.random())
                count, level = count >> 1, level + 1
            steps[path, k] = regime
