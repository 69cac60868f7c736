"""A routine's stages, ready to run: machine code by address, and Python in between."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

from .. import compiler
from ..engine.layout import COLUMN, ID, REFUSED, RUNNING, STAGES, Column
from ..engine.loops import split_missing
from ..engine.measures import Measures
from ..engine.members import Members
from ..engine.routine import Hook, Routine, Shaped, Subroutine
from ..engine.seats import Seat
from ..engine.table import Batch, Stage
from ..kernels import Kernel
from .failures import Refused, explain
from .steps import Copying, Native, PlainHook, Step

_PLAIN_ONLY = {
    name: f"self.{name} is for plain agents"
    for name in ("sim", "group", "rng", "record", "process")
}
_REPORTING = compiler.Reporting(int(ID), int(RUNNING), int(REFUSED), Refused)


class CompiledHook(NamedTuple):
    """A hook's machine code, and what it holds that a user could change."""

    address: int
    constants: list[compiler.Constant]
    has_loops: bool


@lru_cache(maxsize=64)  # a user's classes may be short-lived
def _compiled_for(kind: type, *known: object) -> dict[object, CompiledHook]:
    """The hooks of all groups with the same `self`. Reading a method takes longer than `add`."""
    return {}


class Program:
    """A wake-up is the `steps`, and then `last`, which tallies."""

    def __init__(self, routine: Routine, members: Members, measures: Measures) -> None:
        self._routine, self._members = routine, members
        self._array_slots = self._arrays()
        self._known = self._what_self_has()
        self._compiled = _compiled_for(routine.setup.kind, *self._known, *self._known.values())
        self.hooks: list[CompiledHook] = []

        stages = [self._bound(stage) for stage in routine.stages]
        if measures.copied:
            stages.append(Copying(members, measures.copied))
        if measures.optional:
            stages.append(split_missing.stage_address)
        self.steps = self._joined(stages)
        ends_native = self.steps and isinstance(self.steps[-1], Native)
        last = self.steps.pop() if ends_native else Native(members.table, [])
        assert isinstance(last, Native)
        self.last = last
        members.table.set_constant(STAGES, last.addresses)

        #: Whether a block can go through many wake-ups without returning to Python.
        self.native = routine.setup.compiled and not self.steps
        self._subroutines = [self._bind_subroutine(each) for each in routine.subroutines]
        self.constants = [constant for hook in self.hooks for constant in hook.constants]
        self.has_loops = any(hook.has_loops for hook in self.hooks)
        if not routine.setup.compiled:
            self._prepare_for_one()

    def _bind_subroutine(self, subroutine: Subroutine) -> list[Step]:
        steps = self._joined([self._bound(stage) for stage in subroutine.stages])
        if len(steps) == 1 and isinstance(steps[0], Native):
            self._members.table.set_constant(subroutine.index, steps[0].addresses)

        def run(batch: Batch) -> None:
            try:
                for step in steps:
                    step.many(batch)
            except Exception as error:
                setup = self._routine.setup
                _, explained = explain(error, setup, batch.work, setup.clock.now)
                raise explained from error.__cause__

        subroutine.bound = run
        return steps

    def _prepare_for_one(self) -> None:
        """Make the functions that wake a single plain agent."""
        routine = self._routine
        self.each: list[Callable[[Seat], None]] = [step.for_one() for step in self.steps]
        self.last_for_one = self.last.for_one()
        #: The same, for an agent that has just read its prediction, as a `run` process mostly has.
        self.each_after_predicting = self.each
        if routine.predict:
            self._predicting = self._joined([self._bound(routine.predict)])[0]
            self.predict_one = self._predicting.for_one()
            first, second = [*routine.stages, None][:2]
            only_predicts = first == routine.predict and isinstance(second, Hook)
            if only_predicts and len(self.steps) > 1 and isinstance(self.steps[1], PlainHook):
                self.each_after_predicting = self.each[1:]

    def is_outdated(self) -> bool:
        """Whether an array has changed its type, or been set, since the methods were compiled."""
        return self._array_slots != self._arrays()

    def changed_constant(self) -> str | None:
        """The name of something that the machine code holds, and that has changed since."""
        for constant in self.constants:
            if constant.changed():
                return constant.label
        return None

    def compile(self, hook: Hook) -> CompiledHook:
        # Columns compare as their offsets, which a cell and a work column may share.
        parts = [*hook.arguments, hook.only_where, *[result.column for result in hook.results]]
        key = hook, *[_slot(part) for part in parts if isinstance(part, (Column, Shaped))]
        compiled = self._compiled.get(key)
        if compiled is None or any(constant.changed() for constant in compiled.constants):
            from ..compiler.stages import compile_call

            reading = compiler.Reading(self._routine.setup.kind, hook.method, self._known)
            address = compile_call(reading, _call_of(hook), _REPORTING)
            compiled = CompiledHook(address, reading.constants, reading.has_loops)
            self._compiled[key] = compiled
        return compiled

    def _bound(self, stage: Stage | Hook) -> int | Step:
        if isinstance(stage, Kernel):
            return stage.stage_address
        if not isinstance(stage, Hook):
            return Step(self._members.table, stage)
        if not (self._routine.setup.compiled or stage.always_compiled):
            return PlainHook(self._members, stage)
        self.hooks.append(self.compile(stage))
        return self.hooks[-1].address

    def _joined(self, stages: list[int | Step]) -> list[Step]:
        """Neighbouring addresses become one step."""
        runs: list[Step | list[int]] = []
        for stage in stages:
            if isinstance(stage, Step):
                runs.append(stage)
            elif runs and isinstance(runs[-1], list):
                runs[-1].append(stage)
            else:
                runs.append([stage])
        return [Native(self._members.table, run) if isinstance(run, list) else run for run in runs]

    def _arrays(self) -> dict[str, compiler.ArraySlot]:
        members = self._members
        return {
            name: compiler.ArraySlot(members.array_constants[name], array.ndim, array.dtype.name)
            for name, array in members.arrays.items()
        }

    def _what_self_has(self) -> dict[str, compiler.Member]:
        """What `self` has in a compiled method, beside what its class has."""
        members, routine = self._members, self._routine
        known: dict[str, compiler.Member] = {n: _slot(c) for n, c in routine.attributes.items()}
        known |= _PLAIN_ONLY
        known |= routine.substitutes
        for name, setter in routine.setters.items():
            known[name] = compiler.Settable(_slot(routine.attributes[name]), setter.compiled)
        for name in members.fields | vars(members.template):
            known[name] = f"{name} is not a numeric field, or an array that has been set"
        for name, cell in members.cells.items():
            known[name] = _column_slot(cell.code, members.fields[name].kind, True)
        return known | self._array_slots


def _call_of(hook: Hook) -> compiler.Call:
    return compiler.Call(
        tuple(_slot(a) if isinstance(a, Column | Shaped) else a for a in hook.arguments),
        tuple(
            compiler.Result(_slot(r.column), r.rule(hook.method), r.least, r.most)
            for r in hook.results
        ),
        None if hook.only_where is None else _slot(hook.only_where),
    )


def _slot(attribute: Column | Shaped) -> compiler.Slot:
    if isinstance(attribute, Shaped):
        column = attribute.column
        return compiler.Slot(int(column), not column.is_cell, shape=attribute.shape, stride=COLUMN)
    return _column_slot(attribute.code, attribute.kind, False)


@cache  # every group of a class asks for the same ones
def _column_slot(code: int, kind: type, writable: bool) -> compiler.Slot:
    return compiler.Slot(code if code >= 0 else -1 - code, code < 0, kind, writable)


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("beliefsim.")
