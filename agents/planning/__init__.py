"""Plans of which precisions to buy, for agents that care about their later selves."""
