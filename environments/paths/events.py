"""How many events a Poisson process has had, and a chain's regime after them, as pure functions.

Both halve intervals of the events' numbers, with a draw keyed by each midpoint. The roots are the
intervals between powers of two. See docs/methods/processes.md.
"""

import math

import numpy as np

from beliefsim.simulator.kernels import Word, kernel, uniform_pair

from ..jumps.chain import DOUBLINGS, next_regime


class Events:
    """One path of a Poisson process of rate 1."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.key = rng.integers(2**64, dtype=Word)
        sizes = np.append(1, 2.0 ** np.arange(DOUBLINGS))
        #: Time 0, and the times of events 1, 2, 4, …
        self.roots = np.append(0, rng.standard_gamma(sizes).cumsum())

    def counts(self, times: np.ndarray) -> np.ndarray:
        """The number of events up to each time, inclusive. Sorted times are quickest."""
        return _count(self.roots, self.key, times)[0]

    def around(self, time: float) -> tuple[int, float, float]:
        """The number of events by a time, the time of the last one, and that of the next."""
        counts, last, following = _count(self.roots, self.key, np.array([time]))
        return counts.item(), last, following


class Chain:
    """One path of a discrete Markov chain, given the chances of each move in 1, 2, 4, … steps."""

    def __init__(self, shares: np.ndarray, powers: np.ndarray, rng: np.random.Generator) -> None:
        self.powers, self.key = powers, rng.integers(2**64, dtype=Word)
        #: The regimes after 0, 1, 2, 4, … steps.
        regimes = [int(rng.choice(len(shares), p=shares))]
        for k, uniform in enumerate(rng.random(DOUBLINGS + 1)):
            regimes.append(next_regime(powers, max(k - 1, 0), regimes[-1], -1, uniform))
        self.roots = np.array(regimes)

    def regimes(self, steps: np.ndarray) -> np.ndarray:
        """The regime after each number of steps. Sorted numbers are quickest."""
        return _regimes(self.powers, self.roots, self.key, steps)


@kernel
def _count(roots: np.ndarray, key: Word, times: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The counts, and the times of the two events around the last of `times`."""
    counts = np.empty(len(times), np.int64)
    # On level k, the interval at hand holds 2ᵏ gaps: its first event's number, and its two ends.
    firsts = np.zeros(len(roots), np.int64)
    lefts = np.zeros(len(roots))
    rights = np.zeros(len(roots))
    top = 0
    for q in range(len(times)):
        time, level = times[q], 0
        while level <= top and not lefts[level] <= time < rights[level]:
            level += 1
        if level > top:
            root = 0
            while roots[root + 1] <= time:
                root += 1
            level = top = max(root - 1, 0)
            firsts[top], lefts[top], rights[top] = (1 << root) >> 1, roots[root], roots[root + 1]
        while level > 0:
            first, left, right, half = firsts[level], lefts[level], rights[level], 1 << (level - 1)
            # The first half's share of the time is Beta(half, half), drawn by Ulrich's formula.
            u, v = uniform_pair(key, Word(first + half), Word(0))
            radius = math.sqrt(-math.expm1(math.log(u) / (half - 0.5)))
            middle = min(left + (right - left) * (1 + radius * math.cos(math.pi * v)) / 2, right)
            level -= 1
            if time >= middle:
                firsts[level], lefts[level], rights[level] = first + half, middle, right
            else:
                firsts[level], lefts[level], rights[level] = first, left, middle
        counts[q] = firsts[0]
    return counts, lefts[0], rights[0]


@kernel
def _regimes(powers: np.ndarray, roots: np.ndarray, key: Word, steps: np.ndarray) -> np.ndarray:
    regimes = np.empty(len(steps), np.int64)
    # On level k, the interval at hand holds 2ᵏ steps: its first's number, and its ends' regimes.
    firsts, lefts, rights = np.full((3, len(roots)), -1)
    for q in range(len(steps)):
        step, level = steps[q], 0
        while step >> level > 1 and firsts[level] != step >> level << level:
            level += 1
        if step >> level <= 1:
            root = level + 1 if step else 0
            firsts[level] = step >> level << level
            lefts[level] = roots[root]
            rights[level] = roots[root + 1]
        while firsts[level] != step:
            first, left, right = firsts[level], lefts[level], rights[level]
            level -= 1
            half = 1 << level
            uniform = uniform_pair(key, Word(first + half), Word(0))[0]
            middle = next_regime(powers, level, left, right, uniform)
            if step >= first + half:
                firsts[level], lefts[level], rights[level] = first + half, middle, right
            else:
                firsts[level], lefts[level], rights[level] = first, left, middle
        regimes[q] = lefts[level]
    return regimes
