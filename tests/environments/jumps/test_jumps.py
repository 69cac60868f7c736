"""Jump processes, against the closed forms of their laws."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.linalg import expm, null_space

from beliefsim.environments import (
    BrownianMotion,
    ChangePoints,
    Environment,
    Jumps,
    Matern,
    OrnsteinUhlenbeck,
    Regimes,
    SquaredExponential,
)

CYCLE = Regimes([0, 1, 5], [[0, 2, 0], [0, 0, 0.5], [1, 0.1, 0]])
PROCESSES = [
    ChangePoints(0.4, 3, level=1),
    Jumps(0.7, 2),
    Regimes([0, 4], [[0, 0.1], [0.3, 0]]),
    CYCLE,
    OrnsteinUhlenbeck() + Jumps(0.5, 1) - 2 * ChangePoints(1) + 3,
]
TIMES = np.array([3.3, 0, 7.9, 0.7, 2])


def both_paths(process, times):
    return Environment(process).realise(1).at(times), process.sample(times, seed=1)[0]


def assert_mean_is(values, expected):
    """To five standard errors, along the first axis."""
    errors = np.abs(values.mean(0) - expected)
    assert (errors <= 5 * values.std(0) / np.sqrt(len(values)) + 1e-12).all()


@pytest.mark.parametrize("process", PROCESSES, ids=repr)
def test_paths_have_the_mean_and_covariance_of_the_gaussian_twin(process):
    realised = np.array([Environment(process).realise(seed).at(TIMES) for seed in range(700)])
    for paths in realised, process.sample(TIMES, n=40_000, seed=1):
        centred = paths - process.gaussian.mean(TIMES)
        assert_mean_is(centred, 0)
        products = centred[:, :, None] * centred[:, None]
        assert_mean_is(products, process.gaussian.covariance(TIMES[:, None], TIMES))


@pytest.mark.parametrize("start", [0, 1e12])
def test_change_points_come_at_poisson_times_and_draw_normal_values(start):
    times = start + np.arange(200_000) / 16
    for values in both_paths(ChangePoints(0.8, sigma0=3, level=1), times):
        changes = np.flatnonzero(np.diff(values))
        waits = np.diff(changes)
        assert_mean_is(waits[:, None] > [1, 5, 20, 60], np.exp(-np.array([1, 5, 20, 60]) / 20))
        assert abs(np.corrcoef(waits[1:], waits[:-1])[0, 1]) < 5 / np.sqrt(len(waits))
        assert stats.kstest(values[changes], stats.norm(1, 3).cdf).pvalue > 1e-4


@pytest.mark.parametrize(("start", "gap"), [(0, 1), (1e12, 1), (0, 1e6)])
def test_jumps_have_the_characteristic_function_of_a_compound_poisson_process(start, gap):
    for values in both_paths(Jumps(0.7, 2), start + gap * np.arange(50_000)):
        u, steps = np.array([0.2, 0.5, 3]) / np.sqrt(gap), np.diff(values)
        assert_mean_is(np.cos(steps[:, None] * u), np.exp(0.7 * gap * np.expm1(-2 * u**2)))
        assert_mean_is(steps == 0, np.exp(-0.7 * gap))


@pytest.mark.parametrize(("start", "gap"), [(0, 0.25), (1e12, 0.25), (0, 3)])
def test_regimes_switch_as_the_generators_exponential_says(start, gap):
    for values in both_paths(CYCLE, start + gap * np.arange(60_000)):
        for level, chances in zip(CYCLE.levels, expm(CYCLE.generator * gap), strict=True):
            assert_mean_is(values[1:][values[:-1] == level, None] == CYCLE.levels, chances)


@settings(max_examples=20)
@given(seed=st.integers(0, 2**32), size=st.integers(2, 6))
def test_the_covariance_of_regimes_is_a_sum_of_exponentials(seed, size):
    rng = np.random.default_rng(seed)
    levels, rates = rng.normal(size=size), rng.exponential(size=(size, size)) * (1 - np.eye(size))
    G = rates - np.diag(rates.sum(1))
    shares = null_space(G.T)[:, 0] / null_space(G.T).sum()
    process = Regimes(levels, rates)
    assert process == Regimes(levels, G)
    np.testing.assert_allclose(process.shares, shares)
    for gap in 0, 0.3, 2:
        expected = (shares * levels) @ expm(G * gap) @ levels - (shares @ levels) ** 2
        assert process.gaussian.covariance(1, 1 + gap) == pytest.approx(expected, abs=1e-10)


def test_processes_that_never_jump_keep_still():
    absorbed = Regimes([1, 2], [[0, 1], [0, 0]])
    for process in absorbed, Regimes([2], [[0]]), ChangePoints(0, 0, 2), Jumps(0, 1) + 2:
        for values in both_paths(process, TIMES):
            assert (values == 2).all()
        assert process.gaussian.covariance(1, 2) == 0


@pytest.mark.parametrize("process", PROCESSES, ids=repr)
@settings(max_examples=30)
@given(times=st.lists(st.floats(0, 1e17) | st.floats(0, 9) | st.integers(0, 9), max_size=20))
def test_the_state_at_a_time_does_not_depend_on_the_other_times(process, times):
    together, alone = (Environment(process).realise(7) for _ in range(2))
    for path in together, alone:
        path.shock(2, 1.5)
        path.shock(2.5, -1)
    assert together.at(np.array(times, float)).tolist() == [alone.at_one(t) for t in times]


@pytest.mark.parametrize("process", PROCESSES[:4], ids=repr)
@pytest.mark.parametrize("seed", range(5))
def test_a_shock_lasts_until_the_state_is_replaced(process, seed):
    path, times = Environment(process).realise(seed), np.arange(40_000) / 1000
    before, expected = path.at(times), np.zeros(len(times))
    spells = np.cumsum(np.diff(before, prepend=before[0]) != 0) * (not isinstance(process, Jumps))
    for index, size in (3000, 10), (3100, 1), (9000, -4), (2900, 2):
        path.shock(times[index], size)
        expected[index:] += size * (spells[index:] == spells[index])
    np.testing.assert_allclose(path.at(times) - before, expected, atol=1e-12)


def test_a_shock_to_a_sum_is_shared_by_the_variance_of_the_terms_shocks():
    path = Environment(OrnsteinUhlenbeck() + Jumps(3, 1)).realise(1)
    before = path.at(np.array([1.0, 3]))
    path.shock(1, 4)
    assert path.at(np.array([1.0, 3])) - before == pytest.approx([4, 3 + np.exp(-1)])


def test_adding_jumps_leaves_the_gaussian_path_as_it_was():
    for base in Matern(1.5, 1), SquaredExponential(1):
        whole, *parts = (Environment(p).realise(1) for p in (base + Jumps(1, 1), base, Jumps(1, 1)))
        np.testing.assert_allclose(whole.at(TIMES), sum(part.at(TIMES) for part in parts))
        assert whole.capacity == parts[0].capacity


@pytest.mark.parametrize("process", PROCESSES[:4], ids=repr)
def test_processes_are_values_with_arithmetic(process):
    assert pickle.loads(pickle.dumps(process)) == process == eval(repr(process))
    assert BrownianMotion() + process == process + BrownianMotion()
    changed = 1 - np.float64(4) * process / 2
    assert changed.mean(3) == pytest.approx(1 - 2 * process.mean(3))
    assert changed.covariance(2, 3) == pytest.approx(4 * process.covariance(2, 3))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: ChangePoints(-1), "ChangePoints.rate"),
        (lambda: Jumps(-0.1, 1), "Jumps.rate"),
        (lambda: Jumps(1, np.nan), "Jumps.size"),
        (lambda: Regimes([0, 1], [[0, -1], [1, 0]]), r"Regimes.rates must not be negative"),
        (lambda: Regimes([0, 1], [[0.9, 0.1], [0.3, 0.7]]), "not chances"),
        (lambda: Regimes([0, 1], [0.1, 0.3]), "a row and a column for each of the 2"),
        (lambda: Regimes([0, 1], [[0, 0], [0, 0]]), "no long-run shares"),
        (lambda: Regimes([], []), "Regimes.levels"),
        (lambda: Jumps(1, 1).sample([-1]), "not negative"),
        (lambda: Jumps(1e30, 1).sample([1]), "lower rate"),
        (lambda: Environment(ChangePoints(1e30)).realise(1).at_one(1), "lower rate"),
    ],
)
def test_bad_input_is_refused_by_name(build, words):
    with pytest.raises(ValueError, match=words):
        build()
