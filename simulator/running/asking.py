"""What the agents' method would return now. It is called on copies, so that nothing changes."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..checks import as_floats, brief, choices
from ..compiler import CompileError
from ..engine.blocks import Blocks
from ..engine.layout import LANES, NOW, Layout
from ..engine.members import copier, is_immutable
from ..engine.routine import Hook, Result
from ..engine.seats import own_attributes
from ..engine.table import Batch
from .failures import explain
from .runner import Runner

_BLOCKS = 32  # that are copied at once
_MOST_RESULTS = 4


def ask(
    runner: Runner, method: str, arguments: Sequence[np.ndarray], fields: Mapping[str, Any]
) -> np.ndarray:
    """A row for each number that the method returns. Arguments and fields are checked already."""
    kind = runner.setup.kind
    if not callable(getattr(kind, method, None)):
        methods = [n for n in dir(kind) if callable(getattr(kind, n, None)) and n[0] != "_"]
        raise ValueError(f"{kind.__name__} has no method {method!r}. {choices(method, methods)}")
    try:
        inspect.signature(getattr(runner.members.template, method)).bind(*arguments)
    except TypeError as error:
        raise TypeError(f"{kind.__name__}.{method} cannot be asked so: {error}.") from None
    if runner.setup.compiled and method in runner.routine.substitutes:
        raise ValueError(f"{method} cannot be asked. Call the group's own method, if it has one.")
    if runner.setup.compiled:
        return _ask_compiled(runner, method, arguments, fields)
    return _ask_plain(runner, method, arguments, fields)


def _ask_compiled(
    runner: Runner, method: str, arguments: Sequence[np.ndarray], fields: Mapping[str, Any]
) -> np.ndarray:
    table, layout = runner.table, Layout(runner.layout)
    kinds = [float if values.dtype.kind == "f" else int for values in arguments]
    given = tuple(layout.work(f"argument {k}", kind=kind) for k, kind in enumerate(kinds))
    answers = layout.work("answers", _MOST_RESULTS)
    hooks = [
        Hook(method, given, tuple(Result(answers.part(k)) for k in range(count)))
        for count in range(1, _MOST_RESULTS + 1)
    ]
    hook, address = _compile_one_of(runner, hooks)
    inputs = [*zip(given, arguments, strict=True)]
    inputs += [(runner.members.cells[name], values) for name, values in fields.items()]

    size = min(table.size, _BLOCKS * LANES)
    cells, work = Blocks(layout.cell_size, size), Blocks(layout.work_size, size)
    results = np.empty((len(hook.results), table.size))
    for first in range(0, table.size, cells.capacity * LANES):
        part = slice(first, first + cells.capacity * LANES)
        originals = table.cells.flat[first // LANES * cells.width :][: len(cells.flat)]
        cells.flat[: len(originals)] = originals
        batch = Batch(cells, work, table.rows()[part])
        batch[NOW] = runner.clock.now
        for column, values in inputs:
            batch[column] = values[part] if np.ndim(values) else values
        try:
            for stage in runner.routine.before_asking(method):
                table.apply(stage, batch)
            table.call(np.array([address], float), batch)
        except Exception as error:
            raise explain(error, runner.setup, work, runner.clock.now)[1] from error.__cause__
        for row, result in zip(results, hook.results, strict=True):
            row[part] = batch[result.column]
    return results


def _compile_one_of(runner: Runner, hooks: list[Hook]) -> tuple[Hook, int]:
    """Only compiling a method tells how many numbers it returns."""
    method, errors = hooks[0].method, []
    for hook in sorted(hooks, key=lambda each: len(each.results) != runner.returns.get(method, 1)):
        try:
            address = runner.program.methods.compile(hook).address
        except CompileError as error:
            if f"{method} must return" not in str(error):
                raise
            errors.append(error)
        else:
            runner.returns[method] = len(hook.results)
            return hook, address
    raise errors[0]


def _ask_plain(
    runner: Runner, method: str, arguments: Sequence[np.ndarray], fields: Mapping[str, Any]
) -> np.ndarray:
    """Each agent is lent copies of its attributes, and the table is put back afterwards."""
    members, rows = runner.members, runner.table.rows()
    agents, function = members.agents(rows), getattr(runner.setup.kind, method)
    cells, work = runner.cells.flat.copy(), runner.work.flat.copy()
    attributes = [vars(agent).copy() for agent in agents]
    was_busy, deferred = runner.busy, runner.deferred.copy()
    answers: list[object] = []
    runner.busy = runner.is_asked = True
    try:
        for agent in agents:
            mutable = {n: v for n, v in own_attributes(agent).items() if not is_immutable(v)}
            if mutable:
                vars(agent).update(copier(f"The attributes of {agent!r}", mutable)())
        for name, values in fields.items():
            members.set(name, rows, values)
        batch = Batch(runner.cells, runner.work, rows)
        batch[NOW] = runner.clock.now
        for stage in runner.routine.before_asking(method):
            runner.table.apply(stage, batch)
        answers.extend(map(function, agents, *(values.tolist() for values in arguments)))
    except Exception as error:
        if len(answers) < len(agents):
            error.add_note(f"This happened when {agents[len(answers)]!r} was asked.")
        raise
    finally:
        runner.busy, runner.is_asked, runner.deferred[:] = was_busy, False, deferred
        runner.cells.flat[:], runner.work.flat[:] = cells, work
        for agent, own in zip(agents, attributes, strict=True):
            vars(agent).clear()
            vars(agent).update(own)
    try:
        return as_floats(method, answers).reshape(len(agents), -1).T if agents else np.empty((1, 0))
    except TypeError:
        raise TypeError(f"{method} must return numbers, but returned {brief(answers)}.") from None
