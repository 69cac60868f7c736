import importlib
import math
import os
import pickle
import shutil
import subprocess
import sys
import types
from collections import namedtuple
from pathlib import Path

import cloudpickle
import numba
import numpy as np
import pytest

from beliefsim.simulator.kernels import as_matrix, as_vector, borrowed, kernel, pointer, rehearsals


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def made(expression, default="0", **names):
    """A kernel as a notebook would make it: with no source file, and always the same name."""
    names |= {"kernel": kernel, "__name__": "cell"}
    exec(f"@kernel\ndef f(x, y={default}):\n    return {expression}", names)
    return names["f"]


def was_loaded(function):
    return not function.callee.signatures


def module_with(**attributes):
    module = types.ModuleType("settings")
    vars(module).update(attributes)
    return module


class Column(int):
    def __repr__(self):
        return "a column"


def test_a_kernel_with_no_source_file_is_kept_on_disk():
    first, second = (made("math.sqrt(x)", math=math) for _ in range(2))
    assert (first(4.0), second(9.0)) == (2, 3)
    assert (was_loaded(first), was_loaded(second)) == (False, True)


@pytest.mark.parametrize(
    "version",
    [
        lambda k: made(f"x + {k}"),
        lambda k: made("x + y", default=k),
        lambda k: made("x + K", K=Column(k)),
        lambda k: made("x + K[0]", K=(Column(k),)),
        lambda k: made("x + K[2000]", K=np.where(np.arange(4000) == 2000, k, 0)),
        lambda k: made("x + settings.K", settings=module_with(K=k)),
        lambda k: made("inner(x, 0)", inner=made(f"x + {k}")),
        lambda k: made("m.inner(x, 0)", m=module_with(inner=made(f"x + {k}"))),
        lambda k: made("inner(x)", inner=numba.njit(lambda x: x + k)),
        lambda k: kernel(lambda x: x + k),
    ],
)
def test_a_kernel_that_differs_in_anything_gets_its_own_code(version):
    assert [version(k)(0) for k in (1, 2, 1)] == [1, 2, 1]


def test_the_order_of_a_named_tuples_fields_counts():
    pairs = [namedtuple("Pair", fields)(1, 2) for fields in ("a b", "b a")]
    assert [made("x.a")(pair) for pair in pairs] == [1, 2]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-100], lambda data: data[:900] + b"oops" + data[904:]],
)
def test_a_damaged_entry_is_replaced(folder, damage):
    made("x + 1")(1)
    for entry in folder.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    again, later = made("x + 1"), made("x + 1")
    assert (again(1), later(1)) == (2, 2)
    assert (was_loaded(again), was_loaded(later)) == (False, True)


def test_a_cache_that_cannot_be_made_costs_only_time(folder):
    folder.write_text("a file is in the way")
    assert [made("x + K", K=k)(0) for k in (1, 2)] == [1, 2]


def test_a_full_disk_leaves_nothing_behind(folder, monkeypatch):
    def fill(path, data):
        path.touch()
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    assert made("x + 1")(1) == 2
    assert not list(folder.iterdir())


def test_a_notebooks_kernel_can_go_to_a_worker():
    assert pickle.loads(cloudpickle.dumps(made("inner(x, 0)", inner=made("x + K", K=3))))(1) == 4
    assert pickle.loads(cloudpickle.dumps(made("x + 2").native))(1) == 3


def test_memory_can_be_seen_as_a_vector_or_a_matrix():
    @kernel
    def copy_corner(address):
        as_vector(pointer(address), 6)[0] = as_matrix(pointer(address), 2, 3)[1, 0]

    values = np.arange(6.0)
    copy_corner(values.ctypes.data)
    assert list(values) == [3, 1, 2, 3, 4, 5]


def test_a_borrowed_array_shares_its_memory():
    @kernel
    def mark(array):
        borrowed(array)[1, 0] = 7

    values = np.zeros((2, 2))
    mark(values)
    assert values.tolist() == [[0, 0], [7, 0]]


def test_a_callee_is_compiled_once_for_all_the_numbers_written_in_calls():
    inner = made("x + y")
    assert made("inner(x, 1) + inner(x, 2) + inner(x, x)", inner=inner)(10) == 43
    assert len(inner.callee.signatures) == 1


def test_a_number_written_in_a_call_can_still_choose_a_type():
    assert made("item((x, 'text'), 1)", item=made("x[y]"))(0) == "text"


def test_a_kept_callee_serves_a_new_caller_and_python():
    def inner():
        return made("np.full(2, max(x, y))", np=np)

    assert made("inner(x, 1)[0]", inner=inner())(2) == 2
    again = inner()
    assert made("inner(x, 1).sum()", inner=again)(2) == 4
    assert list(again(3, 1)) == [3, 3]
    assert not again.callee.stats.cache_misses


def test_an_error_that_quotes_a_value_survives_the_disk():
    def outer():
        @kernel
        def refuse(x):
            raise ValueError("too large", x)

        return made("refuse(x)", refuse=refuse)

    for function in outer(), outer():
        with pytest.raises(ValueError, match=r"too large', 7"):
            function(7)


def test_numba_works_as_usual_beside_kernels():
    shared = numba.njit(lambda x: np.arange(x).reshape(2, 2).max())
    assert (made("shared(x)", shared=shared)(4), shared(4), shared(4.0)) == (3, 3, 3)
    with pytest.raises(ValueError, match="size"):
        shared(5)


SCRIPT = """
import io, sys
from beliefsim.simulator.kernels import kernel

class Screen(io.StringIO):
    def isatty(self):
        return sys.argv[1] == "terminal"

sys.stderr = Screen()
assert kernel(lambda x: x + 1)(1) == kernel(lambda x: x * 2)(1)
print(sys.stderr.getvalue().count("is compiling"), "numba.np.arraymath" in sys.modules)
"""


def test_only_a_first_run_starts_the_compiler_and_it_tells_only_a_terminal(folder):
    def launch(where):
        command = [sys.executable, "-c", SCRIPT, where]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()

    assert [launch("terminal"), launch("terminal")] == [["1", "True"], ["0", "False"]]
    shutil.rmtree(folder)
    assert launch("file") == ["0", "True"]


def test_a_rehearsal_leaves_its_kernels_on_disk_and_is_made_once(tmp_path, monkeypatch):
    source = "from beliefsim.simulator.kernels import kernel\nhalf = kernel(lambda x: x / 2)\n"
    (tmp_path / "rehearsed.py").write_text(f"{source}def job():\n    half(1)\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    monkeypatch.setattr(rehearsals, "available_threads", lambda: 2)
    monkeypatch.setattr(rehearsals.multiprocessing, "parent_process", lambda: None)
    started = []
    exits = types.SimpleNamespace(register=lambda _, process: started.append(process))
    monkeypatch.setattr(rehearsals, "atexit", exits)
    module = importlib.import_module("rehearsed")
    for _ in range(2):
        rehearsals.rehearse.cache_clear()  # as in a new process
        rehearsals.rehearse(module.job)
    assert [process.wait() for process in started] == [0]
    assert module.half(3) == 1.5
    assert was_loaded(module.half)
