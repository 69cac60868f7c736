import importlib
import subprocess
import sys

import pytest


@pytest.mark.parametrize("package", ["simulator", "environments", "agents"])
def test_every_public_name_is_found_and_listed(package):
    module = importlib.import_module(f"beliefsim.{package}")
    assert set(module.__all__) <= set(dir(module))
    assert [name for name in module.__all__ if not hasattr(module, name)] == []
    with pytest.raises(AttributeError, match="no attribute 'Missing'"):
        _ = module.Missing


def test_a_package_loads_its_rarer_parts_only_when_they_are_used():
    script = """
import sys
from beliefsim import agents
def loaded():
    return [f"beliefsim.{part}" in sys.modules for part in ("agents.ddm", "simulator.estimation")]
print(loaded(), agents.ddm.DDM.__name__, loaded())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == "[False, False] DDM [True, True]"
