"""The machine code of `primitives`."""

from typing import Any

from llvmlite import ir
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

POINTER = types.CPointer(types.float64)
STAGE = types.none(POINTER, POINTER, types.int64, POINTER)

_DOUBLE = ir.DoubleType()


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shape = ir.FunctionType(_DOUBLE, [_DOUBLE] * 3)
        return builder.call(
            builder.module.declare_intrinsic("llvm.fmuladd", [_DOUBLE], shape), args
        )

    return types.float64(types.float64, types.float64, types.float64), emit


@intrinsic
def pick(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(*args)

    return types.float64(types.boolean, types.float64, types.float64), emit


def _reinterpret(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(args[0], context.get_value_type(signature.return_type))


@intrinsic
def bits(typing: Any, x: Any) -> Any:
    return types.uint64(types.float64), _reinterpret


@intrinsic
def from_bits(typing: Any, word: Any) -> Any:
    return types.float64(types.uint64), _reinterpret


@intrinsic
def pointer(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if address == POINTER:
            return args[0]
        return builder.inttoptr(args[0], context.get_value_type(POINTER))

    return POINTER(POINTER if address == POINTER else types.int64), emit


@intrinsic
def shifted(typing: Any, start: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]])

    return POINTER(POINTER, types.int64), emit


@register_jitable(forceinline=True)
def as_vector(start: Any, length: int) -> Any:
    return carray(start, (length,))


@register_jitable(forceinline=True)
def as_matrix(start: Any, rows: int, columns: int) -> Any:
    return carray(start, (rows, columns))


@intrinsic
def borrowed(typing: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view = context.make_array(array)(context, builder, args[0])
        view.meminfo, view.parent = view.meminfo.type(None), view.parent.type(None)
        return view._getvalue()

    return array(array), emit


@intrinsic
def call(typing: Any, address: Any, cells: Any, work: Any, size: Any, shared: Any) -> Any:
    # Numba's first-class functions do the same, but take microseconds to pass in from Python,
    # which is more than a whole wake-up of a plain agent.
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention = context.call_conv
        shape = convention.get_function_type(STAGE.return_type, STAGE.args)
        stage = builder.inttoptr(args[0], shape.as_pointer())
        status, _ = convention.call_function(builder, stage, types.none, STAGE.args, args[1:])
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(types.int64, *STAGE.args), emit
