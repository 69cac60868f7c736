"""A group as it was, to go back to after an error.

A compiled group's blocks run ahead of each other, so an error leaves them at different times. The
group then returns to its checkpoint, and runs again up to the error.
"""

import time

from .times import WakeTimes

_LIFE = 2.0  # seconds, which bounds both the cost of copying and that of running again


class Checkpoint:
    """All that a stride changes."""

    def __init__(self, times: WakeTimes) -> None:
        runner, ledger = times.runner, times.runner.recorder.ledger
        self._times, self._position = times, times.position
        self._cells = runner.cells.flat.copy()
        self._recorded, self._open_rows = ledger.recorded, ledger.window(1).copy()
        self._probes = runner.recorder.probes.state.copy()
        self._traced = runner.trace.size if runner.trace else 0
        self._boards = [(board, board.array.copy()) for board in runner.wiring.boards.values()]
        self._taken = time.monotonic()

    def is_old(self) -> bool:
        return time.monotonic() - self._taken > _LIFE

    def restore(self) -> None:
        runner, ledger = self._times.runner, self._times.runner.recorder.ledger
        self._times.position = self._position
        runner.cells.flat[:] = self._cells
        ledger.recorded = self._recorded
        ledger.sums[ledger.recorded - ledger.first :] = 0
        ledger.window(1)[:] = self._open_rows
        runner.recorder.probes.state[:] = self._probes
        for board, array in self._boards:
            board.array[:] = array
        if runner.trace:
            runner.trace.size = self._traced
