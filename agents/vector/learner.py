"""`VectorLearner`: the base class of agents that learn about several variables."""

import inspect
from collections.abc import Collection
from typing import Annotated, Any, ClassVar, NoReturn, cast

import numpy as np

from beliefsim.environments import Process
from beliefsim.environments.linear.variables import Weights
from beliefsim.simulator import SETTING, Agent, Group, Positive
from beliefsim.simulator.checks import brief
from beliefsim.simulator.engine import (
    ColumnProperty,
    GroupSetup,
    Shaped,
    pointers,
    read_shaped,
    seat_of,
)

from ..beliefs.columns import PRECISION, SPENT, VARIANCE
from ..learners.group import evidence_for_one
from .filtering import receive_lane
from .group import VectorGroup
from .routines import Buying
from .sources import Sources, Target, named_sources
from .stages import source_cost, squared_error
from .wakeup import UNSETTABLE, VectorLearning

_METHODS = ("choose_precision", "price", "on_signal", "action_loss")


def _refuse_setting(agent: Agent, value: object) -> NoReturn:
    raise ValueError(f"{type(agent).__name__}'s belief cannot be set: {UNSETTABLE}.")


def _shown(name: str, doc: str) -> property:
    """An attribute whose columns the routine allocates, as a plain agent reads it."""

    def read(agent: "VectorLearner") -> np.ndarray:
        _ = agent.variance  # which brings all its work columns up to the present
        seat = seat_of(agent)
        shaped = seat.home.routine.attributes.get(name)
        if not isinstance(shaped, Shaped):
            raise AttributeError(f"{type(agent).__name__} has no sources, and so no {name}.")
        return read_shaped(seat, shaped)

    return property(read, _refuse_setting if name in ("mean", "covariance") else None, doc=doc)


class VectorLearner(Agent):
    """Holds a belief about several variables, and at each wake-up may buy signals from its sources.

    Write `choose_precision`. Its loss is its targets' summed squared error, plus its spending.

    Attributes:
        cost: The price of a unit of precision, which each source multiplies by its own.
        sources: A dict of `Source`s by name, or a list.
        target: The loadings of what it wants to know, or a list of them; by default every variable.
        prior: The process that it believes the variables to follow; by default the environment's.

    >>> from beliefsim.agents import Source
    >>> from beliefsim.environments import BrownianMotion, Environment, Joint
    >>> from beliefsim.simulator import Simulation
    >>> class Anxious(VectorLearner):
    ...     def choose_precision(self, source):
    ...         return 10.0 if self.covariance[source, source] > 1.5 else 0.0
    >>> world = Joint(calm=BrownianMotion(0.1), wild=BrownianMotion(1))
    >>> sim = Simulation(Environment(world), seed=1)
    >>> papers = {"calm": Source({"calm": 1}), "wild": Source({"wild": 1})}
    >>> worrier = sim.add(Anxious(cost=0.1, sources=papers), trace=True)
    >>> sim.run(until=4).trace.precision_wild.tolist()
    [0.0, 10.0, 0.0, 10.0]
    """

    cost: Positive
    sources: Annotated[Sources, SETTING]
    target: Annotated[Target, SETTING] = None
    prior: Annotated[Process | None, SETTING] = None

    measures: ClassVar[tuple[str, ...]] = (
        "precision",
        "variance",
        "squared_error",
        "spending",
        "loss",
        "information",
    )
    group_class: ClassVar[type[Group]] = VectorGroup

    mean = _shown("mean", "Its means of the variables now.")
    covariance = _shown("covariance", "Its covariance of the variables now.")
    variance = ColumnProperty(VARIANCE, "The sum of its targets' variances now.", _refuse_setting)
    precisions = _shown("precisions", "The latest precision that it chose from each source.")
    precision = ColumnProperty(PRECISION, "The total of those at its latest wake-up.")
    spent = ColumnProperty(SPENT, "All that it has paid so far.")

    def __init__(self, *values: Any, **named: Any) -> None:
        super().__init__(*values, **named)
        name = type(self).__name__
        if self.prior is not None and not isinstance(self.prior, Process):
            raise TypeError(f"{name}.prior must be a process, but is {brief(self.prior)}.")
        named_sources(self.sources, f"{name}.sources")
        _check_methods(type(self))

    def choose_precision(self, source: int) -> float:
        """The precision to buy from the source with this number: zero for no signal.

        It is asked of each in turn. `mean` and `covariance` have the earlier ones' signals in them.
        """
        raise NotImplementedError

    def price(self, source: int, precision: float) -> float:
        """What a source's precision costs. It is asked before the signal, even of 0."""
        _, _, constants = pointers(self)
        return self.cost * source_cost(constants, source) * precision

    def on_signal(self, source: int, signal: float) -> None:
        """Called after the update, for each source from which something was bought."""

    def action_loss(self, state: np.ndarray) -> float:
        """What acting on its belief costs it, given the true value of each variable."""
        _, _, constants = pointers(self)
        return squared_error(constants, self.mean, state)

    def receive(self, signal: float, precision: float, loadings: Weights) -> None:
        """Take in free evidence about loadings @ the variables, as they are now.

        A signal of NaN is missing. In a compiled method, the loadings are a tuple or an array.
        """
        group = cast(VectorGroup, self.group)
        signal, precision = evidence_for_one(signal, precision)
        weights = group.routine.variables.weights(loadings, "A received signal's loadings")
        with group.changing_one(self):
            if group.compiled:
                rows = np.array([seat_of(self).row])
                group.routine.receive(rows, np.array([signal]), np.array([precision]), weights)
            else:
                receive_lane(*pointers(self), self.now, signal, precision, weights)

    def forecast(self, at: float) -> tuple[np.ndarray, np.ndarray]:
        """Its means and covariance of the variables at a later time, if it learns nothing more."""
        group = cast(VectorGroup, self.group)
        at = group.sim.clock.checked_time("The time of a forecast", at)
        means, covariances = group.routine.forecast(np.array([seat_of(self).row]), at)
        return means[0], covariances[0]

    def make_routine(self, setup: GroupSetup) -> VectorLearning:
        if "choose_precision" not in self.overridden():
            raise TypeError(
                f"{type(self).__name__} is a VectorLearner, so it needs a method "
                "choose_precision(self, source)."
            )
        return Buying(setup, self)

    @classmethod
    def overridden(cls) -> Collection[str]:
        """Which of the methods that a routine can do without the class has its own of."""
        return {name for name in _METHODS if getattr(cls, name) is not getattr(VectorLearner, name)}


def _check_methods(kind: type[VectorLearner]) -> None:
    """Refuse methods that were written for a `Learner`, whose own have no source."""
    for name in kind.overridden():
        wanted = list(inspect.signature(getattr(VectorLearner, name)).parameters)
        try:
            inspect.signature(getattr(kind, name)).bind(*wanted)
        except TypeError:
            raise TypeError(
                f"{kind.__name__} is a VectorLearner, so its {name} must take "
                f"({', '.join(wanted)})."
            ) from None
    update = getattr(kind, "update", None)
    if callable(update) and {"signal", "precision"} <= inspect.signature(update).parameters.keys():
        raise TypeError(
            f"{kind.__name__} has an update method, but a VectorLearner always updates by Bayes's "
            "rule. Give it another prior=, or rename the method."
        )
