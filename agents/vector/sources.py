"""What a vector learner can buy signals from, and what it wants to know."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from beliefsim.environments import Variables
from beliefsim.environments.linear.variables import Weights
from beliefsim.simulator.checks import FINITE, POSITIVE, brief

#: The loadings of what an agent wants to know, or a list of them. None is every variable.
Target = Weights | Sequence[Weights] | None


@dataclass(frozen=True)
class Source:
    """Sells signals of loadings @ the variables + `bias`, at the precision that an agent chooses.

    Args:
        loadings: A dict by the variables' names, or a number for each variable.
        cost: A unit of its precision costs this times the agent's own `cost`.
        bias: What it adds to each signal. Agents don't know of it.

    >>> Source({"demand": 0.5, "own": 1}, bias=0.2)
    Source(loadings={'demand': 0.5, 'own': 1.0}, cost=1.0, bias=0.2)
    """

    loadings: Weights
    cost: float = 1.0
    bias: float = 0.0

    def __post_init__(self) -> None:
        given, name = self.loadings, "Source.loadings"
        loadings: Weights
        if isinstance(given, str):
            raise TypeError(f"{name} must be loadings, such as {{{given!r}: 1}}, but is {given!r}.")
        if hasattr(given, "items"):
            loadings = {key: FINITE.number(f"{name}[{key!r}]", x) for key, x in given.items()}
        elif (vector := np.atleast_1d(FINITE.array(name, given))).ndim == 1:
            loadings = tuple(vector.tolist())
        else:
            raise ValueError(
                f"{name} must be a dict or a vector, but has the shape {vector.shape}. "
                "Make a Source of each row."
            )
        object.__setattr__(self, "loadings", loadings)
        object.__setattr__(self, "cost", POSITIVE.number("Source.cost", self.cost))
        object.__setattr__(self, "bias", FINITE.number("Source.bias", self.bias))


#: Sources by name, or in a list, where their numbers are their names.
Sources = Mapping[str, Source] | Sequence[Source]


def named_sources(sources: Sources, name: str) -> dict[str, Source]:
    """The sources by name, in their order, or an error that begins with `name`."""
    if not isinstance(sources, Mapping | list | tuple):
        raise TypeError(f"{name} must be a dict or a list of Sources, but is {brief(sources)}.")
    named: dict[str, Source] = {}
    for key, source in sources.items() if isinstance(sources, Mapping) else enumerate(sources):
        if not isinstance(source, Source):
            raise TypeError(f"{name}[{key!r}] must be a Source, but is {brief(source)}.")
        if str(key) in named:
            raise ValueError(f"{name} has two sources named {str(key)!r}.")
        named[str(key)] = source
    return named


def named_targets(variables: Variables, target: Target, name: str) -> dict[str, np.ndarray]:
    """Each target's loadings on the variables: by its number, or by the variable that it is."""
    if target is None:
        return dict(zip(variables.names, np.eye(len(variables.names)), strict=True))
    if isinstance(target, str):
        raise TypeError(f"{name} must be loadings, such as {{{target!r}: 1}}, but is {target!r}.")
    rows = list(target) if np.iterable(target) and not hasattr(target, "items") else []
    if any(np.iterable(row) for row in rows):
        return {str(k): variables.weights(row, f"{name}[{k}]") for k, row in enumerate(rows)}
    return {"0": variables.weights(cast(Weights, target), name)}
