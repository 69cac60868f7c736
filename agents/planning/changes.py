"""Which of a group's agents need a new plan, and when all of them will."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from beliefsim.simulator import At, Group, Poisson


class Changes:
    """Remembers a group's agents as they were when last planned for."""

    def __init__(self, group: Group, *names: str) -> None:
        """`names` are the fields that plans depend on, beside any Poisson rate."""
        if group.schedule is None:
            raise TypeError(
                f"{type(group.template).__name__} plans for its wake-ups, so it needs a schedule, "
                "such as schedule=Every(1)."
            )
        self.names = (*names, "rate") if isinstance(group.schedule, Poisson) else names
        self.columns: dict[str, np.ndarray] = {}
        self._ids = np.empty(0, np.int64)

    def previous_rows(self, group: Group) -> np.ndarray:
        """Each agent's position at the last call, or −1 if it is new or has changed since."""
        ids = np.asarray(group["agent"])
        columns = {name: np.asarray(group[name]) for name in self.names}
        positions = np.full(len(ids), -1)
        if len(self._ids):
            found = np.minimum(self._ids.searchsorted(ids), len(self._ids) - 1)
            same = self._ids[found] == ids
            for name in self.names:
                same &= self.columns[name][found] == columns[name]
            positions[same] = found[same]
        self._ids, self.columns = ids, columns
        return positions

    def forget(self) -> None:
        """Let every agent count as new."""
        self._ids = self._ids[:0]

    @contextmanager
    def planning(self) -> Iterator[None]:
        """If planning fails or is interrupted, no agent counts as planned for."""
        try:
            yield
        except BaseException:
            self.forget()
            raise


class Expiry:
    """The time at which a group's plans run out, and its `prepare` is called again."""

    def __init__(self) -> None:
        self.time = math.inf

    def set(self, group: Group, time: float) -> None:
        """Plan again just before the wake-ups at this time, in place of any time set before."""

        def replan() -> None:
            if self.time == time and group.sim.groups.get(group.name) is group:
                group.replan()

        if time != self.time and time < math.inf:
            group.sim.on(At([time]), replan)
        self.time = time
