import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from statsmodels.tsa.statespace.structural import UnobservedComponents

from beliefsim.environments import (
    BrownianMotion,
    Constant,
    FractionalBrownianMotion,
    GaussianProcess,
    LinearTrend,
    Matern,
    OrnsteinUhlenbeck,
    Periodic,
    Replay,
    SquaredExponential,
)

ROUGH = [
    BrownianMotion(2, 0.5, drift=1, level=3),
    OrnsteinUhlenbeck(2, 3),
    Matern(1.5, 2),
    Matern(2.5, 2) + LinearTrend(),
    Periodic(4, 1) + BrownianMotion(),
    FractionalBrownianMotion(0.01),
    FractionalBrownianMotion(0.99),
]
SMOOTH = [Constant(2, 1), LinearTrend(), Periodic(4, 1), SquaredExponential(2), Matern(2.5, 2)]
ROWS = pd.Series([3.0, 1.0, 4.0, 2.5], index=[0, 1, 2.5, 6])


def plain_posterior(process, at, times, signals, precisions):
    matrix = process.covariance(times[:, None], times) + np.eye(len(times)) / precisions
    weights = np.linalg.solve(matrix, cross := process.covariance(times[:, None], at))
    mean = process.mean(at) + (signals - process.mean(times)) @ weights
    return mean, process.covariance(at[:, None], at) - cross.T @ weights


@pytest.mark.parametrize("process", ROUGH + SMOOTH, ids=repr)
@given(
    rows=st.lists(
        st.tuples(
            st.floats(0, 10) | st.sampled_from([1, 1 + 1e-9]),
            st.floats(-5, 5) | st.just(np.nan),
            st.floats(0.01, 100) | st.just(0),
        ),
        min_size=1,
        max_size=15,
    )
)
def test_posterior_is_plain_conditioning_on_the_informative_signals(process, rows):
    times, signals, precisions = np.array(rows, float).T
    at, useful = np.array([12, 0, 3.3, times[0]]), (precisions > 0) & ~np.isnan(signals)
    mean, covariance = plain_posterior(process, at, *np.array(rows, float)[useful].T)
    found = process.posterior(at, times, signals, precisions)
    np.testing.assert_allclose(found, [mean, covariance.diagonal()], atol=1e-8)


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5, np.inf])
def test_posterior_is_scikit_learns(nu):
    times, signals, noise = np.random.default_rng(0).uniform(0.1, 9, (3, 40))
    at = np.linspace(-2, 12, 30)
    peer = GaussianProcessRegressor(kernels.Matern(2, nu=nu), alpha=noise, optimizer=None)
    mean, sd = peer.fit(times[:, None] - 1, signals).predict(at[:, None], return_std=True)
    found = Matern(nu, 2).posterior(at, times - 1, signals, 1 / noise)
    np.testing.assert_allclose(found, [mean, sd**2], atol=1e-11)


def test_posterior_is_statsmodels_smoother():
    signals = np.random.default_rng(0).normal(size=50).cumsum()
    signals[10:20] = np.nan
    model = UnobservedComponents(signals, "local level")
    model.initialize_known([1.0], [[9.0]])
    peer = model.smooth([0.5, 4.0])
    found = BrownianMotion(2, 3, level=1).posterior(range(50), range(50), signals, 2)
    np.testing.assert_allclose(found, [peer.smoothed_state[0], peer.smoothed_state_cov[0, 0]])


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
@pytest.mark.parametrize("process", ROUGH + SMOOTH, ids=repr)
def test_exact_signals_on_a_dense_grid_are_recovered_in_any_unit(process, unit):
    times = np.concatenate([np.linspace(0, 6, 300), [3, 3, 3 + 1e-9, 3 + 2e-9]])
    signals = (unit * process).sample(times, seed=1)[0]
    mean, variance = (unit * process).posterior([*times, 7], times, signals, np.inf)
    np.testing.assert_allclose(mean[:-1] / unit, signals / unit, atol=1e-5)
    assert variance[:-1].max() < 1e-10 * unit**2
    truth = (unit * process).posterior(7, times[::30], signals[::30], np.inf)
    assert abs(mean[-1] - truth[0]) < 5 * np.sqrt(truth[1]) + 1e-5 * unit


@pytest.mark.parametrize("process", [ROUGH[1], ROUGH[2], *SMOOTH[2:]], ids=repr)
def test_a_stationary_posterior_is_the_same_near_a_billion(process):
    at, times = np.array([-1, 0.75, 9]), ROWS.index.to_numpy()
    far = process.posterior(at + 1e9, times + 1e9, ROWS, [1, np.inf, 2, 3])
    np.testing.assert_allclose(far, process.posterior(at, times, ROWS, [1, np.inf, 2, 3]))


def test_a_brownian_bridge_near_a_billion_is_exact():
    found = BrownianMotion().posterior(1e9 + 0.25, [1e9, 1e9 + 1], [0, 4], np.inf)
    assert found == pytest.approx((1, 3 / 16), rel=1e-12)


@pytest.mark.parametrize(
    ("process", "times"),
    [(BrownianMotion(), [1, 1, 2]), (LinearTrend(), [1, 2, 3]), (Periodic(2, 1), [0, 1, 2])],
)
def test_exact_signals_that_cannot_all_be_true_are_refused(process, times):
    with pytest.raises(ValueError, match="contradicts"):
        process.posterior(0, times, [0, 1, 5], np.inf)


def test_noise_does_not_hide_an_impossible_covariance():
    class Box(GaussianProcess):
        def covariance(self, s, t):
            return np.abs(s - t) < 1.5

    with pytest.raises(ValueError, match="not positive semi-definite"):
        Box().posterior(0, range(5), range(5), 0.01)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((np.nan, [1], [1], 1), "at must"),
        ((0, [1], [np.inf], 1), "signals must"),
        ((0, [1], [1], -1), "precisions must"),
        ((0, [1, 2], [1], 1), "2 times, 1 signals"),
    ],
)
def test_bad_signals_are_refused_by_name(arguments, words):
    with pytest.raises(ValueError, match=words):
        BrownianMotion().posterior(*arguments)


@pytest.mark.parametrize("process", [*ROUGH[:5], FractionalBrownianMotion(0.7)], ids=repr)
def test_a_replay_between_rows_is_the_process_given_all_the_rows(process):
    at, n, replay = np.array([0.4, 3.1, 5]), 400, Replay(ROWS, process)
    mean, covariance = plain_posterior(process, at, ROWS.index.to_numpy(), ROWS.to_numpy(), np.inf)
    paths = np.array([replay.realise(seed).at(at) for seed in range(n)])
    z = np.linalg.solve(np.linalg.cholesky(covariance), (paths - mean).T)
    assert np.abs(z.mean(1)).max() < 4 / np.sqrt(n)
    assert np.abs(np.cov(z) - np.eye(3)).max() < 4 * np.sqrt(2 / n)


@pytest.mark.parametrize("process", [BrownianMotion(sigma0=0), *ROUGH[1:4]], ids=repr)
@given(times=st.lists(st.floats(0, 6) | st.sampled_from(list(ROWS.index)), max_size=20))
def test_a_replay_is_a_continuous_function_of_time_through_its_rows(process, times):
    path = Replay(ROWS, process).realise(1)
    assert path.at(np.array(times, float)).tolist() == [path.at_one(t) for t in times]
    assert path.at(ROWS.index.to_numpy()).tolist() == list(ROWS)
    assert path.at(ROWS.index.to_numpy()[:-1] + 1e-10) == pytest.approx([3, 1, 4], abs=0.01)


def test_a_replay_counts_days_averages_repeats_and_takes_shocks():
    dates = pd.to_datetime(["2020-01-05", "2020-01-01", "2020-01-05", "2020-01-03"])
    path = Replay(pd.Series([1, 7, 2, 5], dates), OrnsteinUhlenbeck.from_half_life(2)).realise(1)
    path.shock(2, 4)
    assert path.at(np.array([0.0, 2, 4])) == pytest.approx([7, 9, 3.5])


def test_a_run_may_reach_the_last_row_but_not_pass_it():
    path = Replay(pd.Series([1, 2], [1871.0, 1880.8]), BrownianMotion()).realise(1)
    path.check_horizon(9.8, 10)
    assert path.at_one(9.8) == path.at(np.array([9.8]))[0] == 2
    for ask in lambda: path.check_horizon(10, 10), lambda: path.at_one(10):
        with pytest.raises(ValueError, match=r"ends at time 9\.8,"):
            ask()


def test_a_process_that_cannot_join_the_rows_is_refused_only_between_them():
    path = Replay(ROWS, LinearTrend()).realise(1)
    assert path.at_one(1) == 1
    with pytest.raises(ValueError, match="rougher"):
        path.at_one(0.5)


@pytest.mark.parametrize(("process", "least"), [(BrownianMotion(), 15), (OrnsteinUhlenbeck(), 40)])
def test_a_replay_with_no_process_tends_to_find_the_one_that_made_it(process, least):
    # AIC sees mean reversion in about a third of random walks.
    found = [Replay(path).process for path in process.sample(range(300), n=40, seed=1)]
    assert sum(type(each) is type(process) for each in found) >= least
    assert np.mean([each.sigma for each in found]) == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("masked", ["times", "signals", "precisions"])
def test_a_masked_entry_makes_its_signal_missing(masked):
    given = {"times": [0, 1, 2], "signals": [1, 2, 3], "precisions": [4, 4, 4]}
    given[masked][1] = -999
    given[masked] = np.ma.masked_equal(given[masked], -999)
    expected = BrownianMotion().posterior(1.5, [0, 2], [1, 3], 4)
    assert BrownianMotion().posterior(1.5, **given) == expected
