"""Likelihoods of choices as experiments make them, against HDDM's and PyDDM's."""

import logging
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Limit, Row, timed

from beliefsim.agents.ddm import DDM, Stages, UncertainDifference, fit
from beliefsim.agents.ddm.laws import leaky
from beliefsim.scenarios.choice_fits import analyse

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SNACK_SECONDS = 50  # on two cores: five times what two models with no allowances took in 0.1.0
POOLED_SECONDS = 20
RATINGS = {"left": "left_rating", "right": "right_rating", "by": "subject"}


def by_trial(sv, sz, st0, n=4000):
    """The peer gets the loosest of its settings that misses log-densities by 10⁻⁶ on average."""
    from hddm_wfpt import wfpt

    rng = np.random.default_rng(1)
    a, v = rng.uniform(1, 2.5, n), rng.normal(0.5, 1, n)

    def model():
        return DDM.from_ratcliff(a, v, 0.3, sv=sv, sz=sz * a if sz else 0, st0=st0)

    trials = model().sample(n, seed=1)
    rt, choice = trials.rt.to_numpy(), trials.choice.to_numpy()
    our_time, logs = timed(lambda: model().logpdf(rt, choice), repeats=30)
    columns = [np.full(n, value, dtype=float) for value in (v, sv, a, 0.5, sz, 0.3, st0)]
    signed = np.where(choice == 1, rt, -rt)
    for error in 10.0 ** -np.arange(3, 13):
        peer = partial(wfpt.wiener_logp_array, signed, *columns, error, simps_err=error)
        if abs(peer() - logs).mean() < 1e-6:
            return our_time, timed(peer, repeats=30)[0]
    raise AssertionError("The likelihoods differ at every setting.")


def attention(peer_trials=40):
    import pyddm

    pyddm.set_log_level(logging.ERROR)
    trials = pd.read_csv(DATA / "krajbich2010_trials.csv")
    looks = pd.read_csv(DATA / "krajbich2010_fixations.csv").join(trials, on="row")
    on_left, theta = looks.item == "left", 0.3
    drift = np.where(on_left, 1, theta) * looks.left_rating
    drift = 0.3 * (drift - np.where(on_left, theta, 1) * looks.right_rating)
    cuts = np.flatnonzero(np.diff(looks.row)) + 1
    drifts = np.split(drift.to_numpy(), cuts)
    ends = [np.cumsum(lengths) for lengths in np.split(looks.duration.to_numpy(), cuts)]
    rt, ends = np.array([own[-1] for own in ends]), [own[:-1] for own in ends]
    left = (trials.choice == "left").to_numpy()[looks.row.unique()]

    def ours():
        return DDM(1, drift=Stages(drifts, ends), noise=0.63).logpdf(rt, left)

    def theirs(k):
        def drift_at(t):
            return drifts[k][np.searchsorted(ends[k], t)]

        horizon = round(rt[k] + 0.02, 2)
        model = pyddm.gddm(drift=drift_at, noise=0.63, mixture_coef=0, T_dur=horizon)
        return model.solve().evaluate(rt[k], "correct" if left[k] else "error")

    our_time, logs = timed(ours)
    some = np.linspace(0, len(rt) - 1, peer_trials).astype(int)
    their_time, rough = timed(lambda: [theirs(k) for k in some], repeats=1)
    assert np.median(abs(rough / np.exp(logs[some]) - 1)) < 0.05
    return our_time, their_time * rt.sum() / rt[some].sum()


def leak():
    import pyddm

    pyddm.set_log_level(logging.ERROR)
    peer = pyddm.gddm(drift=lambda x: 0.8 - 2 * x, mixture_coef=0, T_dur=8)
    times = peer.t_domain()

    def ours():
        leaky._modes.cache_clear()  # so that every timing includes the solve
        return DDM(1, drift=0.8, leak=2).pdf(times, [[1], [0]])

    our_time, exact = timed(ours, repeats=20)
    their_time, solution = timed(peer.solve, repeats=10)
    assert abs(exact - [solution.pdf("correct"), solution.pdf("error")]).max() < 0.1 * exact.max()
    return our_time, their_time


def rising_cost(n=1000):
    differences = np.resize([-2.0, -1, 0, 1, 2], n)
    bounds = {"c0": (0.001, 1), "alpha": (0.3, 3), "delay": (0, 0.6)}

    def build(c0, alpha, delay, c1=None):
        cost = c0 if c1 is None else lambda t: c0 + c1 * t
        problem = UncertainDifference(cost, alpha=alpha)
        return problem.ddm(differences, delay=delay, lapse=0.01, lapse_window=6)

    trials = build(0.05, 1, 0.3, 0.1).sample(n, seed=1)
    search = partial(fit, build, trials.rt, trials.choice)
    constant_time, constant = timed(lambda: search(bounds))
    rising_time, rising = timed(lambda: search(bounds | {"c1": (0, 1)}), repeats=1)
    assert rising.log_likelihood > constant.log_likelihood
    return rising_time, constant_time


def snacks():
    start = time.perf_counter()
    findings = analyse(DATA / "krajbich2010_trials.csv", **RATINGS)
    assert len(findings.tables["fits"]) == 3 * 39
    return time.perf_counter() - start, SNACK_SECONDS


def pooled_snacks():
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "trials.csv")
        pd.read_csv(DATA / "krajbich2010_trials.csv").query("subject <= 6").to_csv(file)
        start = time.perf_counter()
        findings = analyse(file, pool=True, **RATINGS)
    assert findings.tables["population"].converged.all()
    return time.perf_counter() - start, POOLED_SECONDS


def rows():
    job = "Likelihood of 4,000 trials, each with its own boundary and drift"
    yield Row(job, "hddm-wfpt", 2, partial(by_trial, 0, 0, 0))
    job = "Likelihood of 4,000 trials with all three of Ratcliff's spreads"
    yield Row(job, "hddm-wfpt", 3, partial(by_trial, 0.7, 0.2, 0.2))
    note = "PyDDM solves 40 trials, each as far as its own time, and its time is scaled up."
    job = "Attentional likelihood of the 3,791 snack trials"
    yield Row(job, "PyDDM", 100, attention, note=note)
    note = "PyDDM solves on its default grid, and is checked only to 10 % of the peak density."
    yield Row("First-passage density with a leak", "PyDDM", 5, leak, note=note)
    yield Limit("A fit with a rising cost", "a constant cost", 1 / 50, rising_cost)
    yield Limit("`choice --data` on the snacks, by subject", f"{SNACK_SECONDS} s", 1, snacks)
    job = "`choice --data --pool` on 6 of the snacks' subjects"
    yield Limit(job, f"{POOLED_SECONDS} s", 1, pooled_snacks)
