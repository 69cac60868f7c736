"""A routine's stages, ready to run: machine code by address, and Python in between."""

from collections.abc import Callable
from functools import cache, cached_property
from itertools import groupby
from numbers import Real
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from ..agent import compiled_random, is_built_in
from ..checks import brief
from ..compiler.reading import Constant, Reading
from ..kernels import Kernel
from ..layout import (
    COLUMN,
    MEASURE_COUNT,
    SOURCE_COUNT,
    SOURCES_AT,
    STAGE_COUNT,
    STAGES_AT,
    Batch,
    Slot,
)
from ..routine import CENSUS, Hook, Refused, Stage
from .loops import run_lanes, run_rows

if TYPE_CHECKING:
    from .runner import Runner

_PLAIN_ONLY = {
    name: f"self.{name} is for plain agents"
    for name in ("sim", "group", "rng", "record", "process")
}
_BUILT_IN: dict[Any, int] = {}  # the addresses of hooks


class Step:
    """A part of a wake-up, for a batch of agents or for a single plain one."""

    def __init__(self, runner: "Runner", stage: Any) -> None:
        self.runner, self.stage = runner, stage

    def many(self, batch: Batch) -> None:
        self.stage(batch)

    def one(self, agent: Any) -> None:
        self.many(Batch(self.runner.cells, self.runner.work, np.array([agent._table_row])))


class Native(Step):
    """Neighbouring stages of machine code. Given where to put the sums, it also tallies."""

    def __init__(self, runner: "Runner", addresses: list[int]) -> None:
        self.address, self._stages = runner.members.address, np.array(addresses, float)
        self.stages, self.count = self._stages.ctypes.data, len(addresses)

    def many(self, batch: Batch, sums: int = -1, trace: int = 0) -> None:
        work = batch.work
        run_rows(
            self.address, work.flat, work.width, batch.rows, self.stages, self.count, sums, trace
        )

    @cached_property
    def one(self) -> Callable[..., None]:
        run, address, stages, count = _lanes_entry(), self.address, self.stages, self.count

        def one(agent: Any, sums: int = -1, trace: int = 0) -> None:
            run(address, agent._cells_address, agent._work_address, 1, stages, count, sums, trace)

        return one


@cache
def _lanes_entry() -> Callable[..., None]:
    """`run_lanes` without numba's dispatch on the arguments' types, which costs more than it."""
    from numba import int64

    return run_lanes.native.compile((int64,) * 8)


class PlainHook(Step):
    """A method of plain agents."""

    def __init__(self, runner: "Runner", hook: Hook, method: Callable[..., Any]) -> None:
        self.runner, self.hook, self.method = runner, hook, method

    def many(self, batch: Batch) -> None:
        hook = self.hook
        if hook.guard:
            batch = Batch(batch.cells, batch.work, batch.rows[batch[hook.guard] > 0])
        agents = self.runner.members.agents(batch.rows)
        arguments = [batch[hook.argument].tolist()] if hook.argument else []
        results: list[Any] = []
        try:
            results.extend(map(self.method, agents, *arguments))
        except BaseException:
            self.runner.culprit = agents[min(len(results), len(agents) - 1)]._agent_id
            raise
        if hook.result:
            numbers = all(issubclass(kind, Real) for kind in set(map(type, results)))
            values = np.fromiter(results, float, len(results)) if numbers else None
            if values is None or not (values >= hook.least).all():
                values = np.array(
                    [self._checked(*pair) for pair in zip(agents, results, strict=True)]
                )
            batch[hook.result] = values

    @cached_property
    def one(self) -> Callable[[Any], None]:
        method, cells, work = self.method, self.runner.cells, self.runner.work
        _, argument, result, least, guard, _ = self.hook
        source, from_work, *_ = argument or Slot(0)
        target, to_work, *_ = result or Slot(0)

        def one(agent: Any) -> None:
            if guard and not cells.view[agent._cells_index + guard.offset] > 0:
                return
            if argument is None:
                value = method(agent)
            elif from_work:
                value = method(agent, work.view[agent._work_index + source])
            else:
                value = method(agent, cells.view[agent._cells_index + source])
            if result is None:
                return
            if not (type(value) is float and value >= least):
                value = self._checked(agent, value)
            if to_work:
                work.view[agent._work_index + target] = value
            else:
                cells.view[agent._cells_index + target] = value

        return one

    def _checked(self, agent: Any, value: Any) -> float:
        number = (
            value.item() if isinstance(value, np.ndarray | np.bool_) and not value.ndim else value
        )
        if isinstance(number, Real) and float(number) >= self.hook.least:
            return float(number)
        self.runner.culprit = agent._agent_id
        raise Refused(self.hook.rule, value)


class Measuring(Step):
    """Copies plain agents' measures from their attributes to the table."""

    def __init__(self, runner: "Runner", slots: dict[str, Slot]) -> None:
        self.runner = runner
        self.sources = [(name, attrgetter(name), slot) for name, slot in slots.items()]

    def many(self, batch: Batch) -> None:
        agents = self.runner.members.agents(batch.rows)
        for _, read, slot in self.sources:
            values = np.array(list(map(read, agents)))
            if values.dtype.kind in "biuf" and values.ndim == 1:
                batch[slot] = values
            else:
                for agent in agents:
                    self.one(agent)

    def one(self, agent: Any) -> None:
        work = self.runner.work.view
        for name, read, slot in self.sources:
            value = read(agent)
            try:
                work[agent._work_index + slot.offset] = value
            except TypeError:
                self.runner.culprit = agent._agent_id
                raise TypeError(
                    f"The measure {type(agent).__name__}.{name} must be a number, "
                    f"but is {brief(value)}."
                ) from None


def step_for(runner: "Runner", stage: Any) -> Step:
    """A stage other than a hook, to run by itself."""
    return (
        Native(runner, [stage.stage_address]) if isinstance(stage, Kernel) else Step(runner, stage)
    )


def measure_slots(runner: "Runner") -> tuple[dict[str, Slot], int]:
    """Where each measure is found at the end of a wake-up, and where the work columns then end."""
    members, routine = runner.members, runner.routine
    template, cls = members.template, type(members.template)
    taken = ("time", "n", "wakeups", *routine.traced, *(CENSUS if routine.look else ()))
    taken += (*routine.shares, *(f"{name}_rate" for name in routine.rates))
    in_table = {**members.slots, **routine.outcomes}
    if members.objects is not None and "id" in members.fields:
        del in_table["id"]
    slots, end = {}, routine.work_end
    for name in template._measures:
        if name in taken:
            raise TypeError(f"{cls.__name__} cannot measure {name!r}: the name is taken.")
        if isinstance(in_table.get(name), Slot):
            slots[name] = in_table[name]
        elif members.objects is not None and (name in vars(template) or hasattr(cls, name)):
            slots[name], end = Slot(end, work=True), end + COLUMN
        else:
            raise TypeError(
                f"{cls.__name__}.measures names {name!r}, which is not one of its numeric fields: "
                f"{', '.join(members.numeric) or 'it has none'}."
            )
    return slots, end


class Program:
    """`steps` and then `last`, which tallies, make a wake-up."""

    def __init__(self, runner: "Runner") -> None:
        self.runner, routine, shared = runner, runner.routine, runner.members.shared
        self.slots = dict(runner.members.slots)
        self.constants: list[Constant] = []
        stages: list[Any] = [self._bound(stage) for stage in routine.stages]
        gathered = {
            n: s for n, s in runner.measures.items() if s.offset >= routine.work_end and s.work
        }
        if gathered:
            stages.append(Measuring(runner, gathered))

        self.steps: list[Any] = []
        for native, run in groupby(stages, lambda stage: isinstance(stage, int)):
            parts = list(run)
            self.steps += [Native(runner, parts)] if native else parts
        if not (self.steps and isinstance(self.steps[-1], Native)):
            self.steps.append(Native(runner, []))
        self.last: Any = self.steps.pop()
        plain = runner.members.objects is not None
        self.singly = [step.one for step in self.steps] if plain else []
        # A process has mostly just read its belief, and need not look at it again.
        only_looks = (
            plain and routine.stages[:1] == [routine.look] and stages[1:2] == self.steps[1:2]
        )
        self.singly_after_look = self.singly[1:] if only_looks else self.singly
        shared[STAGES_AT], shared[STAGE_COUNT] = self.last.stages, self.last.count

        #: Whether the engine can take a block through many wake-ups without returning to Python.
        self.fused = not self.steps and not plain

        sources = [slot.code for slot in (runner.measures | dict(routine.traced)).values()]
        self._sources = np.array(sources, float)
        shared[SOURCES_AT] = self._sources.ctypes.data
        shared[MEASURE_COUNT], shared[SOURCE_COUNT] = len(runner.measures), len(sources)

    def _bound(self, stage: Stage) -> int | Step:
        runner, cls = self.runner, type(self.runner.members.template)
        if isinstance(stage, Kernel):
            return stage.stage_address
        if not isinstance(stage, Hook):
            return Step(runner, stage)
        if not (runner.group.compiled or stage.always_compiled):
            return PlainHook(runner, stage, getattr(cls, stage.method))
        from ..compiler.translating import compile_hook

        members = runner.members
        key = cls, stage, *self.slots.items(), *runner.routine.substitutes.values()
        if key in _BUILT_IN:
            return _BUILT_IN[key]
        unusable = [n for n in (*members.fields, *vars(members.template)) if n not in self.slots]
        known = {
            **{n: f"{n} is not a numeric field, or an array that has been set" for n in unusable},
            **_PLAIN_ONLY,
            "random": compiled_random,
            **self.slots,
            **runner.routine.substitutes,
        }
        reading = Reading(cls, stage.method, known)
        address = compile_hook(reading, stage)
        self.constants += reading.constants
        if is_built_in(cls):  # a user's class is read again, since its globals may have changed
            _BUILT_IN[key] = address
        return address
