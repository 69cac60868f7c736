"""A sum of terms, with noise and perhaps a trend, and the search for its best parameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from beliefsim.simulator.estimation import Axis, maximise

from ..gaussian.built_in import BrownianMotion, LinearTrend
from ..gaussian.dense import evaluate
from ..gaussian.process import Constant, GaussianProcess, Sum
from .likelihood import Fixed, Likelihood, Profile
from .rows import Rows
from .terms import Term

_MOST_GRID = 5000  # a larger grid gives way to a scatter of points
_MOST_DENSE_ROWS = 2000  # each trial factorises their whole covariance


@dataclass(frozen=True)
class Calibration:
    """A fitted process, the variance of the noise around it, and how well the two fit.

    `parameters` holds the arguments of a built-in process, with names such as "0.sigma" for the
    terms of a sum; or else the fitted arguments of a user's own. There are no standard errors:
    docs/calibration.md shows how to get intervals by simulation.

    >>> Calibration(BrownianMotion(), 0.0, log_likelihood=-10.0, n_parameters=1).aic
    22.0
    """

    process: GaussianProcess
    noise_variance: float
    log_likelihood: float
    n_parameters: int
    parameters: dict[str, Any] = field(default_factory=dict, hash=False)

    @property
    def aic(self) -> float:
        """Akaike's criterion. Lower is better, between fits of one series."""
        return 2 * self.n_parameters - 2 * self.log_likelihood


class _Trial(NamedTuple):
    """The terms at one shape, their factors, and the variance that noise is a multiple of."""

    units: list[GaussianProcess]
    factors: list[float]
    reference: float
    likelihood: Likelihood


class Model:
    """These terms plus noise, for these rows. A coordinate's name is `k.name`, for term k."""

    def __init__(self, terms: Sequence[Term], trend: bool, rows: Rows) -> None:
        self.terms, self.trend, self.rows = terms, trend, rows
        self.name = " + ".join([term.name for term in terms] + ["trend"] * trend)
        self.diffuse = any(term.diffuse for term in terms)
        self.own_size = any(term.own_size for term in terms)
        self.own_mean = any(term.own_mean for term in terms)
        self.least_noise = rows.noise * max(term.least_noise for term in terms)
        self.ranges = {
            f"{k}.{name}": axis
            for k, term in enumerate(terms)
            for name, axis in term.ranges.items()
        }
        sized = [k for k, term in enumerate(terms) if term.moves and not term.own_size]
        fitted_level = not self.diffuse and not self.own_mean
        self.n_parameters = len(self.ranges) + len(sized) + fitted_level + trend + rows.noise
        # The first size is the overall scale, which has a closed form.
        reach = math.log(rows.steps) + 1
        for k in sized if self.own_size else sized[1:]:
            self.ranges[f"{k}.weight"] = Axis.even(-reach, reach, reach / 2, beyond=12)
        self._sides = np.column_stack([rows.values, np.ones(len(rows))])
        if trend:
            self._sides = np.column_stack([self._sides, rows.times / rows.span])

    def obstacle(self) -> str | None:
        """Why the model can't be fitted to these rows, if it can't."""
        count, most = len(self.rows), min(term.most_rows for term in self.terms)
        if all(term.settled for term in self.terms) and not self.rows.noise:
            return f"{self.name} can't pass through every row of a series. Use noise=True."
        if count <= self.n_parameters:
            return (
                f"{self.name} needs at least {self.n_parameters + 1} rows to be calibrated, but "
                f"the series has {count}."
            )
        if count > _MOST_DENSE_ROWS and self._is_dense():
            most = _MOST_DENSE_ROWS
        if count > most:
            return (
                f"{self.name} can be calibrated to at most {most:,} rows, but the series has "
                f"{count:,}. Use a part of it, or a process with a state-space form, such as "
                "Matern or BrownianMotion."
            )
        return None

    def fit(self) -> Calibration | None:
        """The best parameters, or None if the rows are impossible under all of them."""
        names = list(self.ranges)

        @lru_cache(maxsize=1)  # the noise varies fastest, and needs no new process
        def prepared(*shape: float) -> _Trial | None:
            return self._trial(dict(zip(names, shape, strict=True)))

        def profile(point: dict[str, float]) -> tuple[Profile, float]:
            trial = prepared(*(point[name] for name in names))
            if trial is None:
                return Profile(-math.inf), 0.0
            noise = trial.reference * _noise_ratio(point) + self.least_noise
            return trial.likelihood(noise), noise

        def height(**point: float) -> float:
            return profile(point)[0].log_likelihood

        point = {"log_noise": 0.0}  # noise alone has no other variance to be a multiple of
        if any(term.moves for term in self.terms):
            ranges = self._with_noise()
            point = maximise(height, ranges, rows=len(self.rows)).parameters if ranges else {}
            silent = {name: point[name] for name in names}
            if len(silent) < len(point) and height(**silent) > height(**point) - 1e-9:
                point = silent
        best, noise = profile(point)
        trial = prepared(*(point[name] for name in names))
        if trial is None or best.log_likelihood == -math.inf:
            return None
        own = [self._shape(k, point) for k, term in enumerate(self.terms) if not term.built_in]
        process, spread = self._process(trial, best), self.rows.spread
        return Calibration(
            process,
            float(noise * best.scale * spread**2),
            float(best.log_likelihood - (len(self.rows) - 1) * math.log(spread)),
            self.n_parameters,
            {name: value for shape in own for name, value in shape.items()}
            if own
            else _arguments(process),
        )

    def _with_noise(self) -> dict[str, Axis | tuple[float, float]]:
        """All the ranges to search. Grids are used if every term has them, and few enough."""
        ranges, rows = dict(self.ranges), self.rows
        sizes = [len(axis.grid) if isinstance(axis, Axis) else math.inf for axis in ranges.values()]
        if math.prod(sizes) > _MOST_GRID:
            # Gradients would lose their way on the plateau of a small noise's logarithm.
            return ranges | ({"noise_share": (0.0, 0.999)} if rows.noise else {})
        if rows.noise and len(self.terms) > 1:
            ranges["log_noise"] = Axis.even(-7, 1, 4, beyond=20)
        elif rows.noise:
            loudest = (3 if self.terms[0].name == "LinearTrend" else 2) * math.log(len(rows)) + 2
            ranges["log_noise"] = Axis.even(-7, loudest, 2.5, beyond=23)
        return ranges

    def _shape(self, k: int, point: dict[str, float]) -> dict[str, float]:
        return {name: point[f"{k}.{name}"] for name in self.terms[k].ranges}

    def _trial(self, point: dict[str, float]) -> _Trial | None:
        try:
            return self._prepare(point)
        except (ValueError, OverflowError):
            return None  # a process may refuse some of its parameters

    def _prepare(self, point: dict[str, float]) -> _Trial:
        rows, terms = self.rows, self.terms
        units = [term.make(**self._shape(k, point)) for k, term in enumerate(terms)]
        factors, reference = [1.0], 1.0
        if len(terms) > 1:
            factors = [self._factor(k, unit, point) for k, unit in enumerate(units)]
        elif terms[0].own_size:
            factors = [1 / rows.spread]
        elif terms[0].fades:
            reference = 1 - float(units[0].covariance(0.0, rows.gap))
        scaled = [unit if f == 1 else f * unit for f, unit in zip(factors, units, strict=True)]
        if self.diffuse and not all(term.built_in for term in terms):
            scaled.append(Constant())  # any variance at the start will do, but zero
        sides, level = self._sides, None
        if self.own_mean:
            means = self._means(units, rows.times)
            sides = sides.copy()
            sides[:, 0] -= (means - means[0]) / rows.spread
            level = (means[0] - rows.first) / rows.spread
        fixed = Fixed(level, 1.0 if self.own_size else None)
        total = scaled[0] if len(scaled) == 1 else Sum(scaled)
        likelihood = Likelihood(total, rows.times, sides, self.diffuse, fixed)
        return _Trial(units, factors, reference, likelihood)

    def _factor(self, k: int, unit: GaussianProcess, point: dict[str, float]) -> float:
        """In a sum, a weight is the log of a term's variance over a quarter of the series."""
        term, lag = self.terms[k], self.rows.span / 4
        if term.own_size:
            return 1 / self.rows.spread
        variance = 1.0
        if term.moves and (term.fades or term.diffuse):
            start, cross, end = unit.covariance(np.array([0, 0, lag]), np.array([0, lag, lag]))
            variance = max((start + end) / 2 - cross, 1e-12 * start)
        return math.sqrt(math.exp(point.get(f"{k}.weight", 0.0)) / variance)

    def _means(self, units: list[GaussianProcess], times: np.ndarray) -> np.ndarray:
        return np.sum([evaluate(unit, "mean", times) for unit in units], axis=0)

    def _is_dense(self) -> bool:
        if len(self.terms) == 1 and self.terms[0].most_rows < math.inf:
            return False  # it has a route of its own
        for term in self.terms:
            shape = {
                name: axis.grid[0] if isinstance(axis, Axis) else 0.0
                for name, axis in term.ranges.items()
            }
            # A user's process has usual values of its own.
            if term.make(**shape if term.built_in else {}).state_space is None:
                return True
        return False

    def _process(self, trial: _Trial, best: Profile) -> GaussianProcess:
        """The fitted terms, in the series' own units."""
        rows, terms = self.rows, self.terms
        size = rows.spread * math.sqrt(best.scale)
        fitted = [
            _resized(term, unit, factor * size)
            for term, unit, factor in zip(terms, trial.units, trial.factors, strict=True)
        ]
        drift = best.drift * rows.spread / rows.span
        level = rows.first + rows.spread * best.level
        holder = next((k for k, term in enumerate(terms) if term.diffuse), 0)
        if self.diffuse:
            rest = rows.spread * (rows.values - best.drift * rows.times / rows.span)
            level = rows.first + (0 if any(term.moves for term in terms) else rest.mean())
            if terms[holder].built_in:
                fitted[holder] = _with(fitted[holder], sigma0=float(rest.std(ddof=1)))
        if self.own_mean:
            level = level - self._means(trial.units, rows.times[:1]).item() if self.diffuse else 0.0
        if terms[holder].built_in:
            fitted[holder], level = _with(fitted[holder], level=level), 0.0
        if type(fitted[holder]) in (BrownianMotion, LinearTrend) and terms[holder].built_in:
            fitted[holder], drift = _with(fitted[holder], drift=drift), 0.0
        if drift:
            fitted.append(LinearTrend(sigma=0, sigma0=0, drift=drift))
        return (fitted[0] if len(fitted) == 1 else Sum(_slowest_first(fitted))) + level


def _arguments(process: Any) -> dict[str, Any]:
    """Those that make a built-in process, or each term of a sum of them."""
    if isinstance(process, Sum):
        terms = enumerate(map(_arguments, process.terms))
        return {f"{k}.{name}": value for k, term in terms for name, value in term.items()}
    return {each.name: getattr(process, each.name) for each in fields(process)}


def _noise_ratio(point: dict[str, float]) -> float:
    if "noise_share" in point:
        return (point["noise_share"] / (1 - point["noise_share"])) ** 2
    return math.exp(point.get("log_noise", -math.inf))


def _resized(term: Term, unit: GaussianProcess, size: float) -> GaussianProcess:
    """A term at its fitted size. If diffuse, it is left with no variance at the start."""
    if term.own_size:
        return unit
    if not term.built_in:
        return size * unit
    sizes = {
        name: size * getattr(unit, name) for name in ("sigma", "sigma0") if hasattr(unit, name)
    }
    return _with(unit, **sizes | ({"sigma0": 0.0} if term.diffuse else {}))


def _with(process: GaussianProcess, **values: float) -> GaussianProcess:
    """A built-in process with other values. They are all dataclasses."""
    return replace(process, **values)  # type: ignore[type-var]


def _slowest_first(terms: list[GaussianProcess]) -> list[GaussianProcess]:
    """Terms of one kind, which a search finds in any order, by falling half-life or length."""

    def slowness(term: GaussianProcess) -> float:
        return getattr(term, "half_life", getattr(term, "length", 0.0))

    alike = {type(t): sorted((u for u in terms if type(u) is type(t)), key=slowness) for t in terms}
    return [alike[type(term)].pop() for term in terms]
