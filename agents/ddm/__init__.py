"""Drift-diffusion."""
