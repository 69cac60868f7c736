"""`Simulation`: an environment, groups of agents and a clock."""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from .agent import Agent, declarations, planner_of
from .checks import FINITE, NON_NEGATIVE, POSITIVE, brief, count
from .clock import AT_ONCE, FIRST_GROUP, Clock
from .engine.blocks import free_dropped_blocks
from .engine.members import Shared
from .engine.routine import GroupSetup
from .engine.seats import seat_of
from .fields import described
from .groups.group import Group
from .hooks import Hooks
from .kernels import available_threads, checked_seed
from .progress import Watch
from .results import Results
from .results.frames import table_makers
from .schedules import Every, Poisson, Schedule, Timetable
from .scheduling.limits import check_horizon
from .scheduling.scheduler import Scheduler
from .scheduling.switchboard import Switchboard
from .truth import BaseEnvironment, SharedPath, read_state

_EACH_UNIT = Every(1)


class Simulation(Shared):
    """One path of the truth, and the groups that face it.

    Args:
        environment: What is true, such as `Environment(BrownianMotion())`. It may be `None` if no
            agent needs one.
        seed: Fixes every result. If it is left out, one is drawn and kept in `seed`.
        until: The default horizon of `run`.
        record_every: The length of the timeline's intervals, or `None` for no timeline.
        threads: How many threads compiled groups may use; by default one for each core.

    >>> sim = Simulation(None, seed=1)
    >>> idlers = sim.add(Agent(), n=10, schedule=Every(0.5))
    >>> sim.run(until=3).summary.wakeups.item()
    60
    """

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        free_dropped_blocks()  # before this one exists, or it would survive and count as old
        return super().__new__(cls)

    def __init__(
        self,
        environment: BaseEnvironment | None,
        seed: int | None = None,
        *,
        until: float | None = None,
        record_every: float | None = 1.0,
        threads: int | None = None,
    ) -> None:
        self.environment = _checked_environment(environment)
        self.seed = checked_seed(seed)
        self.until = None if until is None else NON_NEGATIVE.number("until", until)
        self._record_every = record_every
        if record_every is not None:
            self._record_every = POSITIVE.number("record_every", record_every)
        self.threads = available_threads() if threads is None else count("threads", threads, 1, 256)
        self.clock = Clock(self._before_running, self._forget_results, self.threads)
        #: The groups by name, in the order added.
        self.groups: dict[str, Group] = {}
        self._paths: list[tuple[BaseEnvironment, SharedPath]] = []
        self._numbers: dict[str, int] = {}  # the last number given to each class's name
        self._hooks = Hooks(self.clock, self.seed)
        self._watched: dict[object, Scheduler] = {}  # a group for each machine code of the user's
        self._watch: Watch | None = None
        self._switchboard = Switchboard()
        self._results: Results | None = None

    def __repr__(self) -> str:
        return f"<Simulation at time {self.now:g}, seed {self.seed}, groups {list(self.groups)}>"

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError(
            "A Simulation cannot be pickled. Copy it with sim.fork(), build it again from its "
            "seed, or keep its results."
        )

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_results": None, "_watch": None}

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        from .groups.forking import check_classes, forked

        for group in self.groups.values():
            if group.is_waking:
                raise RuntimeError(
                    f"Group {group.name!r} is in the middle of a wake-up, so the simulation cannot "
                    "be forked now. Fork it between runs, or from a function given to sim.on."
                )
        kinds = {type(group.template) for group in self.groups.values()}
        check_classes(kinds, [self, self.clock, *self.groups.values()])
        free_dropped_blocks()
        return forked(self, memo)

    @property
    def now(self) -> float:
        return self.clock.now

    @property
    def record_every(self) -> float | None:
        return self._record_every

    @property
    def results(self) -> Results:
        """The results so far."""
        if self._results and self._results.time == self.now:
            return self._results
        self.clock.sync()
        for _, path in self._paths:
            path.forget()
        snapshots = [group.snapshot() for group in self.groups.values()]
        records = self._hooks.records.copy()
        if self.clock.turned_back:
            records = [row for row in records if row["time"] <= self.now]
        setting = self.environment, self.record_every, self.groups.copy()
        makers: dict[str, Callable[[], Any]] = {"parameters": partial(_parameters, *setting)}
        makers |= table_makers(snapshots, records)
        recorded = None if self.environment is None else self.environment.recorded
        results = Results(makers, self.seed, self.now, recorded)
        self._results = results if self.clock.horizon is None else None
        return results

    def add(
        self,
        agent: Agent,
        n: int = 1,
        *,
        schedule: Schedule | None = None,
        name: str | None = None,
        trace: bool = False,
        environment: BaseEnvironment | None = None,
        stream: str | None = None,
    ) -> Group:
        """Make a group of `n` copies of `agent`, before or during a run.

        Args:
            schedule: When they wake: by default `Every(1)`, or once for agents with a `run`.
            name: By default the class's name, numbered if that is taken.
            trace: Whether to keep a row for every wake-up, in `results.trace`.
            environment: The group's own truth, in place of the simulation's.
            stream: What its random draws follow; by default its name. Groups on one stream get the
                same field draws, wake-up times and noise, agent by agent.
        """
        _check_template(agent)
        kind = type(agent)
        n, name = count("n", n), self._free_name(name, kind.__name__)
        if schedule is not None:
            _check_schedule(schedule)
        elif not kind.starts_once():
            schedule = _EACH_UNIT
        environment = _checked_environment(environment) or self.environment
        setup = GroupSetup(
            kind,
            *declarations(kind),
            name=name,
            stream=name if stream is None else str(stream),
            schedule=schedule,
            environment=environment,
            path=self._path(environment),
            compiled=kind.is_compiled(),
            has_process=kind.has_process(),
            trace=bool(trace),
            clock=self.clock,
            priority=FIRST_GROUP + len(self.groups),
            seed=self.seed,
            threads=self.threads,
        )
        try:
            group = kind.group_class(self, agent, agent.make_routine(setup), planner_of(kind))
            if n:
                group.add(n)
            else:
                group.replan()
            if self.clock.horizon is not None:
                self._check_horizon([*self.groups.values(), group], self.clock.horizon)
        except Exception:
            self._drop_unused_paths()
            raise
        self.groups[name] = group
        self._switchboard.add(group.scheduler)
        if self.clock.horizon is not None:  # after any others that its links name have been added
            self.clock.alarm(self.now, AT_ONCE, self._switchboard.connect)
        group.scheduler.start()
        self._watch_over(group.scheduler)
        self._forget_results()
        return group

    def run(self, until: float | None = None) -> Results:
        """Run what is due before `until`, and return the results so far.

        With no horizon here or in the constructor, it runs until nothing is left. After Ctrl-C,
        `results` holds what was done, and another call goes on from there.
        """
        if self.clock.horizon is not None:
            raise RuntimeError("The simulation is already running.")
        try:
            with Watch(self.clock) as self._watch:
                self.clock.run(self.until if until is None else until)
        finally:
            self._watch = None
        return self.results

    def on(self, schedule: Schedule, function: Callable[[], Any], *, after: bool = False) -> None:
        """Call `function()` just before, or just `after`, the wake-ups at each time of a schedule.

        A dict that it returns becomes a row of `results.records`.
        """
        _check_schedule(schedule)
        if not callable(function):
            raise TypeError(f"function must be callable, but is {brief(function)}.")
        self._hooks.add(schedule, function, after)

    def state(self, t: ArrayLike | None = None, environment: BaseEnvironment | None = None) -> Any:
        """The truth at a time or an array of times, past or future; by default now.

        It is that of the simulation's environment, or of the one given, which a group faces.
        """
        return read_state(self._faced_path(environment), self.clock, t, self.threads)

    def shock(self, size: Any, environment: BaseEnvironment | None = None) -> None:
        """Make the truth jump now, unforeseen. The jump fades as the process's own shocks do.

        It moves the simulation's environment, or the one given, which a group faces.
        """
        path = self._faced_path(environment)
        if path is None:
            raise ValueError("The simulation has no environment, and so no state.")
        size = FINITE.number("size", size) if path.width is None else size
        for group in self.groups.values():
            group.scheduler.about_to_change()
        path.shock(self.now, size)

    def fork(self) -> Self:
        """An independent copy, which goes on exactly as this one would.

        Each function given to `on` is copied with the closure variables and globals that it names,
        so it acts on the copy's groups. Modules and classes are shared.

        Raises:
            TypeError: If it holds something that cannot be copied, such as a live SimPy process.

        >>> sim = Simulation(None)
        >>> idlers = sim.add(Agent(), n=3, name="idlers")
        >>> twin = sim.fork()
        >>> twin.groups["idlers"].remove([True, False, False])
        >>> len(idlers), len(twin.groups["idlers"])
        (3, 2)
        """
        return self.__deepcopy__({})

    def _faced_path(self, environment: BaseEnvironment | None) -> SharedPath | None:
        if environment is None:
            return self._path(self.environment)
        for faced in (self.environment, *(group.environment for group in self.groups.values())):
            if environment is faced:
                return self._path(faced)
        raise ValueError(f"No group faces this {brief(environment)}. Pass group.environment.")

    def _path(self, environment: BaseEnvironment | None) -> SharedPath | None:
        if environment is None:
            return None
        for known, path in self._paths:
            if known is environment:
                return path
        for other in (self.environment, *(known for known, _ in self._paths)):
            if other and environment.stream and other.stream == environment.stream:
                _check_same(other, environment)
        self._paths.append((environment, SharedPath(environment.realise(self.seed))))
        return self._paths[-1][1]

    def _drop_unused_paths(self) -> None:
        faced = {id(self.environment), *(id(group.environment) for group in self.groups.values())}
        self._paths = [pair for pair in self._paths if id(pair[0]) in faced]

    def _free_name(self, name: str | None, default: str) -> str:
        if name is None:
            name = default
            while name in self.groups:
                self._numbers[default] = number = self._numbers.get(default, 1) + 1
                name = f"{default} {number}"
            return name
        if not isinstance(name, str):
            raise TypeError(f"A group's name must be text, but is {brief(name)}.")
        if name in self.groups:
            raise ValueError(f"There is already a group named {name!r}.")
        return name

    def _before_running(self, horizon: float) -> None:
        self._forget_results()
        self._watched.clear()
        for group in self.groups.values():
            group.scheduler.check_can_run()
            self._watch_over(group.scheduler)
        self._switchboard.connect()
        self._check_horizon(list(self.groups.values()), horizon)

    def _forget_results(self) -> None:
        """Before a change, so that no group copies its table for results that nobody holds."""
        self._results = None

    def _check_horizon(self, groups: list[Group], horizon: float) -> None:
        schedulers = [group.scheduler for group in groups]
        paths = [path for _, path in self._paths]
        until = check_horizon(schedulers, paths, self._hooks.schedules, self.now, horizon)
        self._hooks.check_horizon(until)

    def _watch_over(self, scheduler: Scheduler) -> None:
        """A user's machine code cannot see a constant change, or Ctrl-C, by itself."""
        if scheduler.runs_users_code:
            code = tuple(int(hook.address) for hook in scheduler.runner.program.hooks)
            self._watched[scheduler.setup.kind, code] = scheduler
            self.clock.after_event = self._check_constants
            if self._watch and scheduler.runner.program.has_loops:
                self._watch.reach_into_loops()

    def _check_constants(self) -> None:
        for scheduler in self._watched.values():
            scheduler.check_constants()


update_wrapper(Simulation.__new__, Simulation.__init__, assigned=())  # `help` shows its arguments


def _parameters(
    environment: BaseEnvironment | None, record_every: float | None, groups: dict[str, Group]
) -> dict[str, Any]:
    return {
        "environment": described(environment),
        "record_every": record_every,
        "groups": {name: group.description for name, group in groups.items()},
    }


def _check_template(agent: object) -> None:
    if not isinstance(agent, Agent):
        raise TypeError(f"agent must be an instance of an Agent class, but is {brief(agent)}.")
    if seat_of(agent).id >= 0:
        raise TypeError(f"agent must be a new instance, to serve as a template, not {agent!r}.")
    if agent.has_process() and agent.is_compiled():
        raise TypeError(
            f"{type(agent).__name__} has a `run` process, which cannot be compiled. "
            "Remove `compiled = True`."
        )


def _check_same(known: BaseEnvironment, new: BaseEnvironment) -> None:
    if known is not new and not np.all(known == new):
        raise ValueError(
            f"{brief(new)} has no name, and neither has {brief(known)}, so the two would share "
            'their shocks. Give this one a name of its own, such as name="second".'
        )


def _checked_environment(environment: object) -> BaseEnvironment | None:
    if environment is None or isinstance(environment, BaseEnvironment):
        return environment
    raise TypeError(
        f"environment must be an Environment, a Replay, a ChoiceTask or a StatePath, "
        f"but is {brief(environment)}. For a process, write Environment(process)."
    )


def _check_schedule(schedule: object) -> None:
    if not isinstance(schedule, Timetable | Poisson):
        raise TypeError(f"schedule must be Every, Poisson or At, but is {brief(schedule)}.")
