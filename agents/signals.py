"""The stages of a learner's wake-up that are the same whatever it believes."""

import math

from beliefsim.simulator.elementary import whole
from beliefsim.simulator.kernels import Pointer, kernel
from beliefsim.simulator.primitives import bits, call, pointer
from beliefsim.simulator.randomness import Word, normal_pair
from beliefsim.simulator.table import ESTIMATE, ID, LOOK, NOW, STATE, WAKEUPS

from .columns import (
    EVIDENCE,
    LOSS,
    NOISE_KEY,
    PRECISION,
    SIGNAL,
    SINCE,
    SPARE,
    SPARE_AGENT,
    SPARE_NUMBER,
    SPENDING,
    SPENT,
    SQUARED_ERROR,
    TAKE_IN,
    VARIANCE,
    WEIGHT,
)


@kernel
def buy(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    """Pay for a signal, and draw it. Its noise is fixed by the agent and the wake-up's number."""
    # Normal draws come in pairs, so every second wake-up can use what the last left over.
    left_over = True
    for i in range(size):
        same_agent = work[SPARE_AGENT + i] == cells[ID + i]
        left_over &= same_agent & (work[SPARE_NUMBER + i] == cells[WAKEUPS + i] + 1)
    if not left_over:
        key = bits(shared[NOISE_KEY])
        for i in range(size):
            number = whole(cells[WAKEUPS + i])
            even, odd = normal_pair(key, whole(cells[ID + i]), number >> Word(1))
            is_odd = number & Word(1)
            work[SPARE + i], work[SIGNAL + i] = odd, odd if is_odd else even
            work[SPARE_AGENT + i] = cells[ID + i]
            work[SPARE_NUMBER + i] = cells[WAKEUPS + i] + (1.0 if is_odd else 2.0)
    for i in range(size):
        precision, spare, fresh = cells[PRECISION + i], work[SPARE + i], work[SIGNAL + i]
        signal = work[STATE + i] + (spare if left_over else fresh) / math.sqrt(precision)
        work[SIGNAL + i] = work[EVIDENCE + i] = signal if precision > 0 else math.nan
        work[WEIGHT + i] = precision
        cells[SPENT + i] += work[SPENDING + i]


@kernel
def settle(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    for i in range(size):
        error = work[ESTIMATE + i] - work[STATE + i]
        work[SQUARED_ERROR + i] = error * error
        work[LOSS + i] += work[SPENDING + i]


@kernel
def _look(cells: Pointer, work: Pointer, shared: Pointer, time: float) -> None:
    work[NOW] = time
    call(int(shared[LOOK]), cells, work, 1, shared)


@kernel
def forecast_lane(cells: int, work: int, shared: int, now: float, at: float) -> tuple[float, float]:
    """One agent's mean and variance at a later time."""
    if not now <= at < math.inf:
        raise ValueError("The time of a forecast must be finite, and not in the past.")
    own, scratch, header = pointer(cells), pointer(work), pointer(shared)
    _look(own, scratch, header, at)
    belief = scratch[ESTIMATE], scratch[VARIANCE]
    _look(own, scratch, header, now)
    return belief


@kernel
def receive_lane(
    cells: int, work: int, shared: int, now: float, signal: float, precision: float, at: float
) -> None:
    """One agent takes in free evidence."""
    own, scratch, header = pointer(cells), pointer(work), pointer(shared)
    if not precision >= 0 or math.isinf(signal):
        raise ValueError("A received signal must be finite, and its precision zero or more.")
    if not own[SINCE] <= at <= now:
        raise ValueError("A received signal must be about a time between the last signal and now.")
    _look(own, scratch, header, at)
    scratch[EVIDENCE], scratch[WEIGHT] = signal, 0.0 if math.isnan(signal) else precision
    call(int(header[TAKE_IN]), own, scratch, 1, header)
    _look(own, scratch, header, now)
