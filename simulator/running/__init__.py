"""Carries out a group's wake-ups: in strides of machine code, or stage by stage from Python."""
