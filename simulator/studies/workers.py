"""Makes a sweep's runs on this machine: in worker processes, or in this one.

A worker has one run at a time. So each result is passed on at once, and a death is known to belong
to one run and disturbs no other, which the pools of `concurrent.futures` cannot offer.
"""

import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from .. import progress
from ..kernels import Word, available_threads, limit_threads, uniform_pair
from .jobs import Failure, Job, Outcome, Task

Outcomes = Generator[tuple[Task, Outcome], None, None]

_WORTH_SPAWNING = 3.0  # seconds of work: about twice what a fresh worker takes to start
_THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def on_this_machine(job: Job, tasks: Sequence[Task], workers: int | None) -> Outcomes:
    """Each task with its outcome, as it finishes."""
    cores, waiting = available_threads(), deque(tasks)
    # A worker of someone else's pool may not have children.
    alone = (workers or cores) == 1 or multiprocessing.current_process().daemon
    start = time.perf_counter()
    while waiting:
        made = len(tasks) - len(waiting)
        pace = (time.perf_counter() - start) / made if made else 0
        if not alone and (workers or _workers_pay(len(waiting), pace, cores)):
            count = min(workers or cores, len(waiting))
            yield from _in_workers(job, waiting, count, max(1, cores // count))
        else:
            task = waiting.popleft()
            yield task, job.attempt(task, cores)


def _workers_pay(runs: int, pace: float, cores: int) -> bool:
    """Whether to start workers for the runs left, which have taken `pace` seconds each so far.

    A fork costs next to nothing, but a fresh Python must load the kernels. If this one already has,
    it begins by itself, unless the runs are so few that one made alone could hold up the rest.
    """
    if _forks() or "numba" not in sys.modules or (not pace and runs < 4 * cores):
        return runs > 1
    return runs > 1 and runs * pace > _WORTH_SPAWNING


def _in_workers(job: Job, waiting: deque[Task], count: int, threads: int) -> Outcomes:
    context, cargo = _prepared(job)
    processes: dict[Any, Any] = {}
    busy: dict[Any, Task] = {}
    retried: set[Task] = set()

    def hand_out(pipe: Any) -> None:
        if waiting:
            busy[pipe] = waiting.popleft()
            with suppress(OSError):  # a dead worker is noticed when its answer is read
                pipe.send(busy[pipe])

    def hire() -> None:
        pipe, far_end = multiprocessing.Pipe()
        process = context.Process(target=_serve, args=(cargo, far_end, threads, os.getpid()))
        with warnings.catch_warnings():
            # Python warns of any other thread, but those of the kernels and the bar are idle.
            warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
            process.start()
        processes[pipe] = process
        far_end.close()
        hand_out(pipe)

    try:
        for _ in range(count):
            hire()
        while busy:
            pipe: Any
            for pipe in wait(list(busy)):
                task = busy.pop(pipe)
                try:
                    outcome = pipe.recv()
                except (EOFError, OSError):
                    code = _dismiss(pipe, processes.pop(pipe))
                    if task in retried:
                        yield task, _death(code)
                    else:
                        retried.add(task)
                        waiting.appendleft(task)
                    if waiting:
                        hire()
                else:
                    hand_out(pipe)
                    yield task, outcome
    finally:
        for pipe, process in processes.items():
            _dismiss(pipe, process)


def _forks() -> bool:
    chosen = multiprocessing.get_start_method(allow_none=True)
    return chosen == "fork" or (chosen is None and sys.platform == "linux")


def _prepared(job: Job) -> tuple[Any, Job | bytes]:
    """How to start workers, and the job as they take it."""
    if _forks():
        import pandas as pd

        # Start numba and pandas here, once, rather than in each worker of each sweep.
        pd.DataFrame({"draw": uniform_pair(Word(0), Word(0), Word(0))})
        return multiprocessing.get_context("fork"), job
    from loky.backend import get_context

    # Unlike plain spawning, this does not run the user's script again, so it needs no main guard.
    return get_context("loky"), job.packed()


def _dismiss(pipe: Connection, process: Any) -> int:
    import psutil

    if process.is_alive():
        with suppress(psutil.NoSuchProcess):
            psutil.Process(process.pid).kill()
    process.join()
    pipe.close()
    return process.exitcode


def _death(code: int) -> Failure:
    how = f"signal {-code}" if code < 0 else f"exit code {code}"
    advice = "If it ran out of memory, use fewer workers."
    return Failure(f"The worker died twice in this run, last with {how}. {advice}", "")


def _serve(cargo: Job | bytes, pipe: Connection, threads: int, parent: int) -> None:
    from threadpoolctl import threadpool_limits

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    progress.show_bars = False
    limit_threads(threads)
    threadpool_limits(threads)
    os.environ.update(dict.fromkeys(_THREAD_SETTINGS, str(threads)))  # for libraries loaded later
    gc.freeze()
    with suppress(EOFError, BrokenPipeError):
        try:
            job = cargo if isinstance(cargo, Job) else pickle.loads(cargo)
        except Exception as error:
            pipe.recv()
            pipe.send(RuntimeError(f"A worker could not load build: {error!r}. Pass workers=1."))
            return
        while True:
            outcome = job.attempt(pipe.recv(), threads)
            if sys.stdout:
                sys.stdout.flush()  # or what build printed would be lost when the worker is ended
            pipe.send(outcome)


def _exit_with(parent: int) -> None:
    """Leave no worker behind a parent that was killed."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)
