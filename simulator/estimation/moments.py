"""`match_moments`: the method of simulated moments. docs/moments.md describes it."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ..checks import FINITE, NON_NEGATIVE, brief, choices, count
from ..pool import Pool, Submits
from ..results import Results
from ..studies.jobs import Build, Model, check_build
from ..studies.points import first_seed, replication_seeds
from ..studies.rows import Misuse
from .bounds import Bounds, Ranges, on_bound
from .climbing import Peak, by_residuals
from .densities import listed
from .fit import Fit
from .moment_errors import Inference, Noise, checked_covariance
from .search import least_squares
from .watching import watching

_STEP = 0.01  # the share of a range over which the search takes slopes: it spans small jumps
_SHORTEST_STEP, _LONGEST_STEP = 1e-6, 0.15  # for the slopes behind the standard errors
_MOST_WEIGHTINGS = 4
_NEGLIGIBLE = 0.25  # the gain in distance from a move of half a standard error
_WITHIN_ERRORS = 4.0  # and from a move of two
_IMPOSSIBLE = 1e12  # the residual where a moment is NaN: finite, so that slopes can be taken
_DOUBTFUL = 0.1  # the p-value below which a better fit is looked for elsewhere
_REJECTED = 0.01  # a p-value


def match_moments(
    build: Build,
    moments: Callable[[Results], Mapping[str, float]],
    target: Mapping[str, float],
    bounds: Ranges,
    *,
    covariance: object = None,
    replications: int = 20,
    seed: int | None = None,
    workers: int | None = None,
    executor: Submits | None = None,
    start: Mapping[str, float] | None = None,
    until: float | None = None,
) -> Fit:
    """The parameters at which the mean of a model's moments comes closest to their target.

    Every trial value is run on the same seeds. The standard errors, the intervals and `p_value`,
    the test of the extra moments, allow for the noise of both the target and the runs.

    Args:
        build: Called as `build(seed=..., **parameters)`, as by `sweep`.
        moments: Gives a dict of numbers from a run's `Results`.
        target: The same moments of the data.
        bounds: `(low, high)` for each parameter.
        covariance: The target's: a table by name, a matrix in the order of `target`, or only the
            variances. Left out, a run is taken to be the size of the data, and it comes from the
            runs.
        replications: How many runs each trial value gets.
        seed: Fixes the runs' seeds, which are those of a `sweep` with this seed.
        workers: How many processes make runs; by default one for each core. With 1, this one does.
        executor: A Dask client or a `concurrent.futures` executor, in place of `workers`.
        start: Where the search begins; by default in the middle of the bounds.
        until: The horizon, in place of the simulation's own.

    Raises:
        ValueError: For fewer moments than parameters, a moment that is missing or NaN, or too few
            replications to estimate the covariance.

    >>> from beliefsim.agents import BudgetAgent
    >>> from beliefsim.environments import BrownianMotion, Environment
    >>> from beliefsim.simulator import Simulation
    >>> def build(seed, cost):
    ...     sim = Simulation(Environment(BrownianMotion()), seed, until=5)
    ...     sim.add(BudgetAgent(cost=cost, budget=1))
    ...     return sim
    >>> def moments(results):
    ...     return {"precision": results.summary.precision.iloc[0]}
    >>> found = match_moments(
    ...     build, moments, {"precision": 0.5}, {"cost": (0.1, 10)}, replications=3, workers=1
    ... )
    >>> round(found.parameters["cost"], 2)
    2.0
    """
    box, wanted = Bounds(bounds), _checked_target(target)
    names = list(wanted)
    known = None if covariance is None else checked_covariance(covariance, names)
    replications = count("replications", replications, 2, 10**6)
    until = None if until is None else NON_NEGATIVE.number("until", until)
    _check_sizes(names, box, replications, estimating=known is None)
    check_build(build, [box.names])
    if not callable(moments):
        raise TypeError(f"moments must be a function of a run's results, but is {brief(moments)}.")
    first = box.start({} if start is None else start)
    seeds = replication_seeds(first_seed(seed), replications)

    model = Model(build, moments, until, threads=None if executor is None else 1)
    with Pool(_OneRun(model, names), workers=workers, executor=executor) as pool, watching():
        match = _Match(pool, seeds, box, wanted, known)
        point, converged = match.search(first)
        fit = match.fit(point, converged)
    fit.warn()
    return fit


@dataclass
class _OneRun:
    """The moments of one run, in the order of `names`."""

    model: Model
    names: list[str]

    def __call__(self, run: tuple[int, dict[str, float]]) -> list[float]:
        seed, parameters = run
        try:
            measured = self.model(seed, parameters)
        except Misuse as misuse:
            raise misuse.args[0] from None
        except Exception as error:
            error.add_note(f"This was in the run with seed={seed} and {listed(parameters)}.")
            raise
        self.model.free_memory()
        measured = _as_dict("moments must return", measured)
        for name in self.names:
            if name not in measured:
                raise ValueError(f"moments gave no {name!r}. {choices(name, measured)}")
        for name, value in measured.items():
            if name not in self.names:
                raise ValueError(f"moments gave {name!r}, which target lacks.")
            if not isinstance(np.asarray(value)[()], Real | np.bool_):
                raise TypeError(f"The moment {name} must be a number, but is {brief(value)}.")
        return [float(measured[name]) for name in self.names]


class _Match:
    """A model's moments at points of the unit cube, beside their target. No run is made twice."""

    def __init__(
        self,
        pool: Pool[tuple[int, dict[str, float]], list[float]],
        seeds: list[int],
        box: Bounds,
        target: dict[str, float],
        covariance: np.ndarray | None,
    ) -> None:
        self._pool, self._seeds, self._box, self._covariance = pool, seeds, box, covariance
        self._names, self._target = list(target), np.array(list(target.values()))
        self._runs: dict[tuple[float, ...], np.ndarray] = {}

    def search(self, start: np.ndarray) -> tuple[np.ndarray, bool]:
        """The best point, under the weights that hold there, and whether the search converged.

        Trials are dear, so the rest of the box is surveyed only if the nearest fit leaves doubt.
        """
        start = self._first_possible(start)
        # Correlations far from the answer are no guide, so at first only the scales count.
        scales = np.diag(1 / np.maximum(self._noise(start).errors, 0.01 * abs(self._target)))
        point, converged = self._settle(self._climb(start, scales, _STEP, tolerance=0.3).point)
        inference = self._inference(point)
        if converged and inference.identified.all() and not _is_doubtful(inference):
            return point, converged
        other = self._settle(self._anywhere(scales))
        better = self._inference(other[0]).distance < inference.distance - _NEGLIGIBLE
        return other if better else (point, converged)

    def fit(self, point: np.ndarray, converged: bool) -> Fit:
        import pandas as pd

        box, inference = self._box, self._inference(point)
        table = {
            "target": self._target,
            "fitted": self._target - self._gaps(point),
            "se": self._noise(point).errors,
        }
        return Fit(
            parameters=box.parameters(point),
            bounds=box.ranges,
            matrix=inference.covariance * np.outer(box.slopes(point), box.slopes(point)),
            converged=converged,
            at_bounds=tuple(itertools.compress(box.names, on_bound(point))),
            unidentified=tuple(itertools.compress(box.names, ~inference.identified)),
            profile=_Intervals(box, point, inference),
            remarks=self._remarks(inference),
            moments=pd.DataFrame(table, pd.Index(self._names, name="moment")),
            p_value=inference.p_value,
        )

    def _climb(self, point: np.ndarray, weights: np.ndarray, step: float, tolerance: float) -> Peak:
        return by_residuals(partial(self._residuals, weights=weights), point, step, tolerance)

    def _anywhere(self, weights: np.ndarray) -> np.ndarray:
        def residuals(**parameters: float) -> np.ndarray:
            return self._residuals(self._box.point(np.array(list(parameters.values()))), weights)

        return least_squares(residuals, self._box.ranges, step=_STEP).point

    def _settle(self, point: np.ndarray) -> tuple[np.ndarray, bool]:
        """Reweigh and climb; then in finer steps, if the bounds are far wider than the errors."""
        step = _STEP
        while True:
            point, converged = self._reweighted(point, step)
            finest = self._steps(point).min()
            if finest > step / 10:
                return point, converged
            step = finest

    def _reweighted(self, point: np.ndarray, step: float) -> tuple[np.ndarray, bool]:
        """Weigh the moments by their noise at the point, climb, and repeat until it stays put."""
        for _ in range(_MOST_WEIGHTINGS):
            weights = self._noise(point).whitening
            peak = self._climb(point, weights, step, tolerance=0.01)
            gain = self._distance(point, weights) - self._distance(peak.point, weights)
            point = peak.point
            if gain < _NEGLIGIBLE:
                break
        # Moments that jump make the weights jump too, so the point may hop within its errors.
        return point, peak.settled and gain < _WITHIN_ERRORS

    def _inference(self, point: np.ndarray) -> Inference:
        slopes = self._slopes(point, self._steps(point))
        return Inference.of(self._gaps(point), slopes, self._noise(point))

    def _steps(self, point: np.ndarray) -> np.ndarray:
        """About two standard errors of each parameter alone: across jumps, and within any bend."""
        weights, steps = self._noise(point).whitening, np.full(len(point), 2 * _STEP)
        for _ in range(3):
            steepness = np.linalg.norm(weights @ self._slopes(point, steps), axis=0)
            better = np.clip(2 / np.maximum(steepness, 1), _SHORTEST_STEP, _LONGEST_STEP)
            near_enough = (better > steps / 3) & (better < 1.5 * steps)
            if near_enough.all():
                break
            steps = np.where(near_enough, steps, better)
        return steps

    def _slopes(self, point: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Central differences, about the nearest point that has room for them."""
        centre = np.clip(point, steps, 1 - steps)
        ends = [*(centre + np.diag(steps)), *(centre - np.diag(steps))]
        self._simulate(ends)
        above, below = np.split(np.array([self._finite_runs(end).mean(axis=0) for end in ends]), 2)
        return (above - below).T / (2 * steps)

    def _first_possible(self, first: np.ndarray) -> np.ndarray:
        from scipy.stats.qmc import Halton

        for point in (first, *Halton(len(first), scramble=False).random(8 * len(first))[1:]):
            if np.isfinite(self._gaps(point)).all():
                return point
        return first

    def _noise(self, point: np.ndarray) -> Noise:
        return Noise.of(self._finite_runs(point), self._target, self._covariance)

    def _distance(self, point: np.ndarray, weights: np.ndarray) -> float:
        return float(np.sum(self._residuals(point, weights) ** 2))

    def _residuals(self, point: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.nan_to_num(weights @ self._gaps(point), nan=_IMPOSSIBLE)

    def _gaps(self, point: np.ndarray) -> np.ndarray:
        """The target less the mean of the runs, or NaN if a moment of some run is not finite."""
        runs = self._simulate([point])[0]
        return (
            self._target - runs.mean(axis=0) if np.isfinite(runs).all() else self._target * math.nan
        )

    def _finite_runs(self, point: np.ndarray) -> np.ndarray:
        runs = self._simulate([point])[0]
        if not np.isfinite(runs).all():
            raise ValueError(
                f"{self._flaw(_key(point))}. Make moments give a number for every run, or narrow "
                "the bounds."
            )
        return runs

    def _simulate(self, points: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For each point, a row of moments for each seed."""
        keys = [_key(point) for point in points]
        new = [key for key in dict.fromkeys(keys) if key not in self._runs]
        runs = [(seed, self._box.parameters(np.array(key))) for key in new for seed in self._seeds]
        if runs:
            rows = np.empty((len(runs), len(self._names)))
            with watching() as report, closing(self._pool.completed(runs)) as done:
                for place, row in done:
                    rows[place] = row
                    report(-math.inf)
            self._runs.update(zip(new, np.split(rows, len(new)), strict=True))
        return [self._runs[key] for key in keys]

    def _flaw(self, key: tuple[float, ...]) -> str:
        replication, moment = np.argwhere(~np.isfinite(self._runs[key]))[0]
        value = "NaN" if np.isnan(self._runs[key][replication, moment]) else "infinite"
        return (
            f"The moment {self._names[moment]} is {value} with seed={self._seeds[replication]} "
            f"and {listed(self._box.parameters(np.array(key)))}"
        )

    def _remarks(self, inference: Inference) -> tuple[str, ...]:
        remarks = []
        if math.isnan(inference.p_value) and _is_doubtful(inference):
            remarks.append("No values were found that match the moments.")
        if inference.p_value < _REJECTED:
            remarks.append(
                f"The model is rejected (p = {inference.p_value:.2g}): no values within the bounds "
                "match all the moments, so the intervals mean little. `moments` shows which miss."
            )
        flawed = [key for key, runs in self._runs.items() if not np.isfinite(runs).all()]
        if flawed:
            remarks.append(f"{self._flaw(flawed[0])}. Such values were passed over.")
        return tuple(remarks)


@dataclass(frozen=True)
class _Intervals:
    """Student's intervals, on the scale of the search, and so within the bounds."""

    box: Bounds
    point: np.ndarray
    inference: Inference

    def __call__(self, name: str, level: float, precision: float) -> tuple[float, float]:
        from scipy.special import stdtrit

        k = self.box.names.index(name)
        if not self.inference.identified[k]:
            return self.box.ranges[name]
        error = math.sqrt(self.inference.covariance[k, k])
        reach = stdtrit(self.inference.freedom, (1 + level) / 2) * error
        low, high = (self.box.parameters(self.point + way)[name] for way in (-reach, reach))
        return low, high


def _is_doubtful(inference: Inference) -> bool:
    """With no extra moments there is no test, but then the match should be all but exact."""
    return (
        inference.distance > 1 if math.isnan(inference.p_value) else inference.p_value < _DOUBTFUL
    )


def _key(point: np.ndarray) -> tuple[float, ...]:
    """A point, rounded so that the way to its parameters and back leads to the same runs."""
    return tuple(point.round(12).tolist())


def _as_dict(wording: str, moments: object) -> dict[str, Any]:
    if not hasattr(moments, "items"):
        raise TypeError(f"{wording} a dict of numbers by name, not {brief(moments)}.")
    return dict(moments.items())


def _checked_target(target: object) -> dict[str, float]:
    moments = _as_dict("target must be", target)
    return {name: FINITE.number(f"The target of {name}", value) for name, value in moments.items()}


def _check_sizes(names: list[str], box: Bounds, replications: int, estimating: bool) -> None:
    if "seed" in box.names:
        raise ValueError("bounds cannot hold seed. Each replication gets its own from seed=.")
    if len(names) < len(box):
        raise ValueError(
            f"There are fewer moments ({', '.join(map(str, names)) or 'none'}) than parameters "
            f"({', '.join(box.names)}). Add moments, or fix a parameter inside build."
        )
    if estimating and replications < len(names) + 2:
        raise ValueError(
            f"The covariance of {len(names)} moments takes at least {len(names) + 2} replications "
            f"to estimate, but there are {replications}. Ask for more, or give covariance=."
        )
