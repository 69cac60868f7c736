"""A progress bar on a terminal, and a Ctrl-C that stops between wake-ups."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .clock import Clock

_PATIENCE = 1.0  # seconds before a bar is shown, or a wake-up is broken off
_BAR = "{percentage:3.0f}%|{bar}| time {n:.6g} of {total:g} [{elapsed}<{remaining}]"

#: A sweep has a bar of its own, and turns off those of its runs.
show_bars = True


@contextmanager
def watching(clock: Clock) -> Iterator[None]:
    """Watch over a run of the clock."""
    finished = threading.Event()
    wanted = show_bars and sys.stderr is not None and sys.stderr.isatty()
    bar = threading.Thread(target=_show, args=(clock, finished), daemon=True) if wanted else None
    if bar:
        bar.start()
    try:
        with _stopping_on_interrupt(clock):
            yield
    finally:
        finished.set()
        if bar:
            bar.join()


def _show(clock: Clock, finished: threading.Event) -> None:
    if finished.wait(_PATIENCE):
        return
    from tqdm import tqdm

    horizon = clock.horizon if clock.horizon != float("inf") else None
    layout = _BAR if horizon else "time {n:.6g} [{elapsed}]"
    with tqdm(total=horizon, initial=clock.now, bar_format=layout, leave=False) as bar:
        while not finished.wait(0.2):
            bar.update(clock.now - bar.n)


@contextmanager
def _stopping_on_interrupt(clock: Clock) -> Iterator[None]:
    """Let the present wake-up finish, so that the run can go on later, unless it takes too long."""
    usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not usual or threading.current_thread() is not threading.main_thread():
        yield
        return
    asked, finished = threading.Event(), threading.Event()

    def insist() -> None:
        while not finished.wait(_PATIENCE):
            if not clock.catching_up:
                _thread.interrupt_main()
                return

    def handle(*_: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()
        clock.stop()
        threading.Thread(target=insist, daemon=True).start()

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        finished.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if asked.is_set():
        raise KeyboardInterrupt
