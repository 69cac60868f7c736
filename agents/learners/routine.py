"""A learner's wake-up, as a routine."""

import sys
from collections.abc import Callable, Collection
from functools import cache, partial
from typing import Any

import numpy as np

from beliefsim.simulator import Field
from beliefsim.simulator.checks import FINITE, NON_NEGATIVE
from beliefsim.simulator.engine import (
    ESTIMATE,
    NOW,
    STATE,
    Batch,
    Column,
    GroupSetup,
    Hook,
    Layout,
    Result,
    Routine,
    Setter,
    Stage,
    Subroutine,
    Table,
    pointers,
)
from beliefsim.simulator.kernels import Kernel

from ..beliefs import Beliefs
from ..beliefs.columns import (
    EVIDENCE,
    EVIDENCE_PRECISION,
    LOSS,
    NOISE_KEY,
    PRECISION,
    PREDICTING,
    PRESENT,
    RECEIVING,
    SIGNAL,
    SINCE,
    SPENDING,
    SQUARED_ERROR,
    VARIANCE,
)
from ..beliefs.scalar import NEW_MEAN, NEW_VARIANCE, ScalarFilter, adopt_new_belief, set_belief
from .own import advance_own, assess_own, own_paths
from .signals import (
    add_up_loss,
    buy,
    buy_and_update_scalar,
    forecast_lane,
    receive_lane,
    swap_times,
)

_LARGEST = sys.float_info.max
_CHOOSE = Hook("choose_precision", results=(Result(PRECISION, "zero or more", 0),))
_PRICE = Hook("price", (PRECISION,), (Result(SPENDING),))
_OWN_UPDATE = Hook(
    "update",
    arguments=(EVIDENCE, EVIDENCE_PRECISION),
    results=(
        Result(NEW_MEAN, "a finite mean", -_LARGEST, _LARGEST),
        Result(NEW_VARIANCE, "a finite variance of zero or more", 0.0, _LARGEST),
    ),
    only_where=EVIDENCE_PRECISION,
)
_NEEDS_SCALAR = (
    "that needs a one-dimensional Gaussian Markov prior, such as BrownianMotion or "
    "OrnsteinUhlenbeck, and no memory"
)


class Learning(Routine):
    """Predict, choose, pay, observe, update, act."""

    predict: Stage

    def __init__(self, setup: GroupSetup, beliefs: Beliefs, overridden: Collection[str]) -> None:
        """`overridden` names the methods of `Learner` that the agents' class has its own of."""
        super().__init__(setup)
        self.beliefs, self.layout, self.prior = beliefs, beliefs.layout, beliefs.prior
        self.predict, self.estimate = beliefs.predict, beliefs.estimate
        self.outcomes = {"squared_error": SQUARED_ERROR, "spending": SPENDING, "loss": LOSS}
        self.traced = {"state": STATE, "signal": SIGNAL, "mean": ESTIMATE}
        self.rates, self.shares = ("spending",), {"never_bought": "precision"}
        self.unplotted = ("variance", "squared_error", "spending")

        is_scalar = isinstance(beliefs, ScalarFilter)
        buying: list[Stage | Hook] = (
            [buy_and_update_scalar] if is_scalar else [buy, *beliefs.update]
        )
        receiving: list[Stage | Hook] = [*beliefs.update]
        if "update" in overridden:
            if not is_scalar:
                raise ValueError(f"{setup.kind.__name__} has its own update, but {_NEEDS_SCALAR}.")
            buying = [buy, _OWN_UPDATE, adopt_new_belief]
            receiving = [swap_times, _OWN_UPDATE, swap_times, adopt_new_belief]
        self._own = own_paths(setup)
        if self._own:
            buying = [advance_own, *buying]
        self.stages = [*self._choosing(), *buying, *self._acting(overridden)]
        self._receiving = Subroutine(receiving, RECEIVING)
        self.subroutines = [self._receiving]

        #: Whether one agent can forecast, and receive, in machine code.
        self.forecasts_natively = isinstance(beliefs.predict, Kernel)
        self.receives_natively = self.forecasts_natively and all(
            isinstance(stage, Kernel) or (isinstance(stage, Hook) and setup.compiled)
            for stage in receiving
        )
        reason = (
            "a compiled method can forecast or receive only if its prior has a state-space form"
        )
        self.substitutes = {
            "forecast": _compiled_forecast if self.forecasts_natively else reason,
            "receive": _compiled_receive if self.receives_natively else reason,
            "observe": "observe is for `run` processes",
        }
        if is_scalar:
            self._allow_setting()
        else:
            self.unsettable = dict.fromkeys(("mean", "variance"), _NEEDS_SCALAR)

    def _choosing(self) -> list[Stage | Hook]:
        stages: list[Stage | Hook] = [*self.beliefs.before_choosing, self.beliefs.predict]
        if not self.setup.has_process:
            stages.append(_CHOOSE)
        return [*stages, _PRICE, *self.beliefs.after_choosing]

    def _acting(self, overridden: Collection[str]) -> list[Stage | Hook]:
        stages: list[Stage | Hook] = []
        if "on_signal" in overridden:
            stages.append(Hook("on_signal", (SIGNAL,), only_where=PRECISION))
        usual = "action_loss" not in overridden
        stages.append(Hook("action_loss", (STATE,), (Result(LOSS),), always_compiled=usual))
        return [*stages, add_up_loss]

    def _allow_setting(self) -> None:
        mean, variance = _belief_fields(self.setup.kind.__name__)
        self.setters = {
            "mean": Setter(mean, partial(self._set, NEW_MEAN), set_own_mean),
            "variance": Setter(variance, partial(self._set, NEW_VARIANCE), set_own_variance),
        }

    def _set(self, column: Column, rows: np.ndarray, values: Any) -> None:
        def keep_the_other(batch: Batch) -> None:
            if column is NEW_MEAN:
                batch[NEW_VARIANCE] = batch[VARIANCE]
            else:
                batch[NEW_MEAN] = batch[ESTIMATE]

        given = [(NOW, self.setup.clock.now), (EVIDENCE_PRECISION, 1.0), (column, values)]
        self.table.run([self.predict, keep_the_other, adopt_new_belief], rows, given)

    def allocate(self, layout: Layout) -> None:
        self.beliefs.allocate(layout)
        if self._own:
            self.assess = assess_own, self._own.allocate(layout, STATE)

    def attach(self, table: Table) -> None:
        super().attach(table)
        table.set_constant(NOISE_KEY, self.setup.key("signals"))
        if isinstance(self.predict, Kernel):
            table.set_constant(PREDICTING, self.predict)
        self.beliefs.attach(table)
        if self._own:
            self._own.attach(table, targets=np.ones((1, 1)))

    def before_asking(self, method: str) -> list[Stage]:
        is_choosing = method in ("choose_precision", "price")
        return [*(self.beliefs.before_choosing if is_choosing else ()), self.predict]

    def joined(self, rows: np.ndarray) -> None:
        self.beliefs.joined(rows)
        if self._own:
            self._own.joined(rows)

    def kept(self, rows: np.ndarray) -> None:
        self.beliefs.kept(rows)

    def check_horizon(
        self, until: float, wakeups: float, field: Callable[[str], np.ndarray]
    ) -> None:
        self.beliefs.check_horizon(self.setup, wakeups, field)

    def forecast(self, rows: np.ndarray, at: float) -> tuple[np.ndarray, np.ndarray]:
        """These agents' means and variances of the state at a time."""
        means, variances = self.table.run([self.predict], rows, [(NOW, at)], [ESTIMATE, VARIANCE])
        return means, variances

    def check_can_receive(self, is_private: bool) -> None:
        """Refuse evidence that the routine could not follow: private, or within a wake-up."""

    def receive(
        self, rows: np.ndarray, signals: np.ndarray, precisions: np.ndarray, at: float | None
    ) -> None:
        """These agents take in checked evidence about a time; by default now."""
        now, table = self.setup.clock.now, self.table
        at = self.evidence_time(at, table.get(SINCE, rows).max(initial=0))
        precisions = np.where(np.isnan(signals), 0.0, precisions)
        for batch, part in table.batches(rows):
            batch[NOW], batch[PRESENT] = at, now
            table.apply(self.predict, batch)
            batch[EVIDENCE], batch[EVIDENCE_PRECISION] = signals[part], precisions[part]
            self._receiving(batch)
            if table.keeps_work:  # a wake-up may be under way, and go on from these
                batch[NOW] = now
                table.apply(self.predict, batch)

    def evidence_time(self, at: float | None, last_signal: float) -> float:
        now = self.setup.clock.now
        at = now if at is None else FINITE.number("The time of a received signal", at)
        if not last_signal <= at <= now:
            raise ValueError(
                f"A received signal must be about a time between the last signal ({last_signal:g}) "
                f"and now ({now:g}), but is about {at:g}."
            )
        return at


@cache
def _belief_fields(owner: str) -> tuple[Field, Field]:
    mean = Field(owner, "mean", float, checks=(FINITE,))
    return mean, Field(owner, "variance", float, checks=(NON_NEGATIVE,))


# These take an agent as their `self`, and serve as its methods.


def set_own_mean(self: Any, mean: float) -> None:
    cells, work, constants = pointers(self)
    set_belief(cells, work, constants, float(mean), self.variance)


def set_own_variance(self: Any, variance: float) -> None:
    cells, work, constants = pointers(self)
    set_belief(cells, work, constants, self.mean, float(variance))


def _compiled_forecast(self: Any, at: float) -> tuple[float, float]:
    cells, work, constants = pointers(self)
    return forecast_lane(cells, work, constants, self.now, float(at))


def _compiled_receive(self: Any, signal: float, precision: float, at: float | None = None) -> None:
    cells, work, constants = pointers(self)
    when = self.now if at is None else float(at)
    receive_lane(cells, work, constants, self.now, float(signal), float(precision), when)
