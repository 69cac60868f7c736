"""What a command shows: notes, refusals without a traceback, and tables."""

import io
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from .findings import Findings
from .report import readable

if TYPE_CHECKING:
    import pandas as pd

#: The name under which `beliefsim run` loads a user's file.
USER_MODULE = "beliefsim_model"

_WIDTH = 85  # characters of measures in a printed table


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
    """Print the answer and its tables; of the summary, only the `headline` columns."""
    click.echo("\n".join(findings.answer))
    for name in findings.printed:
        table = findings.tables[name]
        click.echo(f"\n{_as_text(table, headline if name == 'summary' else ())}")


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
