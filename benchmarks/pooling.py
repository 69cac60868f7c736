"""Fitting a population of deciders, against a sampler of the same model."""

from pathlib import Path

import numpy as np
import pandas as pd
from harness import Limit, Row, timed

from beliefsim.agents.ddm import DDM
from beliefsim.simulator import maximum_likelihood

SNACKS = Path(__file__).resolve().parents[2] / "shared" / "data" / "krajbich2010_trials.csv"
BOUNDS = {"boundary": (0.3, 4), "gain": (0, 2), "delay": (0, 2)}


def snacks():
    trials = pd.read_csv(SNACKS)
    gap, left = trials.left_rating - trials.right_rating, trials.choice == "left"
    return trials[["subject", "rt"]].assign(gap=gap, left=left).astype(float).copy()


def log_density(rows, boundary, gain, delay):
    _, rt, gap, left = rows.to_numpy().T
    return DDM(boundary, drift=gain * gap, delay=delay, lapse=0.02, lapse_window=25).logpdf(
        rt, left
    )


def pooled(trials):
    return maximum_likelihood(log_density, trials, BOUNDS, by="subject")


def against_pymc():
    from peers.with_pymc import posterior

    trials = snacks()
    draws, theirs = posterior(trials, BOUNDS)
    ours, found = timed(lambda: pooled(trials))
    misses = (list(found.parameters.values()) - np.median(draws, axis=0)) / draws.std(axis=0)
    assert abs(misses).max() < 0.25
    return ours, theirs


def ten_times():
    few = snacks().query("subject <= 20")
    many = pd.concat(few.assign(subject=few.subject + 20 * copy) for copy in range(10))
    small, once = timed(lambda: pooled(few), repeats=1)
    large, tenfold = timed(lambda: pooled(many), repeats=1)
    for name, error in once.standard_errors.items():
        assert abs(tenfold.parameters[name] - once.parameters[name]) < 0.25 * error
    return large, small


def rows():
    note = (
        "PyMC draws a posterior under weak priors, with its compiling left out, where we give a "
        "maximum and standard errors."
    )
    job = "A pooled drift-diffusion fit"
    yield Row(f"{job}, 39 subjects", "PyMC, one chain", 20, against_pymc, note=note)
    yield Limit(f"{job}, 200 subjects", "20 subjects", 1 / 12, ten_times)
