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
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize, sigutils

from .fingerprints import digest

_CHECKSUM_SIZE = 32


class DiskCache(caching.NullCache):
    """Takes the place of a numba dispatcher's cache. `key` is the function's fingerprint."""

    def __init__(self, key: str) -> None:
        self._key = key
        folder = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("beliefsim")
        self._folder = Path(folder)

    @property
    def cache_path(self) -> str:
        return str(self._folder)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        path = self._path(signature, context)
        try:
            stored = path.read_bytes()
            checksum, content = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
            if checksum != _checksum(path, content):
                return None
            arguments, parts = pickle.loads(content)
        except (OSError, ImportError, AttributeError):  # absent, or it names a class that has gone
            return None
        if arguments != _arguments(signature):
            return None
        return compiler.CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals or compiled.lifted:
            return  # it holds addresses that are good only in this process
        path = self._path(signature, compiled.target_context)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        content = serialize.dumps((_arguments(signature), compiled._reduce()))
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_checksum(path, content) + content)
            draft.replace(path)
        except OSError:
            with suppress(OSError):
                draft.unlink()

    def _path(self, signature: Any, context: Any) -> Path:
        config: Any = numba.config
        versions = sys.version, numba.__version__, np.__version__
        target = context.codegen().magic_tuple(), config.BOUNDSCHECK, config.OPT
        arguments = [_described(kind) for kind in _arguments(signature)]
        return self._folder / f"{digest(self._key, arguments, versions, target)}.kernel"


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


def _arguments(signature: Any) -> tuple[Any, ...]:
    return tuple(sigutils.normalize_signature(signature)[0])


def _described(kind: Any) -> object:
    """A numba type's name, with the fields of named tuples, which the name leaves out."""
    if hasattr(kind, "types"):
        return str(kind), getattr(kind, "fields", ()), [_described(part) for part in kind.types]
    return str(kind)
