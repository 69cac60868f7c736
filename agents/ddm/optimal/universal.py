"""The one curve y(u) to which every uncertain-difference problem with a constant cost reduces.

`universal.csv` holds it, and `write_table()` solves for it and writes that file again.
The equation is derived in docs/methods/first-passage.md.
"""

import math
from collections import deque
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from beliefsim.simulator.kernels import kernel

from ..passage.curves import Curve, cell_nodes

TABLE = Path(__file__).with_name("universal.csv")
REACH = 50.0  # problems may have any log u(0) within ± this

_FIRST, _LAST = -10.0, 52.0  # the table's range of log u; below it, y = u²/2 to 10⁻¹³
_ROWS_PER_UNIT = 16
_STENCIL = 10
BDF5 = np.array([137, -300, 300, -200, 75, -12]) / 60  # backward differences of fifth order


@cache
def universal_curve() -> Curve:
    """The optimal boundary T·y(1/T), for evidence of unit noise and a belief of precision T."""
    edges = np.exp(np.arange(-REACH - 0.5, REACH + 10, 0.5))
    precision = cell_nodes(edges)
    values = precision * np.exp(_log_y(-np.log(precision)))
    return Curve.through(edges, values, values[-1, -1])


def natural_units(cost: Any, sigma0: Any, noise: Any) -> tuple[Any, Any]:
    """Where on the universal curve problems begin, 1/u(0), and the evidence that its 1 stands for.

    Raises ValueError for a problem beyond the curve's reach.
    """
    origin, length = unchecked_units.py_func(cost, sigma0, noise)
    within = (origin >= math.exp(-REACH)) & (origin <= math.exp(REACH))
    if within is not True and not np.all(within):  # spares a single problem NumPy's microseconds
        raise ValueError(
            "cost, sigma0 and alpha are out of proportion: cost·alpha²/sigma0³ must be from "
            "1e-32 to 1e32. Check their units."
        )
    return origin, length


@kernel(inline=True)
def unchecked_units(cost: Any, sigma0: Any, noise: Any) -> tuple[Any, Any]:
    scale = (2 * cost * noise**2) ** (1 / 3)
    ratio = scale / sigma0
    return ratio * ratio / 2, noise**2 / scale


def _log_y(log_u: np.ndarray) -> np.ndarray:
    """Lagrange interpolation in the table."""
    table = np.loadtxt(TABLE, delimiter=",", skiprows=1, usecols=1)
    place = (np.maximum(log_u, _FIRST) - _FIRST) * _ROWS_PER_UNIT
    first = np.maximum(place.astype(int) - _STENCIL // 2 + 1, 0)
    rows = range(_STENCIL)
    total = sum(
        table[first + i] * math.prod((place - first - j) / (i - j) for j in rows if j != i)
        for i in rows
    )
    return np.where(log_u < _FIRST, 2 * log_u - math.log(2), total)


def collocation(points: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Chebyshev points from 0 to 1, and the matrices of the first and second derivative there."""
    nodes = chebyshev.chebpts2(points)
    slopes = chebyshev.chebval(nodes, chebyshev.chebder(np.eye(points))).T
    first = 2 * slopes @ np.linalg.inv(chebyshev.chebvander(nodes, points - 1))
    return (nodes + 1) / 2, first, first @ first


def solve_universal(last: float = _LAST, substeps: int = 8, points: int = 56) -> np.ndarray:
    """Rows of log u and log y, by Chebyshev collocation in Y / y and fifth-order steps in log u.

    The unknown is H = (1 − G)·exp(Y²/2u), which keeps its size however large u is.
    """
    from scipy.optimize import newton

    place, first, second = collocation(points)
    identity, stretch = np.eye(points), place[:, None] * first
    step = 1 / (_ROWS_PER_UNIT * substeps)
    weights = BDF5 / step
    profiles = deque([1 - place] * 5, maxlen=5)  # newest first
    logs = deque((2 * (_FIRST - k * step) - math.log(2) for k in range(5)), maxlen=5)

    def profile(log_y: float, log_u: float) -> np.ndarray:
        growth = weights[0] * log_y + weights[1:] @ logs
        diffusion = math.exp(log_u - 2 * log_y) / 2
        matrix = (weights[0] + 0.5) * identity - diffusion * second - (growth - 1) * stretch
        known = -weights[1:] @ profiles
        # H is 1 at the centre and 0 at the boundary.
        inner = np.linalg.solve(matrix[1:-1, 1:-1], (known - matrix[:, 0])[1:-1])
        return np.concatenate(([1], inner, [0]))

    def mismatch(log_y: float, log_u: float) -> float:
        slope = -first[-1] @ profile(log_y, log_u)
        return math.log(slope / 2) - log_y - math.exp(2 * log_y - log_u) / 2 + 2 * log_u

    rows = [(_FIRST, logs[0])]
    for k in range(1, round((last - _FIRST) / step) + 1):
        log_u, guess = _FIRST + k * step, 3 * (logs[0] - logs[1]) + logs[2]
        log_y = newton(mismatch, guess, x1=guess + 1e-7, args=(log_u,), tol=1e-10)
        profiles.appendleft(profile(log_y, log_u))
        logs.appendleft(log_y)
        if k % substeps == 0:
            rows.append((log_u, log_y))
    return np.array(rows)


def write_table(path: Path = TABLE) -> None:
    np.savetxt(path, solve_universal(), "%.4f,%.13f", header="log_u,log_y", comments="")
