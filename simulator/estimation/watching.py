"""A search's progress on a terminal."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..pool import progress_bar

#: Counts a trial, and takes the best log-likelihood so far.
Report = Callable[[float], None]

_open: ContextVar[Report | None] = ContextVar("report", default=None)


@contextmanager
def watching() -> Iterator[Report]:
    """Show a count of trials. Searches made inside this one add to its count."""
    if report := _open.get():
        yield report
        return
    with progress_bar(None, unit=" trials") as bar:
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
