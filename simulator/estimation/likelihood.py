"""Maximum likelihood from a log-density and bounds."""

import itertools
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from ..checks import brief, choices
from .bounds import Bounds
from .climbing import Peak
from .densities import Likelihood, LogDensity, confounded
from .fit import Fit
from .pooling import Pooled
from .profiles import Ridge, interval_end
from .search import Maximum, maximise
from .watching import on_one_thread, watching

if TYPE_CHECKING:
    import pandas as pd


@on_one_thread()
def maximum_likelihood(
    log_density: LogDensity,
    data: "pd.DataFrame",
    bounds: Mapping[str, tuple[float, float]],
    *,
    by: Hashable | None = None,
    shared: Iterable[str] = (),
    start: Mapping[str, float] | None = None,
    workers: int | None = None,
) -> Fit:
    """The parameters within `bounds` under which the rows of `data` are likeliest.

    `log_density(rows, **parameters)` returns a log-density for each row. Parameters for which it
    raises ValueError are passed over. The search needs no `start`, and gives one answer every time.

    With `by`, the column of subjects, it is called for one subject at a time, and the subjects are
    partly pooled: each parameter that is not `shared` is normal across them, independently, on the
    logit scale of its bounds. `workers` processes share the subjects: by default one for each core,
    if the fit is long enough. They change no number.

    Raises ValueError for bad bounds, an unknown column, a log-density that is NaN or of the wrong
    length, or a row that no parameters make possible. Gives a `FitWarning` if the fit has `notes`.

    >>> import pandas as pd
    >>> data = pd.DataFrame({"wait": [0.5, 1.0, 4.5]})
    >>> def log_density(rows, rate):
    ...     return np.log(rate) - rate * rows.wait
    >>> found = maximum_likelihood(log_density, data, {"rate": (0.01, 10)})
    >>> round(found.parameters["rate"], 2), found.intervals().round(2).to_numpy()
    (0.5, array([[0.12, 1.3 ]]))
    """
    import pandas as pd

    if not isinstance(data, pd.DataFrame):
        raise TypeError(f"data must be a pandas DataFrame, but is {brief(data)}.")
    if not len(data):
        raise ValueError("data has no rows.")
    if not callable(log_density):
        raise TypeError(f"log_density must be a function, but is {brief(log_density)}.")
    box, varies = Bounds(bounds), np.ones(len(bounds), dtype=bool)
    for name in [shared] if isinstance(shared, str) else shared:
        varies[box.index("shared", name)] = False
    if by is not None:
        index, tables = _subjects(data, by)
        likelihoods = [Likelihood(log_density, rows, box) for rows in tables]
        fit = Pooled(likelihoods, box, varies, workers).fit(index, start)
    elif varies.all():
        fit = _unpooled(Likelihood(log_density, data, box), box, start)
    else:
        raise ValueError("shared names what all subjects share, so it needs by, their column.")
    fit.warn()
    return fit


def _subjects(data: "pd.DataFrame", by: Hashable) -> tuple["pd.Index", list["pd.DataFrame"]]:
    """The subjects in sorted order, and the rows of each in the order given."""
    import pandas as pd

    if not isinstance(by, Hashable) or by not in data.columns:
        raise ValueError(f"by must be a column of data, not {brief(by)}. {choices(by, data)}")
    if (blank := data[by].isna()).any():
        raise ValueError(f"Row {blank.idxmax()} has no {by}. Drop it, or give it one.")
    groups = list(data.groupby(data[by], sort=True, observed=True))
    if len(groups) < 2:
        raise ValueError(f"Pooling needs two subjects, but {by} has one value. Leave out by.")
    return pd.Index([name for name, _ in groups], name=by), [rows for _, rows in groups]


def _unpooled(likelihood: Likelihood, box: Bounds, start: Mapping[str, float] | None) -> Fit:
    found = maximise(likelihood, box.ranges, start=start, rows=likelihood.size)
    log_likelihood = likelihood.exactly(found.parameters)
    assert found.curvature is not None
    slopes = box.slopes(found.point)
    unidentified = found.curvature.flat | confounded([likelihood], box, found.point)
    return Fit(
        parameters=found.parameters,
        bounds=box.ranges,
        matrix=found.curvature.covariance * np.outer(slopes, slopes),
        converged=found.converged,
        at_bounds=found.at_bounds,
        unidentified=tuple(itertools.compress(box.names, unidentified)),
        log_likelihood=log_likelihood,
        n_rows=likelihood.size,
        profile=_Profile(likelihood, found),
    )


@dataclass(frozen=True)
class _Profile:
    likelihood: Likelihood
    found: Maximum

    def __call__(self, name: str, level: float, precision: float) -> tuple[float, float]:
        with watching():
            return self._end(name, level, precision, 0.0), self._end(name, level, precision, 1.0)

    def _end(self, name: str, level: float, precision: float, face: float) -> float:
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
            lambda value: found.height - ridge(value, max(1e-4, 4 * precision**2)).height,
            centre=point[k],
            bound=face,
            error=np.sqrt(covariance[k, k]),
            reach=NormalDist().inv_cdf((1 + level) / 2),
            close=precision,
        )
        return box.parameters(point)[name]
