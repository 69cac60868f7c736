"""What a scenario's runs gave, and what it says about them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from .estimates import Comparison, Estimate
from .pictures import plot_comparisons
from .reading import without_notes

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from matplotlib.figure import Figure

    from beliefsim.simulator import Results, Simulation, Study


@dataclass
class Findings:
    """What is printed, and what goes into the report and the output folder.

    Attributes:
        answer: Three or four plain sentences, with the finding first.
        figures: Functions that draw, by caption. They are called only if a report is written.
        tables: More tables, by the name of their CSV file. They are also shown in the report.
        printed: The names of the tables to print too.
        method: Sentences on how it was measured, which follow the answer.
        titles: What the report calls each table, or None to leave it to its CSV file.
        headings: What the report calls each column, or None to leave it to the CSV file. Under a
            heading that ends in "%", shares are shown as percentages.

    >>> Findings(["Checking twice as often costs a third more."]).tables
    {}
    """

    answer: list[str]
    figures: dict[str, Callable[[], Figure]] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    printed: tuple[str, ...] = ()
    method: list[str] = field(default_factory=list)
    titles: Mapping[str, str | None] = field(default_factory=dict)
    headings: Mapping[str, str | None] = field(default_factory=dict)


@dataclass
class Outcome:
    """One finished run, and the study of the paths on which the answer rests.

    Where options are varied, all but `study` is about their first values.

    Attributes:
        options: All of `build`'s arguments for that run, apart from the seed.
        study: Its first path has the run's seed. It is None if there is only the one run.
        measured: The run's summary with the scenario's own measures, if there is no study.
        workers: How many processes the user allows.

    >>> from beliefsim.scenarios.news import build
    >>> from beliefsim.simulator import sweep
    >>> sim, options = build(seed=1, readers=40), {"readers": 40}
    >>> study = sweep(build, [options], replications=8, seed=1, workers=1)
    >>> outcome = Outcome(sim, sim.run(), options, study)
    >>> outcome.mean("n", "myopic"), outcome.best("spending", lowest=True)
    (10.0, ['mistaken'])
    >>> outcome.compare("spending", "mistaken", "myopic").than("the myopic")
    '5... % less than the myopic (... to ... %)'
    """

    sim: Simulation
    results: Results
    options: Mapping[str, Any]
    study: Study | None = None
    measured: pd.DataFrame | None = None
    workers: int | None = None

    @property
    def paths(self) -> int:
        """How many paths there are."""
        return len(self._by_path)

    @property
    def groups(self) -> list[str]:
        """The groups' names, in the order added."""
        return list(self._by_path.columns.unique("group"))

    @property
    def varied(self) -> list[str]:
        """The options that are varied. What they change is put first in the answer."""
        return [] if self.study is None else self.study.parameters

    def values(self, measure: str, group: str) -> np.ndarray:
        """A column of the summary on each path, in one order for every measure and group."""
        from beliefsim.simulator.checks import choices

        measures = list(self._by_path.columns.unique(0))
        for kind, name, known in ("measure", measure, measures), ("group", group, self.groups):
            if name not in known:
                raise ValueError(f"There is no {kind} {name!r}. {choices(name, known)}")
        return self._by_path[measure, group].to_numpy(float)

    def estimate(self, measure: str, group: str) -> Estimate:
        """Its mean over the paths, with the interval."""
        return Estimate.of(self.values(measure, group))

    def mean(self, measure: str, group: str) -> float:
        """Its mean over the paths."""
        return self.estimate(measure, group).value

    def compare(self, measure: str, group: str, baseline: str) -> Comparison:
        """`group` against `baseline`, path by path.

        The intervals of all pairs of groups hold together, so the two may be chosen by their
        results, as the best and the worst are.
        """
        pairs = math.comb(len(self.groups), 2)
        return Comparison.of(self.values(measure, group), self.values(measure, baseline), pairs)

    def best(self, measure: str, *, lowest: bool = False, among: Sequence[str] = ()) -> list[str]:
        """The groups that no other clearly beats, from the highest mean or else the `lowest`.

        The best is one of them. Only a group that is alone in the list may be called so.
        """
        better = -1 if lowest else 1
        means = {group: better * self.mean(measure, group) for group in among or self.groups}
        known = [group for group, mean in means.items() if not math.isnan(mean)]
        ranked = sorted(known, key=lambda group: -means[group])
        return [
            group
            for place, group in enumerate(ranked)
            if all(self.compare(measure, rival, group).sign != better for rival in ranked[:place])
        ]

    def difference(self, measure: str, group: str, baseline: str) -> str:
        """How far `group` is above `baseline`: with its interval, or marked as from one path."""
        gap = Comparison.of(self.values(measure, group), self.values(measure, baseline)).gap
        if math.isnan(gap.low):
            return f"{gap.value:+.3g} (from one path)"
        return f"{gap.value:+.3g} (95 % interval {gap.low:+.3g} to {gap.high:+.3g})"

    def plot(
        self, measures: Mapping[str, str], baseline: str, *, absolute: Sequence[str] = ()
    ) -> Figure:
        """Draw each other group against `baseline`, with a panel for each measure and its label.

        Gaps are percentages where they can be, except for the measures in `absolute`.
        """
        others = [group for group in self.groups if group != baseline]
        panels = {
            label: {group: self.compare(measure, group, baseline) for group in others}
            for measure, label in measures.items()
        }
        in_units = [measures[measure] for measure in absolute]
        return plot_comparisons(panels, self.groups, baseline, in_units)

    def sweep(self, build: Callable[..., Simulation], grid: Mapping[str, Any], paths: int) -> Study:
        """Run `build` on the first so many paths, at each value of the options in `grid`."""
        from beliefsim.simulator import sweep

        fixed = {name: value for name, value in self.options.items() if name not in grid}
        model = partial(without_notes, build, **fixed)
        return sweep(model, grid, replications=paths, seed=self.sim.seed, workers=self.workers)

    @cached_property
    def _by_path(self) -> pd.DataFrame:
        """A row for each path, and a column for each measure and group."""
        if self.study is None:
            summary = self.results.summary if self.measured is None else self.measured
            return by_path(summary.reset_index().assign(replication=0), list(summary))
        runs, varied = self.study.runs, self.study.parameters
        first = runs.groupby(varied, sort=False, dropna=False).ngroup() == 0 if varied else None
        return by_path(runs if first is None else runs[first], self.study.measures)


def by_path(runs: pd.DataFrame, measures: list[str]) -> pd.DataFrame:
    """One point's runs, with a row for each path and a column for each measure and group."""
    import pandas as pd

    columns = pd.MultiIndex.from_product([measures, runs.group.unique()], names=[None, "group"])
    table = runs.pivot(index="replication", columns="group", values=measures)
    return table.reindex(columns=columns)
