"""The file in which a sweep keeps each run as it finishes.

The format is set out in docs/saved-results.md.
"""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from ..saving.folder import Folder, checksum
from .fingerprints import fingerprint

FORMAT_VERSION = 2

_PATIENCE = 3.0  # seconds to wait for the lock: the workers of a killed sweep hold it for a moment


class Journal:
    """Lines of JSON, which one sweep at a time adds to. One cut short by a crash is passed over."""

    def __init__(self, folder: Folder, name: object) -> None:
        from filelock import FileLock

        self.folder = folder.path
        file = (
            "runs.jsonl" if name in ("", None) else f"runs-{fingerprint(_by_contents(name))}.jsonl"
        )
        self.path = folder.private / file
        self._lock = FileLock(self.path.with_suffix(".lock"))
        self._synced = time.monotonic()
        self._first_size = 0

    def __enter__(self) -> Self:
        try:
            self._lock.acquire(timeout=_PATIENCE)
        except TimeoutError:
            raise ValueError(
                f"Another sweep is at work in {self.folder}. Wait for it, or choose another folder."
            ) from None
        self._first_size = self.path.stat().st_size if self.path.exists() else 0
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def read(self) -> Iterator[dict[str, Any]]:
        """The records, oldest first."""
        with (
            suppress(FileNotFoundError),
            self.path.open(encoding="ascii", errors="replace") as file,
        ):
            for line in file:
                try:
                    record = json.loads(line)
                    version = record["format_version"]
                except (ValueError, KeyError, TypeError):
                    continue
                if version > FORMAT_VERSION:
                    raise ValueError(f"{self.path} is from a later beliefsim. Upgrade to go on.")
                yield record

    def add(self, record: Mapping[str, object], rows: str = "null") -> None:
        """Add a line, with a run's `rows` if it has any. They are JSON already."""
        head = json.dumps({"format_version": FORMAT_VERSION, **record}).removesuffix("}")
        with self.path.open("ab") as file:
            # The line break comes first, to end any line that a full disk cut short.
            file.write(f'\n{head}, "rows": {rows}}}'.encode())
            if time.monotonic() > self._synced + 1:  # against a power cut
                file.flush()
                os.fsync(file.fileno())
                self._synced = time.monotonic()

    def take_back(self) -> None:
        """Remove the lines that this sweep has added."""
        os.truncate(self.path, self._first_size)


def _by_contents(name: object) -> object:
    """The name with a checksum in place of each file."""
    if isinstance(name, Path) and name.is_file():
        return checksum(name)
    if isinstance(name, list | tuple):
        return [_by_contents(part) for part in name]
    if isinstance(name, dict):
        return {key: _by_contents(part) for key, part in name.items()}
    return name
