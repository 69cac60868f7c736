"""What a scenario is made of, and the command that runs it, prints and writes its folder."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from .answers import completed
from .effects import as_option
from .findings import Findings, Outcome
from .options import FOLDER, as_typed, check_given, options_of, parse_grid
from .pictures import FORMATS
from .report import REPORT, report_files
from .running import (
    MOST_PATHS,
    REPLICATIONS,
    Measure,
    Paths,
    Request,
    by_size,
    run_plain,
    run_study,
)
from .terminal import escape_unprintable, plain_messages, print_findings

if TYPE_CHECKING:
    from beliefsim.simulator import Simulation

_SIMULATING = ("answer_paths", "vary", "replications", "workers")


@dataclass(frozen=True)
class Scenario:
    """A question, and the means to answer it from the command line.

    Each keyword argument of `build` and `analyse` is an option. Its type comes from its annotation
    or its default, and its help from `Annotated[float, "text"]`.

    Attributes:
        command: What a user types to run it, before the options.
        build: Returns a `Simulation` with its horizon, given a `seed`.
        explain: Says what an `Outcome` shows.
        headline: The columns of the summary to print and to show.
        analyse: If given, it is called in place of a simulation whenever there is `data`.
        leading: The measures to draw against a varied option. The first is also put in words.
        measure: Gives more columns for the summary of each path, with a row for each group, from
            its `Results` and `build`'s arguments.
        paths: Says how many paths a plain run's answer rests on, given the first.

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
    leading: tuple[str, ...] = ()
    measure: Measure | None = None
    paths: Callable[[Outcome], Paths] = by_size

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
        out, figure_format = values["out"], values["figure_format"]
        if figure_format and not out:
            raise click.UsageError("--figure-format needs --out, the folder for the figures.")
        with plain_messages() as notes:
            arguments = _arguments(analyse or self.build, values, analysing=analyse is not None)
            request = self._request(arguments, values)
            if out:
                Folder(out).check_save("study" if request.is_study else "results")
                drawn = Folder(out).path.glob(f"figure-[0-9].{figure_format}")
                Folder(out).check([REPORT, *(file.name for file in drawn)])
            if analyse:
                findings = analyse(**arguments)
            else:
                findings, values["seed"] = self._simulated(request)
            options = click.get_current_context().command.params
            again = f"{self.command} {as_typed(options, values)}"
            if out:
                settings = _settings(request)
                files = report_files(
                    self.question, findings, self.headline, notes, again, settings, figure_format
                )
                _write(out, findings, files, simulated=analyse is None)
        print_findings(findings, (self.leading if request.grid else ()) or self.headline)
        click.echo(f"\nTo make this again: {again}")
        if out:
            click.echo(f"The tables{', figures' * bool(figure_format)} and {REPORT} are in {out}.")

    def _simulated(self, request: Request) -> tuple[Findings, int]:
        """What the runs show, and their seed."""
        check_given(self.build, request.fixed | request.grid)
        if request.is_study:
            outcome, paths = run_study(self.build, self.measure, request), None
        else:
            outcome, paths = run_plain(self.build, self.measure, self.paths, request)
        return completed(self.explain(outcome), outcome, self.leading, paths), outcome.sim.seed

    def _request(self, arguments: dict[str, Any], values: dict[str, Any]) -> Request:
        grid = parse_grid(values["vary"], options_of(self.build))
        for name in grid:
            if _is_given(name):
                raise ValueError(f"--{name.replace('_', '-')} is both set and varied.")
        fixed = {name: value for name, value in arguments.items() if name not in grid}
        common = {name: values[name] for name in ("seed", "out", *_SIMULATING) if name != "vary"}
        request = Request(self.command, fixed, grid, **common)
        if request.is_study and request.answer_paths:
            raise click.UsageError("A study's paths are set by --replications, not --answer-paths.")
        return request


def common_options() -> list[click.Option]:
    """The options that every scenario has."""
    positive = click.IntRange(min=1)
    return [
        click.Option(["--seed"], type=click.IntRange(min=0), help="Fixes the result."),
        click.Option(["--out"], type=FOLDER, help="A folder for the tables and report.html."),
        format_option("Also save each figure in that folder, as such a file."),
        click.Option(
            ["--answer-paths"],
            type=positive,
            help="How many paths the answer rests on. Only the first is saved.  "
            f"[default: {MOST_PATHS}, or fewer for a large run]",
        ),
        click.Option(
            ["--vary"],
            multiple=True,
            metavar="OPTION=V1,V2,...",
            help="Run at each of these values. It may be given for several options.",
        ),
        click.Option(
            ["--replications"],
            type=positive,
            help=f"Run and save a study of this many paths.  [default: {REPLICATIONS} with --vary]",
        ),
        click.Option(
            ["--workers"], type=positive, help="Processes for the paths.  [default: all cores]"
        ),
    ]


def format_option(text: str, default: str | None = None) -> click.Option:
    """`--figure-format`, with this help."""
    kinds = click.Choice(list(FORMATS), case_sensitive=False)
    return click.Option(
        ["--figure-format"], type=kinds, default=default, help=text, show_default=True
    )


def _settings(request: Request) -> dict[str, object]:
    """Each option that has a value, or several."""
    varied = {name: ", ".join(map(str, values)) for name, values in request.grid.items()}
    settings = request.fixed | varied
    return {as_option(name): value for name, value in settings.items() if value is not None}


def _is_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT


def _arguments(
    function: Callable[..., object], values: dict[str, Any], analysing: bool
) -> dict[str, Any]:
    """The values that `function` takes. An option given for the scenario's other use is refused."""
    arguments = {name: values[name] for name in options_of(function)}
    usable = [*arguments, "seed", "out", "figure_format", *(() if analysing else _SIMULATING)]
    for name in values:
        if name not in usable and _is_given(name):
            way = "does not apply to" if analysing else "needs"
            raise click.UsageError(f"--{name.replace('_', '-')} {way} --data.")
    return arguments


def _write(out: Path, findings: Findings, files: dict[str, bytes], simulated: bool) -> None:
    from beliefsim.simulator import Folder

    tables = {f"{name}.csv": table for name, table in findings.tables.items()}
    if simulated:
        tables.pop("summary.csv", None)  # which is saved already
    Folder(out).write_report({**tables, **files}, alone=not simulated)
