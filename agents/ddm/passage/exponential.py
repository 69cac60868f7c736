"""A boundary that halves at a steady rate."""

import math
from functools import cache

import numpy as np

from .curves import SCALE, Boundary, Curve, cell_nodes

_REACH = 25.0  # the curve exp(−t) is kept for t within ± this


def exponential_boundary(height: float, half_life: float, noise: float = 1.0) -> Boundary:
    """The boundary height·2^(−t/half_life), made ready for a `DDM` with this `noise`.

    It gives the same model as that function would, but takes no time to prepare, since all such
    boundaries are parts of one curve. That makes a fit several times as fast.

    Raises ValueError for a bad parameter.

    >>> exponential_boundary(2, half_life=0.5)([0, 1]).round(9)
    array([2. , 0.5])
    """
    lifetime = SCALE.number("half_life", half_life) / math.log(2)
    length = SCALE.number("noise", noise) * math.sqrt(lifetime)
    origin = math.log(length / SCALE.number("height", height))
    if abs(origin) > _REACH / 2:
        raise ValueError(
            "height, half_life and noise are out of proportion: noise²·half_life/height² must be "
            "from 1e-10 to 1e10. Check their units."
        )
    return Boundary(_curve(), origin, length, noise, lambda t: height * np.exp(-t / lifetime))


@cache
def _curve() -> Curve:
    edges = np.arange(-_REACH, _REACH + 0.5, 0.5)
    values = np.exp(-cell_nodes(edges))
    return Curve.through(edges, values, values[-1, -1])
