"""A way to write small pieces of machine code as Python.

An operation is a function of a `Code` and some `Value`s. It runs twice: once to find the type of
its result, and once to emit instructions in its caller's place. That is far quicker than having
numba compile a function for each.
"""

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any

from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.core.typing.templates import signature as signature_of
from numba.extending import lower_builtin

from ..kernels.loading import BREAK, PARAMETERS
from . import lanes
from .interface import Slot
from .lanes import Fault, LaneType

#: Marks our own reasons among numba's long reports.
REASON = "Cannot compile: "
#: Every operation. Each may be given the agent before its arguments, to note faults there.
OPERATIONS: list[Callable[..., Any]] = []
_MOST_PARAMETERS = 2**20


def refusal(reason: str) -> TypingError:
    return TypingError(f"{REASON}{reason}\n")


class Value:
    """A value in machine code. Its operators are numba's own, which check nothing."""

    def __init__(self, code: "Code", kind: Any, register: Any = None) -> None:
        self.code, self.kind, self.register = code, kind, register

    @property
    def is_integer(self) -> bool:
        return self.kind in types.signed_domain or self.kind == types.boolean

    @property
    def is_number(self) -> bool:
        return self.is_integer or isinstance(self.kind, types.Float)

    def to(self, kind: Any) -> "Value":
        code = self.code
        if code.builder is None:
            return Value(code, kind)
        return Value(code, kind, code.context.cast(code.builder, self.register, self.kind, kind))

    def equals(self, other: "Operand") -> "Value":
        return self.code.apply(operator.eq, self, other)

    def __lt__(self, other: "Operand") -> "Value":
        return self.code.apply(operator.lt, self, other)

    def __le__(self, other: "Operand") -> "Value":
        return self.code.apply(operator.le, self, other)

    def __gt__(self, other: "Operand") -> "Value":
        return self.code.apply(operator.gt, self, other)

    def __ge__(self, other: "Operand") -> "Value":
        return self.code.apply(operator.ge, self, other)

    def __and__(self, other: "Operand") -> "Value":
        return self.code.apply(operator.and_, self, other)

    def __or__(self, other: "Operand") -> "Value":
        return self.code.apply(operator.or_, self, other)

    def __xor__(self, other: "Operand") -> "Value":
        return self.code.apply(operator.xor, self, other)

    def __invert__(self) -> "Value":
        return self.code.apply(operator.invert, self)

    def __add__(self, other: "Operand") -> "Value":
        return self.code.apply(operator.add, self, other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.code.apply(operator.sub, self, other)

    def __mul__(self, other: "Operand") -> "Value":
        return self.code.apply(operator.mul, self, other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self.code.apply(operator.truediv, self, other)

    def __abs__(self) -> "Value":
        return self.code.apply(abs, self)


Operand = Value | float | None


class Code:
    """Where an operation's instructions go. With no `builder`, only types are worked out."""

    lane: Value  # the agent, if the operation was given it

    def __init__(
        self, typing: Any, context: Any = None, builder: Any = None, place: Any = None
    ) -> None:
        self.typing, self.context, self.builder, self.place = typing, context, builder, place

    def value(self, operand: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        kind = typeof(operand)
        if self.builder is None:
            return Value(self, kind)
        return Value(self, kind, self.context.get_constant_generic(self.builder, kind, operand))

    def apply(self, function: Any, *operands: Operand) -> Value:
        """Call anything that numba can."""
        values = [self.value(operand) for operand in operands]
        callee, signature = _resolved(self.typing, function, *(value.kind for value in values))
        if self.builder is None:
            return Value(self, signature.return_type)
        given = [v.to(kind).register for v, kind in zip(values, signature.args, strict=True)]
        result = self.context.get_function(callee, signature)(self.builder, given)
        return Value(self, signature.return_type, result)

    def choose(self, condition: Value, yes: Operand, no: Operand) -> Value:
        """`yes if condition else no`, in the type of `yes`, with no branch."""
        first = self.value(yes)
        if self.builder is None:
            return first
        second = self.value(no).to(first.kind)
        chosen = self.builder.select(condition.register, first.register, second.register)
        return Value(self, first.kind, chosen)

    def either(self, condition: Value, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        """`yes() if condition else no()`, of one type, with a branch."""
        if self.builder is None:
            return no()
        ends = []
        with self.builder.if_else(condition.register) as branches:
            for branch, work_out in zip(branches, (yes, no), strict=True):
                with branch:
                    ends.append((work_out(), self.builder.block))
        merged = self.builder.phi(ends[0][0].register.type)
        for value, block in ends:
            merged.add_incoming(value.register, block)
        return Value(self, ends[0][0].kind, merged)

    def fma(self, a: Value, b: Value, c: Value) -> Value:
        """a·b + c of floats, rounded only once."""
        if self.builder is None:
            return a
        return Value(self, a.kind, self.builder.fma(a.register, b.register, c.register))

    def c_pow(self, x: Value, y: Value) -> Value:
        """C's power. The optimiser would work out numba's even in a branch that is not taken."""
        if self.builder is None:
            return x
        shape = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2)
        function = cgutils.get_or_insert_function(self.builder.module, shape, "pow")
        return Value(self, x.kind, self.builder.call(function, [x.register, y.register]))

    def pack(self, *operands: Operand) -> Value:
        values = [self.value(operand) for operand in operands]
        kind = types.BaseTuple.from_types([value.kind for value in values])
        if self.builder is None:
            return Value(self, kind)
        registers = [value.register for value in values]
        return Value(self, kind, self.context.make_tuple(self.builder, kind, registers))

    def unpack(self, packed: Value) -> list[Value]:
        if self.builder is None:
            return [Value(self, kind) for kind in packed.kind]
        registers = cgutils.unpack_tuple(self.builder, packed.register, len(packed.kind))
        return [Value(self, *item) for item in zip(packed.kind, registers, strict=True)]

    def load(self, slot: Slot) -> Value:
        if self.builder is None:
            return Value(self, lanes.type_of(slot))
        register = lanes.load(self.context, self.builder, self._view(), slot)
        return Value(self, lanes.type_of(slot), register)

    def store(self, slot: Slot, value: Value) -> None:
        if self.builder is not None:
            address = lanes.address_of(self.builder, self._view(), slot)
            self.builder.store(value.to(types.float64).register, address)

    def parameter(self, index: int, kind: type) -> Value:
        """One of the numbers that the stage is loaded with."""
        if self.builder is None:
            return Value(self, lanes.KINDS[kind])
        # Since it is constant, and has a size, it can be read once before a loop.
        words = self._external(PARAMETERS, ir.ArrayType(cgutils.intp_t, _MOST_PARAMETERS))
        words.global_constant = True
        word = self.builder.load(cgutils.gep_inbounds(self.builder, words, 0, index))
        if kind is float:
            return Value(self, types.float64, self.builder.bitcast(word, ir.DoubleType()))
        return Value(self, types.int64, word).to(lanes.KINDS[kind])

    def noted_fault(self) -> Value:
        """The number of the agent's first fault, or 0."""
        if self.builder is None:
            return Value(self, types.int64)
        return Value(self, types.int64, self.builder.load(self._view().fault))

    def must_break(self) -> Value:
        """Whether another thread has asked for loops to end."""
        if self.builder is None:
            return Value(self, types.boolean)
        place = self._external(BREAK, cgutils.int8_t)
        return Value(self, types.int8, self.builder.load_atomic(place, "monotonic", 1)) > 0

    def rarely(self, condition: Value) -> AbstractContextManager[None]:
        """A branch for checks, in a loop that a library call keeps from vectorising anyway."""
        if self.builder is None:
            return nullcontext()
        return cgutils.if_unlikely(self.builder, condition.register)

    def fail_if(self, condition: Value, error: type[Exception], message: str) -> None:
        """Raise the error, now or at the end of the stage. What follows must be safe either way."""
        if self.builder is None:
            return
        fault = Fault(error, message, self.place)
        if not (hasattr(self, "lane") and self.lane.kind.defers):
            self.raise_if(condition, fault)
            return
        faults, earlier = self.lane.kind.faults, self.noted_fault()
        faults.append(fault)
        noted = self.choose(condition & earlier.equals(0), len(faults), earlier)
        self.builder.store(noted.register, self._view().fault)

    def raise_if(self, condition: Value, fault: Fault) -> None:
        if self.builder is not None:
            with cgutils.if_unlikely(self.builder, condition.register):
                self.context.call_conv.return_user_exc(
                    self.builder, fault.error, (fault.message,), fault.place, "compiled method"
                )

    def _external(self, symbol: str, kind: Any) -> Any:
        module = self.builder.module
        return module.globals.get(symbol) or ir.GlobalVariable(module, kind, symbol)

    def _view(self) -> Any:
        return self.context.make_helper(self.builder, self.lane.kind, self.lane.register)


def operation(body: Callable[..., Operand], name: str = "") -> Callable[..., Any]:
    """Make `body(code, *values)` a function that compiled code can call."""

    def function(*args: Any) -> Any:
        raise TypeError("Only compiled code can call this.")

    def run(code: Code, values: list[Value]) -> Value:
        if values and isinstance(values[0].kind, LaneType):
            code.lane = values.pop(0)
        return code.value(body(code, *values))

    class Typing(AbstractTemplate):
        def generic(self, args: Any, keywords: Any) -> Any:
            # A value that may be None raises TypeError if it is, when numba converts it.
            kinds = [kind.type if isinstance(kind, types.Optional) else kind for kind in args]
            kinds = [types.unliteral(kind) for kind in kinds]
            code = Code(self.context)
            if keywords:
                raise refusal(f"it calls {function.__name__} with a keyword")
            try:
                return signature_of(run(code, [Value(code, kind) for kind in kinds]).kind, *kinds)
            except TypeError:
                raise refusal(
                    f"it gives {function.__name__} arguments that it cannot take"
                ) from None

    def emit(context: Any, builder: Any, signature: Any, args: Any, loc: Any = None) -> Any:
        code = Code(context.typing_context, context, builder, loc)
        values = [Value(code, *argument) for argument in zip(signature.args, args, strict=True)]
        return run(code, values).register

    function.__name__ = function.__qualname__ = name or body.__name__
    Typing.key = function  # type: ignore[attr-defined]
    infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(emit)
    OPERATIONS.append(function)
    return function


@lru_cache(maxsize=1024)
def _resolved(typing: Any, function: Any, *kinds: Any) -> tuple[Any, Any]:
    """Numba's type of a function, and its signature for these arguments."""
    callee = typing.resolve_value_type(function)
    try:
        return callee, typing.resolve_function_type(callee, kinds, {})
    except TypingError:
        if isinstance(callee, types.Dispatcher):
            raise
        given = " and ".join(map(str, kinds))
        raise refusal(f"it applies {function.__name__} to {given}") from None
