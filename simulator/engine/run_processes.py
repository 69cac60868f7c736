"""Starts, queues and ends the SimPy processes of agents that have a `run` method."""

import inspect
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import simpy

from ..clock import AT_ONCE
from .runner import Runner


class _Removed(BaseException):
    """Unwinds a removed agent's process, so that its `with` blocks release what they hold."""


class Processes:
    """An agent runs one process at a time. Wake-ups that come meanwhile wait their turn."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.clock = runner, runner.clock
        self._running: dict[int, Any] = {}  # generators, by agent id
        self._waiting: Counter[int] = Counter()

    def wake(self, rows: np.ndarray, time: float) -> None:
        for agent in list(self.runner.members.agents(rows)):
            if agent._runner is self.runner:  # or an earlier one has just removed it
                self.wake_one(agent, time)

    def wake_one(self, agent: Any, time: float, state: None = None) -> None:
        if agent._agent_id in self._running:
            self._waiting[agent._agent_id] += 1
            return
        try:
            generator = agent.run()
        except Exception as error:
            self._fail(agent._agent_id, error)
        if generator is None:  # it had nothing to wait for
            return
        if not inspect.isgenerator(generator):
            raise TypeError(f"{type(agent).__name__}.run must yield events, not return one.")
        self._running[agent._agent_id] = generator
        agent._process = self.clock.process(self._running[agent._agent_id])
        agent._process.callbacks.append(partial(self._ended, agent))

    def keep(self, rows: np.ndarray) -> None:
        """End the processes of all agents but these."""
        staying = {agent._agent_id for agent in self.runner.members.agents(rows)}
        for number in sorted(self._running.keys() - staying):
            generator = self._running.pop(number)
            self._waiting.pop(number, None)
            if generator.gi_running:  # it is removing itself
                self.clock.alarm(self.clock.now, AT_ONCE, partial(_unwind, generator))
            else:
                _unwind(generator)

    def _ended(self, agent: Any, process: simpy.Process) -> None:
        if not process.ok:
            self._fail(agent._agent_id, process.value)
        if self._running.pop(agent._agent_id, None) and self._waiting[agent._agent_id]:
            self._waiting[agent._agent_id] -= 1
            self.wake_one(agent, self.clock.now)

    def _fail(self, agent: int, error: Any) -> None:
        # SimPy would raise a copy, without the notes.
        original = error.__cause__ if type(error.__cause__) is type(error) else error
        if not self.runner.failure:
            self.runner.failure = self.runner.place(agent, self.clock.now)
            original.add_note(f"This happened in {self.runner.failure}.")
        raise original


def _unwind(generator: Any) -> None:
    with suppress(_Removed, StopIteration):
        generator.throw(_Removed())
