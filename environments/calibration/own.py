"""A user's own process, or a function that makes one, as a term of a model."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real

import numpy as np

from beliefsim.simulator.estimation import Bounds

from ..gaussian.dense import evaluate
from ..gaussian.process import GaussianProcess, checked_process
from .rows import Rows
from .terms import Term

Maker = Callable[..., GaussianProcess]
Ranges = Mapping[str, tuple[float, float]]


def own_term(given: GaussianProcess | Maker, rows: Rows, bounds: Ranges | None) -> Term:
    """The family that a class, an instance or a function stands for.

    Its parameters are those in `bounds`, or else every argument whose value or default is a number.
    """
    maker: Maker = type(given) if isinstance(given, GaussianProcess) else given
    name = getattr(maker, "__name__", "The process")
    values, numbers = _arguments(given, maker)
    if bounds is not None:
        box = Bounds(bounds)
        numbers, values = box.names, values | box.parameters(np.full(len(box), 0.5))
    if missing := [key for key, value in values.items() if value is inspect.Parameter.empty]:
        raise TypeError(
            f"calibrate has no value for {missing[0]} of {name}. Say where to look for it, as in "
            f"bounds={{{missing[0]!r}: (0.1, 10)}}, or give it a default."
        )

    def make(**shape: float) -> GaussianProcess:
        return maker(**values | shape)

    usual = checked_process(f"What {name} makes", make())
    times = rows.span * np.array([0, 0.37, 1])
    means, variances = _marginals(usual, times)
    moves_mean, moves_size = [], []
    for key in numbers:
        nudged = _marginals(make(**{key: values[key] * 0.99 or 0.01}), times)
        if not np.array_equal(nudged[0], means):
            moves_mean.append(key)
        if not np.allclose(nudged[1], variances, rtol=1e-7, atol=0):
            moves_size.append(key)
    if bounds is None:
        bounds = {key: _range(name, key, values[key], key in moves_mean, rows) for key in numbers}
    term = Term(name, make, bounds, built_in=False, own_size=bool(moves_size))
    # A process that is sure of its start takes the first row for it.
    return replace(term, own_mean=bool(moves_mean or means.any()), diffuse=not variances[0])


def _arguments(given: object, maker: Maker) -> tuple[dict[str, float], list[str]]:
    """The value of each of the maker's arguments, and which of them are real numbers."""
    values, numbers = {}, []
    for key, argument in inspect.signature(maker).parameters.items():
        if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            continue
        value = argument.default if given is maker else getattr(given, key, argument.default)
        values[key] = value
        is_count = isinstance(value, bool) or argument.annotation in (int, "int")
        if isinstance(value, Real) and not is_count:
            numbers.append(key)
    return values, numbers


def _marginals(process: GaussianProcess, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return evaluate(process, "mean", times), evaluate(process, "covariance", times, times)


def _range(name: str, key: str, value: float, moves_mean: bool, rows: Rows) -> tuple[float, float]:
    """Wide enough for a level or a drift; or else for a time, a rate, a deviation or a variance."""
    if moves_mean:
        reach = 3 * (abs(rows.mean) + 3 * rows.spread) * max(1, 1 / rows.span) + abs(value)
        return -reach, reach
    if not 0 < value < math.inf:
        raise ValueError(
            f"calibrate cannot tell where to look for {key} of {name}, which is {value}. "
            "Give bounds for the parameters that it should fit."
        )
    sizes = [value, rows.gap, rows.span, 1 / rows.gap, 1 / rows.span, rows.spread, rows.spread**2]
    return min(sizes) / 30, max(sizes) * 30
