"""Turns the methods of a `compiled = True` class into machine code."""
