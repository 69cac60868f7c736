"""What a wake-up consists of. Each kind of agent, such as the learner, brings its own `Routine`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..clock import Clock
from ..fields import Field
from ..kernels import Kernel, Word, stream_key
from ..schedules import Schedule
from ..truth import BaseEnvironment, SharedPath
from .layout import AGENT, ID, NOW, STATE, WAKEUPS, Column, Layout
from .table import Batch, Stage, Table

#: A table by columns, or one row of it.
Columns = dict[str, Any]


@dataclass(frozen=True)
class GroupSetup:
    """What a group was added with, which is all that its routine needs to know of it.

    >>> from beliefsim.simulator import Agent, Simulation
    >>> group = Simulation(None).add(Agent(), n=3, name="idlers")
    >>> group.routine.setup.name, group.routine.setup.compiled
    ('idlers', False)
    """

    #: The agents' class, with its fields and measures.
    kind: type
    fields: Mapping[str, Field]
    measures: tuple[str, ...]
    name: str
    stream: str
    schedule: Schedule | None
    environment: BaseEnvironment | None
    path: SharedPath | None
    compiled: bool
    has_process: bool
    trace: bool
    clock: Clock
    #: The place of its wake-ups among the clock's events at one instant.
    priority: int
    seed: int
    threads: int

    def key(self, purpose: str) -> Word:
        """The key of one of the group's independent streams of random draws."""
        return stream_key(self.seed, purpose, self.stream)


class Result(NamedTuple):
    """Where a method's result goes. NaN, or a number outside the bounds, is an error.

    >>> Result(Layout(AGENT).work("eaten"), "zero or more", least=0).rule("consume")
    'consume must return zero or more'
    """

    column: Column
    wording: str = "a number"
    least: float = -math.inf
    most: float = math.inf

    def rule(self, method: str) -> str:
        return f"{method} must return {self.wording}"


class Shaped(NamedTuple):
    """A wide column that methods see as a read-only vector or matrix, row by row.

    >>> covariance = Shaped(Layout(AGENT).work("covariance", width=4), shape=(2, 2))
    """

    column: Column
    shape: tuple[int, ...]


class Hook(NamedTuple):
    """A stage that calls one of the agent's methods, compiled or plain as its class says.

    >>> SAVER = Layout(AGENT)
    >>> eaten = Result(SAVER.work("eaten"), "zero or more", least=0)
    >>> consume = Hook("consume", arguments=(SAVER.cell("wealth"),), results=(eaten,))
    """

    method: str
    arguments: tuple[Column | Shaped | float, ...] = ()
    results: tuple[Result, ...] = ()
    #: If given, the method is called only for agents in which this column is positive.
    only_where: Column | None = None
    #: For an inherited method that reads no field, and so can be compiled for plain agents too.
    always_compiled: bool = False


class Subroutine:
    """Stages that run outside a wake-up's own order, and may include hooks.

    Call it with a batch. If all its stages are machine code, a kernel can run it too, with
    `run_stages(constants, index, ...)`, where `index` is that of an array constant.

    >>> audit = Subroutine([Hook("on_audit")], Layout(AGENT).array("audit stages"))
    """

    def __init__(self, stages: Sequence[Stage | Hook], index: int) -> None:
        self.stages, self.index = list(stages), index
        #: The engine fills this, once the hooks are bound to the agents' methods.
        self.bound: Callable[[Batch], None] | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"bound": None}

    def __call__(self, batch: Batch) -> None:
        assert self.bound, "list it in Routine.subroutines"
        self.bound(batch)


class Setter(NamedTuple):
    """How to set an attribute: a field that checks its values, and a function that writes them.

    >>> from beliefsim.agents import MyopicAgent
    >>> from beliefsim.environments import BrownianMotion, Environment
    >>> from beliefsim.simulator import Simulation
    >>> readers = Simulation(Environment(BrownianMotion())).add(MyopicAgent(cost=1))
    >>> str(readers.routine.setters["variance"].field)
    'MyopicAgent.variance'
    """

    field: Field
    write: Callable[[np.ndarray, Any], None]
    #: What compiled code calls, with `self` and the value, when it assigns to the attribute.
    compiled: Callable[[Any, float], None]


class Activity(NamedTuple):
    """Something that takes time, and ends in a wake-up. The schedule then only starts it.

    An agent does one at a time, `repeats` times for each start, and starts wait their turn.

    >>> TRIP = Layout(AGENT)
    >>> trips = Activity(begin=[], duration=TRIP.cell("length"), repeats=TRIP.cell("legs"))
    """

    #: Kernels that run as it begins, at the time `NOW`. They fill the cell `duration`.
    begin: Sequence[Kernel]
    duration: Column
    repeats: Column
    #: Python that runs before them, if they need what only Python can look up.
    look_up: Callable[[Batch], None] | None = None


class Routine:
    """The wake-up of an ordinary agent, which is its `step`. Subclass it for a new kind of agent.

    The engine reads the attributes once `allocate` has returned. docs/extending.md has an example.

    >>> from beliefsim.simulator import Agent, Simulation
    >>> group = Simulation(None).add(Agent(), n=3, name="idlers")
    >>> [stage.method for stage in group.routine.stages]
    ['step']
    """

    #: The columns and constants that its kernels name.
    layout: Layout = AGENT
    table: Table

    def __init__(self, setup: GroupSetup) -> None:
        self.setup = setup
        #: What happens at a wake-up, in order.
        self.stages: list[Stage | Hook] = [] if setup.has_process else [Hook("step")]
        #: What compiled methods read from `self`, and users from `group[name]`. The engine adds
        #: each `ColumnProperty` of the class.
        self.attributes: dict[str, Column | Shaped] = {"id": ID, "wakeups": WAKEUPS, "now": NOW}
        #: The attributes that can be set, and the reasons why some others cannot.
        self.setters: dict[str, Setter] = {}
        self.unsettable: dict[str, str] = {}
        self.subroutines: list[Subroutine] = []
        #: What compiled code calls in place of a method, or the reason why it cannot.
        self.substitutes: dict[str, Callable[..., Any] | str] = {}
        #: The cells in which a compiled group keeps the fields that the routine's kernels read.
        self.field_cells: dict[str, Column] = {}
        #: Values for fields that the template left as `None`.
        self.field_defaults: dict[str, float] = {}

        #: The columns of the measures that are neither attributes nor fields.
        self.outcomes: dict[str, Column] = {}
        #: The measures for which NaN means that a wake-up has none.
        self.optional: tuple[str, ...] = ()
        #: The measures that the summary also gives per agent and unit of time.
        self.rates: tuple[str, ...] = ()
        #: Columns of the summary, each the share of agents for whom a measure has always been 0.
        self.shares: dict[str, str] = {}
        #: What the trace shows beside the measures.
        self.traced: dict[str, Column] = {}
        #: For each of its own `tables`, the pandas types of the columns that need one.
        self.dtypes: dict[str, dict[str, str]] = {}
        #: The measures that `Results.plot` leaves out.
        self.unplotted: tuple[str, ...] = ()

        #: For agents who follow the state: what they believe before any evidence, and the stage
        #: that fills `ESTIMATE` and the other work attributes for the time `NOW`.
        self.prior: Any = None
        self.predict: Stage | None = None
        #: A quicker kernel, if there is one, for only what records need: `ESTIMATE`, and whatever
        #: `assess` reads.
        self.estimate: Kernel | None = None
        #: The truth that the engine reads, which may be a `view` of the group's.
        self.path = setup.path
        #: The work column in which the engine puts the truth, as wide as the path.
        self.state: Column = STATE
        #: If the truth is not one shared number: a kernel that follows `predict`, and the work
        #: column, two wide, in which it puts the truth of `ESTIMATE` and the agent's squared error.
        self.assess: tuple[Kernel, Column] | None = None

        #: If a wake-up is the end of something that takes time.
        self.activity: Activity | None = None
        #: Called with the rows and the time when agents wake together, before any of them acts.
        self.meet: Callable[[np.ndarray, float], None] | None = None

    @property
    def checks_changes(self) -> bool:
        return type(self).changed is not Routine.changed

    def allocate(self, layout: Layout) -> None:
        """Allocate the columns whose width differs from group to group."""

    def attach(self, table: Table) -> None:
        """Fill the constants. There are no agents yet."""
        self.table = table

    def before_asking(self, method: str) -> list[Stage]:
        """The stages that fill what a method sees, when `Group.ask` calls it."""
        return [self.predict] if self.predict else []

    def check_resize(self, born: int, change: int) -> None:
        """Refuse a `change` in the group's size, after `born` agents have been added."""

    def joined(self, rows: np.ndarray) -> None:
        """Set up the cells of new agents. They start as zeros."""

    def kept(self, rows: np.ndarray) -> None:
        """The table is about to drop all rows but these."""

    def changed(self, field: Callable[[str], np.ndarray]) -> None:
        """Fields or agents have changed from outside. Raising an error undoes the change."""

    def check_horizon(
        self, until: float, wakeups: float, field: Callable[[str], np.ndarray]
    ) -> None:
        """Refuse a run that could not be finished, in which each agent has so many wake-ups."""

    def summary(self, wakeups: int) -> Columns:
        """More columns of the summary, as they stand now."""
        return {}

    def labels(self, ids: np.ndarray) -> Columns:
        """More columns of the table of agents."""
        return {}

    def tables(self, log: Callable[[str], Columns]) -> Mapping[str, Callable[[], Columns]]:
        """More tables of the results, each built when it is first read.

        With an `activity`, `log(name)` gives the trace of all wake-ups, sorted by that column.
        """
        return {}
