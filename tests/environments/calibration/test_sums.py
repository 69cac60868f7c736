"""Sums, trends, ARMA and users' own processes, against plain dense likelihoods and peers."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal, norm

from beliefsim.environments import (
    ARMA,
    BrownianMotion,
    Component,
    GaussianProcess,
    Matern,
    OrnsteinUhlenbeck,
    Periodic,
    StateSpace,
    Sum,
    calibrate,
    compare_processes,
)

fading = OrnsteinUhlenbeck.from_half_life


def observed(process, times, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    covariance = process.covariance(times[:, None], times) + noise**2 * np.eye(len(times))
    return pd.Series(rng.multivariate_normal(process.mean(times), covariance, method="eigh"), times)


def dense(process, noise_variance, series, diffuse=False):
    """The density of the later rows given the first."""
    t = series.index.to_numpy(float)
    y = series.to_numpy() - process.mean(t)
    covariance = process.covariance(t[:, None], t) + noise_variance * np.eye(len(t))
    if diffuse:
        changes = np.eye(len(t))[1:] - np.eye(len(t))[0]
        return multivariate_normal.logpdf(changes @ y, cov=changes @ covariance @ changes.T)
    first = norm.logpdf(y[0], 0, math.sqrt(covariance[0, 0]))
    return multivariate_normal.logpdf(y, cov=covariance) - first


@pytest.mark.parametrize(
    ("name", "truth", "noise", "count"),
    [
        ("ou + ou", fading(30, 3, level=5) + fading(1), 0, 5),
        ("matern52 + ou", Matern(2.5, 25, 3) + fading(1), 0.3, 6),
        ("brownian + ou + trend", BrownianMotion(0.4, drift=0.3) + fading(1), 0, 4),
        ("ou + trend", fading(3) + BrownianMotion(0, 0, drift=-0.2), 0.3, 5),
        ("brownian + periodic", BrownianMotion(0.3) + Periodic(7, 1.5, 2), 0, 4),
        ("fractional + trend", BrownianMotion(drift=1), 0, 3),
    ],
)
def test_a_sum_has_the_dense_likelihood_and_beats_the_truth(name, truth, noise, count):
    series = observed(truth, np.arange(120.0), noise)
    fit, diffuse = calibrate(name, series, bool(noise)), name.startswith(("brownian", "frac"))
    assert fit.log_likelihood == pytest.approx(
        dense(fit.process, fit.noise_variance, series, diffuse), abs=1e-6
    )
    assert fit.log_likelihood >= dense(truth, noise**2, series, diffuse)
    assert fit.n_parameters == count


def test_a_plain_search_from_the_truth_finds_no_better_sum():
    series = observed(fading(30, 3) + fading(1), np.arange(100.0), seed=3)

    def loss(x):
        slow, fast = fading(*np.exp(x[:2]), level=x[4]), fading(*np.exp(x[2:4]))
        return -dense(slow + fast, 0, series)

    peer = minimize(loss, [math.log(30), math.log(3), 0, 0, 0])
    fit = calibrate("ou + ou", series, noise=False)
    assert fit.log_likelihood >= -peer.fun - 1e-5
    slow, fast = fit.process.terms
    assert slow.half_life > fast.half_life


def test_a_sum_can_be_asked_for_in_three_ways():
    series = observed(BrownianMotion(0.3) + fading(1), np.arange(60.0))
    fit = calibrate("Brownian+OU", series, noise=False)
    assert isinstance(fit.process, Sum)
    assert calibrate([BrownianMotion, OrnsteinUhlenbeck], series, noise=False) == fit
    assert calibrate(BrownianMotion() + 2 * fading(9), series, noise=False) == fit
    table = compare_processes(series, False, ["ou", [BrownianMotion, "ou"]])
    assert table.aic["brownian + ou"] == fit.aic


def test_a_drift_is_the_mean_change():
    times = np.array([0, 1, 2, 5, 6, 10.0])
    series = pd.Series([3, 5, 6, 14, 15, 23], times)
    process = calibrate("brownian + trend", series, noise=False).process
    surprises = np.diff(series) - 2 * np.diff(times)
    assert (process.drift, process.level) == pytest.approx((2, 3))
    assert process.sigma**2 == pytest.approx(np.mean(surprises**2 / np.diff(times)))


@pytest.mark.parametrize("name", ["ou", "matern32"])
def test_a_level_is_never_far_from_the_first_row(name):
    series = observed(BrownianMotion(0.3, drift=1), np.arange(200.0))
    fit = calibrate(name, series, noise=False)
    assert abs(fit.process.level - series[0]) <= 4.000001 * fit.process.sigma0
    assert fit.log_likelihood == pytest.approx(dense(fit.process, 0, series), abs=1e-3)


def test_an_autoregression_is_the_least_squares_one_and_orders_are_chosen():
    from statsmodels.tsa.ar_model import AutoReg

    series = observed(ARMA(ar=[1.2, -0.6], sigma=2, level=5), np.arange(300.0))
    peer, fit = AutoReg(series.to_numpy(), 1).fit(), calibrate("ar1", series, noise=False)
    assert fit.process.ar == pytest.approx(peer.params[1:], abs=1e-4)
    assert (fit.log_likelihood, fit.aic) == pytest.approx((peer.llf, peer.aic), abs=1e-6)
    best = calibrate(ARMA, series, noise=False)
    assert best.process.ar == pytest.approx([1.2, -0.6], abs=0.2)


def test_arma_agrees_with_statsmodels_in_quarters():
    from statsmodels.tsa.arima.model import ARIMA

    values = observed(ARMA(ar=[0.7], ma=[0.5], level=2), np.arange(200.0)).to_numpy()
    series = pd.Series(values, pd.date_range("1970-01-01", periods=200, freq="QE"))
    fit = calibrate(ARMA(ar=[0], ma=[0]), series, noise=False, unit="quarter")
    p, peer = fit.process, ARIMA(values, order=(1, 0, 1))
    ours = [p.level, *p.ar, *p.ma, p.sigma**2]
    assert fit.log_likelihood == pytest.approx(peer.loglikeobs(ours)[1:].sum(), abs=1e-6)
    assert fit.log_likelihood >= peer.fit().llf_obs[1:].sum()
    with pytest.raises(ValueError, match="unit='quarter'"):
        calibrate(ARMA, series)


@dataclass(frozen=True)
class Exponential(GaussianProcess):
    length: float = 1.0
    size: float = 1.0
    centre: float = 0.0

    def covariance(self, s, t):
        return self.size**2 * np.exp(-abs(np.subtract(s, t)) / self.length)

    def mean(self, t):
        return np.full(np.shape(t), self.centre)


class Shape(GaussianProcess):
    def __init__(self, length):
        self.length = length

    def covariance(self, s, t):
        return np.exp(-abs(np.subtract(s, t)) / self.length)


@dataclass(frozen=True)
class Leaky(GaussianProcess):
    decay: float = 1.0
    variance: float = 1.0

    @property
    def state_space(self):
        diffusion = 2 * self.decay * self.variance
        return StateSpace([Component.markov(self.variance, self.decay, diffusion)])


@pytest.mark.parametrize(
    ("own", "bounds"),
    [
        (Exponential, None),
        (Shape(1), None),
        (Shape, {"length": (0.1, 100)}),
        (Leaky, None),
        (lambda life, size: fading(life, size), {"life": (0.1, 99), "size": (1, 999)}),
    ],
)
@pytest.mark.parametrize("noise", [False, True])
def test_a_users_own_version_of_a_built_in_gets_the_same_fit(own, bounds, noise):
    series = observed(fading(4, 20, level=300), np.arange(70.0), 8 * noise, seed=2)
    built_in, fit = calibrate("ou", series, noise), calibrate(own, series, noise, bounds=bounds)
    assert fit.aic == pytest.approx(built_in.aic, abs=1e-3)
    assert fit.log_likelihood == pytest.approx(dense(fit.process, fit.noise_variance, series))
    if own is Exponential:
        assert fit.process == Exponential(**fit.parameters)


def test_parameters_are_the_arguments_of_the_fitted_process():
    series = observed(fading(4, 2, level=3), np.arange(70.0))
    for name in "ar1", "ou", "brownian", "matern32", "periodic", "fractional", "constant":
        fit = calibrate(name, series)
        assert type(fit.process)(**fit.parameters) == fit.process
    fit = calibrate("ou + trend", series)
    assert fit.parameters["0.level"] == fit.process.terms[0].level
    assert fit.parameters["1.drift"] == fit.process.terms[1].drift


def test_a_users_process_can_be_a_term_or_be_sure_of_its_start():
    class Pinned(GaussianProcess):
        def covariance(self, s, t):
            return np.minimum(s, t)

    series = observed(BrownianMotion(0.5, level=9) + fading(1), np.arange(80.0))
    for own, name in ((Pinned, "brownian"), (["brownian", Leaky], "brownian + ou")):
        fit = calibrate(own, series, noise=False)
        assert fit.aic == pytest.approx(calibrate(name, series, noise=False).aic, abs=1e-3)
        assert fit.process.mean(0) == pytest.approx(series[0])


@pytest.mark.parametrize(
    ("process", "options", "error", "said"),
    [
        (Shape, {}, TypeError, "no value for length"),
        (Shape, {"bounds": {"length": (2, 1)}}, ValueError, "bounds of length"),
        ("ou + ou", {"bounds": {"a": (0, 1)}}, TypeError, "give a function"),
        ("ou + tend", {}, ValueError, "Did you mean 'trend'"),
        (Sum, {}, TypeError, "brownian \\+ ou"),
        (lambda: 3, {}, TypeError, "must be a process"),
        (Exponential, {}, ValueError, "at most 2,000 rows"),
    ],
)
def test_what_cannot_be_fitted_is_refused(process, options, error, said):
    with pytest.raises(error, match=said):
        calibrate(process, np.sin(np.arange(3000)), **options)
