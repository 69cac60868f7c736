"""The kernels that take a linear system from one time to another: x becomes A x + N(0, Q).

They read `dynamics`, a flat array that holds the number of components, a row for
each, and then the matrices of those with no closed form. See docs/methods/processes.md.
"""

import math

import numpy as np

from beliefsim.simulator.kernels import borrowed, exp, expm1, fma, kernel, pick

from .kalman import large_sandwich

# The kinds of component. All but the last two have closed forms.
MARKOV, TREND, ROTATION, MATERN_32, MATERN_52, CONTINUOUS, DISCRETE = range(7)

# A component's row. FIRST is its first coordinate, and MATRICES is where its matrices start. NOISE
# is a diffusion, or a Matérn process's variance. SPAN is a rotation's period, the time between
# discrete steps, or the longest gap that a continuous component's power series covers. TRIANGULAR
# says that a discrete one's transition is squared in another basis.
KIND, FIRST, SIZE, RATE, NOISE, SPAN, MATRICES, TRIANGULAR = range(8)
ROW = 8

# A power series of this many terms is exact to rounding for ‖drift‖·gap up to the reach.
SERIES_TERMS, SERIES_REACH = 14, 0.25

_FORGOTTEN = 800.0  # exp(−800) is zero in floating point
_GAMMA_SERIES = tuple(120 / math.factorial(5 + k) for k in reversed(range(16)))

Numbers = tuple[float, ...]
Blocks = tuple[Numbers, Numbers]


@kernel(inline=True)
def transition(
    dynamics: np.ndarray, start: float, stop: float, A: np.ndarray, Q: np.ndarray
) -> None:
    """Fill the d × d arrays A and Q, from the time `start` to a `stop` that is no earlier."""
    dynamics, A, Q = borrowed(dynamics), borrowed(A), borrowed(Q)
    count, gap = int(dynamics[0]), stop - start
    if count > 1:
        for i in range(len(A)):
            for j in range(len(A)):
                A[i, j] = Q[i, j] = 0.0
    for component in range(count):
        row = 1 + component * ROW
        kind, i = dynamics[row + KIND], int(dynamics[row + FIRST])
        numbers = dynamics[row + RATE], dynamics[row + NOISE], dynamics[row + SPAN]
        if kind == MARKOV:
            _place(markov_blocks(numbers, gap), i, A, Q)
        elif kind == TREND:
            _place(trend_blocks(numbers, gap), i, A, Q)
        elif kind == ROTATION:
            _place(rotation_blocks(numbers, gap), i, A, Q)
        elif kind == MATERN_32:
            _place(matern_32_blocks(numbers, gap), i, A, Q)
        elif kind == MATERN_52:
            _place(matern_52_blocks(numbers, gap), i, A, Q)
        else:
            fill_general(dynamics, row, start, stop, A, Q)


@kernel(inline=True)
def same_transition(
    dynamics: np.ndarray, start: float, stop: float, other_start: float, other_stop: float
) -> bool:
    """Whether two stretches of time have the same A and Q. A NaN time matches nothing."""
    dynamics, same = borrowed(dynamics), True
    for component in range(int(dynamics[0])):
        row = 1 + component * ROW
        if dynamics[row + KIND] == DISCRETE:
            step = dynamics[row + SPAN]
            same &= _steps(start, stop, step) == _steps(other_start, other_stop, step)
        else:
            same &= stop - start == other_stop - other_start
    return same


@kernel(inline=True)
def scalar_step(dynamics: np.ndarray, start: float, stop: float) -> tuple[float, float]:
    """A and Q of any system of one dimension, as numbers."""
    dynamics, row = borrowed(dynamics), 1
    if dynamics[row + KIND] != DISCRETE:
        return markov_step(dynamics[row + RATE], dynamics[row + NOISE], stop - start)
    matrices = int(dynamics[row + MATRICES])
    power, variance = dynamics[matrices], dynamics[matrices + 1]
    steps, a, q = _steps(start, stop, dynamics[row + SPAN]), 1.0, 0.0
    while steps >= 1:
        half = np.floor(steps / 2)
        if steps > 2 * half:
            a, q = power * a, power * power * q + variance
        steps, power, variance = half, power * power, power * power * variance + variance
    return a, q


@kernel(inline=True)
def tick(time: float, step: float) -> float:
    """How many steps have been made by `time`. Rounding does not make 0.3 fall short of 3 × 0.1.

    >>> tick(0.3, 0.1), tick(0.29, 0.1)
    (3.0, 2.0)
    """
    steps = time / step
    nearest = np.rint(steps)
    return nearest if abs(steps - nearest) <= 1e-11 + 2.0**-50 * abs(steps) else np.floor(steps)


@kernel(inline=True)
def _steps(start: float, stop: float, step: float) -> float:
    return tick(stop, step) - tick(start, step)


@kernel
def fill_general(
    dynamics: np.ndarray, row: int, start: float, stop: float, A: np.ndarray, Q: np.ndarray
) -> None:
    """Fill a general component's blocks: for a short stretch, which is then doubled as needed."""
    dynamics, A, Q = borrowed(dynamics), borrowed(A), borrowed(Q)
    first, n = int(dynamics[row + FIRST]), int(dynamics[row + SIZE])
    at, span = int(dynamics[row + MATRICES]), dynamics[row + SPAN]
    discrete = dynamics[row + KIND] == DISCRETE
    length = _steps(start, stop, span) if discrete else (stop - start) / span
    doublings = 0
    if length > 1:
        doublings = math.frexp(min(length, 1e308))[1] - (1 if discrete else 0)
    triangular = doublings > 0 and dynamics[row + TRIANGULAR] != 0
    at += 2 * n * n if triangular else 0
    short = 1.0 if discrete and length > 1 else math.ldexp(min(length, 1e308), -doublings)
    # One step is a series of one term. A's diagonal is left without its 1 in continuous time.
    for i in range(n):
        for j in range(n):
            a = q = 0.0
            for term in range((1 if discrete else SERIES_TERMS) - 1, -1, -1):
                entry = at + 2 * ((i * n + j) * (1 if discrete else SERIES_TERMS) + term)
                a, q = (a + dynamics[entry]) * short, (q + dynamics[entry + 1]) * short
            A[first + i, first + j], Q[first + i, first + j] = a, q
    if doublings:
        _double(A, Q, first, n, discrete, length, doublings)
    elif not discrete or length == 0:
        for i in range(first, first + n):
            A[i, i] += 1
    if triangular:
        _change_basis(dynamics, at + 2 * n * n, A, Q, first, n)


@kernel
def _change_basis(
    dynamics: np.ndarray, at: int, A: np.ndarray, Q: np.ndarray, first: int, n: int
) -> None:
    """The blocks become V A V⁻¹ and V Q Vᵀ. V and V⁻¹ alternate in `dynamics`, from `at`."""
    half = np.zeros((2, n, n))
    for i in range(n):
        for j in range(n):
            for k in range(n):
                half[0, i, j] += dynamics[at + 2 * (i * n + k)] * A[first + k, first + j]
                half[1, i, j] += dynamics[at + 2 * (i * n + k)] * Q[first + k, first + j]
    for i in range(n):
        for j in range(n):
            a = q = 0.0
            for k in range(n):
                a += half[0, i, k] * dynamics[at + 2 * (k * n + j) + 1]
                q += half[1, max(i, j), k] * dynamics[at + 2 * (min(i, j) * n + k)]
            A[first + i, first + j], Q[first + i, first + j] = a, q


@kernel
def _double(
    A: np.ndarray, Q: np.ndarray, first: int, n: int, discrete: bool, length: float, doublings: int
) -> None:
    """Double the stretch repeatedly, adding one discrete step for each binary 1 in `length`."""
    work = np.empty((7, n, n))
    a, q, one_a, one_q, new, scratch = work[0], work[1], work[2], work[3], work[4], work[5]
    # The diagonal less 1 is kept too, or a slow decay beside a fast one would be lost to rounding.
    change = work[6, 0]
    for i in range(n):
        for j in range(n):
            a[i, j] = one_a[i, j] = A[first + i, first + j]
            q[i, j] = one_q[i, j] = Q[first + i, first + j]
        change[i] = a[i, i]
        a[i, i] += 0.0 if discrete else 1.0
    for digit in range(doublings - 1, -1, -1):
        odd = discrete and np.fmod(np.floor(math.ldexp(length, -digit)), 2) == 1
        for turn in range(2 if odd else 1):
            then_a, then_q = (one_a, one_q) if turn else (a, q)
            large_sandwich(then_a, q, scratch, new)
            for i in range(n):
                for j in range(n):
                    q[i, j], scratch[i, j] = then_q[i, j] + new[i, j], 0.0
                for k in range(n):
                    for j in range(n):
                        scratch[i, j] += then_a[i, k] * a[k, j]
                change[i] *= 2 + change[i]
                for k in range(n):
                    change[i] += a[i, k] * a[k, i] if k != i else 0.0
                if not discrete and abs(change[i]) < 0.5:
                    scratch[i, i] = 1 + change[i]
                else:
                    change[i] = scratch[i, i] - 1
            for i in range(n):
                for j in range(n):
                    a[i, j] = scratch[i, j]
    for i in range(n):
        for j in range(n):
            A[first + i, first + j], Q[first + i, first + j] = a[i, j], q[i, j]


@kernel(inline=True)
def markov_step(decay: float, diffusion: float, gap: float) -> tuple[float, float]:
    """A and Q for dx = −decay·x dt + √diffusion dW."""
    change = expm1(-decay * gap)
    faded = -change * (2 + change) / (2 * decay)
    return 1 + change, diffusion * (faded if abs(decay * gap) > 1e-17 else gap)


@kernel(inline=True)
def phase(time: float, period: float) -> float:
    """The angle reached at `time`. Whole turns come off first, exactly."""
    return 2 * math.pi * (np.fmod(time, period) / period)


@kernel(inline=True)
def _poisson(x: float, none: float) -> tuple[float, float, float, float, float]:
    """The chances of 1, 2, 3, 4 and more events, if x are expected and `none` is exp(−x)."""
    one = none * x
    two = one * x * (1 / 2)
    three = two * x * (1 / 3)
    four = three * x * (1 / 4)
    series = 0.0
    for coefficient in _GAMMA_SERIES:
        series = fma(series, x, coefficient)
    more = pick(x >= 1, 1 - (none + one + two + three + four), four * x * (1 / 5) * series)
    return one, two, three, four, more


# Each closed form gives a component's blocks of A and Q for a gap, row by row. It has no branches,
# so that a loop over agents vectorises. `numbers` are the component's RATE, NOISE and SPAN.


@kernel(inline=True)
def markov_blocks(numbers: Numbers, gap: float) -> Blocks:
    slope, gained = markov_step(numbers[0], numbers[1], gap)
    return (slope,), (gained,)


@kernel(inline=True)
def trend_blocks(numbers: Numbers, gap: float) -> Blocks:
    return (1.0, gap, 0.0, 1.0), (numbers[1] * gap, 0.0, 0.0, 0.0)


@kernel(inline=True)
def rotation_blocks(numbers: Numbers, gap: float) -> Blocks:
    angle = numbers[0] * phase(gap, numbers[2])
    cosine, sine = math.cos(angle), math.sin(angle)
    return (cosine, sine, -sine, cosine), (0.0, 0.0, 0.0, 0.0)


@kernel(inline=True)
def matern_32_blocks(numbers: Numbers, gap: float) -> Blocks:
    """The state is the value and its derivative with respect to u = rate·t."""
    u, variance = min(numbers[0] * gap, _FORGOTTEN), numbers[1]
    e = exp(-u)
    A = e * (1 + u), e * u, -e * u, e * (1 - u)
    one, two, three, four, more = _poisson(2 * u, e * e)
    q00, q01 = variance * (three + four + more), variance * two
    q11 = variance * (2 * one + three + four + more)
    return A, (q00, q01, q01, q11)


@kernel(inline=True)
def matern_52_blocks(numbers: Numbers, gap: float) -> Blocks:
    """The state is the value and its first two derivatives with respect to u = rate·t."""
    u, variance = min(numbers[0] * gap, _FORGOTTEN), numbers[1]
    e, h, third = exp(-u), u * u / 2, variance / 3
    top = e * (1 + u + h), e * (u + 2 * h), e * h
    middle = -e * h, e * (1 + u - 2 * h), e * (u - h)
    bottom = e * (h - u), e * (2 * h - 3 * u), e * (1 - 2 * u + h)
    one, two, three, four, more = _poisson(2 * u, e * e)
    q00, q01, q02 = variance * more, variance * four, third * (2 * three - 4 * four - more)
    q11, q12 = third * (4 * three - 2 * four + more), third * 8 * middle[2] * middle[2]
    q22 = third * (8 * one - 8 * two + 12 * three + 3 * more)
    return top + middle + bottom, (q00, q01, q02, q01, q11, q12, q02, q12, q22)


@kernel(inline=True)
def _place(blocks: Blocks, first: int, A: np.ndarray, Q: np.ndarray) -> None:
    """Put a component's blocks on the diagonals of A and Q, from its first coordinate."""
    d = int(math.sqrt(len(blocks[0])))
    for k, slope in enumerate(blocks[0]):
        A[first + k // d, first + k % d] = slope
    for k, shock in enumerate(blocks[1]):
        Q[first + k // d, first + k % d] = shock
