"""Sweeps over a state-space prior's covariances: variances, their gradient, and a Newton step.

The state θ is the first coordinate. docs/methods/planning.md derives the recursions.
"""

import math

import numpy as np

from beliefsim.environments.linear.kalman import predict, sandwich, update
from beliefsim.simulator.kernels import borrowed, kernel


@kernel(inline=True)
def bought(variance: float, worth: float, least: float) -> float:
    """The precision that reaches the target at a cost of 1, or `least` if that is more."""
    return max(math.sqrt(worth) - 1 / variance, least) if variance > 0 else least


@kernel
def filter_forwards(
    A: np.ndarray,
    Q: np.ndarray,
    P: np.ndarray,
    worths: np.ndarray,
    precisions: np.ndarray,
    u: np.ndarray,
    kept: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Take the covariance P through all wake-ups, raising `precisions` to what the worths call for.

    It fills u with P's first row after each signal, and `kept` with the share of variance left.
    `scratch` has two rows more than P.
    """
    d = len(P)
    A, Q, P, scratch = borrowed(A), borrowed(Q), borrowed(P), borrowed(scratch)
    gain, loading = scratch[d], scratch[d + 1]
    for a in range(d):
        loading[a] = 1.0 if a == 0 else 0.0
    for j in range(len(A)):
        predict(A[j], Q[j], P, scratch)
        variance = P[0, 0] = max(P[0, 0], 0.0)
        p = precisions[j] = bought(variance, worths[j], precisions[j])
        kept[j] = 1 / (1 + p * variance) if variance > 0 else 1.0
        for a in range(d):
            u[j, a] = kept[j] * P[a, 0]
        if p > 0:
            update(P, loading, 1 / p, gain, scratch)


@kernel
def value_backwards(
    A: np.ndarray,
    precisions: np.ndarray,
    u: np.ndarray,
    kept: np.ndarray,
    discounts: np.ndarray,
    weights: np.ndarray,
    F: np.ndarray,
    adjoint: np.ndarray,
    marginal: np.ndarray,
) -> None:
    """Fill each precision's marginal benefit, with what `newton_step` needs.

    F carries an error from one wake-up's belief to the next. `adjoint` is the gradient of the
    present value with respect to the covariance.
    """
    d = A.shape[1]
    later, transposed, scratch = np.zeros((d, d)), np.empty((d, d)), np.empty((d, d))
    for j in range(len(A) - 1, -1, -1):
        later[0, 0] += weights[j]
        total = 0.0
        for a in range(d):
            for b in range(d):
                entry = A[j, a, b] - precisions[j] * u[j, a] * A[j, 0, b]
                F[j, a, b] = transposed[b, a] = entry if a else kept[j] * A[j, 0, b]
                total += u[j, a] * later[a, b] * u[j, b]
                adjoint[j, a, b] = later[a, b]
                later[a, b] *= discounts[j]
        marginal[j] = total
        sandwich(transposed, later, scratch, later)


@kernel(inline=True)
def _packed(F: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """The transpose of the matrix that takes X to F X Fᵀ, with X listed at `rows` and `columns`."""
    for old in range(len(rows)):
        a, b = rows[old], columns[old]
        for new in range(len(rows)):
            r, c = rows[new], columns[new]
            out[old, new] = F[r, a] * F[c, b] + (F[r, b] * F[c, a] if a != b else 0.0)


@kernel
def newton_step(
    F: np.ndarray,
    adjoint: np.ndarray,
    precisions: np.ndarray,
    u: np.ndarray,
    kept: np.ndarray,
    discounts: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    diagonal: np.ndarray,
    step: np.ndarray,
) -> None:
    """Solve (Hessian + diagonal) x = step in place, as a linear-quadratic control problem.

    Its state is the change in the covariance, listed at `rows` and `columns`, the first row first.
    The value of a change x is s·x + x·Sx / 2.
    """
    n, d, m = len(F), F.shape[1], len(rows)
    S, T, scratch = np.zeros((m, m)), np.empty((m, m)), np.empty((m, m))
    s, x, effect, cross = np.zeros(m), np.zeros(m), np.empty(m), np.empty(m)
    gains = np.empty((n, m))
    for j in range(n - 1, -1, -1):
        pivot, pull = diagonal[j], step[j]
        for a in range(m):
            effect[a] = -u[j, rows[a]] * u[j, columns[a]]
        for a in range(m):
            total = 0.0
            for b in range(m):
                total += S[a, b] * effect[b]
            cross[a] = total
            pivot += total * effect[a]
            pull -= s[a] * effect[a]
        for a in range(d):
            for b in range(d):
                twice = 2 * adjoint[j, a, b]
                S[a, b] -= twice * precisions[j] / kept[j]
                cross[a] -= twice * u[j, b]
                pivot += twice * u[j, 0] * u[j, a] * u[j, b]
        step[j] = pull / pivot
        for a in range(m):
            gains[j, a] = cross[a] / pivot
            x[a] = discounts[j] * (s[a] + cross[a] * step[j])
            for b in range(m):
                S[a, b] = discounts[j] * (S[a, b] - gains[j, a] * cross[b])
        _packed(F[j], rows, columns, T)
        sandwich(T, S, scratch, S)
        for a in range(m):
            total = 0.0
            for b in range(m):
                total += T[a, b] * x[b]
            s[a] = total
    for a in range(m):
        x[a] = 0.0
    for j in range(n):
        _packed(F[j], rows, columns, T)
        for a in range(m):
            total = 0.0
            for b in range(m):
                total += T[b, a] * x[b]
            s[a] = total
            step[j] -= gains[j, a] * total
        for a in range(m):
            x[a] = s[a] - u[j, rows[a]] * u[j, columns[a]] * step[j]
