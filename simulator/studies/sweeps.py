"""`sweep`: a model run at each point of a grid, many times over."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from ..checks import NON_NEGATIVE, brief, count
from ..kernels import checked_seed
from ..pool import Pool, Submits, progress_bar
from ..results import Results
from ..saving.folder import Folder, PathLike
from .inputs import InputFiles
from .jobs import Build, Failure, Job, Model, Run, Success, check_build
from .journal import Journal
from .keys import tabulate
from .points import MOST_RUNS, Grid, first_seed, points_of, replication_seeds
from .resuming import StoredRuns
from .study import Study


def sweep(
    build: Build,
    grid: Grid,
    *,
    replications: int,
    until: float | None = None,
    seed: int | None = None,
    measure: Callable[[Results], Any] | None = None,
    workers: int | None = None,
    executor: Submits | None = None,
    out: PathLike | None = None,
    name: object = "",
    progress: bool | None = None,
) -> Study:
    """Run `build(seed=..., **parameters)` at each point of a grid, and return the `Study`.

    A run that raises goes to `Study.failures`, with a warning, and the others go on.

    Args:
        build: Returns a `Simulation` that has the seed it was given.
        grid: A dict of lists, for every combination, or a list of dicts. `{}` is one point.
        replications: How many runs each point gets. Replication r has the same seed at every point.
        until: The horizon, in place of the simulation's own.
        seed: The seed of replication 0, which fixes the others. By default it is the one stored in
            `out`, or else is drawn.
        measure: Gives the rows to keep of a run's `Results`; by default its summary.
        workers: How many processes make runs; by default one for each core. With 1, this one does.
        executor: A Dask client or a `concurrent.futures` executor, in place of `workers`.
        out: A folder, in which the study is saved at the end. Until then each run is added, as it
            finishes, to a journal in the hidden subfolder `.beliefsim`. The journal stays, so a
            later call makes only the runs that it lacks.
        name: Sweeps with different names keep separate journals in one `out`, and so may differ
            in seed and model. The saved tables are those of the last to finish. A name is text, or
            a tuple of any values, in which a `Path` counts by its file's contents.
        progress: Whether to show a bar; by default on a terminal and in a notebook.

    Raises:
        ValueError: If `out` holds runs with another seed, horizon or model, or is in use.
        FileExistsError: If `out` holds saved results, or a file in the way that is not beliefsim's.

    >>> from beliefsim.agents import BudgetAgent
    >>> from beliefsim.environments import BrownianMotion, Environment
    >>> from beliefsim.simulator import Simulation
    >>> def build(seed, budget):
    ...     sim = Simulation(Environment(BrownianMotion()), seed, until=5)
    ...     sim.add(BudgetAgent(cost=1, budget=budget), n=10)
    ...     return sim
    >>> sweep(build, {"budget": [1, 2]}, replications=3, workers=1).summary.spending.tolist()
    [1.0, 2.0]
    """
    replications = count("replications", replications, 1, MOST_RUNS)
    until = None if until is None else NON_NEGATIVE.number("until", until)
    seed = None if seed is None else checked_seed(seed)
    points = points_of(grid, replications)
    check_build(build, (point.values for point in points))
    if measure is not None and not callable(measure):
        raise TypeError(f"measure must be a function of a run's results, but is {brief(measure)}.")
    model = Model(build, measure, until, threads=None if executor is None else 1)
    job = Job(model, [point.values for point in points], None if out is None else InputFiles())
    pool = Pool(job, workers=workers, executor=executor)

    with ExitStack() as stack:
        stored = None
        if out is not None:
            Folder(out).check_save("study")
            journal = stack.enter_context(Journal(Folder(out), name))
            stored = stack.enter_context(StoredRuns(journal, model, points, seed, executor))
        seeds = replication_seeds(stored.seed if stored else first_seed(seed), replications)
        with pool:
            outcomes = _make_runs(pool, len(points), seeds, stored, progress)
        study = Study(
            *tabulate(points, seeds, outcomes), points, seeds[0], replications, until, build
        )
        if out is not None:
            study.save(out, keep_added=True)
    if failed := len(study.failures):
        warnings.warn(
            f"{failed:,} of {len(outcomes):,} runs failed and are left out; see "
            f"study.failures. The first: {study.failures['error'][0]}",
            RuntimeWarning,
            stacklevel=2,
        )
    return study


def _make_runs(
    pool: Pool[Run, Success | Failure],
    points: int,
    seeds: list[int],
    stored: StoredRuns | None,
    progress: bool | None,
) -> dict[Run, str | Failure]:
    """The rows or the failure of every run, whether it was stored or is made now."""

    def made(runs: list[Run]) -> Iterator[tuple[Run, Success | Failure]]:
        for position, outcome in pool.completed(runs, if_fatal=Failure):
            yield runs[position], outcome

    # A replication at a time, so that the early ones cover every point.
    every = [Run(k, r, seed) for r, seed in enumerate(seeds) for k in range(points)]
    with progress_bar(len(every), "run", progress) as bar:
        outcomes: dict[Run, str | Failure] = {}
        if stored:
            outcomes |= stored.reusable(every)
            for run, outcome in made(stored.spot_checks(every)):
                stored.check(run, outcome)
        bar.n = bar.initial = bar.last_print_n = len(outcomes)
        for run, outcome in made([run for run in every if run not in outcomes]):
            if stored:
                stored.add(run, outcome)
            outcomes[run] = outcome.rows if isinstance(outcome, Success) else outcome
            bar.update()
    return outcomes
