"""Myopic learners and a Brownian state in vectorised NumPy, with beliefsim's bookkeeping."""

import numpy as np


def simulate(n, steps, each_step=None):
    """The mean variance and precision over wake-ups."""
    rng = np.random.default_rng(1)
    cost = rng.lognormal(np.log(0.25), 0.5, n)
    target = 1 / np.sqrt(cost)
    path = np.cumsum(rng.standard_normal(steps))
    mean, variance = np.zeros(n), np.zeros(n)
    own_error, own_spending, own_loss = np.zeros((3, n))
    timeline = []
    for state in path:
        if each_step:
            cost = each_step(cost, mean)
            target = 1 / np.sqrt(cost)
        known = 1 / (variance + 1)
        precision = np.maximum(target - known, 0)
        variance = 1 / (known + precision)
        mean += variance * (
            precision * (state - mean) + np.sqrt(precision) * rng.standard_normal(n)
        )
        error, spending = (mean - state) ** 2, cost * precision
        own_error += error
        own_spending += spending
        own_loss += error + spending
        row = variance.mean(), precision.mean(), error.mean(), spending.mean()
        timeline.append((*row, mean.mean(), mean.std()))
    return np.mean(timeline, axis=0)[:2].tolist()
