"""Wherever its runs are made, a sweep gives the same study."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import pytest
from pandas.testing import assert_frame_equal

from beliefsim.agents import Learner, MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Simulation, Study, sweep
from beliefsim.simulator.kernels import available_threads
from beliefsim.simulator.pool import pool

GRID = {"cost": [0.25, 1.0, 4.0]}

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded")


def build(seed, cost):
    class Steady(Learner):
        def choose_precision(self):
            return 1 / self.cost

    sim = Simulation(Environment(BrownianMotion()), seed, until=5)
    sim.add(MyopicAgent(cost=cost), n=5)
    sim.add(Steady(cost=cost), n=2)
    return sim


def dying_once(seed, cost, mark):
    if cost == 1 and seed == 1 and not mark.exists():
        mark.touch()
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    return build(seed, cost)


def run(model=build, **options):
    return sweep(model, GRID, replications=4, seed=1, **options)


@pytest.fixture(scope="module")
def expected():
    return run(workers=1).runs


@pytest.mark.parametrize("workers", [None, 3])
def test_workers_give_the_study_of_one_process(expected, workers):
    study = run(lambda seed, cost: build(seed, cost), workers=workers)
    assert_frame_equal(study.runs, expected, check_exact=True)


def test_workers_share_the_cores_between_them():
    def surroundings(_):
        from threadpoolctl import threadpool_info

        most = max(available_threads(), *(each["num_threads"] for each in threadpool_info()))
        return {"process": os.getpid(), "threads": most}

    cores = available_threads()
    runs = run(workers=2, measure=surroundings).runs
    assert len(set(runs.process) - {os.getpid()}) == 2
    assert set(runs.threads) == {max(1, cores // 2)}
    assert available_threads() == cores


def test_a_short_sweep_does_not_wait_for_workers_that_would_have_to_be_spawned(
    expected, monkeypatch
):
    monkeypatch.setattr("multiprocessing.get_start_method", lambda allow_none: "spawn")
    monkeypatch.setattr("beliefsim.simulator.pool.pool.available_threads", lambda: 2)
    monkeypatch.setattr("beliefsim.simulator.pool.pool._WORTH_SPAWNING", 600)
    assert set(run(measure=lambda _: os.getpid()).runs.value) == {os.getpid()}


def test_a_dead_workers_run_is_made_by_another(expected, tmp_path):
    study = run(partial(dying_once, mark=tmp_path / "died"), workers=2)
    assert (tmp_path / "died").exists()
    assert_frame_equal(study.runs, expected, check_exact=True)


def test_a_run_that_always_kills_its_worker_fails_alone():
    def deadly(seed, cost):
        return os._exit(3) if (cost, seed) == (1, 1) else build(seed, cost)

    with pytest.warns(RuntimeWarning, match="1 of 12 runs failed.*exit code 3"):
        study = run(deadly, workers=2)
    assert study.failures[["cost", "replication"]].to_numpy().tolist() == [[1, 0]]


SCRIPT = """
import multiprocessing
import helper
from beliefsim.agents import Learner, MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Simulation, sweep

multiprocessing.set_start_method("spawn")
helper.SCALE = 1

class Capped(MyopicAgent):
    compiled = True

    def choose_precision(self):
        return min(super().choose_precision(), 1.0)

class Steady(Learner):
    compiled = True

    def choose_precision(self):
        return 1 / self.cost

def build(seed, cost):
    sim = Simulation(Environment(BrownianMotion()), seed, until=5)
    sim.add(Steady(cost=helper.scaled(cost)), n=2)
    assert sim.add(Capped(cost=cost)).compiled
    return sim

print("once")
options = dict(replications=4, seed=1, workers=2, out="out", measure=lambda r: r.summary.loss)
sweep(build, {"cost": [0.25, 1.0, 4.0]}, **options)
"""


def test_a_script_with_its_own_class_needs_no_main_guard_under_spawn(expected, tmp_path):
    """Its workers also keep its subclass compiled, and see what it has set in another module."""
    (tmp_path / "model.py").write_text(SCRIPT)
    (tmp_path / "helper.py").write_text("SCALE = 2\ndef scaled(x):\n    return SCALE * x\n")
    done = subprocess.run(
        [sys.executable, "model.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("once\n", "")
    steady = expected.query("group == 'Steady'").loss
    runs = Study.load(tmp_path / "out").runs.query("group == 'Steady'")
    assert runs.loss.tolist() == pytest.approx(steady.tolist())


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_any_executor_gives_the_same_study_and_stays_open(expected, kind, monkeypatch):
    monkeypatch.setattr(pool, "_IN_FLIGHT", 2)  # so that quick runs go in batches
    with kind(2) as executor:
        study = run(lambda seed, cost: build(seed, cost), executor=executor)
        assert executor.submit(abs, -1).result() == 1
    assert_frame_equal(study.runs, expected, check_exact=True)


def test_a_batch_that_proves_slow_hands_back_the_rest(expected, monkeypatch):
    def uneven(seed, cost):
        time.sleep(0.25 * (cost == 4 and seed == 1))
        return build(seed, cost)

    monkeypatch.setattr(pool, "_IN_FLIGHT", 1)
    with ThreadPoolExecutor(1) as executor:
        assert_frame_equal(run(uneven, executor=executor).runs, expected, check_exact=True)


def test_after_an_executor_breaks_the_same_call_goes_on(expected, tmp_path):
    model = partial(dying_once, mark=tmp_path / "died")
    with ProcessPoolExecutor(1) as executor, pytest.raises(RuntimeError, match="same call goes on"):
        run(model, executor=executor, out=tmp_path)
    assert_frame_equal(run(model, workers=1, out=tmp_path).runs, expected, check_exact=True)


def test_what_cannot_be_sent_to_a_worker_is_named():
    lock = threading.Lock()
    with ProcessPoolExecutor(1) as executor, pytest.raises(TypeError, match=r"lock.*workers=1"):
        run(lambda seed, cost: lock, executor=executor)


def test_a_dask_cluster_gives_the_same_study_though_a_worker_is_killed(expected, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        study = run(partial(dying_once, mark=tmp_path / "died"), executor=client, out=tmp_path)
    assert (tmp_path / "died").exists()
    assert_frame_equal(study.runs, expected, check_exact=True)
