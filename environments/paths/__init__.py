"""Paths of processes, as a simulation reads them."""
