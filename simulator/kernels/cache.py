"""Machine code on disk. A cache that is unwritable, full or damaged costs only time.

Numba's own cache watches just one source file, moves to another folder if it cannot write, and
trusts whatever it reads. Here each entry is one file, named by a hash of all that it was made
from, and starting with a checksum.
"""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import serialize
from numba.core.registry import cpu_target

from .fingerprints import digest

_CHECKSUM_SIZE = 32


def read(key: str, arguments: Sequence[Any] = ()) -> Any:
    """What was written for a function's fingerprint and its arguments' types, or `None`."""
    path = _path(key, arguments)
    # An entry may be absent, or name a class that has gone.
    with suppress(OSError, ImportError, AttributeError):
        stored = path.read_bytes()
        checksum, content = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
        if checksum == _checksum(path, content):
            written_for, value = pickle.loads(content)
            if written_for == tuple(arguments):
                return value
    return None


def write(key: str, arguments: Sequence[Any], value: object) -> None:
    path = _path(key, arguments)
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    content = serialize.dumps((tuple(arguments), value))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(_checksum(path, content) + content)
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()


def _path(key: str, arguments: Sequence[Any]) -> Path:
    folder = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("beliefsim")
    return Path(folder, f"{digest(key, list(map(_described, arguments)), _target())}.kernel")


@cache
def _target() -> str:
    config: Any = numba.config
    processor = cpu_target.target_context.codegen().magic_tuple()
    versions = sys.version, numba.__version__, np.__version__
    return digest(versions, processor, config.BOUNDSCHECK, config.OPT)


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


def _described(kind: Any) -> object:
    """A numba type's name, with the fields of named tuples, which the name leaves out."""
    if hasattr(kind, "types"):
        return str(kind), getattr(kind, "fields", ()), [_described(part) for part in kind.types]
    return str(kind)
