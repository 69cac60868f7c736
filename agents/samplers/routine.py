"""A sampler's decisions as a routine, and what a group of samplers can do beside others."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import simpy

from beliefsim.environments import ChoiceTask, GaussianProcess
from beliefsim.environments.choice_task import deal
from beliefsim.environments.gaussian.dense import evaluate
from beliefsim.simulator import Group, Poisson
from beliefsim.simulator.checks import check_memory
from beliefsim.simulator.engine.ledger import Trace
from beliefsim.simulator.engine.loops import TRACE_LEAD
from beliefsim.simulator.engine.runner import Runner
from beliefsim.simulator.kernels import Word, stream_key
from beliefsim.simulator.layout import COLUMN, WAKEUPS, Slot
from beliefsim.simulator.results.snapshot import mean_of
from beliefsim.simulator.routine import Columns, Hook, Routine

from ..ddm.deciding import Deciding, Decision, evidence_key, next_number
from ..ddm.looks import Looks
from ..ddm.optimal.universal import natural_units, universal_curve
from ..ddm.passage.curves import FLAT, SCALE
from ..ddm.rules import stopping
from ..ddm.stopping import CurveStopping, LookStopping, Stopping
from . import deciding as turns
from .deciding import CURVE, LOOKS, OPTIMAL, WALD, Fields, Method, Task, curve_units
from .decision_tables import DecisionTables
from .queue import Turns, TurnsApart, TurnsTogether

_FEWER = "Use fewer agents or trials."
_NONE, _NO_UNITS = np.empty(0), (0.0, 0.0, 0.0, 0.0)
LATEST = {
    "accuracy": Slot(turns.ACCURACY),
    "rt": Slot(turns.RT),
    "payoff": Slot(turns.PAYOFF),
    "started": Slot(turns.STARTED),
    "choice": Slot(turns.CHOICE),
    "difference": Slot(turns.DIFFERENCE),
}


class Sampling(Routine):
    """A sampler's wake-up is the end of a decision. All of them are kept, in the runner's trace."""

    cell_end = turns.CELL_END
    slots = {**Routine.slots, **LATEST}
    traced = {name: LATEST[name] for name in ("started", "choice", "difference")}
    substitutes = {"decide": "decide is for `run` processes"}

    def __init__(self, group: Group, reacts: bool) -> None:
        self.group, environment = group, group.environment
        self.rule: Any = vars(group.template)["rule"]
        self.stages = [turns.conclude, *[Hook("on_decision")] * reacts]
        self.path: Any = None
        self.task = Task(0.0, _NONE, Word(0))
        self.awaited: simpy.Event | None = None
        self._wald: tuple[float, float, float, float] | None = None
        if isinstance(environment, ChoiceTask):
            self._take_task(environment)
        elif environment and isinstance(environment.process, GaussianProcess):
            self.path, self.prior = group.sim._path(environment), environment.process
        else:
            raise TypeError(
                f"{type(group.template).__name__} decides about a difference, so it needs a "
                f"ChoiceTask, an Environment or a Replay, not {environment!r}."
            )
        #: Whether an agent's next decisions are known already, barring outside changes.
        self.settled = self.path is None and not reacts
        self._quietest = math.inf  # the least alpha for which the rule has been made ready
        self._begun = self._judged = self._hits = self._counted = self._announced = 0

    def _take_task(self, task: ChoiceTask) -> None:
        group, listed = self.group, _NONE if task.differences is None else task.differences.copy()
        self.task = Task(task.sigma0, listed, stream_key(group.sim.seed, "task", group.stream))
        template: Any = copy.copy(group.template)
        if template.rule is not None or template.sigma0 is not None:
            return
        levels, counts = np.unique(listed, return_counts=True)
        if len(levels) == 2 and levels[0] == -levels[1] and template.prior_gap is None:
            size = SCALE.number("The size of ChoiceTask's differences", levels[1])
            self._wald = size, math.log(counts[1] / counts[0]), 0.0, 0.0
        elif task.sigma0:
            template.sigma0, group.template = task.sigma0, template  # so that it can be changed

    def attach(self, runner: Runner) -> None:
        self.runner, self._shows_trace = runner, runner.trace is not None
        self.log = runner.trace = Trace([*runner.measures, *self.traced], "decisions", _FEWER)
        self.log_width = TRACE_LEAD + len(self.log.names)
        slots = runner.members.slots
        self.fields = Fields(*(slots[n].offset if n in slots else 0 for n in Fields._fields))

    def pace(self, runner: Runner, priority: int) -> Turns | None:
        self.priority, schedule = priority, self.group.schedule
        if not self.group.compiled:
            return None
        if schedule is None:
            return Turns(runner, priority)
        kind = TurnsApart if isinstance(schedule, Poisson) else TurnsTogether
        return kind(runner, priority, schedule)

    def joined(self, rows: np.ndarray) -> None:
        self.runner.cells.set(turns.LASTS, rows, -1.0)
        for slot in LATEST.values():
            self.runner.cells.set(slot.offset, rows, math.nan)

    def kept(self, rows: np.ndarray) -> None:
        cells, everyone = self.runner.cells, self.runner.members.rows()
        self._begun += int(cells.get(turns.BEGUN, everyone).sum())
        self._begun -= int(cells.get(turns.BEGUN, rows).sum())
        self._count()

    def changed(self) -> None:
        """Check the fields against each other, and make the rule ready for them."""
        members = self.runner.members
        if members.size:
            cost, sigma0, alpha = (members.get(n, members.rows()) for n in Fields._fields[:3])
            if "sigma0" in members.numeric:
                natural_units(cost, sigma0, math.sqrt(2) * alpha)
            self._make_ready(float(alpha.min()))

    def _make_ready(self, alpha: float) -> None:
        """Quiet evidence is the last to stop, so a function is followed for the least alpha."""
        if alpha >= self._quietest:
            return
        rule, curve, looks = self.rule, FLAT, (_NONE, _NONE)
        if rule is None and self._wald:
            kind, units = WALD, self._wald
        elif rule is None:
            kind, units, curve = OPTIMAL, _NO_UNITS, universal_curve()
        elif isinstance(rule, Looks):
            kind, units, looks = LOOKS, _NO_UNITS, (rule.times, rule.thresholds)
        else:
            least = abs(self.task.differences).min() if len(self.task.differences) else 0.0
            ready: Any = stopping(rule, alpha, float(least))
            numbers: Any = map(float, (ready.origin, ready.length, ready.duration, ready.start))
            kind, units, curve = CURVE, tuple(numbers), ready.curve
        self.method = Method(kind, units, curve.cells, *looks, evidence_key(self.group))
        self.curve, self._quietest = curve, alpha

    def setting(self) -> tuple[Fields, Method, Task]:
        return self.fields, self.method, self.task

    def problems(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The state at these times, and the `sigma0` and gap of its prior."""
        variances = evaluate(self.prior, "covariance", times, times)
        return self.path.at(times), np.sqrt(variances / 2), evaluate(self.prior, "mean", times)

    def begin(self, agent: Any) -> Deciding:
        """A plain agent's next decision, with the draws that a compiled one would have."""
        self.runner.check_in_process(agent)
        if self.path:
            difference, sigma0, gap = (x.item() for x in self.problems(np.array([agent.now])))
        else:
            difference = deal(*self.task, Word(agent.id), Word(next_number(agent)))
            sigma0, gap = self.task.sigma0, 0.0
        sigma0 = sigma0 if agent.sigma0 is None else agent.sigma0
        gap = gap if agent.prior_gap is None else agent.prior_gap
        self._make_ready(agent.alpha)
        method, numbers = self.method, map(float, (agent.cost, sigma0, agent.alpha, gap))
        units = curve_units(method.kind, method.units, *numbers)
        rule: Stopping = LookStopping(method.looks, method.thresholds, units[3])
        if method.kind != LOOKS:
            rule = CurveStopping(self.curve, *units)
        self.runner.cells.view[agent._cells_index + turns.BEGUN] += 1
        return _Counted(self, agent, difference, rule)

    def keep(self, parts: list[np.ndarray]) -> None:
        """Add rows to the log."""
        self.log.room(sum(map(len, parts)))
        for part in parts:
            self.log.size += len(part)
            self.log.rows()[self.log.size - len(part) :] = part

    def decided(self) -> simpy.Event:
        pace = self.group._pace
        pace.sync()
        if not self.awaited:
            self.awaited, self._announced = self.runner.clock.event(), self.log.size
        if isinstance(pace, Turns):
            pace.watch()
        return self.awaited

    def announce(self) -> None:
        """Tell whoever waits for `decided`, if a decision has ended."""
        if self.awaited and self.log.size > self._announced:
            event, self.awaited = self.awaited, None
            event.succeed()

    def check_horizon(self, until: float) -> None:
        group, members = self.group, self.runner.members
        times: Any = group._pace.times_before(until)
        starts = len(times) if np.ndim(times) else times
        later = 0.0  # decisions that follow another; a horizon may cut them off
        if until == math.inf and "trials" in members.numeric:
            later = float((members.get("trials", members.rows()) - 1.0).sum()) * max(starts, 1)
            size = 2 * (later - self.log.size) * self.log.row_bytes
            check_memory(f"The decisions of group {group.name!r}", size, _FEWER)
        if self.path and self.path.capacity:
            self.path.check_horizon(0, starts + later)
        if isinstance(self.group._pace, Turns):
            self.group._pace.watch()

    def summary(self) -> Columns:
        self._count()
        members, finished = self.runner.members, self.log.size
        begun = self._begun + int(members.cells.totals([turns.BEGUN], members.size)[0, 0])
        accuracy = self._hits / self._judged if self._judged else math.nan
        return {"accuracy": accuracy, "decisions": finished, "undecided": begun - finished}

    def _count(self) -> None:
        """Count the right choices, without the ties, whose NaN has spoilt the agents' totals."""
        runner, place = self.runner, list(self.runner.measures).index("accuracy")
        fresh = self.log.rows()[self._counted :, TRACE_LEAD + place]
        self._counted = self.log.size
        self._hits += int(np.count_nonzero(fresh == 1))
        self._judged += int(np.count_nonzero(fresh == fresh))
        if self._judged < self._counted:
            cells, rows = runner.cells, runner.members.rows()
            shares = mean_of(cells.get(turns.HITS, rows), cells.get(turns.JUDGED, rows))
            totals = runner.members.totals + place * COLUMN
            cells.set(totals, rows, shares * cells.get(WAKEUPS, rows))

    def tables(self) -> dict[str, Callable[[], Any]]:
        tables = DecisionTables(self.runner, self.log.rows(), ["time", "agent", *self.log.names])
        trace = tables.trace if self._shows_trace else lambda: None
        return {"decisions": tables.decisions, "timeline": tables.timeline, "trace": trace}


class _Counted(Deciding):
    """A plain sampler's decision, which goes into the results when it ends."""

    def __init__(self, routine: Sampling, agent: Any, difference: float, rule: Stopping) -> None:
        super().__init__(agent, difference, rule, routine.priority)
        self._routine, self._agent = routine, agent
        self._facts = {turns.BEGINS: agent.now, turns.FACES: difference, turns.PAYS: agent.cost}

    def stop(self) -> Decision:
        routine, agent, fresh = self._routine, self._agent, not self.triggered
        decision = super().stop()
        if fresh and agent._runner is routine.runner:  # and so it has not been removed
            facts = self._facts | {turns.LASTS: decision.rt, turns.PICKS: decision.choice}
            for offset, value in facts.items():
                routine.runner.cells.view[agent._cells_index + offset] = value
            routine.runner.wake_from_process(agent)
            if routine.awaited:  # after the others that end at this instant
                routine.runner.clock.alarm(agent.now, routine.priority, routine.announce, 1)
        return decision


class SamplerGroup(Group):
    """A group of samplers.

    It also has the columns of each agent's latest finished decision, which are NaN before its
    first: `started`, `rt`, `choice`, `difference`, `accuracy` and `payoff`.
    """

    @property
    def decided(self) -> simpy.Event:
        """An event that happens just after the group's next decision ends."""
        routine: Any = self._runner.routine
        return routine.decided()

    def _changed(self) -> None:
        super()._changed()
        if not (self._preparing or self._runner.busy):
            routine: Any = self._runner.routine
            routine.changed()
            if isinstance(self._pace, Turns):
                self._pace.changed()

    def _plans(self) -> bool:
        return not self._preparing  # so that a change that the rule refuses is undone
