"""Maximum likelihood for response times and choices, from bounds alone."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import FINITE, brief

from .trials import checked_trials

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_IMPOSSIBLE = -1000.0  # the log-density that stands in for less, so that a search can climb out
_MOST_CLIMBS, _AGREEING = 12, 3
_SAME_HEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class Fit:
    """What `fit` found. A standard error is NaN at a bound, and infinite if the data are silent."""

    parameters: dict[str, float]
    standard_errors: dict[str, float]
    log_likelihood: float
    model: Any = field(repr=False)
    rt: np.ndarray = field(repr=False)
    choice: np.ndarray = field(repr=False)
    _covariance: np.ndarray = field(repr=False)
    _steps: np.ndarray = field(repr=False)  # a small one for each parameter, away from its bounds

    @property
    def aic(self) -> float:
        """Akaike's information criterion: lower is better."""
        return 2 * len(self.parameters) - 2 * self.log_likelihood

    def standard_errors_of(self, derive: Callable[..., Mapping[str, float]]) -> dict[str, float]:
        """The standard error of each quantity in `derive(**parameters)`, by the delta method.

        It is NaN or infinite if that of a parameter on which the quantity depends is.
        """
        centre = derive(**self.parameters)
        errors = np.array(list(self.standard_errors.values()))
        slopes = np.empty((len(centre), len(errors)))
        for k, (name, value) in enumerate(self.parameters.items()):
            step = self._steps[k]
            moved = derive(**self.parameters | {name: value + step})
            slopes[:, k] = [(moved[key] - centre[key]) / step for key in centre]
        variances = np.einsum("ij,jk,ik->i", slopes, self._covariance, slopes)
        unknown = np.where((slopes != 0) & ~np.isfinite(errors), errors, 0).sum(axis=1)
        return dict(zip(centre, (np.sqrt(abs(variances)) + unknown).tolist(), strict=True))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The data's histogram against the fitted density: choice 1 above, and choice 0 below."""
        import matplotlib.pyplot as plt

        ax = ax or plt.subplots(layout="constrained")[1]
        n = len(self.rt)
        edges = np.linspace(0, 1.1 * np.quantile(self.rt, 0.995), min(int(2 * n**0.4), 60) + 5)
        times = np.linspace(0, edges[-1], 200)
        for side, sign in ((1, 1), (0, -1)):
            heights = np.histogram(self.rt[self.choice == side], edges)[0] / (n * edges[1])
            ax.stairs(sign * heights, edges, fill=True, color="0.8", label="data" * side)
            # Every trial is asked, since each may have its own drift.
            logs = (self.model.logpdf(np.full(n, t), np.full(n, side)) for t in times)
            ax.plot(times, [sign * np.exp(log).mean() for log in logs], "C0", label="fit" * side)
        ax.axhline(0, color="0.3", linewidth=0.8)
        ax.yaxis.set_major_formatter(lambda y, _: f"{abs(y):g}")
        ax.set(xlabel="response time", ylabel="density: choice 1 above, choice 0 below")
        ax.legend(frameon=False)
        return ax


def fit(
    build: Callable[..., Any],
    rt: ArrayLike,
    choice: ArrayLike,
    bounds: Mapping[str, tuple[float, float]],
) -> Fit:
    """The parameters within `bounds` under which `build(**parameters)` makes the trials likeliest.

    `build` returns a `DDM`, or anything with `logpdf(rt, choice)`. The search surveys the bounds
    and climbs from the best places until several climbs agree. It draws nothing at random.
    Parameters for which `build` raises ValueError are passed over.

    Raises ValueError for bad trials or bounds, or if no parameters can explain every trial.
    """
    times, sides = checked_trials(rt, "choice", choice)
    likelihood = _Likelihood(build, times, sides, bounds)
    best = _search(likelihood)
    parameters = likelihood.parameters(best)
    model = build(**parameters)
    logs = np.asarray(model.logpdf(times, sides))
    if not np.all(np.isfinite(logs)):
        trial = int(np.argmin(np.isfinite(logs)))
        raise ValueError(
            f"No parameters were found under which trial {trial} (rt = {times[trial]:g}) is "
            "possible. Allow lapses, with a lapse_window that covers it, or widen the bounds."
        )
    covariance, silent = _covariance(likelihood, best)
    nudges = np.where(best < 0.5, 1e-7, -1e-7)
    steps = likelihood.values(best + nudges) - likelihood.values(best)
    covariance *= np.outer(steps / nudges, steps / nudges)
    errors = np.sqrt(np.diag(covariance))
    errors = np.where(silent, math.inf, np.where(errors > 0, errors, math.nan))
    named = dict(zip(parameters, errors.tolist(), strict=True))
    return Fit(parameters, named, float(logs.sum()), model, times.copy(), sides, covariance, steps)


class _Likelihood:
    """Each trial's log-density, at a point of the unit cube that stands for the bounds.

    A positive range that spans a factor of ten or more is laid out logarithmically.
    """

    def __init__(
        self, build: Callable[..., Any], rt: np.ndarray, choice: np.ndarray, bounds: Mapping
    ) -> None:
        if not isinstance(bounds, Mapping) or not bounds:
            raise ValueError(f"bounds must map names to (low, high), but is {brief(bounds)}.")
        for name, pair in bounds.items():
            ends = FINITE.array(f"The bounds of {name}", pair)
            if ends.shape != (2,) or not ends[0] < ends[1]:
                raise ValueError(
                    f"The bounds of {name} must be (low, high) with low < high, but are "
                    f"{brief(pair)}. To fix a parameter, set it inside build."
                )
        self.build, self.rt, self.choice, self.names = build, rt, choice, list(bounds)
        self.low, self.high = np.array(list(bounds.values()), dtype=float).T
        self.logarithmic = (self.low > 0) & (self.high >= 10 * self.low)
        self.refusal: ValueError | None = None

    def values(self, point: np.ndarray) -> np.ndarray:
        values, log = self.low + point * (self.high - self.low), self.logarithmic
        values[log] = self.low[log] * (self.high[log] / self.low[log]) ** point[log]
        return np.clip(values, self.low, self.high)

    def parameters(self, point: np.ndarray) -> dict[str, float]:
        return dict(zip(self.names, self.values(point).tolist(), strict=True))

    def __call__(self, point: np.ndarray) -> np.ndarray:
        try:
            logs = np.asarray(self.build(**self.parameters(point)).logpdf(self.rt, self.choice))
        except ValueError as error:
            self.refusal = error
            return np.full(len(self.rt), 2 * _IMPOSSIBLE)
        if logs.shape != self.rt.shape:
            raise ValueError(
                f"logpdf must give one number for each of the {len(self.rt)} trials, "
                f"but gave the shape {logs.shape}."
            )
        # Very low values are squeezed, not cut, so they still show the way up.
        logs = np.fmax(logs, -1e300)
        deep = logs < _IMPOSSIBLE
        logs[deep] = _IMPOSSIBLE - np.log1p(_IMPOSSIBLE - logs[deep])
        return logs


def _search(likelihood: _Likelihood) -> np.ndarray:
    """The highest of the summits climbed from the best, well separated points of a survey."""
    from scipy.stats.qmc import Sobol

    size = len(likelihood.names)
    points = Sobol(size, scramble=False).random_base2(math.ceil(math.log2(30 * size)))
    points += 0.5 / len(points)
    heights = np.array([likelihood(point).mean() for point in points])
    if likelihood.refusal is not None and heights.max() == 2 * _IMPOSSIBLE:
        raise likelihood.refusal
    starts: list[np.ndarray] = []
    summits: list[tuple[float, np.ndarray]] = []
    for point in points[np.argsort(-heights, kind="stable")]:
        if any(abs(point - other).max() < 0.25 for other in starts):
            continue
        starts.append(point)
        summits.append(_climb(likelihood, point))
        top = max(height for height, _ in summits)
        agreeing = sum(height > top - _SAME_HEIGHT for height, _ in summits)
        if len(starts) == _MOST_CLIMBS or agreeing >= _AGREEING:
            break
    return _hop(likelihood, *max(summits, key=lambda summit: summit[0]))


def _climb(likelihood: _Likelihood, point: np.ndarray) -> tuple[float, np.ndarray]:
    """A local maximum, and its place."""
    from scipy.optimize import minimize

    def loss(point: np.ndarray) -> float:
        return -likelihood(point).mean()

    tolerance = 1e-6 / len(likelihood.rt)
    options = {"ftol": tolerance, "eps": 1e-7, "maxiter": 200}
    found = minimize(loss, point, method="SLSQP", bounds=[(0, 1)] * len(point), options=options)
    return -found.fun * len(likelihood.rt), found.x


def _hop(likelihood: _Likelihood, height: float, best: np.ndarray) -> np.ndarray:
    """The highest summit close to this one.

    Each fast trial makes a summit, where the delay passes it and it turns into a lapse. So look
    along each parameter's ridge, and climb from wherever the ground is higher than it should be.
    """
    covariance, _ = _covariance(likelihood, best)
    summits = [(height, best)]
    for k in np.flatnonzero(np.diag(covariance)):
        ridge = covariance[k] / math.sqrt(covariance[k, k])
        for sign in (1, -1):
            for errors in (12, 8, 6, 4, 3):
                point = np.clip(best + sign * errors * ridge, 0, 1)
                far = (point[k] - best[k]) / ridge[k]
                if abs(far) > 2 and height - likelihood(point).sum() < min(far**2 / 4, 20):
                    summits.append(_climb(likelihood, point))
                    break
    top, place = max(summits, key=lambda summit: summit[0])
    return _hop(likelihood, top, place) if top > height + _SAME_HEIGHT else place


def _covariance(likelihood: _Likelihood, best: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse curvature, with parameters at a bound held there, and which have none."""
    room = np.minimum(best, 1 - best)
    free = np.flatnonzero(room > 1e-7)
    top = likelihood(best).sum()

    def drop(move: np.ndarray) -> float:
        return 2 * top - likelihood(best + move).sum() - likelihood(best - move).sum()

    # Each move is about a tenth of a standard error: well above rounding, and still quadratic.
    moves = np.diag(np.minimum(room, 1e-3))[free]
    for move, k in zip(moves, free, strict=True):
        for _ in range(2):
            move[k] = min(move[k] * 0.1 / math.sqrt(max(drop(move), 1e-8)), room[k])
    curvature = np.diag([drop(move) for move in moves]).reshape(len(free), len(free))
    for i, j in combinations(range(len(free)), 2):
        mixed = drop((moves[i] + moves[j]) / 2) - drop((moves[i] - moves[j]) / 2)
        curvature[i, j] = curvature[j, i] = mixed
    strengths, directions = np.linalg.eigh(curvature)
    flat = strengths < 1e-7
    axes = moves.T @ directions[:, ~flat] / np.sqrt(strengths[~flat])
    silent = np.zeros(len(best), dtype=bool)
    silent[free] = (abs(directions[:, flat]) > 0.01).any(axis=1)
    return axes @ axes.T, silent
