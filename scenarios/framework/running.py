"""Runs a `build` function on enough paths for intervals, or as the study that a user asks for."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from .findings import Outcome
from .reading import without_notes

if TYPE_CHECKING:
    import pandas as pd

    from beliefsim.simulator import Results, Simulation, Study

Build = Callable[..., "Simulation"]
Measure = Callable[["Results", Mapping[str, Any]], "pd.DataFrame"]

REPLICATIONS = 10  # when something is varied and no number is given
MOST_PATHS, FEWEST_PATHS = 20, 5

_BUDGET = 3.0  # seconds of one core, for all of an answer's paths

# A sweep gives `measure` only the results, just after the same thread has built their simulation.
_ARGUMENTS: ContextVar[Mapping[str, Any]] = ContextVar("arguments")


@dataclass(frozen=True)
class Paths:
    """How many paths the answer of a plain run rests on.

    Attributes:
        lighter: Arguments of `build` that make these paths cheaper than the saved run. They must
            not change what a group's means are expected to be. The report names them.

    >>> Paths.affordable(0.25).count, Paths.affordable(60).count
    (12, 1)
    """

    count: int = MOST_PATHS
    lighter: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def affordable(cls, seconds: float, lighter: Mapping[str, Any] | None = None) -> Self:
        """From 5 to 20 in a few seconds, or only the saved run if five would take too long.

        `seconds` is roughly what a path takes on one core. Work it out from the model's size and
        never from a clock, so that a seed fixes the answer.
        """
        if seconds * FEWEST_PATHS > 2 * _BUDGET:
            return cls(1)
        count = int(_BUDGET / max(seconds, _BUDGET / MOST_PATHS))
        return cls(max(count, FEWEST_PATHS), lighter or {})


def by_size(first: Outcome) -> Paths:
    """The paths that any model can afford, judging by the wake-ups of its first."""
    results, groups = first.results, first.sim.groups
    seconds = 2e-5 * len(results.timeline) + 5e-7 * len(results.decisions)
    for name, wakeups in results.summary.wakeups.items():
        seconds += wakeups * (1e-7 if groups[str(name)].template.is_compiled() else 5e-6)
    return Paths.affordable(seconds)


@dataclass(frozen=True)
class Request:
    """What a user asked to have run: `build`'s fixed arguments, and the `grid` of varied ones."""

    command: str
    fixed: dict[str, Any]
    grid: dict[str, list[Any]]
    seed: int | None
    answer_paths: int | None
    replications: int | None
    workers: int | None
    out: Path | None

    @property
    def is_study(self) -> bool:
        return bool(self.grid or self.replications)


def run_study(build: Build, measure: Measure | None, request: Request) -> Outcome:
    """Run each point on each path, and save the study if there is a folder."""
    fixed, grid, seed = request.fixed, request.grid, request.seed
    points = [dict(zip(grid, levels, strict=True)) for levels in product(*grid.values())]
    # A bad value should fail now and not in every run, and notes on data are taken here.
    for point in points:
        built(build, seed=seed, **fixed, **point)
    # The same command goes on with its runs; one with other options or data starts afresh.
    name = request.command, fixed, list(grid), seed
    study = _swept(build, measure, request, out=request.out, name=name)
    sim = built(build, seed=study.seed, **fixed, **points[0])
    return Outcome(sim, sim.run(), fixed | points[0], study, workers=request.workers)


def run_plain(
    build: Build, measure: Measure | None, plan: Callable[[Outcome], Paths], request: Request
) -> tuple[Outcome, Paths]:
    """Make one run and save it if there is a folder, and then run the answer's paths."""
    from beliefsim.simulator import Folder
    from beliefsim.simulator.kernels import checked_seed

    seed = checked_seed(request.seed)
    sim = built(build, seed=seed, **request.fixed)
    first = Outcome(sim, sim.run(), request.fixed, workers=request.workers)
    if request.out:
        if Folder(request.out).saved == "study":  # a command replaces an earlier command's study
            Folder(request.out).clear_report()
        first.results.save(request.out)
    paths = plan(first) if sim.groups else Paths(1)
    paths = replace(paths, count=request.answer_paths or paths.count)
    if paths.count > 1 and sim.seed != seed:
        warnings.warn(
            "build does not pass its seed on, so no other path can be run. Write "
            "Simulation(environment, seed).",
            stacklevel=2,
        )
        paths = Paths(1)
    if paths.count == 1:
        return replace(first, measured=_summary(measure, first.results, request.fixed)), Paths(1)
    fixed = {**request.fixed, **paths.lighter}
    extra = replace(request, fixed=fixed, seed=seed, replications=paths.count)
    with redirect_stdout(io.StringIO()):  # what a model prints, it has printed for the saved run
        return replace(first, study=_swept(build, measure, extra)), paths


def built(build: Build, /, **arguments: Any) -> Simulation:
    """What `build` returns, which must be a `Simulation`."""
    from beliefsim.simulator import Simulation

    sim = build(**arguments)
    if not isinstance(sim, Simulation):
        raise TypeError(f"build must return a Simulation, but returned {sim!r}.")
    return sim


def _swept(build: Build, measure: Measure | None, request: Request, **saving: Any) -> Study:
    from beliefsim.simulator import sweep

    study = sweep(
        partial(_built_for_measure, build, **request.fixed),
        request.grid,
        replications=request.replications or REPLICATIONS,
        seed=request.seed,
        measure=partial(_measured, measure) if measure else None,
        workers=request.workers,
        **saving,
    )
    if study.runs.empty and len(study.failures):
        raise ValueError(f"Every run failed. The first: {study.failures.error[0]}")
    return study


def _built_for_measure(build: Build, /, **arguments: Any) -> Simulation:
    _ARGUMENTS.set({name: value for name, value in arguments.items() if name != "seed"})
    return without_notes(build, **arguments)


def _measured(measure: Measure, results: Results) -> pd.DataFrame:
    return _summary(measure, results, _ARGUMENTS.get())


def _summary(measure: Measure | None, results: Results, options: Mapping[str, Any]) -> pd.DataFrame:
    return results.summary.join(measure(results, options)) if measure else results.summary
