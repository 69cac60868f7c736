"""`optimal_attention`: the steady state of a rationally inattentive agent, with no simulation."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from beliefsim.environments import Process, Variables
from beliefsim.simulator.checks import BELOW_ONE, NON_NEGATIVE, POSITIVE, choices, count

from ..vector.sources import Target, named_targets
from .arguments import check_one_limit, checked_variables, named_shocks, steady_transition
from .recursions import Problem
from .steady import Signals, SteadyStates

if TYPE_CHECKING:
    import pandas as pd

_MOST_STEPS = 10**6


@dataclass(frozen=True, eq=False)
class Attention:
    """A steady state of attention. A variable whose variance grows for ever has inf, and NaNs.

    Attributes:
        prior, posterior: The variables' covariance, before and after a wake-up's signals.
        variance: The sum of the targets' variances after them.
        information: The nats that they bring.
        loadings: A row for each signal, over the whole state-space vector. The coordinate that
            adds most to a signal's variance has the loading 1.
        noise: The variance of each signal's noise.

    >>> from beliefsim.environments import ARMA
    >>> steady = optimal_attention(ARMA(ar=[0.8]), cost=1)
    >>> steady.impulse_response(3).round(3)
          target  action
    step
    0       1.00   0.621
    1       0.80   0.685
    2       0.64   0.605
    """

    prior: np.ndarray
    posterior: np.ndarray
    variance: float
    information: float
    loadings: np.ndarray
    noise: np.ndarray
    _responses: "Responses" = field(repr=False)

    def impulse_response(self, steps: int, shock: str | None = None) -> "pd.DataFrame":
        """The `target`, and the mean `action` of many agents, after one standard deviation's shock.

        There is a row for each of so many steps, from 0, and `.plot()` draws it. With several
        targets, each column's name ends in that of its target. With several shocks it ends in that
        of its shock, unless `shock` picks one. A shock is named for the variable it belongs to.
        """
        return self._responses.table(count("steps", steps, most=_MOST_STEPS), shock)


@dataclass(frozen=True, eq=False)
class Responses:
    """How some combinations of the state's coordinates, and beliefs about them, follow a shock.

    `revision` takes the error of a prior mean to the change in that mean. `states` and `actions`
    hold the loadings of each column, by its name.
    """

    variables: Variables
    step: float
    revision: np.ndarray
    states: dict[str, np.ndarray]
    actions: dict[str, np.ndarray]

    def table(self, steps: int, shock: str | None) -> "pd.DataFrame":
        """See `Attention.impulse_response`."""
        import pandas as pd

        shocks = named_shocks(self.variables, self.step)
        if shock is not None:
            if shock not in shocks:
                raise ValueError(f"There is no shock {shock!r}. {choices(shock, shocks)}")
            shocks = {shock: shocks[shock]}
        A = self.variables.space.step(self.step)[0]
        columns: dict[str, np.ndarray] = {}
        for name, state in shocks.items():
            (states, means), mean = np.empty((2, steps, len(A))), np.zeros(len(A))
            for t in range(steps):
                states[t], means[t] = state, mean + self.revision @ (state - mean)
                state, mean = A @ state, A @ means[t]
            suffix = f"_{name}" if len(shocks) > 1 else ""
            columns |= {key + suffix: states @ row for key, row in self.states.items()}
            columns |= {key + suffix: means @ row for key, row in self.actions.items()}
        return pd.DataFrame(columns, pd.RangeIndex(steps, name="step"))


def optimal_attention(
    process: Process,
    target: Target = None,
    *,
    cost: float | None = None,
    capacity: float | None = None,
    discount_factor: float = 0,
    step: float = 1,
) -> Attention:
    """The steady state of an `InattentiveAgent` who wakes at every `step`.

    It designs its own signals, to minimise the present value of its targets' squared errors. It
    pays `cost` for each nat, or has `capacity` nats at each wake-up. `target` is the loadings of
    what it wants to know, or a list of them; by default it is every variable. The discount factor
    is per unit of time. See Sims (2003), and Afrouzi and Yang (2021).

    Raises:
        ValueError: If both or neither of `cost` and `capacity` are given, a variable is unknown, or
            there is no steady state.

    >>> from beliefsim.environments import Autoregression
    >>> sims = Autoregression(np.diag([0.95, 0.4]), np.diag([0.0975, 0.86]) ** 0.5)
    >>> steady = optimal_attention(sims, [1, 1], cost=2, discount_factor=0.9)
    >>> round(steady.variance, 4), round(steady.information, 4), steady.loadings.round(3)
    (0.7998, 0.2414, array([[1.369, 1.   ]]))
    """
    variables = checked_variables(process)
    step, targets = POSITIVE.number("step", step), named_targets(variables, target, "target")
    check_one_limit("optimal_attention", cost, capacity)
    agent = np.array(
        [
            0.0 if cost is None else POSITIVE.number("cost", cost),
            math.inf if capacity is None else NON_NEGATIVE.number("capacity", capacity),
            BELOW_ONE.number("discount_factor", discount_factor) ** step,
        ]
    )
    rows = {name: weights @ variables.loadings for name, weights in targets.items()}
    H, space = np.array(list(rows.values())), variables.space
    system = SteadyStates(Problem.of(H), *steady_transition(space, step), space.initial)
    states = system.solve(agent[None])
    if states is None:
        raise _no_steady_state(system, capacity)

    signals = system.signals(agent, states[0])
    prior, posterior = system.covariance_of(
        variables.loadings, np.array([states[0, 0], signals.posterior])
    )
    loadings, noise = _readable(signals, system, states[0, 0])
    if len(rows) == 1:
        shown, actions = {"target": H[0]}, {"action": H[0]}
    else:
        shown = {f"target_{name}": row for name, row in rows.items()}
        actions = {f"action_{name}": row for name, row in rows.items()}
    return Attention(
        prior=prior,
        posterior=posterior,
        variance=float(np.vdot(system.problem.W, signals.posterior)),
        information=float(np.log1p(signals.precisions).sum() / 2),
        loadings=loadings,
        noise=noise,
        _responses=Responses(variables, step, system.revision(signals), shown, actions),
    )


def _readable(
    signals: Signals, system: SteadyStates, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The signals' loadings and noise, the most informative first, and each with a loading of 1."""
    loadings, precisions = signals.loadings @ system.forth, signals.precisions
    if len(precisions) > 1:
        order = np.argsort(-precisions, kind="stable")
        loadings, precisions = loadings[order], precisions[order]
    shares = loadings**2 * (system.back @ prior @ system.back.T).diagonal()
    scales = loadings[range(len(loadings)), shares.argmax(axis=1)]
    return loadings / scales[:, None], 1 / (precisions * scales**2)


def _no_steady_state(system: SteadyStates, capacity: float | None) -> ValueError:
    """The error for an iteration that did not settle, with its likely cause."""
    if not system.unique:
        cause = "a part of the state neither decays nor has shocks, so learning about it never ends"
    elif capacity is not None and not system.stable:
        cause = f"a capacity of {capacity:g} is too little to keep up with the state"
    else:
        cause = "the iteration did not settle"
    return ValueError(f"There is no steady state: {cause}. Simulate an InattentiveAgent instead.")
