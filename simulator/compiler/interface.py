"""What the compiler is told: what `self` has, and how a method is called.

A stage is `stage(cells, work, size, shared)`. It goes through `size` agents, and finds a column's
value for the i-th at `cells[offset + i]` or `work[offset + i]`. All values are kept as floats.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

#: The attributes of `self` that point to the agent's cells, its work columns and `shared`.
POINTERS = ("_cells_address", "_work_address", "_shared")


class Slot(NamedTuple):
    """A column, which a method sees as a float, an int or a bool.

    With a `shape` it is a read-only array of floats for each agent. The items, row by row, are
    then columns that start `stride` apart.

    >>> covariance = Slot(0, shape=(2, 2), stride=264)
    """

    offset: int
    work: bool = False
    kind: type = float
    writable: bool = False
    shape: tuple[int, ...] = ()
    stride: int = 0


class ArraySlot(NamedTuple):
    """A read-only array for the whole group. `shared` holds its address, and then its lengths.

    >>> table = ArraySlot(32, axes=2, dtype="float64")
    """

    index_in_shared: int
    axes: int
    dtype: str


class Settable(NamedTuple):
    """An attribute that is read from a column, and whose assignment calls `setter(self, value)`.

    >>> def set_wealth(self, value):
    ...     self._cells_address[0] = max(value, 0.0)
    >>> wealth = Settable(Slot(0), set_wealth)
    """

    slot: Slot
    setter: Callable[..., Any]


#: What `self` has under a name. A function stands in for a method; text is a reason to refuse it.
Member = Slot | ArraySlot | Settable | Callable[..., Any] | str


class Result(NamedTuple):
    """Where a returned number goes. NaN, or a number outside the bounds, breaks the `rule`.

    >>> variance = Result(Slot(264), "update must return a variance of zero or more", least=0)
    """

    slot: Slot
    rule: str
    least: float = -math.inf
    most: float = math.inf


class Call(NamedTuple):
    """How a stage calls a method for each agent.

    An argument is a column, or a number that is the same for all. With several results, the method
    must return a tuple of that many. With a `guard`, it is called only where that is positive.

    >>> price = Call((Slot(0),), (Result(Slot(264), "price must return a number"),))
    """

    arguments: tuple[Slot | int | float, ...] = ()
    results: tuple[Result, ...] = ()
    guard: Slot | None = None


class Reporting(NamedTuple):
    """How a stage says whose method failed.

    After any error, the work column `busy` holds 1 more than the cell `agent_id` for that agent,
    and 0 for the others. A broken rule raises `error(rule)`, and leaves the number that broke it
    in the work column `refused`.

    >>> reporting = Reporting(agent_id=0, busy=0, refused=264)
    """

    agent_id: int
    busy: int
    refused: int
    error: type[Exception] = ValueError


def by_value(description: object) -> object:
    """A description for hashing. An offset of a subclass of `int` may print only its name."""
    if isinstance(description, tuple):
        return [by_value(part) for part in description]
    return int(description) if isinstance(description, int) else description
