"""The clock, groups, schedules, results and studies."""

from typing import TYPE_CHECKING

from .agent import Agent
from .checks import Check
from .compiler import CompileError
from .fields import SETTING, DiscountFactor, Field, Limit, NonNegative, Positive
from .groups.group import Group
from .libraries import on_first_use
from .links import Mean, Total
from .results import Results
from .schedules import At, Every, Poisson, Schedule, Timetable
from .simulation import Simulation
from .truth import BaseEnvironment, StatePath

if TYPE_CHECKING:
    from .estimation import (
        Fit,
        FitWarning,
        Population,
        compare_fits,
        match_moments,
        maximum_likelihood,
    )
    from .pool import Pool, progress_bar
    from .saving.folder import Folder
    from .studies.study import Study
    from .studies.sweeps import sweep
else:
    __getattr__, __dir__ = on_first_use(
        __name__, ".pool", ".saving.folder", ".studies.study", ".studies.sweeps", ".estimation"
    )

__all__ = [
    "SETTING",
    "Agent",
    "At",
    "BaseEnvironment",
    "Check",
    "CompileError",
    "DiscountFactor",
    "Every",
    "Field",
    "Fit",
    "FitWarning",
    "Folder",
    "Group",
    "Limit",
    "Mean",
    "NonNegative",
    "Poisson",
    "Pool",
    "Population",
    "Positive",
    "Results",
    "Schedule",
    "Simulation",
    "StatePath",
    "Study",
    "Timetable",
    "Total",
    "compare_fits",
    "match_moments",
    "maximum_likelihood",
    "progress_bar",
    "sweep",
]
