"""What the simulator needs of an environment. `beliefsim.environments` fills it in."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np


class StatePath(ABC):
    """One realisation of the truth, from time 0 to `end` inclusive."""

    end: float = math.inf
    #: `None` if the state is a pure function of time. Otherwise the path is drawn as it is asked
    #: for, so the simulator asks in time order, and for no more distinct times than this.
    capacity: int | None = None

    @abstractmethod
    def at(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        """The state at each of a flat array of checked times, in any order."""

    def at_one(self, time: float) -> float:
        """The state at one time. Plain agents call this at every wake-up."""
        return float(self.at(np.array([time]))[0])

    def shock(self, time: float, size: float) -> None:
        """Add a jump of `size` to the state at `time`, inclusive."""
        raise TypeError("This environment has no state to shock.")

    def check_horizon(self, until: float, distinct_times: float) -> None:
        """Refuse a run that would pass `end`, or ask for about that many distinct times."""
        if until > self.end:
            raise ValueError(f"The environment ends at time {self.end:g}, before {until:g}.")


class BaseEnvironment(ABC):
    """A description of the truth, which a seed turns into one path."""

    #: What agents believe about the state unless they are given another prior.
    process: Any = None

    @abstractmethod
    def realise(self, seed: int) -> StatePath:
        """The path for this seed: the same every time, and sharing no state with another."""
