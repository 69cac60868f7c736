"""The clock, groups, schedules, results and studies."""

from .agent import Agent
from .checks import Check
from .fields import DiscountFactor, Limit, NonNegative, Positive
from .group import Group
from .methods import CompileError
from .results import Results
from .schedules import At, Every, Poisson
from .simulation import Simulation
from .storage import Folder
from .study import Study
from .sweeps import sweep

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
