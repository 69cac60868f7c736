"""Digests by which a later process knows a parameter's value, or the code of a model, again."""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_SCALARS = type(None) | bool | int | float | complex | str | bytes
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def fingerprint(*values: object) -> str:
    """A digest of what the values hold, the same in every process.

    A function or class of the user's counts with its code, and with the constants, functions and
    classes that it names. The lists and other objects that it names do not count, since they are
    as often logs and caches as parts of the model. A library's function counts by its name.
    """
    digest = hashlib.blake2b(digest_size=8)
    for part in _parts(values, {}):
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()


def _parts(value: Any, inside: dict[int, Any]) -> Iterator[object]:
    if isinstance(value, _SCALARS):
        yield value
    elif id(value) not in inside:
        inside[id(value)] = value
        yield type(value).__name__
        for item in _contents(value):
            yield from _parts(item, inside)
        yield "end"
        if not isinstance(value, FunctionType | type):  # code is read once, however often named
            del inside[id(value)]


def _contents(value: Any) -> list[Any]:
    match value:
        case list() | tuple():
            return list(value)
        case set() | frozenset():
            return sorted(map(fingerprint, value))
        case Mapping():
            return list(value.items())
        case np.ndarray() | np.generic():
            cells = value.tolist() if value.dtype.hasobject else value.tobytes()
            return [value.dtype.str, value.shape, cells]
        case np.random.RandomState() | ModuleType():  # SciPy's distributions hold the global one
            return [getattr(value, "__name__", None)]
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
        case FunctionType() | type() if _in_library(value):
            return [value.__module__, value.__qualname__, *_captured(value)]
        case FunctionType():
            named = [value.__globals__.get(name) for name in _names(value.__code__)]
            defaults = [value.__defaults__, value.__kwdefaults__]
            return [value.__code__, *defaults, *_captured(value), *filter(_is_fixed, named)]
        case type():
            own = {k: v for k, v in vars(value).items() if _is_fixed(v) and k not in _INCIDENTAL}
            return [value.__qualname__, value.__bases__, own]
    if type(value).__module__.startswith("pandas") and hasattr(value, "to_numpy"):
        return [value.to_numpy(), *(axis.to_numpy() for axis in getattr(value, "axes", ()))]
    if hasattr(value, "__dict__"):
        state = {k: v for k, v in vars(value).items() if not _is_cache(type(value), k)}
        return [type(value), state]
    try:
        return list(value.__reduce_ex__(4))
    except TypeError:
        return [repr(value)]


_INCIDENTAL = ("__module__", "__doc__", "__firstlineno__", "__static_attributes__")


def _is_fixed(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_fixed, value))
    return isinstance(value, _SCALARS | FunctionType | type | property | classmethod | staticmethod)


def _is_cache(owner: type, name: str) -> bool:
    return name.startswith("__") or isinstance(getattr(owner, name, None), cached_property)


def _in_library(code: Any) -> bool:
    file = getattr(sys.modules.get(code.__module__), "__file__", None) or ""
    ours = ("builtins", "beliefsim")
    return str(code.__module__).partition(".")[0] in ours or (
        code.__module__ != "__main__" and file.startswith(_LIBRARIES)
    )


def _captured(function: Any) -> Iterator[object]:
    for cell in (isinstance(function, FunctionType) and function.__closure__) or ():
        try:
            if _is_fixed(cell.cell_contents):
                yield cell.cell_contents
        except ValueError:  # not assigned yet
            continue


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
