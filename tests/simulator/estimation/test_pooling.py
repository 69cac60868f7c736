import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq, minimize
from scipy.special import expit, logit, logsumexp

from beliefsim.agents import MyopicAgent
from beliefsim.agents.ddm import DDM
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import FitWarning, Population, Simulation, maximum_likelihood

pytestmark = pytest.mark.filterwarnings("error")

# So wide that the logit is linear, and the model is the textbook's random effect.
WIDE = {"mean": (-1000, 1000), "sd": (0.1, 10)}


def normal(rows, mean, sd):
    return -(((rows.y.to_numpy() - mean) / sd) ** 2) / 2 - math.log(sd * math.sqrt(2 * math.pi))


def panel(spread, m=20, n=6):
    rng = np.random.default_rng(1)
    y = 3 + spread * rng.normal(size=(m, 1)) + 2 * rng.normal(size=(m, n))
    names = np.repeat([f"s{k:02}" for k in range(m)], n)
    return y, pd.DataFrame({"who": names, "y": y.ravel()}).sample(frac=1, random_state=1)


def test_normal_data_get_the_closed_forms():
    y, data = panel(1.5)
    (m, n), means = y.shape, y.mean(axis=1)
    within, between = y.var(axis=1, ddof=1).mean(), means.var()
    found = maximum_likelihood(normal, data, WIDE, by="who", shared=["sd"])

    assert found.parameters == pytest.approx({"mean": y.mean(), "sd": within**0.5}, rel=1e-3)
    errors = {"mean": (between / m) ** 0.5, "sd": (within / (2 * m * (n - 1))) ** 0.5}
    assert found.standard_errors == pytest.approx(errors, rel=0.02)
    deviance = m * (n * math.log(2 * math.pi * math.e * within) + math.log(n * between / within))
    assert found.aic == pytest.approx(deviance + 6, abs=0.02)
    spread = (between - within / n) ** 0.5
    quantiles = found.population("mean").ppf([0.1, 0.9])
    assert quantiles == pytest.approx(stats.norm(y.mean(), spread).ppf([0.1, 0.9]), abs=0.01)
    assert found.subjects.index.tolist() == sorted(set(data.who))
    shrunk = y.mean() + (means - y.mean()) * spread**2 / between
    np.testing.assert_allclose(found.subjects["mean"], shrunk, atol=0.01)

    fall = stats.chi2.ppf(0.95, 1) / (m * (n - 1))
    ratios = [brentq(lambda r: 2 * math.log(r) + r**-2 - 1 - fall, 1, end) for end in (0.1, 9)]
    student = stats.t.interval(0.95, m - 1, y.mean(), stats.sem(means))
    expected = [student, np.multiply(within**0.5, ratios)]
    np.testing.assert_allclose(found.intervals(), expected, rtol=3e-3)


@pytest.mark.parametrize("shared", [["sd"], ["mean", "sd"]])
def test_subjects_who_are_alike_are_pooled_whole(shared):
    y, data = panel(0)
    data["y"] -= 0.5 * (data.groupby("who").y.transform("mean") - y.mean())
    found = maximum_likelihood(normal, data, WIDE, by="who", shared=shared)
    whole = maximum_likelihood(normal, data, WIDE)
    assert found.parameters == pytest.approx(whole.parameters, rel=1e-3)
    assert found.log_likelihood == pytest.approx(whole.log_likelihood, abs=1e-3)
    assert found.population("mean").rvs(3) == pytest.approx([y.mean()] * 3, rel=1e-3)


def test_a_few_coin_flips_each_agree_with_fine_quadrature():
    """Laplace's method is known to be biased here."""
    rng = np.random.default_rng(2)
    heads = rng.random((60, 4)) < expit(rng.normal(0.5, 1.5, (60, 1)))
    data = pd.DataFrame({"who": np.arange(60).repeat(4), "head_": heads.ravel()})
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)

    def loss(x):
        z, k = x[0] + x[1] * nodes, heads.sum(axis=1, keepdims=True)
        logs = k * z - 4 * np.logaddexp(0, z)
        return -logsumexp(logs, b=weights / weights.sum(), axis=1).sum()

    peer = minimize(loss, [0, 1])
    found = maximum_likelihood(
        lambda rows, p: np.log(np.where(rows.head_, p, 1 - p)), data, {"p": (0, 1)}, by="who"
    )
    errors = np.sqrt(np.diag(peer.hess_inv))
    assert (abs([logit(found.parameters["p"]), found.spreads["p"]] - peer.x) < 0.1 * errors).all()
    assert found.log_likelihood == pytest.approx(-peer.fun, abs=0.05 * 60**0.5)


def choices(rows, boundary, drift, delay):
    return DDM(boundary, drift=drift, delay=delay).logpdf(
        rows.rt.to_numpy(), rows.choice.to_numpy()
    )


def test_three_trials_or_one_kind_of_choice_do_not_stop_a_fit():
    rng = np.random.default_rng(3)
    boundaries, parts = rng.uniform(0.7, 1.5, 10), []
    for k, boundary in enumerate(boundaries):
        model = DDM(boundary, drift=rng.normal(0.8, 0.3), delay=rng.normal(0.3, 0.04))
        parts.append(model.sample(150, seed=k).assign(who=k))
    parts[0], parts[1] = parts[0][:3], parts[1].query("choice == 1")
    bounds = {"boundary": (0.3, 3), "drift": (-4, 4), "delay": (0, 1)}
    found = maximum_likelihood(choices, pd.concat(parts), bounds, by="who")
    for name, value in {"boundary": np.median(boundaries), "drift": 0.8, "delay": 0.3}.items():
        assert found.parameters[name] == pytest.approx(value, abs=3 * found.standard_errors[name])
    np.testing.assert_allclose(found.subjects.boundary[2:], boundaries[2:], rtol=0.2)


@pytest.mark.parametrize("shared", [["sd"], ["mean", "sd"]])
def test_a_pooled_estimate_on_a_bound_says_so(shared):
    with pytest.warns(FitWarning, match="mean ended on its upper bound"):
        found = maximum_likelihood(
            normal, panel(0)[1], WIDE | {"mean": (-5, 0)}, by="who", shared=shared
        )
    low, high = found.intervals().loc["mean"]
    assert -0.5 < low < high == 0


def test_a_shared_delay_leaves_room_for_everyones_fastest_trial():
    delays = [0.5, 0.2, 0.5, 0.3, 0.5, 0.5, 0.5, 0.5]
    parts = [
        DDM(1, drift=1, delay=d).sample(40, seed=k).assign(who=k) for k, d in enumerate(delays)
    ]
    trials, bounds = pd.concat(parts), {"boundary": (0.3, 3), "drift": (-4, 4), "delay": (0, 1)}
    found = maximum_likelihood(choices, trials, bounds, by="who", shared=["delay", "drift"])
    assert 0.1 < found.parameters["delay"] < trials.rt.min()
    with pytest.raises(ValueError, match="rt must be"):
        maximum_likelihood(choices, pd.concat([trials, parts[1].assign(rt=-1)]), bounds, by="who")


def test_a_tiny_shared_scale_is_found_within_wide_bounds():
    y, data = panel(500, m=8, n=30)
    bounds = {"mean": (-20, 20), "sd": (0, 10)}
    found = maximum_likelihood(normal, data.assign(y=data.y / 200), bounds, by="who", shared="sd")
    within = y.var(axis=1, ddof=1).mean() ** 0.5 / 200
    assert found.parameters["sd"] == pytest.approx(within, rel=0.005)


@pytest.mark.parametrize("seed", [3, 4, 5])
def test_rounds_do_not_swing_where_a_likelihood_is_level_on_one_side(seed):
    rng = np.random.default_rng(seed)
    rates, errors = 0.25 * np.exp(rng.normal(0, 0.5, 39)), rng.uniform(0.2, 0.7, 39)
    seen = rates + rates**3 + errors * rng.normal(size=39)
    calls = []

    def log_density(rows, rate):
        calls.append(rate)
        return -(((seen[rows.index] - rate - rate**3) / errors[rows.index]) ** 2) / 2

    def exact(population):
        rate = population.ppf((np.arange(2000)[:, None] + 0.5) / 2000)
        return np.log(np.exp(-(((seen - rate - rate**3) / errors) ** 2) / 2).mean(axis=0)).sum()

    data, bounds = pd.DataFrame({"who": range(39)}), {"rate": (0, 2.5)}
    found = maximum_likelihood(log_density, data, bounds, by="who", start={"rate": 0.5}, workers=1)
    best = minimize(
        lambda x: -exact(Population(*x, 0, 2.5)), [0.3, 0.5], bounds=[(0.01, 2), (0.01, 3)]
    )
    assert exact(found.population("rate")) > -best.fun - 0.2
    assert len(calls) < 39 * 200


def test_workers_change_no_number():
    here, there = (
        maximum_likelihood(normal, panel(1, m=6)[1], WIDE, by="who", workers=n) for n in (1, 2)
    )
    assert here.parameters == there.parameters and here.subjects.equals(there.subjects)


def test_a_population_is_logit_normal_and_can_fill_a_field():
    population = Population(median=1, spread=0.7, low=0.5, high=3)
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    costs = sim.add(MyopicAgent(cost=population), n=2000)["cost"]
    assert stats.kstest(logit((costs - 0.5) / 2.5), stats.norm(logit(0.2), 0.7).cdf).pvalue > 0.001
    assert population.cdf(population.ppf([0.1, 0.5])) == pytest.approx([0.1, 0.5])


def test_the_snack_choices_agree_with_a_markov_chain(data_file):
    trials = pd.read_csv(data_file("krajbich2010_trials.csv"))
    trials = trials.assign(
        gap=trials.left_rating - trials.right_rating, left=trials.choice == "left"
    )
    bounds = {"boundary": (0.3, 4), "gain": (0, 2), "delay": (0, 2)}
    low, high = np.transpose(list(bounds.values()))

    def log_density(rows, boundary, gain, delay):
        drift = gain * rows.gap.to_numpy()
        model = DDM(boundary, drift=drift, delay=delay, lapse=0.02, lapse_window=25)
        return model.logpdf(rows.rt.to_numpy(), rows.left.to_numpy())

    def heights(z):
        return np.bincount(who, log_density(trials, *(low + (high - low) * expit(z))[who].T))

    # Metropolis steps for the subjects, and Gibbs steps under flat priors on mu and log tau.
    rng, who, m = np.random.default_rng(1), trials.subject.to_numpy() - 1, 39
    z, mu, tau = np.full((m, 3), -1.5), np.zeros(3), np.ones(3)
    here, draws = heights(z), []
    for _ in range(1500):
        for k in range(3):
            new = z.copy()
            new[:, k] += rng.normal(size=m) * [0.2, 0.35, 0.15][k]
            there = heights(new)
            prior = (((z - mu) ** 2 - (new - mu) ** 2) / tau**2).sum(axis=1) / 2
            moves = rng.exponential(size=m) > here - there - prior
            z[moves], here[moves] = new[moves], there[moves]
        tau = np.sqrt(m * z.var(axis=0) / rng.chisquare(m - 1, 3))
        mu = rng.normal(z.mean(axis=0), tau / m**0.5)
        draws.append([*(low + (high - low) * expit(mu)), *tau])
    draws = np.array(draws[200:])

    found = maximum_likelihood(log_density, trials, bounds, by="subject")
    estimates = [*found.parameters.values(), *found.spreads.values()]
    misses = (estimates - np.median(draws, axis=0)) / draws.std(axis=0)
    assert abs(misses[:3]).max() < 0.25
    # The peak of a spread's likelihood is a fifth of a deviation below its posterior median.
    assert abs(misses[3:] + 0.2).max() < 0.25
    assert list(found.standard_errors.values()) == pytest.approx(draws.std(axis=0)[:3], rel=0.15)


def test_learning_rates_are_the_published_ones(data_file):
    trials = pd.read_csv(data_file("piray2024_predictions.csv"))
    trials["move"] = trials.groupby(["subject", "block"]).prediction.shift(-1) - trials.prediction
    trials = trials.assign(surprise=trials.signal - trials.prediction).dropna()

    def rate(block):
        return np.polyfit(block.surprise, block.move, 1)[0]

    def regression(rows, gain, bias, sd):
        return stats.norm.logpdf(rows.move, bias + gain * rows.surprise, sd)

    rates = trials.groupby(["noise_variance", "step_variance", "subject"])[
        ["surprise", "move"]
    ].apply(rate)
    means = rates.groupby(level=[0, 1]).mean()
    assert means.tolist() == pytest.approx([0.70115, 0.74977, 0.64432, 0.68719], abs=1e-5)
    block = trials.query("subject == subject.min() and noise_variance == 16 and step_variance == 4")
    bounds = {"gain": (-1, 2), "bias": (-20, 20), "sd": (0.1, 50)}
    found = maximum_likelihood(regression, block, bounds)
    assert found.parameters["gain"] == pytest.approx(rates.iloc[0], abs=1e-4)
