"""`decide`: a decision as a SimPy event, for any `run` process."""

import math
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, cast

import numpy as np
import simpy

from beliefsim.simulator import Agent
from beliefsim.simulator.checks import FINITE, brief
from beliefsim.simulator.engine import seat_of

from .looks import Looks
from .passage.curves import CENTRE, SCALE, evaluate
from .problems import Problem
from .rules import Rule, stopping
from .stopping import Stopping


class Decision(NamedTuple):
    """A choice (1 or 0), the time that it took, and the evidence as a signal of the difference.

    With no evidence, `precision` is 0 and `signal` is NaN, which `receive` takes as missing.

    >>> Decision(choice=1, rt=2.0, signal=0.4, precision=1.0).choice
    1
    """

    choice: int
    rt: float
    signal: float
    precision: float


class Deciding(simpy.Event):
    """A decision under way. It happens when the rule stops, and its value is the `Decision`.

    An interrupt reaches the process, not the decision: the evidence keeps coming. Yield the event
    again to go on, or `stop` it.

    >>> from beliefsim.simulator import Simulation
    >>> class Juror(Agent):
    ...     def run(self):
    ...         deciding = decide(self, 0.0, rule=100)
    ...         yield deciding | self.sim.clock.timeout(1)
    ...         print(deciding.stop().rt)
    >>> sim = Simulation(None, seed=1)
    >>> jury = sim.add(Juror())
    >>> sim.clock.run()
    1.0
    """

    def __init__(
        self,
        agent: Agent,
        difference: float,
        rule: Stopping,
        priority: int = 1,
        on_end: Callable[[Decision], None] | None = None,
    ) -> None:
        super().__init__(agent.sim.clock)
        self.started, self._rule, self._on_end = agent.now, rule, on_end
        key, number = agent.group.routine.setup.key("evidence"), next_number(agent)
        self._draw = difference, key, seat_of(agent).id, number
        _decisions_begun(agent)[seat_of(agent).id] += 1
        self._outcome = rule.one(*self._draw)
        self._looks: list[float] = []
        agent.sim.clock.alarm(self.started + self._outcome.rt, priority, self.stop)

    def so_far(self) -> Decision:
        """The evidence until now, and the choice that it and the rule's prior favour.

        Looking changes nothing, and all looks see one path.
        """
        if self.triggered:
            return cast(Decision, self.value)
        rt, choice, evidence = self._outcome
        if self.env.now < self.started + rt:
            rt = self.env.now - self.started
            if rt not in self._looks[-1:]:
                self._looks.append(rt)
            evidence = float(self._rule.evidence(self._looks, *self._draw)[-1])
            choice = int(getattr(self._rule, "start", 0.0) + evidence > 0)
        return Decision(choice, rt, evidence / rt if rt else math.nan, rt / self._rule.noise**2)

    def stop(self) -> Decision:
        """End the decision now, if it has not ended, and return it."""
        if not self.triggered:
            self.succeed(self.so_far())
            if self._on_end:
                self._on_end(self.so_far())
        return self.so_far()


def decide(agent: Agent, difference: float, rule: Rule, alpha: float | None = None) -> Deciding:
    """Gather evidence about `difference` until `rule` stops: an event for a `run` process to yield.

    Args:
        agent: The one who decides. Its stream, its id and how many decisions it has begun fix the
            evidence.
        rule: A boundary (a number, or a function of time), a `Looks`, an `UncertainDifference` or a
            `CertainDifference`.
        alpha: The true noise of each option's signal. By default it is the one that the rule
            assumes, and 1 for a rule that assumes none.

    Raises:
        ValueError: For a bad number, or a boundary that might never be reached.
        TypeError: For anything but a rule, or an agent that is not a plain one in a simulation.

    >>> from beliefsim.simulator import Simulation
    >>> class Juror(Agent):
    ...     def run(self):
    ...         verdict = yield decide(self, 50.0, rule=2)
    ...         print(verdict.choice)
    >>> sim = Simulation(None, seed=1)
    >>> jury = sim.add(Juror())
    >>> sim.clock.run()
    1
    """
    if not isinstance(agent, Agent) or agent.group.compiled:
        raise TypeError(f"decide needs the agent whose `run` calls it, but got {brief(agent)}.")
    difference = FINITE.number("difference", difference)
    alpha = SCALE.number("alpha", assumed_alpha(rule) if alpha is None else alpha)
    return Deciding(agent, difference, _ready(checked_rule("rule", rule), alpha, difference))


def checked_rule(name: str, rule: Any) -> Rule:
    """`rule`, if it is of a kind that can be one."""
    if isinstance(rule, Looks | Problem) or (callable(rule) and not isinstance(rule, type)):
        return rule
    if not isinstance(rule, int | float | np.number):
        raise TypeError(
            f"{name} must be a boundary (a number or a function of time), a Looks, an "
            f"UncertainDifference or a CertainDifference, but is {brief(rule)}."
        )
    return SCALE.number(name, rule)


def assumed_alpha(rule: Any) -> float:
    return rule.alpha if isinstance(rule, Problem) else 1.0


def next_number(agent: Agent) -> int:
    """How many decisions a plain agent has begun."""
    return _decisions_begun(agent)[seat_of(agent).id]


def _decisions_begun(agent: Agent) -> Counter[int]:
    return agent.group.workspace.setdefault("decisions begun", Counter())


def _ready(rule: Any, alpha: float, difference: float) -> Stopping:
    if not callable(rule):
        return stopping(rule, alpha)
    try:
        ready, times, heights = _followed(rule, alpha)
    except (TypeError, ValueError):  # it cannot be a key, or only a drift can outrun it
        return stopping(rule, alpha, abs(difference))
    if np.array_equal(evaluate("rule", rule, times), heights):
        return ready
    _followed.cache_clear()  # the function reads something that has changed since
    return stopping(rule, alpha, abs(difference))


@lru_cache(maxsize=64)
def _followed(boundary: Any, alpha: float) -> tuple[Stopping, np.ndarray, np.ndarray]:
    """A function made ready, and its heights at some times, by which to know it again."""
    ready: Any = stopping(boundary, alpha)
    times = np.append(0.0, ready.curve.cells[:-1, CENTRE] * ready.duration)
    return ready, times, evaluate("rule", boundary, times)
