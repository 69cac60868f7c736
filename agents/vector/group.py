"""`VectorGroup`: what a group of vector learners can do beside others."""

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.environments.linear.variables import Weights
from beliefsim.simulator import Group

from ..learners.group import evidence_for_each
from .wakeup import VectorLearning


class VectorGroup(Group):
    """A group of `VectorLearner`s. Its `mean` has the shape (n, k), and `covariance` (n, k, k).

    >>> from beliefsim.agents import Source, VectorLearner
    >>> from beliefsim.environments import Constant, Environment, Joint
    >>> from beliefsim.simulator import Simulation
    >>> class Idler(VectorLearner):
    ...     def choose_precision(self, source):
    ...         return 0.0
    >>> sim = Simulation(Environment(Joint(a=Constant(1), b=Constant(1))))
    >>> idlers = sim.add(Idler(cost=1, sources=[Source({"a": 1})]), n=2)
    >>> idlers.receive([3.0, 6.0], precision=1, loadings={"a": 1, "b": 1})
    >>> idlers.variables, idlers["mean"].tolist()
    (('a', 'b'), [[1.0, 1.0], [2.0, 2.0]])
    """

    routine: VectorLearning

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables' names, in their order on the axes of `mean` and `covariance`."""
        return self.routine.variables.names

    def forecast(self, at: float) -> tuple[np.ndarray, np.ndarray]:
        """Each agent's means and covariance of the variables at a later time."""
        at = self.sim.clock.checked_time("The time of a forecast", at)
        return self.routine.forecast(self.rows(), at)

    def receive(
        self,
        signal: ArrayLike,
        precision: ArrayLike,
        loadings: Weights,
        *,
        where: ArrayLike | None = None,
    ) -> None:
        """All agents, or those that a mask picks, take in free evidence about loadings @ variables.

        The signal and its precision are each one number, or an array with one for each agent.
        """
        rows = self.rows(where)
        signals, precisions = evidence_for_each(self, rows, signal, precision)
        weights = self.routine.variables.weights(loadings, "A received signal's loadings")
        with self.changing(rows):
            self.routine.receive(rows, signals, precisions, weights)
