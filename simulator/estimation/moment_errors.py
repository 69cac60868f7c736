"""How far simulated moments may stray from their target by chance, and what that says of a fit.

docs/moments.md gives the formulas.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..checks import FINITE, brief

#: A parameter whose standard error is more than this share of its range is not identified.
WIDEST_ERROR = 0.5

_ROUNDING = 1e-10
_EXACT = 1e-4  # the error allowed in a moment that never varies, as a share of its size
_EXACT_COMBINATION = 1e-3  # and in such a combination of moments, as a share of their errors


@dataclass(frozen=True)
class Noise:
    """The covariance of the target less the mean of the runs.

    Attributes:
        errors: Each moment's standard error.
        whitening: Turns the gaps into independent numbers of variance 1.
        exact: Which of those numbers stand for something that never varies.
        freedom: The degrees of freedom with which the covariance is known.
    """

    errors: np.ndarray
    whitening: np.ndarray
    exact: np.ndarray
    freedom: float

    @classmethod
    def of(cls, runs: np.ndarray, target: np.ndarray, covariance: np.ndarray | None) -> "Noise":
        """From a row of moments for each run, and the target's `covariance` if that is known."""
        replications = len(runs)
        of_one_run = np.atleast_2d(np.cov(runs, rowvar=False))
        estimated = of_one_run / replications + (of_one_run if covariance is None else 0)
        total = estimated if covariance is None else estimated + covariance

        sizes = np.maximum(abs(target), abs(runs).max(axis=0))
        errors = np.sqrt(np.diag(total))
        fixed = errors <= _ROUNDING * sizes
        usual = np.where(target != 0, abs(target), np.where(sizes > 0, sizes, 1))
        errors = np.where(fixed, _EXACT * usual, errors)
        correlation = total / np.outer(errors, errors)
        variances, directions = np.linalg.eigh(correlation[np.ix_(~fixed, ~fixed)])
        exact = np.concatenate([variances < _ROUNDING, np.ones(fixed.sum(), bool)])
        variances = np.where(variances < _ROUNDING, _EXACT_COMBINATION**2, variances)
        standard = np.diag(1 / errors)
        whitening = np.vstack(
            [(directions / np.sqrt(variances)).T @ standard[~fixed], standard[fixed]]
        )

        # Satterthwaite's rule for matrices: only the part that comes from the runs is uncertain.
        share = whitening[~exact] @ estimated @ whitening[~exact].T
        doubt, rank = np.trace(share @ share) + np.trace(share) ** 2, len(share)
        freedom = (replications - 1) * (rank + rank**2) / doubt if doubt > 0 else math.inf
        return cls(errors, whitening, exact, min(freedom, 1e9))


@dataclass(frozen=True)
class Inference:
    """What the gaps and their slopes at the best point say, for parameters in the unit cube.

    Attributes:
        freedom: The degrees of freedom of Student's t for an interval.
        distance: The sum of the squared whitened gaps: Hansen's J.
    """

    covariance: np.ndarray
    identified: np.ndarray
    freedom: float
    distance: float
    p_value: float

    @classmethod
    def of(cls, gaps: np.ndarray, slopes: np.ndarray, noise: Noise) -> "Inference":
        """`slopes` has a row for each moment and a column for each parameter."""
        from scipy.special import fdtrc

        distance = float(np.sum((noise.whitening @ gaps) ** 2))
        slopes = noise.whitening @ slopes
        _, strengths, directions = np.linalg.svd(slopes, full_matrices=False)
        covariance = directions.T / np.maximum(strengths, 0.01) ** 2 @ directions
        identified = np.sqrt(np.diag(covariance)) <= WIDEST_ERROR

        # The noisy moments less the parameters that are left for them to settle.
        extra = int((~noise.exact).sum()) - (_rank(slopes) - _rank(slopes[noise.exact]))
        freedom = max(noise.freedom - extra, 1.0)
        p_value = math.nan
        if extra > 0:
            statistic = distance * (freedom + 1) / (noise.freedom * extra)
            p_value = float(fdtrc(extra, freedom + 1, statistic))
            # Weights that are estimated follow the runs' luck, which the plain formula overlooks.
            covariance = covariance * (noise.freedom + distance) / freedom
        return cls(covariance, identified, freedom, distance, p_value)


def checked_covariance(given: object, names: list[str]) -> np.ndarray:
    """A matrix in the order of `names`, from a table, a matrix, or only the variances."""
    import pandas as pd

    if isinstance(given, Mapping):
        nested = any(isinstance(row, Mapping | pd.Series) for row in given.values())
        given = pd.DataFrame(given) if nested else pd.Series(given)
    if isinstance(given, pd.Series | pd.DataFrame) and not isinstance(given.index, pd.RangeIndex):
        for name in names:
            if not all(name in axis for axis in given.axes):
                raise ValueError(f"covariance lacks the moment {name!r}.")
        given = given.loc[names, names] if given.ndim == 2 else given.loc[names]
    matrix = np.atleast_1d(FINITE.array("covariance", given))
    matrix = np.diag(matrix) if matrix.ndim == 1 else matrix
    if matrix.shape != (len(names), len(names)):
        raise ValueError(
            f"covariance must have a row and a column, or a variance, for each of the "
            f"{len(names)} moments, but is {brief(given)}."
        )
    errors = np.sqrt(abs(np.diag(matrix)))
    errors[errors == 0] = 1
    correlation = matrix / np.outer(errors, errors)
    if abs(correlation - correlation.T).max() > 1e-6 or np.linalg.eigvalsh(correlation)[0] < -1e-6:
        raise ValueError(
            "covariance must be symmetric, and give no moment or combination of moments a negative "
            "variance."
        )
    return matrix


def _rank(slopes: np.ndarray) -> int:
    """How many combinations of the parameters these whitened moments identify."""
    return int(np.linalg.matrix_rank(slopes, tol=1 / WIDEST_ERROR)) if slopes.size else 0
