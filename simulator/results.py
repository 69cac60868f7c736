"""`Results`: the tables of one run."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

TABLES = ("summary", "timeline", "agents", "trace", "decisions", "records")


class _Table:
    """A table that is built when it is first read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, results: "Results | None", owner: type) -> "pd.DataFrame":
        if results is None:
            return self  # type: ignore[return-value]
        table = vars(results)[self.name] = results._makers[self.name]()
        del results._makers[self.name]
        return table


class Results:
    """What a simulation had done by `time`, as pandas tables that later running does not alter.

    Attributes:
        summary: A row for each group, with each measure's mean over wake-ups.
        timeline: A row for each group and interval of `record_every`.
        agents: A row for each agent, living or removed.
        trace: A row for each wake-up, in groups added with `trace=True`.
        decisions: A row for each finished decision of a sampler.
        records: A row for each dict that a function given to `Simulation.on` returned.
    """

    summary, timeline, agents = _Table(), _Table(), _Table()
    trace, decisions, records = _Table(), _Table(), _Table()

    def __init__(
        self, makers: Mapping[str, Callable[[], "pd.DataFrame"]], seed: int, time: float
    ) -> None:
        self._makers, self.seed, self.time = dict(makers), seed, time

    def __repr__(self) -> str:
        return f"Results at time {self.time:g}, seed {self.seed}\n{self.summary}"

    def __getstate__(self) -> dict[str, Any]:
        for name in TABLES:
            getattr(self, name)
        return vars(self)

    def plot(self) -> "Figure":
        """Draw the timeline: the state with each group's beliefs, and the measures over time."""
        from .plots import plot_results

        return plot_results(self)
