"""The one way to spread work over processes: for sweeps, for fits, and for users."""

from .bars import progress_bar
from .pool import Pool, Submits

__all__ = ["Pool", "Submits", "progress_bar"]
