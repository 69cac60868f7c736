"""The matrices that describe a linear system: their checks, and the law that they settle to."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import FINITE

MOST_DIMENSIONS = 512
_UNIT_ROOT = 2e-14  # a decay that is a smaller share of the fastest motion is taken for none
_ASYMMETRY = 1e-8  # how far from symmetric and positive semi-definite a correlation may be
_MILD_SWELL = 50  # a transition whose powers swell more before they fade is squared in Schur form
_MOST_SWELL = 1e6


class NotStationary(ValueError):
    """A system that has no stationary law was given no start."""


class Triangular(NamedTuple):
    """A discrete system in coordinates y = inverse @ x, where its transition is in Schur form."""

    transition: np.ndarray
    shocks: np.ndarray
    basis: np.ndarray
    inverse: np.ndarray


def first_coordinate(dimension: int) -> np.ndarray:
    loading = np.zeros(dimension)
    loading[0] = 1
    return loading


def square_matrix(name: str, values: ArrayLike) -> np.ndarray:
    given = FINITE.array(name, values)
    matrix = np.array(given, ndmin=2, order="C")
    if matrix.ndim > 2 or len(matrix) != matrix.shape[1] or not matrix.size:
        raise ValueError(f"{name} must be a square matrix, but has the shape {given.shape}.")
    if len(matrix) > MOST_DIMENSIONS:
        raise ValueError(f"{name} may have {MOST_DIMENSIONS} rows at most, but has {len(matrix)}.")
    return matrix


def shock_matrix(values: ArrayLike, dimension: int) -> np.ndarray:
    given = FINITE.array("shocks", values)
    matrix = np.atleast_2d(given)
    if matrix.ndim > 2 or len(matrix) != dimension:
        raise ValueError(
            f"shocks must have {dimension} rows, one for each variable, and a column for each "
            f"shock, but has the shape {given.shape}. For independent shocks, use np.diag."
        )
    return matrix.copy()


def loading_vector(values: ArrayLike | None, dimension: int) -> np.ndarray:
    if values is None:
        return first_coordinate(dimension)
    loading = np.array(FINITE.array("loading", values), ndmin=1)
    if loading.shape != (dimension,):
        raise ValueError(f"loading must have the shape ({dimension},), but has {loading.shape}.")
    return loading


def covariance_matrix(values: ArrayLike, dimension: int) -> np.ndarray:
    matrix = square_matrix("covariance0", values)
    if len(matrix) != dimension:
        raise ValueError(
            f"covariance0 must have the shape {(dimension, dimension)}, but has {np.shape(values)}."
        )
    sd = np.sqrt(np.abs(matrix.diagonal()))
    known, sd = sd == 0, np.where(sd == 0, 1.0, sd)
    correlation = matrix / sd / sd[:, None]
    if np.abs(correlation - correlation.T).max() > _ASYMMETRY:
        raise ValueError("covariance0 must be symmetric, but differs from its transpose.")
    if matrix[known].any() or np.linalg.eigvalsh(correlation)[0] < -_ASYMMETRY:
        raise ValueError(
            "covariance0 must be positive semi-definite, but gives some combination of the "
            "variables a negative variance."
        )
    return (matrix + matrix.T) / 2


def speed_of(F: np.ndarray) -> float:
    """A bound on how fast a drift moves the state, whatever the variables' units."""
    balanced, _ = _balanced(F)
    return float(max(np.linalg.norm(balanced, 1), np.linalg.norm(balanced, np.inf)))


def continuous_long_run(F: np.ndarray, L: np.ndarray) -> np.ndarray:
    """The stationary covariance of dx = F x dt + L dW."""
    from scipy.linalg import solve_continuous_lyapunov

    balanced, units = _balanced(F)
    growth = np.linalg.eigvals(balanced).real.max()
    if growth >= -_UNIT_ROOT * speed_of(F):
        raise _not_stationary(f"drift has an eigenvalue of real part {growth + 0:.6g}")
    scaled = L / units[:, None]
    covariance = solve_continuous_lyapunov(balanced, -scaled @ scaled.T)
    return (covariance + covariance.T) / 2 * np.outer(units, units)


def discrete_long_run(A: np.ndarray, L: np.ndarray, triangular: Triangular | None) -> np.ndarray:
    """Σ Aᵏ L Lᵀ Aᵏᵀ, by doubling. Unlike a Lyapunov solver's answer, it is never indefinite."""
    if not _is_stable(A):
        raise _not_stationary(f"transition has an eigenvalue of size {_radius(A):.6g}")
    basis = np.eye(len(A))
    if triangular:
        A, L, basis, _ = triangular
    covariance = L @ L.T
    with np.errstate(over="ignore", invalid="ignore"):
        for _doubling in range(64):
            longer = covariance + A @ covariance @ A.T
            if np.array_equal(longer, covariance) and np.isfinite(longer).all():
                covariance = basis @ covariance @ basis.T
                return (covariance + covariance.T) / 2
            covariance, A = longer, A @ A
    raise _not_stationary("transition has an eigenvalue of size 1, to rounding")


def triangular_form(A: np.ndarray, L: np.ndarray) -> Triangular | None:
    """The form in which to square a stable transition, if squaring it as it is would cancel.

    That happens where several roots lie close together, near 1.
    """
    if not _is_stable(A) or _swell(A, _MILD_SWELL) <= _MILD_SWELL:
        return None
    from scipy.linalg import schur

    balanced, units = _balanced(A)
    T, U = schur(balanced)
    form = Triangular(T, U.T @ (L / units[:, None]), units[:, None] * U, U.T / units)
    for _ in range(64):
        if not _exchange(U @ T @ U.T) <= _MOST_SWELL:
            raise NotStationary(
                "transition has so many roots so near to 1 that rounding would hide the shocks. "
                "Use variables that are further from collinear, such as differences."
            )
        T = T @ T
    return form


def _swell(A: np.ndarray, enough: float) -> float:
    """The largest `_exchange` of A, A², A⁴, …, or the first that is more than `enough`."""
    largest = size = _exchange(A)
    for _ in range(64):
        if not 1e-3 < size <= enough:
            break
        A = A @ A
        size = _exchange(A)
        largest = max(largest, size)
    return largest


def _exchange(A: np.ndarray) -> float:
    """The largest √|Aᵢⱼ Aⱼᵢ|: a size that does not depend on the variables' units."""
    return float(np.sqrt(np.abs(A * A.T).max()))


def _radius(A: np.ndarray) -> float:
    return float(np.abs(np.linalg.eigvals(A)).max())


def _is_stable(A: np.ndarray) -> bool:
    return _radius(A) < 1 - _UNIT_ROOT


def _balanced(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix in the units that make its rows and columns alike in size, and those units."""
    from scipy.linalg import matrix_balance

    with np.errstate(invalid="ignore"):  # SciPy casts the units to integers, and then drops those
        balanced, (units, _) = matrix_balance(matrix, permute=False, separate=True)
    return balanced, units


def _not_stationary(evidence: str) -> ValueError:
    return NotStationary(
        f"{evidence}, so the system is explosive or has a unit root, and has no stationary law to "
        "start from. Give covariance0, its covariance at time 0."
    )
