"""Finds or makes the stage that calls a method, and gives it the numbers that the method reads."""

from functools import cache
from pathlib import Path
from typing import Any

from ..kernels.decorator import loader, tools_digest
from ..kernels.fingerprints import digest, file_digest
from .interface import Call, Reporting, by_value
from .parameters import packed
from .reading import CompileError, Reading

_codes: dict[str, Any] = {}
_addresses: dict[str, int] = {}  # of the stages that have no parameters
#: The keys of methods whose types depend on their numbers, as in `(1, 2.5)[INDEX]`.
_need_values: set[str] = set()


def compile_call(reading: Reading, call: Call, reporting: Reporting) -> int:
    """The address of a stage that calls the method for each agent. Keep it while it is in use.

    Methods that differ only in their parameters are compiled once, and kept on disk.

    >>> from beliefsim.simulator.compiler import Slot
    >>> class Counter:
    ...     def step(self):
    ...         self.count += 1
    >>> reading = Reading(Counter, "step", {"count": Slot(264, kind=int, writable=True)})
    >>> compile_call(reading, Call(), Reporting(agent_id=0, busy=0, refused=264)) > 0
    True
    """
    key = digest(reading.key, by_value(call), by_value(reporting))
    if reading.parameters and key not in _need_values:
        try:
            code = _code(reading, call, reporting, key, with_values=False)
        except CompileError:
            _need_values.add(key)
        else:
            return loader().load(code, packed(reading.parameters))
    key = digest(key, [parameter.value for parameter in reading.parameters])
    if key not in _addresses:
        _addresses[key] = loader().load(_code(reading, call, reporting, key, with_values=True))
    return _addresses[key]


def _code(reading: Reading, call: Call, reporting: Reporting, key: str, with_values: bool) -> Any:
    def make() -> Any:
        from .looping import compile_loop

        return compile_loop(reading, call, reporting, key, with_values)

    if key not in _codes:
        is_kept = reading.is_portable and not (with_values and reading.parameters)
        _codes[key] = loader().kept(digest(key, _sources()) if is_kept else None, (), make)
    return _codes[key]


@cache
def _sources() -> str:
    paths = sorted(Path(__file__).parent.glob("*.py"))
    return digest([file_digest(str(path)) for path in paths], tools_digest())
