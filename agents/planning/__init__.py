"""Plans of which precisions to buy, for agents that care about their later selves."""

from .outlooks import Outlook, next_wakeup, outlook_of
from .plan import optimal_plan

__all__ = ["Outlook", "next_wakeup", "optimal_plan", "outlook_of"]
