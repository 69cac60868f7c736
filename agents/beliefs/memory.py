"""The signals of a learner that remembers only its last k.

They are kept oldest first, each in a *slot* of a time, a value and a precision. An empty slot has
precision 0.
"""

import numpy as np

from beliefsim.environments import GaussianProcess
from beliefsim.simulator.engine import COLUMN, NOW, Layout, Table, column_at, fill
from beliefsim.simulator.kernels import Pointer, kernel, shifted

from .base import Beliefs
from .columns import EVIDENCE, EVIDENCE_PRECISION, LEARNER, SINCE

SLOT = Layout(None)
WHEN, VALUE, HOW_PRECISE = SLOT.cell("time"), SLOT.cell("value"), SLOT.cell("precision")
SLOT_SIZE = SLOT.cell_size

MEMORY = Layout(LEARNER)
#: 1 while the agent chooses, which it does without the oldest signal that a new one would push out.
CHOOSING = MEMORY.work("choosing")
RECALLED_FOR = MEMORY.work("recalled for")
SLOTS, SLOT_COUNT = MEMORY.constant("slots column"), MEMORY.constant("slot count")
# The stages of the filter that goes through the signals.
FILTER_RESET = MEMORY.constant("filter reset")
FILTER_PREDICT = MEMORY.constant("filter predict")
FILTER_UPDATE = MEMORY.constant("filter update")


class ShortMemory(Beliefs):
    """The base of beliefs that are rebuilt from the prior whenever they are needed."""

    layout = MEMORY

    def __init__(self, prior: GaussianProcess, slots: int) -> None:
        super().__init__(prior)
        self.slots = slots
        self.before_choosing, self.after_choosing = (_begin_choosing,), (_end_choosing,)

    def allocate(self, layout: Layout) -> None:
        self.column = layout.cell("slots", self.slots * SLOT_SIZE // COLUMN)

    def attach(self, table: Table) -> None:
        super().attach(table)
        table.set_constant(SLOTS, self.column)
        table.set_constant(SLOT_COUNT, self.slots)

    def signals(self, rows: np.ndarray) -> np.ndarray:
        """These agents' times, values and precisions, with the shape (3, slots, agents)."""
        return self.table.get(self.column, rows).reshape(len(rows), self.slots, 3).T


@kernel
def _begin_choosing(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    fill(shifted(work, CHOOSING), size, 1.0)


@kernel
def _end_choosing(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    fill(shifted(work, CHOOSING), size, 0.0)


@kernel
def remember(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """Put the evidence in the newest slot, for the agents that have any."""
    slots = column_at(cells, work, constants[SLOTS])
    newest = (int(constants[SLOT_COUNT]) - 1) * SLOT_SIZE
    for offset in range(0, newest, COLUMN):
        column = shifted(slots, offset)
        for i in range(size):
            if work[EVIDENCE_PRECISION + i] > 0:
                column[i] = column[SLOT_SIZE + i]
    slot = shifted(slots, newest)
    for i in range(size):
        if work[EVIDENCE_PRECISION + i] > 0:
            slot[WHEN + i] = cells[SINCE + i] = work[NOW + i]
            slot[VALUE + i] = work[EVIDENCE + i]
            slot[HOW_PRECISE + i] = work[EVIDENCE_PRECISION + i]
