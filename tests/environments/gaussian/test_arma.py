import numpy as np
import pytest
from scipy.signal import lfilter
from statsmodels.tsa.arima_process import ArmaProcess

from beliefsim.environments import ARMA, BrownianMotion, Environment

ORDERS = [((), ()), ([0.9], ()), ((), [0.5, -2]), ([1.5, -0.9, 0.1], ()), ([0.5, 0.2], [0.4, 0.3])]


@pytest.mark.parametrize(("ar", "ma"), ORDERS)
def test_covariances_and_responses_are_statsmodels(ar, ma):
    process, peer = ARMA(ar, ma, sigma=2, step=0.1), ArmaProcess.from_coeffs(ar, ma)
    times = 0.7 + 0.1 * np.arange(12)
    np.testing.assert_allclose(process.covariance(0.75, times), 4 * peer.acovf(12), atol=1e-11)
    np.testing.assert_allclose(process.impulse_response(0.7, times), peer.arma2ma(12), atol=1e-12)


@pytest.mark.parametrize("start", [0, 2**40 - 5000])
def test_one_long_path_has_independent_shocks_of_the_right_size(start):
    process = ARMA([1.5, -0.9, 0.1], sigma=2, level=7)
    times = start + np.arange(40_003.0)
    for values in Environment(process).realise(1).at(times), process.sample(times, seed=1)[0]:
        shocks = np.convolve(values - 7, [1, -1.5, 0.9, -0.1], "valid").reshape(-1, 8) / 2
        assert np.abs(shocks.T @ shocks / 5000 - np.eye(8)).max() < 5 * np.sqrt(2 / 5000)


@pytest.mark.parametrize("roots", [[0.99] * 4, [0.9] * 6, [0.999] * 2], ids=str)
def test_clustered_roots_near_one_are_not_lost_to_rounding(roots):
    polynomial = np.poly(roots)
    process, responses = 2 * ARMA(-polynomial[1:]), lfilter([2], polynomial, np.eye(1, 40_000)[0])
    for lag in 0, 77:
        expected = responses[lag:] @ responses[: len(responses) - lag]
        assert process.covariance(0, lag) == pytest.approx(expected, rel=1e-6)
    Q = process.state_space.transition(0, 77)[1]
    assert Q[0, 0] == pytest.approx(responses[:77] @ responses[:77], rel=1e-6)
    values = Environment(process).realise(1).at(1e6 + np.arange(20_000))
    shocks = np.convolve(values, polynomial, "valid") / 2
    assert shocks.std() == pytest.approx(1, abs=0.025)
    assert np.abs(shocks).max() < 6


def test_it_keeps_still_between_steps():
    process, times = ARMA([0.5], [0.3], step=0.1), np.array([0.2, 0.29, 0.3, 0.39])
    for a, b, c, d in Environment(process).realise(1).at(times), process.sample(times, seed=1)[0]:
        assert a == b != c == d


def test_its_coordinates_are_its_lags_and_past_shocks():
    path, times = Environment(ARMA([0.5, 0.2], [0.4], level=1)).realise(2), np.arange(70.0)
    path.shock(3.5, 2)
    x = path.coordinates(times + 0.75)
    np.testing.assert_allclose(x[:, 0] + 1, path.at(times + 0.75))
    np.testing.assert_allclose(x[1:, 1], x[:-1, 0], atol=1e-12)
    np.testing.assert_allclose(x[1:, 0], x[:-1] @ [0.5, 0.2, 0.4] + x[1:, 2], atol=1e-12)


def test_exact_signals_give_the_textbook_forecast():
    mean, variance = ARMA([0.5, 0.2]).posterior([2.5, 3, 4], [0, 1, 2, 2.7], [5, 1, 2, 2], np.inf)
    np.testing.assert_allclose([mean, variance], [[2, 1.2, 1], [0, 1, 1.25]], atol=1e-12)


def test_a_shock_to_a_sum_is_shared_by_the_variance_of_the_terms_shocks():
    process = ARMA([0.5], sigma=3**0.5) + BrownianMotion()
    path = Environment(process).realise(1)
    before = path.at_one(2)
    path.shock(1, 4)
    assert path.at_one(2) - before == pytest.approx(2.5) == 4 * process.impulse_response(1, 2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"ar": [1]}, "ARMA.ar must be stationary"),
        ({"ar": [2, -1]}, "unit root"),
        ({"ar": [3, -3, 1]}, "unit root"),
        ({"ar": [0.7, 0.3]}, "unit root"),
        ({"ar": -np.poly([0.9] * 9)[1:]}, "to rounding"),
        ({"ma": [np.nan]}, "ARMA.ma"),
        ({"ar": [[0.1], [0.2]]}, "flat list"),
        ({"step": 0}, "ARMA.step"),
        ({"sigma": -1}, "ARMA.sigma"),
    ],
)
def test_bad_parameters_are_refused_by_name(arguments, words):
    with pytest.raises(ValueError, match=words):
        ARMA(**arguments)
