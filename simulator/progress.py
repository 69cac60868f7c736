"""A progress bar on a terminal, and a Ctrl-C that stops between wake-ups."""

import _thread
import math
import signal
import socket
import sys
import threading
import time
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING, Self

from .clock import Clock
from .kernels import break_loops

if TYPE_CHECKING:
    from tqdm import tqdm

#: Seconds before a bar is shown, or a wake-up is broken off.
PATIENCE = 1.0
_BAR = "{percentage:3.0f}%|{bar}| time {n:.6g} of {total:g} [{elapsed}<{remaining}]"

#: A sweep has a bar of its own, and turns off those of its runs.
show_bars = True


@cache
def bar_class() -> "type[tqdm]":
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # no thread of its own, since workers are forked

    # tqdm's usual lock is for several processes, and making it fixes their start method.
    Bar.set_lock(threading.RLock())
    return Bar


class Watch:
    """Watches over a run of the clock.

    Ctrl-C lets the present wake-up finish, so that the run can go on later. A second one, or a
    wake-up in Python that takes too long, breaks it off.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._finished = threading.Event()
        self._undo = ExitStack()
        self._handles_interrupts = self._interrupted = self._listens = False

    def __enter__(self) -> Self:
        if show_bars and sys.stderr is not None and sys.stderr.isatty():
            bar = threading.Thread(target=self._show_bar, daemon=True)
            bar.start()
            self._undo.callback(bar.join)
        usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if usual and threading.current_thread() is threading.main_thread():
            self._handles_interrupts = True
            signal.signal(signal.SIGINT, self._interrupt)
            self._undo.callback(signal.signal, signal.SIGINT, signal.default_int_handler)
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        self._finished.set()
        self._undo.close()
        if self._interrupted and kind is None:
            raise KeyboardInterrupt

    def reach_into_loops(self) -> None:
        """Python handles no signal while it is in machine code, so let a thread listen for them."""
        if self._listens or not self._handles_interrupts:
            return
        self._listens = True
        reader, writer = socket.socketpair()
        writer.setblocking(False)
        listener = threading.Thread(target=self._listen, args=(reader,), daemon=True)
        listener.start()
        self._undo.callback(listener.join)
        self._undo.callback(writer.close)
        self._undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))

    def _listen(self, reader: socket.socket) -> None:
        interrupts = 0
        with reader:
            while signals := reader.recv(16):
                interrupts += signals.count(signal.SIGINT)
                break_loops(interrupts > 1)
        if interrupts > 1:
            time.sleep(0.1)  # so that every thread has seen it
            break_loops(False)

    def _interrupt(self, *_: object) -> None:
        if self._interrupted:
            raise KeyboardInterrupt
        self._interrupted = True
        self._clock.stop()
        threading.Thread(target=self._insist, daemon=True).start()

    def _insist(self) -> None:
        while not self._finished.wait(PATIENCE):
            if not self._clock.catching_up:
                _thread.interrupt_main()
                return

    def _show_bar(self) -> None:
        clock = self._clock
        if self._finished.wait(PATIENCE):
            return
        horizon = clock.horizon if clock.horizon != math.inf else None
        layout = _BAR if horizon else "time {n:.6g} [{elapsed}]"
        with bar_class()(total=horizon, initial=clock.now, bar_format=layout, leave=False) as bar:
            while not self._finished.wait(0.2):
                bar.update(clock.now - bar.n)
