"""`report.html`: one file that opens offline."""

import base64
import io
import math
from importlib import metadata, resources
from numbers import Integral, Real
from typing import TYPE_CHECKING

from .findings import Findings

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_ROWS = 200  # of a table; the rest is in its CSV file


def render(question: str, findings: Findings, notes: list[str], command: str) -> bytes:
    """The page, with the figures drawn and embedded. `notes` may grow while they are drawn."""
    import jinja2

    source = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    page = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        question=question,
        answer=findings.answer,
        notes=notes,
        figures={caption: as_png(draw()) for caption, draw in findings.figures.items()},
        tables={name: (len(t), readable(t.head(_ROWS))) for name, t in findings.tables.items()},
        command=command,
        version=metadata.version("beliefsim"),
        base64=lambda data: base64.b64encode(data).decode(),
    )
    return page.encode(errors="backslashreplace")  # a file's name need not be Unicode


def as_png(figure: "Figure") -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=160)
    return buffer.getvalue()


def readable(table: "pd.DataFrame") -> "pd.DataFrame":
    """The table as text, with a named index as a column and each interval beside its mean."""
    table = table.reset_index() if table.index.name else table
    text = table.astype(object).map(_cell)
    for name in table.columns:
        low, high = f"{name}_low", f"{name}_high"
        if low in text and high in text:
            wide = (table[high] - table[low]) > 1e-9 * table[name].abs()
            text[name] += (" [" + text[low] + ", " + text[high] + "]").where(wide, "")
            text = text.drop(columns=[low, high])
    return text


def _cell(value: object) -> str:
    import pandas as pd

    if isinstance(value, bool) or not isinstance(value, Real):
        return "" if value is None or value is pd.NA or value is pd.NaT else str(value)
    if math.isnan(value):
        return ""
    number = float(value)
    whole = isinstance(value, Integral) or 1000 <= abs(number) < 1e12
    return f"{number:{',' if abs(number) >= 10_000 else ''}.0f}" if whole else f"{number:.4g}"
