"""Turns a method into a stage. It is compiled as written, with `self` a view of one lane."""

import math
import re
import sys
from functools import partial
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
from numba.core.errors import NumbaError
from numba.extending import (
    overload_attribute,
    overload_method,
)

from ..kernels import lowering
from ..kernels.decorator import Kernel, Pointer, digest, file_digest, jit, rebound
from ..kernels.lowering import stage_address
from ..layout import BUSY, ID, REFUSED, ArraySlot, Slot
from ..routine import Hook, Refused
from . import lanes
from . import reading as methods
from .reading import Reading

_OPTIONS = {"forceinline": True, "boundscheck": True, "no_cpython_wrapper": True}


# `_loop` is a template: each stage is a copy that sees its own values for these globals.
method: Any = None
lane_at: Any = None
TAKES = GIVES = GUARDED = ARGUMENT_IN_WORK = RESULT_IN_WORK = False
ARGUMENT = RESULT = GUARD = 0
LEAST, RULE = 0.0, ""


def _loop(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    arguments = work if ARGUMENT_IN_WORK else cells
    results = work if RESULT_IN_WORK else cells
    refused = 0
    for i in range(size):
        if GUARDED:  # noqa: SIM102 (numba drops a branch only on a bare constant)
            if not cells[GUARD + i] > 0:
                continue
        work[BUSY + i] = cells[ID + i] + 1
        if TAKES:
            result = method(lane_at(cells, work, shared, i), arguments[ARGUMENT + i])
        else:
            result = method(lane_at(cells, work, shared, i))
        if GIVES:
            results[RESULT + i] = result
            refused += not result >= LEAST
        work[BUSY + i] = 0.0
    if refused:
        for i in range(size):
            if not results[RESULT + i] >= LEAST:
                work[BUSY + i], work[REFUSED + i] = cells[ID + i] + 1, results[RESULT + i]
                raise Refused(RULE)


_stages: dict[str, tuple[int, Any]] = {}


def compile_hook(reading: Reading, hook: Hook) -> int:
    """The address of a stage that calls the method for each lane.

    Only the package's own methods are kept on disk, never a user's.
    """
    key = digest(reading.key, hook, sys.version)
    if key not in _stages:
        sources = [file_digest(str(module.__file__)) for module in (lanes, lowering, methods)]
        cache_key = digest(key, sources, BUSY, REFUSED) if reading.built_in else None
        stage = jit(_loop_for(_Translation(reading), hook, key), cache_key, no_cpython_wrapper=True)
        try:
            _stages[key] = stage_address(stage), stage
        except (NumbaError, numba.core.errors.UnsupportedBytecodeError) as error:
            raise _explained(reading, error) from error
    return _stages[key][0]


def _loop_for(translation: "_Translation", hook: Hook, key: str) -> FunctionType:
    values = {
        "method": translation.dispatcher(translation.reading.function),
        "lane_at": lanes.constructor(translation.lane),
        "RULE": hook.rule,
        "LEAST": hook.least,
    }
    if hook.argument:
        values |= {"TAKES": True, "ARGUMENT": hook.argument.offset}
        values["ARGUMENT_IN_WORK"] = hook.argument.work
    if hook.result:
        values |= {"GIVES": True, "RESULT": hook.result.offset, "RESULT_IN_WORK": hook.result.work}
    if hook.guard:
        values |= {"GUARDED": True, "GUARD": hook.guard.offset}
    loop = rebound(_loop, values)
    loop.__qualname__ = f"stage_{key}"  # stages loaded from disk must not share a symbol
    return loop


class _Translation:
    """The numba type of `self` for one reading, and the reading's functions in numba's terms."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self._dispatchers: dict[FunctionType, Any] = {}
        slots = {name: a for name, a in reading.attributes.items() if isinstance(a, Slot)}
        self.lane = lanes.lane_type(f"Agent_{reading.key}", slots)
        for name, member in reading.attributes.items():
            if name not in slots:
                self._register(name, member)

    def dispatcher(self, function: FunctionType) -> Any:
        if function not in self._dispatchers:
            self._dispatchers[function] = None
            self._dispatchers[function] = jit(self._translated(function), None, **_OPTIONS)
        if self._dispatchers[function] is None:
            code = function.__code__
            raise self.reading.error(code.co_filename, code.co_firstlineno, "it calls itself")
        return self._dispatchers[function]

    def _register(self, name: str, member: Any) -> None:
        body: Any
        register: Any
        options = {"strict": False, "jit_options": {**_OPTIONS, "error_model": "numpy"}}
        if isinstance(member, FunctionType):
            body, register = self._translated(member), overload_method
        elif isinstance(member, staticmethod):
            inner = self.dispatcher(member.__func__)  # type: ignore[arg-type]
            body, register = (lambda self, *args: inner(*args)), overload_method
        elif isinstance(member, property):
            body, register = self._translated(member.fget), overload_attribute
        elif isinstance(member, ArraySlot):
            body, register = lanes.array_reader(member), overload_attribute
        else:
            body, register = (lambda self: member), overload_attribute

        def choose(*args: Any, **kwargs: Any) -> Any:
            return body

        if register is overload_method:
            choose.__signature__ = numba.core.utils.pysignature(body)  # type: ignore[attr-defined]
        register(type(self.lane), name, **options)(choose)

    def _translated(self, function: Any) -> FunctionType:
        names = {name: self._value(v) for name, v in self.reading.outside[function].items()}
        code = function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        code = _rewritten(self.reading, code, cells.get("__class__"))
        closure = tuple(CellType(names[n]) if n in names else cells[n] for n in code.co_freevars)
        copy = rebound(function, names, code, closure)
        copy.__qualname__ += f"_{self.reading.key}"
        return copy

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            module = ModuleType("outside")
            vars(module).update({name: self._value(part) for name, part in value.items()})
            return module
        if isinstance(value, Kernel):
            return value.native
        if value is pow:
            return math.pow
        return self.dispatcher(value) if isinstance(value, FunctionType) else value


def _rewritten(reading: Reading, code: Any, class_cell: Any) -> Any:
    """The code, changed where numba would refuse it or silently give it another meaning."""
    from bytecode import BinaryOp, Bytecode, Instr

    program = Bytecode.from_code(code)
    steps: Any = iter(list(program))
    program.clear()
    exponent = None
    for step in steps:
        operation, argument = getattr(step, "name", None), getattr(step, "arg", None)
        insert: Any = partial(Instr, location=getattr(step, "location", None))  # labels have none
        if operation == "STORE_ATTR":
            step.arg += "="
        elif operation == "LOAD_CONST" and type(argument) is int and abs(argument) >= 2**63:
            step.arg = float(argument)
        elif operation == "BINARY_OP" and argument in (BinaryOp.POWER, BinaryOp.INPLACE_POWER):
            if exponent not in (0, 1, 2, 3):  # in integers, 2 ** -1 would be 0 and 2 ** 64 wrap
                program.extend([insert("LOAD_CONST", 1.0), insert("BINARY_OP", BinaryOp.MULTIPLY)])
        elif operation == "LOAD_GLOBAL" and step.arg[1] == "super":
            program.append(insert("LOAD_FAST", code.co_varnames[0]))
            step = next(s for s in steps if s.name.endswith(("_ATTR", "_METHOD")))
            if isinstance(step.arg, str):  # Python 3.11
                step.arg = reading.super_name(step.arg, class_cell.cell_contents)
            else:
                name = reading.super_name(step.arg[-1], class_cell.cell_contents)
                step.set("LOAD_ATTR", (step.arg[0], name))
        program.append(step)
        exponent = argument if operation in ("LOAD_CONST", "LOAD_SMALL_INT") else None
    return program.to_code()


def _explained(reading: Reading, error: Exception) -> Exception:
    """Numba's error, cut down to the user's line and the innermost reason."""
    text = re.sub(r"\x1b\[\d*m", "", str(error))
    code = reading.function.__code__
    files = {
        f.__code__.co_filename.rpartition("/")[2]: f.__code__.co_filename for f in reading.outside
    }
    filename, line = code.co_filename, code.co_firstlineno
    for path, number in re.findall(
        r'(?:File "|During: lowering .* at )(.+?)(?:", line | \()(\d+)', text
    ):
        if (name := path.replace("\\", "/").rpartition("/")[2]) in files:
            filename, line = files[name], int(number)
            break
    innermost = re.split(r"Failed in nopython mode pipeline.*", text)[-1]
    return reading.error(filename, line, innermost.strip().splitlines()[0].rstrip(".:"))
