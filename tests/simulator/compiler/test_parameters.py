"""A class that is defined again with other numbers is not compiled again."""

import gc
import math
import subprocess
import sys
import types
import uuid
import weakref

import pytest
from numba.core import event

from beliefsim.agents import Learner
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Agent, Simulation, sweep
from beliefsim.simulator.compiler import Call, Reading, Reporting, Slot
from beliefsim.simulator.compiler.stages import compile_call

RATE, TURNS = 0.5, 2
settings = types.ModuleType("settings")


def level_after(kind, steps=3):
    sim = Simulation(None, seed=1)
    group = sim.add(kind(), n=20, name="group")
    sim.run(steps)
    return group["level"].tolist()


def compilations(job):
    with event.install_recorder("numba:compile") as recorder:
        result = job()
    return len(recorder.buffer), result


def every_way(x, k, flag, is_compiled=True):
    bands = (x, (k, flag))
    settings.FEE = x / 7

    def helper(y, scale=x, *, shift=k):
        return y * scale + shift + x

    class Everywhere(Agent):
        compiled = is_compiled
        level: float = 1.0
        count: int = 0
        TAX = x / 3

        def step(self, extra=k):
            self.count += k + bands[1][0] + extra
            for _ in range(k):
                self.level += self.random() ** x + self.random() ** k
            if flag:
                self.level -= bands[0] + RATE * settings.FEE
            self.level += helper(self.TAX) + Everywhere.TAX + self.count % 5 + math.pi

    return Everywhere


@pytest.mark.parametrize("values", [(2.0, 3, False), (0.5, 0, True), (-1.25, 2, True)])
def test_other_numbers_compile_nothing_and_agree_with_plain_python(values, monkeypatch):
    level_after(every_way(1.5, 1, True))
    monkeypatch.setitem(globals(), "RATE", values[0] + 1)
    count, levels = compilations(lambda: level_after(every_way(*values)))
    assert count == 0
    assert levels == pytest.approx(level_after(every_way(*values, is_compiled=False)), rel=1e-13)


def test_a_sweep_over_an_enclosed_value_compiles_once():
    def build(seed, amount):
        class Fixed(Learner):
            compiled = True

            def choose_precision(self):
                return amount

        sim = Simulation(Environment(BrownianMotion()), seed, until=3)
        sim.add(Fixed(cost=1), n=2)
        return sim

    def precisions(amounts):
        study = sweep(build, {"amount": amounts}, replications=1, seed=1, workers=1)
        return study.runs.precision.tolist()

    precisions([0.25])
    assert compilations(lambda: precisions([0.5, 1.0, 4.0])) == (0, [0.5, 1.0, 4.0])


def test_groups_of_one_code_keep_their_own_numbers():
    def growing(rate):
        class Growing(Agent):
            compiled = True
            level: float = 1.0

            def step(self):
                self.level *= rate

        return Growing

    sim = Simulation(None)
    groups = [sim.add(growing(float(rate))(), name=str(rate)) for rate in range(300)]
    gc.collect()
    sim.run(2)
    assert [group["level"].item() for group in groups] == [rate**2 for rate in range(300)]


def test_numbers_that_decide_a_type_are_compiled_in():
    def picking(index):
        class Picking(Agent):
            compiled = True
            level: int = 3

            def step(self):
                self.level = (self.level, 0.5, -self.level)[index] ** index

        return Picking

    assert level_after(picking(0), steps=1)[0] == 1
    count, levels = compilations(lambda: level_after(picking(2), steps=1))
    assert (count > 0, levels[0]) == (True, 9)


def test_a_small_global_count_is_compiled_in_so_that_it_unrolls():
    class Looping:
        def step(self):
            for _ in range(TURNS):
                self.level += self.level**TURNS * RATE

    reading = Reading(Looping, "step", {"level": Slot(0, writable=True)})
    assert [parameter.value for parameter in reading.parameters] == [RATE]


def test_an_error_can_quote_a_parameter():
    def limited(limit):
        class Limited(Agent):
            compiled = True
            level: float = 0.0

            def step(self):
                raise ValueError("over", limit)

        return Limited

    for limit in 1.5, 2.5:
        with pytest.raises(ValueError, match=f"over.*{limit}"):
            level_after(limited(limit))


def test_a_copy_of_the_code_goes_when_nothing_holds_it():
    class Taxed:
        def step(self):
            self.level *= RATE

    reading = Reading(Taxed, "step", {"level": Slot(8, writable=True)})
    address = compile_call(reading, Call(), Reporting(0, 0, 8))
    engine = weakref.ref(address.holds[0])
    del address
    gc.collect()
    assert engine() is None


SCRIPT = """
import sys
import numpy as np
from beliefsim.simulator.compiler import Call, Reading, Reporting, Slot
from beliefsim.simulator.compiler.stages import compile_call
from beliefsim.simulator.engine.loops import UNCOUNTED, run_lanes

RATE = float(sys.argv[1])

class Saver:
    def step(self):
        while self.level < 100:
            self.level = self.level {} RATE

reading = Reading(Saver, "step", dict(level=Slot(1, writable=True)))
stage = compile_call(reading, Call(), Reporting(0, 0, 1))
compiled = "beliefsim.simulator.compiler.looping" in sys.modules
cells, work, stages = np.ones(2), np.zeros(2), np.array([stage], float)
run_lanes(0, cells.ctypes.data, work.ctypes.data, 1, stages.ctypes.data, 1, UNCOUNTED, 0)
print(cells[1], compiled)
"""


def test_a_later_launch_compiles_a_users_method_only_if_it_was_edited(tmp_path):
    script = tmp_path / f"{uuid.uuid4()}.py"  # which no earlier run of the tests has compiled

    def launch(sign, rate):
        script.write_text(SCRIPT.format(sign))
        command = [sys.executable, script, rate]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()

    assert launch("*", "2") == ["128.0", "True"]
    assert launch("*", "3") == ["243.0", "False"]
    assert launch("+", "3") == ["100.0", "True"]
