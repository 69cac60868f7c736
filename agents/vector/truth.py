"""How the variables and coordinates of a vector learner's prior stand to those of the truth."""

from dataclasses import replace
from typing import Any

import numpy as np

from beliefsim.environments import Process, Variables
from beliefsim.simulator import StatePath
from beliefsim.simulator.checks import brief
from beliefsim.simulator.engine import GroupSetup

from ..learners.learner import prior_of
from ..learners.own import truth_of


def checked_prior(setup: GroupSetup, given: Process | None) -> tuple[Process, Variables]:
    """A group's prior, and its variables in the order of the truth's."""
    name, prior = setup.kind.__name__, prior_of(setup, given)
    if (variables := prior.variables) is None:
        raise TypeError(
            f"{name}'s prior must be Gaussian, with a state-space form, but {brief(prior)} is not. "
            "Give it one that is, such as ARMA or Matern, as prior=."
        )
    truth, names, width = truth_of(setup), variables.names, (setup.path and setup.path.width) or 1
    if len(names) != width or (truth and width > 1 and set(names) != set(truth.names)):
        true_names = ", ".join(truth.names) if truth else width
        raise ValueError(
            f"{name}'s prior must have the same variables as the truth ({true_names}), "
            f"but has {', '.join(names)}."
        )
    if truth is None or width == 1:
        return prior, variables
    order = [names.index(each) for each in truth.names]
    loadings, levels, drifts = variables.loadings, variables.levels, variables.drifts
    return prior, replace(
        variables,
        names=truth.names,
        loadings=loadings[order],
        levels=levels[order],
        drifts=drifts[order],
    )


class WithCoordinates(StatePath):
    """A path's variables, and then the coordinates x of its state-space form."""

    def __init__(self, path: Any, truth: Variables) -> None:
        self._path, self.end = path, path.end
        self.width = len(truth.names) + truth.space.dimension

    def at(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        return np.column_stack(
            [self._path.at(times, threads), self._path.coordinates(times, threads)]
        )


def has_hidden_coordinates(prior: Variables) -> bool:
    """Whether it has coordinates, such as lags and slopes, that its variables do not fix."""
    return prior.space.dimension > int(prior.loadings.any(axis=1).sum())


def supplies_coordinates(setup: GroupSetup, prior: Variables) -> bool:
    """Whether the truth has a path of coordinates that mean the same as the prior's."""
    truth = truth_of(setup)
    if not (truth and setup.path and hasattr(setup.path.path, "coordinates")):
        return False
    parts = [[(c.kind, c.dimension) for c in each.space.components] for each in (prior, truth)]
    return parts[0] == parts[1] and np.array_equal(prior.loadings != 0, truth.loadings != 0)


def coordinate_weights(prior: Variables, truth: Variables | None) -> np.ndarray:
    """The rows that give the prior's true coordinates, less a level and a drift at their end.

    They weigh the variables, and then any shared and own coordinates of `truth`. Those are moved as
    little as will make the prior's variables come out at their true values.
    """
    loadings = prior.loadings
    gram = loadings @ loadings.T
    inverse = np.linalg.solve(gram + np.diag(np.diag(gram) == 0), loadings).T
    parts = [inverse]
    if truth:
        rest = np.eye(len(inverse)) - inverse @ loadings
        parts += [rest, rest[:, truth.own]]
    return np.column_stack([*parts, inverse @ prior.levels, inverse @ prior.drifts])
