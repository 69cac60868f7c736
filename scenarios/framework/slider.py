"""The mark that gives one of `build`'s arguments its range in the explorer."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Slider:
    """The range of an argument's slider in `beliefsim explore`. It limits nothing else.

    With `log`, equal moves of the slider multiply the value by equal factors.

    >>> from typing import Annotated
    >>> def build(seed=None, cost: Annotated[float, Slider(0.01, 10, log=True)] = 0.25): ...
    >>> Slider(0, 10, log=True)
    Traceback (most recent call last):
    ValueError: A Slider with log=True must start above 0, but starts at 0.
    """

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not -math.inf < self.low < self.high < math.inf:
            raise ValueError(
                f"A Slider needs finite ends, the low below the high, but has {self.low} and "
                f"{self.high}."
            )
        if self.log and self.low <= 0:
            raise ValueError(
                f"A Slider with log=True must start above 0, but starts at {self.low}."
            )
