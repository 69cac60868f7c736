"""Turns the methods of a `compiled = True` class into machine code.

Describe what `self` has, read a method with `Reading`, and pass that and a `Call` to
`stages.compile_call`. Only `stages` and the modules under it load numba.
"""

from .interface import POINTERS, ArraySlot, Call, Member, Reporting, Result, Settable, Slot
from .reading import CompileError, Constant, Reading

__all__ = [
    "POINTERS",
    "ArraySlot",
    "Call",
    "CompileError",
    "Constant",
    "Member",
    "Reading",
    "Reporting",
    "Result",
    "Settable",
    "Slot",
]
