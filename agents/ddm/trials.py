"""Checks on observed trials: response times and the codes of choices."""

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import NON_NEGATIVE, Check, as_floats

_CODE = Check("1 (upper) or 0 (lower)", lambda x: (x == 0) | (x == 1))


def as_codes(name: str, codes: ArrayLike) -> np.ndarray:
    """Codes of choices as floats, not yet checked."""
    try:
        return as_floats(name, codes)
    except TypeError as error:
        raise ValueError(f"{error} Use 1 or 0, as in `{name} == 'left'`.") from None


def checked_sides(name: str, codes: ArrayLike) -> np.ndarray:
    """Codes of 1 and 0, or True and False, as integers."""
    return _CODE.array(name, as_codes(name, codes)).astype(np.int64)


def checked_trials(
    rt: ArrayLike, name: str, codes: ArrayLike, omissions: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """A time and a code for each of at least one trial.

    With `omissions`, both may be NaN, and the codes are then floats.
    """
    times, sides = as_floats("rt", rt), as_codes(name, codes)
    if times.ndim != 1 or times.shape != sides.shape or not len(times):
        raise ValueError(
            f"rt and {name} must each list the same trials, at least one, "
            f"but have shapes {times.shape} and {sides.shape}."
        )
    omitted = np.isnan(times) & np.isnan(sides) & omissions
    NON_NEGATIVE.array("rt", np.where(omitted, 0, times))
    whole = checked_sides(name, np.where(omitted, 0, sides))
    return times, sides if omitted.any() else whole
