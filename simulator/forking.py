"""Copies a simulation, with the functions and objects that it holds."""

import io
import itertools
import pickle
import sys
from types import FunctionType, GeneratorType, ModuleType
from typing import Any, TypeVar

import cloudpickle
from simpy.events import PENDING

from .engine.layout import Column, Layout
from .engine.members import Shared
from .kernels import Kernel
from .libraries import is_library
from .running.runner import Runner

Copied = TypeVar("Copied")

_SHARED = (type, ModuleType, Kernel, Column, Layout)


def forked(original: Copied) -> Copied:
    """A deep copy, in which the user's functions have copies of the variables that they name."""
    buffer = io.BytesIO()
    writer = _Writer(buffer)
    try:
        writer.dump(original)
        writer.dump(writer.runners)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(f"The simulation cannot be forked: {error}") from error
    finally:
        for module in writer.by_value:
            cloudpickle.unregister_pickle_by_value(module)
    buffer.seek(0)
    reader = _Reader(buffer, writer.shared)
    copy = reader.load()
    runners: list[Runner] = reader.load()
    for runner in runners:
        runner.relocate()
    return copy


class _Writer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.shared: list[object] = []
        self.runners: list[Runner] = []
        self.by_value: list[ModuleType] = []

    def persistent_id(self, thing: object) -> int | None:
        is_finished = isinstance(thing, GeneratorType) and thing.gi_frame is None
        is_compiled = type(thing).__module__.startswith("numba.")
        if isinstance(thing, _SHARED) or thing is PENDING or is_finished or is_compiled:
            self.shared.append(thing)
            return len(self.shared) - 1
        return None

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, GeneratorType):
            raise TypeError(
                f"the generator {thing.__qualname__} has not ended, and Python cannot copy one. "
                "Write it as a `step` or with sim.on, or fork once it has ended."
            )
        if isinstance(thing, Runner):
            self.runners.append(thing)
        if isinstance(thing, Shared | Runner):  # which refuse to be pickled in any other way
            return object.__reduce_ex__(thing, pickle.HIGHEST_PROTOCOL)
        if isinstance(thing, itertools.count):  # SimPy numbers its events so
            return itertools.count, (next(thing),)
        if isinstance(thing, FunctionType):
            self._copy_as_a_script(sys.modules.get(thing.__module__))
        return super().reducer_override(thing)

    def _copy_as_a_script(self, module: ModuleType | None) -> None:
        """cloudpickle would only name the functions of a module that can be imported."""
        if module is None or module.__name__ == "__main__" or is_library(module.__name__):
            return
        if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self.by_value.append(module)


class _Reader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: list[object]) -> None:
        super().__init__(file)
        self._shared = shared

    def persistent_load(self, number: int) -> object:
        return self._shared[number]
