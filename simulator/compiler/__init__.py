"""Turns the methods of a `compiled = True` class into machine code.

Describe what `self` has, read a method with `Reading`, and pass that and a `Call` to
`stages.compile_call`. That loads numba only when it is called.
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
