"""States of several variables, and states of which each agent has its own."""
