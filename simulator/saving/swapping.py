"""Puts a set of files in place of another, so that a failure leaves the earlier set whole."""

import filecmp
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_BACKUP = ".backup"


def swap(folder: Path, old: Sequence[str], drafts: Mapping[str, Path], private: Path) -> None:
    """Remove the `old` files in their order, and then move in the `drafts` in theirs.

    The last draft is absent while the others are swapped, so its presence shows a whole set. Until
    the end the old files have a backup in `private`, which outlasts a process that is killed.
    """
    backup = _backed_up(folder, old, private)
    overwritten = list(drafts)[:-1]
    touched = []
    try:
        for name in old:
            if name not in overwritten:
                touched.append(name)
                (folder / name).unlink()
        for name, draft in drafts.items():
            touched.append(name)
            draft.replace(folder / name)
    except BaseException as error:
        with suppress(OSError):  # the backup then stays, and `load` reads that
            _restore(folder, touched, backup)
        if isinstance(error, PermissionError):
            raise PermissionError(
                f"{folder / touched[-1]} cannot be replaced, so nothing is saved and the earlier "
                "files are kept. Close it in any other program, or choose another folder."
            ) from error
        raise
    shutil.rmtree(backup, ignore_errors=True)


def backups(private: Path) -> list[Path]:
    """The folders of files whose replacement was broken off, newest first."""
    return sorted(private.glob(f"*{_BACKUP}"), key=os.path.getmtime, reverse=True)


def drop_backups(private: Path) -> None:
    for backup in backups(private):
        shutil.rmtree(backup, ignore_errors=True)


def _backed_up(folder: Path, names: Sequence[str], private: Path) -> Path:
    """A new folder that holds these files. It gets the name of a backup once it has them all."""
    unfinished = Path(tempfile.mkdtemp(dir=private))
    try:
        for name in names:
            _duplicate(folder / name, unfinished / name)
        return unfinished.rename(unfinished.with_suffix(_BACKUP))
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)


def _restore(folder: Path, touched: Sequence[str], backup: Path) -> None:
    """Undo the changes to these files, the latest first."""
    for name in reversed(touched):
        file, earlier = folder / name, backup / name
        if not earlier.exists():
            file.unlink(missing_ok=True)
        elif not (file.exists() and filecmp.cmp(file, earlier, shallow=False)):
            _duplicate(earlier, backup / ".returning")
            (backup / ".returning").replace(file)
    shutil.rmtree(backup, ignore_errors=True)


def _duplicate(file: Path, copy: Path) -> None:
    try:
        os.link(file, copy)  # which takes no room on a full disk
    except OSError:  # FAT and some network drives have no links
        shutil.copy2(file, copy)
