"""One run of a sweep, wherever it is made."""

import gc
import traceback
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .checks import brief
from .measures import Misuse, encode
from .results import Results
from .simulation import Simulation

_SLACK = 64 * 2**20  # bytes that finished simulations may hold before they are collected


class Task(NamedTuple):
    point: int
    replication: int
    seed: int


class Failure(NamedTuple):
    error: str
    traceback: str


#: A run's encoded rows, or what it raised, or an error that must end the whole sweep.
Outcome = str | Failure | Exception


@dataclass
class Job:
    """What the runs of a sweep have in common. `points` holds each one's arguments to `build`."""

    build: Callable[..., Simulation]
    points: list[dict[str, Any]]
    until: float | None
    measure: Callable[[Results], Any] | None = None
    _memory: int = 0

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
        remains: Callable[[], object] = type(None)
        try:
            sim = self.simulation(task)
            remains, sim.threads = weakref.ref(sim), min(sim.threads, threads)
            results = sim.run(self.until)
            outcome: Outcome = encode(self.measure(results) if self.measure else results.summary)
            del sim, results
        except Misuse as misuse:
            outcome = misuse.args[0]
        except (Exception, SystemExit) as error:
            outcome = Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
        self._free(remains)
        return outcome

    def _free(self, remains: Callable[[], object]) -> None:
        """A simulation has reference cycles, and the collector counts objects rather than bytes."""
        import psutil

        memory = psutil.Process().memory_info
        if memory().rss > self._memory + _SLACK:
            gc.collect(1)  # usually enough, and a hundred times quicker than a full collection
            if remains() is not None:
                gc.collect()
            self._memory = memory().rss
