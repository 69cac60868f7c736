"""A user's log-density as a log-likelihood that a search can climb."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..checks import as_floats

if TYPE_CHECKING:
    import pandas as pd

LogDensity = Callable[..., ArrayLike]

_IMPOSSIBLE = -1000.0  # log-densities below this are squeezed, so that a search can climb out


class Likelihood:
    """The summed log-density of some rows, as a function of the parameters by name.

    Parameters for which `log_density` raises ValueError are passed over.
    """

    def __init__(self, log_density: LogDensity, rows: "pd.DataFrame") -> None:
        self.log_density, self.rows = log_density, rows
        self.size = len(rows)

    def __call__(self, /, **parameters: float) -> float:
        try:
            given = self.log_density(self.rows, **parameters)
        except ValueError:
            return -math.inf
        logs = self._checked(given, parameters)
        if logs.min() > _IMPOSSIBLE:
            return float(logs.sum())
        # Very low values are squeezed, not cut, so they still show the way up.
        depths = np.maximum(_IMPOSSIBLE - np.fmax(logs, -1e300), 0)
        return float(np.sum(np.fmax(logs, _IMPOSSIBLE) - np.log1p(depths)))

    def exactly(self, parameters: Mapping[str, float]) -> float:
        """The log-likelihood of the best parameters, or an error that says why there is none."""
        logs = self._checked(self.log_density(self.rows, **parameters), parameters)
        if logs.min() == -math.inf:
            row = self.rows.iloc[int(logs.argmin())]
            cells = ", ".join(f"{name} = {value}" for name, value in row.head(6).items())
            raise ValueError(
                f"No parameters were found under which row {row.name} ({cells}) is possible. "
                "Widen the bounds, or allow for stray rows, as a DDM's lapse and lapse_window do."
            )
        return float(logs.sum())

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
            where = ", ".join(f"{name}={value:.6g}" for name, value in parameters.items())
            missing = self.rows.columns[self.rows.iloc[at].isna()]
            advice = "Keep the bounds to where it is defined, or return -inf there."
            if len(missing):
                advice = f"That row has no {', '.join(map(str, missing))}: drop it, or return 0."
            value = "NaN" if math.isnan(logs[at]) else "infinite"
            raise ValueError(
                f"log_density is {value} for row {self.rows.index[at]}, at {where}. {advice}"
            )
        return logs
