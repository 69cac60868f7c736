"""A group as its user sees it: reading it, changing it, and copying it."""
