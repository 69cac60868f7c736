"""`Learner`: the base class of agents that buy signals about a changing state."""

from typing import Annotated, Any, ClassVar

from beliefsim.environments import GaussianProcess
from beliefsim.simulator import Agent, Group, Positive
from beliefsim.simulator.checks import UP_TO_INFINITY, brief, count
from beliefsim.simulator.fields import SETTING
from beliefsim.simulator.layout import ESTIMATE, NOW

from ..beliefs.columns import PRECISION, SIGNAL, SPENT, VARIANCE
from .routine import LearnerGroup, Learning

MEMORY_LIMIT = 1_000


def _belief(offset: int, doc: str) -> Any:
    def read(self: "Learner") -> float:
        runner, lane = self._runner, self._work_index
        work = runner.work.view
        if work[lane + NOW] != runner.clock._now:
            runner.look_one(self)
        return work[lane + offset]

    return property(read, doc=doc)


class Learner(Agent):
    """Holds a Gaussian belief about the state, and at each wake-up may buy a signal of it.

    Write `choose_precision`; or write a `run` process that calls `observe`.

    Attributes:
        cost: The price of a unit of precision.
        prior: The process that it believes the state to follow; by default the environment's.
        memory: If given, it acts on only this many of its latest signals.
        advice: An `Advice`, to hear its neighbours on a graph before each choice.
    """

    cost: Positive
    prior: Annotated[GaussianProcess | None, SETTING] = None
    memory: Annotated[int | None, SETTING] = None
    advice: Annotated[Any, SETTING] = None

    measures: ClassVar[tuple[str, ...]] = (
        "precision",
        "variance",
        "squared_error",
        "spending",
        "loss",
    )

    mean = _belief(ESTIMATE, "Its mean of the state now.")
    variance = _belief(VARIANCE, "Its variance of the state now.")

    def __init__(self, *values: Any, **named: Any) -> None:
        super().__init__(*values, **named)
        name = type(self).__name__
        if self.prior is not None and not isinstance(self.prior, GaussianProcess):
            raise TypeError(f"{name}.prior must be a GaussianProcess, but is {brief(self.prior)}.")
        if self.advice is not None and not hasattr(self.advice, "routine"):
            raise TypeError(f"{name}.advice must be an Advice, but is {brief(self.advice)}.")
        if self.memory is not None:
            self.memory = count(f"{name}.memory", self.memory, 1, MEMORY_LIMIT)

    @property
    def precision(self) -> float:
        """The precision that it bought at its latest wake-up."""
        return self._runner.cells.view[self._cells_index + PRECISION]

    @property
    def spent(self) -> float:
        """All that it has paid so far."""
        return self._runner.cells.view[self._cells_index + SPENT]

    def choose_precision(self) -> float:
        """The precision to buy now: zero for no signal, infinity for the state itself.

        `mean` and `variance` are still those from before the signal.
        """
        raise NotImplementedError

    def price(self, precision: float) -> float:
        """What a precision costs. It is asked before the signal, even of a precision of 0."""
        return self.cost * precision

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
        runner = self._runner
        runner.check_in_process(self)
        if not (type(precision) is float and precision >= 0):
            precision = UP_TO_INFINITY.number("The precision to observe", precision)
        work, lane = runner.work.view, self._work_index
        runner.cells.view[self._cells_index + PRECISION] = precision
        runner.wake_one(self, runner.clock._now)
        return work[lane + SIGNAL]

    def record(self) -> None:
        """In a `run` process: count a wake-up at which nothing is bought."""
        self.observe(0.0)

    def receive(self, signal: float, precision: float, at: float | None = None) -> None:
        """Take in free evidence about the state now, or `at` a time since its last signal.

        A signal of NaN is missing, and changes nothing.
        """
        self._runner.routine.receive(self, signal, precision, at)

    def forecast(self, at: float) -> tuple[float, float]:
        """Its mean and variance of the state at a later time, if it learns nothing until then."""
        return self._runner.routine.forecast(self, at)

    def _routine(self, group: Group) -> Learning:
        cls = type(self)
        if cls.step is not Agent.step or not (
            cls.has_process() or cls.choose_precision is not Learner.choose_precision
        ):
            raise TypeError(
                f"{cls.__name__} is a Learner, so it needs a choose_precision method, or a `run` "
                "process that calls observe, and no step method."
            )
        routine = Learning if self.advice is None else self.advice.routine
        return routine(
            group,
            reacts=cls.on_signal is not Learner.on_signal,
            usual_loss=cls.action_loss is Learner.action_loss,
        )

    def _group_type(self) -> type[Group]:
        return LearnerGroup
