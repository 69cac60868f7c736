import dataclasses
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import differential_evolution
from scipy.stats import multivariate_normal, norm

from beliefsim.environments import (
    BrownianMotion,
    Constant,
    FractionalBrownianMotion,
    GaussianProcess,
    LinearTrend,
    Matern,
    OrnsteinUhlenbeck,
    Periodic,
    SquaredExponential,
)
from beliefsim.environments.calibration.fitting import calibrate, compare_processes
from beliefsim.environments.calibration.naming import PROCESS_NAMES
from beliefsim.environments.files.series import read_series

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TRUTHS = {
    "brownian": BrownianMotion(0.4, level=3),
    "ou": OrnsteinUhlenbeck.from_half_life(4, 2, level=3),
    "matern32": Matern(1.5, 6, 2, level=3),
    "matern52": Matern(2.5, 6, 2, level=3),
    "linear": LinearTrend(0.1),
    "constant": Constant(level=3),
    "squared-exponential": SquaredExponential(5, 2, level=3),
    "periodic": Periodic(7.3, 0.8, 2, level=3),
    "fractional": FractionalBrownianMotion(0.75, 0.4, level=3),
}


def observed(process, times, noise=0.3, seed=0):
    """A noisy path, drawn without the package's own sampler."""
    rng = np.random.default_rng(seed)
    covariance = process.covariance(times[:, None], times) + noise**2 * np.eye(len(times))
    return pd.Series(rng.multivariate_normal(process.mean(times), covariance, method="eigh"), times)


def uneven(n, seed=0):
    """Times from 0, with a long gap and three repeats, one of them of the first."""
    times = np.cumsum(np.random.default_rng(seed).exponential(size=n - 3))
    times[n // 2 :] += 15
    return np.sort(np.concatenate([times, times[[0, 7, 7]]]) - times[0])


def dense_log_likelihood(process, noise_variance, series):
    """The density of the later rows given the first: of their changes from it, if diffuse."""
    t, y = series.index.to_numpy(float), series.to_numpy()
    covariance = process.covariance(t[:, None], t) + noise_variance * np.eye(len(t))
    if process.stationary and not isinstance(process, Constant):
        whole = multivariate_normal.logpdf(y, process.mean(t), covariance)
        return whole - norm.logpdf(y[0], process.level, math.sqrt(covariance[0, 0]))
    changes = np.eye(len(t))[1:] - np.eye(len(t))[0]
    return multivariate_normal.logpdf(changes @ y, cov=changes @ covariance @ changes.T)


def test_the_nile_gives_the_textbook_variances(data_file):
    nile = read_series(data_file("nile.csv"))
    fit = calibrate(BrownianMotion, nile)
    assert fit.process.sigma**2 == pytest.approx(1469.2, abs=0.05)
    assert fit.noise_variance == pytest.approx(15098.5, abs=0.05)
    assert (fit.process.level, fit.process.drift) == (1120, 0)
    assert fit.process.sigma0 == pytest.approx(nile.std())
    assert fit.aic == 4 - 2 * fit.log_likelihood


@pytest.mark.parametrize("name", TRUTHS)
def test_a_fit_is_a_peak_of_the_plain_dense_likelihood(name):
    series = observed(TRUTHS[name], uneven(70))
    fit = calibrate(name, series)
    assert type(fit.process) is PROCESS_NAMES[name]
    top = dense_log_likelihood(fit.process, fit.noise_variance, series)
    assert fit.log_likelihood == pytest.approx(top, abs=1e-7)
    assert top >= dense_log_likelihood(TRUTHS[name], 0.09, series)
    for factor in (0.999, 1.001):
        assert dense_log_likelihood(fit.process, factor * fit.noise_variance, series) < top
        for field, value in dataclasses.asdict(fit.process).items():
            if field != "nu":
                nudged = dataclasses.replace(fit.process, **{field: factor * value})
                assert dense_log_likelihood(nudged, fit.noise_variance, series) < top + 1e-8


@pytest.mark.parametrize(
    ("truth", "times", "noise"),
    [
        (SquaredExponential(1.0), np.arange(150.0), False),
        (SquaredExponential(60.0), np.arange(150.0), True),
        (Matern(2.5, 20.0), np.arange(80.0), False),
        (FractionalBrownianMotion(0.3), np.arange(80.0) / 10, False),
        (FractionalBrownianMotion(0.8), np.delete(np.arange(90.0), [1, 30, 31, 32, 88]), True),
        (FractionalBrownianMotion(0.6), np.unique(uneven(60)), False),
    ],
)
def test_every_shortcut_gives_the_dense_likelihood(truth, times, noise):
    series = observed(truth, times, noise=0.5 * noise)
    fit = calibrate(type(truth), series, noise)
    assert (fit.noise_variance > 0) == noise
    dense = dense_log_likelihood(fit.process, fit.noise_variance, series)
    assert fit.log_likelihood == pytest.approx(dense, abs=1e-6)


def test_brownian_motion_with_missing_days_agrees_with_statsmodels():
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    series = observed(BrownianMotion(0.5), np.arange(200.0), noise=1)
    series.iloc[[5, 6, 7, 90, 150]] = np.nan
    model = UnobservedComponents(series.to_numpy(), "local level", use_exact_diffuse=True)
    peer = model.fit(disp=False, pgtol=1e-9, factr=10)
    fit = calibrate(BrownianMotion, series)
    assert [fit.noise_variance, fit.process.sigma**2] == pytest.approx(peer.params, rel=1e-3)
    assert fit.log_likelihood == pytest.approx(peer.llf_obs[1:].sum(), abs=1e-6)


def test_without_noise_ornstein_uhlenbeck_is_the_least_squares_autoregression():
    from statsmodels.tsa.ar_model import AutoReg

    series = observed(TRUTHS["ou"], np.arange(200.0), noise=0)
    peer = AutoReg(series.to_numpy(), 1).fit()
    fit, (intercept, slope) = calibrate(OrnsteinUhlenbeck, series, noise=False), peer.params
    assert fit.process.half_life == pytest.approx(-1 / math.log2(slope), rel=1e-5)
    assert fit.process.level == pytest.approx(intercept / (1 - slope), rel=1e-5)
    assert (fit.log_likelihood, fit.aic) == pytest.approx((peer.llf, peer.aic), abs=1e-7)


def test_without_noise_brownian_motion_has_a_closed_form_and_repeats_are_averaged():
    fit = calibrate(BrownianMotion, pd.Series([5.0, 1, 0, 4], [5, 0, 1, 1]), noise=False)
    assert fit.process.sigma**2 == pytest.approx((1**2 / 1 + 3**2 / 4) / 2)
    assert (fit.noise_variance, fit.n_parameters) == (0, 1)


@pytest.mark.parametrize("name", ["matern32", "matern52", "squared-exponential", "periodic"])
def test_stationary_likelihoods_agree_with_scikit_learn(name):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    series = observed(TRUTHS[name], uneven(60, seed=1), seed=1)
    fit = calibrate(name, series)
    p = fit.process
    if name == "periodic":
        shape = kernels.ExpSineSquared(p.length, p.period)
    else:
        shape = kernels.Matern(p.length, nu=getattr(p, "nu", math.inf))
    peer = GaussianProcessRegressor(p.sigma0**2 * shape, alpha=fit.noise_variance, optimizer=None)
    t, y = series.index.to_numpy()[:, None], series.to_numpy() - p.level
    whole, first = (peer.fit(t[:n], y[:n]).log_marginal_likelihood_value_ for n in (len(y), 1))
    assert fit.log_likelihood == pytest.approx(whole - first, abs=1e-7)


def test_the_higher_of_two_peaks_is_found():
    times = np.arange(60.0)
    series = observed(Matern(2.5, 25, 3) + Matern(2.5, 1.5, 0.5), times, noise=0.1, seed=4)

    def loss(x):
        process = Matern(2.5, math.exp(x[0]), math.exp(x[1]), x[3])
        return -dense_log_likelihood(process, math.exp(x[2]), series)

    bounds = [(-1, 6), (-3, 3), (-10, 2), (series.min(), series.max())]
    peer = differential_evolution(loss, bounds, seed=0, popsize=8, tol=1e-3)
    assert calibrate("matern52", series).log_likelihood >= -peer.fun - 1e-7


@pytest.mark.parametrize(("period", "length"), [(2.7, 1.5), (12, 0.4), (47, 1)])
def test_a_period_is_found_without_a_guess(period, length):
    series = observed(Periodic(period, length), uneven(150), noise=0.1)
    assert calibrate(Periodic, series).process.period == pytest.approx(period, rel=0.01)


@pytest.mark.parametrize("name", ["ou", "matern32", "matern52"])
def test_aic_picks_out_the_true_smoothness(name):
    series = observed(TRUTHS[name], uneven(600), noise=0.01)
    table = compare_processes(series)
    assert (table.index[0], table.delta_aic.iloc[0]) == (name, 0)
    assert table.aic.is_monotonic_increasing
    assert calibrate(Matern, series).aic == pytest.approx(table.aic.iloc[0], abs=1e-6)


@pytest.fixture(scope="module")
def every_fit():
    series = observed(Matern(1.5, 5) + Periodic(9, 1), uneven(40))
    return series, compare_processes(series, processes=TRUTHS)


@pytest.mark.parametrize(
    ("scale", "shift", "unit", "start"), [(1e-6, 0, 1e-6, 0), (1e9, 1e12, 86400, 1e9)]
)
def test_aic_differences_are_the_same_in_any_units(every_fit, scale, shift, unit, start):
    series, plain = every_fit
    other = pd.Series(scale * series.to_numpy() + shift, unit * series.index + start)
    table = compare_processes(other, processes=TRUTHS).loc[plain.index]
    np.testing.assert_allclose(table.delta_aic, plain.delta_aic, atol=1e-6)
    np.testing.assert_allclose(table.noise_variance, scale**2 * plain.noise_variance, rtol=1e-3)
    assert table.process["ou"].half_life == pytest.approx(
        unit * plain.process["ou"].half_life, 1e-3
    )


def test_copies_of_rows_do_not_prove_that_there_is_no_noise():
    series = observed(TRUTHS["brownian"], np.arange(50.0), noise=1)
    assert calibrate(BrownianMotion, pd.concat([series, series.iloc[:20]])) == calibrate(
        BrownianMotion, series
    )


def test_a_trend_leaves_the_level_near_the_data():
    series = observed(BrownianMotion(0.1, drift=1), np.arange(100.0), noise=0)
    level = calibrate(OrnsteinUhlenbeck, series).process.level
    assert level <= 2 * series.max() - series.min() + 1e-9


@settings(max_examples=15)
@given(
    st.lists(st.integers(-3, 3), min_size=3, max_size=12).filter(lambda y: len(set(y)) > 1),
    st.lists(st.sampled_from([1e-9, 1, 1, 1e3]), min_size=12, max_size=12),
    st.booleans(),
)
def test_any_series_that_varies_gets_finite_fits(values, gaps, noise):
    table = compare_processes(pd.Series(values, np.cumsum(gaps)[: len(values)]), noise)
    assert "brownian" in table.index
    assert np.isfinite(table.aic).all()
    assert all(process.sigma0 > 0 for process in table.process)


def test_processes_go_by_their_names_too():
    series = [1, 3, 2, 5, 4, 6]
    fit = calibrate(OrnsteinUhlenbeck, series)
    assert calibrate("OU", series) == calibrate("ornstein-uhlenbeck", series) == fit
    assert "linear" not in compare_processes(series, noise=False).index


@pytest.mark.parametrize(
    ("arguments", "error", "said"),
    [
        ((BrownianMotion, [2, 2, 2]), ValueError, "always 2"),
        ((BrownianMotion, pd.Series([1, 2, 3], [0, 0, 0])), ValueError, "two different times"),
        ((OrnsteinUhlenbeck, [1, 2, 4]), ValueError, "at least 5 rows"),
        ((LinearTrend, [1, 2, 4], False), ValueError, "noise=True"),
        ((FractionalBrownianMotion, np.arange(6000)), ValueError, "at most 5,000 rows"),
        (("brownain", [1, 2, 4]), ValueError, "Did you mean 'brownian'"),
        ((GaussianProcess, [1, 2, 4]), TypeError, "built-in processes"),
        ((BrownianMotion, [1, 2, 4], 0.5), TypeError, "True or False"),
    ],
)
def test_what_cannot_be_fitted_is_refused(arguments, error, said):
    with pytest.raises(error, match=said):
        calibrate(*arguments)
