"""Vector learners' beliefs, against dense conditioning and closed forms."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm, solve_continuous_lyapunov

from beliefsim.agents import BudgetAgent, Source, VectorLearner
from beliefsim.environments import (
    ARMA,
    Autoregression,
    BrownianMotion,
    Constant,
    Environment,
    Joint,
    LinearSystem,
    Matern,
    OrnsteinUhlenbeck,
    Own,
)
from beliefsim.simulator import At, Every, Poisson, Simulation


class Steady(VectorLearner):
    """Buys `scale` times fixed amounts, but none at every `rest`-th turn."""

    compiled = True
    amounts: np.ndarray
    scale: float = 1.0
    rest: int = 10**9

    def choose_precision(self, source):
        if (self.wakeups + source + self.id + 1) % self.rest == 0:
            return 0.0
        return self.scale * self.amounts[source]


def steady(sources, amounts, **fields):
    return Steady(cost=1, sources=sources, amounts=np.array(amounts, float), **fields)


def run(process, agent, until, n=1, schedule=None):
    sim = Simulation(Environment(process), seed=3)
    group = sim.add(agent, n=n, schedule=schedule, trace=True)
    return sim, group, sim.run(until)


def conditioned(covariance, trace, loadings, now, means=lambda t: 0):
    """The posterior at `now` from one agent's trace. `covariance(s, t)` is Cov(x(s), x(t))."""
    seen = [
        (row["time"], np.array(h), row[f"signal_{j}"], row[f"precision_{j}"])
        for _, row in trace.iterrows()
        for j, h in enumerate(loadings)
        if row[f"precision_{j}"] > 0
    ]
    if not seen:
        return means(now), covariance(now, now)
    among = np.array([[g @ covariance(s, t) @ h for t, h, *_ in seen] for s, g, *_ in seen])
    among += np.diag([1 / precision for *_, precision in seen])
    cross = np.column_stack([covariance(now, t) @ h for t, h, *_ in seen])
    surprises = [signal - np.sum(h * means(t)) for t, h, signal, _ in seen]
    weights = np.linalg.solve(among, cross.T).T
    return means(now) + weights @ surprises, covariance(now, now) - weights @ cross.T


def random_system(rng, d):
    drift = rng.normal(size=(d, d)) / math.sqrt(d)
    drift -= (np.linalg.eigvals(drift).real.max() + 0.3) * np.eye(d)
    shocks = rng.normal(size=(d, rng.integers(1, d + 1)))
    settled = solve_continuous_lyapunov(drift, -shocks @ shocks.T)

    def covariance(s, t):
        return expm(drift * (s - t)) @ settled if s >= t else covariance(t, s).T

    return LinearSystem(drift, shocks), covariance


@given(seed=st.integers(0, 10**6), apart=st.booleans())
def test_beliefs_are_those_of_dense_conditioning_on_random_systems_and_times(seed, apart):
    rng = np.random.default_rng(seed)
    process, covariance = random_system(rng, 3)
    loadings = rng.normal(size=(2, 3)) * (rng.random((2, 3)) < 0.8)
    agent = steady([Source(h, bias=0.3) for h in loadings], rng.lognormal(size=2), rest=3)
    schedule = Poisson(1) if apart else At(np.sort(rng.uniform(0, 4, 4)))
    _, group, results = run(process, agent, until=4, n=2, schedule=schedule)
    for number in range(2):
        trace = results.trace[results.trace.agent == number]
        mean, expected = conditioned(covariance, trace, loadings, 4.0)
        np.testing.assert_allclose(group["mean"][number], mean, atol=1e-9)
        np.testing.assert_allclose(group["covariance"][number], expected, atol=1e-9)


@pytest.mark.parametrize("schedule", [Every(1), Poisson(1)])
def test_sixty_four_dimensions(schedule):
    rng = np.random.default_rng(1)
    process, covariance = random_system(rng, 64)
    loadings = rng.normal(size=(2, 64))
    agent = steady([Source(h) for h in loadings], [1, 2])
    _, group, results = run(process, agent, until=3, n=2, schedule=schedule)
    mean, expected = conditioned(covariance, results.trace.query("agent == 1"), loadings, 3.0)
    np.testing.assert_allclose(group["mean"][1], mean, atol=1e-8)
    np.testing.assert_allclose(group["covariance"][1], expected, atol=1e-8)


@pytest.mark.parametrize("schedule", [Every(0.5), Poisson(2)])
def test_variables_with_lags_slopes_and_levels(schedule):
    parts = [
        ARMA(ar=[0.6, 0.2], ma=[0.5], level=3),
        Matern(1.5, 2) + OrnsteinUhlenbeck(1, 1),
        BrownianMotion(1, 1, drift=0.7),
    ]
    world = Joint(a=parts[0], b=parts[1], c=Own(parts[2]))
    loadings = [[1, 1, 0], [0.5, -1, 2]]
    agent = steady(
        [Source(h) for h in loadings], [2, 1], rest=4, target=[{"a": 1, "c": 2}, {"b": 1}]
    )
    _, group, results = run(world, agent, until=4.2, n=3, schedule=schedule)
    mean, expected = conditioned(
        lambda s, t: np.diag([float(part.covariance(s, t)) for part in parts]),
        results.trace.query("agent == 2"),
        loadings,
        4.2,
        lambda t: np.array([3, 0, 0.7 * t]),
    )
    np.testing.assert_allclose(group["mean"][2], mean, atol=1e-9)
    np.testing.assert_allclose(group["covariance"][2], expected, atol=1e-9)
    targets = np.array([[1, 0, 2], [0, 1, 0]])
    assert group["variance"][2] == pytest.approx(np.trace(targets @ expected @ targets.T))


@pytest.mark.parametrize("schedule", [Every(1), Poisson(1)])
def test_squared_error_is_the_believed_variance(schedule):
    transition, shocks = [[0.5, 0.3, 0], [0, 0.9, 0], [0.2, 0, -0.4]], [[1, 0], [0.5, 1], [0, 0]]
    world = Own(Autoregression(transition, shocks))
    agent = steady([Source([1, 1, 0]), Source([0, 1, -2])], [0.5, 2], rest=3)
    sim = Simulation(Environment(world), seed=1)
    group = sim.add(agent, n=4000, schedule=schedule)
    agents = sim.run(20).agents
    gaps = agents.squared_error - agents.variance
    assert abs(gaps.mean()) < 4 * gaps.std() / math.sqrt(len(group))
    assert gaps.std() / math.sqrt(len(group)) < 0.01 * agents.variance.mean()


def test_with_one_variable_and_one_source_it_is_a_learner_draw_for_draw():
    sim = Simulation(Environment(Own(OrnsteinUhlenbeck(0.5, 1) + 2)), seed=1)
    options = {"n": 300, "schedule": Poisson(1), "stream": "both"}
    sim.add(BudgetAgent(cost=1, budget=0.7), **options)
    sim.add(steady([Source([1])], [0.7]), **options)
    results = sim.run(10)
    shared = ["precision", "variance", "squared_error", "loss", "state", "mean", "tracking_error"]
    first, second = (rows[shared] for _, rows in results.timeline.groupby("group"))
    np.testing.assert_allclose(first, second, rtol=1e-10)


def test_information_is_half_the_log_ratio_of_determinants():
    world = Autoregression([[0.9, 0.1], [0, 0.5]], [[1, 0], [0.3, 1]])
    sim = Simulation(Environment(world))
    group = sim.add(steady([Source([1, 0]), Source([1, -2])], [3, 0.4]))
    before = group["covariance"][0]
    information = sim.run(0.5).summary.information.item()
    ratio = np.linalg.det(before) / np.linalg.det(group["covariance"][0])
    assert information == pytest.approx(math.log(ratio) / 2, rel=1e-12)


def test_a_unit_root_starts_from_its_covariance0():
    world = Autoregression([[1, 0], [0, 0.5]], np.eye(2), covariance0=np.diag([4, 1]))
    _, group, _ = run(world, steady([Source([0, 1])], [1]), until=10)
    assert group["covariance"][0, 0, 0] == pytest.approx(4 + 10)


def test_two_sources_that_are_the_same_add_their_precisions():
    world = Joint(a=ARMA(ar=[0.9], ma=[0.4]), b=ARMA(ar=[0.3]))
    source = Source([1, 0.7])
    _, twice, _ = run(world, steady([source, source], [1, 2]), until=5)
    _, once, _ = run(world, steady([source], [3]), until=5)
    np.testing.assert_allclose(twice["covariance"], once["covariance"], rtol=1e-12)


@pytest.mark.parametrize("schedule", [Every(0.5), Poisson(2)])
@pytest.mark.parametrize("part", [ARMA(ar=[0.9], ma=[0.4]), Constant(3), Matern(2.5, 3)])
def test_exact_signals_reveal_the_state_however_often_they_are_repeated(part, schedule):
    sources = [Source([0.3, 0.7]), Source([0.3, 0.7]), Source([1.1, -0.9]), Source([0.6, 0.1])]
    agent = steady(sources, [math.inf] * 4)
    _, _, results = run(Joint(a=part, b=part), agent, until=100, n=3, schedule=schedule)
    assert results.trace.squared_error.max() < 1e-16
    assert results.trace.variance.between(0, 1e-13).all()
    assert results.trace.information.iloc[0] == math.inf


def test_a_second_exact_signal_of_the_same_thing_says_nothing():
    world, honest = Joint(a=Constant(2), b=Constant(3)), Source([0.3, 0.7])
    _, alone, _ = run(world, steady([honest], [math.inf]), until=5)
    _, both, _ = run(world, steady([honest, Source([0.3, 0.7], bias=1)], [math.inf] * 2), until=5)
    np.testing.assert_allclose(both["mean"], alone["mean"], rtol=1e-12)


def test_variables_in_units_a_million_apart_give_the_same_beliefs():
    def beliefs(unit):
        world = Joint(a=ARMA(ar=[0.9], ma=[0.3], sigma=unit), b=Own(Matern(1.5, 2, 1 / unit)))
        sources = [Source([1 / unit, unit]), Source([0, unit]), Source([-2 / unit, unit])]
        _, group, _ = run(world, steady(sources, [1, 0.3, 50]), until=20)
        units = np.array([unit, 1 / unit])
        return group["mean"] / units, group["covariance"] / np.outer(units, units)

    for scaled, usual in zip(beliefs(1e3), beliefs(1.0), strict=True):
        np.testing.assert_allclose(scaled, usual, rtol=1e-9)


def test_a_small_noise_is_not_lost_beside_a_huge_variance():
    _, group, _ = run(Joint(a=Constant(1e7), b=Constant(1)), steady([Source([0.3, 1])], [1]), 0.5)
    # The signal is all about a, which is then as uncertain as b and the noise together.
    assert group["covariance"][0, 0, 0] == pytest.approx(2 / 0.3**2, rel=1e-9)


def test_a_bias_moves_beliefs_by_the_gain_and_agents_do_not_know_of_it():
    world = Joint(a=Constant(1), b=Constant(1))
    _, fair, _ = run(world, steady([Source([1, 1])], [1]), until=0.5)
    _, biased, _ = run(world, steady([Source([1, 1], bias=0.6)], [1]), until=0.5)
    np.testing.assert_allclose(biased["mean"] - fair["mean"], [[0.2, 0.2]])
    np.testing.assert_array_equal(biased["covariance"], fair["covariance"])
