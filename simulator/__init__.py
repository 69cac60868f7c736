"""The clock, groups, schedules, results and studies."""

from .agent import Agent
from .checks import Check
from .compiler import CompileError
from .estimation import Fit, FitWarning, Population, compare_fits, match_moments, maximum_likelihood
from .fields import SETTING, DiscountFactor, Field, Limit, NonNegative, Positive
from .groups.group import Group
from .links import Mean, Total
from .pool import Pool, progress_bar
from .results import Results
from .saving.folder import Folder
from .schedules import At, Every, Poisson, Schedule, Timetable
from .simulation import Simulation
from .studies.study import Study
from .studies.sweeps import sweep
from .truth import BaseEnvironment, StatePath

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
