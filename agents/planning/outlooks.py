"""What planning needs to know of a group of learners as it is now."""

from typing import Any

import numpy as np

from beliefsim.simulator import Group
from beliefsim.simulator.layout import COLUMN

from ..beliefs import columns, memory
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
    template: Any = group.template
    return template.memory is not None and template.memory <= LONG_MEMORY


def outlook_of(group: Group, row: int) -> Outlook:
    """The present outlook of the learner at a position in its group."""
    group._pace.sync()
    runner: Any = group._runner
    beliefs, prior = runner.routine.beliefs, group.prior

    def cells(offsets: Any) -> np.ndarray:
        return np.array([runner.cells.get(at, np.array([row]))[0] for at in offsets])

    if beliefs.slots:
        slots = beliefs.ring + memory.SLOT_WIDTH * np.arange(beliefs.slots)
        empty = MemoryOutlook(prior, beliefs.slots, np.empty(0), np.empty(0))
        start = empty if forgets(group) else prior_outlook(prior)
        return start.after(cells(slots + memory.WHEN), cells(slots + memory.PRECISION))
    if (form := prior.state_space) is None:
        return HistoryOutlook(beliefs.histories, row)
    d, lower = form.dimension, np.tril_indices(form.dimension)
    first = columns.SPREAD if d == 1 else runner.members.extra + d * COLUMN
    covariance = np.empty((d, d))
    covariance[lower] = covariance.T[lower] = cells(first + COLUMN * np.arange(len(lower[0])))
    return StateOutlook(form, covariance, cells([columns.SINCE])[0])


def next_wakeup(group: Group) -> int:
    """The number, in its timetable, of a group's next wake-up."""
    pace: Any = group._pace
    pace.sync()
    return pace.number
