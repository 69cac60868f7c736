"""How a pool's function and items reach another process, and how its answers come back."""

import os
import pickle
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from functools import lru_cache
from types import ModuleType
from typing import Any, NamedTuple

from ..functions import pickle_by_value
from . import workers

#: A scheduler takes milliseconds over a task, so quick calls go together, for about so long.
BATCH_SECONDS = 0.1

_UNSENDABLE = (TypeError, AttributeError, RuntimeError, ValueError, pickle.PicklingError)


class Answer(NamedTuple):
    """The results of a batch's first items, the time taken, and the error that ended it, if any."""

    results: list[Any]
    seconds: float
    error: BaseException | None = None
    #: The error's traceback, which pickling drops.
    traceback: str = ""


def packed(value: object, modules: Sequence[ModuleType] = ()) -> bytes:
    """The value for another process, with what it uses of these modules as they are now.

    A fresh import would miss what the script has set in them, and find any edits made since.
    """
    try:
        return _pickled(value, modules)
    except _UNSENDABLE:
        pass  # a module may hold a lock or a connection, which an import makes anew
    try:
        return _pickled(value, [module for module in modules if not _can_import(module.__name__)])
    except _UNSENDABLE as error:
        raise TypeError(
            f"The work holds something that cannot be sent between processes: {error}. "
            "Make it inside the function that needs it, or pass workers=1."
        ) from error


def _pickled(value: object, by_value: Sequence[ModuleType]) -> bytes:
    import cloudpickle

    with ExitStack() as stack:
        for module in by_value:
            pickle_by_value(module, stack)
        return cloudpickle.dumps(value)


def call_each(function: Callable[[Any], object], items: list[Any]) -> Answer:
    """Call the function on the first items. It stops early if they prove slow."""
    results, start = [], time.perf_counter()
    for item in items:
        try:
            results.append(function(item))
        except BaseException as error:
            return Answer(results, time.perf_counter() - start, error)
        if time.perf_counter() - start > 2 * BATCH_SECONDS:
            break
    return Answer(results, time.perf_counter() - start)


def call_in_own_worker(items: bytes) -> bytes:
    return _call_packed(workers.shared, items)


def call_in_executor(function: bytes, items: bytes, caller: int) -> bytes:
    """An executor has its own number of workers, so each keeps to one thread."""
    from threadpoolctl import threadpool_limits

    if os.getpid() != caller:
        workers.become_worker(threads=1)
    # The limit is the whole process's, so it is not for one of several threads to set.
    alone = threading.current_thread() is threading.main_thread()
    with threadpool_limits(1) if alone else nullcontext():
        return _call_packed(function, items)


def _call_packed(function: Callable[[Any], object] | bytes, items: bytes) -> bytes:
    """The packed `Answer`. Whatever goes wrong travels in it, and so does the worker no harm."""
    try:
        work = _unpacked(function) if isinstance(function, bytes) else function
        batch = pickle.loads(items)
    except Exception as error:
        problem = RuntimeError(f"A worker could not load the work: {error!r}. Pass workers=1.")
        return packed(Answer([], 0, problem))
    answer = call_each(work, batch)
    if answer.error is not None:
        where = "".join(traceback.format_exception(answer.error))
        answer = answer._replace(error=_sendable(answer.error), traceback=where)
    try:
        return packed(answer)
    except TypeError as error:
        return packed(Answer([], 0, error))


_unpacked = lru_cache(maxsize=1)(pickle.loads)


def _sendable(error: BaseException) -> BaseException:
    """The error, or its message if it would not survive pickling."""
    try:
        return pickle.loads(packed(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")


def _can_import(module: str) -> bool:
    """A file that was loaded by its path has a module here, which no other process can find."""
    return any(finder.find_spec(module.partition(".")[0], None) for finder in sys.meta_path)
