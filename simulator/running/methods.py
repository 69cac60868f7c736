"""A class's methods as machine code, worked out once for all its groups that are laid out alike."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from .. import compiler
from ..engine.layout import COLUMN, ID, REFUSED, RUNNING, Column
from ..engine.members import Members
from ..engine.routine import Hook, Routine, Shaped
from .failures import Refused

_PLAIN_ONLY = {
    name: f"self.{name} is for plain agents"
    for name in ("sim", "group", "rng", "record", "process")
}
_REPORTING = compiler.Reporting(int(ID), int(RUNNING), int(REFUSED), Refused)


class CompiledHook(NamedTuple):
    """A hook's machine code, and what it holds that a user could change."""

    address: int
    constants: list[compiler.Constant]
    has_loops: bool


class Methods:
    """Reading a method takes longer than adding a small group, so each is read once."""

    def __init__(
        self,
        kind: type,
        attributes: tuple[tuple[str, Column | Shaped], ...],
        substitutes: tuple[tuple[str, Callable[..., Any] | str], ...],
        setters: tuple[tuple[str, Callable[..., Any]], ...],
        own_names: tuple[str, ...],
        cells: tuple[tuple[str, Column, type], ...],
        arrays: tuple[tuple[str, compiler.ArraySlot], ...],
    ) -> None:
        slots = {name: _slot(column) for name, column in attributes}
        known: dict[str, compiler.Member] = {**slots, **_PLAIN_ONLY, **dict(substitutes)}
        for name, setter in setters:
            known[name] = compiler.Settable(slots[name], setter)
        for name in own_names:
            known[name] = f"{name} is not a numeric field, or an array that has been set"
        for name, cell, number_type in cells:
            known[name] = compiler.Slot(int(cell), False, number_type, True)
        #: What `self` has in a compiled method, beside what its class has.
        self._known = known | dict(arrays)
        self._kind = kind
        self._compiled: dict[Hook, CompiledHook] = {}

    def compile(self, hook: Hook) -> CompiledHook:
        compiled = self._compiled.get(hook)
        if compiled is None or any(constant.changed() for constant in compiled.constants):
            from ..compiler.stages import compile_call

            reading = compiler.Reading(self._kind, hook.method, self._known)
            address = compile_call(reading, _call_of(hook), _REPORTING)
            compiled = CompiledHook(address, reading.constants, reading.has_loops)
            self._compiled[hook] = compiled
        return compiled


_shared_methods = lru_cache(maxsize=64)(Methods)  # a user's classes may be short-lived


def methods_of(routine: Routine, members: Members) -> Methods:
    """The methods of a group as it now is."""
    return _shared_methods(
        routine.setup.kind,
        tuple(routine.attributes.items()),
        tuple(routine.substitutes.items()),
        tuple((name, setter.compiled) for name, setter in routine.setters.items()),
        (*members.fields, *vars(members.template)),
        tuple((name, cell, members.fields[name].kind) for name, cell in members.cells.items()),
        array_slots(members),
    )


def array_slots(members: Members) -> tuple[tuple[str, compiler.ArraySlot], ...]:
    return tuple(
        (name, compiler.ArraySlot(members.array_constants[name], array.ndim, array.dtype.name))
        for name, array in members.arrays.items()
    )


def _call_of(hook: Hook) -> compiler.Call:
    return compiler.Call(
        tuple(_slot(a) if isinstance(a, Column | Shaped) else a for a in hook.arguments),
        tuple(
            compiler.Result(_slot(r.column), r.rule(hook.method), r.least, r.most)
            for r in hook.results
        ),
        None if hook.only_where is None else _slot(hook.only_where),
    )


def _slot(attribute: Column | Shaped) -> compiler.Slot:
    if isinstance(attribute, Shaped):
        column = attribute.column
        return compiler.Slot(int(column), not column.is_cell, shape=attribute.shape, stride=COLUMN)
    return compiler.Slot(int(attribute), not attribute.is_cell, attribute.kind)
