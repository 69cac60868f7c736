"""Steady states of attention, on the part of a linear system that has one."""

import math
from typing import NamedTuple

import numpy as np

from beliefsim.simulator.kernels import in_parts

from .recursions import Problem, choose, new_workspace, settle

_TOLERANCE = 1e-12  # of one step, so an error that fades slowly can be some times more

_LASTING = 1 - 1e-7  # a root at least this large does not decay
_INDEPENDENT = 1e-10  # a direction is new if this share of it is left beside the others
_WORK = 2e7  # steps for a small system, and fewer by the cube of the dimension
_PLAIN_STEPS = 300
_CHUNK = 256  # agents that start from one another's answers. Threads do not change who they are


class Signals(NamedTuple):
    """What an agent does at a wake-up. Its mean moves by gainsᵀ times the signals' surprises."""

    loadings: np.ndarray
    precisions: np.ndarray
    gains: np.ndarray
    posterior: np.ndarray


class SteadyStates:
    """Solves a problem on wake-ups that all have the transition A, Q.

    A variance that grows for ever has no steady state, but does no harm if no target or source
    depends on it. So the work is in the coordinates `forth @ x`, which leave such directions out.

    Attributes:
        forth, back: To those coordinates, and back with zero in the directions left out.
        unique: Whether the steady state is the same from every start. It is not if a part of the
            state that does not decay has no shocks, and then no short cut is taken to it.
    """

    def __init__(self, problem: Problem, A: np.ndarray, Q: np.ndarray, initial: np.ndarray) -> None:
        self.forth = self.back = np.eye(len(A))
        self.stable = self.unique = _decays(A)
        self._left_out = np.empty((len(A), 0))
        if not self.stable:
            from scipy.linalg import null_space

            self._units = units = _units(A, Q, initial)
            scaled_A, scaled_Q = A * units / units[:, None], Q / units / units[:, None]
            needed = np.vstack([problem.W, problem.sources]) * units
            self._left_out = _growing_unseen(scaled_A, scaled_Q, needed)
            rest = null_space(self._left_out.T) if self._left_out.size else self.forth
            self.unique = not _lasting_unseen(
                rest.T @ scaled_A.T @ rest, rest.T @ scaled_Q @ rest
            ).size
            self.forth, self.back = forth, back = rest.T / units, rest * units[:, None]
            A, Q, initial = forth @ A @ back, forth @ Q @ forth.T, forth @ initial @ forth.T
            problem = Problem(
                back.T @ problem.W @ back, problem.sources @ back, problem.source_costs
            )
        self.problem, self.A, self.Q, self.initial = problem, A, Q, initial

    def solve(self, agents: np.ndarray, start: np.ndarray | None = None) -> np.ndarray | None:
        """S and Ω for each row of cost, capacity and discount; or None if one does not settle.

        It is fastest if each agent is like the one before, and `start` is near the first's answer.
        """
        d = len(self.A)
        states = np.empty((len(agents), 2, d, d))
        states[0] = self._start(agents[0]) if start is None or not self.unique else start
        most = int(max(_WORK / (10 + d**3), 2000))
        if self._settle(agents, states, self.unique, most):
            return states
        if len(agents) == 1 and start is None:
            states[0] = self._start(agents[0])  # plain steps are slow, but surer
            return states if self.unique and self._settle(agents, states, False, most) else None
        for i in range(len(agents)):  # a start from elsewhere can be worse than none
            if (alone := self.solve(agents[i : i + 1])) is None:
                return None
            states[i] = alone[0]
        return states

    def benefits(self, agents: np.ndarray, threads: int) -> np.ndarray | None:
        """Each of many agents' steady Ω, in the original coordinates; or None, as for `solve`."""
        benefits = np.empty((len(agents), len(self.back), len(self.back)))

        def solve(first: int, stop: int) -> None:
            for chunk in range(first, stop):
                part = slice(chunk * _CHUNK, (chunk + 1) * _CHUNK)
                states = self.solve(agents[part])
                if states is None:
                    benefits[part] = math.nan
                    return
                benefits[part] = self.forth.T @ states[:, 1] @ self.forth

        in_parts(solve, math.ceil(len(agents) / _CHUNK), threads)
        return None if np.isnan(benefits[:, 0, 0]).any() else benefits

    def signals(self, agent: np.ndarray, state: np.ndarray) -> Signals:
        """What an agent does, given its S and Ω."""
        work, (posterior, slope) = new_workspace(self.problem), state.copy()
        count, _ = choose(self.problem, agent[0], agent[1], posterior, slope, work)
        return Signals(
            work.loadings[:count], work.precisions[:count], work.gains[:count], posterior
        )

    def revision(self, signals: Signals) -> np.ndarray:
        """The matrix that takes the error of a prior mean to the mean's expected change."""
        return self.back @ signals.gains.T @ signals.loadings @ self.forth

    def covariance_of(self, loadings: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """Those of loadings @ x, from the working coordinates'. What grows for ever is infinite."""
        rows = loadings @ self.back
        result = rows @ covariance @ rows.T
        if self._left_out.size:
            scaled = loadings * self._units
            lost = np.linalg.norm(scaled @ self._left_out, axis=1)
            grows = lost > _INDEPENDENT * np.linalg.norm(scaled, axis=1)
            result[..., grows, :] = result[..., grows] = math.nan
            result[..., grows, grows] = math.inf
        return result

    def _settle(self, agents: np.ndarray, states: np.ndarray, accelerated: bool, most: int) -> bool:
        if not states.size:
            return True
        work = new_workspace(self.problem, states[0].size)
        return settle(
            self.problem, self.A, self.Q, agents, states, accelerated, _TOLERANCE, most, work
        )

    def _start(self, agent: np.ndarray) -> np.ndarray:
        state = np.array([self.initial, self.problem.W])
        if self.unique and not self.stable:
            # At a high cost, a random walk would take very many steps to become worth a signal.
            state[0] += self.Q
            for _ in range(100):
                if self.signals(agent, state).precisions.any():
                    break
                state[0] *= 4
            # Plain steps come down from there, and never overshoot.
            self._settle(agent[None], state[None], False, _PLAIN_STEPS)
        return state


def _decays(A: np.ndarray) -> bool:
    """The norm is an upper bound on the roots, and much quicker to find."""
    return bool(np.abs(A).sum(axis=1).max() < _LASTING or max(abs(np.linalg.eigvals(A))) < _LASTING)


def _units(A: np.ndarray, Q: np.ndarray, initial: np.ndarray) -> np.ndarray:
    """A usual size for each coordinate, so that tests of rank do not depend on units."""
    variances = np.diag(initial + A @ (initial + Q) @ A.T + Q)
    return np.sqrt(np.where(variances > 0, variances, 1.0))


def _growing_unseen(A: np.ndarray, Q: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`_lasting_unseen`, or none if those directions only keep still or turn, with no shocks."""
    unseen = _lasting_unseen(A, rows)
    motion = unseen.T @ A @ unseen
    turns_only = np.allclose(motion @ motion.T, np.eye(len(motion)), rtol=0, atol=1e-12)
    return unseen[:, :0] if turns_only and np.trace(unseen.T @ Q @ unseen) < 1e-15 else unseen


def _lasting_unseen(A: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Orthonormal columns: the directions that do not decay, and that no row @ Aᵏ picks up."""
    from scipy.linalg import null_space, schur

    seen, waiting = np.empty((0, len(A))), list(rows)
    while waiting and len(seen) < len(A):
        row = new = waiting.pop(0)
        for _ in range(2):  # once leaves rounding that the test below would take for news
            new = new - new @ seen.T @ seen
        if np.linalg.norm(new) > _INDEPENDENT * np.linalg.norm(row):
            seen = np.vstack([seen, new / np.linalg.norm(new)])
            waiting.append(seen[-1] @ A)
    if len(seen) == len(A):
        return np.empty((len(A), 0))
    unseen = null_space(seen) if len(seen) else np.eye(len(A))
    _, basis, count = schur(unseen.T @ A @ unseen, sort=lambda x, y: math.hypot(x, y) >= _LASTING)
    return unseen @ basis[:, :count]
