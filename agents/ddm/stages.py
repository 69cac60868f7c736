"""A drift that changes within the trial."""

from collections.abc import Iterable

import numpy as np

from beliefsim.simulator.checks import as_floats, brief


class Stages:
    """A drift that is `drifts[k]` until the decision time `ends[k]`. The last drift lasts.

    Each argument is one sequence, or one for each trial, of any lengths. A sequence of ends is one
    shorter than its drifts.

    Attributes:
        drifts, begins: Each stage's drift and first time, one sequence after another.
        offsets: Where each sequence begins in those, and where the last one ends.
        by_trial: Whether there is a sequence for each trial.

    Raises:
        ValueError: If ends are negative or out of order, or do not match the drifts in number.

    >>> Stages([1.5, -1, 0.5], ends=[0.3, 0.8])
    Stages([1.5, -1.0, 0.5], [0.3, 0.8])
    >>> Stages([[1, -1], [2]], ends=[[0.4], []])
    <Stages for 2 trials>
    """

    def __init__(self, drifts: Iterable, ends: Iterable) -> None:
        drift_rows, own_drifts = _sequences("drifts", drifts)
        end_rows, own_ends = _sequences("ends", ends)
        if not own_drifts:
            drift_rows *= len(end_rows)
        if not own_ends:
            end_rows *= len(drift_rows)
        if len(drift_rows) != len(end_rows):
            raise ValueError(
                "The drifts and ends of Stages must be for the same trials, but are for "
                f"{len(drift_rows)} and {len(end_rows)}."
            )
        self.by_trial = own_drifts or own_ends
        counts = np.array([len(row) for row in drift_rows])
        self.offsets = np.append(0, np.cumsum(counts))
        unmatched = np.flatnonzero(counts != [len(row) + 1 for row in end_rows])
        if len(unmatched):
            trial = unmatched[0]
            raise ValueError(
                "Stages needs one end fewer than drifts, since the last drift lasts, but has "
                f"{counts[trial]} drifts and {len(end_rows[trial])} ends{self._place(trial)}."
            )
        self.drifts = np.concatenate(drift_rows)
        later = np.ones(len(self.drifts), dtype=bool)
        later[self.offsets[:-1]] = False
        self.begins = np.zeros(len(self.drifts))
        self.begins[later] = np.concatenate(end_rows)
        self._require(np.isfinite(self.drifts), "drifts of Stages must be finite", drift_rows)
        in_order = np.isfinite(self.begins) & (~later | (self.begins >= np.roll(self.begins, 1)))
        self._require(in_order, "ends of Stages must be times from 0 up, in order", end_rows)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        if self.by_trial:
            return f"<Stages for {len(self)} trials>"
        return f"Stages({self.drifts.tolist()}, {self.begins[1:].tolist()})"

    def _place(self, trial: int) -> str:
        return f" in trial {trial}" if self.by_trial else ""

    def _require(self, good: np.ndarray, rule: str, rows: list[np.ndarray]) -> None:
        if not good.all():
            trial = int(np.searchsorted(self.offsets, np.argmin(good), "right")) - 1
            found = brief(rows[trial].tolist())
            raise ValueError(f"The {rule}, but are {found}{self._place(trial)}.")


def _sequences(name: str, given: Iterable) -> tuple[list[np.ndarray], bool]:
    """One array or several, and whether they were given by trial."""
    if hasattr(given, "columns"):  # iterating over a DataFrame would give its names
        given = np.asarray(given)
    items = list(given) if np.iterable(given) else [given]
    by_trial = any(np.iterable(item) for item in items)
    rows = [as_floats(f"The {name} of Stages", row) for row in (items if by_trial else [items])]
    if any(row.ndim != 1 for row in rows):
        raise ValueError(
            f"The {name} of Stages must be one sequence of numbers, or one for each trial."
        )
    return rows, by_trial
