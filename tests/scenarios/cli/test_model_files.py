import pytest
from click.testing import CliRunner

from beliefsim.scenarios.cli import main
from beliefsim.scenarios.cli.explore import starting_point
from beliefsim.scenarios.explorer.frames import Selection, frame_of
from beliefsim.scenarios.explorer.session import Session


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--n", "1", "--rho", "0,9"], "with a point for decimals"),
        (["--n", "1", "--until", "-3"], "until must be finite and not negative"),
    ],
)
def test_a_mistake_in_an_option_of_ones_own_file_is_named(tmp_path, words, message):
    (tmp_path / "model.py").write_text(
        "from beliefsim.simulator import Simulation\n"
        "def build(seed, n, rho=0.5): return Simulation(None, seed, until=1)"
    )
    result = CliRunner().invoke(main, ["run", str(tmp_path / "model.py"), *words])
    assert isinstance(result.exception, SystemExit) and message in result.output


def test_a_default_may_be_a_class_or_an_array(tmp_path):
    (tmp_path / "model.py").write_text(
        """
import numpy as np
from beliefsim.simulator import Agent, Simulation

def build(seed=None, kind=Agent, sizes=np.array([2, 3])):
    sim = Simulation(None, seed, until=1)
    sim.add(kind(), n=sizes.sum())
    return sim"""
    )
    result = CliRunner().invoke(main, ["run", str(tmp_path / "model.py"), "--seed", "1"])
    assert "5 agents" in result.output and result.output.endswith("model.py --seed 1\n")
    session = Session(*starting_point(str(tmp_path / "model.py"), (), 1))
    session.work(1)
    assert "build(seed=1)" in frame_of(session, Selection()).picture.script
