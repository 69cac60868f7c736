"""`beliefsim run`: the command line, for the `build` function of a user's own file."""

from pathlib import Path

import click

from ..framework.terminal import plain_messages
from .model_files import load


@click.command(
    "run", context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False}
)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def command(file: Path, options: tuple[str, ...]) -> None:
    """Run FILE's build(seed=None, ...), which returns a Simulation with its horizon.

    Each of build's other arguments is an option, beside those that every scenario has, such as
    --seed, --out and --vary. To list them: beliefsim run FILE --help
    """
    outer = click.get_current_context()
    with plain_messages():
        scenario = load(file).scenario
        own = scenario.as_command()
    # The report must also have the notes that were printed while the file was loaded.
    with own.make_context(scenario.command, list(options)) as context:
        context.meta.update(outer.meta)
        own.invoke(context)
