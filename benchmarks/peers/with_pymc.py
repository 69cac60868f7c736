"""The pooled drift-diffusion model of the snack choices, sampled by PyMC."""

import numpy as np


def log_density(rt, upper, boundary, drift, delay):
    """Navarro and Fuss's two series, with 2 % of lapses over 25 seconds."""
    import pytensor.tensor as pt

    t = pt.maximum(rt - delay, 1e-3)
    u = t / (2 * boundary) ** 2
    early, late = pt.minimum(u, 0.3), pt.maximum(u, 0.3)
    images = sum((0.5 + 2 * k) * pt.exp(-((0.5 + 2 * k) ** 2) / (2 * early)) for k in (-1, 0, 1))
    waves = sum((-1) ** (k // 2) * k * pt.exp(-((k * np.pi) ** 2) * late / 2) for k in (1, 3))
    standard = pt.switch(u < 0.3, images / pt.sqrt(2 * np.pi * early**3), np.pi * waves)
    tilt = pt.exp((2 * upper - 1) * drift * boundary - drift**2 * t / 2)
    return pt.log(0.98 * standard * tilt / (2 * boundary) ** 2 + 0.02 / 2 / 25)


def posterior(trials, bounds):
    """Draws of the medians, and the seconds spent sampling. One short chain is the least of use."""
    import pymc as pm

    low, high = np.transpose(list(bounds.values()))
    who = trials.subject.to_numpy(int) - 1
    with pm.Model():
        mean = pm.Normal("mean", 0, 3, shape=3, initval=[-1, -1, -1])
        spread = pm.HalfNormal("spread", 1, shape=3)
        logits = pm.Normal("logits", mean, spread, shape=(who.max() + 1, 3))
        boundary, gain, delay = (
            (low[k] + (high[k] - low[k]) * pm.math.sigmoid(logits[:, k]))[who] for k in range(3)
        )
        rt, upper, gap = (trials[name].to_numpy(float) for name in ("rt", "left", "gap"))
        pm.Potential("trials", log_density(rt, upper, boundary, gain * gap, delay).sum())
        run = pm.sample(1000, tune=1000, chains=1, random_seed=1, progressbar=False)
    means = run.posterior["mean"].to_numpy()[0]
    return low + (high - low) / (1 + np.exp(-means)), run.posterior.attrs["sampling_time"]
