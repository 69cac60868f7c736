"""Elementary functions without branches or library calls, so that loops over them vectorise.

Each reduces its argument and sums a Taylor series. `log`, `exp` and `expm1` are good to a few
units in the last place.
"""

import math

import numpy as np

from .decorator import kernel
from .primitives import bits, fma, from_bits, pick

_SHIFT = np.uint64(52)
_MANTISSA = np.uint64(2**52 - 1)
_TWO_52 = np.float64(2.0**52).view(np.uint64)
_ROOT_HALF = np.float64(math.sqrt(0.5)).view(np.uint64)
_ONE = np.float64(1.0).view(np.uint64)
_ROUNDER = 1.5 * 2.0**52  # adding this rounds to a whole number, left in the lowest bits
_LN2 = math.log(2)
_LN2_HIGH = float(np.float32(_LN2))
_LN2_LOW = -1.904654299957768e-09  # ln 2 − _LN2_HIGH

_ATANH = tuple(2 / (2 * k + 1) for k in reversed(range(10)))
_EXPM1 = tuple(1 / math.factorial(k) for k in reversed(range(1, 15)))
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(6)))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in reversed(range(1, 7)))


@kernel(inline=True)
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """Horner's rule on the odd and the even powers, side by side. The count must be even."""
    square, odd, even = x * x, coefficients[0], coefficients[1]
    for k in range(2, len(coefficients), 2):
        odd, even = fma(odd, square, coefficients[k]), fma(even, square, coefficients[k + 1])
    return fma(odd, x, even)


@kernel(inline=True)
def whole(x: float) -> np.uint64:
    """A whole float in [0, 2⁵²) as an unsigned integer.

    >>> whole(3.0)
    3
    """
    return bits(x + 2.0**52) & _MANTISSA


@kernel(inline=True)
def log(x: float) -> float:
    """The logarithm of a positive, normal float.

    >>> round(log(2.0), 6)
    0.693147
    """
    word = bits(x) + (_ONE - _ROOT_HALF)
    exponent = from_bits((word >> _SHIFT) | _TWO_52) - (2.0**52 + 1023)
    m = from_bits((word & _MANTISSA) + _ROOT_HALF)
    s = (m - 1) / (m + 1)
    return fma(exponent, _LN2, s * _polynomial(_ATANH, s * s))


@kernel(inline=True)
def expm1(x: float) -> float:
    """exp(x) − 1, for x ≤ 0.

    >>> round(expm1(-1.0), 6)
    -0.632121
    """
    scale, rest = _exponential(x)
    return fma(scale, rest, scale - 1)


@kernel(inline=True)
def exp(x: float) -> float:
    """exp(x), for x ≤ 0. It is 0 below −400, so that its products are seldom slow subnormals.

    >>> round(exp(-1.0), 6)
    0.367879
    """
    scale, rest = _exponential(x)
    return pick(x > -400, fma(scale, rest, scale), 0.0)


@kernel(inline=True)
def _exponential(x: float) -> tuple[float, float]:
    """A power of two and a small rest, so that exp(x) is the power times 1 + rest."""
    x = max(x, -700.0)
    rounded = fma(x, 1 / _LN2, _ROUNDER)
    k = rounded - _ROUNDER
    r = fma(k, -_LN2_LOW, fma(k, -_LN2_HIGH, x))
    return from_bits((bits(rounded) << _SHIFT) + _ONE), r * _polynomial(_EXPM1, r)


@kernel(inline=True)
def cos_sin(angle: float) -> tuple[float, float]:
    """The cosine and sine of an angle within ±π/4, to 10⁻¹¹: far finer than a random one.

    >>> round(cos_sin(math.pi / 6)[1], 6)
    0.5
    """
    square = angle * angle
    return fma(square, _polynomial(_COSINE, square), 1.0), angle * _polynomial(_SINE, square)
