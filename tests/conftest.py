import sys
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def no_figures_left_open():
    """Pyplot keeps every figure, and would warn of them in a later test."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def data_file():
    """Finds a public data set by file name, and skips the test if it is absent."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"the public data set {name} is not in ../shared/data")
        return DATA / name

    return find
