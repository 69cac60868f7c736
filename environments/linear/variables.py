"""Named variables as combinations of the coordinates of one linear system."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import FINITE, choices

from .statespace import StateSpace

#: A number for each variable: a dict by name, in which those left out are zero, or a vector.
Weights = Mapping[str, float] | ArrayLike


@dataclass(frozen=True, eq=False)
class Variables:
    """k variables, levels + drifts·t + loadings @ x(t), where x is the vector of `space`.

    `own` marks the coordinates of which each agent has an independent path. They make up whole
    components, and no variable mixes them with shared ones. `scalar` says that the state is one
    number rather than a vector. The arrays are shared: do not write to them.

    >>> from beliefsim.environments import Matern
    >>> variables = Matern(1.5, length=2).variables
    >>> variables.names, variables.loadings, variables.weights({"state": 2}, "target")
    (('state',), array([[1., 0.]]), array([2.]))
    """

    names: tuple[str, ...]
    space: StateSpace
    loadings: np.ndarray
    levels: np.ndarray
    drifts: np.ndarray
    own: np.ndarray
    scalar: bool = False

    @classmethod
    def of(cls, space: StateSpace) -> "Variables":
        """The one variable that a `StateSpace` describes, which is called "state"."""
        levels, drifts = np.array([space.level]), np.array([space.drift])
        shared = np.zeros(space.dimension, bool)
        return cls(("state",), space, space.loading[None], levels, drifts, shared, scalar=True)

    @property
    def own_variables(self) -> np.ndarray:
        """For each variable, whether each agent has a path of its own."""
        return np.count_nonzero(self.loadings[:, self.own], axis=1) > 0

    def means(self, times: ArrayLike) -> np.ndarray:
        """The variables' prior means, on the last axis."""
        return self.levels + self.drifts * np.expand_dims(times, -1)

    def weights(self, given: Weights, name: str = "The loadings") -> np.ndarray:
        """A dict or a vector as a new array of k, or an error that begins with `name`."""
        if hasattr(given, "items"):  # a pandas Series has names too
            weights = np.zeros(len(self.names))
            for variable, value in given.items():
                if variable not in self.names:
                    raise ValueError(
                        f"{name}: there is no variable {variable!r}. "
                        f"{choices(variable, self.names)}"
                    )
                weights[self.names.index(variable)] = FINITE.number(f"{name}[{variable!r}]", value)
            return weights
        weights = np.array(FINITE.array(name, given), ndmin=1)
        if weights.shape != (len(self.names),):
            raise ValueError(
                f"{name} must be a dict by name, or a number for each of the {len(self.names)} "
                f"variables ({', '.join(self.names)}), but has the shape {np.shape(weights)}."
            )
        return weights
