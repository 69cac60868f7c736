"""A reading's functions in numba's terms. They are compiled as written, with `self` a lane."""

import re
from types import CodeType, FunctionType
from typing import Any

import numba
from numba.extending import overload_attribute, overload_method

from ..kernels.compiling import Callee
from ..kernels.decorator import Kernel, module_of, rebound
from . import lanes
from .arithmetic import checked_function
from .emitting import REASON
from .interface import ArraySlot, Slot
from .parameters import Parameter
from .reading import CompileError, Reading, is_built_in
from .rewriting import IS_USERS, Pipeline

_OPTIONS = {
    "forceinline": True,
    "boundscheck": True,
    "no_cpython_wrapper": True,
    "error_model": "numpy",
    "pipeline_class": Pipeline,
}


class Translation:
    """The numba type of `self` for one reading, and its `method` as a numba function."""

    def __init__(self, reading: Reading, key: str, with_values: bool) -> None:
        self._reading, self._key, self._with_values = reading, key, with_values
        self._dispatchers: dict[FunctionType, Any] = {}
        attributes = reading.attributes
        slots = {name: a for name, a in attributes.items() if isinstance(a, Slot | ArraySlot)}
        self.lane = lanes.lane_type(f"Agent_{key}", slots, defers=not reading.has_loops)
        for name, member in attributes.items():
            if name not in slots:
                self._register(name, member)
        for name, setter in reading.setters.items():
            self.lane.setters[name] = self._value(setter)
        self.method = self._value(reading.function)

    def _register(self, name: str, member: Any) -> None:
        body: Any
        register: Any
        if isinstance(member, FunctionType):
            body, register = self._translated(member), overload_method
        elif isinstance(member, property):
            body, register = self._translated(member.fget), overload_attribute
        elif isinstance(member, staticmethod):
            inner = self._value(member.__func__)
            body, register = (lambda self, *args: inner(*args)), overload_method
        else:
            value = self._value(member)
            body, register = (lambda self: value), overload_attribute

        def choose(*args: Any, **kwargs: Any) -> Any:
            return body

        if register is overload_method:
            choose.__signature__ = numba.core.utils.pysignature(body)  # type: ignore[attr-defined]
        register(type(self.lane), name, strict=False, jit_options=_OPTIONS)(choose)

    def _translated(self, function: Any) -> FunctionType:
        reading = self._reading
        names = {name: self._value(value) for name, value in reading.outside[function].items()}
        names[IS_USERS] = not is_built_in(function)
        code = _without_super(reading, function)
        # Numba mixes up keyword-only parameters, so they become ordinary ones.
        code = code.replace(
            co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0
        )
        copy = rebound(function, names, code)
        copy.__qualname__ += f"_{self._key}"
        copy.__defaults__ = tuple(map(self._value, reading.defaults[function]))
        copy.__kwdefaults__ = None
        return copy

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return module_of({name: self._value(part) for name, part in value.items()})
        if isinstance(value, Kernel):
            return value.callee
        if isinstance(value, Parameter) and self._with_values:
            return value.value
        if isinstance(value, FunctionType):
            if value not in self._dispatchers:
                self._dispatchers[value] = Callee(self._translated(value), None, **_OPTIONS)
            return self._dispatchers[value]
        return checked_function(value) if callable(value) else value


def _without_super(reading: Reading, function: FunctionType) -> CodeType:
    """The code with `super().name` as an attribute of `self`, under its `super_name`."""
    code = function.__code__
    if "super" not in code.co_names or not function.__closure__:
        return code
    from bytecode import Bytecode, Instr

    owner = function.__closure__[code.co_freevars.index("__class__")].cell_contents
    program = Bytecode.from_code(code)
    steps: Any = iter(list(program))
    program.clear()
    for step in steps:
        if isinstance(step, Instr) and step.name == "LOAD_GLOBAL" and step.arg[1] == "super":  # type: ignore[index]
            program.append(Instr("LOAD_FAST", code.co_varnames[0], location=step.location))
            step = next(s for s in steps if s.name.endswith(("_ATTR", "_METHOD")))
            if isinstance(step.arg, str):  # Python 3.11
                step.arg = reading.super_name(step.arg, owner)
            else:
                step.set("LOAD_ATTR", (step.arg[0], reading.super_name(step.arg[-1], owner)))
        program.append(step)
    return program.to_code()


def explained(reading: Reading, error: Exception) -> CompileError:
    """Numba's error, cut down to the user's line and the innermost reason."""
    text = re.sub(r"\x1b\[\d*m", "", str(error))
    paths = [f.__code__.co_filename for f in reading.outside if not is_built_in(f)]
    files = {_file_name(path): path for path in paths}
    filename, line = reading.function.__code__.co_filename, reading.function.__code__.co_firstlineno
    places = re.findall(r'(?:File "|During: lowering .* at )(.+?)(?:", line | \()(\d+)', text)
    for path, number in places:
        if _file_name(path) in files:
            filename, line = files[_file_name(path)], int(number)
            break
    if REASON in text:
        reason = text.partition(REASON)[2]
    else:
        reason = re.split(r"Failed in nopython mode pipeline.*", text)[-1]
    return reading.error(filename, line, reason.strip().splitlines()[0].rstrip(".:"))


def _file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]
