"""`Study`: the runs of a sweep, and what they show."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..checks import choices, count, counted
from ..results import Results
from ..results.display import as_html, as_text, with_intervals
from ..saving import archives
from ..saving.folder import PathLike
from . import intervals
from .jobs import Build, Model
from .keys import Roles
from .plots import plot_study
from .points import Point, identity, is_known_by_label, label_of, replication_seeds
from .rows import Misuse

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Study:
    """What `sweep` returns. Each run is one observation, however many agents it has.

    Attributes:
        runs: A row for each point, `replication` and group, with the run's `seed` and its summary;
            or the rows that `measure` gave.
        summary: A row for each point and group, with the number of `replications` and each
            measure's mean and 95 % interval: `loss`, `loss_low`, `loss_high`.
        failures: A row for each run that raised, with its `error` and `traceback`.
        parameters: The columns that name a point. One that shares a name with another column has
            the suffix `_parameter`.
        keys: The columns that tell the rows of one run apart, such as `group` and `time`.
        measures: The columns that are averaged.
        seed: The seed of replication 0, which fixes the others.
        replications: How many runs each point was given.
        until: The horizon given to `sweep`, if any.
        version: The version of beliefsim that made it.

    >>> from beliefsim.agents import BudgetAgent
    >>> from beliefsim.environments import BrownianMotion, Environment
    >>> from beliefsim.simulator import Simulation, sweep
    >>> def build(seed, budget):
    ...     sim = Simulation(Environment(BrownianMotion()), seed, until=5)
    ...     sim.add(BudgetAgent(cost=1, budget=budget), n=10)
    ...     return sim
    >>> study = sweep(build, {"budget": [1, 3]}, replications=4, seed=1, workers=1)
    >>> study.compare("budget", measures="spending").spending.tolist()
    [2.0]
    >>> study.rerun({"budget": 3}, replication=0).seed
    1
    >>> Study.load(study.save("budgets")).runs.equals(study.runs)
    True
    """

    def __init__(
        self,
        runs: "pd.DataFrame",
        failures: "pd.DataFrame",
        roles: Roles,
        points: list[Point],
        seed: int,
        replications: int,
        until: float | None,
        build: Build | None = None,
    ) -> None:
        self.runs, self.failures = runs, failures
        self.parameters, self.keys, self.measures = roles
        self.seed, self.replications, self.until = seed, replications, until
        self.version = archives.package_version()
        self._points, self._build = points, build

    def __repr__(self) -> str:
        return f"{self._heading()}\n{as_text(with_intervals(self.summary, self.measures))}"

    def _repr_html_(self) -> str:
        note = "Means over replications, with 95 % intervals."
        return as_html(self._heading(), with_intervals(self.summary, self.measures), note)

    @cached_property
    def summary(self) -> "pd.DataFrame":
        keys = self.parameters + self.keys
        observed = intervals.observations(self.runs, keys, self.measures)
        return intervals.means(observed, keys, self.measures)

    def compare(
        self,
        by: str = "group",
        baseline: object = None,
        measures: str | Sequence[str] | None = None,
    ) -> "pd.DataFrame":
        """Each level of `by` less the baseline, paired by replication, with 95 % intervals.

        Paired runs share their luck, so these intervals are usually far narrower than those of
        `summary`. The table has a row for each other level and remaining keys, with the columns
        `baseline`, `replications` (the number of pairs), and `loss`, `loss_low`, `loss_high`, ...

        Args:
            by: "group", a parameter, or another key.
            baseline: The level to subtract; by default the first.
            measures: The measures to compare; by default all.
        """
        by, measures = self._key("by", by), self._measures(measures) or self.measures
        levels = self.runs[by].drop_duplicates().tolist()
        if len(levels) < 2:
            raise ValueError(f"There is nothing to compare: {by} takes only the values {levels}.")
        baseline = levels[0] if baseline is None else self._label(by, baseline)
        if not any(_same(level, baseline) for level in levels):
            raise ValueError(f"{by} is never {baseline!r}. {choices(baseline, levels)}")
        keys = self.parameters + self.keys
        observed = intervals.observations(self.runs, keys, measures)
        shared = [key for key in (*keys, "replication") if key != by and not self._follows(key, by)]
        paired = intervals.differences(observed, shared, measures, by, baseline)
        if paired.empty:
            others = ", ".join(shared)
            raise ValueError(f"No run has a partner at {by}={baseline!r} with the same {others}.")
        table = intervals.means(paired, keys, measures)
        if "baseline" not in table:
            table.insert(len(keys), "baseline", baseline)
        return table

    def plot(self, measures: str | Sequence[str] | None = None, x: str | None = None) -> "Figure":
        """Draw a panel for each measure: its mean and interval against `x`.

        `x` is a parameter or a key: by default `time`, or else the parameter with the most values,
        or else the group. Each combination of the others has a line.
        """
        if self.runs.empty:
            raise ValueError("The study has no finished runs to plot. See study.failures.")
        return plot_study(self, self._measures(measures), x and self._key("x", x))

    def rerun(
        self,
        point: "Mapping[str, Any] | pd.Series | None" = None,
        replication: int | None = None,
        *,
        build: Build | None = None,
    ) -> Results:
        """Make one run again, here, and return its full results. A failed run raises again.

        Args:
            point: A row of `runs` or `failures`, or a dict of enough parameters to name one point.
            replication: By default the row's, or else 0.
            build: The model, for a study that was loaded: code is not saved.
        """
        wanted = {} if point is None else dict(point)
        build = build or self._build
        if build is None:
            raise ValueError("A saved study holds no code. Pass the model as build=.")
        replication = wanted.get("replication", 0) if replication is None else replication
        replication = count("replication", replication, 0, self.replications - 1)
        seed = replication_seeds(self.seed, replication + 1)[-1]
        try:
            sim = Model(build).simulation(seed, self._values(wanted))
        except Misuse as misuse:
            raise misuse.args[0] from None
        return sim.run(self.until)

    def save(self, folder: PathLike, *, keep_added: bool = False) -> Path:
        """Write summary.csv, runs.csv, failures.csv if any, and study.json; return the folder.

        They replace an earlier study there.

        Raises:
            FileExistsError: If the folder holds saved results, or a file in the way that is not
                beliefsim's, or, without `keep_added`, files written with `Folder`.
        """
        facts = {
            "version": self.version,
            "seed": self.seed,
            "replications": self.replications,
            "until": self.until,
            "parameters": self.parameters,
            "keys": self.keys,
            "measures": self.measures,
            "points": [point.description() for point in self._points],
        }
        tables = {"summary": self.summary, "runs": self.runs, "failures": self.failures}
        return archives.save(folder, "study", facts, tables, keep_added)

    @classmethod
    def load(cls, folder: PathLike) -> "Study":
        """The study that `save`, or `sweep` with `out`, wrote in a folder."""
        facts, tables = archives.load(folder, "study")
        roles = Roles(*(facts[role] for role in Roles._fields))
        points = [Point(**description) for description in facts["points"]]
        settings = facts["seed"], facts["replications"], facts["until"]
        study = cls(tables["runs"], tables["failures"], roles, points, *settings)
        study.summary, study.version = tables["summary"], facts["version"]
        return study

    def _heading(self) -> str:
        points = counted(len(self._points), "point")
        replications = counted(self.replications, "replication")
        failed = f"; {len(self.failures):,} failed" if len(self.failures) else ""
        return f"Study of {points} × {replications}, seed {self.seed}{failed}"

    def _key(self, argument: str, name: str) -> str:
        keys = self.parameters + self.keys
        for candidate in (name, f"{name}_parameter"):
            if candidate in keys:
                return candidate
        raise ValueError(
            f"{argument} must be a parameter or a key, but is {name!r}. {choices(name, keys)}"
        )

    def _measures(self, names: str | Sequence[str] | None) -> list[str]:
        names = [names] if isinstance(names, str) else [] if names is None else names
        for name in names:
            if name not in self.measures:
                raise ValueError(f"There is no measure {name!r}. {choices(name, self.measures)}")
        return list(dict.fromkeys(names))

    def _names(self) -> dict[str, str]:
        """The name that `build` has for each parameter's column."""
        return dict(zip(self.parameters, self._points[0].labels, strict=True))

    def _label(self, column: str, value: object) -> object:
        """What stands in a column for a value of the grid. A label stands for itself."""
        points = self._points_with(self._names().get(column, ""), value)
        return points[0].labels[self._names()[column]] if points else value

    def _points_with(self, name: str, value: object) -> list[Point]:
        """The points at which a parameter has this value."""
        known_as = identity(value)
        points = [point for point in self._points if point.identities.get(name) == known_as]
        if points or self.version != "0.1.0" or not is_known_by_label(value):
            return points
        return [point for point in self._points if point.labels.get(name) == label_of(value)]

    def _follows(self, column: str, leader: str) -> bool:
        """Whether one parameter is fixed by another, as it can be in a list of points."""
        names = self._names()
        if column not in names or leader not in names:
            return False
        a, b = names[leader], names[column]
        pairs = {(point.identities.get(a), point.identities.get(b)) for point in self._points}
        return len(pairs) == len(dict(pairs))

    def _values(self, wanted: dict[str, Any]) -> dict[str, Any]:
        """The arguments to `build` at the one point that `wanted` describes."""
        names, points, given = self._names(), self._points, {}
        for name in wanted:
            if name not in (*self.runs, *self.failures, *self.summary, *names.values()):
                raise ValueError(f"There is no parameter {name!r}. {choices(name, names.values())}")
        for column, name in names.items():
            if column in wanted or name in wanted:
                given[name] = wanted[column if column in wanted else name]
                label = self._label(column, given[name])
                points = [point for point in points if _same(point.labels[name], label)]
        if len(points) != 1:
            raise ValueError(
                f"{len(points)} points match {given}. Name one, such as {self._points[0].labels}."
            )
        values = dict(points[0].values)
        for name in points[0].identities:
            if name not in values and not any(
                point is points[0] for point in self._points_with(name, given.get(name))
            ):
                raise ValueError(
                    f"A saved study holds only the label of {name}, {points[0].labels[name]}. "
                    f"Put the object itself in the point: {{{name!r}: ...}}."
                )
            values.setdefault(name, given.get(name))
        return values


def _same(label: object, other: object) -> bool:
    import pandas as pd

    if not pd.api.types.is_scalar(other):
        return False
    missing = pd.isna(label), pd.isna(other)
    return all(missing) if any(missing) else label == other
