"""One pool of threads for kernels.

Numba's `prange` is not used: under GNU OpenMP it kills a forked child, and sweeps fork.
"""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from ..quotas import core_quota

_limit: int | None = None


def available_threads() -> int:
    """How many threads a job may use by default: every core within a container's quota.

    >>> available_threads() >= 1
    True
    """
    if _limit is not None:
        return _limit
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return math.ceil(min(cores, core_quota()))


def limit_threads(count: int | None) -> None:
    """Set this process's default number of threads, as a worker among others must.

    >>> limit_threads(1)
    >>> available_threads()
    1
    >>> limit_threads(None)
    """
    global _limit
    _limit = count


def in_parts(job: Callable[[int, int], object], size: int, threads: int | None = None) -> None:
    """Call `job(start, stop)` on even parts of `range(size)`, a thread each, and wait for all.

    Handing over costs about 0.1 ms, so pass `threads=1` for a job under a millisecond.

    >>> parts = []
    >>> in_parts(lambda start, stop: parts.append((start, stop)), 10, threads=2)
    >>> sorted(parts)
    [(0, 5), (5, 10)]
    """
    parts = min(threads or available_threads(), size)
    if parts <= 1:
        job(0, size)
        return
    edges = [size * part // parts for part in range(parts + 1)]
    others = [_pool(os.getpid()).submit(job, edges[k], edges[k + 1]) for k in range(1, parts)]
    try:
        job(0, edges[1])
    finally:
        errors = [other.exception() for other in others]  # this waits for each
    for error in errors:
        if error is not None:
            raise error


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked child inherits no threads, so each process has its own pool."""
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="beliefsim")
