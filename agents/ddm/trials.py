"""Checks on observed trials: response times and the codes of choices."""

from typing import Any

import numpy as np

from beliefsim.simulator.checks import NON_NEGATIVE, Check, as_floats

_CODE = Check("1 (upper) or 0 (lower)", lambda x: (x == 0) | (x == 1))


def checked_sides(name: str, codes: Any) -> np.ndarray:
    """Codes of 1 and 0, or True and False, as integers."""
    try:
        numbers = as_floats(name, codes)
    except TypeError as error:
        raise ValueError(f"{error} Use 1 or 0, as in `{name} == 'left'`.") from None
    return _CODE.array(name, numbers).astype(np.int64)


def checked_trials(rt: Any, name: str, codes: Any) -> tuple[np.ndarray, np.ndarray]:
    """A time and a code for each of at least one trial."""
    times, sides = NON_NEGATIVE.array("rt", rt), checked_sides(name, codes)
    if times.ndim != 1 or times.shape != sides.shape or not len(times):
        raise ValueError(
            f"rt and {name} must each list the same trials, at least one, "
            f"but have shapes {times.shape} and {sides.shape}."
        )
    return times, sides
