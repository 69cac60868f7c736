"""The columns that every learner has, whatever it believes."""

from beliefsim.simulator.engine import AGENT, Layout

LEARNER = Layout(AGENT)

PRECISION = LEARNER.cell("precision")  # the latest that it bought
SPENT = LEARNER.cell("spent")
#: The time of its last signal. A belief is kept as of then, so that predicting changes nothing.
SINCE = LEARNER.cell("since")

#: `ESTIMATE` and this are its belief about the state at the time `NOW`.
VARIANCE = LEARNER.work("variance")
#: The signal to take in, bought or received, and its precision, which is 0 if there is none.
EVIDENCE = LEARNER.work("evidence")
EVIDENCE_PRECISION = LEARNER.work("evidence precision")

SIGNAL = LEARNER.work("signal")  # the one that it bought
SPENDING = LEARNER.work("spending")
LOSS = LEARNER.work("loss")
SQUARED_ERROR = LEARNER.work("squared error")

#: The room that one stream of normal draws takes. See learners/noise.py.
NOISE_WIDTH = 6
NOISE, NOISE_KEY = LEARNER.work("noise", NOISE_WIDTH), LEARNER.constant("noise key")

# If each agent has a path of its own. See learners/own.py.
OWN_COLUMNS, OWN_COMPONENTS = LEARNER.array("own columns"), LEARNER.array("own components")
OWN_MOVING, OWN_KEYS = LEARNER.constant("own moving stage"), LEARNER.array("own keys")
OWN_VARIABLES, OWN_WEIGHTS = LEARNER.array("own variables"), LEARNER.array("own weights")

# While it takes in free evidence: the present time, which that may not be about; and 1.
PRESENT, UPDATING = LEARNER.work("present"), LEARNER.work("updating")
PREDICTING = LEARNER.constant("predicting stage")
RECEIVING = LEARNER.array("receiving stages")

# What `follow` is given, and the means and variances that it returns.
FOLLOWED_SIGNALS, FOLLOWED_TIMES = LEARNER.array("signals"), LEARNER.array("times")
FOLLOWED_PRECISIONS, FOLLOWED_BELIEFS = LEARNER.array("precisions"), LEARNER.array("beliefs")
