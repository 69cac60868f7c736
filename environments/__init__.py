"""What is true: processes, their paths, replayed data and calibration."""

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
from .statespace import StateSpace

__all__ = [
    "DENSE_LIMIT",
    "BrownianMotion",
    "Constant",
    "Environment",
    "FractionalBrownianMotion",
    "GaussianProcess",
    "LinearTrend",
    "Matern",
    "OrnsteinUhlenbeck",
    "Periodic",
    "SquaredExponential",
    "StateSpace",
]
