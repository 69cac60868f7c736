"""The best length for a decision that must be fixed in advance."""

import math

from beliefsim.simulator.checks import FINITE

from .passage.curves import SCALE


def best_fixed_time(
    cost: float, sigma0: float = 1.0, alpha: float = 1.0, prior_gap: float = 0.0
) -> float:
    """The time that pays best in `UncertainDifference`'s problem, if it cannot follow the evidence.

    It is 0 if no evidence is worth its cost, and otherwise serves as `Looks([time])`. With a prior
    gap, a little evidence cannot change the choice, so the answer jumps to 0 as the gap grows.

    Raises ValueError for a bad parameter.

    >>> round(best_fixed_time(cost=0.05), 4)
    1.6708
    """
    spread = math.sqrt(2) * SCALE.number("sigma0", sigma0)
    unit = (SCALE.number("alpha", alpha) / sigma0) ** 2
    price = SCALE.number("cost", cost) * unit / spread
    z = abs(FINITE.number("prior_gap", prior_gap)) / spread
    # The logarithm of the marginal gain is concave in that of the time, so Newton's method falls
    # from above onto its last crossing of the price, or passes the peak if there is none.
    level = -z * z / 2 - math.log(math.sqrt(8 * math.pi) * price)
    if level < -1000:
        return 0.0
    time = math.exp(min(level / 2, level * 2))
    for _ in range(100):
        if time < 1e-300 or (slope := z * z / (2 * time) - 0.5 - 1.5 * time / (1 + time)) >= 0:
            return 0.0
        excess = level - z * z / (2 * time) - math.log(time) / 2 - 1.5 * math.log1p(time)
        if excess > -1e-12:
            break
        time *= math.exp(-excess / slope)
    move = math.sqrt(time / (1 + time))  # the standard deviation of the change in the mean
    bell, tail = math.exp(-((z / move) ** 2) / 2), math.erfc(z / move / math.sqrt(2)) / 2
    gain = move * bell / math.sqrt(2 * math.pi) - z * tail
    return time * unit if gain > price * time else 0.0
