"""The result of every estimation, and the ranking of several."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..checks import INSIDE, brief, choices
from .population import Population

if TYPE_CHECKING:
    import pandas as pd


class FitWarning(UserWarning):
    """A fit ended on a bound, did not converge, or left a parameter unidentified.

    >>> found = Fit(parameters={"a": 1}, bounds={"a": (0, 9)}, matrix=[[1]], converged=False)
    >>> with warnings.catch_warnings(action="ignore", category=FitWarning):
    ...     found.warn()
    >>> found.notes
    ['The search has not converged, so a better fit may exist.']
    """


class Profile(Protocol):
    """Finds a parameter's interval from the likelihood itself."""

    def __call__(self, name: str, level: float, precision: float, /) -> tuple[float, float]: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    """Estimates, and how sure they are.

    A standard error is NaN for a parameter on its bound, and infinite for one that the data do not
    identify. What does not apply, such as the likelihood of a fit to moments, is NaN or None.

    >>> found = Fit(parameters={"a": 1.0}, bounds={"a": (0, 9)}, matrix=[[0.04]])
    >>> found.standard_errors
    {'a': 0.2}
    >>> found.intervals().round(2)
                low  high
    parameter
    a          0.61  1.39
    """

    parameters: dict[str, float]
    bounds: Mapping[str, tuple[float, float]]
    #: The covariance, in the order of `parameters`, over what is identified and not on a bound.
    matrix: ArrayLike
    converged: bool = True
    at_bounds: tuple[str, ...] = ()
    unidentified: tuple[str, ...] = ()
    log_likelihood: float = math.nan
    n_rows: int = 0
    profile: Profile | None = None
    #: What a model's own fitting function has to add to the `notes`.
    remarks: tuple[str, ...] = ()
    subjects: "pd.DataFrame | None" = None
    populations: Mapping[str, Population] = field(default_factory=dict)
    moments: "pd.DataFrame | None" = None
    p_value: float = math.nan

    @property
    def standard_errors(self) -> dict[str, float]:
        """By name."""
        errors = dict(zip(self.parameters, np.sqrt(np.diag(self.matrix)).tolist(), strict=True))
        errors |= dict.fromkeys(self.at_bounds, math.nan)
        return errors | dict.fromkeys(self.unidentified, math.inf)

    @property
    def covariance(self) -> "pd.DataFrame":
        """A table by name. It is NaN beside a parameter that has no finite standard error."""
        import pandas as pd

        errors = np.array(list(self.standard_errors.values()))
        known = np.isfinite(errors)
        matrix = np.where(np.outer(known, known), self.matrix, math.nan)
        np.fill_diagonal(matrix, errors**2)
        return pd.DataFrame(matrix, list(self.parameters), list(self.parameters))

    @property
    def spreads(self) -> dict[str, float]:
        """Each varying parameter's standard deviation across subjects, on the logit scale."""
        return {name: population.spread for name, population in self.populations.items()}

    @property
    def n_parameters(self) -> int:
        """The parameters and the spreads."""
        return len(self.parameters) + len(self.populations)

    @property
    def aic(self) -> float:
        """Akaike's information criterion: lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """Schwarz's criterion, by the number of rows: lower is better."""
        return math.log(max(self.n_rows, 1)) * self.n_parameters - 2 * self.log_likelihood

    @property
    def notes(self) -> list[str]:
        """A sentence for each reason to distrust the fit."""
        notes = list(self.remarks)
        if not self.converged:
            notes.append("The search has not converged, so a better fit may exist.")
        for name in self.at_bounds:
            if name not in self.unidentified:
                value, (low, high) = self.parameters[name], self.bounds[name]
                side, bound = ("lower", low) if value - low < high - value else ("upper", high)
                notes.append(
                    f"{name} ended on its {side} bound, {bound:g}. Unless that is a natural "
                    "limit, widen the bounds or check the data's units."
                )
        if self.unidentified:
            notes.append(
                f"The data do not identify {', '.join(self.unidentified)}: "
                "other values fit as well."
            )
        return notes

    def warn(self, stacklevel: int = 2) -> None:
        """Give the `notes`, if there are any, as one `FitWarning`."""
        if notes := self.notes:
            warnings.warn(" ".join(notes), FitWarning, stacklevel=stacklevel + 1)

    def intervals(self, level: float = 0.95, precision: float = 0.002) -> "pd.DataFrame":
        """A table of `low` and `high` by name, within the bounds.

        For a likelihood they come from its profile, which is computed now. The ends are good to
        `precision` of a standard error, and a coarser one is quicker.
        """
        import pandas as pd

        level = INSIDE.number("level", level)
        precision = INSIDE.number("precision", precision)
        interval = self.profile or self._normal_interval
        ends = [interval(name, level, precision) for name in self.parameters]
        return pd.DataFrame(ends, pd.Index(self.parameters, name="parameter"), ["low", "high"])

    def _normal_interval(self, name: str, level: float, precision: float) -> tuple[float, float]:
        value, (low, high) = self.parameters[name], self.bounds[name]
        k = list(self.parameters).index(name)
        error = math.sqrt(np.diag(self.matrix)[k])
        if name in self.unidentified or not error > 0:
            return low, high
        reach = NormalDist().inv_cdf((1 + level) / 2) * error
        return max(value - reach, low), min(value + reach, high)

    def population(self, name: str) -> Population:
        """How a parameter is distributed across subjects. A field of an agent can take it."""
        if self.subjects is None:
            raise ValueError("This fit has no population. Give maximum_likelihood a column as by=.")
        if name in self.populations:
            return self.populations[name]
        if name not in self.parameters:
            raise ValueError(f"There is no parameter {name!r}. {choices(name, self.parameters)}")
        return Population(self.parameters[name], 0.0, *self.bounds[name])

    def standard_errors_of(self, derive: Callable[..., Mapping[str, float]]) -> dict[str, float]:
        """The standard error of each quantity in `derive(**parameters)`, by the delta method.

        It is NaN or infinite if that of a parameter on which the quantity depends is.
        """
        centre = derive(**self.parameters)
        errors = np.array(list(self.standard_errors.values()))
        slopes = np.empty((len(centre), len(errors)))
        for k, (name, value) in enumerate(self.parameters.items()):
            low, high = self.bounds[name]
            step = 1e-7 * (min(value, high - low) if low > 0 else high - low)
            step = step if value + step <= high else -step
            moved = derive(**self.parameters | {name: value + step})
            slopes[:, k] = [(moved[key] - centre[key]) / step for key in centre]
        variances = np.einsum("ij,jk,ik->i", slopes, np.asarray(self.matrix), slopes)
        unknown = np.where((slopes != 0) & ~np.isfinite(errors), errors, 0).sum(axis=1)
        return dict(zip(centre, (np.sqrt(abs(variances)) + unknown).tolist(), strict=True))

    def __repr__(self) -> str:
        errors = {name: f"± {error:.2g}" for name, error in self.standard_errors.items()}
        errors |= dict.fromkeys(self.at_bounds, "(on its bound)")
        errors |= dict.fromkeys(self.unidentified, "(not identified)")
        lines = [f"{name} = {value:.4g} {errors[name]}" for name, value in self.parameters.items()]
        if self.subjects is not None:
            lines.append(f"over {len(self.subjects):,} subjects")
        if not math.isnan(self.log_likelihood):
            lines.append(f"log-likelihood {self.log_likelihood:,.2f}")
        if not math.isnan(self.p_value):
            lines.append(f"p = {self.p_value:.2g}")
        return " ".join([f"<Fit: {', '.join(lines)}.", *self.notes]) + ">"


def compare_fits(fits: Mapping[str, Fit]) -> "pd.DataFrame":
    """Fits to the same data, best first, indexed by name.

    Likelihoods are ranked by `aic`. The table also has `delta_aic` (from the best), Akaike's
    `weight`, `bic`, `log_likelihood`, `n_parameters` and `converged`. Fits to moments are ranked by
    `p_value`. Raises ValueError for a mix of the two kinds, or for fits to different data.

    >>> one = Fit(parameters={"a": 1}, bounds={"a": (0, 9)}, matrix=[[1]], log_likelihood=-5)
    >>> two = Fit(parameters={"b": 1}, bounds={"b": (0, 9)}, matrix=[[1]], log_likelihood=-3)
    >>> compare_fits({"one": one, "two": two}).delta_aic.to_dict()
    {'two': 0, 'one': 4}
    """
    import pandas as pd

    if not isinstance(fits, Mapping) or not fits:
        raise TypeError(f"compare_fits takes a dict of fits by name, not {brief(fits)}.")
    first = next(iter(fits))
    for name, fit in fits.items():
        if not isinstance(fit, Fit):
            raise TypeError(f"{name} must be a Fit, but is {brief(fit)}.")
        if _data(fit) != _data(fits[first]):
            raise ValueError(
                f"Only fits to the same data can be ranked, but {first} is to "
                f"{_data(fits[first])}, and {name} to {_data(fit)}."
            )
    by_moments = fits[first].moments is not None
    measures = ["p_value"] if by_moments else ["aic", "bic", "log_likelihood"]
    columns = [*measures, "n_parameters", "converged"]
    rows = [[getattr(fit, column) for column in columns] for fit in fits.values()]
    table = pd.DataFrame(rows, pd.Index(list(fits), name="name"), columns)
    if by_moments:
        return table.sort_values("p_value", ascending=False, kind="stable")
    table.insert(1, "delta_aic", table.aic - table.aic.min())
    odds = np.exp(-table.delta_aic / 2)
    table.insert(2, "weight", odds / odds.sum())
    return table.sort_values("aic", kind="stable")


def _data(fit: Fit) -> str:
    if fit.moments is None:
        return f"{fit.n_rows:,} rows"
    return f"the moments {fit.moments.target.sort_index().to_dict()}"
