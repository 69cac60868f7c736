"""`attention_equilibrium`: inattentive agents whose target depends on what all of them do.

The target is the state plus a *gap*, which is a moving average of the state's shocks. The gap is
kept as weights on a few filters of the shocks. See docs/methods/attention.md.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from beliefsim.environments import Autoregression, Process, Variables
from beliefsim.simulator.checks import BELOW_ONE, POSITIVE, Check, count

from .acceleration import MEMORY_ROWS, PROGRESS_SHAPE, SETTLED, improve, restart
from .arguments import checked_variables, named_shocks
from .moving_averages import Filters, MovingAverage, all_pass_filters
from .recursions import Problem
from .solution import Attention, optimal_attention
from .steady import SteadyStates

_WEIGHT = Check("finite and below 1", lambda x: (x > -math.inf) & (x < 1))
_GROWTH, _MOST_FILTERS = 4, 40  # filters are added for each shock, until the gap fits
_FITS, _TOLERABLE = 1e-6, 1e-4  # the misfit to aim for, and the most to return
_CAUTION = 3.0
_SETTLED = 1e-8


@dataclass(frozen=True, eq=False)
class AttentionEquilibrium(Attention):
    """The steady attention of each agent in an equilibrium, and the world that it attends to.

    Its `impulse_response` has the columns `fundamental`, `target` and `action`.

    Attributes:
        process: The state's coordinates, less its mean, and then filters of its past shocks.
        target: The loadings of everyone's target on those variables.
        fundamental: The loadings of the state itself.

    >>> from beliefsim.environments import ARMA
    >>> found = attention_equilibrium(ARMA(ar=[0.8]), weight=0.5, cost=0.5, discount_factor=0.9)
    >>> again = optimal_attention(found.process, found.target, cost=0.5, discount_factor=0.9)
    >>> round(found.variance, 4), round(again.variance, 4)
    (0.2042, 0.2042)
    """

    process: Autoregression
    target: np.ndarray
    fundamental: np.ndarray


def attention_equilibrium(
    process: Process,
    weight: float,
    *,
    cost: float,
    discount_factor: float = 0,
    iterations: int = 2000,
) -> AttentionEquilibrium:
    """Everyone's target is (1 − weight) × the state + weight × the mean action, and all know it.

    The agents are those of `optimal_attention`, and wake at unit steps. A negative weight makes
    actions substitutes. Of several equilibria, it is the one reached from full information.

    Raises:
        ValueError: If the process has several variables, or the equilibrium does not converge
            within so many `iterations`.

    >>> from beliefsim.environments import ARMA
    >>> found = attention_equilibrium(ARMA(ar=[0.8]), weight=0.5, cost=0.5, discount_factor=0.9)
    >>> found.impulse_response(2).round(3)
          fundamental  target  action
    step
    0             1.0   0.801   0.603
    1             0.8   0.749   0.697
    """
    variables = checked_variables(process)
    if len(variables.names) > 1 or variables.own.any():
        raise ValueError(
            "attention_equilibrium needs one variable that all agents share, but the process has "
            f"{'Own paths' if variables.own.any() else ', '.join(variables.names)}."
        )
    weight, iterations = _WEIGHT.number("weight", weight), count("iterations", iterations, 1)
    cost = POSITIVE.number("cost", cost)
    factor = BELOW_ONE.number("discount_factor", discount_factor)
    alone = optimal_attention(process, cost=cost, discount_factor=factor)

    agent = np.array([cost, math.inf, factor])
    world = _World(variables, _first_poles(variables.space.step(1.0)[0], alone, weight), _GROWTH)
    target, error = world.equilibrium(agent, weight, np.zeros(world.size), iterations)
    misfit = world.misfit(weight, error)
    while error and misfit > _FITS and world.order < _MOST_FILTERS:
        world = _World(variables, error.poles(), world.order + _GROWTH)
        gap = -weight / (1 - weight) * error.weights_on(world.filters)
        target, error = world.equilibrium(agent, weight, gap, iterations)
        misfit = world.misfit(weight, error)
    if misfit > _TOLERABLE:
        raise ValueError(
            f"The equilibrium did not converge: with {world.order} filters of each shock, the "
            f"target is still {misfit:.1e} of a shock from it. Use a weight nearer to 0."
        )

    steady = optimal_attention(world.process, target, cost=cost, discount_factor=factor)
    shown = {"fundamental": world.fundamental, "target": target}
    steady = replace(steady, _responses=replace(steady._responses, states=shown))
    return AttentionEquilibrium(
        **vars(steady), process=world.process, target=target, fundamental=world.fundamental
    )


class _World:
    """The state's coordinates and, after them, orthonormal filters of each of its shocks."""

    def __init__(self, variables: Variables, poles: list[complex], least: int) -> None:
        from scipy.linalg import block_diag

        space = variables.space
        shocks = np.reshape(list(named_shocks(variables, 1.0).values()), (-1, space.dimension)).T
        motion, impact = all_pass_filters(poles, least)
        self.order, each = len(motion), np.eye(shocks.shape[1])
        self.filters = Filters(np.kron(each, motion), np.kron(each, impact))
        self.size = len(self.filters.motion)
        self.A = block_diag(space.step(1.0)[0], self.filters.motion)
        self.shocks = np.vstack([shocks, self.filters.impact])
        self.fundamental = np.append(variables.loadings[0], np.zeros(self.size))
        names = [f"x{k}" for k in range(space.dimension)] + [f"past{k}" for k in range(self.size)]
        start = block_diag(space.initial, 0 * self.filters.motion)
        decays = np.abs(np.linalg.eigvals(self.A)).max() < 1 - 1e-9
        self.process = Autoregression(self.A, self.shocks, names, None if decays else start)

    def equilibrium(
        self, agent: np.ndarray, weight: float, gap: np.ndarray, iterations: int
    ) -> tuple[np.ndarray, MovingAverage | None]:
        """The target's loadings, and the target less the mean action; None if nobody attends."""
        memory, progress = np.zeros((MEMORY_ROWS, self.size)), np.zeros(PROGRESS_SHAPE)
        restart(progress, True)
        padding, state = np.zeros(len(self.A) - self.size), None
        for _ in range(iterations):
            target = self.fundamental + np.append(padding, gap)
            state, revision = self._best_response(agent, target, state)
            if not revision.any():
                unheeded = (1 - weight) * self.fundamental
                if not self._best_response(agent, unheeded, None)[1].any():
                    return unheeded, None
            kept = np.eye(len(self.A)) - revision
            error = MovingAverage(kept @ self.A, kept @ self.shocks, target)
            change = weight * (gap - error.weights_on(self.filters)) - gap
            image = gap + change / max(1 - weight, 1)  # substitutes would overshoot
            # Only the last few per cent of the way are accelerated, so as not to jump to an
            # equilibrium that the iteration would never reach.
            scale = _CAUTION / ((1 - max(weight, 0)) * math.sqrt(error.variance) or 1)
            weights = np.full(self.size, scale)
            if improve(gap, image, weights, _SETTLED, memory, progress) == SETTLED:
                return self.fundamental + np.append(padding, gap), error
        raise ValueError(
            f"The equilibrium did not converge in {iterations:,} iterations. Allow more "
            f"iterations, or use a weight further from 1 than {weight:g}."
        )

    def misfit(self, weight: float, error: MovingAverage | None) -> float:
        """How far the target is from what it should be, against a shock or the mean error."""
        if error is None or not error.variance:
            return 0.0
        size = max(np.square(self.fundamental @ self.shocks).sum(), error.variance)
        return abs(weight) * math.sqrt(error.variance_missed_by(self.filters) / size)

    def _best_response(
        self, agent: np.ndarray, target: np.ndarray, start: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """An agent's steady state, and the matrix that takes its error to its mean's change."""
        Q, initial = self.shocks @ self.shocks.T, self.process.variables.space.initial
        system = SteadyStates(Problem.of(target[None]), self.A, Q, initial)
        states = system.solve(agent[None], start)
        if states is None:
            raise ValueError(
                "The equilibrium did not converge: on the way, the agents learn too slowly to "
                "reach a steady state. Use a lower cost, or a weight nearer to 0."
            )
        return states[0], system.revision(system.signals(agent, states[0]))


def _first_poles(A: np.ndarray, alone: Attention, weight: float) -> list[complex]:
    """The roots of an agent's error when it is on its own, and the state's, which are slower."""
    own = np.linalg.eigvals(A - alone._responses.revision @ A)
    slowest = np.abs(own)[np.abs(own) < 1 - 1e-9].max(initial=0)
    largest = 1 - (1 - slowest) * (1 - max(weight, 0)) / 2  # complements slow learning down
    roots = np.append(own, np.linalg.eigvals(A))
    return list(roots * (largest / np.maximum(np.abs(roots), largest)))
