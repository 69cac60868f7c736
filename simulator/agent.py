"""The base class of all agents."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np

from .checks import choices
from .engine.layout import DRAW_KEY, DRAWS, ID, WAKEUPS
from .engine.routine import GroupSetup, Routine
from .engine.seats import ColumnProperty, Seated, own_attributes, pointers, seat_of
from .fields import REQUIRED, Field, annotations_of, described, fields_of
from .groups.group import Group, World
from .kernels import Pointer, bits, generator, kernel, normal_pair, pointer, uniform_pair, whole
from .running.program import is_built_in

_TAKEN = ("agent", "group", "joined", "left")  # columns of the results
#: Methods that a user's field of the same name may hide.
_HIDEABLE = ("normal", "update")


class _OfSeat:
    """Reads an attribute of the seat, unless the class or the agent has its own of that name."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, agent: Seated | None, owner: type) -> Any:
        if agent is None:
            raise AttributeError("Only an agent has this, and not its class.")
        return getattr(seat_of(agent), self._name)


class _Declared:
    """A class's own `compiled`. cloudpickle leaves out a bare `True` that its base shares."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __get__(self, agent: object, owner: type) -> object:
        return self._value


class Agent(Seated):
    """Something that wakes up and acts. Subclass it, and write either `step` or `run`.

    Annotated attributes are the class's *fields*, which are passed to the constructor. A numeric
    field takes a number, an array with one for each agent, or a SciPy distribution. The instance is
    a template, which `Simulation.add` copies into a `Group`.

    Attributes:
        compiled: Whether the methods run as machine code. A subclass that overrides a method is
            plain Python unless it sets this itself.
        measures: The fields to average over wake-ups in the results, beside the inherited ones.
        group_class: The class of its groups, for a kind of agent whose groups have more methods.
        id: The agent's number in its group, which is never reused.
        process: The SimPy process of its present or latest `run`, to interrupt or wait for.

    >>> from beliefsim.simulator import Simulation
    >>> class Saver(Agent):
    ...     wealth: float = 1.0
    ...     def step(self):
    ...         self.wealth *= 2
    >>> sim = Simulation(None)
    >>> savers = sim.add(Saver(wealth=[1, 5]), n=2)
    >>> sim.run(until=3).agents.wealth.tolist()
    [8.0, 40.0]
    """

    compiled: ClassVar[bool] = False
    measures: ClassVar[tuple[str, ...]] = ()
    group_class: ClassVar[type[Group]] = Group

    _fields: ClassVar[dict[str, Field]] = {}
    _measures: ClassVar[tuple[str, ...]] = ()

    id: ClassVar[Any] = _OfSeat("id")
    process: ClassVar[Any] = _OfSeat("process")
    wakeups = ColumnProperty(WAKEUPS, "How many wake-ups the agent has finished.")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "compiled" in vars(cls):
            cls.compiled = cast(bool, _Declared(cls.compiled))
        cls._fields = fields_of(cls)
        for name in cls._fields:
            if holder := _holder_of(name, cls):
                raise TypeError(
                    f"{cls.__name__} cannot have a field {name!r}: the name is taken by {holder}."
                )
        declared = [vars(base).get("measures", ()) for base in reversed(cls.__mro__)]
        names = [name for d in declared for name in ((d,) if isinstance(d, str) else d)]
        cls._measures = tuple(dict.fromkeys(names))

    def __init__(self, *values: Any, **named: Any) -> None:
        cls = type(self)
        given = cls.name_arguments(values, named)
        for name, field in cls._fields.items():
            value = given.get(name, vars(self).get(name, field.default))
            if value is REQUIRED:
                raise TypeError(f"{cls.__name__} needs a value for its field {name!r}.")
            setattr(self, name, field.accept(value))

    def __repr__(self) -> str:
        seat = seat_of(self)
        if seat.is_taken:
            return f"<{type(self).__name__} {seat.id} of group {self.group.name!r}>"
        given = {name: described(getattr(self, name, None)) for name in self._fields}
        shown = [f"{n}={v}" for n, v in given.items() if v != described(self._fields[n].default)]
        return f"{type(self).__name__}({', '.join(shown)})"

    def __copy__(self) -> Self:
        """A template with the same fields. It has no place in a group, and so no state."""
        twin = object.__new__(type(self))
        vars(twin).update(own_attributes(self))
        vars(twin).pop("rng", None)
        return twin

    def step(self) -> None:
        """Act at one wake-up."""

    def run(self) -> Any:
        """A SimPy process to run in place of `step`: a generator that yields events.

        It starts once, when the agent is added. Given a schedule, it starts at each wake-up, or as
        soon after as the agent is free.
        """

    @classmethod
    def prepare(cls, group: Group) -> None:
        """Fill fields with `group.set`, in plain Python, when added and after an outside change.

        A field annotated `numpy.ndarray` holds one read-only array for the whole group.
        """

    @property
    def sim(self) -> World:
        return self.group.sim

    @property
    def group(self) -> Group:
        return cast(Group, self._seat.home.group)

    @property
    def now(self) -> float:
        return self._seat.home.clock.time

    @cached_property
    def rng(self) -> np.random.Generator:
        """The agent's own NumPy generator, fixed by the seed, the group's stream and its id."""
        return generator(self.sim.seed, "agent", self.group.stream, self._seat.id)

    def random(self) -> float:
        """A uniform draw between 0 and 1, the same whether the class is compiled or not."""
        cells, _, constants = pointers(self)
        return _draw(cells, constants, False)

    def normal(self) -> float:
        """A standard normal draw, the same whether the class is compiled or not."""
        cells, _, constants = pointers(self)
        return _draw(cells, constants, True)

    def record(self) -> None:
        """In a `run` process: count a wake-up, with the measures as they are now."""
        seat = self._seat
        seat.home.check_can_record()
        seat.home.record_one(seat)

    # What a new kind of agent may override

    def make_routine(self, setup: GroupSetup) -> Routine:
        """What a wake-up consists of, for a group made from this template."""
        return Routine(setup)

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

    @classmethod
    def name_arguments(cls, values: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        """The constructor's arguments by name.

        By position come the required fields, then the others from the class's own to its bases'.
        """
        order: list[str] = []
        if values:
            own_first = [name for base in cls.__mro__ for name in annotations_of(base)]
            required = [name for name, field in cls._fields.items() if field.default is REQUIRED]
            order = [name for name in dict.fromkeys([*required, *own_first]) if name in cls._fields]
        if len(values) > len(order) or named.keys() & set(order[: len(values)]):
            raise TypeError(f"Give {cls.__name__} its fields by keyword: {', '.join(cls._fields)}.")
        for name in named:
            if name not in cls._fields:
                hint, default = choices(name, cls._fields), getattr(cls, name, None)
                if isinstance(default, float | int) and name not in dir(Agent):
                    kind = "bool" if isinstance(default, bool) else "float"
                    hint = f"To make it one, annotate it: `{name}: {kind} = {default}`."
                raise TypeError(f"{cls.__name__} has no field {name!r}. {hint}")
        return dict(zip(order, values, strict=False)) | named


def declarations(kind: type[Agent]) -> tuple[dict[str, Field], tuple[str, ...]]:
    """A class's fields and measures, the inherited ones included."""
    return kind._fields, kind._measures


def planner_of(kind: type[Agent]) -> Callable[[Group], None] | None:
    """A class's `prepare`, if it has one of its own."""
    owner = next(base for base in kind.__mro__ if "prepare" in vars(base))
    return None if owner is Agent else kind.prepare


def _holder_of(name: str, kind: type) -> str | None:
    """What in the package already has the name that a class wants for a field, if anything."""
    built_in_bases = [base for base in kind.__mro__ if is_built_in(base)]
    measures = [each for base in built_in_bases for each in vars(base).get("measures", ())]
    if not is_built_in(kind) and name in (*_TAKEN, *measures):
        return "a column of the results"
    for base in built_in_bases:
        if _is_fixed(vars(base).get(name)) and name not in _HIDEABLE:
            return f"{base.__name__}.{name}"
    return None


def _is_fixed(member: object) -> bool:
    return hasattr(member, "__get__") and not isinstance(member, _OfSeat)


@kernel(inline=True)
def _draw(own: Pointer, constants: Pointer, normal: bool) -> float:
    cells = pointer(own)
    cells[DRAWS] += 1
    key, agent, number = bits(pointer(constants)[DRAW_KEY]), whole(cells[ID]), whole(cells[DRAWS])
    return normal_pair(key, agent, number)[0] if normal else uniform_pair(key, agent, number)[0]
