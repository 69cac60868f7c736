"""Populations put together for a question, the command line and the report."""

from .scenario import Findings, Outcome, Scenario

__all__ = ["Findings", "Outcome", "Scenario"]
