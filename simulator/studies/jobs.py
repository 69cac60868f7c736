"""One run of a sweep, wherever it is made."""

import gc
import inspect
import os
import pickle
import sys
import traceback
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from ..checks import brief
from ..results import Results
from ..simulation import Simulation
from .rows import Misuse, encode

_SLACK = 64 * 2**20  # bytes that finished simulations may hold before they are collected
_UNCOLLECTED: "weakref.WeakSet[Simulation]" = weakref.WeakSet()


class Task(NamedTuple):
    point: int
    replication: int
    seed: int


class Failure(NamedTuple):
    error: str
    traceback: str


#: A run's encoded rows, or what it raised, or an error that must end the whole sweep.
Outcome = str | Failure | BaseException


@dataclass
class Job:
    """What the runs of a sweep have in common. `points` holds each one's arguments to `build`."""

    build: Callable[..., Simulation]
    points: list[dict[str, Any]]
    until: float | None
    measure: Callable[[Results], Any] | None = None
    _least_memory: int = 0

    def packed(self) -> bytes:
        """The job for another process, with the code of whatever that could not import."""
        import cloudpickle

        homes = {inspect.getmodule(getattr(f, "func", f)) for f in (self.build, self.measure)}
        with ExitStack() as stack:
            for module in homes:
                if module and not _can_import(module.__name__):
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            try:
                return cloudpickle.dumps(self)
            except (TypeError, pickle.PicklingError) as error:
                raise TypeError(
                    "build, measure or the grid holds something that cannot be sent to a worker: "
                    f"{error}. Make it inside build, or pass workers=1."
                ) from error

    def simulation(self, task: Task) -> Simulation:
        sim = self.build(seed=task.seed, **self.points[task.point])
        if not isinstance(sim, Simulation):
            raise Misuse(TypeError(f"build must return a Simulation, but returned {brief(sim)}."))
        if sim.seed != task.seed:
            raise Misuse(
                ValueError(
                    f"build was given the seed {task.seed}, but its simulation has {sim.seed}. "
                    "Pass the seed on: Simulation(environment, seed=seed)."
                )
            )
        return sim

    def attempt(self, task: Task, threads: int) -> Outcome:
        """Make a run on at most so many threads, and keep only its rows."""
        outcome: Outcome
        try:
            outcome = self._rows(task, threads)
        except Misuse as misuse:
            outcome = misuse.args[0]
        except KeyboardInterrupt as interrupt:
            outcome = interrupt
        except (Exception, SystemExit) as error:
            outcome = Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
        self._free_memory(thoroughly=isinstance(outcome, Failure))
        return outcome

    def _rows(self, task: Task, threads: int) -> str:
        sim = self.simulation(task)
        _UNCOLLECTED.add(sim)
        sim.threads = min(sim.threads, threads)
        results = sim.run(self.until)
        return encode(self.measure(results) if self.measure else results.summary)

    def _free_memory(self, thoroughly: bool) -> None:
        """A simulation has reference cycles, and the collector counts objects rather than bytes."""
        process = _process(os.getpid())
        memory = process.memory_info().rss
        self._least_memory = min(self._least_memory, memory)
        if memory > self._least_memory + _SLACK:
            gc.collect(1)  # usually enough, and far quicker than a full collection
            if thoroughly or _UNCOLLECTED:
                gc.collect()
            self._least_memory = process.memory_info().rss


def _can_import(module: str) -> bool:
    """A file that was loaded by its path has a module here, which no other process can find."""
    return any(finder.find_spec(module.partition(".")[0], None) for finder in sys.meta_path)


@cache
def _process(pid: int) -> Any:
    import psutil

    return psutil.Process(pid)
