"""Stages for a learner that remembers only its last k signals.

They are kept oldest first, each as a time, a value and a precision; an empty slot has precision 0.
The belief is rebuilt from the prior whenever it is needed.
"""

from beliefsim.simulator.kernels import Pointer, call, kernel, shifted
from beliefsim.simulator.layout import COLUMN, NOW, REFUSED

from .columns import (
    CHOOSING,
    EVIDENCE,
    FILTER_FORECAST,
    FILTER_RESET,
    FILTER_UPDATE,
    MEMORY,
    RING,
    SINCE,
    WEIGHT,
)

WHEN, VALUE, PRECISION, SLOT_WIDTH = (k * COLUMN for k in range(4))
_PRESENT = REFUSED  # a work column that is free while no method is running


@kernel
def make_room(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    """The agent chooses without its oldest signal, which a new one would push out."""
    for i in range(size):
        work[CHOOSING + i] = 1.0


@kernel
def end_choice(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    for i in range(size):
        work[CHOOSING + i] = 0.0


@kernel
def remember(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    """Put the evidence in the newest slot, for the agents that have any."""
    ring = shifted(cells, int(shared[RING]))
    newest = (int(shared[MEMORY]) - 1) * SLOT_WIDTH
    for offset in range(0, newest, COLUMN):
        column = shifted(ring, offset)
        for i in range(size):
            if work[WEIGHT + i] > 0:
                column[i] = column[SLOT_WIDTH + i]
    slot = shifted(ring, newest)
    for i in range(size):
        if work[WEIGHT + i] > 0:
            slot[WHEN + i] = cells[SINCE + i] = work[NOW + i]
            slot[VALUE + i], slot[PRECISION + i] = work[EVIDENCE + i], work[WEIGHT + i]


@kernel
def recall(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    """Run the filter over the remembered signals, and forecast to now."""
    forecast, update = int(shared[FILTER_FORECAST]), int(shared[FILTER_UPDATE])
    call(int(shared[FILTER_RESET]), cells, work, size, shared)
    for i in range(size):
        work[_PRESENT + i] = work[NOW + i]
    for age in range(int(shared[MEMORY])):
        slot, used = shifted(cells, int(shared[RING]) + age * SLOT_WIDTH), False
        for i in range(size):
            work[NOW + i], work[EVIDENCE + i] = slot[WHEN + i], slot[VALUE + i]
            work[WEIGHT + i] = 0.0 if age == 0 and work[CHOOSING + i] else slot[PRECISION + i]
            used |= work[WEIGHT + i] > 0
        if used:
            call(forecast, cells, work, size, shared)
            call(update, cells, work, size, shared)
    for i in range(size):
        work[NOW + i] = work[_PRESENT + i]
    call(forecast, cells, work, size, shared)
