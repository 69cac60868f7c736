"""The ways in which a group of learners holds its beliefs, and what a new way is built from.

docs/extending.md shows how. The names here are public.
"""

from .base import Beliefs
from .choosing import beliefs_for
from .columns import EVIDENCE, EVIDENCE_PRECISION, LEARNER, SINCE, VARIANCE

__all__ = [
    "EVIDENCE",
    "EVIDENCE_PRECISION",
    "LEARNER",
    "SINCE",
    "VARIANCE",
    "Beliefs",
    "beliefs_for",
]
