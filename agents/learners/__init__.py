"""Agents that buy signals about a changing state."""
