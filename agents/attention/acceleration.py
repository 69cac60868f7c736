"""Anderson's acceleration of an iteration x → image(x), for use inside kernels.

The next x mixes the last few images so as to cancel their residuals. Where that goes astray, the
iteration returns to its best point and takes plain steps for a while, each time for longer.
"""

import math

import numpy as np

from beliefsim.environments.linear.kalman import cholesky
from beliefsim.simulator.kernels import kernel

GOING, SETTLED, FAILED = range(3)

_DEPTH = 6
_NEAR = 0.1  # acceleration starts below this error
_ASTRAY = 1e3  # times the least error so far
_PATIENCE = 30  # steps that may fail to improve on it
_ROUNDING = 1e-7  # an error that stops falling below this is put down to rounding
_RIDGE = 1e-13

# The rows of `memory`: changes in the image, changes in the residual, and three more.
_LAST_IMAGE, _LAST_RESIDUAL, _BEST_IMAGE = 2 * _DEPTH, 2 * _DEPTH + 1, 2 * _DEPTH + 2
MEMORY_ROWS = 2 * _DEPTH + 3

# `progress` has a matrix for the least squares, a row for its solution, and a row of counters.
PROGRESS_SHAPE = _DEPTH + 2, _DEPTH
_MIX, _COUNTERS = _DEPTH, _DEPTH + 1
_REMEMBERED, _PLAIN_LEFT, _PLAIN_STEPS, _LEAST_ERROR, _WAITED, _DAMPING = range(6)


@kernel(inline=True)
def restart(progress: np.ndarray, accelerated: bool) -> None:
    """Begin a new iteration."""
    counters = progress[_COUNTERS]
    counters[_REMEMBERED] = counters[_WAITED] = counters[_DAMPING] = 0.0
    counters[_PLAIN_LEFT], counters[_PLAIN_STEPS] = 0.0 if accelerated else math.inf, 4.0
    counters[_LEAST_ERROR] = math.inf


@kernel
def improve(
    x: np.ndarray,
    image: np.ndarray,
    weights: np.ndarray,
    tolerance: float,
    memory: np.ndarray,
    progress: np.ndarray,
) -> int:
    """Move x on, and say whether it has settled. The error is the largest weighted residual."""
    counters, error, total = progress[_COUNTERS], 0.0, 0.0
    for i in range(len(x)):
        error = max(error, abs(weights[i] * (image[i] - x[i])))
        total += weights[i] * image[i]
    extrapolated = counters[_REMEMBERED] > 1
    if not math.isfinite(total):
        error = math.inf
        if not extrapolated:
            return FAILED
    counters[_WAITED] += 1
    if error < counters[_LEAST_ERROR]:
        counters[_LEAST_ERROR], counters[_WAITED] = error, 0.0
        _copy(image, memory[_BEST_IMAGE])
    stuck, least = counters[_WAITED] > _PATIENCE, counters[_LEAST_ERROR]
    if error <= tolerance or (stuck and least < _ROUNDING and not extrapolated):
        _copy(memory[_BEST_IMAGE], x)
        return SETTLED

    # On a slow problem, acceleration can wander for long before it pays.
    lost = counters[_WAITED] > (_PATIENCE if least < _ROUNDING else 5 * _PATIENCE)
    if extrapolated and (lost or error > _ASTRAY * least):
        _copy(memory[_BEST_IMAGE], x)
        counters[_PLAIN_STEPS] *= 2
        counters[_PLAIN_LEFT], counters[_LEAST_ERROR] = counters[_PLAIN_STEPS], math.inf
        counters[_REMEMBERED] = 0
    elif extrapolated or (counters[_PLAIN_LEFT] <= 0 and error < _NEAR):
        _extrapolate(x, image, weights, memory, progress)
    else:
        counters[_PLAIN_LEFT] -= 1
        counters[_REMEMBERED] = 0
        if stuck:  # perhaps in a cycle, which shorter steps break
            counters[_DAMPING] = min((1 + counters[_DAMPING]) / 2, 0.875)
            counters[_LEAST_ERROR] = math.inf
        for i in range(len(x)):
            x[i] = image[i] + counters[_DAMPING] * (x[i] - image[i])
    return GOING


@kernel(inline=True)
def _extrapolate(
    x: np.ndarray, image: np.ndarray, weights: np.ndarray, memory: np.ndarray, progress: np.ndarray
) -> None:
    steps = int(progress[_COUNTERS, _REMEMBERED])
    progress[_COUNTERS, _REMEMBERED] += 1
    newest, count = (steps - 1) % _DEPTH, min(steps, _DEPTH)
    for i in range(len(x)):
        residual = image[i] - x[i]
        memory[newest, i] = image[i] - memory[_LAST_IMAGE, i]
        memory[_DEPTH + newest, i] = residual - memory[_LAST_RESIDUAL, i]
        memory[_LAST_IMAGE, i], memory[_LAST_RESIDUAL, i], x[i] = image[i], residual, image[i]
    products, mix = progress[:_DEPTH], progress[_MIX]
    for a in range(_DEPTH):
        for b in range(a + 1):
            products[a, b] = _product(memory, _DEPTH + a, _DEPTH + b, weights) if a < count else 0.0
        products[a, a] *= 1 + _RIDGE
        mix[a] = _product(memory, _DEPTH + a, _LAST_RESIDUAL, weights) if a < count else 0.0
    cholesky(products)
    solve_factored(products, mix)
    for a in range(count):
        for i in range(len(x)):
            x[i] -= mix[a] * memory[a, i]


@kernel(inline=True)
def _product(rows: np.ndarray, a: int, b: int, weights: np.ndarray) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += (weights[i] * rows[a, i]) * (weights[i] * rows[b, i])
    return total


@kernel(inline=True)
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@kernel(inline=True)
def solve_factored(L: np.ndarray, x: np.ndarray) -> None:
    """x becomes the solution of L Lᵀ y = x, with zeros where L has a column of zeros."""
    for a in range(len(L)):
        for b in range(a):
            x[a] -= L[a, b] * x[b]
        x[a] = x[a] / L[a, a] if L[a, a] else 0.0
    for a in range(len(L) - 1, -1, -1):
        for b in range(a + 1, len(L)):
            x[a] -= L[b, a] * x[b]
        x[a] = x[a] / L[a, a] if L[a, a] else 0.0
