"""The numba type of `self` in a compiled method: a view of one lane of the table."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_cast,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from ..kernels.lowering import POINTER
from ..layout import POINTERS, ArraySlot, Slot

_KINDS = {float: types.float64, int: types.int64, bool: types.boolean}


class LaneType(types.Type):
    """The type of `self`: pointers to the agent's cells and work, and to what its group shares."""

    slots: dict[str, Slot] = {}


class LaneModel(models.StructModel):
    def __init__(self, manager: Any, lane: LaneType) -> None:
        super().__init__(manager, lane, [(name, POINTER) for name in ("cells", "work", "shared")])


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

    def generic_resolve(self, lane: LaneType, name: str) -> Any:  # type: ignore[override]
        if name in POINTERS:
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
    if name in POINTERS:
        return builder.extract_value(value, POINTERS.index(name))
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


def _as_void(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), emit


_untyped: Any = intrinsic(_as_void)


def lane_type(name: str, slots: dict[str, Slot]) -> LaneType:
    """A type in a class of its own, on which methods can be registered."""
    kind = type("Lane", (LaneType,), {"slots": slots})
    register_model(kind)(LaneModel)
    return kind(name)


def constructor(lane: LaneType) -> Any:
    """`lane_at(cells, work, shared, i)`, which makes the `self` of lane i."""

    @intrinsic
    def lane_at(typing: Any, cells: Any, work: Any, shared: Any, i: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            view = cgutils.create_struct_proxy(lane)(context, builder)
            view.cells, view.work = (builder.gep(start, [args[3]]) for start in args[:2])
            view.shared = args[2]
            return view._getvalue()

        return lane(POINTER, POINTER, POINTER, types.int64), emit

    return lane_at


def array_reader(slot: ArraySlot) -> Any:
    """The body of an attribute that is one of the group's arrays."""
    at, axes, dtype = slot.index_in_shared, slot.axes, np.dtype(slot.dtype).type

    def read(self: Any) -> Any:
        shared = self._shared
        shape = int(shared[at + 1]), int(shared[at + 2]), int(shared[at + 3])
        return numba.carray(_untyped(int(shared[at])), shape[:axes], dtype)

    return read
