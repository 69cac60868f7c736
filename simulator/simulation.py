"""`Simulation`: an environment, groups of agents and a clock."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from numbers import Number
from typing import Any, NoReturn

import numpy as np

from .agent import Agent
from .checks import FINITE, NON_NEGATIVE, POSITIVE, brief, count
from .clock import AFTER, BEFORE, FIRST_GROUP, Clock
from .engine.ledger import check_timeline
from .engine.members import copier
from .fields import described
from .group import Group
from .kernels import available_threads, checked_seed, generator
from .progress import watching
from .results.frames import table_makers
from .results.results import Results
from .results.snapshot import Snapshot
from .schedules import Every, Poisson, Schedule, Timetable
from .truth import BaseEnvironment, StatePath

_EACH_UNIT = Every(1)


class Simulation:
    """One path of the truth, and the groups that face it.

    Args:
        environment: What is true, such as `Environment(BrownianMotion())`. It may be `None` if no
            agent needs one.
        seed: Fixes every result. If it is left out, one is drawn and kept in `seed`.
        until: The default horizon of `run`.
        record_every: The length of the timeline's intervals, or `None` for no timeline.
        threads: How many threads compiled groups may use; by default one for each core.
    """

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
        self._record_grid = None
        if record_every is not None:
            self._record_grid = Every(POSITIVE.number("record_every", record_every))
        self.threads = available_threads() if threads is None else count("threads", threads, 1, 256)
        self.clock = Clock(self._before_running, self.threads)
        #: The groups by name, in the order added.
        self.groups: dict[str, Group] = {}
        self._paths: dict[int, tuple[BaseEnvironment, StatePath]] = {}  # by the former's id
        self._numbers: dict[str, int] = {}  # the last number given to each class's name
        self._hooks: list[Schedule] = []
        self._records: list[dict[str, Any]] = []
        self._results: Results | None = None

    def __repr__(self) -> str:
        return f"<Simulation at time {self.now:g}, seed {self.seed}, groups {list(self.groups)}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A Simulation cannot be copied or pickled. Build it again from its seed, or keep its "
            "results."
        )

    @property
    def now(self) -> float:
        return self.clock.now

    @property
    def record_every(self) -> float | None:
        return self._record_grid.interval if self._record_grid else None

    @property
    def results(self) -> Results:
        """The results so far."""
        if self._results is not None and self._results.time == self.now:
            return self._results
        self.clock.sync()
        snapshots = [Snapshot(group._runner) for group in self.groups.values()]
        parameters = {
            "environment": described(self.environment),
            "record_every": self.record_every,
            "groups": {name: group.description for name, group in self.groups.items()},
        }
        results = Results(
            table_makers(snapshots, self._records.copy()), self.seed, self.now, parameters
        )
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
        if not isinstance(agent, Agent):
            raise TypeError(f"agent must be an instance of an Agent class, but is {brief(agent)}.")
        if agent._agent_id >= 0:
            raise TypeError(f"agent must be a new instance, to serve as a template, not {agent!r}.")
        n, name = count("n", n), self._free_name(name, type(agent).__name__)
        if schedule is not None:
            _check_schedule(schedule)
        elif not agent.starts_once():
            schedule = _EACH_UNIT
        environment = _checked_environment(environment) or self.environment
        stream = name if stream is None else str(stream)
        kind = agent._group_type() or Group
        priority = FIRST_GROUP + len(self.groups)
        group = kind(self, agent, name, stream, schedule, environment, bool(trace), priority)
        group.add(n) if n else group._runner.bind()
        if self.clock.horizon is not None:
            self._check_horizon([*self.groups.values(), group], self.clock.horizon)
        self.groups[name] = group
        self.clock.followers.append(group._pace)
        group._pace.start()
        self._results = None
        return group

    def run(self, until: float | None = None) -> Results:
        """Run what is due before `until`, and return the results so far.

        With no horizon here or in the constructor, it runs until nothing is left. After Ctrl-C,
        `results` holds what was done, and another call goes on from there.
        """
        until = self.until if until is None else until
        with watching(self.clock):
            self.clock.run(until)
        return self.results

    def on(self, schedule: Schedule, function: Callable[[], Any], *, after: bool = False) -> None:
        """Call `function()` just before, or just `after`, the wake-ups at each time of a schedule.

        A dict that it returns becomes a row of `results.records`.
        """
        _check_schedule(schedule)
        if not callable(function):
            raise TypeError(f"function must be callable, but is {brief(function)}.")
        priority = AFTER if after else BEFORE
        times = self._times(schedule, self.clock.due_before(priority))
        order = len(self._hooks)
        self._hooks.append(schedule)

        def ring() -> None:
            arm()
            row = function()
            if isinstance(row, Mapping):
                self._records.append({"time": self.now, **{k: _kept(k, v) for k, v in row.items()}})

        def arm() -> None:
            if (time := next(times)) < math.inf:
                self.clock.alarm(time, priority, ring, order)

        arm()

    def state(self, t: Any = None) -> Any:
        """The truth at a time or an array of times, past or future; by default now."""
        return self._state(self.environment, t)

    def shock(self, size: float, environment: BaseEnvironment | None = None) -> None:
        """Make the truth jump now, unforeseen. The jump fades as the process's own shocks do.

        It moves the simulation's environment, or the one given, which a group faces.
        """
        faced = (self.environment, *(group.environment for group in self.groups.values()))
        if environment is not None and not any(environment is each for each in faced):
            raise ValueError(f"No group faces this {brief(environment)}. Pass group.environment.")
        size, path = FINITE.number("size", size), self._path(environment or self.environment)
        for group in self.groups.values():
            group._about_to_change()
            group._pace.truth_changed()
        path.shock(self.now, size)

    def _path(self, environment: BaseEnvironment | None) -> StatePath:
        if environment is None:
            raise ValueError("The simulation has no environment, and so no state.")
        if id(environment) not in self._paths:
            self._paths[id(environment)] = environment, environment.realise(self.seed)
        return self._paths[id(environment)][1]

    def _state(self, environment: BaseEnvironment | None, t: Any) -> Any:
        path = self._path(environment)
        if path.capacity is not None:
            self.clock.sync()
        if t is None or type(t) in (float, int):
            return path.at_one(self.now if t is None else NON_NEGATIVE.number("A time", t))
        times = NON_NEGATIVE.array("A time", t)
        states = path.at(np.array(times.ravel()), self.threads)
        return states.reshape(times.shape) if times.ndim else float(states[0])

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

    def _times(self, schedule: Any, start: float) -> Iterator[float]:
        if isinstance(schedule, Timetable):
            return map(schedule.time, itertools.count(schedule.count_before(start)))
        mean = 1 / POSITIVE.number("The rate of a Poisson schedule for sim.on", schedule.rate)
        rng = generator(self.seed, "on", sum(isinstance(s, Poisson) for s in self._hooks))
        gaps = (rng.exponential(mean) for _ in itertools.count())
        return (start + elapsed for elapsed in itertools.accumulate(gaps))

    def _before_running(self, horizon: float) -> None:
        for group in self.groups.values():
            if group._runner.failure:
                raise RuntimeError(
                    f"The run stopped halfway through {group._runner.failure}, so it cannot go on. "
                    "sim.results holds what was done."
                )
            group._runner.check_constants()
        self._check_horizon(list(self.groups.values()), horizon)
        self._results = None

    def _check_horizon(self, groups: list[Group], until: float) -> None:
        """Refuse, before it starts, a run that could not be finished."""
        horizon = until
        if until == math.inf:
            schedules: list[Any] = [*self._hooks, *(g.schedule for g in groups if g.schedule)]
            for schedule in schedules:
                if schedule.endless:
                    raise ValueError(
                        f"{schedule} never ends, so the run needs a horizon: sim.run(until=...)."
                    )
            until = max([self.now, *(s.times.max(initial=0) for s in schedules)])
        grid = self._record_grid
        if grid is not None:
            check_timeline(sum(until / grid.interval - g._runner.ledger.first for g in groups))
        for group in groups:
            group._pace.check_horizon(until)
            group._runner.routine.check_horizon(horizon)
        for _, path in self._paths.values():
            path.check_horizon(
                until, self._distinct_times(groups, path, until) if path.capacity else 0
            )

    def _distinct_times(self, groups: list[Group], path: StatePath, until: float) -> float:
        """About how many times a run will ask the path for."""
        asked = [g._pace.times_before(until) for g in groups if g._runner.path is path]
        if asked and (grid := self._record_grid):
            asked.append(grid.between(grid.count_before(self.now), grid.count_before(until)))
        listed = np.concatenate([[], *(times for times in asked if np.ndim(times))])
        return len(np.unique(listed)) + sum(count for count in asked if not np.ndim(count))


def _kept(name: object, value: Any) -> Any:
    """A record's value, copied if it could be changed later."""
    return (
        value if isinstance(value, str | Number | None) else copier(f"The record {name!r}", value)()
    )


def _checked_environment(environment: Any) -> BaseEnvironment | None:
    if environment is None or isinstance(environment, BaseEnvironment):
        return environment
    raise TypeError(
        f"environment must be an Environment, a Replay or a ChoiceTask, "
        f"but is {brief(environment)}. For a process, write Environment(process)."
    )


def _check_schedule(schedule: Any) -> None:
    if not isinstance(schedule, Timetable | Poisson):
        raise TypeError(f"schedule must be Every, Poisson or At, but is {brief(schedule)}.")
