"""Learners with states of their own, and with several variables, against NumPy and simdkalman.

Each side is timed from building the model to reading its summary. Figures are per wake-up.
Where the truth is shared, the peers face our own path of it.
"""

import math
import tracemalloc
from functools import partial

import numpy as np
from harness import Limit, Row, timed

from beliefsim.agents import MyopicAgent, Source, VectorLearner
from beliefsim.environments import Autoregression, Environment, OrnsteinUhlenbeck, Own
from beliefsim.simulator import Poisson, Simulation

OWN = OrnsteinUhlenbeck(0.2, 1)


class Reader(VectorLearner):
    """Buys more, the less it knows of the variable that has the source's number."""

    compiled = True

    def choose_precision(self, source):
        return self.covariance[source, source] / self.cost


class Subscriber(VectorLearner):
    """Buys the same each time, since simdkalman must be given its signals in advance."""

    compiled = True

    def choose_precision(self, source):
        return 1.0


def costs(n):
    return np.random.default_rng(0).lognormal(math.log(0.25), 0.5, n)


def per_wakeup(simulate, n, steps):
    seconds, answer = timed(lambda: simulate(n, steps))
    return seconds / n / steps * 1e9, answer


def race(ours, theirs, n, steps):
    """Each side gives its mean variance, which depends on no draw, and its mean squared error."""
    mine, (variance, error) = per_wakeup(ours, n, steps)
    other, expected = per_wakeup(theirs, n, steps)
    np.testing.assert_allclose(variance, expected[0], rtol=1e-9)
    np.testing.assert_allclose(error, expected[1], rtol=0.02)
    return mine, other


def answers(sim, steps):
    return sim.run(steps).summary[["variance", "squared_error"]].iloc[0].tolist()


def own_states(n, steps):
    sim = Simulation(Environment(Own(OWN)), seed=1, threads=2)
    sim.add(MyopicAgent(cost=costs(n)), n=n)
    return answers(sim, steps)


def own_states_in_numpy(n, steps):
    rng, cost = np.random.default_rng(1), costs(n)
    slope, gained = (matrix.item() for matrix in OWN.state_space.step(1))
    wanted, first = 1 / np.sqrt(cost), OWN.state_space.initial.item()
    mean, variance, state = (
        np.zeros(n),
        np.full(n, first),
        math.sqrt(first) * rng.standard_normal(n),
    )
    timeline = []
    for _ in range(steps):
        precision = np.maximum(wanted - 1 / variance, 0)
        variance = variance / (1 + variance * precision)
        mean += variance * (
            precision * (state - mean) + np.sqrt(precision) * rng.standard_normal(n)
        )
        error = mean - state
        timeline.append((variance.mean(), error @ error / n, cost @ precision / n, mean.std()))
        state = slope * state + math.sqrt(gained) * rng.standard_normal(n)
        mean *= slope
        variance = slope**2 * variance + gained
    return np.mean(timeline, axis=0)[:2]


def system(d):
    """A stable autoregression with no zeros in it, and two sources with none."""
    rng = np.random.default_rng(d)
    A = rng.normal(size=(d, d))
    A *= 0.9 / abs(np.linalg.eigvals(A)).max()
    return Autoregression(A, rng.normal(size=(d, d)) / math.sqrt(d)), rng.normal(size=(2, d))


def readers(d, n, kind=Reader, schedule=None):
    world, loadings = system(d)
    sim = Simulation(Environment(world), seed=1, threads=2)
    sim.add(kind(cost=costs(n), sources=[Source(h) for h in loadings]), n=n, schedule=schedule)
    return sim


def several(d, kind, n, steps):
    return answers(readers(d, n, kind), steps)


def several_in_batches(d, n, steps):
    """The usual way in NumPy: a stack of covariances, with the shape (n, d, d)."""
    (world, loadings), rng, cost = system(d), np.random.default_rng(1), costs(n)
    space = world.variables.space
    A, Q = space.step(1)
    m, P, timeline = np.zeros((n, d)), np.tile(space.initial, (n, 1, 1)), []
    for state in Environment(world).realise(1).at(np.arange(float(steps))):
        spending = np.zeros(n)
        for source, h in enumerate(loadings):
            precision = P[:, source, source] / cost
            spending += cost * precision
            with_signal = P @ h
            gain = with_signal / (with_signal @ h + 1 / precision)[:, None]
            surprise = h @ state - m @ h + rng.standard_normal(n) / np.sqrt(precision)
            m += gain * surprise[:, None]
            P -= gain[:, :, None] * with_signal[:, None, :]
        errors, variance = (m - state).ravel(), np.einsum("nii->", P) / n
        timeline.append((variance, errors @ errors / n, spending.mean(), m[:, 0].std()))
        m, P = m @ A.T, A @ P @ A.T + Q
    return np.mean(timeline, axis=0)[:2]


def several_in_blas(d, n, steps):
    """The fastest way that we found: agents on the last axis, and few large products."""
    (world, loadings), rng, cost = system(d), np.random.default_rng(1), costs(n)
    space = world.variables.space
    A, Q = space.step(1)
    m, P = np.zeros((d, n)), np.repeat(space.initial[:, :, None], n, axis=2)
    spare, timeline = np.empty_like(P), []
    for state in Environment(world).realise(1).at(np.arange(float(steps))):
        spending = np.zeros(n)
        for source, h in enumerate(loadings):
            precision = P[source, source] / cost
            spending += cost * precision
            with_signal = (h @ P.reshape(d, -1)).reshape(d, n)
            gain = with_signal / (h @ with_signal + 1 / precision)
            m += gain * (h @ state - h @ m + rng.standard_normal(n) / np.sqrt(precision))
            P -= np.multiply(gain[:, None], with_signal, out=spare)
        errors = (m - state[:, None]).ravel()
        timeline.append((P.trace().mean(), errors @ errors / n, spending.mean(), m[0].std()))
        m = A @ m
        np.matmul(A, P.reshape(d, -1), out=spare.reshape(d, -1))
        np.matmul(A, spare, out=P)
        P += Q[:, :, None]
    return np.mean(timeline, axis=0)[:2]


def against_simdkalman(n=10_000, steps=50):
    import simdkalman

    world, loadings = system(3)
    space = world.variables.space
    kalman = simdkalman.KalmanFilter(*space.step(1), loadings, np.eye(2))

    def theirs(n, steps):
        states = Environment(world).realise(1).at(np.arange(float(steps)))
        signals = states @ loadings.T + np.random.default_rng(1).normal(size=(n, steps, 2))
        start = {"initial_value": np.zeros(3), "initial_covariance": space.initial}
        wanted = {"smoothed": False, "filtered": True, "observations": False}
        beliefs = kalman.compute(signals, 0, **start, **wanted).filtered.states
        return beliefs.cov.mean(axis=(0, 1)).trace(), 3 * np.mean((beliefs.mean - states) ** 2)

    return race(partial(several, 3, Subscriber), theirs, n, steps)


def under_poisson(d, n, steps):
    def run(schedule):
        seconds, summary = timed(lambda: readers(d, n, schedule=schedule).run(steps).summary)
        assert math.isclose(summary.wakeups.item(), n * steps, rel_tol=0.02)
        return seconds / summary.wakeups.item() * 1e9

    return run(Poisson(1)), run(None)


def memory(d, n=20_000):
    """The bytes that each further agent takes, and the bytes that it may."""
    readers(d, 1).run(1)
    sizes = []
    for count in n, 2 * n:
        tracemalloc.start()
        sim = readers(d, count)
        sim.run(2)
        sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    return (sizes[1] - sizes[0]) / n, 300 + 8 * d * d


def rows():
    job = "10⁵ myopic learners, each with its own Ornstein–Uhlenbeck state"
    yield Row(job, "NumPy", 4, partial(race, own_states, own_states_in_numpy, 10**5, 100), "ns")
    for d, target, steps in (3, 10, 200), (20, 3, 10):
        job, ours = f"10⁴ vector learners; {d} variables, 2 sources", partial(several, d, Reader)
        for peer, simulate, least in [
            ("batched NumPy", several_in_batches, target),
            ("NumPy, agents on the last axis", several_in_blas, 2),
        ]:
            measure = partial(race, ours, partial(simulate, d), 10**4, steps)
            yield Row(job, peer, least, measure, "ns")
    job = "10⁴ vector learners; 3 variables, 2 sources"
    note = "simdkalman keeps every belief at every step, where we keep totals and a timeline."
    yield Row(job, "simdkalman", 10, against_simdkalman, "ns", note)
    for d, steps in (3, 170), (13, 23):
        job = f"7,300 vector learners under `Poisson`; {d} variables"
        yield Limit(job, "under `Every`", 0.2, partial(under_poisson, d, 7300, steps), "ns")
    for d in 3, 20:
        yield Limit(
            f"Memory of a vector learner; {d} variables",
            "300 + 8d²",
            1,
            partial(memory, d),
            "bytes",
        )
