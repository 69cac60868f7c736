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

from ..framework.findings import Findings, Outcome
from ..framework.options import named_parameters
from ..framework.scenario import Scenario
from ..framework.terminal import USER_MODULE, plain_messages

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
    outer = click.get_current_context()
    sys.path.insert(0, str(file.resolve().parent))  # as for a script
    with plain_messages():
        names = runpy.run_path(str(file), run_name=USER_MODULE)
        build = names.get("build")
        if not callable(build):
            raise ValueError(f"{file} has no function build(seed=None, ...).")
        question = (names["__doc__"] or file.name).strip().splitlines()[0]
        scenario = Scenario(name, question, _with_horizon(build), names.get("explain", explain))
        own = scenario.as_command()
    # The report must also have the notes that were printed while the file was loaded.
    with own.make_context(name, list(options)) as context:
        context.meta.update(outer.meta)
        own.invoke(context)


def _with_horizon(build: Callable[..., Simulation]) -> Callable[..., Simulation]:
    """`build` with an argument `until`, unless it has its own."""
    named = named_parameters(build)
    if any(parameter.name == "until" for parameter in named):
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
    wrapped.__signature__ = inspect.Signature([*named, until])  # type: ignore[attr-defined]
    return wrapped


def explain(outcome: Outcome) -> Findings:
    """What can be said of any simulation: how its groups compare with the first."""
    results, summary = outcome.results, outcome.results.summary
    groups = list(summary.index)
    answer = [
        f"{summary.n.sum():,} agents in {len(groups)} group{'s' * (len(groups) != 1)} had "
        f"{summary.wakeups.sum():,} wake-ups by time {results.time:g}."
    ]
    measure = next((name for name in (*_LEADING, *summary.columns[2:]) if name in summary), None)
    if measure is not None and summary[measure].notna().any():
        first, *others = summary[measure].dropna().index
        answer.append(f"The {measure} of {first} is {outcome.mean(measure, first):.4g}.")
        answer += [
            f"Against it, that of {group} is {outcome.difference(measure, group, first)}."
            for group in others[:7]
        ]
    return Findings(answer, {"The timeline.": results.plot} if len(results.timeline) else {})
