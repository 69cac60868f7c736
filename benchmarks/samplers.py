"""Samplers in a simulation, from an empty one to the table of decisions."""

import math
from functools import partial

import numpy as np
from harness import Limit, Row, timed
from scipy.stats import lognorm

from beliefsim.agents import DDMSampler
from beliefsim.agents.ddm import UncertainDifference
from beliefsim.environments import ChoiceTask
from beliefsim.simulator import Simulation

COSTS = lognorm(0.5, scale=0.05)
HEIGHT, ANGLE = 1.5, 0.3
NOISE = math.sqrt(2)  # of the evidence, and the spread of the differences, by default
PEER_TRIALS = 20_000


def decisions(n, trials, **fields):
    sim = Simulation(ChoiceTask(), seed=1)
    sim.add(DDMSampler(trials=trials, **fields), n=n)
    made = sim.run().decisions
    assert len(made) == n * trials
    return made


def falling_line(n, trials):
    """ssm-simulators' "angle" model. Its noise is 1, so our boundary is scaled."""
    from ssms.basic_simulators.simulator import simulator

    def ours():  # a new function each time, so that each timing includes the solve
        return decisions(n, trials, cost=0.05, rule=lambda t: NOISE * (HEIGHT - slope * t))

    def theirs():
        drifts = np.random.default_rng(1).standard_normal(PEER_TRIALS)
        theta = np.column_stack(np.broadcast_arrays(drifts, HEIGHT, 0.5, 0.0, ANGLE))
        result = simulator(theta, "angle", n_samples=1, random_state=1)
        return result["rts"].mean(), np.mean(result["choices"].ravel() * drifts > 0)

    slope = math.tan(ANGLE)
    (our_time, made), (their_time, expected) = timed(ours), timed(theirs, repeats=1)
    np.testing.assert_allclose([made.rt.mean(), made.correct.mean()], expected, rtol=0.04)
    return our_time, their_time * n * trials / PEER_TRIALS


def own_costs(n=10**6):
    """Each has the optimal boundary for its cost, which no peer offers."""
    varied, made = timed(lambda: decisions(n, 1, cost=COSTS), repeats=1)
    alike, _ = timed(lambda: decisions(n, 1, cost=COSTS.median()), repeats=1)
    problems = [UncertainDifference(cost) for cost in COSTS.ppf((np.arange(40) + 0.5) / 40)]
    expected = np.mean([problem.ddm().mean_rt() for problem in problems])
    assert math.isclose(made.rt.mean(), expected, rel_tol=0.01)
    return varied, alike


def rows():
    note = (
        f"ssm-simulators runs {PEER_TRIALS:,} trials on one thread, in steps of a millisecond, and "
        "its time is scaled up. Our times have no steps."
    )
    for job, size in {
        "10⁶ DDMSamplers": (10**6, 1),
        "1,000 DDMSamplers of 1,000 trials": (1000, 1000),
    }.items():
        measure = partial(falling_line, *size)
        yield Row(f"{job}, a falling boundary", "ssm-simulators", 20, measure, note=note)
    yield Limit(
        "10⁶ optimal DDMSamplers, each with its own cost", "one cost for all", 0.5, own_costs
    )
