"""Sweeps against a plain loop of runs, and saving against pandas."""

import math
import multiprocessing
import tempfile
import time
import tracemalloc
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from harness import Limit, Row, timed

from beliefsim.agents import Learner, MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Folder, Simulation, sweep
from beliefsim.simulator.studies.points import replication_seeds

COSTS = [0.25, 0.5, 1.0, 2.0]
TINY = {"n": 10, "until": 10}


def build(seed, cost, n, until, threads=None):
    sim = Simulation(Environment(BrownianMotion()), seed, until=until, threads=threads)
    sim.add(MyopicAgent(cost=cost), n=n)
    return sim


@cache
def columns():
    return build(1, 1, **TINY).run().summary.columns


def loop(size, runs):
    seeds = replication_seeds(1, runs // len(COSTS))
    summaries = (build(seed, c, **size, threads=1).run().summary for c in COSTS for seed in seeds)
    return pd.DataFrame([summary.to_numpy()[0] for summary in summaries], columns=columns())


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
    theirs, table = once(loop, size, runs)
    assert study.runs.loss.tolist() == table.loss.tolist()
    return ours, theirs


def middling_runs(start_method=None):
    """200 runs, with as many agents as take 50 ms on this machine."""
    seconds, _ = timed(lambda: build(1, 0.25, 50_000, 100, threads=1).run().summary, repeats=9)
    return against_loop({"n": int(50_000 * 0.05 / seconds), "until": 100}, 200, 2, start_method)


def enclosing(seed, cost):
    class Enclosing(Learner):
        compiled = True

        def choose_precision(self):
            return max(1 / math.sqrt(cost) - 1 / self.variance, 0.0)

    sim = Simulation(Environment(BrownianMotion()), seed, until=100)
    sim.add(Enclosing(cost=cost), n=1000, name="readers")
    return sim


def enclosed_values(count):
    """Each sweep has values that no earlier one had."""

    def sweep_of(model):
        costs = np.random.default_rng().uniform(0.1, 2, count)
        runs = sweep(model, {"cost": costs}, replications=1, seed=1, workers=1).runs
        np.testing.assert_allclose(runs.variance, np.sqrt(costs), rtol=0.02)

    built_in = partial(build, n=1000, until=100)
    return tuple(timed(partial(sweep_of, model))[0] for model in (enclosing, built_in))


def peak_memory(function, *arguments):
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def memory_against_loop(runs):
    saved_sweep(TINY, len(COSTS), 1)
    return peak_memory(saved_sweep, TINY, runs, 1), peak_memory(loop, TINY, runs)


def with_pandas(table, path):
    table.to_csv(path, index=False)


def with_pyarrow(table, path):
    pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), path)


def writing(rows, write):
    table = build(1, 0.25, rows, 3).run().agents
    with tempfile.TemporaryDirectory() as out:
        ours, file = timed(lambda: Folder(out).write_table("ours.csv", table), repeats=1)
        theirs, _ = once(write, table, Path(out, "theirs.csv"))
        assert np.allclose(pd.read_csv(file).loss, pd.read_csv(Path(out, "theirs.csv")).loss)
    return ours, theirs


def rows():
    peer, note = "a plain loop", "The sweep also saves each run as it ends; the loop saves nothing."
    for start_method, which in ((None, "two workers"), ("spawn", "two spawned workers")):
        job = f"Sweep of 200 runs of 50 ms, {which}"
        yield Row(job, f"{peer}, one thread", 1.6, partial(middling_runs, start_method), note=note)
    for workers, which in ((None, "every core"), (1, "one process")):
        job = f"Sweep of 10,000 tiny runs, saved, {which}"
        yield Row(job, peer, 1 / 1.5, partial(against_loop, TINY, 10_000, workers), note=note)
    job = "Sweep of 200 values that a compiled class closes over"
    yield Limit(job, "a built-in class", 1 / 3, partial(enclosed_values, 200))
    yield Row(
        "Memory of a sweep of 2,000 tiny runs",
        f"{peer} that keeps a row for each",
        1,
        partial(memory_against_loop, 2000),
        unit="MB",
    )
    job = "Save a table of 10⁶ agents"
    yield Row(job, "DataFrame.to_csv", 2, partial(writing, 10**6, with_pandas))
    note = "Ours is built on it, and also guards text against spreadsheets."
    yield Row(job, "pyarrow.csv.write_csv", 1, partial(writing, 10**6, with_pyarrow), note=note)
