"""Reading series from files, and calibrating processes to them."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, timed

from beliefsim.environments import BrownianMotion, Matern, calibrate, read_series

WIKIPEDIA = Path(__file__).resolve().parents[2] / "shared" / "data" / "wikipedia_log_views.csv"


def reading(n, date_format=None, **dialect):
    values = np.random.default_rng(1).normal(size=n).cumsum().round(6)
    series = pd.Series(values, pd.date_range("2015-01-13", periods=n, freq="min", name="time"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "series.csv")
        series.rename("value").to_csv(path, date_format=date_format, **dialect)
        options = {"parse_dates": ["time"], "index_col": "time", "date_format": date_format}
        ours, found = timed(lambda: read_series(path))
        theirs, table = timed(lambda: pd.read_csv(path, **options, **dialect))
    assert (found.index == table.index).all()
    np.testing.assert_allclose(found, table.value)
    return ours, theirs


def local_level(series):
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    def peer():
        return UnobservedComponents(series.asfreq("D"), "local level").fit(disp=False)

    ours, fit = timed(lambda: calibrate(BrownianMotion, series))
    theirs, result = timed(peer)
    variances = [fit.noise_variance, fit.process.sigma**2]
    np.testing.assert_allclose(variances, result.params, atol=2e-3 * sum(variances))
    return ours, theirs


def noisy_walk(n):
    steps, noise = np.random.default_rng(2).normal(size=(2, n))
    return pd.Series(0.3 * steps.cumsum() + noise, pd.date_range("1900-01-01", periods=n))


def matern(n):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    rng = np.random.default_rng(3)
    times = np.sort(rng.uniform(0, n, n))
    covariance = Matern(1.5, length=8).covariance(times[:, None], times) + 0.1 * np.eye(n)
    values = np.linalg.cholesky(covariance) @ rng.normal(size=n)

    def peer():
        kernel = 1.0 * kernels.Matern(nu=1.5) + kernels.WhiteKernel()
        with warnings.catch_warnings(action="ignore"):
            return GaussianProcessRegressor(kernel, normalize_y=True).fit(times[:, None], values)

    ours, fit = timed(lambda: calibrate("matern32", pd.Series(values, times)))
    theirs, result = timed(peer)
    # Its likelihood includes the first row and takes the mean as the level.
    np.testing.assert_allclose(fit.process.length, result.kernel_.k1.k2.length_scale, rtol=0.05)
    return ours, theirs


def rows():
    # pandas is told the dialect and the form of the dates, which `read_series` has to find out.
    european = {"date_format": "%d.%m.%Y %H:%M", "sep": ";", "decimal": ","}
    yield Row("Read 10⁶ rows, ISO dates", "pandas.read_csv", 1 / 3, partial(reading, 10**6))
    yield Row(
        "Read 10⁶ rows, 20.08.2017 and decimal commas",
        "pandas.read_csv",
        1 / 3,
        partial(reading, 10**6, **european),
    )
    if WIKIPEDIA.exists():
        yield Row(
            "Calibrate Brownian motion, Wikipedia series",
            "statsmodels",
            3,
            lambda: local_level(read_series(WIKIPEDIA)),
        )
    for n in (100, 100_000):
        yield Row(
            f"Calibrate Brownian motion, {n:,} rows",
            "statsmodels",
            2,
            lambda n=n: local_level(noisy_walk(n)),
        )
    yield Row("Calibrate Matérn 3/2, 1,000 uneven rows", "scikit-learn", 2, partial(matern, 1000))
