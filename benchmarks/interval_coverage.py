"""How often 95 % intervals from a likelihood cover the truth, over simulated data sets.

python benchmarks/interval_coverage.py [STUDY [DATA SETS]]. Each study takes a few minutes at most.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, logit

from beliefsim.agents.ddm import DDM, UncertainDifference, fit
from beliefsim.scenarios.choice_trials import Trials
from beliefsim.scenarios.models.choice_models import MODELS, Subject
from beliefsim.scenarios.models.choice_search import search
from beliefsim.simulator import FitWarning, maximum_likelihood


def constant_boundary(seed, trials=300):
    def build(boundary, drift, delay):
        return DDM(boundary, drift=drift, delay=delay, lapse=0.02, lapse_window=5)

    truth = {"boundary": 1.1, "drift": 0.8, "delay": 0.3}
    bounds = {"boundary": (0.2, 4), "drift": (-4, 4), "delay": (0, 0.6)}
    data = build(**truth).sample(trials, seed=seed)
    return truth, fit(build, data.rt, data.choice, bounds)


def few_trials(seed):
    return constant_boundary(seed, trials=100)


def optimal_boundary(seed):
    differences = np.resize(np.arange(-2.0, 3), 300)

    def build(cost, sigma0, alpha, delay):
        return UncertainDifference(cost, sigma0, alpha).ddm(differences, delay=delay)

    truth = {"cost": 0.1, "sigma0": 2, "alpha": 1.5, "delay": 0.3}
    bounds = {"cost": (1e-3, 10), "sigma0": (0.1, 30), "alpha": (0.1, 30), "delay": (0, 1)}
    data = build(**truth).sample(300, seed=seed)
    return truth, fit(build, data.rt, data.choice, bounds, start=truth)


def choice_model(seed):
    """The optimal model of `choice --data`, with all its allowances. Only the delay is scored."""
    differences = np.resize(np.arange(-3, 4) * 0.6, 301)
    law = UncertainDifference(0.1, 1, 0.8).ddm(differences, delay=0.35, delay_range=0.2, start=0.1)
    rows = law.sample(301, seed=seed).rename(columns={"drift": "difference"})
    subject, peaks = search(Subject.of(Trials(rows, scored=False, upper="1")))
    model = MODELS["uncertain-difference"]

    def log_density(_, **terms):
        return model.log_density_at(subject, **terms)

    start = peaks[model.name].terms
    return {"delay": 0.35}, maximum_likelihood(
        log_density, rows, model.bounds(subject), start=start
    )


def population(seed, subjects=15, trials=40):
    """Each subject has a psychometric curve of their own."""

    def log_density(rows, slope, bias):
        return log_expit(rows.side.to_numpy() * (bias + slope * rows.strength.to_numpy()))

    truth, bounds = {"slope": 1.5, "bias": 0.2}, {"slope": (0, 8), "bias": (-4, 4)}
    rng, own = np.random.default_rng(seed), {}
    for name, (low, high) in bounds.items():
        logits = rng.normal(logit((truth[name] - low) / (high - low)), 0.4, subjects)
        own[name] = (low + (high - low) * expit(logits)).repeat(trials)
    strength = rng.normal(size=subjects * trials)
    said_yes = rng.random(len(strength)) < expit(own["bias"] + own["slope"] * strength)
    who = np.arange(subjects).repeat(trials)
    data = pd.DataFrame({"who": who, "strength": strength, "side": 2.0 * said_yes - 1})
    return truth, maximum_likelihood(log_density, data, bounds, by="who")


STUDIES = {
    study.__name__: study
    for study in (constant_boundary, few_trials, optimal_boundary, choice_model, population)
}


def main(study=None, count=200):
    warnings.simplefilter("ignore", FitWarning)
    for name in [study] if study else STUDIES:
        covered, converged = [], 0
        for seed in range(int(count)):
            truth, found = STUDIES[name](seed)
            ends = {name: found.profile(name, 0.95, 0.05) for name in truth}
            covered.append({name: low <= truth[name] <= high for name, (low, high) in ends.items()})
            converged += found.converged
        shares = ", ".join(f"{k} {v:.1%}" for k, v in pd.DataFrame(covered).mean().items())
        print(f"{name}: {shares}; {converged} of {count} converged", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
