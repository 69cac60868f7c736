"""The kernels that take samplers through their decisions, and the cells that they use.

A decision is drawn whole when it begins, and stays hidden in its agent's cells until it ends.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from beliefsim.environments.choice_task import deal
from beliefsim.simulator.engine.loops import WOKEN, block_of, run_stages, tally, trace_row
from beliefsim.simulator.kernels import Pointer, Word, kernel, pointer, shifted
from beliefsim.simulator.layout import (
    BUSY,
    COLUMN,
    FREE_CELL,
    ID,
    LANES,
    NOW,
    STAGE_COUNT,
    STAGES_AT,
)

from ..ddm.optimal.universal import REACH, unchecked_units
from ..ddm.passage.walk import walk_looks
from ..ddm.problems import wald_log_odds
from ..ddm.stopping import on_curve

(
    # The latest finished decision.
    STARTED,
    RT,
    CHOICE,
    DIFFERENCE,
    ACCURACY,
    PAYOFF,
    # Counts of the finished decisions that were no ties, and of those that were right.
    JUDGED,
    HITS,
    # The decision under way or, if there is none, the next.
    BEGINS,
    LASTS,  # negative until it has begun
    PICKS,
    FACES,
    PAYS,
    # Counts of the decisions begun, those left of this start, and the starts that wait.
    BEGUN,
    LEFT,
    QUEUED,
    CELL_END,
) = (FREE_CELL + k * COLUMN for k in range(17))

OPTIMAL, WALD, CURVE, LOOKS = range(4)
_NARROWEST, _WIDEST = math.exp(REACH), math.exp(-REACH)
_FORESIGHT = 2000  # decisions


class Method(NamedTuple):
    """A group's rule. `units` are a CURVE's origin, length, duration and start.

    For WALD, the first two are the size of the difference and the prior log-odds.
    """

    kind: int
    units: tuple[float, float, float, float]
    curve: np.ndarray
    looks: np.ndarray
    thresholds: np.ndarray
    key: Word


class Task(NamedTuple):
    """What `deal` needs."""

    sigma0: float
    differences: np.ndarray
    key: Word


class Fields(NamedTuple):
    """Where a compiled sampler's fields are: at 0, for one that is left to the environment."""

    cost: int
    sigma0: int
    alpha: int
    prior_gap: int
    trials: int


@kernel
def curve_units(
    kind: int, units: Any, cost: float, sigma0: float, alpha: float, gap: float
) -> tuple[float, float, float, float, float]:
    """One agent's origin, length, duration, noise and start, as `CurveStopping` holds them."""
    if not (0 < cost < math.inf and 0 < alpha < math.inf and sigma0 >= 0 and abs(gap) < math.inf):
        raise ValueError("A sampler's cost, sigma0 and alpha must be positive, and its gap finite.")
    noise = math.sqrt(2) * alpha
    origin, length, duration, start = units
    if kind == OPTIMAL:
        origin, length = unchecked_units(cost, sigma0, noise)
        if origin < _WIDEST:
            raise ValueError("A sampler's cost·alpha²/sigma0³ must be at least 1e-32.")
        origin = min(origin, _NARROWEST)  # a narrower prior also decides at once, to rounding
        duration = (length / noise) ** 2
        start = gap * origin * duration
    elif kind == WALD:
        size, odds = units[0], wald_log_odds(cost, units[0], alpha)
        origin, length, start = 0.0, odds * alpha**2 / size, units[1] * alpha**2 / size
        duration = (length / noise) ** 2
    return origin, length, duration, noise, start


@kernel
def _decision(
    cells: Pointer, fields: Any, method: Any, number: float, problem: tuple[float, float, float]
) -> tuple[float, int]:
    """The time and choice of a decision, given its difference and the environment's prior."""
    difference, sigma0, gap = problem
    sigma0 = cells[fields.sigma0] if fields.sigma0 else sigma0
    gap = cells[fields.prior_gap] if fields.prior_gap else gap
    origin, length, duration, noise, start = curve_units(
        method.kind, method.units, cells[fields.cost], sigma0, cells[fields.alpha], gap
    )
    agent, never = Word(cells[ID]), method.looks[:0]
    if method.kind == LOOKS:
        looks = method.looks, method.thresholds, noise
        return walk_looks(looks, difference, method.key, agent, Word(number), never)[:2]
    curve = method.curve, origin, length, duration, noise, start
    return on_curve(curve, difference, method.key, agent, Word(number), never)[:2]


@kernel(inline=True)
def _dealt(cells: Pointer, task: Any, number: float) -> tuple[float, float, float]:
    difference = deal(task.sigma0, task.differences, task.key, Word(cells[ID]), Word(number))
    return difference, task.sigma0, 0.0


@kernel(inline=True)
def _lane(shared: Pointer, row: int) -> Pointer:
    return shifted(block_of(shared, row), row % LANES)


@kernel
def conclude(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    """The stage that makes the decision under way the latest."""
    for i in range(size):
        rt, choice, difference = cells[LASTS + i], cells[PICKS + i], cells[FACES + i]
        cells[STARTED + i], cells[RT + i] = cells[BEGINS + i], rt
        cells[CHOICE + i], cells[DIFFERENCE + i] = choice, difference
        cells[PAYOFF + i] = (choice - 0.5) * difference - cells[PAYS + i] * rt
        cells[ACCURACY + i] = math.nan
        if difference != 0:
            cells[ACCURACY + i] = (choice == 1) == (difference > 0)
            cells[JUDGED + i] += 1
            cells[HITS + i] += cells[ACCURACY + i]
        cells[BEGINS + i], cells[LASTS + i] = cells[BEGINS + i] + rt, -1.0


@kernel
def queue_starts(address: int, rows: np.ndarray, times: np.ndarray) -> None:
    """Each of these agents is to start at its time, or as soon after as it is free."""
    for i in range(len(rows)):
        cells = _lane(pointer(address), rows[i])
        if cells[LASTS] < 0 and cells[LEFT] + cells[QUEUED] == 0:
            cells[BEGINS] = times[i]
        cells[QUEUED] += 1


@kernel
def take_turns(
    places: tuple[int, int],
    setting: Any,
    rows: np.ndarray,
    limits: np.ndarray,
    problems: np.ndarray,
    waiting: np.ndarray,
    log: np.ndarray,
) -> tuple[int, int]:
    """Begin and end the decisions of each of the `rows` that are due before its limit.

    If there are `problems`, they replace the task, and each is used once and made NaN. An agent
    that needs another has its time put in `waiting`. Returns how many rows are done and how many of
    the `log` are written, which may fill up first.
    """
    (address, scratch), (fields, method, task) = places, setting
    shared, work, written = pointer(address), pointer(scratch), 0
    unused = np.zeros(WOKEN + log.shape[1])  # the timeline is summed from the log
    for i in range(len(rows)):
        cells = _lane(shared, rows[i])
        while cells[BEGINS] + max(cells[LASTS], 0.0) < limits[i]:
            work[NOW] = cells[BEGINS] + max(cells[LASTS], 0.0)
            if cells[LASTS] >= 0:
                if written == len(log):
                    return i, written
                run_stages(shared, cells, work, 1, shared[STAGES_AT], shared[STAGE_COUNT])
                out = trace_row(shared, np.int64(log.ctypes.data), written)
                tally(shared, cells, work, 1, np.int64(unused.ctypes.data), out)
                written += 1
                continue
            if cells[LEFT] + cells[QUEUED] == 0:
                break
            if not len(problems):
                problem = _dealt(cells, task, cells[BEGUN])
            elif math.isnan(problems[i, 0]):
                waiting[i] = cells[BEGINS]
                break
            else:
                problem, problems[i, 0] = (problems[i, 0], problems[i, 1], problems[i, 2]), math.nan
            if cells[LEFT] == 0:
                cells[LEFT], cells[QUEUED] = max(cells[fields.trials], 1), cells[QUEUED] - 1
            work[BUSY] = cells[ID] + 1
            cells[LASTS], cells[PICKS] = _decision(cells, fields, method, cells[BEGUN], problem)
            work[BUSY], cells[FACES], cells[PAYS] = 0, problem[0], cells[fields.cost]
            cells[BEGUN], cells[LEFT] = cells[BEGUN] + 1, cells[LEFT] - 1
    return len(rows), written


@kernel
def outlook(address: int, size: int) -> tuple[float, float, int, float]:
    """What lies ahead, as far as it has been drawn.

    Returns the first and last time at which a decision begins or ends, the row with the most
    decisions left, and the mean length of those under way that have successors.
    """
    first, last, busiest, most, total, count = math.inf, -math.inf, 0, 0.0, 0.0, 0
    for row in range(size):
        cells = _lane(pointer(address), row)
        more, lasts = cells[LEFT] + cells[QUEUED] > 0, max(cells[LASTS], 0.0)
        if more or cells[LASTS] >= 0:
            first, last = min(first, cells[BEGINS] + lasts), max(last, cells[BEGINS] + lasts)
        if cells[LEFT] > most:
            busiest, most = row, cells[LEFT]
        total, count = total + lasts * more, count + more
    return first, last, busiest, total / count if count else math.inf


@kernel
def foresee(address: int, setting: Any, row: int) -> float:
    """A time until which an agent under way will be deciding, if nothing changes its fields."""
    (fields, method, task), cells = setting, _lane(pointer(address), row)
    end = cells[BEGINS] + cells[LASTS]
    for k in range(int(min(cells[LEFT], _FORESIGHT))):
        number = cells[BEGUN] + k
        end += _decision(cells, fields, method, number, _dealt(cells, task, number))[0]
    return end if cells[LEFT] else -math.inf
