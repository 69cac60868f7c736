"""The arguments of a drift-diffusion model, checked one by one and against each other."""

import math
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from beliefsim.simulator.checks import (
    FINITE,
    NON_NEGATIVE,
    POSITIVE,
    UP_TO_INFINITY,
    Check,
    brief,
)

from .passage.curves import FLAT, SCALE, Boundary
from .stages import Stages

#: Given as anything that NumPy reads, and kept as a float or as an array with one for each trial.
ByTrial = Any

SHARE = Check("from 0 to 1", lambda x: (x >= 0) & (x <= 1))
_BY_TRIAL = {
    "boundary": SCALE,
    "drift": FINITE,
    "drift_sd": NON_NEGATIVE,
    "drift_sign": Check("1, -1 or 0", lambda x: (abs(x) == 1) | (x == 0)),
    "noise": SCALE,
    "start": FINITE,
    "start_range": NON_NEGATIVE,
    "delay": NON_NEGATIVE,
    "delay_range": NON_NEGATIVE,
}
_ROUNDING = 1 + 1e-12  # a spread may just touch its limit


@dataclass(frozen=True, eq=False, repr=False)
class Parameters:
    """What `DDM` is given. Its docstring says what each means."""

    boundary: ByTrial
    _: KW_ONLY
    drift: ByTrial = 0.0
    drift_sd: ByTrial = 0.0
    drift_sign: ByTrial = 0.0
    flip: float = 0.0
    leak: float = 0.0
    noise: ByTrial = 1.0
    start: ByTrial = 0.0
    start_range: ByTrial = 0.0
    delay: ByTrial = 0.0
    delay_range: ByTrial = 0.0
    lapse: float = 0.0
    lapse_window: float | None = None
    guess: float = 0.0
    guess_window: tuple[float, float] | None = None
    window: tuple[float, float] | None = None
    deadline: float | None = None

    def __post_init__(self) -> None:
        values = vars(self)  # the class is frozen, so checked values are stored through this
        for name, check in _BY_TRIAL.items():
            value = values[name]
            if type(value) is float and check.holds(value):
                continue
            function = name == "boundary" and callable(value)
            if not function and not (name == "drift" and isinstance(value, Stages)):
                values[name] = by_trial(name, check, value)
        for name in ("flip", "lapse", "guess"):
            values[name] = SHARE.number(name, values[name])
        values["leak"] = FINITE.number("leak", self.leak)
        if self.deadline == math.inf:
            values["deadline"] = None
        for name in ("lapse_window", "deadline"):
            if values[name] is not None:
                values[name] = POSITIVE.number(name, values[name])
        for name, check in (("guess_window", NON_NEGATIVE), ("window", UP_TO_INFINITY)):
            if values[name] is not None:
                values[name] = _interval(name, check, values[name])
        check_lengths(self.varying)
        self._check_evidence()
        self._check_spreads()
        self._check_responses()

    def __repr__(self) -> str:
        given = (
            f"{field.name}={value!r}"
            for field in fields(self)
            if np.any((value := getattr(self, field.name)) != field.default)
        )
        return f"{type(self).__name__}({', '.join(given)})"

    @cached_property
    def varying(self) -> dict[str, np.ndarray | Stages]:
        """The arguments that were given by trial."""
        return {
            name: value
            for name in _BY_TRIAL
            if isinstance(value := getattr(self, name), np.ndarray)
            or (isinstance(value, Stages) and value.by_trial)
        }

    @cached_property
    def trials(self) -> int:
        """How many trials the arrays are for, or 1 if there are none."""
        return max(map(len, self.varying.values()), default=1)

    @cached_property
    def moving_boundary(self) -> Boundary | None:
        """The boundary as a curve, made for the least noise, or None if it is constant."""
        if not callable(self.boundary):
            return None
        if isinstance(self.boundary, Boundary) and self.boundary.curve is FLAT:
            return None
        if isinstance(self.drift, Stages) or self.leak:
            name = "leak" if self.leak else "Stages"
            raise ValueError(f"{name} needs a constant boundary, but boundary is a function.")
        least_drift = 0.0 if any_of(self.drift_sd) else smallest(abs(self.drift))
        return Boundary.of(self.boundary, smallest(self.noise), least_drift)

    @cached_property
    def first_height(self) -> ByTrial:
        """The boundary at time 0."""
        if self.moving_boundary is not None:
            return float(self.moving_boundary(0.0))
        return self.boundary.length if callable(self.boundary) else self.boundary

    def _check_evidence(self) -> None:
        staged = isinstance(self.drift, Stages)
        _ = self.moving_boundary  # a boundary that cannot be followed fails where it is given
        if self.leak and (staged or any_of(self.drift_sd)):
            raise ValueError(f"leak cannot be combined with {'Stages' if staged else 'drift_sd'}.")
        if any_of(self.drift_sign):
            if staged or self.flip:
                other = "Stages" if staged else "flip"
                raise ValueError(f"drift_sign cannot be combined with {other}.")
            if smallest(self.drift_sd) == 0:
                raise ValueError("drift_sign cuts the spread of drifts, so it needs a drift_sd.")

    def _check_spreads(self) -> None:
        if any_of(self.start_range):
            reach = abs(self.start) + self.start_range / 2
            _refuse(
                (reach > self.first_height * _ROUNDING) & (self.start_range > 0),
                "start_range reaches past the boundary{}: "
                "start ± start_range/2 must lie within ± boundary.",
            )
        if any_of(self.delay_range):
            _refuse(
                self.delay_range / 2 > self.delay * _ROUNDING,
                "delay_range reaches below zero time{}: it must be at most twice the delay.",
            )

    def _check_responses(self) -> None:
        if self.lapse and self.lapse_window is None:
            raise ValueError(
                f"lapse={self.lapse} needs a lapse_window: the latest time of a lapse."
            )
        if self.guess and self.guess_window is None:
            raise ValueError(
                f"guess={self.guess} needs a guess_window: the (low, high) times of a guess."
            )
        if self.guess + self.lapse > 1:
            raise ValueError(
                f"guess and lapse must sum to at most 1, but are {self.guess} and {self.lapse}."
            )
        if self.window and self.deadline is not None and self.deadline <= self.window[0]:
            raise ValueError(
                f"deadline={self.deadline} must be after the start of window={self.window}."
            )


def by_trial(name: str, check: Check, value: Any) -> ByTrial:
    """A float, or a read-only copy of an array with one for each trial."""
    if isinstance(value, float | int):
        return check.number(name, value)
    array = check.array(name, value).copy()
    if array.ndim > 1 or not array.size:
        raise ValueError(f"{name} must be one number, or one a trial, but has shape {array.shape}.")
    array.flags.writeable = False
    return array if array.ndim else float(array)


def check_lengths(arrays: dict[str, Any]) -> None:
    """Refuse arrays, by name, that are for different numbers of trials. One value serves all."""
    if len({len(array) for array in arrays.values()} - {1}) > 1:
        lengths = ", ".join(f"{name} has {len(array)}" for name, array in arrays.items())
        raise ValueError(f"Arrays must be of one length, for the same trials, but {lengths}.")


# These three spare a plain number NumPy's microseconds, since a fit makes thousands of models.


def any_of(values: ByTrial) -> bool:
    return bool(values.any() if isinstance(values, np.ndarray) else values)


def smallest(values: ByTrial) -> float:
    return float(values.min() if isinstance(values, np.ndarray) else values)


def of_trials(values: ByTrial, trials: np.ndarray) -> ByTrial:
    """The value for each of these trials, or the one number that serves all."""
    if not isinstance(values, np.ndarray):
        return values
    return values[trials] if len(values) > 1 else float(values[0])


def _interval(name: str, check: Check, pair: Any) -> tuple[float, float]:
    if np.iterable(pair) and len(ends := list(pair)) == 2:
        low, high = check.number(name, ends[0]), check.number(name, ends[1])
        if low < high:
            return low, high
    raise ValueError(f"{name} must be (low, high) with low < high, but is {brief(pair)}.")


def _refuse(bad: ByTrial, message: str) -> None:
    if any_of(bad):
        raise ValueError(message.format(f" in trial {np.argmax(bad)}" if np.ndim(bad) else ""))
