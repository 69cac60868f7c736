"""The highest point of a likelihood, from bounds alone: a survey, and climbs from its best places.

Nothing is drawn at random. docs/fitting-people.md describes the method.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from .bounds import Bounds, Ranges, on_bound
from .climbing import Height, Peak, between, by_gradient, by_residuals, by_simplex, highest, jitter
from .curvature import Curvature, curvature
from .watching import Report, on_one_thread, watching

#: Log-likelihoods closer than this are the same for any inference.
SAME_HEIGHT = 0.01

_GRID_PEAKS = 4  # how many peaks of a grid are climbed
_MOST_CLIMBS, _AGREEING = 12, 3
_MOST_RESTARTS = 10


@dataclass(frozen=True, eq=False)
class Maximum:
    """Where a search ended. `point` is that place in the unit cube of `bounds`.

    >>> maximise(lambda x: -((x - 3) ** 2), {"x": (0, 2)}).at_bounds
    ('x',)
    """

    bounds: Bounds = field(repr=False)
    point: np.ndarray
    height: float
    converged: bool
    #: Known only after a search by gradients.
    curvature: Curvature | None = field(default=None, repr=False)

    @property
    def parameters(self) -> dict[str, float]:
        """The best values, by name."""
        return self.bounds.parameters(self.point)

    @property
    def at_bounds(self) -> tuple[str, ...]:
        """The parameters that ended on a bound."""
        return tuple(itertools.compress(self.bounds.names, on_bound(self.point)))


def maximise(
    log_likelihood: Callable[..., float],
    bounds: Ranges,
    *,
    start: Mapping[str, float] | None = None,
    rows: int = 1,
) -> Maximum:
    """Where `log_likelihood(**parameters)` is highest. It may be −∞ or NaN where impossible.

    If every range is an `Axis`, their grid is surveyed, with the last varying fastest, and its
    peaks are climbed without gradients. Otherwise an even scatter of points is surveyed, and climbs
    follow gradients until several agree; `rows`, the number of observations, scales their first
    steps. A `start` takes the place of that survey, unless it is impossible.

    >>> found = maximise(lambda a, b: -((a - 1) ** 2) - (a - b) ** 2, {"a": (0, 5), "b": (0, 5)})
    >>> round(found.parameters["b"], 3), found.converged
    (1.0, True)
    """
    box = Bounds(bounds)
    given = [] if start is None else [box.start(start)]
    with _trials(log_likelihood, box) as height:
        if len(box.axes) == len(box):
            peak = _from_grid(height, box, given)
            return Maximum(box, peak.point, peak.height, peak.settled)
        starts = [point for point in given if height(point) > -math.inf]
        starts = starts or _survey(height, len(box), 30 * len(box))
        noise, information = jitter(height, starts[0]), rows * np.eye(len(box))

        def climb(point: np.ndarray) -> Peak:
            return by_gradient(height, point, information, noise)

        return _finish(height, box, _until_agreed(climb, starts, _AGREEING), climb)


@on_one_thread()
def refine(
    log_densities: Callable[..., np.ndarray],
    bounds: Ranges,
    start: Mapping[str, float],
    tolerance: float = 1e-3,
) -> Maximum:
    """The peak nearest to `start`, in as few trials as may be, and with no look for a higher one.

    `log_densities(**parameters)` has a number for each observation. The spread of their slopes is
    the first guess at the curvature. The climb ends when a step gains less than `tolerance`.

    >>> found = refine(lambda a: -((a - np.arange(5)) ** 2), {"a": (0, 5)}, {"a": 1})
    >>> round(found.parameters["a"], 2)
    2.0
    """
    box = Bounds(bounds)
    point = box.start(start)
    moves = np.diag(np.where(point < 0.5, 1e-4, -1e-4))
    here = np.asarray(log_densities(**box.parameters(point)))
    with np.errstate(invalid="ignore"):
        changes = [log_densities(**box.parameters(point + move)) - here for move in moves]
    scores = np.nan_to_num(changes, posinf=0, neginf=0) / moves.sum(axis=1, keepdims=True)
    # A parameter with no slope here, such as a spread of zero, must not leap across its range.
    information = scores @ scores.T + 10 * np.eye(len(box))
    with _trials(lambda **trial: np.sum(log_densities(**trial)), box) as height:
        peak = _onto_bounds(height, by_gradient(height, point, information, tolerance=tolerance))
    return Maximum(box, peak.point, peak.height, peak.settled and peak.height > -math.inf)


def least_squares(
    residuals: Callable[..., np.ndarray],
    bounds: Ranges,
    *,
    start: Mapping[str, float] | None = None,
    step: float = 1e-3,
) -> Maximum:
    """Where −½ Σ `residuals(**parameters)`² is highest, in few trials, as simulations need.

    The residuals are in standard errors. Their slopes are taken over `step`, a share of each range,
    which must span any small jumps. With a `start`, there is no survey unless its climb ends in a
    poor fit.

    >>> found = least_squares(lambda a: np.array([a - 1, a - 2]), {"a": (0, 5)})
    >>> round(found.parameters["a"], 3)
    1.5
    """
    box = Bounds(bounds)
    known: dict[tuple[float, ...], np.ndarray] = {}

    def remembered(**parameters: float) -> np.ndarray:
        key = tuple(parameters.values())
        if key not in known:
            known[key] = np.asarray(residuals(**parameters), dtype=float)
        return known[key]

    with _trials(lambda **trial: -0.5 * np.sum(remembered(**trial) ** 2), box) as height:

        def counted(point: np.ndarray) -> np.ndarray:
            height(point)
            return remembered(**box.parameters(point))

        def climb(point: np.ndarray) -> Peak:
            if height(point) == -math.inf:
                return Peak(-math.inf, point, False)
            return by_residuals(counted, point, step)

        peaks = [] if start is None else [climb(box.start(start))]
        # No other peak can be higher than 0, so one within a standard error of that will do.
        if not peaks or peaks[0].height < -0.5:
            starts = _survey(height, len(box), 4 * len(box))[:4]
            peaks.append(_until_agreed(climb, starts, 2, enough=-SAME_HEIGHT))
    peak = highest(peaks)
    return Maximum(box, peak.point, peak.height, peak.settled)


class _Trials:
    """A log-likelihood as a `Height`, which reports each trial and keeps the best."""

    def __init__(self, function: Callable[..., float], box: Bounds, report: Report) -> None:
        self.function, self.box, self.report = function, box, report
        self.height = -math.inf
        self.best: dict[str, float] = {}

    def __call__(self, point: np.ndarray) -> float:
        parameters = self.box.parameters(point)
        height = float(self.function(**parameters))
        if height > self.height:
            self.height, self.best = height, parameters
        self.report(self.height)
        return -math.inf if math.isnan(height) else height


@contextmanager
def _trials(function: Callable[..., float], box: Bounds) -> Iterator[Height]:
    with watching() as report:
        trials = _Trials(function, box, report)
        try:
            yield trials
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(f"The search was stopped. Its best so far was {trials.best}.")
            raise


def _from_grid(height: Height, box: Bounds, given: list[np.ndarray]) -> Peak:
    """Climb the best few peaks of the axes' grid roughly, and the highest of them to the top."""
    from scipy.ndimage import maximum_filter

    points = box.point(np.array(list(itertools.product(*(axis.grid for axis in box.axes)))))
    heights = np.array([height(point) for point in points])
    grid = heights.reshape([len(axis.grid) for axis in box.axes])
    around = [1 if axis.scattered else 3 for axis in box.axes]
    is_peak = (grid >= maximum_filter(grid, size=around, mode="nearest")).ravel()
    # A plateau, where a parameter has stopped mattering, counts once.
    levels, first = np.unique(heights[is_peak].round(2), return_index=True)
    starts = [*points[is_peak][first[np.isfinite(levels)]][-_GRID_PEAKS:], *given]
    if not starts:
        return Peak(-math.inf, points[0], False)
    steps = np.array([axis.step for axis in box.axes]) / (box.high - box.low)
    if len(box) == 1 and not given and not box.axes[0].scattered:
        edges = np.concatenate([[0.0], points.ravel(), [1.0]])
        places = [1 + int(abs(points - start).argmin()) for start in starts]
        peaks = [between(height, edges[k - 1], edges[k + 1], 1e-5 * steps[0]) for k in places]
        return highest([*peaks, Peak(heights.max(), points[heights.argmax()])])
    tolerance = 0.05 if len(starts) > 1 else 0.2  # several peaks must be told apart
    peaks = []
    for start in reversed(starts):
        # Scattered guesses may have separate peaks within a step of each other.
        known = [] if any(axis.scattered for axis in box.axes) else peaks
        peaks.append(by_simplex(height, start, steps, tolerance, known))
    best = highest(peaks)
    # Gradients finish in far fewer trials, but lose their way in the least jitter.
    if jitter(height, best.point) < 1e-11 * max(abs(best.height), 100):
        return by_gradient(height, best.point, np.diag(steps**-2.0), tolerance=1e-11)
    return by_simplex(height, best.point, 0.1 * steps, 1e-4)


def _survey(height: Height, size: int, count: int) -> list[np.ndarray]:
    """The best well separated places among at least `count` even points."""
    from scipy.stats.qmc import Sobol

    points = Sobol(size, scramble=False).random_base2(math.ceil(math.log2(count)))
    points += 0.5 / len(points)
    heights = np.array([height(point) for point in points])
    starts: list[np.ndarray] = []
    for point in points[np.argsort(-heights, kind="stable")]:
        if all(abs(point - other).max() >= 0.25 for other in starts):
            starts.append(point)
        if len(starts) == _MOST_CLIMBS:
            break
    return starts


def _until_agreed(
    climb: Callable[[np.ndarray], Peak],
    starts: list[np.ndarray],
    agreeing: int,
    enough: float = math.inf,
) -> Peak:
    """The highest peak, once several climbs have reached it or it is high `enough`."""
    peaks: list[Peak] = []
    for start in starts:
        peaks.append(climb(start))
        top = highest(peaks).height
        if top >= enough or sum(peak.height > top - SAME_HEIGHT for peak in peaks) >= agreeing:
            break
    return highest(peaks)


def _finish(
    height: Height, box: Bounds, peak: Peak, climb: Callable[[np.ndarray], Peak]
) -> Maximum:
    """Move on to any higher ground nearby. The search has converged when there is none."""
    if peak.height == -math.inf:
        return Maximum(box, peak.point, peak.height, False)
    for _ in range(_MOST_RESTARTS):
        peak = _onto_bounds(height, peak)
        shape = curvature(height, peak, jitter(height, peak.point))
        target = np.clip(peak.point + shape.step, 0, 1)
        newton = Peak(height(target), target)
        others = [newton, *map(climb, _along_ridges(height, peak, shape.covariance))]
        errors = np.sqrt(np.diag(shape.covariance))
        if not peak.settled or (abs(shape.step) > 0.15 * errors).any():
            # Gradients have stalled short of the top, as they do at a kink or a cliff.
            steps = np.clip(errors, 1e-3, 0.1)
            others.append(by_simplex(height, highest([peak, newton]).point, steps, 1e-2))
        best = highest(others)
        if best.height <= peak.height + SAME_HEIGHT:
            same_faces = np.array_equal(on_bound(target), on_bound(peak.point))
            top = highest([peak, newton]) if same_faces else peak
            return Maximum(box, top.point, top.height, True, shape)
        peak = highest([best, climb(best.point)])._replace(settled=True)
    shape = curvature(height, peak, jitter(height, peak.point))
    return Maximum(box, peak.point, peak.height, False, shape)


def _onto_bounds(height: Height, peak: Peak) -> Peak:
    """Put on its bound any coordinate that a climb left just short of it."""
    near = np.minimum(peak.point, 1 - peak.point) < 1e-3
    for k in np.flatnonzero(near & ~on_bound(peak.point)):
        point = peak.point.copy()
        point[k] = round(point[k])
        if (there := height(point)) > peak.height - 1e-6:
            peak = peak._replace(height=there, point=point)
    return peak


def _along_ridges(height: Height, peak: Peak, covariance: np.ndarray) -> Iterator[np.ndarray]:
    """Places along each parameter's ridge where the ground is higher than this peak explains.

    In choices, each fast trial makes a peak of its own, where the delay passes it and it turns
    into a lapse.
    """
    for k in np.flatnonzero(np.diag(covariance)):
        ridge = covariance[k] / math.sqrt(covariance[k, k])
        for sign in (1, -1):
            for errors in (12, 8, 6, 4, 3):
                point = np.clip(peak.point + sign * errors * ridge, 0, 1)
                far = (point[k] - peak.point[k]) / ridge[k]
                if abs(far) > 2 and peak.height - height(point) < min(far**2 / 4, 20):
                    yield point
                    break
