"""When a group's agents wake, if each has its own Poisson times."""

import math
from bisect import insort
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.blocks import Blocks
from ..engine.layout import COLUMN, GAPS, NEXT_ARRIVAL, RATE
from ..engine.loops import chunk_count, chunk_start
from ..kernels import in_parts, rehearse
from ..schedules import Poisson
from .actors import Actor
from .arrivals import Arrivals, draw_arrivals, first_gaps, prepare_arrivals, run_arrivals
from .times import WakeTimes

_AHEAD = 1024  # wake-ups that are listed at once, unless the group is larger
_NO_TIMES = np.empty(0)


class PoissonTimes(WakeTimes):
    """The agents' rates, and drawing their times. `position` is how far that has got."""

    def __init__(self, actor: Actor, schedule: Poisson) -> None:
        super().__init__(actor)
        self.schedule, self.table = schedule, self.runner.table
        self._key = self.runner.setup.key("wake-ups")
        part = self.runner.arrival.part
        self._next, self._gaps, self._rate = (part(c // COLUMN) for c in (NEXT_ARRIVAL, GAPS, RATE))
        self.rate = 0.0  # of the whole group
        self.position = self.clock.now
        if self.runner.path:
            self.runner.path.expect(self._key)

    def draw(self, ids: np.ndarray, rate: Any) -> np.ndarray:
        if rate is None and ids[0] and isinstance(self.schedule.rate, np.ndarray):
            raise ValueError(
                "The rate was given agent by agent, so give `rate` for new agents too."
            )
        rate = self.schedule.rate if rate is None else Poisson.RATE.accept(rate)
        rng = self.runner.members.rng("Poisson.rate", int(ids[0]))
        return np.broadcast_to(Poisson.RATE.spread(rate, ids, rng), len(ids))

    def joined(self, rows: np.ndarray, drawn: np.ndarray | None) -> None:
        assert drawn is not None
        table = self.table
        gaps = first_gaps(self._key, table.ids(rows).astype(float))
        table.set(self._rate, rows, drawn)
        table.set(self._next, rows, self.clock.now + gaps / drawn)
        table.set(self._gaps, rows, 1.0)
        self._set_rate(self.rate + float(drawn.sum()), len(table))

    def leaving(self, rows: np.ndarray) -> None:
        self.table.set(self._next, rows, math.inf)
        rate = self.rate - float(self.rates(rows).sum())
        if rate < 1e-3 * self.rate:  # the difference has lost its digits
            rate = float(self.rates(np.setdiff1d(self.table.rows(), rows)).sum())
        self._set_rate(rate, len(self.table) - len(rows))

    def _set_rate(self, rate: float, size: int) -> None:
        self.rate = rate
        self.runner.recorder.probes.expect_wakeups(size / rate if size else math.inf)

    def rates(self, rows: np.ndarray) -> np.ndarray:
        return self.table.get(self._rate, rows)

    def wakeups_before(self, until: float) -> float:
        return self.distinct_times(until) / max(len(self.table), 1)

    def distinct_times(self, until: float) -> float:
        return self.rate * (until - self.clock.now)

    def time_after(self, wakeups: float) -> float:
        return self._after(min(wakeups / 10, self._batch))  # each costs about ten on a timetable

    def check_horizon(self, until: float) -> None:
        if self.rate * until > 2**45 * max(len(self.table), 1):
            raise ValueError(
                f"{self.schedule} would bring {self.rate * until:.3g} wake-ups by time {until:g}, "
                "too many for their times to be told apart."
            )

    @property
    def _batch(self) -> float:
        """How many wake-ups are drawn at once."""
        return max(2**19, len(self.table) / 4)

    def _after(self, wakeups: float) -> float:
        self.check_horizon(self.position)
        return self.position + wakeups / self.rate if self.rate else math.inf

    def _draw(self, first: int, stop: int, ends: np.ndarray, start: float) -> Arrivals:
        """The wake-ups of some rows from `start`, in spans of time that end at `ends`."""
        expected = self.rate * (ends[-1] - start) * (stop - first) / max(self.table.size, 1)
        drawn = draw_arrivals(
            self.table.address, self._key, first, stop, ends, int(1.05 * expected)
        )
        return Arrivals(*drawn)


class PoissonByBlock(PoissonTimes):
    """Agents who cannot notice each other, so that each may go at its own pace."""

    #: If they do have links: what takes them, and the groups like them, through time in one order.
    interleaved: Callable[[float, float], None] | None = None

    def __init__(self, actor: Actor, schedule: Poisson) -> None:
        super().__init__(actor, schedule)
        if self.runner.setup.compiled:
            rehearse(prepare_arrivals)

    def next_time(self) -> float:
        return float(self.table.get(self._next).min(initial=math.inf))

    def advance(self, stop: float, now: float) -> None:
        if self.interleaved:
            self.interleaved(stop, now)
            return
        runner, recorder = self.runner, self.runner.recorder
        while self.position < stop and self.table.size:
            end = min(stop, self._after(self._batch))
            if self.actor.strides:
                end = min(end, max(recorder.stride_end(), math.nextafter(self.position, math.inf)))
                self._stride(end, now)
            else:
                if runner.measures.pending:  # then no round may pass a record
                    runner.record(min(math.nextafter(self.position, math.inf), now))
                    end = min(end, recorder.next_time()) if recorder.next_time() < now else end
                self._rounds(end)
            self.position = end
        self.position = stop

    def may_run_ahead(self, stop: float) -> bool:
        return not self.interleaved  # and so no agent gets ahead of another

    def draw_until(self, end: float) -> Arrivals:
        return self._draw(0, self.table.size, np.array([end]), min(self.position, end))

    def _stride(self, end: float, now: float) -> None:
        runner, table, size = self.runner, self.table, self.table.size
        before = min(end, now)
        stops, edges = runner.recorder.plan(_NO_TIMES, before, before)
        ends = np.append(np.sort(stops.times), end)
        threads = runner.threads_for(10 * self.rate * (end - self.position) + size * len(edges))
        parts: dict[int, Arrivals] = {}

        def draw(first: int, stop: int) -> None:
            low, high = (chunk_start.py_func(chunk, size) for chunk in (first, stop))
            parts[first] = self._draw(low, high, ends, self.position)

        in_parts(draw, chunk_count(size), threads)
        each = [parts[first].times for first in sorted(parts)]
        times = np.concatenate(each) if len(each) > 1 else each[0]
        states = runner.path.at(times, threads) if runner.path else times
        states = states if states.ndim == 2 else states.reshape(-1, 1)
        trace = runner.trace
        traced = trace.room(len(times)) if trace else 0

        def run(first: int, stop: int, work: Blocks) -> None:
            done = sum(len(part.times) for chunk, part in parts.items() if chunk < first)
            gathered = Blocks(int(runner.arrival))  # all but the arrival's cells, which come last
            places = table.address, work.address, gathered.address, gathered.width
            out = traced + done * trace.row_bytes if trace else 0
            run_arrivals(*places, size, (first, stop), parts[first], states[done:], stops, out)

        runner.in_chunks(run, threads)
        runner.recorder.post(stops, edges, before)
        if trace:
            trace.size += len(times)

    def _rounds(self, end: float) -> None:
        """Hand the actor everyone's first wake-up before `end`, then their second, and so on."""
        times, rows, _ = self.draw_until(end)
        order = np.argsort(rows, kind="stable")
        times, rows = times[order], rows[order].astype(np.int64)
        due = np.flatnonzero(np.diff(rows, prepend=-1))
        while len(due):
            self.actor.wake(rows[due], times[due])
            due = due[due + 1 < len(rows)]
            due = due[rows[due + 1] == rows[due]] + 1


class PoissonInOrder(PoissonTimes):
    """Agents woken one by one as the clock reaches them, from a list drawn a while ahead."""

    def __init__(self, actor: Actor, schedule: Poisson) -> None:
        super().__init__(actor, schedule)
        # Each entry is a time, an id and the state then, if it has been looked up. Latest first.
        self._listed: list[tuple[float, int, Any]] = []
        self._shocks = 0  # how many the path had had when they were looked up

    @classmethod
    def following(cls, earlier: PoissonByBlock) -> "PoissonInOrder":
        """One that goes on from where another has got to."""
        times = cls(earlier.actor, earlier.schedule)
        times.rate = earlier.rate
        return times

    def next_time(self) -> float:
        listed, living = self._listed, self.runner.members.is_living
        while True:
            if listed and not living(listed[-1][1]):
                listed.pop()
            elif listed and listed[-1][0] < self.position:
                return listed[-1][0]
            elif not len(self.table):
                return math.inf
            else:
                start, self.position = self.position, self._after(max(len(self.table), _AHEAD))
                self._list(0, start)

    def joined(self, rows: np.ndarray, drawn: np.ndarray | None) -> None:
        super().joined(rows, drawn)
        # What was a short while ahead for a few agents may be very long for many.
        now = self.clock.now
        soon = now + max(len(self.table), _AHEAD) / self.rate
        self.position = max(min(self.position, soon), now)
        self._list(int(rows[0]), now)

    def _list(self, first_row: int, start: float) -> None:
        """List the wake-ups before `position` of the agents from this row on."""
        times, rows, _ = self._draw(first_row, self.table.size, np.array([self.position]), start)
        order = np.argsort(times, kind="stable")[::-1]
        times, ids = times[order], self.table.ids(np.arange(first_row, self.table.size))
        numbers = ids[rows[order] - first_row].tolist()
        entries = list(zip(times.tolist(), numbers, self._states(times), strict=True))
        if len(entries) < len(self._listed) / 100:
            for entry in entries:
                insort(self._listed, entry, key=_latest_first)
        else:
            is_sorted = not self._listed
            self._listed += entries
            if not is_sorted:
                self._listed.sort(key=_latest_first)

    def _states(self, times: np.ndarray) -> list[Any]:
        """The states at these times, where it is safe and of use to look them up ahead."""
        path, setup = self.runner.path, self.runner.setup
        if self._listed and path and path.shocks != self._shocks:
            path = None  # the older entries are stale, and these would be taken for such
        if not path or path.capacity or path.width or setup.has_process or setup.compiled:
            return [None] * len(times)
        self._shocks = path.shocks
        return path.at(np.minimum(times, path.end)).tolist()

    def ring(self, announce: Callable[[], None]) -> None:
        """Wake the agent that is due, and those after it until something else is on the clock."""
        clock, members, path, listed = (
            self.clock,
            self.runner.members,
            self.runner.path,
            self._listed,
        )
        priority, wake_one, seats = (
            members.setup.priority,
            self.actor.wake_one,
            members.seat_with_id,
        )
        time = self.next_time()
        while time == clock.time or clock.skip_to(time, priority):
            _, agent, state = listed.pop()
            if agent in seats:
                wake_one(
                    seats[agent], time, state if path and path.shocks == self._shocks else None
                )
            else:
                self.actor.wake(np.array([self.table.row_of(agent)]), time)
            announce()
            # Mostly the next is simply the last in the list.
            time, agent, _ = listed[-1] if listed else (math.inf, -1, None)
            if time >= self.position or agent not in seats:
                time = self.next_time()


def _latest_first(entry: tuple[float, int, Any]) -> float:
    return -entry[0]
