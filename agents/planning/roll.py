"""Which of a group's agents need a new plan, and when all of them will."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from beliefsim.simulator import At, Group, Poisson
from beliefsim.simulator.schedules import Timetable

from .futures import past, rates
from .outlooks import next_wakeup

_GROWTH = 4


class Roll:
    """The agents of a group as they were when last planned for."""

    def __init__(self, group: Group, *names: str) -> None:
        """`names` are the fields that plans depend on, beside any Poisson rate."""
        if group.schedule is None:
            raise TypeError(
                f"{type(group.template).__name__} plans for its wake-ups, so it needs a schedule, "
                "such as schedule=Every(1)."
            )
        self.names = names
        self.columns: dict[str, np.ndarray] = {}
        self.expiry = math.inf
        self._ids = np.empty(0, np.int64)
        self._interval = 0

    def call(self, group: Group) -> np.ndarray:
        """Each agent's position at the last call, or −1 if it is new or has changed since."""
        names = (*self.names, "rate") if isinstance(group.schedule, Poisson) else self.names
        ids, columns = np.asarray(group["agent"]), {n: np.asarray(group[n]) for n in names}
        positions = np.full(len(ids), -1)
        if len(self._ids):
            found = np.minimum(self._ids.searchsorted(ids), len(self._ids) - 1)
            same = self._ids[found] == ids
            for name in names:
                same &= self.columns[name][found] == columns[name]
            positions[same] = found[same]
        self._ids, self.columns = ids, columns
        return positions

    @contextmanager
    def planning(self) -> Iterator[None]:
        """If planning fails or is interrupted, no agent counts as planned for."""
        try:
            yield
        except BaseException:
            self._ids = self._ids[:0]
            raise

    def review(self, group: Group) -> None:
        """Let all agents be new after a few wake-ups, and then ever more rarely.

        The best simple policy changes as they learn, and as the end of a timetable draws near.
        """
        now, schedule = group.sim.now, group.schedule
        if self._interval and now < self.expiry:
            return
        self._ids, self._interval = self._ids[:0], _GROWTH * max(self._interval, 1)
        if isinstance(schedule, Timetable):
            first, size = next_wakeup(group), self._interval
            if not schedule.endless:
                left = schedule.count_before(math.inf) - first
                size = min(size, max(left // 2, 1))
            self.expire(group, schedule.time(past(schedule, first, size)))
        else:
            self.expire(group, now + self._interval / float(np.median(rates(group))))

    def expire(self, group: Group, time: float) -> None:
        """Have `prepare` called just before the wake-ups at this time, in place of any other."""

        def remind() -> None:
            if self.expiry == time and group.sim.groups.get(group.name) is group:
                group.replan()

        if self.expiry != time < math.inf:
            group.sim.on(At([time]), remind)
        self.expiry = time
