"""Plain agents whose fields others read. Setting such a field also writes it to its board."""

from functools import lru_cache
from typing import Any

from ..engine.seats import Seated, seat_of


class _Published:
    def __init__(self, name: str, default: object) -> None:
        self._name, self._default = name, default

    def __get__(self, agent: Seated | None, owner: type) -> object:
        return self._default if agent is None else vars(agent).get(self._name, self._default)

    def __set__(self, agent: Seated, value: Any) -> None:
        vars(agent)[self._name] = value
        seat = seat_of(agent)
        if seat.is_taken:
            seat.home.field_was_set(seat, self._name, value)


@lru_cache(maxsize=256)
def publishing_class(kind: type, fields: frozenset[str]) -> type:
    """A subclass that differs only in that."""
    made = type(kind.__name__, (kind,), {"__module__": kind.__module__})
    for name in fields:
        setattr(made, name, _Published(name, getattr(kind, name, None)))
    return made
