"""From a point of the unit cube to a local maximum, by SciPy's methods. Every climb ends."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

#: A log-likelihood as a function of a point. It is −∞ where the point is impossible.
Height = Callable[[np.ndarray], float]

_DIFFERENCE = 1e-7  # the step of a finite difference, on a smooth function
_TOLERANCE = 1e-6  # a smaller gain in log-likelihood ends a climb
_MOST_STEPS = 200


class Peak(NamedTuple):
    """Where a climb ended, and whether it did so before its limit of steps."""

    height: float
    point: np.ndarray
    settled: bool = True


def highest(peaks: list[Peak]) -> Peak:
    """The first of the highest."""
    return max(peaks, key=lambda peak: peak.height)


def jitter(height: Height, point: np.ndarray) -> float:
    """The size of the numerical noise in `height`, from fourth differences over tiny steps."""
    inwards = np.where(point < 0.5, _DIFFERENCE, -_DIFFERENCE)
    heights = np.array([height(point + k * inwards) for k in range(7)])
    if not np.isfinite(heights).all():
        return 0.0
    # A fourth difference of independent noise has 70 times its variance.
    return math.sqrt(np.mean(np.diff(heights, 4) ** 2) / 70)


def by_gradient(
    height: Height,
    start: np.ndarray,
    information: np.ndarray,
    noise: float = 0.0,
    tolerance: float = _TOLERANCE,
) -> Peak:
    """Climb by SLSQP. `information` is a guess at the curvature, and `noise` is the jitter."""
    from scipy.optimize import minimize

    best = latest = Peak(height(start), start)
    if best.height == -math.inf:
        return best
    # SLSQP takes the curvature to be 1 at first, so it is given coordinates in which that is so.
    strengths, directions = np.linalg.eigh(information)
    axes = directions / np.sqrt(np.maximum(strengths, 1.0))
    steps = np.clip(np.sqrt(noise / np.maximum(np.diag(information), 1.0)) / 2, _DIFFERENCE, 1e-2)
    # This stands in for −∞, from which a line search cannot back off.
    floor = best.height - 1e4 * max(strengths[-1], 1.0)

    def loss(moves: np.ndarray) -> float:
        nonlocal best, latest
        point = (start + axes @ moves).clip(0, 1)
        if (point != latest.point).any():
            latest = Peak(height(point), point)
            best = highest([best, latest])
        return -max(latest.height, floor)

    def gradient(moves: np.ndarray) -> np.ndarray:
        here, slopes = loss(moves), np.zeros(len(start))
        for k, step in enumerate(steps):
            moved = latest.point.copy()
            move = step if moved[k] + step <= 1 else -step
            moved[k] += move
            if (there := height(moved)) > floor:
                slopes[k] = (-there - here) / move
        return slopes @ axes

    room, faces = np.concatenate([start, 1 - start]), np.vstack([axes, -axes])
    found = minimize(
        loss,
        np.zeros(len(start)),
        jac=gradient,
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda u: room + faces @ u, "jac": lambda u: faces},
        options={"ftol": max(tolerance, 10 * noise), "maxiter": _MOST_STEPS},
    )
    return best._replace(settled=found.nit < _MOST_STEPS)


def by_simplex(
    height: Height,
    start: np.ndarray,
    steps: np.ndarray,
    tolerance: float,
    known: Sequence[Peak] = (),
) -> Peak:
    """Climb by Nelder and Mead's method, which plateaus and cliffs don't stop.

    It begins with these `steps`, and ends when they have shrunk by the factor `tolerance`, or
    it has come within a step of a `known` peak that is higher.
    """
    from scipy.optimize import minimize

    def place(moves: np.ndarray) -> np.ndarray:
        # Mirrored at the faces: clipping would flatten the simplex against them for good.
        return 1 - abs(1 - (start + moves * steps) % 2)

    def stop_if_known(intermediate_result: "OptimizeResult") -> None:
        point, top = place(intermediate_result.x), -intermediate_result.fun
        if any(top < peak.height and (abs(point - peak.point) < steps).all() for peak in known):
            raise StopIteration

    simplex = np.eye(len(start) + 1, len(start), -1)
    options = {"initial_simplex": simplex, "xatol": tolerance, "fatol": math.inf}
    with np.errstate(invalid="ignore"):
        found = minimize(
            lambda moves: -height(place(moves)),
            simplex[0],
            method="Nelder-Mead",
            options=options,
            callback=stop_if_known if known else None,
        )
    return Peak(-float(found.fun), place(found.x), bool(found.success))


def between(height: Height, low: float, high: float, tolerance: float) -> Peak:
    """The top of a function of one coordinate, by Brent's method."""
    from scipy.optimize import minimize_scalar

    def loss(x: float) -> float:
        return min(-height(np.array([x])), 1e300)

    with np.errstate(over="ignore", invalid="ignore"):
        found = minimize_scalar(loss, bounds=(low, high), options={"xatol": tolerance})
    top = -float(found.fun) if found.fun < 1e300 else -math.inf
    return Peak(top, np.array([found.x]), bool(found.success))


def by_residuals(
    residuals: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    step: float,
    tolerance: float = 1e-5,
) -> Peak:
    """Climb −½ Σ residuals² by Gauss–Newton steps, with slopes taken over `step`.

    The climb ends when a step gains less than `tolerance`, as a share of the sum.
    """
    from scipy.optimize import least_squares

    # SciPy's steps are relative, so the cube is moved to [1, 2], away from zero.
    found = least_squares(
        lambda moved: residuals(moved - 1),
        start + 1,
        bounds=(1, 2),
        method="dogbox",
        diff_step=step / 1.5,
        xtol=step / 100,
        ftol=tolerance,
        max_nfev=50,
    )
    return Peak(-float(found.cost), found.x - 1, bool(found.success))
