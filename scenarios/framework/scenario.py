"""What a scenario is made of: a `build` function, and a function that explains what it found."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Literal

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from beliefsim.simulator import Results, Simulation, Study

# The options that settle what a data file leaves open.
DayFirst = Annotated[bool | None, "How the data's dates such as 01/02/2024 are meant."]
DecimalMark = Annotated[Literal[".", ","] | None, "The data's decimal mark, if that is unclear."]
Sheet = Annotated[str | None, "The workbook's sheet to read.  [default: the largest]"]


@dataclass
class Findings:
    """What is printed, and what goes into the report and the output folder.

    Attributes:
        answer: A few plain sentences with numbers.
        figures: Functions that draw, by caption. They are called only if a report is written.
        tables: More tables, by the name of their CSV file. They are also shown in the report.
        printed: The names of the tables to print too.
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


@dataclass(frozen=True)
class Scenario:
    """A question, and the means to answer it from the command line.

    Each keyword argument of `build` and `analyse` is an option. Its type comes from its annotation
    or its default, and its help from `Annotated[float, "text"]`.

    Attributes:
        command: What a user types to run it, before the options.
        build: Returns a `Simulation` with its horizon, given a `seed`.
        explain: Says what an `Outcome` shows.
        headline: The columns of the summary to print.
        analyse: If given, it is called in place of a simulation whenever there is `data`.
    """

    command: str
    question: str
    build: Callable[..., Simulation]
    explain: Callable[[Outcome], Findings]
    headline: tuple[str, ...] = ()
    analyse: Callable[..., Findings] | None = None

    def main(self) -> None:
        """Run it as a script."""
        from .commands import command_for

        command_for(self)()
