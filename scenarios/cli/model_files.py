"""A user's Python file, as a scenario."""

import inspect
import runpy
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from beliefsim.simulator import Simulation
from beliefsim.simulator.checks import NON_NEGATIVE

from ..framework.answers import explain
from ..framework.options import named_parameters
from ..framework.scenario import Scenario
from ..framework.terminal import USER_MODULE


class ModelFile(NamedTuple):
    scenario: Scenario
    #: Whether its `build` has been given an argument `until`, for want of its own.
    has_added_horizon: bool


def load(file: Path) -> ModelFile:
    """Run the file, and take its `build`, its `explain`, and its docstring as the question."""
    sys.path.insert(0, str(file.resolve().parent))  # as for a script
    names = runpy.run_path(str(file), run_name=USER_MODULE)
    build = names.get("build")
    if not callable(build):
        raise ValueError(f"{file} has no function build(seed=None, ...).")
    lacks_horizon = all(parameter.name != "until" for parameter in named_parameters(build))
    scenario = Scenario(
        f"beliefsim run {shlex.quote(str(file))}",
        (names["__doc__"] or file.name).strip().splitlines()[0],
        _with_horizon(build) if lacks_horizon else build,
        names.get("explain", explain),
    )
    return ModelFile(scenario, lacks_horizon)


def _with_horizon(build: Callable[..., Simulation]) -> Callable[..., Simulation]:
    def wrapped(until: float | None = None, **arguments: Any) -> Simulation:
        sim = build(**arguments)
        if until is not None and isinstance(sim, Simulation):
            sim.until = NON_NEGATIVE.number("until", until)
        return sim

    hint = Annotated[float, "The horizon, in place of the simulation's own."]
    until = inspect.Parameter(
        "until", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint
    )
    wrapped.__signature__ = inspect.Signature([*named_parameters(build), until])  # type: ignore[attr-defined]
    return wrapped
