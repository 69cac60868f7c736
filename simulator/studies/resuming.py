"""Decides whether the runs in a journal belong to this sweep's model, and adds the new ones."""

import json
from collections import defaultdict
from contextlib import suppress
from typing import Any, Self

from ..pool import Pool, Submits
from .fingerprints import SCALARS
from .inputs import InputFiles
from .jobs import Failure, Model, Run, Success
from .journal import Journal
from .points import Point, first_seed
from .rows import difference
from .survey import Survey, describe

# Version 0.1.0 took this mean over the recorded times alone.
_REDEFINED = ("tracking_error",)


class StoredRuns:
    """A journal's runs. Making one refuses them if the seed, the horizon or the model is another.

    A run is reused only if the journal says which code, globals and files it was made from. The
    journals of version 0.1.0 do not, so their runs are all made again, and must come out the same.

    Attributes:
        seed: The seed of replication 0: the one given, or the stored one, or a fresh one.
    """

    def __init__(
        self,
        journal: Journal,
        model: Model,
        points: list[Point],
        seed: int | None,
        executor: Submits | None,
    ) -> None:
        self._journal, self._points = journal, points
        self._roots = _roots(model, points)
        # Rows, by the point's key and the replication.
        self._rows: dict[tuple[str, int], str] = {}
        self._unproven: dict[tuple[str, int], str] = {}
        # For each piece of the model, its digest and any that the model's own runs led to.
        self._digests: defaultdict[str, set[str]] = defaultdict(set)
        self._files: dict[str, str] = {}

        stored = self._read()
        self.seed = stored["seed"] if stored and seed is None else first_seed(seed)
        self._settings = {"seed": self.seed, "until": model.until}
        for name, value in self._settings.items():
            if stored and stored[name] != value:
                raise self._refusal(f"with {name}={stored[name]}, but this sweep has {value}")

        survey = Survey(self._roots)
        self._check_pieces(survey)
        self._check_files(executor)
        self._unrecorded = self._new_digests(survey)
        for function in survey.cached:  # so that the files behind its results are seen to be read
            function.cache_clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Record what the runs did to the model's own counters and caches, which is no edit."""
        stopped = isinstance(error, KeyboardInterrupt | OSError | RuntimeError)
        if error and stopped:
            error.add_note(
                f"The finished runs are kept in {self._journal.folder}. "
                "The same call goes on from there."
            )
        if not self._rows or (error and not stopped):
            return
        if digests := self._new_digests(Survey(self._roots)):
            with suppress(OSError):  # on a full disk, the runs matter more
                self._journal.add({"settings": self._settings, "model": digests})

    def reusable(self, runs: list[Run]) -> dict[Run, str]:
        """The rows of those runs that are stored."""
        return {run: self._rows[key] for run in runs if (key := self._key(run)) in self._rows}

    def spot_checks(self, runs: list[Run]) -> list[Run]:
        """The last stored run at each point, to be made again for what no digest shows."""
        return list({run.point: run for run in self.reusable(runs)}.values())

    def check(self, run: Run, outcome: Success | Failure) -> None:
        """Refuse the stored runs unless this one has come out the same again."""
        if isinstance(outcome, Failure):
            raise ValueError(
                f"To check the runs in {self._journal.folder}, {self._again(run)}, and it failed. "
                f"Mend the model, or choose another folder.\n{outcome.traceback or outcome.error}"
            )
        if change := difference(self._rows[self._key(run)], outcome.rows):
            raise self._refusal(
                f"of a different model or measure: {self._again(run)}, and {change}"
            )

    def add(self, run: Run, outcome: Success | Failure) -> None:
        """Store a run that has just been made."""
        key = self._key(run)
        if key in self._unproven:
            self._check_unproven(run, outcome)
        if isinstance(outcome, Failure):
            return
        for path, held in outcome.files.items():
            if self._files.get(path, held) != held:
                raise self._refusal(f"of a different model: the file {path} has just changed")
        record = {"settings": self._settings, "point": key[0], "replication": run.replication}
        files = {path: held for path, held in outcome.files.items() if path not in self._files}
        news = {"model": self._unrecorded, "files": files}
        self._journal.add(record | {name: new for name, new in news.items() if new}, outcome.rows)
        self._remember(self._unrecorded, files)
        self._rows[key], self._unrecorded = outcome.rows, {}

    def _read(self) -> dict[str, Any] | None:
        """Take in the journal, and return the seed and the horizon of its runs, if it has any."""
        settings = None
        for record in self._journal.read():
            settings = settings or record["settings"]
            if record["settings"] != settings:  # version 0.1.0 let two sweeps write at once
                continue
            if record["format_version"] > 1:
                self._remember(record.get("model", {}), record.get("files", {}))
            if record["rows"] is not None:
                proven = record["format_version"] > 1 and "build" in self._digests
                runs = self._rows if proven else self._unproven
                rows = json.dumps(record["rows"], separators=(",", ":"))
                runs[record["point"], record["replication"]] = rows
        return settings

    def _remember(self, digests: dict[str, str], files: dict[str, str]) -> None:
        for piece, digest in digests.items():
            self._digests[piece].add(digest)
        self._files |= files

    def _new_digests(self, survey: Survey) -> dict[str, str]:
        return {k: v for k, v in survey.digests.items() if v not in self._digests.get(k, ())}

    def _check_pieces(self, survey: Survey) -> None:
        for piece in self._new_digests(survey):
            if piece in self._digests:
                raise self._refusal(f"of a different model: {describe(piece)} has changed")

    def _check_files(self, executor: Submits | None) -> None:
        """The files are looked at where the runs are made, which may be another machine."""
        pool = Pool(
            InputFiles().checksum, workers=1 if executor is None else None, executor=executor
        )
        for path, held in zip(self._files, pool.map(self._files, progress=False), strict=True):
            if held != self._files[path]:
                raise self._refusal(f"of a different model: the file {path} has changed")

    def _check_unproven(self, run: Run, outcome: Success | Failure) -> None:
        if isinstance(outcome, Failure):
            change: str | None = f"it failed with {outcome.error}"
        else:
            change = difference(self._unproven[self._key(run)], outcome.rows, ignored=_REDEFINED)
        if change:
            self._journal.take_back()
            raise self._refusal(
                f"of a different model, or of an earlier beliefsim that worked it out differently: "
                f"{self._again(run)}, and {change}"
            )

    def _key(self, run: Run) -> tuple[str, int]:
        return self._points[run.point].key, run.replication

    def _again(self, run: Run) -> str:
        labels = self._points[run.point].labels
        return f"a stored run at {labels} was made again" if labels else "a run was made again"

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"{self._journal.folder} holds runs {reason}. They are kept. "
            f"Choose another folder, or delete {self._journal.path} to start afresh."
        )


def _roots(model: Model, points: list[Point]) -> dict[str, object]:
    """Where a model begins: its two functions, and the objects in its grid."""
    roots: dict[str, object] = {"build": model.build, "measure": model.measure}
    for point in points:
        for name, value in point.values.items():
            if not isinstance(value, SCALARS):
                roots[f"a value of {name}\n{point.identities[name]}"] = value
    return roots
