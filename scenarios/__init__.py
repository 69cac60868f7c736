"""Populations put together for a question, the command line and the report."""

from .framework.findings import Findings, Outcome
from .framework.reading import (
    DayFirst,
    DecimalMark,
    Reading,
    Sheet,
    cached_by_contents,
    reader_options,
)
from .framework.scenario import Scenario
from .framework.slider import Slider

__all__ = [
    "DayFirst",
    "DecimalMark",
    "Findings",
    "Outcome",
    "Reading",
    "Scenario",
    "Sheet",
    "Slider",
    "cached_by_contents",
    "reader_options",
]
