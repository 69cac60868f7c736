"""Digests by which a later process knows a parameter's value, or the code of a model, again."""

import dis
import hashlib
import marshal
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_SCALARS = (type(None), bool, int, float, complex, str, bytes)
_CODE = (FunctionType, type, property, classmethod, staticmethod)
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_INCIDENTAL = ("__module__", "__doc__", "__firstlineno__", "__static_attributes__")


def fingerprint(*values: object, closures: bool = True) -> str:
    """A digest of what the values hold, the same in every process.

    A function or class of the user's counts with its code, and with the constants, functions and
    classes that it names. Other globals do not count, since they are as often logs and caches as
    parts of the model; without `closures`, nor do such things in a closure. A library's function
    counts by its name.
    """
    digest = hashlib.blake2b(digest_size=8)
    seen: dict[int, tuple[int, Any]] = {}

    def add(value: Any) -> None:
        if isinstance(value, _SCALARS):
            digest.update(value if isinstance(value, bytes) else b"%r," % (value,))
        elif id(value) in seen:
            digest.update(b"@%d" % seen[id(value)][0])
        else:
            seen[id(value)] = len(seen), value
            digest.update(b"%a(" % type(value).__name__)
            for item in _contents(value, closures):
                add(item)
            digest.update(b")")
            if not isinstance(value, _CODE):  # code is read once, however often it is named
                del seen[id(value)]

    add(values)
    return digest.hexdigest()


def _contents(value: Any, closures: bool) -> Iterable[Any]:
    if type(value) in (dict, list):
        with suppress(ValueError):  # plain data, such as a large graph's edges, is taken whole
            return [marshal.dumps(value, 2)]  # later versions depend on which objects are shared
    match value:
        case list() | tuple():
            return value
        case Mapping():
            return chain(value, value.values())
        case set() | frozenset():
            return sorted(map(fingerprint, value))
        case np.ndarray() | np.generic():
            cells = value.tolist() if value.dtype.hasobject else value.tobytes()
            return [value.dtype.str, value.shape, cells]
        case ModuleType():
            return [value.__name__]
        case os.PathLike():
            return [os.fspath(value)]
        case partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__func__, value.__self__]
        case property():
            return [value.fget]
        case classmethod() | staticmethod():
            return [value.__func__]
        case CodeType():
            return [value.co_code, value.co_names, value.co_consts]
        case FunctionType():
            captured = [item for item in _captured(value) if closures or _is_fixed(item)]
            if _in_library(value):
                return [value.__module__, value.__qualname__, *captured]
            space = value.__globals__
            named = [space[name] for name in _globals(value.__code__) if name in space]
            defaults = [value.__defaults__, value.__kwdefaults__]
            return [value.__code__, *defaults, *captured, *filter(_is_fixed, named)]
        case type() if _in_library(value):
            return [value.__module__, value.__qualname__]
        case type():
            own = {k: v for k, v in vars(value).items() if _is_fixed(v) and k not in _INCIDENTAL}
            return [value.__qualname__, value.__bases__, own]
    return _state(value)


def _state(value: Any) -> list[Any]:
    if type(value).__module__.startswith("pandas") and hasattr(value, "to_numpy"):
        return [value.to_numpy(), *(axis.to_numpy() for axis in getattr(value, "axes", ()))]
    if hasattr(value, "__dict__"):
        state = {k: v for k, v in vars(value).items() if not _is_incidental(type(value), k)}
        return [type(value), state]
    try:
        return [list(x) if isinstance(x, Iterator) else x for x in value.__reduce_ex__(4)]
    except TypeError:
        return [repr(value)]


def _is_fixed(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_fixed, value))
    return isinstance(value, _SCALARS + _CODE)


def _is_incidental(owner: type, name: str) -> bool:
    """A cache, or the global generator that SciPy's distributions hold."""
    cached = name.startswith("__") or isinstance(getattr(owner, name, None), cached_property)
    return cached or name == "_random_state"


def _in_library(code: Any) -> bool:
    file = getattr(sys.modules.get(code.__module__), "__file__", None) or ""
    ours = ("builtins", "beliefsim")
    return str(code.__module__).partition(".")[0] in ours or (
        code.__module__ != "__main__" and file.startswith(_LIBRARIES)
    )


def _captured(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            yield cell.cell_contents


def _globals(code: CodeType) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals(constant)
