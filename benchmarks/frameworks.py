"""The job of `populations` against agent frameworks, and start-up time and memory.

The frameworks' requirements conflict, so `uv` makes an environment for each. Both sides have as
many agents and steps; figures are per wake-up. Memory is read as Linux reports it.
"""

import json
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

from harness import Limit, Row, timed
from populations import Plain, agree, ours, per_wakeup

HERE = Path(__file__).parent
NEEDS = {
    "Mesa": ["mesa", "networkx"],
    "AgentPy": ["agentpy"],
    "mesa-frames": ["mesa-frames"],
    "Starsim": ["starsim", "numba>=0.68"],
}

SCRIPT = """
import sys
import numpy as np
from beliefsim.agents import MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Simulation

n, steps = map(int, sys.argv[1:])
sim = Simulation(Environment(BrownianMotion()), seed=1)
sim.add(MyopicAgent(cost=np.random.default_rng(1).lognormal(np.log(0.25), 0.5, n)), n=n)
summary = sim.run(steps).summary
with open("/proc/self/status") as status:  # getrusage would count the parent's memory too
    peak = next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))
figures = summary[["variance", "precision", "squared_error", "loss"]].iloc[0].tolist()
print([*figures, peak])
"""


def launch(*words):
    printed = subprocess.run(list(map(str, words)), cwd=HERE, check=True, stdout=subprocess.PIPE)
    return json.loads(printed.stdout.splitlines()[-1])


@cache
def python_for(peer):
    folder = HERE.parent / f".venv-{peer.lower()}"
    if not folder.exists():
        subprocess.run(["uv", "venv", "--quiet", "--python", "3.12", folder], check=True)
    install = ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", folder]
    subprocess.run([*install, *NEEDS[peer]], check=True)
    return folder / "bin" / "python"


def theirs(peer, *words):
    return launch(python_for(peer), "-m", "peers", peer.lower().replace("-", "_"), *words)


def race(peer, n, steps, **options):
    mine, answer = per_wakeup(partial(ours, **options), n, steps)
    seconds, expected = theirs(peer, n, steps)
    agree(answer, expected, n, steps)
    return mine, seconds / n / steps * 1e9


def launch_to_summary():
    mine, answer = timed(lambda: launch(sys.executable, "-c", SCRIPT, 1000, 100), budget=6)
    other, expected = timed(lambda: theirs("Mesa", 1000, 100, "once"), budget=6)
    agree(answer[:-1], expected, 1000, 100)
    return mine, other


def peak(n, steps):
    return launch(sys.executable, "-c", SCRIPT, n, steps)[-1]


def rows():
    # Those that step agents one by one are given less to do, and so are we.
    for peer, target in ("Mesa", 300), ("AgentPy", 10):
        yield Row("10⁴ learners, 200 steps", peer, target, partial(race, peer, 10**4, 200), "ns")
        yield Row("10⁵ learners, 30 steps", peer, target, partial(race, peer, 10**5, 30), "ns")
    for peer, note in ("mesa-frames", ""), ("Starsim", "Starsim works in single precision."):
        yield Row(
            "10⁴ learners, 1,000 steps", peer, 10, partial(race, peer, 10**4, 1000), "ns", note
        )
        yield Row("10⁶ learners, 50 steps", peer, 10, partial(race, peer, 10**6, 50), "ns", note)
    plain = partial(race, "Mesa", 10**4, 100, kind=Plain)
    yield Row("10⁴ of a user's plain class", "Mesa", 2, plain, "ns")
    note = "Each script imports pandas, but only ours makes a table with it."
    job = "A script of 1,000 learners, launch to summary"
    yield Row(job, "Mesa", 1.2, launch_to_summary, note=note)

    def each():
        return (peak(10**6, 100) - peak(1, 100)) / 10**6, 250

    def longer():
        return peak(10**5, 10**4) / 1e6, peak(10**5, 10**3) / 1e6

    yield Limit("Memory for each of 10⁶ learners", "the limit", 1, each, "bytes")
    yield Limit("Memory, 10⁷ learners", "the limit", 1, lambda: (peak(10**7, 20) / 1e9, 2), "GB")
    yield Limit("Memory, 10⁴ steps", "10³ steps", 0.95, longer, "MB")
