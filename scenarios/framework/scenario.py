"""What a scenario is made of, and the command that runs it, prints and writes its folder."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from .findings import Findings, Outcome
from .options import as_typed, common_options, options_of, parse_grid
from .report import render
from .running import Request, simulate, with_summary
from .terminal import escape_unprintable, plain_messages, print_findings

if TYPE_CHECKING:
    from beliefsim.simulator import Simulation

_REPORT = "report.html"
_STUDY = ("vary", "replications", "workers")


@dataclass(frozen=True)
class Scenario:
    """A question, and the means to answer it from the command line.

    Each keyword argument of `build` and `analyse` is an option. Its type comes from its annotation
    or its default, and its help from `Annotated[float, "text"]`.

    Attributes:
        command: What a user types to run it, before the options.
        build: Returns a `Simulation` with its horizon, given a `seed`.
        explain: Says what an `Outcome` shows.
        headline: The columns of the summary to print.
        analyse: If given, it is called in place of a simulation whenever there is `data`.

    >>> from beliefsim.scenarios.news import build, explain
    >>> command = Scenario("mine", "Who reads the news?", build, explain).as_command()
    >>> [option.opts[0] for option in command.params[:2]]
    ['--readers', '--half-life']
    """

    command: str
    question: str
    build: Callable[..., Simulation]
    explain: Callable[[Outcome], Findings]
    headline: tuple[str, ...] = ()
    analyse: Callable[..., Findings] | None = None

    def main(self) -> None:
        """Run it as a script."""
        escape_unprintable()
        self.as_command()()

    def as_command(self) -> click.Command:
        """The command that runs it, with an option for each of its arguments."""
        own = options_of(self.build) | (options_of(self.analyse) if self.analyse else {})
        common = common_options()
        for option in common:
            if option.name in own:
                raise ValueError(
                    f"build cannot have an argument {option.name!r}, which is every command's own."
                )
        options = [*own.values(), *common]
        return click.Command(
            self.command, callback=self._run, params=[*options], help=self.question
        )

    def _run(self, /, **values: Any) -> None:
        from beliefsim.simulator import Folder

        analyse = self.analyse if values.get("data") is not None else None
        out = values["out"]
        with plain_messages() as notes:
            arguments = _arguments(analyse or self.build, values, analysing=analyse is not None)
            if out:
                is_study = values["vary"] or values["replications"]
                Folder(out).check_save("study" if is_study else "results")
                Folder(out).check([_REPORT])
            if analyse:
                findings = analyse(**arguments)
            else:
                outcome = simulate(self.build, self._request(arguments, values))
                values["seed"] = outcome.sim.seed
                findings = with_summary(self.explain(outcome), outcome, self.headline)
            options = click.get_current_context().command.params
            again = f"{self.command} {as_typed(options, values)}"
            if out:
                page = render(self.question, findings, notes, again)
                _write(out, findings, page, simulated=analyse is None)
        print_findings(findings, self.headline)
        click.echo(f"\nTo make this again: {again}")
        if out:
            click.echo(f"The tables and {_REPORT} are in {out}.")

    def _request(self, arguments: dict[str, Any], values: dict[str, Any]) -> Request:
        grid = parse_grid(values["vary"], options_of(self.build))
        for name in grid:
            if _is_given(name):
                raise ValueError(f"--{name.replace('_', '-')} is both set and varied.")
        fixed = {name: value for name, value in arguments.items() if name not in grid}
        common = {name: values[name] for name in ("seed", "replications", "workers", "out")}
        return Request(self.command, fixed, grid, **common)


def _is_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT


def _arguments(
    function: Callable[..., object], values: dict[str, Any], analysing: bool
) -> dict[str, Any]:
    """The values that `function` takes. An option given for the scenario's other use is refused."""
    arguments = {name: values[name] for name in options_of(function)}
    usable = [*arguments, "seed", "out", *(() if analysing else _STUDY)]
    for name in values:
        if name not in usable and _is_given(name):
            way = "does not apply to" if analysing else "needs"
            raise click.UsageError(f"--{name.replace('_', '-')} {way} --data.")
    return arguments


def _write(out: Path, findings: Findings, page: bytes, simulated: bool) -> None:
    from beliefsim.simulator import Folder

    tables = {f"{name}.csv": table for name, table in findings.tables.items()}
    if simulated:
        del tables["summary.csv"]  # which is saved already
    Folder(out).write_report({**tables, _REPORT: page}, alone=not simulated)
