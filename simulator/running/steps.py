"""The parts of a wake-up that Python calls, each for a batch of agents or for one plain agent."""

from collections.abc import Callable
from functools import cache
from numbers import Real
from operator import attrgetter
from typing import Any, NoReturn

import numpy as np

from ..checks import brief
from ..engine.layout import RUNNING, Column
from ..engine.loops import UNCOUNTED, run_lanes
from ..engine.members import Members
from ..engine.routine import Hook, Result, Shaped
from ..engine.seats import Seat, read_shaped, seat_of
from ..engine.table import Batch, Table
from .failures import Refused


class Step:
    """A stage that is Python on a whole batch, and the base of the others."""

    def __init__(self, table: Table, stage: Callable[[Batch], None]) -> None:
        self.table, self._stage = table, stage

    def many(self, batch: Batch) -> None:
        self._stage(batch)

    def for_one(self) -> Callable[[Seat], None]:
        """The same for a single plain agent, made as quick as it can be."""
        cells, work = self.table.cells, self.table.work
        return lambda seat: self.many(Batch(cells, work, np.array([seat.row])))


class Native(Step):
    """Neighbouring stages of machine code. Told where to put the sums, it also tallies."""

    def __init__(self, table: Table, addresses: list[int]) -> None:
        self.table, self.addresses = table, np.array(addresses, float)

    def many(self, batch: Batch, sums: int = UNCOUNTED, trace: int = 0) -> None:
        self.table.call(self.addresses, batch, sums, trace)

    def for_one(self) -> Callable[..., None]:
        run, constants = _lanes_entry(), self.table.address
        stages, count = self.addresses.ctypes.data, len(self.addresses)

        def one(seat: Seat, sums: int = UNCOUNTED, trace: int = 0) -> None:
            run(constants, seat.cells_address, seat.work_address, 1, stages, count, sums, trace)

        return one


@cache
def _lanes_entry() -> Callable[..., None]:
    """`run_lanes` without numba's dispatch on the arguments' types, which costs more than it."""
    from numba import int64

    return run_lanes.native.compile((int64,) * 8)


class PlainHook(Step):
    """A method of plain agents. It is looked up at each wake-up, since it may be replaced."""

    def __init__(self, members: Members, hook: Hook) -> None:
        self.table, self._members, self._hook = members.table, members, hook

    def many(self, batch: Batch) -> None:
        hook = self._hook
        if hook.only_where is not None:
            batch = Batch(batch.cells, batch.work, batch.rows[batch[hook.only_where] > 0])
        self.call(self._members.agents(batch.rows), batch)

    def call(self, agents: list[Any], batch: Batch) -> None:
        """Call the method of these agents, whose columns the batch holds."""
        hook = self._hook
        returned: list[Any] = []
        method = getattr(self._members.setup.kind, hook.method)
        arguments = [_arguments(batch, argument) for argument in hook.arguments]
        try:
            returned.extend(map(method, agents, *arguments))
        except BaseException:
            _blame(seat_of(agents[min(len(returned), len(agents) - 1)]))
            raise
        if len(hook.results) == 1 and all(issubclass(t, Real) for t in set(map(type, returned))):
            result, values = hook.results[0], np.fromiter(returned, np.float64, len(returned))
            if np.all((values >= result.least) & (values <= result.most)):
                batch[result.column] = values
                return
        if hook.results:
            for agent, value in zip(agents, returned, strict=True):
                self._keep(seat_of(agent), value)

    def for_one(self) -> Callable[[Seat], None]:
        hook, kind = self._hook, self._members.setup.kind
        usual = hook.only_where is None and len(hook.results) <= 1 and len(hook.arguments) <= 1
        if not usual or not all(isinstance(a, Column) and a.kind is float for a in hook.arguments):
            return self._one
        # Most hooks take at most one number and return at most one, and are worth their own code.
        name, cells, work = hook.method, self.table.cells, self.table.work
        argument: Any = hook.arguments[0] if hook.arguments else None
        source, from_cell = (0, False) if argument is None else (int(argument), argument.is_cell)
        result = hook.results[0] if hook.results else None
        target, to_cell = (int(result.column), result.column.is_cell) if result else (0, False)
        least, most = (result.least, result.most) if result else (0, 0)

        def one(seat: Seat) -> None:
            method = getattr(kind, name)
            if argument is None:
                value = method(seat.agent)
            elif from_cell:
                value = method(seat.agent, cells.view[seat.cell + source])
            else:
                value = method(seat.agent, work.view[seat.work + source])
            if result is None:
                return
            if type(value) is not float or not least <= value <= most:
                self._keep(seat, value)
            elif to_cell:
                cells.view[seat.cell + target] = value
            else:
                work.view[seat.work + target] = value

        return one

    def _one(self, seat: Seat) -> None:
        hook = self._hook
        if hook.only_where is None or seat.get(hook.only_where) > 0:
            method = getattr(self._members.setup.kind, hook.method)
            value = method(seat.agent, *(_argument(seat, argument) for argument in hook.arguments))
            if hook.results:
                self._keep(seat, value)

    def _keep(self, seat: Seat, returned: object) -> None:
        """Check what a method returned, and write it to the agent's columns."""
        method, results = self._hook.method, self._hook.results
        values: Any = [returned] if len(results) == 1 else returned
        if not isinstance(values, tuple | list | np.ndarray) or len(values) != len(results):
            _refuse(seat, f"{method} must return {len(results)} numbers", returned)
        for result, value in zip(results, values, strict=True):
            seat.set(result.column, _checked(seat, method, result, value))


def _arguments(batch: Batch, argument: Column | Shaped | float) -> list[Any]:
    if isinstance(argument, Shaped):
        values = batch[argument.column].reshape(-1, *argument.shape)
        values.flags.writeable = False
        return list(values)
    if isinstance(argument, Column):
        return batch[argument].astype(argument.kind, copy=False).tolist()
    return [argument] * len(batch.rows)


def _argument(seat: Seat, argument: Column | Shaped | float) -> float | np.ndarray:
    if isinstance(argument, Shaped):
        return read_shaped(seat, argument)
    return argument.kind(seat.get(argument)) if isinstance(argument, Column) else argument


def _checked(seat: Seat, method: str, result: Result, value: object) -> float:
    is_wrapped = isinstance(value, np.ndarray | np.bool_) and not value.ndim
    number = np.asarray(value).item() if is_wrapped else value
    if isinstance(number, Real) and result.least <= float(number) <= result.most:
        return float(number)
    _refuse(seat, result.rule(method), value)


def _refuse(seat: Seat, rule: str, value: object) -> NoReturn:
    _blame(seat)
    raise Refused(rule, value)


def _blame(seat: Seat) -> None:
    """Mark whose method failed, as machine code does."""
    seat.set(RUNNING, seat.id + 1)


class Copying(Step):
    """Copies some of plain agents' attributes to columns."""

    def __init__(self, members: Members, columns: dict[str, Column]) -> None:
        self.table, self._members, self._columns = members.table, members, columns

    def many(self, batch: Batch) -> None:
        agents = self._members.agents(batch.rows)
        for name, column in self._columns.items():
            values = np.array(list(map(attrgetter(name), agents)))
            if values.dtype.kind in "biuf" and values.ndim == 1:
                batch[column] = values
            else:
                for agent in agents:
                    self._one(seat_of(agent))

    def for_one(self) -> Callable[[Seat], None]:
        return self._one

    def _one(self, seat: Seat) -> None:
        for name, column in self._columns.items():
            value = getattr(seat.agent, name)
            try:
                seat.set(column, value)
            except TypeError:
                _blame(seat)
                raise TypeError(
                    f"{type(seat.agent).__name__}.{name} must be a number, but is {brief(value)}."
                ) from None
