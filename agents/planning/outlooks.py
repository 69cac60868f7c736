"""What planning needs to know of a group of learners as it is now."""

from typing import cast

import numpy as np

from beliefsim.environments import GaussianProcess, JumpProcess, Process
from beliefsim.simulator import Group

from ..beliefs.conditioned import Conditioned
from ..beliefs.kalman import KalmanFilter
from ..beliefs.memory import ShortMemory
from ..learners.routine import Learning
from .uncertainty import (
    LONG_MEMORY,
    HistoryOutlook,
    MemoryOutlook,
    Outlook,
    StateOutlook,
    prior_outlook,
)


def forgets(group: Group) -> bool:
    """Whether a group's plans allow for its limited memory."""
    return group.template.memory is not None and group.template.memory <= LONG_MEMORY


def gaussian_twin(prior: Process) -> GaussianProcess:
    """The prior itself or, if it jumps, the Gaussian process with its mean and covariance."""
    return prior.gaussian if isinstance(prior, JumpProcess) else cast(GaussianProcess, prior)


def outlook_of(group: Group, position: int) -> Outlook:
    """The present outlook of the learner at a position in its group."""
    assert isinstance(group.routine, Learning)
    beliefs = group.routine.beliefs
    prior = gaussian_twin(group.prior)
    rows = group.rows()[[position]]
    if isinstance(beliefs, KalmanFilter):
        return StateOutlook(beliefs.space, beliefs.covariances(rows)[0], beliefs.since(rows).item())
    if isinstance(beliefs, Conditioned):
        return HistoryOutlook(beliefs.histories, rows.item())
    if isinstance(beliefs, ShortMemory):
        times, _, precisions = beliefs.signals(rows)[:, :, 0]
        empty = MemoryOutlook(prior, beliefs.slots, np.empty(0), np.empty(0))
        return (empty if forgets(group) else prior_outlook(prior)).after(times, precisions)
    return prior_outlook(prior)
