"""One run of a model, wherever it is made."""

import gc
import inspect
import os
import traceback
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from ..checks import brief
from ..kernels import available_threads
from ..results import Results
from ..simulation import Simulation
from .inputs import InputFiles
from .rows import Misuse, encode

if TYPE_CHECKING:
    import psutil

Build = Callable[..., Simulation]

_SLACK = 64 * 2**20  # bytes that finished simulations may hold before they are collected
_UNCOLLECTED: "weakref.WeakSet[Simulation]" = weakref.WeakSet()


class Run(NamedTuple):
    """Which run of a sweep: the number of its point, its replication, and that one's seed."""

    point: int
    replication: int
    seed: int


class Success(NamedTuple):
    """A run's encoded rows, and the checksums of the files that it read."""

    rows: str
    files: dict[str, str]


class Failure(NamedTuple):
    error: str
    traceback: str = ""


@dataclass
class Model:
    """Builds, runs and measures a simulation, on `threads` or else on those of its process."""

    build: Build
    measure: Callable[[Results], Any] | None = None
    until: float | None = None
    threads: int | None = None
    _least_memory: int = 0

    def __call__(self, seed: int, values: Mapping[str, object]) -> Any:
        """What `measure` gives of one run; by default the summary."""
        sim = self.simulation(seed, values)
        _UNCOLLECTED.add(sim)
        sim.threads = min(sim.threads, self.threads or available_threads())
        results = sim.run(self.until)
        return self.measure(results) if self.measure else results.summary

    def simulation(self, seed: int, values: Mapping[str, object]) -> Simulation:
        sim = self.build(seed=seed, **values)
        if not isinstance(sim, Simulation):
            raise Misuse(TypeError(f"build must return a Simulation, but returned {brief(sim)}."))
        if sim.seed != seed:
            raise Misuse(
                ValueError(
                    f"build was given the seed {seed}, but its simulation has {sim.seed}. "
                    "Pass the seed on: Simulation(environment, seed=seed)."
                )
            )
        return sim

    def free_memory(self, thoroughly: bool = False) -> None:
        """A simulation has reference cycles, and the collector counts objects rather than bytes."""
        process = _process(os.getpid())
        memory = process.memory_info().rss
        self._least_memory = min(self._least_memory, memory)
        if memory > self._least_memory + _SLACK:
            gc.collect(1)  # usually enough, and far quicker than a full collection
            if thoroughly or _UNCOLLECTED:
                gc.collect()
            self._least_memory = process.memory_info().rss


@dataclass
class Job:
    """Makes any run of a sweep. `points` holds each one's arguments to `build`."""

    model: Model
    points: list[dict[str, object]]
    inputs: InputFiles | None = None

    def __call__(self, run: Run) -> Success | Failure:
        """Make a run and keep only its rows. An error that would spoil every run is raised."""
        outcome: Success | Failure
        watch: AbstractContextManager[dict[str, str]]
        watch = self.inputs.watch() if self.inputs else nullcontext({})
        try:
            with watch as files:
                rows = encode(self.model(run.seed, self.points[run.point]))
            outcome = Success(rows, files)
        except Misuse as misuse:
            raise misuse.args[0] from None
        except (Exception, SystemExit) as error:
            outcome = Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
        self.model.free_memory(thoroughly=isinstance(outcome, Failure))
        return outcome


def check_build(build: Build, calls: Iterable[Iterable[str]]) -> None:
    """Refuse a `build` that cannot be called with a seed and each of these sets of names."""
    if not callable(build):
        raise TypeError(f"build must be a function that returns a Simulation, not {brief(build)}.")
    signature = inspect.signature(build, follow_wrapped=False)
    for names in dict.fromkeys(("seed", *call) for call in calls):
        try:
            signature.bind_partial(**dict.fromkeys(names))
            signature.bind(**dict.fromkeys(names))
        except TypeError as error:
            raise TypeError(
                f"build cannot be called with {', '.join(names)}: {error}. "
                f"It takes: {', '.join(signature.parameters) or 'nothing'}."
            ) from None


@cache
def _process(pid: int) -> "psutil.Process":
    import psutil

    return psutil.Process(pid)
