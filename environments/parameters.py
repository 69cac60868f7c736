"""The checks of the built-in processes' numeric parameters, by their names."""

import math

from beliefsim.simulator.checks import FINITE, INSIDE, POSITIVE, Check

SCALE = Check("from 0 to 1e100", lambda x: 0 <= x <= 1e100)
_CHECKS = {
    "sigma": SCALE,
    "sigma0": SCALE,
    "size": SCALE,
    "rate": SCALE,
    "drift": FINITE,
    "level": FINITE,
    "length": POSITIVE,
    "period": POSITIVE,
    "step": POSITIVE,
    "hurst": INSIDE,
    "nu": Check("above 0 and at most 30, or infinite", lambda x: 0 < x <= 30 or x == math.inf),
}


def check_parameters(process: object, *names: str) -> None:
    """Turn these fields of a frozen process into floats, or refuse one by name."""
    for name in names:
        value = _CHECKS[name].number(f"{type(process).__name__}.{name}", getattr(process, name))
        object.__setattr__(process, name, value)
