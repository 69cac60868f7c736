"""What the simulator needs of an environment. `beliefsim.environments` fills it in."""

import math
import threading
from abc import ABC, abstractmethod
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .checks import NON_NEGATIVE
from .clock import Clock
from .kernels import one_layout

_REMEMBERED = 4  # look-ups: about as many as a group makes before the next takes its turn


class Recorded(NamedTuple):
    """A real series' rows: their times in a run, their values, and their own dates or numbers."""

    times: np.ndarray
    values: np.ndarray
    labels: np.ndarray


class BaseEnvironment(ABC):
    """A description of the truth, which a seed turns into one path.

    >>> class Level(StatePath):
    ...     def __init__(self, height):
    ...         self.height = height
    ...     def at(self, times, threads=1):
    ...         return np.full(len(times), self.height)
    >>> class Dice(BaseEnvironment):
    ...     def realise(self, seed):
    ...         return Level(np.random.default_rng(seed).integers(1, 7))
    >>> Dice().realise(1).at_one(0) == Dice().realise(1).at_one(9)
    True
    """

    #: What agents believe about the state unless they are given another prior.
    process: Any = None
    #: The rows that its state passes through, if it has any, for plots to mark.
    recorded: Recorded | None = None

    @property
    def stream(self) -> str | None:
        """The draws that it takes for want of a name. No other in a simulation may take them."""
        return None

    @abstractmethod
    def realise(self, seed: int) -> "StatePath":
        """The path for this seed: the same every time, and sharing no state with another."""


class StatePath(BaseEnvironment):
    """One realisation of the truth, from time 0 to `end` inclusive. Subclass it, and write `at`.

    A path can be a simulation's environment as it is. For one that varies with the seed, also
    write `realise`.

    >>> class Ramp(StatePath):
    ...     def at(self, times, threads=1):
    ...         return 2 * times
    >>> Ramp().at_one(3)
    6.0
    """

    end: float = math.inf
    #: How many numbers the state has, if it is a vector. They are on the last axis.
    width: int | None = None
    #: `None` if the state is a pure function of time. Otherwise the path is drawn as it is asked
    #: for, so the simulator asks in time order, and for no more distinct times than this.
    capacity: int | None = None

    @abstractmethod
    def at(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        """The state at each of a flat array of checked times, in any order."""

    def realise(self, seed: int) -> "StatePath":
        return self

    def at_one(self, time: float) -> Any:
        """The state at one time. Plain agents call this at every wake-up."""
        state = self.at(np.array([time], float))[0]
        return float(state) if self.width is None else state

    def expected(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The state's means and variances, given what has been drawn. It must draw nothing.

        Only a path with a `capacity` needs its own.
        """
        return self.at(times), np.zeros(len(times))

    def shock(self, time: float, size: Any) -> None:
        """Add a jump of `size` to the state at `time`, inclusive."""
        raise TypeError("This environment has no state to shock.")

    def check_horizon(self, until: float, distinct_times: float) -> None:
        """Refuse a run that would pass `end`, or ask for about that many distinct times."""
        if until > self.end:
            raise ValueError(f"The environment ends at time {self.end:g}, before {until:g}.")


class SharedPath:
    """A path as the groups that face it read it: from any thread, and often at the same times."""

    def __init__(self, path: StatePath) -> None:
        self.path, self.end, self.capacity, self.width = path, path.end, path.capacity, path.width
        #: How often it has been shocked, by which to know that states looked up ahead are stale.
        self.shocks = 0
        self._views: list[SharedPath] = []
        self._lock = threading.Lock()
        self._streams: set[object] = set()
        self._recent: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=1)
        self.forget()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None, "_recent": deque(maxlen=self._recent.maxlen)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def view(self, path: StatePath) -> "SharedPath":
        """A wider reading of the same truth, such as its coordinates, which shocks outdate too."""
        self._views.append(SharedPath(path))
        return self._views[-1]

    def expect(self, stream: object) -> None:
        """A group will ask at a stream's random times. If another does too, keep the answers."""
        if stream in self._streams:
            self._recent = deque(self._recent, _REMEMBERED)
        self._streams.add(stream)

    def forget(self) -> None:
        """Drop the states that were last looked up."""
        self._recent.clear()
        self._time, self._state = math.nan, math.nan
        for view in self._views:
            view.forget()

    def at(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        """The states at these times. The next group may get the same array: do not write to it."""
        with self._lock:
            for known, states in self._recent:
                may_be_same = len(times) == len(known) > 0 and times[0] == known[0]
                if may_be_same and np.array_equal(times, known):
                    return states
            states = self._checked(times, threads)
            self._recent.append((times, states))
            return states

    def at_one(self, time: float) -> Any:
        if time != self._time:
            self._time, self._state = time, self.path.at_one(time)
        return self._state

    def shock(self, time: float, size: Any) -> None:
        self.path.shock(time, size)
        self.shocks += 1
        self.forget()

    def _checked(self, times: np.ndarray, threads: int) -> np.ndarray:
        """Kernels read these by address, so a user's path must give just what it should."""
        states = one_layout(self.path.at(times, threads))
        shape = times.shape if self.width is None else (len(times), self.width)
        if states.shape != shape:
            raise ValueError(
                f"{type(self.path).__name__}.at must return an array of shape {shape} for "
                f"{len(times):,} times, but returned one of shape {states.shape}."
            )
        return states


def read_state(path: SharedPath | None, clock: Clock, t: ArrayLike | None, threads: int) -> Any:
    """The state at a time or times that a user gave; by default now."""
    if path is None:
        raise ValueError("The simulation has no environment, and so no state.")
    if path.capacity is not None:  # the groups ask first for what they have yet to
        clock.sync()
    if t is None or type(t) in (float, int):
        return path.path.at_one(clock.now if t is None else NON_NEGATIVE.number("A time", t))
    times = NON_NEGATIVE.array("A time", t)
    states = path.path.at(np.array(times.ravel()), threads)
    states = states.reshape(times.shape + states.shape[1:])
    return states if states.ndim else float(states)
