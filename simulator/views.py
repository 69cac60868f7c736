"""Read-only columns, and objects that stand for the agents of a compiled group."""

from bisect import bisect_left
from functools import cache
from typing import Any

import numpy as np

from .layout import ID


class ReadOnly(np.ndarray):
    """A snapshot of a column. `column *= 2` makes a new array, so `group["cost"] *= 2` works."""

    @classmethod
    def of(cls, values: np.ndarray) -> "ReadOnly":
        column = values.view(cls)
        column.flags.writeable = False
        return column

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self.flags.writeable:
            raise ValueError(
                "This is a read-only snapshot. To change some agents, use "
                "group.set(name, values, where=mask)."
            )
        super().__setitem__(key, value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        out = options.pop("out", ())
        if out and all(target.flags.writeable for target in out):
            options["out"] = tuple(map(_ordinary, out))
        if "where" in options:
            options["where"] = _ordinary(options["where"])
        return getattr(ufunc, method)(*map(_ordinary, inputs), **options)

    def __repr__(self) -> str:
        return repr(_ordinary(self))


def _ordinary(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, ReadOnly) else value


class _View:
    """Finds its row by id at each use, so it stays right while others come and go."""

    _group: Any
    _agent_id: int

    @classmethod
    def _of(cls, group: Any, number: int) -> Any:
        view = cls.__new__(cls)
        view._group, view._agent_id = group, number
        return view

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and not hasattr(type(self), name):
            self._group._members.field(name)  # raises, since the value would be lost with the view
        super().__setattr__(name, value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _View) and (self._group, self._agent_id) == (
            other._group,
            other._agent_id,
        )

    def __hash__(self) -> int:
        return hash((self._group, self._agent_id))

    @property
    def _runner(self) -> Any:
        self._group._pace.sync()
        return self._group._runner

    @property
    def _table_row(self) -> int:
        members = self._runner.members
        ids = lambda row: members.cells.view[members.cells.index(row) + ID]  # noqa: E731
        row = bisect_left(range(members.size), self._agent_id, key=ids)
        if row == members.size or ids(row) != self._agent_id:
            raise AttributeError("This agent has been removed from its group.")
        return row

    @property
    def _cells_index(self) -> int:
        return self._runner.cells.index(self._table_row)

    @property
    def _cells_address(self) -> int:
        return self._runner.cells.address + 8 * self._cells_index


def _column(name: str, writable: bool) -> property:
    def read(view: _View) -> Any:
        values = view._group._read(name, np.array([view._table_row]))
        return values if name in view._runner.members.arrays else values.item()

    def write(view: _View, value: Any) -> None:
        view._group.set(name, value, where=np.arange(len(view._group)) == view._table_row)

    return property(read, write if writable else None)


@cache
def view_class(cls: Any, looked: tuple[str, ...]) -> Any:
    """A subclass whose fields, and the columns `looked`, are read from the table."""
    view: Any = type(cls.__name__, (_View, cls), {"__module__": cls.__module__})
    for name in (*cls._fields, *looked):
        setattr(view, name, _column(name, name in cls._fields))
    return view
