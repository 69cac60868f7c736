"""What is true: processes, their paths, replayed data and calibration."""

from .calibration import Calibration, calibrate, compare_processes
from .choice_task import ChoiceTask
from .dense import DENSE_LIMIT
from .environment import Environment
from .process import GaussianProcess
from .processes import (
    BrownianMotion,
    Constant,
    FractionalBrownianMotion,
    LinearTrend,
    Matern,
    OrnsteinUhlenbeck,
    Periodic,
    SquaredExponential,
)
from .replay import Replay
from .series import read_series, times_and_values
from .statespace import StateSpace
from .tables import DataWarning, Table, read_table

__all__ = [
    "DENSE_LIMIT",
    "BrownianMotion",
    "Calibration",
    "ChoiceTask",
    "Constant",
    "DataWarning",
    "Environment",
    "FractionalBrownianMotion",
    "GaussianProcess",
    "LinearTrend",
    "Matern",
    "OrnsteinUhlenbeck",
    "Periodic",
    "Replay",
    "SquaredExponential",
    "StateSpace",
    "Table",
    "calibrate",
    "compare_processes",
    "read_series",
    "read_table",
    "times_and_values",
]
