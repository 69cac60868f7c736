"""`beliefsim figures`: the papers' figures, redrawn from the simulator."""

from pathlib import Path
from typing import Annotated, Any, Unpack

import click

from beliefsim.simulator import Folder

from ..choice_trials import (
    ChoiceColumn,
    DifferenceColumn,
    RtColumn,
    TimeUnit,
    Trials,
    UpperCode,
    read_trials,
)
from ..figures import davies_figures, stopping_figures
from ..framework.options import FOLDER, options_of
from ..framework.pictures import as_file
from ..framework.reading import Reading
from ..framework.scenario import format_option
from ..framework.terminal import plain_messages


def _trials(
    data: Annotated[Path | None, "Trials to draw as dots in Fudenberg et al.'s Figure 1."] = None,
    rt: RtColumn = None,
    choice: ChoiceColumn = None,
    left: Annotated[str | None, "The column of left values.  [default: left_rating]"] = None,
    right: Annotated[str | None, "The column of right values.  [default: right_rating]"] = None,
    difference: DifferenceColumn = None,
    upper: UpperCode = None,
    unit: TimeUnit = None,
    **reading: Unpack[Reading],
) -> Trials | None:
    columns = {"rt": rt, "choice": choice, "left": left, "right": right, "difference": difference}
    options: dict[str, Any] = {"upper": upper, "unit": unit, **columns, **reading}
    if data is None:
        given = [name for name, value in options.items() if value is not None]
        if given:
            raise click.UsageError(f"--{given[0].replace('_', '-')} needs --data.")
        return None
    if difference is None:
        options |= {"left": left or "left_rating", "right": right or "right_rating"}
    return read_trials(data, **options)


@click.command(
    "figures", params=[*options_of(_trials).values(), format_option("The kind of file.", "png")]
)
@click.option(
    "--out",
    type=FOLDER,
    default="figures",
    show_default=True,
    help="The folder for the files.",
)
def command(out: Path, figure_format: str, **reading: Any) -> None:
    """Redraw the papers' figures."""
    with plain_messages():
        figures = {**davies_figures.FIGURES, **stopping_figures.figures(_trials(**reading))}
        folder = Folder(out)
        files = {f"{name}.{figure_format}": draw for name, draw in figures.items()}
        folder.check(files)
        for name, draw in files.items():
            click.echo(folder.write_bytes(name, as_file(draw(), figure_format)))
