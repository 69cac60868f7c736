"""Beliefs from the last few signals alone."""

import numpy as np

from beliefsim.environments import GaussianProcess
from beliefsim.simulator.engine import ESTIMATE, NOW, Batch, Layout, Table, call_stage, column_at
from beliefsim.simulator.kernels import Kernel, Pointer, kernel, shifted

from .columns import EVIDENCE, EVIDENCE_PRECISION, VARIANCE
from .histories import Histories
from .kalman import KalmanFilter
from .memory import (
    CHOOSING,
    FILTER_PREDICT,
    FILTER_RESET,
    FILTER_UPDATE,
    HOW_PRECISE,
    RECALLED_FOR,
    SLOT_COUNT,
    SLOT_SIZE,
    SLOTS,
    VALUE,
    WHEN,
    ShortMemory,
    remember,
)


class Refiltered(ShortMemory):
    """Runs a Kalman filter over the remembered signals."""

    def __init__(self, prior: GaussianProcess, slots: int, kalman: KalmanFilter) -> None:
        super().__init__(prior, slots)
        self._kalman, self.layout = kalman, kalman.layout
        self.predict, self.update = _recall, [remember, _recall]

    def allocate(self, layout: Layout) -> None:
        super().allocate(layout)
        self._kalman.allocate(layout)

    def attach(self, table: Table) -> None:
        super().attach(table)
        self._kalman.attach(table)
        (update,) = self._kalman.update
        assert isinstance(update, Kernel)
        table.set_constant(FILTER_RESET, self._kalman.reset)
        table.set_constant(FILTER_PREDICT, self._kalman.predict)
        table.set_constant(FILTER_UPDATE, update)

    def joined(self, rows: np.ndarray) -> None:
        self._kalman.joined(rows)


@kernel
def _recall(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    call_stage(constants[FILTER_RESET], cells, work, size, constants)
    for i in range(size):
        work[RECALLED_FOR + i] = work[NOW + i]
    for age in range(int(constants[SLOT_COUNT])):
        slot, used = shifted(column_at(cells, work, constants[SLOTS]), age * SLOT_SIZE), False
        for i in range(size):
            is_pushed_out = age == 0 and work[CHOOSING + i]
            work[NOW + i], work[EVIDENCE + i] = slot[WHEN + i], slot[VALUE + i]
            work[EVIDENCE_PRECISION + i] = 0.0 if is_pushed_out else slot[HOW_PRECISE + i]
            used |= work[EVIDENCE_PRECISION + i] > 0
        if used:
            call_stage(constants[FILTER_PREDICT], cells, work, size, constants)
            call_stage(constants[FILTER_UPDATE], cells, work, size, constants)
    for i in range(size):
        work[NOW + i] = work[RECALLED_FOR + i]
    call_stage(constants[FILTER_PREDICT], cells, work, size, constants)


class Reconditioned(ShortMemory):
    """Conditions on the remembered signals, for a prior with no state-space form."""

    prior: GaussianProcess

    def __init__(self, prior: GaussianProcess, slots: int) -> None:
        super().__init__(prior, slots)
        self.predict, self.update = self._recall, [remember, self._recall]

    def _recall(self, batch: Batch) -> None:
        histories, agents = Histories(self.prior, len(batch.rows)), np.arange(len(batch.rows))
        times, signals, precisions = batch[self.column].reshape(-1, self.slots, 3).T.copy()
        precisions[0, batch[CHOOSING] > 0] = 0
        for slot in np.flatnonzero(precisions.any(axis=1)):
            histories.update(agents, times[slot], signals[slot], precisions[slot])
        batch[ESTIMATE], batch[VARIANCE] = histories.predict(agents, batch[NOW])
