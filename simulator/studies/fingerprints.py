"""Digests by which a later process knows a value again.

Saved studies hold the digests of their grids' values, so what goes into one must not change.
"""

import hashlib
import marshal
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..functions import captured_by, global_names

SCALARS = (type(None), bool, int, float, complex, str, bytes)
_CODE = (FunctionType, type, property, classmethod, staticmethod)
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_INCIDENTAL = ("__module__", "__doc__", "__firstlineno__", "__static_attributes__")
# What SciPy's new-style distributions work out as they are used, or derive from their parameters.
_DERIVED_BY_SCIPY = ("_cache", "_moment_methods", "_parameterization", "_parameterizations")
_END = object()


def fingerprint(*values: object) -> str:
    """A digest of what the values hold, the same in every process.

    A function or class of the user's counts with its code, and with the constants, functions and
    classes that it names. A library's counts by its name.
    """
    return digest(values, contents, read_once=lambda value: isinstance(value, _CODE))


def digest(
    root: object, parts_of: Callable[[Any], Iterable[object]], read_once: Callable[[object], bool]
) -> str:
    """A digest of the numbers and text that are reached by taking `root` apart.

    A value that is met again within itself counts by its place in the walk. So does any later
    mention of one that is to be `read_once`.
    """
    hashed = hashlib.blake2b(digest_size=8)
    seen: dict[int, tuple[int, object]] = {}
    stack: list[tuple[object, Iterator[object]]] = [(None, iter([root]))]
    while stack:  # in place of recursion, which a long chain of objects would exhaust
        owner, parts = stack[-1]
        value = next(parts, _END)
        if value is _END:
            stack.pop()
            if stack:
                hashed.update(b")")
                if not read_once(owner):
                    del seen[id(owner)]
        elif isinstance(value, SCALARS):
            hashed.update(value if isinstance(value, bytes) else b"%r," % (value,))
        elif id(value) in seen:
            hashed.update(b"@%d" % seen[id(value)][0])
        else:
            seen[id(value)] = len(seen), value
            hashed.update(b"%a(" % type(value).__name__)
            stack.append((value, iter(parts_of(value))))
    return hashed.hexdigest()


def contents(value: Any) -> Iterable[object]:
    """What a value is made of, one level down."""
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
            captured = list(captured_by(value).values())
            if _in_library(value):
                return [value.__module__, value.__qualname__, *captured]
            space = value.__globals__
            named = [space[name] for name in global_names(value.__code__) if name in space]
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
        return [re.sub(r" at 0x\w+", "", repr(value))]


def _is_fixed(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_fixed, value))
    return isinstance(value, SCALARS + _CODE)


def _is_incidental(owner: type, name: str) -> bool:
    """A cache, or the global generator that SciPy's distributions hold."""
    cached = name.startswith("__") or isinstance(getattr(owner, name, None), cached_property)
    if any(base.__name__ == "_ProbabilityDistribution" for base in owner.__mro__):
        cached = cached or name.endswith(_DERIVED_BY_SCIPY)
    return cached or name == "_random_state"


def _in_library(code: Any) -> bool:
    file = getattr(sys.modules.get(code.__module__), "__file__", None) or ""
    ours = ("builtins", "beliefsim")
    return str(code.__module__).partition(".")[0] in ours or (
        code.__module__ != "__main__" and file.startswith(_LIBRARIES)
    )
