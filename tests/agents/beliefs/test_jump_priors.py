"""Bayesians who know that jumps happen, against Bayes's rule on a grid and over all histories."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.linalg import expm

from beliefsim.agents import BudgetAgent, ForwardLookingAgent, Learner, MyopicAgent
from beliefsim.environments import (
    ARMA,
    BrownianMotion,
    ChangePoints,
    Environment,
    Jumps,
    Matern,
    OrnsteinUhlenbeck,
    Regimes,
)
from beliefsim.simulator import At, Every, Poisson, Simulation

SIGNALS = np.array([0.3, -0.4, 0.1, 4.2, 3.6, 4.4])
CYCLE = Regimes([0, 1, 5], [[0, 2, 0], [0, 0, 0.5], [1, 0.1, 0]])
PRIORS = [
    ChangePoints(0.1, 3, level=2),
    BrownianMotion(0.3, drift=0.1) + Jumps(0.1, 3),
    OrnsteinUhlenbeck() + Jumps(0.2, 2),
    ARMA([0.6], sigma=0.5) + ChangePoints(0.2, 3),
    CYCLE + 1,
]


def beliefs(prior, signals, precision, times=None):
    """The means and the variances after each signal."""
    times = np.arange(len(signals)) if times is None else times
    sim = Simulation(Environment(prior), seed=1, record_every=None)
    group, rows = sim.add(BudgetAgent(cost=1, budget=0), schedule=At([0])), []

    def hear():
        group.receive(signals[len(rows)], precision)
        rows.append((group["mean"][0], group["variance"][0]))

    sim.on(At(times), hear)
    sim.run(until=times[-1] + 1)
    return np.transpose(rows)


def test_regimes_match_the_reference_values():
    means, variances = beliefs(Regimes([0, 4], [[0, 0.1], [0.3, 0]]), SIGNALS, 0.25)
    expected = [0.229597, 0.049288, 0.058785, 1.913839, 3.079500, 3.770519]
    np.testing.assert_allclose(means, expected, atol=1e-6)
    expected = [0.865673, 0.194722, 0.231683, 3.992576, 2.834679, 0.865263]
    np.testing.assert_allclose(variances, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("prior", "means", "variances"),
    [
        (
            ChangePoints(0.1, 3),
            [0.27, -0.062590, -0.002079, 3.548476, 3.655536, 3.915440],
            [0.9, 0.498968, 0.351338, 1.388547, 0.530646, 0.339233],
        ),
        (
            BrownianMotion(0.3) + Jumps(0.1, 3),
            [0.15, -0.066409, -0.006025, 3.518828, 3.654639, 3.972293],
            [0.5, 0.396954, 0.344784, 1.464766, 0.579041, 0.412846],
        ),
    ],
)
def test_mixtures_match_the_reference_values(prior, means, variances):
    ours = beliefs(prior, SIGNALS, 1)
    assert np.abs((ours[0] - means) / np.sqrt(variances)).max() < 0.002
    np.testing.assert_allclose(ours[1], variances, rtol=0.005)


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32), size=st.integers(2, 5), scale=st.sampled_from([1e-4, 1, 300]))
def test_regimes_are_the_forward_algorithm_at_any_times(seed, size, scale):
    rng = np.random.default_rng(seed)
    levels, rates = rng.normal(size=size), rng.exponential(size=(size, size)) * (1 - np.eye(size))
    prior, gaps, signals = (
        Regimes(levels, rates),
        scale * rng.uniform(0.1, 1, 6),
        rng.normal(size=6),
    )
    chances, expected = prior.shares, []
    for gap, signal in zip(gaps, signals, strict=True):
        chances = chances @ expm(prior.generator * gap) * np.exp(-((signal - levels) ** 2))
        chances /= chances.sum()
        expected.append((chances @ levels, chances @ (levels - chances @ levels) ** 2))
    np.testing.assert_allclose(beliefs(prior, signals, 2, gaps.cumsum()).T, expected, atol=1e-10)


@pytest.mark.parametrize("base", [OrnsteinUhlenbeck(), ARMA([0.6], sigma=0.5, step=2)], ids=repr)
@pytest.mark.parametrize("term", [ChangePoints(0.2, 3, level=1), Jumps(0.1, 3)], ids=repr)
def test_a_sum_is_bayess_rule_over_all_histories_of_jumps(base, term):
    times, prior, redraws = np.arange(6.0), base + term, isinstance(term, ChangePoints)
    chances = [np.exp(-0.2), -np.expm1(-0.2)] if redraws else stats.poisson.pmf(range(4), 0.1)
    histories = np.array(list(itertools.product(range(len(chances)), repeat=5)))
    counts = np.pad(histories.cumsum(1), ((0, 0), (1, 0)))
    shared = (np.equal if redraws else np.minimum)(counts[:, :, None], counts[:, None])
    covariance = base.covariance(times[:, None], times) + 9 * shared
    inverse, surprises = np.linalg.inv(covariance + np.eye(6)), SIGNALS - prior.mean(times)
    weights = np.take(chances, histories).prod(1) * np.sqrt(np.linalg.det(inverse))
    weights *= np.exp(-inverse @ surprises @ surprises / 2)
    # With noise of variance 1, these are the last state's moments given each history.
    means, variances = SIGNALS[-1] - inverse[:, -1] @ surprises, 1 - inverse[:, -1, -1]
    mean = np.average(means, weights=weights)
    variance = np.average(variances + (means - mean) ** 2, weights=weights)
    ours = beliefs(prior, SIGNALS, 1)[:, -1]
    assert abs(ours[0] - mean) < 0.01 * np.sqrt(variance)
    assert ours[1] == pytest.approx(variance, rel=0.01)


def on_a_grid(prior, signals, precision):
    """The means after signals at t = 0, 1, …. For jumps, the grid moves with the signals."""
    term, grid = prior.jumps[0], np.linspace(-40, 40, 1024, endpoint=False)
    density = stats.norm.pdf(grid, scale=np.sqrt(prior.covariance(0, 0)))
    fresh, width, means = density / density.sum(), grid[1] - grid[0], []
    u = 2 * np.pi * np.fft.rfftfreq(len(grid), width)
    for signal in signals:
        density = density * np.exp(-precision * (signal - grid) ** 2 / 2)
        density /= density.sum()
        means.append(density @ grid)
        if isinstance(term, ChangePoints):
            density += -np.expm1(-term.rate) * (fresh - density)
        else:
            exponent = (
                term.rate * np.expm1(-((term.size * u) ** 2) / 2) - (prior.base.sigma * u) ** 2 / 2
            )
            density = np.fft.irfft(np.fft.rfft(density) * np.exp(exponent))
            cells = round((signal - grid.mean()) / width)
            density, grid = np.roll(density, -cells), grid + cells * width
    return np.array(means)


@pytest.mark.parametrize("precision", [0.1, 1])
@pytest.mark.parametrize(
    "prior",
    [
        ChangePoints(0.1, 3),
        ChangePoints(0.01, 3),
        BrownianMotion(0.3) + Jumps(0.1, 3),
        BrownianMotion(0) + Jumps(0.005, 3),
        BrownianMotion(0.3) + Jumps(2, 1),
    ],
    ids=repr,
)
def test_over_a_long_run_a_mixture_errs_as_little_as_a_fine_grid(prior, precision):
    sim = Simulation(Environment(prior), seed=3)
    sim.add(BudgetAgent(cost=1, budget=precision), trace=True)
    trace = sim.run(until=4000).trace
    exact = on_a_grid(prior, trace.signal, precision)
    assert trace.squared_error.mean() == pytest.approx(
        np.mean((exact - trace.state) ** 2), rel=0.005
    )
    # What a mean misses the exact one by adds to its squared error, in expectation.
    assert np.mean((exact - trace["mean"]) ** 2) < 0.002 * trace.variance.mean()


@pytest.mark.parametrize("schedule", [Every(1), Poisson(0.7)], ids=repr)
@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_they_are_calibrated_and_beat_the_best_linear_filter(prior, schedule):
    sim = Simulation(Environment(prior), seed=2, record_every=500)
    for name, believed in ("exact", prior), ("linear", prior.gaussian):
        sim.add(BudgetAgent(1, 1, prior=believed), 16, name=name, stream="a", schedule=schedule)
    results = sim.run(until=20_000)
    exact = results.timeline.query("group == 'exact'")
    excess = exact.squared_error - exact.variance
    assert abs(excess.mean()) < 4 * excess.sem() < 0.06 * exact.variance.mean()
    assert results.summary.squared_error["exact"] < results.summary.squared_error["linear"]


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_with_no_signals_the_belief_is_the_prior(prior):
    sim = Simulation(Environment(prior), seed=1)
    group = sim.add(BudgetAgent(cost=1, budget=0))
    sim.run(until=3)
    for time in 3, 7.5, 1e9:
        expected = prior.mean(time), prior.covariance(time, time)
        assert np.ravel(group.forecast(time)) == pytest.approx(expected)


@pytest.mark.parametrize("prior", [*PRIORS, Jumps(0.1, 1), ChangePoints(0), CYCLE * 1e-6], ids=repr)
def test_exact_signals_give_the_state(prior):
    class Seer(Learner):
        def choose_precision(self):
            return np.inf

        def price(self, precision):
            return 0.0

    sim = Simulation(Environment(prior), seed=1)
    sim.add(Seer(cost=1), trace=True)
    trace = sim.run(until=60).trace
    np.testing.assert_allclose(trace["mean"], trace.state, rtol=1e-12, atol=1e-14)
    assert trace.variance.max() < 1e-25


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_a_wild_signal_is_taken_for_a_jump(prior):
    means, variances = beliefs(prior, [0, 0, 1e6, np.nan], 100)
    assert means[2] == pytest.approx(6 if isinstance(prior, Regimes) else 1e6, rel=0.01)
    assert np.isfinite([means, variances]).all()


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_neighbours_recording_and_compiling_change_nothing(prior):
    class Plain(MyopicAgent):
        compiled = False

    def run(kind, n, record_every):
        sim = Simulation(Environment(prior), seed=1, record_every=record_every)
        group = sim.add(kind(cost=np.linspace(0.1, 2, 300)[:n]), n, name="a", schedule=Poisson(1))
        sim.run(until=20)
        return np.array([group["mean"][:3], group["variance"][:3]])

    assert (run(MyopicAgent, 300, 0.3) == run(MyopicAgent, 3, None)).all()
    np.testing.assert_allclose(run(Plain, 3, 1), run(MyopicAgent, 3, 1), atol=1e-9)


@pytest.mark.parametrize("prior", [PRIORS[0], PRIORS[2], PRIORS[4]], ids=repr)
def test_a_planner_keeps_the_target_that_it_would_have_under_the_gaussian_twin(prior):
    sim = Simulation(Environment(prior), seed=1)
    groups = [sim.add(ForwardLookingAgent(0.5, 0.9, prior=p)) for p in (prior, prior.gaussian)]
    sim.run(until=1)
    assert groups[0]["target"] == groups[1]["target"] < np.sqrt(0.5)


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        (MyopicAgent(1, prior=ChangePoints(1), memory=3), "memory"),
        (MyopicAgent(1, prior=Matern(2.5, 1) + Jumps(1, 1)), "one-dimensional"),
        (MyopicAgent(1, prior=ChangePoints(1) + Jumps(1, 1)), "one term that jumps"),
        (MyopicAgent(1, prior=CYCLE + BrownianMotion()), "Regimes alone"),
    ],
)
def test_priors_that_cannot_be_held_are_refused_by_name(agent, words):
    with pytest.raises(ValueError, match=rf"{words}.*\.gaussian"):
        Simulation(Environment(BrownianMotion())).add(agent)
