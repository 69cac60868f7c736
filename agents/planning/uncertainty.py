"""How uncertain a learner is about the future, given the signals that it has had so far."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from beliefsim.environments import GaussianProcess, StateSpace
from beliefsim.environments.gaussian.dense import covariances, square_root

from ..beliefs.histories import Histories
from .horizons import Dense, Forgetful, Horizon, Recursive, Trials

#: Past this many dimensions, a Newton step is cheaper on the states' covariance matrix.
MOST_DIMENSIONS = 8
#: A learner that remembers more signals than this plans as if it forgot none.
LONG_MEMORY = 32


class Outlook(ABC):
    """One learner's covariances. They do not depend on what its signals said."""

    #: Whether its horizons cost time in proportion to their length.
    recursive = False
    #: If so, the cost of a wake-up in a Newton step, against a two-dimensional state's.
    effort = 1

    @abstractmethod
    def horizon(self, times: np.ndarray, unit: float = 1.0) -> Horizon:
        """Its prospects at these sorted times, with variances in multiples of `unit`."""

    def trials(self, schedules: np.ndarray, unit: float = 1.0) -> Horizon:
        """Its prospects on each row of times in turn, starting each from its present belief."""
        return Trials([self.horizon(times, unit) for times in schedules])

    @abstractmethod
    def after(self, times: np.ndarray, precisions: np.ndarray) -> "Outlook":
        """The outlook that these signals lead to. This one is used up."""


@dataclass
class StateOutlook(Outlook):
    """The covariance of a state-space prior's coordinates, as of a time."""

    space: StateSpace
    covariance: np.ndarray
    since: float

    def __post_init__(self) -> None:
        d = self.space.dimension
        self.recursive, self.effort = d <= MOST_DIMENSIONS, 1 + (d * (d + 1) // 2) ** 3 // 150

    def horizon(self, times: np.ndarray, unit: float = 1.0) -> Horizon:
        if self.recursive:
            return self._recursion(times, unit)
        matrix = np.empty((len(times),) * 2)
        with_past = np.empty((self.space.dimension, len(times)))
        P, loading = self.covariance, self.space.loading
        for j, (A, Q) in enumerate(zip(*self._transitions(times), strict=True)):
            P = A @ P @ A.T + Q
            with_past[:, :j], with_past[:, j] = A @ with_past[:, :j], P @ loading
            matrix[j, : j + 1] = matrix[: j + 1, j] = loading @ with_past[:, : j + 1]
        return Dense(matrix / unit)

    def trials(self, schedules: np.ndarray, unit: float = 1.0) -> Horizon:
        if not self.recursive:
            return super().trials(schedules, unit)
        chain, firsts = self._recursion(schedules, unit), slice(None, None, schedules.shape[1])
        # One sweep serves all: at each trial's first wake-up, nothing is kept from the last trial.
        chain.Q[firsts] += chain.A[firsts] @ chain.P @ chain.A[firsts].mT
        chain.A[firsts] = 0
        return chain

    def after(self, times: np.ndarray, precisions: np.ndarray) -> Outlook:
        times, precisions = times[precisions > 0], precisions[precisions > 0]
        *_, P = self._recursion(times, 1.0).filtered(np.zeros(len(times)), precisions)
        back = self._bases()[1]
        return StateOutlook(self.space, back @ P @ back.T, times.max(initial=self.since))

    def _bases(self) -> tuple[np.ndarray, np.ndarray]:
        """The change of coordinates that makes the state the first, and its inverse."""
        loading, identity = self.space.loading, np.eye(self.space.dimension)
        if not loading.any():
            return 0 * identity, 0 * identity
        forth = np.vstack([loading, np.delete(identity, np.abs(loading).argmax(), axis=0)])
        return forth, np.linalg.inv(forth)

    def _transitions(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A and Q on the way to each time. Each row of times starts from the present belief."""
        starts = np.insert(times, 0, self.since, axis=-1)[..., :-1]
        return self.space.transition(starts.ravel(), times.ravel())

    def _recursion(self, times: np.ndarray, unit: float) -> Recursive:
        (A, Q), P = self._transitions(times), self.covariance
        if self.space.loading[0] != 1 or self.space.loading[1:].any():
            forth, back = self._bases()
            A, Q, P = forth @ A @ back, forth @ Q @ forth.T, forth @ P @ forth.T
        return Recursive(A, Q / unit, P / unit)


@dataclass
class HistoryOutlook(Outlook):
    """One agent's history, under a prior with no state-space form."""

    histories: Histories
    agent: int

    def horizon(self, times: np.ndarray, unit: float = 1.0) -> Horizon:
        process = self.histories.process
        prior = covariances(process, times, times)
        square_root(process, prior)  # refuses a covariance that is not one
        return Dense((prior - self.histories.explained(self.agent, times)) / unit)

    def after(self, times: np.ndarray, precisions: np.ndarray) -> Outlook:
        agent, signal = np.array([self.agent]), np.zeros(1)
        for j in np.flatnonzero(precisions):
            self.histories.update(agent, times[j : j + 1], signal, precisions[j : j + 1])
        return self


@dataclass
class MemoryOutlook(Outlook):
    """The signals that an agent with a short memory has had, oldest first."""

    prior: GaussianProcess
    slots: int
    times: np.ndarray
    precisions: np.ndarray

    def horizon(self, times: np.ndarray, unit: float = 1.0) -> Horizon:
        times = np.append(self.times, times)
        matrix = covariances(self.prior, times, times) / unit
        return Forgetful(matrix, self.precisions * unit, self.slots)

    def after(self, times: np.ndarray, precisions: np.ndarray) -> Outlook:
        times, precisions = np.append(self.times, times), np.append(self.precisions, precisions)
        return replace(self, times=times, precisions=precisions)


def prior_outlook(prior: GaussianProcess) -> Outlook:
    """The outlook of a learner that has had no signal."""
    if space := prior.state_space:
        return StateOutlook(space, space.initial, 0.0)
    return HistoryOutlook(Histories(prior, 1), 0)
