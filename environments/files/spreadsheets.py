"""The cells of a spreadsheet."""

import unicodedata
from itertools import chain
from pathlib import Path

import numpy as np

from beliefsim.simulator.checks import choices

from .cells import Cells

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_sheet(path: Path, sheet: str | None) -> Cells:
    """The rows that are not empty, of the sheet named or else the largest."""
    import pyarrow as pa
    from python_calamine import CalamineError, CalamineWorkbook

    can_merge = path.suffix.lower() != ".ods"
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            if sheet is not None:
                names = [name for name in names if name.strip().lower() == sheet.strip().lower()]
            if not names:
                raise ValueError(
                    f"{path.name} has no sheet {sheet!r}. {choices(sheet, book.sheet_names)}"
                )
            sheets = [book.get_sheet_by_name(name, load_merged_cells=can_merge) for name in names]
            # A cover sheet often comes before the data.
            sheets.sort(key=lambda sheet: -sheet.height * sheet.width)
            values = sheets[0].to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(
            f"{path.name} can't be opened as a spreadsheet ({error}). Save it again as xlsx or CSV."
        ) from None
    # A name merged down several rows, such as a subject's, belongs to each of them.
    for (top, left), (bottom, _) in sheets[0].merged_cell_ranges if can_merge else ():
        for row in values[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = values[top][left]
    used = [sheet.name for sheet in sheets if sheet.height]
    height, width = len(values), max(map(len, values), default=0)
    flat = [*chain.from_iterable(values), ""]
    return Cells(
        texts=pa.array(map(_as_text, flat), pa.string()),
        starts=np.arange(height) * width,
        strides=np.ones(height, int),
        widths=np.full(height, width),
        lines=np.arange(1, height + 1),
        stored=np.array([value if type(value) in (int, float) else np.nan for value in flat]),
        sheets=used,
    ).without_empty_rows()


def _as_text(value: object) -> str:
    if isinstance(value, float):
        # A spreadsheet holds the name 7 as 7.0.
        return repr(value).removesuffix(".0")
    return unicodedata.normalize("NFC", str(value))
