"""The built-in processes as terms of a model: their shapes, and where to look for them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from beliefsim.simulator.estimation import Axis

from ..gaussian.arma import ARMA
from ..gaussian.built_in import (
    BrownianMotion,
    FractionalBrownianMotion,
    LinearTrend,
    Matern,
    OrnsteinUhlenbeck,
    Periodic,
    SquaredExponential,
)
from ..gaussian.dense import DENSE_LIMIT
from ..gaussian.process import Constant, GaussianProcess
from .rows import Rows

# Less noise than this, as a share of the variance, leaves a smooth covariance singular to rounding.
_LEAST_NOISE = 2e-10


@dataclass(frozen=True)
class Term:
    """A family of processes: `make(**shape)` is one of about unit size, for a shape in `ranges`."""

    name: str
    make: Callable[..., GaussianProcess]
    ranges: Mapping[str, Axis | tuple[float, float]] = field(default_factory=dict)
    #: Nothing is known of its level before the first row. Otherwise the level is fitted.
    diffuse: bool = False
    #: Its change over a gap is far below its size when it is slow.
    fades: bool = False
    #: A few values fix its whole path, so only noise or another term can explain the rest.
    settled: bool = False
    moves: bool = True
    least_noise: float = 0.0
    most_rows: float = math.inf
    #: A user's process may have a size or a mean of its own, among its shape's parameters.
    built_in: bool = True
    own_size: bool = False
    own_mean: bool = False


def brownian(rows: Rows, alone: bool) -> list[Term]:
    return [Term("BrownianMotion", lambda: BrownianMotion(rows.gap**-0.5), diffuse=True)]


def linear(rows: Rows, alone: bool) -> list[Term]:
    return [Term("LinearTrend", lambda: LinearTrend(1 / rows.gap), diffuse=True, settled=True)]


def constant(rows: Rows, alone: bool) -> list[Term]:
    return [Term("Constant", Constant, diffuse=True, settled=True, moves=False)]


def reverting(rows: Rows, alone: bool) -> list[Term]:
    make, ranges = _by_length(OrnsteinUhlenbeck.from_half_life, rows, alone)
    return [Term("OrnsteinUhlenbeck", make, ranges, fades=True)]


def matern(smoothness: Sequence[float], rows: Rows, alone: bool) -> list[Term]:
    shapes = [_by_length(partial(Matern, nu), rows, alone) for nu in smoothness]
    return [Term("Matern", make, ranges, fades=True) for make, ranges in shapes]


def squared_exponential(rows: Rows, alone: bool) -> list[Term]:
    make, ranges = _by_length(SquaredExponential, rows, alone)
    most = 4 * DENSE_LIMIT
    name = "SquaredExponential"
    return [Term(name, make, ranges, fades=True, least_noise=_LEAST_NOISE, most_rows=most)]


def fractional(rows: Rows, alone: bool) -> list[Term]:
    def make(hurst: float) -> GaussianProcess:
        return FractionalBrownianMotion(hurst, rows.gap**-hurst)

    ranges = {"hurst": Axis(0.005, 0.995, (0.1, 0.3, 0.5, 0.7, 0.9), 0.1)}
    return [Term("FractionalBrownianMotion", make, ranges, diffuse=True, most_rows=DENSE_LIMIT)]


def periodic(rows: Rows, alone: bool) -> list[Term]:
    """Periodic processes, by how many times they repeat in the series."""

    def make(cycles: float, log_length: float) -> GaussianProcess:
        return Periodic(rows.span / cycles, math.exp(log_length))

    # In a sum, the other terms' slow swings would bury the cycle, which the changes still show.
    values = rows.values if alone else np.diff(rows.values, prepend=0.0)
    likely = _likely_cycles(rows, values, 4 if alone else 2)
    # A sum is filtered, at a cost that grows fast with the number of harmonics.
    shortest, lengths = (0.1, [0.12, 0.3, 0.8, 2, 6]) if alone else (0.5, [1.5])
    ranges = {
        "cycles": Axis(0.05, max(likely) + 1, likely, 0.05, scattered=True),
        "log_length": Axis(math.log(shortest), math.log(100), np.log(lengths).tolist(), 0.5),
    }
    most = 4 * DENSE_LIMIT
    return [Term("Periodic", make, ranges, settled=True, least_noise=_LEAST_NOISE, most_rows=most)]


def arma(
    orders: Sequence[tuple[int, int]], step: float | None, rows: Rows, alone: bool
) -> list[Term]:
    """A term for each (p, q). With no `step`, it is the time between the nearest rows."""
    if step is None:
        step = float(np.diff(np.unique(rows.times)).min())
        step = float(f"{rows.span / round(rows.span / step):.12g}")
        if abs(rows.times / step - np.rint(rows.times / step)).max() > 1e-6:
            raise ValueError(
                "ARMA moves in steps, but these rows are not whole steps apart. For dates, give "
                "a unit, such as unit='quarter'. Else give a step, as in ARMA(ar=[0], step=7)."
            )

    def make(p: int, /, **partial_correlations: float) -> GaussianProcess:
        values = list(partial_correlations.values())
        return ARMA(_weights(values[:p]), [-w for w in _weights(values[p:])], step=step)

    return [
        Term("ARMA", partial(make, p), {f"lag{k}": (-0.9995, 0.9995) for k in range(p + q)})
        for p, q in orders
    ]


def _weights(partial_correlations: list[float]) -> list[float]:
    """The autoregression that has them, which is stationary, by Durbin and Levinson."""
    weights: list[float] = []
    for last in partial_correlations:
        weights = [w - last * v for w, v in zip(weights, reversed(weights), strict=True)] + [last]
    return weights


def _by_length(
    make: Callable[[float], GaussianProcess], rows: Rows, alone: bool
) -> tuple[Callable[..., GaussianProcess], dict[str, Axis]]:
    """A family by the log of its length, in mean gaps."""
    if alone:
        axis = Axis.even(math.log(rows.shortest / 4), math.log(10 * rows.steps), 0.7, beyond=4)
    else:
        # A coarser grid, since a sum's has more dimensions. Its lower limit is white noise.
        grid = np.append(math.log(0.3), np.linspace(0, math.log(rows.steps / 2 + 1), 6))
        limits = math.log(rows.shortest / 16), math.log(500 * rows.steps)
        axis = Axis(*limits, grid.tolist(), 0.7)
    return lambda log_length: make(rows.gap * math.exp(log_length)), {"log_length": axis}


def _likely_cycles(rows: Rows, values: np.ndarray, each: int) -> list[float]:
    """How often the series may repeat: the peaks of its periodogram, summed over harmonics."""
    fine, ticks = 16, round(rows.steps * min(1 / rows.shortest, 4))
    # On a grid of this many cells, a regular series is exact and any other close enough.
    cells = np.rint(rows.times / rows.span * 8 * ticks).astype(int)
    power = np.abs(np.fft.fft(np.bincount(cells, values - values.mean()), fine * 8 * ticks)) ** 2
    tried = np.arange(fine // 2, fine * ticks // 2 + 1)
    found: list[float] = [0.5]
    for harmonics in (1, 3, 8):
        total = power[np.outer(np.arange(1, harmonics + 1), tried) % len(power)].sum(axis=0)
        padded = np.pad(total, 1)
        peaks = np.flatnonzero((total >= padded[:-2]) & (total > padded[2:]))
        for cycles in (tried[peaks[np.argsort(-total[peaks])[:each]]] / fine).tolist():
            if all(abs(cycles - other) > 0.1 for other in found):
                found.append(cycles)
    return found
