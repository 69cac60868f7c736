"""A routine's stages, ready to run: machine code by address, and Python in between."""

from collections.abc import Callable

from ..engine.layout import STAGES
from ..engine.loops import split_missing
from ..engine.measures import Measures
from ..engine.members import Members
from ..engine.routine import Hook, Routine, Subroutine
from ..engine.seats import Seat
from ..engine.table import Batch, Stage
from ..kernels import Kernel
from .failures import explain
from .methods import CompiledHook, array_slots, methods_of
from .steps import Copying, Native, PlainHook, Step


class Program:
    """A wake-up is the `steps`, and then `last`, which tallies."""

    def __init__(self, routine: Routine, members: Members, measures: Measures) -> None:
        self._routine, self._members = routine, members
        self.methods, self._array_slots = methods_of(routine, members), array_slots(members)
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
        for subroutine in routine.subroutines:
            self._bind_subroutine(subroutine)
        self.constants = [constant for hook in self.hooks for constant in hook.constants]
        self.has_loops = any(hook.has_loops for hook in self.hooks)
        if not routine.setup.compiled:
            self._prepare_for_one()

    def _bind_subroutine(self, subroutine: Subroutine) -> None:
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
        return self._array_slots != array_slots(self._members)

    def changed_constant(self) -> str | None:
        """The name of something that the machine code holds, and that has changed since."""
        for constant in self.constants:
            if constant.changed():
                return constant.label
        return None

    def _bound(self, stage: Stage | Hook) -> int | Step:
        if isinstance(stage, Kernel):
            return stage.stage_address
        if not isinstance(stage, Hook):
            return Step(self._members.table, stage)
        if not (self._routine.setup.compiled or stage.always_compiled):
            return PlainHook(self._members, stage)
        self.hooks.append(self.methods.compile(stage))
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


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("beliefsim.")
