"""Every public class and function has an example in its docstring, and every example runs."""

import doctest
import importlib
import inspect
import pkgutil

import pytest

PACKAGES = ("simulator", "environments", "agents", "scenarios")
PUBLIC = (
    *PACKAGES,
    "simulator.engine",
    "simulator.estimation",
    "simulator.kernels",
    "agents.beliefs",
    "agents.ddm",
)


def modules():
    for name in PACKAGES:
        package = importlib.import_module(f"beliefsim.{name}")
        yield package.__name__
        yield from (m.name for m in pkgutil.walk_packages(package.__path__, f"{package.__name__}."))


def has_examples(name):
    return ">>>" in inspect.getsource(importlib.import_module(name))


@pytest.mark.parametrize("name", [name for name in modules() if has_examples(name)])
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, tried = doctest.testmod(importlib.import_module(name), optionflags=options)
    assert tried > failed == 0


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_have_examples(name):
    package, lacking = importlib.import_module(f"beliefsim.{name}"), []
    for public in package.__all__:
        thing = getattr(package, public)
        thing = getattr(thing, "py_func", thing)
        is_ours = getattr(thing, "__module__", "").startswith("beliefsim.")
        if is_ours and (inspect.isclass(thing) or inspect.isfunction(thing)):
            # What only kernels can call shares an example, in its module's docstring.
            shared = inspect.getmodule(thing).__doc__ or ""
            if ">>>" not in (thing.__doc__ or "") and f"{public}(" not in shared:
                lacking.append(public)
    assert lacking == []
