"""Paths from `sample` and from an `Environment` are whitened by a plain Cholesky factor."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from beliefsim.environments import (
    DENSE_LIMIT,
    BrownianMotion,
    Constant,
    Environment,
    FractionalBrownianMotion,
    GaussianProcess,
    LinearTrend,
    Matern,
    OrnsteinUhlenbeck,
    Periodic,
    SquaredExponential,
)


class Formula(GaussianProcess):
    def __init__(self, formula):
        self.formula = formula

    def covariance(self, s, t):
        return self.formula(s, t)


PURE = [
    BrownianMotion(2, 0.5, drift=1, level=3),
    OrnsteinUhlenbeck(2e-6, 3e-6),
    Matern(1.5, 2, sigma0=1e9),
    Matern(2.5, 2),
    LinearTrend(0.3, 2) - 2 * Periodic(4, 1) + OrnsteinUhlenbeck(),
]
DENSE = [
    SquaredExponential(1, level=2),
    FractionalBrownianMotion(0.01),
    FractionalBrownianMotion(0.99, sigma=2),
    2 * Formula(lambda s, t: 1 / (1 + (s - t) ** 2)) + BrownianMotion(),
]
BOX = Formula(lambda s, t: 1.0 * (np.abs(s - t) < 1.5))
TIMES = np.array([3.3, 0, 7.9, 0.7, 2, 5.01])


def assert_standard(z):
    """The columns of z are independent standard normals, to five standard errors."""
    n, k = z.shape
    assert np.abs(z.mean(0)).max() < 5 / math.sqrt(n)
    assert np.abs((z.T @ z / n - np.eye(k)) / np.sqrt((1 + np.eye(k)) / n)).max() < 5
    assert abs(np.square(z).mean() - 1) < 5 * math.sqrt(2 / z.size)


def assert_follows(process, times, paths):
    root = np.linalg.cholesky(process.covariance(times[:, None], times))
    assert_standard(np.linalg.solve(root, (paths - process.mean(times)).T).T)


@pytest.mark.parametrize("process", PURE + DENSE, ids=repr)
def test_samples_at_unsorted_and_repeated_times_follow_the_process(process):
    paths = process.sample([*TIMES, TIMES[0]], n=40_000, seed=1)
    assert (paths[:, 0] == paths[:, -1]).all()
    assert_follows(process, TIMES, paths[:, :-1])
    assert (process.sample(TIMES, seed=1) == process.sample(TIMES, seed=1)).all()


@pytest.mark.parametrize("process", PURE + DENSE, ids=repr)
def test_environments_follow_their_process_over_seeds(process):
    paths = [Environment(process).realise(seed).at(TIMES) for seed in range(600)]
    assert_follows(process, TIMES, np.array(paths))


@pytest.mark.parametrize("start", [0, 0.3, 0.123, 50.05])
@pytest.mark.parametrize("hurst", [0.01, 0.7, 0.99])
def test_fractional_paths_on_any_even_grid_follow_the_process(hurst, start):
    process, times = FractionalBrownianMotion(hurst, 2, 0.1), start + 0.1 * np.arange(120)
    assert_follows(process, times, process.sample(times, n=3000, seed=2))


@pytest.mark.parametrize(
    ("process", "size", "n"),
    [
        (Matern(1, 3), 200, 3000),
        (SquaredExponential(2), DENSE_LIMIT + 1, 400),
        (SquaredExponential(9), DENSE_LIMIT + 1, 400),
    ],
    ids=repr,
)
def test_stationary_paths_on_long_grids_follow_the_process(process, size, n):
    times, some = np.linspace(-5, 15, size), np.linspace(0, size - 1, 7).astype(int)
    assert_follows(process, times[some], process.sample(times, n, seed=3)[:, some])


@pytest.mark.parametrize("hurst", [0.01, 0.99])
@pytest.mark.parametrize("jitter", [0, 0.25])
def test_fractional_steps_near_a_billion_keep_their_variance(hurst, jitter):
    times = 1e9 + np.arange(150) + jitter * (np.arange(150) % 3)
    steps = np.diff(FractionalBrownianMotion(hurst).sample(times, n=3000, seed=4))
    assert_standard((steps / np.diff(times) ** hurst)[:, -1:])


@pytest.mark.parametrize(("start", "gap"), [(0, 1e-9), (1, 1e-9), (1e9, 1e-3)])
def test_sampled_steps_are_right_on_any_time_scale(start, gap):
    times = start + gap * np.arange(5)
    steps = np.diff(OrnsteinUhlenbeck().sample(times, n=5000, seed=5))
    assert_standard(steps / np.sqrt(np.diff(times)))
    slopes = np.diff(Matern(2.5, 1).sample(times, n=5000, seed=5)) / np.diff(times)
    assert_standard(slopes[:, -1:] / math.sqrt(5 / 3))


@pytest.mark.parametrize(
    ("start", "gap", "decay"),
    [(0, 1e-13, 0), (0, 1, 0), (3, 3e-6, 0), (1e9, 1e-5, 0), (1e9, 1e5, 1e-5), (1, 1e-9, 1e9)],
)
def test_one_long_path_has_independent_normal_shocks_on_any_time_scale(start, gap, decay):
    process = OrnsteinUhlenbeck(math.sqrt(2 * decay)) if decay else BrownianMotion()
    times = start + gap * np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, 200_001))
    x, gaps = Environment(process).realise(1).at(times), np.diff(times)
    variance = -np.expm1(-2 * decay * gaps) if decay else gaps
    shocks = (x[1:] - np.exp(-decay * gaps) * x[:-1]) / np.sqrt(variance)
    assert_standard(shocks.reshape(-1, 8))
    assert stats.kstest(shocks, "norm").pvalue > 1e-4


@pytest.mark.parametrize("process", [*PURE, Matern(2.5, 1e9), Constant(0)], ids=repr)
@given(times=st.lists(st.floats(0, 1e19) | st.floats(0, 4) | st.integers(0, 9), max_size=30))
def test_the_state_at_a_time_does_not_depend_on_the_other_times(process, times):
    together, alone = (Environment(process).realise(7) for _ in range(2))
    for path in together, alone:
        path.shock(2, 1.5)
        path.shock(2.5, -1)
    assert together.at(np.array(times, float)).tolist() == [alone.at_one(t) for t in times]


@pytest.mark.parametrize("process", PURE[:4], ids=repr)
@pytest.mark.parametrize(("start", "span"), [(0, 1e-9), (0, 30), (1023.9, 0.2), (1e9, 1e-4)])
def test_threads_and_windows_leave_the_path_as_it_is(process, start, span):
    times = start + span * np.random.default_rng(1).random(30_000)
    path = Environment(process).realise(3)
    values = path.at(times, threads=3)
    assert (values[::-7] == path.at(times[::-7])).all()
    assert values[:200].tolist() == [path.at_one(t) for t in times[:200]]


def test_the_seed_and_the_name_pick_the_path():
    picks = [(1, "a"), (1, "a"), (2, "a"), (1, "b")]
    states = [Environment(BrownianMotion(), name).realise(seed).at_one(1) for seed, name in picks]
    assert states[0] == states[1]
    assert len(set(states)) == 3


def test_a_smooth_path_on_a_dense_grid_is_smooth_however_it_is_batched():
    process, times = SquaredExponential(1), np.arange(1000) / 100
    whole, stepwise = (Environment(process).realise(1) for _ in range(2))
    values = whole.at(times)
    assert values.tolist() == [stepwise.at_one(t) for t in times]
    assert (whole.at(times[::-3]) == values[::-3]).all()
    assert whole.at_one(0.505) == pytest.approx(values[50:52].mean(), abs=1e-4)
    for path in values, process.sample([*times, 3.333], seed=1)[0, :-1]:
        assert np.abs(np.diff(path, 3)).max() < 5e-5
        assert 0.3 < np.diff(path).std() * 100 < 2


@pytest.mark.parametrize(
    "process",
    [BOX, BOX + Constant(100), Formula(lambda s, t: -1.0), Formula(lambda s, t: np.exp(s - t))],
)
def test_an_impossible_covariance_is_refused(process):
    with pytest.raises(ValueError, match="not positive semi-definite"):
        process.sample(range(5))
    with pytest.raises(ValueError, match="not positive semi-definite"):
        Environment(process).realise(1).at(np.arange(5.0))


def test_rounding_errors_in_a_singular_covariance_are_not_taken_for_a_fault():
    line = Formula(lambda s, t: 1 + s * t + 1e-13 * (s == t) + 1e-9 * (s * t == 2))
    path = line.sample(range(4), seed=1)
    assert np.abs(np.diff(path, 2)).max() < 1e-4 < np.abs(np.diff(path)).min()


def test_a_covariance_that_does_not_broadcast_is_explained():
    with pytest.raises(ValueError, match="must broadcast"):
        Formula(min).sample(range(5))


def test_too_many_distinct_times_are_refused_at_once():
    process = SquaredExponential(1) + BrownianMotion()
    path = Environment(process).realise(1)
    path.check_horizon(10, DENSE_LIMIT)
    assert path.capacity == DENSE_LIMIT
    for ask in (
        lambda: path.check_horizon(10, math.inf),
        lambda: path.at(np.arange(1e5)),
        lambda: process.sample(np.arange(1e5) ** 0.5),
    ):
        with pytest.raises(ValueError, match=r"5,000 distinct.*Matern"):
            ask()


@pytest.mark.parametrize("times", [[0, -1], [np.nan], [np.inf]])
def test_times_outside_a_process_are_refused(times):
    with pytest.raises(ValueError, match="times must be finite"):
        (BrownianMotion() + Constant()).sample(times)


@pytest.mark.parametrize(
    ("process", "left"),
    [
        (BrownianMotion(sigma0=0), 1),
        (LinearTrend(), 1),
        (OrnsteinUhlenbeck.from_half_life(1), 1 / 4),
        (3 * OrnsteinUhlenbeck.from_half_life(2) + Constant(), 1 / 2),
        (BrownianMotion(2) + OrnsteinUhlenbeck(2, 2), (1 + math.exp(-1)) / 2),
        (SquaredExponential(2) + Periodic(3, 1), math.exp(-1 / 2)),
        (Formula(lambda s, t: 3 / (1 + (s - t) ** 2)), 1 / 5),
    ],
    ids=repr,
)
@pytest.mark.parametrize("time", [0, 7])
def test_a_shock_fades_as_the_processs_own_do(process, left, time):
    path, times = Environment(process).realise(1), np.array([time / 2, time, time + 2])
    before = path.at(times)
    path.shock(time, 10)
    assert path.at(times) - before == pytest.approx([0 if time else 10, 10, 10 * left])
