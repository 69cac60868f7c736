"""Probes: samples of a group's squared error, from which comes its mean over continuous time.

Time is cut into *strata*, which end at regular wake-ups, and each is probed once.
The place within a stratum turns by the golden ratio from one to the next, from a start that the
seed draws. A probe takes some slices of the group, in rotation. See docs/methods/learning.md.
"""

import math

import numpy as np

from ..engine.loops import PROBE_WEIGHT, PROBED
from ..kernels import Word, bits, from_bits, kernel, stream_key

#: Neighbouring agents that are probed together.
SLICE = 32
#: The rows of what `take_due` returns.
TIME, WEIGHT, TURN, SPACING = range(4)

_SPARSEST = 32  # a probe takes at least one slice in so many
_SAMPLE = 8192  # probe number k takes at least this many agents over k, since a short run has few
_EXPONENT = Word(0x7FF << 52)  # of a float: with the rest cleared, the power of two below it
_GOLDEN = (math.sqrt(5) - 1) / 2

# The state is one array, so that kernels can move it on.
_NEXT, _START, _WIDTH, _NUMBER, _BORN, _PHASE, _GAP, _FIRST, _LAST, _TOTAL, _WEIGHT = range(11)


class Probes:
    """One group's probes so far, and the next."""

    def __init__(self, seed: int) -> None:
        self.state = np.zeros(_WEIGHT + 1)
        self.state[_NEXT] = self.state[_GAP] = math.inf
        self.state[_PHASE] = int(stream_key(seed, "probes")) / 2**64

    def start(self, now: float) -> None:
        self.state[_BORN] = now
        _open_stratum(self.state, now)

    def expect_wakeups(self, gap: float, first: float = 0.0, last: float = math.inf) -> None:
        """Agents wake about every `gap`, from the time `first` until `last`."""
        self.state[_GAP], self.state[_FIRST], self.state[_LAST] = gap, first, last

    def next_time(self, later: int = 0) -> float:
        """When the next probe is; or a time before which there are at most so many more."""
        upcoming = self.state.item(_NEXT)
        if not later:
            return upcoming
        if upcoming >= self.state.item(_LAST):
            return math.inf
        return max(upcoming, self.state.item(_FIRST)) + later * self.state.item(_GAP)

    @property
    def born(self) -> float:
        return self.state.item(_BORN)

    def mean(self) -> float:
        """The mean squared error over time so far, or NaN before the first probe."""
        total, weight = self.state.item(_TOTAL), self.state.item(_WEIGHT)
        return total / weight if weight else math.nan


@kernel(inline=True)
def _spacing(size: int, number: float) -> int:
    """A probe of so many agents takes one slice in this many, which is a power of two."""
    every, most = 1, min(_SPARSEST, (size + SLICE - 1) / SLICE, size * number / _SAMPLE)
    while 2 * every <= most:
        every *= 2
    return every


@kernel(inline=True)
def _open_stratum(state: np.ndarray, start: float) -> None:
    age = max(start - state[_BORN], 1.0)
    # Strata grow with age, so that there are some in any run, however rare its wake-ups.
    if start < state[_FIRST]:
        width = min(age / 64, max(state[_FIRST] - start, state[_GAP]))
    elif start < state[_LAST]:
        # Errors jump at wake-ups, so a stratum that straddled one would be the noisier.
        cycles = (start - state[_FIRST]) / state[_GAP]
        width = min((np.floor(cycles + 1e-6) + 1 - cycles) * state[_GAP], age / 4)
    else:
        width = age / 64
    width = max(width, start * 2.0**-40)
    turns = state[_PHASE] + state[_NUMBER] * _GOLDEN
    time = start + width * (turns - np.floor(turns))
    # A path is quickest to read at times with few binary digits.
    grain = from_bits(bits(width) & _EXPONENT) / 256
    state[_NEXT] = max((np.floor(time / grain) + 0.5) * grain, start)
    state[_START], state[_WIDTH] = start, width


@kernel(inline=True)
def take_next(state: np.ndarray, size: int) -> tuple[float, float, float, float]:
    """Move past the next probe of `size` agents. Returns its time, weight, turn and spacing."""
    # Slices that follow each other may be alike, so the turn jumps about among them.
    turn = np.floor(state[_PHASE] * 1024) + 13 * state[_NUMBER]
    state[_NUMBER] += 1
    every = _spacing(size, state[_NUMBER])
    probe = state[_NEXT], state[_WIDTH] * every / size, turn, float(every)
    _open_stratum(state, state[_START] + state[_WIDTH])
    return probe


@kernel
def take_due(state: np.ndarray, before: float, size: int) -> np.ndarray:
    """Move past the probes before a time. Returns a column for each, as `take_next` gives it."""
    ahead, count = state.copy(), 0
    while ahead[_NEXT] < before:
        take_next(ahead, size)
        count += 1
    due = np.empty((4, count))
    for k in range(count):
        due[TIME, k], due[WEIGHT, k], due[TURN, k], due[SPACING, k] = take_next(state, size)
    return due


@kernel(inline=True)
def count_probe(
    state: np.ndarray, row: np.ndarray, weight: float, count: float, errors: float
) -> None:
    """Add the squared errors of `count` agents, to the whole and to an interval."""
    if count:
        state[_TOTAL] += weight * errors
        state[_WEIGHT] += weight * count
        row[PROBED] += weight * errors
        row[PROBE_WEIGHT] += weight * count
