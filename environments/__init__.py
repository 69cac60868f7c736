"""What is true: processes, their paths, replayed data and calibration."""

from typing import TYPE_CHECKING

from beliefsim.simulator.libraries import on_first_use

from .choice_task import ChoiceTask
from .environment import Environment
from .gaussian.arma import ARMA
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
from .jumps.built_in import ChangePoints, Jumps, Regimes
from .jumps.process import JumpProcess, JumpSum
from .linear.components import Component
from .linear.statespace import StateSpace
from .linear.variables import Variables
from .process import Process
from .vector.joint import Joint, Own
from .vector.systems import Autoregression, LinearSystem, VectorProcess

if TYPE_CHECKING:
    from .calibration.fitting import Calibration, calibrate, compare_processes
    from .files.networks import read_network
    from .files.series import read_series, times_and_values
    from .files.source import DataWarning
    from .files.tables import Table, read_table
    from .replay import Replay
else:
    __getattr__, __dir__ = on_first_use(
        __name__,
        ".files.source",
        ".files.tables",
        ".files.series",
        ".files.networks",
        ".calibration.fitting",
        ".replay",
    )

__all__ = [
    "ARMA",
    "DENSE_LIMIT",
    "Autoregression",
    "BrownianMotion",
    "Calibration",
    "ChangePoints",
    "ChoiceTask",
    "Component",
    "Constant",
    "DataWarning",
    "Environment",
    "FractionalBrownianMotion",
    "GaussianProcess",
    "Joint",
    "JumpProcess",
    "JumpSum",
    "Jumps",
    "LinearSystem",
    "LinearTrend",
    "Matern",
    "OrnsteinUhlenbeck",
    "Own",
    "Periodic",
    "Process",
    "Regimes",
    "Replay",
    "SquaredExponential",
    "StateSpace",
    "Sum",
    "Table",
    "Variables",
    "VectorProcess",
    "calibrate",
    "compare_processes",
    "read_network",
    "read_series",
    "read_table",
    "times_and_values",
]
