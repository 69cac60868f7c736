"""Which files a run reads, as Python's audit events tell, and what they hold."""

import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import FrameType
from typing import Any

from ..libraries import is_library, is_library_file
from ..saving.folder import checksum

ABSENT = "absent"

_EVENTS = frozenset({"open", "sqlite3.connect", "os.rename", "subprocess.Popen", "os.system"})
_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_CREAT
_SYSTEM = ("/proc/", "/sys/", "/dev/")
# What these open for themselves is source code, a cache or a setting, and none of a model's data.
_MACHINERY = (
    "importlib._bootstrap",
    "zipimport",
    "linecache",
    "numba.",
    "matplotlib.font_manager",
    "beliefsim.simulator.kernels",
    "beliefsim.simulator.compiler",
    __name__,
)

_watches: list["_Watch"] = []


class InputFiles:
    """The checksums of files, each of which is read once for as long as it stays the same."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], str] = {}

    def checksum(self, path: str) -> str:
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):  # to read a pipe would empty it
                return ABSENT
            version = os.path.abspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if version not in self._known:
                self._known[version] = checksum(path)
            return self._known[version]
        except (OSError, ValueError):
            return ABSENT

    @contextmanager
    def watch(self) -> Iterator[dict[str, str]]:
        """Gives a dict that ends up with the checksum of each file that the block read, by path.

        A file that the block also wrote or removed is its scratch or its log, and is left out.
        """
        _start_listening()
        watch = _Watch(self)
        files: dict[str, str] = {}
        _watches.append(watch)
        try:
            yield files
        finally:
            _watches.remove(watch)
        files.update({path: held for path, held in watch.read.items() if watch.is_input(path)})


class _Watch:
    """What one run has opened."""

    def __init__(self, inputs: InputFiles) -> None:
        self.read: dict[str, str] = {}
        self._inputs, self._start = inputs, time.time()
        self._written: set[str] = set()
        self._ran_program = False

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("subprocess.Popen", "os.system"):
            self._ran_program = True
            return
        target = arguments[1] if event == "os.rename" else arguments[0]
        if not isinstance(target, str | bytes | os.PathLike):
            return
        path = os.fsdecode(target)
        if event == "os.rename" or (event == "open" and arguments[2] & _WRITING):
            self._written.add(os.path.abspath(path))
        elif path not in self.read and not path.startswith(_SYSTEM) and not is_library_file(path):
            self.read[path] = self._inputs.checksum(path)
            if event == "sqlite3.connect":  # which does not say whether it will write
                self._ran_program = True

    def is_input(self, path: str) -> bool:
        if os.path.abspath(path) in self._written:
            return False
        if not os.path.exists(path):
            return self.read[path] == ABSENT
        # What another program writes is not heard of. File times lag the clock by a few ms.
        return not (self._ran_program and os.path.getmtime(path) > self._start - 0.02)


@cache
def _start_listening() -> None:
    sys.addaudithook(_listen)  # for good: Python cannot take a hook away


def _listen(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and _watches and not _is_machinery(sys._getframe().f_back):
        for watch in list(_watches):
            with suppress(OSError, ValueError):  # a bad path is for `open` itself to refuse
                watch.hear(event, arguments)


def _is_machinery(frame: FrameType | None) -> bool:
    """Whether importing, compiling or the like stands between this frame and the user's code."""
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_MACHINERY):
            return True
        if not is_library(module):
            return False
        frame = frame.f_back
    return False
