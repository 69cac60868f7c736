"""Plans of which precisions to buy, for agents that care about their later selves."""

from .plan import optimal_plan

__all__ = ["optimal_plan"]
