"""A user's file, with the options that settle what it leaves open."""

import warnings
from os import PathLike
from pathlib import Path

from beliefsim.simulator.checks import brief

from .cells import Cells
from .delimited import read_text, split_text
from .spreadsheets import SPREADSHEETS, read_sheet

LARGEST_FILE = 500_000_000


class DataWarning(UserWarning):
    """Part of a file was left out, or guessed at. The message is fit to print as it is.

    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=DataWarning):
    ...     warnings.warn("views.csv: left out 1 row.", DataWarning)
    Traceback (most recent call last):
    beliefsim.environments.files.source.DataWarning: views.csv: left out 1 row.
    """


class Source:
    """A file, checked but not yet read. The options are those of `read_table`."""

    def __init__(
        self,
        path: str | PathLike[str],
        *,
        dayfirst: bool | None = None,
        decimal: str | None = None,
        sheet: str | None = None,
        header: bool | int | None = None,
    ) -> None:
        if not isinstance(path, str | PathLike):
            raise TypeError(f"path must be the name of a file, but is {brief(path)}.")
        if dayfirst not in (None, True, False):
            raise TypeError(f"dayfirst must be True, False or None, but is {brief(dayfirst)}.")
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', but is {brief(decimal)}.")
        if not isinstance(sheet, str | None):
            raise TypeError(f"sheet must be the name of a sheet, but is {brief(sheet)}.")
        self.path = Path(path).expanduser()
        self.name = self.path.name
        self.dayfirst, self.decimal, self.sheet, self.header = dayfirst, decimal, sheet, header
        self.is_spreadsheet = self.path.suffix.lower() in SPREADSHEETS

        size = self.path.stat().st_size
        if not size and self.path.is_file():
            raise ValueError(f"{self.name} is empty.")
        if size > LARGEST_FILE:
            raise ValueError(
                f"{self.name} has {size / 1e6:,.0f} MB, and the limit is "
                f"{LARGEST_FILE / 1e6:.0f} MB. Save only the columns and rows that you need."
            )
        if sheet is not None and not self.is_spreadsheet:
            raise ValueError(f"{self.name} is not a spreadsheet, so it has no sheet {sheet!r}.")

    def text(self) -> str:
        """Its text, or "" if it is a spreadsheet. Raises ValueError if it is neither."""
        return "" if self.is_spreadsheet else read_text(self.path)

    def cells(self, text: str) -> Cells:
        """The rows that are not empty, given its `text`."""
        if self.is_spreadsheet:
            cells = read_sheet(self.path, self.sheet)
        else:
            cells = split_text(self.name, text, self.decimal)
        if not len(cells):
            raise ValueError(f"{self.name} is empty.")
        if len(cells.sheets) > 1:
            self.warn(
                f"read the sheet {cells.sheets[0]!r}, the largest of {len(cells.sheets)}. "
                f"For another, give {option('sheet')}."
            )
        return cells

    def warn(self, message: str) -> None:
        warnings.warn(f"{self.name}: {message}", DataWarning, stacklevel=3)


def option(name: str) -> str:
    """How a message names an option."""
    return f"{name}= (--{name} on the command line)"
