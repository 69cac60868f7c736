"""The kernels that keep a belief about several variables, and show it to the agent's methods.

A wake-up first brings the cells `MEANS` and `COVARIANCES` up to the present, and its signals then
update them in place, one after another.
"""

import math

import numpy as np

from beliefsim.environments.linear.lanes import (
    WHOLE,
    add_multiple,
    copy_items,
    entry,
    item,
    weighted_sum,
)
from beliefsim.simulator.engine import (
    ESTIMATE,
    NOW,
    column_at,
    fill,
    matrix_at,
    vector_at,
)
from beliefsim.simulator.kernels import Pointer, fma, kernel, log, pick, pointer, shifted

from ..beliefs.columns import EVIDENCE, EVIDENCE_PRECISION, SINCE, VARIANCE
from ..beliefs.vector import (
    COVARIANCES,
    MEANS,
    PREDICTED_COVARIANCES,
    PREDICTED_MEANS,
    PRODUCT,
    SURPRISE,
    WITH_STATE,
    carry,
)
from .columns import (
    BEFORE,
    CORRECTION,
    COVARIANCE_TERMS,
    FIXED_VARIANCES,
    GAINED,
    GAINS,
    NOISY,
    RECEIVED_LOADINGS,
    RECEIVED_WEIGHTS,
    SCALES,
    SIGNAL_NOISE,
    TARGET_WEIGHTS,
    VARIABLE_COVARIANCES,
    VARIABLE_DRIFTS,
    VARIABLE_LEVELS,
    VARIABLE_LOADINGS,
    VARIABLE_MEANS,
    VARIANCE_WEIGHTS,
)

_LOST = 1e-13  # what is left of a variance is rounding if it is a smaller share than this


@kernel(inline=True)
def row_at(constants: Pointer, index: int, row: int) -> Pointer:
    """One row of the matrix that a constant holds, or for row 0 the whole of a vector."""
    return shifted(pointer(int(constants[index])), row * int(constants[index + 2]))


@kernel(inline=True)
def sizes(constants: Pointer) -> tuple[int, int]:
    """How many variables there are, and how many coordinates."""
    return matrix_at(constants, VARIABLE_LOADINGS).shape


@kernel
def _show_means(work: Pointer, size: int, constants: Pointer, m: Pointer) -> None:
    (k, d), means = sizes(constants), column_at(work, work, constants[VARIABLE_MEANS])
    levels, drifts = vector_at(constants, VARIABLE_LEVELS), vector_at(constants, VARIABLE_DRIFTS)
    for v in range(k):
        mean, level, drift = item(means, v), levels[v], drifts[v]
        weighted_sum(mean, row_at(constants, VARIABLE_LOADINGS, v), False, m, WHOLE, (0, d), size)
        if level or drift:
            for i in range(size):
                mean[i] += level + drift * work[NOW + i]
    first_target = row_at(constants, TARGET_WEIGHTS, 0)
    weighted_sum(shifted(work, ESTIMATE), first_target, False, means, WHOLE, (0, k), size)


@kernel(inline=True)
def _show_variance(work: Pointer, size: int, constants: Pointer, P: Pointer) -> None:
    weights, d = row_at(constants, VARIANCE_WEIGHTS, 0), sizes(constants)[1]
    weighted_sum(shifted(work, VARIANCE), weights, False, P, WHOLE, (0, d * (d + 1) // 2), size)
    for i in range(size):
        work[VARIANCE + i] = max(work[VARIANCE + i], 0.0)  # rounding may leave −1e-17


@kernel
def _show_covariances(work: Pointer, size: int, constants: Pointer, P: Pointer) -> None:
    terms = matrix_at(constants, COVARIANCE_TERMS)
    shown = column_at(work, work, constants[VARIABLE_COVARIANCES])
    for t in range(len(terms)):
        total, values = item(shown, int(terms[t, 0])), item(P, int(terms[t, 1]))
        is_first, weight = t == 0 or terms[t, 0] != terms[t - 1, 0], terms[t, 2]
        for i in range(size):
            total[i] = fma(weight, values[i], pick(is_first, 0.0, total[i]))
    k = sizes(constants)[0]
    for v in range(k):
        variance = item(shown, v * k + v)
        for i in range(size):
            variance[i] = max(variance[i], 0.0)


@kernel
def predict(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """The stage that shows the belief about the time NOW, and leaves the cells as they are."""
    carry(cells, work, size, constants, means_only=False)
    P = column_at(cells, work, constants[PREDICTED_COVARIANCES])
    _show_means(work, size, constants, column_at(cells, work, constants[PREDICTED_MEANS]))
    _show_variance(work, size, constants, P)
    _show_covariances(work, size, constants, P)


@kernel
def estimate(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """The same for the means alone."""
    carry(cells, work, size, constants, means_only=True)
    _show_means(work, size, constants, column_at(cells, work, constants[PREDICTED_MEANS]))


@kernel
def show_means(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """The stage that fills the variables' means, `ESTIMATE` and `VARIANCE` from the cells."""
    m, P = column_at(cells, work, constants[MEANS]), column_at(cells, work, constants[COVARIANCES])
    _show_means(work, size, constants, m)
    _show_variance(work, size, constants, P)


@kernel
def show_covariances(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """The same for the variables' covariance, which only an agent's own methods need."""
    _show_covariances(work, size, constants, column_at(cells, work, constants[COVARIANCES]))


@kernel
def catch_up(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """The stage that makes the cells hold the belief about the time NOW."""
    carry(cells, work, size, constants, means_only=False)
    m, P = column_at(cells, work, constants[MEANS]), column_at(cells, work, constants[COVARIANCES])
    d, scales = sizes(constants)[1], column_at(cells, work, constants[SCALES])
    copy_items(m, column_at(cells, work, constants[PREDICTED_MEANS]), d, size)
    copy_items(P, column_at(cells, work, constants[PREDICTED_COVARIANCES]), d * (d + 1) // 2, size)
    copy_items(shifted(cells, SINCE), shifted(work, NOW), np.int64(1), size)
    for a in range(d):
        scale, variance = item(scales, a), entry(P, a, a)
        fixed = vector_at(constants, FIXED_VARIANCES)[a]
        for i in range(size):
            scale[i] = variance[i] + fixed


@kernel
def count_positive(values: Pointer, size: int) -> int:
    count = 0
    for i in range(size):
        count += values[i] > 0
    return count


@kernel
def update(
    cells: Pointer, work: Pointer, size: int, constants: Pointer, loadings: Pointer, by_lane: bool
) -> None:
    """Take in a signal of loadings @ x that is `SURPRISE` above its mean, and fill `GAINED`.

    Its precision is `EVIDENCE_PRECISION`, and the loadings are weights as `weighted_sum` takes
    them. With gains u, the covariance becomes B P Bᵀ + u uᵀ / precision, where B = I − u loadingsᵀ.
    That is Joseph's form, in which a small noise is not lost to rounding beside a large variance.
    """
    m, P = column_at(cells, work, constants[MEANS]), column_at(cells, work, constants[COVARIANCES])
    with_signal = column_at(cells, work, constants[WITH_STATE])
    gains = column_at(cells, work, constants[GAINS])
    row = column_at(cells, work, constants[PRODUCT])
    d, correction = sizes(constants)[1], shifted(work, CORRECTION)
    for a in range(d):
        weighted_sum(item(with_signal, a), loadings, by_lane, P, a, (0, d), size)
    weighted_sum(shifted(work, BEFORE), loadings, by_lane, with_signal, WHOLE, (0, d), size)
    _weigh_signal(work, size, constants, loadings, by_lane)
    for a in range(d):
        gain, mean, covariance = item(gains, a), item(m, a), item(with_signal, a)
        for i in range(size):
            gain[i] = covariance[i] / work[NOISY + i]
            mean[i] = fma(gain[i], work[SURPRISE + i], mean[i])
    for a in range(d):
        gain = item(gains, a)
        for b in range(d):  # row a of B P, where the loadings reach
            if by_lane or loadings[b]:
                new, old, covariance = item(row, b), entry(P, a, b), item(with_signal, b)
                for i in range(size):
                    new[i] = fma(-gain[i], covariance[i], old[i])
        weighted_sum(correction, loadings, by_lane, row, WHOLE, (0, d), size)
        for i in range(size):
            correction[i] = fma(gain[i], work[SIGNAL_NOISE + i], -correction[i])
        for b in range(a + 1):
            kept, covariance, other = entry(P, a, b), item(with_signal, b), item(gains, b)
            for i in range(size):
                kept[i] = fma(correction[i], other[i], fma(-gain[i], covariance[i], kept[i]))


@kernel
def _weigh_signal(
    work: Pointer, size: int, constants: Pointer, loadings: Pointer, by_lane: bool
) -> None:
    """Fill `GAINED`, `SIGNAL_NOISE` and `NOISY`, which is infinite where a signal says nothing."""
    precisions, exact = shifted(work, EVIDENCE_PRECISION), 0
    for i in range(size):
        exact += precisions[i] == math.inf
    if exact:  # a second exact signal of the same thing would divide rounding by rounding
        scales = column_at(work, work, constants[SCALES])
        for i in range(size):
            scale = 0.0
            for a in range(sizes(constants)[1]):
                loading = item(loadings, a)[i] if by_lane else loadings[a]
                scale += loading * loading * item(scales, a)[i]
            if precisions[i] == math.inf and work[BEFORE + i] <= _LOST * scale:
                work[BEFORE + i] = 0.0
    for i in range(size):
        variance, noise = work[BEFORE + i], 1 / precisions[i]
        informs = (variance > 0) & (noise < math.inf) & (precisions[i] > 0)
        ratio = 1 + pick(informs, variance * precisions[i], 0.0)
        work[GAINED + i] = pick(ratio < math.inf, log(ratio) / 2, math.inf)
        work[NOISY + i] = pick(informs, variance + noise, math.inf)
        work[SIGNAL_NOISE + i] = pick(informs, noise, 0.0)
        work[SURPRISE + i] = pick(informs, work[SURPRISE + i], 0.0)


@kernel
def take_evidence(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """The stage that takes in `EVIDENCE` about `RECEIVED_WEIGHTS` @ the variables, at NOW."""
    catch_up(cells, work, size, constants)
    show_means(cells, work, size, constants)
    weights = column_at(cells, work, constants[RECEIVED_WEIGHTS])
    loadings = column_at(cells, work, constants[RECEIVED_LOADINGS])
    means, (k, d) = column_at(cells, work, constants[VARIABLE_MEANS]), sizes(constants)
    for a in range(d):
        fill(item(loadings, a), size, 0.0)
        for v in range(k):
            loading = row_at(constants, VARIABLE_LOADINGS, v)[a]
            add_multiple(item(loadings, a), loading, item(weights, v), size)
    weighted_sum(shifted(work, SURPRISE), weights, True, means, WHOLE, (0, k), size)
    for i in range(size):
        work[SURPRISE + i] = work[EVIDENCE + i] - work[SURPRISE + i]
    update(cells, work, size, constants, loadings, np.bool_(True))
    show_means(cells, work, size, constants)
    show_covariances(cells, work, size, constants)


@kernel
def receive_lane(
    own: Pointer,
    scratch: Pointer,
    shared: Pointer,
    now: float,
    signal: float,
    precision: float,
    loadings: np.ndarray,
) -> None:
    """One agent takes in free evidence."""
    cells, work, constants = pointer(own), pointer(scratch), pointer(shared)
    weights, given = column_at(cells, work, constants[RECEIVED_WEIGHTS]), np.asarray(loadings)
    if not precision >= 0 or math.isinf(signal):
        raise ValueError("A received signal must be finite, and its precision zero or more.")
    if len(given) != sizes(constants)[0]:
        raise ValueError("A received signal needs a loading for each variable.")
    for v in range(len(given)):
        if not math.isfinite(given[v]):
            raise ValueError("A received signal's loadings must be finite.")
        item(weights, v)[0] = given[v]
    work[NOW], work[EVIDENCE] = now, signal
    work[EVIDENCE_PRECISION] = 0.0 if math.isnan(signal) else precision
    take_evidence(cells, work, np.int64(1), constants)
