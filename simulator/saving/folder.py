"""`Folder`: the one way in which beliefsim writes into a user's folder."""

import hashlib
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from ..checks import brief
from .csv_files import write_csv

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
#: Writes a file's contents to the stream that it is given.
Writer = Callable[[BinaryIO], object]


class Folder:
    """A folder in which only what beliefsim wrote, and nobody has since changed, is replaced.

    A file appears whole or not at all. The hidden subfolder `.beliefsim` holds a checksum of each
    file written, by which it is known later, and the journals of sweeps. A method that would
    overwrite or remove any other file raises a `FileExistsError` that names it.
    """

    def __init__(self, path: PathLike) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"A folder must be given as a path, but is {brief(path)}.")
        self.path = Path(path).expanduser()
        self.private = self.path / ".beliefsim"
        self._checksums = self.private / "checksums"

    def __repr__(self) -> str:
        return f"Folder({str(self.path)!r})"

    def check(self, names: Iterable[str]) -> None:
        """Make the folder, and raise now if any of these files could not be written later."""
        if os.path.lexists(self.path) and not self.path.is_dir():
            raise FileExistsError(f"{self.path} is a file. Name a folder to write into.")
        for name in names:
            if os.path.lexists(self._file(name)) and not self._is_ours(name):
                known = (self._checksums / name).exists()
                why = "has been changed since beliefsim wrote it" if known else "is not beliefsim's"
                raise FileExistsError(
                    f"{self.path / name} {why}, so it is left alone. "
                    "Move it, or choose another folder."
                )
        self._checksums.mkdir(parents=True, exist_ok=True)
        if not os.access(self.path, os.W_OK):
            raise PermissionError(f"The folder {self.path} is read-only. Choose another.")

    def write_bytes(self, name: str, data: bytes) -> Path:
        """Write a file, and return its path."""
        return self._write(name, lambda stream: stream.write(data))

    def write_table(self, name: str, table: "pd.DataFrame") -> Path:
        """Write a table as CSV, with a named index as a column, and return its path.

        `name` is the file's, such as "theory.csv".
        """
        return self._write(name, partial(write_csv, table))

    def remove(self, name: str) -> None:
        """Remove a file, if it is there."""
        self.check([name])
        (self.path / name).unlink(missing_ok=True)

    def replace_all(self, files: Mapping[str, Writer]) -> None:
        """Write these files in place of all that beliefsim wrote here before.

        Nothing changes until all are on the disk. The last one is absent while the others are
        swapped in, so its presence shows that the set is whole. An earlier file that the user has
        changed stays.
        """
        self.check(files)
        with self._drafts(files) as drafts:
            earlier = [checksum.name for checksum in self._checksums.iterdir()]
            for name in earlier:
                if name not in list(files)[:-1] and self._is_ours(name):
                    (self.path / name).unlink()
            for name, draft in drafts.items():
                draft.replace(self.path / name)

    def _write(self, name: str, writer: Writer) -> Path:
        self.check([name])
        with self._drafts({name: writer}) as drafts:
            return drafts[name].replace(self.path / name)

    @contextmanager
    def _drafts(self, files: Mapping[str, Writer]) -> Iterator[dict[str, Path]]:
        for abandoned in self.private.glob("*.draft"):  # by a process that was killed
            with suppress(FileNotFoundError):
                if abandoned.stat().st_mtime < time.time() - 3600:
                    abandoned.unlink()
        drafts = {name: self.private / f"{secrets.token_hex(8)}.draft" for name in files}
        try:
            for name, draft in drafts.items():
                with draft.open("xb") as stream:
                    files[name](stream)
                    stream.flush()
                    os.fsync(stream.fileno())
                # The old checksum is kept, so that either version is known after a crash.
                with (self._checksums / name).open("a") as record:
                    record.write(f"\n{_checksum(draft)}")
            yield drafts
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)

    def _is_ours(self, name: str) -> bool:
        file, record = self._file(name), self._checksums / name
        if file.is_symlink() or not file.is_file() or not record.exists():
            return False
        return _checksum(file) in record.read_text().split()

    def _file(self, name: str) -> Path:
        if name in ("", "..") or Path(name).name != name:
            raise ValueError(f"{name!r} is not the name of a file directly in the folder.")
        return self.path / name


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
