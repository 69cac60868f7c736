"""The wake-ups of learners who hear advice.

Pooling needs everyone's belief at once, so it comes between wake-ups and replaces the beliefs in
the table. The wake-up itself is any learner's, and keeps its speed.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.environments import GaussianProcess
from beliefsim.simulator import Group
from beliefsim.simulator.engine.loops import block_of, chunk_start, fill
from beliefsim.simulator.engine.runner import Runner
from beliefsim.simulator.engine.scheduler import Together
from beliefsim.simulator.kernels import kernel, pointer, shifted
from beliefsim.simulator.layout import ESTIMATE, LANES, NOW, Blocks
from beliefsim.simulator.routine import Columns
from beliefsim.simulator.schedules import Timetable

from ..beliefs.columns import DEVIATION, DRIFT, LEVEL, PRECISION, SINCE, SPREAD, VARIANCE
from ..beliefs.kalman import forecast_scalar
from ..learners.routine import Learning
from .correlated import Bayes, Circles
from .network import only_listening
from .pooling import Pools, Rule

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_UNKNOWN_SOURCE = (
    "the rule 'bayes' must know whose signals share their noise, so it takes outside evidence only "
    "as a public signal: group.receive with one signal and one precision, between wake-ups"
)


class Listening(Learning):
    """A learner's routine, with a pooling before each wake-up but the group's first."""

    def __init__(
        self,
        group: Group,
        nodes: Sequence[Hashable],
        network: csr_array,
        rule: Rule,
        **options: bool,
    ) -> None:
        super().__init__(group, **options)
        _check_servable(group, self.prior)
        self.nodes, self.network, self.rule = nodes, network, rule
        self.last_wakeup: float | None = None

    def pace(self, runner: Runner, priority: int) -> Generations:
        return Generations(runner, priority, self)

    def check_resize(self, born: int, change: int) -> None:
        size = len(self.nodes)
        if born and change:
            raise ValueError(
                f"Group {self.group.name!r} has an agent for each node of its advice graph, so "
                "none can be added or removed. Each wake-up is already a new generation."
            )
        if change not in (0, size):
            raise ValueError(
                f"The advice graph has {size:,} nodes, so n must be {size}, but is {change}."
            )

    def labels(self, ids: np.ndarray) -> Columns:
        return {"node": np.fromiter(map(self.nodes.__getitem__, ids.tolist()), object, len(ids))}

    def listen(self, time: float, rows: np.ndarray | None) -> None:
        """Give the pool of what they hear to these agents, or all, who are about to wake."""
        last, self.last_wakeup = self.last_wakeup, time
        if last is None:
            return
        runner = self.runner
        network = self.network if rows is None else only_listening(self.network, rows)
        last, estimates = self._estimates(last)
        with runner.waking():
            try:
                pools = self.rule.pool(network, *estimates)
            except BaseException as error:
                runner.fail(error, runner.work, time)
        self._in_blocks(_adopt, last, network.indptr, *pools)
        if not self.group.compiled:  # plain agents keep their last look at their belief
            runner.work.set(NOW, runner.members.rows(), math.nan)

    def _estimates(self, time: float) -> tuple[float, Pools]:
        """The time of the latest wake-up or signal, and everyone's belief about the state then."""
        # Side by side in memory, an adviser's mean and variance cost one cache miss.
        means, variances = np.empty((len(self.nodes), 2)).T
        latest = max(self._in_blocks(_report, time, means, variances))
        return self._estimates(latest) if latest > time else (time, (means, variances))

    def _in_blocks(self, job: Any, *arguments: Any) -> list[float]:
        members, results = self.runner.members, []

        def run(first: int, stop: int, work: Blocks) -> None:
            results.append(job(members.address, work.address, first, stop, *arguments))

        self.runner.in_chunks(run, self.runner.threads_for(members.size))
        return results


class BayesianListening(Listening):
    """Also tells the rule `bayes` of every signal, so that it knows how errors are correlated."""

    rule: Bayes

    def __init__(
        self, group: Group, nodes: Sequence[Hashable], circles: Circles, **options: bool
    ) -> None:
        if group.has_process:
            raise ValueError(
                f"{type(group.template).__name__} has a `run` process, which may buy at any time, "
                "but the rule 'bayes' needs each generation to buy together. Write "
                "choose_precision instead, or use another rule."
            )
        super().__init__(
            group, nodes, circles.network, Bayes(circles, group.sim.threads), **options
        )
        self.substitutes = {**self.substitutes, "receive": _UNKNOWN_SOURCE}
        self._buyers = np.empty(0, np.int64)  # whose latest signals the rule has yet to count

    def joined(self, rows: np.ndarray) -> None:
        super().joined(rows)
        self.rule.start(self.prior.state_space)

    def listen(self, time: float, rows: np.ndarray | None) -> None:
        self._count_purchases()
        super().listen(time, rows)
        self.rule.forecast(time)
        self._buyers = self.runner.members.rows() if rows is None else rows

    def receive(self, agent: Any, signal: float, precision: float, at: float | None) -> None:
        raise ValueError(f"An agent cannot receive on its own: {_UNKNOWN_SOURCE}.")

    def receive_rows(
        self, rows: np.ndarray, signals: np.ndarray, precisions: np.ndarray, at: float | None
    ) -> None:
        self.group._about_to_change()
        at = self._evidence_time(at, self.rule.time)
        informed = ~np.isnan(signals) & (precisions > 0)
        distinct = max(len(np.unique(values[informed])) for values in (signals, precisions))
        if distinct > 1 or self.runner.busy:
            raise ValueError(f"Group {self.group.name!r} cannot receive this: {_UNKNOWN_SOURCE}.")
        super().receive_rows(rows, signals, precisions, at)
        if distinct:
            self._count_purchases()
            self.rule.forecast(at)
            self._observe(rows[informed], precisions[informed], public=True)

    def _count_purchases(self) -> None:
        buyers, self._buyers = self._buyers, self._buyers[:0]
        self._observe(buyers, self.runner.cells.get(PRECISION, buyers), public=False)

    def _observe(self, rows: np.ndarray, precisions: np.ndarray, public: bool) -> None:
        self.rule.observe(np.bincount(rows, precisions, len(self.nodes)).astype(float), public)


class Generations(Together):
    """Takes the group through one wake-up at a time, so that it can listen before each."""

    def __init__(self, runner: Runner, priority: int, routine: Listening) -> None:
        schedule: Any = runner.group.schedule
        super().__init__(runner, priority, schedule)
        self.routine = routine

    def advance(self, stop: float, now: float) -> None:
        runner = self.runner
        while (time := self.next_time()) < stop and runner.members.size:
            self.number += 1
            self._listen(time, None)
            if runner.program.fused and not self.eager:
                just_after = math.nextafter(time, math.inf)
                runner.sweep(np.array([time]), just_after, min(now, self.next_time()))
            else:
                self.actor.wake(runner.members.rows(), time)
        super().advance(stop, now)

    def wake(self, rows: np.ndarray) -> None:
        if len(rows):
            self._listen(self.clock.now, rows if len(rows) < self.runner.members.size else None)
        super().wake(rows)

    def _listen(self, time: float, rows: np.ndarray | None) -> None:
        self.runner.record(time)  # the timeline must not see the advice before it came
        self.routine.listen(time, rows)


def _check_servable(group: Group, prior: GaussianProcess) -> None:
    template: Any = group.template
    if not isinstance(group.schedule, Timetable):
        raise ValueError(
            "Advice passes from one generation to the next, so all agents must wake together: "
            f"the schedule must be Every or At, but is {group.schedule}."
        )
    if template.memory:
        raise ValueError(
            "Advice cannot be combined with memory: a pool mixes all earlier signals, so the "
            "oldest can't be taken out of it again."
        )
    if prior.state_space is None or prior.state_space.dimension > 1:
        raise ValueError(
            f"Advice passes on only an estimate of the state, which is not enough to forecast "
            f"{prior}. Use a one-dimensional Markov process as the prior: BrownianMotion, "
            "OrnsteinUhlenbeck or Constant."
        )


@kernel
def _report(
    address: int,
    scratch: int,
    first: int,
    stop: int,
    time: float,
    means: np.ndarray,
    variances: np.ndarray,
) -> float:
    """Copy out some chunks' beliefs about a time, and return the time of their latest signal."""
    shared, work, size, latest = pointer(address), pointer(scratch), len(means), time
    for row in range(chunk_start(first, size), chunk_start(stop, size), LANES):
        cells, lanes = block_of(shared, row), min(LANES, size - row)
        fill(shifted(work, NOW), lanes, time)
        forecast_scalar(cells, work, lanes, shared)
        mean, variance = means[row:], variances[row:]
        for i in range(lanes):
            mean[i], variance[i] = work[ESTIMATE + i], work[VARIANCE + i]
            if cells[SINCE + i] > latest:
                latest = cells[SINCE + i]
    return latest


@kernel
def _adopt(
    address: int,
    scratch: int,
    first: int,
    stop: int,
    time: float,
    starts: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Make the pools the beliefs, as of a time, of the agents in some chunks who have advisers."""
    shared, size = pointer(address), len(means)
    expected = shared[LEVEL] + shared[DRIFT] * time
    for row in range(chunk_start(first, size), chunk_start(stop, size), LANES):
        cells, start = block_of(shared, row), starts[row:]
        mean, variance = means[row:], variances[row:]
        for i in range(min(LANES, size - row)):
            if start[i + 1] - start[i] > 1:
                cells[SINCE + i], cells[SPREAD + i] = time, variance[i]
                cells[DEVIATION + i] = mean[i] - expected
