"""Puts a second core to work in a first run, by compiling there what will be needed later."""

import atexit
import multiprocessing
import subprocess
import sys
from collections.abc import Callable
from functools import cache

from .decorator import loader, tools_digest
from .fingerprints import digest, file_digest
from .threads import available_threads


@cache
def rehearse(job: Callable[[], object]) -> None:
    """Call a module's function in another process, once ever, to leave its kernels on disk.

    Nothing waits for it: this process compiles whatever it does not find there in time.

    >>> from beliefsim.environments.paths.linear_path import read_a_path
    >>> rehearse(read_a_path)
    """
    is_python = sys.executable and not hasattr(sys, "frozen")
    if not is_python or available_threads() == 1 or multiprocessing.parent_process():
        return
    kept = loader().cache
    key = digest(job.__name__, file_digest(job.__code__.co_filename), tools_digest())
    if kept.read(key):
        return
    kept.write(key, (), True)
    if kept.read(key):  # or nothing can be kept
        script = f"from {job.__module__} import {job.__name__} as job; job()"
        silent = subprocess.DEVNULL
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", script], stdin=silent, stdout=silent, stderr=silent
        )
        atexit.register(_end, process)


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()
