"""Compiled groups that have links and Poisson wake-ups, taken through them in one order of time."""

import math

import numpy as np

from ..engine.layout import NOW
from ..engine.loops import cells_of, set_state, trace_row, wake_lanes
from ..kernels import kernel, pointer
from ..linking.boards import publish, read_links
from ..recording.stops import state_at
from ..running.failures import explain
from .poisson import PoissonByBlock

_BATCH = 2**18  # wake-ups that are drawn and sorted at once

# A row for each group: addresses, and how many rows it has traced. Then whose turn it is.
_CONSTANTS, _WORK, _SUMS, _TRACE, _TRACED, _IS_WAKING = range(6)


class Interleaving:
    """They stay lazy, since any other group that is linked to them first has them catch up."""

    def __init__(self) -> None:
        self.members: list[PoissonByBlock] = []

    def advance(self, stop: float, now: float) -> None:
        members = self.members
        if any(each.runner.failure for each in members):
            return
        while (start := min(each.position for each in members)) < stop:
            rate = sum(each.rate for each in members)
            batch = max(_BATCH, *(each.table.size / 4 for each in members))
            end = min(stop, start + batch / rate) if rate else stop
            self._run(*self._draw(end), min(end, now))
            for each in members:
                each.position = max(each.position, end)

    def _draw(self, end: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The wake-ups before a time, in order: their times, groups and rows, and states."""
        drawn = [each.draw_until(end) for each in self.members]
        times = np.concatenate([arrivals.times for arrivals in drawn])
        groups = np.repeat(np.arange(len(drawn)), [len(arrivals.times) for arrivals in drawn])
        order = np.argsort(times)
        who = np.empty((2, len(times)), np.int64)
        who[0], who[1] = groups[order], np.concatenate([arrivals.rows for arrivals in drawn])[order]
        times = times[order]
        states = np.zeros(
            (len(times), max(each.runner.routine.state.width for each in self.members))
        )
        for number, each in enumerate(self.members):
            path, threads = each.runner.path, each.runner.setup.threads
            if path:
                own = slice(None) if len(drawn) == 1 else who[0] == number
                states[own, : path.width or 1] = path.at(times[own], threads).reshape(
                    -1, path.width or 1
                )
        return times, who, states

    def _run(self, times: np.ndarray, who: np.ndarray, states: np.ndarray, before: float) -> None:
        """Run them, and stop for each record and probe that is due `before` a time."""
        runners, start = [each.runner for each in self.members], 0
        while True:
            edge = min(runner.recorder.next_time() for runner in runners)
            stop = int(times.searchsorted(edge, side="right")) if edge < before else len(times)
            if stop > start:
                self._wake(
                    times[start:stop], who[0, start:stop], who[1, start:stop], states[start:stop]
                )
            if edge >= before:
                return
            for runner in runners:
                runner.record(math.nextafter(edge, math.inf))
            start = stop

    def _wake(
        self, times: np.ndarray, groups: np.ndarray, rows: np.ndarray, states: np.ndarray
    ) -> None:
        runners = [each.runner for each in self.members]
        places = np.zeros((len(runners), _IS_WAKING + 1), np.int64)
        for number, (runner, place) in enumerate(zip(runners, places, strict=True)):
            place[_CONSTANTS], place[_WORK] = runner.table.address, runner.work.address
            place[_SUMS] = runner.recorder.ledger.window(1)[0].ctypes.data
            if runner.trace:
                place[_TRACE] = runner.trace.room(int(np.count_nonzero(groups == number)))
        try:
            _wake_in_order(places, times, groups, rows, states)
        except BaseException as error:
            failed = runners[int(places[:, _IS_WAKING].argmax())]
            failure, explained = explain(error, failed.setup, failed.work, float(times[0]))
            for runner in runners:
                runner.failure = failure
            raise explained from error.__cause__
        finally:
            for runner, place in zip(runners, places, strict=True):
                if runner.trace:
                    runner.trace.size += int(place[_TRACED])


@kernel
def _wake_in_order(
    places: np.ndarray, times: np.ndarray, groups: np.ndarray, rows: np.ndarray, states: np.ndarray
) -> None:
    one = np.int64(1)
    for k in range(len(times)):
        group, row = groups[k], rows[k]
        constants, work = pointer(places[group, _CONSTANTS]), pointer(places[group, _WORK])
        cells = cells_of(constants, row)
        out = trace_row(constants, places[group, _TRACE], places[group, _TRACED])
        work[NOW], places[group, _IS_WAKING] = times[k], 1
        set_state(constants, work, one, state_at(states, k))
        read_links(places[group, _CONSTANTS], cells, row, one)
        wake_lanes(constants, cells, work, one, places[group, _SUMS], out)
        publish(constants, cells, work, row, one)
        places[group, _IS_WAKING] = 0
        places[group, _TRACED] += 1
