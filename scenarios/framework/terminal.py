"""What a command shows: notes, refusals without a traceback, and tables."""

import io
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import click

from .findings import Findings
from .tables import MEANS, heading, in_blocks, readable

#: The name under which `beliefsim run` loads a user's file.
USER_MODULE = "beliefsim_model"

_WIDTH = 100  # characters across a printed table


def escape_unprintable() -> None:
    """Print a character that the output's encoding lacks as an escape, such as \\u03b2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@contextmanager
def plain_messages() -> Iterator[list[str]]:
    """Show warnings and refusals as plain lines. A fault in a user's code keeps its traceback.

    Gives the notes that the command has printed so far, each once, for its report.
    """
    from beliefsim.environments import DataWarning

    notes: list[str] = click.get_current_context().meta.setdefault("beliefsim.notes", [])

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in notes:
            notes.append(str(message))
            click.echo(f"Note: {message}", err=True)

    with warnings.catch_warnings():
        # A report must say what was left out even where Python is told to keep quiet.
        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = show
        try:
            yield notes
        except (ValueError, TypeError, KeyError, OSError, MemoryError) as error:
            frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
            users = [frame for frame in frames if frame.f_globals.get("__name__") == USER_MODULE]
            if users and not frames[-1].f_globals.get("__name__", "").startswith("beliefsim."):
                raise
            lines = [error.args[0] if isinstance(error, KeyError) else error]
            lines += getattr(error, "__notes__", [])
            if users:
                lines.append(f"See {users[-1].f_code.co_filename}, line {users[-1].f_lineno}.")
            raise click.ClickException("\n".join(map(str, lines))) from error


def print_findings(findings: Findings, headline: tuple[str, ...]) -> None:
    """Print the answer, its tables and the method; of the means, only the `headline` columns."""
    click.echo("\n".join(findings.answer))
    for name in findings.printed:
        text = readable(findings.tables[name])
        text = text[[column for column in text if heading(str(column), findings.headings)]]
        widths = {column: 1 + max(map(len, [str(column), *text[column]])) for column in text}
        for block in in_blocks(text, headline if name in MEANS else (), widths, _WIDTH):
            click.echo(f"\n{block.to_string(index=False, max_rows=60)}")
    if findings.method:
        click.echo(f"\nHow this was measured: {' '.join(findings.method)}")
