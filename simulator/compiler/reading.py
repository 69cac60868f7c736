"""Reads the methods of a `compiled = True` class, and refuses what machine code cannot honour.

It works on bytecode, so classes from a notebook or a prompt need no source file.
"""

import builtins
import dis
import inspect
import linecache
import math
import os
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..agent import is_built_in
from ..kernels.decorator import Kernel, digest
from ..layout import POINTERS, ArraySlot, Slot

_BUILTINS = (abs, bool, divmod, float, int, len, max, min, pow, range, round)
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_FORBIDDEN = {
    **dict.fromkeys(("BUILD_LIST", "BUILD_SET", "BUILD_MAP", "BUILD_CONST_KEY_MAP"), "a container"),
    **dict.fromkeys(("STORE_GLOBAL", "STORE_SUBSCR", "STORE_SLICE"), "writing outside its fields"),
    "MAKE_FUNCTION": "an inner function or a comprehension",
    "IMPORT_NAME": "an import",
    "YIELD_VALUE": "yield",
}
_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_PACKAGE = str(Path(__file__).parents[2]) + os.sep


class CompileError(TypeError):
    """A method of a `compiled = True` class uses something that cannot be compiled."""


class Use(NamedTuple):
    """Something that a line uses: a `name` from outside, an `attribute`, or `name.attribute`."""

    line: int
    name: str = ""
    attribute: str = ""
    stores: bool = False
    forbidden: str = ""
    start: str = ""  # the class in `super(Class, self)`


#: A user's value that machine code holds: its name, a way to read it now, and what it was.
Constant = tuple[str, Callable[[], Any], Any]


class Reading:
    """One method, and everything that it reaches.

    `attributes` maps what is read from `self` to a slot, a number, a function or a property; a
    method reached through `super()` is there under its `super_name`. `outside` maps each function
    to the outer names that it uses, with a dict of attributes for a module or a class.
    """

    def __init__(self, cls: type, method: str, known: Mapping[str, Any]) -> None:
        """`known` gives slots, the functions that stand in for methods, or reasons to refuse."""
        self.cls, self.known = cls, known
        self.attributes: dict[str, Any] = {}
        self.outside: dict[FunctionType, dict[str, Any]] = {}
        self.constants: list[Constant] = []
        self._parts: list[object] = []
        self.function = inspect.getattr_static(cls, method)
        self._read(self.function)
        #: The same for two readings exactly when they compile to the same machine code.
        self.key = digest(*self._parts)
        self.built_in = all(f.__code__.co_filename.startswith(_PACKAGE) for f in self.outside)

    def error(self, filename: str, line: int, reason: str) -> CompileError:
        source = linecache.getline(filename, line).strip()
        return CompileError(
            f"{self.cls.__name__} cannot be compiled: {reason}.\n"
            f'  File "{filename}", line {line}\n    {source}\n'
            "A compiled method may use numbers, math, min, max, abs, its own fields and methods, "
            "super() and helper functions. Without `compiled = True` it may use any Python."
        )

    def super_name(self, method: str, owner: type) -> str:
        return f"{method}@{self.cls.__mro__.index(owner)}"

    def _watch(self, function: FunctionType, label: str, read: Callable[[], Any]) -> None:
        if not function.__code__.co_filename.startswith(_PACKAGE):
            self.constants.append((label, read, read()))

    def _read(self, function: FunctionType) -> None:
        if function in self.outside:
            self._parts.append(list(self.outside).index(function))
            return
        names = self.outside[function] = {}
        code = function.__code__
        self._parts += [code.co_code, code.co_consts, code.co_names, code.co_varnames]
        self._parts += [code.co_filename, code.co_firstlineno, function.__defaults__]
        for use in uses_of(code):
            try:
                self._follow(function, use, names)
            except _Refusal as reason:
                raise self.error(code.co_filename, use.line, str(reason)) from None

    def _follow(self, function: FunctionType, use: Use, names: dict[str, Any]) -> None:
        if use.forbidden:
            raise _Refusal(f"it uses {use.forbidden}")
        if use.name == "super":
            owner = _lookup(function, "__class__")
            if use.start and _lookup(function, use.start) is not owner:
                raise _Refusal(f"it uses super({use.start}, ...), and not its own class's")
            parents = self.cls.__mro__[self.cls.__mro__.index(owner) + 1 :]
            self._member(self.super_name(use.attribute, owner), use.attribute, parents)
        elif use.name:
            value = _lookup(function, use.name)
            if use.attribute and isinstance(value, ModuleType | type):
                label, part = f"{use.name}.{use.attribute}", getattr(value, use.attribute, None)
                names.setdefault(use.name, {})[use.attribute] = self._value(label, part)
                self._watch(function, label, partial(getattr, value, use.attribute))
            else:
                names[use.name] = self._value(use.name, value)
                self._watch(function, use.name, partial(_lookup, function, use.name))
        elif use.stores:
            slot = self.known.get(use.attribute)
            if not (isinstance(slot, Slot) and slot.writable):
                raise _Refusal(f"it assigns to {use.attribute}, which is not a numeric field")
            self._member(use.attribute, use.attribute, ())
        elif use.attribute not in POINTERS:
            self._member(use.attribute, use.attribute, self.cls.__mro__)

    def _member(self, label: str, name: str, classes: tuple[type, ...]) -> None:
        if label in self.attributes:
            return
        owner = next((c for c in classes if name in vars(c)), None)
        member = self.known.get(name)
        if owner and member is not None and not isinstance(member, Slot | ArraySlot):
            overridden = inspect.isfunction(vars(owner)[name]) and not is_built_in(owner)
            member = None if overridden else member
        if isinstance(member, str):
            raise _Refusal(member)
        if member is None and owner is None:
            if name in ("shape", "size"):
                return
            raise _Refusal(f"{name} is not one of its numeric fields or its methods")
        self.attributes[label] = member = vars(owner)[name] if member is None else member
        self._parts += [label, type(member).__name__]
        if isinstance(member, Slot | ArraySlot):
            self._parts.append(member)
        elif isinstance(member, property):
            self._value(name, member.fget)
        else:
            if isinstance(member, _NUMBERS):
                self.constants.append((name, partial(getattr, self.cls, name), member))
            self._value(name, member.__func__ if isinstance(member, staticmethod) else member)

    def _value(self, label: str, value: Any) -> Any:
        if isinstance(value, Kernel):
            self._parts.append(value.fingerprint)
        elif isinstance(value, FunctionType) and not _is_library(value):
            self._read(value)
        elif hasattr(value, "py_func"):  # the user's own numba function
            return self._value(label, value.py_func)
        elif _is_constant(value):
            self._parts.append(value)
        else:
            raise _Refusal(f"it uses {label}")
        return value


class _Refusal(Exception):
    pass


def _is_library(function: FunctionType) -> bool:
    return (function.__module__ or "").partition(".")[0] in ("numpy", "scipy", "random", "pandas")


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(isinstance(item, _NUMBERS) for item in value)
    return (
        isinstance(value, _NUMBERS)
        or any(value is allowed for allowed in _BUILTINS)
        or (inspect.isbuiltin(value) and value.__self__ is math)
        or (isinstance(value, type) and issubclass(value, Exception))
    )


def _lookup(function: FunctionType, name: str) -> Any:
    free = function.__code__.co_freevars
    if function.__closure__ and name in free:
        return function.__closure__[free.index(name)].cell_contents
    if name in function.__globals__:
        return function.__globals__[name]
    if hasattr(builtins, name):
        return getattr(builtins, name)
    raise _Refusal(f"{name} is not defined")


@lru_cache(maxsize=1024)
def uses_of(code: CodeType) -> list[Use]:
    uses: list[Use] = []
    waiting = False  # whether the last use is a name to which the next attribute belongs
    for step in dis.get_instructions(code):
        line = (step.positions and step.positions.lineno) or code.co_firstlineno
        in_super = waiting and uses[-1].name == "super"
        if step.opname in _ATTRIBUTE and waiting:
            uses[-1], waiting = uses[-1]._replace(attribute=step.argval), False
        elif in_super and step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and not uses[-1].start:
            uses[-1] = uses[-1]._replace(start=step.argval)
        elif in_super or step.opname == "EXTENDED_ARG":
            continue
        elif step.opname == "LOAD_GLOBAL" or (
            step.opname == "LOAD_DEREF" and step.argval in code.co_freevars
        ):
            uses.append(Use(line, step.argval))
            waiting = True
        else:
            waiting = False
            if step.opname in (*_ATTRIBUTE, "STORE_ATTR"):
                uses.append(Use(line, attribute=step.argval, stores=step.opname == "STORE_ATTR"))
            elif step.opname in _FORBIDDEN:
                uses.append(Use(line, forbidden=_FORBIDDEN[step.opname]))
    return uses
