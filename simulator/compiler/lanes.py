"""The numba type of `self` in a compiled method: a view of one lane, or agent, of a block."""

from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model
from numba.np import arrayobj

from ..kernels.lowering import POINTER
from .interface import POINTERS, ArraySlot, Slot

KINDS = {float: types.float64, int: types.int64, bool: types.boolean}
_ITEM_SIZE = 8


class Fault(NamedTuple):
    """An error that machine code may raise, and numba's note of the line."""

    error: type[BaseException]
    message: str
    place: Any


class LaneType(types.Type):
    """The type of `self`.

    A branch that raises would stop a stage's loop from vectorising. So a check may only note its
    fault in the lane, by number, and leave the stage to raise it after the loop.
    """

    slots: dict[str, Slot | ArraySlot]
    setters: dict[str, Any]
    #: What may be noted. The first has the number 1.
    faults: list[Fault]
    #: Whether it is safe to go on after a fault: a loop might never end with a wrong value.
    defers: bool


class LaneModel(models.StructModel):
    def __init__(self, manager: Any, lane: LaneType) -> None:
        members = [(name, POINTER) for name in ("cells", "work", "shared")]
        super().__init__(manager, lane, [*members, ("fault", types.CPointer(types.int64))])


def lane_type(name: str, slots: dict[str, Slot | ArraySlot], defers: bool) -> LaneType:
    """A type in a class of its own, on which methods can be registered."""
    details = {"slots": slots, "setters": {}, "faults": [], "defers": defers}
    kind = type("Lane", (LaneType,), details)
    register_model(kind)(LaneModel)
    return kind(name)


def constructor(lane: LaneType) -> Any:
    """`lane_at(cells, work, shared, i)`, which makes the `self` of lane i."""

    @intrinsic
    def lane_at(typing: Any, cells: Any, work: Any, shared: Any, i: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            view = context.make_helper(builder, lane)
            view.cells, view.work = (builder.gep(start, [args[3]]) for start in args[:2])
            view.shared = args[2]
            view.fault = cgutils.alloca_once_value(builder, context.get_constant(types.int64, 0))
            return view._getvalue()

        return lane(POINTER, POINTER, POINTER, types.int64), emit

    return lane_at


def type_of(slot: Slot | ArraySlot) -> Any:
    if isinstance(slot, ArraySlot):
        item = from_dtype(np.dtype(slot.dtype))
        return types.Array(item, slot.axes, "C", readonly=True)
    if slot.shape:
        return types.Array(types.float64, len(slot.shape), "A", readonly=True)
    return KINDS[slot.kind]


def address_of(builder: Any, view: Any, slot: Slot) -> Any:
    return builder.gep(view.work if slot.work else view.cells, [cgutils.intp_t(int(slot.offset))])


def load(context: Any, builder: Any, view: Any, slot: Slot | ArraySlot) -> Any:
    """Emit the reading of a slot. An array is a view, and nothing is copied."""
    if isinstance(slot, ArraySlot):
        numbers = []
        for k in range(1 + slot.axes):
            place = builder.gep(view.shared, [cgutils.intp_t(int(slot.index_in_shared) + k)])
            numbers.append(builder.fptosi(builder.load(place), cgutils.intp_t))
        kind = type_of(slot)
        start = builder.inttoptr(numbers[0], context.get_data_type(kind.dtype).as_pointer())
        return _array(context, builder, kind, start, numbers[1:], 1)
    start = address_of(builder, view, slot)
    if slot.shape:
        shape = [cgutils.intp_t(int(length)) for length in slot.shape]
        return _array(context, builder, type_of(slot), start, shape, int(slot.stride))
    return context.cast(builder, builder.load(start), types.float64, type_of(slot))


def _array(context: Any, builder: Any, kind: Any, start: Any, shape: list[Any], stride: int) -> Any:
    strides = [cgutils.intp_t(stride * _ITEM_SIZE)]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    arrayobj.populate_array(array, start, shape, strides, _ITEM_SIZE, meminfo=None)
    return array._getvalue()


@infer_getattr
class LaneAttributes(AttributeTemplate):
    key = LaneType

    def generic_resolve(self, lane: LaneType, name: str) -> Any:  # type: ignore[override]
        if name in POINTERS:
            return POINTER
        return type_of(lane.slots[name]) if name in lane.slots else None


@lower_getattr_generic(LaneType)
def _get(context: Any, builder: Any, lane: LaneType, value: Any, name: str) -> Any:
    if name in POINTERS:
        return builder.extract_value(value, POINTERS.index(name))
    return load(context, builder, context.make_helper(builder, lane, value), lane.slots[name])
