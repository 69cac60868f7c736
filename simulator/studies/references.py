"""What a function does and what it names outside itself, read from its bytecode."""

import dis
import importlib.util
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import NamedTuple

from ..functions import captured_by, nested_code
from ..libraries import is_library, is_library_file

_GLOBALS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_CAPTURED = ("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_LOGGING = ("append", "extend", "add")
_BY_TEXT = ("eval", "exec", "globals")


class Reference(NamedTuple):
    """A value that a function reads, and how it is written there, such as `helper.RATES['a']`."""

    text: str
    value: object


def behaviour(code: CodeType) -> list[object]:
    """The code's arguments and instructions, without line numbers, docstring or locals' names."""
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    steps: list[object] = [arguments, code.co_exceptiontable]
    for step, following in pairwise([*_instructions(code), None]):
        assert step is not None
        if following is None or following.argval not in ("__doc__", "__firstlineno__"):
            by_value = step.opcode in dis.hasconst or step.opcode in dis.hasname
            steps += step.opname, step.argval if by_value else step.arg
    return steps


def references(function: FunctionType) -> Iterator[Reference]:
    """The globals, captured variables and lazily imported names that a function reads."""
    space, captured = function.__globals__, captured_by(function)
    for code in nested_code(function.__code__):
        steps = _instructions(code)
        for k, step in enumerate(steps):
            if step.opname in _GLOBALS + _CAPTURED:
                scope = space if step.opname in _GLOBALS else captured
                if step.argval in scope:
                    yield from _narrowed(Reference(step.argval, scope[step.argval]), steps, k + 1)
            elif step.opname == "IMPORT_NAME":
                level, names = steps[k - 2].argval, steps[k - 1].argval
                yield from _imported("." * level + step.argval, names or (), space)
        yield from (Reference(name, space[name]) for name in _in_text(steps) if name in space)


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [op for op in dis.get_instructions(code) if op.opname not in ("NOP", "EXTENDED_ARG")]


def _narrowed(whole: Reference, steps: list[dis.Instruction], k: int) -> Iterator[Reference]:
    """The attribute or entry that the steps from k take, since the rest may be the script's own.

    There is nothing if they only add to a log.
    """
    text, value = whole
    while k + 1 < len(steps):
        step, key = steps[k], steps[k].argval
        if step.opname in _ATTRIBUTES and _holds_plainly(value, key):
            text, value, k = f"{text}.{key}", vars(value)[key], k + 1
        elif step.opname in _ATTRIBUTES and key in _LOGGING and type(value) in (list, set, deque):
            return
        elif _takes_entry(step, steps[k + 1]) and type(value) is dict and key in value:
            text, value, k = f"{text}[{key!r}]", value[key], k + 2
        else:
            break
    yield Reference(text, value)


def _holds_plainly(owner: object, name: str) -> bool:
    """Whether an attribute is simply stored, so that no method or property stands behind it."""
    if isinstance(owner, ModuleType) and is_library(owner.__name__):
        return False
    stored = not isinstance(owner, type) and name in getattr(owner, "__dict__", ())
    return stored and not hasattr(getattr(type(owner), name, None), "__get__")


def _takes_entry(step: dis.Instruction, following: dis.Instruction) -> bool:
    subscript = following.opname == "BINARY_SUBSCR" or following.argrepr == "[]"
    return subscript and step.opname in _CONSTANTS and isinstance(step.argval, str | int)


def _imported(name: str, wanted: tuple[str, ...], space: Mapping[str, object]) -> list[Reference]:
    """What an import inside a function gives, if it is the user's. A library is not loaded."""
    with suppress(Exception):  # the run itself reports a module that cannot be imported
        name = importlib.util.resolve_name(name, str(space.get("__package__") or ""))
        package = name.partition(".")[0]
        spec = None if package in sys.modules else importlib.util.find_spec(package)
        if is_library(package) or (spec and spec.origin and is_library_file(spec.origin)):
            return []
        module: ModuleType = importlib.import_module(name)
        __import__(name, fromlist=wanted)  # which loads those of them that are modules
        named = [Reference(f"{name}.{each}", getattr(module, each)) for each in wanted]
        return named or [Reference(name, module)]
    return []


def _in_text(steps: list[dis.Instruction]) -> Iterator[str]:
    """Names in strings: pandas' `query("loss > @LIMIT")`, and any word where `eval` is used."""
    evaluates = any(step.opname in _GLOBALS and step.argval in _BY_TEXT for step in steps)
    for step in steps:
        if step.opname == "LOAD_CONST" and isinstance(step.argval, str):
            yield from re.findall(r"\w+" if evaluates else r"@(\w+)", step.argval)
