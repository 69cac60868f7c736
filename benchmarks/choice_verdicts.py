"""Does `beliefsim choice --data` find a falling boundary only where there is one?

    python benchmarks/choice_verdicts.py [--files 20] [CASE ...]

Each file has 8 subjects of 400 trials. It is written, read and fitted as the command does, by
subject but without standard errors. A line for each case gives the falling models' gains in AIC.
"""

import argparse
import math
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from beliefsim.agents.ddm import DDM, UncertainDifference
from beliefsim.environments import DataWarning
from beliefsim.scenarios.choice_fits import fit_trials
from beliefsim.scenarios.choice_trials import read_trials

SUBJECTS, TRIALS = 8, 400
GUESSES = {"guess": 0.08, "guess_window": (0.1, 0.3)}
CASES = {
    "deadline": {"deadline": 2.0},
    "trimmed": {"window": (0.5, 2.5)},
    "guesses": GUESSES,
    "delay": {"delay_range": 0.3},
    "bias": {"start": 0.3},
    "start": {"start_range": 0.8},
    "all": {
        "deadline": 2.0,
        "window": (0.15, math.inf),
        "delay_range": 0.3,
        "start": 0.2,
        "start_range": 0.6,
        **GUESSES,
    },
    "optimal": {},
}


def simulated(case, seed):
    """Subjects differ in their boundaries, noises and delays. Starts are in units of the noise."""
    rng = np.random.default_rng([seed, list(CASES).index(case)])
    tables = []
    for subject in range(SUBJECTS):
        differences = rng.integers(-3, 4, TRIALS) * 0.6
        alpha, delay = rng.uniform(0.6, 0.9), rng.uniform(0.3, 0.45)
        noise = math.sqrt(2) * alpha
        options = {"drift": differences, "delay": delay, **CASES[case]}
        options |= {
            name: options[name] * noise for name in ("start", "start_range") if name in options
        }
        if case == "optimal":
            model = UncertainDifference(rng.uniform(0.07, 0.14), 1, alpha).ddm(**options)
        else:
            model = DDM(rng.uniform(0.9, 1.3) * noise, noise=noise, **options)
        tables.append(model.sample(TRIALS, seed=int(rng.integers(2**31))).assign(subject=subject))
    return pd.concat(tables)


def gains(case, seed):
    """Of the optimal and the collapsing boundary over the constant one, summed over subjects."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "trials.csv")
        simulated(case, seed).to_csv(file, index=False)
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            trials = read_trials(file, difference="drift", by="subject")
    aic = fit_trials(trials, errors=False).groupby("model").aic.sum()
    return [aic["constant-boundary"] - aic[name] for name in ("uncertain-difference", "collapsing")]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--files", type=int, default=20)
    options = parser.parse_args()
    for case in options.cases or CASES:
        found = np.array([gains(case, seed) for seed in range(options.files)])
        ranges = [
            f"{low:.1f} / {mid:.1f} / {high:.1f}"
            for low, mid, high in np.quantile(found, [0, 0.5, 1], axis=0).T
        ]
        print(
            f"{case}: a gain above 5 in {(found.max(axis=1) > 5).sum()} of {len(found)} files. "
            f"Least / median / most: optimal {ranges[0]}, collapsing {ranges[1]}",
            flush=True,
        )


if __name__ == "__main__":
    main()
