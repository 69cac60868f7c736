"""Read-only columns, and objects that stand for the agents of a compiled group."""

import copy
from functools import cache
from typing import Any, NoReturn, Protocol

import numpy as np

from ..engine.seats import Seat, Seated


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


def _ordinary(value: object) -> object:
    return value.view(np.ndarray) if isinstance(value, ReadOnly) else value


class Viewed(Protocol):
    """What a view needs of its group. Each method takes an agent's id."""

    def seat(self, agent: int) -> Seat: ...
    def read_one(self, agent: int, name: str) -> Any: ...
    def set_one(self, agent: int, name: str, value: object) -> None: ...
    def template_like(self, agent: int) -> Seated: ...


class View:
    """Finds its row by id at each use, so it stays right while others come and go."""

    _group: Viewed
    _id: int

    def __setattr__(self, name: str, value: object) -> None:
        member = getattr(type(self), name, None)
        if isinstance(member, property) and member.fset:
            super().__setattr__(name, value)
        else:  # a value kept on the view would be lost with it, so this refuses by name
            self._group.set_one(self._id, name, value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and (self._group, self._id) == (other._group, other._id)

    def __hash__(self) -> int:
        return hash((self._group, self._id))

    def __copy__(self) -> Seated:
        return copy.copy(self._group.template_like(self._id))

    def __deepcopy__(self, memo: dict[int, object]) -> NoReturn:
        raise TypeError("A live agent cannot be copied deeply or pickled. Use copy.copy.")

    def __reduce_ex__(self, protocol: Any) -> Any:
        return view_of, (*type(self).__dict__["_recipe"], self._group, self._id)

    @property
    def _seat(self) -> Seat:
        return self._group.seat(self._id)


def view_of(kind: type, columns: tuple[str, ...], group: Viewed, agent: int) -> Any:
    """An instance of `kind` whose `columns` are read from its group, and written to it."""
    view: Any = object.__new__(_view_class(kind, columns))
    vars(view).update(_group=group, _id=agent)
    return view


@cache
def _view_class(kind: type, columns: tuple[str, ...]) -> type:
    made = type(kind.__name__, (View, kind), {"__module__": kind.__module__})
    for name in columns:
        setattr(made, name, _column(name))
    made._recipe = kind, columns  # type: ignore[attr-defined]
    return made


def _column(name: str) -> property:
    def read(view: View) -> Any:
        return view._group.read_one(view._id, name)

    def write(view: View, value: object) -> None:
        view._group.set_one(view._id, name, value)

    return property(read, write)
