"""`report.html`, which is one file that opens offline, and the files beside it."""

import base64
from collections.abc import Mapping, Sequence
from importlib import metadata, resources
from typing import TYPE_CHECKING

from .findings import Findings
from .pictures import as_file
from .tables import MEANS, heading, in_blocks, readable

if TYPE_CHECKING:
    import pandas as pd

REPORT = "report.html"

_ROWS = 60  # of a table; the rest is in its CSV file
_ROOM = 100  # characters across the page
_WRAPPED = 24  # characters, past which a cell's text takes more lines


def report_files(
    question: str,
    findings: Findings,
    headline: Sequence[str],
    notes: list[str],
    command: str,
    settings: Mapping[str, object],
    figure_format: str | None,
) -> dict[str, bytes]:
    """The page, and each figure in `figure_format`. `notes` may grow while they are drawn."""
    import jinja2

    files, pictures = {}, {}
    for number, (caption, draw) in enumerate(findings.figures.items(), 1):
        figure = draw()
        pictures[caption] = base64.b64encode(as_file(figure)).decode()
        if figure_format:
            files[f"figure-{number}.{figure_format}"] = as_file(figure, figure_format)
    unshown = [name for name, title in findings.titles.items() if title is None]
    tables = [
        {
            "name": name,
            "title": findings.titles.get(name) or heading(name),
            "rows": len(table),
            "blocks": _blocks(table[:_ROWS], headline if name in MEANS else (), findings.headings),
        }
        for name, table in findings.tables.items()
        if name not in unshown
    ]
    source = resources.files(__package__).joinpath(REPORT).read_text("utf-8")
    page = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        question=question,
        findings=findings,
        notes=notes,
        pictures=pictures,
        tables=tables,
        unshown=unshown,
        most_rows=_ROWS,
        command=command,
        settings=settings,
        version=metadata.version("beliefsim"),
    )
    return {**files, REPORT: page.encode(errors="backslashreplace")}  # a name need not be Unicode


def _blocks(
    table: "pd.DataFrame", shown: Sequence[str], headings: Mapping[str, str | None]
) -> list[dict[str, object]]:
    """The parts of a table that fit across the page. A cell is a value and its interval."""
    table = (table.reset_index() if table.index.name else table).rename(columns=str)
    names = {name: heading(name, headings) for name in table}
    for name, words in names.items():
        if words and words.endswith("%"):
            ends = [end for end in (name, f"{name}_low", f"{name}_high") if end in table]
            table[ends] = 100 * table[ends]
    text = readable(table)
    text = text[[name for name in text if names[name]]]
    if text.empty:
        return []
    numeric = {name for name in text if table[name].dtype.kind in "iuf"}
    cells = text.apply(lambda c: c.map(_split if c.name in numeric else lambda cell: (cell, "")))
    widths = {}
    for name in text:
        longest = max(max(len(value), len(interval) * 4 // 5) for value, interval in cells[name])
        widths[name] = 3 + min(max(longest, *map(len, str(names[name]).split())), _WRAPPED)
    return [
        {
            "headings": [names[name] for name in block],
            "numeric": [name in numeric for name in block],
            "rows": cells[block.columns].to_numpy().tolist(),
        }
        for block in in_blocks(text, shown, widths, _ROOM)
    ]


def _split(cell: str) -> tuple[str, str]:
    value, _, interval = cell.partition(" [")
    return value, interval.removesuffix("]").replace(", ", " to ")
