"""`optimal_plan`: what one learner buys, with no simulation."""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.environments import GaussianProcess
from beliefsim.environments.gaussian.dense import check_size
from beliefsim.environments.gaussian.process import checked_process
from beliefsim.simulator import At
from beliefsim.simulator.checks import BELOW_ONE, NON_NEGATIVE, POSITIVE

from .optimum import Planner
from .uncertainty import prior_outlook

if TYPE_CHECKING:
    import pandas as pd


def optimal_plan(
    process: GaussianProcess, times: ArrayLike, cost: float, discount_factor: float = 0
) -> "pd.DataFrame":
    """The precisions that minimise Σ discount_factorᵗ·(variance + cost·precision) over `times`.

    The factor is per unit of time, and 0 is myopic. The times may come in any order, and one given
    twice is two wake-ups. See Davies (2026), sections 3 to 5.

    Returns:
        A table with a row for each time, in order: `time`, `precision`, and the `variance` after
        that signal.

    Raises:
        ValueError: If the cost is not positive, the factor is outside [0, 1), a time is negative,
            or the covariance is not positive semi-definite; or past `DENSE_LIMIT` times, for a
            process with no state-space form.
        ArithmeticError: If the prior variance so dwarfs √cost that rounding hides the optimum.

    >>> from beliefsim.environments import BrownianMotion
    >>> optimal_plan(BrownianMotion(), times=[0, 1, 2], cost=0.25, discount_factor=0.9).round(3)
       time  precision  variance
    0   0.0      1.101     0.476
    1   1.0      1.423     0.476
    2   2.0      1.323     0.500
    """
    import pandas as pd

    space = checked_process("process", process).state_space
    cost = POSITIVE.number("cost", cost)
    factor = BELOW_ONE.number("discount_factor", discount_factor)
    times = NON_NEGATIVE.array("times", times)
    if times.ndim > 1:
        raise ValueError(f"times must be a flat list, but have shape {times.shape}.")
    timetable, outlook, unit = At(times), prior_outlook(process), math.sqrt(cost)
    times = timetable.times
    if space is None:
        check_size(process, len(times), "Plan for fewer times")

    planner, first = Planner(timetable, outlook), 0
    precisions, variances = np.empty((2, len(times)))
    while first < len(times):
        worths = planner.worths(outlook, first, planner.window(first, len(times)), cost, factor)
        part = slice(first, first + len(worths))
        bought, left = outlook.horizon(times[part], unit).follow(worths)
        precisions[part], variances[part], first = bought / unit, left * unit, part.stop
        if first < len(times):
            outlook = outlook.after(times[part], precisions[part])
    return pd.DataFrame({"time": times, "precision": precisions, "variance": variances})
