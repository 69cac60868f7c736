"""`match_moments` against estimagic, and how often its intervals cover the truth.

Run this file by itself for the coverage study, which takes a few minutes.
"""

import math
import warnings

import numpy as np
import pandas as pd
from harness import Row, timed

from beliefsim.agents import BudgetAgent
from beliefsim.environments import Environment, OrnsteinUhlenbeck
from beliefsim.simulator import FitWarning, Pool, Simulation, match_moments

TRUTH = {"precision": 0.5, "sigma": 1.0}
BOUNDS = {"precision": (0.05, 5), "sigma": (0.2, 5)}
START = {"precision": 1.0, "sigma": 2.0}
REVERSION = 0.2
FORECASTERS, PERIODS = 1000, 200
REPLICATIONS = 20  # the default of match_moments


def build(seed, precision, sigma, n=FORECASTERS, periods=PERIODS):
    state = OrnsteinUhlenbeck(sigma, sigma0=sigma / math.sqrt(2 * REVERSION))
    sim = Simulation(Environment(state), seed, until=periods)
    sim.add(BudgetAgent(cost=1, budget=precision), n=n)
    return sim


def moments(results):
    timeline = results.timeline
    state, consensus = timeline["state"].to_numpy(), timeline["mean"].to_numpy()
    return summarised(state, consensus, timeline["dispersion"].to_numpy())


def summarised(state, consensus, dispersion):
    return {
        "dispersion": dispersion.mean(),
        "consensus_error": np.mean((consensus - state) ** 2),
        "revision": np.mean(np.diff(consensus, axis=0) ** 2),
    }


def in_numpy(shocks, noise, precision, sigma):
    """The mean of the same moments, with every replication and forecaster in one array."""
    keep, variance = math.exp(-REVERSION), sigma**2 / (2 * REVERSION)
    step = variance * (1 - keep**2)
    state, means, rows = math.sqrt(variance) * shocks[0], np.zeros(noise.shape[1:]), []
    for shock, errors in zip(shocks[1:], noise, strict=True):
        gain = variance / (variance + 1 / precision)
        means += gain * (state + errors / math.sqrt(precision) - means)
        rows.append((state[:, 0], means.mean(axis=1), means.std(axis=1)))
        state = keep * state + math.sqrt(step) * shock
        means *= keep
        variance = keep**2 * variance * (1 - gain) + step
    return summarised(*np.swapaxes(rows, 0, 1))


def against_estimagic():
    import estimagic
    import optimagic

    samples = pd.DataFrame([moments(build(seed, **TRUTH).run()) for seed in range(100, 200)])
    target, covariance = samples.iloc[0], samples.cov()

    def ours():
        return match_moments(
            build, moments, target, BOUNDS, covariance=covariance, seed=1, start=START
        )

    def theirs():
        rng = np.random.default_rng(1)  # the same draws serve every trial value
        shocks = rng.standard_normal((PERIODS + 1, REPLICATIONS, 1))
        noise = rng.standard_normal((PERIODS, REPLICATIONS, FORECASTERS))
        low, high = ({name: ends[k] for name, ends in BOUNDS.items()} for k in (0, 1))
        found = estimagic.estimate_msm(
            lambda parameters: pd.Series(in_numpy(shocks, noise, **parameters)),
            target,
            covariance,
            START,
            optimize_options="scipy_lbfgsb",
            bounds=optimagic.Bounds(lower=low, upper=high),
            weights="optimal",
        )
        found.se()
        return found.params

    our_time, fit = timed(ours, repeats=1)
    their_time, found = timed(theirs, repeats=1)
    for name, error in fit.standard_errors.items():
        assert abs(found[name] - fit.parameters[name]) < 2 * error
    return our_time, their_time


def one_data_set(seed):
    """Fit 30 forecasters over 100 periods: which intervals cover, and whether the test rejects."""

    def small(seed, **parameters):
        return build(seed, **parameters, n=30, periods=100)

    target = moments(small(seed, **TRUTH).run())
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        fit = match_moments(small, moments, target, BOUNDS, seed=10_000 + seed, workers=1)
    ends = fit.intervals()
    covered = {name: ends.low[name] <= value <= ends.high[name] for name, value in TRUTH.items()}
    return covered | {"rejected at 5 %": fit.p_value < 0.05, "with a note": bool(fit.notes)}


def coverage(data_sets=200):
    with Pool(one_data_set) as pool:
        return pd.DataFrame(pool.map(range(data_sets), unit="fit")).mean()


def rows():
    job = "Match 3 moments of 1,000 forecasters over 200 periods"
    note = "The peer keeps one variance for all, and no results but those that the moments need."
    yield Row(job, "estimagic, with the model in NumPy", 3, against_estimagic, note=note)


if __name__ == "__main__":
    print(coverage().to_string())
