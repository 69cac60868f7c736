"""States of several variables, against SciPy's matrix functions and their own recursions."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm, solve_continuous_lyapunov, solve_discrete_lyapunov

from beliefsim.environments import (
    ARMA,
    Autoregression,
    BrownianMotion,
    Environment,
    Joint,
    Jumps,
    LinearSystem,
    LinearTrend,
    Matern,
    OrnsteinUhlenbeck,
    Periodic,
    SquaredExponential,
)
from beliefsim.environments.vector.joint import Own
from beliefsim.simulator import Simulation

F, L = np.array([[-0.2, 1], [-2, -0.5]]), np.array([[0], [1.0]])
M = np.array([[0.5, 0.4], [-0.3, 0.8]])
UNITS = np.diag([1e-3, 1e3])
WORLD = Joint(
    a=ARMA([0.5], [0.3], level=2),
    b=Matern(2.5, 2) + Periodic(3, 2),
    c=LinearTrend(drift=1) + BrownianMotion(),
)
PROCESSES = [
    LinearSystem(F, L),
    LinearSystem(UNITS @ F @ np.linalg.inv(UNITS), UNITS @ L),
    LinearSystem([[0, 1], [0, 0]], L, covariance0=np.eye(2)),
    LinearSystem(-1, 2),
    LinearSystem(0.1, 2, covariance0=1),
    Autoregression(M, L),
    Autoregression([[1, 0], [0.5, 1.05]], np.eye(2), covariance0=np.eye(2), step=0.5),
    WORLD,
]
TIMES = np.array([3.3, 0, 7.9, 5.01])


def assert_standard(z):
    """The columns of z are independent standard normals, to five standard errors."""
    n, k = z.shape
    assert np.abs(z.mean(0)).max() < 5 / np.sqrt(n)
    assert np.abs((z.T @ z / n - np.eye(k)) / np.sqrt((1 + np.eye(k)) / n)).max() < 5


def whitened(rows, covariance):
    return np.linalg.solve(np.linalg.cholesky(covariance), rows.T).T


def test_covariances_are_scipys():
    P, S = solve_continuous_lyapunov(F, -L @ L.T), solve_discrete_lyapunov(M, L @ L.T)
    np.testing.assert_allclose(LinearSystem(F, L).covariance(3, 1), expm(2 * F) @ P)
    np.testing.assert_allclose(Autoregression(M, L).covariance(1.9, 3), S @ (M @ M).T)
    np.testing.assert_allclose(PROCESSES[1].covariance(3, 1), UNITS @ expm(2 * F) @ P @ UNITS)
    variances = [process.covariance(1, 3) for process in WORLD.processes.values()]
    np.testing.assert_allclose(WORLD.covariance(1, 3), np.diag(variances))


@pytest.mark.parametrize("process", PROCESSES, ids=range(len(PROCESSES)))
def test_samples_and_environments_follow_the_process(process):
    size = len(TIMES) * len(process.names)
    covariance = process.covariance(TIMES[:, None], TIMES).swapaxes(1, 2).reshape(size, size)
    realised = np.array([Environment(process).realise(seed).at(TIMES) for seed in range(400)])
    for paths in realised, process.sample(TIMES, n=20_000, seed=1):
        assert paths.shape[1:] == (len(TIMES), len(process.names))
        assert_standard(whitened((paths - process.mean(TIMES)).reshape(-1, size), covariance))


@pytest.mark.parametrize(("start", "gap"), [(0, 1e-3), (0, 0.7), (1e9, 1e-2)])
def test_one_long_path_has_independent_shocks_on_any_time_scale(start, gap):
    process = LinearSystem(F, [[1, 0], [1, 2]])
    times = start + gap * np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, 20_001))
    x = Environment(process).realise(1).at(times)
    A, Q = process.variables.space.transition(times[:-1], times[1:])
    shocks = np.linalg.solve(np.linalg.cholesky(Q), x[1:, :, None] - A @ x[:-1, :, None])
    assert_standard(shocks.reshape(-1, 8))


def test_64_variables_driven_by_one_shock_follow_their_recursion():
    rng = np.random.default_rng(0)
    A, shock = rng.normal(size=(64, 64)) / 10, rng.normal(size=(64, 1))
    process, times = Autoregression(A, shock), 1e6 + np.arange(2001.0)
    for x in Environment(process).realise(1).at(times), process.sample(times, seed=1)[0]:
        moves = x[1:] - x[:-1] @ A.T
        draws = moves[:, :1] / shock[0]
        np.testing.assert_allclose(moves, draws * shock.T, atol=1e-9)
        assert_standard(draws.reshape(-1, 2))


def test_64_continuous_variables_driven_by_one_shock_have_their_variances():
    rng = np.random.default_rng(0)
    drift, shock = rng.normal(size=(64, 64)) / 16 - np.eye(64), rng.normal(size=(64, 1))
    process, times = LinearSystem(drift, shock), 32.0 * np.arange(1500)
    variances, directions = np.linalg.eigh(solve_continuous_lyapunov(drift, -shock @ shock.T))
    for x in Environment(process).realise(1).at(times), process.sample(times, seed=1)[0]:
        assert_standard(x @ directions[:, -10:] / np.sqrt(variances[-10:]))


@pytest.mark.parametrize("process", PROCESSES, ids=range(len(PROCESSES)))
@settings(max_examples=15)
@given(times=st.lists(st.floats(0, 3000) | st.floats(0, 4) | st.integers(0, 9), max_size=12))
def test_the_state_at_a_time_does_not_depend_on_the_other_times(process, times):
    together, alone = (Environment(process).realise(7) for _ in range(2))
    for path in together, alone:
        path.shock(2, np.ones(path.width))
    assert together.at(np.array(times, float)).tolist() == [alone.at_one(t).tolist() for t in times]


@pytest.mark.parametrize("process", [PROCESSES[0], PROCESSES[5]], ids=["continuous", "discrete"])
def test_threads_and_far_times_leave_the_path_as_it_is(process):
    times = 1000 + 50 * np.random.default_rng(1).random(30_000)
    path = Environment(process).realise(3)
    values = path.at(times, threads=3)
    assert (path.at(np.append(times[::-97], 1e19))[:-1] == values[::-97]).all()


def test_a_joints_coordinates_give_its_variables_and_follow_their_system():
    variables, times = WORLD.variables, np.array([2.5, 4])
    paths = [Environment(WORLD).realise(seed) for seed in range(500)]
    x = np.array([path.coordinates(times) for path in paths])
    A, Q = variables.space.transition(*times)
    moves, random = x[:, 1] - x[:, 0] @ A.T, [0, 2, 3, 4, variables.space.dimension - 2]
    np.testing.assert_allclose(moves[:, Q.diagonal() == 0], 0, atol=1e-9)
    assert_standard(whitened(moves[:, random], Q[np.ix_(random, random)]))
    paths[0].shock(3, {"a": 1, "b": 2, "c": 3})
    implied = variables.means(times) + paths[0].coordinates(times) @ variables.loadings.T
    np.testing.assert_allclose(paths[0].at(times), implied)


def test_a_variables_path_does_not_depend_on_the_others():
    process = OrnsteinUhlenbeck()
    alone, among = (
        Environment(joint).realise(1).at(TIMES)
        for joint in (Joint(a=process), Joint(b=process, a=process))
    )
    assert (alone[:, 0] == among[:, 1]).all()
    assert (among[:, 0] != among[:, 1]).all()


@pytest.mark.parametrize("size", [{"y": 2}, [0, 2]])
@pytest.mark.parametrize(
    ("process", "A"),
    [
        (LinearSystem(F, L, names=["x", "y"]), expm(2 * F)),
        (Autoregression(M, L, names=["x", "y"]), M @ M),
        (Joint(x=BrownianMotion(), y=ARMA([0.5])), np.diag([1, 0.25])),
    ],
)
def test_a_shock_is_carried_by_the_system(process, A, size):
    path, times = Environment(process).realise(1), np.array([0.9, 1, 3])
    before = path.at(times)
    path.shock(1, size)
    np.testing.assert_allclose(path.at(times) - before, [[0, 0], [0, 2], A @ [0, 2]], atol=1e-12)


def test_a_simulation_reads_and_shocks_variables_on_the_last_axis():
    sim = Simulation(Environment(WORLD), seed=1)
    before = sim.state()
    sim.shock({"c": 2})
    assert sim.state() - before == pytest.approx([0, 0, 2])
    assert sim.state([[0, 1]]).shape == (1, 2, 3)


def test_own_variables_have_no_shared_path():
    world = Joint(demand=ARMA([0.9]), own=Own(ARMA([0.4, 0.1])))
    assert world.variables.own.tolist() == [False, True, True]
    path = Environment(world).realise(1)
    before = path.at_one(1)
    assert np.isnan(before).tolist() == [False, True]
    assert not path.coordinates(TIMES)[:, 1:].any()
    with pytest.raises(ValueError, match="Each agent has its own 'own'"):
        path.shock(0, {"demand": 1, "own": 1})
    assert path.at_one(1)[0] == before[0]
    assert np.isnan(Environment(Own(BrownianMotion())).realise(1).at_one(1))


@pytest.mark.parametrize("process", PROCESSES[:-1], ids=range(len(PROCESSES) - 1))
def test_systems_are_values(process):
    assert process.variables is not None
    assert pickle.loads(pickle.dumps(process)) == process == eval(repr(process))
    assert len({process, eval(repr(process)), WORLD}) == 2


def shock(process, size):
    Environment(process).realise(1).shock(0, size)


EXPLOSIVE = Autoregression(2 * np.eye(2), np.eye(2), covariance0=np.eye(2))


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: Autoregression([[1, 0]], L), ValueError, "Autoregression.transition must be a sq"),
        (lambda: LinearSystem(F, np.eye(3)), ValueError, "LinearSystem.shocks must have 2 rows"),
        (lambda: LinearSystem(F, [1, 2]), ValueError, "np.diag"),
        (lambda: LinearSystem(F, L, covariance0=1), ValueError, "covariance0 must have the shape"),
        (lambda: LinearSystem(F, L, covariance0=[[1, 2], [2, 1]]), ValueError, "semi-definite"),
        (lambda: LinearSystem(F, L, covariance0=[[1, 0], [1, 1]]), ValueError, "symmetric"),
        (lambda: LinearSystem(F * np.nan, L), ValueError, "LinearSystem.drift must be finite"),
        (lambda: LinearSystem(-F, L), ValueError, "explosive.*covariance0"),
        (lambda: LinearSystem([[-1, 1], [1, -1]], L), ValueError, "unit root.*covariance0"),
        (lambda: Autoregression(np.eye(2), L), ValueError, "unit root.*covariance0"),
        (lambda: Autoregression(M, L, step=0), ValueError, "Autoregression.step"),
        (lambda: Autoregression(M, L, names=["a", "a"]), ValueError, "2 different names"),
        (lambda: Autoregression(M, L, names="ab"), TypeError, "list of texts"),
        (lambda: Joint(), ValueError, "needs a variable"),
        (lambda: Joint(a=SquaredExponential(1)), ValueError, "'a' must be Gaussian, with a state"),
        (lambda: Joint(a=BrownianMotion), TypeError, "not its class"),
        (lambda: Joint(a=WORLD), TypeError, "'a' must be one number"),
        (lambda: Own(Jumps(1, 1)), ValueError, "Own's process"),
        (lambda: shock(WORLD, {"d": 1}), ValueError, "no variable 'd'.*a, b, c"),
        (lambda: shock(WORLD, 1), ValueError, "each of the 3 variables"),
        (lambda: EXPLOSIVE.sample([-1]), ValueError, "not negative"),
        (lambda: EXPLOSIVE.sample([5000]), ValueError, "explosive"),
        (lambda: EXPLOSIVE.sample([0, 600]), ValueError, "explosive"),
        (lambda: Environment(EXPLOSIVE).realise(1).at_one(5000), ValueError, "explosive"),
    ],
)
def test_bad_input_is_refused_by_name(build, error, words):
    with pytest.raises(error, match=words):
        build()
