"""The wake-ups of learners who hear advice.

Pooling needs everyone's belief at once, so the agents meet before each wake-up, and the pools
replace their beliefs. The wake-up itself is any learner's, and keeps its speed.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from beliefsim.simulator import Timetable
from beliefsim.simulator.engine import (
    ESTIMATE,
    ID,
    LANES,
    NOW,
    Columns,
    GroupSetup,
    Layout,
    Table,
    matrix_at,
    vector_at,
)
from beliefsim.simulator.graphs import node_labels
from beliefsim.simulator.kernels import Pointer, kernel

from ..beliefs import Beliefs
from ..beliefs.columns import PRECISION, SINCE, VARIANCE
from ..beliefs.memory import ShortMemory
from ..beliefs.scalar import SCALAR, ScalarFilter, replace_lane
from ..learners.routine import Learning
from .correlated import Bayes, Neighbourhoods
from .network import only_listening
from .pooling import Pools, Rule

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Nobody is born or removed, so an agent's id is its place in each of these.
ADVICE = Layout(SCALAR)
REPORTS = ADVICE.array("reports")  # each agent's mean and variance
LATEST = ADVICE.array("latest signals")  # the time of each block's, which two threads may share
POOLED_MEANS, POOLED_VARIANCES = ADVICE.array("pooled means"), ADVICE.array("pooled variances")
ADVISERS = ADVICE.array("advisers")  # how many each agent has

_UNKNOWN_SOURCE = (
    "the rule 'bayes' must know whose signals share their noise, so it takes outside evidence only "
    "as a public signal: group.receive with one signal and one precision, between wake-ups"
)
_UNKNOWN_ERRORS = "the rule 'bayes' follows everyone's errors, which needs them to update by Bayes"


class Advised(Learning):
    """A learner's routine, with a pooling before each wake-up but the group's first."""

    beliefs: ScalarFilter

    def __init__(
        self,
        setup: GroupSetup,
        beliefs: Beliefs,
        overridden: Collection[str],
        graph: tuple[Sequence[Hashable], csr_array],
        rule: Rule,
    ) -> None:
        _check_servable(setup, beliefs)
        super().__init__(setup, beliefs, overridden)
        (self.nodes, self.network), self.rule = graph, rule
        self.layout, self.meet = ADVICE, self.pool
        self._counted: csr_array | None = None  # the network that ADVISERS is of
        self._last_wakeup: float | None = None
        # Side by side in memory, an adviser's mean and variance cost one cache miss.
        self._reports = np.zeros((len(self.nodes), 2))
        self._latest = np.zeros((len(self.nodes) // LANES + 1, 2))

    def attach(self, table: Table) -> None:
        super().attach(table)
        table.set_constant(REPORTS, self._reports)
        table.set_constant(LATEST, self._latest)

    def check_resize(self, born: int, change: int) -> None:
        size = len(self.nodes)
        if born and change:
            raise ValueError(
                f"Group {self.setup.name!r} has an agent for each node of its advice graph, so "
                "none can be added or removed. Each wake-up is already a new generation."
            )
        if change not in (0, size):
            raise ValueError(
                f"The advice graph has {size:,} nodes, so n must be {size}, but is {change}."
            )

    def labels(self, ids: np.ndarray) -> Columns:
        return {"node": node_labels(self.nodes, ids)}

    def pool(self, rows: np.ndarray, time: float) -> None:
        """Give these agents, who are about to wake, the pool of what they hear."""
        last, self._last_wakeup = self._last_wakeup, time
        if last is None:
            return
        network, table = self.network, self.table
        if len(rows) < len(self.nodes):
            network = only_listening(network, rows)
        last, estimates = self._estimates(last)
        means, variances = self.rule.pool(network, *estimates)
        table.set_constant(POOLED_MEANS, means)
        table.set_constant(POOLED_VARIANCES, variances)
        if network is not self._counted:
            self._counted = network
            table.set_constant(ADVISERS, np.diff(network.indptr) - 1.0)
        table.run([_adopt], rows, [(NOW, last)])

    def _estimates(self, time: float) -> tuple[float, Pools]:
        """The time of the latest wake-up or signal, and everyone's belief about the state then."""
        self._latest.fill(0.0)
        self.table.run([self.predict, _report], self.table.rows(), [(NOW, time)])
        latest = self._latest.item(int(self._latest.argmax()))
        if latest > time:
            return self._estimates(latest)
        return time, (self._reports[:, 0], self._reports[:, 1])


class BayesAdvised(Advised):
    """Also tells the rule `bayes` of every signal, so that it knows how errors are correlated."""

    rule: Bayes

    def __init__(
        self,
        setup: GroupSetup,
        beliefs: Beliefs,
        overridden: Collection[str],
        nodes: Sequence[Hashable],
        neighbourhoods: Neighbourhoods,
    ) -> None:
        name = setup.kind.__name__
        if setup.has_process:
            raise ValueError(
                f"{name} has a `run` process, which may buy at any time, but the rule 'bayes' "
                "needs each generation to buy together. Write choose_precision instead, or use "
                "another rule."
            )
        if "update" in overridden:
            raise ValueError(f"{name} has its own update, but {_UNKNOWN_ERRORS}. Use another rule.")
        rule = Bayes(neighbourhoods, setup.threads)
        super().__init__(setup, beliefs, overridden, (nodes, neighbourhoods.network), rule)
        self.substitutes["receive"] = _UNKNOWN_SOURCE
        self.setters, self.unsettable = {}, dict.fromkeys(self.setters, _UNKNOWN_ERRORS)
        self._buyers = np.empty(0, np.int64)  # whose latest signals the rule has yet to count

    def joined(self, rows: np.ndarray) -> None:
        super().joined(rows)
        self.rule.start(self.beliefs.space)

    def pool(self, rows: np.ndarray, time: float) -> None:
        self._count_purchases()
        super().pool(rows, time)
        self.rule.forecast(time)
        self._buyers = rows

    def check_can_receive(self, is_private: bool) -> None:
        if is_private:
            raise ValueError(f"Group {self.setup.name!r} cannot receive this: {_UNKNOWN_SOURCE}.")

    def receive(
        self, rows: np.ndarray, signals: np.ndarray, precisions: np.ndarray, at: float | None
    ) -> None:
        at = self.evidence_time(at, self.rule.time)
        informed = ~np.isnan(signals) & (precisions > 0)
        distinct = max(len(np.unique(values[informed])) for values in (signals, precisions))
        self.check_can_receive(is_private=distinct > 1)
        super().receive(rows, signals, precisions, at)
        if distinct:
            self._count_purchases()
            self.rule.forecast(at)
            self._observe(rows[informed], precisions[informed], public=True)

    def _count_purchases(self) -> None:
        buyers, self._buyers = self._buyers, self._buyers[:0]
        self._observe(buyers, self.table.get(PRECISION, buyers), public=False)

    def _observe(self, rows: np.ndarray, precisions: np.ndarray, public: bool) -> None:
        self.rule.observe(np.bincount(rows, precisions, len(self.nodes)).astype(float), public)


def _check_servable(setup: GroupSetup, beliefs: Beliefs) -> None:
    if not isinstance(setup.schedule, Timetable):
        raise ValueError(
            "Advice passes from one generation to the next, so all agents must wake together: "
            f"the schedule must be Every or At, but is {setup.schedule}."
        )
    if isinstance(beliefs, ShortMemory):
        raise ValueError(
            "Advice cannot be combined with memory: a pool mixes all earlier signals, so the "
            "oldest can't be taken out of it again."
        )
    if not isinstance(beliefs, ScalarFilter):
        raise ValueError(
            f"Advice passes on only an estimate of the state, which is not enough to forecast "
            f"{beliefs.prior}. Use a one-dimensional Markov process as the prior: BrownianMotion, "
            "OrnsteinUhlenbeck or Constant."
        )


@kernel
def _report(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    first = int(cells[ID])
    reports, latest = matrix_at(constants, REPORTS)[first:], matrix_at(constants, LATEST)
    time = work[NOW]
    for i in range(size):
        reports[i, 0], reports[i, 1] = work[ESTIMATE + i], work[VARIANCE + i]
        if cells[SINCE + i] > time:
            time = cells[SINCE + i]
    latest[first // LANES, int(first % LANES > 0)] = time


@kernel
def _adopt(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """Make the pools the beliefs, as of NOW, of the agents who have advisers."""
    first = int(cells[ID])
    means = vector_at(constants, POOLED_MEANS)[first:]
    variances = vector_at(constants, POOLED_VARIANCES)[first:]
    advisers = vector_at(constants, ADVISERS)[first:]
    for i in range(size):
        if advisers[i]:
            replace_lane(cells, work, constants, i, means[i], variances[i])
