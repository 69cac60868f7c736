"""Turns a method into a stage: a loop over a block's agents, which calls it for each."""

import math
from typing import Any

from numba import types
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from ..kernels.compiling import Callee, stage_code
from ..kernels.decorator import Pointer, rebound
from ..kernels.loading import MachineCode
from . import lanes
from .emitting import Code, Value, operation, refusal
from .interface import Call, Reporting, Result, Slot
from .lanes import Fault
from .reading import Reading
from .translation import Translation, explained

_FAULTS = 2**20  # more than any stage can have

# `_loop` is a template: each stage is a copy that sees its own values for these globals.
method: Any = None
lane_at: Any = None
is_called: Any = None
arguments: Any = None
keep_results: Any = None
noted_fault: Any = None
raise_fault: Any = None
raise_if_refused: Any = None
AGENT_ID = BUSY = 0


def _loop(cells: Pointer, work: Pointer, size: int, shared: Pointer) -> None:
    # Nothing in the first loop raises unless the method must, so that it can vectorise.
    refused = 0
    first_fault = 0  # larger for an earlier lane, with the fault's number as its remainder
    for i in range(size):
        lane = lane_at(cells, work, shared, i)
        if is_called(lane):
            work[BUSY + i] = cells[AGENT_ID + i] + 1
            refused += keep_results(lane, method(lane, *arguments(lane)))
            work[BUSY + i] = 0.0
            fault = noted_fault(lane)
            first_fault = max(first_fault, (size - i) * _FAULTS + fault if fault else 0)
    if first_fault:
        i = size - first_fault // _FAULTS
        work[BUSY + i] = cells[AGENT_ID + i] + 1
        raise_fault(lane_at(cells, work, shared, i), first_fault % _FAULTS)
    if refused:
        for i in range(size):
            work[BUSY + i] = cells[AGENT_ID + i] + 1
            raise_if_refused(lane_at(cells, work, shared, i))
            work[BUSY + i] = 0.0


class _Parts:
    """The operations that fit `_loop` to one call."""

    def __init__(self, name: str, call: Call, reporting: Reporting) -> None:
        self._name, self._call, self._reporting = name, call, reporting

    def is_called(self, code: Code) -> Value:
        guard = self._call.guard
        return code.value(True) if guard is None else code.load(guard) > 0

    def arguments(self, code: Code) -> Value:
        return code.pack(
            *(code.load(a) if isinstance(a, Slot) else a for a in self._call.arguments)
        )

    def keep_results(self, code: Code, returned: Value) -> Value:
        """Store the results, and say whether any breaks its rule."""
        results, broken = self._call.results, code.value(False)
        if not results:
            return broken
        several = len(results) > 1
        values = [returned]
        if several and isinstance(returned.kind, types.BaseTuple):
            values = code.unpack(returned)
        if len(values) != len(results) or not all(value.is_number for value in values):
            wanted = f"{len(results)} numbers" if several else "a number"
            raise refusal(f"{self._name} must return {wanted}, but returns {returned.kind}")
        for result, value in zip(results, values, strict=True):
            code.store(result.slot, value)
            broken = broken | _breaks(result, value)
        return broken

    def noted_fault(self, code: Code) -> Value:
        return code.noted_fault()

    def raise_fault(self, code: Code, noted: Value) -> None:
        for number, fault in enumerate(code.lane.kind.faults, start=1):
            code.raise_if(noted.equals(number), fault)

    def raise_if_refused(self, code: Code) -> None:
        guard, reporting = self._call.guard, self._reporting
        # A result that has replaced the guard no longer says who was called.
        replaced = guard and any(guard[:2] == result.slot[:2] for result in self._call.results)
        called = code.value(True) if replaced else self.is_called(code)
        for result in self._call.results:
            value = code.load(result.slot._replace(kind=float))
            code.store(Slot(reporting.refused, work=True), value)
            code.raise_if(
                called & _breaks(result, value), Fault(reporting.error, result.rule, None)
            )


def _breaks(result: Result, value: Value) -> Value:
    number = value.to(types.float64)
    within = number >= float(result.least)
    if result.most < math.inf:
        within = within & (number <= float(result.most))
    return ~within


def compile_loop(
    reading: Reading, call: Call, reporting: Reporting, key: str, with_values: bool
) -> MachineCode:
    """The stage's machine code, which holds the parameters' values only if `with_values`."""
    translation = Translation(reading, key, with_values)
    parts = _Parts(reading.function.__name__, call, reporting)
    names: dict[str, Any] = {
        "method": translation.method,
        "lane_at": lanes.constructor(translation.lane),
        "is_called": operation(parts.is_called),
        "arguments": operation(parts.arguments),
        "keep_results": operation(parts.keep_results),
        "noted_fault": operation(parts.noted_fault),
        "raise_fault": operation(parts.raise_fault),
        "raise_if_refused": operation(parts.raise_if_refused),
        "AGENT_ID": int(reporting.agent_id),
        "BUSY": int(reporting.busy),
    }
    try:
        return stage_code(Callee(rebound(_loop, names), None))
    except (NumbaError, UnsupportedBytecodeError) as error:
        raise explained(reading, error) from error
