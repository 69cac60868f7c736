"""The stages of a learner's wake-up that are the same whatever it believes."""

import math

from beliefsim.simulator.engine import ESTIMATE, NOW, STATE, call_stage, run_stages
from beliefsim.simulator.kernels import Pointer, bits, kernel, pick, pointer, shifted

from ..beliefs.columns import (
    EVIDENCE,
    EVIDENCE_PRECISION,
    LOSS,
    NOISE,
    NOISE_KEY,
    PRECISION,
    PREDICTING,
    PRESENT,
    RECEIVING,
    SIGNAL,
    SINCE,
    SPENDING,
    SPENT,
    SQUARED_ERROR,
    UPDATING,
    VARIANCE,
)
from ..beliefs.kalman import DRIFT, LEVEL
from ..beliefs.scalar import update_lane
from .noise import draw_noise, noise_of


@kernel(inline=True)
def _buy_lane(cells: Pointer, work: Pointer, i: int) -> None:
    precision = cells[PRECISION + i]
    noise = noise_of(cells, shifted(work, NOISE), i) / math.sqrt(precision)
    work[SIGNAL + i] = work[EVIDENCE + i] = pick(precision > 0, work[STATE + i] + noise, math.nan)
    work[EVIDENCE_PRECISION + i] = precision
    cells[SPENT + i] += work[SPENDING + i]


@kernel
def buy(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """Pay for a signal, and draw it. Its noise is fixed by the agent and the wake-up's number."""
    draw_noise(cells, shifted(work, NOISE), size, bits(constants[NOISE_KEY]))
    for i in range(size):
        _buy_lane(cells, work, i)


@kernel
def buy_and_update_scalar(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """Two stages in one loop, so that the update's work hides behind the signal's divisions."""
    draw_noise(cells, shifted(work, NOISE), size, bits(constants[NOISE_KEY]))
    level, drift = constants[LEVEL], constants[DRIFT]
    for i in range(size):
        _buy_lane(cells, work, i)
        update_lane(cells, work, i, level, drift)


@kernel
def add_up_loss(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    for i in range(size):
        error = work[ESTIMATE + i] - work[STATE + i]
        work[SQUARED_ERROR + i] = error * error
        work[LOSS + i] += work[SPENDING + i]


@kernel
def swap_times(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """Around a method that takes in evidence about the past: it must see the present as `now`."""
    for i in range(size):
        work[NOW + i], work[PRESENT + i] = work[PRESENT + i], work[NOW + i]


@kernel
def _predict_lane(cells: Pointer, work: Pointer, constants: Pointer, time: float) -> None:
    work[NOW] = time
    call_stage(constants[PREDICTING], cells, work, 1, constants)


@kernel
def forecast_lane(
    own: Pointer, scratch: Pointer, shared: Pointer, now: float, at: float
) -> tuple[float, float]:
    """One agent's mean and variance at a later time."""
    cells, work, constants = pointer(own), pointer(scratch), pointer(shared)
    if not now <= at < math.inf:
        raise ValueError("The time of a forecast must be finite, and not in the past.")
    _predict_lane(cells, work, constants, at)
    belief = work[ESTIMATE], work[VARIANCE]
    _predict_lane(cells, work, constants, now)
    return belief


@kernel
def receive_lane(
    own: Pointer,
    scratch: Pointer,
    shared: Pointer,
    now: float,
    signal: float,
    precision: float,
    at: float,
) -> None:
    """One agent takes in free evidence."""
    cells, work, constants = pointer(own), pointer(scratch), pointer(shared)
    if not precision >= 0 or math.isinf(signal):
        raise ValueError("A received signal must be finite, and its precision zero or more.")
    if not cells[SINCE] <= at <= now:
        raise ValueError("A received signal must be about a time between the last signal and now.")
    if work[UPDATING]:
        raise ValueError("`update` cannot call `receive`, which would call it again.")
    _predict_lane(cells, work, constants, at)
    work[EVIDENCE], work[EVIDENCE_PRECISION] = signal, 0.0 if math.isnan(signal) else precision
    work[PRESENT], work[UPDATING] = now, 1.0
    run_stages(constants, RECEIVING, cells, work, 1)
    work[UPDATING] = 0.0
    _predict_lane(cells, work, constants, now)
