"""Drift-diffusion models and optimal stopping, with no time-step error.

Choice 1 is the upper boundary (left), and 0 the lower.
"""

from .accuracy import SpeedAccuracy, speed_accuracy
from .deciding import Deciding, Decision, decide
from .fitting import Fit, fit
from .fixed import best_fixed_time
from .looks import Looks, rationalizing_cost
from .model import DDM
from .passage.exponential import exponential_boundary
from .problems import CertainDifference, UncertainDifference
from .stages import Stages

__all__ = [
    "DDM",
    "CertainDifference",
    "Deciding",
    "Decision",
    "Fit",
    "Looks",
    "SpeedAccuracy",
    "Stages",
    "UncertainDifference",
    "best_fixed_time",
    "decide",
    "exponential_boundary",
    "fit",
    "rationalizing_cost",
    "speed_accuracy",
]
