"""Populations put together for a question, and the command line."""
