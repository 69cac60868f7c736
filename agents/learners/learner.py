"""`Learner`: the base class of agents that buy signals about a changing state."""

import inspect
from collections.abc import Collection
from functools import partial
from typing import Annotated, Any, ClassVar, Protocol, cast, runtime_checkable

import numpy as np

from beliefsim.environments import ChoiceTask, Own, Process
from beliefsim.simulator import SETTING, Agent, Group, Positive
from beliefsim.simulator.checks import UP_TO_INFINITY, brief, count
from beliefsim.simulator.engine import ESTIMATE, ColumnProperty, GroupSetup, pointers, seat_of

from ..beliefs import Beliefs, beliefs_for
from ..beliefs.columns import PRECISION, SIGNAL, SINCE, SPENT, VARIANCE
from ..beliefs.scalar import bayes_rule
from .group import LearnerGroup, evidence_for_one
from .routine import Learning
from .signals import forecast_lane, receive_lane

MEMORY_LIMIT = 1_000
# For `observe`, in which `Seat.set` and `Seat.get` would be a good part of the time.
_PRECISION, _SIGNAL = int(PRECISION), int(SIGNAL)


@runtime_checkable
class Listening(Protocol):
    """What a learner needs of its `Advice`."""

    def routine(self, setup: GroupSetup, beliefs: Beliefs, overridden: Collection[str]) -> Learning:
        """The wake-up of a group of learners who hear it."""


def _set_belief(name: str, agent: "Learner", value: float) -> None:
    seat = seat_of(agent)
    routine = seat.home.routine
    if name not in routine.setters:
        raise ValueError(
            f"{type(agent).__name__}.{name} cannot be set: {routine.unsettable[name]}."
        )
    setter = routine.setters[name]
    with agent.group.changing_one(agent):
        setter.compiled(agent, setter.field.accept(value))


class Learner(Agent):
    """Holds a belief about the state, and at each wake-up may buy a signal of it.

    Write `choose_precision`; or write a `run` process that calls `observe`.

    Attributes:
        cost: The price of a unit of precision.
        prior: The process that it believes the state to follow; by default the environment's.
        memory: If given, it acts on only this many of its latest signals.
        advice: An `Advice`, to hear its neighbours on a graph before each choice.

    >>> from beliefsim.environments import BrownianMotion, Environment
    >>> from beliefsim.simulator import Simulation
    >>> class Anxious(Learner):
    ...     def choose_precision(self):
    ...         return 10.0 if self.variance > 1.5 else 0.0
    >>> sim = Simulation(Environment(BrownianMotion()), seed=1)
    >>> worrier = sim.add(Anxious(cost=0.1), trace=True)
    >>> sim.run(until=4).trace.precision.tolist()
    [0.0, 10.0, 0.0, 10.0]
    """

    cost: Positive
    prior: Annotated[Process | None, SETTING] = None
    memory: Annotated[int | None, SETTING] = None
    advice: Annotated[Listening | None, SETTING] = None

    measures: ClassVar[tuple[str, ...]] = (
        "precision",
        "variance",
        "squared_error",
        "spending",
        "loss",
    )
    group_class: ClassVar[type[Group]] = LearnerGroup

    mean = ColumnProperty(ESTIMATE, "Its mean of the state now.", partial(_set_belief, "mean"))
    variance = ColumnProperty(
        VARIANCE, "Its variance of the state now.", partial(_set_belief, "variance")
    )
    precision = ColumnProperty(PRECISION, "The precision that it bought at its latest wake-up.")
    spent = ColumnProperty(SPENT, "All that it has paid so far.")

    def __init__(self, *values: Any, **named: Any) -> None:
        super().__init__(*values, **named)
        name = type(self).__name__
        if self.prior is not None and not isinstance(self.prior, Process):
            raise TypeError(f"{name}.prior must be a process, but is {brief(self.prior)}.")
        if self.advice is not None and not isinstance(self.advice, Listening):
            raise TypeError(f"{name}.advice must be an Advice, but is {brief(self.advice)}.")
        if self.memory is not None:
            self.memory = count(f"{name}.memory", self.memory, 1, MEMORY_LIMIT)

    def choose_precision(self) -> float:
        """The precision to buy now: zero for no signal, infinity for the state itself.

        `mean` and `variance` are still those from before the signal.
        """
        raise NotImplementedError

    def price(self, precision: float) -> float:
        """What a precision costs. It is asked before the signal, even of a precision of 0."""
        return self.cost * precision

    def update(self, signal: float, precision: float) -> tuple[float, float]:
        """Its mean and variance after a signal, bought or received. By default, Bayes's rule.

        `mean` and `variance` are its forecast of the state at the time that the signal is about.
        """
        return bayes_rule(self.mean, self.variance, signal - self.mean, float(precision))

    def on_signal(self, signal: float) -> None:
        """Called after the update, when something was bought."""

    def action_loss(self, state: float) -> float:
        """What acting on its belief costs it, given the truth."""
        error = self.mean - state
        return error * error

    def observe(self, precision: float) -> float:
        """In a `run` process: buy a signal now, and count a wake-up. Returns the signal.

        With a precision of 0 there is none, and it returns NaN.
        """
        seat = seat_of(self)
        home = seat.home
        home.check_can_record()
        if not (type(precision) is float and precision >= 0):
            precision = UP_TO_INFINITY.number("The precision to observe", precision)
        home.cells.view[seat.cell + _PRECISION] = precision
        home.record_one(seat)
        return home.work.view[seat.work + _SIGNAL]

    def record(self) -> None:
        """In a `run` process: count a wake-up at which nothing is bought."""
        self.observe(0.0)

    def receive(self, signal: float, precision: float, at: float | None = None) -> None:
        """Take in free evidence about the state now, or `at` a time since its last signal.

        A signal of NaN is missing, and changes nothing.
        """
        signal, precision = evidence_for_one(signal, precision)
        group = cast(LearnerGroup, self.group)
        routine = group.routine
        routine.check_can_receive(is_private=True)
        if group.is_asked and not routine.forecasts_natively:
            raise ValueError("A method that is asked can receive only under a state-space prior.")
        with group.changing_one(self):
            seat = seat_of(self)
            if routine.receives_natively and not group.compiled:
                at = routine.evidence_time(at, seat.get(SINCE))
                receive_lane(*pointers(self), self.now, signal, precision, at)
            else:
                routine.receive(np.array([seat.row]), np.array([signal]), np.array([precision]), at)

    def forecast(self, at: float) -> tuple[float, float]:
        """Its mean and variance of the state at a later time, if it learns nothing until then."""
        group = cast(LearnerGroup, self.group)
        at = group.sim.clock.checked_time("The time of a forecast", at)
        if group.routine.forecasts_natively and not group.compiled:
            return forecast_lane(*pointers(self), self.now, at)
        means, variances = group.routine.forecast(np.array([seat_of(self).row]), at)
        return means.item(), variances.item()

    def make_beliefs(self, prior: Process) -> Beliefs:
        """How a group made from this template holds its beliefs. By default, as exact Bayesians."""
        return beliefs_for(prior, self.memory)

    def make_routine(self, setup: GroupSetup) -> Learning:
        kind = type(self)
        chooses = kind.has_process() or kind.choose_precision is not Learner.choose_precision
        if kind.step is not Agent.step or not chooses:
            raise TypeError(
                f"{kind.__name__} is a Learner, so it needs a choose_precision method, or a `run` "
                "process that calls observe, and no step method."
            )
        beliefs = self.make_beliefs(self._prior_for(setup))
        if self.advice is None:
            return Learning(setup, beliefs, overridden_methods(kind, setup.fields))
        return self.advice.routine(setup, beliefs, overridden_methods(kind, setup.fields))

    def _prior_for(self, setup: GroupSetup) -> Process:
        name, environment = type(self).__name__, setup.environment
        if setup.path and setup.path.width is not None:
            raise TypeError(
                f"{name} learns about one number, but {brief(environment)} has several. "
                "Use a VectorLearner."
            )
        prior = prior_of(setup, self.prior)
        if self.advice is not None and environment and isinstance(environment.process, Own):
            raise ValueError(
                f"{name} cannot take advice about {environment.process}: its neighbours' beliefs "
                "are about their own states, and not about its."
            )
        return prior.process if isinstance(prior, Own) else prior


def prior_of(setup: GroupSetup, given: Process | None) -> Process:
    """The prior that a group's learners were given, or else their environment's process."""
    name, environment = setup.kind.__name__, setup.environment
    if environment is None or isinstance(environment, ChoiceTask):
        raise TypeError(
            f"{name} learns about a state, so it needs an Environment, a Replay or a StatePath, "
            f"not {environment!r}."
        )
    prior = given or environment.process
    if not isinstance(prior, Process):
        raise TypeError(f"{brief(environment)} has no process, so give {name} a prior=.")
    return prior


def overridden_methods(kind: type[Learner], fields: Collection[str]) -> set[str]:
    """Which of the methods that a routine can do without a class has its own of."""
    names = [name for name in ("update", "on_signal", "action_loss") if name not in fields]
    own = {name for name in names if getattr(kind, name) is not getattr(Learner, name)}
    if "update" in own:
        try:
            inspect.signature(kind.update).bind(None, 0.0, 0.0)
        except TypeError:
            raise TypeError(
                f"{kind.__name__}.update must take (signal, precision), and return the new mean "
                "and variance. If it is a method for something else, rename it."
            ) from None
    return own
