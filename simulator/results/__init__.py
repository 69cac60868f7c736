"""The tables and plots of one run."""

from .results import Results

__all__ = ["Results"]
