"""The best precisions at known times: a convex problem, solved a window at a time."""

import math

import numpy as np

from beliefsim.environments import StateSpace
from beliefsim.simulator.schedules import Timetable

from .horizons import Horizon
from .targets import finite_worths
from .uncertainty import Outlook, StateOutlook

EXACT = 1e-9  # the relative error left in a worth

_FIRST_REACH, _DENSE_REACH = 2**4, 2**8
_STEPS = 2**18  # the reach of a single plan for a two-dimensional state
_WHOLE = 512  # a timetable with no more wake-ups left is planned to its end
_TAIL = 2**20  # wake-ups past the longest horizon whose weight is still counted
_SHARERS = 16  # the most plans that divide the reach among them
_MOST_PLANS = 256
_TABLE = 2**22  # worths of a one-dimensional state, for all plans together
_KEPT = 8  # answers to start from, each of another length
_PATIENCE = 30  # Newton steps in a row that may fail to improve
_HOPELESS = 1e-3


class Planner:
    """Finds worths for the next wake-ups, looking as far past them as makes any difference.

    It starts each problem from the last answer, so it is fastest on a run of similar ones.
    """

    def __init__(self, timetable: Timetable, outlook: Outlook) -> None:
        """`outlook` is any of those to be planned for."""
        self.timetable, self.recursive, self._effort = timetable, outlook.recursive, outlook.effort
        #: The prior's form, if it has one dimension, in which worths are found with no search.
        self.scalar: StateSpace | None = None
        if isinstance(outlook, StateOutlook) and outlook.space.dimension == 1:
            self.scalar = outlook.space
        self.reach = _FIRST_REACH  # how many wake-ups past a window it has had to look at
        self._starts: dict[int, np.ndarray] = {}
        self.share(1)

    def share(self, plans: int) -> None:
        """Limit the reach, so that this many plans take seconds at most."""
        steps = _STEPS // (min(plans, _SHARERS) * self._effort) if self.recursive else 0
        self.farthest = math.inf if self.scalar else 2 ** int(math.log2(max(steps, _DENSE_REACH)))
        self.reach = int(min(self.reach, self.farthest))

    def affordable(self, first: int, wanted: int) -> int:
        """How many agents can have exact plans of their own, in about a second."""
        if self.scalar:
            return _MOST_PLANS
        length = len(self.timetable.between(first, first + self.window(first, wanted) + self.reach))
        work = length * self._effort if self.recursive else length**3 // 64 + 1
        return min(max(2 * _STEPS // work, _SHARERS), _MOST_PLANS)

    def window(self, first: int, wanted: int, plans: int = 1) -> int:
        """How many wake-ups from `first` are worth planning for at once, of so many wanted."""
        if self.scalar and not self.timetable.endless:
            return _TABLE // plans
        if self.timetable.time(first + _WHOLE) == math.inf:
            return _WHOLE
        return max(min(wanted, 2**12), self.reach) if self.recursive else min(wanted, 2**7)

    def short_window(self, wanted: int) -> int:
        """The same, for hundreds of plans. On a dense matrix, half the reach is the cheapest."""
        if self.recursive:
            return min(max(wanted, self.reach, _WHOLE // 4), _WHOLE)
        return max(self.reach // 2, 2 * _FIRST_REACH)

    def worths(
        self,
        outlook: Outlook,
        first: int,
        size: int,
        cost: float,
        factor: float,
        tolerance: float = EXACT,
    ) -> np.ndarray:
        """The worths at `size` wake-ups from the one numbered `first`, or at all that are left."""
        if not factor:
            return np.ones(len(self.timetable.between(first, first + size)))
        shorter, reach = None, self._first_reach(first + size, factor, tolerance)
        while True:
            times = self.timetable.between(first, first + size + reach)
            complete = self.timetable.time(first + len(times)) == math.inf
            weights = np.ones(len(times))
            if reach == self.farthest and not complete:
                weights[-reach // 2 :] += self._tail(first + len(times), reach // 2, factor)
            worths = self._solve(outlook, times, cost, factor, weights, tolerance)[:size]
            if complete or (shorter is not None and abs(worths / shorter - 1).max() <= tolerance):
                return worths
            if shorter is not None:
                self.reach = max(reach, self.reach)
            if reach == self.farthest:
                return worths
            shorter, reach = worths, 2 * reach

    def _first_reach(self, stop: int, factor: float, tolerance: float) -> int:
        """The reach that others have needed, or less for an agent who discounts what lies there."""
        reach, end = self.reach, self.timetable.time(stop - 1)
        while reach > _FIRST_REACH:
            if not factor ** (self.timetable.time(stop + reach // 2) - end) < tolerance:
                break
            reach //= 2
        return reach

    def _tail(self, stop: int, size: int, factor: float) -> np.ndarray:
        """Extra weights for the last wake-ups, so that they stand in for those from `stop` on."""
        times = self.timetable.between(stop - size, stop + _TAIL)
        values = factor ** (times - times[0])
        bell = np.hanning(size + 2)[1:-1]  # smooth, so as to weigh a cycle's phases evenly
        return bell * values[size:].sum() / (bell @ values[:size])

    def _solve(
        self,
        outlook: Outlook,
        times: np.ndarray,
        cost: float,
        factor: float,
        weights: np.ndarray,
        tolerance: float,
    ) -> np.ndarray:
        if self.scalar:
            return finite_worths(self.scalar, times, cost, factor)
        horizon = outlook.horizon(times, math.sqrt(cost))
        discounts = factor ** np.diff(times, prepend=times[0])
        start = self._starts.pop(len(times), np.ones(len(times)))
        worths = best_worths(horizon, discounts, weights, start, tolerance / 100)
        self._starts = dict([*self._starts.items(), (len(times), worths)][-_KEPT:])
        return worths


def best_worths(
    horizon: Horizon,
    discounts: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """The worths of the best plan, by a primal-dual interior-point method from the worths `start`.

    At the optimum, each precision p and its `slack` are not negative, and one of them is zero.
    The slack is marginal^−½ − 1, which is nearly linear in p. Raises ArithmeticError if rounding
    hides the optimum.
    """
    p, dual, shrink = horizon.follow(start)[0], None, 0.1
    best, least, waited = start, math.inf, 0
    while waited < _PATIENCE:
        variances, marginal, solve = horizon.expand(p, discounts, weights)
        root = np.sqrt(np.maximum(marginal, 1e-16))
        slack = 1 / root - 1
        error = np.abs(np.minimum(p, slack)).max()
        waited += 1
        if error < least:
            worths = np.divide(marginal, variances**2, out=weights.copy(), where=variances > 1e-100)
            best, least, waited = np.maximum(worths, 1), error, waited * (error > 0.9 * least)
        if error <= tolerance:
            break
        if dual is None:
            p, dual = _centred(p - slack, min(error, 0.3))
            continue
        barrier = shrink * (p @ dual) / len(p)
        scale = 2 * root**3
        step = solve(scale * dual / p, scale * (barrier / p - slack))
        dual_step = (barrier - dual * step) / p - dual
        room = 1 - min(0.01, error)
        length = room / max(room, (-step / p).max())
        dual_length = room / max(room, (-dual_step / dual).max())
        p, dual = p + length * step, dual + dual_length * dual_step
        shrink = min(max(1 - min(length, dual_length), min(0.2, error**0.5)) ** 2, 0.5)
    if not least < _HOPELESS:
        raise ArithmeticError(
            "The best plan is lost in rounding: the prior's variance is too many times the square "
            "root of the cost. Use a smaller sigma0, or a larger cost."
        )
    return best


def _centred(difference: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Positive pairs with this difference, whose product is size²."""
    larger = (np.hypot(difference, 2 * size) + np.abs(difference)) / 2
    smaller = size * size / larger
    return np.where(difference > 0, larger, smaller), np.where(difference > 0, smaller, larger)
