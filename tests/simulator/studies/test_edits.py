"""Stored runs are reused only while the model's code, globals and files are as they were.

Each edit here changes no run that a spot check makes, so only the digests can find it.
"""

import linecache
import sys
import textwrap
import types

import pytest

from beliefsim.simulator import Study, sweep

SCRIPT = """
import dataclasses, functools, json, logging, pathlib, sqlite3, threading, types
import numpy as np, pandas as pd
from beliefsim.agents import MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Simulation

{code}

def build(seed, cost):
    sim = Simulation(Environment(BrownianMotion()), seed, until=2)
    sim.add(MyopicAgent(cost=cost), n=2)
    return sim

def measure(results):
    return {{"large": bool(results.summary.loss.iloc[0] > {limit})}}
"""
HELPER = "RATES = {'a': VALUE}\ndef limit():\n    return RATES['a']\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a script as a new process would, with a number in place of VALUE in it and its files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(code, limit, value, **options):
        for name, text in {"helper.py": HELPER, "limit.txt": "VALUE"}.items():
            (tmp_path / name).write_text(text.replace("VALUE", str(value)))
        sys.modules.pop("helper", None)
        linecache.clearcache()
        script = types.ModuleType("script")
        monkeypatch.setitem(sys.modules, "script", script)
        source = SCRIPT.format(code=textwrap.dedent(code), limit=limit)
        exec(source.replace("VALUE", str(value)), vars(script))
        options = {"replications": 2, "seed": 1, "workers": 1, "out": "out"} | options
        for _ in range(2):  # the second time as in a notebook
            study = sweep(script.build, {"cost": [1, 2]}, measure=script.measure, **options)
        return study

    yield run
    sys.modules.pop("helper", None)


EDITS = {
    "threshold": ("", "VALUE", "measure has"),
    "dict": ("LIMITS = {'a': VALUE}", "LIMITS['a']", r"LIMITS\['a'\], which measure uses, has"),
    "list": ("LIMITS = [1, VALUE]", "max(LIMITS)", "LIMITS"),
    "array": ("A = np.ones(10_000); A[5000] = VALUE", "A.max()", "A,"),
    "mask": ("A = np.ma.array([1e9, 1e9], mask=[0, VALUE % 2])", "A.max()", "A,"),
    "objects in a dict": ("D = {0.5: np.array(['a', VALUE], object)}", "D[0.5][1]", "D,"),
    "defaultdict": ("import collections as c; D = c.defaultdict(lambda: VALUE)", "D['a']", "D,"),
    "table": ("T = pd.DataFrame({'a': ['x'], 'b': [VALUE]})", "T.b[0]", "T,"),
    "query": ("L = VALUE; T = pd.DataFrame({'b': [1e9]})", "T.query('b > @L').b[0]", "L,"),
    "eval": ("L = VALUE", "eval('L')", "L,"),
    "module": ("import helper", "helper.limit()", "RATES"),
    "module's data": ("import helper", "helper.RATES['a']", "helper.RATES"),
    "whole module": ("import helper", "getattr(helper, 'limit')()", "RATES"),
    "late import": ("def f():\n import helper\n return helper.limit()", "f()", "RATES"),
    "late from": ("def f():\n from helper import limit\n return limit()", "f()", "RATES"),
    "closure": ("f = (lambda box: lambda: box[0])([VALUE])", "f()", "box"),
    "default": ("def f(x=[VALUE]): return x[0]", "f()", "f,"),
    "partial": ("f = functools.partial(max, [VALUE])", "f()", "f,"),
    "function in a dict": ("L = [VALUE]; F = {1.5: lambda: L[0]}", "F[1.5]()", "L,"),
    "cached function": ("f = functools.cache(lambda: VALUE)", "f()", "f,"),
    "vectorized": ("f = np.vectorize(lambda x: x + VALUE)", "f(1)", "f,"),
    "class's list": ("class C: limits = [VALUE]", "C().limits[0]", "C,"),
    "class body": ("L = VALUE\ndef f():\n class C: x = L\n return C.x", "f()", "L,"),
    "method": ("class C(dict):\n def f(self): return VALUE\nc = C()", "c.f()", "c,"),
    "slots": ("C = dataclasses.make_dataclass('C', 'x', slots=True); c = C(VALUE)", "c.x", "c,"),
    "settings": ("args = types.SimpleNamespace(limit=VALUE)", "args.limit", "args.limit"),
    "file": ("", "float(pathlib.Path('limit.txt').read_text())", "the file limit.txt"),
    "file by NumPy": ("", "np.loadtxt('limit.txt')", "limit.txt"),
    "file by pandas": ("", "pd.read_csv('limit.txt', header=None)[0][0]", "limit.txt"),
    "file read early": (
        "f = functools.cache(lambda: np.loadtxt('limit.txt')); f()",
        "f()",
        "limit.txt",
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_refused_by_name_and_the_runs_are_kept(run, tmp_path, edit):
    code, limit, named = EDITS[edit]
    first = run(code, limit, 1000)
    assert first.failures.empty
    journal = (tmp_path / "out/.beliefsim/runs.jsonl").read_bytes()
    with pytest.raises(ValueError, match=f"different model: .*{named}.* changed"):
        run(code, limit, 1001, replications=3)
    assert (tmp_path / "out/.beliefsim/runs.jsonl").read_bytes() == journal
    assert Study.load("out").runs.equals(first.runs)
    assert len(run(code, limit, 1000, replications=3).runs) == 6


@pytest.mark.parametrize("edit", ["module", "file", "file read early"])
def test_an_edit_is_found_when_workers_made_the_runs(run, edit):
    code, limit, named = EDITS[edit]
    run(code, limit, 1000, workers=2)
    with pytest.raises(ValueError, match=named):
        run(code, limit, 1001, workers=2)


HARMLESS = {
    "comment": ("def f():\n 'VALUE'\n return 9  # VALUE", "f()"),
    "local's name": ("def f():\n xVALUE = 9\n return xVALUE", "f()"),
    "unused": ("import helper; UNUSED = VALUE", "9"),
    "other entry": ("C = {'limit': 9, 'replications': VALUE}", "C['limit']"),
    "other option": ("args = types.SimpleNamespace(limit=9, replications=VALUE)", "args.limit"),
    "log": ("seen = [VALUE]", "(seen.append(1) or 9)"),
    "counter": ("n = 0\ndef f():\n global n\n n += 1\n return 9", "f()"),
    "cache": ("known = {}", "known.setdefault('limit', 9)"),
    "logger and lock": (
        "log = logging.getLogger('aVALUE'); lock = threading.Lock()",
        "(log.debug(lock) or 9)",
    ),
    "scratch file": (
        "p = pathlib.Path('scratch')",
        "(p.write_text(str(results.seed)) and len(p.read_text()) + 9)",
    ),
    "agent class": (
        """
        class Mine(MyopicAgent):
            tax: float = 0.5
            def choose_precision(self):
                return super().choose_precision()
        world, template = Environment(BrownianMotion()), Mine(cost=1)
        def f():
            sim = Simulation(world, 1)
            sim.add(template)
            return sim.run(2).time
        if VALUE % 2:
            f()
        """,
        "f()",
    ),
}


@pytest.mark.parametrize("edit", HARMLESS)
def test_what_the_model_does_not_read_or_changes_itself_is_no_edit(run, edit):
    first = run(*HARMLESS[edit], 1000)
    wider = run(*HARMLESS[edit], 1001, replications=3)
    assert len(wider.runs) == 6
    assert wider.runs.query("replication < 2").reset_index(drop=True).equals(first.runs)


def test_a_file_that_changes_during_a_sweep_stops_it(run):
    code = """
    def f():
        limit = np.loadtxt('limit.txt')
        os.link('other.txt', 'new.txt'), os.unlink('limit.txt'), os.link('new.txt', 'limit.txt')
        os.unlink('new.txt')
        return limit
    import os
    pathlib.Path('other.txt').write_text('2000')
    """
    with pytest.raises(ValueError, match=r"limit\.txt has just changed"):
        run(code, "f()", 1000)


COSTS = {"usual": 1.0, "rare": 2.0}


def test_a_function_in_the_grid_counts_with_what_it_reads(run, tmp_path, monkeypatch):
    run("", "9", 0)
    build = sys.modules["script"].build
    options = {"replications": 1, "workers": 1, "out": tmp_path / "rules"}

    def model(seed, rule):
        return build(seed, rule("usual"))

    sweep(model, {"rule": [lambda kind: COSTS[kind]]}, **options)
    monkeypatch.setitem(COSTS, "rare", 3.0)
    with pytest.raises(ValueError, match="COSTS, which a value of rule uses, has changed"):
        sweep(model, {"rule": [lambda kind: COSTS[kind]]}, **options)
