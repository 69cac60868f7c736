"""Reading series from files, and calibrating processes to them."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, timed

from beliefsim.environments import BrownianMotion, Matern, calibrate, read_series

WIKIPEDIA = Path(__file__).resolve().parents[2] / "shared" / "data" / "wikipedia_log_views.csv"
PANDAS = (
    "pandas has the faster of its engines, C or pyarrow, and is told the dialect and the form of "
    "any dates. We find those out, and check every cell."
)


def reading(n, date_format=None, **dialect):
    values = np.random.default_rng(1).normal(size=n).cumsum().round(6)
    series = pd.Series(values, pd.date_range("2015-01-13", periods=n, freq="min", name="time"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "series.csv")
        series.rename("value").to_csv(path, date_format=date_format, **dialect)
        options = {"parse_dates": ["time"], "index_col": "time", "date_format": date_format}
        ours, found = timed(lambda: read_series(path))
        read = partial(pd.read_csv, path, **options, **dialect)
        tries = [timed(partial(read, engine=engine), repeats=1) for engine in ("c", "pyarrow")]
    theirs, table = min(tries, key=lambda tried: tried[0])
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
    from celerite2 import GaussianProcess, terms
    from scipy.optimize import minimize

    rng = np.random.default_rng(3)
    times = np.sort(rng.uniform(0, n, n))
    values = Matern(1.5, length=8).sample(times, seed=3)[0] + rng.normal(0, 0.3, n)

    def badness(point):
        sigma, length, noise = np.exp(point[:3])
        model = GaussianProcess(terms.Matern32Term(sigma=sigma, rho=length), mean=point[3])
        model.compute(times, diag=noise**2)
        return -model.log_likelihood(values)

    ours, fit = timed(lambda: calibrate("matern32", pd.Series(values, times)))
    theirs, result = timed(lambda: minimize(badness, np.zeros(4), method="L-BFGS-B"))
    found = fit.process.sigma0, fit.process.length, fit.noise_variance**0.5
    np.testing.assert_allclose(found, np.exp(result.x[:3]), rtol=0.05)
    return ours, theirs


def rows():
    european = {"date_format": "%d.%m.%Y %H:%M", "sep": ";", "decimal": ","}
    for form, dialect in {"ISO dates": {}, "20.08.2017 and decimal commas": european}.items():
        measure = partial(reading, 10**6, **dialect)
        yield Row(f"Read 10⁶ rows, {form}", "pandas.read_csv", 1 / 3, measure, note=PANDAS)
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
    note = "The peer makes one search, and we several. Our likelihood is given the first row."
    for n in 1000, 23_000:
        job = f"Calibrate Matérn 3/2, {n:,} uneven rows"
        yield Row(job, "celerite2 and SciPy", 2, partial(matern, n), note=note)
