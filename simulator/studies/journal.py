"""The file in which a sweep keeps each run as it finishes."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ..saving.archives import FORMAT_VERSION
from ..saving.folder import Folder
from .fingerprints import fingerprint
from .points import Point


class Entry(NamedTuple):
    """A stored run. `values` are those of its point, if JSON could hold them all."""

    point: str
    replication: int
    model: str
    values: dict[str, Any] | None
    rows: str


class Journal:
    """Lines of JSON, which are only ever added to. One cut short by a crash is passed over.

    Every line has the seed and the horizon, so two sweeps that start at once cannot mix their runs.
    """

    def __init__(self, folder: Folder, name: str) -> None:
        self.folder = folder.path
        self.path = folder.private / (f"runs-{fingerprint(name)}.jsonl" if name else "runs.jsonl")
        self._synced = time.monotonic()
        #: The seed and the horizon of the runs, once there are any.
        self.settings: dict[str, Any] | None = None

    def read(self) -> Iterator[Entry]:
        """The stored runs, oldest first. This also finds `settings`."""
        with (
            suppress(FileNotFoundError),
            self.path.open(encoding="ascii", errors="replace") as file,
        ):
            for line in file:
                try:
                    record = json.loads(line)
                except ValueError:
                    continue
                if record["format_version"] > FORMAT_VERSION:
                    raise ValueError(f"{self.path} is from a later beliefsim. Upgrade to go on.")
                self.settings = self.settings or record["settings"]
                if record["settings"] == self.settings:
                    record["rows"] = json.dumps(record["rows"], separators=(",", ":"))
                    yield Entry(*(record[field] for field in Entry._fields))

    def add(self, point: Point, replication: int, model: str, rows: str) -> None:
        values = point.plain_values
        record = {
            "format_version": FORMAT_VERSION,
            "settings": self.settings,
            "model": model,
            "point": point.key,
            "values": values if len(values) == len(point.values) else None,
            "replication": replication,
        }
        # The line break comes first, to end any line that a full disk cut short.
        line = "\n" + json.dumps(record).removesuffix("}") + ', "rows": ' + rows + "}"
        with self.path.open("ab") as file:
            file.write(line.encode())
            if time.monotonic() > self._synced + 1:  # against a power cut
                file.flush()
                os.fsync(file.fileno())
                self._synced = time.monotonic()
