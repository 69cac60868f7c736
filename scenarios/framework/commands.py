"""Makes a command of a scenario: runs it once or as a study, prints, and writes its folder."""

import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from beliefsim.simulator import Folder, Simulation, sweep
from beliefsim.simulator.kernels.decorator import digest, file_digest
from beliefsim.simulator.results.results import FILES

from .options import as_typed, options_of, parse_grid
from .report import readable, render
from .scenario import Findings, Outcome, Scenario

if TYPE_CHECKING:
    import pandas as pd

FOLDER = click.Path(file_okay=False, path_type=Path)
#: The name under which `beliefsim run` loads a user's file.
USER_MODULE = "beliefsim_model"

_REPLICATIONS = 10  # when something is varied and no number is given
_WIDTH = 85  # characters of measures in a printed table
_REPORT = "report.html"
_STUDY = ("vary", "replications", "workers")


def _common_options() -> list[click.Option]:
    positive = click.IntRange(min=1)
    return [
        click.Option(["--seed"], type=click.IntRange(min=0), help="Fixes the result."),
        click.Option(["--out"], type=FOLDER, help="A folder for the tables and report.html."),
        click.Option(
            ["--vary"],
            multiple=True,
            metavar="OPTION=V1,V2,...",
            help="Run at each of these values. It may be given for several options.",
        ),
        click.Option(
            ["--replications"],
            type=positive,
            help=f"Run on this many paths, for intervals.  [default: {_REPLICATIONS} with --vary]",
        ),
        click.Option(
            ["--workers"], type=positive, help="Processes for a study.  [default: all cores]"
        ),
    ]


def command_for(scenario: Scenario) -> click.Command:
    """The command that runs a scenario, with an option for each of its arguments."""
    simulated = options_of(scenario.build)
    analysed = options_of(scenario.analyse) if scenario.analyse else {}
    common = _common_options()
    for name in {str(option.name) for option in common} & simulated.keys():
        raise ValueError(f"build cannot have an argument {name!r}, which is every command's own.")
    options = [*(simulated | analysed).values(), *common]

    def run(**values: Any) -> None:
        context, out = click.get_current_context(), values["out"]
        given = [n for n in values if context.get_parameter_source(n) != ParameterSource.DEFAULT]
        analysing = scenario.analyse is not None and values["data"] is not None
        usable = [*analysed, "seed", "out"] if analysing else [*simulated, "seed", "out", *_STUDY]
        for name in set(given) - set(usable):
            way = "does not apply to" if analysing else "needs"
            raise click.UsageError(f"--{name.replace('_', '-')} {way} --data.")
        arguments = {name: values[name] for name in (analysed if analysing else simulated)}
        with plain_errors():
            if out:
                Folder(out).check([_REPORT, *FILES])
            if scenario.analyse and analysing:
                findings = scenario.analyse(**arguments)
            else:
                grid = parse_grid(values["vary"], simulated)
                for name in grid.keys() & set(given):
                    raise ValueError(f"--{name.replace('_', '-')} is both set and varied.")
                outcome = _simulate(scenario, arguments, grid, values)
                values["seed"], findings = outcome.sim.seed, _findings(scenario, outcome)
            again = f"{scenario.command} {as_typed(options, values)}"
            if out:
                _write(out, scenario, findings, again, simulated=not analysing)
        _print(scenario, findings, again)
        if out:
            click.echo(f"The tables and {_REPORT} are in {out}.")

    return click.Command(scenario.command, callback=run, params=[*options], help=scenario.question)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Show warnings and refusals as plain lines. A fault in a user's code keeps its traceback."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: click.echo(f"Note: {message}", err=True)
        try:
            yield
        except (ValueError, TypeError, KeyError, OSError, MemoryError) as error:
            frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
            owners = [frame.f_globals.get("__name__", "") for frame in frames]
            users = [k for k, owner in enumerate(owners) if owner == USER_MODULE]
            if users and not owners[-1].startswith("beliefsim."):
                raise
            lines = [error.args[0] if isinstance(error, KeyError) else error]
            lines += getattr(error, "__notes__", [])
            for k in users[-1:]:
                lines.append(f"See {frames[k].f_code.co_filename}, line {frames[k].f_lineno}.")
            raise click.ClickException("\n".join(map(str, lines))) from error


def _built(build: Callable[..., Simulation], **arguments: Any) -> Simulation:
    sim = build(**arguments)
    if not isinstance(sim, Simulation):
        raise TypeError(f"build must return a Simulation, but returned {sim!r}.")
    return sim


def _simulate(
    scenario: Scenario,
    arguments: dict[str, Any],
    grid: dict[str, list[Any]],
    values: Mapping[str, Any],
) -> Outcome:
    seed, out, replications = values["seed"], values["out"], values["replications"]
    first = arguments | {name: levels[0] for name, levels in grid.items()}
    sim, study = _built(scenario.build, seed=seed, **first), None
    for name, levels in grid.items():  # a bad value should fail now, and not in every run
        for level in levels[1:]:
            _built(scenario.build, seed=seed, **first | {name: level})
    if grid or replications:
        fixed = {name: value for name, value in arguments.items() if name not in grid}
        study = sweep(
            partial(scenario.build, **fixed),
            grid,
            replications=replications or _REPLICATIONS,
            seed=seed,
            workers=values["workers"],
            out=out,
            name=_journal_name(scenario, fixed, grid, seed),
        )
        sim = _built(scenario.build, seed=study.seed, **first)
    outcome = Outcome(sim, sim.run(), first, study)
    if out and study is None:
        outcome.results.save(out)
    return outcome


def _journal_name(
    scenario: Scenario, fixed: dict[str, Any], grid: dict[str, Any], seed: Any
) -> str:
    """The same command goes on with its runs; one with other options or data starts afresh."""
    files = [file_digest(str(value)) for value in fixed.values() if isinstance(value, Path)]
    return digest(scenario.command, fixed, list(grid), seed, files)


def _findings(scenario: Scenario, outcome: Outcome) -> Findings:
    """The scenario's own findings, with the summary and what a study adds."""
    findings, study = scenario.explain(outcome), outcome.study
    answer, figures = list(findings.answer), dict(findings.figures)
    if study is None:
        summary = outcome.results.summary
        answer.append("This run is one observation. For intervals, add --replications 20.")
    else:
        summary, varied = study.summary, list(study.parameters)
        point = ", ".join(f"{name} = {summary[name].iloc[0]}" for name in varied)
        where = f" The sentences are about {point}; the table has every point." if varied else ""
        answer.append(
            f"Numbers are means over {study.replications} replications, with 95 % intervals.{where}"
        )
        shown = [name for name in scenario.headline if f"{name}_low" in summary and name != "n"]
        figures = {
            "Means over the replications, with 95 % intervals.": partial(study.plot, shown or None),
            **{f"From the first run. {caption}": draw for caption, draw in figures.items()},
        }
    tables, printed = {"summary": summary, **findings.tables}, (*findings.printed, "summary")
    return replace(findings, answer=answer, figures=figures, tables=tables, printed=printed)


def _print(scenario: Scenario, findings: Findings, again: str) -> None:
    click.echo("\n".join(findings.answer))
    for name in findings.printed:
        table = findings.tables[name]
        click.echo(f"\n{_as_text(table, scenario.headline if name == 'summary' else ())}")
    click.echo(f"\nTo make this again: {again}")


def _as_text(table: "pd.DataFrame", headline: tuple[str, ...]) -> str:
    text = readable(table)
    if "group" not in text:
        return text.to_string(index=False, max_rows=60)
    keys = list(text.columns[: list(text.columns).index("group") + 1])
    others = [name for name in headline or text.columns[len(keys) :] if name in text]
    blocks: list[list[str]] = [[]]
    width = 0
    for name in others:  # a wide table is printed in several, each with its keys
        size = max(len(name), text[name].str.len().max()) + 1
        if blocks[-1] and width + size > _WIDTH:
            blocks, width = [*blocks, []], 0
        blocks[-1].append(name)
        width += size
    return "\n\n".join(text[keys + part].to_string(index=False, max_rows=60) for part in blocks)


def _write(out: Path, scenario: Scenario, findings: Findings, again: str, simulated: bool) -> None:
    folder = Folder(out)
    page = render(scenario.question, findings, again)
    if not simulated:
        folder.replace_all({})
    for name, table in findings.tables.items():
        if not (simulated and name == "summary"):  # which is saved already
            folder.write_table(f"{name}.csv", table)
    folder.write_bytes(_REPORT, page)
