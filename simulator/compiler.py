"""Turns a method into a stage. The method is compiled as written, with `self` a view of one lane.

This module and `lowering` are the only ones that extend numba.
"""

import re
import sys
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import NumbaError, TypingError
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_cast,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    overload_attribute,
    overload_method,
    register_model,
)

from . import lowering, methods
from .kernels import Kernel, Pointer, digest, file_digest, jit, rebound
from .lowering import POINTER, stage_address
from .methods import Reading, super_name, uses_of
from .routine import Hook, Refused
from .table import BUSY, ID, REFUSED, ArraySlot, Slot

_POINTERS = ("_cells", "_work", "_shared")
_KINDS = {float: types.float64, int: types.int64, bool: types.boolean}
_OPTIONS = {"forceinline": True, "boundscheck": True, "no_cpython_wrapper": True}


class LaneType(types.Type):
    """The type of `self`: pointers to the agent's cells and work, and to what its group shares."""

    slots: dict[str, Slot] = {}


class LaneModel(models.StructModel):
    def __init__(self, manager: Any, lane: LaneType) -> None:
        super().__init__(manager, lane, [(name[1:], POINTER) for name in _POINTERS])


class StoredType(types.Type):
    """The type of "name=", which assignments are renamed to, lest numba cut 0.5 to 0 for an int."""

    def __init__(self, kind: type) -> None:
        self.kind = kind
        super().__init__(f"stored {kind.__name__}")


@register_model(StoredType)
class StoredModel(models.PrimitiveModel):
    def __init__(self, manager: Any, stored: StoredType) -> None:
        super().__init__(manager, stored, ir.DoubleType())


@infer_getattr
class LaneAttributes(AttributeTemplate):
    key = LaneType

    def generic_resolve(self, lane: LaneType, name: str) -> Any:
        if name in _POINTERS:
            return POINTER
        if name.endswith("="):
            return StoredType(lane.slots[name[:-1]].kind)
        return _KINDS[lane.slots[name].kind] if name in lane.slots else None


def _place(context: Any, builder: Any, lane: LaneType, value: Any, name: str) -> Any:
    slot, view = lane.slots[name], cgutils.create_struct_proxy(lane)(context, builder, value=value)
    start = view.work if slot.work else view.cells
    return builder.gep(start, [context.get_constant(types.int64, slot.offset)])


@lower_getattr_generic(LaneType)
def _get(context: Any, builder: Any, lane: LaneType, value: Any, name: str) -> Any:
    if name in _POINTERS:
        return builder.extract_value(value, _POINTERS.index(name))
    stored = builder.load(_place(context, builder, lane, value, name))
    return context.cast(builder, stored, types.float64, _KINDS[lane.slots[name].kind])


@lower_cast(types.Any, StoredType)
def _checked(context: Any, builder: Any, given: Any, stored: StoredType, value: Any) -> Any:
    allowed = {float: types.Number, int: types.Integer, bool: types.Boolean}[stored.kind]
    if not isinstance(given, (allowed, types.Boolean)):
        # Plain Python would keep the value as it is, and the two would silently part ways.
        reason = f"it assigns a {given} to a field annotated {stored.kind.__name__}"
        raise TypingError(reason)
    return context.cast(builder, value, given, types.float64)


@lower_setattr_generic(LaneType)
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    place = _place(context, builder, signature.args[0], args[0], name.removesuffix("="))
    builder.store(args[1], place)


@intrinsic
def _untyped(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), emit


# `_loop` is a template: each stage is a copy that sees its own values for these globals.
method: Any = None
lane_at: Any = None
TAKES = GIVES = GUARDED = ARGUMENT_IN_WORK = RESULT_IN_WORK = False
ARGUMENT = RESULT = GUARD = 0
LEAST, RULE = 0.0, ""


def _loop(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    arguments = work if ARGUMENT_IN_WORK else cells
    results = work if RESULT_IN_WORK else cells
    good = True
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
            good &= result >= LEAST
        work[BUSY + i] = 0.0
    if not good:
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
        sources = [file_digest(str(module.__file__)) for module in (lowering, methods)]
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
        "lane_at": translation.constructor(),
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
        self._class = type("Lane", (LaneType,), {"slots": slots})
        register_model(self._class)(LaneModel)
        self.lane = self._class(f"Agent_{reading.key}")
        for name, member in reading.attributes.items():
            if name not in slots:
                self._register(name, member)

    def constructor(self) -> Any:
        lane = self.lane

        @intrinsic
        def lane_at(typing: Any, cells: Any, work: Any, shared: Any, i: Any) -> Any:
            def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
                view = cgutils.create_struct_proxy(lane)(context, builder)
                view.cells, view.work = (builder.gep(start, [args[3]]) for start in args[:2])
                view.shared = args[2]
                return view._getvalue()

            return lane(POINTER, POINTER, POINTER, types.int64), emit

        return lane_at

    def dispatcher(self, function: FunctionType) -> Any:
        if function not in self._dispatchers:
            self._dispatchers[function] = None
            self._dispatchers[function] = jit(self._translated(function), None, **_OPTIONS)
        if self._dispatchers[function] is None:
            code = function.__code__
            raise self.reading.error(code.co_filename, code.co_firstlineno, "it calls itself")
        return self._dispatchers[function]

    def _register(self, name: str, member: Any) -> None:
        options = {"strict": False, "jit_options": {**_OPTIONS, "error_model": "numpy"}}
        if isinstance(member, FunctionType):
            body, register = self._translated(member), overload_method
        elif isinstance(member, staticmethod):
            inner = self.dispatcher(member.__func__)  # type: ignore[arg-type]
            body, register = (lambda self, *args: inner(*args)), overload_method
        elif isinstance(member, property):
            body, register = self._translated(member.fget), overload_attribute
        elif isinstance(member, ArraySlot):
            body, register = _array_reader(member), overload_attribute
        else:
            body, register = (lambda self: member), overload_attribute

        def choose(*args: Any, **kwargs: Any) -> Any:
            return body

        if register is overload_method:
            choose.__signature__ = numba.core.utils.pysignature(body)  # type: ignore[attr-defined]
        register(self._class, name, **options)(choose)

    def _translated(self, function: Any) -> FunctionType:
        names = {name: self._value(v) for name, v in self.reading.outside[function].items()}
        code = function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if "super" in code.co_names or any(use.stores for use in uses_of(code)):
            code = _rewritten(code, cells.get("__class__"))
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
        return self.dispatcher(value) if isinstance(value, FunctionType) else value


def _array_reader(slot: ArraySlot) -> Any:
    at, axes, dtype = slot.index_in_shared, slot.axes, np.dtype(slot.dtype).type

    def read(self: Any) -> Any:
        shared = self._shared
        shape = int(shared[at + 1]), int(shared[at + 2]), int(shared[at + 3])
        return numba.carray(_untyped(int(shared[at])), shape[:axes], dtype)

    return read


def _rewritten(code: Any, class_cell: Any) -> Any:
    """The code with assignments renamed, and `super().name` turned into an attribute of `self`."""
    from bytecode import Bytecode, Instr

    program = Bytecode.from_code(code)
    steps: Any = iter(list(program))
    program.clear()
    for step in steps:
        operation = getattr(step, "name", None)  # labels have none
        if operation == "STORE_ATTR":
            step.arg += "="
        elif operation == "LOAD_GLOBAL" and step.arg[1] == "super":
            program.append(Instr("LOAD_FAST", code.co_varnames[0], location=step.location))
            step = next(s for s in steps if s.name.endswith(("_ATTR", "_METHOD")))
            if isinstance(step.arg, str):  # Python 3.11
                step.arg = super_name(step.arg, class_cell.cell_contents)
            else:
                name = super_name(step.arg[-1], class_cell.cell_contents)
                step.set("LOAD_ATTR", (step.arg[0], name))
        program.append(step)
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
