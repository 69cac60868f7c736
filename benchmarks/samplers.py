"""Samplers in a simulation, against ssm-simulators."""

import math

import numpy as np
import pandas as pd
from harness import Row, timed
from scipy.stats import lognorm

from beliefsim.agents import DDMSampler
from beliefsim.agents.ddm import DDM, UncertainDifference
from beliefsim.environments import ChoiceTask
from beliefsim.simulator import Simulation

COSTS = lognorm(0.5, scale=0.05)


def own_costs(n=10**6, trials=1, peer_n=20_000):
    """From an empty simulation to the table of decisions.

    ssm-simulators has no optimal boundary, so each of its trials falls in a straight line from the
    optimal height for its cost, which is found outside the timing. It runs fewer trials, and its
    time is scaled up. Each side's mean time is checked against the densities of its own model.
    """
    from ssms.basic_simulators.simulator import simulator

    def ours():
        sim = Simulation(ChoiceTask(), seed=1)
        sim.add(DDMSampler(cost=COSTS, trials=trials), n=n)
        return sim.run().decisions

    our_time, decisions = timed(ours)
    problems = [UncertainDifference(cost) for cost in COSTS.ppf((np.arange(40) + 0.5) / 40)]
    expected = np.mean([problem.ddm().mean_rt() for problem in problems])
    assert len(decisions) == n * trials
    assert math.isclose(decisions.rt.mean(), expected, rel_tol=0.01 + 0.3 / math.sqrt(n))

    heights, angle = [problem.boundary(0) / problem.noise for problem in problems], 0.11
    drifts = np.random.default_rng(1).normal(0, 1, peer_n)
    theta = {"v": drifts, "a": np.resize(heights, peer_n), "z": 0.5, "t": 0.0, "theta": angle}
    theta = pd.DataFrame(theta)
    their_time, result = timed(lambda: simulator(theta, "angle", n_samples=1, random_state=1))
    lines = [DDM(lambda t, a=a: a - math.tan(angle) * t, drift_sd=1) for a in heights]
    assert math.isclose(result["rts"].mean(), np.mean([m.mean_rt() for m in lines]), rel_tol=0.05)
    return our_time, their_time * n * trials / peer_n


def rows():
    yield Row("10⁶ DDMSamplers, each with its own cost", "ssm-simulators", 20, own_costs)
    yield Row(
        "1,000 DDMSamplers with 1,000 trials each",
        "ssm-simulators",
        20,
        lambda: own_costs(1000, 1000),
    )
