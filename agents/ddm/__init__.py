"""Drift-diffusion models and optimal stopping, with no time-step error.

Choice 1 is the upper boundary (left), and 0 the lower.
"""

from .accuracy import SpeedAccuracy, speed_accuracy
from .fitting import Fit, fit
from .looks import Looks, rationalizing_cost
from .model import DDM
from .problems import CertainDifference, UncertainDifference

__all__ = [
    "DDM",
    "CertainDifference",
    "Fit",
    "Looks",
    "SpeedAccuracy",
    "UncertainDifference",
    "fit",
    "rationalizing_cost",
    "speed_accuracy",
]
