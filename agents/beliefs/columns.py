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

# Two normal draws and the random bits for four, and whose wake-up they were left for.
NOISE = LEARNER.work("noise", 2)
NOISE_BITS = LEARNER.work("noise bits", 2)
NOISE_AGENT = LEARNER.work("noise agent")
NOISE_NUMBER = LEARNER.work("noise number")
NOISE_KEY = LEARNER.constant("noise key")

# While it takes in free evidence: the present time, which that may not be about; and 1.
PRESENT, UPDATING = LEARNER.work("present"), LEARNER.work("updating")
PREDICTING = LEARNER.constant("predicting stage")
RECEIVING = LEARNER.array("receiving stages")

# What `follow` is given, and the means and variances that it returns.
FOLLOWED_SIGNALS, FOLLOWED_TIMES = LEARNER.array("signals"), LEARNER.array("times")
FOLLOWED_PRECISIONS, FOLLOWED_BELIEFS = LEARNER.array("precisions"), LEARNER.array("beliefs")
