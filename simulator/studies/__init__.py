"""Many runs of a model: sweeps, their intervals and their plots."""
