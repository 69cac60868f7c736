"""Rational inattention, against the plain iteration and a batched filter in NumPy."""

from functools import partial

import numpy as np
from harness import Row, timed

from beliefsim.agents.attention import optimal_attention
from beliefsim.environments import Autoregression


def plain_iteration(A, Q, W, cost, factor):
    """Afrouzi and Yang's iteration, until a step moves the covariance by under 10⁻¹¹."""
    S, benefits, price, last = np.diag(np.diag(Q) / (1 - np.diag(A) ** 2)), W, cost / 2, 0
    while True:
        values, vectors = np.linalg.eigh(S)
        root, inverse = vectors * values**0.5 @ vectors.T, vectors / values**0.5 @ vectors.T
        D, U = np.linalg.eigh(root @ benefits @ root)
        left, right = root @ U, inverse @ U
        P = price * left / np.maximum(D, price) @ left.T
        if np.abs(P - last).max() < 1e-11:
            return P
        slope = right * np.minimum(D, price) @ right.T
        S, benefits, last = A @ P @ A.T + Q, W + factor * A.T @ slope @ A, P


def steady_state(size):
    """Sims's problem, with persistences spread evenly from his 0.95 to his 0.4."""
    A, Q = np.diag(np.linspace(0.95, 0.4, size)), np.diag(np.linspace(0.0975, 0.86, size))
    process, target = Autoregression(A, Q**0.5), np.ones(size)
    ours, steady = timed(lambda: optimal_attention(process, target, cost=2, discount_factor=0.9))
    theirs, P = timed(lambda: plain_iteration(A, Q, np.outer(target, target), 2, 0.9))
    np.testing.assert_allclose(steady.posterior, P, rtol=0, atol=1e-9)
    return ours, theirs


def rows():
    for size, target in (2, 20), (40, 3):
        job = f"optimal_attention, {size} variables"
        yield Row(job, "the plain iteration in NumPy", target, partial(steady_state, size))
