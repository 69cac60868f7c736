"""Drawing one long path. Both sides start from the times and a seed, and end with the values."""

import numpy as np
from harness import Row, timed

from beliefsim.environments import FractionalBrownianMotion, Matern, OrnsteinUhlenbeck

IRREGULAR = np.cumsum(np.random.default_rng(0).uniform(0.01, 1, 10**6))
HURST, POINTS = 0.3, 2**20


def race(process, times, peer):
    """Both times, after checking that each side's steps have the process's variance."""
    ours, path = timed(lambda: process.sample(times, seed=1)[0])
    theirs, their_path = timed(peer)
    for lag in (1, 4):
        s, t = times[:-lag], times[lag:]
        variance = process.covariance(s, s) + process.covariance(t, t)
        variance -= 2 * process.covariance(s, t)
        for values in (path, np.asarray(their_path)):
            assert abs(np.mean((values[lag:] - values[:-lag]) ** 2 / variance) - 1) < 0.02
    return ours, theirs


def ornstein_uhlenbeck():
    import celerite2

    def peer():
        gp = celerite2.GaussianProcess(celerite2.terms.RealTerm(a=1.0, c=0.5))
        gp.compute(IRREGULAR)
        return gp.sample()

    return race(OrnsteinUhlenbeck(sigma=1, sigma0=1), IRREGULAR, peer)


def matern():
    import jax
    import tinygp

    jax.config.update("jax_enable_x64", True)

    @jax.jit
    def draw(times, key):
        kernel = tinygp.kernels.quasisep.Matern32(scale=2.0)
        return tinygp.GaussianProcess(kernel, times, assume_sorted=True).sample(key)

    key = jax.random.key(1)
    return race(Matern(1.5, 2), IRREGULAR, lambda: draw(IRREGULAR, key).block_until_ready())


def fractional():
    from stochastic.processes import continuous

    def peer():
        rng = np.random.default_rng(1)
        return continuous.FractionalBrownianMotion(HURST, t=1, rng=rng).sample(POINTS)

    return race(FractionalBrownianMotion(HURST, sigma0=0), np.linspace(0, 1, POINTS + 1), peer)


def rows():
    yield Row("Ornstein–Uhlenbeck path, 10⁶ irregular times", "celerite2", 2, ornstein_uhlenbeck)
    yield Row("Matérn 3/2 path, 10⁶ irregular times", "tinygp", 2, matern)
    yield Row("Fractional path, 2²⁰ points", "stochastic", 1, fractional)
