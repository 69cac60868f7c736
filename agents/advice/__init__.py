"""Learners on a graph, each generation of which hears the one before."""
