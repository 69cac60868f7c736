"""A learner's columns in its group's table."""

from beliefsim.simulator.layout import (
    COLUMN,
    ESTIMATE,
    FREE_CELL,
    FREE_SHARED,
    FREE_WORK,
    NOW,
    Slot,
)

# Cells. The belief is kept as of the last signal, at time SINCE: a one-dimensional one as its
# DEVIATION from the prior mean, with variance SPREAD.
PRECISION, SPENT, SINCE, DEVIATION, SPREAD, CELL_END = (FREE_CELL + k * COLUMN for k in range(6))

# Work. ESTIMATE and VARIANCE are the belief about the state at time NOW, and AHEAD its deviation.
# EVIDENCE is a signal to take in, and WEIGHT its precision. CHOOSING is 1 until it has been.
(
    VARIANCE,
    AHEAD,
    SIGNAL,
    EVIDENCE,
    WEIGHT,
    CHOOSING,
    SPENDING,
    LOSS,
    SQUARED_ERROR,
    NOISE_AGENT,
    NOISE_NUMBER,
    NOISE,  # two columns
    _,
    WORDS,  # two columns
    _,
    WORK_END,
) = (FREE_WORK + k * COLUMN for k in range(16))

# Shared. The first four are the addresses of stages: a belief's, and those of its filter.
(
    TAKE_IN,
    FILTER_FORECAST,
    FILTER_UPDATE,
    FILTER_RESET,
    NOISE_KEY,
    LEVEL,
    DRIFT,
    DECAY,
    DIFFUSION,
    LEAST_NOISE,
    DIMENSION,
    BLOCK_COUNT,
    BLOCKS_AT,
    INITIAL_AT,
    EXTRA,  # the first cell of a belief with several dimensions
    MEMORY,
    RING,  # the first cell of the remembered signals
) = range(FREE_SHARED, FREE_SHARED + 17)

# For stages in Python.
TIME_SLOT, MEAN_SLOT = Slot(NOW, work=True), Slot(ESTIMATE, work=True)
VARIANCE_SLOT, CHOOSING_SLOT = Slot(VARIANCE, work=True), Slot(CHOOSING, work=True)
EVIDENCE_SLOT, WEIGHT_SLOT = Slot(EVIDENCE, work=True), Slot(WEIGHT, work=True)
SINCE_SLOT = Slot(SINCE)
