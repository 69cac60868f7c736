"""What a scheduled wake-up sets off: the wake-up itself, unless another actor takes it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.seats import Seat
from ..running.runner import Runner


class Actor(ABC):
    """Is handed the wake-ups that are due. Some actors then have work of their own to do later."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner

    @property
    def strides(self) -> bool:
        """Whether it takes many wake-ups at once, in machine code."""
        return False

    @abstractmethod
    def wake(self, rows: np.ndarray, time: float | np.ndarray) -> None:
        """Wake these agents: together, or each at its own time."""

    @property
    def wake_one(self) -> Callable[[Seat, float, Any], None]:
        """The quickest way to wake one plain agent at a time, given the state then or `None`."""
        return lambda seat, time, state: self.wake(np.array([seat.row]), time)

    def rewire(self) -> None:  # noqa: B027
        """The group has got links, or others have linked to it."""

    def wake_all(self, times: np.ndarray, stop: float, now: float) -> None:
        """Wake everyone at these times, which are all before `stop`. The clock is at `now`."""
        for time in times.tolist():
            self.runner.record(time)
            self.runner.compact()
            self.wake(self.runner.table.rows(), time)

    def leaving(self, rows: np.ndarray) -> None:  # noqa: B027
        """These agents are being removed."""

    def catch_up(self, stop: float) -> None:  # noqa: B027
        """Do its own work that is due before a time."""

    def next_time(self) -> float:
        """When it next has work of its own."""
        return math.inf

    def time_after(self, wakeups: float) -> float:
        """The time by which that work will come to about so many wake-ups."""
        return math.inf

    def work_until(self, time: float) -> float:
        """Do its own work before a time. Returns when that ended, or the time if there is more."""
        return -math.inf


class AtOnce(Actor):
    """The usual actor: a wake-up is done when it is due."""

    @property
    def strides(self) -> bool:
        return self.runner.program.native and not self.runner.eager

    def wake(self, rows: np.ndarray, time: float | np.ndarray) -> None:
        self.runner.wake(rows, time)

    @property
    def wake_one(self) -> Callable[[Seat, float, Any], None]:
        return self.runner.wake_one

    def wake_all(self, times: np.ndarray, stop: float, now: float) -> None:
        path = self.runner.path
        if self.runner.program.native and not (path and path.capacity):
            self.runner.stride(times, stop, now)
        else:
            super().wake_all(times, stop, now)


class Meeting(Actor):
    """Agents who wake together first meet, as their routine says. Then another actor takes over."""

    def __init__(self, then: Actor) -> None:
        super().__init__(then.runner)
        self._then = then

    def wake(self, rows: np.ndarray, time: float | np.ndarray) -> None:
        assert not isinstance(time, np.ndarray), "agents meet only on a timetable"
        self.runner.meet(rows, time)
        self._then.wake(rows, time)

    def wake_all(self, times: np.ndarray, stop: float, now: float) -> None:
        self.runner.compact()
        self.runner.meet(self.runner.table.rows(), times.item())
        self._then.wake_all(times, stop, now)

    def leaving(self, rows: np.ndarray) -> None:
        self._then.leaving(rows)

    def rewire(self) -> None:
        self._then.rewire()
