"""Drift-diffusion densities, samples and fits, against PyDDM and ssm-simulators."""

import logging
import math
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, timed

from beliefsim.agents.ddm import DDM, UncertainDifference, fit
from beliefsim.agents.ddm.passage.law import passage
from beliefsim.simulator.kernels import available_threads

ROITMAN = Path(__file__).resolve().parents[2] / "shared" / "data" / "roitman_rts.csv"
OPTIMAL = UncertainDifference(cost=0.05)

# Boundary, drift, noise, start, and a horizon long enough for PyDDM to lose no trials.
MODELS = {
    "the optimal boundary": (OPTIMAL.boundary, 1.0, OPTIMAL.noise, 0.0, 10.0),
    "a constant boundary": (1.0, 1.0, 1.0, 0.0, 8.0),
    "an exponential boundary, off centre": (lambda t: 1.5 * np.exp(-t / 2), 0.5, 1.0, 0.3, 4.0),
    "a hyperbolic boundary": (lambda t: 1 / (1 + 2 * t), 2.0, 1.0, 0.0, 2.0),
}


def ours(boundary, drift, noise, start, _):
    passage.cache_clear()  # so that every timing includes the solve
    return DDM(boundary, drift=drift, noise=noise, start=start)


def theirs(boundary, drift, noise, start, horizon):
    import pyddm

    pyddm.set_log_level(logging.ERROR)
    height = (lambda t: float(boundary(t))) if callable(boundary) else boundary
    return pyddm.gddm(
        drift=drift,
        noise=noise,
        bound=height,
        starting_position=start / height(0) if start else 0,
        mixture_coef=0,
        T_dur=horizon,
    )


def tabulated(model):
    """The model with a boundary that is cheap to call, so PyDDM's time is its own."""
    boundary, *rest, horizon = model
    if boundary is not OPTIMAL.boundary:
        return model
    heights = boundary(np.arange(0, horizon + 0.01, 0.005)).tolist()
    return lambda t: heights[round(t / 0.005)], *rest, horizon


def density(model):
    peer = theirs(*tabulated(model))
    times, sides = peer.t_domain(), np.array([[1], [0]])
    our_time, exact = timed(lambda: ours(*model).pdf(times, sides), repeats=20)
    their_time, solution = timed(peer.solve, repeats=10)
    rough = [solution.pdf("correct"), solution.pdf("error")]
    assert abs(exact - rough).max() < 0.1 * exact.max()
    return our_time, their_time


def many_trials(n=10**7):
    model = MODELS["the optimal boundary"]
    peer = theirs(*tabulated(model))
    our_time, trials = timed(lambda: ours(*model).sample(n, seed=1))
    their_time, sample = timed(lambda: peer.solve().sample(n, seed=1))
    times = np.append(sample.choice_upper, sample.choice_lower)
    assert math.isclose(trials.rt.mean(), times.mean(), rel_tol=0.02)
    return our_time, their_time


def own_drifts(n=10**6, peer_n=20_000):
    from ssms.basic_simulators.simulator import simulator

    drifts = np.random.default_rng(1).normal(0, 1, n)
    height, angle = 2.0, 0.3
    theta = {"v": drifts[:peer_n], "a": height, "z": 0.5, "t": 0.0, "theta": angle}
    theta = {name: np.full(peer_n, value, np.float32) for name, value in theta.items()}
    model = lambda t: height - math.tan(angle) * t, drifts, 1.0, 0.0, None
    our_time, trials = timed(lambda: ours(*model).sample(n, seed=1))
    their_time, result = timed(
        lambda: simulator(theta, "angle", 1, random_state=1, n_threads=available_threads())
    )
    assert math.isclose(trials.rt.mean(), result["rts"].mean(), rel_tol=0.04)
    return our_time, their_time * n / peer_n


def monkey():
    """PyDDM's side takes minutes."""
    import pyddm

    pyddm.set_log_level(logging.ERROR)
    trials = pd.read_csv(ROITMAN).query("monkey == 1")
    coherence = trials.coh.to_numpy()
    bounds = {"gain": (0, 20), "height": (0.3, 3), "tau": (0.1, 5), "delay": (0, 0.4)}

    def build(gain, height, tau, delay):
        return DDM(
            lambda t: height / (1 + t / tau),
            drift=gain * coherence,
            delay=delay,
            lapse=0.02,
            lapse_window=2.0,
        )

    our_time, found = timed(lambda: fit(build, trials.rt, trials.correct, bounds))
    peer = pyddm.gddm(
        drift=lambda coh, gain: gain * coh,
        bound=lambda t, height, tau: height / (1 + t / tau),
        nondecision="delay",
        mixture_coef=0.02,
        parameters=bounds,
        conditions=["coh"],
    )
    sample = pyddm.Sample.from_pandas_dataframe(
        trials[["rt", "correct", "coh"]], rt_column_name="rt", choice_column_name="correct"
    )
    start = time.perf_counter()
    peer.fit(sample, fitparams={"seed": 1}, verbose=False)
    their_time = time.perf_counter() - start
    rival = dict(
        zip(peer.get_model_parameter_names(), map(float, peer.get_model_parameters()), strict=True)
    )
    rival["delay"] = rival.pop("nondectime")
    assert found.log_likelihood >= build(**rival).logpdf(trials.rt, trials.correct).sum()
    return our_time, their_time


def rows():
    grid = "PyDDM solves on its default grid, and is checked only to 10 % of the peak density."
    yield Row("10⁷ trials, collapsing boundary, solve included", "PyDDM", 4, many_trials, note=grid)
    note = (
        "ssm-simulators takes Euler steps of 1 ms for 20,000 trials, on one thread unless it was "
        "built with GSL, and its time is scaled up."
    )
    yield Row("10⁶ trials, each with its own drift", "ssm-simulators", 100, own_drifts, note=note)
    for name, model in MODELS.items():
        job, target = f"First-passage density, {name}", 10 if model[0] is OPTIMAL.boundary else 5
        yield Row(job, "PyDDM", target, partial(density, model), note=grid)
    note = "Each searches the same bounds by its own default, which for PyDDM is evolutionary."
    yield Row("Fitting monkey 1 of Roitman and Shadlen", "PyDDM", 10, monkey, note=note)
