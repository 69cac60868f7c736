"""`Results`: the tables of one run."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from ..saving import archives
from ..saving.folder import PathLike
from .display import as_html

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from ..truth import Recorded

TABLES = ("summary", "timeline", "agents", "trace", "decisions", "records", "weights")


Part = TypeVar("Part")


class _Lazy(Generic[Part]):
    """A part of the results that is built when it is first read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, results: "Results | None", owner: type) -> Part:
        if results is None:
            return cast(Part, self)
        part = vars(results)[self.name] = results._makers[self.name]()
        del results._makers[self.name]
        return part


_Table = _Lazy["pd.DataFrame"]


class Results:
    """What a simulation had done by `time`, as pandas tables that later running does not alter.

    Attributes:
        summary: A row for each group, with each measure's mean over wake-ups.
        timeline: A row for each group and interval of `record_every`.
        agents: A row for each agent, living or removed.
        trace: A row for each wake-up, in groups added with `trace=True`.
        decisions: A row for each finished decision of a sampler.
        records: A row for each dict that a function given to `Simulation.on` returned.
        weights: A row for each row of the timeline, with what `between` weighs it by.
        parameters: A description of the environment and the groups.
        version: The version of beliefsim that made them.

    >>> from beliefsim.simulator import Agent, Simulation
    >>> sim = Simulation(None)
    >>> idlers = sim.add(Agent(), n=5)
    >>> sim.run(until=2).timeline
       time  group  wakeups
    0   0.0  Agent        5
    1   1.0  Agent        5
    """

    summary, timeline, agents = _Table(), _Table(), _Table()
    trace, decisions, records = _Table(), _Table(), _Table()
    weights = _Table()
    parameters = _Lazy[Mapping[str, Any]]()

    def __init__(
        self,
        makers: Mapping[str, Callable[[], Any]],
        seed: int,
        time: float,
        recorded: "Recorded | None" = None,
    ) -> None:
        """`makers` has a function that builds each table, and one for `parameters`."""
        self._makers, self.seed, self.time = dict(makers), seed, time
        self._recorded = recorded

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.summary}"

    def _repr_html_(self) -> str:
        note = "Means over wake-ups, on one path of the state. For intervals, use sweep."
        return as_html(self._heading(), self.summary.reset_index(), note)

    @cached_property
    def version(self) -> str:
        return archives.package_version()

    def __getstate__(self) -> dict[str, Any]:
        for name in list(self._makers):
            getattr(self, name)
        return vars(self)

    def between(self, start: float, stop: float | None = None) -> "pd.DataFrame":
        """The summary's means over a stretch of the timeline alone; by default up to its end.

        Raises:
            ValueError: Unless the stretch is made of whole intervals of `record_every`.
        """
        from .stretches import means_between

        record_every = self.parameters.get("record_every")
        tables = self.summary, self.timeline, self.weights
        return means_between(*tables, start, stop, record_every, self.time)

    def plot(self) -> "Figure":
        """Draw the timeline: the state with each group's beliefs, and the measures over time."""
        from ..plots import plot_timeline

        groups = self.parameters.get("groups", {}).values()
        unplotted = {name for group in groups for name in group.get("unplotted", ())}
        return plot_timeline(self.timeline, unplotted, self._recorded)

    def save(self, folder: PathLike) -> Path:
        """Write a CSV file for each table that has rows, and results.json; return the folder.

        They replace earlier results there.

        Raises:
            FileExistsError: If the folder holds a study, files written with `Folder`, or a file in
                the way that is not beliefsim's.
        """
        facts = {name: getattr(self, name) for name in ("version", "seed", "time", "parameters")}
        tables = {name: getattr(self, name) for name in TABLES}
        return archives.save(folder, "results", facts, tables)

    @classmethod
    def load(cls, folder: PathLike) -> "Results":
        """The results that `save` wrote in a folder."""
        facts, tables = archives.load(folder, "results")
        if "weights" not in tables:
            from .stretches import weights_of_format_1

            tables["weights"] = weights_of_format_1(tables, facts)
        results = cls({}, facts["seed"], facts["time"])
        vars(results).update(tables, version=facts["version"], parameters=facts["parameters"])
        return results

    def _heading(self) -> str:
        return f"Results at time {self.time:g}, seed {self.seed}"
