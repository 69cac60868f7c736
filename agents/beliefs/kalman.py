"""What the two Kalman filters share: one for a prior of one dimension, and one for several."""

from abc import abstractmethod

import numpy as np

from beliefsim.environments import Process, StateSpace
from beliefsim.simulator.engine import Layout, Table
from beliefsim.simulator.kernels import Kernel, kernel, pick

from .base import Beliefs
from .columns import SINCE
from .memory import MEMORY

KALMAN = Layout(MEMORY)
LEVEL, DRIFT = KALMAN.constant("level"), KALMAN.constant("drift")
DYNAMICS, INITIAL = KALMAN.array("dynamics"), KALMAN.array("initial covariance")


class KalmanFilter(Beliefs):
    """For a prior with a state-space form. It is wholly machine code."""

    predict: Kernel
    #: The stage that gives agents the prior, as of time 0.
    reset: Kernel

    def __init__(self, prior: Process, space: StateSpace) -> None:
        super().__init__(prior)
        self.space = space

    def attach(self, table: Table) -> None:
        super().attach(table)
        table.set_constant(LEVEL, self.space.level)
        table.set_constant(DRIFT, self.space.drift)
        table.set_constant(DYNAMICS, self.space.dynamics)
        table.set_constant(INITIAL, self.space.initial)

    def joined(self, rows: np.ndarray) -> None:
        self.table.run([self.reset], rows)

    def since(self, rows: np.ndarray) -> np.ndarray:
        """The time of these agents' last signals."""
        return self.table.get(SINCE, rows)

    @abstractmethod
    def covariances(self, rows: np.ndarray) -> np.ndarray:
        """Their covariances of the prior's coordinates as of then, with the shape (n, d, d)."""


@kernel(inline=True)
def share_kept(variance: float, precision: float) -> float:
    """The share of a variance that is left after a signal, whose precision may be infinite."""
    return 1 / (1 + pick(variance > 0, variance * precision, 0.0))


@kernel(inline=True)
def new_if(condition: bool, new: float, old: float) -> float:
    """Adding zero keeps the compiler from making a masked store, which is slow on AMD cores."""
    return pick(condition, new, old) + 0.0
