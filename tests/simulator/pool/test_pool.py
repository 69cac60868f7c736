"""A pool gives a function's results wherever they are worked out, and leaves nothing behind."""

import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import psutil
import pytest

from beliefsim.simulator.pool import Pool, workers

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded")


@pytest.fixture(params=["here", "workers", "threads", "processes"])
def where(request):
    if request.param in ("here", "workers"):
        yield {"workers": 1 if request.param == "here" else 2}
    else:
        kind = ThreadPoolExecutor if request.param == "threads" else ProcessPoolExecutor
        with kind(2) as executor:
            yield {"executor": executor}


def test_results_come_in_the_order_of_the_items(where):
    def slow_first(k):
        time.sleep(0.05 * (k == 0))
        return k * k

    with Pool(slow_first, **where) as pool:
        assert pool.map(range(50)) == [k * k for k in range(50)]
        assert pool.map([]) == []


def test_an_error_reaches_the_caller_and_the_pool_can_go_on(where):
    with Pool(lambda x: 1 / x, **where) as pool:
        with pytest.raises(ZeroDivisionError):
            pool.map([1, 0, 2])
        assert pool.map([2, 4]) == [0.5, 0.25]


def test_an_error_that_cannot_be_pickled_keeps_its_message_and_its_place():
    def fail(_):
        raise ValueError("No such subject", threading.Lock())

    with Pool(fail, workers=2) as pool, pytest.raises(RuntimeError, match="No such") as raised:
        pool.map([1, 2])
    assert "in fail" in str(raised.value.__cause__)


def test_workers_last_from_call_to_call_and_end_with_the_block():
    with Pool(lambda _: os.getpid(), workers=2) as pool:
        first = set(pool.map(range(4)))
        assert len(first - {os.getpid()}) == 2
        assert set(pool.map(range(4)) + pool.map([0])) <= first
    assert not any(map(psutil.pid_exists, first))


def test_an_item_that_kills_its_workers_is_an_error():
    with Pool(os._exit, workers=2) as pool, pytest.raises(RuntimeError, match="exit code 7"):
        pool.map([7])


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_ctrl_c_ends_busy_workers_at_once():
    def interrupt_and_hang(parent):
        if parent:
            os.kill(parent, signal.SIGINT)
        time.sleep(600)

    pool, before = Pool(interrupt_and_hang, workers=2), set(multiprocessing.active_children())
    with pytest.raises(KeyboardInterrupt):
        pool.map([None, os.getpid()])
    assert set(multiprocessing.active_children()) <= before


def test_a_bar_counts_the_items(capsys):
    Pool(abs, workers=1).map(range(3), unit="fit", progress=True)
    assert "0/3" in capsys.readouterr().err


def test_a_bar_leaves_the_start_method_to_be_chosen():
    script = """
import multiprocessing
from beliefsim.simulator.pool import Pool
Pool(abs, workers=1).map([1], progress=True)
multiprocessing.set_start_method("spawn")
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("default", "chosen", "forked"),
    [
        ("forkserver", "forkserver", True),
        ("forkserver", "spawn", False),
        ("fork", "forkserver", False),
    ],
)
def test_the_default_start_method_is_not_taken_for_a_choice(monkeypatch, default, chosen, forked):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(multiprocessing, "get_all_start_methods", lambda: [default, "spawn"])
    monkeypatch.setattr(multiprocessing, "get_start_method", lambda allow_none: chosen)
    assert workers.forks() == forked


def test_a_module_that_cannot_be_sent_is_imported_by_the_worker(tmp_path, monkeypatch):
    (tmp_path / "locked.py").write_text("import threading\nLOCK = threading.Lock()\nSIZE = 3\n")
    monkeypatch.syspath_prepend(tmp_path)
    locked = importlib.import_module("locked")
    monkeypatch.setitem(sys.modules, "locked", sys.modules.pop("locked"))  # and removed afterwards
    with ProcessPoolExecutor(1) as executor:
        assert Pool(lambda x: locked.SIZE * x, executor=executor).map([2]) == [6]
