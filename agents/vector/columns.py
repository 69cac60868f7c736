"""The columns and constants of a learner about k variables, with d coordinates and m targets."""

from beliefsim.simulator.engine import Layout

from ..beliefs.vector import VECTOR

VECTOR_LEARNER = Layout(VECTOR)
_work, _constant, _array = VECTOR_LEARNER.work, VECTOR_LEARNER.constant, VECTOR_LEARNER.array

#: The nats that this wake-up's signals have brought so far, and those of the latest signal.
INFORMATION, GAINED = _work("information"), _work("gained")
#: The source whose turn it is, the precision chosen from it, and the price of that.
SOURCE, CHOSEN, PRICE = _work("source", kind=int), _work("chosen"), _work("price")
# Within an update: the variances of what is signalled, the noise, and both; a row's correction.
BEFORE, SIGNAL_NOISE, NOISY = _work("variance before"), _work("signal noise"), _work("noisy")
CORRECTION = _work("correction")
DRAW, ERROR = _work("draw"), _work("error")

# The prior's variables are levels + drifts·t + loadings @ x.
VARIABLE_LOADINGS = _array("variable loadings")
VARIABLE_LEVELS, VARIABLE_DRIFTS = _array("variable levels"), _array("variable drifts")
#: Rows of a place in the variables' covariance, a place in the coordinates' triangle, and a weight.
COVARIANCE_TERMS = _array("covariance terms")
#: For each coordinate that has no shocks, its variance at time 0.
FIXED_VARIANCES = _array("fixed variances")

#: The targets' loadings on the variables (m × k), and on the coordinates (m × d).
TARGET_WEIGHTS, TARGET_LOADINGS = _array("target weights"), _array("target loadings")
#: The weight of each entry of the triangle in the sum of the targets' variances.
VARIANCE_WEIGHTS = _array("variance weights")
#: The same two for the sources.
SOURCE_WEIGHTS, SOURCE_LOADINGS = _array("source weights"), _array("source loadings")
SOURCE_COSTS, SOURCE_BIASES = _array("source costs"), _array("source biases")
#: For each source, the level and the drift of what the prior expects it to report.
SOURCE_MEANS = _array("source means")
SIGNAL_KEYS = _array("signal keys")
#: A row for each coordinate: its weights on the truth's column, and then a level and a drift.
COORDINATE_WEIGHTS = _array("coordinate weights")
#: The stage that fills in what each agent's own variables are expected to be, or 0.
EXPECTING = _constant("expecting stage")

# The columns whose width differs from group to group.
#: The variables' true values and then, for designed signals, the true process's coordinates.
TRUTH = _constant("truth column")
VARIABLE_MEANS, VARIABLE_COVARIANCES = _constant("mean column"), _constant("covariance column")
ERRORS, ASSESSED = _constant("errors column"), _constant("assessed column")
GAINS = _constant("gains column")
#: Each coordinate's variance before the signals, against which to tell what is only rounding.
SCALES = _constant("scales column")
STREAMS = _constant("streams column")
#: A cell for each source, with its latest precision; and a work column with its signal.
PRECISIONS, SIGNALS = _constant("precisions column"), _constant("signals column")
#: Signal j's loading on coordinate a is item j·d + a.
DESIGNED_LOADINGS = _constant("designed loadings column")
DESIGNED_PRECISIONS = _constant("designed precisions column")
COORDINATES = _constant("coordinates column")
#: Free evidence's loadings on the variables, and on the coordinates.
RECEIVED_WEIGHTS = _constant("received weights column")
RECEIVED_LOADINGS = _constant("received loadings column")
