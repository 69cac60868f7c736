"""Reads the methods of a `compiled = True` class, and refuses what machine code cannot honour."""

import builtins
import inspect
import linecache
import math
from collections.abc import Callable, Mapping
from functools import partial
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..kernels.decorator import Kernel
from ..kernels.fingerprints import code_digest, digest, is_numbas
from .interface import POINTERS, ArraySlot, Member, Settable, Slot, by_value
from .library import BUILT_INS, MISSING_MATH, STAND_INS
from .parameters import Parameter
from .uses import Use, has_loop, uses_of

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_OF_ARRAYS = ("shape", "size", "ndim")
_ABSENT = object()
#: A loop of no more turns than this can be unrolled.
SHORT_LOOP = 100


class CompileError(TypeError):
    """A method of a `compiled = True` class uses something that cannot be compiled.

    >>> issubclass(CompileError, TypeError)
    True
    """


class Constant(NamedTuple):
    """Something that machine code holds: its name, a way to read it now, and what it was.

    >>> Constant("pi", lambda: math.pi, 3.0).changed()
    True
    """

    label: str
    read: Callable[[], object]
    value: object

    def changed(self) -> bool:
        now = self.read()
        if now is self.value:
            return False
        # Unlike ==, this tells 1 from 1.0, and finds NaN the same as NaN.
        return not (isinstance(now, (*_NUMBERS, tuple)) and repr(now) == repr(self.value))


class Reading:
    """One method of a class, and everything that it reaches.

    Attributes:
        attributes: What is read from `self`: a slot, a value, a function or a property. A method
            reached through `super()` is there under its `super_name`.
        setters: The function that each assignment to `self` calls, unless it goes to a slot.
        outside: For each function, the outer names that it uses. A module or a class is a dict.
        defaults: For each function, the defaults of its last parameters.
        constants: All that a user could change, and that machine code would not notice.
        parameters: The user's numbers, which stand in the above for their values.
        key: The same for two readings only if they compile to the same machine code.
        has_loops: Whether any of the functions has a loop.
        is_portable: Whether the key means the same in every process.

    >>> class Taxed:
    ...     RATE = 0.2
    ...     def step(self):
    ...         self.wealth *= 1 - self.RATE
    >>> reading = Reading(Taxed, "step", {"wealth": Slot(0, writable=True)})
    >>> Taxed.RATE = 0.3
    >>> [constant.label for constant in reading.constants if constant.changed()]
    ['RATE']
    """

    def __init__(self, cls: type, method: str, known: Mapping[str, Member]) -> None:
        self.cls, self.known = cls, known
        self.attributes: dict[str, Any] = {}
        self.setters: dict[str, FunctionType] = {}
        self.outside: dict[FunctionType, dict[str, Any]] = {}
        self.defaults: dict[FunctionType, list[Any]] = {}
        self.parameters: list[Parameter] = []
        self.is_portable = True
        self._watched: dict[object, Constant] = {}
        self._callers: list[FunctionType] = []
        self._parts: list[object] = []

        self.function = _find(cls.__mro__, method)
        self._watch(cls, method, method, partial(getattr, cls, method, _ABSENT))
        if not isinstance(self.function, FunctionType):
            raise CompileError(
                f"{cls.__name__} cannot be compiled: {method} must be an ordinary method."
            )
        for name in ("__getattribute__", "__setattr__"):
            if _is_users(_find(cls.__mro__, name)):
                raise CompileError(f"{cls.__name__} cannot be compiled: it has its own {name}.")
        self._read(self.function)
        self.constants = list(self._watched.values())
        self.has_loops = any(has_loop(function.__code__) for function in self.outside)
        self.key = digest(*self._parts)

    def error(self, filename: str, line: int, reason: str) -> CompileError:
        source = linecache.getline(filename, line).strip()
        return CompileError(
            f"{self.cls.__name__} cannot be compiled: {reason}.\n"
            f'  File "{filename}", line {line}\n    {source}\n'
            "A compiled method may use numbers, most of math, min, max, abs, its own fields and "
            "methods, super() and helper functions. Without `compiled = True` it may use any "
            "Python."
        )

    def super_name(self, method: str, owner: type) -> str:
        return f"{method}@{self.cls.__mro__.index(owner)}"

    def _watch(self, holder: object, name: str, label: str, read: Callable[[], object]) -> None:
        self._watched[id(holder), name] = Constant(label, read, read())

    def _read(self, function: FunctionType) -> None:
        if function in self._callers:
            raise _Refusal(f"{function.__name__} calls itself")
        if function in self.outside:
            self._parts.append(list(self.outside).index(function))
            return
        self.outside[function] = {}
        code = function.__code__
        self._parts += [code_digest(code), is_built_in(function)]
        self._callers.append(function)
        line = code.co_firstlineno
        try:
            self._read_defaults(function)
            for use in uses_of(code):
                line = use.line
                self._follow(function, use)
        except _Refusal as reason:
            raise self.error(code.co_filename, line, str(reason)) from None
        self._callers.pop()

    def _read_defaults(self, function: FunctionType) -> None:
        defaults = self.defaults[function] = []
        takes_any_number = function.__code__.co_flags & inspect.CO_VARARGS
        for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
            if parameter.default is not parameter.empty:
                self._parts.append(name)
                label = f"the default of {name}"
                defaults.append(self._value(label, parameter.default, not is_built_in(function)))
            elif defaults and parameter.kind is parameter.KEYWORD_ONLY:
                raise _Refusal(f"{name} needs a default, since a parameter before it has one")
            if takes_any_number and parameter.kind is parameter.KEYWORD_ONLY:
                raise _Refusal(f"its parameter {name} comes after *args")
        if not is_built_in(function):
            # A notebook that reloads a module replaces these, and keeps the function.
            for part in ("__code__", "__defaults__", "__kwdefaults__"):
                self._watch(function, part, function.__name__, partial(getattr, function, part))
            keywords = function.__kwdefaults__ or {}
            for name in keywords:
                self._watch(keywords, name, function.__name__, partial(keywords.get, name))

    def _follow(self, function: FunctionType, use: Use) -> None:
        if use.forbidden:
            raise _Refusal(f"it uses {use.forbidden}")
        if use.name == "super":
            self._follow_super(function, use)
        elif use.name:
            self._follow_name(function, use)
        elif use.stores:
            self._assignment(use.attribute)
        elif use.attribute not in POINTERS:
            self._attribute(use.attribute, use.attribute, self.cls.__mro__)

    def _follow_super(self, function: FunctionType, use: Use) -> None:
        owner: Any = _reader(function, "__class__")()
        if owner not in self.cls.__mro__:
            raise _Refusal("it uses super() outside its own class")
        if use.start and _reader(function, use.start)() is not owner:
            raise _Refusal(f"it uses super({use.start}, ...), and not its own class's")
        parents = self.cls.__mro__[self.cls.__mro__.index(owner) + 1 :]
        self._attribute(self.super_name(use.attribute, owner), use.attribute, parents)

    def _follow_name(self, function: FunctionType, use: Use) -> None:
        names, read = self.outside[function], _reader(function, use.name)
        value: Any = read()
        is_users = not is_built_in(function)
        enclosed = use.name in function.__code__.co_freevars
        if is_users:
            self._watch(function if enclosed else function.__globals__, use.name, use.name, read)
        if use.attribute and isinstance(value, ModuleType | type):
            label = f"{use.name}.{use.attribute}"
            read = partial(getattr, value, use.attribute, _ABSENT)
            varies = is_users and not (isinstance(value, ModuleType) and is_numbas(value.__name__))
            names.setdefault(use.name, {})[use.attribute] = self._value(label, read(), varies)
            if is_users:
                self._watch(value, use.attribute, label, read)
        elif use.attribute:
            raise _Refusal(f"it uses {use.name}.{use.attribute}")
        else:
            # A small global count is worth compiling for: its loop or its power is then unrolled.
            unrolls = use.is_count and not enclosed and isinstance(value, int)
            unrolls = unrolls and 0 <= value <= SHORT_LOOP
            names[use.name] = self._value(use.name, value, is_users and not unrolls)

    def _member(self, name: str, classes: tuple[type, ...]) -> Any:
        """What `self.name` is. A user's method or property comes before what is `known`."""
        member = _find(classes, name)
        if name in self.known and not _is_users(member):
            member = self.known[name]
            if isinstance(member, str):
                raise _Refusal(member)
        if not isinstance(member, Slot | ArraySlot | Settable):
            if classes == self.cls.__mro__:
                self._watch(self.cls, name, name, partial(getattr, self.cls, name, _ABSENT))
            else:
                self._watch(classes[0], f"super.{name}", name, partial(_find, classes, name))
        return member

    def _attribute(self, label: str, name: str, classes: tuple[type, ...]) -> None:
        member = self._member(name, classes)
        if member is _ABSENT:
            if name in _OF_ARRAYS:
                return
            raise _Refusal(f"{name} is not one of its numeric fields or its methods")
        if isinstance(member, Settable):
            member = member.slot
        self._parts += [label, type(member).__name__]
        if isinstance(member, Slot | ArraySlot):
            self._parts.append(by_value(member))
        elif isinstance(member, property):
            member = property(self._value(name, member.fget))
        elif isinstance(member, staticmethod):
            member = staticmethod(self._value(name, member.__func__))
        elif callable(member) and not hasattr(member, "__get__"):  # Python passes it no `self`
            member = staticmethod(self._value(name, member))
        else:
            owner = next((cls for cls in classes if name in vars(cls)), self.cls)
            member = self._value(name, member, not owner.__module__.startswith("beliefsim."))
        self.attributes[label] = member

    def _assignment(self, name: str) -> None:
        member = self._member(name, self.cls.__mro__)
        if isinstance(member, Slot) and member.writable and not member.shape:
            self._attribute(name, name, self.cls.__mro__)
        elif isinstance(member, Settable):
            self.setters[name] = self._value(name, member.setter)
        elif isinstance(member, property) and member.fset:
            self.setters[name] = self._value(name, member.fset)
        elif member is _ABSENT:
            raise _Refusal(
                f"it assigns to {name}, which is not a numeric field. Declare it in the class, as "
                f"in `{name}: float = 0.0`"
            )
        else:
            raise _Refusal(f"it assigns to {name}, which is not a numeric field")

    def _value(self, label: str, value: Any, varies: bool = False) -> Any:
        """The value as machine code will hold it, or a parameter for a number that `varies`.

        It is added to the key.
        """
        if value is _ABSENT:
            raise _Refusal(f"{label} is not defined")
        if isinstance(value, Kernel):
            self._parts.append(value.fingerprint or id(value.callee))
            self.is_portable &= value.fingerprint is not None
        elif isinstance(value, FunctionType) and not _is_library(value):
            self._read(value)
        elif hasattr(value, "py_func"):  # the user's own numba function
            return self._value(label, value.py_func)
        elif inspect.isbuiltin(value) and value in STAND_INS:
            return self._value(label, STAND_INS[value])
        elif inspect.isbuiltin(value) and value.__self__ is math:
            if value.__name__ in MISSING_MATH:
                raise _Refusal(f"it uses {label}, one of the few in math that need plain Python")
            self._parts.append(("math", value.__name__))
        elif isinstance(value, type) and issubclass(value, Exception):
            standard = value.__module__ == "builtins"
            self._parts.append(value if standard else id(value))
            self.is_portable &= standard
        elif value is None or any(value is allowed for allowed in BUILT_INS):
            self._parts.append(value)
        else:
            value = _plain_numbers(label, value)
            if varies:
                value = Parameter(self.parameters[-1].stop if self.parameters else 0, value)
                self.parameters.append(value)
            self._parts.append(value)
        return value


class _Refusal(Exception):
    pass


def is_built_in(function: FunctionType) -> bool:
    """Whether the package defines it. `functools.wraps` can copy `__module__`, but not this."""
    return function.__globals__.get("__name__", "").startswith("beliefsim.")


def _is_users(member: object) -> bool:
    if isinstance(member, property):
        member = member.fget
    elif isinstance(member, staticmethod):
        member = member.__func__
    return isinstance(member, FunctionType) and not is_built_in(member)


def _is_library(function: FunctionType) -> bool:
    return (function.__module__ or "").partition(".")[0] in ("numpy", "scipy", "random", "pandas")


def _plain_numbers(label: str, value: object) -> Any:
    """A number or a tuple of them, in Python's own types."""
    if isinstance(value, tuple):
        return tuple(_plain_numbers(label, item) for item in value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, float | np.floating):
        return float(value)
    if isinstance(value, int | np.integer):
        if abs(int(value)) >= 2**63:
            raise _Refusal(f"{label} needs more than 64 bits, so write it as a float")
        return int(value)
    if isinstance(value, np.ndarray):
        raise _Refusal(f"{label} is an array, which must be a field annotated np.ndarray")
    raise _Refusal(f"it uses {label}")


def _find(classes: tuple[type, ...], name: str) -> Any:
    for cls in classes:
        if name in cls.__dict__:
            return cls.__dict__[name]
    return _ABSENT


def _reader(function: FunctionType, name: str) -> Callable[[], object]:
    """A quick way to read what an outer name means to the function."""
    enclosed = function.__code__.co_freevars
    if function.__closure__ and name in enclosed:
        return partial(_contents, function.__closure__[enclosed.index(name)])
    return partial(function.__globals__.get, name, getattr(builtins, name, _ABSENT))


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT
