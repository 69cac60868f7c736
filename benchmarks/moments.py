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
REPLICATIONS = 20


def build(seed, precision, sigma, n=1000, periods=200):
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


def in_numpy(precision, sigma, n=1000, periods=200):
    """The mean of the same moments, with every replication and forecaster in one array.

    It draws its shocks from a fixed seed in each call, which is three quarters of its time.
    """
    rng, keep = np.random.default_rng(1), math.exp(-REVERSION)
    variance = sigma**2 / (2 * REVERSION)
    step = variance * (1 - keep**2)
    state = math.sqrt(variance) * rng.standard_normal((REPLICATIONS, 1))
    means, rows = np.zeros((REPLICATIONS, n)), []
    for _ in range(periods):
        gain = variance / (variance + 1 / precision)
        means += gain * (state + rng.standard_normal(means.shape) / math.sqrt(precision) - means)
        rows.append((state[:, 0], means.mean(axis=1), means.std(axis=1)))
        state = keep * state + math.sqrt(step) * rng.standard_normal(state.shape)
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
        low, high = ({name: ends[k] for name, ends in BOUNDS.items()} for k in (0, 1))
        found = estimagic.estimate_msm(
            lambda parameters: pd.Series(in_numpy(**parameters)),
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
    yield Row(job, "estimagic, with the model in NumPy", 3, against_estimagic)


if __name__ == "__main__":
    print(coverage().to_string())
