"""Sweeps against a plain loop of runs, and saving against pandas."""

import multiprocessing
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, timed

from beliefsim.agents import MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Folder, Simulation, sweep
from beliefsim.simulator.studies.points import replication_seeds

COSTS = [0.25, 0.5, 1.0, 2.0]
TINY = {"n": 10, "until": 10}


def build(seed, cost, n, until, threads=None):
    sim = Simulation(Environment(BrownianMotion()), seed, until=until, threads=threads)
    sim.add(MyopicAgent(cost=cost), n=n)
    return sim


def loop(size, runs):
    seeds = replication_seeds(1, runs // len(COSTS))
    return [build(seed, cost, **size, threads=1).run().summary for cost in COSTS for seed in seeds]


def saved_sweep(size, runs, workers):
    with tempfile.TemporaryDirectory() as out:
        model, replications = partial(build, **size), runs // len(COSTS)
        return sweep(
            model, {"cost": COSTS}, replications=replications, seed=1, workers=workers, out=out
        )


def once(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def against_loop(size, runs, workers, start_method=None):
    saved_sweep(size, len(COSTS), 1)
    multiprocessing.set_start_method(start_method, force=True)
    ours, study = once(saved_sweep, size, runs, workers)
    theirs, summaries = once(loop, size, runs)
    assert study.runs.loss.tolist() == [summary.loss.iloc[0] for summary in summaries]
    return ours, theirs


def middling_runs(start_method=None):
    """200 runs, with as many agents as take 50 ms on this machine."""
    seconds, _ = timed(lambda: build(1, 0.25, 50_000, 100, threads=1).run().summary, repeats=9)
    return against_loop({"n": int(50_000 * 0.05 / seconds), "until": 100}, 200, 2, start_method)


def peak_memory(function, *arguments):
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def memory_against_loop(runs):
    saved_sweep(TINY, len(COSTS), 1)
    return peak_memory(saved_sweep, TINY, runs, 1), peak_memory(loop, TINY, runs)


def writing(rows):
    table = build(1, 0.25, rows, 3).run().agents
    with tempfile.TemporaryDirectory() as out:
        ours, file = timed(lambda: Folder(out).write_table("ours.csv", table), repeats=1)
        theirs, _ = once(lambda: table.to_csv(Path(out, "theirs.csv"), index=False))
        assert np.allclose(pd.read_csv(file).loss, pd.read_csv(Path(out, "theirs.csv")).loss)
    return ours, theirs


def rows():
    peer = "a plain loop"
    for start_method, which in ((None, "two workers"), ("spawn", "two spawned workers")):
        job = f"Sweep of 200 runs of 50 ms, {which}"
        yield Row(job, f"{peer}, one thread", 1.6, partial(middling_runs, start_method))
    for workers, which in ((None, "every core"), (1, "one process")):
        job = f"Sweep of 10,000 tiny runs, saved, {which}"
        yield Row(job, peer, 1 / 1.5, partial(against_loop, TINY, 10_000, workers))
    yield Row(
        "Memory of a sweep of 2,000 tiny runs",
        f"{peer} that keeps summaries",
        1,
        partial(memory_against_loop, 2000),
        unit="MB",
    )
    yield Row("Save a table of 10⁶ agents", "DataFrame.to_csv", 2, partial(writing, 10**6))
