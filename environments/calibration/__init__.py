"""Fitting processes to a series."""
