"""From data to parameters: one search, and one `Fit`."""

from .bounds import Axis, Bounds
from .fit import Fit, FitWarning, compare_fits
from .likelihood import maximum_likelihood
from .moments import match_moments
from .population import Population
from .search import Maximum, least_squares, maximise, refine

__all__ = [
    "Axis",
    "Bounds",
    "Fit",
    "FitWarning",
    "Maximum",
    "Population",
    "compare_fits",
    "least_squares",
    "match_moments",
    "maximise",
    "maximum_likelihood",
    "refine",
]
