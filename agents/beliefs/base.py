"""`Beliefs`: how a group of learners holds its beliefs."""

from collections.abc import Callable

import numpy as np

from beliefsim.environments import Process
from beliefsim.simulator.engine import GroupSetup, Layout, Stage, Table
from beliefsim.simulator.kernels import Kernel

from .columns import LEARNER


class Beliefs:
    """The base class of the ways to hold a belief. Return one from `Learner.make_beliefs`.

    A belief is kept in cells as of the time `SINCE`. docs/extending.md has an example.

    Attributes:
        layout: The columns and constants that its kernels name. It extends `LEARNER`.
        predict: The stage that fills `ESTIMATE` and `VARIANCE` for the time `NOW`. It must leave
            the belief as it was, so that recording cannot change a run.
        estimate: If there is a quicker way to `ESTIMATE` alone, which is all that records need.
        update: The stages that then take in `EVIDENCE` wherever `EVIDENCE_PRECISION` is positive.
            They fill those two work columns again, and set `SINCE`.
        before_choosing, after_choosing: Stages that enclose the choice of a precision.

    >>> Beliefs.layout is LEARNER
    True
    """

    layout: Layout = LEARNER
    predict: Stage
    estimate: Kernel | None = None
    update: list[Stage]
    before_choosing: tuple[Stage, ...] = ()
    after_choosing: tuple[Stage, ...] = ()
    table: Table

    def __init__(self, prior: Process) -> None:
        self.prior = prior

    def allocate(self, layout: Layout) -> None:
        """Allocate the columns whose width depends on the prior."""

    def attach(self, table: Table) -> None:
        """Fill the constants. There are no agents yet."""
        self.table = table

    def joined(self, rows: np.ndarray) -> None:
        """Give new agents the prior."""

    def kept(self, rows: np.ndarray) -> None:
        """The table is about to drop all rows but these."""

    def check_horizon(
        self, setup: GroupSetup, wakeups: float, field: Callable[[str], np.ndarray]
    ) -> None:
        """Refuse a run of so many wake-ups for each agent, if beliefs would outgrow a limit."""
