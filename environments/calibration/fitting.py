"""Fitting processes to a series by maximum likelihood, and ranking them by AIC."""

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..gaussian.process import GaussianProcess
from ..units import Series
from .model import Calibration, Model
from .naming import Wanted, label, variants
from .own import Ranges
from .rows import Rows

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Calibration", "calibrate", "compare_processes"]

_COMPARED = ("brownian", "ou", "matern32", "matern52", "linear", "constant")


def calibrate(
    process: Wanted,
    series: Series,
    noise: bool = True,
    *,
    unit: str | None = None,
    bounds: Ranges | None = None,
) -> Calibration:
    """Fit a process to a series by maximum likelihood, conditional on its first row.

    Args:
        process: A class, a name such as "ou", or a process whose kind is to be fitted. A sum is a
            list of these, a sum of processes, or names such as "brownian + ou + trend". A user's
            own class, or a function that returns a process, has its numeric arguments fitted.
        series: A pandas Series indexed by time, or a plain sequence at unit steps.
        noise: Whether each row is the state plus independent noise. If not, it is the state
            itself, and rows that share a time are averaged.
        unit: The unit in which dates are counted, from "second" to "year". By default, days.
        bounds: The (low, high) of each argument of a class or a function that is to be fitted.

    Raises:
        TypeError: For anything but a Gaussian process of one variable.
        ValueError: If the series is constant, too short or too long for this process, or needs
            noise and has none.

    >>> calibrate("brownian + trend", [0, 3, 4, 7, 8], noise=False).process
    BrownianMotion(sigma=1.0..., drift=2.0..., level=0.0)
    """
    return _fit(_models(process, Rows(series, noise, unit), bounds))


def compare_processes(
    series: Series,
    noise: bool = True,
    processes: Wanted | Iterable[Wanted] | None = None,
    *,
    unit: str | None = None,
) -> "pd.DataFrame":
    """Fits of several processes, each as `calibrate` takes it, best first and indexed by name.

    By default they are those of brownian, ou, matern32, matern52, linear and constant that the
    series can support. The columns are `aic`, `delta_aic` (from the best), `log_likelihood`,
    `n_parameters`, `noise_variance` and `process`. Raises as `calibrate` does.

    >>> compare_processes([0, 1.1, 1.9, 3, 4.1, 4.9, 6]).index[0]
    'linear'
    """
    import pandas as pd

    rows = Rows(series, noise, unit)
    if processes is None:
        processes = [name for name in _COMPARED if not _models(name, rows)[0].obstacle()]
    elif isinstance(processes, str | GaussianProcess) or callable(processes):
        processes = [processes]
    fits = {label(each): _fit(_models(each, rows)) for each in list(processes) or _COMPARED}
    columns = ["aic", "log_likelihood", "n_parameters", "noise_variance", "process"]
    cells = [[getattr(fit, column) for column in columns] for fit in fits.values()]
    table = pd.DataFrame(cells, pd.Index(list(fits), name="name"), columns)
    table.insert(1, "delta_aic", table.aic - table.aic.min())
    return table.sort_values("aic", kind="stable")


def _models(wanted: Wanted, rows: Rows, bounds: Ranges | None = None) -> list[Model]:
    """The models to choose among, such as one for each smoothness of a Matérn process."""
    choices, trend = variants(wanted, rows, bounds)
    return [Model(terms, trend, rows) for terms in itertools.product(*choices)]


def _fit(models: list[Model]) -> Calibration:
    if obstacle := models[0].obstacle():
        raise ValueError(obstacle)
    fits = [fit for model in models if not model.obstacle() and (fit := model.fit())]
    if fits:
        return min(fits, key=lambda fit: fit.aic)
    if models[0].rows.noise:
        raise ValueError(
            f"No parameters were found at which {models[0].name} has a positive definite "
            "covariance. Check its formula, or give bounds."
        )
    raise ValueError(f"{models[0].name} can't pass through rows so close in time. Use noise=True.")
