"""A user's log-density as a log-likelihood that a search can climb."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..checks import as_floats
from .bounds import Bounds

if TYPE_CHECKING:
    import pandas as pd

LogDensity = Callable[..., ArrayLike]

_MARGIN = 1e-12  # of each range
_IMPOSSIBLE = -1000.0  # log-densities below this are squeezed, so that a search can climb out


class Likelihood:
    """The summed log-density of some rows, as a function of the parameters by name.

    Parameters for which `log_density` raises ValueError are passed over. It is never called on a
    bound itself, where a chance of 1 or a deviation of 0 would often make it undefined.
    """

    def __init__(self, log_density: LogDensity, rows: "pd.DataFrame", box: Bounds) -> None:
        self.log_density, self.rows = log_density, rows
        self.size = len(rows)
        insides = box.values(np.array([[_MARGIN], [1 - _MARGIN]]).repeat(len(box), axis=1))
        self._insides = dict(zip(box.names, insides.T.tolist(), strict=True))

    def __call__(self, /, **parameters: float) -> float:
        logs = self.each(parameters)
        if logs is None:
            return -math.inf
        if logs.min() > _IMPOSSIBLE:
            return float(logs.sum())
        # Very low values are squeezed, not cut, so they still show the way up.
        depths = np.maximum(_IMPOSSIBLE - np.fmax(logs, -1e300), 0)
        return float(np.sum(np.fmax(logs, _IMPOSSIBLE) - np.log1p(depths)))

    def each(self, parameters: Mapping[str, float]) -> np.ndarray | None:
        """Each row's log-density, or None if the parameters are refused."""
        try:
            given = self._called(parameters)
        except ValueError:
            return None
        return self._checked(given, parameters)

    def impossible_rows(self, parameters: Mapping[str, float]) -> int:
        """How many rows have no density."""
        logs = self.each(parameters)
        return self.size if logs is None else int(np.isneginf(logs).sum())

    def exactly(self, parameters: Mapping[str, float]) -> float:
        """The log-likelihood of the best parameters, or an error that says why there is none."""
        logs = self._checked(self._called(parameters), parameters)
        if logs.min() == -math.inf:
            row = self.rows.iloc[int(logs.argmin())]
            cells = ", ".join(f"{name} = {value}" for name, value in row.head(6).items())
            raise ValueError(
                f"No parameters were found under which row {row.name} ({cells}) is possible. "
                "Widen the bounds, or allow for stray rows, as a DDM's lapse and lapse_window do."
            )
        return float(logs.sum())

    def _called(self, parameters: Mapping[str, float]) -> ArrayLike:
        inside = {
            name: min(max(parameters[name], low), high)
            for name, (low, high) in self._insides.items()
        }
        # A search is bound to try values at which a density underflows.
        with np.errstate(divide="ignore", over="ignore"):
            return self.log_density(self.rows, **inside)

    def _checked(self, given: ArrayLike, parameters: Mapping[str, float]) -> np.ndarray:
        logs = as_floats("The log-density", given)
        if logs.shape != (self.size,):
            got = f"the shape {logs.shape}" if logs.ndim else "one number. Don't sum them"
            raise ValueError(
                f"log_density gave the wrong length. It must give a number for each of its "
                f"{self.size:,} rows, but gave {got}."
            )
        if not logs.max() < math.inf:
            at = int(np.argmin(logs < math.inf))
            where = listed(parameters)
            missing = self.rows.columns[self.rows.iloc[at].isna()]
            advice = "Keep the bounds to where it is defined, or return -inf there."
            if len(missing):
                advice = f"That row has no {', '.join(map(str, missing))}: drop it, or return 0."
            value = "NaN" if math.isnan(logs[at]) else "infinite"
            raise ValueError(
                f"log_density is {value} for row {self.rows.index[at]}, at {where}. {advice}"
            )
        return logs


def confounded(likelihoods: Sequence[Likelihood], box: Bounds, near: np.ndarray) -> np.ndarray:
    """Which parameters can change, alone or together, and leave every row's density as it is.

    Unlike the curvature, this can be seen away from the peak, and beside a bound.
    """
    size = len(box)
    point = near + (0.5 - near) * np.linspace(0.011, 0.023, size)
    slopes = []
    for move in 1e-6 * np.eye(size):
        ahead, behind = box.parameters(point + move), box.parameters(point - move)
        changes = []
        for likelihood in likelihoods:
            high, low = likelihood.each(ahead), likelihood.each(behind)
            if high is None or low is None:
                return np.zeros(size, dtype=bool)
            with np.errstate(invalid="ignore"):
                changes.append(high - low)
        slopes.append(np.concatenate(changes))
    scores = np.transpose(slopes)
    scores = scores[np.isfinite(scores).all(axis=1)]
    # With so few kinds of row the slopes must be dependent, whatever the model.
    if len(np.unique(scores.sum(axis=1))) <= size + 1:
        return np.zeros(size, dtype=bool)
    lengths = np.linalg.norm(scores, axis=0)
    _, strengths, directions = np.linalg.svd(scores / np.where(lengths, lengths, 1), False)
    return abs(directions[strengths < 1e-6]).max(axis=0, initial=0) > 0.01


def listed(parameters: Mapping[str, float]) -> str:
    """Parameters as an error names them."""
    return ", ".join(f"{name}={value:.6g}" for name, value in parameters.items())
