"""Beliefs from the whole history of signals, for a prior with no state-space form."""

from collections.abc import Callable

import numpy as np

from beliefsim.environments import GaussianProcess
from beliefsim.environments.gaussian.dense import check_size
from beliefsim.simulator import Poisson
from beliefsim.simulator.checks import check_memory
from beliefsim.simulator.engine import ESTIMATE, NOW, Batch, GroupSetup, Layout, Table

from .base import Beliefs
from .columns import EVIDENCE, EVIDENCE_PRECISION, LEARNER, SINCE, VARIANCE
from .histories import WAY_OUT, Histories

CONDITIONED = Layout(LEARNER)
#: The mean and variance just after the last signal, or NaN. They save a record a whole solve.
LATEST = CONDITIONED.cell("latest belief", 2)


class Conditioned(Beliefs):
    layout = CONDITIONED

    def __init__(self, prior: GaussianProcess) -> None:
        super().__init__(prior)
        self.histories = Histories(prior)
        self.predict, self.update = self._predict, [self._update]

    def attach(self, table: Table) -> None:
        super().attach(table)
        self.histories.threads = table.threads

    def joined(self, rows: np.ndarray) -> None:
        self.histories.add(len(rows))
        self.table.set(LATEST, rows, np.nan)

    def kept(self, rows: np.ndarray) -> None:
        self.histories.keep(rows)

    def check_horizon(
        self, setup: GroupSetup, wakeups: float, field: Callable[[str], np.ndarray]
    ) -> None:
        size = distinct = len(self.table)
        if not isinstance(setup.schedule, Poisson):
            # Agents that differ in any field are taken to buy differently.
            numeric = [
                name for name, each in setup.fields.items() if each.kind in (float, int, bool)
            ]
            columns = [values for values in map(field, numeric) if values.dtype != object]
            distinct = max(len(np.unique(values)) for values in columns)
        check_size(self.histories.process, wakeups, "Use memory=k, fewer wake-ups")
        needed = 8 * wakeups * (distinct * wakeups / 2 + size)
        check_memory(f"The beliefs of group {setup.name!r}", 1.5 * needed, WAY_OUT)

    def _predict(self, batch: Batch) -> None:
        times, (means, variances) = batch[NOW], batch[LATEST].T.copy()
        later = (times != batch[SINCE]) | np.isnan(means)
        if later.any():
            means[later], variances[later] = self.histories.predict(batch.rows[later], times[later])
        batch[ESTIMATE], batch[VARIANCE] = means, variances

    def _update(self, batch: Batch) -> None:
        times, precisions = batch[NOW], batch[EVIDENCE_PRECISION]
        belief = self.histories.update(batch.rows, times, batch[EVIDENCE], precisions)
        batch[ESTIMATE], batch[VARIANCE] = belief
        batch[SINCE] = np.where(precisions > 0, times, batch[SINCE])
        batch[LATEST] = np.where(precisions[:, None] > 0, np.column_stack(belief), batch[LATEST])
