"""An executor of worker processes on this machine.

A worker has one call at a time. So a death is known to belong to one call and disturbs no other,
which the pools of `concurrent.futures` cannot offer.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, TypeVar

from .. import progress
from ..kernels import Word, limit_threads, uniform_pair

Result = TypeVar("Result")

_THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)

#: In a worker, the `shared` object of its executor.
shared: Any = None


class WorkerDied(RuntimeError):
    """A worker's process ended in the middle of a call."""


class _Worker(NamedTuple):
    process: BaseProcess
    pipe: Connection


class Workers:
    """Starts a worker whenever a call finds none idle, so the caller sets how many there are.

    Each has so many `threads`. It gets `shared` once: through the fork, or else as a pickle.
    Futures finish in `collect`, and not on a thread, whose hand-overs would slow quick calls.
    """

    def __init__(self, shared: object, threads: int) -> None:
        self._shared, self._threads = shared, threads
        self._all: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._busy: dict[_Worker, Future[Any]] = {}

    def submit(self, function: Callable[..., Result], /, *args: object) -> Future[Result]:
        worker = self._idle.pop() if self._idle else self._start()
        self._busy[worker] = Future()
        with suppress(OSError):  # a dead worker is noticed when its answer is read
            worker.pipe.send((function, args))
        return self._busy[worker]

    def collect(self, timeout: float) -> None:
        """Finish the futures of the workers that answer or die within so many seconds."""
        ready = wait([worker.pipe for worker in self._busy], timeout)
        for worker in list(self._busy):
            if worker.pipe in ready:
                try:
                    answer = worker.pipe.recv()
                except (EOFError, OSError):
                    self._busy.pop(worker).set_exception(_death(worker))
                else:
                    self._idle.append(worker)
                    self._busy.pop(worker).set_result(answer)
            elif not ready and not worker.process.is_alive():  # a child of its own holds the pipe
                self._busy.pop(worker).set_exception(_death(worker))

    def shutdown(self) -> None:
        """End every worker now, whatever it is doing."""
        while self._all:
            _end(self._all.pop())

    def _start(self) -> _Worker:
        pipe, far_end = multiprocessing.Pipe()
        arguments = (self._shared, far_end, self._threads, os.getpid())
        process = _context().Process(target=_serve, args=arguments)
        with warnings.catch_warnings():
            # Python warns of any other thread, but those of the kernels are idle.
            warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
            process.start()
        self._all.append(_Worker(process, pipe))
        far_end.close()
        return self._all[-1]


def _end(worker: _Worker) -> int:
    """End a worker if it is alive, and return its exit code."""
    import psutil

    if worker.process.is_alive():
        with suppress(psutil.NoSuchProcess):
            psutil.Process(worker.process.pid).kill()
    worker.process.join()
    worker.pipe.close()
    return worker.process.exitcode or 0


def _death(worker: _Worker) -> WorkerDied:
    code = _end(worker)
    return WorkerDied(f"signal {-code}" if code < 0 else f"exit code {code}")


def forks() -> bool:
    """Whether workers are forked: on Linux, unless the program has chosen another way.

    Much that uses multiprocessing fixes the start method at its default, which is "forkserver" from
    Python 3.14. So the default does not count as a choice.
    """
    chosen = multiprocessing.get_start_method(allow_none=True)
    default = multiprocessing.get_all_start_methods()[0]
    return chosen == "fork" or (sys.platform == "linux" and chosen in (None, default))


def become_worker(threads: int) -> None:
    """Keep this process to its share of the cores, and its bars off the terminal."""
    progress.show_bars = False
    limit_threads(threads)


def _context() -> Any:
    if forks():
        import pandas as pd

        # Start numba and pandas here, once, rather than in each worker of each pool.
        pd.DataFrame({"draw": uniform_pair(Word(0), Word(0), Word(0))})
        return multiprocessing.get_context("fork")
    from loky.backend import get_context

    # Unlike plain spawning, this does not run the user's script again, so it needs no main guard.
    return get_context("loky")


def _serve(given: object, pipe: Connection, threads: int, parent: int) -> None:
    from threadpoolctl import ThreadpoolController

    global shared
    shared = given
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    become_worker(threads)
    # After a fork, even setting a limit again has OpenBLAS start threads, which spin for a while.
    for library in ThreadpoolController().lib_controllers:
        if library.get_num_threads() != threads:
            library.set_num_threads(threads)
    os.environ.update(dict.fromkeys(_THREAD_SETTINGS, str(threads)))  # for libraries loaded later
    gc.freeze()
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, args = pipe.recv()
            answer = function(*args)
            if sys.stdout:
                sys.stdout.flush()  # or what was printed would be lost when the worker is ended
            pipe.send(answer)


def _exit_with(parent: int) -> None:
    """Leave no worker behind a parent that was killed."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)
