"""Checks of what users give to the models of attention."""

import math
from collections import Counter
from functools import lru_cache

import numpy as np

from beliefsim.environments import Process, StateSpace, Variables
from beliefsim.environments.linear.kalman import cholesky
from beliefsim.environments.linear.transitions import DISCRETE
from beliefsim.environments.process import check_is_process
from beliefsim.simulator import Every
from beliefsim.simulator.checks import brief

from ..planning.wakeups import repeats


def checked_variables(process: Process) -> Variables:
    """The process's variables, or an error if it is no Gaussian linear system."""
    check_is_process("process", process)
    if process.variables is None:
        raise TypeError(
            f"process must be Gaussian, with a state-space form, but {brief(process)} has none. "
            "Approximate it by one that has, such as ARMA or Matern."
        )
    return process.variables


@lru_cache(maxsize=8)  # one process is often solved for many costs
def steady_transition(space: StateSpace, step: float) -> tuple[np.ndarray, np.ndarray]:
    """A and Q between wake-ups, which are shared; or an error if they differ from step to step."""
    if not repeats(space, Every(step)):
        own = sorted({part.span for part in space.components if part.kind == DISCRETE})
        raise ValueError(
            f"step must be a whole number of the process's own steps "
            f"({', '.join(f'{span:g}' for span in own)}), but is {step:g}."
        )
    return space.step(step)


def check_one_limit(owner: str, cost: object, capacity: object) -> None:
    """Refuse both or neither of a cost and a capacity."""
    if (cost is None) == (capacity is None):
        raise ValueError(
            f"{owner} takes either a cost for each nat or a capacity in nats, but was given "
            f"{'neither' if cost is None else 'both'}."
        )


def named_shocks(variables: Variables, step: float) -> dict[str, np.ndarray]:
    """What each independent shock of one standard deviation adds to x within a step.

    A shock takes the name of the variable that it belongs to, and a number if that is not enough.
    """
    space, Q = variables.space, variables.space.step(step)[1]
    names, shocks = [], []
    for part, span in zip(space.components, space.spans, strict=True):
        if part.kind == DISCRETE and math.isclose(part.span, step):
            columns = part.shocks
        else:
            columns = Q[span, span].copy()
            cholesky(columns)
        moved = [
            variables.names[k] for k in np.flatnonzero(variables.loadings[:, span].any(axis=1))
        ]
        for number in np.flatnonzero(columns.any(axis=0)):
            if len(moved) == columns.shape[1]:
                names.append(moved[number])
            else:
                names.append(moved[0] if len(moved) == 1 else "shock")
            shocks.append(np.zeros(space.dimension))
            shocks[-1][span] = columns[:, number]
    counts = Counter(names)
    return {
        name if counts[name] == 1 else f"{name}_{names[:k].count(name)}": shock
        for k, (name, shock) in enumerate(zip(names, shocks, strict=True))
    }
