import os
import signal
import subprocess
import sys
import threading

import pytest
from pandas.testing import assert_frame_equal

from beliefsim.agents import MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Agent, Every, Poisson, Simulation


class PlainMyopic(MyopicAgent):
    compiled = False


def interrupted(sim):
    sim.run(1)  # compiles
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        sim.run(1e6)


@pytest.mark.parametrize("kind", [MyopicAgent, PlainMyopic])
@pytest.mark.parametrize("schedule", [Every(1), Poisson(1)])
def test_ctrl_c_leaves_results_and_the_run_can_go_on(kind, schedule):
    def build():
        sim = Simulation(Environment(BrownianMotion()), seed=1)
        sim.add(kind(cost=0.25), n=3000, schedule=schedule)
        return sim

    sim = build()
    interrupted(sim)
    assert sim.results.summary.wakeups.item() == sim.results.timeline.wakeups.sum() > 0
    until = sim.now + 2
    assert_frame_equal(sim.run(until).timeline, build().run(until).timeline, check_exact=True)


def test_ctrl_c_breaks_off_a_wakeup_that_never_ends():
    class Stuck(Agent):
        def step(self):
            while self.now == 2:
                pass

    sim = Simulation(None)
    sim.add(Stuck())
    interrupted(sim)
    assert sim.results.summary.wakeups.item() == 2


SLOW = """
import time
from beliefsim.simulator import Every, Simulation
sim = Simulation(None)
sim.on(Every(1), lambda: time.sleep(0.1))
sim.run(20)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_long_run_shows_a_bar_only_on_a_terminal():
    import termios

    reader, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    piped = subprocess.Popen([sys.executable, "-c", SLOW], stderr=subprocess.PIPE)
    subprocess.run([sys.executable, "-c", SLOW], stderr=terminal, check=True)
    os.set_blocking(reader, False)
    assert b" of 20 " in os.read(reader, 4096)
    assert piped.communicate()[1] == b""


ENDLESS = """
import os, signal, threading
from beliefsim.simulator import Agent, Simulation

class Stuck(Agent):
    compiled = True
    turns: float = 0.0

    def step(self):
        while self.now == 2:
            self.turns += 1

sim = Simulation(None)
sim.add(Stuck(), n=50_000)
sim.run(1)
for delay in (0.3, 0.6):
    threading.Timer(delay, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    sim.run(5)
except KeyboardInterrupt:
    print(sim.results.summary.wakeups.item())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="os.kill cannot send Ctrl-C there")
def test_a_second_ctrl_c_ends_an_endless_loop_in_machine_code():
    done = subprocess.run([sys.executable, "-c", ENDLESS], capture_output=True, timeout=120)
    assert done.stdout == b"100000\n"
