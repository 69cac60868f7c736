"""The two ways in which a vector learner gets signals: from given sources, or by its own design."""

from dataclasses import replace

import numpy as np

from beliefsim.environments import Variables
from beliefsim.simulator.engine import GroupSetup, Hook, Layout, Result, Shaped, Stage, Table

from ..beliefs.columns import SIGNAL
from ..learners.own import truth_of
from . import columns, stages
from .columns import CHOSEN, PRICE, SOURCE
from .filtering import show_covariances, show_means
from .sources import named_sources
from .truth import WithCoordinates, coordinate_weights, has_hidden_coordinates, supplies_coordinates
from .wakeup import Template, VectorLearning

_PLOTTED_SOURCES = 3  # each takes a panel, so more than this are left to their total

_CHOOSE = Hook("choose_precision", (SOURCE,), (Result(CHOSEN, "zero or more", 0),))
_PRICE = Hook("price", (SOURCE, CHOSEN), (Result(PRICE),))
_ON_SIGNAL = Hook("on_signal", (SOURCE, SIGNAL), only_where=CHOSEN)
_SHOW = show_means, show_covariances


def _informed(given: list[Stage | Hook]) -> list[Stage | Hook]:
    """If some of these stages are the agent's methods, they must see its belief as it now is."""
    return [*_SHOW, *given] if any(isinstance(stage, Hook) for stage in given) else given


class Buying(VectorLearning):
    """Buys from each source in turn. To choose all the precisions at once, write `choosing`.

    Attributes:
        sources: The sources, by name.
        source_loadings, source_costs: Each one's loadings on the coordinates, and its cost.

    >>> class Frugal(Buying):
    ...     def choosing(self):
    ...         return [self.fill_precisions]
    ...     def fill_precisions(self, batch):
    ...         batch[self.columns[columns.PRECISIONS]] = 1 / self.source_costs
    """

    def __init__(self, setup: GroupSetup, template: Template) -> None:
        super().__init__(setup, template)
        label = f"{setup.kind.__name__}.sources"
        self.sources = named_sources(template.sources, label)
        if not self.sources:
            raise ValueError(f"{label} is empty, but needs at least one Source.")
        self.signal_count = len(self.sources)
        self._weights = np.array(
            [
                self.variables.weights(source.loadings, f"{label}[{name!r}]")
                for name, source in self.sources.items()
            ]
        )
        self.source_loadings = self._weights @ self.variables.loadings
        self.source_costs = np.array([source.cost for source in self.sources.values()])
        measures = [f"precision_{name}" for name in self.sources]
        for name in measures:
            if name in (*setup.fields, *setup.measures):
                raise TypeError(f"{label} needs the name {name!r}, which the class has taken.")
        self.setup = replace(setup, measures=(*setup.measures, *measures))
        if not 1 < len(measures) <= _PLOTTED_SOURCES:
            self.unplotted += tuple(measures)
        else:
            self.unplotted += ("precision",)

    def choosing(self) -> list[Stage | Hook]:
        """Stages that fill the cell `PRECISIONS`. With none, `choose_precision` is called."""
        return []

    def signalling(self) -> list[Stage | Hook]:
        together = self.choosing()
        turn: list[Stage | Hook] = [stages.next_source]
        if not together:
            turn += [*_SHOW, _CHOOSE]
        elif "price" in self.overridden:
            turn += _SHOW
        turn += [_PRICE, stages.buy]
        if "on_signal" in self.overridden:
            turn += [*_SHOW, _ON_SIGNAL]
        return [*_informed(together), *turn * len(self.sources), stages.add_up_precisions]

    def allocate(self, layout: Layout) -> None:
        super().allocate(layout)
        count = len(self.sources)
        precisions = self.columns[columns.PRECISIONS] = layout.cell("source precisions", count)
        signals = self.columns[columns.SIGNALS] = layout.work("source signals", count)
        self.attributes["precisions"] = Shaped(precisions, (count,))
        for j, name in enumerate(self.sources):
            self.outcomes[f"precision_{name}"] = precisions.part(j)
            self.traced[f"signal_{name}"] = signals.part(j)

    def attach(self, table: Table) -> None:
        super().attach(table)
        means = self._weights @ np.column_stack([self.variables.levels, self.variables.drifts])
        table.set_constant(columns.SOURCE_WEIGHTS, self._weights)
        table.set_constant(columns.SOURCE_LOADINGS, self.source_loadings)
        table.set_constant(columns.SOURCE_MEANS, means)
        table.set_constant(columns.SOURCE_COSTS, self.source_costs)
        biases = np.array([source.bias for source in self.sources.values()])
        table.set_constant(columns.SOURCE_BIASES, biases)


class Designing(VectorLearning):
    """Takes signals whose loadings on the coordinates each agent chooses. Write `choosing`.

    There is room for `signal_count` of them, by default one for each coordinate. The measure
    `precision` is the sum of their precisions, each times the squared length of its loadings.

    >>> class Glancing(Designing):
    ...     def choosing(self):
    ...         return [self.look_at_each_coordinate]
    ...     def look_at_each_coordinate(self, batch):
    ...         batch[self.columns[columns.DESIGNED_LOADINGS]] = np.eye(self.signal_count).ravel()
    ...         batch[self.columns[columns.DESIGNED_PRECISIONS]] = 1.0
    """

    #: Make it False if signals are only ever combinations of the variables, which any truth has.
    needs_coordinates = True

    def __init__(self, setup: GroupSetup, template: Template) -> None:
        super().__init__(setup, template)
        if template.sources:
            raise ValueError(f"{setup.kind.__name__} designs its own signals, so takes no sources.")
        self.signal_count = self.variables.space.dimension
        self._truth: Variables | None = None
        self.sees_coordinates = not has_hidden_coordinates(self.variables)
        if not self.sees_coordinates and supplies_coordinates(setup, self.variables):
            self._truth, self.sees_coordinates = truth_of(setup), True
        if self._truth and setup.path:
            self.path = setup.path.view(WithCoordinates(setup.path.path, self._truth))
        if self.needs_coordinates:
            self.check_sees_coordinates()
        reason = "it designs its own signals, and has no sources"
        self.substitutes |= dict.fromkeys(("precisions", "price"), reason)

    def check_sees_coordinates(self) -> None:
        """Refuse a truth that lacks some of the prior's coordinates."""
        if not self.sees_coordinates:
            raise ValueError(
                f"{self.setup.kind.__name__} designs signals about all the coordinates of its "
                "prior, such as lags and slopes, so the truth must have those too. Give it a prior "
                "of the same form as the truth, or one with a single coordinate for each variable."
            )

    def choosing(self) -> list[Stage | Hook]:
        """Stages that fill all of `DESIGNED_PRECISIONS`, and `DESIGNED_LOADINGS` finitely."""
        raise NotImplementedError

    def paying(self) -> list[Stage | Hook]:
        """Stages that fill `SPENDING`, once the signals have brought `INFORMATION` nats."""
        return []

    def signalling(self) -> list[Stage | Hook]:
        return [*_informed(self.choosing()), stages.take_designed, *_informed(self.paying())]

    def allocate(self, layout: Layout) -> None:
        count, d = self.signal_count, self.variables.space.dimension
        self.columns |= {
            columns.DESIGNED_LOADINGS: layout.work("designed loadings", count * d),
            columns.DESIGNED_PRECISIONS: layout.work("designed precisions", count),
            columns.COORDINATES: layout.work("coordinates", d),
        }
        super().allocate(layout)

    def attach(self, table: Table) -> None:
        super().attach(table)
        weights = coordinate_weights(self.variables, self._truth)
        table.set_constant(columns.COORDINATE_WEIGHTS, weights)
