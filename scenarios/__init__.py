"""Populations put together for a question, the command line and the report."""

from .framework.estimates import Comparison, Estimate, listed
from .framework.findings import Findings, Outcome
from .framework.reading import (
    DayFirst,
    DecimalMark,
    Reading,
    Sheet,
    cached_by_contents,
    reader_options,
)
from .framework.running import Paths
from .framework.scenario import Scenario
from .framework.slider import Slider

__all__ = [
    "Comparison",
    "DayFirst",
    "DecimalMark",
    "Estimate",
    "Findings",
    "Outcome",
    "Paths",
    "Reading",
    "Scenario",
    "Sheet",
    "Slider",
    "cached_by_contents",
    "listed",
    "reader_options",
]
