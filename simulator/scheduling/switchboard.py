"""`Switchboard`: connects the links of a simulation's groups, and keeps those groups in step."""

from ..schedules import Poisson
from .interleaving import Interleaving
from .poisson import PoissonByBlock
from .scheduler import Scheduler


class Switchboard:
    """Linked groups must act in one order of time.

    Those that are compiled and have Poisson wake-ups are interleaved. A group on a timetable that
    reads only itself stays lazy. All others become eager.
    """

    def __init__(self) -> None:
        self._schedulers: dict[str, Scheduler] = {}
        self._unconnected: list[Scheduler] = []
        self._interleaving = Interleaving()
        self._interleaved: list[Scheduler] = []

    def add(self, scheduler: Scheduler) -> None:
        self._schedulers[scheduler.setup.name] = scheduler
        if scheduler.runner.wiring.links:
            self._unconnected.append(scheduler)
            scheduler.runner.wiring.get_ready = self.get_ready

    def get_ready(self) -> None:
        """A linked group is about to wake."""
        self.connect()
        self.catch_up()

    def catch_up(self) -> None:
        for scheduler in self._interleaved[:1]:
            scheduler.sync()

    def connect(self) -> None:
        """Look up the groups that new links name."""
        if not self._unconnected:
            return
        wirings = {name: each.runner.wiring for name, each in self._schedulers.items()}
        found = [each.runner.wiring.find_sources(wirings) for each in self._unconnected]
        new, self._unconnected = self._unconnected, []
        for scheduler in self._schedulers.values():
            scheduler.about_to_change()
            if not scheduler.runner.busy:  # a graph's nodes are rows, so none may be vacant
                scheduler.runner.compact()
        for scheduler, sources in zip(new, found, strict=True):
            scheduler.runner.wiring.connect(sources)
        for scheduler in self._schedulers.values():
            if scheduler.runner.wiring.is_used:
                self._put_in_step(scheduler)

    def _put_in_step(self, scheduler: Scheduler) -> None:
        wiring, times = scheduler.runner.wiring, scheduler.times
        scheduler.actor.rewire()
        if isinstance(times, PoissonByBlock) and scheduler.actor.strides:
            if scheduler not in self._interleaved:
                self._interleaved.append(scheduler)
                self._interleaving.members.append(times)
                times.interleaved = self._advance
        elif wiring.has_partners or isinstance(scheduler.setup.schedule, Poisson):
            scheduler.make_eager()
        # A group that reads only itself may be behind the clock, or on another thread.
        is_alone = not wiring.has_partners and scheduler not in self._interleaved
        wiring.get_ready = None if is_alone else self.get_ready
        scheduler.partners_catch_up = None if is_alone else self.catch_up

    def _advance(self, stop: float, now: float) -> None:
        for scheduler in self._interleaved:
            scheduler.release_readers()
        self._interleaving.advance(stop, now)
