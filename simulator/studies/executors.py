"""Makes a sweep's runs through a Dask client, or any `concurrent.futures` executor."""

import os
import pickle
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from functools import lru_cache
from queue import SimpleQueue
from typing import Any

from .. import progress
from ..kernels import limit_threads
from .jobs import Failure, Job, Outcome, Task
from .workers import Outcomes

_IN_FLIGHT = 1000  # batches: enough for a large cluster, without a future for each of 10⁶ runs
_BATCH_SECONDS = 0.1  # a scheduler takes milliseconds over a task, so quick runs go together


def on_executor(job: Job, tasks: Sequence[Task], executor: Any) -> Outcomes:
    """Each task with its outcome, as its batch finishes. The executor is left open."""
    cargo = _cargo(job, executor)
    options = {"pure": False} if _is_dask(executor) else {}
    waiting, size = deque(tasks), 1
    batches: dict[Future[Any], list[Task]] = {}
    alone: set[Task] = set()
    finished: SimpleQueue[Future[Any]] = SimpleQueue()
    try:
        while waiting or batches:
            while waiting and len(batches) < _IN_FLIGHT:
                batch = [waiting.popleft()]
                while waiting and len(batch) < size and alone.isdisjoint((batch[0], waiting[0])):
                    batch.append(waiting.popleft())
                future = executor.submit(_run_batch, cargo, batch, os.getpid(), **options)
                batches[future] = batch
                future.add_done_callback(finished.put)
            future = finished.get()
            batch = batches.pop(future)
            try:
                outcomes, seconds = future.result()
            except Exception as error:
                if type(error).__name__ != "KilledWorker":
                    raise RuntimeError(f"The executor failed: {error!r}") from error
                if batch[0] in alone:
                    yield batch[0], Failure("The run killed each worker that tried it.", str(error))
                else:  # Dask also blames the tasks that were only waiting on those workers
                    alone.update(batch)
                    waiting.extend(batch)
                continue
            size = max(1, int(_BATCH_SECONDS * len(outcomes) / seconds))
            waiting.extendleft(reversed(batch[len(outcomes) :]))
            yield from zip(batch, outcomes, strict=False)
    finally:
        for future in batches:
            future.cancel()


def _is_dask(executor: Any) -> bool:
    return hasattr(executor, "scheduler_info")


def _cargo(job: Job, executor: Any) -> Any:
    if type(executor) is ThreadPoolExecutor:
        return job
    # As a task's result it is sent to each Dask worker once, and outlives any of them.
    return executor.submit(bytes, job.packed(), pure=False) if _is_dask(executor) else job.packed()


_unpacked = lru_cache(maxsize=1)(pickle.loads)


def _run_batch(cargo: Job | bytes, batch: list[Task], caller: int) -> tuple[list[Outcome], float]:
    """The outcomes of the first tasks, and the time taken. It stops early if they prove slow."""
    from threadpoolctl import threadpool_limits

    job = cargo if isinstance(cargo, Job) else _unpacked(cargo)
    if os.getpid() != caller:
        progress.show_bars = False
        limit_threads(1)
    outcomes = []
    # The limit is the whole process's, so it is not for one of several threads to set.
    with (
        threadpool_limits(1)
        if threading.current_thread() is threading.main_thread()
        else nullcontext()
    ):
        start = time.perf_counter()
        for task in batch:
            outcomes.append(job.attempt(task, threads=1))
            seconds = time.perf_counter() - start
            if seconds > 2 * _BATCH_SECONDS or isinstance(outcomes[-1], BaseException):
                break
    return outcomes, seconds
