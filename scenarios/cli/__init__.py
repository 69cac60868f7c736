"""The `beliefsim` command."""

from .group import main

__all__ = ["main"]
