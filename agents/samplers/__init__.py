"""Agents that gather evidence until it is worth choosing."""
