"""What a scenario's runs gave, and what it says about them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from beliefsim.simulator import Results, Simulation, Study


@dataclass
class Findings:
    """What is printed, and what goes into the report and the output folder.

    Attributes:
        answer: A few plain sentences with numbers.
        figures: Functions that draw, by caption. They are called only if a report is written.
        tables: More tables, by the name of their CSV file. They are also shown in the report.
        printed: The names of the tables to print too.

    >>> Findings(["Checking twice as often costs a third more."]).tables
    {}
    """

    answer: list[str]
    figures: dict[str, Callable[[], Figure]] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    printed: tuple[str, ...] = ()


@dataclass
class Outcome:
    """One finished run and, if there were replications, the study whose first run it is.

    Attributes:
        options: All of `build`'s arguments for that run, apart from the seed.

    >>> from beliefsim.scenarios.news import build
    >>> sim = build(seed=1, readers=8, days=4)
    >>> outcome = Outcome(sim, sim.run(), {"readers": 8, "days": 4})
    >>> outcome.mean("n", "myopic"), outcome.difference("n", "budget", "myopic")
    (2.0, '+0 (from one path)')
    """

    sim: Simulation
    results: Results
    options: Mapping[str, Any]
    study: Study | None = None

    def mean(self, measure: str, group: str) -> float:
        """A column of the summary: its mean over the replications, if there are any."""
        if self.study is None:
            return float(self.results.summary.loc[group, measure])
        return float(self._first_point(self.study.summary, group)[measure])

    def difference(self, measure: str, group: str, baseline: str) -> str:
        """How far `group` is above `baseline`: with its interval, or marked as from one path."""
        gap = self.mean(measure, group) - self.mean(measure, baseline)
        if self.study is None or self.study.replications < 2:
            return f"{gap:+.3g} (from one path)"
        row = self._first_point(self.study.compare("group", baseline, [measure]), group)
        low, high = row[f"{measure}_low"], row[f"{measure}_high"]
        return f"{gap:+.3g} (95 % interval {low:+.3g} to {high:+.3g})"

    @staticmethod
    def _first_point(table: pd.DataFrame, group: str) -> pd.Series:
        return table[table.group == group].iloc[0]
