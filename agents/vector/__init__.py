"""Learners about several variables, and what a new way of choosing their signals is built from.

docs/extending.md shows how. The names here are public.
"""

from beliefsim.environments.linear.lanes import entry, item

from ..beliefs.columns import SPENDING
from ..beliefs.vector import COVARIANCES, MEANS
from .columns import (
    DESIGNED_LOADINGS,
    DESIGNED_PRECISIONS,
    INFORMATION,
    PRECISIONS,
    SOURCE_COSTS,
    SOURCE_LOADINGS,
    TARGET_LOADINGS,
    VECTOR_LEARNER,
)
from .group import VectorGroup
from .learner import VectorLearner
from .routines import Buying, Designing
from .sources import Source

__all__ = [
    "COVARIANCES",
    "DESIGNED_LOADINGS",
    "DESIGNED_PRECISIONS",
    "INFORMATION",
    "MEANS",
    "PRECISIONS",
    "SOURCE_COSTS",
    "SOURCE_LOADINGS",
    "SPENDING",
    "TARGET_LOADINGS",
    "VECTOR_LEARNER",
    "Buying",
    "Designing",
    "Source",
    "VectorGroup",
    "VectorLearner",
    "entry",
    "item",
]
