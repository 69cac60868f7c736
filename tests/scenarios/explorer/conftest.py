import pytest

MODEL = '''"""Do <b>bold</b> readers learn?"""

from pathlib import Path
from typing import Annotated, Literal

from beliefsim.agents import MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.scenarios import Slider
from beliefsim.simulator import At, Every, Poisson, Simulation

HOSTILE = "<img src=x onerror=window.hacked=1> $$x^2$$"


def build(
    seed=None,
    cost: Annotated[float, "Of <i>precision</i>.", Slider(0.01, 1, log=True)] = 0.25,
    n=50,
    pace: Literal["daily", "random"] = "daily",
    fails_at: float | None = None,
    label: str = "others",
    notes: Path | None = None,
):
    sim = Simulation(Environment(BrownianMotion(sigma=1, sigma0=1)), seed, until=40)
    sim.add(MyopicAgent(cost=cost), n=n, name=HOSTILE)
    schedule = Poisson(1) if pace == "random" else Every(1)
    sim.add(MyopicAgent(cost=0.04), n=n, name=label, schedule=schedule)
    if fails_at is not None:
        sim.on(At([fails_at]), lambda: 1 / 0)
    return sim
'''


@pytest.fixture
def model_file(tmp_path):
    file = tmp_path / "my model.py"
    file.write_text(MODEL)
    return file
