"""Maximum likelihood from a log-density and bounds."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from ..checks import brief
from .climbing import Peak
from .densities import Likelihood, LogDensity
from .fit import Fit
from .profiles import Ridge, interval_end
from .search import Maximum, maximise
from .watching import watching

if TYPE_CHECKING:
    import pandas as pd


def maximum_likelihood(
    log_density: LogDensity,
    data: "pd.DataFrame",
    bounds: Mapping[str, tuple[float, float]],
    *,
    start: Mapping[str, float] | None = None,
) -> Fit:
    """The parameters within `bounds` under which the rows of `data` are likeliest.

    `log_density(rows, **parameters)` returns a log-density for each row. Parameters for which it
    raises ValueError are passed over. The search needs no `start`, and draws nothing at random.

    Raises ValueError for bad bounds, a log-density that is NaN or of the wrong length, or a row
    that no parameters make possible. Gives a `FitWarning` if the fit has `notes`.

    >>> import pandas as pd
    >>> data = pd.DataFrame({"wait": [0.5, 1.0, 4.5]})
    >>> def log_density(rows, rate):
    ...     return np.log(rate) - rate * rows.wait
    >>> maximum_likelihood(log_density, data, {"rate": (0.01, 10)})
    <Fit: rate = 0.5 ± 0.29, log-likelihood -5.08.>
    """
    import pandas as pd

    if not isinstance(data, pd.DataFrame):
        raise TypeError(f"data must be a pandas DataFrame, but is {brief(data)}.")
    if not len(data):
        raise ValueError("data has no rows.")
    likelihood = Likelihood(log_density, data)
    found = maximise(likelihood, bounds, start=start, rows=len(data))
    log_likelihood = likelihood.exactly(found.parameters)
    assert found.curvature is not None
    box, slopes = found.bounds, found.bounds.slopes(found.point)
    fit = Fit(
        parameters=found.parameters,
        bounds=box.ranges,
        matrix=found.curvature.covariance * np.outer(slopes, slopes),
        converged=found.converged,
        at_bounds=found.at_bounds,
        unidentified=tuple(itertools.compress(box.names, found.curvature.flat)),
        log_likelihood=log_likelihood,
        n_rows=len(data),
        profile=_Profile(likelihood, found),
    )
    fit.warn()
    return fit


@dataclass(frozen=True)
class _Profile:
    likelihood: Likelihood
    found: Maximum

    def __call__(self, name: str, level: float) -> tuple[float, float]:
        with watching():
            return self._end(name, level, 0.0), self._end(name, level, 1.0)

    def _end(self, name: str, level: float, face: float) -> float:
        found, box = self.found, self.found.bounds
        assert found.curvature is not None
        k, covariance = box.names.index(name), found.curvature.covariance
        ridge = Ridge(
            lambda point: self.likelihood(**box.parameters(point)),
            Peak(found.height, found.point),
            covariance,
            k,
            self.likelihood.size,
        )
        point = found.point.copy()
        point[k] = interval_end(
            lambda value: found.height - ridge(value).height,
            centre=point[k],
            bound=face,
            error=np.sqrt(covariance[k, k]),
            reach=NormalDist().inv_cdf((1 + level) / 2),
        )
        return box.parameters(point)[name]
