"""A sweep with `out=` loses nothing, and mixes nothing."""

import json
import logging
import multiprocessing
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import networkx as nx
import psutil
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

from beliefsim.agents import MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Simulation, Study, sweep
from beliefsim.simulator.studies.points import identity

GRID = {"cost": [0.25, 1.0, 4.0]}
calls = []
log = logging.Logger("model")
hooks = log.filters  # through which a test acts during a run, with no change to the model

forks = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")


@pytest.fixture(autouse=True)
def _fresh():
    calls.clear()
    hooks.clear()


def build(seed, cost=1.0):
    calls.append((cost, seed))
    log.debug("building")
    sim = Simulation(Environment(BrownianMotion()), seed, until=5)
    sim.add(MyopicAgent(cost=cost), n=int(os.environ.get("AGENTS", 5)))
    return sim


def run(out, grid=GRID, model=build, **options):
    return sweep(model, grid, **{"replications": 4, "seed": 1, "workers": 1, "out": out} | options)


def journal(out):
    return out / ".beliefsim" / "runs.jsonl"


def stored(out):
    return journal(out).read_text().count('"point"') if journal(out).exists() else 0


def assert_resumes(out, new, checks=3, **options):
    """The call makes the new runs and the spot checks, and gives an unbroken sweep's study."""
    hooks.clear()
    calls.clear()
    study = run(out, **options)
    assert len(calls) == new + checks
    unbroken = run(None, **options | {"seed": study.seed})
    for each in (study, Study.load(out)):
        assert_frame_equal(each.runs, unbroken.runs, check_exact=True)
        assert_frame_equal(each.summary, unbroken.summary, check_exact=True)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_after_ctrl_c_the_same_call_goes_on_with_the_stored_seed(tmp_path):
    hooks.append(lambda _: len(calls) == 6 and signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt, match="same call goes on"):
        run(tmp_path, seed=None)
    with pytest.raises(FileNotFoundError, match="unfinished"):
        Study.load(tmp_path)
    assert_resumes(tmp_path, 12 - 5, seed=None)


@forks
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
@pytest.mark.parametrize("blow", ["SIGKILL", "SIGINT"])
def test_a_killed_sweep_keeps_its_finished_runs_and_leaves_no_worker(tmp_path, blow):
    run(None, replications=1)
    calls.clear()
    hooks.append(lambda _: len(calls) > 3 and time.sleep(600))  # each worker sticks in its fourth
    process = multiprocessing.get_context("fork").Process(target=lambda: run(tmp_path, workers=2))
    process.start()
    try:
        wait_until(lambda: stored(tmp_path) == 6)
        workers = psutil.Process(process.pid).children()
    finally:
        os.kill(process.pid, getattr(signal, blow))
        process.join()

    def is_gone(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(workers) == 2
    wait_until(lambda: all(map(is_gone, workers)))
    assert_resumes(tmp_path, 12 - 6)


def test_after_a_full_disk_the_same_call_goes_on(tmp_path):
    resource = pytest.importorskip("resource")
    run(tmp_path / "whole")
    lines = journal(tmp_path / "whole").read_text().split("\n")
    room = len("\n".join(lines[:5])) + len(lines[5]) // 2  # for four runs and a half
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        with pytest.raises(OSError, match="same call goes on"):
            run(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert_resumes(tmp_path, 12 - 4)
    assert_resumes(tmp_path, 0)


def test_a_wider_grid_and_more_replications_run_only_what_is_new(tmp_path):
    run(tmp_path, {"cost": [4, 1]}, replications=2)
    assert_resumes(tmp_path, 12 - 4, checks=2)
    assert_resumes(tmp_path, 0, checks=1, grid={"cost": [1.0]}, replications=2)
    assert_resumes(tmp_path, 4, checks=0, grid={"cost": [9.0]})
    assert_resumes(tmp_path, 0)


DISTRIBUTIONS = {
    "frozen": lambda s: stats.lognorm(s),
    "new": lambda s: stats.Uniform(a=s, b=3),
    "transformed": lambda s: 2 * stats.exp(stats.Normal(mu=0, sigma=s)),
    "truncated": lambda s: stats.truncate(stats.Normal(), lb=s),
    "mixed": lambda s: stats.Mixture([stats.Uniform(a=s, b=3), stats.Uniform(a=4, b=5)]),
}


@pytest.mark.parametrize("kind", DISTRIBUTIONS)
def test_points_that_are_objects_are_known_again_by_what_they_hold(tmp_path, kind):
    if kind != "frozen" and not hasattr(stats, "Mixture"):
        pytest.skip("needs SciPy 1.15")
    costs = DISTRIBUTIONS[kind]
    used = costs(1)
    run(tmp_path, {"cost": [costs(0.5), used]})
    used.mean(), used.median()
    assert_resumes(tmp_path, 4, checks=1, grid={"cost": [costs(2), used]})
    assert_resumes(tmp_path, 0, checks=2, grid={"cost": [costs(0.5), costs(2)]})


def test_use_does_not_change_what_a_value_is_known_by():
    graph, costs, process = values = nx.path_graph(4), stats.lognorm(1), BrownianMotion()
    before = list(map(identity, values))
    nx.to_scipy_sparse_array(graph), costs.rvs(), process.sample([1, 2])
    assert list(map(identity, values)) == before
    graph.edges[0, 1]["weight"] = 2
    assert identity(graph) != before[0]


@pytest.mark.filterwarnings("error")
def test_rounding_and_missing_values_are_no_change_of_model(tmp_path, monkeypatch):
    def measure(_):
        return {"a": float(os.environ["A"]), "b": float("nan"), "c": float("inf"), "d": None}

    for value in (0.3, 0.1 + 0.2):
        monkeypatch.setenv("A", repr(value))
        assert set(run(tmp_path, measure=measure).runs.a) == {0.3}


def test_failed_runs_are_tried_again(tmp_path):
    hooks.append(lambda _: 1 / (len(calls) % 4))
    with pytest.warns(RuntimeWarning, match="3 of 12"):
        run(tmp_path)
    assert (tmp_path / "failures.csv").exists()
    assert_resumes(tmp_path, 3)
    assert not (tmp_path / "failures.csv").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 2}, "seed=1, but this sweep has 2"),
        ({"until": 3}, "until=None, but this sweep has 3"),
        ({"measure": lambda results: results.timeline}, "measure has changed"),
        ({"model": lambda seed, cost: build(seed, cost * 1.000001)}, "different model"),
        ({"model": lambda seed, cost: build(seed, 2 if cost == 1 else cost)}, "build has changed"),
        ({"model": lambda seed, cost: build(seed, 2), "grid": {"cost": [7]}}, "different model"),
    ],
)
def test_runs_of_another_seed_or_model_are_never_mixed_in(tmp_path, change, message):
    run(tmp_path, replications=2)
    before = journal(tmp_path).read_text(), (tmp_path / "runs.csv").read_text()
    with pytest.raises(ValueError, match=message):
        run(tmp_path, **change)
    assert (journal(tmp_path).read_text(), (tmp_path / "runs.csv").read_text()) == before


def test_a_change_that_no_digest_shows_is_found_by_making_runs_again(tmp_path, monkeypatch):
    run(tmp_path, replications=2)
    monkeypatch.setenv("AGENTS", "6")
    with pytest.raises(ValueError, match="n was 5 and is now 6"):
        run(tmp_path)


def test_a_stored_run_that_now_fails_is_reported(tmp_path):
    run(tmp_path, replications=1)
    hooks.append(lambda _: 1 / 0)
    with pytest.raises(ValueError, match="ZeroDivisionError"):
        run(tmp_path)


def test_a_model_that_never_finished_a_run_may_be_mended(tmp_path):
    with pytest.warns(RuntimeWarning):
        run(tmp_path, model=lambda seed, cost: 1 / 0)
    assert_resumes(tmp_path, 12, checks=0)


def test_a_second_sweep_is_kept_out_while_one_is_at_work(tmp_path, monkeypatch):
    def intrude(_):
        hooks.clear()
        with pytest.raises(ValueError, match="Another sweep is at work"):
            run(tmp_path, model=lambda seed, cost: build(seed, 2 * cost))

    monkeypatch.setattr("beliefsim.simulator.studies.journal._PATIENCE", 0)
    hooks.append(intrude)
    run(tmp_path)
    assert not hooks
    assert_resumes(tmp_path, 0)


def test_a_name_follows_the_contents_of_a_file_in_it(tmp_path):
    data = tmp_path / "data.txt"
    for text, new, checks in [("a", 12, 0), ("b", 12, 0), ("a", 0, 3)]:
        data.write_text(text)
        calls.clear()
        run(tmp_path, name=("news", {"data": data}))
        assert len(calls) == new + checks


def test_named_sweeps_share_a_folder_and_keep_their_own_runs(tmp_path):
    run(tmp_path)
    run(tmp_path, name="other/seed", seed=2)
    assert Study.load(tmp_path).seed == 2
    assert_resumes(tmp_path, 0)


def test_a_users_file_in_the_way_stops_the_sweep_before_it_starts(tmp_path):
    (tmp_path / "runs.csv").write_text("mine")
    with pytest.raises(FileExistsError, match=r"runs\.csv"):
        run(tmp_path)
    assert not calls


@pytest.fixture
def first_format(tmp_path):
    """What version 0.1.0 left of two replications of `build`, at the costs 0.25 and 1."""
    return shutil.copytree(Path(__file__).parents[1] / "saving/saved/journal-1", tmp_path / "old")


def test_a_journal_in_format_1_has_its_runs_made_again_once(first_format):
    old, lines = Study.load(first_format), journal(first_format).read_text()
    assert_resumes(first_format, 12, checks=0, seed=None)
    kept = Study.load(first_format).runs.query("cost < 4 and replication < 2")
    assert kept.loss.tolist() == pytest.approx(old.runs.loss.tolist())
    assert journal(first_format).read_text().startswith(lines)
    assert_resumes(first_format, 0)


def test_a_journal_in_format_1_is_refused_though_only_one_run_differs(first_format):
    rare = Study.load(first_format).runs.seed.iloc[-1]

    def edited(seed, cost):
        return build(seed, 2 if (seed, cost) == (rare, 1) else cost)

    before = journal(first_format).read_bytes(), (first_format / "runs.csv").read_bytes()
    with pytest.raises(ValueError, match="different model"):
        run(first_format, model=edited)
    assert (journal(first_format).read_bytes(), (first_format / "runs.csv").read_bytes()) == before
    assert_resumes(first_format, 12, checks=0)


def test_values_keep_the_identities_that_saved_studies_hold(first_format):
    saved = json.loads((first_format / "study.json").read_text())["points"]
    assert [point["identities"]["cost"] for point in saved] == [identity(0.25), identity(1)]
