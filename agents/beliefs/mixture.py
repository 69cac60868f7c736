"""Beliefs about a state with change points or jumps: a mixture of normals, kept short by merging.

docs/methods/jumps.md has the method and its accuracy.
"""

import math

import numpy as np

from beliefsim.environments import ChangePoints, JumpProcess, Jumps, StateSpace
from beliefsim.environments.linear.transitions import markov_step, scalar_step
from beliefsim.simulator.engine import (
    COLUMN,
    ESTIMATE,
    NOW,
    Layout,
    Table,
    column_at,
    fill,
    vector_at,
)
from beliefsim.simulator.kernels import Pointer, exp, expm1, kernel, pick, shifted

from .base import Beliefs
from .columns import EVIDENCE, EVIDENCE_PRECISION, LEARNER, SINCE, VARIANCE
from .kalman import new_if
from .normals import (
    JOINT_WIDTH,
    PLAIN_WIDTH,
    carried,
    conditioned,
    distance,
    either,
    jumped,
    load,
    merged,
    redrawn,
    slot,
    store,
)

#: How many normals a belief keeps. An update adds one for a change point, or two for jumps.
KEPT = 6
_MOST = KEPT + 2

MIXTURE = Layout(LEARNER)
# As of SINCE: the normals, and then the one with the mean and covariance of them all.
NORMALS = MIXTURE.constant("normals column")
CANDIDATES = MIXTURE.work("candidates", _MOST * JOINT_WIDTH)
WHOLE = MIXTURE.work("whole", JOINT_WIDTH)
# From SINCE to NOW: g's transition, and the chances of no event and of any.
SLOPE, SHOCKS = MIXTURE.work("A"), MIXTURE.work("Q")
CALM, STRUCK = MIXTURE.work("calm"), MIXTURE.work("struck")
SURPRISE, NOISE_VARIANCE = MIXTURE.work("surprise"), MIXTURE.work("noise variance")
EXPONENTS, LARGEST = MIXTURE.work("exponents", _MOST), MIXTURE.work("largest")
TOTAL = MIXTURE.work("total weight")
LEAST, PAIR = MIXTURE.work("least distance"), MIXTURE.work("closest pair")

LEVEL, DRIFT = MIXTURE.constant("level"), MIXTURE.constant("drift")
DYNAMICS, IS_DIFFUSION = MIXTURE.array("dynamics"), MIXTURE.constant("is diffusion")
DECAY, DIFFUSION = MIXTURE.constant("decay"), MIXTURE.constant("diffusion")
RATE, JUMP_VARIANCE = MIXTURE.constant("event rate"), MIXTURE.constant("jump variance")
REDRAWS = MIXTURE.constant("redraws")  # 1 for change points, and 0 for jumps


class MixtureFilter(Beliefs):
    """For `ChangePoints` or `Jumps`, plus a Gaussian term g whose `space` has one dimension."""

    layout = MIXTURE

    def __init__(self, prior: JumpProcess, term: ChangePoints | Jumps, space: StateSpace) -> None:
        super().__init__(prior)
        self.term, self.space = term, space
        if isinstance(term, ChangePoints):
            self.joint = not space.components[0].is_zero
        else:  # a random walk moves the same however θ divides between it and the jumps
            self.joint = not (space.is_diffusion and space.decay == 0)
        self.predict = _predict_joint if self.joint else _predict_plain
        self.update = [_update_joint if self.joint else _update_plain]
        self.width = JOINT_WIDTH if self.joint else PLAIN_WIDTH

    def allocate(self, layout: Layout) -> None:
        self.normals = layout.cell("normals", (KEPT + 1) * self.width)

    def attach(self, table: Table) -> None:
        super().attach(table)
        term, space = self.term, self.space
        table.set_constant(NORMALS, self.normals)
        table.set_constant(LEVEL, space.level + float(term.mean(0)))
        table.set_constant(DRIFT, space.drift)
        table.set_constant(DYNAMICS, space.dynamics)
        if space.is_diffusion:
            table.set_constant(IS_DIFFUSION, 1)
            table.set_constant(DECAY, space.decay)
            table.set_constant(DIFFUSION, space.diffusion)
        table.set_constant(RATE, term.rate)
        table.set_constant(REDRAWS, int(isinstance(term, ChangePoints)))
        sd = term.sigma0 if isinstance(term, ChangePoints) else term.size
        table.set_constant(JUMP_VARIANCE, sd**2)

    def joined(self, rows: np.ndarray) -> None:
        of_g = self.space.initial.item()
        prior = [1, 0, of_g + float(self.term.covariance(0, 0)), 0, of_g, of_g][: self.width]
        for number in 0, KEPT:
            for k, value in enumerate(prior):
                self.table.set(self.normals.part(number * self.width + k), rows, value)


@kernel
def _predict_plain(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    _predict(cells, work, size, constants, False)


@kernel
def _predict_joint(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    _predict(cells, work, size, constants, True)


@kernel
def _update_plain(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    _update(cells, work, size, constants, False)


@kernel
def _update_joint(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    _update(cells, work, size, constants, True)


@kernel(inline=True)
def _predict(cells: Pointer, work: Pointer, size: int, constants: Pointer, joint: bool) -> None:
    """The mean and variance need only the whole's, since a jump does not depend on the state."""
    level, drift, rate = constants[LEVEL], constants[DRIFT], constants[RATE]
    decay, diffusion, variance = constants[DECAY], constants[DIFFUSION], constants[JUMP_VARIANCE]
    if not joint:
        for i in range(size):
            work[SLOPE + i], work[SHOCKS + i] = 1.0, diffusion * (work[NOW + i] - cells[SINCE + i])
    elif constants[IS_DIFFUSION]:
        for i in range(size):
            gap = work[NOW + i] - cells[SINCE + i]
            work[SLOPE + i], work[SHOCKS + i] = markov_step(decay, diffusion, gap)
    else:
        dynamics = vector_at(constants, DYNAMICS)
        for i in range(size):
            work[SLOPE + i], work[SHOCKS + i] = scalar_step(
                dynamics, cells[SINCE + i], work[NOW + i]
            )
    whole = slot(column_at(cells, work, constants[NORMALS]), KEPT, joint)
    for i in range(size):
        events = rate * (work[NOW + i] - cells[SINCE + i])
        work[CALM + i], work[STRUCK + i] = exp(-events), -expm1(-events)
    for i in range(size):
        x = carried(load(whole, i, joint), work[CALM + i], work[SLOPE + i], work[SHOCKS + i])
        store(shifted(work, WHOLE), i, joint, x)
    if constants[REDRAWS]:
        for i in range(size):
            x = load(shifted(work, WHOLE), i, joint)
            x = merged(x, redrawn(x, work[STRUCK + i], variance))
            work[ESTIMATE + i] = level + drift * work[NOW + i] + x.mean
            work[VARIANCE + i] = x.variance
    else:
        for i in range(size):
            x = load(shifted(work, WHOLE), i, joint)
            work[ESTIMATE + i] = level + drift * work[NOW + i] + x.mean
            work[VARIANCE + i] = x.variance + rate * variance * (work[NOW + i] - cells[SINCE + i])


@kernel(inline=True)
def _update(cells: Pointer, work: Pointer, size: int, constants: Pointer, joint: bool) -> None:
    signals = 0
    for i in range(size):
        signals += work[EVIDENCE_PRECISION + i] > 0
    if signals:
        count = _branch(cells, work, size, constants, joint)
        _weigh(work, size, constants, count, joint)
        for left in range(count, KEPT, -1):
            _merge_closest(work, size, left, joint)
        _keep(cells, work, size, constants, joint)


@kernel(inline=True)
def _branch(cells: Pointer, work: Pointer, size: int, constants: Pointer, joint: bool) -> int:
    """Fill the candidates: each normal if no event came, and then the whole if any did."""
    normals, candidates = column_at(cells, work, constants[NORMALS]), shifted(work, CANDIDATES)
    rate, variance = constants[RATE], constants[JUMP_VARIANCE]
    for k in range(KEPT):
        old, new = slot(normals, k, joint), slot(candidates, k, joint)
        for i in range(size):
            x = carried(load(old, i, joint), work[CALM + i], work[SLOPE + i], work[SHOCKS + i])
            store(new, i, joint, x)
    first, second = slot(candidates, KEPT, joint), slot(candidates, KEPT + 1, joint)
    if constants[REDRAWS]:
        for i in range(size):
            x = load(shifted(work, WHOLE), i, joint)
            store(first, i, joint, redrawn(x, work[STRUCK + i], variance))
        return KEPT + 1
    for i in range(size):
        few, many, share = _jump_counts(rate * (work[NOW + i] - cells[SINCE + i]))
        x, struck = load(shifted(work, WHOLE), i, joint), work[STRUCK + i]
        store(first, i, joint, jumped(x, struck * (1 - share), few * variance))
        store(second, i, joint, jumped(x, struck * share, many * variance))
    return KEPT + 2


@kernel(inline=True)
def _jump_counts(expected: float) -> tuple[float, float, float]:
    """Two numbers of jumps, and the larger's chance, that stand in for a count of at least one.

    They are Gauss's quadrature: they have the first three moments of that truncated Poisson law.
    """
    expected = max(expected, 1e-6)  # below this, the moments are lost to rounding
    mean = -expected / expm1(-expected)
    ratio = 1 - mean * exp(-expected)  # of the variance to the mean
    skew = ratio + (mean - 1) * (1 - ratio) / ratio  # the third central moment over the second
    spread = math.sqrt(skew * skew + 4 * mean * ratio)
    return mean + (skew - spread) / 2, mean + (skew + spread) / 2, (spread - skew) / (2 * spread)


@kernel(inline=True)
def _weigh(work: Pointer, size: int, constants: Pointer, count: int, joint: bool) -> None:
    """Apply Bayes's rule to the candidates and their weights. Lanes with no signal get any."""
    level, drift = constants[LEVEL], constants[DRIFT]
    for i in range(size):
        precision, signal = work[EVIDENCE_PRECISION + i], work[EVIDENCE + i]
        work[SURPRISE + i] = pick(precision > 0, signal - (level + drift * work[NOW + i]), 0.0)
        work[NOISE_VARIANCE + i] = min(1 / pick(precision > 0, precision, 1.0), 1e200)
        work[LARGEST + i], work[TOTAL + i] = -1e308, 0.0
    for k in range(count):
        at = slot(shifted(work, CANDIDATES), k, joint)
        exponents = shifted(work, EXPONENTS + k * COLUMN)
        for i in range(size):
            x, exponent = conditioned(
                load(at, i, joint), work[SURPRISE + i], work[NOISE_VARIANCE + i]
            )
            store(at, i, joint, x)
            exponents[i] = pick(x.weight > 1e-250, exponent, -1e308)
            work[LARGEST + i] = max(work[LARGEST + i], exponents[i])
    for k in range(count):
        weights = slot(shifted(work, CANDIDATES), k, joint)
        exponents = shifted(work, EXPONENTS + k * COLUMN)
        for i in range(size):
            weights[i] *= exp(exponents[i] - work[LARGEST + i])
            work[TOTAL + i] += weights[i]
    for i in range(size):
        work[TOTAL + i] = 1 / work[TOTAL + i]
    for k in range(count):
        weights = slot(shifted(work, CANDIDATES), k, joint)
        for i in range(size):
            # A negligible weight is dropped, before its products turn subnormal and slow.
            weight = weights[i] * work[TOTAL + i]
            weights[i] = new_if(weight > 1e-100, weight, 0.0)


@kernel(inline=True)
def _merge_closest(work: Pointer, size: int, count: int, joint: bool) -> None:
    """Make one of the two closest candidates, and move the last into the place that is freed."""
    candidates = shifted(work, CANDIDATES)
    fill(shifted(work, LEAST), size, math.inf)
    fill(shifted(work, PAIR), size, 1.0)
    for b in range(1, count):
        for a in range(b):
            first = slot(candidates, a, joint)
            second = slot(candidates, b, joint)
            pair = float(a * _MOST + b)
            for i in range(size):
                lost = distance(load(first, i, joint), load(second, i, joint), joint)
                closer = lost < work[LEAST + i]
                work[PAIR + i] = new_if(closer, pair, work[PAIR + i])
                work[LEAST + i] = new_if(closer, lost, work[LEAST + i])
    last = slot(candidates, count - 1, joint)
    for i in range(size):
        a, b = divmod(int(work[PAIR + i]), _MOST)
        first, second = slot(candidates, a, joint), slot(candidates, b, joint)
        store(first, i, joint, merged(load(first, i, joint), load(second, i, joint)))
        store(second, i, joint, load(last, i, joint))


@kernel(inline=True)
def _keep(cells: Pointer, work: Pointer, size: int, constants: Pointer, joint: bool) -> None:
    """Store the candidates and their whole, for the lanes that had a signal."""
    normals, candidates = column_at(cells, work, constants[NORMALS]), shifted(work, CANDIDATES)
    level, drift, whole = constants[LEVEL], constants[DRIFT], slot(candidates, KEPT, joint)
    for i in range(size):
        store(whole, i, joint, load(candidates, i, joint))
    for k in range(1, KEPT):
        new = slot(candidates, k, joint)
        for i in range(size):
            store(whole, i, joint, merged(load(whole, i, joint), load(new, i, joint)))
    for k in range(KEPT + 1):
        old, new = slot(normals, k, joint), slot(candidates, k, joint)
        for i in range(size):
            is_new = work[EVIDENCE_PRECISION + i] > 0
            store(old, i, joint, either(is_new, load(new, i, joint), load(old, i, joint)))
    for i in range(size):
        is_new, x = work[EVIDENCE_PRECISION + i] > 0, load(whole, i, joint)
        mean = level + drift * work[NOW + i] + x.mean
        work[ESTIMATE + i] = new_if(is_new, mean, work[ESTIMATE + i])
        work[VARIANCE + i] = new_if(is_new, x.variance, work[VARIANCE + i])
        cells[SINCE + i] = new_if(is_new, work[NOW + i], cells[SINCE + i])
