"""A learner's wake-up as a routine, and what a group of learners can do beside others."""

import math
from typing import Any

import numpy as np

from beliefsim.environments import GaussianProcess
from beliefsim.simulator import Check, Group
from beliefsim.simulator.checks import FINITE, UP_TO_INFINITY
from beliefsim.simulator.engine.runner import Runner
from beliefsim.simulator.layout import STATE, Slot
from beliefsim.simulator.routine import Hook, Routine, Stage

from ..beliefs import columns
from ..beliefs.base import Filtered, beliefs_for
from ..beliefs.columns import EVIDENCE_SLOT, MEAN_SLOT, TIME_SLOT, VARIANCE_SLOT, WEIGHT_SLOT
from ..beliefs.kalman import update_scalar
from ..beliefs.memory import end_choice, make_room
from .signals import buy, buy_and_update_scalar, forecast_lane, receive_lane, settle

_PRECISION, _STATE = Slot(columns.PRECISION), Slot(STATE, work=True)
_SIGNAL, _SPENDING = Slot(columns.SIGNAL, work=True), Slot(columns.SPENDING, work=True)
_LOSS = Slot(columns.LOSS, work=True)
_SIGNAL_OR_MISSING = Check("finite, or NaN for a missing one", lambda x: abs(x) != math.inf)


def _compiled_forecast(self: Any, at: float) -> tuple[float, float]:
    return forecast_lane(self._cells_address, self._work_address, self._shared, self.now, float(at))


def _compiled_receive(self: Any, signal: float, precision: float, at: float | None = None) -> None:
    when = self.now if at is None else float(at)
    receive_lane(
        self._cells_address,
        self._work_address,
        self._shared,
        self.now,
        float(signal),
        float(precision),
        when,
    )


class Learning(Routine):
    """Forecast, choose, pay, observe, update, act."""

    cell_end = columns.CELL_END
    slots = {
        **Routine.slots,
        "precision": _PRECISION,
        "spent": Slot(columns.SPENT),
        "mean": MEAN_SLOT,
        "variance": VARIANCE_SLOT,
    }
    outcomes = {
        "squared_error": Slot(columns.SQUARED_ERROR, work=True),
        "spending": _SPENDING,
        "loss": _LOSS,
    }
    traced = {"state": _STATE, "signal": _SIGNAL, "mean": MEAN_SLOT}
    looked = ("mean", "variance")
    rates = ("spending",)
    shares = {"never_bought": "precision"}

    def __init__(self, group: Group, reacts: bool, usual_loss: bool) -> None:
        template: Any = group.template
        self.group, self.prior = group, _prior(group)
        self.beliefs = beliefs = beliefs_for(self.prior, template.memory)
        self.extra_cells, self.work_end = beliefs.extra_cells, columns.WORK_END + beliefs.extra_work
        self.look = beliefs.look

        choice: list[Stage] = [beliefs.look]
        if not group.has_process:
            choice.append(Hook("choose_precision", result=_PRECISION, least=0.0))
        choice.append(Hook("price", _PRECISION, _SPENDING))
        if template.memory:
            choice = [make_room, *choice, end_choice]
        scalar = beliefs.take_in == [update_scalar]
        self.stages = [*choice, *([buy_and_update_scalar] if scalar else [buy, *beliefs.take_in])]
        if reacts:
            self.stages.append(Hook("on_signal", _SIGNAL, guard=_PRECISION))
        self.stages += [Hook("action_loss", _STATE, _LOSS, always_compiled=usual_loss), settle]

        self.in_machine_code = isinstance(beliefs, Filtered)
        missing = (
            "a compiled method can forecast or receive only if its prior has a state-space form"
        )
        self.substitutes = {
            "forecast": _compiled_forecast if self.in_machine_code else missing,
            "receive": _compiled_receive if self.in_machine_code else missing,
            "observe": "observe is for `run` processes",
        }

    def attach(self, runner: Runner) -> None:
        self.runner = runner
        runner.members.set_key(columns.NOISE_KEY, "signals")
        self.beliefs.attach(runner)

    def joined(self, rows: np.ndarray) -> None:
        self.beliefs.joined(rows)

    def kept(self, rows: np.ndarray) -> None:
        self.beliefs.kept(rows)

    def check_horizon(self, until: float) -> None:
        self.beliefs.check_horizon(until)

    def forecast(self, agent: Any, at: float) -> tuple[float, float]:
        at = self.runner.clock.checked_time("The time of a forecast", at)
        if self.in_machine_code and not self.group.compiled:
            return forecast_lane(
                agent._cells_address,
                agent._work_address,
                self.runner.members.address,
                agent.now,
                at,
            )
        mean, variance = self.runner.look(
            np.array([agent._table_row]), at, MEAN_SLOT, VARIANCE_SLOT
        )
        return mean.item(), variance.item()

    def receive(self, agent: Any, signal: float, precision: float, at: float | None) -> None:
        signal = _SIGNAL_OR_MISSING.number("A received signal", signal)
        precision = UP_TO_INFINITY.number("A received signal's precision", precision)
        if self.in_machine_code and not self.group.compiled:
            at = self._evidence_time(at, self.runner.cells.view[agent._cells_index + columns.SINCE])
            address = self.runner.members.address
            receive_lane(
                agent._cells_address, agent._work_address, address, agent.now, signal, precision, at
            )
        else:
            self.receive_rows(
                np.array([agent._table_row]), np.array([signal]), np.array([precision]), at
            )
        if not (self.runner.busy or self.group.has_process):  # so it came from outside
            self.group.replan()

    def receive_rows(
        self, rows: np.ndarray, signals: np.ndarray, precisions: np.ndarray, at: float | None
    ) -> None:
        runner = self.runner
        self.group._about_to_change()
        at = self._evidence_time(at, runner.cells.get(columns.SINCE, rows).max(initial=0))
        precisions = np.where(np.isnan(signals), 0.0, precisions)
        for batch, part in runner.batches(rows):
            batch[TIME_SLOT] = at
            runner.looking.many(batch)
            batch[EVIDENCE_SLOT], batch[WEIGHT_SLOT] = signals[part], precisions[part]
            for stage in self.beliefs.take_in:
                runner.apply(stage, batch)
            batch[TIME_SLOT] = runner.clock.now
            runner.looking.many(batch)

    def _evidence_time(self, at: float | None, last_signal: float) -> float:
        now = self.runner.clock.now
        at = now if at is None else FINITE.number("The time of a received signal", at)
        if not last_signal <= at <= now:
            raise ValueError(
                f"A received signal must be about a time between the last signal ({last_signal:g}) "
                f"and now ({now:g}), but is about {at:g}."
            )
        self.runner.record(now)  # the timeline must not see the evidence before it came
        return at


class LearnerGroup(Group):
    """A group of learners. It also has the columns `mean`, `variance`, `precision` and `spent`."""

    def forecast(self, at: float) -> tuple[np.ndarray, np.ndarray]:
        """Each agent's mean and variance of the state at a later time."""
        at = self.sim.clock.checked_time("The time of a forecast", at)
        self._pace.sync()
        mean, variance = self._runner.look(self._members.rows(), at, MEAN_SLOT, VARIANCE_SLOT)
        return mean, variance

    def receive(
        self, signal: Any, precision: Any, at: float | None = None, where: Any = None
    ) -> None:
        """All agents, or those that a mask picks, take in free evidence.

        The signal and its precision are each one number, or an array with one for each agent.
        """
        rows = self._rows(where)
        signals = self._each("A received signal", _SIGNAL_OR_MISSING, signal, rows)
        precisions = self._each("A received signal's precision", UP_TO_INFINITY, precision, rows)
        routine: Any = self._runner.routine
        routine.receive_rows(rows, signals, precisions, at)
        self._changed()

    def _each(self, name: str, check: Check, values: Any, rows: np.ndarray) -> np.ndarray:
        array = check.array(name, values)
        if array.shape == (len(self),):
            return array[rows]
        if array.shape not in ((), rows.shape):
            raise ValueError(f"{name} has shape {array.shape}, but there are {len(rows):,} agents.")
        return np.broadcast_to(array, rows.shape)


def _prior(group: Group) -> GaussianProcess:
    template: Any = group.template
    truth = group.environment.process if group.environment else None
    if not isinstance(truth, GaussianProcess):
        raise TypeError(
            f"{type(template).__name__} learns about a state, so it needs an Environment or a "
            f"Replay, not {group.environment!r}."
        )
    return template.prior or truth
