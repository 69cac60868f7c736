"""What every benchmark shares: a row of the table, and the way to time one side of it."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Row:
    """A race against a peer, on the same model and for the same output.

    `measure()` returns (ours, theirs) in `unit`, lower being better, and asserts that the two
    sides' answers agree. The target is met if theirs / ours ≥ `target`. `note` says in a sentence
    whatever differs between the sides, such as a time that is scaled up. It is printed too.
    """

    job: str
    peer: str
    target: float
    measure: Callable[[], tuple[float, float]]
    unit: str = "s"
    note: str = ""


class Limit(Row):
    """A row that is no race: `peer` names a fixed limit, or another job of our own."""


def timed(function, repeats=3, budget=3.0):
    """The best time of a few calls, and the last result.

    The first call may compile, so there are at least two; more follow while `budget` seconds last.
    A short job is repeated for 0.2 s, since Python's bytecode takes many calls to reach its speed.
    """
    times = []
    while len(times) < 2 or sum(times[1:]) < (budget if len(times) <= repeats else 0.2):
        result = None  # or two large results would be alive at once
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result
