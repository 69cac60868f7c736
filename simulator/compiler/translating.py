"""Compiles the engine's `Hook` as a `Call`."""

from ..layout import BUSY, ID, REFUSED
from ..routine import Hook, Refused
from .interface import Call, Reporting, Result, Slot
from .reading import Reading
from .stages import compile_call


def compile_hook(reading: Reading, hook: Hook) -> int:
    """The address of a stage that calls the hook's method for each agent."""
    arguments = (Slot(*hook.argument),) if hook.argument else ()
    results = (Result(Slot(*hook.result), hook.rule, hook.least),) if hook.result else ()
    call = Call(arguments, results, Slot(*hook.guard) if hook.guard else None)
    return compile_call(reading, call, Reporting(ID, BUSY, REFUSED, Refused))
