"""The law of a decision's time and side, for each kind of evidence and boundary."""
