"""The steps of a Kalman filter, and factors of covariances, as kernels for any dimension.

All work in place. `scratch` is a d × d array whose contents do not matter. Sizes up to 3 are passed
on as constants, so that the compiler unrolls their loops. Each step borrows its arrays, since
counting references to them would take longer than its arithmetic.
"""

import math

import numpy as np

from beliefsim.simulator.kernels import borrowed, kernel

_DENSE = 12  # dimensions; below this, skipping zeros saves no time
_LOST = 1e-14  # what is left of a variance is rounding if it is a smaller share than this


@kernel(inline=True)
def predict(A: np.ndarray, Q: np.ndarray, P: np.ndarray, scratch: np.ndarray) -> None:
    """P becomes A P Aᵀ + Q.

    >>> P = np.array([[4.0]])
    >>> predict(np.array([[0.5]]), np.array([[2.0]]), P, np.empty((1, 1)))
    >>> P
    array([[3.]])
    """
    A, Q, P, scratch = borrowed(A), borrowed(Q), borrowed(P), borrowed(scratch)
    sandwich(A, P, scratch, P)
    for i in range(len(P)):
        for j in range(len(P)):
            P[i, j] += Q[i, j]


@kernel(inline=True)
def predict_mean(A: np.ndarray, mean: np.ndarray, scratch: np.ndarray) -> None:
    """The mean becomes A @ mean."""
    A, mean, scratch = borrowed(A), borrowed(mean), borrowed(scratch)
    _multiply(len(A), A, mean, scratch)
    for i in range(len(A)):
        mean[i] = scratch[0, i]


@kernel(inline=True)
def update(
    P: np.ndarray, loading: np.ndarray, noise: float, gain: np.ndarray, scratch: np.ndarray
) -> float:
    """Condition P on a signal of loading @ x, whose `noise` is a variance from 0 to infinity.

    It returns the variance of loading @ x before the signal, and fills `gain`: a mean moves by the
    gain times the signal's surprise.

    >>> P, gain = np.array([[3.0]]), np.empty(1)
    >>> update(P, np.ones(1), 1.0, gain, np.empty((1, 1))), P, gain
    (3.0, array([[0.75]]), array([0.75]))
    """
    P, loading = borrowed(P), borrowed(loading)
    gain, scratch = borrowed(gain), borrowed(scratch)
    d = len(loading)
    if d == 1:
        return _update(1, P, loading, noise, gain, scratch)
    if d == 2:
        return _update(2, P, loading, noise, gain, scratch)
    return _update(d, P, loading, noise, gain, scratch)


@kernel(inline=True)
def _update(
    d: int, P: np.ndarray, loading: np.ndarray, noise: float, gain: np.ndarray, scratch: np.ndarray
) -> float:
    _multiply(d, P, loading, scratch)
    variance = 0.0
    for i in range(d):
        variance += loading[i] * scratch[0, i]
    informative = variance > 0 and noise < math.inf
    for i in range(d):
        gain[i] = scratch[0, i] / (variance + noise) if informative else 0.0
    if informative:
        _project(d, P, gain, loading, noise, scratch)
    return max(variance, 0.0)


@kernel
def project(
    M: np.ndarray, u: np.ndarray, v: np.ndarray, weight: float, scratch: np.ndarray
) -> None:
    """With B = I − u vᵀ, a symmetric M becomes B M Bᵀ + weight·u uᵀ.

    This is Joseph's form of the update, in which a small noise is not lost to rounding.
    """
    M, u, v, scratch = borrowed(M), borrowed(u), borrowed(v), borrowed(scratch)
    _multiply(len(u), M, v, scratch)
    _project(len(u), M, u, v, weight, scratch)


@kernel(inline=True)
def _multiply(d: int, M: np.ndarray, v: np.ndarray, scratch: np.ndarray) -> None:
    """The first row of `scratch` becomes M @ v."""
    for i in range(d):
        total = 0.0
        for j in range(d):
            total += M[i, j] * v[j]
        scratch[0, i] = total


@kernel(inline=True)
def _project(
    d: int, M: np.ndarray, u: np.ndarray, v: np.ndarray, weight: float, scratch: np.ndarray
) -> None:
    for i in range(d):
        along = 0.0
        for j in range(d):
            M[i, j] -= u[i] * scratch[0, j]
            along += M[i, j] * v[j]
        for j in range(i + 1):
            M[i, j] = M[j, i] = M[i, j] - along * u[j] + weight * u[i] * u[j]


@kernel(inline=True)
def sandwich(A: np.ndarray, P: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """`out` becomes A P Aᵀ, for a symmetric P, which may be `out` itself."""
    A, P, scratch, out = borrowed(A), borrowed(P), borrowed(scratch), borrowed(out)
    d = len(A)
    if d == 1:
        _small_sandwich(1, A, P, scratch, out)
    elif d == 2:
        _small_sandwich(2, A, P, scratch, out)
    elif d == 3:
        _small_sandwich(3, A, P, scratch, out)
    else:
        large_sandwich(A, P, scratch, out)


@kernel
def large_sandwich(A: np.ndarray, P: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """`sandwich` with nothing unrolled, which is quicker to compile."""
    A, P, scratch, out = borrowed(A), borrowed(P), borrowed(scratch), borrowed(out)
    d = len(A)
    if d < _DENSE:
        _small_sandwich(d, A, P, scratch, out)
    else:
        _sparse_product(A, P, scratch)
        for i in range(d):
            for j in range(i):
                scratch[i, j], scratch[j, i] = scratch[j, i], scratch[i, j]
        _sparse_product(A, scratch, out)
        for i in range(d):
            for j in range(i):
                out[j, i] = out[i, j]


@kernel(inline=True)
def _small_sandwich(
    d: int, A: np.ndarray, P: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    for i in range(d):
        for j in range(d):
            total = 0.0
            for k in range(d):
                total += A[i, k] * P[j, k]
            scratch[i, j] = total
    for i in range(d):
        for j in range(i + 1):
            total = 0.0
            for k in range(d):
                total += scratch[i, k] * A[j, k]
            out[i, j] = out[j, i] = total


@kernel
def _sparse_product(A: np.ndarray, B: np.ndarray, out: np.ndarray) -> None:
    """`out` becomes A @ B, a row at a time. Most entries of a large transition are zero."""
    d = len(A)
    for i in range(d):
        for j in range(d):
            out[i, j] = 0.0
        for k in range(d):
            entry = A[i, k]
            if entry != 0:
                for j in range(d):
                    out[i, j] += entry * B[k, j]


@kernel(inline=True)
def cholesky(M: np.ndarray) -> int:
    """M becomes the lower triangular L with L Lᵀ = M. It returns the rank.

    A coordinate that the earlier ones fix gets a column of zeros. To draw from a large covariance
    that may be nearly singular, use `covariance_root`.

    >>> M = np.array([[4.0, 2.0], [2.0, 1.0]])
    >>> cholesky(M), M.tolist()
    (1, [[2.0, 0.0], [1.0, 0.0]])
    """
    M = borrowed(M)
    d = len(M)
    if d == 2:
        return _cholesky(2, M)
    if d == 3:
        return _cholesky(3, M)
    return _cholesky(d, M)


@kernel(inline=True)
def _cholesky(d: int, M: np.ndarray) -> int:
    rank = 0
    for i in range(d):
        for j in range(i + 1):
            rest = M[i, j]
            for k in range(j):
                rest -= M[i, k] * M[j, k]
            if j < i:
                M[i, j], M[j, i] = rest / M[j, j] if M[j, j] else 0.0, 0.0
            elif rest > _LOST * M[i, i]:
                M[i, i] = math.sqrt(rest)
                rank += 1
            else:
                M[i, i] = 0.0
    return rank


@kernel
def covariance_root(M: np.ndarray, root: np.ndarray) -> int:
    """Fill `root` so that root @ root.T is M, and return the rank. Later columns are zero.

    It pivots on the coordinate with the largest share of its variance left, which is stable however
    singular M is, and whatever its units.

    >>> root = np.empty((2, 2))
    >>> covariance_root(np.array([[0.0, 0.0], [0.0, 9.0]]), root), root.tolist()
    (1, [[0.0, 0.0], [3.0, 0.0]])
    """
    M, root = borrowed(M), borrowed(root)
    d = len(M)
    for i in range(d):
        for j in range(d):
            root[i, j] = 0.0
    for rank in range(d):
        pivot, share, left = -1, _LOST, 0.0
        for i in range(d):
            rest = M[i, i]
            for k in range(rank):
                rest -= root[i, k] * root[i, k]
            if M[i, i] > 0 and rest > share * M[i, i]:
                pivot, share, left = i, rest / M[i, i], rest
        if pivot < 0:
            return rank
        for i in range(d):
            rest = M[i, pivot]
            for k in range(rank):
                rest -= root[i, k] * root[pivot, k]
            root[i, rank] = rest / math.sqrt(left)
    return d
