"""The ways in which a group of learners holds its beliefs, each as a few stages."""

from typing import Any

import numpy as np

from beliefsim.environments import GaussianProcess, StateSpace
from beliefsim.environments.gaussian.dense import ROUNDING, check_size
from beliefsim.environments.linear.statespace import KIND, OFFSET, ROTATION
from beliefsim.simulator.checks import check_memory
from beliefsim.simulator.engine.runner import Runner
from beliefsim.simulator.kernels import Pointer, kernel
from beliefsim.simulator.layout import COLUMN, Batch, Slot
from beliefsim.simulator.routine import Stage
from beliefsim.simulator.schedules import Poisson

from . import columns, memory
from . import kalman as filtering
from .columns import (
    CHOOSING_SLOT,
    EVIDENCE_SLOT,
    MEAN_SLOT,
    SINCE_SLOT,
    TIME_SLOT,
    VARIANCE_SLOT,
    WEIGHT_SLOT,
)
from .histories import ADVICE, Histories
from .memory import recall, remember


class Beliefs:
    """`look` fills the mean and variance for the time NOW; `take_in` then adds the evidence."""

    look: Stage
    take_in: list[Any]
    extra_cells = extra_work = 0

    def __init__(self, slots: int | None) -> None:
        """`slots` is how many signals an agent remembers, if not all."""
        self.slots = slots or 0
        self.extra_cells += self.slots * memory.SLOT_WIDTH

    def attach(self, runner: Runner) -> None:
        self.runner, members = runner, runner.members
        self.ring = members.totals - self.slots * memory.SLOT_WIDTH
        members.shared[columns.MEMORY], members.shared[columns.RING] = self.slots, self.ring

    def joined(self, rows: np.ndarray) -> None:
        """Give new agents the prior."""

    def kept(self, rows: np.ndarray) -> None:
        """All agents but these are about to be removed."""

    def check_horizon(self, until: float) -> None:
        """Refuse a run whose beliefs would outgrow their limits."""


class Filtered(Beliefs):
    """A Kalman filter, wholly in machine code."""

    def __init__(self, form: StateSpace, slots: int | None) -> None:
        self.form = form
        if form.dimension == 1:
            self.filter = filtering.forecast_scalar, filtering.update_scalar, filtering.reset_scalar
        else:
            self.filter = filtering.forecast_vector, filtering.update_vector, filtering.reset_vector
            self.extra_cells = filtering.belief_columns(form.dimension) * COLUMN
            self.extra_work = filtering.work_columns(form.dimension) * COLUMN
        super().__init__(slots)
        self.look, self._take_in = (recall, _remember_and_recall) if slots else self.filter[:2]
        self.take_in = [self._take_in]

    def attach(self, runner: Runner) -> None:
        super().attach(runner)
        shared, form = runner.members.shared, self.form
        stages = self._take_in, *self.filter
        shared[columns.TAKE_IN : columns.FILTER_RESET + 1] = [s.stage_address for s in stages]
        shared[columns.LEVEL], shared[columns.DRIFT] = form.level, form.drift
        if form.dimension == 1:
            shared[columns.DECAY], shared[columns.DIFFUSION] = form.decay, form.diffusion
        shared[columns.DIMENSION], shared[columns.BLOCK_COUNT] = form.dimension, len(form.blocks)
        # Exact signals soon fix a periodic path, and later ones would divide rounding by rounding.
        turning = form.blocks[form.blocks[:, KIND] == ROTATION, OFFSET].astype(int)
        shared[columns.LEAST_NOISE] = (
            ROUNDING * form.initial.diagonal()[turning].sum() if len(turning) else 0
        )
        shared[columns.BLOCKS_AT] = form.blocks.ctypes.data
        shared[columns.INITIAL_AT] = form.initial.ctypes.data
        shared[columns.EXTRA] = runner.members.extra

    def joined(self, rows: np.ndarray) -> None:
        self.runner.apply(self.filter[2], Batch(self.runner.cells, self.runner.work, rows))


@kernel
def _remember_and_recall(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    remember(cells, work, size, shared)
    recall(cells, work, size, shared)


class Conditioned(Beliefs):
    """Conditioning on the whole history, for a prior with no state-space form."""

    def __init__(self, prior: GaussianProcess) -> None:
        super().__init__(None)
        self.histories = Histories(prior)
        self.look, self.take_in = self._look, [self._take_in]

    def joined(self, rows: np.ndarray) -> None:
        self.histories.threads = self.runner.group.sim.threads
        self.histories.add(len(rows))

    def kept(self, rows: np.ndarray) -> None:
        self.histories.keep(rows)

    def check_horizon(self, until: float) -> None:
        group, members = self.runner.group, self.runner.members
        times: Any = group._pace.times_before(until)
        count, distinct = len(times) if np.ndim(times) else times, len(group)
        if isinstance(group.schedule, Poisson):
            count /= max(len(group), 1)
        else:  # agents that differ in any field are taken to buy differently
            values = (members.get(name, members.rows()) for name in members.numeric)
            distinct = max(len(np.unique(column)) for column in values)
        check_size(self.histories.process, count, "Use memory=k, fewer wake-ups")
        size = 8 * count * (distinct * count / 2 + len(group))
        check_memory(f"The beliefs of group {group.name!r}", 1.5 * size, ADVICE)

    def _look(self, batch: Batch) -> None:
        batch[MEAN_SLOT], batch[VARIANCE_SLOT] = self.histories.forecast(
            batch.rows, batch[TIME_SLOT]
        )

    def _take_in(self, batch: Batch) -> None:
        times, precisions = batch[TIME_SLOT], batch[WEIGHT_SLOT]
        belief = self.histories.take_in(batch.rows, times, batch[EVIDENCE_SLOT], precisions)
        batch[MEAN_SLOT], batch[VARIANCE_SLOT] = belief
        batch[SINCE_SLOT] = np.where(precisions > 0, times, batch[SINCE_SLOT])


class Recalled(Beliefs):
    """Conditioning on the last few signals, for a prior with no state-space form."""

    def __init__(self, prior: GaussianProcess, slots: int) -> None:
        super().__init__(slots)
        self.prior = prior
        self.look, self.take_in = self._look, [remember, self._look]

    def _look(self, batch: Batch) -> None:
        histories, agents = Histories(self.prior, len(batch.rows)), np.arange(len(batch.rows))
        for start in range(self.ring, self.runner.members.totals, memory.SLOT_WIDTH):
            precisions = batch[Slot(start + memory.PRECISION)]
            if start == self.ring:
                precisions[batch[CHOOSING_SLOT] > 0] = 0
            if precisions.any():
                times, signals = batch[Slot(start + memory.WHEN)], batch[Slot(start + memory.VALUE)]
                histories.take_in(agents, times, signals, precisions)
        batch[MEAN_SLOT], batch[VARIANCE_SLOT] = histories.forecast(agents, batch[TIME_SLOT])


def beliefs_for(prior: GaussianProcess, slots: int | None) -> Beliefs:
    """The fastest exact way to hold this prior."""
    if prior.state_space is not None:
        return Filtered(prior.state_space, slots)
    return Recalled(prior, slots) if slots else Conditioned(prior)
