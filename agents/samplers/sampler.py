"""`DDMSampler`: an agent that gathers evidence until it is worth choosing."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, cast

import simpy

from beliefsim.simulator import SETTING, Agent, Check, Group, Positive
from beliefsim.simulator.checks import FINITE
from beliefsim.simulator.engine import ColumnProperty, GroupSetup, seat_of

from ..ddm.deciding import Deciding, assumed_alpha, checked_rule
from ..ddm.passage.curves import SCALE
from ..ddm.rules import Rule
from . import stages
from .routine import Sampling


class SamplerGroup(Group):
    """A group of samplers.

    It also has the columns of each agent's latest finished decision, which are NaN before its
    first: `started`, `rt`, `choice`, `difference`, `accuracy` and `payoff`.
    """

    routine: Sampling

    @property
    def decided(self) -> simpy.Event:
        """An event that happens just after the group's next decision ends."""
        return self.scheduler.counted()


class DDMSampler(Agent):
    """Makes `trials` decisions back to back, each taking its time on the clock.

    It starts once, when added; or, given a schedule, at each wake-up, queued if it is busy. The
    difference comes from a `ChoiceTask`, or is the state when the decision begins. A decision keeps
    the fields that it began with. See Fudenberg, Strack and Strzalecki (2015).

    Attributes:
        cost: Of a unit of time.
        sigma0: The standard deviation that it believes each option's value to have, so that the
            difference has variance 2·sigma0². By default it is the environment's.
        alpha: The noise of each option's signal; by default 1, or the one that the rule assumes.
        rule: When to stop: a boundary, a `Looks`, an `UncertainDifference` or a
            `CertainDifference`. By default, optimally for its own cost, prior and noise.
        prior_gap: The mean that it believes the difference to have; by default the environment's.

    >>> from beliefsim.environments import ChoiceTask
    >>> from beliefsim.simulator import Simulation
    >>> sim = Simulation(ChoiceTask(), seed=1)
    >>> samplers = sim.add(DDMSampler(cost=0.05, trials=3), n=10)
    >>> len(sim.run().decisions)
    30
    """

    compiled = True
    cost: Positive
    sigma0: Annotated[float, SCALE] | None = None
    alpha: Annotated[float, SCALE] = 1.0
    rule: Annotated[Rule | None, SETTING] = None
    trials: Annotated[int, Check("at least 1", lambda x: x >= 1)] = 1
    prior_gap: Annotated[float, FINITE] | None = None

    measures: ClassVar[tuple[str, ...]] = ("accuracy", "rt", "payoff")
    group_class: ClassVar[type[Group]] = SamplerGroup

    started = ColumnProperty(stages.STARTED, "When its latest finished decision began.")
    rt = ColumnProperty(stages.RT, "How long that decision took.")
    choice = ColumnProperty(
        stages.CHOICE, "1 if it chose the upper (left) option, and otherwise 0."
    )
    difference = ColumnProperty(stages.DIFFERENCE, "How much better the upper option truly was.")
    accuracy = ColumnProperty(
        stages.ACCURACY, "1 if it chose the better option, 0 if not, and NaN for a tie."
    )
    payoff = ColumnProperty(stages.PAYOFF, "(choice − ½)·difference − cost·rt.")

    def __init__(self, *values: Any, **named: Any) -> None:
        super().__init__(*values, **named)
        if self.rule is None:
            return
        cls = type(self)
        self.rule = checked_rule(f"{cls.__name__}.rule", self.rule)
        for name in ("sigma0", "prior_gap"):
            if getattr(self, name) is not None:
                raise ValueError(
                    f"{cls.__name__} follows its rule, so its {name} would have no effect. "
                    "Leave out one of them."
                )
        if "alpha" not in cls.name_arguments(values, named) and self.alpha == DDMSampler.alpha:
            self.alpha = assumed_alpha(self.rule)

    def on_decision(self) -> None:
        """Called when a decision has ended. It may change the fields, for the next."""

    def run(self) -> Iterator[simpy.Event]:
        """What it does at each start. Override it to wait or queue between decisions."""
        clock, priority = self.sim.clock, self.group.routine.setup.priority
        if clock.due_before(priority) == clock.now:  # changes made at this instant come first
            turn = clock.event()
            clock.alarm(clock.now, priority, turn.succeed)
            yield turn
        for _ in range(self.trials):
            yield self.decide()

    def decide(self) -> Deciding:
        """In a `run` process: an event for its next decision, which goes into the results."""
        seat = seat_of(self)
        seat.home.check_can_record()
        return cast(SamplerGroup, self.group).routine.begin(seat)

    def record(self) -> None:
        raise TypeError("A sampler counts a wake-up when a decision ends: yield self.decide().")

    @classmethod
    def has_process(cls) -> bool:
        return not cls.is_compiled() or cls.run is not DDMSampler.run

    @classmethod
    def starts_once(cls) -> bool:
        return True

    def make_routine(self, setup: GroupSetup) -> Sampling:
        cls = type(self)
        if cls.step is not Agent.step:
            raise TypeError(
                f"{cls.__name__} is a DDMSampler, so it has no step method. "
                "Write on_decision, or a `run` process that yields self.decide()."
            )
        left_out = {name for name in ("sigma0", "prior_gap") if getattr(self, name) is None}
        return Sampling(setup, self.rule, left_out, cls.on_decision is not DDMSampler.on_decision)
