"""What is true: processes, their paths, replayed data and calibration."""

from .calibration.fitting import Calibration, calibrate, compare_processes
from .choice_task import ChoiceTask
from .environment import Environment
from .files.series import read_series, times_and_values
from .files.tables import DataWarning, Table, read_table
from .gaussian.built_in import (
    BrownianMotion,
    FractionalBrownianMotion,
    LinearTrend,
    Matern,
    OrnsteinUhlenbeck,
    Periodic,
    SquaredExponential,
)
from .gaussian.dense import DENSE_LIMIT
from .gaussian.process import Constant, GaussianProcess, Sum
from .linear.components import Component
from .linear.statespace import StateSpace
from .linear.variables import Variables
from .process import Process
from .replay import Replay

__all__ = [
    "DENSE_LIMIT",
    "BrownianMotion",
    "Calibration",
    "ChoiceTask",
    "Component",
    "Constant",
    "DataWarning",
    "Environment",
    "FractionalBrownianMotion",
    "GaussianProcess",
    "LinearTrend",
    "Matern",
    "OrnsteinUhlenbeck",
    "Periodic",
    "Process",
    "Replay",
    "SquaredExponential",
    "StateSpace",
    "Sum",
    "Table",
    "Variables",
    "calibrate",
    "compare_processes",
    "read_series",
    "read_table",
    "times_and_values",
]
