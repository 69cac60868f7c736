"""The clock, groups, schedules, results and studies."""

from .agent import Agent
from .checks import Check
from .compiler.reading import CompileError
from .fields import DiscountFactor, Limit, NonNegative, Positive
from .group import Group
from .results.results import Results
from .saving.folder import Folder
from .schedules import At, Every, Poisson
from .simulation import Simulation
from .studies.study import Study
from .studies.sweeps import sweep

__all__ = [
    "Agent",
    "At",
    "Check",
    "CompileError",
    "DiscountFactor",
    "Every",
    "Folder",
    "Group",
    "Limit",
    "NonNegative",
    "Poisson",
    "Positive",
    "Results",
    "Simulation",
    "Study",
    "sweep",
]
