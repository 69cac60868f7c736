"""Myopic learners and a Brownian state in vectorised NumPy, with beliefsim's bookkeeping.

Each function keeps every agent's totals, and a timeline of the measures with the beliefs' mean and
dispersion. It returns the summary, as a pandas table with a row for each group.
"""

import numpy as np
import pandas as pd


def simulate(n, steps, groups=1, each_step=None, crowd=None):
    """One step at a time. `each_step` changes the costs, and `crowd` reads others' actions."""
    rng, shape = np.random.default_rng(1), (groups, n // groups)
    cost = rng.lognormal(np.log(0.25), 0.5, shape)
    target, timeline = 1 / np.sqrt(cost), []
    mean, variance, action = np.zeros((3, *shape))
    totals = np.zeros((5 if crowd else 4, *shape))
    for state in np.cumsum(rng.standard_normal(steps)):
        if each_step:
            cost = each_step(cost, mean)
            target = 1 / np.sqrt(cost)
        known = 1 / (variance + 1)
        precision = np.maximum(target - known, 0)
        variance = 1 / (known + precision)
        noise = np.sqrt(precision) * rng.standard_normal(shape)
        mean += variance * (precision * (state - mean) + noise)
        measures = [precision, variance, (mean - state) ** 2, cost * precision]
        if crowd:
            action = 0.7 * mean + 0.3 * crowd(action[0])
            measures.append((action - state) ** 2)
        for total, measure in zip(totals, measures, strict=True):
            total += measure
        timeline.append([*(each.sum(1) for each in measures), mean.mean(1), mean.std(1)])
    return summary(totals, steps * shape[1], steps)


def keeping_history(n, steps):
    """For a small job: the loop only filters, and all else is done at once on whole histories."""
    rng = np.random.default_rng(1)
    cost = rng.lognormal(np.log(0.25), 0.5, n)
    target, path = 1 / np.sqrt(cost), np.cumsum(rng.standard_normal(steps))
    noise = rng.standard_normal((steps, n))
    mean, variance = np.zeros((2, n))
    means, variances, precisions = np.empty((3, steps, n))
    for k, state in enumerate(path):
        known = 1 / (variance + 1)
        precisions[k] = precision = np.maximum(target - known, 0)
        variances[k] = variance = 1 / (known + precision)
        surprise = precision * (state - mean) + np.sqrt(precision) * noise[k]
        means[k] = mean = mean + variance * surprise
    measures = np.array([precisions, variances, (means - path[:, None]) ** 2, cost * precisions])
    _timeline = measures.mean(2), means.mean(1), means.std(1)
    return summary(measures.sum(1)[:, None], steps * n, steps)


def in_rounds(n, steps):
    """Under Poisson wake-ups: everyone's first at once, then their second, and so on."""
    rng = np.random.default_rng(1)
    cost = rng.lognormal(np.log(0.25), 0.5, n)
    rounds, due, times = [], np.arange(n), np.zeros(n)
    while len(due):
        times = times + rng.standard_exponential(len(due))
        in_time = times < steps
        due, times = due[in_time], times[in_time]
        rounds.append((due, times))
    every_time = np.concatenate([times for _, times in rounds])
    order, states = np.argsort(every_time), np.empty(len(every_time))
    gaps = np.diff(every_time[order], prepend=-1)  # the state starts with a variance of 1
    states[order] = np.cumsum(np.sqrt(gaps) * rng.standard_normal(len(gaps)))

    target, done = 1 / np.sqrt(cost), 0
    means, variances, since = np.zeros(n), np.ones(n), np.zeros(n)
    totals, timeline = np.zeros((4, 1, n)), np.zeros((7, steps))
    for due, times in rounds:
        state, done = states[done : done + len(due)], done + len(due)
        rows = slice(None) if len(due) == n else due
        known, before = 1 / (variances[rows] + times - since[rows]), means[rows]
        precision = np.maximum(target[rows] - known, 0)
        variance = 1 / (known + precision)
        noise = np.sqrt(precision) * rng.standard_normal(len(due))
        mean = before + variance * (precision * (state - before) + noise)
        measures = [precision, variance, (mean - state) ** 2, cost[rows] * precision]
        for total, measure in zip(totals[:, 0], measures, strict=True):
            total[rows] += measure
        # The beliefs' mean and dispersion are running sums of these changes.
        sums, intervals = [None, *measures, mean - before, mean**2 - before**2], times.astype(int)
        for row, weights in zip(timeline, sums, strict=True):
            row += np.bincount(intervals, weights, steps)
        means[rows], variances[rows], since[rows] = mean, variance, times
    return summary(totals, done, steps, mean_age=1)


def summary(totals, wakeups, steps, mean_age=0.5):
    """From totals by measure, group and agent. A fifth measure is the loss of an action."""
    precision, variance, error, spending, *action_loss = totals.sum(2) / wakeups
    n = totals.shape[2]
    return pd.DataFrame(
        {
            "n": n,
            "wakeups": wakeups,
            "precision": precision,
            "variance": variance,
            "squared_error": error,
            "spending": spending,
            "loss": spending + (action_loss[0] if action_loss else error),
            "tracking_error": error + mean_age,
            "spending_rate": spending * wakeups / (n * steps),
            "never_bought": (totals[0] == 0).mean(1),
        }
    )
