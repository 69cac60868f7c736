"""A sampler's decisions, as a routine."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from beliefsim.environments import ChoiceTask, GaussianProcess, JumpProcess
from beliefsim.environments.gaussian.dense import evaluate
from beliefsim.simulator import Poisson
from beliefsim.simulator.checks import check_memory
from beliefsim.simulator.engine import (
    NOW,
    Activity,
    Batch,
    Columns,
    GroupSetup,
    Hook,
    Routine,
    Seat,
    Table,
)

from ..ddm.deciding import Deciding, Decision, next_number
from ..ddm.looks import Looks
from ..ddm.optimal.universal import natural_units
from ..ddm.passage.curves import SCALE
from ..ddm.rules import Rule
from . import stages
from .rules import BoundaryRule, GroupRule, LooksRule, WaldRule

_LATEST = (
    stages.STARTED,
    stages.RT,
    stages.CHOICE,
    stages.DIFFERENCE,
    stages.ACCURACY,
    stages.PAYOFF,
)
_FIELDS = {
    "cost": stages.COST,
    "sigma0": stages.SIGMA0,
    "alpha": stages.ALPHA,
    "prior_gap": stages.PRIOR_GAP,
    "trials": stages.TRIALS,
}
_ROW_BYTES = 64


class Sampling(Routine):
    """A decision is an activity, so a sampler's wake-up is the end of one."""

    layout = stages.SAMPLER
    activity: Activity

    def __init__(
        self, setup: GroupSetup, rule: Rule | None, left_out: set[str], reacts: bool
    ) -> None:
        """`left_out` names those of `sigma0` and `prior_gap` that the environment is to supply."""
        super().__init__(setup)
        self.stages = [stages.conclude, Hook("on_decision")] if reacts else [stages.conclude]
        self.field_cells, self.optional = _FIELDS, ("accuracy",)
        self.traced = {
            "started": stages.STARTED,
            "choice": stages.CHOICE,
            "difference": stages.DIFFERENCE,
        }
        self.dtypes = {"decisions": {"correct": "boolean"}}
        self.substitutes = {"decide": "decide is for `run` processes"}

        self._task = setup.environment if isinstance(setup.environment, ChoiceTask) else None
        self.prior = None if self._task else _prior(setup)
        self._rule = _group_rule(rule, self._task, left_out)
        takes_tasks_prior = self._task and type(self._rule) is GroupRule and "sigma0" in left_out
        if self._task and takes_tasks_prior and self._task.sigma0:
            self.field_defaults = {"sigma0": self._task.sigma0}  # so that it can be changed
        self._left_out = left_out - set(self.field_defaults)

        dealing = [stages.deal_difference] if self._task else []
        self._posing = [*dealing, self._rule.scale]
        look_up = None if self._task else self._look_up
        begin = [*self._posing, self._rule.stop]
        self.activity = Activity(begin, stages.NEXT_RT, stages.TRIALS, look_up)
        self._begun = 0  # decisions that the table does not count

    def attach(self, table: Table) -> None:
        super().attach(table)
        table.set_constant(stages.EVIDENCE_KEY, self.setup.key("evidence"))
        if self._task:
            listed = self._task.differences
            table.set_constant(stages.TASK_KEY, self.setup.key("task"))
            table.set_constant(stages.TASK_SIGMA0, self._task.sigma0)
            table.set_constant(stages.TASK_DIFFERENCES, np.empty(0) if listed is None else listed)

    def joined(self, rows: np.ndarray) -> None:
        for column in _LATEST:
            self.table.set(column, rows, math.nan)
        if self._task and "sigma0" in self._left_out:
            self.table.set(stages.SIGMA0, rows, self._task.sigma0)

    def kept(self, rows: np.ndarray) -> None:
        if self.setup.compiled:
            self._begun += self._counted() - int(self.table.get(stages.BEGUN, rows).sum())

    def changed(self, field: Callable[[str], np.ndarray]) -> None:
        """Check the fields against each other, and make the rule ready for them."""
        alpha = field("alpha")
        if "sigma0" not in self._left_out:
            natural_units(field("cost"), field("sigma0"), math.sqrt(2) * alpha)
        self._rule.make_ready(self.table, float(alpha.min()))

    def _look_up(self, batch: Batch) -> None:
        """The difference is the state now, and the prior is the process's for this time."""
        assert self.setup.path
        times = batch[NOW]
        batch[stages.NEXT_DIFFERENCE] = self.setup.path.at(times)
        if "sigma0" in self._left_out:
            batch[stages.SIGMA0] = np.sqrt(evaluate(self.prior, "covariance", times, times) / 2)
        if "prior_gap" in self._left_out:
            batch[stages.PRIOR_GAP] = evaluate(self.prior, "mean", times)

    def begin(self, seat: Seat) -> Deciding:
        """A plain agent's next decision. Its stages are a compiled one's, but for the last."""
        agent, table, now = seat.agent, self.table, self.setup.clock.now
        batch = Batch(table.cells, table.work, np.array([seat.row]))
        seat.set(NOW, now)
        seat.set(stages.BEGUN, next_number(agent))
        if not self._task:
            self._look_up(batch)
        for name, column in _FIELDS.items():
            if getattr(agent, name) is not None:
                seat.set(column, getattr(agent, name))
        self._rule.make_ready(table, agent.alpha)
        for stage in self._posing:
            table.apply(stage, batch)
        self._begun += 1
        difference, rule = seat.get(stages.NEXT_DIFFERENCE), self._rule.stopping(seat)
        ended = partial(_count, seat, now, difference, agent.cost)
        return Deciding(agent, difference, rule, self.setup.priority, ended)

    def check_horizon(
        self, until: float, wakeups: float, field: Callable[[str], np.ndarray]
    ) -> None:
        later = 0.0  # decisions that follow another; a horizon may cut them off
        if until == math.inf:
            later = float((field("trials") - 1.0).sum()) * max(wakeups, 1)
            what = f"The decisions of group {self.setup.name!r}"
            check_memory(what, 2 * later * _ROW_BYTES, "Use fewer agents or trials.")
        path = self.setup.path
        if not self._task and path and path.capacity:
            apart = len(self.table) if isinstance(self.setup.schedule, Poisson) else 1
            path.path.check_horizon(0, wakeups * apart + later)

    def summary(self, wakeups: int) -> Columns:
        begun = self._begun + (self._counted() if self.setup.compiled else 0)
        return {"decisions": wakeups, "undecided": begun - wakeups}

    def _counted(self) -> int:
        return int(self.table.cells.totals([int(stages.BEGUN)], self.table.size)[0, 0])

    def tables(self, log: Callable[[str], Columns]) -> dict[str, Callable[[], Columns]]:
        return {"decisions": partial(_decisions, log, self.setup.measures)}


def _count(seat: Seat, started: float, difference: float, cost: float, decision: Decision) -> None:
    """A plain agent's decision has ended, and goes into the results unless the agent has left."""
    if seat.is_taken:
        seat.set(stages.NEXT_STARTED, started)
        seat.set(stages.NEXT_DIFFERENCE, difference)
        seat.set(stages.NEXT_COST, cost)
        seat.set(stages.NEXT_RT, decision.rt)
        seat.set(stages.NEXT_CHOICE, decision.choice)
        seat.home.check_can_record()
        seat.home.record_one(seat)


def _decisions(log: Callable[[str], Columns], measures: tuple[str, ...]) -> Columns:
    rows = log("started")
    columns = {"agent": rows["agent"], "time": rows["started"], "rt": rows["rt"]}
    columns |= {"choice": rows["choice"].astype(np.int64), "difference": rows["difference"]}
    columns["correct"] = rows["accuracy"]
    return columns | {name: rows[name] for name in measures if name not in ("accuracy", "rt")}


def _prior(setup: GroupSetup) -> GaussianProcess:
    process = setup.environment.process if setup.environment else None
    prior = process.gaussian if isinstance(process, JumpProcess) else process
    if not isinstance(prior, GaussianProcess):
        raise TypeError(
            f"{setup.kind.__name__} decides about one difference, so it needs a ChoiceTask, an "
            f"Environment of one variable or a Replay, not {setup.environment!r}."
        )
    return prior


def _group_rule(rule: Rule | None, task: ChoiceTask | None, left_out: set[str]) -> GroupRule:
    listed = np.empty(0) if task is None or task.differences is None else task.differences
    if isinstance(rule, Looks):
        return LooksRule(rule)
    if rule is not None:
        return BoundaryRule(rule, float(abs(listed).min()) if len(listed) else 0.0)
    levels, counts = np.unique(listed, return_counts=True)
    if len(levels) == 2 and levels[0] == -levels[1] and left_out == {"sigma0", "prior_gap"}:
        size = SCALE.number("The size of ChoiceTask's differences", levels[1])
        return WaldRule(size, math.log(counts[1] / counts[0]))
    return GroupRule()
