"""An environment that deals each decision its own difference in value."""

import math
from typing import Any, NoReturn

import numpy as np

from beliefsim.simulator.checks import FINITE, POSITIVE, brief
from beliefsim.simulator.kernels import Word, kernel, normal_pair, uniform_pair
from beliefsim.simulator.truth import BaseEnvironment, StatePath


class ChoiceTask(BaseEnvironment):
    """A supply of choices between two options, for samplers.

    Groups on one stream are dealt the same differences, agent by agent and decision by decision.

    Args:
        sigma0: The standard deviation of each option's value, 1 by default. The difference is then
            normal, with mean 0 and variance 2·sigma0².
        differences: In its place, a list to draw from, with replacement.

    Raises:
        ValueError: If both are given, if `sigma0` is not positive, or if the list is empty or holds
            anything but finite numbers.

    >>> ChoiceTask(differences=[-1, 1])
    ChoiceTask(differences=[-1.0, 1.0])
    """

    def __init__(self, sigma0: float | None = None, differences: Any = None) -> None:
        self.differences: np.ndarray | None = None
        if differences is None:
            self.sigma0 = POSITIVE.number("ChoiceTask's sigma0", 1 if sigma0 is None else sigma0)
            return
        if sigma0 is not None:
            raise ValueError("Give a ChoiceTask either sigma0 or differences, not both.")
        listed = np.array(FINITE.array("ChoiceTask's differences", differences), ndmin=1)
        if listed.ndim > 1 or not len(listed):
            raise ValueError(
                "ChoiceTask's differences must be a flat list of at least one number, "
                f"but have shape {listed.shape}."
            )
        listed.flags.writeable = False
        #: With a list, that of the normal prior with mean 0 and the same mean square.
        self.differences, self.sigma0 = listed, math.sqrt(np.mean(listed**2) / 2)

    def __repr__(self) -> str:
        if self.differences is None:
            return f"ChoiceTask(sigma0={self.sigma0:g})"
        return f"ChoiceTask(differences={brief(self.differences[:30].tolist())})"

    def realise(self, seed: int) -> StatePath:
        return _NoState()


class _NoState(StatePath):
    def at(self, times: np.ndarray, threads: int = 1) -> NoReturn:
        raise TypeError(
            "A ChoiceTask has no state: each decision has its own difference, "
            "which is in results.decisions."
        )


@kernel(inline=True)
def deal(sigma0: float, differences: np.ndarray, key: Word, agent: Word, number: Word) -> float:
    """The difference of an agent's decision with this number. An empty list stands for none."""
    if len(differences):
        return differences[int(uniform_pair(key, agent, number)[0] * len(differences))]
    return math.sqrt(2) * sigma0 * normal_pair(key, agent, number)[0]
