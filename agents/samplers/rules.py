"""The kinds of rule that a group of samplers can follow. Each brings its stages."""

import math

import numpy as np

from beliefsim.simulator.engine import Seat, Table
from beliefsim.simulator.kernels import Kernel

from ..ddm.looks import Looks
from ..ddm.optimal.universal import universal_curve
from ..ddm.passage.curves import FLAT, Curve
from ..ddm.rules import Rule, stopping
from ..ddm.stopping import CurveStopping, LookStopping, Stopping
from . import stages


class GroupRule:
    """By default, each agent stops optimally for its own cost, prior and noise."""

    #: The stage that scales the rule to an agent, and the one that then takes its decision.
    scale: Kernel = stages.scale_optimal
    stop: Kernel = stages.stop_on_curve
    _curve: Curve | None = None

    def make_ready(self, table: Table, alpha: float) -> None:
        """Fill the constants, for agents whose noise is `alpha` or more."""
        if self._curve is None:
            self._follow(table, universal_curve())

    def stopping(self, seat: Seat) -> Stopping:
        """The rule of a plain agent, once it has been scaled."""
        assert self._curve
        columns = stages.ORIGIN, stages.LENGTH, stages.DURATION, stages.NOISE, stages.START
        return CurveStopping(self._curve, *map(seat.get, columns))

    def _follow(self, table: Table, curve: Curve) -> None:
        self._curve = curve
        table.set_constant(stages.CURVE, curve.cells)


class WaldRule(GroupRule):
    """Optimal where the size of the difference is known, and only its sign is not."""

    scale = stages.scale_wald

    def __init__(self, size: float, log_odds: float) -> None:
        self._size, self._log_odds = size, log_odds

    def make_ready(self, table: Table, alpha: float) -> None:
        table.set_constant(stages.WALD_SIZE, self._size)
        table.set_constant(stages.WALD_ODDS, self._log_odds)
        self._follow(table, FLAT)


class BoundaryRule(GroupRule):
    """One boundary for all."""

    scale = stages.scale_alike

    def __init__(self, rule: Rule, least_difference: float) -> None:
        self._rule, self._least_difference = rule, least_difference
        self._quietest = math.inf

    def make_ready(self, table: Table, alpha: float) -> None:
        # Quiet evidence is the last to stop, so a function is followed as far as that needs.
        if alpha < self._quietest:
            ready = stopping(self._rule, alpha, self._least_difference)
            assert isinstance(ready, CurveStopping)
            units = ready.origin, ready.length, ready.duration, ready.start
            table.set_constant(stages.UNITS, np.array(units, float))
            self._follow(table, ready.curve)
            self._quietest = alpha


class LooksRule(GroupRule):
    """The same fixed looks for all."""

    scale, stop = stages.scale_alike, stages.stop_at_looks

    def __init__(self, looks: Looks) -> None:
        self._looks = looks

    def make_ready(self, table: Table, alpha: float) -> None:
        table.set_constant(stages.UNITS, np.zeros(4))
        table.set_constant(stages.CURVE, np.array([self._looks.times, self._looks.thresholds]))

    def stopping(self, seat: Seat) -> Stopping:
        return LookStopping(self._looks.times, self._looks.thresholds, seat.get(stages.NOISE))
