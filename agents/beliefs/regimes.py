"""Beliefs about `Regimes`: a chance for each, which is exact. See docs/methods/jumps.md."""

import math

import numpy as np

from beliefsim.environments import Regimes
from beliefsim.environments.jumps.chain import DOUBLINGS, doubled_moves
from beliefsim.environments.linear.lanes import add_multiple, copy_items, item
from beliefsim.simulator.engine import (
    ESTIMATE,
    NOW,
    Layout,
    Table,
    column_at,
    fill,
    matrix_at,
    vector_at,
)
from beliefsim.simulator.kernels import Pointer, exp, kernel, pick, shifted

from .base import Beliefs
from .columns import EVIDENCE, EVIDENCE_PRECISION, LEARNER, SINCE, VARIANCE
from .kalman import new_if

_STRIDE = 1 / 8  # the events expected in the unit of time that gaps are counted in
_TERMS = 10  # of the series for what is left of a gap, which is then exact to rounding
_LEAST_CHANCE = 1e-150  # so that even an impossible signal leaves some regime to believe in

REGIMES = Layout(LEARNER)
UNITS, REST = REGIMES.work("whole units"), REGIMES.work("rest")
NEAREST, TOTAL = REGIMES.work("nearest"), REGIMES.work("total")
LEVELS, UNIT_RATE = REGIMES.array("levels"), REGIMES.constant("units in a unit of time")
#: The chances of each move at one event, times `_STRIDE`; and then in 1, 2, 4, … units.
MOVES = REGIMES.array("moves")
CHANCES = REGIMES.constant("chances column")  # as of SINCE
PREDICTED, MOVED = REGIMES.constant("predicted column"), REGIMES.constant("moved column")


class RegimeFilter(Beliefs):
    layout = REGIMES
    prior: Regimes

    def __init__(self, prior: Regimes) -> None:
        super().__init__(prior)
        self.predict, self.update = _predict, [_update]

    def allocate(self, layout: Layout) -> None:
        count = len(self.prior.levels)
        self.columns = {
            CHANCES: layout.cell("chances", count),
            PREDICTED: layout.work("predicted chances", count),
            MOVED: layout.work("moved chances", count),
        }

    def attach(self, table: Table) -> None:
        super().attach(table)
        for index, column in self.columns.items():
            table.set_constant(index, column)
        table.set_constant(LEVELS, np.array(self.prior.levels))
        table.set_constant(UNIT_RATE, self.prior.event_rate / _STRIDE)
        step = _STRIDE * self.prior.powers[0]
        unit = sum(np.linalg.matrix_power(step, n) / math.factorial(n) for n in range(_TERMS + 1))
        powers = doubled_moves(unit / np.sum(unit, axis=1, keepdims=True))
        table.set_constant(MOVES, np.vstack([step, *powers]))

    def joined(self, rows: np.ndarray) -> None:
        for k, share in enumerate(self.prior.shares):
            self.table.set(self.columns[CHANCES].part(k), rows, share)


@kernel
def _predict(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """Chances times exp(G·gap), by sums of products alone, so that small ones stay accurate."""
    chances = column_at(cells, work, constants[CHANCES])
    predicted = column_at(cells, work, constants[PREDICTED])
    moved, count = column_at(cells, work, constants[MOVED]), len(vector_at(constants, LEVELS))
    unit_rate, any_rest, any_units = constants[UNIT_RATE], False, False
    for i in range(size):
        units = min(unit_rate * (work[NOW + i] - cells[SINCE + i]), 2.0**DOUBLINGS)
        work[UNITS + i], work[REST + i] = np.floor(units), units - np.floor(units)
        any_units, any_rest = any_units | (units >= 1), any_rest | (work[REST + i] > 0)
    copy_items(predicted, chances, count, size)
    for term in range(_TERMS if any_rest else 0, 0, -1):  # Horner's rule
        _move(predicted, moved, size, constants, 0)
        for k in range(count):
            new, old, after, factor = item(predicted, k), item(chances, k), item(moved, k), 1 / term
            for i in range(size):
                new[i] = old[i] + factor * work[REST + i] * after[i]
    power = 1
    while any_units:  # a binary digit of each lane's units at a time
        any_units = any_odd = False
        for i in range(size):
            half = np.floor(work[UNITS + i] / 2)
            work[UNITS + i], work[REST + i] = half, work[UNITS + i] - 2 * half
            any_units, any_odd = any_units | (half > 0), any_odd | (work[REST + i] > 0)
        if any_odd:
            _move(predicted, moved, size, constants, power)
            for k in range(count):
                new, after = item(predicted, k), item(moved, k)
                for i in range(size):
                    new[i] = new_if(work[REST + i] > 0, after[i], new[i])
        power += 1
    _summarise(predicted, work, size, constants)


@kernel
def _move(chances: Pointer, moved: Pointer, size: int, constants: Pointer, which: int) -> None:
    moves = matrix_at(constants, MOVES)
    count = moves.shape[1]
    for k in range(count):
        fill(item(moved, k), size, 0.0)
        for j in range(count):
            add_multiple(item(moved, k), moves[which * count + j, k], item(chances, j), size)


@kernel
def _summarise(chances: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """Scale the chances to add up to 1, and fill the mean and the variance."""
    levels = vector_at(constants, LEVELS)
    for column in TOTAL, ESTIMATE, VARIANCE:
        fill(shifted(work, column), size, 0.0)
    for k in range(len(levels)):
        add_multiple(shifted(work, TOTAL), 1.0, item(chances, k), size)
    for k in range(len(levels)):
        chance, level = item(chances, k), levels[k]
        for i in range(size):
            chance[i] /= work[TOTAL + i]
            work[ESTIMATE + i] += chance[i] * level
    for k in range(len(levels)):
        chance, level = item(chances, k), levels[k]
        for i in range(size):
            work[VARIANCE + i] += chance[i] * (level - work[ESTIMATE + i]) ** 2


@kernel
def _update(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    chances, levels = column_at(cells, work, constants[CHANCES]), vector_at(constants, LEVELS)
    predicted = column_at(cells, work, constants[PREDICTED])
    fill(shifted(work, NEAREST), size, math.inf)
    for level in levels:
        for i in range(size):
            work[NEAREST + i] = min(work[NEAREST + i], (work[EVIDENCE + i] - level) ** 2)
    for k in range(len(levels)):
        chance, level = item(predicted, k), levels[k]
        for i in range(size):
            precision = work[EVIDENCE_PRECISION + i]
            further = (work[EVIDENCE + i] - level) ** 2 - work[NEAREST + i]
            likelihood = exp(pick(further > 0, -precision * further / 2, 0.0))
            chance[i] = new_if(precision > 0, max(chance[i], _LEAST_CHANCE) * likelihood, chance[i])
    _summarise(predicted, work, size, constants)
    for k in range(len(levels)):
        old, new = item(chances, k), item(predicted, k)
        for i in range(size):
            chance = new_if(new[i] > _LEAST_CHANCE, new[i], 0.0)
            old[i] = new_if(work[EVIDENCE_PRECISION + i] > 0, chance, old[i])
    for i in range(size):
        cells[SINCE + i] = new_if(work[EVIDENCE_PRECISION + i] > 0, work[NOW + i], cells[SINCE + i])
