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
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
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


class Workers(Executor):
    """Starts a worker whenever a call finds none idle, so the caller sets how many there are.

    Each has so many `threads`. It gets `shared` once: through the fork, or else as a pickle.
    """

    def __init__(self, shared: object, threads: int) -> None:
        self._shared, self._threads = shared, threads
        self._all: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._listeners = ThreadPoolExecutor(1024, thread_name_prefix="beliefsim listener")

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        worker = self._idle.pop() if self._idle else self._start()
        with suppress(OSError):  # a dead worker is noticed when its answer is read
            worker.pipe.send((fn, args, kwargs))
        return self._listeners.submit(self._answer, worker)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """End every worker now, whatever it is doing."""
        import psutil

        for worker in self._all:
            if worker.process.is_alive():
                with suppress(psutil.NoSuchProcess):
                    psutil.Process(worker.process.pid).kill()
        self._listeners.shutdown()
        for worker in self._all:
            worker.process.join()
            worker.pipe.close()
        self._all, self._idle = [], []

    def _start(self) -> _Worker:
        pipe, far_end = multiprocessing.Pipe()
        arguments = (self._shared, far_end, self._threads, os.getpid())
        process = _context().Process(target=_serve, args=arguments)
        with warnings.catch_warnings():
            # Python warns of any other thread, but those of the kernels and the listeners are idle.
            warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
            process.start()
        self._all.append(_Worker(process, pipe))
        far_end.close()
        return self._all[-1]

    def _answer(self, worker: _Worker) -> Any:
        # A process that the worker started may keep the pipe open after the worker has gone.
        while not worker.pipe.poll(0.25) and worker.process.is_alive():
            pass
        with suppress(EOFError, OSError):
            if worker.pipe.poll():
                answer = worker.pipe.recv()
                self._idle.append(worker)
                return answer
        worker.process.join()
        code = worker.process.exitcode or 0
        raise WorkerDied(f"signal {-code}" if code < 0 else f"exit code {code}")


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
    from threadpoolctl import threadpool_limits

    global shared
    shared = given
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    become_worker(threads)
    threadpool_limits(threads)
    os.environ.update(dict.fromkeys(_THREAD_SETTINGS, str(threads)))  # for libraries loaded later
    gc.freeze()
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, args, kwargs = pipe.recv()
            answer = function(*args, **kwargs)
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
