"""The functions that a compiled method may call, and stand-ins for those that numba lacks.

The stand-ins are compiled like a user's own helpers. Counts that soon pass 64 bits are floats,
as powers are.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

BUILT_INS = (abs, bool, divmod, float, int, len, max, min, pow, range, round)
#: The functions of `math` that cannot be compiled, among those of Python 3.11 to 3.14.
MISSING_MATH = ("fma", "fsum", "remainder", "sumprod", "ulp")


def isclose(a: float, b: float, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    if math.isinf(a) or math.isinf(b):
        return a == b
    return abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)


def factorial(n: int) -> float:
    return perm(n, n)


def perm(n: int, k: int | None = None) -> float:
    chosen = n if k is None else k
    if n < 0 or chosen < 0:
        raise ValueError("factorial and perm are not defined for negative numbers")
    if chosen > n:
        return 0.0
    ways = 1.0
    for factor in range(n - chosen + 1, n + 1):
        ways *= factor
        if ways == math.inf:
            raise OverflowError("the result of factorial or perm is too large for a float")
    return ways


def comb(n: int, k: int) -> float:
    if n < 0 or k < 0:
        raise ValueError("comb is not defined for negative numbers")
    ways = 1.0 if k <= n else 0.0
    for i in range(1, min(k, n - k) + 1):
        # This is ways·(n − i + 1)/i, with no step larger than the result, so that it stays exact.
        rest = math.fmod(ways, i)
        ways = (ways - rest) / i * (n - i + 1) + rest * (n - i + 1) / i
        if ways == math.inf:
            raise OverflowError("the result of comb is too large for a float")
    return ways


def isqrt(n: int) -> int:
    root = int(math.sqrt(n))
    return root - 1 if root * root > n else root


def cbrt(x: float) -> float:
    if x == 0 or math.isinf(x):
        return float(x)
    root = math.copysign(abs(x) ** (1 / 3), x)
    return root - (root - x / root**2) / 3  # Newton's step mends the rounding of 1/3


def modf(x: float) -> tuple[float, float]:
    fraction = math.copysign(0.0, x) if math.isinf(x) else math.fmod(x, 1.0)
    return fraction, math.copysign(x - fraction, x)


def prod(values: Sequence[float], start: float = 1) -> float:
    product = start
    for value in values:
        product = product * value
    return product


def dist(p: Sequence[float], q: Sequence[float]) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    distance = 0.0
    for i in range(len(p)):
        distance = math.hypot(distance, p[i] - q[i])
    return distance


STAND_INS: dict[object, Callable[..., Any]] = {
    math.cbrt: cbrt,
    math.comb: comb,
    math.dist: dist,
    math.factorial: factorial,
    math.isclose: isclose,
    math.isqrt: isqrt,
    math.modf: modf,
    math.perm: perm,
    math.prod: prod,
}
