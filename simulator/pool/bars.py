"""One progress bar for a job of many runs or fits."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from .. import progress

if TYPE_CHECKING:
    from tqdm import tqdm

_PATIENCE = 1.0  # seconds before a bar that nobody asked for is shown


@contextmanager
def progress_bar(total: int | None, unit: str, wanted: bool | None = None) -> Iterator["tqdm"]:
    """A tqdm bar that stands in for those of the runs and searches within the block.

    Unless `wanted` says otherwise, it shows after a second, on a terminal and in a notebook.

    >>> with progress_bar(3, unit="fit") as bar:
    ...     for subject in range(3):
    ...         _ = bar.update()
    """
    notebook = "ipykernel" in sys.modules  # where a bar that is wiped leaves an empty box
    delay = 0 if wanted else _PATIENCE
    if wanted is None:
        terminal = sys.stderr is not None and sys.stderr.isatty()
        wanted = progress.show_bars and (notebook or terminal)
    bar = progress.bar_class()(
        total=total, unit=unit, disable=not wanted, leave=notebook, delay=delay
    )
    usual, progress.show_bars = progress.show_bars, False
    try:
        with bar:
            yield bar
    finally:
        progress.show_bars = usual
