"""Myopic learners with lognormal costs and a Brownian state, against NumPy and SimPy.

Each side is timed from building the model to reading its summary. Figures are per wake-up.
"""

import math
from functools import partial

import numpy as np
from harness import Limit, Row, timed
from peers import with_numpy, with_simpy
from scipy.stats import lognorm

from beliefsim.agents import Learner, MyopicAgent
from beliefsim.environments import BrownianMotion, Environment, Matern
from beliefsim.simulator import Every, Poisson, Simulation

COSTS = lognorm(0.5, scale=0.25)
NUMPY, SIMPY = "NumPy", "a SimPy process each"
#: What the two sides must agree on. Only the last two depend on the signals.
COMPARED = ["variance", "precision", "squared_error", "loss"]


class Plain(Learner):
    def choose_precision(self):
        return max(1 / math.sqrt(self.cost) - 1 / self.variance, 0.0)


class Compiled(Plain):
    compiled = True


class Process(Learner):
    def run(self):
        clock = self.sim.clock
        while True:
            self.observe(max(1 / math.sqrt(self.cost) - 1 / self.variance, 0.0))
            yield clock.timeout(1)


def ours(n, steps, kind=MyopicAgent, threads=2, groups=1, each_step=None, seed=1, **options):
    """The summary."""
    sim = Simulation(Environment(BrownianMotion()), seed, threads=threads)
    for _ in range(groups):
        group = sim.add(kind(cost=COSTS), n=n // groups, **options)
    if each_step:
        sim.on(Every(1), lambda: group.set("cost", each_step(group["cost"], group["mean"])))
    results = sim.run(steps)
    if options.get("trace"):
        assert len(results.trace) == n * steps
    return results.summary


def per_wakeup(simulate, n, steps):
    """The time, and the figures to compare, which a side gives as a summary or as a list."""
    seconds, answer = timed(lambda: simulate(n, steps))
    return seconds / n / steps * 1e9, compared(answer)


def compared(answer):
    return answer if isinstance(answer, list) else answer[COMPARED].mean().tolist()


def race(our_side, their_side, n, steps, their_steps=None):
    mine, answer = per_wakeup(our_side, n, steps)
    theirs, expected = per_wakeup(their_side, n, their_steps or steps)
    agree(answer, expected, n, their_steps or steps)
    return mine, theirs


def agree(answer, expected, n, steps):
    """On the first two figures, or on all four if both sides give them."""
    # Costs are drawn on each side, and a shorter run has more of the start in it.
    by_costs = 2 / math.sqrt(n) + 0.5 / steps
    np.testing.assert_allclose(answer[:2], expected[:2], rtol=by_costs)
    if len(answer) == len(expected):  # each side also has a path of its own
        np.testing.assert_allclose(answer, expected, rtol=by_costs + 1.5 / math.sqrt(steps))


def fewer_steps(steps, their_steps):
    """The note for a peer that is too slow to run for as long."""
    return f"The peer runs {their_steps} steps of our {steps:,}." if their_steps else ""


def row(job, peer, target, n, steps, their_steps=None, **options):
    poisson = "schedule" in options
    if peer == SIMPY:
        theirs = partial(with_simpy.simulate, poisson=poisson, trace="trace" in options)
    elif poisson:
        theirs = with_numpy.in_rounds
    else:
        shared = {name: options[name] for name in options.keys() & {"groups", "each_step"}}
        theirs = partial(with_numpy.simulate, **shared)
    measure = partial(race, partial(ours, **options), theirs, n, steps, their_steps)
    return Row(job, peer, target, measure, "ns", fewer_steps(steps, their_steps))


def many_small(their_side, n=30, steps=50, runs=200):
    """The mean time of a run among many, as in an estimation, with collecting their garbage."""
    mine, answers = timed(lambda: [ours(n, steps, seed=seed) for seed in range(runs)])
    theirs, expected = timed(lambda: [their_side(n, steps) for _ in range(runs)])
    agree(compared(answers[0]), compared(expected[0]), n, steps)
    return mine / runs, theirs / runs


def at_ten_times(simulate, n, steps):
    (large, answer), (small, expected) = (per_wakeup(simulate, k, steps) for k in (10 * n, n))
    agree(answer, expected, n, steps)
    return large, small


def nudge(cost, mean):
    return cost * (1 + 1e-6 * np.tanh(mean.mean()))


def against_simdkalman():
    import simdkalman

    process, steps = Matern(1.5, 2), 1000

    def run(n, steps, trace=False):
        sim = Simulation(Environment(process), seed=1)
        sim.add(MyopicAgent(cost=1e-9, budget=1e-9), n=n, trace=trace)  # a precision of 1
        return sim.run(steps)

    form, trace = process.state_space, run(10, steps, trace=True).trace
    signals = np.tile(trace.signal.to_numpy().reshape(steps, 10).T, (1000, 1))
    kalman = simdkalman.KalmanFilter(*form.step(1), form.loading[None], 1.0)
    start = {"initial_value": np.zeros(2), "initial_covariance": form.initial}
    theirs, result = timed(
        lambda: kalman.compute(
            signals, 0, **start, filtered=True, smoothed=False, observations=False
        )
    )
    np.testing.assert_allclose(result.filtered.states.mean[:10, -1, 0], trace["mean"].tail(10))
    n = len(signals)
    mine, _ = timed(lambda: run(n, steps).summary)
    return mine / n / steps * 1e9, theirs / n / steps * 1e9


def rows():
    poisson = Poisson(1)
    for label, n, steps in [("10⁴", 10**4, 1000), ("10⁶", 10**6, 100)]:
        yield row(f"{label} learners, one thread", NUMPY, 3, n, steps, threads=1)
        yield row(f"{label} learners, two threads", NUMPY, 7, n, steps)
    yield row("123,457 learners, two threads", NUMPY, 7, 123_457, 211)
    yield row("100 learners", NUMPY, 10, 100, 20_000)
    tiny = "30 learners, 50 steps"
    yield Row(tiny, NUMPY, 1.5, partial(many_small, with_numpy.simulate))
    yield Row(tiny, "NumPy on whole histories", 1, partial(many_small, with_numpy.keeping_history))
    yield row("9,999 learners in three groups", NUMPY, 4, 9999, 1000, groups=3)
    yield row("10⁴ of a user's compiled class", NUMPY, 4, 10**4, 1000, kind=Compiled)
    yield row("200 groups of 100, 500 steps", NUMPY, 2, 20_000, 500, groups=200)
    yield row("200 groups of 100, 5,000 steps", NUMPY, 2, 20_000, 5000, groups=200)
    yield row("10⁵ learners, read and changed each step", NUMPY, 2, 10**5, 100, each_step=nudge)
    yield row("10⁴ learners, traced", SIMPY, 2, 10**4, 40, trace=True)
    yield row("10⁴ Poisson learners", SIMPY, 80, 10**4, 1000, 40, schedule=poisson)
    yield row("10⁵ Poisson learners", SIMPY, 80, 10**5, 100, 8, schedule=poisson)
    yield row("10⁵ Poisson learners", "NumPy, in rounds", 2, 10**5, 100, schedule=poisson)
    yield row("100 Poisson learners", SIMPY, 2, 100, 4000, schedule=poisson)
    plain = "10⁴ of a user's plain class"
    yield row(plain, SIMPY, 4, 10**4, 50, kind=Plain)
    yield row(f"{plain}, Poisson", SIMPY, 1, 10**4, 30, kind=Plain, schedule=poisson)
    yield row("10⁴ of a user's run process", SIMPY, 1, 10**4, 50, kind=Process)
    job = "10⁴ learners, two-dimensional state"
    note = "simdkalman is given its signals, and keeps every belief; we draw them, and keep totals."
    yield Row(job, "simdkalman", 10, against_simdkalman, "ns", note)
    for label, n, steps, options in [
        ("learners", 10**6, 100, {}),
        ("Poisson learners", 10**5, 20, {"schedule": poisson}),
        ("learners with `memory=5`", 10**4, 100, {"kind": partial(MyopicAgent, memory=5)}),
        ("plain Poisson learners", 10**4, 5, {"kind": Plain, "schedule": poisson}),
    ]:
        measure = partial(at_ten_times, partial(ours, **options), n, steps)
        yield Limit(f"{10 * n:,} {label}", "a tenth as many", 0.67, measure, "ns")
