"""`Pool`: one function called on many items, on every core or through an executor."""

import multiprocessing
import os
import pickle
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cached_property
from queue import Empty, SimpleQueue
from types import ModuleType
from typing import Any, Generic, Protocol, Self, TypeVar

from ..checks import brief, count
from ..kernels import available_threads
from ..libraries import users_modules
from . import batches
from .bars import progress_bar
from .workers import WorkerDied, Workers, forks

Item = TypeVar("Item")
Result = TypeVar("Result")

_IN_FLIGHT = 1000  # batches: enough for a large cluster, without a future for each of 10⁶ items
_OWN_BATCH_SECONDS = 0.01
_LONGEST_WAIT = 0.25  # seconds: on Windows, Ctrl-C does not break an endless wait
_WORTH_SPAWNING = 3.0  # seconds of work: about twice what a fresh worker takes to start


class Submits(Protocol):
    """A Dask client, or a `concurrent.futures` executor."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any: ...


class Pool(Generic[Item, Result]):
    """Workers that call one function on many items, and last until the `with` block ends.

    The function may be a lambda or a closure. It reaches each worker once, as it is when that
    worker starts, so it is the place for large data. If a worker dies, another takes over its item.
    An error in the function is raised in the caller. That, or Ctrl-C, ends the pool's own workers.

    Args:
        function: Called with one item at a time.
        workers: How many processes; they share the cores' threads. With 1, this process does the
            work. By default there is one for each core, if starting them is worth the time.
        executor: A Dask client or a `concurrent.futures` executor, in place of `workers`. It is
            left open.

    >>> with Pool(lambda x: x * x, workers=2) as pool:
    ...     pool.map([1, 2, 3]), pool.map([4])
    ([1, 4, 9], [16])
    """

    def __init__(
        self,
        function: Callable[[Item], Result],
        *,
        workers: int | None = None,
        executor: Submits | None = None,
    ) -> None:
        if not callable(function):
            raise TypeError(f"A pool needs a function, but got {brief(function)}.")
        if executor is not None and not hasattr(executor, "submit"):
            raise TypeError(
                f"executor must be a Dask client or an Executor, not {brief(executor)}."
            )
        if executor is not None and workers is not None:
            raise ValueError("Give workers or executor, not both: an executor has its own workers.")
        self._function, self._executor = function, executor
        self._wanted = None if workers is None else count("workers", workers, 1, 1024)
        self._workers: Workers | None = None
        self._size = 0  # how many of its own workers may be busy at once
        self._sent: object = None  # the function as an executor takes it
        self._calls_here, self._seconds_here = 0, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the pool's own workers. A later call would start new ones."""
        if self._workers:
            self._workers.shutdown()
        self._workers = None

    def map(
        self, items: Iterable[Item], *, unit: str = "item", progress: bool | None = None
    ) -> list[Result]:
        """The function's results, in the order of the items.

        `progress` says whether to show a bar, which counts in `unit`. By default it shows after a
        second, on a terminal and in a notebook.
        """
        items, results = list(items), {}
        with (
            progress_bar(len(items), unit, progress) as bar,
            closing(self.completed(items)) as done,
        ):
            for position, result in done:
                results[position] = result
                bar.update()
        return [results[position] for position in range(len(items))]

    def completed(
        self, items: Sequence[Item], *, if_fatal: Callable[[str], Result] | None = None
    ) -> Generator[tuple[int, Result], None, None]:
        """Each item's position and result, as it finishes.

        An item that kills two workers is a `RuntimeError`, unless `if_fatal` makes a result of the
        message.

        >>> with Pool(len) as pool:
        ...     sorted(pool.completed(["to", "learn"]))
        [(0, 2), (1, 5)]
        """
        waiting = deque(range(len(items)))
        while waiting and self._stays_here(len(waiting)):
            position, start = waiting.popleft(), time.perf_counter()
            result = self._function(items[position])
            self._calls_here += 1
            self._seconds_here += time.perf_counter() - start
            yield position, result
        if waiting:
            self._prepare(len(waiting))
            yield from self._elsewhere(items, waiting, if_fatal)

    def _stays_here(self, left: int) -> bool:
        """Whether this process should take the next item itself, with so many left.

        A fork costs next to nothing, but a fresh Python must load the kernels. If this one already
        has, it begins by itself, unless the items are so few that one could hold up the rest.
        """
        if self._executor is not None:
            return False
        cores = available_threads()
        # A worker of someone else's pool may not have children.
        if (self._wanted or cores) == 1 or multiprocessing.current_process().daemon:
            return True
        if self._wanted or self._workers:
            return False
        if left == 1:
            return True
        if forks() or "numba" not in sys.modules:
            return False
        if not self._calls_here:
            return left >= 4 * cores
        # The time spent counts too, or a long search in short calls would never get workers.
        expected = left * self._seconds_here / self._calls_here
        return max(expected, self._seconds_here) <= _WORTH_SPAWNING

    def _prepare(self, items: int) -> None:
        """Make ready to send so many items to workers."""
        if self._executor is None:
            size = min(self._wanted or available_threads(), items)
            if self._workers is None or size > self._size:
                self.close()
                shared = self._function if forks() else self._packed(self._function)
                self._workers = Workers(shared, threads=max(1, available_threads() // size))
                self._size = size
        elif self._sent is None and type(self._executor) is not ThreadPoolExecutor:
            self._sent = self._packed(self._function)
            if self._on_dask:  # as a task's result it goes to each worker once, and outlives any
                self._sent = self._executor.submit(bytes, self._sent, pure=False)

    def _elsewhere(
        self, items: Sequence[Item], waiting: deque[int], if_fatal: Callable[[str], Result] | None
    ) -> Generator[tuple[int, Result], None, None]:
        """The one loop over an executor: keep it busy, and pass on what it finishes."""
        running: dict[Future[Any], list[int]] = {}
        finished: SimpleQueue[Future[Any]] = SimpleQueue()
        suspects: set[int] = set()  # the items that were on a worker when it died
        batch_size = 1

        def keep_busy() -> None:
            while waiting and len(running) < (self._size if self._workers else _IN_FLIGHT):
                batch = _next_batch(waiting, batch_size, suspects)
                future = self._submit([items[position] for position in batch])
                running[future] = batch
                future.add_done_callback(finished.put)

        whole = False
        try:
            keep_busy()
            while running:
                future = self._next_finished(finished)
                batch, answer = running.pop(future), _answer(future)
                if isinstance(answer, WorkerDied):
                    if batch[0] in suspects:
                        yield batch[0], _fatal(answer, if_fatal)
                    else:  # any of the batch may be to blame, or on Dask none of it
                        suspects.update(batch)
                        waiting.extendleft(reversed(batch))
                    keep_busy()
                    continue
                if answer.error is None:
                    waiting.extendleft(reversed(batch[len(answer.results) :]))
                    batch_size = self._batch_size(answer, len(waiting))
                    keep_busy()
                yield from zip(batch, answer.results, strict=False)
                if answer.error is not None:
                    where = f"In the worker:\n{answer.traceback}"
                    raise answer.error from (RuntimeError(where) if answer.traceback else None)
            whole = True
        finally:
            if not whole:
                for future in running:
                    future.cancel()
                self.close()

    def _batch_size(self, last: batches.Answer, left: int) -> int:
        """How many items to send together, so that handing them over costs little beside them."""
        per_second = len(last.results) / max(last.seconds, 1e-6)
        if self._workers:  # and so that the last ones are shared evenly
            return min(int(_OWN_BATCH_SECONDS * per_second), left // (4 * self._size))
        return int(batches.BATCH_SECONDS * per_second)

    def _next_finished(self, finished: "SimpleQueue[Future[Any]]") -> Future[Any]:
        while self._workers and finished.empty():
            self._workers.collect(_LONGEST_WAIT)
        while True:
            with suppress(Empty):
                return finished.get(timeout=_LONGEST_WAIT)

    def _submit(self, batch: list[Item]) -> Future[Any]:
        if self._workers:
            return self._workers.submit(batches.call_in_own_worker, self._packed(batch))
        assert self._executor is not None
        if self._sent is None:
            return self._executor.submit(batches.call_each, self._function, batch)
        options = {"pure": False} if self._on_dask else {}
        arguments = self._sent, self._packed(batch), os.getpid()
        return self._executor.submit(batches.call_in_executor, *arguments, **options)

    def _packed(self, value: object) -> bytes:
        forked = self._executor is None and forks()  # and so with the same modules as this process
        return batches.packed(value, () if forked else self._modules)

    @cached_property
    def _modules(self) -> list[ModuleType]:
        return users_modules()

    @property
    def _on_dask(self) -> bool:
        return hasattr(self._executor, "scheduler_info")


def _next_batch(waiting: deque[int], size: int, suspects: set[int]) -> list[int]:
    """One item from the front, and more up to `size`. A suspect goes alone."""
    batch = [waiting.popleft()]
    while waiting and len(batch) < size and suspects.isdisjoint((batch[0], waiting[0])):
        batch.append(waiting.popleft())
    return batch


def _answer(future: Future[Any]) -> batches.Answer | WorkerDied:
    try:
        answer = future.result()
    except WorkerDied as death:
        return death
    except Exception as error:
        if type(error).__name__ == "KilledWorker":  # Dask's
            return WorkerDied(str(error))
        raise RuntimeError(f"The executor failed: {error!r}") from error
    return pickle.loads(answer) if isinstance(answer, bytes) else answer


def _fatal(death: WorkerDied, if_fatal: Callable[[str], Result] | None) -> Result:
    message = (
        f"The same work killed its worker twice, last with {death}. "
        "If it ran out of memory, use fewer workers."
    )
    if if_fatal is None:
        raise RuntimeError(message)
    return if_fatal(message)
