"""`LearnerGroup`: what a group of learners can do beside others."""

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator import Group
from beliefsim.simulator.checks import FINITE_OR_MISSING, UP_TO_INFINITY

from .routine import Learning


class LearnerGroup(Group):
    """A group of learners. It also has the columns `mean`, `variance`, `precision` and `spent`.

    >>> from beliefsim.agents import MyopicAgent
    >>> from beliefsim.environments import BrownianMotion, Environment
    >>> from beliefsim.simulator import Simulation
    >>> readers = Simulation(Environment(BrownianMotion())).add(MyopicAgent(cost=1), n=2)
    >>> readers.receive(4.0, precision=[1, 3])
    >>> readers.forecast(at=2)
    (array([2., 3.]), array([2.5 , 2.25]))
    """

    routine: Learning

    def forecast(self, at: float) -> tuple[np.ndarray, np.ndarray]:
        """Each agent's mean and variance of the state at a later time."""
        at = self.sim.clock.checked_time("The time of a forecast", at)
        return self.routine.forecast(self.rows(), at)

    def receive(
        self,
        signal: ArrayLike,
        precision: ArrayLike,
        at: float | None = None,
        where: ArrayLike | None = None,
    ) -> None:
        """All agents, or those that a mask picks, take in free evidence.

        The signal and its precision are each one number, or an array with one for each agent.
        """
        rows = self.rows(where)
        signals, precisions = evidence_for_each(self, rows, signal, precision)
        self.routine.check_can_receive(is_private=self.is_waking)
        with self.changing(rows):
            self.routine.receive(rows, signals, precisions, at)


def evidence_for_each(
    group: Group, rows: np.ndarray, signal: ArrayLike, precision: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """A checked signal and precision for each of these rows."""
    signals = group.one_each("A received signal", FINITE_OR_MISSING, signal, rows)
    return signals, group.one_each("A received signal's precision", UP_TO_INFINITY, precision, rows)


def evidence_for_one(signal: float, precision: float) -> tuple[float, float]:
    """The same for a single agent, without the cost of arrays."""
    signal = FINITE_OR_MISSING.number("A received signal", signal)
    return signal, UP_TO_INFINITY.number("A received signal's precision", precision)
