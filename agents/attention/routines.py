"""The wake-ups of allocating and of inattentive agents."""

import sys

import numpy as np

from beliefsim.simulator import Every
from beliefsim.simulator.engine import COLUMN, GroupSetup, Hook, Layout, Result, Stage, Table
from beliefsim.simulator.kernels import Kernel

from ..vector import Buying, Designing
from ..vector.wakeup import Template, VectorLearning
from . import closed_forms, stages
from .recursions import Problem

_COST = Result(stages.COST, "a positive and finite cost", sys.float_info.min, sys.float_info.max)
_LIMIT = Result(stages.LIMIT, "a limit of zero or more", 0)


class Attending(VectorLearning):
    """What the two share: their loss, room to work in, and what looking ahead needs."""

    layout = stages.ATTENTION

    def __init__(self, setup: GroupSetup, template: Template) -> None:
        super().__init__(setup, template)
        if "choose_precision" in self.overridden:
            raise TypeError(
                f"{setup.kind.__name__} chooses all its signals together, so its choose_precision "
                "would never be called. For a rule of your own, subclass VectorLearner."
            )
        #: Whether its agents can look ahead.
        self.can_plan = isinstance(setup.schedule, Every)

    def problem(self) -> Problem:
        """The agents' problem, in the prior's coordinates."""
        raise NotImplementedError

    def check_can_plan(self) -> None:
        """Refuse a positive discount factor, if it cannot be served."""
        if not self.can_plan:
            raise ValueError(
                f"{self.setup.kind.__name__} with a positive discount_factor needs the schedule "
                f"Every, not {self.setup.schedule}."
            )

    def allocate(self, layout: Layout) -> None:
        d, sources = self.variables.space.dimension, len(self.problem().sources)
        # It must have room from whichever lane a stage starts at.
        width = stages.scratch_size(sources, d) // COLUMN + 2
        self.columns[stages.SCRATCH] = layout.work("attention scratch", width)
        super().allocate(layout)

    def attach(self, table: Table) -> None:
        super().attach(table)
        table.set_constant(stages.LOSS_MATRIX, self.problem().W)

    def start_planning(self) -> None:
        """Some agents now have plans."""


class Allocating(Attending, Buying):
    """Choose the precisions of all sources together, and then read each in turn."""

    def problem(self) -> Problem:
        W = self.target_loadings.T @ self.target_loadings
        return Problem(W, self.source_loadings, self.source_costs)

    def choosing(self) -> list[Stage | Hook]:
        return [Hook("cost_and_budget", results=(_COST, _LIMIT)), stages.choose_precisions]


class Inattention(Attending, Designing):
    """Design signals of the prior's coordinates, and pay for their information."""

    layout = closed_forms.INATTENTION
    needs_coordinates = False  # a myopic agent's signals are of its targets

    def __init__(self, setup: GroupSetup, template: Template, pays: bool) -> None:
        """Agents who do not pay have a capacity."""
        super().__init__(setup, template)
        self.pays = pays
        if not self.can_plan:  # a myopic agent takes at most a signal for each target
            self.signal_count = min(self.signal_count, len(self.targets))

    def check_can_plan(self) -> None:
        super().check_can_plan()
        self.check_sees_coordinates()

    def problem(self) -> Problem:
        return Problem.of(self.target_loadings)

    def choosing(self) -> list[Stage | Hook]:
        if self.pays:
            limits: list[Stage | Hook] = [
                Hook("cost_of_a_nat", results=(_COST,)),
                stages.no_capacity,
            ]
        else:
            limits = [Hook("nats_allowed", results=(_LIMIT,)), stages.no_cost]
        return [*limits, stages.design]

    def paying(self) -> list[Stage | Hook]:
        return [stages.pay_for_information] if self.pays else []

    def attach(self, table: Table) -> None:
        super().attach(table)
        targets = self.target_loadings
        if len(targets) > targets.shape[1]:
            targets = np.linalg.qr(targets, mode="r")
        table.set_constant(stages.FEW_TARGETS, targets)
        table.set_constant(stages.SIGNAL_COUNT, self.signal_count)
        one = len(targets) == 1
        table.set_constant(
            stages.DESIGN, closed_forms.choose_for_one_target if one else self._general()
        )

    def start_planning(self) -> None:
        self.table.set_constant(stages.DESIGN, self._general())

    def _general(self) -> Kernel:
        if self.can_plan and self.variables.space.dimension == 2:
            return closed_forms.choose_in_a_plane
        return stages.choose_signals
