"""A group's measures: where each is at the end of a wake-up, and where it is summed."""

import math

import numpy as np

from ..schedules import Poisson
from .layout import OPTIONAL, PENDING_COLUMN, SUMMED, TOTALS_COLUMN, WAKEUPS, Column, Layout
from .members import Members
from .routine import Columns, Routine
from .table import Table

#: The timeline's columns for a group that follows the state.
CROSS_SECTION = ("state", "mean", "dispersion", "tracking_error")


class Measures:
    """Sums are kept in one order everywhere: the wake-ups, each measure, then any counts."""

    def __init__(self, members: Members, routine: Routine, layout: Layout) -> None:
        setup = routine.setup
        self.names = setup.measures
        #: The work columns to which plain agents' attributes are copied.
        self.copied: dict[str, Column] = {}
        _check_names(routine)
        self.columns = {name: self._find(name, members, routine, layout) for name in self.names}
        self.traced = self.columns | routine.traced

        # A measure that may be missing is summed as a value, which may be 0, and a count.
        self.optional = {name: layout.work(f"parts of {name}", 2) for name in routine.optional}
        values = self.columns | {name: parts.part(0) for name, parts in self.optional.items()}
        self._summed = [*values.values(), *(parts.part(1) for parts in self.optional.values())]
        self.width = 1 + len(self._summed)

        totals = layout.cell("totals", len(self._summed))
        #: Each agent's own sums.
        self.totals = [WAKEUPS, *map(totals.part, range(totals.width))]
        #: Under Poisson wake-ups, the part of them that is not yet on the timeline.
        self.pending: list[Column] = []
        if isinstance(setup.schedule, Poisson) and setup.compiled and not routine.activity:
            pending = layout.cell("pending totals", self.width)
            self.pending = [pending.part(k) for k in range(self.width)]
        self._first_total = totals

    def attach(self, table: Table) -> None:
        table.set_constant(SUMMED, np.array([column.code for column in self._summed], float))
        if self.optional:
            pairs = [(self.columns[name].code, parts.code) for name, parts in self.optional.items()]
            table.set_constant(OPTIONAL, np.array(pairs, float))
        table.set_constant(TOTALS_COLUMN, self._first_total)
        if self.pending:
            table.set_constant(PENDING_COLUMN, self.pending[0])

    def places(self, name: str) -> tuple[int, int]:
        """Where, among the sums, a measure's total is, and the count to divide it by."""
        total = 1 + self.names.index(name)
        if name in self.optional:
            return total, 1 + len(self.names) + list(self.optional).index(name)
        return total, 0

    def means(self, sums: np.ndarray | list[np.ndarray]) -> Columns:
        """Each measure's mean, from sums along the first axis."""
        places = {name: self.places(name) for name in self.names}
        return {name: mean_of(sums[total], sums[count]) for name, (total, count) in places.items()}

    def mean(self, name: str, table: Table, rows: np.ndarray) -> np.ndarray:
        """Some agents' own means of a measure."""
        total, count = (table.get(self.totals[place], rows) for place in self.places(name))
        return mean_of(total, count)

    def _find(self, name: str, members: Members, routine: Routine, layout: Layout) -> Column:
        kind, plain = routine.setup.kind, not routine.setup.compiled
        attribute = None if name in members.fields else routine.attributes.get(name)
        column = routine.outcomes.get(name, members.cells.get(name, attribute))
        if isinstance(column, Column):
            return column
        if plain and (name in vars(members.template) or hasattr(kind, name)):
            self.copied[name] = layout.work(f"measure {name}")
            return self.copied[name]
        raise TypeError(
            f"{kind.__name__}.measures names {name!r}, which is not one of its numeric fields: "
            f"{', '.join(members.numeric) or 'it has none'}."
        )


def _check_names(routine: Routine) -> None:
    taken = ["time", "n", "wakeups", *routine.traced, *routine.shares]
    taken += [f"{measure}_rate" for measure in routine.rates]
    for name in routine.setup.measures:
        if name in taken or (routine.predict and name in CROSS_SECTION):
            kind = routine.setup.kind.__name__
            raise TypeError(f"{kind} cannot measure {name!r}: the name is taken.")


def mean_of(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    """A total over a count, and NaN where there is none."""
    if total.ndim == 0:
        return total / count if count > 0 else np.array(math.nan)[()]
    return np.divide(total, count, out=np.full(len(total), math.nan), where=count > 0)
