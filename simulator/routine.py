"""What a wake-up consists of. A kind of agent, such as the learner, brings its own `Routine`."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .kernels import Kernel
from .layout import FREE_CELL, FREE_WORK, ID, NOW, WAKEUPS, Batch, Slot

if TYPE_CHECKING:
    from .engine.runner import Runner
    from .engine.scheduler import Pace
    from .group import Group

Columns = dict[str, Any]
#: The timeline's columns for a group that follows the state.
CENSUS = ("state", "mean", "dispersion", "tracking_error")


class Hook(NamedTuple):
    """A stage that calls one of the agent's methods, compiled or plain as the class says."""

    method: str
    argument: Slot | None = None
    result: Slot | None = None
    least: float = -math.inf  # a result below this, or NaN, is an error
    guard: Slot | None = None  # a cell; the method is called only where it is positive
    always_compiled: bool = False  # for an inherited method that reads no field

    @property
    def rule(self) -> str:
        return f"{self.method} must return {'zero or more' if self.least == 0 else 'a number'}"


#: A kernel `(cells, work, size, shared)`, a method of the agent, or Python on a whole batch.
Stage = Kernel | Hook | Callable[[Batch], None]


class Refused(Exception):
    """A method broke its hook's `rule`, which is the message."""


class Routine:
    """The wake-up of an ordinary agent: its `step`."""

    #: Where the routine's own cells and work columns end. Cells past `extra_cells` floats more
    #: start at `Members.extra`; they may vary in number without moving the fields.
    cell_end, work_end, extra_cells = FREE_CELL, FREE_WORK, 0
    #: The columns that methods, measures and `group[name]` can read.
    slots: Mapping[str, Slot] = {
        "id": Slot(ID, kind=int),
        "wakeups": Slot(WAKEUPS, kind=int),
        "now": Slot(NOW, work=True),
    }
    #: Measures that only the routine itself reads.
    outcomes: Mapping[str, Slot] = {}
    #: What the trace shows beside the measures.
    traced: Mapping[str, Slot] = {}
    #: What compiled code calls in place of a method, or the reason why it cannot.
    substitutes: Mapping[str, Any] = {}
    #: The stage that fills ESTIMATE for the time NOW. With one, the group follows the state.
    look: Stage | None = None
    #: The work columns that `look` fills, which `group[name]` can read.
    looked: tuple[str, ...] = ()
    #: The measures that the summary also gives per agent and unit of time.
    rates: tuple[str, ...] = ()
    #: Columns of the summary, each the share of agents for whom a measure has always been zero.
    shares: Mapping[str, str] = {}
    #: What the agents believe about the state before any evidence.
    prior: Any = None

    def __init__(self, group: "Group") -> None:
        self.group = group
        self.stages: list[Stage] = [] if group.template.has_process() else [Hook("step")]

    def attach(self, runner: "Runner") -> None:
        """Called once, before there are any agents."""

    def pace(self, runner: "Runner", priority: int) -> "Pace | None":
        """How the group keeps time, if not as its schedule alone implies."""
        return None

    def check_resize(self, born: int, change: int) -> None:
        """Refuse a `change` in the group's size, after `born` agents have been added."""

    def joined(self, rows: np.ndarray) -> None:
        """Set up the cells of new agents. They start as zeros."""

    def kept(self, rows: np.ndarray) -> None:
        """All agents but these are about to be removed."""

    def check_horizon(self, until: float) -> None:
        """Refuse a run that could not be finished. With no horizon, `until` is infinite."""

    def summary(self) -> Columns:
        """More columns of the summary, as they stand now."""
        return {}

    def labels(self, ids: np.ndarray) -> Columns:
        """More columns of the table of agents."""
        return {}

    def tables(self) -> dict[str, Callable[[], Columns]]:
        """More tables by name, as they stand now, each to be built when it is first read."""
        return {}
