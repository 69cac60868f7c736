"""Drawing one long path. Both sides start from the times and a seed, and end with the values."""

import numpy as np
from harness import Row, timed

from beliefsim.environments import (
    ARMA,
    FractionalBrownianMotion,
    LinearSystem,
    Matern,
    OrnsteinUhlenbeck,
)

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


def arma():
    from statsmodels.tsa.arima_process import arma_generate_sample

    def peer():
        normals = np.random.default_rng(1).standard_normal
        return arma_generate_sample([1, -0.5, -0.2], [1, 0.3], 10**6, distrvs=normals, burnin=100)

    return race(ARMA([0.5, 0.2], [0.3]), np.arange(1e6), peer)


def linear_system():
    """The peer takes SciPy's matrix exponential of each gap."""
    from scipy.linalg import expm

    drift, times = np.array([[-0.2, 1, 0], [-2, -0.5, 0], [0, 1, -1]]), IRREGULAR[:10_000]
    process = LinearSystem(drift, np.eye(3))
    stationary = process.covariance(0, 0)

    def peer():
        A = expm(drift * np.diff(times)[:, None, None])
        roots = np.linalg.cholesky(np.vstack([[stationary], stationary - A @ stationary @ A.mT]))
        path = roots @ np.random.default_rng(1).standard_normal((len(times), 3, 1))
        for k, transition in enumerate(A):
            path[k + 1] += transition @ path[k]
        return path[:, :, 0]

    ours, path = timed(lambda: process.sample(times, seed=1)[0])
    theirs, their_path = timed(peer)
    for values in path, their_path:
        assert np.allclose(values.var(0), stationary.diagonal(), rtol=0.15)
    return ours, theirs


def rows():
    yield Row("Ornstein–Uhlenbeck path, 10⁶ irregular times", "celerite2", 2, ornstein_uhlenbeck)
    yield Row("Matérn 3/2 path, 10⁶ irregular times", "tinygp", 2, matern)
    yield Row("Fractional path, 2²⁰ points", "stochastic", 1, fractional)
    note = "statsmodels starts with 100 steps of burn-in, and we from the stationary law."
    yield Row("ARMA(2, 1) path, 10⁶ steps", "statsmodels", 1, arma, note=note)
    yield Row("Path of 3 linked variables, 10⁴ irregular times", "SciPy", 2, linear_system)
