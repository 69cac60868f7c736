"""Which of `build`'s arguments a person can set on the page, and to what.

Only numbers and listed choices get a control, so no text, and thus no path or code, reaches it from
the browser. The other arguments keep the values that the command line gave them.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

import numpy as np

from ..framework.options import Argument, arguments_of
from ..framework.reading import Reading
from ..framework.slider import Slider

_STOPS = 101  # on a slider, at most


@dataclass(frozen=True)
class Number:
    """A box for any number, and a slider over `stops` if there are any."""

    argument: Argument
    stops: tuple[float, ...]

    def accept(self, typed: str) -> float | None:
        """The value for `build`. An empty box stands for the default."""
        if not typed.strip():
            return self.argument.default
        number = number_in(self.argument.name, typed)
        return int(number) if _is_whole(self.argument) and number.is_integer() else number

    def nearest_stop(self, value: float) -> int:
        return int(np.abs(np.array(self.stops) - value).argmin())


@dataclass(frozen=True)
class Choice:
    """A menu."""

    argument: Argument
    values: tuple[object, ...]


def number_in(name: str, typed: str) -> float:
    """What a box says. A comma could mean decimals or thousands, so it is not guessed at."""
    try:
        number = float(typed)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise ValueError(f"Write {name} as a number such as 0.25 or 1e5, not as {typed[:40]!r}.")
    return number


def controls_of(build: Callable[..., Any], values: Mapping[str, Any]) -> list[Number | Choice]:
    """A control for each argument that can have one. Each can show its starting value."""
    controls: list[Number | Choice] = []
    for argument in arguments_of(build):
        kind, value = argument.kind, values.get(argument.name)
        if argument.name in Reading.__annotations__ and argument.default is None:
            continue  # it describes a file
        if kind is bool or get_origin(kind) is Literal:
            listed = (True, False) if kind is bool else get_args(kind)
            unlisted = () if argument.default in listed else (argument.default,)
            controls.append(Choice(argument, (*unlisted, *listed)))
        elif kind in (int, float) or (kind is None and _may_be_number(argument, value)):
            controls.append(Number(argument, _stops(argument, value)))
    return controls


def _may_be_number(argument: Argument, value: object) -> bool:
    return isinstance(value, int | float) or (value is None and argument.is_required)


def _is_whole(argument: Argument) -> bool:
    """Whether a whole number is given as an int. With no annotation it might be a count."""
    return argument.kind is int or (
        argument.kind is None and not isinstance(argument.default, float)
    )


def _stops(argument: Argument, value: float | None) -> tuple[float, ...]:
    """Round numbers over the argument's range, with its starting value among them."""
    start = [] if value is None or not math.isfinite(value) else [value]
    slider = next((mark for mark in argument.marks if isinstance(mark, Slider)), None)
    if slider is None and not start:
        return ()
    is_count = argument.kind is int or (argument.kind is None and isinstance(value, int))
    slider = slider or _guessed_range(start[0], is_count)
    if slider.log:
        spaced = np.geomspace(slider.low, slider.high, _STOPS)[1:-1]
        inner = [float(f"{each:.2g}") for each in spaced]
    else:
        digits = math.ceil(math.log10((_STOPS - 1) / (slider.high - slider.low)))
        inner = np.linspace(slider.low, slider.high, _STOPS)[1:-1].round(digits).tolist()
    stops = [slider.low, slider.high, *(each for each in inner if slider.low < each < slider.high)]
    if is_count:
        stops = [round(each) for each in stops]
    return tuple(sorted({*stops, *start}))


def _guessed_range(value: float, is_count: bool) -> Slider:
    if value < 0:
        return Slider(2 * value, -2 * value)
    if value == 0:
        return Slider(0, 10 if is_count else 1)
    if is_count:  # a large count is probably of agents
        return Slider(max(value / 10, 1), value * (100 if value >= 1000 else 10), log=True)
    if 0.05 <= value < 1:  # it may be a share or a chance
        return Slider(0.01, 0.99)
    return Slider(value / 10, value * 10, log=True)
