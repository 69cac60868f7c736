"""`beliefsim figures`: the papers' figures, redrawn from the simulator."""

from pathlib import Path

import click

from beliefsim.simulator import Folder

from . import davies_figures
from .commands import FOLDER, plain_errors
from .report import as_png


@click.command("figures")
@click.option(
    "--out",
    type=FOLDER,
    default="figures",
    show_default=True,
    help="The folder for the PNG files.",
)
def command(out: Path) -> None:
    """Redraw the papers' figures."""
    drawings = {f"{name}.png": draw for name, draw in davies_figures.FIGURES.items()}
    with plain_errors():
        folder = Folder(out)
        folder.check(list(drawings))
        for name, draw in drawings.items():
            folder.write_bytes(name, as_png(draw()))
            click.echo(out / name)
