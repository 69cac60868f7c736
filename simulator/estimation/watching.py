"""A search's progress on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .. import progress

_PATIENCE = 1.0  # seconds before anything is shown
_LAYOUT = "fitting: {n:,} trials in {elapsed}{postfix}"

#: Counts a trial, and takes the best log-likelihood so far.
Report = Callable[[float], None]

_open: ContextVar[Report | None] = ContextVar("report", default=None)


@contextmanager
def watching() -> Iterator[Report]:
    """Show a count of trials. Searches made inside this one add to its count."""
    if report := _open.get():
        yield report
        return
    if not (progress.show_bars and sys.stderr is not None and sys.stderr.isatty()):
        yield lambda best: None
        return
    from tqdm import tqdm

    with tqdm(bar_format=_LAYOUT, delay=_PATIENCE, leave=False, miniters=1) as bar:

        def show(best: float) -> None:
            bar.set_postfix_str(f"best {best:,.2f}", refresh=False)
            bar.update()

        token = _open.set(show)
        try:
            yield show
        finally:
            _open.reset(token)
