"""Runs a `build` function once or as a study, and adds the summary to what it found."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .findings import Findings, Outcome

if TYPE_CHECKING:
    from beliefsim.simulator import Simulation

REPLICATIONS = 10  # when something is varied and no number is given


@dataclass(frozen=True)
class Request:
    """What a user asked to have run: `build`'s fixed arguments, and the `grid` of varied ones."""

    command: str
    fixed: dict[str, Any]
    grid: dict[str, list[Any]]
    seed: int | None
    replications: int | None
    workers: int | None
    out: Path | None


def simulate(build: Callable[..., Simulation], request: Request) -> Outcome:
    """Run it, and save the results or the study if there is a folder."""
    from beliefsim.simulator import Folder, sweep

    fixed, grid, seed, study = request.fixed, request.grid, request.seed, None
    points = [dict(zip(grid, levels, strict=True)) for levels in product(*grid.values())]
    if grid or request.replications:
        # A bad value should fail now and not in every run, and notes on data are taken here.
        for point in points:
            _built(build, seed=seed, **fixed, **point)
        study = sweep(
            partial(_without_notes, build, **fixed),
            grid,
            replications=request.replications or REPLICATIONS,
            seed=seed,
            workers=request.workers,
            out=request.out,
            # The same command goes on with its runs; one with other options or data starts afresh.
            name=(request.command, fixed, list(grid), seed),
        )
        seed = study.seed
    first = fixed | points[0]
    sim = _built(build, seed=seed, **first)
    outcome = Outcome(sim, sim.run(), first, study)
    if request.out and study is None:
        if Folder(request.out).saved == "study":  # a command replaces an earlier command's study
            Folder(request.out).clear_report()
        outcome.results.save(request.out)
    return outcome


def _built(build: Callable[..., Simulation], /, **arguments: Any) -> Simulation:
    from beliefsim.simulator import Simulation

    sim = build(**arguments)
    if not isinstance(sim, Simulation):
        raise TypeError(f"build must return a Simulation, but returned {sim!r}.")
    return sim


def _without_notes(build: Callable[..., Simulation], /, **arguments: Any) -> Simulation:
    """For a worker, which would otherwise repeat the notes on the data as raw warnings."""
    from beliefsim.environments import DataWarning

    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return build(**arguments)


def with_summary(findings: Findings, outcome: Outcome, headline: tuple[str, ...]) -> Findings:
    """A scenario's own findings, with the summary and what a study adds."""
    study = outcome.study
    answer, figures = list(findings.answer), dict(findings.figures)
    if study is None:
        summary = outcome.results.summary
        answer.append("This run is one observation. For intervals, add --replications 20.")
    else:
        summary, varied = study.summary, list(study.parameters)
        point = ", ".join(f"{name} = {summary[name].iloc[0]}" for name in varied)
        where = f" The sentences are about {point}; the table has every point." if varied else ""
        answer.append(
            f"Numbers are means over {study.replications} replications, with 95 % intervals.{where}"
        )
        shown = [name for name in headline if f"{name}_low" in summary and name != "n"]
        figures = {
            "Means over the replications, with 95 % intervals.": partial(study.plot, shown or None),
            **{f"From the first run. {caption}": draw for caption, draw in figures.items()},
        }
    tables, printed = {"summary": summary, **findings.tables}, (*findings.printed, "summary")
    return replace(findings, answer=answer, figures=figures, tables=tables, printed=printed)
