"""The explorer in a real browser: from the move of a slider until its whole effect is painted."""

import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import Limit

LIMIT = 0.5  # seconds
LAUNCH = [sys.executable, "-c", "from beliefsim.scenarios.cli import main; main()"]

# Its class is defined anew, over the slider's value, at every move.
OWN_MODEL = """
from beliefsim.agents import MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Mean, Simulation

def build(seed=None, cost=0.25, n=100_000):
    class Herder(MyopicAgent):
        compiled = True
        crowd: float = 0.0

        def action_loss(self, state):
            return ((1 - cost) * self.mean + cost * self.crowd - state) ** 2

    sim = Simulation(Environment(BrownianMotion()), seed, until=100)
    sim.add(Herder(cost=cost, crowd=Mean("mean")), n=n)
    return sim
"""

MOVE = """async () => {
    const page = Bokeh.documents[0], text = name => page.get_model_by_name(name).text
    const slider = [...page.all_models].find(model => model.css_classes?.includes("slider-cost"))
    const painted = () => new Promise(requestAnimationFrame)
    const before = text("again"), start = performance.now()
    slider.value += 1
    while (text("again") == before || !/agents\\s*</.test(text("status"))) await painted()
    await painted()
    await painted()
    if (text("messages").includes("problem")) throw Error(text("messages"))
    return (performance.now() - start) / 1000
}"""


def slider(*words):
    """The median of seven moves of the slider `cost`."""
    from playwright.sync_api import expect, sync_playwright

    if not shutil.which("chromium"):
        raise FileNotFoundError("Chromium is not installed")
    command = [*LAUNCH, "explore", *words, "--seed", "1", "--no-browser"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(server.stdout.readline().split()[-1])
            expect(page.locator(".status p")).to_have_text(re.compile(r"agents\s*$"), timeout=1e5)
            return statistics.median(page.evaluate(MOVE) for _ in range(7)), LIMIT
        finally:
            server.terminate()


def own_model():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.py").write_text(OWN_MODEL)
        return slider(str(Path(folder, "model.py")))


def rows():
    limit = f"{LIMIT} s"
    for name in ("news", "choice", "drug-testing", "advice", "forecasts"):
        yield Limit(f"A slider of `{name}`", limit, 1, partial(slider, name))
    large = partial(slider, "news", "--readers", "100000")
    yield Limit("A slider of `news`, with 10⁵ readers", limit, 1, large)
    yield Limit("A slider of a user's file, with 10⁵ linked agents", limit, 1, own_model)
