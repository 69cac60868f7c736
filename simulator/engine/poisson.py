"""How a group keeps time when each agent has its own Poisson wake-ups."""

import math
from typing import Any

import numpy as np

from ..kernels import in_parts, stream_key
from ..layout import Blocks
from ..schedules import Poisson
from .arrivals import GAPS, NEXT, RATE, draw_arrivals, run_arrivals, unit_gaps
from .ledger import STRIDE
from .loops import RECORD, chunk_count, chunk_start, post
from .runner import Runner
from .scheduler import Pace

_AHEAD = 1024  # wake-ups that are listed at once, unless the group is larger


class Apart(Pace):
    """What the eager and the lazy pace share: the agents' rates, and drawing their times."""

    def __init__(self, runner: Runner, priority: int, schedule: Poisson) -> None:
        super().__init__(runner, priority)
        self.schedule, self.members = schedule, runner.members
        self.key = stream_key(runner.group.sim.seed, "wake-ups", runner.group.stream)
        self.rate = 0.0  # of the whole group
        self.drawn_to = self.clock.now

    def draw(self, ids: np.ndarray, rate: Any) -> Any:
        if rate is None and ids[0] and isinstance(self.schedule.rate, np.ndarray):
            raise ValueError(
                "The rate was given agent by agent, so give `rate` for new agents too."
            )
        rate = self.schedule.rate if rate is None else Poisson.RATE.accept(rate)
        return Poisson.RATE.spread(rate, ids, self.members.rng("Poisson.rate", int(ids[0]))), ids

    def joined(self, rows: np.ndarray, drawn: Any) -> None:
        (rate, ids), cells, at = drawn, self.members.cells, self.members.arrivals
        cells.set(at + RATE, rows, rate)
        cells.set(
            at + NEXT, rows, self.clock.now + unit_gaps(self.key, ids.astype(float), 0.0) / rate
        )
        cells.set(at + GAPS, rows, 1.0)
        self.rate += float(np.broadcast_to(rate, len(rows)).sum())

    def kept(self, rows: np.ndarray) -> None:
        super().kept(rows)
        self.rate = float(self.rates(rows).sum())

    def rates(self, rows: np.ndarray) -> np.ndarray:
        return self.members.cells.get(self.members.arrivals + RATE, rows)

    def times_before(self, until: float) -> float:
        return self.rate * (until - self.clock.now)

    def time_after(self, wakeups: float) -> float:
        return self._after(min(wakeups / 10, self._batch))  # each costs about ten on a timetable

    @property
    def _batch(self) -> float:
        """How many wake-ups are drawn at once."""
        return max(2**19, self.members.size / 4)

    def check_horizon(self, until: float) -> None:
        if self.rate * until > 2**45 * max(self.members.size, 1):
            raise ValueError(
                f"{self.schedule} would bring {self.rate * until:.3g} wake-ups by time {until:g}, "
                "too many for their times to be told apart."
            )

    def _after(self, wakeups: float) -> float:
        self.check_horizon(self.drawn_to)
        return self.drawn_to + wakeups / self.rate if self.rate else math.inf

    def _draw(self, first: int, stop: int, ends: np.ndarray, start: float) -> Any:
        expected = self.rate * (ends[-1] - start) * (stop - first) / max(self.members.size, 1)
        address, at = self.members.address, self.members.arrivals
        return draw_arrivals(address, at, self.key, first, stop, ends, int(1.05 * expected))


class LazyApart(Apart):
    """Compiled agents, taken block by block through many wake-ups at once."""

    def next_time(self) -> float:
        upcoming = self.members.cells.get(self.members.arrivals + NEXT, self.members.rows())
        return float(upcoming.min(initial=math.inf))

    def advance(self, stop: float, now: float) -> None:
        runner, ledger = self.runner, self.runner.ledger
        while self.drawn_to < stop and self.members.size:
            end = min(stop, self._after(self._batch))
            if runner.program.fused:
                end = min(end, ledger.next_record(STRIDE))
                self._stride(ledger.due(min(end, now)), end)
            else:
                runner.record(min(math.nextafter(self.drawn_to, math.inf), now))
                end = min(end, ledger.next_record()) if ledger.next_record() < now else end
                self._rounds(end)
            self.drawn_to = end
        self.drawn_to = stop
        runner.record(now)

    def _stride(self, records: np.ndarray, end: float) -> None:
        runner, members, size = self.runner, self.members, self.members.size
        ends, wakeups = np.append(records, end), 10 * self.rate * (end - self.drawn_to)
        threads = runner.threads_for(wakeups + size * len(records))
        parts: dict[int, Any] = {}

        def draw(first: int, stop: int) -> None:
            low, high = (chunk_start.py_func(chunk, size) for chunk in (first, stop))
            parts[first] = self._draw(low, high, ends, self.drawn_to)

        in_parts(draw, chunk_count(size), threads)
        times = np.concatenate([parts[first][0] for first in sorted(parts)])
        states = self._states_at(times, threads) if runner.path else times
        partial = np.zeros((chunk_count(size), len(records), runner.ledger.sums.shape[1]))
        trace = runner.trace
        traced = trace.room(len(times)) if trace else 0

        def run(first: int, stop: int, work: Blocks) -> None:
            done = sum(len(part[0]) for chunk, part in parts.items() if chunk < first)
            copy = Blocks(members.arrivals)
            places = members.address, work.address, copy.address, copy.width
            out = traced + done * trace.row_bytes if trace else 0
            run_arrivals(
                *places, size, first, stop, *parts[first], states[done:], records, partial, out
            )

        runner.in_chunks(run, threads)
        truth = runner.path.at(records) if runner.path else records
        kinds = np.full(len(records), RECORD)
        post(partial, records, kinds, truth, records, runner.ledger.window(len(records)))
        runner.ledger.recorded += len(records)
        if trace:
            trace.size += len(times)

    def _states_at(self, times: np.ndarray, threads: int) -> np.ndarray:
        """Groups on one stream wake at the same times, so the last one's states may serve."""
        path, last = self.runner.path, self.clock.looked_up
        if last is None or last[0] is not path or not np.array_equal(last[1], times):
            last = self.clock.looked_up = path, times, path.at(times, threads)
        return last[2]

    def _wake_round(self, rows: np.ndarray, times: np.ndarray) -> None:
        self.runner.wake(rows, times, pending=True)

    def _rounds(self, end: float) -> None:
        """For stages in Python: everyone's first wake-up before `end`, then their second, ..."""
        times, rows, _ = self._draw(0, self.members.size, np.array([end]), self.drawn_to)
        order = np.argsort(rows, kind="stable")
        times, rows = times[order], rows[order].astype(np.int64)
        due = np.flatnonzero(np.diff(rows, prepend=-1))
        while len(due):
            self._wake_round(rows[due], times[due])
            due = due[due + 1 < len(rows)]
            due = due[rows[due + 1] == rows[due]] + 1


class EagerApart(Apart):
    """Agents woken one by one, in time order, from a list that is drawn a while ahead."""

    def __init__(self, runner: Runner, priority: int, schedule: Poisson) -> None:
        super().__init__(runner, priority, schedule)
        self._states: list[Any] | None = None  # at the listed times, once looked up
        self._list(np.empty(0), np.empty(0, np.int64))

    def next_time(self) -> float:
        while self._next == len(self._times) or self._times[self._next] >= self.drawn_to:
            if not self.members.size:
                return math.inf
            start, self.drawn_to = self.drawn_to, self._after(max(self.members.size, _AHEAD))
            self._extend(0, start)
        return self._times[self._next]

    def joined(self, rows: np.ndarray, drawn: Any) -> None:
        super().joined(rows, drawn)
        # What was a short while ahead for a few agents may be very long for many.
        now = self.clock.now
        soon = now + max(self.members.size, _AHEAD) / self.rate
        self.drawn_to = max(min(self.drawn_to, soon), now)
        self._extend(int(rows[0]), now)

    def _extend(self, first_row: int, start: float) -> None:
        """List the wake-ups before `drawn_to` of the agents from this row on."""
        times, rows, _ = self._draw(first_row, self.members.size, np.array([self.drawn_to]), start)
        old_times, old_rows = self._left()
        self._list(np.append(old_times, times), np.append(old_rows, rows))

    def kept(self, rows: np.ndarray) -> None:
        super().kept(rows)
        times, woken = self._left()
        staying = np.isin(woken, rows)
        self._list(times[staying], rows.searchsorted(woken[staying]))

    def truth_changed(self) -> None:
        super().truth_changed()
        self._states = None

    def _list(self, times: np.ndarray, rows: np.ndarray) -> None:
        order = np.argsort(times, kind="stable")
        self._arrays = times[order], rows[order].astype(np.int64)
        self._times, self._rows = (array.tolist() for array in self._arrays)
        self._next = 0
        self._states = None

    def _left(self) -> tuple[np.ndarray, np.ndarray]:
        return self._arrays[0][self._next :], self._arrays[1][self._next :]

    def _look_ahead(self) -> list[Any]:
        path = self.runner.path
        if path is None or path.capacity is not None or self.processes:
            return [None] * len(self._times)
        return path.at(np.minimum(self._arrays[0], path.end)).tolist()

    def _ring(self) -> None:
        clock, members, wake_one = self.clock, self.members, self.actor.wake_one
        if self._armed != clock.now:
            return
        self._armed, time = None, self.next_time()
        while time == clock._now or clock.skip_to(time, self.priority):
            number, self._next = self._next, self._next + 1
            if members.objects is None:
                self.runner.touch()
                self.runner.wake(self._arrays[1][number : number + 1], time)
            else:
                self._states = states = self._states or self._look_ahead()
                wake_one(members.objects[self._rows[number]], time, states[number])
            if self._woken:
                self.announce()
            time = self.next_time()
        self.arm()
