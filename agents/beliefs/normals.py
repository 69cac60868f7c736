"""The weighted normals of which a mixture is made, and their algebra, one lane at a time.

A normal is over the state θ and, if the mixture is `joint`, over its Gaussian term g as well. Both
are less their prior means. `joint` is a constant wherever a stage calls these, so a mixture over θ
alone compiles to none of g's arithmetic.
"""

import math
from typing import NamedTuple

from beliefsim.simulator.engine import COLUMN
from beliefsim.simulator.kernels import (
    Pointer,
    kernel,
    pick,
    shifted,
)

from .kalman import new_if

#: How many columns a normal takes, if it is over θ alone and if it is joint.
PLAIN_WIDTH, JOINT_WIDTH = 3, 6
_TINY = 1e-300


class Normal(NamedTuple):
    weight: float
    mean: float
    variance: float
    g_mean: float
    g_variance: float
    covariance: float


@kernel(inline=True)
def slot(columns: Pointer, number: int, joint: bool) -> Pointer:
    """The columns of one of several normals that lie side by side."""
    return shifted(columns, number * (JOINT_WIDTH if joint else PLAIN_WIDTH) * COLUMN)


@kernel(inline=True)
def load(at: Pointer, i: int, joint: bool) -> Normal:
    weight, mean, variance = at[i], at[COLUMN + i], at[2 * COLUMN + i]
    if not joint:
        return Normal(weight, mean, variance, 0.0, 0.0, 0.0)
    return Normal(
        weight, mean, variance, at[3 * COLUMN + i], at[4 * COLUMN + i], at[5 * COLUMN + i]
    )


@kernel(inline=True)
def store(at: Pointer, i: int, joint: bool, x: Normal) -> None:
    at[i], at[COLUMN + i], at[2 * COLUMN + i] = x.weight, x.mean, x.variance
    if joint:
        at[3 * COLUMN + i], at[4 * COLUMN + i] = x.g_mean, x.g_variance
        at[5 * COLUMN + i] = x.covariance


@kernel(inline=True)
def either(condition: bool, new: Normal, old: Normal) -> Normal:
    return Normal(
        new_if(condition, new.weight, old.weight),
        new_if(condition, new.mean, old.mean),
        new_if(condition, new.variance, old.variance),
        new_if(condition, new.g_mean, old.g_mean),
        new_if(condition, new.g_variance, old.g_variance),
        new_if(condition, new.covariance, old.covariance),
    )


@kernel(inline=True)
def carried(x: Normal, chance: float, a: float, q: float) -> Normal:
    """x after g has become a·g + N(0, q), which moves θ as much, with its weight times `chance`."""
    b = a - 1
    return Normal(
        x.weight * chance,
        x.mean + b * x.g_mean,
        max(x.variance + b * (2 * x.covariance + b * x.g_variance), 0.0) + q,
        a * x.g_mean,
        a * a * x.g_variance + q,
        a * (x.covariance + b * x.g_variance) + q,
    )


@kernel(inline=True)
def jumped(x: Normal, weight: float, variance: float) -> Normal:
    """x after a jump of that variance."""
    return Normal(weight, x.mean, x.variance + variance, x.g_mean, x.g_variance, x.covariance)


@kernel(inline=True)
def redrawn(x: Normal, weight: float, variance: float) -> Normal:
    """x after θ − g has been drawn afresh, with that variance."""
    return Normal(weight, x.g_mean, x.g_variance + variance, x.g_mean, x.g_variance, x.g_variance)


@kernel(inline=True)
def conditioned(x: Normal, signal: float, noise: float) -> tuple[Normal, float]:
    """x given a signal with that variance of noise, and minus half its squared surprise.

    The weight is multiplied by the rest of the signal's density.
    """
    surprise = signal - x.mean
    # An exact signal of a state that is known must not divide by zero.
    total = max(x.variance + noise, 1e-28 * signal * signal, 1e-200)
    inverse = 1 / total
    kept, g_gain = noise * inverse, x.covariance * inverse
    after = Normal(
        x.weight * math.sqrt(inverse),
        pick(noise > 0, x.mean + x.variance * inverse * surprise, signal),
        x.variance * kept,
        x.g_mean + g_gain * surprise,
        max(x.g_variance - g_gain * x.covariance, 0.0),
        x.covariance * kept,
    )
    return after, -surprise * surprise * inverse / 2


@kernel(inline=True)
def merged(x: Normal, y: Normal) -> Normal:
    """The one normal with the weight, mean and covariance of the two together."""
    weight = x.weight + y.weight
    inverse = 1 / max(weight, _TINY)
    p, q = x.weight * inverse, y.weight * inverse
    apart, g_apart = y.mean - x.mean, y.g_mean - x.g_mean
    return Normal(
        weight,
        p * x.mean + q * y.mean,
        p * x.variance + q * y.variance + p * q * apart * apart,
        p * x.g_mean + q * y.g_mean,
        p * x.g_variance + q * y.g_variance + p * q * g_apart * g_apart,
        p * x.covariance + q * y.covariance + p * q * apart * g_apart,
    )


@kernel(inline=True)
def distance(x: Normal, y: Normal, joint: bool) -> float:
    """What merging would lose: the symmetric divergence of θ's laws, and of g's, weighted.

    Each divergence is scaled by the variances, since it is squared error that matters.
    """
    product, total = x.weight * y.weight, x.weight + y.weight
    lost = product * _divergence(y.mean - x.mean, x.variance, y.variance, total)
    if joint:
        lost += product * _divergence(y.g_mean - x.g_mean, x.g_variance, y.g_variance, total)
    return lost


@kernel(inline=True)
def _divergence(apart: float, u: float, v: float, divisor: float) -> float:
    return (u + v) * ((u - v) * (u - v) + apart * apart * (u + v)) / (u * v * divisor + 1e-200)
