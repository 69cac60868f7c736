"""Starts, queues and ends the SimPy processes of agents that have a `run` method."""

import inspect
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import GeneratorType
from typing import Any, NoReturn

import numpy as np
import simpy

from ..clock import AT_ONCE
from ..engine.seats import Seat
from ..running.failures import Failure
from ..running.runner import Runner
from .actors import Actor


class _Removed(BaseException):
    """Unwinds a removed agent's process, so that its `with` blocks release what they hold."""


class Processes(Actor):
    """An agent runs one process at a time. Wake-ups that come meanwhile wait their turn."""

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner)
        self._running: dict[int, tuple[GeneratorType, simpy.Process]] = {}  # by the agent's id
        self._waiting: Counter[int] = Counter()

    def wake(self, rows: np.ndarray, time: float | np.ndarray) -> None:
        if self.runner.wiring.is_used and self.runner.setup.schedule:
            self.runner.wiring.read(rows)
        for seat in [self.runner.members.seats[row] for row in rows.tolist()]:
            if seat.is_taken:  # or an earlier one has just removed it
                self._start(seat, has_read=self.runner.setup.schedule is not None)

    def wake_one(self, seat: Seat, time: float, state: Any = None) -> None:
        self._start(seat, has_read=False)

    def _start(self, seat: Seat, has_read: bool) -> None:
        if seat.id in self._running:
            self._waiting[seat.id] += 1
            return
        waits = inspect.isgeneratorfunction(seat.agent.run)
        try:
            if not (waits or has_read):
                self._read(seat)
            generator = seat.agent.run()
        except Exception as error:
            self._fail(seat, error)
        if generator is None:  # it had nothing to wait for
            self._publish(seat)
            return
        if not isinstance(generator, GeneratorType):
            raise TypeError(f"{type(seat.agent).__name__}.run must yield events, not return one.")
        name, generator = generator.__qualname__, self._linked(seat, generator, has_read)
        generator.__qualname__ = generator.__name__ = name
        seat.process = process = self.runner.clock.process(generator)
        self._running[seat.id] = generator, process
        process.callbacks.append(partial(self._ended, seat))

    def _linked(self, seat: Seat, run: GeneratorType, has_read: bool) -> Any:
        """The same process, which reads its links whenever it resumes, and then publishes."""
        wiring = self.runner.wiring
        resume: Callable[[Any], simpy.Event] = run.send
        value: object = None
        while True:
            if wiring.is_used and not has_read:
                self._read(seat)
            try:
                event = resume(value)
            except StopIteration as end:
                self._publish(seat)
                return end.value
            if wiring.is_used:
                self._publish(seat)
            try:
                resume, value, has_read = run.send, (yield event), False
            except BaseException as error:
                resume, value, has_read = run.throw, error, isinstance(error, GeneratorExit)

    def _read(self, seat: Seat) -> None:
        if self.runner.wiring.is_used and seat.is_taken:
            self.runner.wiring.read(np.array([seat.row]))

    def _publish(self, seat: Seat) -> None:
        if self.runner.wiring.is_used and seat.is_taken:
            self.runner.wiring.republish(np.array([seat.row]), self.runner.members.numeric)

    def leaving(self, rows: np.ndarray) -> None:
        clock = self.runner.clock
        for agent in self.runner.table.ids(rows).tolist():
            self._waiting.pop(agent, None)
            if agent not in self._running:
                continue
            generator, process = self._running.pop(agent)
            if not generator.gi_running:
                _unwind(generator)
            if not generator.gi_running and process.target and not process.target.processed:
                _end(generator, process)
            else:  # SimPy is in the middle of resuming it
                clock.alarm(clock.now, AT_ONCE, partial(_end, generator, process))

    def _ended(self, seat: Seat, process: simpy.Process) -> None:
        if not process.ok:
            self._fail(seat, process.value)
        if self._running.pop(seat.id, None) and self._waiting[seat.id]:
            self._waiting[seat.id] -= 1
            self._start(seat, has_read=False)

    def _fail(self, seat: Seat, error: Any) -> NoReturn:
        runner = self.runner
        # SimPy would raise a copy, without the notes.
        original = error.__cause__ if type(error.__cause__) is type(error) else error
        if not runner.failure:
            runner.failure = Failure.of(runner.setup, seat.id, runner.clock.now)
            original.add_note(f"This happened in {runner.failure.place}.")
        raise original


def _unwind(generator: GeneratorType) -> None:
    with suppress(_Removed, StopIteration):
        generator.throw(_Removed())


def _end(generator: GeneratorType, process: simpy.Process) -> None:
    """Tell SimPy that a process has ended, so that waiters go on and no interrupt reaches it."""
    if process.is_alive:
        _unwind(generator)
        callbacks = process.target.callbacks
        if callbacks:
            callbacks[:] = [c for c in callbacks if getattr(c, "__self__", None) is not process]
        process.succeed()
