"""The base class of all agents."""

import inspect
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .checks import choices
from .fields import REQUIRED, Field, described, fields_of
from .kernels import Pointer, bits, generator, kernel, pointer, uniform_pair, whole
from .layout import DRAW_KEY, DRAWS, ID, WAKEUPS
from .routine import Routine

if TYPE_CHECKING:
    from .group import Group
    from .simulation import Simulation

_TAKEN = ("agent", "group", "joined", "left")  # columns of the results


class Detached:
    """Stands in for the group of an agent that has none, and says why."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(self.__dict__.get("_reason"))


class _Alias:
    """Reads a private attribute, unless the class or the agent has its own of the same name."""

    def __init__(self, private: str) -> None:
        self._private = private

    def __get__(self, agent: Any, owner: type) -> Any:
        if agent is None:
            raise AttributeError("Only an agent has this, and not its class.")
        return getattr(agent, self._private)


_TEMPLATE = Detached(
    "This agent is only a template, and has no state. Read the group that sim.add returns: "
    'group = sim.add(agent), then group[0] for one agent, or group["name"] for all.'
)


class Agent:
    """Something that wakes up and acts. Subclass it, and write either `step` or `run`.

    Annotated attributes are the class's *fields*, which are passed to the constructor. A numeric
    field takes a number, an array with one for each agent, or a SciPy distribution. The instance is
    a template, which `Simulation.add` copies into a `Group`.

    Attributes:
        compiled: Whether the methods run as machine code. A subclass that overrides a method is
            plain Python unless it sets this itself.
        measures: The fields to average over wake-ups in the results, beside the inherited ones.
        id: The agent's number in its group, which is never reused.
        process: The SimPy process of its present or latest `run`, to interrupt or wait for.
    """

    compiled: ClassVar[bool] = False
    measures: ClassVar[tuple[str, ...]] = ()

    _fields: ClassVar[dict[str, Field]] = {}
    _measures: ClassVar[tuple[str, ...]] = ()
    _runner: Any = _TEMPLATE
    _agent_id = -1
    # Where the agent is in the tables. The names are long, lest a user's attributes clash.
    _table_row = _cells_index = _work_index = _cells_address = _work_address = 0
    _shared: Pointer  # only in compiled methods
    _process: Any = None

    id: ClassVar[Any] = _Alias("_agent_id")
    process: ClassVar[Any] = _Alias("_process")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._fields = fields_of(cls)
        built_in_bases = [base for base in cls.__mro__ if is_built_in(base)]
        built_in_measures = [m for b in built_in_bases for m in vars(b).get("measures", ())]
        for name in cls._fields:
            built_in = (vars(base).get(name) for base in built_in_bases)
            taken = name in _TAKEN or name in built_in_measures
            if (taken and not is_built_in(cls)) or any(map(_is_fixed, built_in)):
                raise TypeError(f"{cls.__name__} cannot have a field {name!r}: the name is taken.")
        declared = [vars(base).get("measures", ()) for base in reversed(cls.__mro__)]
        names = [name for d in declared for name in ((d,) if isinstance(d, str) else d)]
        cls._measures = tuple(dict.fromkeys(names))

    def __init__(self, *values: Any, **named: Any) -> None:
        cls = type(self)
        order = cls._positional() if values else []
        if len(values) > len(order) or named.keys() & set(order[: len(values)]):
            raise TypeError(f"Give {cls.__name__} its fields by keyword: {', '.join(cls._fields)}.")
        named.update(zip(order, values, strict=False))
        for name in named.keys() - cls._fields.keys():
            raise TypeError(f"{cls.__name__} has no field {name!r}. {choices(name, cls._fields)}")
        for name, field in cls._fields.items():
            value = named.get(name, vars(self).get(name, field.default))
            if value is REQUIRED:
                raise TypeError(f"{cls.__name__} needs a value for its field {name!r}.")
            setattr(self, name, field.accept(value))

    def __repr__(self) -> str:
        if not isinstance(self._runner, Detached):
            return f"<{type(self).__name__} {self._agent_id} of group {self.group.name!r}>"
        given = {name: described(getattr(self, name, None)) for name in self._fields}
        shown = [f"{n}={v}" for n, v in given.items() if v != described(self._fields[n].default)]
        return f"{type(self).__name__}({', '.join(shown)})"

    def step(self) -> None:
        """Act at one wake-up."""

    def run(self) -> Any:
        """A SimPy process to run in place of `step`: a generator that yields events.

        It starts once, when the agent is added. Given a schedule, it starts at each wake-up, or as
        soon after as the agent is free.
        """

    @classmethod
    def prepare(cls, group: "Group") -> None:
        """Fill fields with `group.set`, in plain Python, when added and after an outside change.

        A field annotated `numpy.ndarray` holds one read-only array for the whole group.
        """

    @property
    def sim(self) -> "Simulation":
        return self._runner.group.sim

    @property
    def group(self) -> "Group":
        return self._runner.group

    @property
    def now(self) -> float:
        return self._runner.clock._now

    @property
    def wakeups(self) -> int:
        """How many wake-ups the agent has finished."""
        return int(self._runner.cells.view[self._cells_index + WAKEUPS])

    @cached_property
    def rng(self) -> np.random.Generator:
        """The agent's own NumPy generator, fixed by the seed, the group's stream and its id."""
        return generator(self.sim.seed, "agent", self.group.stream, self._agent_id)

    def random(self) -> float:
        """A uniform draw between 0 and 1, the same whether the class is compiled or not."""
        return _next_uniform(self._cells_address, self._runner.members.address)

    def record(self) -> None:
        """In a `run` process: count a wake-up, with the measures as they are now."""
        self._runner.wake_from_process(self)

    @classmethod
    def has_process(cls) -> bool:
        return cls.run is not Agent.run

    @classmethod
    def starts_once(cls) -> bool:
        """Whether, given no schedule, it starts when added instead of waking at `Every(1)`."""
        return cls.has_process()

    @classmethod
    def is_compiled(cls) -> bool:
        """Whether a class says `compiled = True`, and no class after it overrides a method."""
        speaker = next(base for base in cls.__mro__ if "compiled" in vars(base))
        later = [base for base in cls.__mro__ if not issubclass(speaker, base)]
        return bool(cls.compiled) and not any(
            hasattr(member, "__get__") and not name.startswith("__") and hasattr(speaker, name)
            for base in later
            for name, member in vars(base).items()
        )

    def _routine(self, group: "Group") -> Routine:
        return Routine(group)

    def _group_type(self) -> "type[Group] | None":
        return None

    @classmethod
    def _positional(cls) -> list[str]:
        """The required fields, then the others from the class's own to its bases'."""
        own_first = [n for base in cls.__mro__ for n in inspect.get_annotations(base)]
        required = [name for name, field in cls._fields.items() if field.default is REQUIRED]
        return [name for name in dict.fromkeys([*required, *own_first]) if name in cls._fields]


def _is_fixed(member: object) -> bool:
    return hasattr(member, "__get__") and not isinstance(member, _Alias)


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("beliefsim.")


def compiled_random(self: Agent) -> float:
    """`Agent.random`, where `self` is a lane."""
    return _next_uniform(self._cells_address, self._shared)


@kernel(inline=True)
def _next_uniform(address: Pointer, shared: Pointer) -> float:
    cells = pointer(address)
    cells[DRAWS] += 1
    key = bits(pointer(shared)[DRAW_KEY])
    return uniform_pair(key, whole(cells[ID]), whole(cells[DRAWS]))[0]
