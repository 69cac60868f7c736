"""A digest of each piece of the user's code and data that a model reaches."""

import functools
import inspect
import io
import os
import pickle
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

import numpy as np

from ..checks import brief
from ..functions import captured_by
from ..libraries import is_library
from .fingerprints import SCALARS, contents, digest, fingerprint
from .references import Reference, behaviour, references

# Objects from these packages are the running program's, and no part of a model.
_RUNNING = {"_abc", "_queue", "_thread", "_weakrefset", "concurrent", "distributed", "logging"}
_RUNNING |= {"multiprocessing", "queue", "threading", "tqdm", "weakref"}
_CACHED = type(functools.cache(len))


class Survey:
    """Follows `roots` through the user's functions, classes and modules, to the data they name.

    Attributes:
        digests: One for each piece, under a key that `describe` puts into words. The keys of a
            root stay the same for as long as the pieces before them do.
        cached: The user's functions with `functools.cache` among the pieces.
    """

    def __init__(self, roots: Mapping[str, object]) -> None:
        self.digests = {"the version of Python": "{}.{}".format(*sys.version_info)}
        self.cached: list[Any] = []
        # A model that is itself installed is still the user's.
        self._own = {_package_of(roots.get(name)) for name in ("build", "measure")}
        self._own -= {"beliefsim", *sys.stdlib_module_names}
        self._read: dict[int, tuple[object, str, list[Reference]]] = {}
        self._found: list[Reference] = []
        for name, root in roots.items():
            self._follow(name, root)

    def _follow(self, root_name: str, root: object) -> None:
        self.digests[root_name], found = self._piece(root)
        waiting = deque(found)
        met: set[tuple[str, int]] = set()
        mentions: Counter[str] = Counter()
        while waiting:
            text, value = waiting.popleft()
            # Equal numbers are one object only by chance, which must not decide the keys.
            is_scalar = isinstance(value, SCALARS)
            if is_scalar or (text, id(value)) not in met:
                met.add((text, id(value)))
                mentions[text] += 1
                key = f"{text}, which {describe(root_name)} uses\n{root_name}\n{mentions[text]}"
                self.digests[key], found = self._piece(value)
                waiting += found

    def _piece(self, value: object) -> tuple[str, list[Reference]]:
        """A value's digest, and what the functions within it name."""
        if id(value) not in self._read:
            self._found = []
            held = digest(value, self._contents, read_once=lambda part: type(part) is not tuple)
            self._read[id(value)] = value, held, self._found
        return self._read[id(value)][1:]

    def _contents(self, value: Any) -> Iterable[object]:
        kind = type(value)
        if _package_of(kind) in _RUNNING or isinstance(value, io.IOBase) or value is os.environ:
            return []
        match value:
            case CodeType():
                return behaviour(value)
            case FunctionType():
                return self._function(value)
            case type() if self._is_users(value.__module__):
                return [value.__name__, value.__bases__, *self._members(value)]
            case type():
                return [_package_of(value), value.__qualname__]
            case ModuleType() if self._is_users(value.__name__):
                return self._module(value)
            case property():
                return [value.fget, value.fset]
            case functools.cached_property():
                return [value.func]
            case set() | frozenset() if not all(isinstance(item, SCALARS) for item in value):
                return sorted(value, key=fingerprint)
            case dict() if kind is dict and not _is_plain(value):
                return [*value, *value.values()]
            case list() if kind is list and not _is_plain(value):
                return value
            case defaultdict():
                return [value.default_factory, dict(value)]
            case np.ma.MaskedArray():
                return [value.data, np.ma.getmaskarray(value)]
        return self._object(value)

    def _object(self, value: Any) -> Iterable[object]:
        kind, attributes = type(value), getattr(value, "__dict__", {})
        if self._is_users(kind.__module__):
            slots = inspect.getmembers_static(kind, inspect.ismemberdescriptor)
            in_slots = [getattr(value, name, None) for name, _ in slots]
            beside_items = attributes if isinstance(value, list | tuple | Mapping) else None
            return [kind, in_slots, beside_items, attributes.get("__wrapped__"), *contents(value)]
        if kind is _CACHED and self._is_users(str(value.__module__)):
            self.cached.append(value)
        if "__wrapped__" in attributes:  # a cache or a compiler, whose state changes with use
            return [attributes["__wrapped__"]]
        if _package_of(kind) == "pandas" and hasattr(value, "columns"):
            return [value.columns, value.index, *(column.to_numpy() for _, column in value.items())]
        try:
            return contents(value)
        except Exception:  # it refuses to be taken apart, as a connection may
            return []

    def _function(self, function: FunctionType) -> list[object]:
        if not self._is_users(str(function.__globals__.get("__name__"))):
            return [function.__qualname__, *captured_by(function).values()]
        found = list(references(function))
        self._found += found
        attributes = {k: v for k, v in vars(function).items() if not _is_special(k)}
        defaults = function.__defaults__, function.__kwdefaults__
        return [function.__code__, *defaults, attributes, [reference.text for reference in found]]

    def _members(self, owner: type) -> list[object]:
        members = vars(owner)
        named = [item for item in members.items() if not _is_special(item[0]) or callable(item[1])]
        return [*named, brief(members.get("__annotations__") or None, 10_000)]

    def _module(self, module: ModuleType) -> list[object]:
        """A module that is handed on whole may be asked for anything."""
        names = sorted(name for name in vars(module) if not _is_special(name))
        self._found += [Reference(f"{module.__name__}.{n}", vars(module)[n]) for n in names]
        return [names]

    def _is_users(self, module: str) -> bool:
        return module.partition(".")[0] in self._own or not is_library(module)


def describe(key: str) -> str:
    """The piece that a key of `Survey.digests` stands for, as the subject of a sentence."""
    text = key.partition("\n")[0]
    return f"{text}," if ", which " in text else text


def _is_plain(value: object) -> bool:
    """Whether it holds only Python's own numbers, text and containers, which are digested whole."""
    try:
        _PlainPickler(io.BytesIO()).dump(value)
    except (TypeError, RecursionError):
        return False
    return True


class _PlainPickler(pickle.Pickler):
    """Walks a large graph's edges at the speed of C, and stops at any other kind of object."""

    def reducer_override(self, value: object) -> NoReturn:
        raise TypeError


def _package_of(code: object) -> str:
    while isinstance(code, functools.partial):
        code = code.func
    return str(getattr(code, "__module__", "builtins")).partition(".")[0]


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")
