"""Copies a simulation or one of its groups, with the functions and objects that it holds."""

import ast
import copy
import io
import itertools
import pickle
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from types import FunctionType, GeneratorType, ModuleType
from typing import Any, TypeVar

import cloudpickle
from simpy.events import PENDING

from ..engine.layout import Column, Layout
from ..engine.members import KEPT, Shared
from ..engine.seats import Seated, seat_of
from ..functions import captured_by, global_names, pickle_by_value
from ..kernels import Kernel
from ..libraries import is_library
from ..linking.wiring import Wiring
from ..recording.recorder import Recorder
from ..running.runner import Runner
from ..scheduling.switchboard import Switchboard
from ..truth import BaseEnvironment, SharedPath, StatePath
from .views import View

Copied = TypeVar("Copied")


def forked(original: Copied, memo: dict[int, Any]) -> Copied:
    """A deep copy, in which the user's functions have copies of the variables that they name.

    `memo` is that of `copy.deepcopy`: the copies that are made already, by their originals' ids.
    """
    writer = _Writer(memo)
    duplicate, reader = _copy(original, writer)
    copies = reader.memo.copy()
    originals = writer.memo.copy().values()
    memo.update({id(thing): copies[number] for number, thing in originals})
    memo.setdefault(id(memo), []).append(originals)  # so that no id is used again meanwhile
    return duplicate


def trial_copy(group: Copied, runner: Runner, sim: object) -> Copied:
    """A copy of one group, on which changes can be tried. It must never wake."""
    clock = copy.copy(runner.clock)
    clock.forget_events()
    writer = _GroupWriter({id(runner.clock): clock, id(sim): _WithoutHooks(sim)})
    writer.own = group, runner, runner.wiring
    return _copy(group, writer)[0]


def check_classes(kinds: Iterable[type], parts: Iterable[object]) -> None:
    """Classes are shared, so a method that names a part of the original would go on changing it."""
    originals = set(map(id, parts))
    bases = {base for kind in kinds for base in kind.__mro__ if not is_library(base.__module__)}
    for member in (member for base in bases for member in vars(base).values()):
        function = getattr(member, "__func__", getattr(member, "fget", member))
        if not isinstance(function, FunctionType):
            continue
        named = {name: function.__globals__.get(name) for name in global_names(function.__code__)}
        for name, value in (named | captured_by(function)).items():
            if id(value) in originals:
                raise TypeError(
                    f"The simulation cannot be forked: {function.__qualname__} names `{name}`, "
                    "which would still be the original's. Write self.sim or self.sim.groups[name]."
                )


def _copy(original: Copied, writer: "_Writer") -> tuple[Copied, pickle.Unpickler]:
    try:
        writer.dump(original)
        while writer.agents:
            agents, writer.agents = writer.agents, []
            writer.dump([(agent, vars(agent)) for agent in agents])
        writer.dump(None)
        writer.dump(writer.runners)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(f"The simulation cannot be forked: {error}") from error
    finally:
        writer.by_value.close()
    writer.file.seek(0)
    reader = _Reader(writer.file, writer.kept)
    duplicate = reader.load()
    while pairs := reader.load():
        for agent, attributes in pairs:
            vars(agent).update(attributes)
    runners: list[Runner] = reader.load()
    for runner in runners:
        runner.relocate()
    return duplicate, reader


class _Writer(cloudpickle.Pickler):
    def __init__(self, replacements: dict[int, Any]) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file)
        self._replacements = replacements
        self.kept: list[object] = []
        self.runners: list[Runner] = []
        self.agents: list[Seated] = []  # whose attributes have yet to be written
        self.by_value = ExitStack()

    def is_shared(self, thing: object) -> bool:
        if isinstance(thing, type | ModuleType | Kernel | Column | Layout) or thing is PENDING:
            return True
        if isinstance(thing, GeneratorType):
            return thing.gi_frame is None  # it has ended
        if isinstance(thing, BaseEnvironment):  # a description, unlike its path, never changes
            return not isinstance(thing, StatePath)
        return type(thing).__module__.startswith("numba.")

    def persistent_id(self, thing: object) -> int | None:
        if id(thing) in self._replacements or self.is_shared(thing):
            self.kept.append(self._replacements.get(id(thing), thing))
            return len(self.kept) - 1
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
            return itertools.count, ast.literal_eval(repr(thing).removeprefix("count")[:-1] + ",)")
        if (
            isinstance(thing, Seated)
            and not isinstance(thing, View)
            and seat_of(thing).agent is thing
        ):
            # Agents may hold each other in long chains, too long to follow by recursion.
            self.agents.append(thing)
            return object.__new__, (type(thing),)
        if isinstance(thing, FunctionType):
            self._copy_as_a_script(sys.modules.get(thing.__module__))
        return super().reducer_override(thing)

    def _copy_as_a_script(self, module: ModuleType | None) -> None:
        """cloudpickle would only name the functions of a module that can be imported."""
        if module and module.__name__ != "__main__" and not is_library(module.__name__):
            pickle_by_value(module, self.by_value)


class _GroupWriter(_Writer):
    """Shares all but one group's own parts."""

    own: tuple[object, ...] = ()

    def is_shared(self, thing: object) -> bool:
        others = (*KEPT, FunctionType, GeneratorType, Runner, Wiring, Recorder, SharedPath)
        if isinstance(thing, (*others, Switchboard)):
            return not any(thing is part for part in self.own)
        return super().is_shared(thing)


class _Reader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, kept: list[object]) -> None:
        super().__init__(file)
        self._kept = kept

    def persistent_load(self, number: int) -> object:
        return self._kept[number]


class _WithoutHooks:
    """A simulation as a trial copy sees it: a reminder that its plans ask for is not set."""

    def __init__(self, sim: object) -> None:
        self._sim = sim

    def __getattr__(self, name: str) -> object:
        return getattr(self._sim, name)

    def on(self, *arguments: object, **options: object) -> None:
        pass
