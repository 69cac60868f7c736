"""The signals that a rationally inattentive agent designs for itself at one wake-up.

It minimises tr(Ω P) + cost × nats over all posteriors P ⪯ S, within a capacity. The signals that do
so are independent, and each has loadings of prior variance 1, so a precision p brings
½ log(1 + p) nats. docs/methods/attention.md derives them.

The kernels fill the first rows of `loadings` and `precisions`, which have d, and return how many
they filled and ω: the price of a nat, or its shadow price, over 2. `scratch` is 4 × d × d.
"""

import math

import numpy as np

from beliefsim.environments.linear.kalman import covariance_root
from beliefsim.simulator.kernels import kernel

_ROUNDING = 1e-15
NOISE = 1e-14  # an eigenvalue that is a smaller share of the largest is rounding
_SWEEPS = 40


@kernel(inline=True)
def design_signals(
    S: np.ndarray,
    benefits: np.ndarray,
    cost: float,
    capacity: float,
    loadings: np.ndarray,
    precisions: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, float]:
    """The signals for any symmetric matrix of benefits Ω."""
    d, root, directions = len(S), scratch[3], scratch[2]
    rank = covariance_root(S, directions)
    for i in range(d):
        for j in range(d):
            root[i, j] = directions[j, i]
    count, price = _principal(root, rank, benefits, cost, capacity, precisions, scratch)
    for signal in range(count):
        eigenvalue = precisions[signal]
        for i in range(d):
            total = 0.0
            for j in range(d):
                total += benefits[i, j] * directions[signal, j]
            loadings[signal, i] = total / eigenvalue
        precisions[signal] = eigenvalue / price - 1
    return count, price


@kernel(inline=True)
def design_myopic_signals(
    S: np.ndarray,
    targets: np.ndarray,
    cost: float,
    capacity: float,
    loadings: np.ndarray,
    precisions: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, float]:
    """The same if Ω = targetsᵀ targets, with at most d targets. One needs no eigenvalues."""
    count, price = _principal(targets, len(targets), S, cost, capacity, precisions, scratch)
    for signal in range(count):
        eigenvalue = precisions[signal]
        for i in range(len(S)):
            loadings[signal, i] = scratch[2, signal, i] / math.sqrt(eigenvalue)
        precisions[signal] = eigenvalue / price - 1
    return count, price


@kernel(inline=True)
def _principal(
    B: np.ndarray,
    rank: int,
    X: np.ndarray,
    cost: float,
    capacity: float,
    eigenvalues: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, float]:
    """Find the eigenvalues of B X Bᵀ above ω, for B's first `rank` rows. Returns how many, and ω.

    For each eigenvector u, a row of scratch[2] gets Bᵀu.
    """
    d, product, M, directions = len(X), scratch[0], scratch[1], scratch[2]
    for a in range(rank):
        for j in range(d):
            product[a, j], directions[a, j] = 0.0, B[a, j]
        for i in range(d):
            if B[a, i]:
                for j in range(d):
                    product[a, j] += B[a, i] * X[i, j]
        for b in range(a + 1):
            total = 0.0
            for j in range(d):
                total += product[a, j] * B[b, j]
            M[a, b] = M[b, a] = total
    price = cost / 2
    if capacity < math.inf:  # ω is at least what the whole capacity would leave of one eigenvalue
        price = max(price, _largest(M, rank) * math.exp(-2 * capacity))
    if rank > 1:
        _diagonalise(M, rank, directions, price)
    largest = _largest(M, rank)
    if capacity < math.inf and rank > 1:
        price = max(cost / 2, _shadow_price(M, rank, capacity, largest))
    count = 0
    for a in range(rank):
        if M[a, a] > max(price, NOISE * largest):
            eigenvalues[count] = M[a, a]
            for j in range(d):
                directions[count, j] = directions[a, j]
            count += 1
    return count, price


@kernel(inline=True)
def _largest(M: np.ndarray, size: int) -> float:
    largest = 0.0
    for a in range(size):
        largest = max(largest, M[a, a])
    return largest


@kernel
def _diagonalise(M: np.ndarray, size: int, rows: np.ndarray, floor: float) -> None:
    """Jacobi's rotations, on the first `size` rows and columns of M, and with them on `rows`.

    They keep small eigenvalues accurate beside large ones, down to the size of `floor`. Directions
    that are far below it, even all together, are not told apart.
    """
    slight = floor / (4 * size)
    for _ in range(_SWEEPS):
        rotated = False
        for a in range(size - 1):
            for b in range(a + 1, size):
                first, second, between = M[a, a], M[b, b], M[a, b]
                scale = max(abs(first), floor) * max(abs(second), floor)
                if max(first, second) < slight or not between**2 > _ROUNDING**2 * scale:
                    continue
                rotated, half = True, (second - first) / 2
                radius = math.sqrt(half * half + between * between)
                tangent = between / (half + math.copysign(radius, half))
                cosine = 1 / math.sqrt(1 + tangent * tangent)
                sine = tangent * cosine
                _rotate(rows, a, b, rows.shape[1], cosine, sine)
                _rotate(M, a, b, size, cosine, sine)
                M[a, a], M[b, b] = first - tangent * between, second + tangent * between
                M[a, b] = M[b, a] = 0.0
                for k in range(size):
                    M[k, a], M[k, b] = M[a, k], M[b, k]
        if not rotated:
            return


@kernel(inline=True)
def _rotate(M: np.ndarray, a: int, b: int, width: int, cosine: float, sine: float) -> None:
    first, second = M[a], M[b]
    for k in range(width):
        x, y = first[k], second[k]
        first[k], second[k] = cosine * x - sine * y, sine * x + cosine * y


@kernel
def _shadow_price(M: np.ndarray, size: int, capacity: float, largest: float) -> float:
    """The ω at which ½ Σ log(eigenvalue / ω), over those on M's diagonal above ω, is the capacity.

    Each round shares the capacity among those above the last ω, which can only raise ω.
    """
    price = NOISE * largest
    for _ in range(size):
        logarithms, count = 0.0, 0
        for a in range(size):
            if M[a, a] > price:
                logarithms += math.log(M[a, a] / largest)
                count += 1
        if not count:
            break
        level = largest * math.exp((logarithms - 2 * capacity) / count)
        if level <= price:
            return level
        price = level
    return price
