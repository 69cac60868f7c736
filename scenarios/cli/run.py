"""`beliefsim run`: the command line, for the `build` function of a user's own file."""

import inspect
import runpy
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import click

from beliefsim.simulator import Simulation

from ..framework.commands import USER_MODULE, command_for, plain_errors
from ..framework.scenario import Findings, Outcome, Scenario

_LEADING = ("loss", "payoff")


@click.command(
    "run", context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False}
)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def command(file: Path, options: tuple[str, ...]) -> None:
    """Run FILE's build(seed=None, ...), which returns a Simulation with its horizon.

    Each of build's other arguments is an option, and so are --seed, --out, --vary, --replications
    and --workers. To list them: beliefsim run FILE --help
    """
    name = f"beliefsim run {shlex.quote(str(file))}"
    sys.path.insert(0, str(file.resolve().parent))  # as for a script
    with plain_errors():
        names = runpy.run_path(str(file), run_name=USER_MODULE)
        build = names.get("build")
        if not callable(build):
            raise ValueError(f"{file} has no function build(seed=None, ...).")
        question = (names["__doc__"] or file.name).strip().splitlines()[0]
        scenario = Scenario(name, question, _with_horizon(build), names.get("explain", explain))
        own = command_for(scenario)
    own.main(list(options), prog_name=name)


def _with_horizon(build: Callable[..., Simulation]) -> Callable[..., Simulation]:
    """`build` with an argument `until`, unless it has its own."""
    signature = inspect.signature(build, eval_str=True)
    if "until" in signature.parameters:
        return build

    def wrapped(until: float | None = None, **arguments: Any) -> Simulation:
        sim = build(**arguments)
        if until is not None and isinstance(sim, Simulation):
            sim.until = until
        return sim

    hint = Annotated[float, "The horizon, in place of the simulation's own."]
    until = inspect.Parameter(
        "until", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint
    )
    named = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    wrapped.__signature__ = signature.replace(parameters=[*named, until])  # type: ignore[attr-defined]
    return wrapped


def explain(outcome: Outcome) -> Findings:
    """What can be said of any simulation: how its groups compare with the first."""
    results, summary = outcome.results, outcome.results.summary
    groups = list(summary.index)
    answer = [
        f"{summary.n.sum():,} agents in {len(groups)} group{'s' * (len(groups) != 1)} had "
        f"{summary.wakeups.sum():,} wake-ups by time {results.time:g}."
    ]
    for measure in [name for name in (*_LEADING, *summary.columns[2:]) if name in summary][:1]:
        measured = list(summary[measure].dropna().index)
        answer += [f"The {measure} of {g} is {outcome.mean(measure, g):.4g}." for g in measured[:1]]
        answer += [
            f"Against it, that of {group} is {outcome.difference(measure, group, measured[0])}."
            for group in measured[1:8]
        ]
    return Findings(answer, {"The timeline.": results.plot} if len(results.timeline) else {})
