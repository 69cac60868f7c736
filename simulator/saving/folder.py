"""`Folder`: the one way in which beliefsim writes into a user's folder."""

import hashlib
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal, cast

from ..checks import brief
from .csv_files import write_csv
from .swapping import drop_backups, swap

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
#: Writes a file's contents to the stream that it is given.
Writer = Callable[[BinaryIO], object]
Kind = Literal["results", "study"]
#: Why a file was written: as part of saved results or a study, of a command's report, or by itself.
Role = Literal["save", "report", "added"]

_TABLES: dict[Kind, tuple[str, ...]] = {
    "results": ("summary", "timeline", "agents", "trace", "decisions", "records", "weights"),
    "study": ("summary", "runs", "failures"),
}


class Folder:
    """A folder in which only what beliefsim wrote, and nobody has since changed, is replaced.

    A file appears whole or not at all. The hidden subfolder `.beliefsim` holds a checksum of each
    file written, by which it is known later, and the journals of sweeps. A method that would
    overwrite or remove any other file raises a `FileExistsError` that names it.

    >>> folder = Folder("notes")
    >>> file = folder.write_bytes("today.txt", b"A first run.")
    >>> _ = file.write_text("Edited by hand.")
    >>> folder.remove("today.txt")
    Traceback (most recent call last):
    FileExistsError: ...today.txt has been changed since beliefsim wrote it, so it is left alone...
    """

    def __init__(self, path: PathLike) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"A folder must be given as a path, but is {brief(path)}.")
        self.path = Path(path).expanduser()
        self.private = self.path / ".beliefsim"
        self._checksums = self.private / "checksums"

    def __repr__(self) -> str:
        return f"Folder({str(self.path)!r})"

    @property
    def saved(self) -> Kind | None:
        """What has been saved here: "results", "study" or None."""
        return next((kind for kind in _TABLES if (self.path / f"{kind}.json").is_file()), None)

    def check(self, names: Iterable[str]) -> None:
        """Make the folder, and raise now if any of these files could not be written later."""
        if os.path.lexists(self.path) and not self.path.is_dir():
            raise FileExistsError(f"{self.path} is a file. Name a folder to write into.")
        for name in names:
            if os.path.lexists(self._file(name)) and self._record(name) is None:
                known = (self._checksums / name).exists()
                why = "has been changed since beliefsim wrote it" if known else "is not beliefsim's"
                raise self._in_the_way(name, why)
        self._checksums.mkdir(parents=True, exist_ok=True)
        if not os.access(self.path, os.W_OK):
            raise PermissionError(f"The folder {self.path} is read-only. Choose another.")

    def check_save(self, kind: Kind) -> None:
        """Raise now if a file is in the way of such a save, or another kind that has no report."""
        self.check([])
        self._check_replacing(_files_of(kind), self._roles(), kind)

    def write_bytes(self, name: str, data: bytes) -> Path:
        """Write a file, and return its path."""
        return self._add(name, _writer(data))

    def write_table(self, name: str, table: "pd.DataFrame") -> Path:
        """Write a table as CSV, with a named index as a column, and return its path.

        `name` is the file's, such as "theory.csv".
        """
        return self._add(name, partial(write_csv, table))

    def write_report(
        self, files: Mapping[str, "bytes | pd.DataFrame"], *, alone: bool = False
    ) -> None:
        """Write files that describe the save here, in place of any earlier report.

        They last until the next save or report, which would leave them stale. A report that stands
        `alone`, such as the analysis of a data file, also replaces an earlier command's save.

        >>> folder = Folder("analysis")
        >>> folder.write_report({"first.html": b"<p>Drift</p>"})
        >>> folder.write_report({"second.html": b"<p>No drift</p>"})
        >>> [file.name for file in folder.path.glob("*.html")]
        ['second.html']
        """
        with self._locked():
            roles = self._roles()
            if alone:
                self._check_replacing(files, roles, None)
            else:
                self._check_names(files, roles, "report")
            old = _having(roles, "save", "report") if alone else _having(roles, "report")
            writers = {name: _writer(contents) for name, contents in files.items()}
            with self._drafts(writers, "report") as drafts:
                swap(self.path, old, drafts, self.private)

    def write_save(self, kind: Kind, files: Mapping[str, Writer], *, keep_added: bool) -> None:
        """Write results or a study, with their JSON file last, in place of a save and its report.

        Files that were added would then describe other results, so unless they are to be kept,
        only the very save that they were added to is accepted.
        """
        with self._locked():
            if kind == "results" and self.saved == "study":
                raise self._would_lose_save()
            roles = self._roles()
            self._check_replacing(files, roles, kind)
            added = [] if keep_added else _having(roles, "added")
            with self._drafts(files, "save") as drafts:
                if not added:
                    swap(self.path, _having(roles, "save", "report"), drafts, self.private)
                elif not all(_is_copy(drafts[name], self.path / name) for name in drafts):
                    raise self._would_leave_stale(added)
            drop_backups(self.private)

    def remove(self, name: str) -> None:
        """Remove a file, if it is there."""
        self.check([name])
        (self.path / name).unlink(missing_ok=True)

    def clear(self) -> None:
        """Remove every file that beliefsim wrote and nobody has changed, apart from journals.

        >>> folder = Folder("drafts")
        >>> file = folder.write_bytes("first.txt", b"A draft.")
        >>> folder.clear()
        >>> file.exists()
        False
        """
        with self._locked():
            swap(self.path, list(self._roles()), {}, self.private)
            drop_backups(self.private)

    def clear_report(self) -> None:
        """If there is a report, remove it and the save that it describes. Journals stay."""
        with self._locked():
            roles = self._roles()
            if "report" in roles.values():
                if added := _having(roles, "added"):
                    raise self._would_leave_stale(added)
                swap(self.path, _having(roles, "save", "report"), {}, self.private)

    def _add(self, name: str, writer: Writer) -> Path:
        self._check_names([name], self._roles([name]), "added", "report")
        with self._drafts({name: writer}, "added") as drafts:
            return drafts[name].replace(self.path / name)

    def _check_replacing(
        self, names: Iterable[str], roles: Mapping[str, Role], kind: Kind | None
    ) -> None:
        """A save gives way only to its own kind, unless a report shows it to be a command's."""
        if self.saved not in (None, kind) and "report" not in roles.values():
            raise self._would_lose_save()
        self._check_names(names, roles, "save", "report")

    def _check_names(
        self, names: Iterable[str], roles: Mapping[str, Role], *replaceable: Role
    ) -> None:
        self.check(name for name in names if name not in roles)
        for name in names:
            if name in roles and roles[name] not in replaceable:
                why = "is part of a save" if roles[name] == "save" else "was written with Folder"
                raise self._in_the_way(name, why)

    def _in_the_way(self, name: str, why: str) -> FileExistsError:
        return FileExistsError(
            f"{self.path / name} {why}, so it is left alone. Move it, or choose another folder."
        )

    def _would_lose_save(self) -> FileExistsError:
        what = "a saved study" if self.saved == "study" else "saved results"
        return FileExistsError(f"{self.path} holds {what}, which would be lost. {self._ways_out()}")

    def _would_leave_stale(self, added: list[str]) -> FileExistsError:
        return FileExistsError(
            f"{self.path} holds {', '.join(added)}, written with Folder, which another save would "
            f"leave stale. {self._ways_out()}"
        )

    def _ways_out(self) -> str:
        return f"Choose another folder, or empty this one first, as {self!r}.clear() does."

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Two processes that swapped files at once could leave some of each one's."""
        from filelock import FileLock

        self.check([])
        with FileLock(self.private / "saving.lock"):
            yield

    @contextmanager
    def _drafts(self, files: Mapping[str, Writer], role: Role) -> Iterator[dict[str, Path]]:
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
                    record.write(f"\n{checksum(draft)} {role}")
            yield drafts
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)

    def _roles(self, names: Iterable[str] | None = None) -> dict[str, Role]:
        """Why each unchanged file was written. JSON, which marks a save as whole, comes first."""
        if names is None:
            names = sorted(record.name for record in self._checksums.glob("*"))
        roles = {}
        for name in sorted(names, key=lambda name: not name.endswith(".json")):
            if (record := self._record(name)) is not None:
                roles[name] = cast(Role, record) or self._unrecorded_role(name)
        return roles

    def _unrecorded_role(self, name: str) -> Role:
        """Version 0.1.0 recorded no roles. Its commands always wrote report.html."""
        if self.saved and name in _files_of(self.saved):
            return "save"
        return "report" if self._record("report.html") == "" else "added"

    def _record(self, name: str) -> str | None:
        """What follows the file's present checksum in its record, or None if that is not there."""
        file, record = self._file(name), self._checksums / name
        if file.is_symlink() or not file.is_file() or not record.exists():
            return None
        lines = [line.partition(" ") for line in record.read_text().splitlines()]
        return {digest: role for digest, _, role in lines}.get(checksum(file))

    def _file(self, name: str) -> Path:
        if name in ("", "..") or Path(name).name != name:
            raise ValueError(f"{name!r} is not the name of a file directly in the folder.")
        return self.path / name


def checksum(file: PathLike) -> str:
    """The SHA-256 of a file's contents."""
    with open(file, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _files_of(kind: Kind) -> list[str]:
    return [*(f"{table}.csv" for table in _TABLES[kind]), f"{kind}.json"]


def _having(roles: Mapping[str, Role], *wanted: Role) -> list[str]:
    return [name for name, role in roles.items() if role in wanted]


def _is_copy(draft: Path, file: Path) -> bool:
    return file.is_file() and checksum(file) == checksum(draft)


def _writer(contents: "bytes | pd.DataFrame") -> Writer:
    if hasattr(contents, "columns"):
        return partial(write_csv, contents)
    return lambda stream: stream.write(contents)
