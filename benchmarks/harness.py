"""What every benchmark shares: a row of the table, and the way to time one side of it."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Row:
    """One job. `measure()` returns (ours, theirs) in `unit`, lower being better.

    It asserts that the two sides' answers agree. The row is won if theirs / ours ≥ `target`.
    """

    job: str
    peer: str
    target: float
    measure: Callable[[], tuple[float, float]]
    unit: str = "s"


def timed(function, repeats=3, budget=3.0):
    """The best time of a few calls, and the last result.

    The first call may compile, so there are at least two; more follow while `budget` seconds last.
    """
    times = []
    while len(times) < 2 or (len(times) <= repeats and sum(times[1:]) < budget):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result
