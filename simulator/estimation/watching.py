"""What surrounds every search: its progress on a terminal, and one thread for linear algebra."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from ..pool import progress_bar

#: Counts a trial, and takes the best log-likelihood so far.
Report = Callable[[float], None]

_open: ContextVar[Report | None] = ContextVar("report", default=None)
# The limit is the whole process's. With one stack for all threads, the last search to end lifts it.
_limits: list[list[tuple[Any, int]]] = []


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Keep BLAS to one thread. It rounds differently on more, and a climb would magnify that."""
    # After a fork, even setting a limit again has OpenBLAS start threads, which spin for a while.
    several = [(library, n) for library in _libraries() if (n := library.get_num_threads()) > 1]
    _limits.append(several)
    try:
        for library, _ in several:
            library.set_num_threads(1)
        yield
    finally:
        for library, threads in _limits.pop():
            library.set_num_threads(threads)


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401 (SciPy has a BLAS of its own, which is found only if loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def watching() -> Iterator[Report]:
    """Show a count of trials. Searches made inside this one add to its count."""
    if report := _open.get():
        yield report
        return
    with on_one_thread(), progress_bar(None, unit=" trials") as bar:
        shown = None

        def show(best: float) -> None:
            nonlocal shown
            if bar.disable:
                return
            if best != shown and math.isfinite(best):
                bar.set_postfix_str(f"best {best:,.2f}", refresh=False)
                shown = best
            bar.update()

        token = _open.set(show)
        try:
            yield show
        finally:
            _open.reset(token)
