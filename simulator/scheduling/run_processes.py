"""Starts, queues and ends the SimPy processes of agents that have a `run` method."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import GeneratorType
from typing import Any, NoReturn

import numpy as np
import simpy
from simpy.events import URGENT

from ..clock import AT_ONCE
from ..engine.seats import Seat
from ..linking.wiring import Wiring
from ..running.failures import Failure
from ..running.runner import Runner
from .actors import Actor


class _Removed(BaseException):
    """Unwinds a removed agent's process, so that its `with` blocks release what they hold."""


class _Linked:
    """Stands in for a `run`: its agent reads its links whenever it resumes."""

    def __init__(self, run: GeneratorType, seat: Seat, wiring: Wiring, has_read: bool) -> None:
        self._run, self._seat, self._wiring, self._has_read = run, seat, wiring, has_read

    def __getattr__(self, name: str) -> object:
        """SimPy describes a process by its generator's name and frame."""
        if name not in ("__name__", "gi_frame"):
            raise AttributeError(name)
        return getattr(self._run, name)

    def send(self, value: Any) -> simpy.Event:
        self._read()
        return self._run.send(value)

    def throw(self, error: BaseException) -> simpy.Event:
        self._read()
        return self._run.throw(error)

    def _read(self) -> None:
        if self._seat.is_taken and not self._has_read:
            self._wiring.read(np.array([self._seat.row]))
        self._has_read = False


class Processes(Actor):
    """An agent runs one process at a time. Wake-ups that come meanwhile wait their turn."""

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner)
        self._running: dict[int, GeneratorType] = {}  # by the agent's id
        self._waiting: Counter[int] = Counter()
        self._is_rewired = False

    def wake(self, rows: np.ndarray, time: float | np.ndarray) -> None:
        runner = self.runner
        seats = [runner.members.seats[row] for row in rows.tolist()]
        if runner.wiring.links and runner.setup.schedule is None:
            # The groups that its links name may not have been added yet.
            runner.clock.alarm(runner.clock.now, URGENT, partial(self._start_together, seats))
        else:
            self._start_together(seats)

    def _start_together(self, seats: list[Seat]) -> None:
        if self.runner.wiring.is_used:
            self.runner.wiring.read(
                np.array([seat.row for seat in seats if seat.is_taken], np.int64)
            )
        for seat in seats:
            if seat.is_taken:  # or an earlier one has just removed it
                self._start(seat, has_read=True)

    @property
    def wake_one(self) -> Callable[[Seat, float, Any], None]:
        return lambda seat, time, state: self._start(seat, has_read=False)

    def rewire(self) -> None:
        if not self._is_rewired:
            self._is_rewired = True
            for agent in self._running:
                self._link(self.runner.members.seat_with_id[agent], has_read=False)

    def _link(self, seat: Seat, has_read: bool) -> None:
        assert seat.process
        stand_in = _Linked(self._running[seat.id], seat, self.runner.wiring, has_read)
        self.runner.clock.redirect(seat.process, stand_in)

    def _start(self, seat: Seat, has_read: bool) -> None:
        if seat.id in self._running:
            self._waiting[seat.id] += 1
            return
        try:
            if (
                self._is_rewired and not has_read
            ):  # a `run` that never waits does it all in this call
                self.runner.wiring.read(np.array([seat.row]))
            generator = seat.agent.run()
        except Exception as error:
            self._fail(seat, error)
        if generator is None:
            return
        if not isinstance(generator, GeneratorType):
            raise TypeError(f"{type(seat.agent).__name__}.run must yield events, not return one.")
        seat.process, self._running[seat.id] = self.runner.clock.process(generator), generator
        seat.process.callbacks.append(partial(self._ended, seat))
        if self._is_rewired:
            self._link(seat, has_read)

    def leaving(self, rows: np.ndarray) -> None:
        clock = self.runner.clock
        for seat in [self.runner.members.seats[row] for row in rows.tolist()]:
            self._waiting.pop(seat.id, None)
            generator, process = self._running.pop(seat.id, None), seat.process
            if generator is None or process is None:
                continue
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
