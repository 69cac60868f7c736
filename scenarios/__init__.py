"""Populations put together for a question, the command line and the report."""

from .framework.scenario import DayFirst, DecimalMark, Findings, Outcome, Scenario, Sheet

__all__ = ["DayFirst", "DecimalMark", "Findings", "Outcome", "Scenario", "Sheet"]
