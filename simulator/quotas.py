"""The cores and memory that Linux's control groups allow, as in a container or a cluster's job.

The system itself reports the whole machine's. A quota may be set on this process's control group
or on any above it, in the files of version 1 or of version 2.
"""

import math
from functools import cache
from pathlib import Path


@cache
def core_quota(root: str = "/") -> float:
    """How many cores' worth of time this process may use, or infinity.

    >>> core_quota() > 0
    True
    """
    quota = math.inf
    for folder in _control_groups(Path(root), "cpu"):
        words = _words(folder / "cpu.max")
        if not words:
            words = _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdigit():  # no quota is "max" or -1
            quota = min(quota, int(words[0]) / int(words[1]))
    return quota


@cache
def memory_quota(root: str = "/") -> float:
    """How many bytes this process may use, or infinity.

    >>> memory_quota() > 0
    True
    """
    quota = math.inf
    for folder in _control_groups(Path(root), "memory"):
        words = _words(folder / "memory.max") or _words(folder / "memory.limit_in_bytes")
        if words and words[0].isdigit():
            quota = min(quota, int(words[0]))
    return quota


def _control_groups(root: Path, controller: str) -> list[Path]:
    """The folders of this process's control group, and of those above it."""
    folders = []
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2 has one tree for all controllers
            top = root / "sys/fs/cgroup"
        elif controller in controllers.split(","):
            top = root / "sys/fs/cgroup" / controller
        else:
            continue
        own = Path(path.lstrip("/"))
        folders += [top / group for group in (own, *own.parents)]
    return folders


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
