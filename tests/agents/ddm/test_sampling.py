import numpy as np
import pytest
from scipy.stats import kstest, kstwo, norm

from beliefsim.agents.ddm import DDM, CertainDifference, Looks, Stages, UncertainDifference
from beliefsim.agents.ddm.rules import stopping

KEY = np.uint64(7)
MODELS = {
    "zero drift": DDM(1),
    "drift 20": DDM(lambda t: 1 / (1 + t), drift=20),
    "drift -20": DDM(1, drift=-20, start=0.5),
    "noise 0.1": DDM(lambda t: 1 - t * t, drift=0.3, noise=0.1),
    "noise 10": DDM(lambda t: np.exp(-t), drift=1, noise=10),
    "reaches zero": DDM(lambda t: 1 - t, drift=0.5, start=0.2),
    "beside the boundary": DDM(1, drift=-1, start=0.999),
    "milliseconds": DDM(lambda t: 40 / (1 + t / 800), drift=0.03, delay=300),
    "rising": DDM(lambda t: 1 + t / 2, drift=1.5),
    "kinked": DDM(lambda t: max(0.5, 1.5 - 2 * t), drift=1),
    "spread": DDM(lambda t: 2 / (1 + t), drift=0.5, drift_sd=2, start=-0.3),
    "lapses": DDM(1, drift=1, delay=0.2, lapse=0.1, lapse_window=3),
    "Wald's prior": CertainDifference(0.05, 1, prior=0.7).ddm(),
}


OPTIMAL = UncertainDifference(0.3)
FLIPS = {"guess": 0.1, "guess_window": (0.1, 0.3), "lapse": 0.05, "lapse_window": 3}
DELAYS = {"delay": 0.3, "delay_range": 0.4}
RICHER = {
    "starts": DDM(1, drift=1, start=0.2, start_range=1.4),
    "starts, optimal": OPTIMAL.ddm(start_range=1),
    "delays, falling": DDM(lambda t: 1 / (1 + t), drift=1, **DELAYS),
    "guesses": OPTIMAL.ddm(1, delay=0.3, **FLIPS),
    "window": OPTIMAL.ddm(window=(0.25, 0.7), **DELAYS, **FLIPS),
    "narrow window": DDM(1, drift=1, window=(2, 2.3)),
    "deadline": DDM(1, drift=0.5, deadline=1, window=(0.3, np.inf), **DELAYS, **FLIPS),
    "known sign": OPTIMAL.ddm(drift_sign=-1),
    "stages": DDM(1.2, drift=Stages([3, -4, 0.5], [0.2, 0.5]), noise=1.3, start=-0.2),
    "stages, spread": DDM(1, drift=Stages([2, -1], [0.3]), drift_sd=1, flip=0.2, **DELAYS),
    "leak": DDM(1, drift=0.8, leak=2),
    "strong leak": DDM(0.5, drift=3, leak=12, noise=0.8, start=-0.3),
    "negative leak": DDM(1, drift=-1, leak=-4, start=0.2, start_range=0.6, flip=0.1, **DELAYS),
}


def assert_drawn_from(model, rt, choice):
    """Kolmogorov–Smirnov at the 0.1 % level, on times signed by the choice, at 20,000 ranks."""
    signed = np.sort(np.where(choice == 1, rt, -rt))
    ranks = np.arange(0, len(rt), max(len(rt) // 20_000, 1))
    at = signed[ranks]
    exact = model.probability(0) + np.sign(at) * model.cdf(abs(at), at > 0)
    assert abs(exact - (ranks + 0.5) / len(rt)).max() < kstwo.isf(0.001, len(rt))


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_million_samples_follow_the_density_whose_masses_sum_to_one(model):
    trials = model.sample(10**6, seed=1)
    assert_drawn_from(model, trials.rt, trials.choice)
    assert model.probability([0, 1]).sum() == pytest.approx(1, abs=1e-7)


@pytest.mark.parametrize("name", ["zero drift", "drift 20", "noise 0.1", "reaches zero", "kinked"])
def test_walked_decisions_follow_the_density(name):
    model = MODELS[name]
    rule = stopping(model.boundary, model.noise / 2**0.5)
    rt, choice, evidence = rule.many(np.full(200_000, model.drift), KEY)
    assert_drawn_from(DDM(model.boundary, drift=model.drift, noise=model.noise), rt, choice)
    heights = np.vectorize(model.boundary)(rt[:99]) if callable(model.boundary) else 1
    assert evidence[:99] == pytest.approx((2 * choice[:99] - 1) * heights)


def assert_recorded_by(model, trials):
    """Kolmogorov–Smirnov at the 0.1 % level, at 150 ranks of each choice, omissions included."""
    limit = kstwo.isf(0.001, len(trials))
    assert trials.rt.isna().mean() == pytest.approx(model.omission_probability(), abs=limit)
    assert trials.rt.isna().equals(trials.choice.isna())
    for side in (0, 1):
        times = np.sort(trials.rt[trials.choice == side])
        ranks = np.linspace(0, len(times) - 1, 150).astype(int)
        assert abs(model.cdf(times[ranks], side) - ranks / len(trials)).max() < limit


@pytest.mark.parametrize("model", RICHER.values(), ids=RICHER)
def test_samples_of_richer_models_follow_their_densities(model):
    assert_recorded_by(model, model.sample(100_000, seed=1))


@pytest.mark.parametrize(
    "own",
    [
        {"boundary": [0.6, 1.5]},
        {"boundary": [OPTIMAL.boundary] * 2},
        {"boundary": [0.6, 1.5], "leak": [1.5] * 2, "drift_sd": [0] * 2},
        {"boundary": [1, 1.3], "drift": [([2, -2], [0.2]), ([0, 1, -3], [0.1, 0.5])]},
    ],
    ids=["constant", "optimal", "leak", "stages"],
)
def test_each_trial_is_drawn_with_its_own_parameters(own):
    usual = {"drift": [1, -0.5], "drift_sd": [0, 1], "noise": [1, 1.6], "start": [0.2, -0.3]}
    own = usual | {"delay": [0.2, 0.4], "delay_range": [0.3, 0], "start_range": [0, 0.5]} | own
    both = {name: pair[0] if pair[0] is pair[1] else pair for name, pair in own.items()}
    if staged := isinstance(own["drift"][0], tuple):
        both["drift"] = Stages(*zip(*own["drift"], strict=True))
    trials = DDM(**both, window=(0.3, 1.5)).sample(100_000, seed=2)
    for k in (0, 1):
        alone = {name: pair[k] for name, pair in own.items()}
        if staged:
            alone["drift"] = Stages(*alone["drift"])
        assert_recorded_by(DDM(**alone, window=(0.3, 1.5)), trials[k::2])


def test_a_drift_per_trial_repeats_and_each_keeps_its_law():
    drifts = [-1.37, 0.0, 0.61, 4.2]
    trials = DDM(lambda t: 1.5 / (1 + t), drift=drifts).sample(800_000, seed=2)
    for i, drift in enumerate(drifts):
        own = trials[i::4]
        assert (own.drift == drift).all()
        assert_drawn_from(DDM(lambda t: 1.5 / (1 + t), drift=drift), own.rt, own.choice)


def test_trials_forced_by_a_deadline_have_the_computed_chances():
    model = DDM(lambda t: 1 if t < 0.8 else 0, drift=0.4, drift_sd=1, flip=0.2, start=-0.2)
    trials = model.sample(200_000, seed=3)
    assert trials.rt.max() == pytest.approx(0.8)
    assert trials.choice.mean() == pytest.approx(model.probability(1), abs=4 * trials.choice.sem())
    assert trials.rt.mean() == pytest.approx(model.mean_rt(), abs=4 * trials.rt.sem())


def test_a_seed_fixes_a_sample():
    model = MODELS["spread"]
    for n in (0, 10, 200_000):
        assert model.sample(n, seed=4).equals(model.sample(n, seed=4))
    assert not model.sample(10, seed=4).equals(model.sample(10, seed=5))


def test_paths_stay_inside_the_boundary_until_they_end_on_it():
    paths = MODELS["reaches zero"].paths(50, seed=1)
    room = (1 - paths.time - paths.evidence.abs()).to_numpy().reshape(50, -1)
    assert room[:, 0] == pytest.approx(0.8)
    assert room[:, :-1].min() > 0
    assert room[:, -1] == pytest.approx(0, abs=1e-9)


def test_a_rule_may_be_wrong_about_the_noise():
    problem = UncertainDifference(0.05, prior_gap=0.3)
    rt, choice, _ = stopping(problem, alpha=2).many(np.ones(100_000), KEY)
    assert_drawn_from(DDM(problem.boundary, drift=1, noise=8**0.5, start=0.3), rt, choice)


@pytest.mark.parametrize("rule", [1.5, lambda t: 2 / (1 + t), UncertainDifference(0.05, 1, 1, 1)])
def test_a_decision_depends_only_on_its_key_agent_and_number(rule):
    ready = stopping(rule)
    together = np.array(ready.many(np.full(5000, 0.3), KEY))
    assert ready.one(0.3, KEY, 4000, 0) == tuple(together[:, 4000])
    assert ready.one(0.3, KEY, 4000, 1) != ready.one(0.3, KEY, 4000, 0)
    assert ready.evidence(1e9, 0.3, KEY, 4000, 0) == pytest.approx(together[2, 4000])


def test_interrupted_evidence_has_its_exact_law_given_the_outcome():
    rule, t, drift, n = stopping(1.0, alpha=2**-0.5), 0.3, 0.8, 12_000
    rt, choice, _ = rule.many(np.full(n, drift), KEY)
    running = np.flatnonzero(rt > t)
    z = np.array([rule.evidence(t, drift, KEY, agent, 0) for agent in running])
    # Given the outcome, the density is that of surviving to x, times that of finishing from x.
    x, k = np.linspace(-1, 1, 801), np.arange(-4, 5)[:, None]
    surviving = ((-1.0) ** k * norm.pdf(x, 2 * k, t**0.5)).sum(axis=0)
    rest, images = (rt[running, None] - t), 1 - x + 4 * k
    finishing = sum(image * np.exp(-(image**2) / (2 * rest)) for image in images)
    density = surviving * finishing
    cumulative = np.cumsum(density, axis=1) - density / 2
    toward = z * (2 * choice[running] - 1)
    ranks = [np.interp(at, x, row / row[-1]) for at, row in zip(toward, cumulative, strict=True)]
    assert kstest(np.array(ranks)[rest[:, 0] > 1e-3], "uniform").pvalue > 0.001


def test_evidence_between_looks_is_brownian():
    rule = stopping(Looks([2.0]))
    z = np.array([rule.evidence([0.5, 1.5, 2], 1.0, KEY, agent, 0) for agent in range(3000)])
    steps = np.array([0.5, 1, 0.5])
    shocks = (np.diff(z, prepend=0) - steps) / np.sqrt(2 * steps)
    assert kstest(shocks.ravel(), "norm").pvalue > 0.001
    assert abs(np.corrcoef(shocks.T) - np.eye(3)).max() < 4 / 3000**0.5
