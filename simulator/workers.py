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

from . import progress
from .jobs import Failure, Job, Outcome, Task
from .randomness import Word, uniform_pair
from .threads import available_threads, limit_threads

Outcomes = Generator[tuple[Task, Outcome], None, None]

_THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def on_this_machine(job: Job, tasks: Sequence[Task], workers: int | None) -> Outcomes:
    """Each task with its outcome, as it finishes."""
    cores = available_threads()
    wanted = cores if workers is None else workers
    # A worker of someone else's pool may not have children.
    childless = multiprocessing.current_process().daemon
    if wanted == 1 or childless or (workers is None and len(tasks) == 1):
        for task in tasks:
            yield task, job.attempt(task, cores)
    else:
        count = min(wanted, len(tasks))
        yield from _in_workers(job, deque(tasks), count, max(1, cores // count))


def _in_workers(job: Job, waiting: deque[Task], count: int, threads: int) -> Outcomes:
    context, forks = _context()
    cargo = job if forks else job.packed()
    if forks:
        _warm_up()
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


def _context() -> tuple[Any, bool]:
    """How to start workers, and whether that is by forking.

    A fork has the kernels that this process has loaded. Where it is unsafe or unwanted, loky starts
    a fresh Python without running the user's script again, so that scripts need no main guard.
    """
    chosen = multiprocessing.get_start_method(allow_none=True)
    if chosen == "fork" or (chosen is None and sys.platform == "linux"):
        return multiprocessing.get_context("fork"), True
    from loky.backend import get_context

    return get_context("loky"), False


def _warm_up() -> None:
    """Start numba and pandas here, once, rather than in each worker of each sweep."""
    import pandas as pd

    pd.DataFrame({"draw": uniform_pair(Word(0), Word(0), Word(0))})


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
