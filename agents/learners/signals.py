"""The stages of a learner's wake-up that are the same whatever it believes."""

import math

from beliefsim.simulator.kernels import (
    Pointer,
    Word,
    bits,
    call,
    from_bits,
    kernel,
    philox,
    pick,
    pointer,
    squared_radius,
    turned,
    whole,
)
from beliefsim.simulator.layout import COLUMN, ESTIMATE, ID, LOOK, NOW, STATE, WAKEUPS

from ..beliefs.columns import (
    DRIFT,
    EVIDENCE,
    LEVEL,
    LOSS,
    NOISE,
    NOISE_AGENT,
    NOISE_KEY,
    NOISE_NUMBER,
    PRECISION,
    SIGNAL,
    SINCE,
    SPENDING,
    SPENT,
    SQUARED_ERROR,
    TAKE_IN,
    VARIANCE,
    WEIGHT,
    WORDS,
)
from ..beliefs.kalman import update_lane


@kernel(inline=True)
def _draw_noise(cells: Pointer, work: Pointer, size: int, key: Word) -> None:
    """Fill NOISE with the pair of normal draws for each agent's wake-up and its neighbour.

    One Philox call serves four wake-ups, so what the agents' last one left here may still do. The
    loops are kept short, so that the processor can overlap their rounds.
    """
    strangers, odd, not_fourth = Word(0), Word(1), Word(1)  # as bits, which vectorise best
    for i in range(size):
        agent, number = cells[ID + i], cells[WAKEUPS + i]
        strangers |= bits(work[NOISE_AGENT + i]) ^ bits(agent)
        strangers |= bits(work[NOISE_NUMBER + i]) ^ bits(number)
        odd &= whole(number)
        not_fourth &= whole(number) | whole(number) >> Word(1)
        work[NOISE_AGENT + i], work[NOISE_NUMBER + i] = agent, number + 1
    if strangers or not not_fourth:
        for i in range(size):
            x, y = philox(key, whole(cells[ID + i]), whole(cells[WAKEUPS + i]) >> Word(2))
            work[WORDS + i], work[WORDS + COLUMN + i] = from_bits(x), from_bits(y)
    if strangers or not odd:
        for i in range(size):
            later = whole(cells[WAKEUPS + i]) & Word(2) != 0
            word = work[NOISE + COLUMN + i] = pick(later, work[WORDS + COLUMN + i], work[WORDS + i])
            work[NOISE + i] = squared_radius(bits(word))
        for i in range(size):
            pair = turned(work[NOISE + i], bits(work[NOISE + COLUMN + i]))
            work[NOISE + i], work[NOISE + COLUMN + i] = pair


@kernel(inline=True)
def _buy_lane(cells: Pointer, work: Pointer, i: int) -> None:
    precision, odd = cells[PRECISION + i], whole(cells[WAKEUPS + i]) & Word(1) != 0
    noise = pick(odd, work[NOISE + COLUMN + i], work[NOISE + i]) / math.sqrt(precision)
    work[SIGNAL + i] = work[EVIDENCE + i] = pick(precision > 0, work[STATE + i] + noise, math.nan)
    work[WEIGHT + i] = precision
    cells[SPENT + i] += work[SPENDING + i]


@kernel
def buy(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    """Pay for a signal, and draw it. Its noise is fixed by the agent and the wake-up's number."""
    _draw_noise(cells, work, size, bits(shared[NOISE_KEY]))
    for i in range(size):
        _buy_lane(cells, work, i)


@kernel
def buy_and_update_scalar(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    """Two stages in one loop, so that the update's work hides behind the signal's divisions."""
    _draw_noise(cells, work, size, bits(shared[NOISE_KEY]))
    level, drift = shared[LEVEL], shared[DRIFT]
    for i in range(size):
        _buy_lane(cells, work, i)
        update_lane(cells, work, i, level, drift)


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
