"""`sweep`: a model run at each point of a grid, many times over."""

import inspect
import sys
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from .. import progress as run_progress
from ..checks import NON_NEGATIVE, brief, count
from ..kernels import checked_seed
from ..results import Results
from ..saving.archives import package_version
from ..saving.folder import Folder, PathLike
from ..simulation import Simulation
from .executors import on_executor
from .fingerprints import fingerprint
from .jobs import Failure, Job, Task
from .journal import Entry, Journal
from .keys import tabulate
from .points import MOST_RUNS, SEEDS, Grid, Point, points_of, replication_seeds
from .rows import difference
from .study import FILES, Study
from .workers import on_this_machine


def sweep(
    build: Callable[..., Simulation],
    grid: Grid,
    *,
    replications: int,
    until: float | None = None,
    seed: int | None = None,
    measure: Callable[[Results], Any] | None = None,
    workers: int | None = None,
    executor: Any = None,
    out: PathLike | None = None,
    name: str = "",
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
            in seed and model. The saved tables are those of the last to finish.
        progress: Whether to show a bar; by default on a terminal and in a notebook.

    Raises:
        ValueError: If `out` holds runs with another seed, horizon or model.
        FileExistsError: If saving would overwrite a file that is not beliefsim's.
    """
    replications = count("replications", replications, 1, MOST_RUNS)
    until = None if until is None else NON_NEGATIVE.number("until", until)
    seed = None if seed is None else checked_seed(seed)
    workers = None if workers is None else count("workers", workers, 1, 1024)
    points = points_of(grid, replications)
    _check_call(build, points, measure, workers, executor)

    journal, stored = None, []
    if out is not None:
        Folder(out).check(FILES)
        journal = Journal(Folder(out), name)
        stored = list(journal.read())
    seed = _settled_seed(seed, until, journal)
    job = Job(build, [point.values for point in points], until, measure)
    work = _Sweep(job, points, seed, replications, workers, executor, journal)
    try:
        with _bar(len(points) * replications, progress) as bar:
            work.resume(stored)
            work.finish(bar)
        tables = tabulate(points, work.seeds, work.outcomes)
        study = Study(*tables, points, seed, replications, until, build)
        if out is not None:
            study.save(out)
    except (KeyboardInterrupt, OSError, RuntimeError) as error:
        if journal:
            error.add_note(
                f"The finished runs are kept in {out}. The same call goes on from there."
            )
        raise
    if failed := len(study.failures):
        warnings.warn(
            f"{failed:,} of {len(work.outcomes):,} runs failed and are left out; see "
            f"study.failures. The first: {study.failures['error'][0]}",
            RuntimeWarning,
            stacklevel=2,
        )
    return study


class _Sweep:
    """The runs of one call: those that were stored, and those still to make."""

    def __init__(
        self,
        job: Job,
        points: list[Point],
        seed: int,
        replications: int,
        workers: int | None,
        executor: Any,
        journal: Journal | None,
    ) -> None:
        self.job, self.points, self.journal = job, points, journal
        self.workers, self.executor = workers, executor
        self.seeds = replication_seeds(seed, replications)
        code = (job.build, job.measure, package_version()) if journal else ()
        self.model = fingerprint(*code, closures=False)
        self.outcomes: dict[Task, str | Failure] = {}

    def resume(self, stored: list[Entry]) -> None:
        """Take over the stored runs, once some of them have come out the same again.

        One is enough if the model's code is as it was. A change in the code may touch some points
        and not others, so then each point is checked.
        """
        numbers = {point.key: k for k, point in enumerate(self.points)}
        unchanged = {entry.point for entry in stored if entry.model == self.model}
        doubtful: dict[str, Task] = {}
        for entry in stored:
            if entry.point in numbers and entry.replication < len(self.seeds):
                task = Task(numbers[entry.point], entry.replication, self.seeds[entry.replication])
                self.outcomes[task] = entry.rows
                if entry.point not in unchanged:
                    doubtful.setdefault(entry.point, task)
        if self.outcomes:
            checks = list(doubtful.values()) or [next(reversed(self.outcomes))]
            with closing(self._make(self.job, checks)) as made:
                for task, outcome in made:
                    self._compare(self.points[task.point].labels, self.outcomes[task], outcome)
            for task in doubtful.values():
                self._store(task, self.outcomes[task])
        elif stored:
            self._check_other_grid(stored)

    def finish(self, bar: Any) -> None:
        """Make the missing runs, a replication at a time, so that early ones cover every point."""
        every = (Task(k, r, s) for r, s in enumerate(self.seeds) for k in range(len(self.points)))
        tasks = [task for task in every if task not in self.outcomes]
        bar.n = bar.initial = bar.last_print_n = len(self.outcomes)
        with closing(self._make(self.job, tasks)) as made:
            for task, outcome in made:
                self._store(task, outcome)
                self.outcomes[task] = outcome
                bar.update()

    def _make(
        self, job: Job, tasks: Sequence[Task]
    ) -> Generator[tuple[Task, str | Failure], None, None]:
        if not tasks:
            return
        if self.executor is None:
            outcomes = on_this_machine(job, tasks, self.workers)
        else:
            outcomes = on_executor(job, tasks, self.executor)
        with closing(outcomes):
            for task, outcome in outcomes:
                if isinstance(outcome, BaseException):
                    raise outcome
                yield task, outcome

    def _store(self, task: Task, outcome: str | Failure) -> None:
        if self.journal and isinstance(outcome, str):
            self.journal.add(self.points[task.point], task.replication, self.model, outcome)

    def _check_other_grid(self, stored: list[Entry]) -> None:
        """None of the stored runs is wanted now, but a later call may join them to the new ones."""
        usable = [(entry, entry.values) for entry in stored if entry.values is not None]
        if not usable:
            raise self._refusal("of another grid, which cannot be checked against this model")
        entry, values = usable[0]
        seed = replication_seeds(self.seeds[0], entry.replication + 1)[-1]
        job = Job(self.job.build, [values], self.job.until, self.job.measure)
        for _, outcome in self._make(job, [Task(0, entry.replication, seed)]):
            self._compare(values, entry.rows, outcome)

    def _compare(self, labels: dict[str, Any], stored: Any, fresh: str | Failure) -> None:
        again = f"a stored run{f' at {labels}' if labels else ''} was made again"
        if isinstance(fresh, Failure):
            assert self.journal
            raise ValueError(
                f"To check the runs in {self.journal.folder}, {again}, and it failed. Mend the "
                f"model, or choose another folder.\n{fresh.traceback or fresh.error}"
            )
        if change := difference(stored, fresh):
            raise self._refusal(f"of a different model or measure: {again}, and {change}")

    def _refusal(self, reason: str) -> ValueError:
        assert self.journal
        return _refusal(self.journal, reason)


def _refusal(journal: Journal, reason: str) -> ValueError:
    return ValueError(
        f"{journal.folder} holds runs {reason}. "
        f"Choose another folder, or delete {journal.path} to start afresh."
    )


def _settled_seed(seed: int | None, until: float | None, journal: Journal | None) -> int:
    stored = journal.settings if journal else None
    if seed is None:
        seed = stored["seed"] if stored else checked_seed(None) % SEEDS
    if journal:
        journal.settings = {"seed": seed, "until": until}
        for name, value in journal.settings.items():
            if stored and stored[name] != value:
                raise _refusal(journal, f"with {name}={stored[name]}, but this sweep has {value}")
    return seed


def _check_call(
    build: Any, points: list[Point], measure: Any, workers: int | None, executor: Any
) -> None:
    if not callable(build):
        raise TypeError(f"build must be a function that returns a Simulation, not {brief(build)}.")
    if measure is not None and not callable(measure):
        raise TypeError(f"measure must be a function of a run's results, but is {brief(measure)}.")
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a Dask client or an Executor, not {brief(executor)}.")
    if executor is not None and workers is not None:
        raise ValueError("Give workers or executor, not both: an executor has its own workers.")
    signature = inspect.signature(build, follow_wrapped=False)
    for names in dict.fromkeys(("seed", *point.values) for point in points):
        try:
            signature.bind_partial(**dict.fromkeys(names))
            signature.bind(**dict.fromkeys(names))
        except TypeError as error:
            raise TypeError(
                f"build cannot be called with {', '.join(names)}: {error}. "
                f"It takes: {', '.join(signature.parameters) or 'nothing'}."
            ) from None


@contextmanager
def _bar(total: int, wanted: bool | None) -> Iterator[Any]:
    """One bar for the sweep, in place of one for each run."""
    from tqdm import tqdm

    notebook = "ipykernel" in sys.modules  # where a bar that is wiped leaves an empty box
    if wanted is None:
        terminal = sys.stderr is not None and sys.stderr.isatty()
        wanted = run_progress.show_bars and (notebook or terminal)
    usual, run_progress.show_bars = run_progress.show_bars, False
    try:
        with tqdm(total=total, unit="run", disable=not wanted, leave=notebook) as bar:
            yield bar
    finally:
        run_progress.show_bars = usual
