"""Operators and functions that give Python's answer, or raise, where numba's would give another.

Floats still overflow, and divide by zero, as NumPy's do.
"""

import math
import operator
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import numpy as np
from numba import types

from .emitting import Code, Value, operation, refusal

FLOAT, INT = types.float64, types.int64
#: Floats hold every integer up to this.
EXACT = 2**53
_LEAST = -(2**63)
_TOO_LARGE = "an integer needs more than the 64 bits that compiled code has"


def _is_nan(x: Value) -> Value:
    return ~x.equals(x)


def _is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def _wrapping(function: Any, a: Value, b: Value) -> Value:
    """The optimiser assumes that signed integers never overflow, and would drop the check."""
    return a.code.apply(function, a.to(types.uint64), b.to(types.uint64)).to(INT)


def _add(code: Code, a: Value, b: Value) -> Value:
    total = _wrapping(operator.add, a, b)
    code.fail_if((a ^ total) & (b ^ total) < 0, OverflowError, _TOO_LARGE)
    return total


def _subtract(code: Code, a: Value, b: Value) -> Value:
    difference = _wrapping(operator.sub, a, b)
    code.fail_if((a ^ b) & (a ^ difference) < 0, OverflowError, _TOO_LARGE)
    return difference


def _multiply(code: Code, a: Value, b: Value) -> Value:
    roughly = abs(a.to(FLOAT) * b.to(FLOAT))
    code.fail_if(roughly > 2.0**63 * (1 - 1e-15), OverflowError, _TOO_LARGE)
    return _wrapping(operator.mul, a, b)


def _divide(function: Any, code: Code, a: Value, b: Value) -> Value:
    code.fail_if(b.equals(0), ZeroDivisionError, "integer division or modulo by zero")
    code.fail_if(a.equals(_LEAST) & b.equals(-1), OverflowError, _TOO_LARGE)
    return code.apply(function, a, b)


def _shift_count(code: Code, count: Value) -> Value:
    code.fail_if(count < 0, ValueError, "negative shift count")
    return code.choose(count > 63, 63, count & 63)


def _shift_left(code: Code, a: Value, b: Value) -> Value:
    count = _shift_count(code, b)
    shifted = code.apply(operator.lshift, a, count)
    lost = ~code.apply(operator.rshift, shifted, count).equals(a) | (b > 63) & ~a.equals(0)
    code.fail_if(lost, OverflowError, _TOO_LARGE)
    return shifted


def _shift_right(code: Code, a: Value, b: Value) -> Value:
    return code.apply(operator.rshift, a, _shift_count(code, b))


def _signed(function: Any, code: Code, a: Value) -> Value:
    code.fail_if(a.equals(_LEAST), OverflowError, _TOO_LARGE)
    return code.apply(function, code.choose(a.equals(_LEAST), 0, a))


_ON_INTEGERS: dict[Any, Callable[..., Value]] = {
    operator.add: _add,
    operator.sub: _subtract,
    operator.mul: _multiply,
    operator.lshift: _shift_left,
    operator.rshift: _shift_right,
    operator.invert: lambda code, a: ~a,  # of a bool too, which numba would only negate
    **{f: partial(_divide, f) for f in (operator.floordiv, operator.mod, divmod)},
    **{f: partial(_signed, f) for f in (operator.neg, abs)},
}


def _operate(function: Any, code: Code, *values: Value) -> Value:
    if function in _ON_INTEGERS and all(value.is_integer for value in values):
        return _ON_INTEGERS[function](code, *(value.to(INT) for value in values))
    if all(value.is_number for value in values):
        if function is operator.pow:
            return _power(code, *values)
        if function in (operator.mod, divmod):
            # The float may stand for an integer, such as 3 ** k, whose last digits it has lost.
            rounded = (abs(values[0].to(FLOAT)) > float(EXACT)) & _is_finite(values[0].to(FLOAT))
            code.fail_if(rounded, OverflowError, "a float above 2**53 has no exact remainder")
    return code.apply(function, *values)


def _power(code: Code, base: Value, exponent: Value) -> Value:
    """Always a float, since in integers 2 ** -1 would be 0."""
    x, y = base.to(FLOAT), exponent.to(FLOAT)
    # The optimiser makes a product or a root of these two, which is many times as fast.
    result = code.either(
        y.equals(2.0) | y.equals(0.5),
        lambda: code.choose(y.equals(2.0), x * x, code.apply(operator.pow, x, 0.5)),
        lambda: code.c_pow(x, y),
    )
    finite = _is_finite(x) & _is_finite(y)
    code.fail_if(finite & _is_nan(result), ValueError, "a negative number has no fractional power")
    too_large = finite & abs(result).equals(math.inf) & ~x.equals(0.0)
    code.fail_if(too_large, OverflowError, "a power is too large for a float")
    return result


@cache
def checked_operator(
    function: Any, in_place: Any = None, exponent: int | None = None
) -> Callable[..., Any]:
    """The operation for an operator.

    `in_place` is its form in `a += b`, if that was written. A power with a small, known `exponent`
    is a product, which keeps an integer an integer.
    """

    def body(code: Code, *values: Value) -> Value:
        if in_place and isinstance(values[0].kind, types.Array):
            if not values[0].kind.mutable:
                raise refusal("it writes to a read-only array")
            return code.apply(in_place, *values)
        if exponent is not None and values[0].is_number:
            one = code.value(1 if values[0].is_integer else 1.0)
            return reduce(partial(_operate, operator.mul, code), [values[0]] * exponent, one)
        return _operate(function, code, *values)

    return operation(body, function.__name__)


def _to_integer(rounding: Any, code: Code, x: Value) -> Value:
    if x.is_integer:
        return x.to(INT)
    if not x.is_number:
        return code.apply(int, x)
    fits = abs(x) < 2.0**63
    code.fail_if(_is_nan(x), ValueError, "cannot convert float NaN to integer")
    code.fail_if(~fits, OverflowError, "cannot convert infinity or a float above 2**63 to integer")
    return code.apply(rounding, code.choose(fits, x, 0.0))


def _round(code: Code, number: Value, digits: Value | None = None) -> Value:
    if digits is None:
        return _to_integer(round, code, number)
    x, places = _float(number), _whole(code, digits)
    scale = code.apply(operator.pow, 10.0, abs(places.to(FLOAT)))
    scaled = code.choose(places < 0, x / scale, x * scale)
    # Scaling can round to a tie that is none: 0.15 is under 0.15, but 0.15 * 10 is 1.5.
    lost = code.choose(
        places < 0, code.fma(scaled * -1.0, scale, x), code.fma(x, scale, scaled * -1.0)
    )
    nearest = code.apply(np.rint, scaled)
    false_tie = abs(scaled - nearest).equals(0.5) & ~lost.equals(0.0)
    nearest = code.choose(false_tie, scaled + code.apply(math.copysign, 0.5, lost), nearest)
    result = code.choose(places < 0, nearest * scale, nearest / scale)
    result = code.choose(nearest.equals(0.0), nearest, result)
    result = code.choose(abs(scaled) < float(EXACT), result, x)
    if not number.is_integer:
        return result
    inexact = (places < 0) & (abs(x) >= float(EXACT))
    code.fail_if(inexact, OverflowError, "compiled code rounds integers only up to 2**53")
    return code.choose((places < 0) & ~inexact, result.to(INT), number)


def _float(x: Value) -> Value:
    if not isinstance(x.kind, types.Integer | types.Float | types.Boolean):
        raise refusal(f"it uses {x.kind} where a number is needed")
    return x.to(FLOAT)


def _whole(code: Code, x: Value) -> Value:
    """An integer argument. A whole float will do, since powers are floats."""
    if x.is_integer:
        return x.to(INT)
    whole = code.apply(np.floor, _float(x)).equals(x) & (abs(x) <= float(EXACT))
    code.fail_if(~whole, TypeError, "'float' object cannot be interpreted as an integer")
    return code.choose(whole, x, 0.0).to(INT)


def _real_function(function: Any, code: Code, *values: Value) -> Value:
    """As Python does, find a bad argument by the NaN or the infinity that it gives."""
    name, xs = function.__name__, [_float(value) for value in values]
    outside = f"math domain error in {name}"
    result = code.apply(function, *xs)
    if function is math.sqrt:
        code.fail_if(xs[0] < 0.0, ValueError, outside)
        return result
    with code.rarely(~_is_finite(result)):
        numbers = reduce(operator.and_, [~_is_nan(x) for x in xs])
        code.fail_if(numbers & _is_nan(result), ValueError, outside)
        infinite = reduce(operator.and_, map(_is_finite, xs)) & abs(result).equals(math.inf)
        if function in _WITH_POLES:
            code.fail_if(infinite & _WITH_POLES[function](xs[0]), ValueError, outside)
        code.fail_if(infinite, OverflowError, f"math range error in {name}")
    return result


#: For an infinite result, whether the first argument is at a pole, and not merely too large.
_WITH_POLES: dict[Any, Callable[[Value], Value]] = {
    **dict.fromkeys((math.log, math.log2, math.log10, math.log1p, math.atanh), _is_finite),
    **dict.fromkeys((math.gamma, math.lgamma), lambda x: x <= 0.0),
    math.pow: lambda x: x.equals(0.0),
}


def _log(code: Code, x: Value, base: Value | None = None) -> Value:
    natural = _real_function(math.log, code, x)
    return natural if base is None else natural / _real_function(math.log, code, base)


def _ldexp(code: Code, x: Value, exponent: Value) -> Value:
    n = _whole(code, exponent)
    n = code.choose(n > 5000, 5000, code.choose(n < -5000, -5000, n))  # C takes only 32 bits
    result = code.apply(math.ldexp, _float(x), n)
    code.fail_if(_is_finite(_float(x)) & ~_is_finite(result), OverflowError, "math range error")
    return result


def _hypot(code: Code, *values: Value) -> Value:
    return reduce(partial(code.apply, math.hypot), map(_float, values), code.value(0.0))


def _gcd(code: Code, *values: Value) -> Value:
    sizes = [_signed(abs, code, _whole(code, value)) for value in values]
    return reduce(partial(code.apply, math.gcd), sizes, code.value(0))


def _lcm(code: Code, *values: Value) -> Value:
    result = code.value(1)
    for value in values:
        size = _signed(abs, code, _whole(code, value))
        share = code.apply(operator.floordiv, size, code.apply(math.gcd, result, size))
        result = _multiply(code, result, share)
    return result


def _range(code: Code, *values: Value) -> Value:
    return code.apply(range, *(_whole(code, value) for value in values))


def _extreme(beats: Any, function: Any, code: Code, *values: Value) -> Value:
    """`min` or `max`, which in Python keep the earlier value when one of two is NaN."""
    if len(values) == 1 and isinstance(values[0].kind, types.BaseTuple):
        values = tuple(code.unpack(values[0]))
    elif len(values) == 1:
        return code.apply(function, *values)
    kind = code.typing.unify_types(*(value.kind for value in values))
    if not all(value.is_number for value in values):
        return code.apply(function, *values)
    best = values[0].to(kind)
    for value in values[1:]:
        best = code.choose(code.apply(beats, value.to(kind), best), value.to(kind), best)
    return best


_REAL = (
    *(math.sqrt, math.pow, math.exp, math.exp2, math.expm1, math.log10, math.log1p, math.log2),
    *(math.sin, math.cos, math.tan, math.asin, math.acos, math.sinh, math.cosh),
    *(math.acosh, math.atanh, math.gamma, math.lgamma),
)
_FUNCTIONS: dict[Any, Callable[..., Value]] = {
    **{f: partial(_real_function, f) for f in _REAL},
    **{f: partial(_to_integer, f) for f in (int, math.ceil, math.floor, math.trunc)},
    **{f: partial(_operate, f) for f in (abs, divmod)},
    float: lambda code, x: _float(x),
    max: partial(_extreme, operator.gt, max),
    min: partial(_extreme, operator.lt, min),
    pow: partial(_operate, operator.pow),
    range: _range,
    round: _round,
    math.fmod: partial(_real_function, np.fmod),
    math.gcd: _gcd,
    math.hypot: _hypot,
    math.lcm: _lcm,
    math.ldexp: _ldexp,
    math.log: _log,
}


@cache
def checked_function(function: Any) -> Any:
    """The operation for a built-in or a function of `math`, or itself if numba's is right."""
    if function in _FUNCTIONS:
        return operation(_FUNCTIONS[function], function.__name__)
    return function
