"""The Kalman filter for a prior of one dimension, whose belief is just a mean and a variance."""

import math

import numpy as np

from beliefsim.environments import GaussianProcess, StateSpace
from beliefsim.environments.linear.transitions import scalar_step
from beliefsim.simulator.engine import ESTIMATE, NOW, Layout, Table, matrix_at, vector_at
from beliefsim.simulator.kernels import Pointer, expm1, kernel, pick, pointer

from .columns import EVIDENCE, EVIDENCE_PRECISION, SINCE, VARIANCE
from .kalman import DRIFT, DYNAMICS, INITIAL, KALMAN, LEVEL, KalmanFilter, new_if, share_kept

SCALAR = Layout(KALMAN)
# The belief as of SINCE: the mean's deviation from the prior's, and the variance.
DEVIATION, LAST_VARIANCE = SCALAR.cell("deviation"), SCALAR.cell("last variance")
PREDICTED_DEVIATION = SCALAR.work("predicted deviation")
# A belief that is to replace the agent's own, about the time NOW.
NEW_MEAN, NEW_VARIANCE = SCALAR.work("new mean"), SCALAR.work("new variance")
DECAY, DIFFUSION = SCALAR.constant("decay"), SCALAR.constant("diffusion")


class ScalarFilter(KalmanFilter):
    """The belief is only two numbers, so an agent may also set it, or update it its own way."""

    layout = SCALAR

    def __init__(self, prior: GaussianProcess, space: StateSpace) -> None:
        super().__init__(prior, space)
        self.predict = _predict_diffusion if space.is_diffusion else _predict_in_steps
        self.update, self.reset = [update_scalar], _reset

    def attach(self, table: Table) -> None:
        super().attach(table)
        if self.space.is_diffusion:
            table.set_constant(DECAY, self.space.decay)
            table.set_constant(DIFFUSION, self.space.diffusion)

    def covariances(self, rows: np.ndarray) -> np.ndarray:
        return self.table.get(LAST_VARIANCE, rows).reshape(-1, 1, 1)


@kernel(inline=True)
def _set_mean(work: Pointer, i: int, deviation: float, level: float, drift: float) -> None:
    work[PREDICTED_DEVIATION + i] = deviation
    work[ESTIMATE + i] = level + drift * work[NOW + i] + deviation


@kernel
def _reset(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    initial = matrix_at(constants, INITIAL)[0, 0]
    for i in range(size):
        cells[SINCE + i], cells[DEVIATION + i], cells[LAST_VARIANCE + i] = 0.0, 0.0, initial


@kernel
def _predict_diffusion(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    level, drift = constants[LEVEL], constants[DRIFT]
    decay, diffusion = constants[DECAY], constants[DIFFUSION]
    if decay == 0:
        for i in range(size):
            gap = work[NOW + i] - cells[SINCE + i]
            _set_mean(work, i, cells[DEVIATION + i], level, drift)
            work[VARIANCE + i] = cells[LAST_VARIANCE + i] + diffusion * gap
    else:
        settled = diffusion / (2 * decay)
        for i in range(size):
            change = expm1(decay * (cells[SINCE + i] - work[NOW + i]))
            slope, gained = 1 + change, -change * (2 + change) * settled
            _set_mean(work, i, slope * cells[DEVIATION + i], level, drift)
            work[VARIANCE + i] = slope * slope * cells[LAST_VARIANCE + i] + gained


@kernel
def _predict_in_steps(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    level, drift, dynamics = constants[LEVEL], constants[DRIFT], vector_at(constants, DYNAMICS)
    since = now = slope = gained = math.nan
    for i in range(size):
        if cells[SINCE + i] != since or work[NOW + i] != now:
            since, now = cells[SINCE + i], work[NOW + i]
            slope, gained = scalar_step(dynamics, since, now)
        _set_mean(work, i, slope * cells[DEVIATION + i], level, drift)
        work[VARIANCE + i] = slope * slope * cells[LAST_VARIANCE + i] + gained


@kernel(inline=True)
def bayes_rule(
    mean: float, variance: float, surprise: float, precision: float
) -> tuple[float, float]:
    """The mean and variance after a signal that is `surprise` above the mean."""
    kept = share_kept(variance, precision)
    return mean + (1 - kept) * pick(precision > 0, surprise, 0.0), variance * kept


@kernel(inline=True)
def _keep(cells: Pointer, work: Pointer, i: int, is_new: bool) -> None:
    """Store the belief about now, if it is new."""
    cells[SINCE + i] = new_if(is_new, work[NOW + i], cells[SINCE + i])
    cells[DEVIATION + i] = new_if(is_new, work[PREDICTED_DEVIATION + i], cells[DEVIATION + i])
    cells[LAST_VARIANCE + i] = new_if(is_new, work[VARIANCE + i], cells[LAST_VARIANCE + i])


@kernel(inline=True)
def update_lane(cells: Pointer, work: Pointer, i: int, level: float, drift: float) -> None:
    precision, surprise = work[EVIDENCE_PRECISION + i], work[EVIDENCE + i] - work[ESTIMATE + i]
    before = work[PREDICTED_DEVIATION + i], work[VARIANCE + i]
    deviation, work[VARIANCE + i] = bayes_rule(*before, surprise, precision)
    _set_mean(work, i, deviation, level, drift)
    _keep(cells, work, i, precision > 0)


@kernel
def update_scalar(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    level, drift = constants[LEVEL], constants[DRIFT]
    for i in range(size):
        update_lane(cells, work, i, level, drift)


@kernel(inline=True)
def replace_lane(
    cells: Pointer, work: Pointer, constants: Pointer, i: int, mean: float, variance: float
) -> None:
    """Make this one agent's belief about the time NOW."""
    work[PREDICTED_DEVIATION + i] = mean - (constants[LEVEL] + constants[DRIFT] * work[NOW + i])
    work[ESTIMATE + i], work[VARIANCE + i] = mean, variance
    _keep(cells, work, i, True)


@kernel
def adopt_new_belief(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """The stage that replaces the predicted belief, wherever `EVIDENCE_PRECISION` is positive."""
    level, drift = constants[LEVEL], constants[DRIFT]
    for i in range(size):
        is_new, mean = work[EVIDENCE_PRECISION + i] > 0, work[NEW_MEAN + i]
        deviation = mean - (level + drift * work[NOW + i])
        work[PREDICTED_DEVIATION + i] = new_if(is_new, deviation, work[PREDICTED_DEVIATION + i])
        work[ESTIMATE + i] = new_if(is_new, mean, work[ESTIMATE + i])
        work[VARIANCE + i] = new_if(is_new, work[NEW_VARIANCE + i], work[VARIANCE + i])
        _keep(cells, work, i, is_new)


@kernel(inline=True)
def set_belief(
    cells: Pointer, work: Pointer, constants: Pointer, mean: float, variance: float
) -> None:
    """For a method that assigns to its own mean or variance."""
    if not (abs(mean) < math.inf and 0 <= variance < math.inf):
        raise ValueError("A belief must have a finite mean, and a finite variance of zero or more.")
    replace_lane(pointer(cells), pointer(work), pointer(constants), 0, mean, variance)
